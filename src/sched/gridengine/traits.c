/* How the daemon treats Grid Engine's jobs. Its prolog is root's, and a job that took its own
 * lease could ask for more than it was given. */
#include "node/plugins.h"

const struct scheduler_traits gridengine_traits = {
    "gridengine", .leases_by_hook = "a Grid Engine job gets its GPUs from `qsub -l gpu=N`"};

const struct node_plugin gridengine_node = {0};
