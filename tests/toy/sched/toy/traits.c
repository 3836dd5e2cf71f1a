/* How the daemon treats the toy's jobs. */
#include "node/plugins.h"

const struct scheduler_traits toy_traits = {"toy", .names_processes = true};
const struct node_plugin toy_node = {0};
