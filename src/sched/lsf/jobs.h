/* How many GPUs a job has asked OpenLava or LSF for. */
#ifndef GPUTALLY_SCHED_LSF_JOBS_H
#define GPUTALLY_SCHED_LSF_JOBS_H

#include <stdbool.h>
#include <stdint.h>

#include "sched/schedulers.h"
#include "util/clock.h"
#include "util/error.h"

#define LSF_NAME_LETTERS   "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"
#define LSF_SELECTION_SIZE 1024
#define LSF_REQUEUE_STATUS "75"

struct lsf_rusage {
    bool named; /* a rusage section names the resource */
    double amount;
    bool per_job, per_slot; /* the amount says which, as in gpu=1/host */
    bool expires;           /* its section has a duration */
    bool selects;           /* a select section tests the resource */
    bool native;            /* it asks for GPUs that LSF assigns itself */
    char lookalike[40];     /* another resource that it reserves, with "gpu" in its name */
};

/* Reads a resource requirement, such as "select[mem>10] rusage[gpu=2:mem=10]". */
int lsf_rusage_parse(const char *text, const char *resource, struct lsf_rusage *rusage,
                     struct error *err);

/* The whole GPUs that it comes to for a job with that many slots on this host. `per_job` is how the
 * site counts the resource. */
int64_t lsf_rusage_gpus(const struct lsf_rusage *rusage, int64_t slots, bool per_job);

/* What a host must have, besides its GPUs, for a job with that many GPUs and slots on it. */
struct lsf_selection {
    const char *resource;
    int64_t gpus, slots;
    char text[LSF_SELECTION_SIZE]; /* for select[]; empty if any host would do */
};

/* Adds what a resource requirement asks. False if that cannot be told. */
bool lsf_selection_add(struct lsf_selection *self, const char *requirement);

/* Joins the lines that `bjobs -l` has broken in one job's record, in place. A space that stood at a
 * break is lost. */
void lsf_unwrap(char *text);

/* What follows the first `phrase` in such text, where any of its spaces may be missing; or NULL. */
const char *lsf_find(const char *text, const char *phrase);

/* The requirement in the output of `bjobs -l`, which it cuts up; "" for none. */
const char *lsf_rusage_in_bjobs(char *text);

/* A setting in the output of `bqueues -l`; "" for none. False if it does not fit. */
bool lsf_queue_setting(const char *text, const char *key, char *out, size_t size);

/* ---- The job that the calling process is in, as its own environment and the scheduler's commands
 * tell it. Its user can change all of that, so it only says what to ask the daemon for. */

enum lsf_answer {
    LSF_ANSWERED,
    LSF_SILENT, /* the scheduler may answer later */
    LSF_WRONG,
};

/* Its own request, or else its queue's. */
enum lsf_answer lsf_job_rusage(const char *resource, struct lsf_rusage *rusage, struct error *err);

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
    char hosts[1024];      /* that it asked for; once started, the first that it has */
    char reason[128];      /* the first for which it is pending */
    char gpu_request[256]; /* LSF's own -gpu, as in "num=2:mode=shared" */
    const char *requirement;
    char *reasons; /* all of them, a line each; or NULL */
    bool requeued;
    bool particular; /* it wants a whole host, or GPUs of some kind */
    int64_t slots;
    usec_t submit, start;
};

/* Reads, and overwrites, the next record at or after *rest. False if there is none. */
bool lsf_record_next(char **rest, usec_t now, struct lsf_record *record);

/* ---- OpenLava's and LSF's queue, as the actions need it. */

int lsf_list(const struct config *config, struct listing *listing, struct error *err);

/* As `installed` and `nodes` in struct scheduler. */
bool lsf_installed(const struct config *config);
int lsf_hosts(const struct config *config, scheduler_nodes *nodes, struct error *err);

/* The output of a command of the scheduler's, to be freed. "No job found" is an empty one. */
char *lsf_ask(const char *const argv[], struct error *err);

#endif
