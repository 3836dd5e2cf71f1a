/* A device is its UUID. An index is only what the running driver calls it, and stands in for the
 * UUID of a device that does not answer.
 *
 * While a GPU has MIG instances, they stand for it: they are what jobs hold and what time passes
 * on. The GPU itself keeps only what cannot be divided, its energy and its health. */
#include "engine/devices/state.h"
#include "gpu/vendor.h"
#include "util/text.h"

/* The first GPU that is on the node's list and has no index now, of those that last had this index.
 * A card that the driver has left out comes after the others, and so not at its old index: with
 * `anywhere`, any of that index's vendor will do. */
static struct gpu *find_unseated(const struct engine *engine, int index, bool anywhere)
{
    const int *made_by = engine->devices->driver.made_by;
    bool attached = engine->devices->slots[index].attached;
    int vendor = 0;

    for (int end = made_by[0]; index >= end && vendor < gpu_vendor_count - 1;)
        end += made_by[++vendor];
    ARRAY_FOREACH(gpu, &engine->gpus) {
        const struct device *device = gpu->device;

        if (gpu_is_missing(gpu) && !gpu->replaced && (!attached || !device->uuid[0]) &&
            (anywhere ? gpu_vendor_of(device->uuid) == vendor : device->index == index))
            return gpu;
    }
    return NULL;
}

/* What a new ledger finds at its first look has not just appeared. */
static void note_arrival(struct engine *engine, const struct device *device)
{
    if (engine->devices->matched || engine->last_stored)
        vitals_note(engine, device, INCIDENT_ADDED);
}

static void set_name(struct engine *engine, struct gpu *gpu, const char *uuid, const char *name)
{
    struct device *device = gpu->device;
    bool new = !device->uuid[0];

    if (!text_equal(device->uuid, uuid) || !text_equal(device->name, name))
        device->dirty = engine->ledger->urgent = true;
    TEXT_COPY(device->uuid, uuid);
    TEXT_COPY(device->name, name);
    if (new)
        note_arrival(engine, device);
}

static void revive(struct engine *engine, struct gpu *gpu)
{
    if (gpu->device->present)
        return;
    ledger_revive_device(engine->ledger, gpu->device, engine->now);
    gpu->looked_at = engine->now;
    gpu->listed_at = gpu->answered_at = 0;
    gpu->memory_used = gpu->memory_floor = UNKNOWN;
    note_arrival(engine, gpu->device);
}

static void seat(struct engine *engine, struct gpu *gpu, int index)
{
    struct device *device = gpu->device;
    const struct gpu_identity *identity = &engine->devices->slots[index].identity;

    gpu->slot = index;
    gpu->replaced = false;
    devices_set(engine, device, &device->index, index);
    if (!engine->devices->slots[index].attached)
        return;
    set_name(engine, gpu, identity->uuid, identity->name);
    TEXT_COPY(gpu->place, identity->place);
    devices_set(engine, device, &device->minor, identity->minor);
    devices_set(engine, device, &device->power_limit, identity->power_limit);
}

static void seat_instance(struct engine *engine, int64_t whole_key,
                          const struct gpu_instance *instance)
{
    const struct device *whole = ledger_device(engine->ledger, whole_key);
    struct gpu *gpu = devices_by_uuid(engine, instance->uuid);

    if (gpu ? gpu->slot != GPU_NO_DEVICE : !(gpu = devices_add(engine, (int)whole->index)))
        return;

    struct device *device = gpu->device;
    if (!text_equal(device->parent, whole->uuid))
        device->dirty = engine->ledger->urgent = true;
    TEXT_COPY(device->parent, whole->uuid);
    devices_set(engine, device, &device->index, whole->index);
    devices_set(engine, device, &device->instance, instance->place);
    devices_set(engine, device, &device->minor, whole->minor);
    ledger_set_share(engine->ledger, device, max64(min64(instance->share, WHOLE_SHARE), 1));
    set_name(engine, gpu, instance->uuid, instance->name);
    revive(engine, gpu);
    gpu->slot = (int)whole->index;
    gpu->replaced = false;
    gpu->slice = instance->slice;
    gpu->part = instance->part;
}

/* Matches the instances of a GPU that has just been matched. */
static void seat_instances(struct engine *engine, int64_t whole_key)
{
    struct device *whole = ledger_device(engine->ledger, whole_key);
    const struct slot *slot = &engine->devices->slots[whole->index];
    bool any = false;

    if (slot->attached && slot->listed) {
        devices_set(engine, whole, &whole->partitioned, slot->partitioned);
        ARRAY_FOREACH(instance, &slot->instances)
            seat_instance(engine, whole_key, instance);
    }
    /* A GPU that does not answer is taken to have the instances that it had. */
    ARRAY_FOREACH(gpu, &engine->gpus) {
        if (!gpu->device->present || !device_is_part_of(gpu->device, whole))
            continue;
        if (!slot->attached || !slot->listed) {
            gpu->slot = (int)whole->index;
            devices_set(engine, gpu->device, &gpu->device->index, whole->index);
        }
        any |= gpu->slot != GPU_NO_DEVICE;
    }
    engine->gpus.at[whole_key - 1].divided = any;
}

/* Gives each of the driver's indices a GPU. */
static void seat_all(struct engine *engine)
{
    const struct slot *slots = engine->devices->slots;
    int count = engine->devices->driver.devices;
    bool seated[GPU_MAX_DEVICES] = {false};
    bool extra[GPU_MAX_DEVICES] = {false}; /* its card would make the node's list longer */

    for (int i = 0; i < count; i++) {
        struct gpu *gpu =
            slots[i].attached ? devices_by_uuid(engine, slots[i].identity.uuid) : NULL;

        extra[i] = gpu ? gpu->replaced || (!gpu_is_listed(gpu) && !vitals_withdrawal(engine, gpu))
                       : slots[i].attached;
        if ((seated[i] = gpu && gpu->slot == GPU_NO_DEVICE)) {
            seat(engine, gpu, i);
        } else if (gpu) {
            devices_note_failure(engine, i, true, "it has the UUID of another GPU");
            extra[i] = false;
        }
    }
    for (int i = 0; i < count; i++)
        extra[i] = extra[i] && !departures_match_place(engine, &slots[i].identity);
    for (int i = 0; i < count; i++) {
        struct gpu *gpu = seated[i] ? NULL : find_unseated(engine, i, false);

        if (gpu)
            seat(engine, gpu, i);
        seated[i] |= gpu != NULL;
        extra[i] &= gpu == NULL;
    }
    for (int i = 0; i < count; i++) {
        const struct slot *slot = &slots[i];
        struct gpu *gpu = slot->failed && !slot->attached ? find_unseated(engine, i, true) : NULL;

        if (!seated[i] && (gpu || (gpu = devices_add(engine, i))))
            seat(engine, gpu, i);
    }
    for (int i = 0; i < count; i++)
        if (extra[i])
            departures_match_any(engine, &slots[i].identity);
}

void devices_match(struct engine *engine, void (*greet)(struct engine *engine, struct gpu *gpu))
{
    ARRAY_FOREACH(gpu, &engine->gpus) {
        gpu->slot = GPU_NO_DEVICE;
        gpu->divided = false;
    }
    seat_all(engine);
    for (int i = 0; i < engine->devices->driver.devices; i++) {
        const struct gpu *gpu = devices_asked(engine, &(struct gpu_request){GPU_ATTACH, i, 0});
        int64_t key = gpu ? gpu->key : 0;

        if (key)
            seat_instances(engine, key);
        if (key && !engine->gpus.at[key - 1].divided)
            revive(engine, &engine->gpus.at[key - 1]);
    }
    engine->devices->matched = true;
    if (!greet)
        return;
    engine->due.match = false;
    ARRAY_FOREACH(gpu, &engine->gpus)
        if (gpu_is_reachable(engine, gpu) && engine->devices->slots[gpu->slot].fresh)
            greet(engine, gpu);
    for (int i = 0; i < engine->devices->driver.devices; i++)
        engine->devices->slots[i].fresh = false;
}

static bool is_same_listing(const struct slot *slot, const struct gpu_instance *instances,
                            size_t count)
{
    for (size_t i = 0; i < count && count == slot->instances.count; i++)
        if (instances[i].place != slot->instances.at[i].place ||
            !text_equal(instances[i].uuid, slot->instances.at[i].uuid))
            return false;
    return count == slot->instances.count;
}

bool instances_take(struct engine *engine, const struct gpu_reply *reply,
                    const struct gpu_instance *instances)
{
    struct slot *slot = &engine->devices->slots[reply->request.index];
    bool partitioned = reply->result == GPU_OK;
    size_t count = partitioned ? reply->size / sizeof(*instances) : 0;

    if ((!partitioned && reply->result != GPU_UNSUPPORTED) || !slot->attached ||
        (slot->listed && partitioned == slot->partitioned &&
         is_same_listing(slot, instances, count)))
        return false;
    slot->instances.count = 0;
    if (array_reserve(&slot->instances, count) < 0) {
        engine->ledger->broken = true;
        return false;
    }
    if (count > 0)
        memcpy(slot->instances.at, instances, reply->size);
    slot->instances.count = count;
    slot->partitioned = partitioned;
    slot->listed = true;
    /* At once, since the replies that follow this one are of the new instances. */
    bool changed = !slot->fresh;
    if (changed) {
        engine_inform(engine, "GPU %d is %s MIG mode, with %zu instance%s", reply->request.index,
                      partitioned ? "in" : "out of", count, count == 1 ? "" : "s");
        devices_match(engine, NULL);
    }
    slot->fresh = engine->due.match = true;
    return changed;
}
