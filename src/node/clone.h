/* Noticing that the ledger came with a copy of another machine's disk. A node that has another name
 * than its ledger has been renamed if it still has one of the ledger's GPUs, and is a clone if it
 * has only others. */
#ifndef GPUTALLY_NODE_CLONE_H
#define GPUTALLY_NODE_CLONE_H

#include "node/node.h"

/* Once the ledger is loaded. If it is in doubt, the books wait longer for the driver. */
void clone_suspect(struct node *node);
/* Before the books open. Returns true if they have been set aside, and new ones loaded. */
bool clone_check(struct node *node);

#endif
