/* NVIDIA's row of the vendor table. */
#ifndef GPUTALLY_GPU_NVIDIA_NVML_H
#define GPUTALLY_GPU_NVIDIA_NVML_H

#include "gpu/vendor.h"

extern const struct gpu_vendor nvidia_vendor;

#endif
