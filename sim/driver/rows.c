/* Per-process utilization: each ring sample is credited whole to one PID, then averaged. */
#include "driver/gate.h"
#include "driver/samples.h"
#include "model/engine.h"
#include "model/ring.h"

#include <string.h>

enum {
    OLD_RING_SIZE = 100
};

struct mean {
    uint32_t pid;
    uint64_t stamp;
    double busy, memory, video[VIDEO_ENGINES];
};

/* Finds or adds the load's, and stamps it. NULL for no load, or one that gets no row. */
static struct mean *mean_of(const struct sim_gpu *gpu, struct sim_load *load, uint64_t stamp,
                            struct mean means[SIM_MAX_RING], unsigned *count)
{
    if (!load || (gpu->knobs[KNOB_NO_EXITED_ROWS] && !engine_has_context(&gate_sim, load)))
        return NULL;

    uint32_t pid = load->pid + gpu->knobs[KNOB_PID_OFFSET];
    struct mean *mean = means;
    while (mean < means + *count && mean->pid != pid)
        mean++;
    if (mean == means + gate_sim.state->ring_size)
        return NULL;
    if (mean == means + *count)
        means[(*count)++] = (struct mean){.pid = pid};
    mean->stamp = stamp;
    return mean;
}

/* The means, those of video too, are over the samples whose kernels have an owner. They are added
 * up in the library's way, so that they have its rounding errors, and a mean keeps the stamp of its
 * last sample by slot. */
static unsigned take_means(const struct sim_gpu *gpu, uint64_t last_seen,
                           struct mean means[SIM_MAX_RING])
{
    struct sim_sample ring[SIM_MAX_RING];
    struct sim_load *owners[SIM_MAX_RING];
    uint64_t stamps[SIM_MAX_RING];
    unsigned total = samples_read(gpu, ring), owned = 0, count = 0;

    for (unsigned i = 0; i < total; i++) {
        const int64_t *knobs = ring_era(&gate_sim, gpu, ring[i].tick)->knobs;
        stamps[i] = samples_stamp(gpu, &ring[i], !knobs[KNOB_ROWS_ON_RING_CLOCK]);
        owners[i] = stamps[i] > last_seen && ring[i].hundredths <= 10000
                        ? ring_owner(&gate_sim, gpu, ring[i].tick)
                        : NULL;
        owned += owners[i] != NULL;
    }
    for (unsigned i = 0; i < total; i++) {
        struct mean *mean = mean_of(gpu, owners[i], stamps[i], means, &count);
        uint32_t busy = ring[i].hundredths / 100, memory = ring[i].hundredths / 200;
        if (mean) {
            mean->busy += (double)busy / owned;
            mean->memory += (double)memory / owned;
        }
        for (unsigned engine = 0; owners[i] && engine < VIDEO_ENGINES; engine++) {
            struct sim_load *user;
            uint32_t percent = ring_video(&gate_sim, gpu, engine, ring[i].tick, &user) / 100;
            if ((mean = mean_of(gpu, user, stamps[i], means, &count)))
                mean->video[engine] += (double)percent / owned;
        }
    }
    return count;
}

static int answer_probe(const struct sim_gpu *gpu, unsigned *count)
{
    switch ((enum sim_rows_probe)gpu->knobs[KNOB_ROWS_PROBE]) {
    case PROBE_SUCCESS:
        *count = 0;
        return NV_SUCCESS;
    case PROBE_NOT_FOUND:
        return NV_ERROR_NOT_FOUND;
    case PROBE_100:
        *count = OLD_RING_SIZE;
        return NV_ERROR_INSUFFICIENT_SIZE;
    default:
        *count = gate_sim.state->ring_size;
        return NV_ERROR_INSUFFICIENT_SIZE;
    }
}

/* The count stays as the caller set it. The first row names a real process, where there is one. */
static void write_garbage(const struct sim_gpu *gpu, struct nvml_process_row *rows, unsigned count)
{
    const struct sim_load *load = engine_next(&gate_sim, gpu, NULL);
    uint64_t next_year = state_now() + gate_sim.state->epoch_offset + SIM_SECOND * 86400 * 365;
    const struct nvml_process_row garbage[] = {
        {.pid = load ? load->pid : 1, .stamp = next_year, .sm = 37100, .memory = 50558},
        {.pid = 32765, .stamp = UINT64_C(217144956601725), .sm = 37100, .encoder = 32765},
        {.pid = NV_NO_PID, .stamp = UINT64_MAX / 2, .sm = 37100, .decoder = UINT32_MAX},
    };
    memset(rows, 0, count * sizeof(*rows));
    for (unsigned i = 0; i < count && i < sizeof(garbage) / sizeof(*garbage); i++)
        rows[i] = garbage[i];
}

/* The caller must have room for a row for each slot of the ring. */
static int read_means(const struct sim_gpu *gpu, uint64_t last_seen, bool has_buffer,
                      unsigned *count, struct mean means[SIM_MAX_RING])
{
    if (gpu->knobs[KNOB_MIG])
        return NV_ERROR_NOT_SUPPORTED;
    if (!has_buffer || *count < gate_sim.state->ring_size)
        return answer_probe(gpu, count);

    unsigned found = take_means(gpu, last_seen, means);
    if (found == 0)
        return NV_ERROR_NOT_FOUND;
    *count = found;
    return NV_SUCCESS;
}

static uint32_t round_up(double mean)
{
    return (uint32_t)mean + ((uint32_t)mean < mean);
}

int nvmlDeviceGetProcessUtilization(struct sim_gpu *gpu, struct nvml_process_row *rows,
                                    unsigned *count, uint64_t last_seen)
{
    struct mean means[SIM_MAX_RING];
    int result = gate_device(CALL_DeviceGetProcessUtilization, gpu, count);
    if (result)
        return result;
    if (rows && gpu->knobs[KNOB_GARBAGE_ROWS] && !gpu->knobs[KNOB_MIG]) {
        write_garbage(gpu, rows, *count);
        return NV_SUCCESS;
    }
    result = read_means(gpu, last_seen, rows, count, means);
    for (unsigned i = 0; result == NV_SUCCESS && rows && i < *count; i++)
        rows[i] = (struct nvml_process_row){.pid = means[i].pid,
                                            .stamp = means[i].stamp,
                                            .sm = round_up(means[i].busy),
                                            .memory = means[i].memory,
                                            .encoder = means[i].video[VIDEO_ENCODER],
                                            .decoder = means[i].video[VIDEO_DECODER]};
    return result;
}

/* This one rounds all down. */
int nvmlDeviceGetProcessesUtilizationInfo(struct sim_gpu *gpu, struct nvml_process_infos *infos)
{
    struct mean means[SIM_MAX_RING];
    int result = gate_device(CALL_DeviceGetProcessesUtilizationInfo, gpu, infos);
    if (result)
        return result;
    if (infos->version != NV_PROCESS_INFOS_VERSION)
        return NV_ERROR_ARGUMENT_VERSION_MISMATCH;
    result = read_means(gpu, infos->after, infos->at, &infos->count, means);
    for (unsigned i = 0; result == NV_SUCCESS && infos->at && i < infos->count; i++)
        infos->at[i] = (struct nvml_process_info){.pid = means[i].pid,
                                                  .stamp = means[i].stamp,
                                                  .sm = means[i].busy,
                                                  .memory = means[i].memory,
                                                  .encoder = means[i].video[VIDEO_ENCODER],
                                                  .decoder = means[i].video[VIDEO_DECODER],
                                                  .jpeg = means[i].video[VIDEO_JPEG],
                                                  .flow = means[i].video[VIDEO_OPTICAL_FLOW]};
    return result;
}
