/* A job as the API gives it. docs/api.md lists the fields. */
#ifndef GPUTALLY_API_JOB_JSON_H
#define GPUTALLY_API_JOB_JSON_H

#include <jansson.h>

#include "http/viewer.h"
#include "store/store.h"

/* What an answer is drawn from. */
struct source {
    struct store *store;
    const struct config *config;
    const char *node; /* our own name */
    const struct viewer *viewer;
    /* What only the daemon knows, or NULL: `ledger_problem`, and on a hub `fresh_nodes`, keyed by
     * name. */
    json_t *context;
    bool entitled; /* to the job that is asked for, whosever it is */
};

json_t *job_json(const struct source *source, const struct stored_job *stored, bool timeline);

#endif
