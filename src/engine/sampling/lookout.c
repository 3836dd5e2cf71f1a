/* Leaves the next memory beat to the child. Most such beats find nothing new, and waking the daemon
 * for them would be a sixth of its cost. */
#include "engine/sampling/state.h"

void lookout_collect(struct engine *engine)
{
    struct sampling *sampling = engine->sampling;
    const struct lookout *lookout = &engine->effects.lookout;

    if (!sampling->lookout_at || engine->now < sampling->lookout_at)
        return;

    usec_t at = sampling->lookout_at;
    sampling->lookout_at = 0;
    if (book_time(engine, sampling->calm_at) < at || sampling->next_memory != at)
        return;
    sampling->next_memory += MEMORY_PERIOD;
    sampling->costs[GPU_MEMORY].count += lookout->count;
    sampling->costs[GPU_MEMORY].time += sampling->calm_at - (at - engine->clock.base);
    for (int i = 0; i < lookout->count; i++) {
        struct gpu *gpu =
            devices_asked(engine, &(struct gpu_request){GPU_MEMORY, lookout->on[i].index,
                                                        lookout->on[i].argument});

        if (!gpu)
            continue;
        gpu->round->asked_at[GPU_MEMORY] = max64(gpu->round->asked_at[GPU_MEMORY], at);
        /* A successor may use just as much as the process that it replaces. */
        if (tenants_note_deaths(engine, gpu))
            gpu->pending |= CALL(GPU_MEMORY) | CALL(GPU_COMPUTE) | OTHER_LISTS;
        else
            gpu->looked_at = max64(gpu->looked_at, at);
    }
}

/* Returns whether all that the beat is for can be left to the child. */
static bool name_devices(const struct engine *engine, struct lookout *lookout)
{
    bool expected = jobs_expect_someone(engine);
    int count = 0;

    ARRAY_FOREACH(gpu, &engine->gpus) {
        if (!gpu_is_reachable(engine, gpu) || gpu->divided || !(expected || gpu_is_active(gpu)))
            continue;
        if (gpu->memory_used == UNKNOWN || count == GPU_MAX_DEVICES)
            return false;
        lookout->on[count].index = gpu->slot;
        lookout->on[count].argument = gpu->device->instance + 1;
        lookout->on[count++].used = gpu->memory_used;
    }
    lookout->count = count;
    return count > 0;
}

void lookout_post(struct engine *engine, bool with_batch)
{
    struct sampling *sampling = engine->sampling;
    struct lookout *lookout = &engine->effects.lookout;
    usec_t now = engine->now, at = sampling->next_memory;

    engine->effects.post_lookout = true;
    /* A child that is asleep would not learn of a new time. */
    if ((with_batch || sampling->lookout_at == at) && now >= sampling->lookout_from && now < at &&
        at < sampling->next_drain && name_devices(engine, lookout))
        sampling->lookout_at = at;
    else
        sampling->lookout_at = 0;
    lookout->at = sampling->lookout_at ? at - engine->clock.base : 0;
}

/* Where memory keeps changing, the child's look would only be made twice. */
void sampling_note_change(struct engine *engine)
{
    engine->sampling->lookout_from = engine->now + MINUTE;
    engine->due.tick = true;
}

void sampling_note_calm(struct engine *engine, usec_t boot_time)
{
    engine->sampling->calm_at = boot_time;
}
