/* Reading a request, and answering it. */
#include <event2/bufferevent.h>
#include <event2/keyvalq_struct.h>
#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "http/client.h"
#include "http/server_parts.h"
#include "util/json.h"
#include "util/task.h"
#include "util/text.h"

#define READING_TIME (30 * SECOND) /* for a client to take the whole answer */

static const struct exchange *exchange_of(const struct request *request)
{
    return (const struct exchange *)request;
}

static int descriptor_of(const struct request *request)
{
    struct evhttp_connection *http = evhttp_request_get_connection(exchange_of(request)->http);

    return http ? bufferevent_getfd(evhttp_connection_get_bufferevent(http)) : -1;
}

bool request_is_abandoned(const struct request *request)
{
    int fd = descriptor_of(request);

    return fd < 0 || poll(&(struct pollfd){fd, 0, 0}, 1, 0) > 0;
}

int request_port(const struct request *request)
{
    return peer_own_port(descriptor_of(request));
}

void request_address(const struct request *request, char *text, size_t size)
{
    peer_describe(descriptor_of(request), true, text, size);
}

bool request_server_is_exposed(const struct request *request)
{
    return exchange_of(request)->server->exposed;
}

const char *request_header(const struct request *request, const char *name)
{
    return evhttp_find_header(evhttp_request_get_input_headers(exchange_of(request)->http), name);
}

int request_count_headers(const struct request *request, const char *name)
{
    const struct evkeyval *header;
    int count = 0;

    TAILQ_FOREACH(header, evhttp_request_get_input_headers(exchange_of(request)->http), next)
        count += evutil_ascii_strcasecmp(header->key, name) == 0;
    return count;
}

const char *request_target(const struct request *request)
{
    return evhttp_request_get_uri(exchange_of(request)->http);
}

const char *request_raw_body(const struct request *request, size_t *size)
{
    struct evbuffer *in = evhttp_request_get_input_buffer(exchange_of(request)->http);
    const char *text = (const char *)evbuffer_pullup(in, -1);

    *size = text ? evbuffer_get_length(in) : 0;
    return text ? text : "";
}

bool request_is_sealed(const struct request *request)
{
    size_t size;
    const char *body = request_raw_body(request, &size);

    return size > strlen("MUNGE:") && memcmp(body, "MUNGE:", strlen("MUNGE:")) == 0;
}

void request_begin(struct request *request)
{
    const struct server *server = exchange_of(request)->server;

    if (request->post && !request->body &&
        !text_equal(request_header(request, "Content-Type"), "application/octet-stream")) {
        size_t size;
        const char *text = request_raw_body(request, &size);
        json_error_t why;

        if (!(request->body = json_parse(text, size, &why))) {
            if (errno == ENOMEM)
                request_fail(request, 503, "out of memory");
            else
                request_fail(request, 400, "the body is not JSON: %s", why.text);
            return;
        }
    }
    server->handler(request, server->arg);
}

void request_add_header(struct request *request, const char *name, const char *value)
{
    evhttp_add_header(evhttp_request_get_output_headers(exchange_of(request)->http), name, value);
}

static void finish(struct exchange *exchange)
{
    struct connection *connection = exchange->connection;

    exchange->client->unanswered--;
    if (!connection)
        return;
    connection->exchange = NULL;
    connection->client->not_waiting++;
    connection->since = clock_boot();
    timer_set(connection->timer, READING_TIME);
}

void request_reply_as(struct request *request, int status, const char *type, struct evbuffer *body)
{
    struct exchange *exchange = (struct exchange *)request;
    struct evkeyvalq *headers = evhttp_request_get_output_headers(exchange->http);
    char length[24];

    finish(exchange);
    snprintf(length, sizeof(length), "%zu", body ? evbuffer_get_length(body) : 0);
    evhttp_add_header(headers, "Content-Type", type);
    evhttp_add_header(headers, "Content-Length", length);
    evhttp_add_header(headers, "Server", HTTP_PRODUCT);
    evhttp_add_header(headers, "X-Content-Type-Options", "nosniff");
    evhttp_add_header(headers, "Connection", "close");
    /* What one viewer is shown, a proxy must not keep for another. */
    if (!evhttp_find_header(headers, "Cache-Control"))
        evhttp_add_header(headers, "Cache-Control", "no-store");
    if (status == 401)
        evhttp_add_header(headers, "WWW-Authenticate", "Munge");
    evhttp_send_reply(exchange->http, status, NULL, body);
    json_decref(request->body);
    free(exchange);
}

void request_reply_made(struct request *request, const char *type, struct evbuffer *body)
{
    if (!body) {
        request_fail(request, 503, "out of memory");
        return;
    }
    request_reply_as(request, 200, type, body);
    evbuffer_free(body);
}

static void send_json(struct request *request, int status, json_t *json)
{
    struct evbuffer *body = evbuffer_new();
    char *text = json_take_text(json);
    bool whole = body && text && evbuffer_add(body, text, strlen(text)) == 0 &&
                 evbuffer_add(body, "\n", 1) == 0;

    request_reply_as(request, whole ? status : 500, "application/json", whole ? body : NULL);
    free(text);
    if (body)
        evbuffer_free(body);
}

void request_reply(struct request *request, json_t *json)
{
    send_json(request, 200, json);
}

json_t *server_error_json(const char *text)
{
    char valid[sizeof(struct error)];

    TEXT_COPY(valid, text);
    return json_pack("{s:s}", "error", valid);
}

void request_fail(struct request *request, int status, const char *format, ...)
{
    struct error why;
    va_list args;

    va_start(args, format);
    vsnprintf(why.text, sizeof(why.text), format, args);
    va_end(args);
    send_json(request, status, server_error_json(why.text));
}
