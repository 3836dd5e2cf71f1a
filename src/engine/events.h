/* What is said about a job's life: by hooks, `begin`, `end` and `run`, or by a scheduler that is
 * asked. */
#ifndef GPUTALLY_ENGINE_EVENTS_H
#define GPUTALLY_ENGINE_EVENTS_H

#include "engine/attribution.h"

/* Returns an HTTP status, and with 200 the job's key. `sender` is NULL for a spooled event. */
int events_apply(struct engine *engine, const struct job_event *event, const struct caller *sender,
                 int64_t *key, struct error *err);

/* A scheduler's answer about a job that is on the books. */
void events_take_answer(struct engine *engine, struct job *job, const struct job_event *answer);
/* Returns the job that an answer is about, having put it on the books if it belongs there. */
struct job *events_adopt(struct engine *engine, const struct job_facts *facts);

#endif
