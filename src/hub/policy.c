/* The actor, from the hub's side: when it is set to work, and what it last said of the queue. */
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "hub/actor.h"
#include "hub/hub.h"
#include "sched/schedulers.h"
#include "util/field.h"
#include "util/log.h"
#include "util/text.h"
#include "util/units.h"

/* How long past its time a pull is waited for, before a round goes ahead without it. */
#define PULL_PATIENCE (10 * SECOND)

/* After which the scheduler is asked for its nodes again, though no answer has come. */
#define FINDING_PATIENCE (10 * MINUTE)

struct policy {
    int line;
    struct event *readable, *timer, *patience, *finder;
    const struct scheduler *scheduler; /* named, or last seen on the nodes; or NULL */
    struct queue_status queue;
    json_t *pending;
    usec_t read_at; /* on the boot clock */
    bool due, working, lost;
};

static bool is_named(const struct hub *hub)
{
    return hub->config.policy.scheduler[0] != '\0';
}

/* The one that has the most GPUs, by a majority vote in one pass. */
static const struct scheduler *find_scheduler(const struct hub *hub)
{
    const struct scheduler *found = NULL;
    size_t lead = 0;

    ARRAY_FOREACH(member, &hub->members)
        ARRAY_FOREACH(gpu, &member->status.gpus)
            ARRAY_FOREACH(tenant, &gpu->tenants) {
                const struct scheduler *own = scheduler_find(tenant->label.scheduler);

                found = own && !lead ? own : found;
                lead = !own ? lead : own == found ? lead + 1 : lead - 1;
            }
    return found;
}

/* Until the actor has listed it. */
static void name_queue(struct policy *policy)
{
    if (!policy->scheduler || policy->queue.scheduler[0])
        return;
    TEXT_COPY(policy->queue.scheduler, policy->scheduler->name);
    TEXT_COPY(policy->queue.problem, "the queue has not been read yet");
}

static int send_status(struct hub *hub, struct actor_message message)
{
    struct live live;
    struct evbuffer *text =
        api_gather(&hub->api, &live, false) < 0 ? NULL : live_status_text(&live);
    const char *whole =
        text && evbuffer_add(text, "", 1) == 0 ? (char *)evbuffer_pullup(text, -1) : NULL;
    int result = whole ? actor_send(hub->policy->line, message, whole) : -1;

    if (text)
        evbuffer_free(text);
    live_release(&live);
    return result;
}

static void start_work(struct hub *hub)
{
    struct policy *policy = hub->policy;
    const struct scheduler *seen = is_named(hub) ? NULL : find_scheduler(hub);
    struct actor_message message = {.word = is_named(hub) ? ACTOR_ROUND : ACTOR_LIST};

    policy->due = false;
    event_del(policy->patience);
    policy->scheduler = seen ? seen : policy->scheduler;
    if (!policy->scheduler)
        policy->scheduler = scheduler_for_summaries(&hub->config);
    name_queue(policy);
    if (!policy->scheduler || policy->working)
        return;
    members_age(hub);
    TEXT_COPY(message.scheduler, policy->scheduler->name);
    policy->working =
        (is_named(hub) ? send_status(hub, message) : actor_send(policy->line, message, NULL)) == 0;
    if (!policy->working)
        log_warning("policy: cannot start a round: %s", strerror(errno));
}

/* A round follows a pull, so that a job which has just gone back to work is seen to have. */
void policy_after_pull(struct hub *hub)
{
    if (hub->policy->due || (!hub->policy->scheduler && !is_named(hub)))
        start_work(hub);
}

static void on_patience(evutil_socket_t fd, short what, void *hub)
{
    (void)fd;
    (void)what;
    start_work(hub);
}

static void on_timer(evutil_socket_t fd, short what, void *arg)
{
    struct hub *hub = arg;
    struct policy *policy = hub->policy;

    (void)fd;
    (void)what;
    timer_set(policy->timer, hub->config.policy.interval);
    if (hub->round_time && hub->config.policy.interval < hub->config.hub.interval) {
        start_work(hub);
    } else if (!policy->due) {
        policy->due = true;
        timer_set(policy->patience, hub->config.hub.interval + PULL_PATIENCE);
    }
}

static void take_queue(struct policy *policy, json_t *json)
{
    struct error err;

    policy->read_at = clock_boot();
    array_free(&policy->queue.rows);
    json_decref(policy->pending);
    policy->pending = json_incref(json_object_get(json, "pending"));
    if (queue_read(&policy->queue, json, &err) < 0) {
        policy->queue.known = false;
        TEXT_COPY(policy->queue.problem, err.text);
    }
    json_decref(json);
}

static void find_nodes(evutil_socket_t fd, short what, void *arg)
{
    const struct hub *hub = arg;

    (void)fd;
    (void)what;
    if (!scheduler_nodes_port(hub->config.hub.nodes))
        return;
    timer_set(hub->policy->finder, FINDING_PATIENCE);
    if (actor_send(hub->policy->line, (struct actor_message){.word = ACTOR_FIND_NODES}, NULL) < 0)
        log_warning("cannot ask the scheduler for its nodes: %s", strerror(errno));
}

static void take_nodes(struct hub *hub, json_t *json)
{
    struct policy *policy = hub->policy;

    if (!policy->scheduler && (policy->scheduler = scheduler_find(field_text(json, "scheduler"))))
        start_work(hub);
    timer_set(policy->finder, hub->config.policy.interval);
    node_list_take(hub, json);
    json_decref(json);
}

/* Only root could start another actor, so the hub ends, and its service manager starts both. */
static void on_readable(evutil_socket_t fd, short what, void *arg)
{
    struct hub *hub = arg;
    struct policy *policy = hub->policy;
    struct actor_message message;
    int document, got = actor_receive(fd, &message, &document);

    (void)what;
    if (got == 0) {
        policy->lost = true;
        event_base_loopbreak(hub->base);
    } else if (got > 0 && message.word == ACTOR_NODES) {
        take_nodes(hub, actor_read_document(document));
    } else if (got > 0 && document >= 0) {
        take_queue(policy, actor_read_document(document));
    } else if (got > 0 && message.word == ACTOR_DONE) {
        policy->working = false;
    }
}

const struct queue_status *policy_queue(const struct hub *hub)
{
    struct queue_status *queue = &hub->policy->queue;
    usec_t age = clock_boot() - hub->policy->read_at;

    if (queue->known &&
        age > 2 * hub->config.policy.interval + hub->config.hub.interval + PULL_PATIENCE) {
        queue->stale = true;
        snprintf(queue->problem, sizeof(queue->problem),
                 "the queue is old: who waits is shown as it was %s ago",
                 duration_format(age).text);
    }
    return hub->policy->scheduler ? queue : NULL;
}

const json_t *policy_pending(const struct hub *hub)
{
    const struct queue_status *queue = policy_queue(hub);

    return queue && !queue->stale ? hub->policy->pending : NULL;
}

void policy_reload(struct hub *hub)
{
    if (actor_send(hub->policy->line, (struct actor_message){.word = ACTOR_RELOAD}, NULL) < 0)
        log_warning("policy keeps its settings: %s", strerror(errno));
    timer_set(hub->policy->finder, 0);
    timer_set(hub->policy->timer, 0);
}

int policy_create(struct hub *hub, struct error *err)
{
    struct policy *policy = hub->policy = calloc(1, sizeof(*policy));

    if (!policy)
        return error_memory(err);
    policy->scheduler = scheduler_find(hub->config.policy.scheduler);
    name_queue(policy);
    return (policy->line = actor_start(&hub->config, &hub->account, err)) < 0 ? -1 : 0;
}

int policy_begin(struct hub *hub, struct error *err)
{
    struct policy *policy = hub->policy;

    if (!(policy->timer = evtimer_new(hub->base, on_timer, hub)) ||
        !(policy->patience = evtimer_new(hub->base, on_patience, hub)) ||
        !(policy->finder = evtimer_new(hub->base, find_nodes, hub)) ||
        !(policy->readable =
              event_new(hub->base, policy->line, EV_READ | EV_PERSIST, on_readable, hub)) ||
        event_add(policy->readable, NULL) < 0)
        return error_memory(err);
    timer_set(policy->finder, 0);
    timer_set(policy->timer, 0);
    return 0;
}

int policy_end(struct hub *hub, struct error *err)
{
    usec_t deadline = clock_boot() + ACTOR_STOPPING_TIME;
    struct actor_message message = {0};
    int line = hub->policy->line, document, got = -1;

    if (hub->policy->lost)
        return error_set(err, "the hub's process gputally-actor has died; start the hub again, or "
                              "run `gputally policy release-all`");
    shutdown(line, SHUT_WR);
    while (got != 0 && message.word != ACTOR_RELEASED && clock_boot() < deadline) {
        poll(&(struct pollfd){line, POLLIN, 0}, 1, clock_ms_until(deadline));
        got = actor_receive(line, &message, &document);
        if (document >= 0)
            close(document);
    }
    return message.word == ACTOR_RELEASED
               ? 0
               : error_set(err, "stopped, but not all holds are known to be released");
}

void policy_destroy(struct hub *hub)
{
    struct policy *policy = hub->policy;

    if (!policy)
        return;

    struct event *events[] = {policy->readable, policy->timer, policy->patience, policy->finder};
    for (size_t i = 0; i < COUNT_OF(events); i++)
        if (events[i])
            event_free(events[i]);
    if (policy->line >= 0)
        close(policy->line);
    array_free(&policy->queue.rows);
    json_decref(policy->pending);
    free(policy);
}
