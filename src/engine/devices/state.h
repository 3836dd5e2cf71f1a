/* Private to this folder. */
#ifndef GPUTALLY_ENGINE_DEVICES_STATE_H
#define GPUTALLY_ENGINE_DEVICES_STATE_H

#include "engine/devices.h"

/* One index of the running driver. */
struct slot {
    bool attached, fresh; /* to the present child; and not looked at since */
    struct gpu_identity identity;
    bool listed, partitioned; /* the present child has said whether it is in MIG mode; and it is */
    ARRAY(struct gpu_instance) instances;
    int failures; /* in a row */
    bool failed;
    char why[96];
    usec_t retry_at;
};

struct devices {
    struct gpu_driver driver;
    bool matched;                    /* the slots have been matched to devices */
    bool stuck[GPU_MAX_DEVICES + 1]; /* by index + 1 */
    char detachment[96];
    usec_t slow_at;
    struct slot slots[GPU_MAX_DEVICES];
};

/* Whether it is on the node's list, itself or through its instances. */
static inline bool gpu_is_listed(const struct gpu *gpu)
{
    return gpu->device->present || gpu->device->partitioned;
}

/* Whether it is a whole GPU on that list, for which the driver has no index. */
bool gpu_is_missing(const struct gpu *gpu);
/* A card has come to the node, and replaces the GPUs that last had its place. False if none had. */
bool departures_match_place(struct engine *engine, const struct gpu_identity *card);
/* Failing that, it replaces one of its vendor's that is missing, if there is any. */
void departures_match_any(struct engine *engine, const struct gpu_identity *card);

struct gpu *devices_by_uuid(const struct engine *engine, const char *uuid);
/* It moves every struct gpu. */
struct gpu *devices_add(struct engine *engine, int index);
/* Sets a field of a device, to be stored at once if that changes it. */
void devices_set(struct engine *engine, struct device *device, int64_t *field, int64_t value);
/* Records something that has just happened to the device, and is no job's concern. */
void vitals_note(struct engine *engine, const struct device *device, enum incident_kind kind);

#endif
