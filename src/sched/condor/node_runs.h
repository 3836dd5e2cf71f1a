/* The starters of HTCondor's running jobs, as the daemon watches them. */
#ifndef GPUTALLY_SCHED_CONDOR_NODE_RUNS_H
#define GPUTALLY_SCHED_CONDOR_NODE_RUNS_H

#include "node/plugins.h"

/* A job whose starter has not been seen to end. */
struct run {
    struct starters *starters;
    int64_t job;
    struct proc_id starter;
    int pidfd; /* or -1 */
    struct event *watch;
    bool prepared; /* its prepare hook has called */

    /* The exit hook's word that the job's own processes are done. It only sets the span that the
     * job's average is taken over, and lapses if they are not. */
    usec_t exit, exit_told; /* 0 for none */
    struct proc_id exit_step;
    int exits;
    bool reaching;        /* its devices are being booked up to `exit` */
    int64_t final_news;   /* the news that its figures are final; 0 while they are not */
    struct request *hook; /* waiting for that */
    usec_t hook_due;
};

/* A monitor's request that waits for news. */
struct poll {
    struct request *request;
    int64_t seen;
    usec_t due;
};

struct starters {
    struct node *node;
    ARRAY(usec_t) reported; /* by device: a monitor has been told of its work up to here */
    ARRAY(struct run *) runs;
    ARRAY(struct poll) polls;
    struct event *timer;
    int64_t news, published; /* how much has happened, and how much a monitor has passed on */
    usec_t polled_at;        /* 0 if no monitor has called */
    usec_t monitor_since;    /* when the present one began, or we did */
    int64_t unhooked;        /* runs in a row that ended with no call of the exit hook */
    bool hooked;             /* some run did end with one */
    uid_t account;           /* that a startd has vouched for, or NO_UID */
};

/* The run that the process is part of, which is begun if need be; or NULL. */
struct run *starters_run_of(struct starters *starters, pid_t pid);

/* Gives each running job its run, and ends the jobs whose starters went unwatched. */
void starters_look_after(struct starters *starters);

/* Whether the startd has said which job it is. */
static inline bool starters_is_named(const struct job *job)
{
    return job->label.scope[0];
}

json_t *starters_run_json(const struct run *run);
/* Answers the run's hook, if one waits, with what is known. */
void starters_dismiss_hook(struct run *run);
void starters_drop_run(struct starters *starters, size_t index);

#endif
