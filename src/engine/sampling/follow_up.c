/* What else a round must ask, by its answers so far, and what is booked once it has them all. */
#include "engine/sampling/state.h"

/* Over a longer time, a difference of the energy counter says too little about when it was drawn.
 */
#define LONGEST_METERING (3 * MINUTE)
#define MOST_MILLIWATTS  10000000
/* A change in a device's memory that its compute processes' own change matches this closely needs
 * no look at the other lists. */
#define EXPLAINED_BYTES (64 << 20)
#define END_PATIENCE    (2 * SECOND)
#define NOISE_PERCENT   2

#define MEASURES (CALL(GPU_SAMPLES) | CALL(GPU_ACTIVITY))

static int64_t bytes_in(const struct gpu *gpu, enum gpu_call list)
{
    int64_t sum = 0;

    ARRAY_FOREACH(process, &gpu->lists[list - GPU_COMPUTE])
        sum += max64(process->bytes, 0);
    return sum;
}

static bool has_tenant(const struct gpu *gpu)
{
    ARRAY_FOREACH(tenant, tenants_of(gpu))
        if (!tenant->gone_at)
            return true;
    return false;
}

static bool drain_found_work(const struct gpu *gpu)
{
    if (!(gpu->answered & CALL(GPU_SAMPLES)))
        return false;

    struct device_time work = device_work(gpu->device, gpu->drain_from, FOREVER);
    return work.busy * 100 > work.covered * NOISE_PERCENT;
}

/* Process lists are the dear calls, so they are read only on a sign of change. */
static void want_lists(struct gpu *gpu)
{
    struct round *round = gpu->round;
    bool no_memory_call =
        (round->wanted & CALL(GPU_MEMORY)) && (gpu->unsupported & CALL(GPU_MEMORY));
    bool ownerless = !has_tenant(gpu) && drain_found_work(gpu);

    if (round->memory_changed || ownerless || no_memory_call)
        round->wanted |= CALL(GPU_COMPUTE);
    if (ownerless)
        round->wanted |= CALL(GPU_MEMORY);
    if (!((round->done | gpu->unsupported) & CALL(GPU_COMPUTE)))
        return;

    int64_t listed = bytes_in(gpu, GPU_COMPUTE);
    bool explained = listed != round->listed_bytes &&
                     llabs(gpu->memory_used - listed - round->residue) <= EXPLAINED_BYTES;
    if ((round->memory_changed && !explained) || (ownerless && gpu->lists[0].count == 0))
        round->wanted |= OTHER_LISTS;
    for (enum gpu_call list = GPU_GRAPHICS; list <= GPU_MPS; list++)
        if ((round->memory_changed || no_memory_call) && gpu->lists[list - GPU_COMPUTE].count > 0)
            round->wanted |= CALL(list);
}

/* Memory that grows while nobody is listed is someone's, as from another PID namespace. */
static bool hides_a_tenant(const struct gpu *gpu)
{
    for (int i = 0; i < LISTS; i++)
        if (gpu->lists[i].count > 0)
            return false;
    return (gpu->refused & CALL(GPU_COMPUTE)) ||
           ((gpu->answered & CALL(GPU_MEMORY)) && gpu->memory_floor != UNKNOWN &&
            gpu->memory_used - max64(gpu->round->residue, gpu->memory_floor) > EXPLAINED_BYTES);
}

/* With no ring, a GPU may be in MIG mode, and may have counters. Failing those, a device must still
 * show that it answers. */
static void want_instead_of_ring(struct gpu *gpu)
{
    gpu->round->wanted |= CALL(GPU_INSTANCES);
    if (gpu->divided)
        return;
    gpu->round->wanted |= CALL(GPU_ACTIVITY);
    if ((gpu->unsupported | (gpu->round->done & ~gpu->answered)) & CALL(GPU_ACTIVITY))
        gpu->round->wanted |= CALL(GPU_RATE) | CALL(GPU_MEMORY);
}

static void want_rows(struct engine *engine, struct gpu *gpu)
{
    if (!(gpu->round->wanted & CALL(GPU_ROWS)) && rows_prepare(engine, gpu))
        gpu->round->wanted |= CALL(GPU_ROWS);
}

/* The rows say who looks idle. Where counters stand in for the ring, they tell of video too. */
static void want_video(struct engine *engine, struct gpu *gpu)
{
    if (!((gpu->round->wanted | gpu->unsupported) & CALL(GPU_VIDEO)) &&
        !(gpu->unsupported & CALL(GPU_SAMPLES)) && !(gpu_calls_left(gpu) & CALL(GPU_ROWS)) &&
        video_prepare(engine, gpu))
        gpu->round->wanted |= CALL(GPU_VIDEO);
}

void readings_follow_up(struct engine *engine, struct gpu *gpu)
{
    usec_t now = engine->now;

    if ((gpu->round->wanted & ~gpu->round->done & CALL(GPU_ENERGY)) && gpu->round->vitals_meter) {
        gpu->round->wanted |= CALL(GPU_HEALTH);
        gpu->round->done |= CALL(GPU_ENERGY);
        gpu->round->asked_at[GPU_ENERGY] = now;
    }
    if ((gpu->round->wanted & CALL(GPU_ENERGY)) && (gpu->unsupported & CALL(GPU_ENERGY)))
        gpu->round->wanted |= CALL(GPU_POWER);
    if ((gpu->round->wanted & CALL(GPU_SAMPLES)) && (gpu->unsupported & CALL(GPU_SAMPLES)))
        want_instead_of_ring(gpu);
    /* Rows come from the ring too, and cannot wait for the end of a long round. */
    if (gpu->overtaken && (gpu->round->done & CALL(GPU_SAMPLES)))
        want_rows(engine, gpu);
    want_lists(gpu);
    if (gpu_calls_left(gpu))
        return;

    if (gpu->round->lists_new) {
        gpu->round->lists_new = false;
        if (hides_a_tenant(gpu))
            gpu->hidden_at = now;
        gpu->round->listed_bytes = bytes_in(gpu, GPU_COMPUTE);
        gpu->round->residue = gpu->memory_used - gpu->round->listed_bytes;
        tenants_update(engine, gpu);
    }
    if ((gpu->round->done & CALL(GPU_COMPUTE)) &&
        (!(gpu->refused & CALL(GPU_ACCOUNTS)) ||
         gpu->round->asked_at[GPU_ACCOUNTS] < max64(gpu->edge, gpu->eager_until - EAGER_TIME)))
        gpu->round->wanted |= CALL(GPU_ACCOUNTS);
    if (!(gpu->answered & CALL(GPU_SAMPLES)))
        return;
    want_rows(engine, gpu);
    want_video(engine, gpu);
    if (now - gpu->round->asked_at[GPU_THROTTLE] >= slow_beat(gpu) - DRAIN_PERIOD / 4 &&
        gpu_is_active(gpu) && drain_found_work(gpu))
        gpu->round->wanted |= CALL(GPU_THROTTLE);
}

static void book_meter(struct engine *engine, struct gpu *gpu)
{
    struct device *device = gpu->device;
    struct cursor *cursor = &device->cursor;
    bool counter = gpu->answered & CALL(GPU_ENERGY) && !(gpu->answered & CALL(GPU_POWER));
    usec_t span = gpu->round->meter.at - cursor->energy_at;
    int64_t drawn = UNKNOWN;

    /* A counter that has fallen has begun again; power holds only for the time around its reading.
     */
    if (counter && cursor->energy != UNKNOWN && span <= LONGEST_METERING)
        drawn = gpu->round->meter.value - cursor->energy;
    else if (!counter && span <= 2 * DRAIN_PERIOD)
        drawn = gpu->round->meter.value * span / SECOND;
    if (cursor->energy_at && span > 0 && drawn >= 0 &&
        drawn <= MOST_MILLIWATTS * (span / SECOND + 1)) {
        ledger_add_energy(engine->ledger, device, cursor->energy_at, gpu->round->meter.at, drawn);
        if (span >= SECOND)
            gpu->milliwatts = drawn * SECOND / span;
    }
    cursor->energy = counter ? gpu->round->meter.value : UNKNOWN;
    cursor->energy_at = gpu->round->meter.at;
    device->cursor_dirty = true;
}

/* A job that holds only what it is seen on cannot be said to have kept off a device that worked for
 * nobody, or was not measured. */
static void cast_doubt(struct engine *engine)
{
    ARRAY_FOREACH(job, &engine->ledger->live)
        if ((*job)->holds_where_seen && !(*job)->final && !(*job)->unsure) {
            (*job)->unsure = 1;
            ledger_change_job(engine->ledger, *job);
        }
}

void readings_finish(struct engine *engine, struct gpu *gpu)
{
    const struct device *device = gpu->device;
    usec_t now = engine->now;

    if (gpu->answered & (CALL(GPU_ENERGY) | CALL(GPU_POWER)))
        book_meter(engine, gpu);
    if ((gpu->answered & CALL(GPU_COMPUTE)) ||
        ((gpu->round->wanted & gpu->unsupported & CALL(GPU_COMPUTE)) &&
         (gpu->answered & CALL(GPU_MEMORY))))
        gpu->listed_at =
            gpu->round->asked_at[gpu->answered & CALL(GPU_COMPUTE) ? GPU_COMPUTE : GPU_MEMORY];
    if ((gpu->answered & CALL(GPU_COMPUTE)) ||
        ((gpu->answered & CALL(GPU_MEMORY)) && !gpu->round->memory_changed))
        gpu->looked_at = now;
    /* A change that the lists failed to explain must look like a change next time too. */
    if (gpu->round->memory_changed && !((gpu->answered | gpu->unsupported) & CALL(GPU_COMPUTE)))
        gpu->memory_used = UNKNOWN;
    if (!has_tenant(gpu) && drain_found_work(gpu))
        cast_doubt(engine);
    /* The sample that covers a job's end comes up to a period after it. */
    if ((gpu->answered & CALL(GPU_SAMPLES)) && device->cursor.until < gpu->edge &&
        now < gpu->edge + END_PATIENCE) {
        usec_t period = ring_period(&device->cursor.ring);

        gpu->round->drain_at = max64(device->cursor.until + period + 10 * MSEC, now + period / 3);
    }
}

void sampling_book_gaps(struct engine *engine)
{
    usec_t now = engine->now;
    bool blind = engine->gpus.count == 0;

    ARRAY_FOREACH(gpu, &engine->gpus) {
        struct device *device = gpu->device;
        enum gpu_health health = devices_health(engine, gpu, NULL);
        bool hopeless = health == HEALTH_FAILED || (gpu->unsupported & MEASURES) == MEASURES ||
                        !device->cursor.ring.read_at || devices_are_detached(engine);
        usec_t lost = hopeless ? now : ring_lost_before(&device->cursor.ring, now);

        if (!device->present)
            continue;
        blind |= hopeless || health != HEALTH_GOOD || (gpu->unsupported & CALL(GPU_COMPUTE));
        /* One fact a drain is enough, unless a job is waiting to be booked to its end. */
        if (lost - device->cursor.until >= DRAIN_PERIOD / 2 || device->cursor.until < gpu->edge)
            ledger_add_gap(engine->ledger, device, lost);
    }
    if (blind)
        cast_doubt(engine);
}
