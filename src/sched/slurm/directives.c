/* How a job asks Slurm for something. */
#include "core/directives.h"

const struct directives slurm_directives = {
    "slurm",
    .forms = {[RESOURCE_GPUS] = {"--gres=gpu:", ""},
              [RESOURCE_CPUS] = {"--cpus-per-task=", ""},
              [RESOURCE_HOST_GIB] = {"--mem=", "G"}},
    .gpu_type = "`sinfo -o %G` lists the names for `--gres=gpu:NAME:1`.",
    .whole_nodes = "--exclusive",
};
