/* Work on the encoder, the decoder, and the JPEG and optical flow engines. */
#ifndef GPUTALLY_GPU_NVIDIA_NVML_VIDEO_H
#define GPUTALLY_GPU_NVIDIA_NVML_VIDEO_H

#include "gpu/nvidia/nvml_rows.h"

/* Zeroed at first. */
struct nvml_video {
    bool absent[NV_VIDEO_ENGINES]; /* its ring has been refused */
};

/* As GPU_VIDEO. */
int nvml_video_read(const struct nvml *nvml, void *device, struct nvml_video *video, int64_t after,
                    struct gpu_row *rows, size_t *count);
/* The same from one reading of the present moment, for a GPU whose rings are of no use. */
int nvml_video_read_rates(const struct nvml *nvml, void *device, struct gpu_row *rows,
                          size_t *count);

#endif
