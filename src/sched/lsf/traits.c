/* How the daemon treats the jobs of OpenLava and LSF. */
#include "node/plugins.h"

const struct scheduler_traits lsf_traits = {"lsf", .ids_forgeable = true};

const struct node_plugin lsf_node = {0};
