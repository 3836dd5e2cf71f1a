#include "owner/tally.h"

#include "owner/cgroupfs.h"
#include "owner/schedulers.h"
#include "util/text.h"

/* Where a cgroup counts its time, the members of a larger family are looked at less often: after a
 * second for each, up to a minute. */
#define SMALL_FAMILY 16
/* A task is put in its cgroup just after it is born. */
#define SETTLING   (5 * SECOND)
#define KEEP_EMPTY (5 * MINUTE)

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
    meter_free(&tally->meter);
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

/* Asks the member that is furthest from the root, which may itself be outside the cgroup. */
static void seek_cgroup(struct tally *tally, usec_t now)
{
    const struct member *best = NULL;
    struct proc proc;

    if (!owner_scheduler(tally->scheduler)->searches_cgroup)
        return;
    ARRAY_FOREACH(member, &tally->family.members)
        if (family_member_alive(member) && (!best || member->depth > best->depth))
            best = member;
    if (!best || (best->kin.start == tally->sought_start &&
                  tally->sought_at > best->kin.start + SETTLING && now - tally->sought_at < MINUTE))
        return;
    tally->sought_at = now;
    tally->sought_start = best->kin.start;
    if (proc_read(best->kin.pid, &proc) == 0 && proc.id.start == best->kin.start)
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
    reading->first_start = tally->family.first_start;
    reading->deputy = family_deputy(&tally->family);
    reading->processes = family_alive(&tally->family);
    if (reading->processes == 0 && meter_populated(&tally->meter))
        reading->processes = 1;
    tally->used_at = now;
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
