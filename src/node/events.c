#include "node/events.h"

#include <sys/stat.h>

#include "api/job_now.h"
#include "api/spool.h"
#include "node/books.h"
#include "node/names.h"
#include "node/plugins.h"
#include "util/text.h"

#define LISTING_WAIT (800 * MSEC)
#define END_WAIT     (1900 * MSEC)
#define LOOKUP_WAIT  (1500 * MSEC) /* of that, for the scheduler to say where the report goes */
#define MOST_WAITING 1024
#define NEW_LISTING  (-1) /* for a job: it waits for the MIG instances to be listed again */

struct waiter {
    struct request *request;
    int64_t job; /* NOBODY: it waits for the first review */
    usec_t since;
};

struct spool {
    struct node *node;
    struct timespec changed; /* its folder, as it was last seen */
    usec_t since;
    bool empty;
    /* Events go only once they are on the disk. Nobody else removes any, so a count names them. */
    int64_t applied, durable;
    bool syncing;
};

struct waiters {
    ARRAY(struct waiter) all;
    struct event *timer;
    bool serving;
    struct spool spools[2];
};

static int apply(struct node *node, const struct job_event *event, const struct caller *sender,
                 int64_t *key, struct error *err)
{
    int status = events_apply(node_engine(node), event, sender, key, err);

    if (status == 200)
        plugins_note_event(node, &event->facts);
    return status;
}

static int apply_spooled(const struct job_event *event, void *arg)
{
    struct spool *spool = arg;
    struct error err = {"it came with the image that this machine is a clone of"};
    bool foreign = spool->node->is_clone && !text_equal(event->boot_id, clock_boot_id());
    int64_t key;
    int status = foreign ? 409 : apply(spool->node, event, NULL, &key, &err);

    if (status == 503)
        return -1;
    /* Said once, as it is about to go. */
    if (++spool->applied <= spool->durable && status != 200)
        log_warning("a saved job event could not be used: %s", err.text);
    return 0;
}

static void on_spool_stored(struct node *node, const struct books_wait *wait, const char *problem)
{
    struct spool *spool = wait->arg;

    spool->syncing = false;
    spool->durable = problem ? 0 : wait->key;
    if (!problem)
        events_replay_spools(node);
}

static int commit_spooled(void *arg)
{
    struct spool *spool = arg;
    bool stored = spool->applied == spool->durable;

    spool->durable = 0;
    if (!stored && !spool->syncing) {
        spool->syncing = true;
        books_when_durable(spool->node,
                           (struct books_wait){on_spool_stored, spool, .key = spool->applied});
    }
    return stored ? 0 : -1;
}

/* A folder's time is coarse, so it vouches only for a listing made well after it was first seen. */
static int replay_spool(struct spool *spool, const char *path)
{
    usec_t now = node_now(spool->node);
    struct stat st;

    if (stat(path, &st) < 0)
        return 0;
    if (memcmp(&st.st_ctim, &spool->changed, sizeof(st.st_ctim)) != 0) {
        spool->changed = st.st_ctim;
        spool->since = now;
    } else if (spool->empty) {
        return 0;
    }
    spool->applied = 0;

    int result = spool_replay(path, apply_spooled, commit_spooled, spool);
    spool->empty = result == 0 && spool->applied == 0 && now - spool->since > 2 * SECOND;
    return result;
}

int events_replay_spools(struct node *node)
{
    int result = 0;

    for (size_t i = 0; node->engine->books_open && i < COUNT_OF(node->options.spools); i++)
        if (node->options.spools[i])
            result |= replay_spool(&node->waiters->spools[i], node->options.spools[i]);
    return result;
}

static void wait_for(struct node *node, struct request *request, int64_t job, usec_t since)
{
    struct waiters *waiters = node->waiters;
    struct waiter *waiter = waiters->all.count < MOST_WAITING ? array_push(&waiters->all) : NULL;

    if (!waiter) {
        request_fail(request, 503, "too many requests are waiting");
        return;
    }
    *waiter = (struct waiter){request, job, since};
    if (waiters->serving && !evtimer_pending(waiters->timer, NULL))
        timer_set(waiters->timer, since + LOOKUP_WAIT - node_now(node));
}

bool events_defer(struct node *node, struct request *request)
{
    if (!node->waiters->serving)
        wait_for(node, request, NOBODY, node_now(node));
    return !node->waiters->serving;
}

static int look_up(struct node *node, struct source *source, const struct request *request,
                   json_t **answer, struct error *err)
{
    struct live live;

    source->unmeasured =
        api_gather(&node->api, &live, false) < 0 ? NULL : job_now_unmeasured(&live);

    int status = source->unmeasured
                     ? queries_answer(source, request->path, request->query, answer, err)
                     : error_status(err, 503, "out of memory");
    json_decref(source->unmeasured);
    live_release(&live);
    return status;
}

/* With a key, it is the answer to an event: the job that the event was about. */
static void reply_with_job(struct node *node, const struct books_wait *wait, const char *problem)
{
    const struct job *job = ledger_job(node->engine->ledger, wait->key);
    struct request *request = wait->arg;
    struct error err;
    json_t *answer;

    (void)problem; /* the engine has it too */
    /* A hook runs as root, and hands the report to the job's owner. */
    if (request->post && node->config.privacy.private) {
        request->viewer = (struct viewer){.known = job, .uid = NO_UID};
        TEXT_COPY(request->viewer.name, job ? job->label.user : NULL);
    }

    struct source source = {node->store, &node->config, node->config.node.name, &request->viewer,
                            .ledger_problem = node->engine->store_problem.text};
    int status = request->post ? query_event(&source, wait->key, &answer, &err)
                               : look_up(node, &source, request, &answer, &err);
    if (status == 200 && request->post && job && job->end == FOREVER &&
        job->label.end_reason == END_POLICY)
        json_object_set_new(answer, "stopping", json_true());
    if (status == 200)
        request_reply(request, answer);
    else
        request_fail(request, status, "%s", err.text);
}

void events_route_job(struct node *node, struct request *request)
{
    books_when_stored(node, (struct books_wait){reply_with_job, request, .key = NOBODY});
}

/* When the waiter is to be answered at the latest; that is past if what it waits for has come. */
static usec_t due_time(struct node *node, const struct waiter *waiter)
{
    const struct job *job = ledger_job(node->engine->ledger, waiter->job);

    if (waiter->job == NEW_LISTING)
        return sampling_is_idle(node->engine) ? 0 : waiter->since + LISTING_WAIT;
    /* A lease shorter than one sample has nothing to wait for that is worth the wait. */
    if (!job || job->end == FOREVER || (job->leased && job->end - job->start < 150 * MSEC))
        return 0;
    if (!job->final || sampling_owes_look(node->engine, job))
        return waiter->since + END_WAIT;
    return plugins_await(node, job) ? waiter->since + LOOKUP_WAIT : 0;
}

static enum event_kind kind_of(const struct request *request)
{
    return text_equal(request->path, "/api/v1/begin") ? EVENT_BEGIN : EVENT_END;
}

static void on_event_stored(struct node *node, const struct books_wait *wait, const char *problem)
{
    struct waiter waiter = {wait->arg, wait->key, wait->since};

    if (problem)
        request_fail(wait->arg, 503, "%s, so this is recorded only in the daemon's memory for now",
                     problem);
    else if (kind_of(wait->arg) == EVENT_END && due_time(node, &waiter) > node_now(node))
        wait_for(node, wait->arg, wait->key, wait->since);
    else
        books_when_stored(node, (struct books_wait){reply_with_job, wait->arg, .key = wait->key});
}

static void post(struct node *node, struct request *request, bool relisted)
{
    struct books_wait wait = {on_event_stored, request, .key = NOBODY};
    struct caller sender = names_caller(node, request);
    struct job_event event;
    struct error err;
    int status = 400;

    /* What was spooled happened earlier. A hook that is refused so spools its own behind it. */
    if (events_replay_spools(node) < 0) {
        request_fail(request, 503, "earlier events wait in the spool, and cannot be read yet");
        return;
    }
    if (event_from_json(request->body, &event, &err) == 0) {
        if (kind_of(request) == EVENT_BEGIN && !relisted && sender.trusted &&
            instances_look_for(node_engine(node), event.facts.gpus)) {
            wait_for(node, request, NEW_LISTING, node_now(node));
            return;
        }
        if (event.kind == kind_of(request))
            status = apply(node, &event, &sender, &wait.key, &err);
        else
            error_set(&err, "'event' is not what the route says");
    }
    if (status != 200) {
        request_fail(request, status, "%s", err.text);
        return;
    }
    plugins_run(node, false);
    names_run(node);
    /* Anyone can start a `run`, and must not be able to keep the disk busy. */
    (text_equal(event.facts.label.scheduler, SCHEDULER_RUN) ? books_when_stored
                                                            : books_when_durable)(node, wait);
}

void events_route(struct request *request, void *node)
{
    post(node, request, false);
}

void events_release(struct node *node)
{
    struct waiters *waiters = node->waiters;
    usec_t next = FOREVER;

    waiters->serving = true;
    for (size_t i = 0; i < waiters->all.count;) {
        struct waiter waiter = waiters->all.at[i];
        usec_t due = due_time(node, &waiter);

        if (due > node_now(node)) {
            next = min64(next, due);
            i++;
            continue;
        }
        array_remove(&waiters->all, i, 1);
        if (waiter.job == NOBODY)
            request_resubmit(waiter.request);
        else if (waiter.job == NEW_LISTING)
            post(node, waiter.request, true);
        else
            books_when_stored(
                node, (struct books_wait){reply_with_job, waiter.request, .key = waiter.job});
    }
    if (next == FOREVER)
        event_del(waiters->timer);
    else
        timer_set(waiters->timer, next - node_now(node));
}

static void on_timer(evutil_socket_t fd, short what, void *node)
{
    (void)fd, (void)what;
    node_review(node);
}

int events_create(struct node *node)
{
    struct waiters *waiters = node->waiters = calloc(1, sizeof(*waiters));

    if (!waiters)
        return -1;
    waiters->spools[0].node = waiters->spools[1].node = node;
    return (waiters->timer = evtimer_new(node->base, on_timer, node)) ? 0 : -1;
}

void events_destroy(struct node *node)
{
    struct waiters *waiters = node->waiters;

    if (!waiters)
        return;
    ARRAY_FOREACH(waiter, &waiters->all)
        request_fail(waiter->request, 503, "the daemon is stopping");
    array_free(&waiters->all);
    if (waiters->timer)
        event_free(waiters->timer);
    free(waiters);
}
