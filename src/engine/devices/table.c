/* A struct gpu for each of the ledger's devices, and finding one. */
#include "engine/devices/state.h"
#include "util/text.h"

static int catch_up(struct engine *engine)
{
    while (engine->gpus.count < engine->ledger->devices.count) {
        struct device *device = engine->ledger->devices.at[engine->gpus.count];
        struct occupancy *occupancy = calloc(1, occupancy_size);
        struct round *round = calloc(1, round_size);
        struct gpu *gpu = occupancy && round ? array_push(&engine->gpus) : NULL;

        if (!gpu) {
            free(occupancy);
            free(round);
            engine->ledger->broken = true;
            return -1;
        }
        gpu->key = device->key;
        gpu->device = device;
        gpu->occupancy = occupancy;
        gpu->round = round;
        gpu->slot = GPU_NO_DEVICE;
        gpu->memory_used = gpu->memory_floor = gpu->rate = gpu->milliwatts = UNKNOWN;
        gpu->memory_high = UNKNOWN;
        gpu->looked_at = gpu->vitals_at = device->cursor.until;
        gpu->last_told = engine->ledger->last_job;
    }
    return 0;
}

const size_t devices_size = sizeof(struct devices);

void devices_unload(struct engine *engine)
{
    ARRAY_FOREACH(gpu, &engine->gpus) {
        for (int i = 0; i < LISTS; i++)
            array_free(&gpu->lists[i]);
        free(gpu->occupancy);
        free(gpu->round);
    }
    array_free(&engine->gpus);
    for (int i = 0; i < GPU_MAX_DEVICES; i++) {
        array_free(&engine->devices->slots[i].instances);
        engine->devices->slots[i].listed = false;
    }
}

int devices_load(struct engine *engine)
{
    assert(engine->gpus.count == 0);
    engine->devices->matched = false;
    return catch_up(engine);
}

struct gpu *devices_add(struct engine *engine, int index)
{
    struct device *device = ledger_add_device(engine->ledger, engine->now);

    if (!device || catch_up(engine) < 0)
        return NULL;
    device->index = index;
    return &engine->gpus.at[device->key - 1];
}

struct gpu *devices_by_uuid(const struct engine *engine, const char *uuid)
{
    ARRAY_FOREACH(gpu, &engine->gpus)
        if (text_equal(gpu->device->uuid, uuid))
            return gpu;
    return NULL;
}

struct gpu *devices_asked(const struct engine *engine, const struct gpu_request *request)
{
    int64_t instance = GPU_INSTANCE_CALLS & CALL(request->call) ? request->argument : 0;

    ARRAY_FOREACH(gpu, &engine->gpus)
        if (gpu->slot == request->index && gpu->device->instance + 1 == instance)
            return gpu;
    return NULL;
}

static bool comes_before(const struct device *a, const struct device *b)
{
    if (a->index != b->index)
        return a->index < b->index;
    return a->instance != b->instance ? a->instance < b->instance : a->key < b->key;
}

struct gpu *devices_next(const struct engine *engine, const struct gpu *gpu)
{
    const struct device *next = NULL;

    ARRAY_FOREACH(each, &engine->ledger->devices)
        if ((*each)->present && (*each)->key <= (int64_t)engine->gpus.count &&
            (!gpu || comes_before(gpu->device, *each)) && (!next || comes_before(*each, next)))
            next = *each;
    return next ? &engine->gpus.at[next->key - 1] : NULL;
}

void devices_set(struct engine *engine, struct device *device, int64_t *field, int64_t value)
{
    if (*field != value)
        device->dirty = engine->ledger->urgent = true;
    *field = value;
}

struct gpu *instances_whole(const struct engine *engine, const struct gpu *gpu)
{
    const struct device *device = gpu->device;
    struct gpu *whole = device->parent[0] ? devices_by_uuid(engine, device->parent) : NULL;

    return whole ? whole : &engine->gpus.at[gpu->key - 1];
}

bool instances_exist(const struct engine *engine)
{
    ARRAY_FOREACH(device, &engine->ledger->devices)
        if ((*device)->partitioned)
            return true;
    return false;
}

bool gpu_is_active(const struct gpu *gpu)
{
    ARRAY_FOREACH(claim, &gpu->device->claims)
        if (claim->to == FOREVER)
            return true;
    return false;
}
