/* The MIG instances of one GPU. `instance` is 1 + a place, as in a request. Calls return an NVML
 * result. */
#ifndef GPUTALLY_GPU_NVIDIA_NVML_MIG_H
#define GPUTALLY_GPU_NVIDIA_NVML_MIG_H

#include "gpu/nvidia/nvml_gpm.h"

/* Begin with it zeroed. */
struct nvml_mig {
    struct nvml_mig_place *places; /* GPU_MAX_INSTANCES of them, once the GPU has had any */
};

int nvml_mig_list(const struct nvml *nvml, void *device, struct nvml_mig *mig,
                  struct gpu_instance *instances, size_t *count);

/* NULL unless the last listing had it. */
void *nvml_mig_handle(const struct nvml_mig *mig, int64_t instance);

/* Fails if the handle has come to mean another instance. 0 stands for the GPU, and never fails. */
int nvml_mig_check(const struct nvml *nvml, const struct nvml_mig *mig, int64_t instance);

int nvml_mig_activity(const struct nvml *nvml, void *device, struct nvml_mig *mig, int64_t instance,
                      struct gpu_activity *activity);

#endif
