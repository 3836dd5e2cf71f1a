/* A scheduler that backfills keeps nodes for the jobs at the head of its queue. A job further down
 * starts on one of those only if it ends before they could use it. */
#include "core/policy_space.h"

void claims_clear(struct space *space)
{
    for (struct space_node *node = space->nodes; node < space->nodes + space->node_count; node++) {
        node->firm = node->held = FOREVER;
        node->own[0] = node->own[1] = (struct claim){CLAIM_FIRM, FOREVER};
    }
    memset(space->claimed, 0, (size_t)space->plan->in->reach_count * sizeof(*space->claimed));
    memset(space->claims, 0, (size_t)space->plan->in->users * sizeof(*space->claims));
    space->claimants = space->most_own = 0;
    space->tier = INT32_MAX;
}

/* Nothing puts a job behind one of a lower tier. */
void claims_turn(struct space *space, const struct policy_waiter *waiter)
{
    if (waiter->demand.tier >= space->tier)
        return;
    space->tier = waiter->demand.tier;
    for (struct space_node *node = space->nodes; node < space->nodes + space->node_count; node++)
        node->firm = min64(node->firm, min64(node->held, node->own[0].from));
    space->plan->effort -= space->node_count;
}

void claims_count(struct space *space, int user)
{
    if (user >= 0 && ++space->claims[user] > space->most_own)
        space->most_own++;
    else if (user != CLAIM_HELD)
        space->claimants++;
}

bool claims_shut(const struct space *space, int reach)
{
    return space->claimed[reach] && space->claimants >= space->plan->in->backfill.depth;
}

static void note(struct space_node *node, struct claim claim)
{
    struct claim *own = node->own;

    if (claim.user == CLAIM_FIRM) {
        node->firm = min64(node->firm, claim.from);
    } else if (claim.user == CLAIM_HELD) {
        node->held = min64(node->held, claim.from);
    } else if (claim.from < own[0].from) {
        own[1] = own[0].user == claim.user ? own[1] : own[0];
        own[0] = claim;
    } else if (claim.user != own[0].user && claim.from < own[1].from) {
        own[1] = claim;
    }
}

static usec_t next_end(const struct policy_input *in, int node)
{
    return in->nodes ? in->nodes[node].next_end : in->now;
}

/* The plan is not known, so each claim is from the earliest time that it could be. A job that no
 * stop makes room for on a node must wait there until some job reaches its time limit. */
void claims_add(struct space *space, const struct policy_waiter *waiter, int user, bool rival)
{
    const struct policy_input *in = space->plan->in;
    usec_t first_end = FOREVER;
    bool all = true;

    space_begin(space, waiter, OUTLOOK_HOPEFUL);
    for (int i = 0; i < space->tried_count; i++)
        first_end = min64(first_end, next_end(in, space->tried[i]));
    for (int i = 0; i < space->tried_count; i++) {
        struct space_node *node = &space->nodes[space->tried[i]];
        struct claim claim = {user, next_end(in, space->tried[i])};
        struct resources most = node->tried;

        for (int r = 0; r < RESOURCES; r++)
            most.of[r] += node->idle.of[r];
        if (waiter->gpus == 0)
            most.of[RESOURCE_GPUS] = 1;
        if (space_units(space, space->tried[i], &most) > 0)
            claim.from = rival ? in->now : waiter->nodes > 1 ? first_end : claim.from;
        note(node, claim);
        all &= min64(node->firm, node->own[1].from) < FOREVER;
    }
    space->claimed[waiter->reach] = all;
}
