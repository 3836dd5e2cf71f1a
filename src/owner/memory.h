/* The most host memory that a job's cgroup has needed: what it used, less the page cache, which the
 * kernel would have given up. */
#ifndef GPUTALLY_OWNER_MEMORY_H
#define GPUTALLY_OWNER_MEMORY_H

#include <stdbool.h>

#include "util/clock.h"

/* Zeroed, it has read nothing. */
struct memory_peak {
    int64_t bytes; /* 0 while it is unknown */
    /* At the last full reading: the kernel's own peak, which includes the cache, and how often the
     * cgroup's limit had been reached. */
    int64_t watermark, limit_hits;
    usec_t read_at;
};

/* `folder` is the cgroup's, in the hierarchy that has the memory controller. */
void memory_peak_update(struct memory_peak *peak, const char *folder, bool v2, usec_t now);

#endif
