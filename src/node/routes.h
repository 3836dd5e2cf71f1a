/* Which request goes where. */
#ifndef GPUTALLY_NODE_ROUTES_H
#define GPUTALLY_NODE_ROUTES_H

#include "node/node.h"

/* `arg` is the node. */
void routes_handle(struct request *request, void *arg);

#endif
