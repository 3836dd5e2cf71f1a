/* Answers about the present, alike on a node and on a hub. They are made from documents in the
 * shapes of docs/api.md, which are never changed, and in which any value may be of the wrong type,
 * since on a hub they came from the nodes. A function that returns JSON gives a new reference, or
 * NULL if memory is short. */
#ifndef GPUTALLY_API_LIVE_H
#define GPUTALLY_API_LIVE_H

#include "http/server.h"
#include "util/config.h"

struct live {
    const char *role; /* "node" or "hub" */
    const struct config *config;
    json_t *status;   /* whole, as /api/v1/status; its `node` is our own name */
    json_t *nodes;    /* [{node, address, state, problem, last_seen}] */
    json_t *queue;    /* as /api/v1/queue */
    json_t *problems; /* texts, besides the status's own; or NULL */
};

/* ---- live.c ---- */

/* Drops its reference to each of its documents. */
void live_release(struct live *live);

/* Each checks the query, leaves out what the viewer may not see, and answers. */
void live_reply_status(struct request *request, json_t *status);
void live_reply_summary(struct request *request, const struct live *live);
void live_reply_queue(struct request *request, json_t *queue);

/* ---- summary.c ---- */

json_t *summary_json(const struct live *live, const struct viewer *viewer);

/* ---- waiting.c ---- */

/* A queue, as /api/v1/queue, with the `waiting` of a list of leases added to it. With a NULL
 * `queue`, there are only the leases. */
json_t *waiting_add_leases(json_t *queue, json_t *leases);
/* The queue with all users that the viewer may not see in one row, whose `user` is null. */
json_t *waiting_for_viewer(json_t *queue, const struct viewer *viewer);

#endif
