/* Answers about the present, alike on a node and on a hub. A function that returns JSON or text
 * gives it to the caller, or gives NULL if memory is short. */
#ifndef GPUTALLY_API_LIVE_H
#define GPUTALLY_API_LIVE_H

#include "api/cost.h"
#include "api/counters.h"
#include "core/status.h"
#include "http/server.h"

struct live {
    const struct config *config;
    bool is_hub;
    const char *name;                                          /* our own */
    const char *driver_problem, *ledger_problem, *hub_problem; /* NULL or empty for none */
    char warning[NODE_NAME_SIZE + 96];                         /* for the summary's problems */
    node_statuses nodes;
    struct node_status own; /* a node's, which is then all that `nodes` has */
    struct queue_status queue;
    const json_t *pending; /* on a hub: see pending.h; may be NULL */

    /* Only for the metrics. */
    struct cost cost;
    int64_t store_size;              /* on a node */
    usec_t round_length, round_time; /* on a hub */
};

/* ---- status.c: GPUs to and from JSON ---- */

extern const char *const gpu_state_names[GPU_STATES];

/* Less what the viewer may not see. */
json_t *gpu_status_json(const struct gpu_status *gpu, const struct viewer *viewer);
json_t *gpu_statuses_json(const gpu_statuses *gpus, const struct viewer *viewer);
/* Fills an empty list, which is empty again if this fails. */
int gpu_statuses_read(const json_t *list, gpu_statuses *gpus, struct error *err);
void gpu_statuses_free(gpu_statuses *gpus);
/* Keeps what the GPU is and who had it. What was measured is no longer known. */
void gpu_status_make_stale(struct gpu_status *gpu, const char *why);

/* ---- live.c ---- */

void live_release(struct live *live);
/* The name, address and state of each node, as the answers list them. */
json_t *live_nodes_json(const struct live *live);
/* The whole of /api/v1/status. */
struct evbuffer *live_status_text(const struct live *live);
/* Checks the query, leaves out what the viewer may not see, and answers. */
void live_reply_status(struct request *request, const struct live *live);

/* ---- waiting.c ---- */

/* Adds to that user's row. -1 if memory is short. */
int queue_add(struct queue_status *queue, const struct queue_row *more);
/* Adds the rows of a JSON list: the `users` of a queue, or the `waiting` of a node's leases. */
int queue_read_rows(struct queue_status *queue, const json_t *list, struct error *err);
/* Fills a zeroed queue from /api/v1/queue. */
int queue_read(struct queue_status *queue, const json_t *json, struct error *err);
/* All users that the viewer may not see are in one row, whose `user` is null. */
json_t *queue_json(const struct queue_status *queue, const struct viewer *viewer);

/* ---- privacy.c ---- */

/* As /api/v1/leases, less what the viewer may not see. It takes over `leases`. */
json_t *privacy_leases(json_t *leases, const struct viewer *viewer);

/* ---- summary.c ---- */

struct user_counts {
    char user[USER_NAME_SIZE]; /* empty for all those whom the viewer may not see */
    int64_t jobs, gpus, idle_gpus, wasteful_gpus, waiting_jobs, waiting_gpus;
    usec_t longest_idle;
    const struct gpu_status *last_gpu; /* while counting */
    bool last_is_idle;
};

typedef ARRAY(struct user_counts) users_counts;

/* Most idle GPUs first. The caller frees the list, even if this fails for want of memory. */
int summary_count_users(const struct live *live, const struct viewer *viewer, users_counts *users);
/* For how long all of its tenants have been idle, or UNKNOWN. */
usec_t summary_idle_time(const struct gpu_status *gpu);
json_t *summary_json(const struct live *live, const struct viewer *viewer);

/* ---- metrics.c: docs/admins/metrics.md lists the series ---- */

/* `counters` have had the latest totals. */
void metrics_reply(struct request *request, const struct live *live, struct counters *counters);

#endif
