/* Users' names, and who may speak for a scheduler. */
#ifndef GPUTALLY_NODE_NAMES_H
#define GPUTALLY_NODE_NAMES_H

#include "node/node.h"

int names_create(struct node *node);
void names_destroy(struct node *node);
/* Starts whatever question to the name service is due. */
void names_run(struct node *node);
/* scheduler_users has changed. */
void names_forget_schedulers(struct node *node);
struct caller names_caller(struct node *node, struct request *request);

#endif
