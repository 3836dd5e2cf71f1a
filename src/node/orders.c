/* Checks a request for a lease: who is asking, and whether this node could ever meet it. */
#include "node/leases.h"
#include "util/text.h"
#include "util/units.h"

#define REFUSE(status, ...) (error_set(err, __VA_ARGS__), (status))

static const struct assigner {
    const char *scheduler, *refusal;
} assigners[] = {
    {"slurm",
     "Slurm assigns this node's GPUs, so there are no leases here; use `srun --gpus=N COMMAND`, "
     "or `salloc --gpus=N`"},
    {"condor",
     "HTCondor assigns this node's GPUs, so there are no leases here; use `condor_submit` with "
     "`request_gpus = N`, and -interactive for a shell"},
};

static const struct assigner *find_assigner(const char *scheduler)
{
    for (size_t i = 0; i < COUNT_OF(assigners); i++)
        if (text_equal(scheduler, assigners[i].scheduler))
            return &assigners[i];
    return NULL;
}

void leases_note_scheduler(struct node *node, const char *scheduler)
{
    const struct assigner *assigner = find_assigner(scheduler);

    if (assigner)
        node->assigner = assigner->scheduler;
}

const char *orders_refusal(const struct node *node)
{
    const struct assigner *assigner = find_assigner(node->assigner);

    if (node->config.leases.enabled == LEASES_AUTO)
        return assigner ? assigner->refusal : NULL;
    return node->config.leases.enabled == LEASES_NO ? "leases are turned off on this node" : NULL;
}

static struct job *lease_of_process(const struct node *node, struct proc_id asker)
{
    ARRAY_FOREACH(each, &node->ledger->jobs) {
        struct job *job = *each;

        if (job->leased && job->end == FOREVER && job->asker == asker.pid &&
            job->asker_start == asker.start)
            return job;
    }
    return NULL;
}

static int identify_job(struct node *node, const struct request *request, const struct order *order,
                        const struct owner *owner, struct ticket *ticket, struct error *err)
{
    const struct job_facts *facts = &order->facts;

    if (facts->label.id[0] && events_may_send(node, request)) {
        ticket->label = facts->label;
        ticket->root = (struct proc_id){(pid_t)facts->pid, facts->pid_start};
    } else if (text_equal(owner->scheduler, "gridengine")) {
        /* Its prolog is root's, and the job itself could ask for more than it was given. */
        return REFUSE(403, "a Grid Engine job gets its GPUs from `qsub -l gpu=N`");
    } else if (owner->scheduler && owner->root.pid) {
        TEXT_COPY(ticket->label.scheduler, owner->scheduler);
        TEXT_COPY(ticket->label.id, owner->id);
        ticket->label.uid = owner->uid;
        ticket->root = owner->root;
    } else {
        return REFUSE(403, "this process is in no scheduler's job; use `gputally run --gpus N`");
    }
    if (!ticket->label.scheduler[0] || !text_is_printable(ticket->label.id) ||
        find_assigner(ticket->label.scheduler) ||
        text_in_list(SCHEDULER_RUN " " SCHEDULER_RESERVE " " SCHEDULER_OUTSIDER,
                     ticket->label.scheduler))
        return REFUSE(400, "a job of '%s' cannot take a lease", ticket->label.scheduler);
    if (!proc_alive(ticket->root))
        return REFUSE(400, "the job has no process");
    if (node->config.leases.enabled == LEASES_NO)
        return REFUSE(403, "%s", orders_refusal(node));
    return 200;
}

static int identify_user(struct node *node, const struct order *order, const struct owner *owner,
                         struct ticket *ticket, struct error *err)
{
    const struct job *outer = jobs_by_ancestry(node, &owner->proc);
    usec_t longest = node->config.leases.max_duration;
    int64_t most = node->config.leases.max_gpus_per_user;
    struct proc command;

    /* A reservation has no process of its own: it takes in what its user starts on its GPUs. */
    if (owner->scheduler || (outer && outer->end == FOREVER && !outer->holds_where_seen &&
                             !job_is(outer, SCHEDULER_RESERVE)))
        return REFUSE(INSIDE_JOB, "this process is in job %s, which has its own GPUs",
                      owner->scheduler ? owner->id : outer->label.id);
    if (orders_refusal(node))
        return REFUSE(403, "%s", orders_refusal(node));
    if (most && order->gpus > most)
        return REFUSE(400, "one user may lease at most %lld GPU%s on this node", (long long)most,
                      most > 1 ? "s" : "");
    if (order->kind == ORDER_RESERVE) {
        if (order->duration < SECOND || order->duration > longest)
            return REFUSE(400, "a reservation on this node lasts from 1s to %s",
                          duration_format(longest).text);
        return 200;
    }
    ticket->root = ticket->asker;
    if (order->command && proc_read((pid_t)order->command, &command) == 0 &&
        command.parent == ticket->asker.pid)
        ticket->command = command.id;
    return 200;
}

/* Each filter in turn, so that the refusal can name the one that left too few. */
static int find_candidates(struct node *node, const struct order *order, struct ticket *ticket,
                           struct error *err)
{
    int present = 0, offered = 0, named = 0, modelled = 0, lost = 0, alike[GPU_MAX_VENDORS] = {0};
    struct device_list ids = {.count = 0};
    /* CUDA shows a program one instance at most, so several must have been meant. */
    bool wants_whole = ticket->count > 1 && order->kind != ORDER_JOB && !*order->ids &&
                       !strcasestr(order->model, "g.") && !strcasestr(order->model, "MIG");
    int instances = 0, most_alike = 0;

    if (driver_problem(node) && order->kind == ORDER_JOB)
        return REFUSE(NOT_NOW, "%s", driver_problem(node));
    if (node->info.fault != FAULT_NONE && node->info.fault != FAULT_HUNG)
        return REFUSE(400, "this node has no GPU to lease: %s", driver_problem(node));
    if (driver_problem(node))
        return REFUSE(503, "%s", driver_problem(node));
    if (devices_parse(node, order->ids, &ids, err) < 0)
        return 400;
    ARRAY_FOREACH(gpu, &node->gpus) {
        const struct device *device = gpu_device(node, gpu);
        int vendor = gpu_vendor_of(device->uuid);
        bool fits = device->present && !gpu->divided;

        present += fits;
        instances += fits && device->parent[0];
        fits = fits && !(wants_whole && device->parent[0]);
        offered += fits = fits && !grants_is_excluded(node, gpu);
        named += fits = fits && (ids.count == 0 || device_list_has(&ids, gpu->key));
        modelled += fits = fits && (strcasestr(device->name, order->model) ||
                                    strcasecmp(gpu_vendors[vendor]->name, order->model) == 0);
        /* A card that is sold as 80 GB reports a little less. */
        if (!fits || ticket->among.count == GPU_MAX_DEVICES ||
            (order->min_memory && device->memory_total < order->min_memory / 100 * 98))
            continue;
        ticket->among.keys[ticket->among.count++] = gpu->key;
        most_alike = (int)max64(most_alike, ++alike[vendor]);
        lost += !vitals_standing(node, gpu).fit &&
                (devices_health(node, gpu, NULL) != HEALTH_STALE || vitals_withdrawal(node, gpu));
    }

    int wanted = ticket->count, fitting = (int)ticket->among.count;
    if (wanted > present)
        return REFUSE(400, "%d GPUs were asked for, and this node has %d", wanted, present);
    if (wants_whole && wanted > present - instances)
        return REFUSE(400,
                      "this node has %d whole GPUs, and a program can use only one MIG instance; "
                      "for several instances, give --ids or --model MIG",
                      present - instances);
    if (wanted > offered)
        return REFUSE(400, "only %d of this node's GPUs can be leased; the rest are excluded",
                      offered);
    if (wanted > named)
        return REFUSE(400, "only %d of the GPUs '%.64s' can be leased", named, order->ids);
    if (wanted > modelled)
        return REFUSE(400, "%d of the GPUs to choose from have '%s' in their name", modelled,
                      order->model);
    if (wanted > fitting)
        return REFUSE(400, "%d of the GPUs to choose from have %s of memory", fitting,
                      size_format(order->min_memory).text);
    if (wanted > most_alike) {
        char counts[160] = "";

        for (int vendor = 0; vendor < gpu_vendor_count; vendor++)
            if (alike[vendor])
                text_append(counts, sizeof(counts), "%s%d of %s's", *counts ? " and " : "",
                            alike[vendor], gpu_vendors[vendor]->title);
        return REFUSE(400, "a lease is of one vendor's GPUs, and there are %s to choose from",
                      counts);
    }
    if (wanted > fitting - lost)
        return REFUSE(order->kind == ORDER_JOB ? NOT_NOW : 400,
                      "%d of the %d GPUs to choose from have failed or are out of service", lost,
                      fitting);
    return 200;
}

int orders_check(struct node *node, const struct request *request, const struct order *order,
                 struct ticket *ticket, struct job **granted, struct error *err)
{
    struct owner owner;
    int status;

    *granted = NULL;
    if (node_is_stand_in(node) || owner_find(request->pid, &owner) < 0)
        return REFUSE(403, "the daemon cannot see this process; it is in another PID namespace");
    *ticket = (struct ticket){
        .asker = owner.proc.id,
        .label.uid = request->uid,
        .kind = order->kind,
        .count = (int)order->gpus,
        .duration = order->duration,
        .adopts = order->adopt && order->kind == ORDER_RESERVE,
        .waits = order->wait,
        .place_told = order->place,
    };
    /* The answer to a grant may have been lost, as when the daemon was killed. */
    if ((*granted = lease_of_process(node, ticket->asker)))
        return 200;
    status = order->kind == ORDER_JOB ? identify_job(node, request, order, &owner, ticket, err)
                                      : identify_user(node, order, &owner, ticket, err);
    if (status != 200)
        return status;

    struct job *job = order->kind == ORDER_JOB ? jobs_find(node, &ticket->label) : NULL;
    if (job && job->end == FOREVER && job->leased && job->pid == ticket->root.pid &&
        job->pid_start == ticket->root.start) {
        *granted = job;
        return 200;
    }
    if (job && job->end == FOREVER && job->label.uid != ticket->label.uid &&
        !events_may_send(node, request))
        return REFUSE(NOT_NOW, "another user's job is running here as %s", job->label.id);
    /* A caller that queued before a restart keeps its place, as far as its age bears that out. */
    usec_t claimed = node_time(node, max64(order->since, ticket->asker.start));
    ticket->asked_at = node_now(node);
    bool returning = claimed < node->started && ticket->asked_at - node->started < 3 * REGATHERING;
    ticket->since = returning ? claimed : ticket->asked_at;
    ticket->former_place = returning ? order->place : 0;
    return find_candidates(node, order, ticket, err);
}
