/* Why a job has not started. The books know only jobs that have. */
#ifndef GPUTALLY_API_PENDING_H
#define GPUTALLY_API_PENDING_H

#include <jansson.h>

#include "http/viewer.h"
#include "sched/listing.h"

/* An object with the listing's pending jobs and arrays, by id. Of a long queue it has only a part,
 * unless `only` is the one id that is wanted. NULL if memory is short. */
json_t *pending_table(const struct listing *listing, const char *only);
/* A table with only that id, if `table` has it. */
json_t *pending_select(const json_t *table, const char *id);

/* How many tasks of that job's array are pending. 0 also if that is unknown. */
int64_t pending_count(const json_t *table, const struct job_label *label);

/* Whether the id is pending and the viewer may see it. Then `why` has the sentence that says so.
 * `table` and `scope` may be NULL. */
bool pending_explain(const json_t *table, const char *id, const char *scope,
                     const struct viewer *viewer, struct error *why);

#endif
