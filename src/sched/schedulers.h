/* What can be asked of each scheduler, and done through it. Every call here runs the scheduler's
 * commands and blocks. */
#ifndef GPUTALLY_SCHED_SCHEDULERS_H
#define GPUTALLY_SCHED_SCHEDULERS_H

#include "sched/listing.h"
#include "sched/nodes.h"
#include "sched/summary.h"
#include "util/config.h"

/* How a line that policy tells a job begins; and the last one, before it is stopped. */
#define TOLD_PREFIX "gputally: "
#define STOP_PREFIX TOLD_PREFIX "STOP: "

/* Whether users see each other's jobs. Of two schedulers' answers, the later in this list wins. */
enum job_privacy {
    JOBS_NO_SCHEDULER,
    JOBS_SHOWN,
    JOBS_UNKNOWN,
    JOBS_HIDDEN,
};

/* Each scheduler's folder defines this as NAME_queue; with only a name, if it has no queue to read.
 * Each action takes jobs from a listing made just before, and is NULL where the scheduler has none.
 * Text may hold anything; it is made one printable line. */
struct scheduler {
    const char *name; /* as in job_label.scheduler */
    enum policy_stop usual_stop;

    /* Fills a zeroed listing, sorted. An answer that is not wholly understood is a failure, so an
     * empty listing always means an empty queue. */
    int (*list)(const struct config *config, struct listing *listing, struct error *err);

    /* Puts `text` in a running job's output. Returns 1, with the reason, if that is not known to be
     * a place where its owner can read it. */
    int (*tell)(const struct config *config, const struct listed_job *job, const char *text,
                struct error *err);
    /* Fails unless the text that `tell` was given can be read in that output now. */
    int (*read_back)(const struct config *config, const struct listed_job *job, const char *text,
                     struct error *err);
    int (*signal)(const struct config *config, const struct listed_job *job, int number,
                  struct error *err);
    /* Records `reason` with the job, where the scheduler has a place for it. `how` is never
     * STOP_AS_USUAL. After STOP_BY_HOLD, the job waits until its owner releases it. */
    int (*stop)(const struct config *config, const struct listed_job *job, enum policy_stop how,
                const char *reason, struct error *err);

    /* These two take any number of jobs, and go on past one that fails. Which of them took effect
     * is known only from the next listing. `hold` passes over jobs that are neither LISTED_WAITING
     * nor LISTED_BLOCKED, and `release` over those that are neither LISTED_HELD_BY_US nor marked.
     */
    int (*hold)(const struct config *config, const struct listed_job *const jobs[], size_t count,
                const char *reason, struct error *err);
    int (*release)(const struct config *config, const struct listed_job *const jobs[], size_t count,
                   struct error *err);
    bool lowers; /* `hold` only lowers a job's priority, and jobs start in the order of that */
    bool holds_requeued; /* STOP_BY_REQUEUE goes on to `hold` the job, or it could start at once */

    /* What `private = auto` follows; NULL if it has no such setting. `in_use` if its jobs have been
     * seen on this machine. `why` gets the setting, or the failure. It does not run as root. */
    enum job_privacy (*privacy)(const struct config *config, bool in_use, struct error *why);

    /* One of its commands, and the variables that they may need, which a service does not have. */
    const char *command, *variables;
    /* Whether this machine has its commands. It runs nothing. */
    bool (*installed)(const struct config *config);
    /* Adds the machines that run its jobs, once each, whether they are up or down. Some sites show
     * them only to root. */
    int (*nodes)(const struct config *config, scheduler_nodes *nodes, struct error *err);

    const struct summarizer *summarizer; /* NULL if its records have no place for a summary */
};

/* NULL unless that is a scheduler whose queue can be read. */
const struct scheduler *scheduler_find(const char *name);

/* The one that [policy] names, or else the only one whose commands this machine has. NULL, with the
 * reason, if there is none (errno ENOENT) or there are several. */
const struct scheduler *scheduler_of_site(const struct config *config, struct error *err);

/* The one that is to get the summaries of ended jobs, or NULL. */
const struct scheduler *scheduler_for_summaries(const struct config *config);

/* The answer of them all. `in_use` is a list of names. */
enum job_privacy schedulers_privacy(const struct config *config, const char *in_use,
                                    struct error *why);

#endif
