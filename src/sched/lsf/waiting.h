/* Where a pending job of OpenLava or LSF lacks nothing but GPUs. */
#ifndef GPUTALLY_SCHED_LSF_WAITING_H
#define GPUTALLY_SCHED_LSF_WAITING_H

#include <jansson.h>

#include "sched/lsf/jobs.h"

/* From `bqueues -l`. */
struct lsf_queue_rules {
    const char *name;
    bool known;
    bool limits_hosts; /* it has JL/P or JL/H */
    char requirement[LSF_SELECTION_SIZE], gpu_request[256];
};

/* For one listing. Set `resource`, and leave the rest zero. */
struct lsf_waiting {
    const char *resource;
    json_t *answers; /* of bhosts, by expression */
    json_t *silent;  /* the hosts that have no value for the resource */
    usec_t deadline;
    bool asked_users, users_limited;
    ARRAY(char) hosts;
};

/* The hosts where the job would start if `gpus` were free, with commas; it lasts until the next
 * call. "" if none is known, and NULL when memory is short. It uses up the record's `reasons`. */
const char *lsf_waiting_hosts(struct lsf_waiting *self, struct lsf_record *record,
                              const struct lsf_queue_rules *queue, int64_t gpus);
/* Sets the listing's `hosts`, if a job waits. Fails only when memory is short. */
int lsf_waiting_name_all(struct lsf_waiting *self, struct listing *listing);
void lsf_waiting_free(struct lsf_waiting *self);

#endif
