/* The policy engine, run over history. A job that it stops is taken to leave its GPUs free for as
 * long as it really went on, so whoever waited meanwhile is served by those first. */
#ifndef GPUTALLY_CORE_REPLAY_H
#define GPUTALLY_CORE_REPLAY_H

#include "core/policy.h"

struct segment {
    usec_t from, to;
    bool busy;
    bool low;   /* it is busy, but for less than policy asks */
    double use; /* from 0 to 1 */
};

typedef ARRAY(struct segment) segment_list;

/* What a GPU, or a job's CPUs on one node, did. What no segment covers was not measured. */
struct trace {
    segment_list segments;
    segment_list spins; /* at full use and low power */
    usec_t used_at;     /* from when it counts as used; FOREVER if never */
    int place;          /* or -1 for CPUs */

    /* For replay_run(). */
    size_t next, next_spin;
    usec_t fed; /* how far its recent use has been */
};

/* Appends in the order of time, and joins what is alike. Returns -1 if memory is short. */
int segments_add(segment_list *segments, struct segment segment);

struct replay_job {
    int user;
    int label; /* the caller's own */
    usec_t start, end;
    bool known, exempt, stoppable;
    const struct policy_settings *settings; /* these two as in a policy_job */
    int cap;
    ARRAY(struct trace) traces; /* those of one place together */

    /* Results. */
    int warnings;
    usec_t warned_at, stopped_at;
    usec_t advised_at;         /* first, of low use or a stall */
    enum policy_reason reason; /* for its stop, or else its last warning, or else that advice */
    usec_t idle;               /* when it was stopped, or else last warned */
    usec_t won;                /* GPU time from its stop until it ended or went back to work */
    usec_t resumed_at;         /* when it did that, after its stop or else its last warning; or 0 */
};

struct replay_wait {
    struct policy_waiter waiter;
    int jobs;
    usec_t from, to;
};

struct replay {
    struct policy_input input; /* its settings, users, places and reaches */
    struct replay_job *jobs;   /* in the order of their starts */
    int job_count;
    const struct replay_wait *waits; /* likewise */
    int wait_count;
    bool ever_new; /* the waiters are other jobs at each step, for which nothing has been stopped */
    usec_t since, until, step;
    usec_t stalled_after;
    usec_t waited; /* a result: for how long anyone waited */
};

/* Returns -1 if memory is short. */
int replay_run(struct replay *replay);

#endif
