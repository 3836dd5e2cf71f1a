/* Turns the driver's answers into the ledger's facts. */
#include "engine/sampling/state.h"

#define SAME_ENERGY 5000000 /* millijoules, between two calls of one batch */

static void take_xids(struct engine *engine, const struct gpu_xid *xids, size_t count, usec_t now)
{
    for (const struct gpu_xid *xid = xids; xid < xids + count; xid++) {
        struct gpu *gpu =
            devices_asked(engine, &(struct gpu_request){GPU_XIDS, (int)xid->index, 0});

        if (gpu)
            vitals_take_xid(engine, gpu, xid, engine->sampling->xids_at, now);
    }
    engine->sampling->xids_at = now;
    engine->sampling->xids_wanted = false;
}

static void take_count(struct engine *engine, bool changed, usec_t now)
{
    engine->sampling->count_changed = changed;
    engine->due.count = false;
    engine->sampling->counted_at = now;
}

static void take_meter(struct gpu *gpu, enum gpu_call call, int64_t value, usec_t now)
{
    if (call == GPU_ENERGY && (gpu->answered & CALL(GPU_HEALTH)))
        gpu->round->vitals_meter = gpu->round->vitals_energy != UNKNOWN &&
                                   llabs(value - gpu->round->vitals_energy) <= SAME_ENERGY;
    gpu->answered |= CALL(call);
    gpu->round->meter.value = value;
    gpu->round->meter.at = now;
}

static void take_vitals(struct engine *engine, struct gpu *gpu, const struct gpu_vitals *vitals,
                        usec_t now)
{
    vitals_take(engine, gpu, vitals, now);
    gpu->round->vitals_energy = vitals->energy;
    gpu->round->vitals_meter &= vitals->energy != UNKNOWN;
    if (gpu->round->vitals_meter && (gpu->round->wanted & CALL(GPU_ENERGY)))
        take_meter(gpu, GPU_ENERGY, vitals->energy, now);
}

static void take_memory(struct engine *engine, struct gpu *gpu, const struct gpu_memory *memory)
{
    /* A successor may use just as much as the process that it replaces. */
    gpu->round->memory_changed =
        tenants_note_deaths(engine, gpu) || memory->used != gpu->memory_used;
    gpu->memory_used = memory->used;
    gpu->memory_high = max64(gpu->memory_high, memory->used);
    if (gpu->memory_floor == UNKNOWN && !memory->includes_reserve)
        gpu->memory_floor = 0;
    if (gpu->device->memory_total != memory->total)
        gpu->device->dirty = engine->ledger->urgent = true;
    gpu->device->memory_total = memory->total;
}

static void take_samples(struct engine *engine, struct gpu *gpu, const struct gpu_reply *reply,
                         struct ring_sample *samples, usec_t now)
{
    struct steps steps = {.until = gpu->device->cursor.until};

    if (!gpu->overtaken)
        gpu->drain_from = steps.until;
    gpu->round->ring_quiet = ring_drain(&gpu->device->cursor.ring, samples,
                                        reply->size / sizeof(*samples), now, reply->clocks, &steps);
    if (gpu->round->ring_quiet)
        gpu->round->wanted |= CALL(GPU_RATE);
    gpu->device->cursor_dirty = true;
    ledger_add_time(engine->ledger, gpu->device, &steps);
    video_presume(engine, gpu);
}

static void take_rate(struct engine *engine, struct gpu *gpu, int64_t percent)
{
    struct steps steps = {.until = gpu->device->cursor.until};

    gpu->rate = percent;
    gpu->rate_at = engine->now;
    if (!gpu->round->ring_quiet)
        return;
    ring_confirm(&gpu->device->cursor.ring, (int)percent, &steps);
    ledger_add_time(engine->ledger, gpu->device, &steps);
}

static void take_list(struct engine *engine, struct gpu *gpu, const struct gpu_reply *reply,
                      const struct gpu_process *processes)
{
    size_t count = reply->size / sizeof(*processes);
    __typeof__(&gpu->lists[0]) list = &gpu->lists[reply->request.call - GPU_COMPUTE];

    list->count = 0;
    if (array_reserve(list, count) < 0) {
        engine->ledger->broken = true;
        return;
    }
    if (count > 0)
        memcpy(list->at, processes, reply->size);
    list->count = count;
    gpu->round->lists_new = true;
}

static void take_rows(struct engine *engine, struct gpu *gpu, const struct gpu_reply *reply,
                      const struct gpu_row *rows)
{
    struct round *round = gpu->round;
    unsigned again = rows_take(engine, gpu, reply, rows,
                               gpu->overtaken && (gpu_calls_left(gpu) || round->lists_new));

    round->done &= ~(again & CALL(GPU_ROWS));
    if (again & CALL(GPU_COMPUTE))
        round->asked_at[GPU_COMPUTE] = round->asked_at[GPU_GRAPHICS] = 0;
}

static void take_throttling(struct engine *engine, const struct gpu *gpu, int64_t causes)
{
    ARRAY_FOREACH(job, &engine->ledger->live) {
        struct job_gpu *used = (*job)->end == FOREVER ? job_find_gpu(*job, gpu->key) : NULL;

        if (!used || !used->held)
            continue;
        used->throttle_checks++;
        used->throttled += causes != 0;
        used->throttle_causes |= causes;
        ledger_change_job(engine->ledger, *job);
    }
}

/* The drain is the call that a device's health goes by. For a GPU that has instances it is their
 * listing, which a failed call on one of them brings forward: that one may merely have gone. */
static void note_health(struct engine *engine, struct gpu *gpu, const struct gpu_reply *reply,
                        const union gpu_answer *answer, usec_t now)
{
    enum gpu_call call = reply->request.call;
    bool vital = call == (gpu->divided ? GPU_INSTANCES : GPU_SAMPLES);
    bool ringless = !gpu->divided && (gpu->unsupported & CALL(GPU_SAMPLES));

    if (reply->result == GPU_LOST || (reply->result == GPU_FAILED && vital)) {
        if (gpu_is_reachable(engine, gpu))
            devices_note_failure(engine, gpu->slot, reply->result == GPU_LOST, answer->why);
        gpu->round->drain_at = gpu_is_reachable(engine, gpu) ? now + SECOND / 2 : 0;
    } else if (reply->result == GPU_FAILED) {
        if (gpu->device->parent[0])
            instances_whole(engine, gpu)->pending |= CALL(GPU_INSTANCES);
    } else if (gpu_is_reachable(engine, gpu) &&
               (vital || (ringless && (reply->result == GPU_OK || call == GPU_MEMORY)))) {
        devices_note_answer(engine, gpu, now);
    }
}

static void take_answer(struct engine *engine, struct gpu *gpu, const struct gpu_reply *reply,
                        union gpu_answer *answer, usec_t now)
{
    enum gpu_call call = reply->request.call;

    gpu->answered |= CALL(call);
    gpu->round->profiled |= call == GPU_ACTIVITY;
    gpu->round->accounting |= call == GPU_ACCOUNTS;
    if (call == GPU_ENERGY || call == GPU_POWER)
        take_meter(gpu, call, answer->number, now);
    else if (call == GPU_MEMORY)
        take_memory(engine, gpu, &answer->memory);
    else if (call == GPU_SAMPLES)
        take_samples(engine, gpu, reply, answer->samples, now);
    else if (call == GPU_RATE)
        take_rate(engine, gpu, answer->number);
    else if (call == GPU_THROTTLE)
        take_throttling(engine, gpu, answer->number);
    else if (call == GPU_HEALTH)
        take_vitals(engine, gpu, &answer->vitals, now);
    else if (call == GPU_ACTIVITY)
        activity_take(engine, gpu, &answer->activity, now);
    else if (call == GPU_ACCOUNTS)
        accounts_take(engine, gpu, answer->accounts, reply->size / sizeof(*answer->accounts), now);
    else if (call >= GPU_COMPUTE && call <= GPU_MPS)
        take_list(engine, gpu, reply, answer->processes);
}

static void take_device_reply(struct engine *engine, const struct gpu_reply *reply,
                              union gpu_answer *answer, usec_t now)
{
    enum gpu_call call = reply->request.call;
    struct gpu *gpu = devices_asked(engine, &reply->request);

    /* A device that has come since the batch was planned was not the one asked about. */
    if (!gpu || !(gpu->round->asked & CALL(call)))
        return;
    gpu->round->done |= CALL(call);
    note_health(engine, gpu, reply, answer, now);
    gpu->refused &= ~CALL(call);
    if (reply->result == GPU_UNSUPPORTED) {
        gpu->unsupported |= CALL(call);
        gpu->refused |= CALL(call);
        gpu->round->unsupported_at = now;
        /* A ring that is refused may mean that MIG has just been turned on. */
        if (call == GPU_SAMPLES)
            gpu->unsupported &= ~CALL(GPU_INSTANCES);
    }
    if (call == GPU_ROWS)
        take_rows(engine, gpu, reply, answer->rows);
    if (call == GPU_VIDEO)
        video_take(engine, gpu, reply, answer->rows);
    if (reply->result == GPU_OK) {
        take_answer(engine, gpu, reply, answer, now);
        return;
    }
    gpu->memory_used = call == GPU_MEMORY ? UNKNOWN : gpu->memory_used;
    gpu->rate = call == GPU_RATE ? UNKNOWN : gpu->rate;
    gpu->round->vitals_meter &= call != GPU_HEALTH;
    gpu->round->accounting &= call != GPU_ACCOUNTS;
}

const struct call_cost *sampling_cost(const struct engine *engine, enum gpu_call call)
{
    return &engine->sampling->costs[call];
}

void sampling_take(struct engine *engine, const struct gpu_reply *reply, union gpu_answer *answer)
{
    enum gpu_call call = reply->request.call;
    usec_t now = book_time(engine, reply->clocks[HOST_BOOT]);
    struct call_cost *cost = &engine->sampling->costs[call];
    bool ok = reply->result == GPU_OK;

    assert(!engine->sampling->idle);
    cost->count++;
    cost->time += reply->took;
    cost->longest = max64(cost->longest, reply->took);
    if (reply->result == GPU_OUTDATED)
        return;
    if (call == GPU_OPEN)
        devices_set_driver(engine, &answer->driver);
    else if (call == GPU_ATTACH && ok)
        devices_take_identity(engine, reply->request.index, &answer->identity);
    else if (call == GPU_ATTACH)
        devices_note_failure(engine, reply->request.index, true, answer->why);
    else if (call == GPU_XIDS)
        take_xids(engine, answer->xids, ok ? reply->size / sizeof(*answer->xids) : 0, now);
    else if (call == GPU_CHANGED)
        take_count(engine, ok && answer->number, now);
    else
        take_device_reply(engine, reply, answer, now);
    if (call == GPU_INSTANCES && instances_take(engine, reply, answer->instances))
        devices_retire(engine, tenants_evict);
}
