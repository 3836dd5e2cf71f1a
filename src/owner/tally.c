#include "owner/tally.h"

#include <limits.h>
#include <stdio.h>
#include <unistd.h>

#include "owner/schedulers.h"
#include "util/text.h"

/* Where a cgroup counts its time, the members of a larger family are looked at less often: after a
 * second for each, up to a minute. */
#define SMALL_FAMILY 16
/* A task is put in its cgroup just after it is born. */
#define SETTLING   (5 * SECOND)
#define YOUNG_TREE (20 * SECOND)
#define KEEP_EMPTY (5 * MINUTE)

/* In v1 a job has the same path in each hierarchy. Returns a string to be freed, or NULL. */
static char *find_folder(struct cgroup cgroup, const char *controller)
{
    char folder[PATH_MAX];

    if (controller && *cgroup.controllers)
        TEXT_COPY(cgroup.controllers, controller);
    return cgroupfs_folder(&cgroup, folder, sizeof(folder)) < 0 ? NULL : strdup(folder);
}

static void meter_detach(struct meter *meter)
{
    free(meter->folder);
    free(meter->memory_folder);
    free(meter->freezer_folder);
}

static void meter_attach(struct meter *meter, const struct cgroup *cgroup)
{
    char *folder;

    /* In v1, a job's root can be in the job's freezer cgroup but not in its cpuacct one. */
    if (meter->folder && !cgroup_counts_cpu(cgroup))
        return;
    if (!(folder = find_folder(*cgroup, NULL)))
        return;
    meter_detach(meter);
    meter->folder = folder;
    meter->memory_folder = find_folder(*cgroup, "memory");
    meter->freezer_folder = find_folder(*cgroup, "freezer");
    meter->v2 = !*cgroup->controllers;
    meter->counts_cpu = cgroup_counts_cpu(cgroup);
}

/* All the CPU time counted so far, or -1 if there has never been a counter. */
static usec_t meter_read(struct meter *meter)
{
    ino_t identity = 0;
    usec_t cpu = meter->counts_cpu ? cgroupfs_cpu(meter->folder, meter->v2, &identity) : -1;

    meter->working = cpu >= 0;
    if (meter->working) {
        /* A job's cgroup may be removed while the node has no step of it, and be made again. */
        if (identity != meter->identity || cpu < meter->last)
            meter->earlier += meter->last;
        meter->identity = identity;
        meter->last = cpu;
    }
    return meter->identity ? meter->earlier + meter->last : -1;
}

static bool meter_populated(const struct meter *meter)
{
    return meter->folder && cgroupfs_populated(meter->folder, meter->v2);
}

struct tally *tally_create(const char *scheduler, const char *id, struct error *err)
{
    struct tally *tally = calloc(1, sizeof(*tally));

    if (!tally) {
        error_memory(err);
        return NULL;
    }
    if (!TEXT_COPY(tally->scheduler, scheduler) || !TEXT_COPY(tally->id, id) ||
        !text_equal(tally->id, id)) {
        error_set(err, "'%.64s' is too long for a job's id, or is not UTF-8", id);
        free(tally);
        return NULL;
    }
    tally->used_at = clock_boot();
    return tally;
}

void tally_destroy(struct tally *tally)
{
    family_free(&tally->family);
    meter_detach(&tally->meter);
    free(tally);
}

bool tally_try_cgroup(struct tally *tally, const struct proc *proc)
{
    const struct scheduler_owners *scheduler = owner_scheduler(tally->scheduler);
    struct cgroup_place place;

    cgroupfs_place(proc, &place);
    if (place.kind != OWNER_JOB || !text_equal(place.scheduler, tally->scheduler))
        return false;
    if (!*place.id && scheduler->name_cgroup)
        scheduler->name_cgroup(&place, proc);
    if (!text_equal(place.id, tally->id))
        return false;
    if (!tally->meter.working && (!tally->meter.folder || cgroup_counts_cpu(&place.job)))
        meter_attach(&tally->meter, &place.job);
    return true;
}

/* A tree that is followed may lie in the cgroup that some scheduler has made for it. That is not so
 * of our own cgroup, in which we measure one command of a larger job. */
static void try_tree_cgroup(struct tally *tally, const struct proc *proc)
{
    struct meter *meter = &tally->meter;
    struct cgroup_place place, own;

    cgroupfs_place(proc, &place);
    if (place.kind != OWNER_JOB)
        return;
    cgroupfs_place(&(struct proc){.id.pid = getpid()}, &own);
    if (text_equal(own.job.path, place.job.path))
        return;
    meter_attach(meter, &place.job);
    /* The tree's time so far is known, and the cgroup's may include an earlier job's. */
    if (meter_read(meter) >= 0)
        meter->earlier = tally->reading.cpu - meter->last;
}

/* Asks the member that is furthest from the root, which may itself be outside the cgroup. */
static void seek_cgroup(struct tally *tally, usec_t now)
{
    const struct member *best = NULL;
    struct proc proc;

    if (tally->followed ? tally->meter.folder || (now - tally->family.first_start > YOUNG_TREE &&
                                                  now - tally->sought_at < MINUTE)
                        : !owner_scheduler(tally->scheduler)->searches_cgroup)
        return;
    ARRAY_FOREACH(member, &tally->family.members)
        if (family_member_alive(member) && (!best || member->depth > best->depth))
            best = member;
    if (!best || (best->kin.start == tally->sought_start &&
                  tally->sought_at > best->kin.start + SETTLING && now - tally->sought_at < MINUTE))
        return;
    tally->sought_at = now;
    tally->sought_start = best->kin.start;
    if (proc_read(best->kin.pid, &proc) < 0 || proc.id.start != best->kin.start)
        return;
    if (tally->followed)
        try_tree_cgroup(tally, &proc);
    else
        tally_try_cgroup(tally, &proc);
}

static bool refresh_is_due(const struct tally *tally, usec_t now)
{
    int size = family_alive(&tally->family);

    return !tally->meter.working || size <= SMALL_FAMILY || !tally->refreshed_at ||
           now - tally->refreshed_at >= min64(size * SECOND, MINUTE) ||
           family_ending(&tally->family);
}

void tally_read(struct tally *tally)
{
    struct census_reading *reading = &tally->reading;
    usec_t now = clock_boot(), counted = meter_read(&tally->meter);

    if (refresh_is_due(tally, now)) {
        family_refresh(&tally->family, !tally->meter.working);
        tally->refreshed_at = now;
    }
    if (counted < 0)
        reading->cpu = max64(reading->cpu, family_cpu(&tally->family));
    if (!tally->meter.working) {
        seek_cgroup(tally, now);
        counted = meter_read(&tally->meter);
    }
    reading->cpu = max64(reading->cpu, counted);
    if (counted < 0 || tally->meter.working)
        reading->at = now;
    if (tally->meter.memory_folder)
        memory_peak_update(&tally->meter.memory, tally->meter.memory_folder, tally->meter.v2, now);
    reading->memory_peak = tally->meter.memory.bytes;
    reading->memory_bound = tally->meter.memory.bound;
    reading->memory = tally->meter.memory.last.needed;
    reading->first_start = tally->family.first_start;
    reading->deputy = family_deputy(&tally->family);
    reading->processes = family_alive(&tally->family);
    if (reading->processes == 0 && meter_populated(&tally->meter))
        reading->processes = 1;
    tally->used_at = now;
}

bool tally_suspended(struct tally *tally, bool roots_run_on)
{
    const struct scheduler_owners *scheduler = owner_scheduler(tally->scheduler);
    const struct meter *meter = &tally->meter;
    const char *flag = meter->v2 ? "cgroup.freeze" : "freezer.self_freezing";
    char file[64];
    int64_t frozen;

    if (meter->freezer_folder && scheduler->frozen_steps) {
        snprintf(file, sizeof(file), "%s%s", meter->v2 ? scheduler->frozen_below : "", flag);

        int steps =
            cgroupfs_sum_below(meter->freezer_folder, scheduler->frozen_steps, file, &frozen);
        if (steps > 0)
            return frozen == steps;
    } else if (meter->freezer_folder && cgroupfs_number(meter->freezer_folder, flag, "") > 0) {
        return true;
    }
    return family_stopped(&tally->family, roots_run_on);
}

bool tally_tidy(struct tally *tally, usec_t now)
{
    if (!tally->refreshed_at && !tally->followed)
        family_sweep(&tally->family);
    else if (now - tally->refreshed_at >= 2 * MINUTE)
        family_refresh(&tally->family, !tally->meter.working);
    family_prune(&tally->family, now);
    if (family_alive(&tally->family) > 0 || meter_populated(&tally->meter))
        tally->used_at = now;
    return tally->followed || now - tally->used_at < KEEP_EMPTY;
}
