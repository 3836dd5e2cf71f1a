/* Slurm's `hold` and `release`: a pending job's priority is lowered, and put back. */
#ifndef GPUTALLY_SCHED_SLURM_LOWERING_H
#define GPUTALLY_SCHED_SLURM_LOWERING_H

#include <jansson.h>

#include "sched/schedulers.h"

/* Copies a reason as it may stand within a mark's braces. */
void slurm_mark_reason(char *out, size_t size, const char *reason);

/* Takes our mark out of the job's AdminComment, and sets `marked`, `lowered` and `indirect` by it.
 * The job's `priority` must be set. */
void slurm_lowering_read(char *comment, const char *nice, bool pending, struct listed_job *job);

int slurm_lower(const struct config *config, const struct listed_job *const jobs[], size_t count,
                const char *reason, struct error *err);
int slurm_restore(const struct config *config, const struct listed_job *const jobs[], size_t count,
                  struct error *err);

/* ---- priority.c: how the controller ranks jobs ---- */

struct slurm_priority {
    bool multifactor;
    bool site_plugin; /* it sets each job's SiteFactor again and again */
    bool weighted;    /* some PriorityWeight is not 0 */
};

int slurm_priority_ask(const struct config *config, struct slurm_priority *priority,
                       struct error *err);
/* An object with the SiteFactor of each record, by its raw id; or NULL. It lacks the jobs that are
 * held, dependent or not yet due, and those whose priority an admin has set. */
json_t *slurm_site_factors(const struct config *config, struct error *err);
/* Returns 1 if a node with GPUs is in partitions of different tiers, and `example` names them. */
int slurm_find_tiers(const struct config *config, struct error *example, struct error *err);

#endif
