#include "sched/slurm/cli.h"

#include <fcntl.h>
#include <grp.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "util/command.h"
#include "util/file.h"

#define MAX_GROUPS     65536 /* the kernel's limit */
#define GROUPS_TIMEOUT (700 * MSEC)

struct groups {
    int count;
    gid_t id[MAX_GROUPS];
};

struct task {
    const struct slurm_append *request;
    struct groups *groups; /* shared with the child that looks them up */
    int group_count;       /* 0 unless that child finished */
};

static int become_user(const struct task *task)
{
    uid_t uid = task->request->uid;
    gid_t gid = task->request->gid;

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
           getgrouplist(task->request->user, task->request->gid, groups->id, &groups->count) < 0;
}

/* Returns an errno. */
static int write_as_user(void *arg)
{
    const struct task *task = arg;
    const struct slurm_append *request = task->request;
    size_t length = strlen(request->text);
    struct stat st;

    /* Opening a device or a FIFO has effects of its own, so look first, and again afterwards. */
    if (become_user(task) < 0 || stat(request->path, &st) < 0)
        return errno;
    if (!S_ISREG(st.st_mode))
        return ESPIPE;
    int fd = open(request->path, O_WRONLY | O_APPEND | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (fd < 0 || fstat(fd, &st) < 0)
        return errno;
    if (!S_ISREG(st.st_mode))
        return ESPIPE;
    ssize_t written = write(fd, request->text, length);
    if (written < 0 || close(fd) < 0)
        return errno;
    return (size_t)written == length ? 0 : ENOSPC;
}

int slurm_append(const struct slurm_append *request, usec_t deadline, struct error *err)
{
    struct task task = {.request = request};
    usec_t patience = min64(GROUPS_TIMEOUT, (deadline - clock_boot()) / 2);

    task.groups =
        mmap(NULL, sizeof(*task.groups), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (task.groups == MAP_FAILED)
        return error_memory(err);
    if (*request->user && command_guard(find_groups, &task, patience) == 0)
        task.group_count = task.groups->count;
    int failure = command_guard(write_as_user, &task, deadline - clock_boot());
    if (failure < 0)
        failure = errno;
    munmap(task.groups, sizeof(*task.groups));
    if (failure == 0)
        return 0;
    return error_set(err, "cannot add the report to %s: %s", request->path,
                     failure == ESPIPE ? "not a regular file" : strerror(failure));
}
