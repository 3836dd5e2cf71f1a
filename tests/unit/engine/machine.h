/* A made-up machine: its clocks, its processes, and the answers to what the engine asks of a host.
 * Times are true time, which never steps and goes on through a reboot, unless they say not. */
#ifndef GPUTALLY_TESTS_ENGINE_MACHINE_H
#define GPUTALLY_TESTS_ENGINE_MACHINE_H

#include <stdio.h>

#include "engine/engine.h"
#include "unit.h"
#include "util/text.h"
#include "util/units.h"

#define MOST_PROCESSES 64 /* few, so that PIDs are used again */
#define FIRST_PID      100
#define TICK           (10 * MSEC) /* the kernel rounds a process's start down to this */

struct process {
    struct proc_id id, parent;
    bool alive, zombie, stopped;
    uid_t uid;
    const char *scheduler; /* NULL if it is in no scheduler's job */
    char job[16];
    struct proc_id starter;
    const char *name; /* of its program; NULL for any ordinary one */
    bool roots_file;  /* that program's file is root's */
    bool draws;       /* it is in the graphics list, and not the compute list */
    int video;        /* percent of a video engine, on each card that it is on */
    double cores;
    double busy; /* the GPU time that it has used */
};

struct family {
    char scheduler[16], id[JOB_TEXT_SIZE];
    ARRAY(struct process *) members;
    usec_t departed_cpu, first_start;
    int followed; /* rises with each census_follow() */
};

static struct {
    usec_t now, booted, wall_offset;
    int boots, births, follows;
    struct process processes[MOST_PROCESSES];
    ARRAY(struct family) families;
} machine;

static inline usec_t uptime(void)
{
    return machine.now - machine.booted;
}

static inline usec_t wall_time(void)
{
    return machine.now + machine.wall_offset;
}

static inline void read_clocks(usec_t clocks[HOST_CLOCKS])
{
    clocks[HOST_BOOT] = clocks[HOST_MONOTONIC] = uptime();
    clocks[HOST_WALL] = wall_time();
}

static inline void name_boot(char id[BOOT_ID_SIZE])
{
    snprintf(id, BOOT_ID_SIZE, "boot-%d", machine.boots);
}

static inline void name_user(uid_t uid, char name[USER_NAME_SIZE])
{
    snprintf(name, USER_NAME_SIZE, "user%u", (unsigned)uid);
}

/* ---- Processes ---- */

static inline struct process *process_at(pid_t pid)
{
    struct process *process = &machine.processes[(unsigned)(pid - FIRST_PID) % MOST_PROCESSES];

    return process->id.pid == pid && (process->alive || process->zombie) ? process : NULL;
}

static inline struct process *process_of(struct proc_id id)
{
    struct process *process = process_at(id.pid);

    return process && process->alive && process->id.start == id.start ? process : NULL;
}

static inline usec_t process_cpu(const struct process *process)
{
    return (usec_t)(process->cores * (double)(uptime() - process->id.start));
}

static inline struct family *family_named(const char *scheduler, const char *id, bool add)
{
    ARRAY_FOREACH(family, &machine.families)
        if (text_equal(family->id, id) && text_equal(family->scheduler, scheduler))
            return family;

    struct family *added = add ? array_push(&machine.families) : NULL;
    if (added) {
        TEXT_COPY(added->scheduler, scheduler);
        TEXT_COPY(added->id, id);
    }
    return added;
}

static inline struct process **family_place(const struct family *family, pid_t pid)
{
    ARRAY_FOREACH(member, &family->members)
        if ((*member)->id.pid == pid)
            return member;
    return NULL;
}

/* With its descendants. */
static inline void family_join(struct family *family, struct process *process)
{
    if (family_place(family, process->id.pid))
        return;
    *array_push(&family->members) = process;
    if (!family->first_start || process->id.start < family->first_start)
        family->first_start = process->id.start;
    for (int i = 0; i < MOST_PROCESSES; i++)
        if (machine.processes[i].alive && process_of(machine.processes[i].parent) == process)
            family_join(family, &machine.processes[i]);
}

/* The census finds the jobs of some schedulers without being asked. */
static inline void census_find(struct process *process)
{
    if (process->alive && traits_named(process->scheduler)->names_processes)
        family_join(family_named(process->scheduler, process->job, true), process);
}

/* It is in its parent's job. `parent` may be NULL. */
static inline struct process *spawn(const struct process *parent, uid_t uid)
{
    struct process *process;
    int place, tries = 0;

    do {
        assert_true(tries++ < MOST_PROCESSES);
        process = &machine.processes[place = machine.births++ % MOST_PROCESSES];
    } while (process->alive || process->zombie);
    *process = parent ? *parent : (struct process){0};
    process->parent = process->id;
    process->id = (struct proc_id){FIRST_PID + place, clock_floor(uptime(), TICK)};
    process->alive = true;
    process->uid = uid;
    process->busy = process->cores = 0;
    ARRAY_FOREACH(family, &machine.families)
        if (parent && family_place(family, parent->id.pid))
            family_join(family, process);
    return process;
}

static inline void census_see_off(const struct process *process)
{
    ARRAY_FOREACH(family, &machine.families) {
        struct process **place = family_place(family, process->id.pid);

        if (place) {
            family->departed_cpu += process_cpu(process);
            array_remove(&family->members, (size_t)(place - family->members.at), 1);
        }
    }
}

static inline void census_clear(void)
{
    ARRAY_FOREACH(family, &machine.families)
        array_free(&family->members);
    array_free(&machine.families);
}

/* ---- The host ---- */

static inline int host_proc_read(pid_t pid, struct proc *proc)
{
    const struct process *process = process_at(pid);

    if (!process)
        return -1;
    *proc = (struct proc){
        .id = process->id, .parent = process->parent.pid, .zombie = process->zombie, .name = "job"};
    if (process->name)
        TEXT_COPY(proc->name, process->name);
    return 0;
}

static inline bool host_proc_alive(struct proc_id id)
{
    return process_of(id);
}

static inline bool host_proc_exists(pid_t pid)
{
    return process_at(pid);
}

static inline int host_runs_program(pid_t pid, const char *prefix)
{
    const struct process *process = process_at(pid);

    return process && process->roots_file && text_after(process->name, prefix);
}

static inline bool host_pids_are_ours(void)
{
    return true;
}

static inline int host_owner_find(pid_t pid, struct owner *owner)
{
    const struct process *process = process_at(pid);

    if (!process)
        return -1;
    *owner = (struct owner){.kind = process->scheduler ? OWNER_JOB : OWNER_USER,
                            .uid = process->uid,
                            .scheduler = process->scheduler,
                            .starter = process->starter};
    TEXT_COPY(owner->id, process->job);
    return host_proc_read(pid, &owner->proc);
}

static inline bool host_user_find(const char *key, struct user *user)
{
    user->uid = (uid_t)integer_or(key, 0, INT32_MAX, NO_UID);
    name_user(user->uid, user->name);
    return user->uid != NO_UID;
}

static inline void host_census_update(struct census *census)
{
    (void)census; /* spawn() keeps it up to date */
}

static inline int host_census_follow(struct census *census, const char *scheduler, const char *id,
                                     struct proc_id root, struct error *err)
{
    struct process *process = process_of(root);

    (void)census;
    if (!process)
        return error_set(err, "process %d has gone", (int)root.pid);

    struct family *family = family_named(scheduler, id, true);
    family->followed = ++machine.follows;
    family_join(family, process);
    return 0;
}

static inline void host_census_note(struct census *census, const struct owner *owner)
{
    (void)census;
    for (struct process *it = process_of(owner->proc.id); it; it = process_of(it->parent))
        census_find(it);
}

static inline bool host_census_family_of(struct census *census, const struct proc *proc,
                                         const char **scheduler, const char **id)
{
    int latest = 0;

    (void)census;
    ARRAY_FOREACH(family, &machine.families) {
        if (family->followed > latest && family_place(family, proc->id.pid)) {
            latest = family->followed;
            *scheduler = family->scheduler;
            *id = family->id;
        }
    }
    return latest > 0;
}

static inline bool host_census_read(struct census *census, const char *scheduler, const char *id,
                                    struct census_reading *reading)
{
    const struct family *family = family_named(scheduler, id, false);

    (void)census;
    if (!family)
        return false;
    *reading = (struct census_reading){.cpu = family->departed_cpu,
                                       .processes = (int)family->members.count,
                                       .first_start = family->first_start,
                                       .at = uptime()};
    ARRAY_FOREACH(member, &family->members) {
        reading->cpu += process_cpu(*member);
        if (!reading->deputy.pid && (*member)->parent.pid)
            reading->deputy = (*member)->id;
    }
    return true;
}

static inline void host_census_forget(struct census *census, const char *scheduler, const char *id)
{
    struct family *family = family_named(scheduler, id, false);

    (void)census;
    if (!family)
        return;
    array_free(&family->members);
    array_remove(&machine.families, (size_t)(family - machine.families.at), 1);
}

static inline bool host_census_suspended(struct census *census, const char *scheduler,
                                         const char *id, bool roots_run_on)
{
    const struct family *family = family_named(scheduler, id, false);

    (void)census, (void)roots_run_on;
    return family && family->members.count > 0 && family->members.at[0]->stopped;
}

static inline bool host_can_ask(struct node *node, const struct job *job)
{
    (void)node, (void)job;
    return true;
}

static inline struct host machine_host(struct store *store)
{
    return (struct host){.proc_read = host_proc_read,
                         .proc_alive = host_proc_alive,
                         .proc_exists = host_proc_exists,
                         .proc_runs_program = host_runs_program,
                         .proc_driver_pids_are_ours = host_pids_are_ours,
                         .owner_find = host_owner_find,
                         .user_find_local = host_user_find,
                         .census_update = host_census_update,
                         .census_follow = host_census_follow,
                         .census_note = host_census_note,
                         .census_family_of = host_census_family_of,
                         .census_read = host_census_read,
                         .census_forget = host_census_forget,
                         .census_suspended = host_census_suspended,
                         .store = store,
                         .store_each_job = store_each_job,
                         .plugins_can_ask = host_can_ask};
}

#endif
