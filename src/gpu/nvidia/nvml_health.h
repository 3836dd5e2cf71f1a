/* GPU_HEALTH and GPU_CHANGED in terms of NVML. */
#ifndef GPUTALLY_GPU_NVIDIA_NVML_HEALTH_H
#define GPUTALLY_GPU_NVIDIA_NVML_HEALTH_H

#include "gpu/nvidia/nvml_library.h"

/* Returns an NVML result. */
int nvml_health_read(const struct nvml *nvml, void *device, struct gpu_vitals *vitals);

/* Remembers what there was when the library started. */
void nvml_health_note_devices(int devices);
bool nvml_health_devices_changed(const struct nvml *nvml);

#endif
