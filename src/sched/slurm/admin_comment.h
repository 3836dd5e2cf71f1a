/* An ended job's summary, in the AdminComment that `sacct` shows. */
#ifndef GPUTALLY_SCHED_SLURM_ADMIN_COMMENT_H
#define GPUTALLY_SCHED_SLURM_ADMIN_COMMENT_H

#include "sched/summary.h"

extern const struct summarizer slurm_summarizer;

#endif
