/* What is read off a job's figures. verdict.c gathers it, and advice.c has it put into words. */
#ifndef GPUTALLY_CORE_EVIDENCE_H
#define GPUTALLY_CORE_EVIDENCE_H

#include "core/findings.h"
#include "core/ledger.h"
#include "util/units.h"

struct evidence {
    const struct ledger *ledger;
    const struct job *job;
    enum verdict verdict;
    struct usage usage; /* on the devices that it held */
    usec_t length;      /* of the part of its life that is booked */
    int gpus, untouched;
    double utilization, coverage;
    usec_t idle;    /* for how long all its devices have now been idle */
    usec_t outside; /* the longest that one of them had a process from outside the job */
    bool cores_known;
    double cores;

    /* While it worked, on the devices that it used. */
    double working_use, working_cores;
    usec_t slack; /* GPU time that was not busy */

    int64_t pauses;       /* the fewest on any device that it used */
    usec_t paused;        /* GPU time in pauses, over all its devices */
    double stalled_watts; /* what a spinning device draws; 0 unless it is stalled */
};

/* Whether it held the device, and did more than a trace of work there. */
bool evidence_used(const struct evidence *found, const struct job_gpu *gpu);
bool evidence_untouched(const struct evidence *found, const struct job_gpu *gpu);

/* "3", or where the job has several nodes, "n2:3". */
struct word evidence_gpu_name(const struct evidence *found, const struct job_gpu *gpu);
/* "GPU" or "GPUs". */
const char *evidence_gpu_word(const struct evidence *found);
/* "1.3 CPU cores" */
struct word evidence_cores(double cores);
/* Rounded down, so that a share below a threshold is never shown as reaching it. */
int evidence_percent(double share);

/* Each adds the findings of its own file, for a job that used a GPU. */
void causes_find(const struct evidence *found, struct findings *list);

/* Sets the job's findings and advice. */
void advice_write(const struct evidence *found, struct job *job);

#endif
