/* Connections. libevent parses the requests. It does not count connections, limit how long a
 * request may take to trickle in, or bound the line that gives a chunk's size, so those are done
 * here. */
#include <event2/bufferevent.h>
#include <event2/listener.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "http/server_parts.h"
#include "util/task.h"

#define HEADER_LIMIT 8192
#define INPUT_LIMIT  (2 * (HEADER_LIMIT + REQUEST_BODY_LIMIT))
#define REQUEST_TIME (5 * SECOND) /* to send a whole request */
/* Connections of one client, less those that wait for us. Past the first figure, a new one
 * displaces the oldest if that is slow, and past the second, regardless. */
#define CLIENT_USUAL 32
#define CLIENT_LIMIT 256
#define SERVER_LIMIT 2048 /* of all clients; past it, the one with most loses its oldest */
#define SLOW_CLIENT  SECOND
/* Between turns. Left alone, libevent accepts for as long as there is anything to accept. */
#define ACCEPT_BATCH 192
/* libevent 2.1 crashes if some small allocations fail while it sets up a connection and its
 * request: it frees what is half made. So this much is freed just before, and without it no
 * connection is taken. */
#define RESERVE_SIZE 2000
#define ACCEPT_PAUSE (20 * MSEC)

static struct evbuffer *input_of(const struct connection *connection)
{
    return bufferevent_get_input(evhttp_connection_get_bufferevent(connection->http));
}

/* libevent is in the middle of reading, so the timer does the dropping. */
static void on_input(struct evbuffer *input, const struct evbuffer_cb_info *change, void *arg)
{
    struct connection *connection = arg;

    (void)change;
    if (evbuffer_get_length(input) > INPUT_LIMIT && !connection->exchange)
        event_active(connection->timer, EV_TIMEOUT, 1);
}

static void forget(struct connection *connection)
{
    struct client *client = connection->client;

    if (client) {
        evbuffer_remove_cb(input_of(connection), on_input, connection);
        TAILQ_REMOVE(&client->connections, connection, link);
        client->not_waiting -= !connection->exchange;
    } else {
        TAILQ_REMOVE(&connection->server->new_connections, connection, link);
        bufferevent_decref(connection->line);
    }
    if (connection->exchange)
        connection->exchange->connection = NULL;
    event_free(connection->timer);
    free(connection);
}

static void on_close(struct evhttp_connection *http, void *connection)
{
    (void)http;
    forget(connection);
}

/* libevent calls on_close() only for a connection that it thinks is established. */
static void drop(struct connection *connection)
{
    struct evhttp_connection *http = connection->http;

    evhttp_connection_set_closecb(http, NULL, NULL);
    forget(connection);
    evhttp_connection_free(http);
}

static struct connection *oldest_not_waiting(const struct client *client)
{
    struct connection *connection = TAILQ_FIRST(&client->connections);

    while (connection && connection->exchange)
        connection = TAILQ_NEXT(connection, link);
    return connection;
}

/* The connection that must make way for this one, if any. */
static struct connection *displaced_by(const struct connection *newest)
{
    const struct client *client = newest->client, *other, *greediest = client;
    struct connection *oldest = oldest_not_waiting(client);
    int all = 0;

    if (client->not_waiting > CLIENT_LIMIT ||
        (client->not_waiting > CLIENT_USUAL && newest->since - oldest->since > SLOW_CLIENT))
        return oldest;
    TAILQ_FOREACH(other, &newest->server->clients, link) {
        all += other->not_waiting;
        greediest = other->not_waiting > greediest->not_waiting ? other : greediest;
    }
    return all > SERVER_LIMIT ? oldest_not_waiting(greediest) : NULL;
}

static void adopt(struct connection *connection, struct evhttp_connection *http)
{
    struct server *server = connection->server;

    connection->peer = peer_identify(bufferevent_getfd(connection->line), server->directory);

    struct client *client =
        connection->peer.gone ? NULL : fair_queue_client(server, connection->peer.share);
    if (!client || fair_queue_refuse(client, connection)) {
        forget(connection);
        evhttp_connection_free(http);
        return;
    }
    TAILQ_REMOVE(&server->new_connections, connection, link);
    bufferevent_decref(connection->line);
    connection->line = NULL;
    connection->http = http;
    connection->client = client;
    TAILQ_INSERT_TAIL(&client->connections, connection, link);
    client->not_waiting++;
    evbuffer_add_cb(input_of(connection), on_input, connection);
    evhttp_connection_set_closecb(http, on_close, connection);
    timer_set(connection->timer, REQUEST_TIME);

    struct connection *displaced = displaced_by(connection);
    if (displaced)
        drop(displaced);
}

/* Runs first straight after libevent has set the connection up, and then at each deadline. */
static void on_timer(evutil_socket_t unused, short what, void *arg)
{
    struct connection *connection = arg;
    void *http = NULL;

    (void)unused;
    (void)what;
    if (connection->http) {
        drop(connection);
        return;
    }
    /* libevent 2.1 has no call for a new connection, but gives it to the line's callbacks. */
    bufferevent_getcb(connection->line, NULL, NULL, NULL, &http);
    if (http == connection) /* libevent had no memory for it, and has left the line to us */
        bufferevent_free(connection->line);
    if (http && http != connection)
        adopt(connection, http);
    else
        forget(connection);
}

/* Makes ahead what the next connection needs, since on_accept() has no way to refuse one. */
static bool prepare(struct listener *listener)
{
    struct event_base *base = listener->server->base;
    struct connection *next = listener->next;

    return (next || (next = listener->next = calloc(1, sizeof(*next)))) &&
           (next->line || (next->line = bufferevent_socket_new(base, -1, 0))) &&
           (next->timer || (next->timer = evtimer_new(base, on_timer, next))) &&
           (listener->reserve || (listener->reserve = malloc(RESERVE_SIZE)));
}

static struct bufferevent *on_accept(struct event_base *base, void *arg)
{
    struct listener *listener = arg;
    struct server *server = listener->server;

    (void)base;
    /* libevent 2.1.8 finishes its batch after it is told to stop. */
    if (!prepare(listener))
        return NULL;

    struct connection *connection = listener->next;
    struct bufferevent *line = connection->line;
    void *reserve = listener->reserve;
    listener->next = listener->reserve = NULL;
    listener->paused |= !prepare(listener) || ++listener->accepted >= ACCEPT_BATCH;
    if (listener->paused)
        evconnlistener_disable(listener->acceptor);
    fair_queue_schedule(server);
    bufferevent_incref(line);
    bufferevent_setcb(line, NULL, NULL, NULL, connection);
    connection->line = line;
    connection->server = server;
    connection->since = clock_boot();
    TAILQ_INSERT_TAIL(&server->new_connections, connection, link);
    event_active(connection->timer, EV_TIMEOUT, 1);
    free(reserve);
    return line;
}

static struct connection *connection_of(struct server *server, struct evhttp_request *request)
{
    struct evhttp_connection *http = evhttp_request_get_connection(request);
    struct connection *connection;
    struct client *client;

    TAILQ_FOREACH(client, &server->clients, link)
        TAILQ_FOREACH(connection, &client->connections, link)
            if (connection->http == http)
                return connection;
    return NULL;
}

static void on_request(struct evhttp_request *http, void *arg)
{
    struct server *server = arg;
    struct connection *connection = connection_of(server, http);
    const struct evhttp_uri *uri = evhttp_request_get_evhttp_uri(http);
    struct exchange *exchange = connection ? malloc(sizeof(*exchange)) : NULL;

    if (!exchange) {
        evhttp_send_error(http, HTTP_SERVUNAVAIL, NULL);
        return;
    }

    const char *path = evhttp_uri_get_path(uri), *query = evhttp_uri_get_query(uri);
    const struct peer *peer = &connection->peer;
    *exchange = (struct exchange){
        .request = {.post = evhttp_request_get_command(http) == EVHTTP_REQ_POST,
                    .path = path ? path : "",
                    .query = query ? query : "",
                    .uid = peer->uid,
                    .pid = peer->pid,
                    .remote = peer->remote,
                    .share = peer->share,
                    .viewer = {.known = peer->uid != NO_UID, .uid = peer->uid}},
        .http = http,
        .server = server,
        .client = connection->client,
        .connection = connection,
    };
    connection->exchange = exchange;
    connection->client->not_waiting--;
    connection->client->unanswered++;
    event_del(connection->timer);
    /* Older releases of libevent read on, and exit if more arrives while a request waits. */
    bufferevent_disable(evhttp_connection_get_bufferevent(connection->http), EV_READ);
    fair_queue_add(exchange);
}

/* While memory is short, those who wait are refused. It is tried anew for each, once that one is
 * known to be there, so that nobody who comes after a shortage pays for it. */
static void unpause(struct listener *listener)
{
    int fd = evconnlistener_get_fd(listener->acceptor), refused;

    for (int i = 0; i < ACCEPT_BATCH; i++) {
        bool someone_waits = poll(&(struct pollfd){fd, POLLIN, 0}, 1, 0) > 0;

        if (prepare(listener)) {
            listener->paused = false;
            evconnlistener_enable(listener->acceptor);
            return;
        }
        if (!someone_waits || (refused = accept(fd, NULL, NULL)) < 0)
            break;
        close(refused);
    }
    timer_set(listener->server->pause, ACCEPT_PAUSE);
}

static void on_turn(evutil_socket_t unused, short what, void *arg)
{
    struct server *server = arg;
    struct listener *listener;

    (void)unused;
    (void)what;
    LIST_FOREACH(listener, &server->listeners, link) {
        listener->accepted = 0;
        if (listener->paused)
            unpause(listener);
    }
    fair_queue_serve(server);
}

struct server *server_create(struct event_base *base, server_handler *handler, void *arg)
{
    struct server *server = calloc(1, sizeof(*server));

    if (!server)
        return NULL;
    *server = (struct server){.base = base, .handler = handler, .arg = arg, .directory = -1};
    TAILQ_INIT(&server->new_connections);
    TAILQ_INIT(&server->clients);
    if (!(server->turn = evtimer_new(base, on_turn, server)) ||
        !(server->pause = evtimer_new(base, on_turn, server))) {
        server_destroy(server);
        return NULL;
    }
    return server;
}

static void close_all(struct connections *connections)
{
    struct connection *next;

    for (struct connection *connection = TAILQ_FIRST(connections); connection; connection = next) {
        next = TAILQ_NEXT(connection, link);
        if (connection->http)
            drop(connection);
        else
            forget(connection);
    }
}

void server_destroy(struct server *server)
{
    struct client *next;

    if (!server)
        return;
    fair_queue_stop(server);
    close_all(&server->new_connections);
    for (struct client *client = TAILQ_FIRST(&server->clients); client; client = next) {
        next = TAILQ_NEXT(client, link);
        close_all(&client->connections);
        free(client);
    }
    for (struct listener *listener = LIST_FIRST(&server->listeners), *after; listener;
         listener = after) {
        after = LIST_NEXT(listener, link);
        evhttp_free(listener->http);
        if (listener->next && listener->next->line)
            bufferevent_free(listener->next->line);
        if (listener->next && listener->next->timer)
            event_free(listener->next->timer);
        free(listener->next);
        free(listener->reserve);
        free(listener);
    }
    if (server->turn)
        event_free(server->turn);
    if (server->pause)
        event_free(server->pause);
    if (server->directory >= 0)
        close(server->directory);
    free(server);
}

static void resume(evutil_socket_t unused, short what, void *listener)
{
    (void)unused;
    (void)what;
    evconnlistener_enable(listener);
}

/* With no descriptor to spare, accept() fails at once for ever, so wait for some to be freed. */
static void on_accept_error(struct evconnlistener *listener, void *unused)
{
    (void)unused;
    if (event_base_once(evconnlistener_get_base(listener), -1, EV_TIMEOUT, resume, listener,
                        &(struct timeval){0, ACCEPT_PAUSE}) == 0)
        evconnlistener_disable(listener);
}

int server_accept(struct server *server, int fd, struct error *err)
{
    struct evconnlistener *acceptor = evconnlistener_new(
        server->base, NULL, NULL, LEV_OPT_CLOSE_ON_FREE | LEV_OPT_CLOSE_ON_EXEC, 0, fd);
    struct evhttp *http = evhttp_new(server->base);
    struct listener *listener = calloc(1, sizeof(*listener));

    if (!acceptor || !http || !listener || !evhttp_bind_listener(http, acceptor)) {
        if (acceptor)
            evconnlistener_free(acceptor);
        else
            close(fd);
        if (http)
            evhttp_free(http);
        free(listener);
        return error_memory(err);
    }
    *listener = (struct listener){.server = server, .http = http, .acceptor = acceptor};
    LIST_INSERT_HEAD(&server->listeners, listener, link);
    evconnlistener_set_error_cb(acceptor, on_accept_error);
    evhttp_set_max_headers_size(http, HEADER_LIMIT);
    evhttp_set_max_body_size(http, REQUEST_BODY_LIMIT);
    evhttp_set_allowed_methods(http, EVHTTP_REQ_GET | EVHTTP_REQ_POST);
    evhttp_set_bevcb(http, on_accept, listener);
    evhttp_set_gencb(http, on_request, server);
    server->exposed |= peer_can_be_remote(fd);
    if (server->directory < 0)
        server->directory = peer_open_directory(fd);
    return prepare(listener) ? 0 : error_memory(err);
}
