/* Which request goes where. */
#ifndef GPUTALLY_NODE_ROUTES_H
#define GPUTALLY_NODE_ROUTES_H

#include "node/node.h"

/* Fills in node->api, and adds the routes to node->router. */
int routes_start(struct node *node);
/* `arg` is the node. */
void routes_handle(struct request *request, void *arg);

#endif
