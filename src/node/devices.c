/* A device is its UUID. An index is only what the running driver calls it, and stands in for the
 * UUID of a device that does not answer. */
#include "node/node.h"
#include "util/log.h"
#include "util/text.h"

#define QUICK_RETRIES 5
#define SLOW_RETRY    MINUTE
#define STALE_AFTER   (DRAIN_PERIOD + 4 * SECOND)

int devices_catch_up(struct node *node)
{
    while (node->gpus.count < node->ledger->devices.count) {
        struct device *device = node->ledger->devices.at[node->gpus.count];
        struct gpu *gpu = array_push(&node->gpus);

        if (!gpu) {
            node->ledger->broken = true;
            return -1;
        }
        gpu->key = device->key;
        gpu->slot = GPU_NO_DEVICE;
        gpu->memory_used = gpu->memory_floor = gpu->rate = gpu->milliwatts = UNKNOWN;
        gpu->memory_high = UNKNOWN;
        gpu->looked_at = gpu->vitals_at = device->cursor.until;
        gpu->accounted_until = node->last_stored;
        gpu->last_told = node->ledger->last_job;
        /* The wall clock may have stepped since the last reading. */
        device->cursor.ring.wall_offset = device->facts.count > 0
                                              ? -device->facts.at[device->facts.count - 1].skew
                                              : -node->ledger->skew;
        /* A drain may have been stored just before a crash, and its rows not. */
        ARRAY_FOREACH(fact, &device->facts) {
            if (fact->kind != FACT_TIME || fact->steps.count == 0)
                continue;
            if (fact->split != SPLIT_UNASKED)
                gpu->weighed_until = max64(gpu->weighed_until, fact->to);
            if (fact->steps.count > 1 || fact->steps.at[0].percent != PERCENT_GAP || fact->amount)
                device->cursor.ring.spot = fact->amount;
        }
    }
    return 0;
}

void devices_release(struct node *node)
{
    ARRAY_FOREACH(gpu, &node->gpus) {
        for (int i = 0; i < LISTS; i++)
            array_free(&gpu->lists[i]);
        array_free(&gpu->tenants);
    }
    array_free(&node->gpus);
    for (int i = 0; i < GPU_MAX_DEVICES; i++) {
        array_free(&node->slots[i].instances);
        node->slots[i].listed = false;
    }
}

struct gpu *devices_add(struct node *node, int index)
{
    struct device *device = ledger_add_device(node->ledger, node_now(node));

    if (!device || devices_catch_up(node) < 0)
        return NULL;
    device->index = index;
    return &node->gpus.at[device->key - 1];
}

struct gpu *devices_by_uuid(const struct node *node, const char *uuid)
{
    ARRAY_FOREACH(gpu, &node->gpus)
        if (text_equal(gpu_device(node, gpu)->uuid, uuid))
            return gpu;
    return NULL;
}

struct gpu *devices_asked(const struct node *node, const struct gpu_request *request)
{
    int64_t instance = GPU_INSTANCE_CALLS & CALL(request->call) ? request->argument : 0;

    ARRAY_FOREACH(gpu, &node->gpus)
        if (gpu->slot == request->index && gpu_device(node, gpu)->instance + 1 == instance)
            return gpu;
    return NULL;
}

static bool comes_before(const struct device *a, const struct device *b)
{
    if (a->index != b->index)
        return a->index < b->index;
    return a->instance != b->instance ? a->instance < b->instance : a->key < b->key;
}

struct gpu *devices_next(const struct node *node, const struct gpu *gpu)
{
    const struct device *next = NULL;

    ARRAY_FOREACH(each, &node->ledger->devices)
        if ((*each)->present && (*each)->key <= (int64_t)node->gpus.count &&
            (!gpu || comes_before(gpu_device(node, gpu), *each)) &&
            (!next || comes_before(*each, next)))
            next = *each;
    return next ? &node->gpus.at[next->key - 1] : NULL;
}

/* A GPU that last had this index, and has no other now. */
static struct gpu *by_old_index(const struct node *node, int index, bool nameless)
{
    ARRAY_FOREACH(gpu, &node->gpus) {
        const struct device *device = gpu_device(node, gpu);

        if (gpu->slot == GPU_NO_DEVICE && (device->present || device->partitioned) &&
            !device->parent[0] && device->index == index && (!nameless || !device->uuid[0]))
            return gpu;
    }
    return NULL;
}

/* A card that the driver has left out comes after the others, and so not at its old index. */
static struct gpu *unlisted(const struct node *node, int index)
{
    int vendor = 0;

    for (int end = node->info.made_by[0]; index >= end && vendor < gpu_vendor_count - 1;)
        end += node->info.made_by[++vendor];
    ARRAY_FOREACH(gpu, &node->gpus) {
        const struct device *device = gpu_device(node, gpu);

        if (node->slots[index].failed && !node->slots[index].attached &&
            gpu->slot == GPU_NO_DEVICE && (device->present || device->partitioned) &&
            !device->parent[0] && gpu_vendor_of(device->uuid) == vendor)
            return gpu;
    }
    return NULL;
}

void devices_set(struct node *node, struct device *device, int64_t *field, int64_t value)
{
    if (*field != value)
        device->dirty = node->ledger->urgent = true;
    *field = value;
}

/* What a new ledger finds at its first look has not just appeared. */
static void note_arrival(struct node *node, const struct device *device)
{
    if (node->matched || node->last_stored)
        vitals_note(node, device, INCIDENT_ADDED);
}

void devices_name(struct node *node, struct gpu *gpu, const char *uuid, const char *name)
{
    struct device *device = gpu_device(node, gpu);
    bool new = !device->uuid[0];

    if (!text_equal(device->uuid, uuid) || !text_equal(device->name, name))
        device->dirty = node->ledger->urgent = true;
    TEXT_COPY(device->uuid, uuid);
    TEXT_COPY(device->name, name);
    if (new)
        note_arrival(node, device);
}

void devices_revive(struct node *node, struct gpu *gpu)
{
    struct device *device = gpu_device(node, gpu);

    if (device->present)
        return;
    ledger_revive_device(node->ledger, device, node_now(node));
    gpu->looked_at = node_now(node);
    gpu->listed_at = gpu->answered_at = 0;
    gpu->memory_used = gpu->memory_floor = UNKNOWN;
    note_arrival(node, device);
}

static void seat(struct node *node, struct gpu *gpu, int index)
{
    struct device *device = gpu_device(node, gpu);
    const struct gpu_identity *identity = &node->slots[index].identity;

    gpu->slot = index;
    devices_set(node, device, &device->index, index);
    if (!node->slots[index].attached)
        return;
    devices_name(node, gpu, identity->uuid, identity->name);
    devices_set(node, device, &device->minor, identity->minor);
    devices_set(node, device, &device->power_limit, identity->power_limit);
}

static bool is_held(const struct device *device)
{
    ARRAY_FOREACH(claim, &device->claims)
        if (claim->to > device->cursor.until)
            return true;
    return false;
}

/* A GPU that drops out while the machine runs has failed, unless it has been taken out of service.
 * One that is missing after a reboot has been removed, and so has an instance whenever it is. */
static bool is_removed(const struct node *node, const struct gpu *gpu)
{
    const struct device *device = gpu_device(node, gpu);

    return gpu->slot == GPU_NO_DEVICE &&
           ((!device->cursor.ring.read_at && !gpu->answered_at) || vitals_withdrawal(node, gpu) ||
            (device->parent[0] && instances_whole(node, gpu)->slot != GPU_NO_DEVICE));
}

void devices_retire(struct node *node)
{
    if (driver_problem(node))
        return;
    ARRAY_FOREACH(gpu, &node->gpus) {
        struct device *device = gpu_device(node, gpu);
        bool removed = is_removed(node, gpu);

        if (removed)
            devices_set(node, device, &device->partitioned, 0);
        if (!device->present || (!removed && !gpu->divided))
            continue;
        tenants_evict(node, gpu);
        if (is_held(device))
            continue;
        if (removed && device->uuid[0])
            vitals_note(node, device, INCIDENT_REMOVED);
        devices_set(node, device, &device->present, 0);
        devices_set(node, device, &device->condition.ailments,
                    device->condition.ailments & ~AILMENTS_SILENT);
    }
}

void devices_match(struct node *node)
{
    bool seated[GPU_MAX_DEVICES] = {false};

    ARRAY_FOREACH(gpu, &node->gpus) {
        gpu->slot = GPU_NO_DEVICE;
        gpu->divided = false;
    }
    for (int i = 0; i < node->info.devices; i++) {
        struct gpu *gpu =
            node->slots[i].attached ? devices_by_uuid(node, node->slots[i].identity.uuid) : NULL;

        if ((seated[i] = gpu && gpu->slot == GPU_NO_DEVICE))
            seat(node, gpu, i);
        else if (gpu)
            devices_note_failure(node, i, true, "it has the UUID of another GPU");
    }
    for (int i = 0; i < node->info.devices; i++) {
        struct gpu *gpu = seated[i] ? NULL : by_old_index(node, i, node->slots[i].attached);

        if (gpu)
            seat(node, gpu, i);
        seated[i] |= gpu != NULL;
    }
    for (int i = 0; i < node->info.devices; i++) {
        struct gpu *gpu;

        if (!seated[i] && ((gpu = unlisted(node, i)) || (gpu = devices_add(node, i))))
            seat(node, gpu, i);
    }
    for (int i = 0; i < node->info.devices; i++) {
        const struct gpu *gpu = devices_asked(node, &(struct gpu_request){GPU_ATTACH, i, 0});
        int64_t key = gpu ? gpu->key : 0;

        if (key)
            instances_seat(node, key);
        if (key && !node->gpus.at[key - 1].divided)
            devices_revive(node, &node->gpus.at[key - 1]);
    }
    node->matched = true;
    devices_retire(node);
}

void devices_note_failure(struct node *node, int index, bool lost, const char *why)
{
    struct slot *slot = &node->slots[index];

    TEXT_COPY(slot->why, why);
    if (++slot->failures < 2 && !lost)
        return;
    if (!slot->failed)
        log_warning("GPU %d has failed: %s", index, slot->why);
    node->count_pending |= !slot->failed;
    slot->failed = true;
    slot->attached = false;
    slot->retry_at =
        node_now(node) + (slot->failures <= QUICK_RETRIES ? DRAIN_PERIOD / 2 : SLOW_RETRY);
}

enum gpu_health devices_health(const struct node *node, const struct gpu *gpu, const char **why)
{
    const char *unwanted;

    why = why ? why : &unwanted;
    *why = driver_problem(node);
    if (driver_is_detached(node))
        return HEALTH_STALE;
    if (node->info.fault != FAULT_NONE)
        return node->info.fault == FAULT_HUNG ? HEALTH_STALE : HEALTH_FAILED;
    *why = "the driver has not answered yet";
    if (gpu->slot == GPU_NO_DEVICE && !node->matched)
        return HEALTH_STALE;
    *why = "the driver does not list it";
    if (gpu->slot == GPU_NO_DEVICE)
        return HEALTH_FAILED;
    *why = "a call to the driver hangs";
    if (driver_is_stuck(node, gpu->slot))
        return HEALTH_STALE;
    *why = node->slots[gpu->slot].why;
    if (node->slots[gpu->slot].failed)
        return HEALTH_FAILED;
    *why = "the driver has not answered lately";
    /* A slow driver that is getting on takes longer to come round. A hang has its own deadline. */
    bool slow = node->match_due || node_now(node) - node->slow_at < STALE_AFTER;
    if (node_now(node) - gpu->answered_at > (slow ? 2 : 1) * STALE_AFTER)
        return HEALTH_STALE;
    *why = NULL;
    return HEALTH_GOOD;
}
