/* Leases. A lease is a job that the daemon itself gave its GPUs, so the ledger's holds are the
 * table of leases: it is stored, survives a restart and ends at a reboot as any job does. Only the
 * queue lives in memory; after a restart its callers ask again. */
#ifndef GPUTALLY_ENGINE_LEASES_H
#define GPUTALLY_ENGINE_LEASES_H

#include "core/lease.h"
#include "engine/sampling.h"
#include "gpu/vendor.h"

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
    void *request;                /* that request, if it is not yet answered */
    int64_t place_told;
    int64_t former_place; /* in the queue of the daemon before this one; else 0 */
};

typedef ARRAY(struct ticket) ticket_list;

struct lease_overview {
    int gpus, free, scheduler_held;
};

void leases_destroy(struct leases *leases);
/* Goes on with the queue; and says when that is next wanted. */
void leases_run(struct engine *engine);
usec_t leases_next(const struct engine *engine);

/* ---- Events ---- */

/* Returns an HTTP status. With 200, the answer comes as an effect, now or later. */
int leases_order(struct engine *engine, const struct caller *caller, const struct order *order,
                 struct error *err);
/* Returns whether a fresh look has to be taken first. If so, the answer comes as an effect. */
bool leases_ask(struct engine *engine, const struct caller *caller, bool fresh);
/* These two return an HTTP status. Only with `sees_all` does a refusal name another user. */
int leases_release(struct engine *engine, const struct caller *caller, const char *id,
                   bool sees_all, int64_t *key, struct error *err);
int leases_extend(struct engine *engine, const struct caller *caller, const char *id, bool sees_all,
                  usec_t more, int64_t *key, struct error *err);
/* Policy holds back that process's request, or lets it go on. With NULL, it is every request. */
void leases_hold(struct engine *engine, const struct proc_id *asker, bool held);
/* Refuses every request that waits, since the daemon is stopping. */
void leases_close(struct engine *engine);

/* ---- Questions ---- */

const ticket_list *leases_queue(const struct engine *engine);
/* A device that was last listed before `fresh_since` counts as occupied. */
int leases_overview(struct engine *engine, usec_t fresh_since, struct lease_overview *overview);
/* Why this node grants no lease to `run` and `reserve`; NULL if it does. */
const char *leases_refusal(const struct engine *engine);
bool leases_excludes(const struct engine *engine, const struct gpu *gpu);
/* Gives the variables that keep a program to that lease's GPUs. */
void leases_steer(const struct engine *engine, const struct job *job, gpu_variable_setter *set,
                  void *arg);

static inline bool leases_is_in_force(const struct job *job)
{
    return job->leased && job->end == FOREVER;
}

static inline bool leases_is_for_scheduler(const struct job *job)
{
    return !job_is(job, SCHEDULER_RUN) && !job_is(job, SCHEDULER_RESERVE);
}

#endif
