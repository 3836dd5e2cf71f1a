/* How many GPUs a job has asked OpenLava or LSF for. */
#ifndef GPUTALLY_SCHED_LSF_JOBS_H
#define GPUTALLY_SCHED_LSF_JOBS_H

#include <stdbool.h>
#include <stdint.h>

#include "sched/schedulers.h"
#include "util/clock.h"
#include "util/error.h"

#define LSF_RESOURCE       "gpu"
#define LSF_REQUEUE_STATUS "75"

struct lsf_rusage {
    bool named; /* a rusage section names the resource */
    double amount;
    bool per_job, per_slot; /* the amount says which, as in gpu=1/host */
    bool expires;           /* its section has a duration */
    bool selects;           /* a select section tests the resource */
    bool native;            /* it asks for GPUs that LSF assigns itself */
};

/* Reads a resource requirement, such as "select[mem>10] rusage[gpu=2:mem=10]". */
int lsf_rusage_parse(const char *text, struct lsf_rusage *rusage, struct error *err);

/* The whole GPUs that it comes to for a job with that many slots on this host. `per_job` is how the
 * site counts the resource. */
int64_t lsf_rusage_gpus(const struct lsf_rusage *rusage, int64_t slots, bool per_job);

/* Joins the lines that `bjobs -l` has broken, in place. */
void lsf_unwrap(char *text);

/* The requirement in the output of `bjobs -l` or `bqueues -l`, which they cut up; "" for none. */
const char *lsf_rusage_in_bjobs(char *text);
const char *lsf_rusage_in_bqueues(char *text);

/* ---- The job that the calling process is in, as its own environment and the scheduler's commands
 * tell it. Its user can change all of that, so it only says what to ask the daemon for. */

enum lsf_answer {
    LSF_ANSWERED,
    LSF_SILENT, /* the scheduler may answer later */
    LSF_WRONG,
};

/* Its own request, or else its queue's. */
enum lsf_answer lsf_job_rusage(struct lsf_rusage *rusage, struct error *err);

/* On the host where it starts. */
int64_t lsf_job_slots(void);
/* When it was submitted, or 0. */
usec_t lsf_job_submit(void);

/* ---- One job in the output of `bjobs -l`, which is the only place that shows what it asked for.
 * Its owner's text stands there unquoted, so it is believed only about the job's own wishes. */

struct lsf_record {
    int64_t number, index; /* the index is 0 outside arrays */
    char status[8];        /* empty if the job's own text has made it doubtful */
    char project[64];
    char hosts[1024]; /* that it asked for */
    char reason[128]; /* the first for which it is pending */
    bool wants_hardware, requeued, stopped_by_admin;
    int64_t slots;
    int64_t native_gpus; /* from LSF's own -gpu */
    struct lsf_rusage rusage;
    usec_t submit, start;
};

/* Reads, and overwrites, the next record at or after *rest. False if there is none. */
bool lsf_record_next(char **rest, usec_t now, struct lsf_record *record);

/* ---- OpenLava's and LSF's queue, as the actions need it. */

int lsf_list(const struct config *config, struct listing *listing, struct error *err);

/* The output of a command of the scheduler's, to be freed. "No job found" is an empty one. */
char *lsf_ask(const char *const argv[], struct error *err);

#endif
