/* Dropping what is old, and forgetting a user. */
#ifndef GPUTALLY_NODE_RETENTION_H
#define GPUTALLY_NODE_RETENTION_H

#include "node/node.h"

/* For policy's journal, which can be busy, to forget a user. */
#define FORGET_WAIT (25 * SECOND)

struct retention {
    usec_t next_pruning;
    usec_t skew;  /* the ledger's, at the last pruning */
    bool crowded; /* the ledger has outgrown its share of a tmpfs, and that has been logged */
};

/* Drops old rows, if that is due. A hub has all that was booked before `held_until`. */
void retention_run(struct node *node, struct retention *retention, usec_t held_until);
/* Returns the number of jobs. The caller has a child do the same in policy's journal. */
int forget_in_ledger(struct node *node, const struct forgetting *order, struct error *err);
server_handler forget_route;
void forget_stop(void);

#endif
