/* Which of the candidates are stopped. Waiters are first given what is free or about to be. Each of
 * the rest then gets the longest idle jobs that together let it start, or none at all. */
#include "core/policy_space.h"

#define MOST_STOPS    64  /* in one decision */
#define MOST_SERVED   512 /* waiters that they are for */
#define MEMO_SIZE     4096
#define SEVERAL_USERS (-1)

/* What is not worth doing twice for waiters that are alike. */
enum deed {
    DEED_TAKE,
    DEED_SEARCH,
    DEED_SEARCH_SIGNALLED,
    DEED_CLAIM,
};

struct memo {
    const struct policy_waiter *waiter;
    enum deed deed;
    int user;
};

struct stopping {
    struct plan *plan;
    const struct policy_input *in;
    struct space space;
    struct space before; /* any stop */
    bool *settled;       /* for each waiter: it needs no stop */
    bool *owners;        /* for each user: has a candidate */
    int sole_owner;
    struct candidate **picked;
    int picked_count;
    struct candidate *chosen[MOST_STOPS];
    int chosen_count;
    int served[MOST_SERVED], served_count;
    int64_t allowed; /* by the hourly limit */
    bool limited;
    bool rationing; /* a stop is under way for a waiter that is rationed */
    struct memo *memos;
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

static bool are_alike(const struct policy_waiter *a, const struct policy_waiter *b)
{
    const struct demand *x = &a->demand, *y = &b->demand;

    return a->reach == b->reach && a->gpus == b->gpus && a->nodes == b->nodes &&
           memcmp(&x->all, &y->all, sizeof(x->all)) == 0 &&
           memcmp(&x->least, &y->least, sizeof(x->least)) == 0 && x->whole == y->whole &&
           x->step == y->step && x->most_nodes == y->most_nodes && x->duration == y->duration;
}

/* Where that deed is noted. Its `waiter` is NULL if it has not been. */
static struct memo *recall(struct stopping *s, const struct policy_waiter *waiter, enum deed deed,
                           int user)
{
    const int *all = waiter->demand.all.of;
    unsigned hash = (unsigned)waiter->reach * 7919u + (unsigned)waiter->gpus * 131u +
                    (unsigned)waiter->nodes * 17u + (unsigned)all[RESOURCE_CPUS] * 1021u +
                    (unsigned)all[RESOURCE_MEMORY] % 4093u + (unsigned)user * 40503u + deed * 977u +
                    (unsigned)(waiter->demand.duration % 4091);
    struct memo *memo = &s->memos[hash % MEMO_SIZE];

    if (!memo->waiter || memo->deed != deed || memo->user != user ||
        !are_alike(memo->waiter, waiter))
        *memo = (struct memo){NULL, deed, user};
    return memo;
}

static const struct policy_job *job_of(const struct stopping *s, const struct candidate *candidate)
{
    return &s->in->jobs[candidate->job];
}

/* Leaves in `picked`, and in the trial, jobs whose end lets the waiter start, of which none could
 * be left out. */
static bool pick(struct stopping *s, const struct policy_waiter *waiter, bool signalled_only)
{
    struct space *space = &s->space;
    int count = 0;

    ARRAY_FOREACH(candidate, &s->plan->candidates) {
        if (space_fits(space, false) || (signalled_only && !candidate->signalled))
            break;
        s->plan->effort--;
        if (candidate->spared == REASON_NONE || job_of(s, candidate)->user == waiter->user)
            continue;
        space_try(space, job_of(s, candidate), 1);
        s->picked[count++] = candidate;
    }
    if (!space_fits(space, false))
        return false;
    for (int i = count; i-- > 0;) {
        space_try(space, job_of(s, s->picked[i]), -1);
        if (space_fits(space, false))
            s->picked[i] = NULL;
        else
            space_try(space, job_of(s, s->picked[i]), 1);
    }
    s->picked_count = 0;
    for (int i = 0; i < count; i++)
        if (s->picked[i])
            s->picked[s->picked_count++] = s->picked[i];
    return true;
}

/* A picked job whose GPUs the waiter might not use; or NULL. */
static const struct policy_job *find_needless(struct stopping *s, bool anyhow)
{
    if (s->space.waiter->demand.whole & 1u << RESOURCE_GPUS)
        return NULL;
    for (int i = 0; i < s->picked_count; i++)
        if (space_fits_without_gpus(&s->space, job_of(s, s->picked[i]), anyhow))
            return job_of(s, s->picked[i]);
    return NULL;
}

/* No job is stopped only for its cores or memory. Nor is one that the waiter could do without on
 * more nodes than it is known to accept, unless it has already passed over such nodes. */
static bool search(struct stopping *s, const struct policy_waiter *waiter, bool signalled_only)
{
    space_begin(&s->space, waiter, OUTLOOK_SURE);

    bool anyhow = !space_fits(&s->space, true);
    while (s->plan->effort > 0 && pick(s, waiter, signalled_only)) {
        const struct policy_job *needless = find_needless(s, anyhow);

        if (!needless)
            return true;
        for (int i = 0; i < s->picked_count; i++)
            space_try(&s->space, job_of(s, s->picked[i]), -1);
        space_close(&s->space, needless);
    }
    return false;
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
        space_add(&s->space, job_of(s, s->picked[i]));
    }
    return true;
}

static bool is_recent(const struct stopping *s, usec_t at)
{
    return at && s->in->now - at < policy_serving_time(s->plan->settings);
}

/* A waiter that did not start on one stop may lack something that we cannot see. A signal often
 * ends a job too, so after one it can have only the jobs that have had theirs. */
static bool serve(struct stopping *s, int index)
{
    const struct policy_waiter *waiter = &s->in->waiters[index];
    bool signalled = is_recent(s, waiter->signalled_at);

    if (waiter->demand.unsure || claims_shut(&s->space, waiter->reach) ||
        is_recent(s, waiter->served_at) || (waiter->demand.rationed && s->rationing && !signalled))
        return false;

    struct memo *refusal = recall(s, waiter, signalled ? DEED_SEARCH_SIGNALLED : DEED_SEARCH,
                                  s->owners[waiter->user] ? waiter->user : SEVERAL_USERS);
    if (refusal->waiter || !search(s, waiter, signalled) || !choose(s, index)) {
        refusal->waiter = waiter;
        return false;
    }
    space_occupy(&s->space);
    s->served[s->served_count++] = index;
    s->rationing |= waiter->demand.rationed && s->picked_count > 0;
    return true;
}

static bool settle(struct stopping *s, int index)
{
    const struct policy_waiter *waiter = &s->in->waiters[index];
    struct memo *refusal = recall(s, waiter, DEED_TAKE, 0);

    s->settled[index] = !refusal->waiter && space_take(&s->space, waiter, OUTLOOK_HOPEFUL);
    refusal->waiter = s->settled[index] ? NULL : waiter;
    return s->settled[index];
}

/* Before a stop, its user's pending jobs are put behind the waiter, where that can be done. */
static void claim(struct stopping *s, const struct policy_waiter *waiter, bool held)
{
    bool owner = waiter->gpus > 0 && s->owners[waiter->user];
    bool rival = owner || waiter->gpus == 0;
    int user = held ? CLAIM_HELD : owner && waiter->holdable ? waiter->user : CLAIM_FIRM;
    struct memo *made = recall(s, waiter, DEED_CLAIM, 2 * user + rival);

    claims_count(&s->space, user);
    if (!made->waiter && !claims_shut(&s->space, waiter->reach))
        claims_add(&s->space, waiter, user, rival);
    made->waiter = waiter;
}

/* Gives the first `count` waiters their turns, and returns how many there was time for. One for
 * which `start` fails keeps nodes from those behind it, and so does a bystander. */
static int go_through_queue(struct stopping *s, int count,
                            bool (*start)(struct stopping *s, int index))
{
    const struct policy_input *in = s->in;
    int bystander = 0, i;

    claims_clear(&s->space);
    memset(s->memos, 0, MEMO_SIZE * sizeof(*s->memos));
    for (i = 0; i < count && s->served_count < MOST_SERVED && s->plan->effort > 0; i++) {
        const struct policy_waiter *waiter = &in->waiters[i];
        bool held = waiter->held || s->plan->held[i];

        for (; in->backfill.window && s->plan->effort > 0 && bystander < in->bystander_count &&
               in->bystanders[bystander].turn <= i;
             bystander++)
            claim(s, &in->bystanders[bystander].job, false);
        claims_turn(&s->space, waiter);
        if (s->settled[i] || (!held && waiter->user != s->sole_owner && start(s, i)))
            continue;
        if (in->backfill.window)
            claim(s, waiter, held);
    }
    return s->plan->effort > 0 ? i : i - 1;
}

static bool serves_all_without(struct stopping *s, const struct candidate *left_out)
{
    space_copy(&s->space, &s->before);
    for (int i = 0; i < s->chosen_count; i++)
        if (s->chosen[i] != left_out && s->chosen[i]->spared == REASON_NONE)
            space_add(&s->space, job_of(s, s->chosen[i]));
    for (int i = 0; i < s->served_count; i++)
        if (!space_take(&s->space, &s->in->waiters[s->served[i]], OUTLOOK_REVIEW))
            return false;
    return true;
}

static void plan_for_waiters(struct stopping *s)
{
    int64_t effort = s->plan->effort;

    /* A waiter far down the queue may take a free GPU that one before it is counting on. */
    int count = go_through_queue(s, s->in->waiter_count, settle);

    space_copy(&s->before, &s->space);
    s->plan->effort = effort;
    go_through_queue(s, count, serve);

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

    s->memos = plan_allocate(plan, MEMO_SIZE, sizeof(*s->memos));
    s->settled = plan_allocate(plan, in->waiter_count, sizeof(*s->settled));
    s->owners = plan_allocate(plan, in->users, sizeof(*s->owners));
    s->picked = plan_allocate(plan, (int)plan->candidates.count, sizeof(void *));
    if (!space_create(&s->space, plan) || !space_create(&s->before, plan))
        return false;
    s->allowed = limit ? max64(limit - in->stops_in_last_hour, 0) : INT32_MAX;
    s->sole_owner = in->jobs[plan->candidates.at[0].job].user;
    /* Until one has started, the scheduler does not count it toward any limit. */
    for (const struct policy_waiter *at = in->waiters; at < in->waiters + in->waiter_count; at++)
        s->rationing |= at->demand.rationed &&
                        in->now - max64(at->served_at, at->signalled_at) < POLICY_DYING_TIME;
    ARRAY_FOREACH(candidate, &plan->candidates) {
        s->owners[in->jobs[candidate->job].user] = true;
        if (in->jobs[candidate->job].user != s->sole_owner)
            s->sole_owner = SEVERAL_USERS;
    }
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
    if (!outage && !plan->in->braked && prepare(&s))
        plan_for_waiters(&s);
    ARRAY_FOREACH(candidate, &plan->candidates) {
        if (candidate->spared == REASON_NONE)
            act_on(plan, candidate);
        else
            plan_spare(plan, candidate->job, candidate->idle,
                       outage                        ? REASON_OUTAGE
                       : plan->in->braked            ? REASON_NO_HELP
                       : s.limited && s.allowed == 0 ? REASON_HOURLY_LIMIT
                                                     : candidate->spared);
    }
    free(s.memos);
    free(s.settled);
    free(s.owners);
    free((void *)s.picked);
    space_destroy(&s.space);
    space_destroy(&s.before);
}
