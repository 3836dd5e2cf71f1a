/* The routes of leases. */
#ifndef GPUTALLY_NODE_LEASES_H
#define GPUTALLY_NODE_LEASES_H

#include "node/node.h"

/* Each of these answers its request, now or later. */
void leases_route_order(struct node *node, struct request *request);
void leases_route_release(struct node *node, struct request *request);
void leases_route_extend(struct node *node, struct request *request);
void leases_route_list(struct node *node, struct request *request);
/* Passes on the engine's answers. */
void leases_send_answers(struct node *node);
/* As /api/v1/leases. A device that was last listed before `fresh_since` is not free. */
json_t *leases_json(struct engine *engine, usec_t fresh_since);

#endif
