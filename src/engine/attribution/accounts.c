/* The driver's accounting mode, where the site has turned it on. Its records have each process's
 * true peak of memory, and include the processes that came and went between two looks.
 *
 * A record names no user. That of a process which was never listed goes to the job that is known to
 * have run that PID, or else to the job that had the device to itself, which got its work too. */
#include "engine/attribution/state.h"

#define SLACK (50 * MSEC) /* between the driver's clock and ours */

/* A peak from before the job, or from after it, is not the job's. */
static bool lies_within(const struct job *job, usec_t from, usec_t to)
{
    return from >= job->start - SLACK && to - SECOND <= job->end;
}

static struct job *job_of_pid(const struct engine *engine, int64_t pid, usec_t from, usec_t to)
{
    ARRAY_FOREACH(each, &engine->ledger->jobs) {
        struct job *job = *each;

        if ((job->pid == pid || job->backup_pid == pid) && !job_is(job, SCHEDULER_OUTSIDER) &&
            lies_within(job, from, to))
            return job;
    }
    return NULL;
}

static struct job *sole_holder(const struct engine *engine, const struct device *device,
                               usec_t from, usec_t to)
{
    int64_t sole = UNKNOWN;
    bool holds = false;

    ARRAY_FOREACH(claim, &device->claims) {
        if (claim->from > to || claim->to <= from)
            continue;
        if (sole != UNKNOWN && sole != claim->job)
            return NULL;
        sole = claim->job;
        holds |= claim->kind == CLAIM_HOLD;
    }

    struct job *job = holds ? ledger_job(engine->ledger, sole) : NULL;
    return job && lies_within(job, from, to) ? job : NULL;
}

static void raise_peak(struct engine *engine, const struct gpu *gpu, struct job *job, int64_t bytes)
{
    struct job_gpu *used = job_find_gpu(job, gpu->key);

    if (used && bytes > used->peak_memory) {
        used->peak_memory = bytes;
        ledger_touch_job(engine->ledger, job);
    }
}

static void take_unlisted(struct engine *engine, struct gpu *gpu, const struct gpu_account *account,
                          usec_t from, usec_t to)
{
    struct device *device = gpu->device;
    struct job *job = job_of_pid(engine, account->pid, from, to);

    if (from < device->settled || (!job && !(job = sole_holder(engine, device, from, to))))
        return;
    /* One that may have been counted already is not counted again. */
    if (to <= gpu->occupancy->recount_until) {
        raise_peak(engine, gpu, job, account->peak_bytes);
        return;
    }
    jobs_seen_on(engine, job, device);
    if (!device_open_claim(device, CLAIM_PRESENCE, job->key)) {
        ledger_arrive(engine->ledger, device, job->key, from);
        ledger_leave(engine->ledger, device, job->key, to);
    }
    raise_peak(engine, gpu, job, account->peak_bytes);

    struct job_gpu *used = job_find_gpu(job, gpu->key);
    if (used)
        used->brief_processes++;
    ledger_touch_job(engine->ledger, job);
}

void accounts_take(struct engine *engine, struct gpu *gpu, const struct gpu_account *accounts,
                   size_t count, usec_t now)
{
    for (const struct gpu_account *account = accounts; account < accounts + count; account++) {
        const struct tenant *tenant = tenants_find(gpu, account->pid);
        usec_t from = account->start - engine->ledger->skew;
        usec_t to = account->end == FOREVER ? now : account->end - engine->ledger->skew;
        struct job *job = tenant && tenant->party ? ledger_job(engine->ledger, tenant->job) : NULL;

        if (from > now + SLACK || to > now + SLACK)
            continue;
        if (account->end != FOREVER)
            gpu->occupancy->accounted_until = max64(gpu->occupancy->accounted_until, to);
        /* The record may be that of an earlier process with the same PID. */
        if (!tenant || from < book_time(engine, tenant->id.start) - SLACK) {
            if (account->end != FOREVER)
                take_unlisted(engine, gpu, account, from, to);
        } else if (job && (job_is(job, SCHEDULER_OUTSIDER) || lies_within(job, from, to))) {
            raise_peak(engine, gpu, job, account->peak_bytes);
        }
    }
}

void accounts_restart(struct gpu *gpu)
{
    gpu->occupancy->recount_until = gpu->occupancy->accounted_until;
}
