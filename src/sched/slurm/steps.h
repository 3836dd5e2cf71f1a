/* The jobs that have a step on this node, and their GPUs, for those that no Prolog has announced.
 * The controller cannot tell either without sending its whole table of jobs or of nodes. */
#ifndef GPUTALLY_SCHED_SLURM_STEPS_H
#define GPUTALLY_SCHED_SLURM_STEPS_H

#include <sys/types.h>

#include "sched/facts.h"
#include "util/array.h"
#include "util/config.h"

#define SLURM_MAX_ENVIRONMENT (4 << 20)

/* A child of a slurmstepd. */
struct slurm_task {
    int64_t job;
    pid_t pid;
};

typedef ARRAY(struct slurm_task) slurm_tasks;

/* Fills a zeroed array, in the order of the jobs' ids. */
int slurm_steps_list(slurm_tasks *tasks, struct error *err);

/* Sets facts->gpus to those that the job's tasks name in their environment, and returns whether
 * there are any. The job can change that, so it is a guess until the Epilog gives Slurm's own list.
 */
bool slurm_steps_guess_gpus(const struct config *config, const slurm_tasks *tasks, int64_t job,
                            struct job_facts *facts);

/* The name that the job was submitted with, from its script's environment. False if no script of it
 * runs here. */
bool slurm_steps_first_name(const struct config *config, const slurm_tasks *tasks, int64_t job,
                            char name[PATH_MAX]);

#endif
