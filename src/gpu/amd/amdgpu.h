/* AMD's row of the vendor table. It reads the kernel's files, and opens no device. */
#ifndef GPUTALLY_GPU_AMD_AMDGPU_H
#define GPUTALLY_GPU_AMD_AMDGPU_H

#include "gpu/gpu.h"

enum gpu_result amdgpu_call(const struct gpu_request *request, union gpu_answer *answer,
                            size_t *size);

#endif
