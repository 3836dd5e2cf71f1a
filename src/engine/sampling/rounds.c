/* Puts the calls that are due into batches for the driver.
 *
 * A device's round is the calls that are due on it, and then those that their answers call for.
 * With a quick driver, all devices' rounds begin and end together. A slow driver's batches are cut
 * short, and what is left is planned again. The rings always come first, since they alone lose what
 * is not read in time. Then the devices take turns. */
#include "engine/sampling/state.h"

#define MOST_DEVICES (GPU_MAX_DEVICES * (1 + GPU_MAX_INSTANCES))
/* Where the rings alone take all the driver's time, the other calls get a batch after so many. */
#define LONGEST_RUN 3

/* Those that go with one drain. */
#define DRAIN_CALLS (CALL(GPU_SAMPLES) | CALL(GPU_RATE) | CALL(GPU_ROWS) | CALL(GPU_VIDEO))

/* A new listing of instances changes what the calls after it mean. */
static const enum gpu_call call_order[] = {
    GPU_INSTANCES, GPU_HEALTH,   GPU_ENERGY, GPU_POWER,    GPU_MEMORY,
    GPU_SAMPLES,   GPU_ACTIVITY, GPU_RATE,   GPU_COMPUTE,  GPU_GRAPHICS,
    GPU_MPS,       GPU_ROWS,     GPU_VIDEO,  GPU_THROTTLE, GPU_ACCOUNTS,
};

bool sampling_is_under_way(const struct engine *engine, const struct job *job)
{
    ARRAY_FOREACH(gpu, &engine->gpus)
        if ((!job || job->holds_where_seen || job_find_gpu(job, gpu->key)) &&
            (gpu->round->wanted || instances_whole(engine, gpu)->round->wanted))
            return true;
    return engine->sampling->xids_wanted;
}

/* A round that was under way as the job ended can make it final, without reading its energy. */
bool sampling_owes_look(const struct engine *engine, const struct job *job)
{
    ARRAY_FOREACH(gpu, &engine->gpus)
        if (job_find_gpu(job, gpu->key) && gpu_is_reachable(engine, gpu) &&
            (gpu->pending & EDGE_CALLS) == EDGE_CALLS)
            return true;
    return sampling_is_under_way(engine, job);
}

/* A device that has just been attached gets a full look. */
static void greet(struct engine *engine, struct gpu *gpu)
{
    gpu->unsupported = inapplicable(gpu);
    gpu->refused &= ~gpu->unsupported;
    gpu->pending |= EDGE_CALLS | OTHER_LISTS | CALL(GPU_RATE);
    accounts_restart(gpu);
    /* What the ring holds from before we first looked may be the driver's own start-up. */
    if (gpu->device->present && !gpu->divided && !gpu->device->cursor.ring.read_at)
        ledger_add_gap(engine->ledger, gpu->device, engine->now);
}

static void plan_attaching(struct engine *engine, struct batch *batch)
{
    for (int i = 0; i < devices_driver(engine)->devices; i++) {
        if (!devices_wants_attaching(engine, i))
            continue;
        batch->at[batch->count++] = (struct gpu_request){GPU_ATTACH, i, 0};
        batch->at[batch->count++] = (struct gpu_request){GPU_INSTANCES, i, 0};
        engine->due.match = true;
    }
}

static void close_round(struct gpu *gpu)
{
    gpu->round->wanted = gpu->round->asked = gpu->round->done = gpu->answered = 0;
    gpu->round->memory_changed = gpu->round->lists_new = gpu->round->ring_quiet = gpu->overtaken =
        false;
    gpu->awaited &= gpu->pending != 0;
}

static bool has_more_to_ask(struct engine *engine, struct gpu *gpu)
{
    if (!gpu_is_reachable(engine, gpu))
        return false;
    readings_follow_up(engine, gpu);
    return gpu_calls_left(gpu) != 0;
}

/* Returns whether any round has ended. */
static bool close_rounds(struct engine *engine)
{
    bool any = false;

    ARRAY_FOREACH(gpu, &engine->gpus) {
        gpu->round->asked = 0;
        if (!gpu->round->wanted || has_more_to_ask(engine, gpu))
            continue;
        readings_finish(engine, gpu);
        close_round(gpu);
        any = true;
    }
    return any;
}

/* What is pending joins a round that has yet to make those calls, and else waits for the next. The
 * drain never waits. */
static void open_round(struct engine *engine, struct gpu *gpu)
{
    usec_t now = engine->now;
    unsigned calls = gpu->pending & gpu->round->done & ~DRAIN_CALLS ? 0 : gpu->pending;

    if (!gpu_is_reachable(engine, gpu)) {
        gpu->pending = 0;
        return;
    }
    if (!gpu->round->wanted)
        gpu->round->turn = now;
    gpu->pending &= ~calls;
    if (gpu->pending && !gpu->divided && now - gpu->round->drained_at >= DRAIN_PERIOD)
        calls |= CALL(GPU_SAMPLES);
    if (calls & CALL(GPU_SAMPLES)) {
        unsigned again =
            DRAIN_CALLS | (gpu->unsupported & CALL(GPU_SAMPLES) ? CALL(GPU_ACTIVITY) : 0);

        gpu->overtaken = gpu->answered & CALL(GPU_SAMPLES);
        gpu->round->wanted &= ~(gpu->round->done & again);
        gpu->round->done &= ~again;
        gpu->round->drained_at = now;
    }
    gpu->round->wanted |= calls;
    if (calls)
        readings_follow_up(engine, gpu);
}

static unsigned urgent_calls(const struct gpu *gpu)
{
    if (gpu->divided)
        return CALL(GPU_INSTANCES);
    return CALL(GPU_SAMPLES) | CALL(GPU_RATE) | (gpu->overtaken ? CALL(GPU_ROWS) : 0) |
           (gpu->unsupported & CALL(GPU_SAMPLES) ? CALL(GPU_ACTIVITY) : 0);
}

static int compare_keys(const struct gpu *a, const struct gpu *b, usec_t of_a, usec_t of_b)
{
    return of_a != of_b ? compare64(&of_a, &of_b) : compare64(&a->key, &b->key);
}

static int by_last_answer(const void *first, const void *second)
{
    const struct gpu *a = *(struct gpu *const *)first, *b = *(struct gpu *const *)second;

    return compare_keys(a, b, a->answered_at, b->answered_at);
}

static int by_turn(const void *first, const void *second)
{
    const struct gpu *a = *(struct gpu *const *)first, *b = *(struct gpu *const *)second;

    return a->awaited != b->awaited ? b->awaited - a->awaited
                                    : compare_keys(a, b, a->round->turn, b->round->turn);
}

static int64_t argument_of(const struct gpu *gpu, enum gpu_call call)
{
    if (call == GPU_SAMPLES)
        return gpu->device->cursor.ring.spot;
    if (call == GPU_VIDEO)
        return video_argument(gpu);
    return call == GPU_ROWS ? rows_argument(gpu) : gpu->device->instance + 1;
}

/* What does not fit is left for the next batch. */
static void plan_calls(struct engine *engine, bool urgent, struct batch *batch)
{
    struct gpu *order[MOST_DEVICES];
    size_t count = 0;

    ARRAY_FOREACH(gpu, &engine->gpus)
        if (gpu->round->wanted && count < MOST_DEVICES)
            order[count++] = gpu;
    /* NOLINTNEXTLINE(bugprone-sizeof-expression): the items are pointers. */
    qsort(order, count, sizeof(*order), urgent ? by_last_answer : by_turn);
    for (size_t i = 0; i < count && batch->count + GPU_CALLS <= SAMPLER_MAX_BATCH; i++) {
        struct gpu *gpu = order[i];
        unsigned calls = gpu_calls_left(gpu) & (urgent ? urgent_calls(gpu) : ~urgent_calls(gpu));

        for (const enum gpu_call *call = call_order; call < call_order + COUNT_OF(call_order);
             call++) {
            if (!(calls & CALL(*call)))
                continue;
            gpu->round->asked |= CALL(*call);
            gpu->round->asked_at[*call] = engine->now;
            batch->at[batch->count++] =
                (struct gpu_request){*call, gpu->slot, argument_of(gpu, *call)};
        }
    }
}

static void plan_batch(struct engine *engine, struct batch *batch)
{
    bool rings_first = engine->sampling->ring_batches < LONGEST_RUN;

    ARRAY_FOREACH(gpu, &engine->gpus)
        if (gpu->pending & CALL(GPU_HEALTH))
            instances_whole(engine, gpu)->pending |= CALL(GPU_HEALTH);
    ARRAY_FOREACH(gpu, &engine->gpus)
        open_round(engine, gpu);
    if (rings_first)
        plan_calls(engine, true, batch);
    engine->sampling->ring_batches =
        batch->count > 0 && engine->sampling->cut_short ? engine->sampling->ring_batches + 1 : 0;

    engine->sampling->xids_wanted = (engine->sampling->xids_wanted || engine->due.xids) &&
                                    !devices_is_stuck(engine, GPU_NO_DEVICE);
    engine->due.xids = false;
    if (engine->sampling->xids_wanted)
        batch->at[batch->count++] = (struct gpu_request){GPU_XIDS, GPU_NO_DEVICE, 0};
    plan_calls(engine, false, batch);
    if (!rings_first)
        plan_calls(engine, true, batch);
    if (engine->due.count && !devices_is_stuck(engine, GPU_NO_DEVICE) &&
        batch->count < SAMPLER_MAX_BATCH)
        batch->at[batch->count++] = (struct gpu_request){GPU_CHANGED, GPU_NO_DEVICE, 0};
}

/* A stuck child is known by its device's index, which a new library may give to another. */
static bool may_renumber(const struct engine *engine)
{
    for (int i = 0; i < devices_driver(engine)->devices; i++)
        if (devices_is_stuck(engine, i))
            return false;
    return engine->sampling->count_changed;
}

void sampling_continue(struct engine *engine)
{
    struct sampling *sampling = engine->sampling;
    struct batch *batch = &engine->effects.batch;

    engine->due.batch = false;
    if (!sampling->idle)
        return;
    assert(batch->count == 0);
    if (engine->due.match || sampling->cut_short)
        devices_note_slow(engine);
    if (engine->due.match) {
        devices_match(engine, greet);
        devices_retire(engine, tenants_evict);
        engine->effects.open_books =
            !engine->books_open && (!engine->awaits_devices || devices_are_known(engine));
    }
    lookout_collect(engine);

    bool looked =
        close_rounds(engine) && (sampling->cut_short || !sampling_is_under_way(engine, NULL));
    plan_attaching(engine, batch);
    batch->divisible = batch->count == 0;
    if (batch->divisible)
        plan_batch(engine, batch);
    assert(batch->count <= SAMPLER_MAX_BATCH);
    lookout_post(engine, batch->count > 0);
    sampling->idle = batch->count == 0;
    /* With no device left, the fault may lie in the child: a reloaded driver needs a new one. */
    if (sampling->idle && !close_rounds(engine) &&
        (devices_all_failed(engine) || may_renumber(engine))) {
        devices_retry(engine);
        sampling_abort(engine);
        engine->effects.restart_driver = true;
    }
    engine->due.review |= looked || batch->count == 0;
}

void sampling_note_idle(struct engine *engine, bool cut_short)
{
    assert(!engine->sampling->idle && engine->effects.batch.count == 0);
    engine->sampling->idle = engine->due.batch = true;
    engine->sampling->cut_short = cut_short;
}

bool sampling_is_idle(const struct engine *engine)
{
    return engine->sampling->idle;
}

void sampling_abort(struct engine *engine)
{
    struct sampling *sampling = engine->sampling;

    devices_drop(engine);
    ARRAY_FOREACH(gpu, &engine->gpus)
        close_round(gpu);
    sampling->lookout_at = sampling->calm_at = 0;
    sampling->idle = sampling->xids_wanted = sampling->count_changed = engine->due.match = false;
    engine->effects.batch.count = 0;
}
