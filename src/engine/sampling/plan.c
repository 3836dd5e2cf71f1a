/* The plan of calls. In each GPU-minute, when nothing changes:
 *
 *            drains  memory  lists  energy  throttling
 *   idle       10       2      1       1
 *   in use     10     12.5     3       2        1
 *
 * with a question about the video engines at each drain that finds a holder idle,
 * and for the whole node, two polls for Xids and a count of the GPUs. Health comes with the energy.
 * All devices share the same beats, so the processes wake as seldom for eight as for one. */
#include "engine/sampling/state.h"

#define EAGER_PERIOD (500 * MSEC)
#define EARLY        (20 * MSEC) /* what is due this soon is done now */

const size_t round_size = sizeof(struct round);
const size_t sampling_size = sizeof(struct sampling);

void sampling_begin(struct engine *engine)
{
    struct sampling *sampling = engine->sampling;

    sampling->xids_at = sampling->counted_at = engine->now;
    sampling->next_drain = sampling->next_memory = engine->now + DRAIN_PERIOD;
}

static bool wants_memory_beat(const struct engine *engine)
{
    ARRAY_FOREACH(gpu, &engine->gpus)
        if (gpu_is_active(gpu))
            return true;
    return jobs_expect_someone(engine);
}

static bool wants_eager_beat(const struct engine *engine, usec_t now)
{
    ARRAY_FOREACH(gpu, &engine->gpus)
        if (now < gpu->eager_until)
            return true;
    return false;
}

/* Whether a beat is due; if so, moves it on without drift. */
static bool strike(usec_t *next, usec_t period, usec_t now)
{
    if (now < *next - EARLY)
        return false;
    *next += ((now + EARLY - *next) / period + 1) * period;
    return true;
}

static unsigned if_older(const struct gpu *gpu, enum gpu_call call, usec_t age, usec_t now)
{
    return now - gpu->round->asked_at[call] >= age - DRAIN_PERIOD / 4 ? CALL(call) : 0;
}

static unsigned calls_on_divided(const struct gpu *gpu, usec_t now)
{
    return if_older(gpu, GPU_INSTANCES, QUICK_BEAT, now) |
           (if_older(gpu, GPU_ENERGY, QUICK_BEAT, now) ? CALL(GPU_ENERGY) | CALL(GPU_HEALTH) : 0) |
           (gpu->unsupported & CALL(GPU_ENERGY) ? CALL(GPU_POWER) : 0);
}

static unsigned calls_at_drain(const struct gpu *gpu, bool active, usec_t now)
{
    unsigned calls = CALL(GPU_SAMPLES) | if_older(gpu, GPU_MEMORY, QUICK_BEAT, now) |
                     if_older(gpu, GPU_COMPUTE, active ? slow_beat(gpu) / 2 : SLOW_BEAT, now) |
                     if_older(gpu, GPU_ENERGY, active ? QUICK_BEAT : SLOW_BEAT, now) |
                     if_older(gpu, GPU_HEALTH, active ? QUICK_BEAT : SLOW_BEAT, now);

    if (active)
        calls |= if_older(gpu, GPU_GRAPHICS, slow_beat(gpu), now);
    if (active && !(gpu->refused & CALL(GPU_ACTIVITY)))
        calls |= if_older(gpu, GPU_ACTIVITY, SLOW_BEAT, now);
    if (tenants_under_mps(gpu))
        calls |= if_older(gpu, GPU_MPS, QUICK_BEAT, now);
    /* So that `status` need not wait half a minute for a new job's power. */
    if (gpu->milliwatts == UNKNOWN || now < gpu->eager_until)
        calls |= CALL(GPU_ENERGY);
    if (gpu->unsupported & CALL(GPU_ENERGY))
        calls |= CALL(GPU_POWER);
    return calls;
}

/* With `slack`, the beats count as due a little early. */
static usec_t next_tick(const struct engine *engine, bool slack)
{
    const struct sampling *sampling = engine->sampling;
    usec_t next = sampling->next_drain;

    if (engine->due.tick || (engine->due.xids && sampling->idle))
        return engine->now;
    if (wants_memory_beat(engine))
        next = min64(next, sampling->next_memory + (sampling->lookout_at ? MEMORY_PERIOD : 0));
    if (sampling->next_eager && wants_eager_beat(engine, sampling->next_eager - EAGER_PERIOD))
        next = min64(next, sampling->next_eager);
    next -= slack ? EARLY : 0;
    ARRAY_FOREACH(gpu, &engine->gpus)
        if (gpu->round->drain_at)
            next = min64(next, gpu->round->drain_at - (slack ? MSEC : 0));
    return next;
}

usec_t sampling_next(const struct engine *engine)
{
    return next_tick(engine, false);
}

bool sampling_is_due(const struct engine *engine)
{
    return next_tick(engine, true) <= engine->now;
}

void sampling_tick(struct engine *engine)
{
    lookout_collect(engine);

    usec_t now = engine->now;
    bool drain = strike(&engine->sampling->next_drain, DRAIN_PERIOD, now);
    bool memory = strike(&engine->sampling->next_memory, MEMORY_PERIOD, now);
    usec_t *next_eager = &engine->sampling->next_eager;
    bool eager = *next_eager && wants_eager_beat(engine, *next_eager - EAGER_PERIOD) &&
                 strike(next_eager, EAGER_PERIOD, now);

    if (!wants_eager_beat(engine, now))
        *next_eager = 0;
    else if (*next_eager < now)
        *next_eager = now + EAGER_PERIOD;
    engine->due.tick = false;
    if (drain || eager)
        jobs_poll(engine, !drain);

    bool expected = jobs_expect_someone(engine);
    ARRAY_FOREACH(gpu, &engine->gpus) {
        bool active = gpu_is_active(gpu);

        /* What is unsupported is tried again now and then: drivers say so of passing faults too. */
        if (drain && now - gpu->round->unsupported_at >= SLOW_BEAT)
            gpu->unsupported = inapplicable(gpu);
        if (drain && gpu->divided)
            gpu->pending |= calls_on_divided(gpu, now);
        else if (drain)
            gpu->pending |=
                calls_at_drain(gpu, active, now) & (~inapplicable(gpu) | CALL(GPU_SAMPLES));
        if ((memory && (active || expected)) || (eager && now < gpu->eager_until))
            gpu->pending |= CALL(GPU_MEMORY);
        if (gpu->round->drain_at && now >= gpu->round->drain_at - MSEC) {
            gpu->pending |= CALL(GPU_SAMPLES);
            gpu->round->drain_at = 0;
        }
    }
    engine->due.xids |= drain && now - engine->sampling->xids_at >= QUICK_BEAT - DRAIN_PERIOD / 4;
    engine->due.count |=
        drain && now - engine->sampling->counted_at >= SLOW_BEAT - DRAIN_PERIOD / 4;
    engine->due.batch = true;
    engine->due.review |= !engine->sampling->idle;
}
