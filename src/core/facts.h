/* What is said to a node about jobs: by a scheduler, a hook, `begin`, or whoever wants a lease. */
#ifndef GPUTALLY_CORE_FACTS_H
#define GPUTALLY_CORE_FACTS_H

#include <limits.h>

#include "core/job.h"

/* Empty text and zero numbers mean "not said". */
struct job_facts {
    struct job_label label;

    /* Comma-separated: an NVML index, a UUID or the start of one, or "minor:N" for /dev/nvidiaN or
     * /dev/dri/renderDN. */
    char gpus[JOB_GPU_LIST_SIZE];
    bool gpus_known; /* tells "has no GPU here" from "not said" */
    /* What the scheduler's numbers would mean under its other numbering, if that differs. */
    char other_gpus[JOB_GPU_LIST_SIZE];

    int64_t pid, pid_start; /* a process that, with its descendants, belongs to the job */

    /* From a hook: how to reach the scheduler that called it. */
    char scheduler_conf[256];
    char scheduler_node[256];
    int64_t het_leader; /* the raw id of the first component, if the job is heterogeneous */

    /* From asking the scheduler. */
    usec_t start, end; /* wall clock; `end` only once it is over */
    /* Wall clock: until when it may run with no process here. 0 where its script runs. */
    usec_t stepless_until;
    bool over;
    char output[PATH_MAX]; /* where this node should append the report; empty for nowhere */
    char errors[PATH_MAX]; /* where the scheduler says if it cuts the job short; or empty */
};

static inline void facts_init(struct job_facts *facts)
{
    memset(facts, 0, sizeof(*facts));
    facts->label.uid = UNKNOWN;
}
enum event_kind {
    EVENT_BEGIN,
    EVENT_END,
};

/* It carries its own time, so it means the same however late or often it arrives. */
struct job_event {
    enum event_kind kind;
    char boot_id[BOOT_ID_SIZE];
    usec_t boot, wall;
    struct job_facts facts;
};

enum order_kind {
    ORDER_RUN,     /* for the caller and its descendants, for as long as they live */
    ORDER_RESERVE, /* for the caller's user, for a time */
    /* For a scheduler's job, for as long as its processes live. From root or a scheduler's account,
     * `facts` say which job, and give the PID at the top of its processes. From anyone else they
     * are ignored, and it is the job that owner_find() says the caller is in. */
    ORDER_JOB,
};

/* A request for a lease. */
struct order {
    enum order_kind kind;
    int64_t gpus;                /* how many */
    char ids[JOB_GPU_LIST_SIZE]; /* to choose among; empty for any */
    char model[96];              /* a part of the name, in any letter case; empty for any */
    int64_t min_memory;          /* bytes */
    usec_t duration;             /* of a reservation */
    bool adopt;                  /* it may have GPUs that only its own user is on */
    bool wait;                   /* queue it if it cannot be met now */
    int64_t command;             /* the caller's child that will run the command; or 0 */
    usec_t since;                /* when the caller first asked, on the boot clock */
    int64_t place;               /* in the queue, as the caller was last told; or 0 */
    struct job_facts facts;
};

#endif
