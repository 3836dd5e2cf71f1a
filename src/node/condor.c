/* Answers to HTCondor's hooks, which run as the job's user, and to its monitor.
 *
 * The exit hook holds the starter back until the job's last samples are booked and the monitor has
 * passed them on. A job can make the same call, and gets only a true report of itself so far. */
#include "node/starters.h"
#include "sched/condor/figures.h"
#include "sched/condor/starter.h"
#include "util/json.h"
#include "util/text.h"

#define HOOK_WAIT     (950 * MSEC)
#define HOOK_START_UP SECOND       /* the most that is taken off a job's time for the exit hook */
#define EXIT_PROOF    (3 * SECOND) /* by when all that ran before a true exit hook has gone */
#define FREE_EXITS    16           /* for one run; after that, one a second */
#define LONGEST_POLL  (30 * SECOND)
#define MOST_POLLS    8
#define MONITOR_LOST  (15 * SECOND)

bool condor_has_monitor(const struct node *node)
{
    const struct starters *starters = node->starters;

    return starters->polls.count > 0 ||
           node_now(node) - max64(starters->polled_at, node->started) < MONITOR_LOST;
}

static json_t *run_json(const struct run *run)
{
    const struct job *job = ledger_job(run->node->ledger, run->job);

    if (!job)
        return json_object();
    ledger_book(run->node->ledger);
    return json_pack("{s:s, s:I, s:o}", "run", job->label.run, "final_news",
                     (json_int_t)run->final_news, "figures",
                     figures_json(job, max64(job->announced, job->start),
                                  run->exit ? run->exit : FOREVER, run->final_news));
}

void condor_dismiss_hook(struct run *run)
{
    if (run->hook)
        request_reply(run->hook, run_json(run));
    run->hook = NULL;
}

/* The first call counts, and the prepare hook's comes before the job can make any. If we were away
 * then, the job's time is counted from its starter's birth. */
static void note_start(struct run *run, struct job *job, struct proc_id step)
{
    struct node *node = run->node;

    if (job->announced > job->start || node_time(node, step.start) < node->started ||
        job_usage(job).busy > 0 || starter_has_child_from(run->starter, step.start - 1))
        return;
    job->announced = node_now(node);
    ledger_touch_job(node->ledger, job);
    if (starters_is_named(job))
        watch_edge(node, job);
}

static void note_exit(struct run *run, const struct job *job, struct proc_id step)
{
    struct node *node = run->node;
    usec_t now = node_now(node), born = node_time(node, step.start);

    /* Each costs calls to the driver. */
    if (now - run->exit_told < SECOND &&
        (step.pid == run->exit_step.pid || run->exits >= FREE_EXITS))
        return;
    run->exit = now - born < HOOK_START_UP ? born : now;
    run->exit_told = now;
    run->exit_step = step;
    run->exits += run->exits < FREE_EXITS;
    run->final_news = 0;
    if (starters_is_named(job) || !condor_has_monitor(node))
        watch_reach(node, job, run->exit);
}

static void look(struct node *node, struct request *request, bool at_exit)
{
    struct run *run = starters_run_of(node, request->pid);
    struct job *job = run ? ledger_job(node->ledger, run->job) : NULL;
    struct proc_id step;
    struct proc caller;

    if (!job || proc_read(request->pid, &caller) < 0 ||
        !starter_step_of(run->starter, &caller, &step)) {
        request_fail(request, 404, "this process is in no HTCondor job");
        return;
    }
    if (at_exit) {
        note_exit(run, job, step);
        condor_dismiss_hook(run);
        run->hook = request;
        run->hook_due = node_now(node) + HOOK_WAIT;
    } else {
        note_start(run, job, step);
        request_reply(request, json_object());
    }
    condor_answer_waiting(node);
}

static bool is_booked_to_exit(const struct run *run, const struct job *job)
{
    const struct node *node = run->node;

    if (rounds_under_way(node, job) || (!starters_is_named(job) && condor_has_monitor(node)))
        return false;
    ARRAY_FOREACH(gpu, &node->gpus)
        if (job_find_gpu(job, gpu->key) &&
            (gpu_device(node, gpu)->cursor.until < run->exit ||
             (gpu->pending && devices_health(node, gpu, NULL) == HEALTH_GOOD)))
            return false;
    return true;
}

static void judge_exit(struct run *run)
{
    struct node *node = run->node;
    const struct job *job = ledger_job(node->ledger, run->job);

    if (!job || !run->exit)
        return;
    if (node_now(node) - run->exit_told > EXIT_PROOF &&
        starter_has_child_from(run->starter, run->exit_told - node->clock.base)) {
        run->exit = run->final_news = 0;
        node->starters->news++;
    } else if (!run->final_news && is_booked_to_exit(run, job)) {
        run->final_news = ++node->starters->news;
    }
}

/* Its busy time, covered time and peak are those since the last answer to a monitor. */
static json_t *gpu_json(const struct node *node, struct gpu *gpu)
{
    const struct device *device = gpu_device(node, gpu);
    struct device_time since = device_work(device, max64(gpu->reported, node->started), FOREVER);
    struct device_time recent = device_work(device, node_now(node) - MINUTE, FOREVER);
    struct object object = object_new();
    struct standing standing = vitals_standing(node, gpu);
    bool good = devices_health(node, gpu, NULL) == HEALTH_GOOD;
    int64_t peak = max64(gpu->memory_high, good ? gpu->memory_used : UNKNOWN);

    object_set(&object, "uuid", json_text(device->uuid));
    object_set(&object, "index", json_integer(device->index));
    object_set(&object, "health", json_string(standing.health));
    object_set(&object, "problem", json_text(standing.problem));
    object_set(&object, "recent_utilization", json_ratio(recent.busy, good ? recent.covered : 0));
    object_set(&object, "busy_seconds", json_seconds(since.busy, true));
    object_set(&object, "covered_seconds", json_seconds(since.covered, true));
    object_set(&object, "peak_memory_bytes", json_count(peak, UNKNOWN));
    gpu->reported = max64(gpu->reported, device->cursor.until);
    gpu->memory_high = UNKNOWN;
    return object_done(&object);
}

static json_t *poll_json(struct node *node)
{
    json_t *gpus = json_array(), *runs = json_array();
    struct object object = object_new();

    ARRAY_FOREACH(gpu, &node->gpus)
        if (gpu_device(node, gpu)->present)
            array_add(&gpus, gpu_json(node, gpu));
    ARRAY_FOREACH(run, &node->starters->runs)
        array_add(&runs, run_json(*run));
    object_set(&object, "instance", json_integer(node->started));
    object_set(&object, "news", json_integer(node->starters->news));
    object_set(&object, "driver_problem", json_text(driver_problem(node)));
    object_set(&object, "ledger_problem", json_text(node->store_problem.text));
    object_set(&object, "gpus", gpus);
    object_set(&object, "runs", runs);
    return object_done(&object);
}

static void take_poll(struct node *node, struct request *request)
{
    struct starters *starters = node->starters;
    json_int_t seen = 0, wait_ms = 0;
    usec_t now = node_now(node);
    struct poll *poll;

    if (!events_may_send(node, request)) {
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
        leases_note_scheduler(node, SCHEDULER_CONDOR);
        if (seen <= starters->news)
            starters->published = max64(starters->published, seen);
        /* A new monitor's devices begin with no past. */
        ARRAY_FOREACH(gpu, &node->gpus) {
            gpu->reported = seen ? gpu->reported : now;
            gpu->memory_high = seen ? gpu->memory_high : UNKNOWN;
        }
        condor_answer_waiting(node);
    }
}

void condor_route(struct node *node, struct request *request, const char *verb)
{
    if (!request->post)
        request_fail(request, 405, "%.64s takes POST", request->path);
    else if (request->uid == NO_UID || node_is_stand_in(node))
        request_fail(request, 403, "HTCondor's programs call only on the daemon's Unix socket");
    else if (text_equal(verb, "poll"))
        take_poll(node, request);
    else if (text_equal(verb, "prepare") || text_equal(verb, "exit"))
        look(node, request, text_equal(verb, "exit"));
    else
        request_fail(request, 404, "no route %.64s", request->path);
}

void condor_note_change(struct node *node)
{
    node->starters->news++;
    condor_answer_waiting(node);
}

void condor_answer_waiting(struct node *node)
{
    struct starters *starters = node->starters;
    usec_t now = node_now(node), next = FOREVER;

    starters_look_after(node);
    ARRAY_FOREACH(each, &starters->runs) {
        struct run *run = *each;

        judge_exit(run);
        if (now >= run->hook_due || (run->final_news && (starters->published >= run->final_news ||
                                                         !condor_has_monitor(node))))
            condor_dismiss_hook(run);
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
        request_reply(poll.request, poll_json(node));
    }
    if (next != FOREVER)
        timer_set(starters->timer, next - now);
}
