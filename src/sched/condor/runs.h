/* The monitor's own record of its startd's jobs. It needs no daemon, so one that was away can be
 * told afterwards of every job that ran meanwhile. */
#ifndef GPUTALLY_SCHED_CONDOR_RUNS_H
#define GPUTALLY_SCHED_CONDOR_RUNS_H

#include "sched/condor/slots.h"
#include "sched/condor/starter.h"

#define RUNS_MOST_ENDED 4096 /* kept for the daemon; beyond that the oldest is dropped */

/* Times are on the boot clock. */
struct condor_run {
    struct proc_id starter;
    struct job_label job; /* with an id once the startd has been asked */
    char *gpus;           /* its slot's AssignedGPUs; NULL until then */
    int64_t job_start;
    usec_t last_alive, end; /* `end` is 0 while it runs */
    usec_t ask_at;          /* when next to ask the startd about it */
    bool wanted;            /* it has GPUs, or the daemon has seen it on one */
    bool told;              /* the daemon that last answered knows of it */
    bool shown;             /* the startd has a block of its figures */
    int64_t shown_final;    /* which final figures those are; 0 if they are not final */
};

struct condor_runs {
    struct proc_id startd;
    ARRAY(struct condor_run) all; /* oldest first */
    usec_t now;
};

/* Notes which starters have come and gone. */
void condor_runs_scan(struct condor_runs *runs);

/* Whether one is waiting for condor_runs_name(). */
bool condor_runs_need_names(const struct condor_runs *runs);

/* `slots` is an answer that the startd gave after the last scan, or NULL if it gave none. */
void condor_runs_name(struct condor_runs *runs, const struct condor_slots *slots);

void condor_run_facts(const struct condor_run *run, struct job_facts *facts);

/* Drops those that have ended, and that neither the daemon nor the startd needs to hear of. */
void condor_runs_tidy(struct condor_runs *runs);
void condor_runs_free(struct condor_runs *runs);

#endif
