/* GPU_DESCRIBE and GPU_SENSORS in terms of NVML. */
#ifndef GPUTALLY_GPU_NVIDIA_NVML_INVENTORY_H
#define GPUTALLY_GPU_NVIDIA_NVML_INVENTORY_H

#include "gpu/nvidia/nvml_library.h"

/* Returns an NVML result, and sets *size to that of the answer. */
int nvml_inventory_call(const struct nvml *nvml, void *device, const struct gpu_request *request,
                        union gpu_answer *answer, size_t *size);

#endif
