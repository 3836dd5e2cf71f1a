/* A job's beginning and end, as hooks, `begin`, `end` and `run` tell them.
 *
 * A hook that gets no answer in time also spools its event, so one may come twice, and late. Each
 * is judged by the time that it carries. */
#include <stdio.h>

#include "engine/events.h"
#include "util/text.h"

#define SAME_MOMENT MSEC

struct occasion {
    struct engine *engine;
    const struct job_facts *facts;
    const struct caller *sender;
    usec_t time;
    int64_t *key;
    struct error *err;
};

#undef REFUSE
#define REFUSE(status, ...) (error_set(it->err, __VA_ARGS__), (status))

/* Only the wall clock places an event of a boot that the ledger does not know, and roughly. */
static usec_t time_in_earlier_boot(const struct engine *engine, const struct job_event *event)
{
    usec_t time = event->wall - engine->ledger->skew;

    ARRAY_FOREACH(stretch, &engine->ledger->stretches)
        if (stretch->boot_id[0] && text_equal(stretch->boot_id, event->boot_id))
            time = stretch->base + event->boot;
    return min64(time, book_time(engine, 0));
}

static usec_t time_of(const struct engine *engine, const struct job_event *event)
{
    if (text_equal(event->boot_id, engine->clock.boot_id))
        return min64(book_time(engine, event->boot), engine->now);
    return time_in_earlier_boot(engine, event);
}

static int done(const struct occasion *it, const struct job *job)
{
    *it->key = job ? job->key : 0;
    return job ? 200 : REFUSE(503, "out of memory");
}

static int begin_run(const struct occasion *it)
{
    struct engine *engine = it->engine;
    struct owner owner;
    struct proc command;

    if (engine->host.owner_find(it->sender->pid, &owner) < 0)
        return REFUSE(409, "the daemon cannot see this process; it is in another PID namespace");

    const struct job *outer = jobs_by_ancestry(engine, &owner.proc);
    if ((outer && outer->end == FOREVER) || (owner.scheduler && !engine->stand_in))
        return REFUSE(409,
                      "this process is in a job already, and its GPU use is recorded for that job");
    ARRAY_FOREACH(job, &engine->ledger->live)
        if ((*job)->end == FOREVER && job_is(*job, SCHEDULER_RESERVE) &&
            (*job)->label.uid == (int64_t)it->sender->uid)
            return REFUSE(409, "this user's GPU use is recorded for the reservation %s",
                          (*job)->label.id);
    if (jobs_check_room(engine, it->sender->uid, it->err) < 0)
        return 429;

    struct job *job = jobs_add_local(engine, SCHEDULER_RUN, "run", it->sender->uid, engine->now);
    if (!job)
        return done(it, NULL);
    /* No ledger will have it, so its id must not look like one that a ledger has. */
    if (engine->stand_in)
        snprintf(job->label.id, sizeof(job->label.id), "pid-%d", (int)owner.proc.id.pid);
    job->holds_where_seen = 1;
    job->pid = owner.proc.id.pid;
    job->pid_start = owner.proc.id.start;
    /* The driver's accounting may be all that ever names a brief command. */
    if (engine->host.proc_read((pid_t)it->facts->pid, &command) == 0 &&
        command.parent == owner.proc.id.pid) {
        job->backup_pid = command.id.pid;
        job->backup_start = command.id.start;
    }
    jobs_follow(engine, job, owner.proc.id);
    jobs_look_at(engine, job);
    return done(it, job);
}

static int end_run(const struct occasion *it)
{
    struct job *job = jobs_find(it->engine, &it->facts->label);

    if (!job)
        return REFUSE(404, "unknown job '%s'", it->facts->label.id);
    if (job->label.uid != (int64_t)it->sender->uid || job->pid != it->sender->pid)
        return REFUSE(403, "only the process that began %s can end it", job->label.id);
    /* Anything more would be the user's word against the node's. */
    if (it->facts->label.end_reason <= END_KILLED)
        jobs_note_end(it->engine, job, it->facts->label.end_reason);
    if (!job->leased || !jobs_outlives_root(it->engine, job))
        jobs_end(it->engine, job, it->engine->now);
    return done(it, job);
}

static bool holds_just(const struct job *job, const struct device_list *list)
{
    size_t held = 0;

    ARRAY_FOREACH(gpu, &job->gpus) {
        if (gpu->held && !device_list_has(list, gpu->device))
            return false;
        held += (size_t)gpu->held;
    }
    return held == list->count;
}

/* What a person typed is checked; what a scheduler says is booked as well as it can be. */
static int check_begin(const struct occasion *it, const struct job *running)
{
    const struct job_label *label = &it->facts->label;
    struct device_list list;

    if (devices_parse(it->engine, it->facts->gpus, &list, it->err) < 0)
        return 400;
    if (list.count == 0)
        return REFUSE(400, "the job's list of GPUs is empty");
    if (!label->user[0])
        return REFUSE(400, "the job has no user");
    if (running && (!holds_just(running, &list) || !text_equal(running->label.user, label->user)))
        return REFUSE(409,
                      "job '%s' is running already, for %s and maybe on other GPUs; end it first",
                      label->id, running->label.user);
    return 200;
}

static int begin_job(const struct occasion *it)
{
    const struct job_facts *facts = it->facts;
    struct engine *engine = it->engine;
    struct job *job = jobs_find(engine, &facts->label);
    bool by_hand = text_equal(facts->label.scheduler, SCHEDULER_BEGIN);
    usec_t boot = book_time(engine, 0);
    int status;

    if (!job || job->end != FOREVER) {
        if (it->time <= jobs_last_end(engine, &facts->label, it->key))
            return 200;
        job = NULL;
    } else if (job->announced && it->time < job->announced + SAME_MOMENT) {
        return done(it, job);
    }
    if (by_hand && it->sender && (status = check_begin(it, job)) != 200)
        return status;
    /* The id is in use again, and we missed the end of its last run. */
    if (job && ((job->announced && !by_hand) ||
                (engine->rebooted && job->start < boot && it->time > boot))) {
        jobs_end(engine, job, min64(job->last_alive, it->time));
        job = NULL;
    }
    if (!job) {
        if (!(job = jobs_add(engine, &facts->label, it->time)))
            return done(it, NULL);
        job->last_alive = it->time;
    }
    job_label_merge(&job->label, &facts->label);
    ledger_backdate_job(engine->ledger, job, it->time);
    job->announced = it->time;
    job->het_leader = facts->het_leader;
    job->holds_where_seen = 1;
    jobs_set_gpus(engine, job, facts);
    if (facts->pid && !job->pid) {
        job->pid = facts->pid;
        job->pid_start = facts->pid_start;
    }
    if (facts->pid && it->time > boot)
        jobs_follow(engine, job, (struct proc_id){(pid_t)facts->pid, facts->pid_start});
    ledger_touch_job(engine->ledger, job);
    tenants_reconsider(engine);
    return done(it, job);
}

/* `end` names no scheduler and need name no cluster, so that an admin can end any job with it. */
static int find_by_id(const struct occasion *it, struct job **found)
{
    const struct job_label *label = &it->facts->label;

    ARRAY_FOREACH(each, &it->engine->ledger->jobs) {
        struct job *job = *each;

        if (!text_equal(job->label.id, label->id) || job_is(job, SCHEDULER_OUTSIDER) ||
            (label->scope[0] && !text_equal(job->label.scope, label->scope)) ||
            (*found && (*found)->end == FOREVER && job->end != FOREVER))
            continue;
        if (*found && (*found)->end == FOREVER)
            return REFUSE(409, "more than one running job has the id '%s'; give its --cluster",
                          label->id);
        *found = job;
    }
    return 200;
}

static int end_job(const struct occasion *it)
{
    const struct job_facts *facts = it->facts;
    struct engine *engine = it->engine;
    struct job *job = jobs_find(engine, &facts->label);
    bool by_hand = text_equal(facts->label.scheduler, SCHEDULER_BEGIN);

    if (by_hand && (!job || job->end != FOREVER)) {
        job = NULL;
        if (find_by_id(it, &job) != 200)
            return 409;
    }
    /* A second Epilog is for a second run, whose Prolog can be skipped after a quick requeue. */
    if (job && !by_hand && job->end_told && it->time >= job->end + SAME_MOMENT)
        job = NULL;
    if (!job) {
        usec_t last_end = jobs_last_end(engine, &facts->label, it->key);
        /* A stored run may have been ended on its scheduler's word, which is in whole seconds. */
        usec_t margin = jobs_find(engine, &facts->label) ? SAME_MOMENT : SECOND;

        if (*it->key && (by_hand || it->time < last_end + margin))
            return 200;
        if (by_hand)
            return REFUSE(404, "unknown job '%s': it was never begun on this node",
                          facts->label.id);
        /* Its beginning was missed. The scheduler will be asked when that was. */
        if (!(job = jobs_add(engine, &facts->label, it->time)))
            return done(it, NULL);
        job->holds_where_seen = 1;
    }
    /* This ended an earlier run, whose end may have had to be guessed. */
    if (it->time < max64(job->announced, job->start)) {
        struct job *earlier = jobs_find_at(engine, &facts->label, it->time);

        if (earlier && earlier != job && !earlier->end_told)
            jobs_end(engine, earlier, it->time);
        return done(it, job);
    }
    if (!by_hand) {
        job_label_merge(&job->label, &facts->label);
        job->het_leader = facts->het_leader;
        if (!job->announced && facts->start > 0)
            ledger_backdate_job(engine->ledger, job, facts->start - engine->ledger->skew);
        if (job->holds_where_seen && job->end == FOREVER)
            jobs_set_gpus(engine, job, facts);
    }
    jobs_note_end(engine, job, facts->label.end_reason);
    jobs_end(engine, job, it->time);
    /* If a guess has ended it sooner, this same event may come again, and is no second run's. */
    job->end_told |= it->time < job->end + SAME_MOMENT;
    return done(it, job);
}

int events_apply(struct engine *engine, const struct job_event *event, const struct caller *sender,
                 int64_t *key, struct error *err)
{
    const struct occasion *it =
        &(struct occasion){engine, &event->facts, sender, time_of(engine, event), key, err};
    const char *scheduler = event->facts.label.scheduler;
    bool begins = event->kind == EVENT_BEGIN;

    if (begins && sender && jobs_check_room(engine, NO_UID, err) < 0)
        return 503;
    if (text_equal(scheduler, SCHEDULER_RUN) && sender)
        return begins ? begin_run(it) : end_run(it);
    if (sender && !sender->trusted)
        return REFUSE(403,
                      "permission denied: only root, the daemon's user and scheduler_users may "
                      "begin and end jobs");
    if (!text_equal(scheduler, SCHEDULER_BEGIN) && !traits_named(scheduler)->sends_events)
        return REFUSE(400, "unknown scheduler '%s'", scheduler);
    if (!event->facts.label.id[0])
        return REFUSE(400, "the job has no id");
    if (traits_named(scheduler)->apply)
        return traits_named(scheduler)->apply(engine, event, it->time, key, err);
    traits_note_presence(engine, scheduler);
    return begins ? begin_job(it) : end_job(it);
}
