/* memory.stat tells the cache from the rest, but only for the present. The kernel's watermark has
 * every peak, but includes the cache. So whenever usage has been at the watermark since the last
 * reading, all that has been given back since is taken to have been needed. Once the cache has
 * shrunk, a peak can hide below the watermark, and only the page faults set a bound to it. */
#include "owner/memory.h"

#include <stdio.h>
#include <unistd.h>

#include "owner/cgroup.h"

#define MOST_BYTES ((int64_t)1 << 52)

static int64_t number_in(const char *stat, const char *name, bool v2)
{
    char key[32];

    snprintf(key, sizeof(key), "%s%s", v2 ? "" : "total_", name);
    return max64(cgroupfs_find_number(stat, key), 0);
}

static int read_stat(const char *folder, bool v2, struct memory_reading *reading, int64_t *used)
{
    static const char *const pages[] = {"active_anon", "inactive_anon", "unevictable",
                                        "active_file", "inactive_file"};
    /* What the kernel cannot drop. Shared memory and tmpfs are on the lists of anonymous pages. */
    static const char *const needed[] = {"active_anon", "inactive_anon",     "unevictable",
                                         "swap",        "pagetables",        "kernel_stack",
                                         "sock",        "slab_unreclaimable"};
    char text[8192];
    int64_t listed = 0;

    if (cgroupfs_read(folder, "memory.stat", text, sizeof(text)) <= 0)
        return -1;
    for (size_t i = 0; i < COUNT_OF(needed); i++)
        reading->needed += number_in(text, needed[i], v2);
    /* Usage was read a moment earlier, and these figures can lag. What they have beyond it would
     * be counted twice: as needed, and as given back. */
    for (size_t i = 0; i < COUNT_OF(pages); i++)
        listed += number_in(text, pages[i], v2);
    *used = max64(*used, listed);
    reading->faults = number_in(text, "pgfault", v2);
    /* v1 counts huge pages only for the whole machine. */
    if (v2)
        reading->needed += max64(cgroupfs_number(folder, "memory.swap.current", ""), 0);
    else
        cgroupfs_read("/proc", "vmstat", text, sizeof(text));
    reading->huge_faults = number_in(text, "thp_fault_alloc", true);
    return 0;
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

/* The most that can have been taken between two readings. */
static int64_t faulted(const struct memory_reading *from, const struct memory_reading *to)
{
    int64_t page = sysconf(_SC_PAGESIZE), faults = max64(to->faults - from->faults, 0);
    int64_t huge = min64(max64(to->huge_faults - from->huge_faults, 0), faults);

    /* A huge page has as many pages as one page has entries of a page table. */
    return min64(faults + min64(huge, INT32_MAX) * (page / 8), MOST_BYTES / page) * page;
}

void memory_peak_update(struct memory_peak *peak, const char *folder, bool v2, usec_t now)
{
    const struct memory_reading *last = &peak->last;
    /* v2 has none before Linux 5.19. */
    int64_t watermark =
        cgroupfs_number(folder, v2 ? "memory.peak" : "memory.max_usage_in_bytes", "");
    struct memory_reading new = {now, .watermark = watermark};

    /* With so little cache, the peak cannot have risen by much, unless into swap. */
    if (watermark > 0 && watermark == last->watermark && watermark - peak->bytes < watermark / 16 &&
        now - last->at < MINUTE)
        return;

    int64_t used = cgroupfs_number(folder, v2 ? "memory.current" : "memory.usage_in_bytes", "");
    if (used < 0 || read_stat(folder, v2, &new, &used) < 0)
        return;
    new.limit_hits = limit_hits(folder, v2);

    int64_t most = watermark < 0 ? MOST_BYTES : new.needed + max64(watermark - used, 0);
    bool reached =
        watermark >= 0 && (watermark != last->watermark || new.limit_hits > last->limit_hits);
    peak->bytes = max64(peak->bytes, reached ? most : new.needed);
    peak->bound =
        max64(max64(peak->bound, peak->bytes), min64(most, last->needed + faulted(last, &new)));
    peak->last = new;
}
