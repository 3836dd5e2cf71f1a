/* When a round of policy runs, and what the daemon does for it. */
#include "node/policy.h"
#include "node/books.h"
#include "node/helper.h"

#include <signal.h>
#include <sys/socket.h>
#include <unistd.h>

#include "core/verdict.h"
#include "core/waste.h"
#include "policy/journal.h"
#include "policy/round.h"
#include "util/config_sections.h"
#include "util/log.h"

#define ROUND_TIME (5 * MINUTE)
/* While a request is held, GPUs could stand empty until the next round. */
#define HOLDING_INTERVAL (5 * SECOND)

struct policy {
    struct event *timer, *readable;
    pid_t child; /* 0 between rounds */
    int fd;
    usec_t began, lively_until;
};

static bool is_of_interest(const struct node *node, const struct job *job)
{
    const struct ledger *ledger = node->engine->ledger;
    usec_t warn = sections_idle_times(&node->config).shortest;

    if (job->end != FOREVER || node_now(node) - job->start < warn ||
        !policy_governs(&node->config, true, job->label.scheduler))
        return false;
    ARRAY_FOREACH(gpu, &job->gpus) {
        const struct recent *recent = &gpu->phases.recent;
        struct policy_settings room;
        const struct policy_settings *own = waste_settings(
            &node->config, &job->label, ledger_device(ledger, gpu->device)->name, &room);

        if (waste_of(own, recent, gpu->rhythm.idle, false) ||
            waste_is_below(own, recent, own->idle_warn, own->stop_below))
            return true;
    }

    enum verdict verdict = verdict_of(ledger, job);
    return verdict == VERDICT_UNKNOWN || verdict == VERDICT_STALLED;
}

/* Most nodes have nothing to decide, and then nothing is spent on it. Rounds go on for a while
 * after the last cause, for the messages that wait. */
static bool wants_round(struct node *node)
{
    bool cause = false;

    ARRAY_FOREACH(ticket, leases_queue(node->engine))
        cause |= ticket->waits;
    if (cause && node->config.policy.mode != POLICY_MODE_ENFORCE)
        leases_hold(node_engine(node), NULL, false);
    ARRAY_FOREACH(job, &node->engine->ledger->live)
        cause = cause || is_of_interest(node, *job);
    if (cause && node->config.policy.mode != POLICY_MODE_OFF)
        node->policy->lively_until =
            node_now(node) + 2 * (node->config.policy.idle_warn + node->config.policy.interval);
    return node->engine->books_open && node_now(node) < node->policy->lively_until;
}

static void answer(struct node *node, const struct books_wait *wait, const char *problem)
{
    int result = problem ? -1 : 0;

    if (node->policy && node->policy->child == wait->key)
        send(node->policy->fd, &result, sizeof(result), MSG_DONTWAIT | MSG_NOSIGNAL);
}

static void serve(struct node *node, const struct round_request *request)
{
    struct books_wait wait = {.done = answer, .key = node->policy->child};
    struct engine *engine = node_engine(node);
    struct job *job = ledger_job(engine->ledger, request->job);

    if (request->kind == ROUND_STOPPING && job && job->end == FOREVER)
        jobs_note_end(engine, job, END_POLICY);
    if (request->kind == ROUND_NOT_STOPPED && job && job->end == FOREVER) {
        job->label.end_reason = END_UNKNOWN;
        ledger_touch_job(engine->ledger, job);
    }
    if (request->kind == ROUND_HOLD || request->kind == ROUND_RELEASE)
        leases_hold(engine, &request->asker, request->kind == ROUND_HOLD);
    if (request->kind == ROUND_END && job && job->end == FOREVER) {
        jobs_end(engine, job, engine->now);
        books_when_durable(node, wait);
    } else {
        answer(node, &wait, NULL);
    }
}

static void end_child(struct node *node)
{
    struct policy *policy = node->policy;

    kill(-policy->child, SIGKILL);
    tasks_reap(node->tasks, policy->child);
    if (policy->readable)
        event_free(policy->readable);
    close(policy->fd);
    policy->readable = NULL;
    policy->child = 0;
}

static void on_readable(evutil_socket_t fd, short what, void *arg)
{
    struct node *node = arg;
    struct round_request request;
    ssize_t got = recv(fd, &request, sizeof(request), MSG_DONTWAIT);

    (void)what;
    if (got == sizeof(request))
        serve(node, &request);
    else if (got >= 0 || (errno != EAGAIN && errno != EINTR))
        end_child(node);
}

static void start_child(struct node *node)
{
    struct policy *policy = node->policy;
    int line;
    pid_t pid = helper_fork_client(&line);

    if (pid == 0) {
        policy_run_round(node);
        _exit(0);
    }
    if (pid < 0)
        return;
    policy->child = pid;
    policy->fd = line;
    policy->began = node_now(node);
    policy->readable = event_new(node->base, policy->fd, EV_READ | EV_PERSIST, on_readable, node);
    if (!policy->readable || event_add(policy->readable, NULL) < 0)
        end_child(node);
}

static void on_timer(evutil_socket_t fd, short what, void *arg)
{
    struct node *node = arg;
    struct policy *policy = node->policy;
    usec_t interval = node->config.policy.interval;

    (void)fd;
    (void)what;
    if (policy->child && node_now(node) - policy->began > ROUND_TIME) {
        log_warning("policy: a round took too long, and was cancelled");
        end_child(node);
    }
    if (wants_round(node) && !policy->child)
        start_child(node);
    ARRAY_FOREACH(ticket, leases_queue(node->engine))
        interval = ticket->held ? min64(interval, HOLDING_INTERVAL) : interval;
    timer_set(policy->timer, interval);
}

void policy_reload(struct node *node)
{
    if (node->policy)
        timer_set(node->policy->timer, 0);
}

void policy_wake(void *arg)
{
    struct node *node = arg;

    node->policy->lively_until =
        max64(node->policy->lively_until, node_now(node) + 5 * node->config.policy.interval);
}

int policy_create(struct node *node)
{
    struct policy *policy;

    if (node->engine->stand_in)
        return 0;
    if (!(policy = node->policy = calloc(1, sizeof(*policy))) ||
        !(policy->timer = evtimer_new(node->base, on_timer, node)))
        return -1;
    /* The last daemon may have left something half done. */
    if (journal_exists(node->config.node.state_dir))
        policy_wake(node);
    timer_set(policy->timer, node->config.policy.interval);
    return 0;
}

void policy_destroy(struct node *node)
{
    struct policy *policy = node->policy;

    if (!policy)
        return;
    if (policy->child)
        end_child(node);
    if (policy->timer)
        event_free(policy->timer);
    free(policy);
    node->policy = NULL;
}
