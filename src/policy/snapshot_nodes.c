/* What the scheduler counts on each node, and how much of that each running job has. */
#include "policy/snapshot.h"
#include "util/hostlist.h"
#include "util/json.h"
#include "util/text.h"

/* For each listed node. */
struct use {
    int64_t unexplained[RESOURCES]; /* in use, beyond the least that its jobs can have */
    usec_t next_end;
    int ours; /* the policy_node; or -1 */
};

struct counting {
    struct snapshot *snapshot;
    json_t *by_name;
    struct use *uses;
    const struct listed_job *job;
    int64_t unexplained[RESOURCES]; /* on all the nodes of `job` */
    int64_t nodes;
};

static struct use *use_of(const struct counting *c, const char *name)
{
    const json_t *number = json_object_get(c->by_name, name);

    return number ? &c->uses[json_integer_value(number)] : NULL;
}

static int charge(const char *name, void *arg)
{
    struct counting *c = arg;
    struct use *use = use_of(c, name);
    usec_t duration = c->job->demand.duration;

    for (int r = 0; use && r < RESOURCES; r++)
        use->unexplained[r] -= c->job->demand.least.of[r];
    if (use && duration < FOREVER - c->job->start)
        use->next_end = min64(use->next_end, c->job->start + duration);
    return 0;
}

static int count_listed(struct counting *c)
{
    const struct listing *listing = c->snapshot->listing;

    for (size_t i = 0; i < listing->nodes.count; i++) {
        const struct supply *supply = &listing->nodes.at[i].supply;

        c->uses[i] = (struct use){.next_end = FOREVER, .ours = -1};
        for (int r = 0; r < RESOURCES; r++)
            c->uses[i].unexplained[r] = supply->total.of[r] - supply->free.of[r];
        if (json_number_for(c->by_name, listing->nodes.at[i].name, (int)i) < 0)
            return -1;
    }
    ARRAY_FOREACH(job, &listing->jobs)
        if ((c->job = job)->state == LISTED_RUNNING)
            hostlist_each(job->hosts, charge, c, NULL);
    return 0;
}

/* A node's places come together. */
static int add_nodes(struct counting *c, const int *listed_as)
{
    struct snapshot *snapshot = c->snapshot;

    for (size_t first = 0, end = 0; first < snapshot->places.count; first = end) {
        struct policy_node node = {.supply.unsure = true};
        int listed = -1, free = 0;

        for (; end < snapshot->places.count &&
               text_equal(snapshot->sites.at[end].node, snapshot->sites.at[first].node);
             end++) {
            snapshot->places.at[end].node = (int)snapshot->nodes.count;
            free += snapshot->places.at[end].free;
            listed = listed < 0 ? listed_as[end] : listed;
        }
        if (listed >= 0) {
            struct use *use = &c->uses[listed];
            int *gpus = &node.supply.free.of[RESOURCE_GPUS];

            node = (struct policy_node){snapshot->listing->nodes.at[listed].supply, use->next_end};
            *gpus = *gpus == UNKNOWN ? free : *gpus;
            /* It may give out a GPU that we take to be in use. */
            node.supply.unsure |= *gpus > free || use->ours >= 0;
            for (int r = 0; r < RESOURCES; r++)
                node.supply.unsure |= r != RESOURCE_GPUS && use->unexplained[r] < 0;
            use->ours = (int)snapshot->nodes.count;
        }
        if (array_put(&snapshot->nodes, node) < 0)
            return -1;
    }
    return 0;
}

static int sum_unexplained(const char *name, void *arg)
{
    struct counting *c = arg;
    const struct use *use = use_of(c, name);

    for (int r = 0; r < RESOURCES; r++)
        c->unexplained[r] += use ? max64(use->unexplained[r], 0) : RESOURCE_MOST;
    c->nodes++;
    return 0;
}

/* A job is listed with its total. A node surely has the part that the others cannot have. */
static void share_out(struct counting *c, const struct policy_job *job, const int *listed_by_node)
{
    struct snapshot *snapshot = c->snapshot;
    const struct demand *demand = &c->job->demand;
    int last = -1;

    memset(c->unexplained, 0, sizeof(c->unexplained));
    c->nodes = 0;
    hostlist_each(c->job->hosts, sum_unexplained, c, NULL);
    for (int i = 0; i < job->share_count; i++) {
        struct policy_share *share = &snapshot->shares.at[job->shares + i - snapshot->shares.at];
        int node = snapshot->places.at[share->place].node;

        if (node == last || snapshot->nodes.at[node].supply.unsure)
            continue;
        last = node;
        for (int r = RESOURCE_GPUS + 1; r < RESOURCES; r++) {
            int64_t here = c->uses[listed_by_node[node]].unexplained[r];
            int64_t more = demand->all.of[r] - c->nodes * demand->least.of[r];

            more = min64(more - (c->unexplained[r] - here), here);
            share->beside.of[r] = demand->least.of[r] + (int)max64(more, 0);
        }
    }
}

int snapshot_read_nodes(struct snapshot *snapshot, const int *listed_as)
{
    size_t listed = snapshot->listing->nodes.count;
    struct counting c = {snapshot, json_object(), .uses = calloc(listed + 1, sizeof(*c.uses))};
    int *listed_by_node = calloc(snapshot->places.count + 1, sizeof(int));
    bool good = c.by_name && c.uses && listed_by_node && count_listed(&c) == 0 &&
                add_nodes(&c, listed_as) == 0;

    for (size_t i = 0; good && i < listed; i++)
        if (c.uses[i].ours >= 0)
            listed_by_node[c.uses[i].ours] = (int)i;
    for (size_t i = 0; good && i < snapshot->jobs.count; i++)
        if ((c.job = snapshot->subjects.at[i].listed))
            share_out(&c, &snapshot->jobs.at[i], listed_by_node);
    json_decref(c.by_name);
    free(c.uses);
    free(listed_by_node);
    return good ? 0 : -1;
}
