/* Processes that use a device through its DRM node: Vulkan, OpenGL and video. They are found in
 * /proc, and their descriptors' fdinfo gives their memory and their time on each engine. */
#ifndef GPUTALLY_GPU_AMD_AMDGPU_CLIENTS_H
#define GPUTALLY_GPU_AMD_AMDGPU_CLIENTS_H

#include "gpu/amd/amdgpu_sysfs.h"

/* Looks for new clients, and lists the device's. Returns their number. */
size_t amdgpu_clients_list(const struct amdgpu_device *device,
                           struct gpu_process found[GPU_MAX_ITEMS]);

/* Notes the known clients' counters, as a point from which a later window may begin. */
void amdgpu_clients_mark(const struct amdgpu_device *device);

/* Each process's share of the time between the last mark at or before `after` and the latest, on
 * the shaders or on the video engines. */
size_t amdgpu_clients_rows(const struct amdgpu_device *device, usec_t after, bool video,
                           struct gpu_row rows[GPU_MAX_ITEMS]);

#endif
