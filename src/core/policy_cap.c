/* Fair use. A pending job is held only for the sake of another user's, which has a better right and
 * waits for the same GPUs. So users who are all past the cap hold nobody back. A job
 * under several caps has the worst right that any of them gives it. */
#include "core/policy_plan.h"
#include "util/config_sections.h"

enum right {
    WITHIN_CAP,
    FIRST_PAST_CAP, /* its user is under the cap, and has nothing smaller to start */
    PAST_CAP,
};

/* Waiters of two different users, which is enough to find one that is not a given user's. Each is
 * an index plus 1, or 0. */
struct rivals {
    int first, second;
};

struct account {
    int running, planned;
    bool has_first;
};

/* Numbers of caps. */
struct caps {
    int count;
    uint8_t at[POLICY_CAPS];
};

struct capping {
    struct plan *plan;
    const struct policy_input *in;
    const int *limits;
    int cap_count;
    struct account *accounts; /* for each user, and each cap */
    struct caps *models;      /* for each reach: the caps of its places */
    int *order;         /* of waiters: those not held come first, so that holds stay as they are */
    enum right *rights; /* for each waiter */
    bool *needy;        /* for each waiter: it has some right, and GPUs are what it lacks */
    /* For each reach, and each cap of a place: needy waiters for those places with that right, or
     * better. */
    struct rivals *rivals[PAST_CAP];
    bool *starved; /* for each reach: some needy waiter does not fit in the free GPUs */
    struct room all, unwanted, free;
};

static int limit_of(const struct policy_input *in, int number)
{
    const struct config_section *section = number ? &in->sections->at[number - 1] : NULL;
    const struct gpu_cap *cap = section ? section_cap(section) : &in->settings->max_gpus_per_user;
    bool of_all = !section || section->kind != SECTION_MODEL;
    int64_t total = 0;

    if (!cap || cap->share <= 0)
        return cap ? (int)cap->count : 0;
    for (const struct policy_place *place = in->places; place < in->places + in->place_count;
         place++)
        if (!place->foreign && (of_all || place->cap == number))
            total += place->total;
    return (int)max64((int64_t)(cap->share * (double)total + 1e-9), 1);
}

static struct account *account_of(const struct capping *c, int user, int cap)
{
    return &c->accounts[(size_t)user * (size_t)c->cap_count + (size_t)cap];
}

static void count_running(struct capping *c, const struct policy_job *job)
{
    struct account *own = account_of(c, job->user, job->cap);

    own->running += job->gpus;
    for (int i = 0; i < job->share_count; i++) {
        int cap = c->in->places[job->shares[i].place].cap;
        struct account *model = account_of(c, job->user, cap);

        if (cap) {
            model->planned = model->running += job->shares[i].gpus;
            own->running -= job->cap ? 0 : job->shares[i].gpus;
        }
    }
    own->planned = own->running;
}

static void find_models(struct capping *c)
{
    for (int r = 0; r < c->in->reach_count; r++) {
        const struct policy_reach *reach = &c->in->reaches[r];
        bool found[POLICY_CAPS] = {reach->count == 0 || c->cap_count == 1};

        for (int i = 0; c->cap_count > 1 && i < reach->count; i++)
            found[c->in->places[reach->places[i]].cap] = true;
        for (int cap = 0; cap < c->cap_count; cap++)
            if (found[cap])
                c->models[r].at[c->models[r].count++] = (uint8_t)cap;
    }
}

/* The caps that the waiter is under; or only those that it would pass. */
static struct caps caps_of(const struct capping *c, const struct policy_waiter *waiter, bool passed)
{
    const struct caps *models = &c->models[waiter->reach];
    struct caps caps = {0};

    for (int i = -1; !waiter->exempt && i < models->count; i++) {
        int cap = i < 0 ? waiter->cap : models->at[i];

        if ((cap || (i >= 0 && !waiter->cap)) && c->limits[cap] &&
            (!passed || waiter->gpus > c->limits[cap] - account_of(c, waiter->user, cap)->planned))
            caps.at[caps.count++] = (uint8_t)cap;
    }
    return caps;
}

static bool take_first_place(struct capping *c, const struct policy_waiter *waiter)
{
    struct caps passed = caps_of(c, waiter, true);

    for (int i = 0; i < passed.count; i++) {
        const struct account *account = account_of(c, waiter->user, passed.at[i]);

        if (account->running >= c->limits[passed.at[i]] || account->planned != account->running ||
            account->has_first)
            return false;
    }
    for (int i = 0; i < passed.count; i++)
        account_of(c, waiter->user, passed.at[i])->has_first = true;
    return true;
}

static void find_rights(struct capping *c)
{
    const struct policy_input *in = c->in;
    int count = 0;

    for (const struct policy_job *job = in->jobs; job < in->jobs + in->job_count; job++)
        if (!job->outsider && !job->exempt)
            count_running(c, job);
    for (int held = 0; held <= 1; held++)
        for (int i = 0; i < in->waiter_count; i++)
            if (in->waiters[i].held == held)
                c->order[count++] = i;
    for (const int *i = c->order; i < c->order + count; i++) {
        const struct policy_waiter *waiter = &in->waiters[*i];

        if (caps_of(c, waiter, true).count > 0) {
            c->rights[*i] = PAST_CAP;
            continue;
        }

        struct caps caps = caps_of(c, waiter, false);
        for (int k = 0; k < caps.count; k++)
            account_of(c, waiter->user, caps.at[k])->planned += waiter->gpus;
    }
    for (const int *i = c->order; i < c->order + count; i++)
        if (c->rights[*i] == PAST_CAP && take_first_place(c, &in->waiters[*i]))
            c->rights[*i] = FIRST_PAST_CAP;
}

static void add_rival(const struct capping *c, struct rivals *rivals, int rival)
{
    const struct policy_waiter *waiters = c->in->waiters;

    if (!rivals->first)
        rivals->first = rival;
    else if (rival && !rivals->second && waiters[rival - 1].user != waiters[rivals->first - 1].user)
        rivals->second = rival;
}

static void add_rivals(const struct capping *c, struct rivals *to, struct rivals from)
{
    add_rival(c, to, from.first);
    add_rival(c, to, from.second);
}

static struct rivals *rivals_at(const struct capping *c, enum right right, int reach, int cap)
{
    return &c->rivals[right][(size_t)reach * (size_t)c->cap_count + (size_t)cap];
}

/* Gives each reach the needy waiters of every reach that has a place in common with it. */
static void spread_rivals(struct capping *c, enum right right)
{
    const struct policy_input *in = c->in;
    struct rivals *by_reach = plan_allocate(c->plan, in->reach_count, sizeof(*by_reach));
    struct rivals *by_place = plan_allocate(c->plan, in->place_count, sizeof(*by_place));

    for (int i = 0; !c->plan->failed && i < in->waiter_count; i++)
        if (c->needy[i] && c->rights[i] <= right)
            add_rival(c, &by_reach[in->waiters[i].reach], i + 1);
    for (int r = 0; !c->plan->failed && r < in->reach_count; r++)
        for (int i = 0; by_reach[r].first && i < in->reaches[r].count; i++)
            add_rivals(c, &by_place[in->reaches[r].places[i]], by_reach[r]);
    for (int r = 0; !c->plan->failed && r < in->reach_count; r++) {
        for (int i = 0; i < in->reaches[r].count; i++) {
            int place = in->reaches[r].places[i];
            struct rivals *rivals = rivals_at(c, right, r, in->places[place].cap);

            if (!rivals->second)
                add_rivals(c, rivals, by_place[place]);
        }
    }
    free(by_reach);
    free(by_place);
}

/* A job that could never start, or that passes over GPUs which nobody wants, gains nothing from a
 * hold on anyone. */
static void find_rivals(struct capping *c)
{
    for (int i = 0; i < c->in->waiter_count; i++)
        c->needy[i] = c->rights[i] != PAST_CAP && !room_fits(&c->unwanted, &c->in->waiters[i]) &&
                      room_fits(&c->all, &c->in->waiters[i]);
    for (enum right right = WITHIN_CAP; right < PAST_CAP; right++)
        spread_rivals(c, right);
}

/* The waiter to which this one must give way, or -1. It waits for GPUs that count toward `cap`,
 * which this one would pass. */
static int rival_of(const struct capping *c, int index, int *cap)
{
    const struct policy_waiter *waiter = &c->in->waiters[index];
    const struct caps *models = &c->models[waiter->reach];

    if (c->rights[index] == WITHIN_CAP)
        return -1;

    struct caps passed = caps_of(c, waiter, true);
    for (int k = 0; k < passed.count; k++) {
        *cap = passed.at[k];
        for (int m = 0; m < models->count; m++) {
            struct rivals rivals =
                *rivals_at(c, c->rights[index] - 1, waiter->reach, models->at[m]);
            bool own = rivals.first && c->in->waiters[rivals.first - 1].user == waiter->user;
            int rival = (own ? rivals.second : rivals.first) - 1;

            if (rival >= 0 && (*cap == models->at[m] || (*cap && *cap == waiter->cap)))
                return rival;
        }
    }
    return -1;
}

/* What is free on the nodes that come nearest to fitting the waiter is kept for it. */
static void earmark(struct capping *c, const struct policy_waiter *waiter)
{
    const struct policy_reach *reach = &c->in->reaches[waiter->reach];

    for (int n = 0; n < waiter->nodes && c->free.most[waiter->reach] > 0 && c->plan->effort > 0;
         n++) {
        int *fullest = &c->free.gpus[reach->places[0]];

        for (int i = 1; i < reach->count; i++)
            if (c->free.gpus[reach->places[i]] > *fullest)
                fullest = &c->free.gpus[reach->places[i]];
        c->plan->effort -= reach->count;
        c->free.most[waiter->reach] = *fullest;
        *fullest = 0;
    }
}

/* Leaves in c->free the GPUs that would otherwise stand empty. */
static void serve_the_needy(struct capping *c)
{
    const struct policy_input *in = c->in;

    for (int i = 0; i < in->waiter_count; i++) {
        if (!c->needy[i] || rival_of(c, i, &(int){0}) >= 0 || room_take(&c->free, &in->waiters[i]))
            continue;
        c->starved[in->waiters[i].reach] = true;
        earmark(c, &in->waiters[i]);
    }
    for (int r = 0; r < in->reach_count; r++) {
        for (int i = 0; c->starved[r] && i < in->reaches[r].count; i++) {
            int place = in->reaches[r].places[i];

            c->free.gpus[place] = (int)min64(c->free.gpus[place], in->places[place].unwanted);
        }
    }
}

static void release(struct plan *plan, int index, enum policy_reason reason)
{
    if (plan->in->waiters[index].held)
        plan_add(plan, (struct policy_action){POLICY_RELEASE, reason, index, -1, {0}, 0, 0});
}

static void hold_the_rest(struct capping *c)
{
    for (const int *i = c->order; i < c->order + c->in->waiter_count; i++) {
        const struct policy_waiter *waiter = &c->in->waiters[*i];
        int cap = 0, rival = rival_of(c, *i, &cap);
        int planned = account_of(c, waiter->user, cap)->planned;

        if (rival < 0) {
            release(c->plan, *i,
                    c->rights[*i] == WITHIN_CAP ? REASON_UNDER_CAP : REASON_NOBODY_WAITS);
        } else if (room_take(&c->free, waiter)) {
            release(c->plan, *i, REASON_SPARE_GPUS);
        } else {
            c->plan->held[*i] = true;
            if (!waiter->held && waiter->holdable)
                plan_add(c->plan, (struct policy_action){
                                      POLICY_HOLD, REASON_NONE, *i, rival, {0}, planned, cap});
        }
    }
}

static bool prepare(struct capping *c)
{
    struct plan *plan = c->plan;
    const struct policy_input *in = c->in;

    c->accounts = plan_allocate(plan, in->users * c->cap_count, sizeof(*c->accounts));
    c->models = plan_allocate(plan, in->reach_count, sizeof(*c->models));
    c->order = plan_allocate(plan, in->waiter_count, sizeof(*c->order));
    c->rights = plan_allocate(plan, in->waiter_count, sizeof(*c->rights));
    c->needy = plan_allocate(plan, in->waiter_count, sizeof(*c->needy));
    c->starved = plan_allocate(plan, in->reach_count, sizeof(*c->starved));
    for (enum right right = WITHIN_CAP; right < PAST_CAP; right++)
        c->rivals[right] =
            plan_allocate(plan, in->reach_count * c->cap_count, sizeof(struct rivals));
    if (!room_create(&c->all, plan) || !room_create(&c->unwanted, plan) ||
        !room_create(&c->free, plan))
        return false;
    for (int i = 0; i < in->place_count; i++) {
        c->all.gpus[i] = in->places[i].total;
        c->unwanted.gpus[i] = in->places[i].unwanted;
        c->free.gpus[i] = in->places[i].free;
    }
    room_grew(&c->all);
    room_grew(&c->unwanted);
    room_grew(&c->free);
    return !plan->failed;
}

void plan_cap(struct plan *plan)
{
    struct capping c = {.plan = plan, .in = plan->in, .limits = plan->out->caps};
    bool capped = false;

    c.cap_count = 1 + (plan->in->sections ? plan->in->sections->count : 0);
    for (int cap = 0; cap < c.cap_count; cap++)
        capped |= (plan->out->caps[cap] = limit_of(plan->in, cap)) > 0;
    if (!capped) {
        for (int i = 0; i < plan->in->waiter_count; i++)
            release(plan, i, REASON_NO_CAP);
    } else if (prepare(&c)) {
        find_models(&c);
        find_rights(&c);
        find_rivals(&c);
        serve_the_needy(&c);
        hold_the_rest(&c);
    }
    free(c.accounts);
    free(c.models);
    free(c.order);
    free(c.rights);
    free(c.needy);
    free(c.starved);
    for (enum right right = WITHIN_CAP; right < PAST_CAP; right++)
        free(c.rivals[right]);
    room_destroy(&c.all);
    room_destroy(&c.unwanted);
    room_destroy(&c.free);
}
