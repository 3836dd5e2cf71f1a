/* That a process is in a job, and whose, rests on what only root can arrange: being a child of
 * sbatchd. The job's id rests on memory that its user can write, so it is read once, by a child
 * that may be left waiting, and it never joins the job to another user's. */
#include "sched/lsf/owners.h"

#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "owner/schedulers.h"
#include "util/array.h"
#include "util/command.h"
#include "util/file.h"
#include "util/log.h"
#include "util/text.h"
#include "util/user.h"

#define MOST_KNOWN    1024
#define READ_PATIENCE SECOND
#define MOST_STARTS   3

struct res {
    struct proc_id process;
    uid_t uid;
    bool stalled; /* its arguments could not be read in time */
    char id[48];
};

struct reading {
    int fd;
    _Atomic bool began, done;
    char id[OWNER_ID_SIZE];
};

static ARRAY(struct res) known;

/* Passes over one to ten digits. */
static const char *after_number(const char *text)
{
    size_t length = strspn(text, DIGITS);

    return length > 0 && length <= 10 ? text + length : NULL;
}

/* FOLDER/SUBMITTED.JOB or FOLDER/SUBMITTED.JOB.INDEX */
static bool parse_job_file(const char *path, char id[OWNER_ID_SIZE])
{
    const char *slash = strrchr(path, '/'), *dot = slash ? after_number(slash + 1) : NULL;
    const char *end = dot && *dot == '.' ? after_number(dot + 1) : NULL;
    const char *last = end && *end == '.' ? after_number(end + 1) : end;

    if (!last || *last || dot[1] == '0')
        return false;
    snprintf(id, OWNER_ID_SIZE, "%.*s", (int)(end - dot - 1), dot + 1);
    if (*end)
        text_append(id, OWNER_ID_SIZE, "[%s]", end + 1);
    return true;
}

bool lsf_parse_arguments(const char *arguments, size_t length, char id[OWNER_ID_SIZE])
{
    const char *end = arguments + length, *stop;
    bool found = false;

    for (; (stop = memchr(arguments, '\0', (size_t)(end - arguments))); arguments = stop + 1)
        found |= parse_job_file(arguments, id);
    return found;
}

static int read_arguments(void *arg)
{
    struct reading *reading = arg;
    char arguments[3 * PATH_MAX];

    /* If it sticks, it must not keep the caller's sockets and locks. */
    if (dup2(reading->fd, STDIN_FILENO) < 0)
        return 1;
    file_close_from(STDOUT_FILENO);
    reading->began = true;

    ssize_t length = read(STDIN_FILENO, arguments, sizeof(arguments));
    reading->done = length > 0 && lsf_parse_arguments(arguments, (size_t)length, reading->id);
    return 0;
}

/* Reading a process's arguments waits on its memory, which its user can keep locked for ever. */
static void read_id(struct res *res)
{
    ARRAY_FOREACH(other, &known)
        if (other->stalled && other->uid == res->uid)
            return;

    struct reading *reading =
        mmap(NULL, sizeof(*reading), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (reading == MAP_FAILED)
        return;
    if ((reading->fd = proc_open(res->process.pid, "cmdline")) >= 0) {
        /* On an overloaded machine the time can pass before the child has run at all. */
        for (int i = 0; i < MOST_STARTS && !reading->began; i++)
            res->stalled =
                command_guard(read_arguments, reading, READ_PATIENCE) < 0 && errno == ETIMEDOUT;
        close(reading->fd);
    }
    if (reading->done)
        TEXT_COPY(res->id, reading->id);
    else if (res->stalled)
        log_warning("cannot read the arguments of res %d in time, so its job's id is not known",
                    (int)res->process.pid);
    munmap(reading, sizeof(*reading));
}

static bool is_another_users(const struct res *res)
{
    ARRAY_FOREACH(other, &known)
        if (other->uid != res->uid && text_equal(other->id, res->id))
            return true;
    return false;
}

static struct res learn(struct proc_id process, uid_t uid)
{
    struct res res = {.process = process, .uid = uid, .id = "res"}, *slot;

    ARRAY_FOREACH(each, &known)
        if (each->process.pid == process.pid && each->process.start == process.start)
            return *each;
    for (size_t i = known.count; i-- > 0;)
        if (!proc_alive(known.at[i].process))
            array_remove(&known, i, 1);
    read_id(&res);
    if (text_equal(res.id, "res") || is_another_users(&res))
        text_append(res.id, sizeof(res.id), "-%d", (int)process.pid);
    if (known.count < MOST_KNOWN && (slot = array_push(&known)))
        *slot = res;
    return res;
}

/* Whatever else sbatchd starts, such as PRE_EXEC, is no job. Its file often belongs to the
 * scheduler's account, but only root can have started it. */
static bool is_res(const struct proc *proc, const struct proc *parent)
{
    return text_equal(proc->name, "res") && owner_is_host_root(parent, "sbatchd") &&
           proc_runs_file(parent->id.pid, "sbatchd") != 0;
}

static bool find_res(const struct owner *owner, struct proc *res)
{
    struct proc top = owner->proc, parent;

    for (int i = 0; i < PROC_MOST_ANCESTORS && proc_read_parent(&top, &parent); i++) {
        if (is_res(&top, &parent)) {
            *res = top;
            return true;
        }
        top = parent;
    }
    /* An orphan keeps the job's group. All jobs share a session, so another user's can join it. */
    return proc_read(owner->proc.group, res) == 0 && proc_read_parent(res, &parent) &&
           is_res(res, &parent) && proc_uid(res->id.pid) == owner->uid;
}

/* For a job with a terminal, OpenLava 2.2's res keeps root as its real uid. It is also root in
 * effect for a moment, as it starts the job's shell. */
static uid_t user_of(const struct proc *res, const struct owner *owner)
{
    uid_t uid = proc_uid(res->id.pid);

    uid = uid ? uid : proc_effective_uid(res->id.pid);
    return uid ? uid : owner->uid;
}

/* An owner that a cgroup has named keeps its job, and gains a root. This can wait a second, the
 * first time that it meets a job. */
static bool find(struct owner *owner)
{
    struct proc proc;
    uid_t uid;

    if (!find_res(owner, &proc) || (uid = user_of(&proc, owner)) == NO_UID)
        return false;

    struct res res = learn(proc.id, uid);
    const char *index = text_after(res.id, owner->id);
    /* OpenLava's cgroup leaves out the index within an array. */
    if (owner->kind != OWNER_JOB || (index && *index == '['))
        TEXT_COPY(owner->id, res.id);
    owner->uid = uid;
    owner->root = proc.id;
    return true;
}

/* IBM's lsf/CLUSTER/job.ID.N.EPOCH, where ID may end in [INDEX]; and OpenLava's openlava/ID. */
static int match_cgroup(const char *const *part, struct cgroup_place *place)
{
    bool openlava = text_equal(part[0], "openlava") && cgroup_name_number(part[1], "", "") > 0;
    const char *id = text_equal(part[0], "lsf") ? text_after(part[2], "job.") : NULL;
    size_t length = id ? strspn(id, DIGITS "[]") : 0;

    if (openlava) {
        TEXT_COPY(place->id, part[1]);
    } else if (length > 0 && length < 32 && strspn(id, DIGITS) > 0 && id[length] == '.') {
        text_copy(place->id, length + 1, id);
    } else {
        return 0;
    }
    return openlava ? 2 : 3;
}

const struct scheduler_owners lsf_owners = {"lsf", match_cgroup, .find = find};
