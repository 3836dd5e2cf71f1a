/* A job as the API gives it. docs/reference/api.md lists the fields. */
#ifndef GPUTALLY_API_JOB_JSON_H
#define GPUTALLY_API_JOB_JSON_H

#include "http/viewer.h"
#include "store/store.h"
#include "util/json.h"

/* What an answer is drawn from. */
struct source {
    struct store *store;
    const struct config *config;
    const char *node; /* our own name */
    const struct viewer *viewer;
    const char *ledger_problem; /* NULL or empty for none */
    json_t *fresh_nodes;        /* on a hub: an object with the name of each that is not stale */
    json_t *unmeasured;         /* see job_now.h; may be NULL */
    const char *path;           /* of the request */
    const json_t *pending;      /* see pending.h; may be NULL */
    bool entitled;              /* to the job that is asked for, whosever it is */
};

/* The columns of a job's timeline, which all its rows share. */
struct axis {
    usec_t start;   /* wall clock */
    usec_t skipped; /* of its series, before that */
    usec_t step, length;
};

/* That of its whole life. */
struct axis job_json_axis(const struct job *job);

/* With NULL for `axis`, it has no timelines. */
json_t *job_json_on(const struct source *source, const struct stored_job *stored,
                    const struct axis *axis);
json_t *job_json(const struct source *source, const struct stored_job *stored, bool timeline);
/* The fields of GPU time. `known` says whether its use is. */
void job_json_set_times(struct object *object, const struct usage *usage, bool known);
/* At today's prices. CONFIG_NO_PRICE if a GPU for which it is billed has none. */
double job_json_cost(const struct config *config, const struct whole *whole);

/* incidents.c: an event's fields, but for those about another job. `device` may be NULL. */
struct object incidents_object(const struct source *source, const struct incident *incident,
                               const struct device *device);

#endif
