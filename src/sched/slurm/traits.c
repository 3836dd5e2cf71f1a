/* How the engine treats Slurm's jobs. */
#include "engine/traits.h"

const struct scheduler_traits slurm_traits = {
    "slurm",
    .assigns_gpus = "Slurm assigns this node's GPUs, so there are no leases here; use "
                    "`srun --gpus=N COMMAND`, or `salloc --gpus=N`",
    .sends_events = true,
    .names_processes = true,
    .can_be_asked = true,
    .counts_instances = true,
};
