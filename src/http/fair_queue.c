/* Clients take turns: each has one request handled, and then the loop looks for events again. So
 * however many requests one has sent, another's waits for one of them, and so does the driver. */
#include <event2/bufferevent.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "http/server_parts.h"

/* More than one user may have in the queue for leases. */
#define MOST_UNANSWERED 320
/* A client with more than this of its answers unread gets no further ones meanwhile. */
#define MOST_UNREAD   (16 << 20)
#define UNREAD_PERIOD (20 * MSEC)

struct client *fair_queue_client(struct server *server, uint64_t share)
{
    struct client *client;

    TAILQ_FOREACH(client, &server->clients, link)
        if (client->share == share)
            return client;
    if (!(client = calloc(1, sizeof(*client))))
        return NULL;
    client->share = share;
    TAILQ_INIT(&client->connections);
    TAILQ_INIT(&client->queue);
    TAILQ_INSERT_TAIL(&server->clients, client, link);
    return client;
}

void fair_queue_schedule(struct server *server)
{
    /* Adding it again while it is due would take it off the list of what is about to run. */
    if (!evtimer_pending(server->turn, NULL))
        evtimer_add(server->turn, &(struct timeval){0});
}

/* This comes before the request is read, since the backlog is everyone's, and stays short only
 * while refusing a connection costs less than making one. Hooks come in crowds when an array ends.
 */
bool fair_queue_refuse(const struct client *client, const struct connection *connection)
{
    static const char refusal[] =
        "HTTP/1.0 429 Too Many Requests\r\nContent-Type: application/json\r\n\r\n"
        "{\"error\":\"too many requests are waiting; the limit is 320 for one user\"}\n";
    uid_t uid = connection->peer.uid;

    if (client->unanswered < MOST_UNANSWERED || uid == 0 || uid == geteuid())
        return false;
    send(bufferevent_getfd(connection->line), refusal, sizeof(refusal) - 1, MSG_NOSIGNAL);
    return true;
}

void fair_queue_add(struct exchange *exchange)
{
    TAILQ_INSERT_TAIL(&exchange->client->queue, exchange, link);
    fair_queue_schedule(exchange->server);
}

void request_resubmit(struct request *request)
{
    struct exchange *exchange = (struct exchange *)request;

    TAILQ_INSERT_HEAD(&exchange->client->queue, exchange, link);
    fair_queue_schedule(exchange->server);
}

static bool is_behind(const struct client *client)
{
    const struct connection *connection;
    size_t unread = 0;

    TAILQ_FOREACH(connection, &client->connections, link)
        unread += evbuffer_get_length(
            bufferevent_get_output(evhttp_connection_get_bufferevent(connection->http)));
    return unread > MOST_UNREAD;
}

void fair_queue_serve(struct server *server)
{
    struct client *next;
    bool more = false, held_back = false;

    for (struct client *client = TAILQ_FIRST(&server->clients); client; client = next) {
        struct exchange *exchange = TAILQ_FIRST(&client->queue);

        next = TAILQ_NEXT(client, link);
        if (exchange && is_behind(client)) {
            held_back = true;
        } else if (exchange) {
            TAILQ_REMOVE(&client->queue, exchange, link);
            request_begin(&exchange->request);
            more |= !TAILQ_EMPTY(&client->queue);
        } else if (client->unanswered == 0 && TAILQ_EMPTY(&client->connections)) {
            TAILQ_REMOVE(&server->clients, client, link);
            free(client);
        }
    }
    if (more)
        fair_queue_schedule(server);
    else if (held_back)
        evtimer_add(server->pause, (&(struct timeval){0, UNREAD_PERIOD}));
}

void fair_queue_stop(struct server *server)
{
    struct client *client;
    struct exchange *exchange;

    TAILQ_FOREACH(client, &server->clients, link) {
        while ((exchange = TAILQ_FIRST(&client->queue))) {
            TAILQ_REMOVE(&client->queue, exchange, link);
            request_fail(&exchange->request, 503, "the daemon is stopping");
        }
    }
}
