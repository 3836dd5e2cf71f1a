/* What jobs have used, waited and wasted in a window, in rows by any combination of keys.
 *
 * Every amount is an integer that goes to exactly one row, so all groupings have the same total.
 * Only counts of jobs differ: a job is counted in each row that it has a part in. */
#ifndef GPUTALLY_CORE_ROLLUP_H
#define GPUTALLY_CORE_ROLLUP_H

#include "core/bins.h"
#include "core/findings.h"
#include "core/ledger.h"
#include "util/numbering.h"

#define ROLLUP_MOST_ROWS 50000

enum rollup_key {
    /* Of a job. */
    ROLLUP_USER,
    ROLLUP_ACCOUNT,
    ROLLUP_PARTITION,
    ROLLUP_QOS,
    /* Of a device. */
    ROLLUP_MODEL,
    ROLLUP_NODE,
    ROLLUP_GPU,
    ROLLUP_KEYS,
};

#define ROLLUP_JOB_KEYS ROLLUP_MODEL
#define ROLLUP_BY(key)  (1u << (key))

/* Texts are never NULL here, but empty if they are unknown. */
struct rollup_label {
    const char *of[ROLLUP_JOB_KEYS];
    bool outsider;
};

struct rollup_device {
    const char *model, *node, *uuid;
    int64_t index, instance;
};

/* What is to be paid for at one price, in time of a whole GPU. */
struct rollup_charge {
    usec_t billed, billed_idle;
    usec_t elapsed, elapsed_idle; /* of the devices themselves */
};

void rollup_charge_add(struct rollup_charge *sum, const struct rollup_charge *part, int sign);

struct rollup_row {
    /* Its keys, once the rollup is finished. Those that it is not grouped by are empty. */
    struct rollup_label label;
    struct rollup_device device;
    int bin;
    int label_group, device_group;
    int64_t last_job; /* that was counted in it */

    int64_t jobs, stays;
    int64_t examined;    /* of `jobs`, those whose findings are known */
    ARRAY(usec_t) waits; /* of the jobs that began in it, where known */

    struct usage held, outside;          /* by jobs, and by outsiders */
    ARRAY(struct rollup_charge) charges; /* at each of the rollup's prices; it may be shorter */

    usec_t finding_costs[FINDING_KINDS];
    usec_t oversized; /* the billed time of jobs that would fit a smaller GPU */

    int64_t gpus;
    struct device_time time;
    bool listed; /* it has a device's own time, even if that is none */

    usec_t waste; /* for the reader to sort by */
};

/* A device's kind: all that a rollup tells apart. */
struct rollup_kind {
    int group, price;
};

struct rollup_device_group {
    size_t last_row; /* the number of its row that was asked for last, plus 1 */
    /* What names a GPU without telling it apart. */
    int64_t index, instance;
    char model[96];
};

struct rollup {
    /* The question. */
    unsigned keys;
    edge_list edges;
    const char *user, *user_number; /* only this user, who has the number until the name is known */
    const char *account, *partition;
    const char *node;    /* for the devices that have no other */
    bool with_jobs;      /* and not only their usage: counts, waits and findings */
    bool with_devices;   /* their own time too: only for one bin, by node or GPU alone */
    bool only_held_time; /* of the usage, only allocated and billed time need be right */
    double (*price_of)(const char *model, const void *arg); /* may be NULL */
    const void *price_arg;

    /* The answer. */
    ARRAY(struct rollup_row) rows;
    struct rollup_row total;
    int64_t finding_jobs[FINDING_KINDS]; /* that have each */
    ARRAY(double) prices;
    bool too_large, broken; /* it has too many rows; memory was short */

    struct numbering labels, devices, places, gpus;
    ARRAY(struct rollup_device_group) device_groups; /* one for each of `devices` */
    int64_t last_job;
};

static inline bool rollup_is_by(const struct rollup *rollup, enum rollup_key key)
{
    return rollup->keys & ROLLUP_BY(key);
}

static inline bool rollup_is_by_device(const struct rollup *rollup)
{
    return rollup_is_by(rollup, ROLLUP_NODE) || rollup_is_by(rollup, ROLLUP_GPU);
}

/* Gives it one bin. -1 if memory is short. */
static inline int rollup_set_window(struct rollup *rollup, usec_t since, usec_t until)
{
    return array_put(&rollup->edges, since) < 0 ? -1
                                                : array_put(&rollup->edges, max64(since, until));
}

/* Whose something is. `group` is negative if the rollup leaves them out. */
struct rollup_owner {
    int group;
    bool outsider;
};

struct rollup_owner rollup_owner(struct rollup *rollup, const struct rollup_label *label);
struct rollup_kind rollup_kind(struct rollup *rollup, const struct rollup_device *device);

/* Adds it to the bin `to`, and takes it from the bin `from`. Either may be NO_BIN. */
void rollup_move_usage(struct rollup *rollup, struct rollup_owner owner, struct rollup_kind kind,
                       const struct usage *usage, int from, int to);

struct rollup_job_gpu {
    int64_t device;
    struct usage usage;
    struct rollup_kind kind;
};

/* A job's part on one node. */
struct rollup_job {
    int64_t key;
    usec_t start, end; /* wall clock; FOREVER while it runs */
    usec_t booked;     /* while it runs: how far its nodes have reported */
    usec_t wait;       /* or UNKNOWN */
    int64_t leads;     /* it stands for the whole job */
    int64_t finding_kinds;
    usec_t finding_costs[FINDING_KINDS]; /* only those in `finding_kinds` are set */
    ARRAY(struct rollup_job_gpu) gpus;   /* at least one */
};

/* Counts it, with its wait and its findings. Of its usage, only allocated and billed time are read,
 * and nothing is added. */
void rollup_add_job(struct rollup *rollup, struct rollup_owner owner, const struct rollup_job *job);

/* A device's own time. One that is `divided` into instances is not counted. */
void rollup_add_device(struct rollup *rollup, const struct rollup_device *device, int64_t share,
                       bool divided, const struct device_time *time);

/* Drops the empty rows, names the others, and adds up the total. Nothing may be added afterwards.
 */
void rollup_finish(struct rollup *rollup);
void rollup_release(struct rollup *rollup);

/* Where that percentile is among sorted values, by the nearest rank. */
static inline int64_t percentile_place(int64_t count, int percent)
{
    return max64((percent * count + 99) / 100 - 1, 0);
}

struct rollup_waits {
    usec_t sum, median, p95;
};

/* The row must have some. It changes their order. */
struct rollup_waits rollup_waits(struct rollup_row *row);

#endif
