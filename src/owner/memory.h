/* The most host memory that a job's cgroup has needed: what it used, less the page cache, which the
 * kernel would have given up. */
#ifndef GPUTALLY_OWNER_MEMORY_H
#define GPUTALLY_OWNER_MEMORY_H

#include <stdbool.h>

#include "util/clock.h"

/* Zeroed, it has read nothing. */
struct memory_peak {
    int64_t bytes; /* 0 while it is unknown */
    int64_t bound; /* the most that a peak between two readings can have been */
    /* The last full reading. */
    struct memory_reading {
        usec_t at;
        int64_t needed;
        int64_t watermark; /* the kernel's own peak, which includes the cache */
        int64_t limit_hits, faults, huge_faults;
    } last;
};

/* `folder` is the cgroup's, in the hierarchy that has the memory controller. */
void memory_peak_update(struct memory_peak *peak, const char *folder, bool v2, usec_t now);

#endif
