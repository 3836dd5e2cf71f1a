/* Slurm's queue, as the actions need it. */
#ifndef GPUTALLY_SCHED_SLURM_PENDING_H
#define GPUTALLY_SCHED_SLURM_PENDING_H

#include "sched/listing.h"
#include "sched/schedulers.h"
#include "util/config.h"

/* In AdminComment, this is followed by a reason and a closing brace. */
#define SLURM_STOP_MARK "gputally-stop{"

int slurm_list(const struct config *config, struct listing *listing, struct error *err);

#endif
