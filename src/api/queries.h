/* Answers that are read from the store, on a node and on a hub alike. Each returns an HTTP status:
 * with 200 it has set *answer, and with any other, err. A 404 may also set *answer, to
 * fields that go beside the error. */
#ifndef GPUTALLY_API_QUERIES_H
#define GPUTALLY_API_QUERIES_H

#include "api/job_json.h"
#include "api/parameters.h"
#include "http/router.h"

#define JOBS_PAGE_LIMIT      500
#define TIMELINES_PAGE_LIMIT 50

/* No route, but a server's own errand, which queries_answer() takes for a path. */
#define POST_DIGESTS "post-digests"

/* The keys of [policy] that replay takes from its query. */
#define REPLAYED_KEYS                                                                              \
    "idle_warn idle_stop interval max_gpus_per_user checkpoint_signal checkpoint_grace "           \
    "max_stops_per_hour stop_partly_used stop_cpu_busy exempt_users exempt_accounts "              \
    "exempt_partitions exempt_qos warn_below stop_below stop_stalled"

/* Adds a route for each of these answers, with that handler. */
int queries_add_routes(struct router *router, server_handler *answer, void *arg);
/* Whether it is a look-up by index, which is always quick. The others can take long. */
bool queries_are_quick(const char *path, const char *query);

/* `query` is the part of the URL after the question mark. */
int queries_answer(const struct source *source, const char *path, const char *query,
                   json_t **answer, struct error *err);

/* The job with that key, in answer to an event that was about it. */
int query_event(const struct source *source, int64_t key, json_t **answer, struct error *err);

/* ---- For the files that make the answers ---- */

/* The latest run that matches. */
int query_job(const struct source *source, struct job_filter filter, json_t **answer,
              struct error *err);

/* Says what the id of a `noun` that was not found is instead, if anything. Returns a status. */
int query_explain_absence(const struct source *source, const struct job_filter *filter,
                          const char *noun, json_t **answer, struct error *err);

typedef int query_fn(const struct source *source, const struct evkeyvalq *parameters,
                     json_t **answer, struct error *err);

query_fn query_jobs, query_array, query_report, query_history, query_incidents, query_replay,
    query_digest, query_post_digests;

/* Takes over the job in *answer, and gives what `since`, `until` and `format` ask for. */
query_fn query_job_in_detail;

struct audience {
    struct whose only;
    char number[12];
};

/* Whose rows to read when `user`, or with NULL everyone, is asked for. Returns a status. */
int query_audience(const struct source *source, const char *user, struct audience *audience,
                   struct error *err);

#endif
