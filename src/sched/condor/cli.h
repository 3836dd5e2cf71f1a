/* The parts of condor_cli. */
#ifndef GPUTALLY_SCHED_CONDOR_CLI_H
#define GPUTALLY_SCHED_CONDOR_CLI_H

#include "cli/schedulers.h"

/* What `use feature:GPUs` would set, on every system. */
#define CONDOR_DISCOVERY_WORDS "condor discover -properties"
#define CONDOR_GPU_ENVIRONMENT                                                                     \
    "ENVIRONMENT_FOR_AssignedGPUs = GPU_DEVICE_ORDINAL=/(CUDA|OCL)// "                             \
    "CUDA_VISIBLE_DEVICES=/CUDA//\n"                                                               \
    "ENVIRONMENT_VALUE_FOR_UnAssignedGPUs = 10000\n"

int condor_discover(struct cli *cli, int argc, char **argv);
int condor_monitor(struct cli *cli, int argc, char **argv);
int condor_hook(struct cli *cli, int argc, char **argv);
/* `monitor --device-level`, which has no other option. */
int condor_device_level(void);

/* The configuration that stands in for `use feature:GPUs`, beside what the site has already. */
int condor_setup(const struct setup_request *request, FILE *out, struct error *err);
doctor_check condor_doctor;

#endif
