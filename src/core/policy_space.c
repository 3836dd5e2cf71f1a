#include "core/policy_space.h"

#define NODE_EFFORT 20 /* weighing one node */

static int node_of(const struct policy_input *in, int place)
{
    return in->nodes ? in->places[place].node : place;
}

static void add_resources(struct resources *to, const struct resources *more, int sign)
{
    for (int r = 0; r < RESOURCES; r++)
        to->of[r] += sign * more->of[r];
}

static struct resources share_of(const struct policy_share *share)
{
    struct resources freed = share->beside;

    freed.of[RESOURCE_GPUS] = share->gpus;
    return freed;
}

static void forget_bounds(struct space *space)
{
    for (int i = 0; i < space->plan->in->reach_count; i++)
        space->most[i] = INT32_MAX;
    space->plan->effort -= space->plan->in->reach_count;
}

/* The scheduler may or may not still count a job that is leaving. So anything may fit on its nodes,
 * and nothing is sure to. */
static void fill(struct space *space)
{
    const struct policy_input *in = space->plan->in;

    for (int i = 0; i < in->place_count; i++)
        space->gpus[i] = in->places[i].free;
    for (int i = 0; in->nodes && i < in->node_count; i++)
        space->nodes[i].unsure = in->nodes[i].supply.unsure;
    for (const struct policy_job *job = in->jobs; job < in->jobs + in->job_count; job++) {
        if (job->past.ending_until <= in->now && job->past.leaving_until <= in->now)
            continue;
        add_shares(space->gpus, job);
        for (int i = 0; in->nodes && i < job->share_count; i++)
            space->nodes[node_of(in, job->shares[i].place)].unsure = true;
    }
    for (int i = 0; i < space->node_count; i++) {
        struct space_node *node = &space->nodes[i];

        if (in->nodes && !node->unsure)
            node->free = in->nodes[i].supply.free;
        for (int r = 0; r < RESOURCES && (!in->nodes || node->unsure); r++)
            node->free.of[r] = RESOURCE_MOST;
    }
    ARRAY_FOREACH(candidate, &space->plan->candidates) {
        const struct policy_job *job = &in->jobs[candidate->job];

        for (const struct policy_share *at = job->shares; at < job->shares + job->share_count;
             at++) {
            struct resources freed = share_of(at);

            add_resources(&space->nodes[node_of(in, at->place)].idle, &freed, 1);
        }
    }
}

bool space_create(struct space *space, struct plan *plan)
{
    const struct policy_input *in = plan->in;

    *space = (struct space){plan, .node_count = in->nodes ? in->node_count : in->place_count};
    space->gpus = plan_allocate(plan, in->place_count, sizeof(*space->gpus));
    space->in_trial = plan_allocate(plan, in->place_count, sizeof(*space->in_trial));
    space->nodes = plan_allocate(plan, space->node_count, sizeof(*space->nodes));
    space->tried = plan_allocate(plan, space->node_count, sizeof(*space->tried));
    space->most = plan_allocate(plan, in->reach_count, sizeof(*space->most));
    space->claimed = plan_allocate(plan, in->reach_count, sizeof(*space->claimed));
    space->claims = plan_allocate(plan, in->users, sizeof(*space->claims));
    if (plan->failed)
        return false;
    fill(space);
    forget_bounds(space);
    return true;
}

void space_destroy(struct space *space)
{
    free(space->gpus);
    free(space->in_trial);
    free(space->nodes);
    free(space->tried);
    free(space->most);
    free(space->claimed);
    free(space->claims);
}

void space_copy(struct space *to, const struct space *from)
{
    memcpy(to->gpus, from->gpus, (size_t)to->plan->in->place_count * sizeof(*to->gpus));
    for (int i = 0; i < to->node_count; i++) {
        to->nodes[i].free = from->nodes[i].free;
        to->nodes[i].freed = from->nodes[i].freed;
    }
    forget_bounds(to);
}

void space_add(struct space *space, const struct policy_job *job)
{
    add_shares(space->gpus, job);
    for (const struct policy_share *at = job->shares; at < job->shares + job->share_count; at++) {
        struct space_node *node = &space->nodes[node_of(space->plan->in, at->place)];
        struct resources freed = share_of(at);

        add_resources(&node->free, &freed, 1);
        node->freed = true;
    }
    forget_bounds(space);
}

static unsigned wholly_taken(const struct space *space, int node)
{
    const struct policy_node *nodes = space->plan->in->nodes;

    return space->waiter->demand.whole |
           (nodes && nodes[node].supply.owned ? 1u << RESOURCE_CPUS : 0);
}

int space_units(const struct space *space, int node, const struct resources *free)
{
    const struct policy_node *nodes = space->plan->in->nodes;
    const struct demand *demand = &space->waiter->demand;

    if (free->of[RESOURCE_GPUS] < space->step)
        return 0;

    int64_t units = min64(free->of[RESOURCE_GPUS] / space->step, space->most_units);
    for (int r = RESOURCE_GPUS + 1; nodes && r < RESOURCES; r++) {
        int64_t there = free->of[r];

        if (there < demand->least.of[r] ||
            (wholly_taken(space, node) & 1u << r && there < nodes[node].supply.total.of[r]))
            return 0;
        if (demand->all.of[r] * units > there * space->units)
            units = there * space->units / demand->all.of[r];
    }
    return (int)units;
}

static void recount(struct space *space, int index)
{
    struct space_node *node = &space->nodes[index];

    space->counts[node->units]--;
    node->units = node->closed || (node->opener >= 0 && !node->openers)
                      ? 0
                      : space_units(space, index, &node->tried);
    space->counts[node->units]++;
    space->plan->effort -= NODE_EFFORT;
}

/* Whether a job that starts now ends before that time, with some to spare for both. */
static bool ends_before(const struct space *space, usec_t time)
{
    return time - space->plan->in->now - 5 * MINUTE > space->waiter->demand.duration;
}

/* Whether a claim from that time keeps the trial's waiter off a node. */
static bool is_barred(const struct space *space, usec_t from)
{
    const struct policy_input *in = space->plan->in;

    if (from == FOREVER)
        return false;
    return space->claimants >= in->backfill.depth ||
           (from - in->now <= in->backfill.window && !ends_before(space, from));
}

static void open_node(struct space *space, int index, enum outlook outlook)
{
    const struct policy_node *nodes = space->plan->in->nodes;
    struct space_node *node = &space->nodes[index];
    usec_t reserved = nodes ? nodes[index].supply.reserved_from : 0;

    node->tried.of[RESOURCE_GPUS] =
        (int)min64(node->tried.of[RESOURCE_GPUS], node->free.of[RESOURCE_GPUS]);
    node->closed = (reserved && !ends_before(space, reserved)) ||
                   (outlook != OUTLOOK_HOPEFUL && node->unsure) ||
                   (!(outlook == OUTLOOK_REVIEW && node->freed) && is_barred(space, node->firm)) ||
                   (outlook == OUTLOOK_SURE && is_barred(space, node->own[1].from));
    /* A lone GPU that is free has no job to open it. The same claim is on those that have. */
    bool needs_opener = outlook == OUTLOOK_SURE && (nodes || !node->tried.of[RESOURCE_GPUS]);
    node->opener = needs_opener && is_barred(space, node->own[0].from) ? node->own[0].user : -1;
    node->units = node->openers = 0;
    space->counts[0]++;
    recount(space, index);
    /* No stop here is for the sake of GPUs. */
    node->closed |= !node->units && !(space->waiter->demand.whole & 1u << RESOURCE_GPUS) &&
                    node->tried.of[RESOURCE_GPUS] >= space->step * space->most_units;
}

static int step_of(const struct policy_waiter *waiter)
{
    return waiter->demand.step ? waiter->demand.step : waiter_gpus_per_node(waiter);
}

void space_begin(struct space *space, const struct policy_waiter *waiter, enum outlook outlook)
{
    const struct policy_reach *reach = &space->plan->in->reaches[waiter->reach];
    int most = 0;

    space->waiter = waiter;
    space->step = (int)max64(step_of(waiter), 1);
    space->units = waiter->demand.step ? (waiter->gpus + space->step - 1) / space->step : 0;
    space->units = (int)max64(space->units, waiter->nodes);
    space->most_units = (int)min64(space->units - waiter->nodes + 1, SPACE_MOST_UNITS);
    space->trial++;
    space->tried_count = 0;
    memset(space->counts, 0, sizeof(space->counts));
    for (const int *place = reach->places; place < reach->places + reach->count; place++) {
        int index = node_of(space->plan->in, *place);
        struct space_node *node = &space->nodes[index];

        if (node->trial != space->trial) {
            node->trial = space->trial;
            node->tried = node->free;
            node->tried.of[RESOURCE_GPUS] = 0;
            space->tried[space->tried_count++] = index;
        }
        space->in_trial[*place] = space->trial;
        most = (int)max64(most, node->tried.of[RESOURCE_GPUS] += space->gpus[*place]);
    }
    space->most[waiter->reach] = most;
    space->plan->effort -= NODE_EFFORT;
    for (int i = 0; i < space->tried_count; i++)
        open_node(space, space->tried[i], outlook);
}

static void change(struct space *space, const struct policy_job *job, int gpus_sign, int sign)
{
    for (const struct policy_share *at = job->shares; at < job->shares + job->share_count; at++) {
        int index = node_of(space->plan->in, at->place);
        struct space_node *node = &space->nodes[index];

        if (node->trial != space->trial)
            continue;
        add_resources(&node->tried, &at->beside, sign);
        if (space->in_trial[at->place] == space->trial)
            node->tried.of[RESOURCE_GPUS] += gpus_sign * at->gpus;
        node->openers += job->user == node->opener ? sign : 0;
        recount(space, index);
    }
    space->plan->effort -= job->share_count + 1;
}

void space_try(struct space *space, const struct policy_job *job, int sign)
{
    change(space, job, sign, sign);
}

void space_close(struct space *space, const struct policy_job *job)
{
    for (int i = 0; i < job->share_count; i++)
        space->nodes[node_of(space->plan->in, job->shares[i].place)].closed = true;
    change(space, job, 0, 0);
}

bool space_fits(const struct space *space, bool anyhow)
{
    const struct policy_waiter *waiter = space->waiter;
    int64_t most = anyhow ? INT32_MAX : max64(waiter->demand.most_nodes, waiter->nodes);
    int64_t nodes = 0, units = 0;

    for (int each = space->most_units; each > 0; each--) {
        int64_t count = min64(space->counts[each], most - nodes);

        nodes += count;
        units += count * each;
    }
    return nodes >= waiter->nodes && units >= space->units;
}

bool space_fits_without_gpus(struct space *space, const struct policy_job *job, bool anyhow)
{
    change(space, job, -1, 0);

    bool fits = space_fits(space, anyhow);
    change(space, job, 1, 0);
    return fits;
}

static void take_units(struct space *space, int index, int units)
{
    struct space_node *node = &space->nodes[index];
    const struct demand *demand = &space->waiter->demand;

    node->tried.of[RESOURCE_GPUS] = -units * space->step;
    for (int r = 0; r < RESOURCES; r++) {
        int64_t part = ((int64_t)demand->all.of[r] * units + space->units - 1) / space->units;

        part = r == RESOURCE_GPUS ? (int64_t)units * space->step : max64(part, demand->least.of[r]);
        node->free.of[r] = demand->whole & 1u << r ? 0 : (int)max64(node->free.of[r] - part, 0);
    }
    node->units = 0;
}

static bool is_better(const struct space_node *node, const struct space_node *than)
{
    if (node->units != than->units)
        return node->units > than->units;
    return node->tried.of[RESOURCE_GPUS] < than->tried.of[RESOURCE_GPUS];
}

/* On as few nodes as may be, and on the fullest of those. */
void space_occupy(struct space *space)
{
    const struct policy_reach *reach = &space->plan->in->reaches[space->waiter->reach];

    for (int left = space->units, nodes = 1; left > 0; nodes++) {
        int best = space->tried[0];

        for (int i = 1; i < space->tried_count; i++)
            if (is_better(&space->nodes[space->tried[i]], &space->nodes[best]))
                best = space->tried[i];
        space->plan->effort -= space->tried_count;

        int units =
            (int)min64(space->nodes[best].units, left - max64(space->waiter->nodes - nodes, 0));
        if (units <= 0)
            break;
        take_units(space, best, units);
        left -= units;
    }
    /* A node's tried GPUs are now negative by what its places owe. */
    for (const int *place = reach->places; place < reach->places + reach->count; place++) {
        int *owed = &space->nodes[node_of(space->plan->in, *place)].tried.of[RESOURCE_GPUS];
        int paid = (int)max64(min64(-*owed, space->gpus[*place]), 0);

        space->gpus[*place] -= paid;
        *owed += paid;
    }
}

bool space_take(struct space *space, const struct policy_waiter *waiter, enum outlook outlook)
{
    if (step_of(waiter) > space->most[waiter->reach] || space->plan->effort <= 0)
        return false;
    space_begin(space, waiter, outlook);
    if (!space_fits(space, false))
        return false;
    space_occupy(space);
    return true;
}
