/* A line for a running job's owner: the `tell` and `read_back` of sched/schedulers.h. And
 * the reason for a stop, where that line could not be kept. */
#ifndef GPUTALLY_SCHED_SLURM_NOTICES_H
#define GPUTALLY_SCHED_SLURM_NOTICES_H

#include "sched/schedulers.h"

int slurm_tell(const struct config *config, const struct listed_job *job, const char *text,
               struct error *err);
int slurm_find_told(const struct config *config, const struct listed_job *job, const char *text,
                    struct error *err);

/* Whether the job has our reason for a stop in its AdminComment. That outlives a requeue, so it is
 * believed only of a job's first run. */
bool slurm_was_stopped(const struct config *config, const char *id);

#endif
