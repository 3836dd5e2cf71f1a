/* A scheduler's unfinished GPU jobs, in one form for all schedulers. */
#ifndef GPUTALLY_SCHED_LISTING_H
#define GPUTALLY_SCHED_LISTING_H

#include <stdbool.h>

#include "core/demand.h"
#include "core/job.h"
#include "util/error.h"

#define LISTING_MOST_JOBS    1000000
#define LISTING_OUTPUT_LIMIT (512 << 20)
#define LISTING_TIMEOUT      (60 * SECOND)
/* For `hosts`: no node is known to do for the job. */
#define LISTED_NOWHERE "-"

enum listed_state {
    LISTED_WAITING,    /* pending, and only hardware or its turn keeps it */
    LISTED_BLOCKED,    /* pending on a dependency, a time, a limit, or a reason unknown to us */
    LISTED_HELD,       /* by its owner, an admin or the scheduler, or by us as a stop */
    LISTED_HELD_BY_US, /* as our `hold` leaves a job; only the journal proves that it was we */
    LISTED_RUNNING,
    LISTED_IN_BETWEEN, /* started but not running: suspended, being set up, or ending */
};

/* One job, or one task of an array. Text is never NULL, and empty where it is unknown. */
struct listed_job {
    const char *scope, *id; /* as in job_label, once it runs; a pending task may have its alias */
    const char *handle;     /* what the scheduler's commands take for this job and no other */
    const char *server;     /* where those commands go: the address of its scope */
    const char *user, *account, *qos;
    const char *partition; /* or queue; a pending job may name several, with commas */
    const char *kind;      /* of GPU; empty for any */
    const char *reason;    /* the scheduler's own words for why it is pending */
    const char *note;      /* what others wrote in the place where our mark goes */
    /* For a pending job: a host list of the nodes that are in service and could run it. Without
     * one, partition and kind decide, and an empty node is taken to be open to it. The names are
     * the scheduler's, and jobs with the same list mostly share one pointer. For a running job:
     * its nodes, in the same names. */
    const char *hosts;
    int64_t priority;     /* among pending jobs the highest starts first; 0 if unknown */
    int64_t uid;          /* or UNKNOWN */
    int64_t gpus;         /* in the whole job; 0 for a started job if the scheduler does not say */
    int64_t nodes;        /* 0 if unknown */
    int64_t record;       /* tasks with the same are one job to `hold`; 0 for none */
    usec_t submit, start; /* wall clock; 0 if unknown. `start` is of the present run */
    struct demand demand; /* of a job that waits or runs, if the listing has nodes */
    enum listed_state state;
    bool requeued; /* the scheduler has yet to look at it, since it came back or was changed */
    bool marked;   /* it carries the mark of `hold`, in whatever state: `release` clears that */
    bool lowered;  /* by `hold`. It is pending, and `state` is what it would be without that */
    bool indirect; /* no action may be taken on it, as on one part of a heterogeneous job */
};

static inline bool listed_as_ours(const struct listed_job *job)
{
    return job->state == LISTED_HELD_BY_US || job->lowered;
}

struct listed_node {
    const char *name;     /* as in a job's `hosts` */
    struct supply supply; /* its free GPUs may be UNKNOWN */
};

/* A zeroed one is empty and valid. */
struct listing {
    usec_t time; /* wall clock, from before the scheduler was asked */
    ARRAY(struct listed_job) jobs;
    /* The scopes, such as clusters, that answered. A job of any other is unknown, not gone. */
    ARRAY(const char *) scopes;
    /* Those with GPUs, if the scheduler tells what they have and some job waits. Then a job that
     * waits for one of them is listed even if it wants no GPU. */
    ARRAY(struct listed_node) nodes;
    struct backfill backfill;
    const char
        *hosts; /* without `nodes`: a host list of all its nodes, if some job waits; or NULL */
    ARRAY(char *) blocks; /* that the text lies in */
    size_t block_left;
};

/* Appends a copy of `job` and of its text, in which NULL stands for empty. */
int listing_add(struct listing *listing, const struct listed_job *job, struct error *err);

/* A copy of `text` that lasts as long as the listing, or NULL when memory is short. */
const char *listing_keep(struct listing *listing, const char *text);

int listing_add_node(struct listing *listing, const struct listed_node *node, struct error *err);
int listing_add_scope(struct listing *listing, const char *scope, struct error *err);

/* Whether a job of that scope that is not listed has finished. */
bool listing_covers(const struct listing *listing, const char *scope);

/* Orders the jobs for listing_find(). */
void listing_sort(struct listing *listing);

/* An empty `scope` matches any, if only one job has that id. */
const struct listed_job *listing_find(const struct listing *listing, const char *scope,
                                      const char *id);

/* The job, if the scheduler says that this id is running, for this user, in a run that had begun by
 * `start`, the wall-clock time at which the books first saw it. Otherwise NULL, with the reason. */
const struct listed_job *listing_confirm(const struct listing *listing,
                                         const struct job_label *label, usec_t start,
                                         struct error *err);

void listing_free(struct listing *listing);

#endif
