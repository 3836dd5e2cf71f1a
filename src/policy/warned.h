/* The helper's own record of the runs that it has warned, signalled and stopped: the file `warned`
 * in the hub's state directory, which only the helper's user can write. It is not synced. What a
 * power cut loses of it, only has a job warned again. */
#ifndef GPUTALLY_POLICY_WARNED_H
#define GPUTALLY_POLICY_WARNED_H

#include "sched/listing.h"

#define WARNED_FILE "warned"

/* As it is stored. Times are on the wall clock. */
struct warned_run {
    usec_t start; /* 0 if the place is free */
    usec_t warned_at, deadline;
    usec_t acted_at; /* its last signal or stop that was counted; or 0 */
    char scope[128], id[128];
};

/* Begin with {.fd = -1}. */
struct warned {
    int fd;
    ARRAY(struct warned_run) runs;
};

/* Does nothing if it is open. Runs that are not in the listing give up their places. */
int warned_open(struct warned *warned, const char *state_dir, const struct listing *listing,
                struct error *err);
void warned_close(struct warned *warned);

/* NULL if that run has not been warned. */
struct warned_run *warned_find(const struct warned *warned, const struct listed_job *job);
int warned_add(struct warned *warned, const struct listed_job *job, usec_t deadline,
               struct error *err);
int warned_save(const struct warned *warned, const struct warned_run *run, struct error *err);

#endif
