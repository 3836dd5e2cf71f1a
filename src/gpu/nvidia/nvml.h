/* NVIDIA's row of the vendor table. */
#ifndef GPUTALLY_GPU_NVIDIA_NVML_H
#define GPUTALLY_GPU_NVIDIA_NVML_H

#include "gpu/gpu.h"

enum gpu_result nvml_call(const struct gpu_request *request, union gpu_answer *answer,
                          size_t *size);

#endif
