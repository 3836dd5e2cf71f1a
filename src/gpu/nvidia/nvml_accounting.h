/* GPU_ACCOUNTS in terms of NVML's accounting mode, which only the site turns on. */
#ifndef GPUTALLY_GPU_NVIDIA_NVML_ACCOUNTING_H
#define GPUTALLY_GPU_NVIDIA_NVML_ACCOUNTING_H

#include "gpu/nvidia/nvml_library.h"

/* Of one GPU. Begin with it zeroed. */
struct nvml_accounts {
    ARRAY(unsigned) closed; /* PIDs whose last record has been given out, in order */
};

/* Returns an NVML result. */
int nvml_accounting_read(const struct nvml *nvml, void *device, struct nvml_accounts *known,
                         struct gpu_account *accounts, size_t *count);

#endif
