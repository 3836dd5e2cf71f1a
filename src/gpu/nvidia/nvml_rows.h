/* Each process's share of a GPU's time, from whichever of NVML's two calls gives it. */
#ifndef GPUTALLY_GPU_NVIDIA_NVML_ROWS_H
#define GPUTALLY_GPU_NVIDIA_NVML_ROWS_H

#include "gpu/nvidia/nvml_library.h"

/* As GPU_ROWS. */
int nvml_rows_read(const struct nvml *nvml, void *device, int64_t after, struct gpu_row *rows,
                   size_t *count);

#endif
