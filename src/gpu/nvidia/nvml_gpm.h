/* GPU_ACTIVITY in terms of GPM, the counters of Hopper and later. Calls return an NVML result. */
#ifndef GPUTALLY_GPU_NVIDIA_NVML_GPM_H
#define GPUTALLY_GPU_NVIDIA_NVML_GPM_H

#include "gpu/nvidia/nvml_library.h"

/* Of one GPU or instance. Begin with it zeroed. */
struct nvml_gpm {
    void *last, *next; /* samples */
    usec_t last_at;    /* on the boot clock; 0 if there is no last sample */
    bool asked, supported;
};

/* Asks the driver only until it has said. */
bool nvml_gpm_is_supported(const struct nvml *nvml, void *device, struct nvml_gpm *gpm);

/* `slice_id` is NV_NO_INSTANCE for the whole GPU. */
int nvml_gpm_read(const struct nvml *nvml, void *device, unsigned slice_id, struct nvml_gpm *gpm,
                  struct gpu_activity *activity);

#endif
