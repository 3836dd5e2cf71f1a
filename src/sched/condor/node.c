/* Answers to HTCondor's hooks, which run as the job's user, and to its monitor.
 *
 * The exit hook holds the starter back until the job's last samples are booked and the monitor has
 * passed them on. A job can make the same call, and gets only a true report of itself so far. */
#include "node/names.h"
#include "sched/condor/node_runs.h"
#include "sched/condor/starter.h"
#include "util/json.h"
#include "util/text.h"

#define HOOK_WAIT     (950 * MSEC)
#define HOOK_START_UP SECOND       /* the most that is taken off a job's time for the exit hook */
#define EXIT_PROOF    (3 * SECOND) /* by when all that ran before a true exit hook has gone */
#define FREE_EXITS    16           /* for one run; after that, one a second */
#define LONGEST_POLL  (30 * SECOND)
#define MOST_POLLS    8
#define FEWEST_UNHOOKED                                                                            \
    3 /* where the exit hook has worked, fewer may be starters that were killed */
#define MONITOR_LOST (15 * SECOND)

static void answer_waiting(struct starters *starters);

/* Whether one has called lately, or may be about to call a daemon that has just started. */
static bool has_monitor(const struct starters *starters)
{
    const struct node *node = starters->node;

    return starters->polls.count > 0 ||
           node_now(node) - max64(starters->polled_at, node->engine->started) < MONITOR_LOST;
}

/* The first call counts, and the prepare hook's comes before the job can make any. If we were away
 * then, the job's time is counted from its starter's birth. */
static void note_start(struct run *run, struct job *job, struct proc_id step)
{
    struct node *node = run->starters->node;

    if (job->announced > job->start ||
        book_time(node_engine(node), step.start) < node->engine->started ||
        job_usage(job).busy > 0 || starter_has_child_from(run->starter, step.start - 1))
        return;
    job->announced = node_now(node);
    ledger_touch_job(node->engine->ledger, job);
    if (starters_is_named(job))
        jobs_look_at(node_engine(node), job);
}

static void note_exit(struct run *run, struct proc_id step)
{
    struct node *node = run->starters->node;
    usec_t now = node_now(node), born = book_time(node_engine(node), step.start);

    /* Each costs calls to the driver. */
    if (now - run->exit_told < SECOND &&
        (step.pid == run->exit_step.pid || run->exits >= FREE_EXITS))
        return;
    run->exit = now - born < HOOK_START_UP ? born : now;
    run->exit_told = now;
    run->exit_step = step;
    run->exits += run->exits < FREE_EXITS;
    run->final_news = 0;
    run->reaching = false;
}

static void look(struct starters *starters, struct request *request, bool at_exit)
{
    struct node *node = starters->node;
    struct run *run = starters_run_of(starters, request->pid);
    struct job *job = run ? ledger_job(node->engine->ledger, run->job) : NULL;
    struct proc_id step;
    struct proc caller;

    if (!job || proc_read(request->pid, &caller) < 0 ||
        !starter_step_of(run->starter, &caller, &step)) {
        request_fail(request, 404, "this process is not in an HTCondor job");
        return;
    }
    if (at_exit) {
        json_int_t reason = json_integer_value(json_object_get(request->body, "end_reason"));

        /* The last call counts, since the job can make earlier ones itself. */
        job->label.end_reason = reason > 0 && reason <= END_KILLED ? reason : END_UNKNOWN;
        ledger_touch_job(node->engine->ledger, job);
        note_exit(run, step);
        starters_dismiss_hook(run);
        run->hook = request;
        run->hook_due = node_now(node) + HOOK_WAIT;
    } else {
        run->prepared = true;
        note_start(run, job, step);
        request_reply(request, json_object());
    }
    answer_waiting(starters);
}

static bool is_booked_to_exit(const struct run *run, const struct job *job)
{
    struct node *node = run->starters->node;

    if (sampling_is_under_way(node->engine, job) ||
        (!starters_is_named(job) && has_monitor(run->starters)))
        return false;
    ARRAY_FOREACH(gpu, &node->engine->gpus)
        if (job_find_gpu(job, gpu->key) &&
            (gpu->device->cursor.until < run->exit ||
             (gpu->pending && devices_health(node_engine(node), gpu, NULL) == HEALTH_GOOD)))
            return false;
    return true;
}

static void judge_exit(struct run *run)
{
    struct node *node = run->starters->node;
    const struct job *job = ledger_job(node->engine->ledger, run->job);

    if (!job || !run->exit)
        return;
    if (!run->reaching && (starters_is_named(job) || !has_monitor(run->starters))) {
        run->reaching = true;
        jobs_look_until(node_engine(node), job, run->exit);
    }
    if (node_now(node) - run->exit_told > EXIT_PROOF &&
        starter_has_child_from(run->starter, run->exit_told - node->engine->clock.base)) {
        run->exit = run->final_news = 0;
        run->starters->news++;
    } else if (!run->final_news && is_booked_to_exit(run, job)) {
        run->final_news = ++run->starters->news;
    }
}

/* Its busy time, covered time and peak are those since the last answer to a monitor. */
static json_t *gpu_json(struct starters *starters, struct gpu *gpu)
{
    struct node *node = starters->node;
    usec_t *reported = &starters->reported.at[gpu->key - 1];
    const struct device *device = gpu->device;
    struct device_time since =
        device_work(device, max64(*reported, starters->monitor_since), FOREVER);
    struct device_time recent = device_work(device, node_now(node) - MINUTE, FOREVER);
    struct object object = object_new();
    struct standing standing = vitals_standing(node_engine(node), gpu);
    bool good = devices_health(node_engine(node), gpu, NULL) == HEALTH_GOOD;
    int64_t peak = max64(gpu->memory_high, good ? gpu->memory_used : UNKNOWN);

    object_set(&object, "uuid", json_text(device->uuid));
    object_set(&object, "index", json_integer(device->index));
    object_set(&object, "health", json_string(standing.health));
    object_set(&object, "problem", json_text(standing.problem));
    object_set(&object, "recent_utilization", json_ratio(recent.busy, good ? recent.covered : 0));
    object_set(&object, "busy_seconds", json_seconds(since.busy, true));
    object_set(&object, "covered_seconds", json_seconds(since.covered, true));
    object_set(&object, "peak_memory_bytes", json_count(peak, UNKNOWN));
    *reported = max64(*reported, device->cursor.until);
    gpu->memory_high = UNKNOWN;
    return object_done(&object);
}

static json_t *poll_json(struct starters *starters)
{
    struct node *node = starters->node;
    json_t *gpus = json_array(), *runs = json_array();
    struct object object = object_new();

    while (starters->reported.count < node->engine->gpus.count && array_push(&starters->reported))
        continue;
    ARRAY_FOREACH(gpu, &node->engine->gpus)
        if (gpu->device->present && gpu->key <= (int64_t)starters->reported.count)
            array_add(&gpus, gpu_json(starters, gpu));
    ARRAY_FOREACH(run, &starters->runs)
        array_add(&runs, starters_run_json(*run));
    object_set(&object, "instance", json_integer(node->engine->started));
    object_set(&object, "news", json_integer(starters->news));
    object_set(&object, "driver_problem", json_text(devices_problem(node_engine(node))));
    object_set(&object, "ledger_problem", json_text(node->engine->store_problem.text));
    object_set(&object, "gpus", gpus);
    object_set(&object, "runs", runs);
    return object_done(&object);
}

static void take_poll(struct request *request, void *state)
{
    struct starters *starters = state;
    struct node *node = starters->node;
    json_int_t seen = 0, wait_ms = 0;
    usec_t now = node_now(node);
    struct poll *poll;

    if (!names_caller(node, request).trusted) {
        request_fail(request, 403,
                     "gputallyd does not trust the monitor's account, uid %lu; add it to "
                     "scheduler_users under [node]",
                     (unsigned long)request->uid);
    } else if (json_unpack(request->body, "{s:I, s:I}", "seen", &seen, "wait_ms", &wait_ms) < 0 ||
               wait_ms < 0 || wait_ms > LONGEST_POLL / MSEC) {
        request_fail(request, 400, "a poll needs 'seen', and a 'wait_ms' of at most %d",
                     (int)(LONGEST_POLL / MSEC));
    } else if (starters->polls.count == MOST_POLLS || !(poll = array_push(&starters->polls))) {
        request_fail(request, 503, "the limit is %d monitors at once", MOST_POLLS);
    } else {
        *poll = (struct poll){request, seen, now + wait_ms * MSEC};
        starters->polled_at = now;
        traits_note_presence(node_engine(node), "condor");
        if (seen <= starters->news)
            starters->published = max64(starters->published, seen);
        /* A new monitor's devices begin with no past. */
        starters->monitor_since = seen ? starters->monitor_since : now;
        ARRAY_FOREACH(gpu, &node->engine->gpus)
            gpu->memory_high = seen ? gpu->memory_high : UNKNOWN;
        answer_waiting(starters);
    }
}

static void take_prepare(struct request *request, void *starters)
{
    look(starters, request, false);
}

static void take_exit(struct request *request, void *starters)
{
    look(starters, request, true);
}

static const struct route routes[] = {
    {"/api/v1/condor/prepare", POST, ACCESS_SOCKET, .answer = take_prepare},
    {"/api/v1/condor/exit", POST, ACCESS_SOCKET, .answer = take_exit},
    {"/api/v1/condor/poll", POST, ACCESS_SOCKET, .answer = take_poll},
    {0},
};

static void answer_waiting(struct starters *starters)
{
    struct node *node = starters->node;
    usec_t now = node_now(node), next = FOREVER;

    starters_look_after(starters);
    ARRAY_FOREACH(each, &starters->runs) {
        struct run *run = *each;

        judge_exit(run);
        if (now >= run->hook_due ||
            (run->final_news && (starters->published >= run->final_news || !has_monitor(starters))))
            starters_dismiss_hook(run);
        if (run->hook)
            next = min64(next, run->hook_due);
    }
    for (size_t i = starters->polls.count; i-- > 0;) {
        struct poll poll = starters->polls.at[i];

        if (poll.seen == starters->news && now < poll.due) {
            next = min64(next, poll.due);
            continue;
        }
        array_remove(&starters->polls, i, 1);
        starters->polled_at = now;
        request_reply(poll.request, poll_json(starters));
    }
    if (next != FOREVER)
        timer_set(starters->timer, next - now);
}

static void run_plugin(void *state, bool changed)
{
    struct starters *starters = state;

    starters->news += changed;
    answer_waiting(starters);
}

/* Whether the sender has the account of a startd that root started. */
static bool vouches(void *state, const struct request *sender)
{
    struct starters *starters = state;

    /* The startd is root for moments, and its word cannot be had then. */
    if (sender->uid != starters->account && starter_startd_vouches(sender->pid, sender->uid))
        starters->account = sender->uid;
    return sender->uid != NO_UID && sender->uid == starters->account;
}

static void describe(void *state, struct object *health, bool sees_all)
{
    const struct starters *starters = state;

    (void)sees_all;
    object_set(health, "condor_monitor", json_boolean(has_monitor(starters)));
    object_set(health, "condor_exits_missed",
               json_integer(!starters->hooked || starters->unhooked >= FEWEST_UNHOOKED
                                ? starters->unhooked
                                : 0));
}

static void on_timer(evutil_socket_t fd, short what, void *starters)
{
    (void)fd, (void)what;
    answer_waiting(starters);
}

static int start(void *state, struct node *node)
{
    struct starters *starters = state;

    starters->node = node;
    starters->account = NO_UID;
    starters->monitor_since = node->engine->started;
    starters->news = clock_boot(); /* more than any daemon before us counted to */
    return (starters->timer = evtimer_new(node->base, on_timer, starters)) ? 0 : -1;
}

static void stop(void *state)
{
    struct starters *starters = state;

    while (starters->runs.count > 0)
        starters_drop_run(starters, 0);
    ARRAY_FOREACH(poll, &starters->polls)
        request_fail(poll->request, 503, "gputallyd is stopping");
    array_free(&starters->runs);
    array_free(&starters->polls);
    array_free(&starters->reported);
    if (starters->timer)
        event_free(starters->timer);
}

const struct node_plugin condor_node = {
    sizeof(struct starters), start, stop, run_plugin, .vouches = vouches, .routes = routes,
    .describe = describe};
