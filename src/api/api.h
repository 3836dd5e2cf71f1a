/* What a node and a hub both serve. Each fills in a struct api, and adds its own routes beside. */
#ifndef GPUTALLY_API_API_H
#define GPUTALLY_API_API_H

#include "api/live.h"
#include "api/queries.h"
#include "util/task.h"

#define WORKERS     4 /* at once, for one kind of request */
#define WORKER_TIME (30 * SECOND)

/* Requests that can take long. Each is answered by a child, so it delays nothing, and its memory
 * goes back to the system. Users take turns. */
struct workers {
    struct api *api;
    /* Runs in the child, and ends with worker_print(). */
    void (*work)(const struct api *api, const struct request *request);
    struct worker_slot {
        struct workers *workers;
        struct request *request; /* NULL if it is free */
    } running[WORKERS];
    ARRAY(struct request *) queue;
};

struct api {
    /* The program sets these. What they point to must outlive it. */
    const struct config *config;
    struct tasks *tasks;
    bool is_hub, has_policy;
    const char *name;
    const char *ledger; /* for readers_main() to open */
    void *arg;          /* for the functions below */
    /* Fills in the present, and `for_metrics` also what only they need. -1 if memory is short. */
    int (*gather)(void *arg, struct live *live, bool for_metrics);
    /* `query` passes a request to `readers`, or answers it with queries_answer(). */
    server_handler *query, *leases, *health, *forget;
    void (*posted)(void *arg); /* digests wait for a round to send them; it may be NULL */

    struct counters *counters;
    /* Each has its own children, so that no reading keeps a snooze out. */
    struct workers readers, logs, snoozes;
    struct event *digest_timer;
};

/* ---- routes.c ---- */

/* Adds the routes. `folder` is for the counters' file, or NULL. -1 if memory is short. */
int api_start(struct api *api, struct router *router, struct event_base *base, const char *folder);
/* Refuses what waits. Call it before tasks_destroy(). */
void api_stop(struct api *api);

/* Call live_release() afterwards, even if this fails. */
static inline int api_gather(const struct api *api, struct live *live, bool for_metrics)
{
    *live = (struct live){.config = api->config, .is_hub = api->is_hub, .name = api->name};
    return api->gather(api->arg, live, for_metrics);
}

/* ---- workers.c ---- */

/* A handler, whose `arg` is a struct workers. */
void workers_submit(struct request *request, void *arg);
void workers_stop(struct workers *workers);
/* Prints the status on a line, and then the answer, which it takes over; or else the error,
 * to which a 404 adds the answer's fields, if it has one. An answer that is a string is lines of
 * CSV. */
void worker_print(int status, json_t *answer, const struct error *err);

/* ---- readers.c: the child that answers a query, on its own read-only connection ---- */

void readers_work(const struct api *api, const struct request *request);
/* It runs the daemon's own program, whose main() must come here if its first argument is this. */
#define READER_FLAG "--answer-query"
int readers_main(struct store *(*open_to_read)(const char *ledger, struct error *err));

/* ---- policy_routes.c: the log and snoozes, and the timer of the weekly digest ---- */

int policy_routes_start(struct api *api, struct router *router, struct event_base *base);

/* ---- page.c: the web page's files ---- */

int page_add_routes(struct router *router);

/* ---- forgotten.c ---- */

/* What a new order to forget has found. */
struct forgotten {
    const char *pseudonym;
    int64_t jobs, running; /* that have the pseudonym, and that get it when they end */
    int64_t entries;       /* in policy's journal */
};

void api_reply_forgotten(struct request *request, const struct forgotten *found, bool is_hub);

#endif
