/* The hub's state, and what its files do for each other. Private to this folder.
 *
 * This process serves HTTP, and nothing in it waits. It holds each node's present state. The store
 * is written by the collector (collector.h), and read by a new process for each query. */
#ifndef GPUTALLY_HUB_HUB_H
#define GPUTALLY_HUB_HUB_H

#include <limits.h>

#include "api/api.h"
#include "api/privacy_watch.h"
#include "hub/collector.h"
#include "util/account.h"
#include "util/service.h"

/* A node in [hub] nodes. */
struct member {
    struct node_status status;   /* the last known */
    json_t *leases;              /* as it sent them, to be passed on; NULL if it is stale */
    struct queue_status waiting; /* for those */
    usec_t heard;                /* boot clock */
    bool logged;                 /* that it is stale */
    bool private;                /* by its own configuration */
};

/* [hub] nodes, with the scheduler's nodes in the place of `auto`. */
struct node_list {
    char *text;
    json_t *found;        /* for each of those hosts, in how many answers in a row it was missing */
    struct error problem; /* empty unless the scheduler has failed to name any */
    bool changed;         /* since node_list_apply() */
    bool exact;           /* after a reload, the next answer drops missing hosts at once */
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
    struct router router;
    struct api api;
    struct policy *policy;
    struct privacy_watch *privacy;
    struct event *timer;

    struct node_list list;
    ARRAY(struct member) members;
    struct error store_problem; /* empty while the store is being written */
    usec_t round_time;          /* wall clock; 0 before the first has ended */
    usec_t round_length;

    pid_t collector;
    struct bufferevent *line; /* to it; NULL while there is none */
    json_t *heading;          /* its news, while the line that follows that is awaited */
    ARRAY(struct request *) forgets;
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
void collector_link_forget(struct hub *hub, struct request *request, const char *user);

/* ---- node_list.c: which nodes there are ---- */

/* Makes the members. */
int node_list_start(struct hub *hub, struct error *err);
void node_list_release(struct hub *hub);
/* Makes the members follow the configuration and the scheduler. No collector may be running. */
int node_list_apply(struct hub *hub, struct error *err);
void node_list_reload(struct hub *hub);
/* Takes the document of ACTOR_NODES. */
void node_list_take(struct hub *hub, const json_t *answer);

/* ---- members.c: the nodes' present state ---- */

/* Follows the list of nodes, keeping what is known of those that stay. */
int members_list(struct hub *hub, struct error *err);
void members_release(struct hub *hub);
/* For a node that has not answered this hub, with `devices` as the store has them. */
void members_recall(struct hub *hub, struct member *member, const char *name, json_t *devices,
                    usec_t seen);
/* `ledger` is the key of its ledger in the store, or 0. */
void members_take(struct hub *hub, struct member *member, const char *name, int64_t ledger,
                  const char *live);
void members_fail(struct member *member, const char *problem);
/* Finds those of which nothing has been heard for too long. */
void members_age(struct hub *hub);

/* ---- routes.c: the members as one, and the hub's own answers ---- */

/* Fills in hub->api, and starts it. */
int routes_start(struct hub *hub);
/* Tells hub->privacy what the members have said of themselves. */
void routes_note_privacy(const struct hub *hub);
void routes_handle(struct request *request, void *arg);

/* ---- policy.c: the actor (actor.h), from this side ---- */

/* It forks the actor, so it comes before root is given up, and before the event loop is made. */
int policy_create(struct hub *hub, struct error *err);
int policy_begin(struct hub *hub, struct error *err);
/* Waits until every hold is released. */
int policy_end(struct hub *hub, struct error *err);
void policy_destroy(struct hub *hub);
void policy_reload(struct hub *hub);
void policy_after_pull(struct hub *hub);
/* The scheduler's queue; NULL where there is no scheduler. */
const struct queue_status *policy_queue(const struct hub *hub);
/* Its pending jobs, as api/pending.h has them; NULL unless they are known and fresh. */
const json_t *policy_pending(const struct hub *hub);

#endif
