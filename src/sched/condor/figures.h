/* A job's figures as HTCondor counts them, and their way into the job's ad. */
#ifndef GPUTALLY_SCHED_CONDOR_FIGURES_H
#define GPUTALLY_SCHED_CONDOR_FIGURES_H

#include <jansson.h>

#include "core/job.h"

#define FIGURES_TEXT_SIZE 512
/* The starter copies into a job's ad only names that end in Usage and have one of these stems. */
#define FIGURES_METRICS                                                                            \
    "SUM:GPUs, PEAK:GPUsMemory, SUM:GPUsBusySeconds, SUM:GPUsIdleSeconds, SUM:GPUsEnergyJoules, "  \
    "SUM:GPUsCoverage, SUM:GPUsFinal"
/* The attribute of a job's ad that tells one of its runs from the next. */
#define FIGURES_RUN "JobCurrentStartDate"

/* The figures of a job whose own processes ran between two book times; `to` may be FOREVER. Its
 * holds last longer, by its file transfers and our hooks. */
json_t *figures_json(const struct job *job, usec_t from, usec_t to, bool final);

/* As lines of an ad. What is unknown, which is all if `figures` is NULL, is set to undefined, since
 * that replaces a value that the job's owner submitted. `run` is the job's FIGURES_RUN, or 0. */
void figures_format(const json_t *figures, int64_t run, char text[FIGURES_TEXT_SIZE]);

/* The starter reads the figures from .update.ad, which the startd refreshes too seldom, or too
 * late, for a job that is ending. This puts `text` in the one in `folder`, and keeps the rest. */
int figures_deposit(int folder, const char *text);

/* Whether that file has figures; if `final`, final ones. */
bool figures_deposited(int folder, bool final);

#endif
