#include "owner/family.h"

#include <errno.h>
#include <unistd.h>

/* A dead member may have led a session or group in which an orphan is yet to be seen. */
#define KEEP_DEAD   MINUTE
#define MOST_PASSES 8
#define MOST_HELPERS                                                                               \
    2 /* below a root: processes of the scheduler's that a suspension leaves running */
/* /proc rounds both user and system time down to a tick. What it leaves out of the time of a
 * process's reaped children shows up later. */
#define ROUNDING (20 * MSEC)

static size_t position(const struct family *family, pid_t pid)
{
    size_t low = 0, high = family->members.count;

    while (low < high) {
        size_t middle = low + (high - low) / 2;

        if (family->members.at[middle].kin.pid < pid)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static struct member *find_pid(const struct family *family, pid_t pid)
{
    size_t i = position(family, pid);

    if (i == family->members.count || family->members.at[i].kin.pid != pid)
        return NULL;
    return &family->members.at[i];
}

struct member *family_find(const struct family *family, struct proc_id id)
{
    struct member *member = find_pid(family, id.pid);

    return member && member->kin.start == id.start ? member : NULL;
}

/* The member that `kin` means by `pid`. */
static struct member *find_elder(const struct family *family, const struct kinship *kin, pid_t pid)
{
    struct member *member = pid == kin->pid ? NULL : find_pid(family, pid);

    return member && !member->reused && member->kin.start <= kin->start ? member : NULL;
}

int family_depth(const struct family *family, const struct kinship *kin)
{
    const struct member *elder = find_elder(family, kin, kin->parent);

    if (!elder && (elder = find_elder(family, kin, kin->group))) {
        /* A shell puts a whole pipeline in the first command's group, but those are no orphans. */
        if (kin->parent > 1 && getsid(kin->parent) == kin->session)
            elder = NULL;
    }
    if (!elder)
        elder = find_elder(family, kin, kin->session);
    return elder ? elder->depth + 1 : -1;
}

static void take_reading(struct member *member, const struct proc *proc)
{
    member->kin = roster_kinship(proc);
    member->unexplained += max64(proc->reaped - member->reaped, 0);
    member->reaped = proc->reaped;
    member->cpu = max64(proc->cpu, proc->reaped + member->runtime / 1000);
    member->zombie = proc->zombie;
    member->stopped = proc->stopped;
    member->unread = false;
    member->read_at = clock_boot();
}

struct member *family_add(struct family *family, const struct proc *proc, int depth)
{
    struct member *member = find_pid(family, proc->id.pid);

    if (proc->thread)
        return NULL;
    if (member && member->kin.start == proc->id.start) {
        member->depth = (int)min64(member->depth, depth);
        return member;
    }
    if (!member) {
        size_t i = position(family, proc->id.pid);

        if (!array_push(&family->members))
            return NULL;
        member = &family->members.at[i];
        memmove(member + 1, member, (family->members.count - 1 - i) * sizeof(*member));
    } else if (member->cpu > 0) {
        family_refresh(family, true); /* to settle the time of the PID's last holder */
    }
    *member = (struct member){.depth = depth, .reaped = proc->reaped, .runtime = -1};
    take_reading(member, proc);

    struct member *parent = find_elder(family, &member->kin, proc->parent);
    if (parent)
        parent->had_child = true;
    family->first_start = family->any ? min64(family->first_start, proc->id.start) : proc->id.start;
    family->any = true;
    return member;
}

void family_gather(struct family *family, const struct roster *roster)
{
    bool grown = true;

    /* Each wrap of the PIDs down a line of descent takes another pass. */
    for (int pass = 0; grown && pass < 8 * MOST_PASSES; pass++) {
        grown = false;
        ARRAY_FOREACH(kin, &roster->all) {
            int depth = kin->start < family->first_start ? -1 : family_depth(family, kin);
            struct proc proc;

            if (depth < 0 || family_find(family, (struct proc_id){kin->pid, kin->start}))
                continue;
            if (proc_read(kin->pid, &proc) == 0 && proc.id.start == kin->start &&
                family_add(family, &proc, depth))
                grown = true;
        }
    }
}

/* Returns false if the member has gone. Being short of descriptors, or of an answer from root, is
 * no proof of that. */
static bool read_member(struct member *member)
{
    struct proc proc;

    if (proc_read(member->kin.pid, &proc) < 0) {
        member->unread = true;
        return errno == EMFILE || errno == ENFILE || errno == ENOMEM || errno == EAGAIN;
    }
    if (proc.id.start != member->kin.start || proc.thread)
        return false;
    take_reading(member, &proc);
    return true;
}

void family_disown(struct family *family, struct pid_range range)
{
    ARRAY_FOREACH(member, &family->members) {
        /* The kernel steps over PIDs that are in use, so the living are in the range too. */
        if (!roster_in_range(range, member->kin.pid) || (!member->gone_at && read_member(member)))
            continue;
        member->reused = true;
        member->gone_at = member->gone_at ? member->gone_at : clock_boot();
    }
}

/* Children that a root has had, and that were never seen alive, can have used little time. So once
 * it has shown none for a while, it is asked less often. */
static bool is_due(const struct member *root)
{
    usec_t now = clock_boot();

    return now - root->kin.start < 10 * SECOND || now - root->read_at >= 30 * SECOND;
}

/* Reads /proc only where the process's own clock does not tell enough. One that has not run has
 * neither reaped nor ended. One that has run and has no children matters only once it stops. */
static bool look_at(const struct family *family, struct member *member, bool timed)
{
    const struct member *parent = find_elder(family, &member->kin, member->kin.parent);
    int64_t runtime = proc_runtime(member->kin.pid);
    bool ran = runtime != member->runtime, known = runtime >= 0 && member->runtime >= 0;
    bool may_reap =
        member->reaped > 0 || member->had_child || (member->depth == 0 && is_due(member));

    member->runtime = runtime;
    if (!known || (parent && !family_member_alive(parent)))
        return read_member(member);
    if (!ran)
        return !member->unread || read_member(member);
    if (timed && may_reap)
        return read_member(member);
    member->cpu = member->reaped + runtime / 1000;
    member->unread = true;
    return true;
}

static bool mark_gone(struct family *family, usec_t now)
{
    bool any = false;

    ARRAY_FOREACH(member, &family->members) {
        if (!member->gone_at && !proc_exists(member->kin.pid)) {
            member->gone_at = now;
            any = true;
        }
    }
    return any;
}

/* Whoever reaps a process inherits its time, and that is its parent or a subreaper further up. What
 * no member's figure has risen by went to an outsider, or to nobody, and is kept here. */
static void settle(struct family *family, struct member *dead)
{
    struct member *reaper = dead;

    for (size_t i = 0; dead->cpu > 0 && i < family->members.count; i++) {
        reaper = find_pid(family, reaper->kin.parent);
        if (!reaper || reaper->kin.start > dead->kin.start)
            break;

        usec_t room = reaper->unexplained + (reaper->gone_at ? 0 : ROUNDING);
        usec_t inherited = min64(dead->cpu, max64(room, 0));
        reaper->unexplained -= inherited;
        dead->cpu -= inherited;
    }
    family->gone_cpu += dead->cpu;
    dead->cpu = 0;
}

void family_refresh(struct family *family, bool timed)
{
    usec_t now = clock_boot();
    bool changed = true;

    /* A child reaped during a pass could be counted both as itself and in its parent, or in
     * neither. So go on until a pass sees nobody go. */
    for (int pass = 0; changed && pass < MOST_PASSES; pass++) {
        changed = false;
        ARRAY_FOREACH(member, &family->members) {
            if (!member->gone_at && !look_at(family, member, timed)) {
                member->gone_at = now;
                changed = true;
            }
        }
        changed = timed && (mark_gone(family, now) || changed);
    }
    ARRAY_FOREACH(member, &family->members)
        if (member->gone_at)
            settle(family, member);
    ARRAY_FOREACH(member, &family->members)
        member->unexplained = min64(member->unexplained, 0);
}

void family_sweep(struct family *family)
{
    mark_gone(family, clock_boot());
    ARRAY_FOREACH(member, &family->members)
        if (member->gone_at)
            member->cpu = 0;
}

static void mark_needed(const struct family *family, const struct member *member, pid_t pid)
{
    struct member *leader = find_elder(family, &member->kin, pid);

    if (leader)
        leader->needed = true;
}

void family_prune(struct family *family, usec_t now)
{
    size_t kept = 0;

    ARRAY_FOREACH(member, &family->members)
        member->needed = !member->gone_at || member->cpu > 0 || now - member->gone_at < KEEP_DEAD;
    ARRAY_FOREACH(member, &family->members) {
        if (!member->gone_at) {
            mark_needed(family, member, member->kin.group);
            mark_needed(family, member, member->kin.session);
        }
    }
    ARRAY_FOREACH(member, &family->members)
        if (member->needed)
            family->members.at[kept++] = *member;
    family->members.count = kept;
}

bool family_ending(const struct family *family)
{
    bool any = false;

    ARRAY_FOREACH(member, &family->members) {
        if (!family_member_alive(member) || (any && member->depth > 0))
            continue;
        if (proc_exists(member->kin.pid))
            any = true;
        else if (member->depth == 0)
            return true;
    }
    return !any;
}

bool family_stopped(struct family *family, bool roots_run_on)
{
    const struct member *stopped = NULL;
    int running = 0;

    ARRAY_FOREACH(member, &family->members) {
        if (!family_member_alive(member) || (roots_run_on && member->depth == 0))
            continue;
        /* To stop or to go on, a process has to run. */
        if ((member->unread || proc_runtime(member->kin.pid) != member->runtime) &&
            !read_member(member))
            continue;
        if (member->stopped)
            stopped = member;
        else if (++running > MOST_HELPERS)
            return false;
    }
    if (!stopped)
        return false;

    uid_t user = proc_uid(stopped->kin.pid);
    ARRAY_FOREACH(member, &family->members)
        if (family_member_alive(member) && !member->stopped &&
            !(roots_run_on && member->depth == 0) && proc_uid(member->kin.pid) == user)
            return false;
    return true;
}

usec_t family_cpu(const struct family *family)
{
    usec_t cpu = family->gone_cpu;

    ARRAY_FOREACH(member, &family->members)
        cpu += member->cpu;
    return cpu;
}

struct proc_id family_deputy(const struct family *family)
{
    struct proc_id oldest = {0, FOREVER};

    ARRAY_FOREACH(member, &family->members)
        if (member->depth > 0 && family_member_alive(member) && member->kin.start < oldest.start)
            oldest = (struct proc_id){member->kin.pid, member->kin.start};
    return oldest;
}

int family_alive(const struct family *family)
{
    int alive = 0;

    ARRAY_FOREACH(member, &family->members)
        alive += family_member_alive(member);
    return alive;
}

void family_free(struct family *family)
{
    array_free(&family->members);
}
