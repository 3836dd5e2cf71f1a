/* Each engine has a ring like that of the kernels, and only the rings give time. The rows say whose
 * work it is, but they leave out every sample in which no kernel ran, so there may be none. */
#include "gpu/nvidia/nvml_video.h"

static const int ring_types[NV_VIDEO_ENGINES] = {NV_SAMPLE_ENCODER, NV_SAMPLE_DECODER,
                                                 NV_SAMPLE_JPEG, NV_SAMPLE_OPTICAL_FLOW};

/* The mean after that stamp, in whole percent. *newest is raised to the ring's newest stamp. */
static int read_ring(const struct nvml *nvml, void *device, int engine, int64_t after,
                     int64_t *percent, int64_t *newest)
{
    struct nvml_sample samples[NV_MOST_SAMPLES];
    unsigned n = COUNT_OF(samples);
    int64_t sum = 0, taken = 0;
    int type;
    int code = NVML(nvml->samples, device, ring_types[engine], (unsigned long long)after, &type, &n,
                    samples);

    for (size_t i = 0; code == NV_SUCCESS && i < n && i < COUNT_OF(samples); i++) {
        if (samples[i].value.u32 > 100 || samples[i].stamp >= (uint64_t)FOREVER)
            continue;
        sum += samples[i].value.u32;
        taken++;
        *newest = max64(*newest, (int64_t)samples[i].stamp);
    }
    *percent = taken ? (sum + taken / 2) / taken : 0;
    return code == NV_ERROR_NOT_FOUND ? NV_SUCCESS : code;
}

/* A card lacks some engines, and an older library some rings. One that answers is enough. */
static int read_rings(const struct nvml *nvml, void *device, struct nvml_video *video,
                      int64_t after, int64_t means[NV_VIDEO_ENGINES], int64_t *newest)
{
    int result = NV_ERROR_NOT_SUPPORTED;

    for (int engine = 0; engine < NV_VIDEO_ENGINES; engine++) {
        if (video->absent[engine])
            continue;

        int code = read_ring(nvml, device, engine, after, &means[engine], newest);
        if (nvml_library_is_loss(code))
            return code;
        video->absent[engine] = nvml_library_is_refusal(code) || code == NV_ERROR_INVALID_ARGUMENT;
        if (!video->absent[engine] && result != NV_SUCCESS)
            result = code;
    }
    /* Drivers refuse during passing faults too. */
    if (result == NV_ERROR_NOT_SUPPORTED)
        *video = (struct nvml_video){0};
    return result;
}

/* A process has its part of each engine's time, and counts for the largest of those. */
static size_t share_out(const struct nvml_video_row *from, size_t count,
                        const int64_t means[NV_VIDEO_ENGINES], struct gpu_row *rows)
{
    struct gpu_row *ownerless = &rows[count];

    *ownerless = (struct gpu_row){.pid = UNKNOWN};
    for (size_t i = 0; i < count; i++)
        rows[i] = (struct gpu_row){from[i].pid, from[i].stamp, 0};
    for (int engine = 0; engine < NV_VIDEO_ENGINES; engine++) {
        int64_t total = 0;

        for (size_t i = 0; i < count; i++)
            total += from[i].percent[engine];
        if (total == 0)
            ownerless->percent = max64(ownerless->percent, means[engine]);
        for (size_t i = 0; i < count && total > 0; i++)
            rows[i].percent = max64(rows[i].percent,
                                    (means[engine] * from[i].percent[engine] + total / 2) / total);
    }
    return count + 1;
}

int nvml_video_read_rates(const struct nvml *nvml, void *device, struct gpu_row *rows,
                          size_t *count)
{
    int result = NV_ERROR_NOT_SUPPORTED;

    rows[0] = (struct gpu_row){0};
    for (size_t engine = 0; engine < COUNT_OF(nvml->video_rates); engine++) {
        unsigned percent = 0, period;
        int code = NVML(nvml->video_rates[engine], device, &percent, &period);

        if (nvml_library_is_refusal(code))
            continue;
        if (code != NV_SUCCESS)
            return code;
        result = code;
        if (percent <= 100)
            rows[0].percent = max64(rows[0].percent, percent);
    }
    rows[1] = (struct gpu_row){.pid = UNKNOWN, .percent = rows[0].percent};
    *count = 2;
    return result;
}

int nvml_video_read(const struct nvml *nvml, void *device, struct nvml_video *video, int64_t after,
                    struct gpu_row *rows, size_t *count)
{
    struct nvml_video_row owners[NV_MOST_SAMPLES];
    int64_t means[NV_VIDEO_ENGINES] = {0}, newest = 0;
    int code = read_rings(nvml, device, video, after, means, &newest);
    size_t found;

    if (code == NV_ERROR_NOT_SUPPORTED)
        return nvml_video_read_rates(nvml, device, rows, count);
    *count = 1;
    rows[0] = (struct gpu_row){0};
    for (int engine = 0; engine < NV_VIDEO_ENGINES; engine++)
        rows[0].percent = max64(rows[0].percent, means[engine]);
    if (code != NV_SUCCESS || rows[0].percent == 0)
        return code;
    /* Rows follow the wall clock, where the rings may not. */
    if (llabs(clock_wall() - newest) > MINUTE)
        after = max64(clock_wall() - (newest - after), 0);
    nvml_rows_read_video(nvml, device, after, owners, &found);
    *count += share_out(owners, found, means, rows + 1);
    return NV_SUCCESS;
}
