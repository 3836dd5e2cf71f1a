/* Running Slurm's commands. */
#ifndef GPUTALLY_SCHED_SLURM_TOOLS_H
#define GPUTALLY_SCHED_SLURM_TOOLS_H

#include "util/command.h"
#include "util/config.h"

#define SLURM_SECRET_SIZE 17

/* Runs args[0], such as "squeue", with at most 15 arguments. The variables with which a user's
 * shell could change its answer are dropped, and those of `env` are added. For the
 * `whole_queue` it has more time and room. */
int slurm_tools_run(const struct config *config, const char *const args[], const char *const env[],
                    bool whole_queue, struct command_result *result, struct error *err);

/* Frees the result of a command that exited with a failure, puts its reason in err, returns -1. */
int slurm_tools_fail(const char *name, struct command_result *result, struct error *err);

/* 2205 for 22.05, or 0 if it cannot be learnt. */
int slurm_tools_version(const struct config *config);

#endif
