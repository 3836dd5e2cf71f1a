#include "cli/client.h"

#include <ctype.h>
#include <poll.h>
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

#include "http/client.h"
#include "http/munge.h"
#include "http/peer.h"
#include "http/voucher.h"
#include "util/array.h"
#include "util/json.h"
#include "util/text.h"
#include "util/units.h"

#define ANSWER_LIMIT (128 << 20)

struct exchange {
    const struct endpoint *server;
    const char *target;
    char *body; /* NULL for a GET */
    usec_t timeout;
    ARRAY(char) text;   /* what came back */
    const char *header; /* with which the answer begins, if it is CSV */
};

void client_add_text(char *target, size_t size, const char *text)
{
    for (const unsigned char *c = (const unsigned char *)text; *c; c++)
        text_append(target, size,
                    (isalnum(*c) && *c < 0x80) || strchr("-._~", *c) ? "%c" : "%%%02X", *c);
}

void client_add_parameter(char *target, size_t size, const char *name, const char *value)
{
    if (!value)
        return;
    text_append(target, size, "%c%s=", strchr(target, '?') ? '&' : '?', name);
    client_add_text(target, size, value);
}

static int send_request(int fd, const struct exchange *it, const char *credential)
{
    char *request = http_format_request(&(struct http_request){
        it->server->path ? "localhost" : it->server->authority, it->server->prefix, it->target,
        credential, "application/json", it->body});

    if (!request)
        return -1;

    ssize_t length = (ssize_t)strlen(request);
    ssize_t sent = send(fd, request, (size_t)length, MSG_NOSIGNAL);
    int saved = sent < 0 && errno != EAGAIN ? errno : ETIMEDOUT;
    free(request);
    errno = saved;
    return sent == length ? 0 : -1;
}

static int receive_answer(int fd, usec_t deadline, struct exchange *it)
{
    for (it->text.count = 0;;) {
        int ready = poll(&(struct pollfd){fd, POLLIN, 0}, 1, clock_ms_until(deadline));

        if (ready < 0 && errno == EINTR)
            continue;
        if (ready <= 0 || it->text.count > ANSWER_LIMIT || array_reserve(&it->text, 65536) < 0) {
            errno = ready == 0 ? ETIMEDOUT : ready < 0 ? errno : ENOMEM;
            return -1;
        }

        ssize_t got = read(fd, it->text.at + it->text.count, it->text.room - it->text.count - 1);
        it->text.count += got > 0 ? (size_t)got : 0;
        it->text.at[it->text.count] = '\0';
        /* A server that refuses a request part-way resets the line after its answer. */
        if (got == 0 || (got < 0 && it->text.count > 0))
            return 0;
        if (got < 0)
            return -1;
    }
}

static int not_whole(const struct endpoint *server, struct error *err)
{
    errno = ECONNRESET;
    return error_set(err, "the server on %s gave no complete answer", endpoint_where(server));
}

/* Leaves only the body in the text, and returns the status. */
static int take_body(struct exchange *it, struct error *err)
{
    const char *text = it->text.at, *where = endpoint_where(it->server);
    struct error refusal;
    int status = http_parse_answer(it->text.at, it->text.count, &refusal);

    if (status < 0)
        return not_whole(it->server, err);
    if (status == 200 && (it->header ? !text_after(text, it->header)
                                     : *text != '{' || text[strlen(text) - 1] != '}')) {
        errno = ECONNRESET;
        return error_set(err, "the server on %s is not %s: its answer is not %s", where,
                         endpoint_who(it->server), it->header ? "that CSV" : "a JSON object");
    }
    if (status != 200 && *refusal.text)
        error_set(err, "%s", refusal.text);
    else if (status != 200)
        error_set(err, "the server on %s refused the request with HTTP status %d", where, status);
    return status;
}

static char *seal(int fd, const struct exchange *it, struct error *err)
{
    const char *socket = text_or_empty(it->server->munge_socket), *body = text_or_empty(it->body);
    char address[PEER_TEXT_SIZE], *credential = NULL;

    peer_describe(fd, false, address, sizeof(address));

    char *payload = voucher_format(&(struct voucher){it->body, it->target, body, strlen(body)},
                                   it->server->authority, address);
    if (payload)
        credential = credential_seal(socket, payload, strlen(payload), NO_UID, err);
    else
        error_memory(err);
    free(payload);
    return credential;
}

static int ask_once(struct exchange *it, bool identify, struct error *err)
{
    const char *who = endpoint_who(it->server), *where = endpoint_where(it->server);
    usec_t deadline = clock_boot() + it->timeout;
    int fd = endpoint_connect(it->server, it->timeout, err), status = -1;
    char *credential = NULL;
    struct error why;

    if (fd < 0)
        return -1;
    if (identify && !(credential = seal(fd, it, &why))) {
        error_set(err,
                  "%s needs to know who you are, but no credential can be made here: %s; run "
                  "munged with the cluster's key, or run this command on that machine",
                  who, why.text);
        status = 401;
    } else if (send_request(fd, it, credential) == 0 && receive_answer(fd, deadline, it) == 0) {
        status = take_body(it, err);
    } else if (errno == ETIMEDOUT) {
        error_set(err, "%s did not answer on %s within %s", who, where,
                  duration_format(it->timeout).text);
    } else {
        error_errno(err, "cannot talk to %s on %s", who, where);
    }

    int saved = errno;
    free(credential);
    close(fd);
    errno = saved;
    return status;
}

static int ask(struct exchange *it, struct error *err)
{
    int status = it->server->identify && !it->server->path ? 401 : ask_once(it, false, err);

    return status == 401 && !it->server->path ? ask_once(it, true, err) : status;
}

int client_ask_text(const struct endpoint *server, const char *target, const json_t *body,
                    usec_t timeout, char **text, struct error *err)
{
    struct exchange it = {server, target, body ? json_dumps(body, JSON_COMPACT) : NULL,
                          .timeout = timeout};
    int status = body && !it.body ? error_memory(err) : ask(&it, err), saved = errno;

    *text = status == 200 ? it.text.at : NULL;
    if (status != 200)
        array_free(&it.text);
    free(it.body);
    errno = saved;
    return status;
}

int client_ask_csv(const struct endpoint *server, const char *target, const char *header,
                   char **text, struct error *err)
{
    struct exchange it = {server, target, .timeout = QUERY_TIMEOUT, .header = header};
    int status = ask(&it, err);

    *text = status == 200 ? it.text.at : NULL;
    if (status != 200)
        array_free(&it.text);
    return status;
}

int client_ask(const struct endpoint *server, const char *target, const json_t *body,
               usec_t timeout, json_t **answer, struct error *err)
{
    char *text;
    int status = client_ask_text(server, target, body, timeout, &text, err);

    *answer = NULL;
    if (status != 200)
        return status;
    if (!(*answer = json_parse(text, strlen(text), NULL)))
        status = errno == ENOMEM ? error_memory(err) : not_whole(server, err);
    free(text);
    return status;
}

int client_request(const char *socket_path, const char *target, const json_t *body, usec_t timeout,
                   json_t **answer, struct error *err)
{
    return client_ask(&(struct endpoint){.path = socket_path}, target, body, timeout, answer, err);
}
