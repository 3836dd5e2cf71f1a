/* Books a series as the daemon books a job, so that it is judged in the same way. */
#ifndef GPUTALLY_CLI_JUDGE_SERIES_H
#define GPUTALLY_CLI_JUDGE_SERIES_H

#include "cli/judge/rows.h"
#include "core/whole.h"

#define SERIES_MOST_GPUS 1024

/* Reads the remaining rows into `whole`, which the caller releases, and judges it. */
int series_judge(struct rows *rows, const char *name, const struct thresholds *limits,
                 struct whole *whole, struct error *err);

#endif
