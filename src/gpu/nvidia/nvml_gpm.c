#include "gpu/nvidia/nvml_gpm.h"

/* The counters are refreshed every 100 ms. */
#define SHORTEST_SPAN (110 * MSEC)
/* When they wrap is not documented, so a longer difference is not believed. */
#define LONGEST_SPAN (90 * SECOND)
#define UNITS        8 /* of decoders and of JPEG engines, as far as metrics are defined */
#define ENCODERS     4
/* Older drivers do not know the encoders' ids. */
#define FIRST_WITH_ENCODERS 575

bool nvml_gpm_is_supported(const struct nvml *nvml, void *device, struct nvml_gpm *gpm)
{
    struct nvml_gpm_support support = {.version = NV_GPM_VERSION};

    if (!gpm->asked) {
        int code = NVML(nvml->gpm_support, device, &support);

        gpm->supported = code == NV_SUCCESS && support.supported;
        gpm->asked = code != NV_ERROR_GPU_IS_LOST && code != NV_ERROR_TIMEOUT;
    }
    return gpm->supported;
}

static int64_t millionths(const struct nvml_gpm_metric *metric)
{
    /* Rounding can leave a full figure just over 100. What is not a number fails both tests. */
    if (metric->status != NV_SUCCESS || !(metric->percent >= 0 && metric->percent <= 100.5))
        return UNKNOWN;
    return min64((int64_t)(metric->percent * 10000 + 0.5), 1000000);
}

static int compare(const struct nvml *nvml, const struct nvml_gpm *gpm,
                   struct gpu_activity *activity)
{
    uint32_t ids[4 + 2 * UNITS + ENCODERS] = {NV_GPM_BUSY, NV_GPM_MULTIPROCESSORS,
                                              NV_GPM_TENSOR_CORES, NV_GPM_OPTICAL_FLOW};
    static struct nvml_gpm_request request;

    for (uint32_t unit = 0; unit < UNITS; unit++) {
        ids[4 + unit] = NV_GPM_FIRST_DECODER + unit;
        ids[4 + UNITS + unit] = NV_GPM_FIRST_JPEG + unit;
    }
    for (uint32_t unit = 0; unit < ENCODERS; unit++)
        ids[4 + 2 * UNITS + unit] = NV_GPM_FIRST_ENCODER + unit;
    request.version = NV_GPM_VERSION;
    request.count = COUNT_OF(ids) - (nvml->release < FIRST_WITH_ENCODERS ? ENCODERS : 0);
    request.earlier = gpm->last;
    request.later = gpm->next;
    for (size_t i = 0; i < COUNT_OF(ids); i++)
        request.metrics[i] = (struct nvml_gpm_metric){.id = ids[i], .status = NV_ERROR_NO_DATA};

    int code = NVML(nvml->gpm_metrics, &request);
    activity->busy = millionths(&request.metrics[0]);
    activity->multiprocessors = millionths(&request.metrics[1]);
    activity->tensor_cores = millionths(&request.metrics[2]);
    for (size_t i = 3; i < COUNT_OF(ids); i++)
        activity->video = max64(activity->video, millionths(&request.metrics[i]));
    return code;
}

int nvml_gpm_read(const struct nvml *nvml, void *device, unsigned slice_id, struct nvml_gpm *gpm,
                  struct gpu_activity *activity)
{
    int code = NV_SUCCESS;

    *activity = (struct gpu_activity){0, UNKNOWN, UNKNOWN, UNKNOWN, UNKNOWN};
    if (gpm->last_at && clock_boot() - gpm->last_at < SHORTEST_SPAN)
        return NV_SUCCESS;
    if (!gpm->next && (code = NVML(nvml->gpm_allocate, &gpm->next)) != NV_SUCCESS) {
        gpm->next = NULL;
        return code;
    }
    code = slice_id == NV_NO_INSTANCE ? NVML(nvml->gpm_sample, device, gpm->next)
                                      : NVML(nvml->gpm_sample_slice, device, slice_id, gpm->next);
    if (code != NV_SUCCESS)
        return code;

    usec_t now = clock_boot();
    void *taken = gpm->next;
    if (gpm->last_at && now - gpm->last_at <= LONGEST_SPAN) {
        activity->span = now - gpm->last_at;
        code = compare(nvml, gpm, activity);
    }
    gpm->next = gpm->last;
    gpm->last = taken;
    gpm->last_at = now;
    return code;
}
