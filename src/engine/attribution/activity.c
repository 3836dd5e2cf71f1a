/* The counters of Hopper and later. They give an instance its busy time, since it has no ring, and
 * tell a job that has a device to itself how much of it was at work. */
#include "engine/attribution/state.h"

#define WHOLE        1000000
#define PERCENT      (WHOLE / 100)
#define SLOWEST_HOOK (5 * SECOND)

/* Steps are of whole percentages, so two of them make up a mean that lies between. */
static void extend_by_mean(struct steps *steps, usec_t end, int64_t busy)
{
    int percent = (int)(busy / PERCENT);

    steps_extend(steps, end - (end - steps->until) * (busy % PERCENT) / PERCENT, percent);
    steps_extend(steps, end, percent + 1);
}

/* A slow hook brings the reading some time after its job's end. The work in that mean was done
 * while the job was there, so it must not be spread over the time since. Returns when it ended. */
static usec_t end_of_work(const struct device *device, usec_t from, usec_t now, int64_t busy)
{
    usec_t left = 0;

    ARRAY_FOREACH(claim, &device->claims)
        left = max64(left, claim->to);
    if (left <= from || left >= now || now - left > SLOWEST_HOOK)
        return now;
    return max64(left, from + (now - from) * busy / WHOLE);
}

static void book_busy(struct engine *engine, struct gpu *gpu, const struct gpu_activity *activity,
                      usec_t now)
{
    struct steps steps = {.until = gpu->device->cursor.until};
    usec_t from = now - activity->span, until = steps.until;

    if (!gpu->overtaken)
        gpu->drain_from = steps.until;
    /* The two clocks are read a moment apart. */
    if (from - steps.until > 20 * MSEC || activity->busy == UNKNOWN)
        steps_extend(&steps, activity->busy == UNKNOWN ? now : from, PERCENT_GAP);
    if (activity->busy != UNKNOWN) {
        usec_t start = steps.until, end = end_of_work(gpu->device, start, now, activity->busy);

        extend_by_mean(&steps, end,
                       end == now ? activity->busy
                                  : min64(activity->busy * (now - start) / (end - start), WHOLE));
        steps_extend(&steps, now, 0);
    }
    gpu->device->cursor.ring.read_at = now;
    gpu->device->cursor_dirty = true;
    ledger_add_time(engine->ledger, gpu->device, &steps);
    if (activity->busy != UNKNOWN && activity->video != UNKNOWN)
        ledger_add_video(engine->ledger, gpu->device, until,
                         &(struct weight){NOBODY, (activity->video + PERCENT / 2) / PERCENT}, 1);
}

/* The counters are read at each edge of a hold, so a neighbour in time has only a sliver. */
static void credit(struct engine *engine, const struct gpu *gpu,
                   const struct gpu_activity *activity, usec_t now)
{
    usec_t from = now - activity->span, longest = 0;
    int64_t sole = UNKNOWN;

    ARRAY_FOREACH(claim, &gpu->device->claims) {
        usec_t overlap = min64(claim->to, now) - max64(claim->from, from);

        if (overlap <= activity->span / 20)
            continue;
        if (sole != UNKNOWN && sole != claim->job)
            return;
        sole = claim->job;
        longest = max64(longest, overlap);
    }

    struct job *job = longest >= activity->span * 4 / 5 ? ledger_job(engine->ledger, sole) : NULL;
    struct job_gpu *used = job ? job_find_gpu(job, gpu->key) : NULL;
    if (!used)
        return;
    used->profiled += longest;
    used->sm_busy += longest * activity->multiprocessors / WHOLE;
    used->tensor_busy += longest * activity->tensor_cores / WHOLE;
    ledger_change_job(engine->ledger, job);
}

void activity_take(struct engine *engine, struct gpu *gpu, const struct gpu_activity *activity,
                   usec_t now)
{
    if (gpu->unsupported & CALL(GPU_SAMPLES)) {
        /* A first reading only marks where measuring begins; one that came too soon, nothing. */
        if (activity->span > 0 || now - gpu->device->cursor.ring.read_at > SECOND)
            book_busy(engine, gpu, activity, now);
        else
            gpu->drain_from = gpu->device->cursor.until;
        gpu->answered |= CALL(GPU_SAMPLES);
    }
    if (activity->span > 0 && activity->multiprocessors != UNKNOWN &&
        activity->tensor_cores != UNKNOWN)
        credit(engine, gpu, activity, now);
}
