/* The cluster as the engine wants it, from the nodes' status and the scheduler's listing. Its text
 * points into those two. */
#ifndef GPUTALLY_POLICY_SNAPSHOT_H
#define GPUTALLY_POLICY_SNAPSHOT_H

#include <jansson.h>

#include "policy/round.h"
#include "policy/rules.h"

/* What became of a warning. The numbers are stored. */
enum arrival {
    NOT_ARRIVED,
    ARRIVED,       /* in the job's output, from which it may yet be lost */
    CANNOT_ARRIVE, /* the job has no output that can be read, and the site no command */
    MAILED,        /* through the site's command */
};

/* What the journal keeps about a job, beyond what the engine reads. */
struct record {
    int64_t key;     /* its row; 0 if it has none yet */
    usec_t deadline; /* that the warning named; 0 for none */
    enum arrival arrival;
    bool mailing;
    int64_t doubtful_stop; /* the entry of a stop or signal that may not have taken effect */
};

/* Who a policy_job is. */
struct subject {
    const char *scheduler, *scope, *id, *alias, *user;
    const char *node; /* the first */
    const char *partition;
    int nodes;
    usec_t start;
    const struct listed_job *listed; /* NULL unless the scheduler confirms that this run goes on */
    struct record record;
    const char *name;
    int64_t key; /* in the books */
};

/* Where a policy_place is. */
struct site {
    const char *node, *model;
};

/* A job on a GPU. */
struct tenancy {
    const struct gpu_status *gpu;
    const struct tenant_status *tenant;
    int place; /* -1 if the GPU is out of service */
    int job;
};

struct free_gpu {
    const char *uuid;
    int place;
};

struct snapshot {
    const struct policy_host *host;
    const struct listing *listing;
    usec_t now;
    json_t *user_numbers;

    /* Each pair is in step. */
    ARRAY(struct policy_place) places;
    ARRAY(struct site) sites;
    ARRAY(struct policy_job) jobs;
    ARRAY(struct subject) subjects;
    ARRAY(struct policy_waiter) waiters;
    ARRAY(const struct listed_job *) pending;

    ARRAY(struct tenancy) tenancies;
    ARRAY(struct policy_share) shares;
    ARRAY(struct recent) recents;
    ARRAY(struct free_gpu) free_gpus;
    ARRAY(struct policy_reach) reaches;
    ARRAY(struct policy_node) nodes;
    ARRAY(struct policy_bystander) bystanders;
    json_t *jobs_by_id;
    struct rules rules; /* every job's `settings` is set, and points here or at [policy] */
};

/* Reads the places and the running jobs into a snapshot that has only host, listing and now. */
int snapshot_read_status(struct snapshot *snapshot, const gpu_statuses *gpus, struct error *err);

/* What the journal says of a listed job. */
enum hold_mark {
    HOLD_NONE,
    HOLD_OURS,
    HOLD_ASIDE,   /* it is lowered, and does not wait for GPUs now */
    HOLD_REFUSED, /* a hold has lately failed */
};

/* Adds the waiters. `marks` has one for each listed job. */
int snapshot_read_queue(struct snapshot *snapshot, const enum hold_mark *marks, struct error *err);

/* For snapshot_read_queue(), if the listing has nodes. `listed_as` has for each place its node in
 * the listing, or -1. Fails only when memory is short. */
int snapshot_read_nodes(struct snapshot *snapshot, const int *listed_as);

/* All but what comes from the journal. */
struct policy_input snapshot_input(const struct snapshot *snapshot);
void snapshot_free(struct snapshot *snapshot);

/* The index of that run, which had begun by `start`; or -1. An empty scope matches any. */
int snapshot_find(const struct snapshot *snapshot, const char *scheduler, const char *scope,
                  const char *id, usec_t start);
/* The user's number, or -1 when memory is short. */
int snapshot_user(struct snapshot *snapshot, const char *name);

enum policy_stop policy_way_to_stop(const struct policy_settings *settings,
                                    const struct scheduler *scheduler);
/* `partitions` may be a list, and then all must be exempt. */
bool policy_exempts(const struct policy_settings *settings, const char *user, const char *account,
                    const char *partitions, const char *qos);
/* Whether two lists, with commas, have a word in common. */
bool policy_lists_meet(const char *some, const char *others);
/* Whether a scheduler's word for a GPU, such as "a100", fits the driver's name for it. */
bool policy_kind_fits(const char *kind, const char *model);

#endif
