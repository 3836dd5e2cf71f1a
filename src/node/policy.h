/* Policy for the node's own leases and outsiders. Each round runs in a child, which has the
 * daemon's state as it was at the fork. */
#ifndef GPUTALLY_NODE_POLICY_H
#define GPUTALLY_NODE_POLICY_H

#include "node/node.h"

int policy_create(struct node *node);
void policy_destroy(struct node *node);
void policy_reload(struct node *node);
/* Keeps the rounds going for a while, since the journal has work for them. `arg` is the node. */
void policy_wake(void *arg);

/* What only the daemon can do. The child asks on its descriptor 0, and waits for an int. */
struct round_request {
    enum {
        ROUND_HOLD,
        ROUND_RELEASE,
        ROUND_STOPPING, /* so that the job's own report can say so */
        ROUND_NOT_STOPPED,
        ROUND_END,
    } kind;
    struct proc_id asker; /* of the ticket */
    int64_t job;
};

/* What the child runs. */
void policy_run_round(struct node *node);

#endif
