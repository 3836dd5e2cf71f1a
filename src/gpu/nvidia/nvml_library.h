/* Loads NVML at run time, and says why if that fails. Every function may be missing. */
#ifndef GPUTALLY_GPU_NVIDIA_NVML_LIBRARY_H
#define GPUTALLY_GPU_NVIDIA_NVML_LIBRARY_H

#include "gpu/gpu.h"
#include "gpu/nvidia/nvml_abi.h"

#define NVML_LIBRARY "libnvidia-ml.so.1"

/* Drivers export each list in up to three forms, which differ in the size of an entry. */
struct nvml_list {
    int (*read)(void *device, unsigned *count, void *entries);
    size_t entry_size;
};

struct nvml {
    void *library;
    long release; /* of the driver, as 550; 0 if it is unknown */
    int (*handle)(unsigned index, void **device);
    int (*uuid)(void *device, char *text, unsigned size);
    int (*name)(void *device, char *text, unsigned size);
    int (*minor)(void *device, unsigned *minor);
    int (*pci)(void *device, struct nvml_pci_info *pci);
    int (*power_limit)(void *device, unsigned *milliwatts);
    int (*power)(void *device, unsigned *milliwatts);
    int (*energy)(void *device, unsigned long long *millijoules);
    int (*memory_v1)(void *device, struct nvml_memory_v1 *memory);
    int (*memory_v2)(void *device, struct nvml_memory_v2 *memory);
    int (*rate)(void *device, struct nvml_utilization *rate);
    int (*video_rates[2])(void *device, unsigned *percent, unsigned *period); /* encoder, decoder */
    int (*samples)(void *device, int type, unsigned long long after, int *value_type,
                   unsigned *count, struct nvml_sample *samples);
    int (*rows)(void *device, struct nvml_process_row *rows, unsigned *count,
                unsigned long long after);
    int (*infos)(void *device, struct nvml_process_infos *infos);
    int (*throttle)(void *device, unsigned long long *reasons);
    int (*event_set_create)(void **set);
    int (*register_events)(void *device, unsigned long long types, void *set);
    int (*event_wait)(void *set, struct nvml_event *event, unsigned milliseconds);
    int (*count)(unsigned *devices);
    int (*fields)(void *device, int count, struct nvml_field_value *values);
    int (*mig_mode)(void *device, unsigned *current, unsigned *pending);
    int (*most_instances)(void *device, unsigned *count);
    int (*instance)(void *device, unsigned place, void **instance);
    int (*slice_id)(void *instance, unsigned *id);
    int (*part_id)(void *instance, unsigned *id);
    int (*gpm_support)(void *device, struct nvml_gpm_support *support);
    int (*gpm_allocate)(void **sample);
    int (*gpm_sample)(void *device, void *sample);
    int (*gpm_sample_slice)(void *device, unsigned slice_id, void *sample);
    int (*gpm_metrics)(struct nvml_gpm_request *request);
    int (*accounted_pids)(void *device, unsigned *count, unsigned *pids);
    int (*account)(void *device, unsigned pid, struct nvml_accounting *account);
    struct nvml_list compute, graphics, mps;
};

/* Loads and initializes it. On failure `driver` has the fault. */
void nvml_library_open(struct nvml *nvml, struct gpu_driver *driver);

/* Our own words: the stub's nvmlErrorString returns a whole paragraph. */
const char *nvml_library_error(int code);

/* The GPU is gone until someone mends it. */
static inline bool nvml_library_is_loss(int code)
{
    return code == NV_ERROR_GPU_IS_LOST || code == NV_ERROR_RESET_REQUIRED;
}

/* A call that we may not make is as good as one that does not exist. */
static inline bool nvml_library_is_refusal(int code)
{
    return code == NV_ERROR_NOT_SUPPORTED || code == NV_ERROR_FUNCTION_NOT_FOUND ||
           code == NV_ERROR_NO_PERMISSION;
}

#define NVML(function, ...) ((function) ? (function)(__VA_ARGS__) : NV_ERROR_FUNCTION_NOT_FOUND)

#endif
