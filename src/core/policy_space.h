/* The nodes' free GPUs, cores and memory, and whether a waiter would start on them. Private to the
 * policy engine. */
#ifndef GPUTALLY_CORE_POLICY_SPACE_H
#define GPUTALLY_CORE_POLICY_SPACE_H

#include "core/policy_plan.h"

#define SPACE_MOST_UNITS 64 /* on one node */
#define CLAIM_FIRM       (-1)
#define CLAIM_HELD       (-2)

/* Which way doubt falls. */
enum outlook {
    OUTLOOK_HOPEFUL, /* it may start without any stop */
    OUTLOOK_SURE,    /* it would start */
    OUTLOOK_REVIEW,  /* the same, after the turn of those who are behind it */
};

/* A job that is ahead in the queue may be promised a node from that time. */
struct claim {
    int user;
    usec_t from;
};

struct space_node {
    struct resources free;
    struct resources idle; /* what all the candidates have here */
    bool unsure, freed;
    usec_t firm, held;   /* the earliest claims that stand, and that our holds set aside */
    struct claim own[2]; /* and those of two users, which a stop of that user's job sets aside */

    /* In the trial, if `trial` is its number. */
    int trial, units;
    struct resources tried;
    bool closed;
    int opener, openers; /* the user who must have a job stopped here, or -1; and how many are */
};

struct space {
    struct plan *plan;
    int *gpus; /* in each place */
    struct space_node *nodes;
    int node_count;
    int *most; /* for each reach: none of its nodes has more GPUs */
    /* For each reach: whoever's job were stopped, each of its nodes would still have a claim. */
    bool *claimed;
    int *claims;   /* for each user, of those that a stop sets aside */
    int most_own;  /* the largest of those */
    int claimants; /* that are left at least, whoever's job is stopped */
    int tier;      /* of the last claimant */

    /* The trial: one waiter, and the jobs that might be stopped for it. A unit is the smallest part
     * of it that a node can have. */
    const struct policy_waiter *waiter;
    int trial, *in_trial; /* for each place: the last trial that had it within reach */
    int *tried, tried_count;
    int step, units, most_units;
    int counts[SPACE_MOST_UNITS + 1]; /* of nodes, by the units that they have room for */
};

/* With what is free, and what jobs that are ending or stopped will free. */
bool space_create(struct space *space, struct plan *plan);
void space_destroy(struct space *space);
/* Between two that were made for the same plan. Claims stay as they are. */
void space_copy(struct space *to, const struct space *from);
/* Frees what the job has. */
void space_add(struct space *space, const struct policy_job *job);

void space_begin(struct space *space, const struct policy_waiter *waiter, enum outlook outlook);
/* Puts the end of a job into the trial, or with a `sign` of -1 takes it out again. */
void space_try(struct space *space, const struct policy_job *job, int sign);
/* The waiter is not to use that job's nodes. */
void space_close(struct space *space, const struct policy_job *job);
/* With `anyhow`, on any number of nodes if it could be spread at all. */
bool space_fits(const struct space *space, bool anyhow);
/* Whether it would fit without the GPUs of that job, which is in the trial. */
bool space_fits_without_gpus(struct space *space, const struct policy_job *job, bool anyhow);
/* Ends a trial that fits: takes out what the waiter would have. Its jobs have been added. */
void space_occupy(struct space *space);
/* How many units of the trial's waiter fit in `free` on that node. */
int space_units(const struct space *space, int node, const struct resources *free);
/* A whole trial with no stops. */
bool space_take(struct space *space, const struct policy_waiter *waiter, enum outlook outlook);

/* ---- policy_claims.c: the nodes that are kept for jobs further up the queue ---- */

/* Comes before the first trial. */
void claims_clear(struct space *space);
/* Comes before anything else is done for each waiter, in their order. */
void claims_turn(struct space *space, const struct policy_waiter *waiter);
/* Counts a waiter that goes on waiting, toward the depth of backfill. */
void claims_count(struct space *space, int user);
/* Whether no stop could help a job of that reach, since backfill would not come to it. */
bool claims_shut(const struct space *space, int reach);
/* The waiter goes on waiting. `user` is its own if a stop of that user's job would put it behind,
 * and else CLAIM_FIRM or CLAIM_HELD. `rival` if it is no help should it take what a stop frees. */
void claims_add(struct space *space, const struct policy_waiter *waiter, int user, bool rival);

#endif
