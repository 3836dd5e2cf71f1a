/* How a job asks the toy scheduler for something. */
#include "core/directives.h"

const struct directives toy_directives = {
    "toy",
    .forms = {[RESOURCE_GPUS] = {"--toys ", ""}},
};
