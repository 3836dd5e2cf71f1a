/* slurmstepd: the root process above each step of a Slurm job, whose title names the job. */
#ifndef GPUTALLY_SCHED_SLURM_OWNERS_H
#define GPUTALLY_SCHED_SLURM_OWNERS_H

#include "owner/cgroup.h"

#define STEPD_NAME "slurmstepd"

/* Each of these gives the raw job id, and leaves `id` alone if it returns false. */

/* From a title such as "slurmstepd: [148.batch]". */
bool stepd_parse_title(const char *title, char id[OWNER_ID_SIZE]);

/* From the process itself, if it is a true slurmstepd that has set its title. */
bool stepd_job(const struct proc *proc, char id[OWNER_ID_SIZE]);

#endif
