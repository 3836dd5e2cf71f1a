#include "sched/condor/starter.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "owner/owner.h"
#include "util/file.h"
#include "util/text.h"

#define CHILDREN_LIMIT (1 << 20)

static bool is_roots(const struct proc *proc, const char *name)
{
    return owner_is_host_root(proc, name) && proc_runs_program(proc->id.pid, name) != 0;
}

/* Our own account can tell us of any job, so its HTCondor is believed too. That is a pilot's. */
static bool is_true(const struct proc *proc, const char *name)
{
    return is_roots(proc, name) ||
           (geteuid() != 0 && text_equal(proc->name, name) && proc_uid(proc->id.pid) == geteuid());
}

bool starter_above(const struct proc *proc, struct proc_id *starter)
{
    struct proc next = *proc;

    for (int i = 0; i < PROC_MOST_ANCESTORS; i++) {
        struct proc child = next;

        if (!proc_read_parent(&next, &next))
            break;
        if (is_true(&next, STARTD_NAME)) {
            *starter = child.id;
            return i > 0 && is_true(&child, STARTER_NAME);
        }
    }
    return false;
}

bool starter_startd_vouches(pid_t pid, uid_t uid)
{
    char status[512], wanted[40];
    struct proc proc;

    if (proc_read(pid, &proc) < 0 || !proc_read_parent(&proc, &proc) ||
        !is_roots(&proc, STARTD_NAME))
        return false;
    snprintf(wanted, sizeof(wanted), "\nUid:\t0\t%lu\t", (unsigned long)uid);
    return proc_text(proc.id.pid, "status", status, sizeof(status)) > 0 && strstr(status, wanted);
}

bool starter_step_of(struct proc_id starter, const struct proc *proc, struct proc_id *step)
{
    struct proc next = *proc;

    for (int i = 0; i < PROC_MOST_ANCESTORS; i++) {
        *step = next.id;
        if (!proc_read_parent(&next, &next))
            break;
        if (next.id.pid == starter.pid)
            return next.id.start == starter.start;
    }
    return false;
}

struct children {
    pid_t parent;
    void (*visit)(const struct proc *child, void *arg);
    void *arg;
};

static void offer_child(const struct children *children, long pid)
{
    struct proc child;

    if (pid > 0 && proc_read((pid_t)pid, &child) == 0 && child.parent == children->parent &&
        !child.zombie)
        children->visit(&child, children->arg);
}

/* HTCondor's daemons fork from their first thread. Not every kernel lists a thread's children. */
static void each_child(const struct children *children)
{
    char path[64], *rest;

    snprintf(path, sizeof(path), "/proc/%d/task/%d/children", (int)children->parent,
             (int)children->parent);

    char *list = file_load(path, CHILDREN_LIMIT, NULL, NULL);
    if (list) {
        for (char *pid = strtok_r(list, " \n", &rest); pid; pid = strtok_r(NULL, " \n", &rest))
            offer_child(children, strtol(pid, NULL, 10));
        free(list);
        return;
    }

    proc_pids all = proc_list(0);
    ARRAY_FOREACH(pid, &all)
        offer_child(children, *pid);
    array_free(&all);
}

static void note_birth(const struct proc *child, void *earliest)
{
    *(usec_t *)earliest = min64(*(usec_t *)earliest, child->id.start);
}

bool starter_has_child_from(struct proc_id starter, usec_t time)
{
    usec_t earliest = FOREVER;

    each_child(&(struct children){starter.pid, note_birth, &earliest});
    return earliest <= time;
}

void starter_name_run(struct proc_id starter, char run[STARTER_RUN_SIZE])
{
    snprintf(run, STARTER_RUN_SIZE, "%x.%x", (unsigned)starter.pid & 0xffffffu,
             (unsigned)(starter.start / (10 * MSEC)));
}

bool starter_find_own_startd(struct proc_id *startd)
{
    struct proc proc;

    if (proc_read(getpid(), &proc) < 0)
        return false;
    for (int i = 0; i < PROC_MOST_ANCESTORS && proc_read_parent(&proc, &proc); i++) {
        *startd = proc.id;
        if (text_equal(proc.name, STARTD_NAME))
            return true;
    }
    return false;
}

static void offer_starter(const struct proc *child, void *arg)
{
    const struct children *starters = arg;

    if (text_equal(child->name, STARTER_NAME))
        starters->visit(child, starters->arg);
}

void starter_each(struct proc_id startd, void (*visit)(const struct proc *starter, void *arg),
                  void *arg)
{
    each_child(&(struct children){startd.pid, offer_starter, &(struct children){0, visit, arg}});
}

bool starter_slot(pid_t starter, char *slot, size_t size)
{
    char words[1024];

    ssize_t length = file_read(proc_path(starter, "cmdline").text, words, sizeof(words));
    for (ssize_t at = 0; at + 3 < length; at += (ssize_t)strlen(words + at) + 1)
        if (text_equal(words + at, "-a"))
            return text_copy(slot, size, words + at + 3);
    return false;
}
