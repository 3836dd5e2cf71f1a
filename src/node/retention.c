/* Dropping what is old, and forgetting a user. */
#include <linux/magic.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "node/node.h"
#include "policy/journal.h"
#include "util/field.h"
#include "util/json.h"
#include "util/log.h"
#include "util/units.h"

/* After a step of the wall clock, nothing is dropped for this long: it may be the clock that is
 * wrong. */
#define DISTRUST   DAY
#define LEAST_KEPT (2 * HOUR)

/* A tmpfs is small, and what is in it lives on only in a hub. The ledger may have half of it, which
 * leaves room for its log. UNKNOWN anywhere else. */
static int64_t allowance(const struct node *node)
{
    struct statfs fs;

    if (node_is_stand_in(node) || statfs(node->config.node.state_dir, &fs) < 0 ||
        fs.f_type != TMPFS_MAGIC || fs.f_blocks == 0)
        return UNKNOWN;
    return (int64_t)(fs.f_blocks * (uint64_t)fs.f_bsize / 2);
}

/* Past its allowance the old minutes go, and then the jobs that a hub has stored. In memory a step
 * of pruning is quick, so it goes on until there is room. */
static int make_room(struct node *node, usec_t wall, struct error *err)
{
    const usec_t jobs[] = {0, max64(pulls_held_until(node) - LEAST_KEPT, 0)};
    int64_t most = allowance(node);

    for (size_t i = 0; most != UNKNOWN && i < COUNT_OF(jobs);) {
        store_empty_log(node->store);
        if (store_size(node->store) <= most)
            break;
        if (!node->crowded)
            log_warning("the ledger has half of its tmpfs; old minutes are dropped, and then old "
                        "jobs that a hub has stored");
        node->crowded = true;

        int more = store_prune(node->store, wall - LEAST_KEPT, jobs[i], err);
        if (more < 0)
            return -1;
        i += more == 0;
    }
    return 0;
}

void retention_run(struct node *node)
{
    usec_t now = node_now(node), wall = now + node->ledger->skew;
    struct error err;
    int more = make_room(node, wall, &err);

    if (more == 0 && now >= node->next_pruning &&
        (!node->stepped_at || now - node->stepped_at >= DISTRUST)) {
        more = store_prune(node->store, wall - node->config.node.keep_minutes,
                           max64(wall - node->config.node.keep_jobs, 0), &err);
        node->next_pruning = more > 0 ? now : now + HOUR;
    }
    if (more < 0)
        log_error("cannot drop old rows: %s", err.text);
}

int forget_in_ledger(struct node *node, const struct forgetting *order, struct error *err)
{
    if (node_commit(node, STORE_DURABLY) < 0)
        return error_set(err, "%s", node->store_problem.text);

    int count = store_forget(node->store, node->ledger, order, err);
    if (count > 0)
        log_info("a user is now %s, in %d jobs", order->pseudonym, count);
    return count;
}

/* Prints a list that holds why it failed, or null. */
static void forget_in_journal(void *arg)
{
    const struct node *node = arg;
    const struct forgetting *order = &node->forget.order;
    struct error err;
    int result = journal_forget(node->config.node.state_dir, order->user, order->pseudonym, &err);

    task_print_line(json_pack("[o]", json_text(result < 0 ? err.text : NULL)));
}

static void on_forgotten(struct evbuffer *output, void *arg)
{
    struct node *node = arg;
    json_t *result = task_read_line(output);
    const char *problem =
        result ? json_string_value(json_array_get(result, 0)) : "policy's journal has not answered";

    if (problem)
        request_fail(node->forget.request, 503, "%s", problem);
    else
        request_reply(node->forget.request,
                      json_pack("{s:s, s:i}", "user", node->forget.order.pseudonym, "jobs",
                                node->forget.jobs));
    json_decref(result);
    memset(&node->forget, 0, sizeof(node->forget));
}

void forget_route(struct node *node, struct request *request)
{
    struct forgetting *order = &node->forget.order;
    struct error err;

    if (request->uid != 0 && request->uid != geteuid())
        request_fail(request, 403, "only root or the daemon's own user may forget a user");
    else if (node->forget.request)
        request_fail(request, 503, "another user is being forgotten; try again");
    else if (forgetting_make(order, field_text_or_null(request->body, "user"),
                             clock_wall() + SECOND, &err) < 0)
        request_fail(request, 400, "%s", err.text);
    else if ((node->forget.jobs = forget_in_ledger(node, order, &err)) < 0)
        request_fail(request, 503, "%s", err.text);
    else if (task_start(node->tasks, forget_in_journal, on_forgotten, node, FORGET_WAIT) < 0)
        request_fail(request, 503, "cannot start a process for policy's journal");
    else
        node->forget.request = request;
}
