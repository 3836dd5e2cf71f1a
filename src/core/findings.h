/* What is read off a job's figures: verdict.c gathers it, and advice.c puts it into words. */
#ifndef GPUTALLY_CORE_FINDINGS_H
#define GPUTALLY_CORE_FINDINGS_H

#include "core/ledger.h"

struct findings {
    const struct ledger *ledger;
    const struct job *job;
    struct usage usage; /* on the devices that it held */
    usec_t length;      /* of the part of its life that is booked */
    int gpus, untouched;
    double utilization, coverage;
    usec_t idle;          /* for how long all its devices have now been idle */
    int64_t pauses;       /* the fewest on any device that it used */
    usec_t paused;        /* GPU time in pauses, over all its devices */
    double stalled_watts; /* what a spinning device draws; 0 unless it is stalled */
    bool cores_known;
    double cores;
};

static inline bool findings_untouched(const struct findings *found, const struct job_gpu *gpu)
{
    const struct thresholds *limits = &found->ledger->thresholds;
    /* Some empty cards report a percent or two for ever. */
    bool noise = !gpu->seen && gpu->rhythm.idle >= gpu->usage.covered - limits->min_busy;

    return gpu->usage.busy < limits->min_busy || noise;
}

void advice_write(const struct findings *found, enum verdict verdict, char advice[JOB_ADVICE_SIZE]);

#endif
