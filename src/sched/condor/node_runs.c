#include "sched/condor/node_runs.h"

#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "sched/condor/figures.h"
#include "sched/condor/starter.h"
#include "util/text.h"

#define WATCH_PERIOD (500 * MSEC) /* where the kernel cannot tell us when a process ends */
/* After our start, for the monitor to say when the starters ended that went while we were away. */
#define MONITOR_WAIT (10 * SECOND)

json_t *starters_run_json(const struct run *run)
{
    const struct job *job = ledger_job(run->starters->node->engine->ledger, run->job);

    if (!job)
        return json_object();
    ledger_book(run->starters->node->engine->ledger);
    return json_pack("{s:s, s:I, s:o}", "run", job->label.run, "final_news",
                     (json_int_t)run->final_news, "figures",
                     figures_json(job, max64(job->announced, job->start),
                                  run->exit ? run->exit : FOREVER, run->final_news));
}

void starters_dismiss_hook(struct run *run)
{
    if (run->hook)
        request_reply(run->hook, starters_run_json(run));
    run->hook = NULL;
}

static struct run *find_run(struct starters *starters, int64_t key)
{
    ARRAY_FOREACH(run, &starters->runs)
        if ((*run)->job == key)
            return *run;
    return NULL;
}

void starters_drop_run(struct starters *starters, size_t index)
{
    struct run *run = starters->runs.at[index];

    starters_dismiss_hook(run);
    if (run->watch)
        event_free(run->watch);
    if (run->pidfd >= 0)
        close(run->pidfd);
    free(run);
    array_remove(&starters->runs, index, 1);
    starters->news++;
}

/* A starter that fails before its job begins runs no exit hook, and that proves nothing. */
static void count_end(const struct run *run, const struct job *job)
{
    struct starters *starters = run->starters;

    starters->hooked |= run->exit != 0;
    if (run->exit)
        starters->unhooked = 0;
    else if (run->prepared || (job_usage(job).allocated > 0 && job_usage(job).busy > 0))
        starters->unhooked++;
}

static void on_starter(evutil_socket_t fd, short what, void *arg)
{
    const struct run *run = arg;
    struct node *node = run->starters->node;
    struct job *job = ledger_job(node->engine->ledger, run->job);

    (void)fd;
    if (!(what & EV_READ) && proc_alive(run->starter))
        return;
    event_del(run->watch);
    if (job)
        jobs_end(node_engine(node), job, node_now(node));
    node_review(node);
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
static struct run *watch(struct starters *starters, const struct job *job)
{
    struct node *node = starters->node;
    struct run *run = find_run(starters, job->key);

    if (run || !proc_alive(job_root(job)) || array_reserve(&starters->runs, 1) < 0 ||
        !(run = malloc(sizeof(*run))))
        return run;
    *run = (struct run){.starters = starters, .job = job->key, .starter = job_root(job)};
    starters->runs.at[starters->runs.count++] = run;
    starters->news++;
    run->pidfd = open_pidfd(run->starter.pid);
    run->watch = event_new(node->base, run->pidfd, EV_PERSIST | (run->pidfd < 0 ? 0 : EV_READ),
                           on_starter, run);
    if (run->watch &&
        event_add(run->watch, run->pidfd < 0 ? &(struct timeval){0, WATCH_PERIOD} : NULL) == 0)
        return run;
    starters_drop_run(starters, starters->runs.count - 1);
    return NULL;
}

void starters_look_after(struct starters *starters)
{
    struct node *node = starters->node;
    usec_t now = node_now(node);

    ARRAY_FOREACH(each, &node->engine->ledger->live) {
        struct job *job = *each;

        if (job->end == FOREVER && job_is(job, "condor") && !watch(starters, job) &&
            !proc_alive(job_root(job)) &&
            (job->last_alive >= node->engine->started ||
             now - node->engine->started > MONITOR_WAIT))
            jobs_end(node_engine(node), job, job->last_alive);
    }
    for (size_t i = starters->runs.count; i-- > 0;) {
        const struct job *job = ledger_job(node->engine->ledger, starters->runs.at[i]->job);

        if (job && job->end != FOREVER)
            count_end(starters->runs.at[i], job);
        if (!job || job->end != FOREVER || job->pid != starters->runs.at[i]->starter.pid)
            starters_drop_run(starters, i);
    }
}

struct run *starters_run_of(struct starters *starters, pid_t pid)
{
    struct node *node = starters->node;
    struct owner owner;
    struct job *job;

    if (owner_find(pid, &owner) < 0)
        return NULL;
    /* A pilot's starter can be inside a job of any scheduler. */
    if (owner.starter.pid || starter_above(&owner.proc, &owner.starter))
        job = traits_named("condor")->job_of(node_engine(node), &owner);
    else
        job = jobs_by_ancestry(node_engine(node), &owner.proc); /* under another account's startd */
    return job && job->end == FOREVER && job_is(job, "condor") ? watch(starters, job) : NULL;
}
