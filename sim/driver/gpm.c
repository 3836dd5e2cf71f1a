/* GPM: counters of work that are read into samples, and the means between two samples. */
#include "driver/gate.h"
#include "driver/inventory.h"
#include "model/engine.h"

#include <stdlib.h>

#define REFRESH (SIM_SECOND / 10)

struct gpm_sample {
    int64_t at;
    /* Microseconds: busy, of all multiprocessors and tensor cores, decoding and encoding. */
    double counters[5];
};

static bool has_gpm(const struct sim_gpu *gpu)
{
    return cards_describe(&gate_sim, gpu).major >= 9;
}

int nvmlGpmQueryDeviceSupport(struct sim_gpu *gpu, struct nvml_gpm_support *support)
{
    int result = gate_device(CALL_GpmQueryDeviceSupport, gpu, support);
    if (result)
        return result;
    if (support->version != NV_GPM_VERSION)
        return NV_ERROR_ARGUMENT_VERSION_MISMATCH;
    support->supported = has_gpm(gpu);
    return NV_SUCCESS;
}

int nvmlGpmSampleAlloc(struct gpm_sample **sample)
{
    int result = gate_node(CALL_GpmSampleAlloc, sample);
    if (result)
        return result;
    *sample = calloc(1, sizeof(**sample));
    return *sample ? NV_SUCCESS : NV_ERROR_MEMORY;
}

/* Work that is queued ahead of the present has not been done yet. */
static int take(const struct sim_gpu *gpu, unsigned slice_id, struct gpm_sample *sample)
{
    if (!has_gpm(gpu))
        return NV_ERROR_NOT_SUPPORTED;

    *sample = (struct gpm_sample){.at = state_now()};
    for (struct sim_load *load = NULL; (load = engine_next(&gate_sim, gpu, load));) {
        if (slice_id != NV_NO_INSTANCE && (!load->instance || load->slice_id != slice_id))
            continue;
        int64_t queued = load->queued_until - sample->at;
        double ahead = queued > 0 ? (double)queued * load->granted_ppm / 1e6 : 0;
        sample->counters[0] += load->busy - ahead;
        sample->counters[1] += load->sm_busy - ahead * load->sm_percent / 100;
        sample->counters[2] += load->tensor_busy - ahead * load->tensor_percent / 100;
        sample->counters[3] += load->video_engine == VIDEO_DECODER ? load->video_busy : 0;
        sample->counters[4] += load->video_engine == VIDEO_ENCODER ? load->video_busy : 0;
    }
    return NV_SUCCESS;
}

int nvmlGpmSampleGet(struct sim_gpu *gpu, struct gpm_sample *sample)
{
    int result = gate_device(CALL_GpmSampleGet, gpu, sample);
    return result ? result : take(gpu, NV_NO_INSTANCE, sample);
}

int nvmlGpmMigSampleGet(struct sim_gpu *gpu, unsigned slice_id, struct gpm_sample *sample)
{
    int result = gate_device(CALL_GpmMigSampleGet, gpu, sample);
    if (result)
        return result;
    struct sim_instance first = instances_at(gpu, slice_id);
    if (!first.size || first.slice_id != slice_id)
        return NV_ERROR_INVALID_ARGUMENT;
    return take(gpu, slice_id, sample);
}

static void answer(struct nvml_gpm_metric *metric, const struct gpm_sample *earlier,
                   const struct gpm_sample *later)
{
    int counter = metric->id == NV_GPM_BUSY              ? 0
                  : metric->id == NV_GPM_MULTIPROCESSORS ? 1
                  : metric->id == NV_GPM_TENSOR_CORES    ? 2
                  : metric->id == NV_GPM_FIRST_DECODER   ? 3
                  : metric->id == NV_GPM_FIRST_ENCODER   ? 4
                                                         : -1;

    metric->status = counter < 0 ? NV_ERROR_NOT_SUPPORTED : NV_SUCCESS;
    if (counter < 0)
        return;
    /* Two samples of one refresh give what is not a number. */
    double span = later->at - earlier->at >= REFRESH ? (double)(later->at - earlier->at) : 0;
    double work = span > 0 ? later->counters[counter] - earlier->counters[counter] : 0;
    double percent = 100 * work / span;
    metric->percent = percent < 0 ? 0 : percent > 100 ? 100 : percent;
}

int nvmlGpmMetricsGet(struct nvml_gpm_request *request)
{
    int result = gate_node(CALL_GpmMetricsGet, request && request->earlier && request->later);
    if (result)
        return result;
    if (request->version != NV_GPM_VERSION)
        return NV_ERROR_ARGUMENT_VERSION_MISMATCH;
    for (unsigned i = 0; i < request->count; i++)
        answer(&request->metrics[i], request->earlier, request->later);
    return NV_SUCCESS;
}
