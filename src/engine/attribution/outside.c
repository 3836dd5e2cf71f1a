/* A process that is in no job, on a device that a job of its own user holds: one started by ssh,
 * tmux or a daemon. Its work there counts for that job. It does not join the job's processes, so it
 * neither keeps the job alive nor is stopped with it. */
#include "engine/attribution/state.h"

/* A job that holds only what it is seen on was given nothing. */
static bool can_take(const struct gpu *gpu, const struct job *job, const struct tenant *tenant)
{
    return job && !job->holds_where_seen && job->label.uid == (int64_t)tenant->uid &&
           device_open_claim(gpu->device, CLAIM_HOLD, job->key);
}

/* Among a user's jobs on one device: one that was there when the process began, and then one that
 * has no process of its own there, such as an allocation that was made to log in to. */
static int fitness(const struct engine *engine, const struct gpu *gpu, const struct job *job,
                   const struct tenant *tenant)
{
    bool has_own = false;

    ARRAY_FOREACH(other, &gpu->occupancy->tenants)
        has_own |= !other->gone_at && !other->outside && other->job == job->key;
    return 2 * (job->start <= book_time(engine, tenant->id.start) + CLOCK_TICK) + !has_own;
}

struct job *outside_job_for(const struct engine *engine, const struct gpu *gpu,
                            const struct tenant *tenant)
{
    struct job *best = tenant->outside ? ledger_job(engine->ledger, tenant->job) : NULL;
    int best_fitness = -1;

    /* What a job has left behind is not the work of the next. */
    if (!tenant->unattached || tenant->orphan)
        return NULL;
    if (can_take(gpu, best, tenant))
        return best;
    best = NULL;
    ARRAY_FOREACH(claim, &gpu->device->claims) {
        struct job *job = ledger_job(engine->ledger, claim->job);

        /* Of equals, the last to have come. */
        if (claim->kind == CLAIM_HOLD && can_take(gpu, job, tenant) &&
            fitness(engine, gpu, job, tenant) >= best_fitness) {
            best = job;
            best_fitness = fitness(engine, gpu, job, tenant);
        }
    }
    return best;
}

void outside_count_time(struct engine *engine, const struct gpu *gpu, struct tenant *tenant,
                        usec_t now)
{
    struct job *job = tenant->outside ? ledger_job(engine->ledger, tenant->job) : NULL;
    struct job_gpu *used = job ? job_find_gpu(job, gpu->key) : NULL;

    if (!used || used->outside == UNKNOWN)
        return;

    /* Several at once count once, and the daemon before this one has counted its own time. */
    usec_t from = max64(max64(tenant->outside_since, used->outside_until), engine->started);
    usec_t to = min64(tenant->gone_at ? tenant->gone_at : now, job->end);
    if (to <= from)
        return;
    used->outside += to - from;
    used->outside_until = to;
    ledger_change_job(engine->ledger, job);
}
