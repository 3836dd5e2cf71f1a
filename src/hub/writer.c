/* The collector's store. Pages are stored many at a time. While the store is away the nodes are
 * asked only for their present state, and keep their rows until it is back. */
#include "hub/collector.h"
#include "policy/journal.h"
#include "store/uptime.h"
#include "util/json.h"
#include "util/log.h"
#include "util/task.h"
#include "util/text.h"

#define BATCH_BYTES   (1 << 20)
#define BATCH_WAIT    (250 * MSEC)
#define LONGEST_PAUSE (15 * SECOND)
#define MAINTENANCE   MINUTE
#define UNLISTED_TIME DAY /* after which a node that has left the list is taken to be gone */

static void set_problem(struct collector *collector, const char *problem)
{
    if (*problem && !text_equal(problem, collector->store_problem.text))
        log_error("%s; the nodes keep their data until then", problem);
    else if (!*problem && collector->store_problem.text[0])
        log_info("the store is being written again");
    TEXT_COPY(collector->store_problem.text, problem);
    collector_tell(collector, json_pack("{s:s, s:o}", "news", "store", "problem",
                                        json_text(collector->store_problem.text)));
}

static void lose_store(struct collector *collector, const char *problem)
{
    store_close(collector->store);
    collector->store = NULL;
    set_problem(collector, problem);
    collector->pause = min64(max64(2 * collector->pause, 250 * MSEC), LONGEST_PAUSE);
    timer_set(collector->maintenance, collector->pause);
}

static struct target *target_named(const struct collector *collector, const char *name)
{
    ARRAY_FOREACH(target, &collector->targets)
        if (text_equal(target->name, name))
            return target;
    return NULL;
}

/* The latest come first. */
static void take_standing(const char *address, const char *node, const struct standing *standing,
                          json_t *devices, void *arg)
{
    struct collector *collector = arg;

    ARRAY_FOREACH(target, &collector->targets) {
        if (target->standing.key || !text_equal(target->address, address))
            continue;
        target->standing = *standing;
        if (target->name[0] || target_named(collector, node))
            return;
        TEXT_COPY(target->name, node);
        collector_tell(collector,
                       json_pack("{s:s, s:I, s:s, s:O, s:I}", "news", "node", "at",
                                 (json_int_t)(target - collector->targets.at), "name", node,
                                 "devices", devices, "pulled_us", (json_int_t)standing->pulled));
        return;
    }
}

/* Writes the file of orders, and carries them out in policy's journal. Returns how many of its rows
 * were changed. Neither holds up the books: what fails is tried again at each maintenance. */
static int64_t forget_in_files(struct collector *collector)
{
    const char *folder = collector->setup.books;
    const struct orders *orders = store_orders(collector->store);
    struct error err = {""};
    int64_t count = 0;

    if (orders->list.count > 0)
        count =
            orders_write(orders, folder, &err) < 0 ? -1 : journal_forget(folder, orders, 0, &err);
    if (count < 0 && !text_equal(err.text, collector->files_problem.text))
        log_error("forgetting a user is not complete, and will be tried again: %s", err.text);
    collector->files_problem = err;
    return count;
}

static int open_store(struct collector *collector, struct error *err)
{
    struct store *store = collector->store = store_open_hub(collector->setup.ledger, err);

    if (!store || store_take_pages(store, NULL, 0, 0, err) < 0 || uptime_note_now(store, err) < 0)
        return -1;
    ARRAY_FOREACH(target, &collector->targets) {
        target->standing = (struct standing){0};
        target->orders_had = target->orders_sent = 0;
    }
    if (store_each_standing(store, take_standing, collector, err) < 0 ||
        orders_load(store, collector->setup.books, err) < 0 || store_forget_again(store, err) < 0)
        return -1;
    forget_in_files(collector);
    set_problem(collector, "");
    return 1;
}

static bool is_listed(const char *node, void *collector)
{
    return target_named(collector, node);
}

/* The nodes' clocks too must agree that the time has passed. */
static usec_t cutoff(struct store *store, usec_t booked, usec_t age)
{
    return max64(min64(uptime_cutoff(store, age), booked - age), 0);
}

/* An order is from the future if our clock and all the nodes' say so. */
static int tend_orders(struct collector *collector, usec_t booked, struct error *err)
{
    struct store *store = collector->store;

    if ((booked && orders_limit(store_orders(store), max64(clock_wall(), booked))) ||
        collector->files_problem.text[0])
        forget_in_files(collector);
    store_scrub_if_owed(store);
    return orders_save(store, err);
}

/* Returns 1 if there is more to do. */
static int drop_old(struct collector *collector, struct error *err)
{
    const struct config *config = collector->setup.config;
    struct store *store = collector->store;
    usec_t booked = store_latest_booking(store);

    if (tend_orders(collector, booked, err) < 0 || uptime_note_now(store, err) < 0 ||
        store_retire_unlisted(store, cutoff(store, booked, UNLISTED_TIME), is_listed, collector,
                              err) < 0)
        return -1;

    int to_pack = store_pack_day(store, booked, err);
    int to_drop = to_pack < 0 ? -1
                              : store_prune(store, cutoff(store, booked, config->hub.keep_minutes),
                                            cutoff(store, booked, config->hub.keep_jobs), err);
    return to_drop != 0 ? to_drop : to_pack;
}

void writer_maintain(evutil_socket_t fd, short what, void *arg)
{
    struct collector *collector = arg;
    usec_t began = clock_boot();
    struct error err;
    int more = collector->store ? drop_old(collector, &err) : open_store(collector, &err);
    usec_t took = clock_boot() - began;

    (void)fd;
    (void)what;
    collector->stalled += took;
    if (more < 0)
        lose_store(collector, err.text);
    else
        timer_set(collector->maintenance, more ? max64(4 * took, 100 * MSEC) : MAINTENANCE);
}

void writer_begin(struct collector *collector)
{
    writer_maintain(-1, 0, collector);
    if (collector->store)
        return;

    /* One that cannot be written may still tell what the nodes that do not answer have. */
    struct store *store = store_open_hub_to_read(collector->setup.ledger, NULL);
    if (store)
        store_each_standing(store, take_standing, collector, NULL);
    store_close(store);
}

static void conclude(struct target *target)
{
    const struct delivery *delivery = &target->delivery;

    if (delivery->restored)
        log_warning("the ledger of %s is an old copy: what the hub has stays, and only what is new "
                    "is added",
                    target->name);
    else if (delivery->replaces)
        log_warning("%s has a new ledger: its running jobs are ended at its last sample, and the "
                    "time since then is recorded as unknown",
                    target->name);
    target->standing = delivery->standing;
    target->suspect = false;
    /* A node's part in a round ends with its rows, unless it does nothing but introduce itself. */
    target->introduced = !target->introduced && !delivery->page.bookmark[0];
    if (target->introduced) {
        target_release(target);
        target_queue(target);
        return;
    }
    target->behind = delivery->page.more;
    target_succeed(target, !delivery->taken || delivery->page.more || target->leaving);
}

/* Stores the first `most` pages that are waiting, or fewer so that a suspect's is alone. Returns
 * false if they failed together, and should be tried one by one. */
static bool store_some(struct collector *collector, struct delivery **batch, size_t most)
{
    struct target *target, *first = TAILQ_FIRST(&collector->answered);
    size_t count = 0;
    struct error err, why;

    TAILQ_FOREACH(target, &collector->answered, link) {
        if (count == most || (count > 0 && (target->suspect || first->suspect)))
            break;
        batch[count++] = &target->delivery;
    }
    if (store_take_pages(collector->store, batch, count, clock_wall(), &err) == 0) {
        collector->pause = 0;
        while (count-- > 0)
            conclude(TAILQ_FIRST(&collector->answered));
    } else if (!store_was_refusal(collector->store)) {
        lose_store(collector, err.text);
    } else if (count > 1) {
        return false;
    } else {
        first->suspect = true;
        error_set(&why, "its rows cannot be stored: %s", err.text);
        target_fail(first, why.text);
    }
    return true;
}

void writer_flush(evutil_socket_t fd, short what, void *arg)
{
    struct collector *collector = arg;
    struct delivery *batch[256];
    size_t most = COUNT_OF(batch);
    usec_t began = clock_boot();
    struct target *target;

    (void)fd;
    (void)what;
    while ((target = TAILQ_FIRST(&collector->answered))) {
        if (!collector->store)
            target_succeed(target, false);
        else if (!store_some(collector, batch, most))
            most = 1;
    }
    if (collector->store)
        store_scrub_if_owed(collector->store);
    collector->answered_bytes = 0;
    collector->stalled += clock_boot() - began;
    event_del(collector->flusher);
}

static bool answers(const char *node, void *collector)
{
    const struct target *target = target_named(collector, node);

    return target && target->answers;
}

void writer_add(struct target *target, const struct pull_answer *answer, size_t bytes)
{
    struct collector *collector = target->collector;
    const struct page *page = &answer->page;
    bool same_ledger = text_equal(page->ledger, target->asked.ledger);
    char *live = strdup(answer->live);

    target_release(target);
    target->live = live;
    target->leaving = answer->leaving;
    target->orders_had = answer->started == target->started ? target->orders_sent : 0;
    target->started = answer->started;
    target->clock = page->now - clock_wall();
    target->delivery = (struct delivery){target->address, target->name,  answers,
                                         collector,       target->asked, .page = *page};
    if (!live) {
        target_fail(target, "the hub has no memory to spare for it");
    } else if (target->size == 0 || (same_ledger && page->bookmark[0] &&
                                     text_equal(page->bookmark, target->asked.bookmark))) {
        target->behind = false;
        target_succeed(target, false);
    } else {
        target->stage = TARGET_ANSWERED;
        TAILQ_INSERT_TAIL(&collector->answered, target, link);
        collector->answered_bytes += bytes;
        if (collector->answered_bytes >= BATCH_BYTES)
            writer_flush(-1, 0, collector);
        else if (!evtimer_pending(collector->flusher, NULL))
            timer_set(collector->flusher,
                      collector->asked_count > 0 ? BATCH_WAIT : BATCH_WAIT / 10);
    }
}

/* Returns the news, or NULL. */
static json_t *forget(struct collector *collector, const char *user, struct error *err)
{
    struct store *store = collector->store;
    struct forgetting order;

    if (forgetting_make(&order, user, clock_wall(), err) < 0 ||
        orders_add(store_orders(store), &order, err) < 0)
        return NULL;

    int64_t entries = forget_in_files(collector),
            jobs = store_forget_user(store, user, &order, err);
    int64_t running = jobs < 0 ? -1 : store_count_jobs(store, user, err);
    if (running < 0) {
        lose_store(collector, err->text);
        return NULL;
    }
    store_scrub_if_owed(store);
    if (jobs > 0)
        log_info("a user is now %s, in %lld jobs", order.pseudonym, (long long)jobs);
    if (entries < 0) {
        *err = collector->files_problem;
        return NULL;
    }
    error_memory(err);
    return json_pack("{s:s, s:s, s:I, s:I, s:I}", "news", "forgot", "pseudonym", order.pseudonym,
                     "jobs", (json_int_t)jobs, "running", (json_int_t)running, "entries",
                     (json_int_t)entries);
}

void writer_forget(struct collector *collector, const char *user)
{
    struct error err = collector->store_problem;
    usec_t began = clock_boot();
    json_t *news = collector->store ? forget(collector, user, &err) : NULL;

    collector->stalled += clock_boot() - began;
    collector_tell(
        collector,
        news ? news : json_pack("{s:s, s:o}", "news", "forgot", "problem", json_text(err.text)));
}
