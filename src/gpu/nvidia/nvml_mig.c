/* The driver reuses a handle for whatever instance next takes its place, and says nothing. Only an
 * empty instance can be destroyed, so the UUID is checked whenever one may have come into use. */
#include "gpu/nvidia/nvml_mig.h"

#include "util/text.h"

struct nvml_mig_place {
    void *handle; /* NULL if the place is empty */
    struct gpu_instance instance;
    struct nvml_gpm gpm;
    bool was_busy;
};

static int read_uuid(const struct nvml *nvml, void *handle, char uuid[UUID_SIZE])
{
    char raw[NV_UUID_SIZE + 1] = "";
    int code = NVML(nvml->uuid, handle, raw, NV_UUID_SIZE);

    text_printable(uuid, UUID_SIZE, raw);
    return code == NV_SUCCESS && !*uuid ? NV_ERROR_UNKNOWN : code;
}

/* A profile begins with the number of its compute slices: "3g.40gb", or "1c.3g.40gb" for a part of
 * that. A GPU has as many slices as it can have instances. Every instance has at least one. */
static int64_t share_of(const char *name, unsigned slices)
{
    const char *profile = strstr(name, "MIG ");
    int64_t own = profile ? strtol(profile + strlen("MIG "), NULL, 10) : 1;

    return WHOLE_SHARE * max64(min64(own, slices), 1) / slices;
}

static void learn(const struct nvml *nvml, unsigned slices, struct nvml_mig_place *place)
{
    char name[NV_NAME_SIZE + 1] = "";
    unsigned slice = 0, part = 0;
    bool numbered = NVML(nvml->slice_id, place->handle, &slice) == NV_SUCCESS &&
                    NVML(nvml->part_id, place->handle, &part) == NV_SUCCESS;

    if (NVML(nvml->name, place->handle, name, NV_NAME_SIZE) != NV_SUCCESS)
        name[0] = '\0';
    text_printable(place->instance.name, sizeof(place->instance.name), name);
    place->instance.slice = numbered ? (uint32_t)(slice + 1) : 0;
    place->instance.part = part;
    place->instance.share = share_of(name, slices);
    place->gpm.last_at = 0;
    place->was_busy = false;
}

static int look_at(const struct nvml *nvml, void *device, unsigned index, unsigned slices,
                   struct nvml_mig_place *place)
{
    char uuid[UUID_SIZE];
    void *handle = NULL;
    int code = NVML(nvml->instance, device, index, &handle);

    if (code == NV_SUCCESS)
        code = read_uuid(nvml, handle, uuid);
    /* An instance may go between the two calls, or be one that this process may not see. */
    if (code == NV_ERROR_NOT_FOUND || code == NV_ERROR_INVALID_ARGUMENT ||
        code == NV_ERROR_NO_PERMISSION) {
        place->handle = NULL;
        return NV_SUCCESS;
    }
    if (code != NV_SUCCESS)
        return code;

    bool known = place->handle && text_equal(uuid, place->instance.uuid);
    place->handle = handle;
    place->instance.place = index;
    TEXT_COPY(place->instance.uuid, uuid);
    if (!known)
        learn(nvml, slices, place);
    return NV_SUCCESS;
}

int nvml_mig_list(const struct nvml *nvml, void *device, struct nvml_mig *mig,
                  struct gpu_instance *instances, size_t *count)
{
    unsigned current = 0, pending = 0, most = 0;
    int code = NVML(nvml->mig_mode, device, &current, &pending);

    *count = 0;
    if (code == NV_SUCCESS && current != NV_MIG_ENABLED)
        return NV_ERROR_NOT_SUPPORTED;
    if (code != NV_SUCCESS || (code = NVML(nvml->most_instances, device, &most)) != NV_SUCCESS)
        return code;
    if (!mig->places && !(mig->places = calloc(GPU_MAX_INSTANCES, sizeof(*mig->places))))
        return NV_ERROR_MEMORY;
    for (unsigned i = 0; i < GPU_MAX_INSTANCES && code == NV_SUCCESS; i++) {
        if (i < most)
            code = look_at(nvml, device, i, most, &mig->places[i]);
        else
            mig->places[i].handle = NULL;
        if (mig->places[i].handle)
            instances[(*count)++] = mig->places[i].instance;
    }
    /* The caller still goes by the listing before this one, which no longer fits the handles. */
    for (unsigned i = 0; i < GPU_MAX_INSTANCES && code != NV_SUCCESS; i++)
        mig->places[i].handle = NULL;
    return code;
}

void *nvml_mig_handle(const struct nvml_mig *mig, int64_t instance)
{
    return mig->places && instance >= 1 && instance <= GPU_MAX_INSTANCES
               ? mig->places[instance - 1].handle
               : NULL;
}

int nvml_mig_check(const struct nvml *nvml, const struct nvml_mig *mig, int64_t instance)
{
    char uuid[UUID_SIZE];

    if (instance == 0)
        return NV_SUCCESS;

    const struct nvml_mig_place *place = &mig->places[instance - 1];
    int code = read_uuid(nvml, place->handle, uuid);
    if (code == NV_ERROR_GPU_IS_LOST || code == NV_ERROR_RESET_REQUIRED)
        return code;
    return code == NV_SUCCESS && text_equal(uuid, place->instance.uuid) ? NV_SUCCESS
                                                                        : NV_ERROR_NOT_FOUND;
}

/* The counters are those of a slice, and do not say which of its instances did the work. */
static bool has_slice_to_itself(const struct nvml_mig *mig, const struct nvml_mig_place *place)
{
    for (const struct nvml_mig_place *other = mig->places; other < mig->places + GPU_MAX_INSTANCES;
         other++)
        if (other != place && other->handle && other->instance.slice == place->instance.slice)
            return false;
    return place->instance.slice != 0;
}

int nvml_mig_activity(const struct nvml *nvml, void *device, struct nvml_mig *mig, int64_t instance,
                      struct gpu_activity *activity)
{
    struct nvml_mig_place *place = &mig->places[instance - 1];

    if (!has_slice_to_itself(mig, place))
        return NV_ERROR_NOT_SUPPORTED;

    int code =
        nvml_gpm_read(nvml, device, (unsigned)place->instance.slice - 1, &place->gpm, activity);
    if (code != NV_SUCCESS || activity->span == 0)
        return code;
    if (activity->busy > 0 && !place->was_busy)
        code = nvml_mig_check(nvml, mig, instance);
    place->was_busy = code == NV_SUCCESS && activity->busy > 0;
    return code;
}
