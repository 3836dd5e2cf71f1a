#include "gpu/nvidia/nvml_ring.h"

/* Longer than any driver's period, and than its rate takes to fall once work has ended. */
#define STANDSTILL (1500 * MSEC)
#define TOO_NEW    (400 * MSEC) /* to be in the ring yet */
/* The library stamps its samples afresh at each call, and not quite alike. */
#define JITTER (5 * MSEC)

int nvml_ring_rate(const struct nvml *nvml, void *device, int64_t *percent)
{
    struct nvml_utilization rate = {0};
    int code = NVML(nvml->rate, device, &rate);

    *percent = code == NV_SUCCESS && rate.gpu <= 100 ? (int64_t)rate.gpu : UNKNOWN;
    return code;
}

static int read_gauge(void *source, int64_t *percent)
{
    const struct nvml_ring *ring = source;

    return nvml_ring_rate(ring->nvml, ring->device, percent);
}

/* The whole ring, always: a cursor left in the future by a step of the clock would silence it. */
static int read_own(struct nvml_ring *ring, struct ring_sample *samples, size_t *count)
{
    static struct nvml_sample own[GPU_MAX_ITEMS];
    unsigned n = GPU_MAX_ITEMS;
    int64_t newest = 0;
    int type;
    int code =
        NVML(ring->nvml->samples, ring->device, NV_SAMPLE_GPU_UTILIZATION, 0, &type, &n, own);

    for (*count = 0; code == NV_SUCCESS && *count < n && *count < GPU_MAX_ITEMS; ++*count) {
        samples[*count] = (struct ring_sample){.stamp = (int64_t)own[*count].stamp,
                                               .percent = own[*count].value.u32};
        newest = max64(newest, samples[*count].stamp);
    }
    if (newest && llabs(newest - ring->newest) > JITTER) {
        ring->newest = newest;
        ring->moved_at = clock_boot();
    }
    return code == NV_ERROR_NOT_FOUND ? NV_SUCCESS : code;
}

static bool has_counters(const struct nvml_ring *ring, struct nvml_gpm *gpm)
{
    struct gpu_activity first;

    return nvml_gpm_is_supported(ring->nvml, ring->device, gpm) &&
           (gpm->last_at ||
            nvml_gpm_read(ring->nvml, ring->device, NV_NO_INSTANCE, gpm, &first) == NV_SUCCESS);
}

/* Some rings stand still while the GPU is idle. One that does so through work is of no use. */
static bool shows_missed_work(const struct ring_sample *spots, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (spots[i].percent > 0 && spots[i].percent <= 100 &&
            clock_boot() - spots[i].stamp > TOO_NEW)
            return true;
    return false;
}

int nvml_ring_read(const struct nvml *nvml, void *device, struct nvml_ring *ring,
                   struct nvml_gpm *gpm, bool distrusted, struct ring_sample *samples,
                   size_t *count)
{
    struct ring_sample spots[GAUGE_SAMPLES];
    size_t taken;

    bool first = !ring->nvml;
    if (first) {
        ring->spot = distrusted;
        ring->nvml = nvml;
        ring->device = device;
        gauge_init(&ring->gauge, read_gauge, ring);
    }

    int code = read_own(ring, samples, count);
    bool refused = nvml_library_is_refusal(code), failed_before = ring->failing;

    if (first && distrusted)
        ring->moved_at = 0;
    ring->failing = code != NV_SUCCESS && !refused;
    if (code == NV_SUCCESS && ring->moved_at && clock_boot() - ring->moved_at < STANDSTILL) {
        ring->spot = false;
        gauge_rest(&ring->gauge);
        return code;
    }
    /* One error may pass, and then the ring will have lost nothing. */
    if (nvml_library_is_loss(code) || (ring->failing && !failed_before && !ring->spot) ||
        (refused && !ring->spot && has_counters(ring, gpm)))
        return code;

    int why = gauge_drain(&ring->gauge, spots, &taken);
    if (why != NV_SUCCESS)
        return ring->spot || nvml_library_is_loss(why) ? why : code;
    ring->spot |= code != NV_SUCCESS || shows_missed_work(spots, taken);
    if (!ring->spot)
        return code;
    for (*count = 0; *count < taken; ++*count)
        samples[*count] = (struct ring_sample){spots[*count].stamp, spots[*count].percent, true};
    return NV_SUCCESS;
}
