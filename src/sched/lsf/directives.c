/* How a job asks OpenLava or LSF for something. */
#include "core/directives.h"

const struct directives lsf_directives = {
    "lsf",
    .forms = {[RESOURCE_CPUS] = {"-n ", ""}},
};
