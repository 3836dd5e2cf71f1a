/* Any fields of squeue's, set apart by marks that no job's own text can imitate. */
#ifndef GPUTALLY_SCHED_SLURM_ROWS_H
#define GPUTALLY_SCHED_SLURM_ROWS_H

#include "sched/slurm/request.h"
#include "sched/slurm/tools.h"

#define SLURM_FIELDS(X)                                                                            \
    X(ID, "JobID")                                                                                 \
    X(ALIAS, "JobArrayID")                                                                         \
    X(ARRAY_JOB, "ArrayJobID")                                                                     \
    X(ARRAY_TASK, "ArrayTaskID")                                                                   \
    X(HET_OFFSET, "HetJobOffset")                                                                  \
    X(CLUSTER, "Cluster")                                                                          \
    X(UID, "UserID")                                                                               \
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
    X(REASON, "Reason")                                                                            \
    X(ADMIN_COMMENT, "admin_comment")                                                              \
    X(RESERVATION, "Reservation")                                                                  \
    X(FEATURES, "Feature")                                                                         \
    X(NAMED, "ReqNodes")                                                                           \
    X(SHUNNED, "ExcNodes")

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

#endif
