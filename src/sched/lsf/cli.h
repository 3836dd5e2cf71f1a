/* The parts of lsf_cli. */
#ifndef GPUTALLY_SCHED_LSF_CLI_H
#define GPUTALLY_SCHED_LSF_CLI_H

#include "cli/schedulers.h"

#define LSF_SCRIPT_HEADING SCRIPT_HEADING("lsf")

int lsf_elim(struct cli *cli, int argc, char **argv);
/* The settings and the two scripts with which OpenLava or LSF hands out GPUs through leases. */
int lsf_setup(const struct setup_request *request, FILE *out, struct error *err);
doctor_check lsf_doctor;
extern const struct chain_submitter lsf_chain;

#endif
