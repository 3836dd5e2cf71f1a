/* The parts of the monitor. */
#ifndef GPUTALLY_SCHED_CONDOR_MONITOR_H
#define GPUTALLY_SCHED_CONDOR_MONITOR_H

#include <stdio.h>

#include "core/ledger.h"
#include "sched/condor/settings.h"
#include "sched/condor/starter.h"
#include "sched/facts.h"

/* ---- The startd's own word on its slots and their jobs. A job's owner can rewrite most of a job's
 * ad, GlobalJobId included, so only what the startd and the schedd set is read. */

struct condor_slot {
    char name[256];               /* "slot1_2@host" */
    char gpus[JOB_GPU_LIST_SIZE]; /* AssignedGPUs, as the ad spells it */
    int64_t job_start;            /* JobStart; 0 if it runs no job */
    int64_t start_date;           /* the job's FIGURES_RUN; 0 if the slot does not have it */
    struct job_label job;
};

struct condor_slots {
    ARRAY(struct condor_slot) all;
    char detected[JOB_GPU_LIST_SIZE]; /* DetectedGPUs */
};

/* Each replaces what `slots` held, unless it fails. The first runs condor_status. */
int condor_slots_ask(struct condor_slots *slots, const struct condor_settings *settings,
                     struct error *err);
int condor_slots_parse(struct condor_slots *slots, const char *json, struct error *err);

/* The slot of that short name that runs a job. With "", the only slot, if it runs one. */
const struct condor_slot *condor_slots_find(const struct condor_slots *slots, const char *name);

/* Whether an id of HTCondor's, such as "GPU-a0000000" or "CUDA1", means that device. */
bool condor_id_means(const char *id, const char *uuid, int64_t index);

/* From a list of such ids to the form of job_facts.gpus. */
void condor_ids_to_gpus(const char *ids, char gpus[JOB_GPU_LIST_SIZE]);

/* ---- The monitor's own record of its startd's jobs. It needs no daemon, so one that was away can
 * be told afterwards of every job that ran meanwhile. */

#define RUNS_MOST_ENDED 4096 /* kept for the daemon; beyond that the oldest is dropped */

/* Times are on the boot clock. */
struct condor_run {
    struct proc_id starter;
    struct job_label job; /* with an id once the startd has been asked */
    char *gpus;           /* its slot's AssignedGPUs; NULL until then */
    int64_t job_start, start_date;
    usec_t last_alive, end; /* `end` is 0 while it runs */
    usec_t ask_at;          /* when next to ask the startd about it */
    bool wanted;            /* it has GPUs, or the daemon has seen it on one */
    bool told;              /* the daemon that last answered knows of it */
    bool shown;             /* the startd has a block of its figures */
    int64_t shown_final;    /* which final figures those are; 0 if they are not final */
};

struct condor_runs {
    struct proc_id startd;
    ARRAY(struct condor_run) all; /* oldest first */
    usec_t now;
};

/* Notes which starters have come and gone. */
void condor_runs_scan(struct condor_runs *runs);

/* Whether one is waiting for condor_runs_name(). */
bool condor_runs_need_names(const struct condor_runs *runs);

/* `slots` is an answer that the startd gave after the last scan, or NULL if it gave none. */
void condor_runs_name(struct condor_runs *runs, const struct condor_slots *slots);

void condor_run_facts(const struct condor_run *run, struct job_facts *facts);

/* Drops those that have ended, and that neither the daemon nor the startd needs to hear of. */
void condor_runs_tidy(struct condor_runs *runs);
void condor_runs_free(struct condor_runs *runs);

/* ---- What the monitor tells the startd of the devices, and of its own health. */

#define MACHINE_MOST_DEVICES 64

struct machine_device {
    char uuid[UUID_SIZE];
    int64_t index;
    double busy, covered; /* seconds since the monitor began */
    int64_t peak;         /* bytes since then, or UNKNOWN */
    double recent;        /* its load over the last minute; negative if unknown */
    char health[12];      /* as the daemon says, or "unknown" */
};

/* A zeroed machine is empty and valid. */
struct machine {
    struct machine_device devices[MACHINE_MOST_DEVICES];
    size_t count;
    bool answered;        /* by the daemon, the last time that it was asked */
    bool driverless;      /* so it said, and then every device is listed as failed */
    struct error problem; /* empty while all is well */
    size_t sets;          /* the blocks of device figures last printed */
};

/* Takes an answer of /api/v1/condor/poll; or with NULL, why there was none. */
void machine_take(struct machine *machine, const json_t *answer, const char *silence);

/* With `urgent`, the startd is asked to tell the collector at once. */
void machine_print_health(const struct machine *machine, const struct condor_slots *slots,
                          bool urgent, FILE *out);

/* A block for each different list of GPUs that a slot has. */
void machine_print_sets(struct machine *machine, const struct condor_slots *slots, FILE *out);

#endif
