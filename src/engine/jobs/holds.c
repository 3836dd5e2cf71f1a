/* Which devices a job holds, and looking at them when that changes. */
#include <ctype.h>

#include "engine/jobs.h"
#include "util/text.h"

#define ANY_OTHER "any" /* in other_gpus: its numbers could mean any devices */

int jobs_holding(const struct engine *engine, const struct gpu *gpu, struct job **one)
{
    int count = 0;

    ARRAY_FOREACH(claim, &gpu->device->claims) {
        if (claim->kind == CLAIM_HOLD && claim->to == FOREVER) {
            *one = ledger_job(engine->ledger, claim->job);
            count++;
        }
    }
    return count;
}

bool jobs_expect_someone(const struct engine *engine)
{
    ARRAY_FOREACH(job, &engine->ledger->live)
        if ((*job)->end == FOREVER && (*job)->holds_where_seen && (*job)->gpus.count == 0)
            return true;
    return false;
}

void jobs_look_at(struct engine *engine, const struct job *job)
{
    usec_t now = engine->now;
    struct device_list other;
    struct job *holder;
    bool anywhere =
        job->holds_where_seen || (job->end == FOREVER && text_equal(job->other_gpus, ANY_OTHER));

    /* The job may turn up on the cards that its numbers mean the other way. */
    if (!job->other_gpus || devices_parse(engine, job->other_gpus, &other, NULL) < 0)
        other.count = 0;
    ARRAY_FOREACH(gpu, &engine->gpus) {
        if (!anywhere && !job_find_gpu(job, gpu->key) && !device_list_has(&other, gpu->key))
            continue;
        gpu->pending |= EDGE_CALLS;
        if (job->end == FOREVER)
            gpu->eager_until =
                max64(gpu->eager_until, max64(job->start, job->announced) + EAGER_TIME);
        else
            gpu->edge = max64(gpu->edge, job->end);
        gpu->awaited |= job->end != FOREVER;
        if (job->end != FOREVER && !job->holds_where_seen &&
            jobs_holding(engine, gpu, &holder) == 0)
            gpu->eager_until = min64(gpu->eager_until, now);
    }
    /* Xids carry no time, so they are collected at each edge, to tell whose they were. */
    engine->due.xids = engine->due.tick = true;
}

void jobs_look_until(struct engine *engine, const struct job *job, usec_t time)
{
    ARRAY_FOREACH(gpu, &engine->gpus) {
        if (!job_find_gpu(job, gpu->key))
            continue;
        gpu->pending |= EDGE_CALLS;
        gpu->edge = max64(gpu->edge, time);
        gpu->awaited = true;
    }
    engine->due.tick = true;
}

static void hold_exactly(struct engine *engine, struct job *job, const struct device_list *list)
{
    ARRAY_FOREACH(device, &engine->ledger->devices) {
        if (device_list_has(list, (*device)->key))
            ledger_hold(engine->ledger, *device, job);
        else
            ledger_unhold(engine->ledger, *device, job);
    }
    jobs_look_at(engine, job);
}

/* Among MIG instances there is no second meaning to try. A job that is seen only on devices that it
 * was not taken to hold is from then on taken to hold those. */
static void drop_guess(struct engine *engine, struct job *job, const struct device *seen_on)
{
    struct device_list seen = {{seen_on->key}, 1};

    ARRAY_FOREACH(gpu, &job->gpus) {
        if (gpu->seen && gpu->held)
            return;
        if (gpu->seen)
            device_list_add(&seen, gpu->device, NULL);
    }
    engine_warn(engine,
                "job %s is not on the instances that its GPU numbers were taken to mean; it will "
                "hold those that it is seen on",
                job->label.id);
    hold_exactly(engine, job, &seen);
    job->holds_where_seen = 1;
    free(job->other_gpus);
    job->other_gpus = NULL;
}

/* A scheduler's GPU numbers may be positions in a list whose order we can only infer. If all that
 * the job has been seen on fits their other meaning and not this one, the other is right. */
static void check_numbering(struct engine *engine, struct job *job, const struct device *seen_on)
{
    struct device_list other;

    if (text_equal(job->other_gpus, ANY_OTHER)) {
        drop_guess(engine, job, seen_on);
        return;
    }
    if (!job->other_gpus || devices_parse(engine, job->other_gpus, &other, NULL) < 0 ||
        !device_list_has(&other, seen_on->key))
        return;
    ARRAY_FOREACH(gpu, &job->gpus)
        if (gpu->seen && !device_list_has(&other, gpu->device))
            return;
    engine_warn(
        engine,
        "job %s runs on GPU %lld, which is not what its GPU numbers were taken to mean; its "
        "holds are moved. See gpu_numbering under [%s]",
        job->label.id, (long long)seen_on->index, job->label.scheduler);
    hold_exactly(engine, job, &other);
    free(job->other_gpus);
    job->other_gpus = NULL;
}

void jobs_set_gpus(struct engine *engine, struct job *job, const struct job_facts *facts)
{
    struct device_list list;
    struct error err;

    if (!facts->gpus_known && !facts->gpus[0])
        return;

    bool counted = traits_of(job)->counts_instances && instances_exist(engine) &&
                   isdigit((unsigned char)*facts->gpus);
    const char *other = counted ? ANY_OTHER : facts->other_gpus;
    /* Where it has been seen is surer than a guess. */
    if (counted && job->holds_where_seen && job->gpus.count > 0)
        return;
    if ((counted ? devices_parse_positions : devices_parse)(engine, facts->gpus, &list, &err) < 0 &&
        (!*other || devices_parse(engine, other, &list, NULL) < 0)) {
        engine_warn(engine, "job %s will hold the GPUs that it is seen on: %s", job->label.id,
                    err.text);
        job->holds_where_seen = 1;
        return;
    }
    job->holds_where_seen = 0;
    free(job->other_gpus);
    job->other_gpus = *other ? strdup(other) : NULL;
    hold_exactly(engine, job, &list);
    for (size_t i = 0; i < job->gpus.count; i++)
        if (job->gpus.at[i].seen && !job->gpus.at[i].held)
            check_numbering(engine, job, ledger_device(engine->ledger, job->gpus.at[i].device));
    ledger_touch_job(engine->ledger, job);
}

static bool is_leased(const struct engine *engine, const struct device *device)
{
    ARRAY_FOREACH(claim, &device->claims) {
        const struct job *job = ledger_job(engine->ledger, claim->job);

        if (claim->kind == CLAIM_HOLD && claim->to == FOREVER && job && job->leased)
            return true;
    }
    return false;
}

void jobs_seen_on(struct engine *engine, struct job *job, struct device *device)
{
    const struct job_gpu *gpu = job_find_gpu(job, device->key);

    if (gpu && gpu->held)
        return;
    /* A new tenant's energy is counted from here. */
    if (!gpu)
        engine->gpus.at[device->key - 1].pending |= CALL(GPU_ENERGY);
    /* What is leased to another is not had by turning up on it, then or later. */
    if (job->holds_where_seen && !(gpu && gpu->seen) && !is_leased(engine, device))
        ledger_hold(engine->ledger, device, job);
    else
        check_numbering(engine, job, device);
}
