/* Which of the candidates are stopped. Waiters are first given what is free or about to be. Each of
 * the rest then gets the longest idle jobs that together let it start, or none at all. */
#include "core/policy_plan.h"

#define MOST_STOPS    64  /* in one decision */
#define MOST_SERVED   512 /* waiters that they are for */
#define REFUSALS      1024
#define SEVERAL_USERS (-1)

/* What a search depends on. One that has failed would fail again. */
struct need {
    int reach, each, nodes, user;
    int signalled_only;
};

struct stopping {
    struct plan *plan;
    const struct policy_input *in;
    struct room room;
    int *before;   /* the room before any stop */
    int *trial;    /* for each place: its GPUs if `picked` were stopped; -1 outside the reach */
    bool *settled; /* for each waiter: it needs no stop */
    bool *owners;  /* for each user: has a candidate */
    int sole_owner;
    struct candidate **picked;
    int picked_count;
    struct candidate *chosen[MOST_STOPS];
    int chosen_count;
    int served[MOST_SERVED], served_count;
    int64_t allowed; /* by the hourly limit */
    bool limited;
    struct need refusals[REFUSALS];
};

static int by_idleness(const void *a, const void *b)
{
    const struct candidate *x = a, *y = b;

    if (x->signalled != y->signalled)
        return y->signalled - x->signalled;
    if (x->idle.length != y->idle.length)
        return x->idle.length < y->idle.length ? 1 : -1;
    return x->job - y->job;
}

/* Adds the job to the trial, or takes it out. Returns the change in places that have `each`. */
static int try_job(struct stopping *s, const struct candidate *candidate, int sign, int each)
{
    const struct policy_job *job = &s->in->jobs[candidate->job];
    int change = 0;

    for (int i = 0; i < job->share_count; i++) {
        int *gpus = &s->trial[job->shares[i].place];

        if (*gpus < 0)
            continue;
        change -= *gpus >= each;
        *gpus += sign * job->shares[i].gpus;
        change += *gpus >= each;
    }
    s->plan->effort -= job->share_count + 1;
    return change;
}

/* Leaves in `picked` jobs whose end lets the waiter start, of which none could be left out. */
static bool search(struct stopping *s, const struct policy_waiter *waiter, bool signalled_only)
{
    const struct policy_reach *reach = &s->in->reaches[waiter->reach];
    int each = waiter_gpus_per_node(waiter), ready = 0, count = 0;

    memset(s->trial, -1, (size_t)s->in->place_count * sizeof(*s->trial));
    for (int i = 0; i < reach->count; i++)
        ready += (s->trial[reach->places[i]] = s->room.gpus[reach->places[i]]) >= each;
    s->plan->effort -= s->in->place_count;
    ARRAY_FOREACH(candidate, &s->plan->candidates) {
        if (ready >= waiter->nodes || (signalled_only && !candidate->signalled))
            break;
        s->plan->effort--;
        if (candidate->spared == REASON_NONE || s->in->jobs[candidate->job].user == waiter->user)
            continue;
        ready += try_job(s, candidate, 1, each);
        s->picked[count++] = candidate;
    }
    if (ready < waiter->nodes)
        return false;
    for (int i = count; i-- > 0;) {
        ready += try_job(s, s->picked[i], -1, each);
        if (ready < waiter->nodes)
            ready += try_job(s, s->picked[i], 1, each);
        else
            s->picked[i] = NULL;
    }
    s->picked_count = 0;
    for (int i = 0; i < count; i++)
        if (s->picked[i])
            s->picked[s->picked_count++] = s->picked[i];
    return true;
}

/* All that were picked, or none: some of them would free GPUs to no purpose. */
static bool choose(struct stopping *s, int waiter)
{
    int cost = 0;

    for (int i = 0; i < s->picked_count; i++)
        cost += !s->picked[i]->signalled;
    if (cost > s->allowed) {
        for (int i = 0; i < s->picked_count; i++)
            s->picked[i]->spared = REASON_HOURLY_LIMIT;
        s->limited = true;
        return false;
    }
    if (s->picked_count > MOST_STOPS - s->chosen_count)
        return false;
    s->allowed -= cost;
    for (int i = 0; i < s->picked_count; i++) {
        s->picked[i]->spared = REASON_NONE;
        s->picked[i]->waiter = waiter;
        s->chosen[s->chosen_count++] = s->picked[i];
        add_shares(s->room.gpus, &s->in->jobs[s->picked[i]->job]);
    }
    room_grew(&s->room);
    return true;
}

static bool is_recent(const struct stopping *s, usec_t at)
{
    return at && s->in->now - at < policy_serving_time(s->plan->settings);
}

/* A waiter that did not start on one stop may lack something that we cannot see. A signal often
 * ends a job too, so after one it can have only the jobs that have had theirs. */
static void serve(struct stopping *s, int index)
{
    const struct policy_waiter *waiter = &s->in->waiters[index];
    struct need need = {waiter->reach, waiter_gpus_per_node(waiter), waiter->nodes,
                        s->owners[waiter->user] ? waiter->user : SEVERAL_USERS,
                        is_recent(s, waiter->signalled_at)};
    unsigned hash = (unsigned)need.reach * 7919u + (unsigned)need.each * 131u +
                    (unsigned)need.nodes * 17u + (unsigned)need.user * 40503u;
    struct need *refusal = &s->refusals[hash % REFUSALS];

    if (is_recent(s, waiter->served_at) || memcmp(refusal, &need, sizeof(need)) == 0)
        return;
    if (!search(s, waiter, need.signalled_only) || !choose(s, index)) {
        *refusal = need;
        return;
    }
    room_take(&s->room, waiter);
    s->served[s->served_count++] = index;
}

static bool serves_all_without(struct stopping *s, const struct candidate *left_out)
{
    memcpy(s->room.gpus, s->before, (size_t)s->in->place_count * sizeof(*s->before));
    for (int i = 0; i < s->chosen_count; i++)
        if (s->chosen[i] != left_out && s->chosen[i]->spared == REASON_NONE)
            add_shares(s->room.gpus, &s->in->jobs[s->chosen[i]->job]);
    room_grew(&s->room);
    for (int i = 0; i < s->served_count; i++)
        if (!room_take(&s->room, &s->in->waiters[s->served[i]]))
            return false;
    return true;
}

static void plan_for_waiters(struct stopping *s)
{
    const struct policy_input *in = s->in;

    for (int i = 0; i < in->waiter_count; i++)
        s->settled[i] = in->waiters[i].held || s->plan->held[i] ||
                        in->waiters[i].user == s->sole_owner ||
                        room_take(&s->room, &in->waiters[i]);
    memcpy(s->before, s->room.gpus, (size_t)in->place_count * sizeof(*s->before));
    for (int i = 0; i < in->waiter_count && s->served_count < MOST_SERVED && s->plan->effort > 0;
         i++)
        if (!s->settled[i])
            serve(s, i);

    /* A large job, stopped for a later waiter, may make room for the earlier ones as well. */
    s->plan->effort = FOREVER;
    for (int i = s->chosen_count; i-- > 0;)
        if (serves_all_without(s, s->chosen[i]))
            s->chosen[i]->spared = REASON_NOT_NEEDED;
}

static bool prepare(struct stopping *s)
{
    struct plan *plan = s->plan;
    const struct policy_input *in = s->in;
    int64_t limit = plan->settings->max_stops_per_hour;

    s->before = plan_allocate(plan, in->place_count, sizeof(*s->before));
    s->trial = plan_allocate(plan, in->place_count, sizeof(*s->trial));
    s->settled = plan_allocate(plan, in->waiter_count, sizeof(*s->settled));
    s->owners = plan_allocate(plan, in->users, sizeof(*s->owners));
    s->picked = plan_allocate(plan, (int)plan->candidates.count, sizeof(void *));
    if (!room_create(&s->room, plan) || plan->failed)
        return false;
    s->allowed = limit ? max64(limit - in->stops_in_last_hour, 0) : INT32_MAX;
    s->sole_owner = in->jobs[plan->candidates.at[0].job].user;
    ARRAY_FOREACH(candidate, &plan->candidates) {
        s->owners[in->jobs[candidate->job].user] = true;
        if (in->jobs[candidate->job].user != s->sole_owner)
            s->sole_owner = SEVERAL_USERS;
    }
    room_fill(&s->room, true);
    return true;
}

static void act_on(struct plan *plan, const struct candidate *candidate)
{
    struct policy_action action = {
        POLICY_STOP, REASON_NONE, candidate->job, candidate->waiter, candidate->idle, 0, 0};
    const struct policy_job *job = &plan->in->jobs[candidate->job];
    usec_t grace = policy_settings_of(plan->in, job)->checkpoint_grace;

    if (plan->settings->checkpoint_signal && !candidate->signalled)
        action.verb = POLICY_SIGNAL;
    if (!candidate->signalled || plan->in->now - job->past.signalled_at >= grace)
        plan_add(plan, action);
}

/* Jobs do not all come back to life in the same minute, so the brake stays on for a while. */
static bool in_outage(const struct plan *plan)
{
    usec_t notice = 0;

    ARRAY_FOREACH(candidate, &plan->candidates) {
        const struct policy_settings *settings =
            policy_settings_of(plan->in, &plan->in->jobs[candidate->job]);

        notice = max64(notice, settings->idle_stop - settings->idle_warn);
    }
    return plan->out->outage_jobs > 0 ||
           (plan->in->outage_at && plan->in->now - plan->in->outage_at < notice);
}

void plan_stops(struct plan *plan)
{
    struct stopping s = {.plan = plan, .in = plan->in};
    bool outage = in_outage(plan);

    if (plan->candidates.count == 0)
        return;
    qsort(plan->candidates.at, plan->candidates.count, sizeof(struct candidate), by_idleness);
    if (!outage && prepare(&s))
        plan_for_waiters(&s);
    ARRAY_FOREACH(candidate, &plan->candidates) {
        if (candidate->spared == REASON_NONE)
            act_on(plan, candidate);
        else
            plan_spare(plan, candidate->job, candidate->idle,
                       outage                        ? REASON_OUTAGE
                       : s.limited && s.allowed == 0 ? REASON_HOURLY_LIMIT
                                                     : candidate->spared);
    }
    free(s.before);
    free(s.trial);
    free(s.settled);
    free(s.owners);
    free((void *)s.picked);
    room_destroy(&s.room);
}
