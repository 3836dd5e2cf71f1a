/* A job's CPU use and memory, for its rows by the minute and the hour. They give means, and are no
 * part of the books: nothing is ever taken back. */
#ifndef GPUTALLY_CORE_LEVELS_H
#define GPUTALLY_CORE_LEVELS_H

#include "util/clock.h"

#define LEVEL_TICK (100 * MSEC)

enum level_kind {
    LEVEL_MEMORY, /* MiB on the row's device */
    /* These two are the whole node's, and are in the row of one of its devices. */
    LEVEL_CPU,         /* percent of one core */
    LEVEL_HOST_MEMORY, /* MiB */
    LEVEL_KINDS,
};

struct levels {
    struct level_sum {
        int64_t sum;   /* of the level at each tick */
        int64_t ticks; /* at which it was known */
    } at[LEVEL_KINDS];
};

struct job;
struct ledger;

/* Posts that the job had that level between two book times. */
void levels_post(struct ledger *ledger, const struct job *job, int64_t device, enum level_kind kind,
                 usec_t from, usec_t to, double level);

/* job_note_cpu(), with the host memory that the job needs now: its bytes, or 0 if that is unknown.
 */
void levels_note_host(struct ledger *ledger, struct job *job, usec_t now, usec_t cpu_counter,
                      int64_t memory);

#endif
