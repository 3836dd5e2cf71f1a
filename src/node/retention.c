#include <linux/magic.h>
#include <sys/vfs.h>

#include "node/retention.h"
#include "store/uptime.h"
#include "util/log.h"

#define LEAST_KEPT (2 * HOUR)

/* A tmpfs is small, and what is in it lives on only in a hub. The ledger may have half of it, which
 * leaves room for its log. UNKNOWN anywhere else. */
static int64_t allowance(const struct node *node)
{
    struct statfs fs;

    if (node->engine->stand_in || statfs(node->config.node.state_dir, &fs) < 0 ||
        fs.f_type != TMPFS_MAGIC || fs.f_blocks == 0)
        return UNKNOWN;
    return (int64_t)(fs.f_blocks * (uint64_t)fs.f_bsize / 2);
}

/* Drops some of the minutes and jobs that are that old, and no job that ended after `ended`. */
static int drop_old(struct store *store, usec_t minutes, usec_t jobs, usec_t ended,
                    struct error *err)
{
    if (uptime_note_now(store, err) < 0)
        return -1;
    return store_prune(store, uptime_cutoff(store, minutes),
                       min64(uptime_cutoff(store, jobs), ended), err);
}

/* Past its allowance the old minutes go, and then the jobs that a hub has stored. In memory a step
 * of pruning is quick, so it goes on until there is room. */
static int make_room(struct node *node, struct retention *retention, usec_t held_until,
                     struct error *err)
{
    const usec_t jobs[] = {0, max64(held_until - LEAST_KEPT, 0)};
    int64_t most = allowance(node);

    for (size_t i = 0; most != UNKNOWN && i < COUNT_OF(jobs);) {
        store_empty_log(node->store);
        if (store_size(node->store) <= most)
            break;
        if (!retention->crowded)
            log_warning("the ledger fills half of its tmpfs; old minutes are dropped, and then old "
                        "jobs that a hub has stored");
        retention->crowded = true;
        stretch_expire(node->engine->ledger, node_now(node) - LEAST_KEPT);

        int more = drop_old(node->store, LEAST_KEPT, LEAST_KEPT, jobs[i], err);
        if (more < 0)
            return -1;
        i += more == 0;
    }
    return 0;
}

void retention_run(struct node *node, struct retention *retention, usec_t held_until)
{
    usec_t now = node_now(node), skew = node->engine->ledger->skew;
    struct error err;
    int more = make_room(node, retention, held_until, &err);

    /* A step of the clock is noted now, since it may be undone within the hour. */
    if (more == 0 && (now >= retention->next_pruning || skew != retention->skew)) {
        more = drop_old(node->store, node->config.node.keep_minutes, node->config.node.keep_jobs,
                        FOREVER, &err);
        retention->next_pruning = more > 0 ? now : now + HOUR;
        retention->skew = skew;
    }
    if (more < 0)
        log_error("cannot drop old rows: %s", err.text);
}
