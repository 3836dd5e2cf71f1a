/* amdgpu's gauge of busy time. */
#ifndef GPUTALLY_GPU_AMD_AMDGPU_GAUGE_H
#define GPUTALLY_GPU_AMD_AMDGPU_GAUGE_H

#include "gpu/amd/amdgpu_sysfs.h"
#include "gpu/gauge.h"

struct amdgpu_gauge {
    struct gauge polled; /* its lock covers the other two */
    const struct amdgpu_device *device;
    struct amdgpu_dial dial;
};

/* For each device, before any is drained. */
void amdgpu_gauge_init(struct amdgpu_gauge *gauge, const struct amdgpu_device *device);

/* Percent busy just now; or UNKNOWN, with errno set. */
int64_t amdgpu_gauge_read(const struct amdgpu_device *device);

/* As gauge_drain(). A failure is an errno. */
int amdgpu_gauge_drain(struct amdgpu_gauge *gauge, struct ring_sample samples[GAUGE_SAMPLES],
                       size_t *count);

#endif
