/* ROCm's processes. They submit work without the kernel, so it knows only their memory and queues.
 */
#ifndef GPUTALLY_GPU_AMD_AMDGPU_KFD_H
#define GPUTALLY_GPU_AMD_AMDGPU_KFD_H

#include "gpu/amd/amdgpu_sysfs.h"

/* Those that have memory or a queue on the device. Returns their number, or -1 with errno set. */
int amdgpu_kfd_list(const struct amdgpu_device *device, struct gpu_process found[GPU_MAX_ITEMS]);

/* Whether the process has opened /dev/kfd, for any device or none. */
bool amdgpu_kfd_knows(pid_t pid);

#endif
