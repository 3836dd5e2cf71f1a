/* The facts about a job as JSON. */
#ifndef GPUTALLY_SCHED_FACTS_H
#define GPUTALLY_SCHED_FACTS_H

#include <jansson.h>

#include "core/facts.h"
#include "util/error.h"

json_t *facts_to_json(const struct job_facts *facts);
/* Checks the type and the limit of every field. Unknown fields are passed over. */
int facts_from_json(const json_t *json, struct job_facts *facts, struct error *err);

#endif
