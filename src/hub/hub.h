/* The hub's state, and what its files do for each other. Private to this folder.
 *
 * This process serves HTTP, and nothing in it waits. It holds each node's present state. The store
 * is written by the collector (collector.h), and read by a new process for each query. */
#ifndef GPUTALLY_HUB_HUB_H
#define GPUTALLY_HUB_HUB_H

#include <limits.h>

#include "api/counters.h"
#include "api/live.h"
#include "api/readers.h"
#include "http/gate.h"
#include "hub/collector.h"
#include "util/account.h"
#include "util/service.h"

/* A node in [hub] nodes. */
struct member {
    char address[ADDRESS_SIZE];
    char name[NODE_NAME_SIZE]; /* empty until it has answered */
    json_t *status, *leases;   /* the last known, or NULL; a stale node has no leases */
    char *gpus_text;           /* the status's `gpus`, ready to be sent; or NULL */
    char *masked_text;         /* the same, for one who may see none of its jobs */
    usec_t last_seen;          /* wall clock, or FOREVER */
    usec_t heard;              /* boot clock */
    char problem[320];         /* why it is stale; empty if it is not */
    bool logged;               /* that it is stale */
    bool private;              /* by its own configuration */
};

struct forget_request {
    struct request *request;
    struct forgetting order;
};

struct hub {
    struct service *service;
    struct config config;
    char name[NODE_NAME_SIZE];
    char books[CONFIG_TEXT_SIZE + 8]; /* the folder that its own user may write */
    char ledger[PATH_MAX];            /* a file's path, or a URL that may hold a password */
    const char *tcp_address;          /* or NULL */
    uid_t starter;                    /* who started it */
    struct account account;           /* that it runs as */
    uid_t node_uids[2];
    usec_t started;

    struct event_base *base;
    struct tasks *tasks;
    struct server *server;
    struct gate *gate;
    struct readers *readers;
    struct counters *counters;
    struct policy *policy;
    struct event *timer;

    ARRAY(struct member) members;
    struct error store_problem; /* empty while the store is being written */
    usec_t round_time;          /* wall clock; FOREVER before the first has ended */
    double round_seconds;

    pid_t collector;
    struct bufferevent *line; /* to it; NULL while there is none */
    json_t *heading;          /* its news, while the line that follows that is awaited */
    ARRAY(struct forget_request) forgets;
};

/* ---- serve.c: start, reload and stop ---- */

/* Takes over the listening sockets, either of which may be -1. It gives up root once all that needs
 * root is set up. Returns 0 after SIGTERM or SIGINT. */
int hub_serve(struct hub *hub, const int listeners[2], struct error *err);

/* ---- collector_link.c: the collector, from this side ---- */

int collector_link_open(struct hub *hub, struct error *err);
/* Waits that long for the collector to end, and then kills it. */
void collector_link_close(struct hub *hub, usec_t patience);
/* Answers the request once the store has forgotten that user. */
void collector_link_forget(struct hub *hub, struct request *request,
                           const struct forgetting *order);

/* ---- members.c: the nodes' present state ---- */

/* Follows [hub] nodes, keeping what is known of those that stay. */
int members_list(struct hub *hub, struct error *err);
void members_release(struct hub *hub);
/* For a node that has not answered this hub, with `devices` as the store has them. */
void members_recall(struct hub *hub, struct member *member, const char *name, json_t *devices,
                    usec_t seen);
/* `ledger` is the key of its ledger in the store, or 0. */
void members_take(struct hub *hub, struct member *member, const char *name, int64_t ledger,
                  const char *live);
/* The list of its GPUs as that viewer may see it, to be freed. */
char *members_write_gpus(const struct member *member, const struct viewer *viewer);
void members_fail(struct member *member, const char *problem);
/* Finds those of which nothing has been heard for too long. */
void members_age(struct hub *hub);

/* ---- cluster.c: the members as one. Each gives a new reference, or NULL if memory is short ----
 */

json_t *cluster_status(const struct hub *hub);
/* What the viewer may see of it, as text, which is much quicker to make. */
struct evbuffer *cluster_status_text(const struct hub *hub, const struct viewer *viewer);
json_t *cluster_leases(const struct hub *hub);
json_t *cluster_health(const struct hub *hub);
/* For the readers: a source's context. `arg` is the hub. */
json_t *cluster_context(void *arg);

/* ---- policy.c: the actor (actor.h), from this side ---- */

/* It forks the actor, so it comes before root is given up, and before the event loop is made. */
int policy_create(struct hub *hub, struct error *err);
int policy_begin(struct hub *hub, struct error *err);
/* Waits until every hold is released. */
int policy_end(struct hub *hub, struct error *err);
void policy_destroy(struct hub *hub);
void policy_reload(struct hub *hub);
void policy_after_pull(struct hub *hub);
/* The scheduler's queue, as a new reference; NULL where there is no scheduler. */
json_t *policy_queue(const struct hub *hub);
/* `verb` is what follows /api/v1/policy/. */
void policy_route(struct hub *hub, struct request *request, const char *verb);

/* ---- routes.c ---- */

void routes_handle(struct request *request, void *arg);

#endif
