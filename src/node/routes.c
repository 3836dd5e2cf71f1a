/* Which request goes where, and the requests that wait: for the first look at the devices, or for a
 * job to be booked to its end. */
#include <unistd.h>

#include "api/page.h"
#include "api/pull.h"
#include "node/node.h"
#include "util/json.h"
#include "util/text.h"

#define FIRST_LOOK_WAIT (800 * MSEC)
#define END_WAIT        (1900 * MSEC)
#define LOOKUP_WAIT     (1500 * MSEC) /* of that, for Slurm to say where the report goes */
#define MOST_WAITING    1024
#define NEW_LISTING     (-1) /* for a job: it waits for the MIG instances to be listed again */

struct waiter {
    struct request *request;
    int64_t job; /* NOBODY: it waits for the first look */
    usec_t since;
};

struct routes {
    ARRAY(struct waiter) waiters;
    struct event *timer;
    bool serving, releasing;
    bool relisted; /* for the request that is being routed */
};

static void wait_for(struct node *node, struct request *request, int64_t job, usec_t since)
{
    struct routes *routes = node->routes;
    struct waiter *waiter =
        routes->waiters.count < MOST_WAITING ? array_push(&routes->waiters) : NULL;

    if (!waiter) {
        request_fail(request, 503, "too many requests are waiting");
        return;
    }
    *waiter = (struct waiter){request, job, since};
    if (!evtimer_pending(routes->timer, NULL))
        timer_set(routes->timer, max64(since + LOOKUP_WAIT - node_now(node), 0));
}

static json_t *context_json(void *arg)
{
    const struct node *node = arg;

    return json_pack("{s:o}", "ledger_problem", json_text(node->store_problem.text));
}

/* With `key`, it is the answer to an event: the job that the event was about. */
static void reply_with_job(struct node *node, struct request *request, int64_t key)
{
    const struct job *job = ledger_job(node->ledger, key);
    struct error err;
    json_t *answer;

    node_store_bookings(node);
    /* A hook runs as root, and hands the report to the job's owner. */
    if (request->post && node->config.privacy.private) {
        request->viewer = (struct viewer){.known = job, .uid = NO_UID};
        TEXT_COPY(request->viewer.name, job ? job->label.user : NULL);
    }

    struct source source = {node->store,      &node->config,      node->config.node.name,
                            &request->viewer, context_json(node), false};
    int status = request->post
                     ? query_event(&source, key, &answer, &err)
                     : queries_answer(&source, request->path, request->query, &answer, &err);
    json_decref(source.context);
    if (status != 200) {
        request_fail(request, status, "%s", err.text);
        return;
    }
    if (job && job->output)
        json_object_set_new(answer, "output", json_string(job->output));
    request_reply(request, answer);
}

/* The kernel gives 0 for the PID of a peer outside our namespace. */
static void get_health(struct node *node, struct request *request)
{
    json_t *health = health_json(node);

    /* What Slurm's commands have said may name anyone's job. */
    if (!request->viewer.sees_all && node->lookups.problem.text[0])
        json_object_set_new(health, "slurm_problem", json_string("an admin can see why"));
    json_object_set_new(health, "sees_caller",
                        request->uid == NO_UID ? json_null() : json_boolean(request->pid > 0));
    request_reply(request, health);
}

/* A lease shorter than one sample has nothing to wait for that is worth the wait. */
static bool is_fleeting(const struct job *job)
{
    return job->leased && job->end - job->start < 150 * MSEC;
}

static void post_event(struct node *node, struct request *request, enum event_kind kind)
{
    struct job_event event;
    struct error err;
    int64_t key = NOBODY;
    int status = 400;
    usec_t came = node_now(node); /* the caller's deadline runs while we wait for the disk */

    /* What was spooled happened earlier. A hook that is refused so spools its own behind it. */
    if (node_replay_spool(node) < 0) {
        request_fail(request, 503, "earlier events wait in the spool, and cannot be read yet");
        return;
    }
    if (event_from_json(request->body, &event, &err) == 0) {
        if (kind == EVENT_BEGIN && !node->routes->relisted && events_may_send(node, request) &&
            instances_look_for(node, event.facts.gpus)) {
            wait_for(node, request, NEW_LISTING, came);
            return;
        }
        if (event.kind == kind)
            status = events_apply(node, &event, request, &key, &err);
        else
            error_set(&err, "'event' is not what the route says");
    }
    /* Anyone can start a `run`, and must not be able to make us wait for the disk. */
    if (status == 200 && node_commit(node, text_equal(event.facts.label.scheduler, SCHEDULER_RUN)
                                               ? STORE_BOOKINGS
                                               : STORE_DURABLY) < 0) {
        error_set(&err, "%s, so this is booked only in the daemon's memory for now",
                  node->store_problem.text);
        status = 503;
    }
    lookups_run(node);
    names_run(node);
    condor_answer_waiting(node);

    const struct job *job = ledger_job(node->ledger, key);
    if (status != 200)
        request_fail(request, status, "%s", err.text);
    else if (kind == EVENT_END && job && job->end != FOREVER && !is_fleeting(job) &&
             (!job->final || lookups_awaited(node, job)))
        wait_for(node, request, key, came);
    else
        reply_with_job(node, request, key);
}

static void route(struct node *node, struct request *request)
{
    const char *verb = text_after(request->path, "/api/v1/");
    bool changes = verb && text_in_list("begin end lease extend release forget", verb);

    if (text_equal(request->path, PULL_PATH)) {
        pulls_route(node, request);
    } else if (verb && text_after(verb, "condor/")) {
        condor_route(node, request, text_after(verb, "condor/"));
    } else if (verb && text_after(verb, "policy/")) {
        node_store_bookings(node);
        policy_route(node, request, text_after(verb, "policy/"));
    } else if (verb && text_after(verb, "gpu/")) {
        admin_route(node, request, text_after(verb, "gpu/"));
    } else if (verb && changes != request->post) {
        request_fail(request, 405, "%.64s takes %s", request->path, changes ? "POST" : "GET");
    } else if (changes && request->uid == NO_UID) {
        request_fail(request, 403, "the books are changed only on the Unix socket");
    } else if (text_equal(verb, "forget")) {
        forget_route(node, request);
    } else if (text_equal(verb, "lease")) {
        leases_order(node, request);
    } else if (text_equal(verb, "extend")) {
        leases_extend(node, request);
    } else if (text_equal(verb, "release")) {
        leases_release(node, request);
    } else if (text_equal(verb, "leases")) {
        leases_list(node, request);
    } else if (changes) {
        post_event(node, request, text_equal(verb, "begin") ? EVENT_BEGIN : EVENT_END);
    } else if (text_equal(verb, "status")) {
        present_status(node, request);
    } else if (text_equal(request->path, "/metrics")) {
        present_metrics(node, request);
    } else if (text_equal(verb, "summary")) {
        present_summary(node, request);
    } else if (text_equal(verb, "queue")) {
        present_queue(node, request);
    } else if (text_equal(verb, "health")) {
        get_health(node, request);
    } else if (queries_are_quick(request->path)) {
        reply_with_job(node, request, NOBODY);
    } else if (queries_serve(request->path) && !node_is_stand_in(node)) {
        node_store_bookings(node);
        readers_submit(node->readers, request);
    } else if (!page_serve(request)) {
        request_fail(request, 404, "no route %.64s; try /api/v1/status", request->path);
    }
}

void routes_handle(struct request *request, void *arg)
{
    struct node *node = arg;

    /* A hub's pull says for itself who is asking. */
    request->vetted |= text_equal(request->path, PULL_PATH);
    if (request->remote && !text_equal(request->path, "/metrics") &&
        !text_equal(request->path, PULL_PATH))
        request_fail(request, 403, "this node gives its books only to its own machine");
    else if (node_is_stand_in(node) && request->uid != geteuid())
        request_fail(request, 403, "this is one user's private measurement");
    else if (!request->vetted)
        gate_vet(node->gate, request);
    else if (!node->routes->serving)
        wait_for(node, request, NOBODY, node_now(node));
    else
        route(node, request);
}

/* When the waiter is to be answered at the latest; that is past if what it waits for has come. */
static usec_t due_time(const struct node *node, const struct waiter *waiter)
{
    const struct job *job = ledger_job(node->ledger, waiter->job);

    if (waiter->job == NOBODY)
        return 0;
    if (waiter->job == NEW_LISTING)
        return driver_is_idle(node) ? 0 : waiter->since + FIRST_LOOK_WAIT;
    if (job && (!job->final || watch_owes_look(node, job)))
        return waiter->since + END_WAIT;
    return job && lookups_awaited(node, job) ? waiter->since + LOOKUP_WAIT : 0;
}

void routes_release(struct node *node)
{
    struct routes *routes = node->routes;
    usec_t next = FOREVER;

    /* Answering one request can lead back here. */
    if (routes->releasing)
        return;
    routes->releasing = routes->serving = true;
    for (size_t i = 0; i < routes->waiters.count;) {
        struct waiter waiter = routes->waiters.at[i];
        usec_t due = due_time(node, &waiter);

        if (due > node_now(node)) {
            next = min64(next, due);
            i++;
            continue;
        }
        array_remove(&routes->waiters, i, 1);
        routes->relisted = waiter.job == NEW_LISTING;
        if (waiter.job == NOBODY || waiter.job == NEW_LISTING)
            route(node, waiter.request);
        else
            reply_with_job(node, waiter.request, waiter.job);
    }
    routes->releasing = routes->relisted = false;
    if (next == FOREVER)
        event_del(routes->timer);
    else
        timer_set(routes->timer, next - node_now(node));
}

static void on_timer(evutil_socket_t fd, short what, void *node)
{
    (void)fd;
    (void)what;
    node_after_look(node);
}

int routes_create(struct node *node)
{
    struct routes *routes = node->routes = calloc(1, sizeof(*routes));

    node->readers = readers_create(
        &(struct readers_setup){node->tasks, "gputallyd", &node->config, node->config.node.name,
                                node->options.ledger_path, context_json, node});
    if (!routes || !node->readers || !(routes->timer = evtimer_new(node->base, on_timer, node)))
        return -1;
    timer_set(routes->timer, FIRST_LOOK_WAIT);
    return 0;
}

void routes_destroy(struct node *node)
{
    struct routes *routes = node->routes;

    readers_destroy(node->readers);
    if (node->forget.request)
        request_fail(node->forget.request, 503, "the daemon is stopping");
    if (!routes)
        return;
    ARRAY_FOREACH(waiter, &routes->waiters)
        request_fail(waiter->request, 503, "the daemon is stopping");
    array_free(&routes->waiters);
    if (routes->timer)
        event_free(routes->timer);
    free(routes);
}
