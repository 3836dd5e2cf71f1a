/* Who gets which GPUs: the devices and the queue go in, and grants come out.
 *
 * The queue is first come, first served. A wish that must wait earmarks every device that it could
 * use, and later wishes get only what is not earmarked. So a large wish is never starved by small
 * ones, and a wish for other devices need not wait behind it. A wish that the end of every lease
 * would not satisfy earmarks nothing, or one forgotten notebook could empty the node. */
#ifndef GPUTALLY_CORE_LEASE_H
#define GPUTALLY_CORE_LEASE_H

#include "core/job.h"

#define LEASE_MAX_GPUS 64

/* A bit for each position in a lease_table. */
typedef uint64_t gpu_set;

struct lease_table {
    int count;
    gpu_set usable;             /* healthy, and not excluded by the site */
    gpu_set held;               /* by a lease or any other job */
    gpu_set occupied;           /* some process is on it, or may be */
    gpu_set squatted;           /* occupied, and likely to stay so */
    int vendor[LEASE_MAX_GPUS]; /* from 0, in order of preference; no lease has two */
    /* Whose processes are on it, if they are all one outsider's; else UNKNOWN. */
    int64_t occupant[LEASE_MAX_GPUS];
    /* Where it is attached, as a path from the machine's root; empty if unknown. */
    const char *place[LEASE_MAX_GPUS];
    int64_t per_user; /* the most that one user may have; 0 for no limit */
};

enum lease_obstacle {
    OBSTACLE_NONE,
    OBSTACLE_TAKEN,    /* too few are free */
    OBSTACLE_QUEUE,    /* enough are free, but an earlier wish needs them */
    OBSTACLE_LIMIT,    /* its user would be past the limit */
    OBSTACLE_UNUSABLE, /* too few are healthy */
    OBSTACLE_HELD,     /* by policy */
};

struct lease_wish {
    int64_t uid;
    gpu_set among;
    int count;
    int leased;     /* GPUs that its user has already */
    bool unlimited; /* a scheduler's job: the scheduler has its own limits */
    bool adopts;    /* it may have, and prefers, devices that only its user is on */
    bool waits;     /* if not, it earmarks nothing */
    bool held;      /* it gets nothing, and earmarks nothing */
    bool deferred;  /* wishes that belong before it may be missing, so it gets nothing yet */

    enum lease_obstacle obstacle;
    gpu_set granted;
};

/* Decides each wish, in order. Returns the devices that are then still free for a newcomer. */
gpu_set lease_plan(const struct lease_table *table, struct lease_wish *wishes, size_t count);

static inline int gpu_set_size(gpu_set set)
{
    return __builtin_popcountll(set);
}

static inline gpu_set gpu_set_of(int position)
{
    return (gpu_set)1 << position;
}

#endif
