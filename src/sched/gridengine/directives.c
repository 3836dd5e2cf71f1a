/* How a job asks Grid Engine for something. */
#include "core/directives.h"

const struct directives gridengine_directives = {
    "gridengine",
    .forms = {[RESOURCE_GPUS] = {"-l gpu=", ""}},
};
