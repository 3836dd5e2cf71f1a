/* MUNGE can hang, so a child opens the ask, and another seals the answer. */
#include <stdio.h>
#include <unistd.h>

#include "api/pull.h"
#include "http/client.h"
#include "http/munge.h"
#include "node/books.h"
#include "node/forget.h"
#include "node/leases.h"
#include "node/pull.h"
#include "node/status.h"
#include "util/file.h"
#include "util/json.h"
#include "util/log.h"
#include "util/service_ids.h"
#include "util/text.h"

#define MOST_PULLS  8 /* at once, and two from one machine */
#define MUNGE_WAIT  (3 * SECOND)
#define LOOKUP_WAIT (2 * SECOND)
#define MEMORY      HOUR         /* of a hub of another release, which asks at least that often */
#define LATENESS    (3 * SECOND) /* of a hub's next pull */
/* Bookings are stored each minute. A hub that asks very often is kept as fresh as it asks. */
#define INTERVALS_BEHIND 4
#define OTHER_RELEASE    409 /* the HTTP status for such a hub */

struct pull {
    struct node *node;
    struct request *request; /* NULL if it is free */
    uid_t hub;               /* NO_UID without MUNGE */
    usec_t came;
    struct pull_ask ask;
    char *answer;
    bool has_news;
};

struct pulls {
    struct pull at[MOST_PULLS];
    usec_t next_due; /* 0 until a hub has asked */
    usec_t freshened;
    /* A hub has everything that was stored before `held_until`, and is being given `offered`. */
    usec_t held_until, offered_at;
    int64_t offered;
    int64_t last_change; /* what a hub must have before we stop; 0 unless we are stopping */
    usec_t stop_by;
    struct event *stopper;
    struct error other_release; /* empty once a hub of this one has asked */
    usec_t other_asked, other_logged;
};

/* Any user can make such an ask, so it changes nothing else, and is seldom logged. */
static void note_other_release(struct node *node, const char *problem)
{
    struct pulls *pulls = node->pulls;

    TEXT_COPY(pulls->other_release.text, problem);
    pulls->other_asked = node_now(node);
    if (pulls->other_logged && pulls->other_asked - pulls->other_logged < MEMORY)
        return;
    log_warning("%s; the node keeps its data until both have the same release", problem);
    pulls->other_logged = pulls->other_asked;
}

static void finish(struct pull *pull, int status, const char *text, size_t size)
{
    struct evbuffer *body = status == 200 ? evbuffer_new() : NULL;

    if (status == OTHER_RELEASE)
        note_other_release(pull->node, text);
    if (status != 200)
        request_fail(pull->request, status, "%s", text);
    else if (!body || evbuffer_add(body, text, size) < 0)
        request_fail(pull->request, 500, "out of memory");
    else
        request_reply_as(pull->request, 200, "text/plain", body);
    if (body)
        evbuffer_free(body);
    free(pull->answer);
    *pull = (struct pull){0};
}

/* A child's output is a status, a uid and a space, and then the result or the reason. */
static void print_result(int status, uid_t uid, const char *text)
{
    dprintf(STDOUT_FILENO, "%d %u ", status, (unsigned)uid);
    file_write_all(STDOUT_FILENO, text, strlen(text));
}

/* Gives the result, or else finishes the pull. */
static const char *read_result(struct pull *pull, struct evbuffer *output, uid_t *uid)
{
    char *next =
        output && evbuffer_add(output, "", 1) == 0 ? (char *)evbuffer_pullup(output, -1) : NULL;
    long status = next ? strtol(next, &next, 10) : 0;

    *uid = status ? (uid_t)strtoul(next, &next, 10) : NO_UID;
    if (status == 200 && *next)
        return next + 1;
    if (status && *next)
        finish(pull, (int)status, next + 1, 0);
    else
        finish(pull, 503, "MUNGE has not answered on this node", 0);
    return NULL;
}

static void seal_answer(void *arg)
{
    const struct pull *pull = arg;
    const struct config *config = &pull->node->config;
    struct error err;

    char *credential =
        credential_seal(config->munge.socket, pull->answer, strlen(pull->answer), pull->hub, &err);
    print_result(credential ? 200 : 503, pull->hub, credential ? credential : err.text);
    free(credential);
}

static void on_sealed(struct evbuffer *output, void *pull)
{
    uid_t unused;
    const char *credential = read_result(pull, output, &unused);

    if (credential)
        finish(pull, 200, credential, strlen(credential));
}

static char *live_text(struct node *node, const struct pull_ask *ask)
{
    struct engine *engine = node_engine(node);
    struct object object = object_new();
    json_t *status = json_pack(
        "{s:o, s:o, s:o}", "driver_problem", json_text(devices_problem(engine)), "ledger_problem",
        json_text(engine->store_problem.text), "gpus", status_gpus_json(engine, NULL));

    pull_rekey(status, ask);
    object_set(&object, "status", status);
    object_set(&object, "leases", leases_json(engine, 0));
    ledger_book(engine->ledger);
    object.failed |= engine->ledger->broken;
    object_set(&object, "totals", counters_totals_json(engine->ledger, store_id(node->store)));
    object_set(&object, "private", json_boolean(node->config.privacy.private));
    return json_take_text(object_done(&object));
}

static void stop(evutil_socket_t fd, short what, void *base)
{
    (void)fd;
    (void)what;
    event_base_loopbreak(base);
}

/* For a node that is stopping. */
static usec_t time_to_wait(struct node *node)
{
    return min64(node->pulls->next_due + LATENESS, node->pulls->stop_by) - node_now(node);
}

/* A hub knows what a restored ledger has lost; and one whose store is rebuilt needs its key. */
static void heed_hub(struct node *node, const struct pull_ask *ask)
{
    struct ledger *ledger = node->engine->ledger;
    struct stretch *stretch = stretch_present(ledger);

    if (stretch && !stretch->hub_key && ask->ledger_key) {
        stretch->hub_key = ask->ledger_key;
        stretch->dirty = ledger->urgent = true;
    }
    for (size_t i = 0; i < PAGE_ENDINGS; i++) {
        struct job *job = ledger_job(ledger, ask->endings[i].job);

        if (!job || job->end != FOREVER)
            continue;
        log_info("the hub knows that job %s has ended", job->label.id);
        jobs_end(node_engine(node), job,
                 min64(job->start + ask->endings[i].wall - job->start_wall, node_now(node)));
        node_review(node);
    }
}

/* The ask says what the hub has stored. */
static void note_progress(struct node *node, const struct pull_ask *ask)
{
    struct pulls *pulls = node->pulls;
    int64_t reached = store_change_reached(node->store, ask->bookmark);
    usec_t now = node_now(node);

    if (reached > 0)
        heed_hub(node, ask);
    pulls->next_due = now + ask->interval;
    pulls->other_release.text[0] = '\0';
    if (reached >= pulls->offered) {
        pulls->held_until = pulls->offered_at;
        pulls->offered = store_change(node->store);
        pulls->offered_at = now + node->engine->ledger->skew;
    }
    if (pulls->last_change)
        timer_set(pulls->stopper, time_to_wait(node));
    if (pulls->last_change && reached >= pulls->last_change) {
        log_info("the hub has had its last pull");
        timer_set(pulls->stopper, 100 * MSEC);
        pulls->last_change = 0;
    } else if (pulls->last_change || (INTERVALS_BEHIND * ask->interval < MINUTE &&
                                      now - pulls->freshened >= INTERVALS_BEHIND * ask->interval)) {
        pulls->freshened = now;
        books_commit(node, STORE_BOOKINGS, NULL);
    }
}

/* By their ages, which hold however wrong this machine's clock is. */
static int take_orders(const struct pull *pull, struct error *err)
{
    for (size_t i = 0; i < pull->ask.order_count; i++) {
        struct forgetting order = pull->ask.orders[i];

        order.before += pull->came;
        if (forget_take(pull->node, &order, err) < 0)
            return -1;
    }
    if (pull->ask.order_count > 0)
        forget_run(pull->node);
    return 0;
}

static int make_answer(struct pull *pull, struct pull_ask *ask, struct error *err)
{
    struct node *node = pull->node;
    struct pull_answer answer = {0};
    bool believed = pull->hub != NO_UID || !node->config.hub.auth;

    if (!text_equal(ask->ledger, store_id(node->store)))
        ask->bookmark[0] = '\0';
    /* Nothing is changed at the word of whoever can reach the port. */
    if (pull->hub != NO_UID && take_orders(pull, err) < 0)
        return -1;
    if (believed)
        note_progress(node, ask);
    if (store_make_page(node->store, ask->bookmark, (size_t)ask->size, &answer.page, err) < 0)
        return -1;
    pull->has_news = !answer.page.bookmark[0] || !text_equal(ask->bookmark, answer.page.bookmark);
    answer.page.now = clock_wall();
    TEXT_COPY(answer.nonce, ask->nonce);
    TEXT_COPY(answer.node, node->config.node.name);
    answer.started = node->engine->started;
    answer.leaving = node->pulls->last_change;

    char *live = live_text(node, ask);
    answer.live = live;
    pull->answer = live ? pull_answer_format(&answer) : NULL;
    free(live);
    page_release(&answer.page);
    return pull->answer ? 0 : error_memory(err);
}

static void send_answer(struct node *node, const struct books_wait *wait, const char *problem)
{
    struct pull *pull = wait->arg;

    if (problem)
        finish(pull, 503, problem, 0);
    else if (pull->hub == NO_UID)
        finish(pull, 200, pull->answer, strlen(pull->answer));
    else if (task_start(node->tasks, seal_answer, on_sealed, pull, MUNGE_WAIT) < 0)
        finish(pull, 503, "cannot start a process for MUNGE", 0);
}

static void answer_ask(struct pull *pull, const char *text, size_t size)
{
    struct books_wait wait = {.done = send_answer, .arg = pull};
    struct error err;

    if (pull_ask_check_release(text, size, &err) < 0)
        finish(pull, OTHER_RELEASE, err.text, 0);
    else if (pull_ask_parse(text, size, &pull->ask, &err) < 0)
        finish(pull, 400, err.text, 0);
    else if (make_answer(pull, &pull->ask, &err) < 0)
        finish(pull, 503, err.text, 0);
    else if (pull->has_news) /* a power cut must not take back what the hub has been told */
        books_when_synced(pull->node, wait);
    else
        send_answer(pull->node, &wait, NULL);
}

static bool is_hub(const struct config *config, uid_t uid)
{
    struct user user;

    return uid == 0 || uid == HUB_UID || uid == geteuid() ||
           (config->hub.user[0] && user_find(config->hub.user, LOOKUP_WAIT, &user, NULL) == 0 &&
            user.uid == uid);
}

static void open_ask(void *arg)
{
    const struct pull *pull = arg;
    const struct config *config = &pull->node->config;
    size_t size;
    const char *body = request_raw_body(pull->request, &size);
    char *credential = strndup(body, size), *ask = NULL;
    bool marked = text_equal(request_header(pull->request, "User-Agent"), HTTP_PRODUCT);
    struct error err = {"out of memory"};
    uid_t uid = NO_UID;

    if (!credential ||
        !(ask = credential_open(config->munge.socket, credential, &size, &uid, &err))) {
        /* A hub of 0.1.0 goes on sealing for the uid that the node had before its upgrade. */
        if (errno == EPERM && !marked)
            print_result(OTHER_RELEASE, uid, PULL_HUB_IS("older"));
        else
            print_result(errno == EACCES || errno == EPERM ? 403 : 503, uid, err.text);
    } else if (pull_ask_check_release(ask, size, &err) < 0) {
        print_result(OTHER_RELEASE, uid, err.text);
    } else if (!is_hub(config, uid)) {
        error_set(&err, "uid %u is not the hub's; set [hub] user in this node's configuration",
                  (unsigned)uid);
        print_result(403, uid, err.text);
    } else {
        print_result(200, uid, ask);
    }
    free(credential);
    free(ask);
}

static void on_opened(struct evbuffer *output, void *arg)
{
    struct pull *pull = arg;
    uid_t uid;
    const char *ask = read_result(pull, output, &uid);

    if (!ask)
        return;
    pull->hub = uid;
    answer_ask(pull, ask, strlen(ask));
}

static struct pull *place_for(struct pulls *pulls, const struct request *request)
{
    struct pull *free_one = NULL;
    int share = 2;

    for (struct pull *pull = pulls->at; pull < pulls->at + MOST_PULLS; pull++) {
        if (!pull->request)
            free_one = pull;
        else
            share -= pull->request->share == request->share;
    }
    return share > 0 ? free_one : NULL;
}

void pulls_route(struct request *request, void *arg)
{
    struct node *node = arg;
    struct pull *pull = place_for(node->pulls, request);
    size_t size;
    const char *body = request_raw_body(request, &size);

    if (!pull) {
        request_fail(request, 429, "too many pulls are in progress");
        return;
    }
    *pull = (struct pull){node, request, .hub = NO_UID, .came = node_now(node)};
    if (!request_is_sealed(request))
        answer_ask(pull, body, size);
    else if (task_start(node->tasks, open_ask, on_opened, pull, MUNGE_WAIT) < 0)
        finish(pull, 503, "cannot start a process for MUNGE", 0);
}

const char *pulls_problem(const struct node *node)
{
    const struct pulls *pulls = node->pulls;

    return pulls && node_now(node) - pulls->other_asked <= MEMORY ? pulls->other_release.text : "";
}

bool pulls_have_come(const struct node *node)
{
    return node->pulls && node->pulls->next_due;
}

usec_t pulls_held_until(const struct node *node)
{
    return node->pulls ? node->pulls->held_until : 0;
}

static void on_last_stored(struct node *node, const struct books_wait *wait, const char *problem)
{
    (void)wait;
    if (problem)
        event_base_loopbreak(node->base);
    node->pulls->last_change = store_change(node->store);
}

bool pulls_await_last(struct node *node)
{
    struct pulls *pulls = node->pulls;

    if (pulls->stop_by)
        return false;
    pulls->stop_by = node_now(node) + node->config.node.last_pull;
    if (!pulls->next_due || time_to_wait(node) <= 0)
        return false;
    pulls->last_change = INT64_MAX; /* a hub may ask before the last commit is on the disk */
    books_when_durable(node, (struct books_wait){.done = on_last_stored});
    log_info("waiting up to %.0f s for the hub's last pull", clock_seconds(time_to_wait(node)));
    timer_set(pulls->stopper, time_to_wait(node));
    return evtimer_pending(pulls->stopper, NULL);
}

int pulls_create(struct node *node)
{
    struct pulls *pulls = node->pulls = calloc(1, sizeof(*pulls));

    return pulls && (pulls->stopper = evtimer_new(node->base, stop, node->base)) ? 0 : -1;
}

void pulls_destroy(struct node *node)
{
    for (int i = 0; node->pulls && i < MOST_PULLS; i++)
        if (node->pulls->at[i].request)
            finish(&node->pulls->at[i], 503, "the daemon is stopping", 0);
    if (node->pulls && node->pulls->stopper)
        event_free(node->pulls->stopper);
    free(node->pulls);
}
