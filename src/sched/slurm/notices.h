/* A line for a running job's owner: the `tell` and `read_back` of sched/schedulers.h. */
#ifndef GPUTALLY_SCHED_SLURM_NOTICES_H
#define GPUTALLY_SCHED_SLURM_NOTICES_H

#include "sched/schedulers.h"

int slurm_tell(const struct config *config, const struct listed_job *job, const char *text,
               struct error *err);
int slurm_find_told(const struct config *config, const struct listed_job *job, const char *text,
                    struct error *err);

#endif
