#include "owner/proc.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "owner/statx.h"
#include "util/file.h"
#include "util/text.h"
#include "util/user.h"

/* Numbered as in proc(5). */
enum stat_field {
    STAT_PARENT = 4,
    STAT_GROUP = 5,
    STAT_SESSION = 6,
    STAT_USER = 14,
    STAT_SYSTEM = 15,
    STAT_CHILD_USER = 16,
    STAT_CHILD_SYSTEM = 17,
    STAT_THREADS = 20,
    STAT_START = 22,
    STAT_EXIT_SIGNAL = 38,
};

/* Thousands of years, yet a few such figures add up without overflow. */
#define MOST_TICKS ((int64_t)1 << 44)

static usec_t from_ticks(int64_t ticks)
{
    return min64(max64(ticks, 0), MOST_TICKS) * (SECOND / max64(sysconf(_SC_CLK_TCK), 100));
}

static int fail(int errnum)
{
    errno = errnum;
    return -1;
}

int proc_parse(const char *text, struct proc *proc)
{
    /* The name may hold anything, but no later field holds a parenthesis. */
    const char *name = strchr(text, '('), *next = strrchr(text, ')');
    int64_t field[STAT_EXIT_SIGNAL + 1];

    if (!isdigit((unsigned char)*text) || !name || !next || next < name || next[1] != ' ' ||
        !next[2])
        return fail(EINVAL);
    *proc = (struct proc){.id.pid = (pid_t)strtol(text, NULL, 10)};
    memcpy(proc->name, name + 1, (size_t)min64(next - name - 1, sizeof(proc->name) - 1));

    char state = next[2];
    next += 3;
    for (int i = STAT_PARENT; i <= STAT_EXIT_SIGNAL; i++) {
        char *end;

        field[i] = strtoll(next, &end, 10);
        if (end == next)
            return fail(EINVAL);
        next = end;
    }
    /* Being reaped: its time may already be in its parent's figure. */
    if (state == 'X' || field[STAT_THREADS] == 0)
        return fail(ESRCH);

    proc->id.start = from_ticks(field[STAT_START]);
    proc->parent = (pid_t)field[STAT_PARENT];
    proc->group = (pid_t)field[STAT_GROUP];
    proc->session = (pid_t)field[STAT_SESSION];
    proc->thread = field[STAT_EXIT_SIGNAL] == -1;
    proc->headless = state == 'Z' && field[STAT_THREADS] > 1;
    proc->zombie = state == 'Z' && !proc->headless;
    proc->reaped = from_ticks(field[STAT_CHILD_USER]) + from_ticks(field[STAT_CHILD_SYSTEM]);
    proc->cpu = from_ticks(field[STAT_USER]) + from_ticks(field[STAT_SYSTEM]) + proc->reaped;
    return 0;
}

bool proc_driver_pids_are_ours(void)
{
    struct stat namespace;

    /* A kernel without PID namespaces has no such file. */
    if (stat("/proc/self/ns/pid", &namespace) < 0)
        return errno == ENOENT;
    return namespace.st_ino == HOST_PID_NAMESPACE;
}

struct word proc_path(pid_t pid, const char *file)
{
    struct word path;

    snprintf(path.text, sizeof(path.text), "/proc/%d/%s", (int)pid, file);
    return path;
}

int proc_read(pid_t pid, struct proc *proc)
{
    char text[1280];

    return file_read(proc_path(pid, "stat").text, text, sizeof(text)) < 0 ? -1
                                                                          : proc_parse(text, proc);
}

bool proc_read_parent(const struct proc *child, struct proc *parent)
{
    usec_t child_start = child->id.start;

    /* A parent younger than its child is a stranger that has been given its PID. */
    return child->parent > 1 && proc_read(child->parent, parent) == 0 &&
           parent->id.start <= child_start;
}

uid_t proc_uid(pid_t pid)
{
    static const char key[] = "\nUid:\t"; /* the kernel escapes a newline in the name */
    char text[512];
    const char *line;

    if (file_read(proc_path(pid, "status").text, text, sizeof(text)) < 0 ||
        !(line = strstr(text, key)))
        return NO_UID;

    char *end;
    unsigned long uid = strtoul(line + strlen(key), &end, 10);
    return *end == '\t' ? (uid_t)uid : NO_UID;
}

bool proc_alive(struct proc_id id)
{
    struct proc proc;

    return proc_read(id.pid, &proc) == 0 && proc.id.start == id.start && !proc.zombie;
}

bool proc_exists(pid_t pid)
{
    clockid_t clock;

    return pid > 0 && clock_getcpuclockid(pid, &clock) != ESRCH;
}

int64_t proc_runtime(pid_t pid)
{
    struct timespec time;
    /* As clock_getcpuclockid() gives it, which would spend a call on seeing that it exists. */
    clockid_t clock = (clockid_t)(~(unsigned)pid << 3 | 2);

    if (pid <= 0 || clock_gettime(clock, &time) < 0)
        return -1;
    return (int64_t)((uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec) & INT64_MAX;
}

static int runs(pid_t pid, const char *prefix, bool roots)
{
    const unsigned wanted = STATX_UID | STATX_MODE;
    char link[40], target[PATH_MAX];
    struct statx st;

    snprintf(link, sizeof(link), "/proc/%d/exe", (int)pid);
    ssize_t length = readlink(link, target, sizeof(target) - 1);
    if (length < 0)
        return errno == EACCES || errno == EPERM ? -1 : 0;
    target[length] = '\0';

    const char *slash = strrchr(target, '/');
    if (!slash || !text_after(slash + 1, prefix))
        return 0;
    /* Through the link no folder is searched, and cached attributes do: a dead NFS server or a
     * user's FUSE daemon is never asked. */
    if (statx(AT_FDCWD, link, AT_STATX_DONT_SYNC, wanted, &st) < 0)
        return 0;
    return (st.stx_mask & wanted) == wanted && (st.stx_uid == 0 || !roots) &&
           !(st.stx_mode & (S_ISUID | S_IWOTH));
}

int proc_runs_program(pid_t pid, const char *prefix)
{
    return runs(pid, prefix, true);
}

int proc_runs_file(pid_t pid, const char *prefix)
{
    return runs(pid, prefix, false);
}
