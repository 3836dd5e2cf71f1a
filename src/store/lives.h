/* Jobs' lives on their GPUs, for replaying policy over them. */
#ifndef GPUTALLY_STORE_LIVES_H
#define GPUTALLY_STORE_LIVES_H

#include "store/store.h"

/* A job on one GPU that it held. Its text lasts for the visit, and is empty where it is unknown. */
struct stored_hold {
    int64_t job;          /* the same for all parts of a job */
    int64_t part, device; /* as in stored_minute */
    int64_t node;         /* the same for the devices of one node */
    const char *scheduler, *scope, *id, *alias, *user, *account, *partition, *qos, *model;
    int64_t nodes; /* in the whole job; 0 if unknown */
    bool leased, unknown;
    usec_t start, end; /* wall clock; `end` is FOREVER while it runs */
    usec_t busy;       /* on any engine, as in stored_minute */
    struct series utilization, power, cpu;
    double power_limit, idle_power; /* the device's, in watts; or 0 */
};

struct stored_minute {
    int64_t part, device;
    usec_t start, allocated, covered, busy;
};

/* Each visitor returns 0, or -1 if memory is short. */

/* Of the jobs that overlap the window and lasted at least `least`, by job, part and device. */
int store_each_hold(struct store *store, struct window window, usec_t least,
                    int (*visit)(const struct stored_hold *hold, void *arg), void *arg,
                    struct error *err);
/* In the order of time. */
int store_each_minute(struct store *store, struct window window,
                      int (*visit)(const struct stored_minute *minute, void *arg), void *arg,
                      struct error *err);

#endif
