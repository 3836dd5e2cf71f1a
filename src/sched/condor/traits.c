/* How the engine treats HTCondor's jobs. Each lasts as long as its starter, which is how long its
 * GPUs are kept from others. Nothing that a job can say begins or ends it. */
#include <stdio.h>

#include "engine/attribution.h"
#include "sched/condor/starter.h"
#include "util/text.h"

static struct job *add_job(struct engine *engine, const struct job_label *label,
                           struct proc_id starter)
{
    struct job *job = jobs_add(engine, label, min64(book_time(engine, starter.start), engine->now));

    if (!job)
        return NULL;
    job->holds_where_seen = 1;
    job->pid = starter.pid;
    job->pid_start = starter.start;
    jobs_follow(engine, job, starter);
    return job;
}

/* A cgroup names only a slot. A process in it that is older than the slot's job is not that job's.
 */
static struct job *job_in_slot(const struct engine *engine, const struct owner *owner)
{
    ARRAY_FOREACH(job, &engine->ledger->live)
        if ((*job)->end == FOREVER && job_is(*job, "condor") &&
            text_equal((*job)->label.slot, owner->id) && (*job)->pid_start <= owner->proc.id.start)
            return *job;
    return NULL;
}

static struct job *job_of(struct engine *engine, const struct owner *owner)
{
    struct job_label label = {.scheduler = "condor", .uid = UNKNOWN};
    struct job *job;

    if (!owner->starter.pid) {
        if ((job = job_in_slot(engine, owner)))
            jobs_follow(engine, job, owner->proc.id);
        return job;
    }
    starter_name_run(owner->starter, label.run);
    if ((job = jobs_find(engine, &label)))
        return job;
    /* It goes by this until the startd says which job it is. */
    snprintf(label.id, sizeof(label.id), "starter-%d", (int)owner->starter.pid);
    if (owner->uid != NO_UID)
        label.uid = owner->uid;
    return add_job(engine, &label, owner->starter);
}

/* We may have noticed late that the slot's last job had gone. Left so, the two would seem to have
 * shared their GPUs for a moment. */
static void end_predecessor(struct engine *engine, const struct job *job)
{
    ARRAY_FOREACH(each, &engine->ledger->jobs) {
        struct job *other = *each;

        if (job_is(other, "condor") && text_equal(other->label.slot, job->label.slot) &&
            other->start < job->start && other->end > job->start &&
            !engine->host.proc_alive(job_root(other)))
            jobs_end(engine, other, job->start);
    }
}

static void name_job(struct engine *engine, struct job *job, const struct job_facts *facts)
{
    /* The job may run as a slot's account, or as nobody; it is booked to whoever submitted it. */
    if (!text_equal(job->label.user, facts->label.user)) {
        job->label.uid = UNKNOWN;
        job->named = false;
    }
    TEXT_COPY(job->label.id, facts->label.id);
    job_label_merge(&job->label, &facts->label);
    job->announced = max64(job->announced, job->start);
    end_predecessor(engine, job);
    if (job->holds_where_seen)
        jobs_set_gpus(engine, job, facts);
    ledger_touch_job(engine->ledger, job);
    tenants_reconsider(engine);
}

static int apply(struct engine *engine, const struct job_event *event, usec_t time, int64_t *key,
                 struct error *err)
{
    const struct job_facts *facts = &event->facts;
    struct job *job = jobs_find(engine, &facts->label);

    if (!facts->label.run[0] || !facts->label.scope[0] || !facts->pid) {
        error_set(err, "an HTCondor job needs its run, its scope and its starter's PID");
        return 400;
    }
    if (!job && jobs_last_end(engine, &facts->label, key))
        return 200;
    if (!job && !(job = add_job(engine, &facts->label,
                                (struct proc_id){(pid_t)facts->pid, facts->pid_start}))) {
        error_memory(err);
        return 503;
    }
    /* The end comes first, so that a job heard of late never holds its GPUs beyond it. */
    if (event->kind == EVENT_END)
        jobs_end(engine, job, time);
    name_job(engine, job, facts);
    *key = job->key;
    return 200;
}

const struct scheduler_traits condor_traits = {
    "condor",
    .assigns_gpus = "HTCondor assigns this node's GPUs, so there are no leases here; use "
                    "`condor_submit` with `request_gpus = N`, and -interactive for a shell",
    .sends_events = true,
    .job_of = job_of,
    .apply = apply,
};
