/* How a job asks HTCondor for something. */
#include "core/directives.h"

const struct directives condor_directives = {
    "condor",
    .forms = {[RESOURCE_GPUS] = {"request_gpus = ", ""},
              [RESOURCE_CPUS] = {"request_cpus = ", ""},
              [RESOURCE_HOST_GIB] = {"request_memory = ", "GB"},
              [RESOURCE_GPU_MIB] = {"require_gpus = GlobalMemoryMb >= ", ""}},
};
