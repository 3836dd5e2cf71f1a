/* How a job asks PBS for something. */
#include "core/directives.h"

const struct directives pbs_directives = {
    "pbs",
    .forms = {[RESOURCE_GPUS] = {"ngpus=", ""},
              [RESOURCE_CPUS] = {"ncpus=", ""},
              [RESOURCE_HOST_GIB] = {"mem=", "gb"}},
};
