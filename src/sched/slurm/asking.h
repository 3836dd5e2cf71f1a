/* The daemon's questions about Slurm's jobs, and how a child of the root helper answers them. */
#ifndef GPUTALLY_SCHED_SLURM_ASKING_H
#define GPUTALLY_SCHED_SLURM_ASKING_H

#include "sched/facts.h"
#include "util/config.h"

/* The values of a question to root. */
enum {
    ASKED_VERB,
    ASKED_ID,
    ASKED_OTHER_ID,
    ASKED_NOT_BEFORE, /* a saved answer will do if it is no older than this, on the boot clock */
};

enum {
    VERB_ASK,           /* ASKED_OTHER_ID is that of the job's first component, or 0 */
    VERB_GUESS_AND_ASK, /* the same, for a job whose GPUs no Prolog has told */
    VERB_ADOPT,         /* the first job between the two ids that seems to have GPUs */
    VERB_FORGET,
};

struct slurm_answer {
    struct error problem; /* empty if there is an answer */
    struct job_event event;
};

/* Sends one struct slurm_answer to descriptor 1. */
void slurm_asking_as_root(const struct config *file, const int64_t values[4]);

/* Where the site's file does not say how to reach Slurm, takes what a hook was told. */
void slurm_asking_fill_in(struct config *config, const struct config *file,
                          const struct job_facts *hook);

#endif
