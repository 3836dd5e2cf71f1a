/* Checks a request for a lease: who is asking, and whether this node could ever meet it. */
#include "engine/leases/state.h"
#include "util/text.h"
#include "util/units.h"

const char *leases_refusal(const struct engine *engine)
{
    if (engine->config->leases.enabled == LEASES_AUTO)
        return traits_named(engine->assigning_scheduler)->assigns_gpus;
    return engine->config->leases.enabled == LEASES_NO ? "leases are turned off on this node"
                                                       : NULL;
}

static struct job *lease_of_process(const struct engine *engine, struct proc_id asker)
{
    ARRAY_FOREACH(job, &engine->ledger->live)
        if (leases_is_in_force(*job) && (*job)->asker == asker.pid &&
            (*job)->asker_start == asker.start)
            return *job;
    return NULL;
}

static int identify_job(struct engine *engine, const struct caller *caller,
                        const struct order *order, const struct owner *owner, struct ticket *ticket,
                        struct error *err)
{
    const struct job_facts *facts = &order->facts;

    if (facts->label.id[0] && caller->trusted) {
        ticket->label = facts->label;
        ticket->root = (struct proc_id){(pid_t)facts->pid, facts->pid_start};
    } else if (traits_named(owner->scheduler)->leases_by_hook) {
        return REFUSE(403, "%s", traits_named(owner->scheduler)->leases_by_hook);
    } else if (owner->scheduler && owner->root.pid) {
        TEXT_COPY(ticket->label.scheduler, owner->scheduler);
        TEXT_COPY(ticket->label.id, owner->id);
        ticket->label.uid = owner->uid;
        ticket->label.cpus = facts->label.cpus;
        ticket->label.submit = min64(facts->label.submit, engine->wall);
        ticket->root = owner->root;
    } else {
        return REFUSE(403, "this process is not in a scheduler's job; use `gputally run --gpus N`");
    }
    if (!ticket->label.scheduler[0] || !text_is_printable(ticket->label.id) ||
        traits_named(ticket->label.scheduler)->assigns_gpus ||
        text_in_list(SCHEDULER_RUN " " SCHEDULER_RESERVE " " SCHEDULER_OUTSIDER,
                     ticket->label.scheduler))
        return REFUSE(400, "a job of '%s' cannot take a lease", ticket->label.scheduler);
    if (!engine->host.proc_alive(ticket->root))
        return REFUSE(400, "the job has no process");
    if (engine->config->leases.enabled == LEASES_NO)
        return REFUSE(403, "%s", leases_refusal(engine));
    return 200;
}

static int identify_user(struct engine *engine, const struct order *order,
                         const struct owner *owner, struct ticket *ticket, struct error *err)
{
    const struct job *outer = jobs_by_ancestry(engine, &owner->proc);
    usec_t longest = engine->config->leases.max_duration;
    int64_t most = engine->config->leases.max_gpus_per_user;
    struct proc command;

    /* A reservation has no process of its own: it takes in what its user starts on its GPUs. */
    if (owner->scheduler || (outer && outer->end == FOREVER && !outer->holds_where_seen &&
                             !job_is(outer, SCHEDULER_RESERVE)))
        return REFUSE(INSIDE_JOB, "this process is in job %s, which has its own GPUs",
                      owner->scheduler ? owner->id : outer->label.id);
    if (leases_refusal(engine))
        return REFUSE(403, "%s", leases_refusal(engine));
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
    if (order->command && engine->host.proc_read((pid_t)order->command, &command) == 0 &&
        command.parent == ticket->asker.pid)
        ticket->command = command.id;
    return 200;
}

/* Each filter in turn, so that the refusal can name the one that left too few. */
static int find_candidates(struct engine *engine, const struct order *order, struct ticket *ticket,
                           struct error *err)
{
    int present = 0, offered = 0, named = 0, modelled = 0, lost = 0, alike[GPU_MAX_VENDORS] = {0};
    struct device_list ids = {.count = 0};
    /* CUDA shows a program one instance at most, so several must have been meant. */
    bool wants_whole = ticket->count > 1 && order->kind != ORDER_JOB && !*order->ids &&
                       !strcasestr(order->model, "g.") && !strcasestr(order->model, "MIG");
    int instances = 0, most_alike = 0;

    if (devices_problem(engine) && order->kind == ORDER_JOB)
        return REFUSE(NOT_NOW, "%s", devices_problem(engine));
    if (devices_driver(engine)->fault != FAULT_NONE && devices_driver(engine)->fault != FAULT_HUNG)
        return REFUSE(400, "this node has no GPU to lease: %s", devices_problem(engine));
    if (devices_problem(engine))
        return REFUSE(503, "%s", devices_problem(engine));
    if (devices_parse(engine, order->ids, &ids, err) < 0)
        return 400;
    ARRAY_FOREACH(gpu, &engine->gpus) {
        const struct device *device = gpu->device;
        int vendor = gpu_vendor_of(device->uuid);
        bool fits = device->present && !gpu->divided;

        present += fits;
        instances += fits && device->parent[0];
        fits = fits && !(wants_whole && device->parent[0]);
        offered += fits = fits && !leases_excludes(engine, gpu);
        named += fits = fits && (ids.count == 0 || device_list_has(&ids, gpu->key));
        modelled += fits = fits && (strcasestr(device->name, order->model) ||
                                    strcasecmp(gpu_vendors[vendor]->name, order->model) == 0);
        /* A card that is sold as 80 GB reports a little less. */
        if (!fits || ticket->among.count == GPU_MAX_DEVICES ||
            (order->min_memory && device->memory_total < order->min_memory / 100 * 98))
            continue;
        ticket->among.keys[ticket->among.count++] = gpu->key;
        most_alike = (int)max64(most_alike, ++alike[vendor]);
        lost +=
            !vitals_standing(engine, gpu).fit &&
            (devices_health(engine, gpu, NULL) != HEALTH_STALE || vitals_withdrawal(engine, gpu));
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
        return REFUSE(
            400, "all GPUs of a lease must be from one vendor, and there are %s to choose from",
            counts);
    }
    if (wanted > fitting - lost)
        return REFUSE(order->kind == ORDER_JOB ? NOT_NOW : 400,
                      "%d of the %d GPUs to choose from have failed or are out of service", lost,
                      fitting);
    return 200;
}

int orders_check(struct engine *engine, const struct caller *caller, const struct order *order,
                 struct ticket *ticket, struct job **granted, struct error *err)
{
    struct owner owner;
    int status;

    *granted = NULL;
    if (engine->stand_in || engine->host.owner_find(caller->pid, &owner) < 0)
        return REFUSE(403, "the daemon cannot see this process; it is in another PID namespace");
    *ticket = (struct ticket){
        .asker = owner.proc.id,
        .label.uid = caller->uid,
        .kind = order->kind,
        .count = (int)order->gpus,
        .duration = order->duration,
        .adopts = order->adopt && order->kind == ORDER_RESERVE,
        .waits = order->wait,
        .place_told = order->place,
    };
    /* The answer to a grant may have been lost, as when the daemon was killed. */
    if ((*granted = lease_of_process(engine, ticket->asker)))
        return 200;
    status = order->kind == ORDER_JOB ? identify_job(engine, caller, order, &owner, ticket, err)
                                      : identify_user(engine, order, &owner, ticket, err);
    if (status != 200)
        return status;
    TEXT_COPY(ticket->label.array, order->facts.label.array);

    struct job *job = order->kind == ORDER_JOB ? jobs_find(engine, &ticket->label) : NULL;
    if (job && leases_is_in_force(job) && job->pid == ticket->root.pid &&
        job->pid_start == ticket->root.start) {
        *granted = job;
        return 200;
    }
    if (job && job->end == FOREVER && job->label.uid != ticket->label.uid && !caller->trusted)
        return REFUSE(NOT_NOW, "another user's job is running here as %s", job->label.id);
    /* A caller that queued before a restart keeps its place, as far as its age bears that out. */
    usec_t claimed = book_time(engine, max64(order->since, ticket->asker.start));
    ticket->asked_at = engine->now;
    bool returning =
        claimed < engine->started && ticket->asked_at - engine->started < 3 * REGATHERING;
    ticket->since = returning ? claimed : ticket->asked_at;
    ticket->former_place = returning ? order->place : 0;
    return find_candidates(engine, order, ticket, err);
}
