#include "sched/slurm/cli.h"

#include <fcntl.h>
#include <grp.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "policy/readback.h"
#include "sched/schedulers.h"
#include "util/command.h"
#include "util/file.h"
#include "util/text.h"

#define MAX_GROUPS     65536 /* the kernel's limit */
#define GROUPS_TIMEOUT (700 * MSEC)
#define TAIL_BYTES     (1 << 20) /* a job can go on writing while it is being stopped */

struct groups {
    int count;
    gid_t id[MAX_GROUPS];
};

struct task {
    const struct slurm_user_file *file;
    const char *text; /* to append, or to look for; or the job's id */
    bool is_stream, needs_groups;
    struct groups *groups; /* shared with the child that looks them up */
    int group_count;       /* 0 unless that child finished */
};

static int become_user(const struct task *task)
{
    uid_t uid = task->file->uid;
    gid_t gid = task->file->gid;

    file_close_from(3);
    /* A slurmd that is not root runs only its own user's jobs. */
    if (geteuid() != 0) {
        errno = EPERM;
        return geteuid() == uid ? 0 : -1;
    }
    if (setgroups((size_t)task->group_count, task->groups->id) < 0 ||
        setresgid(gid, gid, gid) < 0 || setresuid(uid, uid, uid) < 0)
        return -1;
    /* Whatever fs.suid_dumpable says, the user must not get at this process's memory. */
    return prctl(PR_SET_DUMPABLE, 0);
}

static int find_groups(void *arg)
{
    const struct task *task = arg;
    struct groups *groups = task->groups;

    groups->count = MAX_GROUPS;
    return become_user(task) < 0 ||
           getgrouplist(task->file->user, task->file->gid, groups->id, &groups->count) < 0;
}

/* Opening a device or a FIFO has effects of its own, so look first, and again afterwards. */
static int open_as_user(const struct task *task, int flags, struct stat *st)
{
    int fd = -1;

    if (become_user(task) < 0 || stat(task->file->path, st) < 0)
        return -1;
    if (S_ISREG(st->st_mode) &&
        ((fd = open(task->file->path, flags | O_NONBLOCK | O_NOCTTY | O_CLOEXEC)) < 0 ||
         fstat(fd, st) < 0))
        return -1;
    errno = ESPIPE;
    return S_ISREG(st->st_mode) ? fd : -1;
}

/* Returns as command_guard() does. */
static int run_as_user(int (*work)(void *task), struct task task, usec_t deadline)
{
    usec_t patience =
        min64(task.needs_groups ? FOREVER : GROUPS_TIMEOUT, (deadline - clock_boot()) / 2);

    task.groups =
        mmap(NULL, sizeof(*task.groups), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (task.groups == MAP_FAILED)
        return -1;
    if (*task.file->user && command_guard(find_groups, &task, patience) == 0)
        task.group_count = task.groups->count;

    int result = command_guard(work, &task, deadline - clock_boot()), saved = errno;
    munmap(task.groups, sizeof(*task.groups));
    errno = saved;
    return result;
}

/* Returns an errno. */
static int write_as_user(void *arg)
{
    const struct task *task = arg;
    size_t length = strlen(task->text);
    struct stat st;
    int fd = open_as_user(task, O_WRONLY | O_APPEND, &st);
    ssize_t written = fd < 0 ? -1 : write(fd, task->text, length);

    if (written < 0 || close(fd) < 0)
        return errno;
    return (size_t)written == length ? 0 : ENOSPC;
}

int slurm_append(const struct slurm_user_file *file, const char *text, usec_t deadline,
                 struct error *err)
{
    struct task task = {.file = file, .text = text};
    int failure = run_as_user(write_as_user, task, deadline);

    /* The name service may have been too slow to give the user's other groups. */
    if ((task.needs_groups = failure == EACCES))
        failure = run_as_user(write_as_user, task, deadline);
    if (failure == 0)
        return 0;
    return error_set(err, "cannot add the report to %s: %s", file->path,
                     failure == ESPIPE ? "not a regular file"
                                       : strerror(failure < 0 ? errno : failure));
}

/* A hub that is not root's looks with its own rights. */
static int look_as_user(void *arg)
{
    const struct task *task = arg;
    bool is_root = geteuid() == 0;

    if (become_user(task) < 0 && is_root)
        return READBACK_FAILED;
    return (int)(task->is_stream ? readback_stream : readback_file)(task->file->path, task->text);
}

int slurm_read_back(const struct slurm_user_file *file, const char *line, bool is_stream,
                    usec_t deadline)
{
    return run_as_user(look_as_user,
                       (struct task){.file = file, .text = line, .is_stream = is_stream}, deadline);
}

/* The line is like "*** JOB 7 ON n1 CANCELLED AT 2026-12-30T11:30:04 DUE TO TIME LIMIT ***". */
static enum end_reason find_end(char *text, const char *id)
{
    static const char *const causes[END_REASONS] = {[END_CANCELLED] = " CANCELLED AT ",
                                                    [END_REQUEUED] = " DUE TO JOB REQUEUE",
                                                    [END_PREEMPTED] = " DUE TO PREEMPTION",
                                                    [END_TIMEOUT] = " DUE TO TIME LIMIT",
                                                    [END_NODE_FAILED] = " DUE TO NODE FAILURE"};
    enum end_reason found = END_COMPLETED;
    bool told_to_stop = false;
    char start[32];

    snprintf(start, sizeof(start), "*** JOB %.10s ON ", id);
    for (const char *line; (line = strsep(&text, "\n"));) {
        /* What came before a report was of an earlier run. */
        if (text_after(line, "GPU report for job ")) {
            found = END_COMPLETED;
            told_to_stop = false;
        }
        told_to_stop |= strstr(line, "error: " STOP_PREFIX) != NULL;
        if (!(line = strstr(line, start)))
            continue;
        for (enum end_reason reason = 0; reason < END_REASONS; reason++)
            if (causes[reason] && strstr(line, causes[reason]))
                found = reason;
    }
    return told_to_stop && (found == END_CANCELLED || found == END_REQUEUED) ? END_POLICY : found;
}

static int read_as_user(void *arg)
{
    const struct task *task = arg;
    struct stat st;
    int fd = open_as_user(task, O_RDONLY, &st);
    char *text = fd < 0 ? NULL : calloc(1, TAIL_BYTES + 1);
    ssize_t length = text ? pread(fd, text, TAIL_BYTES, max64(st.st_size - TAIL_BYTES, 0)) : -1;

    for (ssize_t i = 0; i < length; i++)
        if (!text[i])
            text[i] = '\n';

    enum end_reason reason = length < 0 ? END_UNKNOWN : find_end(text, task->text);
    free(text);
    return (int)reason;
}

enum end_reason slurm_read_end(const struct slurm_user_file *file, const char *id, usec_t deadline)
{
    int reason = run_as_user(read_as_user, (struct task){.file = file, .text = id}, deadline);

    return end_reason_name(reason) ? (enum end_reason)reason : END_UNKNOWN;
}
