/* What a scheduler weighs, beside GPUs, before it starts a job. All zero means nothing more. */
#ifndef GPUTALLY_CORE_DEMAND_H
#define GPUTALLY_CORE_DEMAND_H

#include <stdbool.h>

#include "util/clock.h"

#define RESOURCE_MOST 1000000000

enum resource {
    RESOURCE_GPUS,
    RESOURCE_CPUS,
    RESOURCE_MEMORY, /* in MiB */
    RESOURCE_DISK,   /* the same */
    RESOURCES,
};

/* Each is at most RESOURCE_MOST. */
struct resources {
    int of[RESOURCES];
};

/* For a pending job it errs on the large side, and for a running job on the small side. GPUs are
 * counted elsewhere, and are 0 here. */
struct demand {
    struct resources all;   /* in the whole job; it is shared out as the GPUs are */
    struct resources least; /* on each of its nodes */
    unsigned whole;         /* a bit for each resource of which it takes all that a node has */
    int step;        /* a node may give it any multiple of this many GPUs; 0 for equal parts */
    int most_nodes;  /* with a `step`: how many nodes it is known to accept */
    int tier;        /* a higher one starts first, whatever the priorities */
    usec_t duration; /* its time limit; FOREVER for none */
    bool rationed;   /* a limit or a licence lets it start, but perhaps not beside others */
    bool unsure;     /* something that cannot be checked may keep it from starting */
};

/* A node, as its scheduler counts it. */
struct supply {
    struct resources total, free;
    usec_t reserved_from; /* no job may start that could run past this; 0 for never */
    bool owned;           /* it takes no other user's job until it is empty */
    bool unsure;          /* what a job's end would free here cannot be told */
};

/* How a scheduler keeps nodes for the jobs at the head of its queue. Zero if it does not. */
struct backfill {
    usec_t window; /* it plans this far ahead */
    int depth;     /* and looks this far down the queue for jobs that would not upset its plan */
};

#endif
