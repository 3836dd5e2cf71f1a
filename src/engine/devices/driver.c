/* What is known of the driver, and of each of its indices. */
#include "engine/devices/state.h"
#include "util/text.h"

#define QUICK_RETRIES 5
#define SLOW_RETRY    MINUTE
#define STALE_AFTER   (DRAIN_PERIOD + 4 * SECOND)

const struct gpu_driver *devices_driver(const struct engine *engine)
{
    return &engine->devices->driver;
}

void devices_set_driver(struct engine *engine, const struct gpu_driver *driver)
{
    engine->devices->driver = *driver;
}

const char *devices_problem(const struct engine *engine)
{
    const struct devices *devices = engine->devices;

    if (devices->detachment[0])
        return devices->detachment;
    if (devices->driver.fault != FAULT_NONE)
        return devices->driver.problem;
    return devices->matched ? NULL : "the driver has not answered yet";
}

bool devices_is_stuck(const struct engine *engine, int index)
{
    return engine->devices->stuck[index + 1];
}

void devices_set_stuck(struct engine *engine, int index, bool stuck)
{
    engine->devices->stuck[index + 1] = stuck;
    engine->due.batch |= !stuck;
}

bool devices_are_detached(const struct engine *engine)
{
    return engine->devices->detachment[0];
}

void devices_detach(struct engine *engine, const char *why)
{
    TEXT_COPY(engine->devices->detachment, why);
    if (!why)
        return;
    /* Nothing is known of a device until it has answered the next child. */
    ARRAY_FOREACH(gpu, &engine->gpus)
        gpu->answered_at = 0;
    for (int i = 0; i < GPU_MAX_DEVICES; i++) {
        engine->devices->slots[i].retry_at = engine->devices->slots[i].failures = 0;
        engine->devices->slots[i].failed = false;
    }
}

void devices_drop(struct engine *engine)
{
    for (int i = 0; i < GPU_MAX_DEVICES; i++)
        engine->devices->slots[i].attached = false;
}

void devices_retry(struct engine *engine)
{
    for (int i = 0; i < GPU_MAX_DEVICES; i++)
        engine->devices->slots[i].retry_at = 0;
}

bool devices_wants_attaching(const struct engine *engine, int index)
{
    const struct slot *slot = &engine->devices->slots[index];

    return !slot->attached && engine->now >= slot->retry_at && !devices_is_stuck(engine, index);
}

bool devices_all_failed(const struct engine *engine)
{
    for (int i = 0; i < engine->devices->driver.devices; i++)
        if (!engine->devices->slots[i].failed || engine->devices->slots[i].attached)
            return false;
    return true;
}

bool gpu_is_reachable(const struct engine *engine, const struct gpu *gpu)
{
    return gpu->slot != GPU_NO_DEVICE && engine->devices->slots[gpu->slot].attached;
}

const struct gpu_identity *gpu_identity(const struct engine *engine, const struct gpu *gpu)
{
    return gpu->slot == GPU_NO_DEVICE ? NULL : &engine->devices->slots[gpu->slot].identity;
}

void devices_take_identity(struct engine *engine, int index, const struct gpu_identity *identity)
{
    struct slot *slot = &engine->devices->slots[index];

    /* The failures were those of another card. */
    if (slot->identity.uuid[0] && !text_equal(slot->identity.uuid, identity->uuid)) {
        slot->failed = false;
        slot->failures = 0;
    }
    slot->identity = *identity;
    slot->attached = slot->fresh = true;
    slot->listed = false;
}

void devices_note_answer(struct engine *engine, struct gpu *gpu, usec_t now)
{
    struct slot *slot = &engine->devices->slots[gpu->slot];

    if (slot->failed)
        engine_inform(engine, "GPU %d answers again", gpu->slot);
    slot->failed = false;
    slot->failures = 0;
    gpu->answered_at = now;
    engine->effects.driver_works = true;
}

void devices_note_slow(struct engine *engine)
{
    engine->devices->slow_at = engine->now;
}

void devices_note_failure(struct engine *engine, int index, bool lost, const char *why)
{
    struct slot *slot = &engine->devices->slots[index];

    TEXT_COPY(slot->why, why);
    if (++slot->failures < 2 && !lost)
        return;
    if (!slot->failed)
        engine_warn(engine, "GPU %d has failed: %s", index, slot->why);
    engine->due.count |= !slot->failed;
    slot->failed = true;
    slot->attached = false;
    slot->retry_at =
        engine->now + (slot->failures <= QUICK_RETRIES ? DRAIN_PERIOD / 2 : SLOW_RETRY);
}

enum gpu_health devices_health(const struct engine *engine, const struct gpu *gpu, const char **why)
{
    const char *unwanted;

    why = why ? why : &unwanted;
    *why = devices_problem(engine);
    if (devices_are_detached(engine))
        return HEALTH_STALE;
    if (engine->devices->driver.fault != FAULT_NONE)
        return engine->devices->driver.fault == FAULT_HUNG ? HEALTH_STALE : HEALTH_FAILED;
    *why = "the driver has not answered yet";
    if (gpu->slot == GPU_NO_DEVICE && !engine->devices->matched)
        return HEALTH_STALE;
    *why = gpu->replaced ? "another card has taken its place" : "the driver does not list it";
    if (gpu->slot == GPU_NO_DEVICE)
        return HEALTH_FAILED;
    *why = "a call to the driver hangs";
    if (devices_is_stuck(engine, gpu->slot))
        return HEALTH_STALE;
    *why = engine->devices->slots[gpu->slot].why;
    if (engine->devices->slots[gpu->slot].failed)
        return HEALTH_FAILED;
    *why = "the driver has not answered lately";
    /* A slow driver that is getting on takes longer to come round. A hang has its own deadline. */
    bool slow = engine->due.match || engine->now - engine->devices->slow_at < STALE_AFTER;
    if (engine->now - gpu->answered_at > (slow ? 2 : 1) * STALE_AFTER)
        return HEALTH_STALE;
    *why = NULL;
    return HEALTH_GOOD;
}
