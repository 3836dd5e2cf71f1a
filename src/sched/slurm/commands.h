/* Slurm's commands, and what their answers mean. */
#ifndef GPUTALLY_SCHED_SLURM_COMMANDS_H
#define GPUTALLY_SCHED_SLURM_COMMANDS_H

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>

#include "util/command.h"
#include "util/config.h"
#include "util/units.h"

/* ---- Running Slurm's commands. */

#define SLURM_SECRET_SIZE 17

/* Runs args[0], such as "squeue", with at most 15 arguments. The variables with which a user's
 * shell could change its answer are dropped, and those of `env` are added. For the
 * `whole_queue` it has more time and room. */
int slurm_tools_run(const struct config *config, const char *const args[], const char *const env[],
                    bool whole_queue, struct command_result *result, struct error *err);

/* The same, for the whole queue or the like. Returns what it printed, to be freed; or NULL. */
char *slurm_tools_output(const struct config *config, const char *const args[],
                         const char *const env[], struct error *err);

/* Frees the result of a command that exited with a failure, puts its reason in err, returns -1. */
int slurm_tools_fail(const char *name, struct command_result *result, struct error *err);

/* Takes the next "Key = value" from *rest, which is what `show config` has printed. A setting that
 * has no value gives an empty one. False after the last. */
bool slurm_tools_next_setting(char **rest, const char **key, const char **value);

/* 2205 for 22.05, or 0 if it cannot be learnt. */
int slurm_tools_version(const struct config *config);

/* ---- How many GPUs a job has or wants, from the five ways in which squeue can say so. */

#define SLURM_KIND_SIZE 64

/* squeue's fields. */
struct slurm_tres {
    const char *total, *per_job, *per_node, *per_task, *per_socket;
    const char *nodes, *tasks, *sockets;
};

struct slurm_request {
    int64_t gpus;               /* whole ones: shards and MPS shares are none */
    int64_t nodes;              /* over which they are spread evenly; 0 for any spread */
    char kind[SLURM_KIND_SIZE]; /* empty for any, or for several */
    bool mixed;                 /* it names several kinds */
};

void slurm_request_read(const struct slurm_tres *tres, struct slurm_request *request);

/* Reads one list, such as "gres/gpu:a100=2,gres/nic:1", or a node's "gpu:a100:4(S:0-1),shard:8".
 * Returns its GPUs, and notes their kind. */
int64_t slurm_request_count(const char *list, struct slurm_request *request);
/* Whether a job's list has any resource but GPUs. */
bool slurm_request_has_others(const char *list);
/* Whether a node, with its Gres and GresUsed, has all of those free. */
bool slurm_request_others_fit(const char *list, const char *gres, const char *used);

/* From "cpu=2,mem=1.50G,node=2", given a name such as "mem=". Empty if that is absent. */
struct word slurm_tres_value(const char *list, const char *name_and_sign);

/* ---- Any fields of squeue's, set apart by marks that no job's own text can imitate. */

#define SLURM_FIELDS(X)                                                                            \
    X(ID, "JobID")                                                                                 \
    X(ALIAS, "JobArrayID")                                                                         \
    X(ARRAY_JOB, "ArrayJobID")                                                                     \
    X(ARRAY_TASK, "ArrayTaskID")                                                                   \
    X(HET_OFFSET, "HetJobOffset")                                                                  \
    X(CLUSTER, "Cluster")                                                                          \
    X(UID, "UserID")                                                                               \
    X(GID, "GroupID")                                                                              \
    X(SESSION, "AllocSID")                                                                         \
    X(USER, "UserName")                                                                            \
    X(STATE, "State")                                                                              \
    X(START, "StartTime")                                                                          \
    X(END, "EndTime")                                                                              \
    X(NODE_LIST, "NodeList")                                                                       \
    X(TRES, "tres-alloc")                                                                          \
    X(BATCH, "BatchFlag")                                                                          \
    X(BATCH_HOST, "BatchHost")                                                                     \
    X(PARTITION, "Partition")                                                                      \
    X(ACCOUNT, "Account")                                                                          \
    X(QOS, "QOS")                                                                                  \
    X(NAME, "Name")                                                                                \
    X(COMMENT, "Comment")                                                                          \
    X(WORK_DIR, "WorkDir")                                                                         \
    X(STDOUT, "StdOut")                                                                            \
    X(STDERR, "StdErr")                                                                            \
    X(TIME_LIMIT, "TimeLimit")                                                                     \
    X(SHARING, "OverSubscribe")                                                                    \
    X(RESTARTS, "RestartCnt")                                                                      \
    X(PER_JOB, "tres-per-job")                                                                     \
    X(PER_NODE, "tres-per-node")                                                                   \
    X(PER_TASK, "tres-per-task")                                                                   \
    X(PER_SOCKET, "tres-per-socket")                                                               \
    X(NODES, "NumNodes")                                                                           \
    X(TASKS, "NumTasks")                                                                           \
    X(SOCKETS, "SCT")                                                                              \
    X(SLUID, "Sluid")                                                                              \
    X(SUBMIT, "SubmitTime")                                                                        \
    X(PRIORITY, "PriorityLong")                                                                    \
    X(NICE, "Nice")                                                                                \
    X(REASON, "Reason")                                                                            \
    X(ADMIN_COMMENT, "admin_comment")                                                              \
    X(RESERVATION, "Reservation")                                                                  \
    X(FEATURES, "Feature")                                                                         \
    X(NAMED, "ReqNodes")                                                                           \
    X(MOST_NODES, "MaxNodes")                                                                      \
    X(LEAST_CPUS, "MinCpus")                                                                       \
    X(LEAST_MEMORY, "MinMemory")                                                                   \
    X(LEAST_DISK, "MinTmpDisk")                                                                    \
    X(CPUS_PER_TASK, "cpus-per-task")                                                              \
    X(CPUS_PER_GPU, "cpus-per-tres")                                                               \
    X(MEMORY_PER_GPU, "mem-per-tres")                                                              \
    X(TASKS_PER_CORE, "ntpercore")                                                                 \
    X(CORE_SPEC, "CoreSpec")                                                                       \
    X(CONTIGUOUS, "Contiguous")                                                                    \
    X(SWITCHES, "ReqSwitch")                                                                       \
    X(LICENCES, "Licenses")                                                                        \
    X(BURST_BUFFER, "BurstBuffer")                                                                 \
    X(EXCLUSIVE, "Exclusive")

#define AS_ID(id, name) FIELD_##id,
enum slurm_field {
    SLURM_FIELDS(AS_ID) FIELD_COUNT
};
#undef AS_ID

/* A field that has no value, or was not asked for, is empty. Times are seconds since 1970. */
struct slurm_row {
    const char *field[FIELD_COUNT];
};

struct slurm_rows {
    const enum slurm_field *columns; /* the first is FIELD_ID; older versions may lack the last */
    size_t count;
    bool whole_queue;

    struct command_result result;
    char *rest;
    char field_mark[SLURM_SECRET_SIZE + 2], row_mark[SLURM_SECRET_SIZE + 2];
};

/* Runs squeue. The caller looks at result.status, and frees result.out. */
int slurm_rows_ask(const struct config *config, const char *const args[], struct slurm_rows *rows,
                   struct error *err);

/* Returns 1 and the next row, or 0 after the last. */
int slurm_rows_next(struct slurm_rows *rows, struct slurm_row *row, struct error *err);

struct slurm_tres slurm_row_tres(const struct slurm_row *row);
/* A field that is a time, or 0. */
usec_t slurm_rows_time(const char *field);
/* A time limit, or 0 for none. */
usec_t slurm_rows_duration(const char *field);

/* ---- Where a batch job's output file is. */

/* In a job's --comment: it is the first stage of a chain, or with "=ID" a later one. */
#define SLURM_CHAIN_MARK "gputally:chain"

/* In a job's --comment, this keeps the report out of its output. */
#define SLURM_OPT_OUT "gputally:off"

/* Of a heterogeneous job's components, only the first runs the script. */
bool slurm_output_has_script(const struct slurm_row *row);

/* The file of the script's FIELD_STDOUT or FIELD_STDERR; empty if there is none, or no report is
 * wanted. `node` is this node's name. */
void slurm_output_path(const struct slurm_row *row, enum slurm_field which, const char *node,
                       char path[PATH_MAX]);

/* What is needed to work out those files again, with another name for the job. */
struct slurm_script {
    struct slurm_row row;
    char *text; /* which the row points into; to be freed */
};

#endif
