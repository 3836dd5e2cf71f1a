/* What a daemon's processes cost, for its account of itself. */
#ifndef GPUTALLY_API_COST_H
#define GPUTALLY_API_COST_H

#include <jansson.h>
#include <sys/resource.h>
#include <sys/types.h>

#include "gpu/gpu.h"

struct cost_of_call {
    int64_t count;
    usec_t time, longest;
};

struct cost {
    usec_t uptime, daemon_cpu;
    usec_t helper_cpu; /* of its children, less those in the driver */
    int64_t daemon_memory;
    /* On a node. */
    usec_t startup_cpu, driver_cpu;
    int64_t driver_memory;
    struct cost_of_call calls[GPU_CALLS];
};

/* Of this process, and of the children that it has reaped. */
struct cost cost_measure(usec_t uptime);
json_t *cost_json(const struct cost *cost, bool is_hub);

/* `who` is RUSAGE_SELF, or RUSAGE_CHILDREN for those that have been reaped. */
usec_t cost_cpu(int who);
/* 0 if there is no such process. */
usec_t cost_cpu_of_child(pid_t pid);
/* Its proportional set size in bytes, or -1. */
int64_t cost_memory(pid_t pid);

#endif
