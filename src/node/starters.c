#include "node/starters.h"

#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "sched/condor/starter.h"
#include "util/text.h"

#define WATCH_PERIOD (500 * MSEC) /* where the kernel cannot tell us when a process ends */
/* After our start, for the monitor to say when the starters ended that went while we were away. */
#define MONITOR_WAIT (10 * SECOND)

static struct proc_id starter_of(const struct job *job)
{
    return (struct proc_id){(pid_t)job->pid, job->pid_start};
}

static struct run *find_run(const struct node *node, int64_t key)
{
    ARRAY_FOREACH(run, &node->starters->runs)
        if ((*run)->job == key)
            return *run;
    return NULL;
}

static void drop_run(struct starters *starters, size_t index)
{
    struct run *run = starters->runs.at[index];

    condor_dismiss_hook(run);
    if (run->watch)
        event_free(run->watch);
    if (run->pidfd >= 0)
        close(run->pidfd);
    free(run);
    array_remove(&starters->runs, index, 1);
    starters->news++;
}

static void on_starter(evutil_socket_t fd, short what, void *arg)
{
    const struct run *run = arg;
    struct node *node = run->node;
    struct job *job = ledger_job(node->ledger, run->job);

    (void)fd;
    if (!(what & EV_READ) && proc_alive(run->starter))
        return;
    event_del(run->watch);
    if (job)
        jobs_end(node, job, node_now(node));
    node_after_look(node);
}

static int open_pidfd(pid_t pid)
{
#ifdef SYS_pidfd_open
    return (int)syscall(SYS_pidfd_open, pid, 0);
#else
    (void)pid;
    return -1;
#endif
}

/* NULL if the starter has gone, or memory is short. */
static struct run *watch(struct node *node, const struct job *job)
{
    struct starters *starters = node->starters;
    struct run *run = find_run(node, job->key);

    if (run || !proc_alive(starter_of(job)) || array_reserve(&starters->runs, 1) < 0 ||
        !(run = malloc(sizeof(*run))))
        return run;
    *run = (struct run){.node = node, .job = job->key, .starter = starter_of(job)};
    starters->runs.at[starters->runs.count++] = run;
    starters->news++;
    run->pidfd = open_pidfd(run->starter.pid);
    run->watch = event_new(node->base, run->pidfd, EV_PERSIST | (run->pidfd < 0 ? 0 : EV_READ),
                           on_starter, run);
    if (run->watch &&
        event_add(run->watch, run->pidfd < 0 ? &(struct timeval){0, WATCH_PERIOD} : NULL) == 0)
        return run;
    drop_run(starters, starters->runs.count - 1);
    return NULL;
}

void starters_look_after(struct node *node)
{
    struct starters *starters = node->starters;
    usec_t now = node_now(node);

    ARRAY_FOREACH(each, &node->ledger->jobs) {
        struct job *job = *each;

        if (job->end == FOREVER && job_is(job, SCHEDULER_CONDOR) && !watch(node, job) &&
            !proc_alive(starter_of(job)) &&
            (job->last_alive >= node->started || now - node->started > MONITOR_WAIT))
            jobs_end(node, job, job->last_alive);
    }
    for (size_t i = starters->runs.count; i-- > 0;) {
        const struct job *job = ledger_job(node->ledger, starters->runs.at[i]->job);

        if (!job || job->end != FOREVER || job->pid != starters->runs.at[i]->starter.pid)
            drop_run(starters, i);
    }
}

static struct job *add_job(struct node *node, const struct job_label *label, struct proc_id starter)
{
    struct job *job = jobs_add(node, label, min64(node_time(node, starter.start), node_now(node)));

    if (!job)
        return NULL;
    job->holds_where_seen = 1;
    job->pid = starter.pid;
    job->pid_start = starter.start;
    jobs_follow(node, job, starter);
    return job;
}

/* A cgroup names only a slot. A process in it that is older than the slot's job is not that job's.
 */
static struct job *job_in_slot(const struct node *node, const struct owner *owner)
{
    ARRAY_FOREACH(job, &node->ledger->jobs)
        if ((*job)->end == FOREVER && job_is(*job, SCHEDULER_CONDOR) &&
            text_equal((*job)->label.slot, owner->id) && (*job)->pid_start <= owner->proc.id.start)
            return *job;
    return NULL;
}

struct job *starters_job_of(struct node *node, const struct owner *owner)
{
    struct job_label label = {.scheduler = SCHEDULER_CONDOR, .uid = UNKNOWN};
    struct job *job;

    if (!owner->starter.pid) {
        if ((job = job_in_slot(node, owner)))
            jobs_follow(node, job, owner->proc.id);
        return job;
    }
    starter_name_run(owner->starter, label.run);
    if ((job = jobs_find(node, &label)))
        return job;
    /* It goes by this until the startd says which job it is. */
    snprintf(label.id, sizeof(label.id), "starter-%d", (int)owner->starter.pid);
    if (owner->uid != NO_UID)
        label.uid = owner->uid;
    return add_job(node, &label, owner->starter);
}

struct run *starters_run_of(struct node *node, pid_t pid)
{
    struct owner owner;
    struct job *job;

    if (owner_find(pid, &owner) < 0)
        return NULL;
    if (text_equal(owner.scheduler, SCHEDULER_CONDOR) && owner.starter.pid)
        job = starters_job_of(node, &owner);
    else
        job = jobs_by_ancestry(node, &owner.proc); /* under a startd that root did not start */
    return job && job->end == FOREVER && job_is(job, SCHEDULER_CONDOR) ? watch(node, job) : NULL;
}

/* We may have noticed late that the slot's last job had gone. Left so, the two would seem to have
 * shared their GPUs for a moment. */
static void end_predecessor(struct node *node, const struct job *job)
{
    ARRAY_FOREACH(each, &node->ledger->jobs) {
        struct job *other = *each;

        if (job_is(other, SCHEDULER_CONDOR) && text_equal(other->label.slot, job->label.slot) &&
            other->start < job->start && other->end > job->start && !proc_alive(starter_of(other)))
            jobs_end(node, other, job->start);
    }
}

static void name_job(struct node *node, struct job *job, const struct job_facts *facts)
{
    const struct run *run = find_run(node, job->key);

    /* The job may run as a slot's account, or as nobody; it is booked to whoever submitted it. */
    if (!text_equal(job->label.user, facts->label.user)) {
        job->label.uid = UNKNOWN;
        job->named = false;
    }
    TEXT_COPY(job->label.id, facts->label.id);
    job_label_merge(&job->label, &facts->label);
    job->announced = max64(job->announced, job->start);
    end_predecessor(node, job);
    if (job->holds_where_seen)
        jobs_set_gpus(node, job, facts);
    if (run && run->exit)
        watch_reach(node, job, run->exit);
    ledger_touch_job(node->ledger, job);
    tenants_reconsider(node);
}

int starters_apply(struct node *node, const struct job_event *event, usec_t time, int64_t *key,
                   struct error *err)
{
    const struct job_facts *facts = &event->facts;
    struct job *job = jobs_find(node, &facts->label);

    if (!facts->label.run[0] || !facts->label.scope[0] || !facts->pid) {
        error_set(err, "an HTCondor job needs its run, its scope and its starter's PID");
        return 400;
    }
    if (!job && jobs_last_end(node, &facts->label, key))
        return 200;
    if (!job && !(job = add_job(node, &facts->label,
                                (struct proc_id){(pid_t)facts->pid, facts->pid_start}))) {
        error_memory(err);
        return 503;
    }
    /* The end comes first, so that a job heard of late never holds its GPUs beyond it. */
    if (event->kind == EVENT_END)
        jobs_end(node, job, time);
    name_job(node, job, facts);
    *key = job->key;
    return 200;
}

bool starters_vouch_for(struct node *node, const struct request *sender)
{
    /* The startd is root for moments, and its word cannot be had then. */
    if (sender->uid != node->starters->account && starter_startd_vouches(sender->pid, sender->uid))
        node->starters->account = sender->uid;
    return sender->uid != NO_UID && sender->uid == node->starters->account;
}

static void on_timer(evutil_socket_t fd, short what, void *node)
{
    (void)fd;
    (void)what;
    condor_answer_waiting(node);
}

int starters_create(struct node *node)
{
    struct starters *starters = node->starters = calloc(1, sizeof(*starters));

    if (!starters || !(starters->timer = evtimer_new(node->base, on_timer, node)))
        return -1;
    starters->account = NO_UID;
    starters->news = clock_boot(); /* more than any daemon before us counted to */
    return 0;
}

void starters_destroy(struct node *node)
{
    struct starters *starters = node->starters;

    if (!starters)
        return;
    while (starters->runs.count > 0)
        drop_run(starters, 0);
    ARRAY_FOREACH(poll, &starters->polls)
        request_fail(poll->request, 503, "gputallyd is stopping");
    array_free(&starters->runs);
    array_free(&starters->polls);
    if (starters->timer)
        event_free(starters->timer);
    free(starters);
}
