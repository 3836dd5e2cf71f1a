/* Each process's share of a GPU's time, from whichever of NVML's two calls gives it. */
#ifndef GPUTALLY_GPU_NVIDIA_NVML_ROWS_H
#define GPUTALLY_GPU_NVIDIA_NVML_ROWS_H

#include "gpu/nvidia/nvml_library.h"

/* More than any ring holds, and so more than there can be rows. */
#define NV_MOST_SAMPLES  256
#define NV_VIDEO_ENGINES 4

struct nvml_video_row {
    int64_t pid, stamp;
    uint8_t percent[NV_VIDEO_ENGINES]; /* encoder, decoder, JPEG, optical flow */
};

/* Only those that have such work. It fails if any row is nonsense. */
int nvml_rows_read_video(const struct nvml *nvml, void *device, int64_t after,
                         struct nvml_video_row rows[NV_MOST_SAMPLES], size_t *count);

/* As GPU_ROWS. */
int nvml_rows_read(const struct nvml *nvml, void *device, int64_t after, struct gpu_row *rows,
                   size_t *count);

#endif
