/* The policy engine: running jobs, the queue, settings and a time go in, and actions come out with
 * their evidence. It has no clock, no I/O and no memory of its own. docs/admins/policy.md has its
 * rules.
 *
 * Times are on the wall clock, and 0 stands for never. Users are numbered from 0. */
#ifndef GPUTALLY_CORE_POLICY_H
#define GPUTALLY_CORE_POLICY_H

#include "core/demand.h"
#include "core/job.h"
#include "util/config.h"

/* A stopped job's GPUs count as free while it dies, but for no longer than this. */
#define POLICY_DYING_TIME (10 * MINUTE)
/* A GPU that has been free for this long is not about to be given to anyone. */
#define POLICY_UNWANTED_AFTER (5 * MINUTE)
#define POLICY_OUTAGE_JOBS    8

/* Caps are numbered: 0 is that of [policy], and N that of the input's section N - 1, which
 * section_cap() gives. Each limits the GPUs that one user has under it, and may be none.
 *
 * - A job's `cap` is that of its QOS, account or partition, and counts all of its GPUs.
 * - A place's `cap` is that of its model, and counts the GPUs there, whatever the job's own cap.
 * - Cap 0 counts only the GPUs that neither of those does.
 *
 * A waiter is under each cap that would count its GPUs in some place within its reach. A share is
 * of the places that have the cap if it is a model's, and else of all places. */
#define POLICY_CAPS (1 + CONFIG_MOST_SECTIONS)

/* One node's GPUs of one model, less those that are out of service. */
struct policy_place {
    int total, free;
    int unwanted; /* those of `free` that have been so for POLICY_UNWANTED_AFTER */
    int cap;
    bool foreign; /* it is not the scheduler's, and so no part of a share */
    int node;     /* if the input has nodes */
};

struct policy_node {
    struct supply supply;
    usec_t next_end; /* the first time limit of a job on it; FOREVER for none */
};

struct policy_share {
    int place, gpus;
    struct resources beside; /* what else it has on that node, unless an earlier share gave that */
};

/* The journal stores these numbers, so a new one goes at the end. */
enum policy_reason {
    REASON_NONE,
    /* Why a job is only given advice. */
    REASON_UNKNOWN,
    REASON_PARTLY_USED,
    REASON_CPU_BUSY,
    /* Why a job that is past its deadline is spared. */
    REASON_EXEMPT,
    REASON_SNOOZED,
    REASON_LOADING,
    REASON_UNSTOPPABLE,
    REASON_NOT_NEEDED,
    REASON_HOURLY_LIMIT,
    REASON_OUTAGE,
    /* Why a hold is released. */
    REASON_UNDER_CAP,
    REASON_NOBODY_WAITS,
    REASON_SPARE_GPUS,
    REASON_NO_CAP,
    /* Also why a job is spared. */
    REASON_UNTOLD,
    /* Why a job is given advice, or counts as idle though it is not. */
    REASON_LOW_USE,
    REASON_STALLED,
    /* Why a warning of low use has lapsed. */
    REASON_WORKED,
    /* Also why a job is spared. */
    REASON_NO_HELP,
};

/* What has been done about a running job. */
struct policy_past {
    usec_t warned_at;
    usec_t warned_spell; /* the `since` of the idle spell that the warning was about */
    usec_t warned_idle;  /* and its length then */
    bool untold;         /* the warning has yet to reach its owner */
    bool unreachable;    /* there was no way by which it could */
    usec_t signalled_at;
    usec_t leaving_until; /* it was stopped, and until then its GPUs count as free */
    usec_t ending_until;  /* the same, for one that the scheduler has ceased to list as running */
    usec_t snoozed_until;
    usec_t left_until; /* a stop has failed, and is not tried again before then */
    unsigned advised;  /* a bit for each reason */
    enum policy_reason spared;
    enum policy_reason warned_for; /* the `cause` of the spell that the warning was about */
};

/* A time without work that was measured throughout, and lasts up to now. */
struct policy_spell {
    usec_t since; /* by the node's clock. It stays the same for as long as the spell lasts */
    usec_t length;
    enum policy_reason cause; /* why it counts as one; REASON_NONE if there was no work at all */
};

/* Who else is on a job's GPUs, other than jobs that hold them too. */
enum policy_company {
    COMPANY_NONE,
    COMPANY_GUEST,   /* whose work could be the job's own, wrongly placed */
    COMPANY_OUTSIDE, /* a process of its owner, whose CPU time is not seen */
};

/* A running job, or an outsider's stay, over all of its nodes. */
struct policy_job {
    int user;
    int gpus;
    const struct policy_share *shares; /* what its end would free; no place comes twice */
    int share_count;
    bool outsider, exempt;
    bool stoppable; /* its scheduler has a way to stop it */
    bool known;     /* all of its GPUs are measured now, and its use of them can be told */
    bool blind;     /* not known, and not just for the moment */
    bool used;      /* it has done work on a GPU */
    struct policy_spell idle;   /* of all its GPUs */
    struct policy_spell idlest; /* of the one that has been idle longest */
    struct policy_spell cpu;    /* of its CPUs; the length is UNKNOWN if they are not measured */
    usec_t unworked;            /* as idle.length, but a gap does not end it */
    struct policy_past past;
    const struct policy_settings *settings; /* under its sections; NULL for the input's own */
    int cap;
    enum policy_company company;
    const struct recent *recent; /* one for each GPU, with the work of its company; or none */
    int recent_count;
    usec_t stalled;        /* for how long one GPU has spun, and each other has spun or been idle */
    usec_t measured_until; /* by the node's clock */
};

/* The places whose GPUs a pending job could have. */
struct policy_reach {
    const int *places;
    int count;
};

/* A pending job that only GPUs, or our own hold, keep from starting. */
struct policy_waiter {
    int user, reach;
    int gpus;
    int nodes; /* over which they are spread evenly; at least 1 */
    bool held, exempt;
    bool holdable;
    usec_t served_at;    /* when a job was last stopped for it */
    usec_t signalled_at; /* and when one was last asked to save its work */
    int cap;
    struct demand demand;
};

/* A pending job that wants no GPU, but may take the cores and memory beside them. */
struct policy_bystander {
    struct policy_waiter job;
    int turn; /* how many waiters are ahead of it */
};

struct policy_input {
    const struct policy_settings *settings;
    usec_t now;
    int users;
    const struct policy_place *places;
    int place_count;
    const struct policy_reach *reaches;
    int reach_count;
    const struct policy_job *jobs;
    int job_count;
    const struct policy_waiter *waiters; /* the next to start comes first */
    int waiter_count;
    int stops_in_last_hour;
    usec_t outage_at;                       /* when an outage was last seen */
    const struct config_sections *sections; /* may be NULL if every cap's number is 0 */
    const struct policy_node *nodes;        /* NULL if the scheduler tells nothing of them */
    int node_count;
    struct backfill backfill;                  /* without nodes, its depth is 0 */
    const struct policy_bystander *bystanders; /* in their order */
    int bystander_count;
    bool braked; /* since a stop did not help */
};

/* What a job is judged by. The input's own settings are for what concerns all jobs. */
static inline const struct policy_settings *policy_settings_of(const struct policy_input *input,
                                                               const struct policy_job *job)
{
    return job->settings ? job->settings : input->settings;
}

/* In the order in which they must be taken: holds keep a freed GPU for the job that waits. */
enum policy_verb {
    POLICY_RELEASE,
    POLICY_HOLD,
    POLICY_SIGNAL,
    POLICY_STOP,
    POLICY_WARN,
    POLICY_ADVISE,
    POLICY_SPARE,
};

struct policy_action {
    enum policy_verb verb;
    enum policy_reason reason;
    int job;                  /* in `waiters` for a hold or a release; else in `jobs` */
    int waiter;               /* for whose sake; or -1 */
    struct policy_spell idle; /* the evidence, for a running job */
    int gpus;                 /* for a hold: what its user has, or is about to have, without it */
    int cap;                  /* and the number of the cap that this is under */
};

struct policy_decision {
    ARRAY(struct policy_action) actions;
    int caps[POLICY_CAPS]; /* in GPUs; 0 for none */
    int outage_jobs;       /* that turned idle together; 0 unless that looks like an outage */
};

/* Fills a zeroed decision, whose actions the caller frees. It decides as under `enforce`: what the
 * mode allows to be done is the caller's matter. Fails only when memory is short. */
int policy_decide(const struct policy_input *input, struct policy_decision *decision);

/* Sets `fits` for each waiter that needs no stop, since GPUs are free for it or their jobs are
 * ending anyway. Fails only when memory is short. */
int policy_find_fitting(const struct policy_input *input, bool *fits);

/* The idleness that counts against a job that is known, under its own settings. */
struct policy_spell policy_idleness(const struct policy_settings *settings,
                                    const struct policy_job *job, usec_t now);
/* That of its busiest GPU over the last `span`, or over as much of it as policy looks back. */
double policy_mean_use(const struct policy_settings *settings, const struct policy_job *job,
                       usec_t span);

/* ---- policy_past.c: what every caller must remember from one decision to the next ---- */

/* Notes an action on a running job, taken at that time. `waiter`, for whose sake it was, may be
 * NULL. Returns whether it counts toward the hourly limit. */
bool policy_remember(const struct policy_action *action, usec_t at, struct policy_past *past,
                     struct policy_waiter *waiter);
/* Notes whether the scheduler has ceased to list a job as running. Returns whether that is news. */
bool policy_remember_ending(struct policy_past *past, bool ending, usec_t now);
/* For how long a stop or a signal counts as its waiter's one. */
usec_t policy_serving_time(const struct policy_settings *settings);

const char *policy_verb_name(enum policy_verb verb);
const char *policy_reason_name(enum policy_reason reason);

#endif
