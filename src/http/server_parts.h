/* What server.c, fair_queue.c and request.c share. */
#ifndef GPUTALLY_HTTP_SERVER_PARTS_H
#define GPUTALLY_HTTP_SERVER_PARTS_H

#include <event2/http.h>
#include <sys/queue.h>

#include "http/peer.h"
#include "http/server.h"

struct exchange {
    struct request request; /* first, so that a request is its exchange */
    struct evhttp_request *http;
    struct server *server;
    struct client *client;
    struct connection *connection; /* NULL once it has closed */
    TAILQ_ENTRY(exchange) link;
};

struct connection {
    TAILQ_ENTRY(connection) link;
    struct server *server;
    struct client *client;    /* NULL until `http` is known */
    struct bufferevent *line; /* we hold a reference until then */
    struct evhttp_connection *http;
    struct event *timer;
    usec_t since;
    struct peer peer;
    struct exchange *exchange; /* its request, while that waits for us */
};

TAILQ_HEAD(connections, connection);

/* All that has one peer.share. */
struct client {
    TAILQ_ENTRY(client) link;
    uint64_t share;
    struct connections connections; /* oldest first */
    int not_waiting;                /* those of them that do not wait for us */
    TAILQ_HEAD(, exchange) queue;   /* requests whose turn has not come */
    int unanswered;                 /* those, and the ones in the handler's care */
};

/* libevent does not say which listener a connection came through, so each has its own evhttp. */
struct listener {
    LIST_ENTRY(listener) link;
    struct server *server;
    struct evhttp *http;
    struct evconnlistener *acceptor;
    int accepted;            /* since the last turn */
    struct connection *next; /* made ahead */
    void *reserve;
    bool paused;
};

struct server {
    struct event_base *base;
    server_handler *handler;
    void *arg;
    LIST_HEAD(, listener) listeners;
    int directory; /* see peer.h */
    bool exposed;  /* it listens off loopback */
    struct connections new_connections;
    TAILQ_HEAD(, client) clients;
    struct event *turn, *pause;
};

/* ---- fair_queue.c ---- */

/* Finds or adds it; NULL if memory is short. It lasts until a turn finds it with nothing. */
struct client *fair_queue_client(struct server *server, uint64_t share);
/* Has a turn taken after the loop has next looked for events. */
void fair_queue_schedule(struct server *server);
/* Whether the client has too much waiting to be let in again. If so, it has been told. */
bool fair_queue_refuse(const struct client *client, const struct connection *connection);
void fair_queue_add(struct exchange *exchange);
void fair_queue_serve(struct server *server);
/* Refuses all that are queued. */
void fair_queue_stop(struct server *server);

/* ---- request.c ---- */

/* Reads the body of a POST, and calls the handler. */
void request_begin(struct request *request);

#endif
