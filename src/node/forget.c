/* The ledger is seen to in the loop. A child writes the file of orders and sees to policy's
 * journal, since both wait for the disk. All is done again at each start, which may follow a
 * restore. */
#include "node/forget.h"

#include "node/books.h"
#include "node/policy.h"
#include "policy/journal.h"
#include "util/field.h"
#include "util/json.h"
#include "util/log.h"
#include "util/text.h"

#define CHILD_WAIT (25 * SECOND) /* the journal can be busy */

struct chore {
    bool due;
    usec_t not_before;
    struct error problem; /* that was last logged */
};

struct forgets {
    struct chore ledger, files;
    bool has_child;

    /* An admin's order, one at a time. */
    struct request *request; /* NULL for none */
    enum {
        AWAITS_LEDGER,
        AWAITS_ITS_TURN,
        AWAITS_CHILD,
    } stage;
    char user[USER_NAME_SIZE];
    struct forgetting order;
    struct forgotten found;
};

static void postpone(struct node *node, struct chore *chore, const char *problem)
{
    if (!text_equal(problem, chore->problem.text))
        log_error("forgetting a user is not complete, and will be tried again: %s", problem);
    TEXT_COPY(chore->problem.text, problem);
    chore->due = true;
    chore->not_before = node_now(node) + MINUTE;
}

static bool is_due(const struct node *node, const struct chore *chore)
{
    return chore->due && node_now(node) >= chore->not_before;
}

static void want_all(struct forgets *forgets)
{
    forgets->ledger.due = forgets->files.due = true;
}

int forget_take(struct node *node, const struct forgetting *order, struct error *err)
{
    int added = orders_add(store_orders(node->store), order, err);

    if (added > 0)
        want_all(node->forgets);
    return added < 0 ? -1 : 0;
}

static int forget_in_ledger(struct node *node, struct error *err)
{
    if (books_commit(node, STORE_BOOKINGS, err) < 0)
        return -1;

    int count = store_forget(node->store, node->engine->ledger, err);
    if (count < 0)
        return -1;
    if (count > 0)
        log_info("jobs that have passed to pseudonyms: %d", count);
    node->forgets->ledger = (struct chore){0};
    books_scrub(node);
    if (count > 0 && node->policy)
        policy_wake(node);
    return 0;
}

static void finish(struct forgets *forgets, const char *problem)
{
    if (problem)
        request_fail(forgets->request, 503, "%s", problem);
    else
        api_reply_forgotten(forgets->request, &forgets->found, false);
    forgets->request = NULL;
    memset(forgets->user, 0, sizeof(forgets->user));
}

/* Prints the number of the journal's rows that were changed, and why it failed, or null. */
static void forget_in_files(void *arg)
{
    const struct node *node = arg;
    const struct orders *orders = store_orders(node->store);
    const char *folder = node->config.node.state_dir;
    struct error err;
    int64_t count = orders_write(orders, folder, &err) < 0
                        ? -1
                        : journal_forget(folder, orders, node->engine->ledger->skew, &err);

    task_print_line(json_pack("[I,o]", (json_int_t)count, json_text(count < 0 ? err.text : NULL)));
}

static void end_files(struct node *node, int64_t count, const char *problem)
{
    struct forgets *forgets = node->forgets;

    forgets->has_child = false;
    if (problem)
        postpone(node, &forgets->files, problem);
    else
        forgets->files = (struct chore){.due = forgets->files.due};
    if (forgets->request && forgets->stage == AWAITS_CHILD) {
        forgets->found.entries = count;
        finish(forgets, problem);
    }
}

static void on_files_done(struct evbuffer *output, void *node)
{
    json_t *result = task_read_line(output);

    end_files(node, json_integer_value(json_array_get(result, 0)),
              result ? json_string_value(json_array_get(result, 1))
                     : "the disk or policy's journal has not answered");
    json_decref(result);
    forget_run(node);
}

/* While an admin waits, only that request starts a child, which must count what it finds. */
static void start_files(struct node *node)
{
    struct forgets *forgets = node->forgets;

    if (forgets->has_child ||
        (forgets->request ? forgets->stage != AWAITS_ITS_TURN : !is_due(node, &forgets->files)))
        return;
    forgets->stage = AWAITS_CHILD;
    forgets->has_child = true;
    forgets->files.due = false;
    if (task_start(node->tasks, forget_in_files, on_files_done, node, CHILD_WAIT) < 0)
        end_files(node, 0, "cannot start a process for policy's journal");
}

void forget_run(struct node *node)
{
    struct forgets *forgets = node->forgets;
    struct orders *orders = store_orders(node->store);
    struct error err;

    if (orders->list.count == 0 || !node->engine->books_open)
        return;
    if (orders_limit(orders, node_now(node)))
        want_all(forgets);
    ARRAY_FOREACH(job, &node->engine->ledger->jobs)
        if ((*job)->final && orders_find(orders, (*job)->label.user, (*job)->start))
            forgets->ledger.due = true;
    if (is_due(node, &forgets->ledger) && books_are_writable(node) &&
        forget_in_ledger(node, &err) < 0)
        postpone(node, &forgets->ledger, err.text);
    start_files(node);
}

static void on_scrubbed(struct node *node, const struct books_wait *wait, const char *problem)
{
    (void)wait;
    if (!problem && !books_are_scrubbed(node))
        problem = "a query still reads the old name, which goes when that ends; try again";
    if (problem) {
        finish(node->forgets, problem);
        return;
    }
    node->forgets->stage = AWAITS_ITS_TURN;
    start_files(node);
}

static void on_stored(struct node *node, const struct books_wait *wait, const char *problem)
{
    struct forgets *forgets = node->forgets;
    struct forgotten *found = &forgets->found;
    struct error err;

    (void)wait;
    if (problem || forget_take(node, &forgets->order, &err) < 0 ||
        forget_in_ledger(node, &err) < 0 ||
        (found->jobs = store_count_jobs(node->store, found->pseudonym, &err)) < 0 ||
        (found->running = store_count_jobs(node->store, forgets->user, &err)) < 0)
        finish(forgets, problem ? problem : err.text);
    else
        books_when_synced(node, (struct books_wait){.done = on_scrubbed});
}

void forget_route(struct request *request, void *arg)
{
    struct node *node = arg;
    struct forgets *forgets = node->forgets;
    const char *user = field_text_or_null(request->body, "user");
    struct error err;

    if (node->engine->stand_in) {
        request_fail(request, 404, "a private measurement has no ledger");
    } else if (forgets->request) {
        request_fail(request, 503, "another user is being forgotten; try again");
    } else if (forgetting_make(&forgets->order, user, node_now(node), &err) < 0) {
        request_fail(request, 400, "%s", err.text);
    } else {
        forgets->request = request;
        forgets->stage = AWAITS_LEDGER;
        forgets->found = (struct forgotten){.pseudonym = forgets->order.pseudonym};
        TEXT_COPY(forgets->user, user);
        books_when_durable(node, (struct books_wait){.done = on_stored});
    }
}

int forget_create(struct node *node, struct error *err)
{
    if (!(node->forgets = calloc(1, sizeof(*node->forgets))))
        return error_memory(err);
    want_all(node->forgets);
    return node->engine->stand_in ? 0 : orders_load(node->store, node->config.node.state_dir, err);
}

void forget_destroy(struct node *node)
{
    if (node->forgets && node->forgets->request)
        finish(node->forgets, "the daemon is stopping");
    free(node->forgets);
}
