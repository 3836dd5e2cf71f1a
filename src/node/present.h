/* The node as a cluster of one, for the answers that it shares with the hub. */
#ifndef GPUTALLY_NODE_PRESENT_H
#define GPUTALLY_NODE_PRESENT_H

#include "node/node.h"

int present_create(struct node *node);
/* The devices' running totals, for counters_take() here or on the hub. */
json_t *present_totals(struct node *node);
void present_metrics(struct node *node, struct request *request);
void present_status(struct node *node, struct request *request);
void present_summary(struct node *node, struct request *request);
void present_queue(struct node *node, struct request *request);

#endif
