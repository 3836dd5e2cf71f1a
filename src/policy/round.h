/* Policy for any host: the hub's actor, or a node for its own leases. Every call here blocks, so a
 * daemon makes it in a child. Nothing is kept between calls but the journal, policy.db in the state
 * directory. Each action is on disk there before it is taken, so after a crash the next round is
 * all the recovery that there is. A lock keeps two callers from acting at once. */
#ifndef GPUTALLY_POLICY_ROUND_H
#define GPUTALLY_POLICY_ROUND_H

#include "core/status.h"
#include "sched/schedulers.h"

struct policy_host {
    const struct config *config;
    const char *state_dir;
    /* Its actions. `list`, if there is one, is called to see what holds and releases have done. */
    const struct scheduler *scheduler;
    /* For a node, whose listing holds its leases: it sees to every job and stay that is not a hub's
     * to govern. A hub sees to the jobs of its scheduler alone. */
    bool is_node;
    /* Runs notify_command, if that is not left to the round itself. */
    int (*notify)(const char *user, const char *kind, const char *message, struct error *err);
    usec_t
        skew; /* what must be added to the time of an order to forget, to give the wall clock's */
};

/* Whether that host's policy sees to the jobs of `scheduler`. */
bool policy_governs(const struct config *config, bool is_node, const char *scheduler);

/* Decides, and does what [policy] mode allows. Call it each [policy] interval, in every mode, since
 * holds left by an earlier mode are released here.
 *
 * `gpus` come node by node, and must have been gathered before `listing`. If the queue could not be
 * read, `listing` is NULL and `problem` says why: that is recorded, and nothing is done. Actions
 * and their failures are logged here. It fails if the journal cannot be written, and nothing is
 * then done that is not in it. */
int policy_round(const struct policy_host *host, const gpu_statuses *gpus,
                 const struct listing *listing, const char *problem, usec_t now, struct error *err);

/* Releases every hold of ours, and lists the queue again to see that none is left. Returns how many
 * it released. With `unrecorded`, the scheduler's mark is proof enough, for when the journal has
 * been lost. If the journal has no hold and `unrecorded` is false, the scheduler is not asked. */
int policy_release_all(const struct policy_host *host, bool unrecorded, struct error *err);

#endif
