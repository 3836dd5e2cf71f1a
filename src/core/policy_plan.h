/* A decision in the making. Private to the policy engine. */
#ifndef GPUTALLY_CORE_POLICY_PLAN_H
#define GPUTALLY_CORE_POLICY_PLAN_H

#include "core/policy.h"

/* A job that could be stopped now, if anyone needed its GPUs. */
struct candidate {
    int job;
    struct policy_spell idle;
    bool signalled;
    enum policy_reason spared; /* REASON_NONE once it is chosen */
    int waiter;                /* and for whom */
};

struct plan {
    const struct policy_input *in;
    const struct policy_settings *settings;
    struct policy_decision *out;
    ARRAY(struct candidate) candidates;
    bool *held;     /* for each waiter: whether this decision leaves it held */
    int64_t effort; /* steps of searching that are left; without them nothing more is stopped */
    bool failed;    /* memory ran out */
};

void plan_add(struct plan *plan, struct policy_action action);
/* Zeroed, and to be freed; or NULL, which fails the plan. */
void *plan_allocate(struct plan *plan, int count, size_t size);

/* Warns and advises, and finds the candidates. */
void plan_idle(struct plan *plan);
void plan_cap(struct plan *plan);
void plan_stops(struct plan *plan);
/* Says why a job past its deadline runs on, unless that has been said. */
void plan_spare(struct plan *plan, int job, struct policy_spell idle, enum policy_reason reason);

/* ---- policy_waste.c. A spell that a job does not have is zeroed. ---- */

/* What counts as idleness under stop_below, and under stop_stalled. */
struct policy_spell waste_low_use(const struct policy_settings *settings,
                                  const struct policy_job *job);
struct policy_spell waste_stall(const struct policy_settings *settings,
                                const struct policy_job *job);
/* Whether it was warned of low use, and has since done enough for that warning to lapse. */
bool waste_has_worked(const struct policy_settings *settings, const struct policy_job *job);
/* Whether its mean is still low only because its work began a short time ago. */
bool waste_may_be_resuming(const struct policy_settings *settings, const struct policy_job *job,
                           struct policy_spell idle);
/* What its owner is to be advised of, for the reason in `cause`. */
struct policy_spell waste_to_tell(const struct policy_settings *settings,
                                  const struct policy_job *job);

/* GPUs to be shared out among waiters. */
struct room {
    struct plan *plan;
    int *gpus; /* in each place */
    int *most; /* for each reach: none of its places has more */
};

/* It is empty. After adding to `gpus`, call room_grew(). */
bool room_create(struct room *room, struct plan *plan);
void room_destroy(struct room *room);
void room_grew(struct room *room);
/* With the GPUs that are free, and those of jobs that are ending. */
void room_fill(struct room *room);
bool room_fits(struct room *room, const struct policy_waiter *waiter);
/* Takes the waiter's GPUs out, if they are there. */
bool room_take(struct room *room, const struct policy_waiter *waiter);

static inline void add_shares(int *gpus, const struct policy_job *job)
{
    for (int i = 0; i < job->share_count; i++)
        gpus[job->shares[i].place] += job->shares[i].gpus;
}

static inline int waiter_gpus_per_node(const struct policy_waiter *waiter)
{
    return (waiter->gpus + waiter->nodes - 1) / waiter->nodes;
}

#endif
