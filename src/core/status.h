/* The present: each GPU, who is on it, and who waits. A node fills these from its engine, and a hub
 * from what its nodes have sent. docs/reference/api.md says what the members mean. What is unknown
 * is empty text, a time of 0, or UNKNOWN. */
#ifndef GPUTALLY_CORE_STATUS_H
#define GPUTALLY_CORE_STATUS_H

#include "core/ledger.h"
#include "core/policy.h"
#include "core/waste.h"

enum gpu_state {
    STATE_FREE,
    STATE_HELD,
    STATE_OUTSIDER,
    STATE_FAILED,
    STATE_STALE,
    GPU_STATES,
};

struct tenant_status {
    struct job_label label; /* its id is empty if the processes' owner could not be learnt */
    int64_t key;            /* or 0 */
    bool holds, intrudes, suspended;
    usec_t start, idle;
    char wasteful[16]; /* see gpu_status_judge() */
    int64_t memory;
    ARRAY(int64_t) pids;
    struct {
        bool known, leased, assigned, outside;
        int64_t used;
        char verdict[16];
        struct policy_spell idle, cpu;
        usec_t stalled;
        struct recent recent;
    } evidence;
};

struct gpu_status {
    char uuid[UUID_SIZE], parent[UUID_SIZE], name[96], node[NODE_NAME_SIZE];
    int64_t index, instance;
    enum gpu_state state;
    char health[16], problem[700], warning[REASON_SIZE];
    bool withdrawn, errors_known; /* which parts of `condition` count */
    struct condition condition;
    int64_t utilization, power; /* in millionths, and microwatts */
    int64_t video;              /* in millionths, where there is such work */
    int64_t memory_used, memory_total;
    ARRAY(struct tenant_status) tenants;

    /* Only for a node's own policy: the host that stands for it in the listing of leases, and
     * whether the site keeps it from them. */
    char place[24];
    bool excluded;
};

typedef ARRAY(struct gpu_status) gpu_statuses;

/* A node's clock is wrong if it is this far from the hub's. */
#define CLOCK_TOLERANCE MINUTE

#define NODE_NOT_ASKED                                                                             \
    "it has not been asked yet" /* its problem, when the hub has just listed it */

struct node_status {
    char name[NODE_NAME_SIZE]; /* on a hub, empty until it has answered */
    char address[NODE_NAME_SIZE + 8];
    bool stale;
    char problem[700];
    usec_t last_seen;
    usec_t clock; /* by which its clock was then ahead of the hub's */
    gpu_statuses gpus;
    /* The list of its GPUs, ready to be sent; and the same for one who may see none of its jobs.
     * Either may be NULL. */
    char *text, *masked_text;
};

typedef ARRAY(const struct node_status *) node_statuses;

struct queue_row {
    char user[USER_NAME_SIZE];
    int64_t jobs, gpus, blocked_jobs;
    usec_t since;
};

struct queue_status {
    char scheduler[16], problem[512];
    usec_t time;
    bool known;
    bool stale;                   /* it should have been read again by now, and `problem` says so */
    ARRAY(struct queue_row) rows; /* one for each user */
};

static inline const char *node_status_name(const struct node_status *node)
{
    return node->name[0] ? node->name : node->address;
}

static inline bool gpu_is_in_use(const struct gpu_status *gpu)
{
    return gpu->state == STATE_HELD || gpu->state == STATE_OUTSIDER;
}

/* Says of each tenant whether it is wasteful under that configuration. Returns whether that has
 * changed any. */
bool gpu_status_judge(struct gpu_status *gpu, const struct config *config);

#endif
