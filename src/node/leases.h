/* Leases. A lease is a job that the daemon itself gave its GPUs, so the ledger's holds are the
 * table of leases: it is stored, survives a restart and ends at a reboot as any job does. Only the
 * queue lives in memory; after a restart its callers ask again. Private to this folder. */
#ifndef GPUTALLY_NODE_LEASES_H
#define GPUTALLY_NODE_LEASES_H

#include "api/order.h"
#include "core/lease.h"
#include "node/node.h"

/* HTTP statuses that a caller tells apart. */
#define INSIDE_JOB 409
#define NOT_NOW    423

/* After a restart, for those who were waiting to come back. */
#define REGATHERING (3 * SECOND)

/* An order that has been checked, and waits to be decided. */
struct ticket {
    struct proc_id asker;
    struct proc_id root, command; /* whose lives the lease will follow; a PID of 0 for none */
    struct job_label label;       /* its id is empty unless it is a scheduler's job */
    enum order_kind kind;
    int count;
    struct device_list among;
    usec_t duration;
    bool adopts, waits;
    bool held;                    /* by policy */
    enum lease_obstacle obstacle; /* when it was last decided */
    usec_t since;                 /* the queue's order */
    usec_t asked_at;              /* the caller's latest request */
    bool decided;                 /* since then */
    struct request *request;      /* that request, if it is not yet answered */
    int64_t place_told;
    int64_t former_place; /* in the queue of the daemon before this one; else 0 */
};

struct queue {
    ARRAY(struct ticket) tickets;
    ARRAY(struct request *) questions; /* for the list of leases, after a fresh look */
    struct event *timer;
    usec_t looking_since; /* 0 unless a fresh look is under way */
    usec_t next_look;     /* not before this, after one that failed */
    bool running;
};

/* The devices as lease_plan() sees them. */
struct view {
    struct lease_table table;
    struct gpu *gpus[LEASE_MAX_GPUS];
    gpu_set unseen; /* occupied for all we know: it has not been listed lately */
};

/* ---- orders.c: what may be asked ---- */

/* Returns an HTTP status. With 200, either *granted is the lease that the caller has already, or it
 * is NULL and `ticket` is filled in. */
int orders_check(struct node *node, const struct request *request, const struct order *order,
                 struct ticket *ticket, struct job **granted, struct error *err);
/* Why this node grants no lease to `run` and `reserve`; NULL if it does. */
const char *orders_refusal(const struct node *node);

/* ---- grants.c: making, showing, extending and ending leases ---- */

/* A device that was last listed before `fresh_since` counts as occupied. */
void grants_view(struct node *node, usec_t fresh_since, struct view *view);
bool grants_is_excluded(struct node *node, const struct gpu *gpu);
int grants_held_by(const struct node *node, int64_t uid);
struct job *grants_make(struct node *node, const struct ticket *ticket, const struct view *view,
                        gpu_set set);
json_t *grants_json(const struct node *node, const struct job *job);
json_t *grants_list_json(const struct node *node);
bool grants_is_for_scheduler(const struct job *job);

#endif
