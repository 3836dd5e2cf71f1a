/* All that the controller weighs before it starts a job: nodes, partitions, reservations, licences
 * and limits. It is asked once for a listing, and only if a job waits. */
#ifndef GPUTALLY_SCHED_SLURM_SITE_H
#define GPUTALLY_SCHED_SLURM_SITE_H

#include <jansson.h>

#include "sched/listing.h"
#include "sched/slurm/commands.h"

/* ---- show.c: what `scontrol show` prints ---- */

#define SLURM_MOST_WORDS 96

/* One record's "Key=value" words. */
struct slurm_record {
    const char *words[SLURM_MOST_WORDS];
    size_t count;
};

/* Runs `scontrol show` with at most two words, for one record on a line. The caller frees it. */
char *slurm_show(const struct config *config, const char *what, const char *which,
                 struct error *err);
/* Takes the next line that begins with `first` from *rest. False after the last. */
bool slurm_show_next(char **rest, const char *first, struct slurm_record *record);
/* Empty if the key is absent, or has no value. */
const char *slurm_show_value(const struct slurm_record *record, const char *key);

/* ---- hardware.c: the GPU nodes, and which of them would do for a job ---- */

struct slurm_host {
    const char *name, *partitions, *gres, *gres_used, *features;
    int64_t disk, threads, socket_cpus;
    bool in_service;
    struct supply supply;
};

/* Empty for no wish. `others` are generic resources for each node. */
struct slurm_wish {
    const char *partitions, *kind, *features, *named, *shunned, *others;
    int64_t disk;
};

/* The nodes that meet a wish, and the most that any of them has. */
struct slurm_choice {
    const char *hosts; /* a host list that lasts as long as the listing */
    struct resources most;
    int64_t threads, socket_cpus;
};

/* A zeroed one is empty and valid. */
struct slurm_hardware {
    char *text;
    ARRAY(struct slurm_host) hosts; /* by name */
    json_t *known;                  /* each wish that has been met before: an index in `choices` */
    ARRAY(struct slurm_choice) choices;
};

int slurm_hardware_ask(struct slurm_hardware *hardware, const struct config *config,
                       struct error *err);
void slurm_hardware_free(struct slurm_hardware *hardware);
/* No job may start on that node, if it has GPUs, and run past that time. */
void slurm_hardware_reserve(struct slurm_hardware *hardware, const char *name, usec_t from);
/* Fails only when memory is short. */
int slurm_hardware_choose(struct slurm_hardware *hardware, const struct slurm_wish *wish,
                          struct listing *listing, struct slurm_choice *choice);

/* Whether a node with these features can be part of a job with that --constraint. */
bool slurm_features_allow(const char *constraint, const char *features);

/* ---- limits.c: the limits of associations and QOS ---- */

struct slurm_limit {
    const char *resource; /* a TRES; or empty for a count of jobs, or of minutes */
    int rule;
    double most, used;
    int next; /* of the same holder; or -1 */
};

/* A zeroed one is empty and valid. */
struct slurm_limits {
    char *text;
    json_t *holders; /* an association, a QOS, or a user or account in one: its first limit */
    json_t *parents; /* of accounts */
    ARRAY(struct slurm_limit) all;
};

/* What a job would count as. */
struct slurm_charge {
    const struct listed_job *job;
    const char *tres; /* as it asked, which is less than it may be given */
    const char *partition, *partition_qos;
    int64_t cpus, memory, gpus, nodes;
};

/* Of several answers, the latest in this list holds. */
enum slurm_leave {
    LEAVE_FREE,
    LEAVE_RATIONED, /* within a limit that other jobs count toward as well */
    LEAVE_DOUBTFUL, /* past a limit, or its limits are not shown */
};

int slurm_limits_ask(struct slurm_limits *limits, const struct config *config, struct error *err);
void slurm_limits_free(struct slurm_limits *limits);
enum slurm_leave slurm_limits_check(const struct slurm_limits *limits,
                                    const struct slurm_charge *charge);

/* ---- site.c ---- */

/* How nodes are divided among jobs. */
struct slurm_sharing {
    bool whole_nodes, whole_sockets, core_for_task, counts_memory;
};

struct slurm_partition {
    struct slurm_record record;
    const char *name;
    bool has_gpus;
};

/* A zeroed one has yet to be asked. */
struct slurm_site {
    const struct config *config;
    struct slurm_sharing sharing;
    struct backfill backfill;
    bool enforces_limits, has_blocks;
    int64_t memory_per_cpu, memory_per_node; /* by default; in MiB */
    char job_defaults[CONFIG_TEXT_SIZE];     /* as "DefCpuPerGPU=4" */
    struct slurm_hardware hardware;
    struct slurm_limits limits;
    char *partitions_text;
    ARRAY(struct slurm_partition) partitions;
    json_t *licences;    /* how many of each are free, and in no reservation */
    json_t *memory_ways; /* for a user's figure of memory: whether it is for each CPU */
};

int slurm_site_ask(struct slurm_site *site, const struct config *config, struct error *err);
void slurm_site_free(struct slurm_site *site);
/* Gives the listing its nodes. */
int slurm_site_finish(const struct slurm_site *site, struct listing *listing, struct error *err);

/* ---- demand.c: what a job has, or must be given ---- */

void slurm_demand_of_running(const struct slurm_row *row, struct listed_job *job);
/* Only its tier, which says whether lowering puts it behind a waiter. */
void slurm_demand_of_blocked(const struct slurm_site *site, struct listed_job *job);
/* Sets the hosts, the nodes and the demand of a job that waits. `shunned` is its --exclude, or NULL
 * if that is not known. Fails only when memory is short. */
int slurm_demand_of_waiting(struct slurm_site *site, const struct slurm_row *row,
                            const char *shunned, struct listed_job *job, struct listing *listing);

#endif
