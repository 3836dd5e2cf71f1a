/* OpenLava's and LSF's queue, as the actions need it. */
#ifndef GPUTALLY_SCHED_LSF_PENDING_H
#define GPUTALLY_SCHED_LSF_PENDING_H

#include "sched/schedulers.h"

int lsf_list(const struct config *config, struct listing *listing, struct error *err);

/* The output of a command of the scheduler's, to be freed. "No job found" is an empty one. */
char *lsf_ask(const char *const argv[], struct error *err);

#endif
