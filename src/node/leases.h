/* The routes of leases. */
#ifndef GPUTALLY_NODE_LEASES_H
#define GPUTALLY_NODE_LEASES_H

#include "node/node.h"

/* Each of these answers its request, now or later. */
server_handler leases_route_order, leases_route_release, leases_route_extend, leases_route_list;
/* Passes on the engine's answers. */
void leases_send_answers(struct node *node);
/* As /api/v1/leases. A device that was last listed before `fresh_since` is not free. */
json_t *leases_json(struct engine *engine, usec_t fresh_since);

#endif
