/* Keeps one working child on the driver.
 *
 * A child whose call passes the deadline is left where it is, since the kernel may not let it be
 * killed, and a new one takes over all but that device. When the old one has gone, a child in its
 * place repeats the call, and the device is taken back only once that returns in time. So no device
 * ever has more than one stuck child, and one that stays sick disturbs the others only once. */
#include <signal.h>
#include <stdio.h>

#include "node/driver.h"
#include "util/log.h"
#include "util/text.h"
#include "util/units.h"

/* With the drain period and a new child's start, these must fit in the ring's span of about 12 s.
 */
#define CALL_DEADLINE   (3 * SECOND)
#define ATTACH_DEADLINE (4 * SECOND)
/* A device that has taken up to this long to attach is given that long again, even if the others
 * then have a gap: with persistence off, each new child has to wake it. */
#define SLOWEST_ATTACH (30 * SECOND)
/* Longer than the 45 s for which the driver waits on its firmware, and than its slowest start. */
#define PATIENCE         MINUTE
#define LONGEST_PATIENCE (16 * MINUTE)
#define LONGEST_PAUSE    MINUTE

struct child {
    struct node *node;
    struct sampler *sampler; /* NULL if there is none */
    struct event *readable, *timer;
    usec_t patience; /* before it is killed, if it can be; longer each time */
    usec_t waking;   /* what the last attach that overran took, if that was not too long */
    struct gpu_request hung;
    bool on_trial, killed;
};

struct driver {
    struct child active;
    struct child stuck[GPU_MAX_DEVICES + 1]; /* by index + 1, since some calls name no device */
    struct event *retry, *nudge;
    usec_t pause;
    bool busy;
    size_t asked;          /* calls of the present batch that have no reply */
    usec_t detached_until; /* 0 unless it is detached */
    pid_t leaving;         /* the child that was active then */
    char logged[sizeof(((struct gpu_driver *)0)->problem)];
};

static void start(struct node *node);

static void dismiss(struct child *child)
{
    if (child->readable)
        event_free(child->readable);
    if (child->timer)
        event_free(child->timer);
    if (child->sampler)
        tasks_reap(child->node->tasks, sampler_stop(child->sampler));
    child->readable = child->timer = NULL;
    child->sampler = NULL;
}

static int watch_child(struct child *child, event_callback_fn on_readable,
                       event_callback_fn on_timer)
{
    struct event_base *base = child->node->base;

    child->readable =
        event_new(base, sampler_fd(child->sampler), EV_READ | EV_PERSIST, on_readable, child);
    child->timer = evtimer_new(base, on_timer, child);
    if (child->readable && child->timer && event_add(child->readable, NULL) == 0)
        return 0;
    dismiss(child);
    return -1;
}

static void lengthen_patience(struct child *child)
{
    child->patience = child->patience ? min64(2 * child->patience, LONGEST_PATIENCE) : PATIENCE;
}

size_t driver_pids(const struct node *node, pid_t pids[GPU_MAX_DEVICES + 2])
{
    const struct driver *driver = node->driver;
    size_t count = 1;

    pids[0] = driver->active.sampler ? sampler_pid(driver->active.sampler) : 0;
    /* It has closed the driver's files only once it has been reaped. */
    if (driver->detached_until && driver->leaving && proc_exists(driver->leaving))
        pids[0] = driver->leaving;
    for (size_t i = 0; i < COUNT_OF(driver->stuck); i++)
        if (driver->stuck[i].sampler)
            pids[count++] = sampler_pid(driver->stuck[i].sampler);
    return count;
}

static void drop_active(struct node *node)
{
    dismiss(&node->driver->active);
    node->driver->busy = false;
    sampling_abort(node_engine(node));
}

void driver_restart(struct node *node)
{
    struct driver *driver = node->driver;

    drop_active(node);
    timer_set(driver->retry, driver->pause);
    driver->pause = driver->pause ? min64(2 * driver->pause, LONGEST_PAUSE) : SECOND;
}

/* Logs the driver's state when it changes, so a driver that stays away costs one line. */
static void report(struct node *node)
{
    struct driver *driver = node->driver;
    const struct gpu_driver *info = devices_driver(node->engine);
    char line[sizeof(driver->logged)];

    if (info->fault == FAULT_NONE)
        snprintf(line, sizeof(line), "driver %s with %d GPU%s", info->version, info->devices,
                 info->devices == 1 ? "" : "s");
    else
        TEXT_COPY(line, info->problem);
    if (text_equal(line, driver->logged))
        return;
    TEXT_COPY(driver->logged, line);
    if (info->fault == FAULT_NONE)
        log_info("%s", line);
    else
        log_warning("no GPU can be measured: %s; will keep trying", line);
}

static void set_fault(struct node *node, enum gpu_fault fault, const char *problem)
{
    struct gpu_driver info = *devices_driver(node->engine);

    info.fault = fault;
    TEXT_COPY(info.problem, problem);
    devices_set_driver(node_engine(node), &info);
    report(node);
}

static void give_up(struct node *node)
{
    node->driver->pause = max64(node->driver->pause, SECOND);
    driver_restart(node);
    node_review(node);
}

static void on_stuck_readable(evutil_socket_t fd, short what, void *arg);

static void on_stuck_timer(evutil_socket_t fd, short what, void *arg)
{
    struct child *child = arg;

    (void)fd;
    (void)what;
    child->killed = true;
    sampler_kill(child->sampler);
}

static void repeat_call(struct child *child, bool opening)
{
    int index = child->hung.index;
    struct gpu_request calls[] = {{GPU_OPEN, GPU_NO_DEVICE, 0},
                                  {GPU_ATTACH, index, 0},
                                  {GPU_INSTANCES, index, 0},
                                  child->hung};

    sampler_send(child->sampler, calls + !opening,
                 COUNT_OF(calls) - !opening - (child->hung.call == GPU_ATTACH));
    timer_set(child->timer, child->patience);
}

static int start_trial(struct child *child)
{
    if (!(child->sampler = sampler_start(NULL)) ||
        watch_child(child, on_stuck_readable, on_stuck_timer) < 0)
        return -1;
    if (child->killed)
        lengthen_patience(child);
    child->on_trial = true;
    child->killed = false;
    repeat_call(child, true);
    return 0;
}

/* Whether the calls returned in time, with whatever result. */
static bool passed_trial(struct child *child)
{
    const struct gpu_reply *reply;
    union gpu_answer *answer;
    bool passed = true;

    while ((reply = sampler_next(child->sampler, &answer))) {
        if (reply->request.call == GPU_ATTACH)
            child->waking = min64(reply->took, SLOWEST_ATTACH);
        if (reply->request.call != GPU_OPEN)
            passed &=
                reply->took <= (reply->request.call == GPU_ATTACH ? SLOWEST_ATTACH : CALL_DEADLINE);
    }
    return passed;
}

/* The child has gone. A GPU that was only slow to wake needs no trial, and one whose trial crashed
 * is not hanging. */
static bool needs_trial(struct child *child)
{
    usec_t since;
    bool attaching = sampler_progress(child->sampler, &since).call == GPU_ATTACH;
    usec_t took = clock_boot() - since;

    child->waking = attaching && took <= SLOWEST_ATTACH ? took : 0;
    return child->hung.index != GPU_NO_DEVICE && !child->node->driver->detached_until &&
           (child->killed || (!child->on_trial && !child->waking));
}

static void on_stuck_readable(evutil_socket_t fd, short what, void *arg)
{
    struct child *child = arg;
    struct node *node = child->node;
    int state = sampler_receive(child->sampler);

    (void)fd;
    (void)what;
    if (state == 0 || (state > 0 && !child->on_trial))
        return;
    if (state > 0 && !passed_trial(child)) {
        repeat_call(child, false);
        return;
    }

    bool again = state < 0 && needs_trial(child);
    dismiss(child);
    if (again && start_trial(child) == 0)
        return;
    if (child->hung.index != GPU_NO_DEVICE)
        log_info("the call that hung on GPU %d is over; trying that GPU again", child->hung.index);
    devices_set_stuck(node_engine(node), child->hung.index, false);
    if (!node->driver->active.sampler && !evtimer_pending(node->driver->retry, NULL))
        start(node);
}

static void abandon(struct node *node, struct gpu_request call)
{
    struct driver *driver = node->driver;
    struct child *stuck = &driver->stuck[call.index + 1];

    if (call.index == GPU_NO_DEVICE)
        log_warning("the driver's %s call hangs; continuing without it", gpu_call_name(call.call));
    else
        log_warning("GPU %d is stale: the driver's %s call hangs", call.index,
                    gpu_call_name(call.call));
    stuck->sampler = driver->active.sampler;
    stuck->hung = call;
    stuck->on_trial = stuck->killed = false;
    driver->active.sampler = NULL;
    drop_active(node);
    sampler_abandon(stuck->sampler);
    lengthen_patience(stuck);
    if (watch_child(stuck, on_stuck_readable, on_stuck_timer) == 0)
        timer_set(stuck->timer, stuck->patience);
    devices_set_stuck(node_engine(node), call.index, stuck->sampler != NULL);
    start(node);
}

/* A slow start is waited for: another child would fare no better. */
static void on_slow_open(struct node *node, usec_t waited)
{
    struct child *active = &node->driver->active;

    set_fault(node, FAULT_HUNG, "the driver's start-up call does not return");
    if (waited >= active->patience) {
        sampler_kill(active->sampler);
        lengthen_patience(active);
    } else {
        timer_set(active->timer, active->patience - waited);
    }
}

static void on_deadline(evutil_socket_t fd, short what, void *arg)
{
    struct child *active = arg;
    usec_t since;
    struct gpu_request call = sampler_progress(active->sampler, &since);
    usec_t waited = clock_boot() - since;
    usec_t waking = active->node->driver->stuck[call.index + 1].waking;
    usec_t deadline = call.call == GPU_ATTACH ? ATTACH_DEADLINE + waking : CALL_DEADLINE;

    (void)fd;
    (void)what;
    if (waited < deadline)
        timer_set(active->timer, deadline - waited);
    else if (call.call == GPU_OPEN)
        on_slow_open(active->node, waited);
    else
        abandon(active->node, call);
}

static void on_death(struct node *node)
{
    usec_t since;
    struct gpu_request call = sampler_progress(node->driver->active.sampler, &since);
    bool in_call = node->driver->busy;

    if (in_call && call.call == GPU_OPEN) {
        if (devices_driver(node->engine)->fault != FAULT_HUNG)
            set_fault(node, FAULT_OTHER, "the driver's library crashed as it started");
        give_up(node);
        return;
    }
    log_warning("the process that calls the driver has died; starting another");
    if (in_call && call.index != GPU_NO_DEVICE)
        devices_note_failure(node_engine(node), call.index, false, "the driver's library crashed");
    driver_restart(node);
}

static void on_replies(evutil_socket_t fd, short what, void *arg)
{
    struct child *active = arg;
    struct node *node = active->node;
    int state = sampler_receive(active->sampler);
    const struct gpu_reply *reply;
    union gpu_answer *answer;
    bool outdated = false;

    (void)fd;
    (void)what;
    if (state < 0)
        on_death(node);
    if (state <= 0)
        return;
    event_del(active->timer);

    struct engine *engine = node_engine(node);
    while ((reply = sampler_next(active->sampler, &answer))) {
        node->driver->asked--;
        sampling_take(engine, reply, answer);
        outdated |= reply->result == GPU_OUTDATED;
        if (reply->request.call == GPU_OPEN)
            report(node);
    }
    node->driver->busy = false;
    if (devices_driver(node->engine)->fault != FAULT_NONE) {
        give_up(node);
    } else if (outdated) {
        node->driver->pause = 0;
        driver_restart(node);
    } else {
        sampling_note_idle(engine, node->driver->asked > 0);
    }
}

static void ask(struct node *node, const struct gpu_request *requests, size_t count, bool divisible)
{
    struct child *active = &node->driver->active;

    /* If this fails the child has gone, and its line will say so. */
    (divisible ? sampler_offer : sampler_send)(active->sampler, requests, count);
    node->driver->asked = count;
    node->driver->busy = true;
    timer_set(active->timer, CALL_DEADLINE);
}

void driver_inform(struct node *node)
{
    const struct sampler *sampler = node->driver->active.sampler;

    if (sampler)
        sampling_note_calm(node->engine, sampler_lookout(sampler)->calm_at);
}

void driver_obey(struct node *node)
{
    struct effects *effects = &node->engine->effects;
    const struct sampler *sampler = node->driver->active.sampler;

    if (effects->driver_works)
        node->driver->pause = 0;
    if (effects->post_lookout && sampler) {
        struct lookout *lookout = sampler_lookout(sampler);

        memcpy(lookout->on, effects->lookout.on,
               (size_t)effects->lookout.count * sizeof(*lookout->on));
        lookout->count = effects->lookout.count;
        lookout->at = effects->lookout.at;
    }
    if (effects->restart_driver)
        driver_restart(node);
    else if (effects->batch.count > 0)
        ask(node, effects->batch.at, effects->batch.count, effects->batch.divisible);
    effects->driver_works = effects->post_lookout = effects->restart_driver = false;
    effects->batch.count = 0;
}

static void on_nudge(evutil_socket_t fd, short what, void *node)
{
    (void)fd, (void)what;
    sampling_note_change(node_engine(node));
}

static bool all_are_stuck(const struct node *node)
{
    for (int i = 0; i < devices_driver(node->engine)->devices; i++)
        if (!devices_is_stuck(node->engine, i))
            return false;
    return devices_driver(node->engine)->devices > 0;
}

static void start(struct node *node)
{
    struct child *active = &node->driver->active;
    struct error err;

    if (node_now(node) < node->driver->detached_until) {
        timer_set(node->driver->retry, node->driver->detached_until - node_now(node));
        return;
    }
    if (devices_are_detached(node_engine(node)))
        log_info("attaching to the driver again");
    node->driver->detached_until = 0;
    devices_detach(node_engine(node), NULL);
    if (all_are_stuck(node)) {
        devices_match(node_engine(node), NULL);
        node_review(node);
        return;
    }
    error_memory(&err);
    if (!(active->sampler = sampler_start(&err)) ||
        watch_child(active, on_replies, on_deadline) < 0) {
        set_fault(node, FAULT_OTHER, err.text);
        give_up(node);
        return;
    }
    ask(node, &(struct gpu_request){GPU_OPEN, GPU_NO_DEVICE, 0}, 1, false);
}

void driver_detach(struct node *node, usec_t until)
{
    struct driver *driver = node->driver;

    char why[96];

    snprintf(why, sizeof(why), "an admin has detached the daemon from the driver until %s",
             time_format_local(until + node->engine->ledger->skew).text);
    if (!driver->detached_until) {
        log_info("%s", why);
        driver->leaving = driver->active.sampler ? sampler_pid(driver->active.sampler) : 0;
    }
    driver->detached_until = until;
    for (size_t i = 0; i < COUNT_OF(driver->stuck); i++)
        if (driver->stuck[i].sampler)
            sampler_kill(driver->stuck[i].sampler);
    driver->pause = 0;
    driver_restart(node);
    devices_detach(node_engine(node), why);
}

void driver_attach(struct node *node)
{
    if (devices_are_detached(node_engine(node)))
        node->driver->detached_until = node_now(node);
    devices_retry(node_engine(node));
    /* A child that hangs as it starts may never go, and must not get company. */
    if (devices_driver(node->engine)->fault == FAULT_HUNG && node->driver->active.sampler)
        return;
    node->driver->pause = 0;
    driver_restart(node);
}

static void on_retry(evutil_socket_t fd, short what, void *node)
{
    (void)fd;
    (void)what;
    start(node);
}

int driver_create(struct node *node)
{
    struct driver *driver = node->driver = calloc(1, sizeof(*driver));

    if (!driver || !(driver->retry = evtimer_new(node->base, on_retry, node)) ||
        !(driver->nudge = evsignal_new(node->base, SIGURG, on_nudge, node)) ||
        event_add(driver->nudge, NULL) < 0)
        return -1;
    driver->active.node = node;
    driver->active.patience = 2 * PATIENCE;
    for (size_t i = 0; i < COUNT_OF(driver->stuck); i++)
        driver->stuck[i].node = node;
    timer_set(driver->retry, 0);
    return 0;
}

void driver_destroy(struct node *node)
{
    struct driver *driver = node->driver;

    if (!driver)
        return;
    dismiss(&driver->active);
    for (size_t i = 0; i < COUNT_OF(driver->stuck); i++)
        dismiss(&driver->stuck[i]);
    if (driver->retry)
        event_free(driver->retry);
    if (driver->nudge)
        event_free(driver->nudge);
    free(driver);
}
