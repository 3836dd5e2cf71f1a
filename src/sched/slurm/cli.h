/* The parts of slurm_cli. */
#ifndef GPUTALLY_SCHED_SLURM_CLI_H
#define GPUTALLY_SCHED_SLURM_CLI_H

#include "cli/schedulers.h"

/* The slurm.conf settings that run the hook, beside whatever the site runs already. */
int slurm_setup(const struct setup_request *request, FILE *out, struct error *err);
doctor_check slurm_doctor;
extern const struct chain_submitter slurm_chain;

#endif
