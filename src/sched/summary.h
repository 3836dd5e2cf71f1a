/* A few figures of an ended job, which a hub can add to the scheduler's own record of it. */
#ifndef GPUTALLY_SCHED_SUMMARY_H
#define GPUTALLY_SCHED_SUMMARY_H

#include "core/job.h"
#include "util/config.h"

#define SUMMARY_TEXT_SIZE 320

/* What is written is made of the numbers alone, so root can take one from the hub's account. */
struct job_summary {
    char scope[JOB_TEXT_SIZE], id[JOB_TEXT_SIZE], alias[JOB_TEXT_SIZE];
    int64_t uid;
    usec_t start, end; /* wall clock */

    int64_t verdict; /* an enum verdict */
    int64_t finding; /* the costliest's enum finding_kind, or UNKNOWN */
    int64_t gpus, partial;
    usec_t allocated, runnable, covered;
    usec_t busy;         /* or UNKNOWN */
    int64_t peak_memory; /* or UNKNOWN */
};

enum summary_result {
    SUMMARY_WRITTEN,
    SUMMARY_EARLY,   /* the scheduler's records do not have the end of that run yet */
    SUMMARY_OMITTED, /* for a reason that will not pass */
};

struct summarizer {
    bool (*is_on)(const struct config *config);
    /* Fails if the records cannot be reached, or would show what this site keeps private. */
    int (*check)(const struct config *config, struct error *err);
    /* Keeps all that is there but an earlier summary. Returns an enum summary_result, or -1. */
    int (*write)(const struct config *config, const struct job_summary *job, const char *text,
                 struct error *err);
};

struct whole;
void summary_make(struct job_summary *summary, const struct whole *whole);

/* As "verdict=efficient gpus=2 ...", in lower case and without what is unknown. Fails if the
 * summary could not be a job's. */
int summary_format(const struct job_summary *summary, char text[SUMMARY_TEXT_SIZE],
                   struct error *err);

#endif
