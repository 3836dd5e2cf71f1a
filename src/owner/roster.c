#include "owner/roster.h"

#include <fcntl.h>
#include <limits.h>
#include <unistd.h>

/* A probe costs about a third of an entry in the listing of /proc. */
#define PROBES_PER_ENTRY 3
#define LEAST_PROBES     1024
#define NEWEST_PIDS      16
/* How often /proc is listed where the kernel does not tell its last PID. */
#define LISTING_PERIOD (5 * SECOND)

/* The number that ends a small file, or 0. The file is kept open in *fd, which is 0 at first. */
static pid_t read_last_number(const char *path, int *fd)
{
    char text[128];

    if (*fd <= 0)
        *fd = open(path, O_RDONLY | O_CLOEXEC);

    ssize_t length = *fd < 0 ? -1 : pread(*fd, text, sizeof(text) - 1, 0);
    if (length <= 0)
        return 0;
    text[length] = '\0';

    const char *space = strrchr(text, ' ');
    long number = strtol(space ? space : text, NULL, 10);
    return number > 0 && number < INT_MAX ? (pid_t)number : 0;
}

static pid_t read_last_pid(struct roster *roster)
{
    /* Not every kernel has the first, and a container's loadavg may be an imitation. */
    pid_t pid = read_last_number("/proc/sys/kernel/ns_last_pid", &roster->files[0]);

    return pid ? pid : read_last_number("/proc/loadavg", &roster->files[1]);
}

static size_t position(const struct roster *roster, pid_t pid)
{
    size_t low = 0, high = roster->all.count;

    while (low < high) {
        size_t middle = low + (high - low) / 2;

        if (roster->all.at[middle].pid < pid)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

const struct kinship *roster_find(const struct roster *roster, pid_t pid)
{
    size_t i = position(roster, pid);

    return i < roster->all.count && roster->all.at[i].pid == pid ? &roster->all.at[i] : NULL;
}

bool roster_add(struct roster *roster, const struct proc *proc)
{
    const struct kinship *known = roster_find(roster, proc->id.pid);
    size_t i = position(roster, proc->id.pid);

    if (known && known->start == proc->id.start)
        return false;
    if (!known) {
        if (!array_push(&roster->all))
            return true;
        memmove(&roster->all.at[i + 1], &roster->all.at[i],
                (roster->all.count - 1 - i) * sizeof(*roster->all.at));
    }
    roster->all.at[i] = roster_kinship(proc);
    return true;
}

/* Waiting until the roster has grown by a share keeps the cost per birth constant. */
static void prune(struct roster *roster)
{
    size_t kept = 0;

    if (roster->all.count < roster->pruned_count + roster->pruned_count / 4 + 256)
        return;
    ARRAY_FOREACH(entry, &roster->all)
        if (proc_exists(entry->pid))
            roster->all.at[kept++] = *entry;
    roster->all.count = roster->pruned_count = kept;
}

static void take_one(struct roster *roster, pid_t pid, const struct roster_visitor *visitor,
                     void *arg)
{
    struct proc proc;

    if (proc_read(pid, &proc) == 0 && !proc.thread && roster_add(roster, &proc))
        visitor->born(&proc, arg);
}

/* Takes the listed PIDs in a range that does not wrap; or, with NULL, those that are not known. */
static void take_listed(struct roster *roster, const struct pid_range *range,
                        const struct roster_visitor *visitor, void *arg)
{
    proc_pids all = proc_list(0);

    ARRAY_FOREACH(pid, &all)
        if (range ? roster_in_range(*range, *pid) : !roster_find(roster, *pid))
            take_one(roster, *pid, visitor, arg);
    array_free(&all);
}

static void take_straight(struct roster *roster, struct pid_range range,
                          const struct roster_visitor *visitor, void *arg)
{
    if (range.last - range.after > LEAST_PROBES + PROBES_PER_ENTRY * (int64_t)roster->all.count) {
        take_listed(roster, &range, visitor, arg);
        return;
    }
    for (pid_t pid = range.after + 1; pid <= range.last; pid++)
        if (proc_exists(pid))
            take_one(roster, pid, visitor, arg);
}

void roster_take(struct roster *roster, struct pid_range range,
                 const struct roster_visitor *visitor, void *arg)
{
    visitor->issued(range, arg);
    if (range.last < range.after) {
        pid_t limit = read_last_number("/proc/sys/kernel/pid_max", &roster->files[2]);

        take_straight(roster, (struct pid_range){range.after, limit ? limit : INT_MAX - 1}, visitor,
                      arg);
        range.after = 0;
    }
    take_straight(roster, range, visitor, arg);
    for (pid_t pid = range.last; pid > range.after && pid > range.last - NEWEST_PIDS; pid--)
        if (!roster_find(roster, pid))
            visitor->missing(pid, arg);
}

void roster_update(struct roster *roster, const struct roster_visitor *visitor, void *arg)
{
    struct pid_range range = {roster->last_pid, read_last_pid(roster)};

    if (range.after && range.last) {
        if (range.last != range.after)
            roster_take(roster, range, visitor, arg);
    } else if (!roster->listed_at || clock_boot() - roster->listed_at >= LISTING_PERIOD) {
        roster->listed_at = clock_boot();
        take_listed(roster, NULL, visitor, arg);
    } else {
        return;
    }
    if (range.last)
        roster->last_pid = range.last;
    prune(roster);
}

void roster_free(struct roster *roster)
{
    for (size_t i = 0; i < COUNT_OF(roster->files); i++)
        if (roster->files[i] > 0)
            close(roster->files[i]);
    array_free(&roster->all);
}
