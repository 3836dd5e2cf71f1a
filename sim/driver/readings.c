/* A device's live figures: memory, utilization, power and energy. */
#include "driver/gate.h"
#include "driver/inventory.h"
#include "driver/samples.h"
#include "model/engine.h"
#include "model/ring.h"

#include <string.h>

#define EMPTY_SLICE_BYTES (12 << 20)

static int read_memory(const struct sim_gpu *gpu, unsigned number, struct nvml_memory_v2 *memory)
{
    *memory = (struct nvml_memory_v2){.version = NV_MEMORY_V2_VERSION};
    int64_t behaviour = gpu->knobs[KNOB_MEMORY_CALL];
    if (behaviour != MEMORY_NORMAL)
        return behaviour == MEMORY_ZERO ? NV_SUCCESS : NV_ERROR_NOT_SUPPORTED;

    struct sim_instance instance = instances_at(gpu, number);
    uint64_t used = number ? EMPTY_SLICE_BYTES : gpu->knobs[KNOB_EXTRA_MEMORY];
    uint64_t reserved = number ? 0 : gpu->knobs[KNOB_RESERVE];
    for (struct sim_load *load = NULL; (load = engine_next(&gate_sim, gpu, load));)
        if ((!number || load->slice_id == instance.slice_id) && engine_has_context(&gate_sim, load))
            used += load->bytes;

    int64_t total = cards_describe(&gate_sim, gpu).memory_bytes;
    memory->total = number ? instances_memory(instance, total) : total;
    memory->reserved = reserved < memory->total ? reserved : memory->total;
    uint64_t usable = memory->total - memory->reserved;
    memory->used = used < usable ? used : usable;
    memory->free = usable - memory->used;
    return NV_SUCCESS;
}

int nvmlDeviceGetMemoryInfo(struct sim_gpu *gpu, struct nvml_memory_v1 *memory)
{
    struct nvml_memory_v2 v2;
    unsigned instance;
    int result = inventory_gate(CALL_DeviceGetMemoryInfo, &gpu, &instance, memory);
    if (result == NV_SUCCESS)
        result = read_memory(gpu, instance, &v2);
    if (result == NV_SUCCESS)
        *memory = (struct nvml_memory_v1){v2.total, v2.free, v2.reserved + v2.used};
    return result;
}

int nvmlDeviceGetMemoryInfo_v2(struct sim_gpu *gpu, struct nvml_memory_v2 *memory)
{
    unsigned instance;
    int result = inventory_gate(CALL_DeviceGetMemoryInfo_v2, &gpu, &instance, memory);
    if (result)
        return result;
    if (memory->version != NV_MEMORY_V2_VERSION)
        return gpu->knobs[KNOB_VERSION_ERROR];
    return read_memory(gpu, instance, memory);
}

static uint32_t memory_traffic(const struct sim_gpu *gpu, uint32_t percent)
{
    return gpu->knobs[KNOB_MEMORY_CALL] == MEMORY_NORMAL ? percent / 2 : 0;
}

int nvmlDeviceGetUtilizationRates(struct sim_gpu *gpu, struct nvml_utilization *rates)
{
    int result = gate_device(CALL_DeviceGetUtilizationRates, gpu, rates);
    if (result)
        return result;
    if (gpu->knobs[KNOB_MIG])
        return NV_ERROR_NOT_SUPPORTED;
    rates->gpu = ring_percent(&gate_sim, gpu, state_now() / gate_sim.state->period - 1);
    rates->memory = memory_traffic(gpu, rates->gpu);
    return NV_SUCCESS;
}

static int read_video_rate(enum sim_call call, struct sim_gpu *gpu, unsigned engine,
                           unsigned *percent, unsigned *period)
{
    struct sim_load *owner;
    int result = gate_device(call, gpu, percent && period);
    if (result)
        return result;
    if (gpu->knobs[KNOB_MIG])
        return NV_ERROR_NOT_SUPPORTED;
    *period = gate_sim.state->period;
    *percent =
        ring_video(&gate_sim, gpu, engine, state_now() / gate_sim.state->period - 1, &owner) / 100;
    return NV_SUCCESS;
}

int nvmlDeviceGetEncoderUtilization(struct sim_gpu *gpu, unsigned *percent, unsigned *period)
{
    return read_video_rate(CALL_DeviceGetEncoderUtilization, gpu, VIDEO_ENCODER, percent, period);
}

int nvmlDeviceGetDecoderUtilization(struct sim_gpu *gpu, unsigned *percent, unsigned *period)
{
    return read_video_rate(CALL_DeviceGetDecoderUtilization, gpu, VIDEO_DECODER, percent, period);
}

/* -1 for another kind of ring. */
static int video_engine_of(int type)
{
    static const int types[VIDEO_ENGINES] = {NV_SAMPLE_ENCODER, NV_SAMPLE_DECODER, NV_SAMPLE_JPEG,
                                             NV_SAMPLE_OPTICAL_FLOW};
    int engine = VIDEO_ENGINES - 1;

    while (engine >= 0 && types[engine] != type)
        engine--;
    return engine;
}

int nvmlDeviceGetSamples(struct sim_gpu *gpu, int type, uint64_t last_seen, int *value_type,
                         unsigned *count, struct nvml_sample *samples)
{
    int result = gate_device(CALL_DeviceGetSamples, gpu, value_type && count);
    if (result)
        return result;
    int engine = video_engine_of(type);
    if (gpu->knobs[KNOB_MIG] ||
        (type != NV_SAMPLE_GPU_UTILIZATION && type != NV_SAMPLE_MEMORY_UTILIZATION && engine < 0))
        return NV_ERROR_NOT_SUPPORTED;
    *value_type = NV_VALUE_U32;
    if (!samples) {
        *count = gate_sim.state->ring_size;
        return NV_SUCCESS;
    }
    if (*count == 0)
        return NV_ERROR_INVALID_ARGUMENT;

    struct sim_sample ring[SIM_MAX_RING];
    unsigned total = samples_read(gpu, ring), written = 0;
    for (unsigned i = 0; i < total && written < *count; i++) {
        uint64_t stamp = samples_stamp(gpu, &ring[i], false);
        struct sim_load *owner;
        uint32_t percent = (engine < 0 ? ring[i].hundredths
                                       : ring_video(&gate_sim, gpu, engine, ring[i].tick, &owner)) /
                           100;
        if (stamp <= last_seen)
            continue;
        struct nvml_sample *out = &samples[written++];
        out->stamp = stamp;
        /* Only the low half of the value is promised; a caller that reads more should notice. */
        memset(&out->value, 0xa5, sizeof(out->value));
        out->value.u32 =
            type == NV_SAMPLE_MEMORY_UTILIZATION ? memory_traffic(gpu, percent) : percent;
    }
    if (written == 0)
        return NV_ERROR_NOT_FOUND;
    *count = written;
    return NV_SUCCESS;
}

int nvmlDeviceGetTotalEnergyConsumption(struct sim_gpu *gpu, uint64_t *millijoules)
{
    int result = gate_device(CALL_DeviceGetTotalEnergyConsumption, gpu, millijoules);
    if (result == NV_SUCCESS)
        *millijoules = engine_meter(&gate_sim, gpu);
    return result;
}

int nvmlDeviceGetPowerUsage(struct sim_gpu *gpu, unsigned *milliwatts)
{
    int result = gate_device(CALL_DeviceGetPowerUsage, gpu, milliwatts);
    if (result == NV_SUCCESS)
        *milliwatts = engine_milliwatts(&gate_sim, gpu);
    return result;
}

int nvmlDeviceGetEnforcedPowerLimit(struct sim_gpu *gpu, unsigned *milliwatts)
{
    int result = gate_device(CALL_DeviceGetEnforcedPowerLimit, gpu, milliwatts);
    if (result == NV_SUCCESS)
        *milliwatts = gpu->knobs[KNOB_LIMIT_WATTS] * 1000;
    return result;
}

int nvmlDeviceGetCurrentClocksThrottleReasons(struct sim_gpu *gpu, uint64_t *reasons)
{
    int result = gate_device(CALL_DeviceGetCurrentClocksThrottleReasons, gpu, reasons);
    if (result)
        return result;
    *reasons = gpu->knobs[KNOB_THROTTLE];
    if (ring_percent(&gate_sim, gpu, state_now() / gate_sim.state->period - 1) == 0)
        *reasons |= NV_THROTTLE_IDLE;
    return NV_SUCCESS;
}
