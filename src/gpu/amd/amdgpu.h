/* AMD's row of the vendor table. It reads the kernel's files, and opens no device. */
#ifndef GPUTALLY_GPU_AMD_AMDGPU_H
#define GPUTALLY_GPU_AMD_AMDGPU_H

#include "gpu/vendor.h"

extern const struct gpu_vendor amd_vendor;

#endif
