/* A GPU's ring of samples: the driver's own where that works, and else one of spot readings. */
#ifndef GPUTALLY_GPU_NVIDIA_NVML_RING_H
#define GPUTALLY_GPU_NVIDIA_NVML_RING_H

#include "gpu/gauge.h"
#include "gpu/nvidia/nvml_gpm.h"

/* Zeroed, it has seen nothing. */
struct nvml_ring {
    const struct nvml *nvml;
    void *device;
    struct gauge gauge;
    int64_t newest;  /* stamp of the driver's ring */
    usec_t moved_at; /* when that was first seen */
    bool failing;    /* the last call for it ended in an error */
    bool spot;       /* the gauge stands in for it, until it moves again */
};

/* As GPU_SAMPLES. A ring that is refused stays so where the counters can stand in for it. One that
 * an earlier process has `distrusted` is not believed until it is seen to move. */
int nvml_ring_read(const struct nvml *nvml, void *device, struct nvml_ring *ring,
                   struct nvml_gpm *gpm, bool distrusted, struct ring_sample *samples,
                   size_t *count);

/* As GPU_RATE. */
int nvml_ring_rate(const struct nvml *nvml, void *device, int64_t *percent);

#endif
