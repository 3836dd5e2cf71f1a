/* A job's beginning or end, as it is posted to the daemon or left in its spool. */
#ifndef GPUTALLY_API_EVENT_H
#define GPUTALLY_API_EVENT_H

#include "sched/facts.h"

#define EVENT_SIZE_LIMIT 16384

/* Stamps it with the present time, and empties its facts. */
void event_prepare(struct job_event *event, enum event_kind kind);

json_t *event_to_json(const struct job_event *event);
int event_from_json(const json_t *json, struct job_event *event, struct error *err);

#endif
