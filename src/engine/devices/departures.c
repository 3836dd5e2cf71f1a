/* Devices that the driver no longer lists: which have failed, and which have left the node.
 *
 * A GPU that drops out while the machine runs has failed, until it is withdrawn or another card
 * takes its place. One that is missing after a reboot has been removed, and so has an instance
 * whenever its GPU answers without it. */
#include "engine/devices/state.h"
#include "gpu/vendor.h"
#include "util/text.h"

bool gpu_is_missing(const struct gpu *gpu)
{
    return gpu->slot == GPU_NO_DEVICE && gpu_is_listed(gpu) && !gpu->device->parent[0];
}

/* Since the boot, and since it was replaced: both clear its cursor, which is stored. */
static bool has_answered(const struct gpu *gpu)
{
    return gpu->answered_at || gpu->device->cursor.ring.read_at || gpu->device->cursor.energy_at;
}

static bool is_removed(const struct engine *engine, const struct gpu *gpu)
{
    const struct gpu *whole = instances_whole(engine, gpu);

    return gpu->slot == GPU_NO_DEVICE &&
           ((!has_answered(gpu) && !has_answered(whole)) || vitals_withdrawal(engine, gpu) ||
            whole->slot != GPU_NO_DEVICE);
}

/* ---- Another card in its place ---- */

static void replace(struct engine *engine, const struct device *old,
                    const struct gpu_identity *card)
{
    if (old->uuid[0])
        engine_inform(engine, "%s has taken the place of %s", card->uuid, old->uuid);
    ARRAY_FOREACH(gpu, &engine->gpus) {
        struct device *device = gpu->device;

        if (device != old && !device_is_part_of(device, old))
            continue;
        gpu->replaced = device->cursor_dirty = true;
        gpu->answered_at = device->cursor.energy_at = 0;
        device->cursor.ring = (struct ring){0};
    }
}

/* A card that never answered has no UUID to tell its vendor by. */
static bool can_make_way(const struct gpu *gpu, const struct gpu_identity *card)
{
    const char *uuid = gpu->device->uuid;

    return gpu->slot == GPU_NO_DEVICE && !gpu->replaced && !gpu->device->parent[0] &&
           (!*uuid || gpu_vendor_of(uuid) == gpu_vendor_of(card->uuid));
}

/* The place on the bus is not stored. The kernel gives a new card the minor that has come free. */
static bool had_place_of(const struct gpu *gpu, const struct gpu_identity *card)
{
    if (*gpu->place && *card->place)
        return text_equal(gpu->place, card->place);
    return card->minor != UNKNOWN && gpu->device->minor == card->minor;
}

bool departures_match_place(struct engine *engine, const struct gpu_identity *card)
{
    bool found = false;

    ARRAY_FOREACH(gpu, &engine->gpus) {
        if (!can_make_way(gpu, card) || !had_place_of(gpu, card) ||
            (!gpu_is_listed(gpu) && !vitals_withdrawal(engine, gpu)))
            continue;
        replace(engine, gpu->device, card);
        found = true;
    }
    return found;
}

void departures_match_any(struct engine *engine, const struct gpu_identity *card)
{
    const struct device *old = NULL;

    /* One that never answered may be this very card, so it goes first. */
    ARRAY_FOREACH(gpu, &engine->gpus)
        if (gpu_is_missing(gpu) && can_make_way(gpu, card) &&
            (!gpu->device->uuid[0] || (!old && !is_removed(engine, gpu))))
            old = gpu->device;
    if (old)
        replace(engine, old, card);
}

/* ---- The list ---- */

static bool is_held(const struct device *device)
{
    ARRAY_FOREACH(claim, &device->claims)
        if (claim->to > device->cursor.until)
            return true;
    return false;
}

static bool index_is_taken(const struct engine *engine, const struct device *device, int64_t index)
{
    ARRAY_FOREACH(gpu, &engine->gpus) {
        const struct device *other = gpu->device;

        if (gpu_is_listed(gpu) && other->index == index && other != device &&
            !device_is_part_of(other, device))
            return true;
    }
    return false;
}

/* Once the driver has given its index to another, it comes after the driver's own. */
static void keep_index_unique(struct engine *engine, const struct device *whole)
{
    int64_t index = engine->devices->driver.devices;
    bool shown = false;

    ARRAY_FOREACH(device, &engine->ledger->devices)
        shown |= (*device)->present && (*device == whole || device_is_part_of(*device, whole));
    if (!shown || !index_is_taken(engine, whole, whole->index))
        return;
    while (index_is_taken(engine, whole, index))
        index++;
    engine_inform(engine, "GPU %lld, which the driver does not list, is now called GPU %lld",
                  (long long)whole->index, (long long)index);
    ARRAY_FOREACH(device, &engine->ledger->devices)
        if (*device == whole || ((*device)->present && device_is_part_of(*device, whole)))
            devices_set(engine, *device, &(*device)->index, index);
}

void devices_retire(struct engine *engine, void (*evict)(struct engine *engine, struct gpu *gpu))
{
    if (devices_problem(engine))
        return;
    ARRAY_FOREACH(gpu, &engine->gpus) {
        struct device *device = gpu->device;

        if (!gpu_is_listed(gpu))
            continue;

        bool removed = is_removed(engine, gpu);
        if (removed)
            devices_set(engine, device, &device->partitioned, 0);
        if (!device->present || (!removed && !gpu->divided))
            continue;
        evict(engine, gpu);
        if (is_held(device))
            continue;
        if (removed && device->uuid[0])
            vitals_note(engine, device, INCIDENT_REMOVED);
        devices_set(engine, device, &device->present, 0);
        devices_set(engine, device, &device->condition.ailments,
                    device->condition.ailments & ~AILMENTS_SILENT);
    }
    ARRAY_FOREACH(gpu, &engine->gpus)
        if (gpu->slot == GPU_NO_DEVICE && !gpu->device->parent[0])
            keep_index_unique(engine, gpu->device);
}
