/* Dropping what is old. */
#ifndef GPUTALLY_NODE_RETENTION_H
#define GPUTALLY_NODE_RETENTION_H

#include "node/node.h"

struct retention {
    usec_t next_pruning;
    usec_t skew;  /* the ledger's, at the last pruning */
    bool crowded; /* the ledger has outgrown its share of a tmpfs, and that has been logged */
};

/* Drops old rows, if that is due. A hub has all that was booked before `held_until`. */
void retention_run(struct node *node, struct retention *retention, usec_t held_until);

#endif
