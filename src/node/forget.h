/* Forgetting users: an admin's orders and the hub's, and carrying them out again as needed. */
#ifndef GPUTALLY_NODE_FORGET_H
#define GPUTALLY_NODE_FORGET_H

#include "node/node.h"
#include "store/orders.h"

int forget_create(struct node *node, struct error *err);
void forget_destroy(struct node *node);

/* Takes an order, which may be a known one, for forget_run(). */
int forget_take(struct node *node, const struct forgetting *order, struct error *err);
/* Carries out what is yet to be done, if anything is. What fails is logged, and tried again. */
void forget_run(struct node *node);

server_handler forget_route;

#endif
