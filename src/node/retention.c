#include <linux/magic.h>
#include <sys/vfs.h>

#include "node/books.h"
#include "node/retention.h"
#include "policy/journal.h"
#include "store/uptime.h"
#include "util/field.h"
#include "util/json.h"
#include "util/log.h"
#include "util/units.h"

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
            log_warning("the ledger has half of its tmpfs; old minutes are dropped, and then old "
                        "jobs that a hub has stored");
        retention->crowded = true;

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

int forget_in_ledger(struct node *node, const struct forgetting *order, struct error *err)
{
    if (books_commit(node, STORE_BOOKINGS, err) < 0)
        return -1;

    int count = store_forget(node->store, node->engine->ledger, order, err);
    if (count > 0) {
        log_info("a user is now %s, in %d jobs", order->pseudonym, count);
        books_scrub(node);
    }
    return count;
}

/* One user is forgotten at a time. */
static struct {
    struct request *request; /* NULL for none */
    struct forgetting order;
    int jobs;
} forget;

/* Prints a list that holds why it failed, or null. */
static void forget_in_journal(void *arg)
{
    const struct node *node = arg;
    struct error err;
    int result = journal_forget(node->config.node.state_dir, forget.order.user,
                                forget.order.pseudonym, &err);

    task_print_line(json_pack("[o]", json_text(result < 0 ? err.text : NULL)));
}

static void finish(const char *problem)
{
    if (problem)
        request_fail(forget.request, 503, "%s", problem);
    else
        request_reply(forget.request,
                      json_pack("{s:s, s:i}", "user", forget.order.pseudonym, "jobs", forget.jobs));
    memset(&forget, 0, sizeof(forget));
}

static void on_forgotten(struct evbuffer *output, void *arg)
{
    json_t *result = task_read_line(output);

    (void)arg;
    finish(result ? json_string_value(json_array_get(result, 0))
                  : "policy's journal has not answered");
    json_decref(result);
}

static void on_scrubbed(struct node *node, const struct books_wait *wait, const char *problem)
{
    (void)wait;
    if (!problem && !books_are_scrubbed(node))
        problem = "a query still reads the old name, which goes when that ends; try again";
    if (problem || task_start(node->tasks, forget_in_journal, on_forgotten, node, FORGET_WAIT) < 0)
        finish(problem ? problem : "cannot start a process for policy's journal");
}

static void on_stored(struct node *node, const struct books_wait *wait, const char *problem)
{
    struct error err;

    (void)wait;
    if (problem || (forget.jobs = forget_in_ledger(node, &forget.order, &err)) < 0)
        finish(problem ? problem : err.text);
    else
        books_when_synced(node, (struct books_wait){.done = on_scrubbed});
}

void forget_route(struct request *request, void *node)
{
    struct error err;

    if (forget.request) {
        request_fail(request, 503, "another user is being forgotten; try again");
    } else if (forgetting_make(&forget.order, field_text_or_null(request->body, "user"),
                               clock_wall() + SECOND, &err) < 0) {
        request_fail(request, 400, "%s", err.text);
    } else {
        forget.request = request;
        books_when_durable(node, (struct books_wait){.done = on_stored});
    }
}

void forget_stop(void)
{
    if (forget.request)
        finish("the daemon is stopping");
}
