/* Slurm's queue, as the actions need it. */
#ifndef GPUTALLY_SCHED_SLURM_PENDING_H
#define GPUTALLY_SCHED_SLURM_PENDING_H

#include "sched/schedulers.h"

/* In AdminComment, each of these is followed by a reason and a closing brace. */
#define SLURM_HOLD_MARK     "gputally-hold{"
#define SLURM_STOP_MARK     "gputally-stop{"
#define SLURM_HELD_BY_ADMIN "JobHeldAdmin"

int slurm_list(const struct config *config, struct listing *listing, struct error *err);

#endif
