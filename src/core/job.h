/* A job's part on one node. An outsider's stay is kept in the same form. */
#ifndef GPUTALLY_CORE_JOB_H
#define GPUTALLY_CORE_JOB_H

#include <stdbool.h>

#include "core/end_reason.h"
#include "core/phases.h"
#include "core/series.h"
#include "util/array.h"
#include "util/user.h"

#define JOB_TEXT_SIZE     128
#define JOB_GPU_LIST_SIZE 3072 /* 64 UUIDs */
#define JOB_ADVICE_SIZE   320
#define UNKNOWN           (-1) /* for a size or a time that cannot be negative */

/* Of a label's times and sizes: the year 2540, or 16 PiB. A hub takes no more than twice this. */
#define LABEL_MOST ((int64_t)1 << 54)

/* Values of job_label.scheduler that are no scheduler's name. */
#define SCHEDULER_BEGIN    "generic"
#define SCHEDULER_RUN      "run"
#define SCHEDULER_RESERVE  "reserve"
#define SCHEDULER_OUTSIDER "outsider"
#define SCHEDULER_FILE     "file" /* never stored: a series that `judge` has read */

/* Who and what a job is. Empty text and zero counts are unknown. */
struct job_label {
    char scheduler[16];
    char scope[JOB_TEXT_SIZE]; /* the cluster; the node for `run` and outsiders */
    char id[JOB_TEXT_SIZE];
    char alias[32]; /* what users call it, if not its id: "106_2", "114+0" */
    char array[32]; /* the array or chain that it is a task of */
    char run[16];   /* the scheduler's name for this run of the id: a SLUID, or a starter */
    int64_t uid;    /* or UNKNOWN */
    char user[USER_NAME_SIZE];
    char name[JOB_TEXT_SIZE];
    char account[JOB_TEXT_SIZE];
    char partition[JOB_TEXT_SIZE];
    char qos[JOB_TEXT_SIZE];
    char slot[32]; /* where a scheduler names parts of a node: "slot1_2" */
    int64_t nodes; /* in the whole job */
    int64_t cpus;  /* allocated on this node */

    usec_t submit; /* wall clock */
    usec_t time_limit;
    int64_t host_memory; /* bytes allocated on this node */
    int64_t tasks;       /* on this node, where cores are asked for by the task */
    int64_t gpus_asked;  /* the most that its request can mean on this node */
    int64_t exclusive;   /* it has whole nodes, whatever it asked for */
    int64_t end_reason;  /* an enum end_reason */
};

/* What is booked to a job on a device. Every field is a sum, so a booking can be taken back. */
struct usage {
    usec_t allocated;
    usec_t covered; /* allocated time for which the job's use is known */
    usec_t busy;
    usec_t video; /* on a video engine, within the covered time that `busy` leaves */
    usec_t unheld_busy;
    usec_t shared;  /* allocated time with another holder or tenant on the device */
    usec_t sampled; /* covered time whose busy share came from rows or spot readings */
    usec_t unsplit; /* allocated time in which the device's use could not be split at all */
    usec_t metered; /* allocated time for which energy is known */
    int64_t energy; /* millijoules */
    /* Allocated time in which its scheduler kept it from running. It is not part of `covered`. */
    usec_t suspended;
    /* Its part of the allocated time, in time of a whole GPU. Sharers divide the device's time,
     * and an instance counts for its share of its GPU. */
    usec_t billed;
    /* The part of `billed` that was idle: what to rank and price waste by. Sharers divide the time
     * in which the device did nothing. */
    usec_t billed_idle;
};

enum method {
    METHOD_EXCLUSIVE,
    METHOD_SAMPLED,
    METHOD_UNKNOWN,
};

/* A job's present idleness on one GPU, to the sample. */
struct rhythm {
    usec_t until;   /* book time up to which it has been fed */
    usec_t idle;    /* the present run of measured idleness; a gap neither ends nor adds to it */
    usec_t resumed; /* where the last time that it was not fed ended. Not stored. */
};

enum throttle {
    THROTTLE_HEAT = 1,
    THROTTLE_POWER_BRAKE = 2,
    THROTTLE_HARDWARE = 4,
};

struct job_gpu {
    int64_t device;
    struct usage usage;
    int64_t peak_memory; /* bytes, or UNKNOWN */
    int64_t held;        /* by the job; an outsider's presence counts, a mistaken hold not */
    int64_t seen;        /* one of the job's processes was listed on it */
    int64_t throttle_checks, throttled, throttle_causes;
    /* Time that GPM measured for this job alone, and that time by the share of those units at work.
     */
    usec_t profiled, sm_busy, tensor_busy;
    int64_t brief_processes; /* known only from the driver's accounting */
    int64_t video_known;     /* the driver has been asked about its video engines, and has said */
    /* While it held the device, or UNKNOWN: the others' busy time there, and the time for which its
     * owner had a process there that was started outside the job. */
    usec_t others_busy, outside;
    struct rhythm rhythm;
    struct phases phases;
    struct series utilization; /* percent */
    struct series power;       /* watts */
    struct series memory;      /* MiB */
    /* Not stored: its bytes on the device, or UNKNOWN, and how far `memory` has been fed. */
    int64_t memory_now;
    usec_t memory_until;
    usec_t outside_until; /* how far `outside` has been counted */
    bool unmeasured;      /* set by a reader: the job runs, and its use of this is not known now */
};

enum verdict {
    VERDICT_UNKNOWN,
    VERDICT_TOO_SHORT,
    VERDICT_NEVER_USED,
    VERDICT_STALLED,
    VERDICT_ABANDONED,
    VERDICT_PARTLY_USED,
    VERDICT_CYCLING,
    VERDICT_LOW_USE,
    VERDICT_EFFICIENT,
};

struct job {
    int64_t key; /* in this ledger, from 1 */
    struct job_label label;
    usec_t start, end;           /* book time; end is FOREVER while it runs */
    usec_t start_wall, end_wall; /* what the wall clock said at those moments */
    int64_t final;               /* ended, and booked to its end on every device */
    ARRAY(struct job_gpu) gpus;

    usec_t cpu;               /* or UNKNOWN */
    usec_t cpu_measured;      /* the span of time that `cpu` was gathered over */
    usec_t cpu_until;         /* book time of the last reading */
    usec_t cpu_counter;       /* that reading */
    usec_t cpu_idle;          /* the present run of idle CPUs */
    double cores;             /* in use between the last two readings */
    struct series cpu_series; /* percent of one core */

    int64_t host_memory_peak;  /* bytes, without page cache; or UNKNOWN */
    int64_t host_memory_bound; /* the most that a peak between two readings can have been; or 0 */
    struct series host_memory_series; /* MiB */
    usec_t suspended_since; /* 0 while it is not; UNKNOWN if no process of it has been seen */

    /* How its processes are found. */
    int64_t pid, pid_start;   /* the root of its process tree; for a stay, its first process */
    int64_t announced;        /* when a hook or `begin` said it began; 0 if it was found */
    int64_t holds_where_seen; /* nobody has said which devices it holds */
    int64_t unsure;           /* it may have used a device without being seen there */
    char *other_gpus;         /* see struct job_facts; NULL for none */

    /* For a lease: a job whose GPUs this node chose. */
    int64_t leased;
    int64_t asker, asker_start; /* the process that asked for it */
    int64_t backup_pid,
        backup_start; /* another of its processes, by which it is found if `pid` has gone */
    usec_t expires;   /* 0 if it lasts as long as its processes */

    enum verdict verdict;
    char advice[JOB_ADVICE_SIZE];
    int64_t finding_kinds; /* a bit for each that it has, or UNKNOWN */
    char *findings;        /* see findings.h; NULL for none */

    /* Not stored. */
    int64_t nodes_merged; /* whose parts it was put together from; 0 for a node's own part */
    bool dirty;
    usec_t last_alive;
    usec_t suspension_sought; /* when its processes were last looked at for that */
    usec_t next_lookup;
    int64_t het_leader; /* see struct job_facts */
    usec_t stepless_until;
    int lookups; /* of the scheduler, answered or not */
    bool named;  /* the name service has answered about its user */
    bool has_processes, followed;
    bool awaited;    /* its scheduler or the name service has yet to say something about it */
    bool live;       /* it is in its ledger's list of that name */
    bool grant_told; /* of a lease: its holder knows of it, so it cannot be taken back */
    bool end_told;   /* by a hook or `end`; it was not merely found to have gone */
};

struct job *job_create(const struct job_label *label);
void job_destroy(struct job *job);

struct job_gpu *job_find_gpu(const struct job *job, int64_t device);
/* Finds or adds it. NULL when memory is short. */
struct job_gpu *job_need_gpu(struct job *job, int64_t device);

bool job_is(const struct job *job, const char *scheduler);
struct usage job_usage(const struct job *job);

/* The job's peak on a device, or UNKNOWN. A job that did work but was never listed has none. */
int64_t job_gpu_peak(const struct job_gpu *gpu);
/* The highest on any device, unless one that it used gave no figure. */
int64_t job_peak(const struct job *job);

/* For how long it has left that device idle, now or at its end; or UNKNOWN. */
usec_t job_gpu_idle_for(const struct job *job, const struct job_gpu *gpu);
/* The same for all the devices that it holds. */
usec_t job_idle_for(const struct job *job);

/* For how long in all it has been suspended, or UNKNOWN. */
usec_t job_suspended_for(const struct job *job);

/* The mean number of cores that it used. False if that is unknown. */
bool job_mean_cores(const struct job *job, double *cores);

/* Takes a reading of a counter of the job's CPU time. A counter that fell has restarted. */
void job_note_cpu(struct job *job, usec_t now, usec_t counter, double idle_cores);
/* The time since the last reading is unknown: neither busy nor idle. */
void job_skip_cpu(struct job *job, usec_t now);
/* By when the counter must be read again, so that little is lost if it then goes; or FOREVER. */
usec_t job_cpu_due(const struct job *job);

/* Of a task's id, as "106_2", "118[2]" or "12.3": the length of its array's id. Else 0. */
size_t job_array_length(const char *id);

/* Copies whatever `from` knows over `label`. Returns whether anything changed. */
bool job_label_merge(struct job_label *label, const struct job_label *from);

void usage_add(struct usage *sum, const struct usage *part, int sign);

static inline int64_t sum_if_known(int64_t a, int64_t b)
{
    return a == UNKNOWN || b == UNKNOWN ? UNKNOWN : a + b;
}

/* On any engine. */
static inline usec_t usage_work(const struct usage *usage)
{
    return usage->busy + usage->video;
}

static inline usec_t usage_idle(const struct usage *usage)
{
    return usage->covered - usage_work(usage);
}

/* The allocated time in which the job could run. */
static inline usec_t usage_runnable(const struct usage *usage)
{
    return usage->allocated - usage->suspended;
}
/* Nothing held is a known zero; time held but never measured is not. */
bool usage_is_known(const struct usage *usage);
/* The weakest over the time booked. */
enum method usage_method(const struct usage *usage);
const char *method_name(enum method method);

#endif
