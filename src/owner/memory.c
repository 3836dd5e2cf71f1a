/* memory.stat tells the cache from the rest, but only for the present. The kernel's watermark has
 * every peak, but includes the cache. So whenever usage has been at the watermark since the last
 * reading, all that has been given back since is taken to have been needed. */
#include "owner/memory.h"

#include <stdio.h>

#include "owner/cgroup.h"

/* What the kernel cannot drop. Shared memory and tmpfs are on the lists of anonymous pages. */
static int64_t needed_now(const char *folder, bool v2)
{
    static const char *const keys[] = {"active_anon", "inactive_anon",     "unevictable",
                                       "swap",        "pagetables",        "kernel_stack",
                                       "sock",        "slab_unreclaimable"};
    char text[8192], key[32];
    int64_t sum = 0;

    if (cgroupfs_read(folder, "memory.stat", text, sizeof(text)) <= 0)
        return -1;
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        snprintf(key, sizeof(key), "%s%s", v2 ? "" : "total_", keys[i]);
        sum += max64(cgroupfs_find_number(text, key), 0);
    }
    return sum + (v2 ? max64(cgroupfs_number(folder, "memory.swap.current", ""), 0) : 0);
}

/* v1 counts these where the limit is, which may be at a step of the job, and may include swap. */
static int64_t limit_hits(const char *folder, bool v2)
{
    static const char *const files[] = {"memory.failcnt", "memory.memsw.failcnt"};
    int64_t hits = 0, below;

    if (v2)
        return cgroupfs_number(folder, "memory.events", "max");
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        cgroupfs_sum_below(folder, "*", files[i], &below);
        hits += max64(cgroupfs_number(folder, files[i], ""), 0) + below;
    }
    return hits;
}

void memory_peak_update(struct memory_peak *peak, const char *folder, bool v2, usec_t now)
{
    /* v2 has no watermark before Linux 5.19. */
    int64_t watermark =
        cgroupfs_number(folder, v2 ? "memory.peak" : "memory.max_usage_in_bytes", "");

    /* With so little cache, the peak cannot have risen by much, unless into swap. */
    if (watermark > 0 && watermark == peak->watermark && watermark - peak->bytes < watermark / 16 &&
        now - peak->read_at < MINUTE)
        return;

    int64_t used = cgroupfs_number(folder, v2 ? "memory.current" : "memory.usage_in_bytes", "");
    int64_t needed = used < 0 ? -1 : needed_now(folder, v2);
    if (needed < 0)
        return;

    int64_t hits = limit_hits(folder, v2);
    if (watermark != peak->watermark || hits > peak->limit_hits)
        needed += max64(watermark - used, 0);
    *peak = (struct memory_peak){max64(peak->bytes, needed), watermark, hits, now};
}
