/* What is read off a job's figures. gather.c gathers it, and advice.c has it put into words. */
#ifndef GPUTALLY_CORE_EVIDENCE_H
#define GPUTALLY_CORE_EVIDENCE_H

#include "core/findings.h"
#include "core/ledger.h"
#include "util/units.h"

/* How much of a GPU its kernels fill: `share` of its SMs, or else of its power limit, at `use`. */
struct load {
    bool tiny, by_sms;
    bool tiny_by_limit; /* by its share of the power limit alone */
    double use, share, watts, limit;
};

struct evidence {
    const struct ledger *ledger;
    const struct job *job;
    enum verdict verdict;
    struct usage usage; /* on the devices that it held */
    usec_t length;      /* of the part of its life that is booked, less any suspension */
    int gpus, untouched;
    double utilization, coverage;
    usec_t idle;    /* for how long all its devices have now been idle */
    usec_t outside; /* the longest that one of them had a process from outside the job */
    bool cores_known;
    double cores;

    /* While it worked, on the devices that it used. */
    double working_use, working_cores;
    usec_t slack; /* GPU time that was not busy */

    /* The devices that were long without work while another had some, and their GPU time then. */
    int left_waiting;
    struct tally waited;

    struct phase_shape shape; /* only what is worth a finding */
    struct tally tail;        /* since its last work, however short */
    bool abandoned, cycling;
    const struct job_gpu *spinner; /* if it is stalled, the device that has spun longest */
    struct load load;
};

struct evidence evidence_gather(const struct ledger *ledger, const struct job *job);

/* Whether losing so much of its life is worth a finding. */
bool evidence_matters(const struct evidence *found, usec_t time);
bool evidence_cpus_worked(const struct evidence *found, struct tally tally);
/* For how long it has now been fully busy at low power. */
usec_t evidence_spin(const struct job_gpu *gpu);

/* Whether enough of its time there has figures for the SMs. */
bool evidence_has_sms(const struct job_gpu *gpu);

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

/* The finding that the pauses between its work get, if it has any. */
enum finding_kind pauses_kind(const struct evidence *found);

/* Each adds the findings of its own file, for a job that used a GPU. */
void pauses_find(const struct evidence *found, struct findings *list);
void pauses_find_idle_end(const struct evidence *found, struct tally tail, struct findings *list);
void fit_find(const struct evidence *found, struct findings *list);
void fit_find_oversized(const struct evidence *found, const struct ledger *site,
                        struct findings *list);
void causes_find(const struct evidence *found, struct findings *list);

/* These come last, and are for any job. */
void allocation_find(const struct evidence *found, struct findings *list);
/* Adds how to ask for only the `used` GPUs. */
void allocation_ask_for_fewer(const struct evidence *found, int used, char advice[JOB_ADVICE_SIZE]);

/* Sets the job's findings and advice. */
void advice_write(const struct evidence *found, struct job *job);

#endif
