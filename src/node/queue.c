/* The queue for leases, and when it is decided.
 *
 * Nothing is granted on old knowledge. A decision begins with a fresh look at every device that is
 * not held, takes in only the requests that came before that look, and is on disk before it is
 * answered. */
#include "api/parameters.h"
#include "api/privacy.h"
#include "node/leases.h"
#include "util/json.h"
#include "util/text.h"

#define MOST_TICKETS     1024
#define TICKETS_PER_USER 256
#define LOOK_WAIT        (1500 * MSEC) /* for the driver, unless it is slow and getting on */
#define LONGEST_LOOK     (15 * SECOND) /* for a slow driver, if someone will not wait */
#define RECENT_LOOK      SECOND /* serves for a question, so that asking cannot load the driver */
#define CHECK_PERIOD     (80 * MSEC)   /* for holders that have died, while anyone waits */
#define LONGEST_SILENCE  (20 * SECOND) /* before a caller is told again that it is waiting */
#define LONGEST_ABSENCE  (5 * SECOND)  /* before one that does not ask again loses its place */

struct plan {
    struct view view;
    struct lease_wish *wishes; /* for the first `count` tickets */
    size_t count;
    gpu_set free;
};

/* Tickets that came after the look began, and all behind them, are left for the next. */
static int make_plan(struct node *node, usec_t fresh_since, struct plan *plan)
{
    struct queue *queue = node->queue;

    grants_view(node, fresh_since, &plan->view);
    if (!(plan->wishes = calloc(queue->tickets.count + 1, sizeof(*plan->wishes))))
        return -1;
    for (plan->count = 0; plan->count < queue->tickets.count; plan->count++) {
        const struct ticket *ticket = &queue->tickets.at[plan->count];
        struct lease_wish *wish = &plan->wishes[plan->count];

        if (fresh_since && ticket->since > fresh_since)
            break;
        *wish = (struct lease_wish){.uid = ticket->label.uid,
                                    .count = ticket->count,
                                    .unlimited = ticket->kind == ORDER_JOB,
                                    .adopts = ticket->adopts,
                                    .held = ticket->held,
                                    .waits = ticket->waits};
        wish->deferred = ticket->former_place > (int64_t)plan->count + 1 &&
                         node_now(node) - node->started < REGATHERING;
        wish->leased = plan->view.table.per_user ? grants_held_by(node, wish->uid) : 0;
        for (int at = 0; at < plan->view.table.count; at++)
            wish->among |=
                device_list_has(&ticket->among, plan->view.gpus[at]->key) ? gpu_set_of(at) : 0;
    }
    plan->free = lease_plan(&plan->view.table, plan->wishes, plan->count);
    return 0;
}

static void describe_obstacle(const struct view *view, const struct lease_wish *wish,
                              struct error *why)
{
    const struct lease_table *table = &view->table;
    gpu_set unheld = wish->among & table->usable & ~table->held;
    gpu_set silent = (wish->among & ~table->usable) | (unheld & view->unseen);

    if (wish->obstacle == OBSTACLE_LIMIT)
        error_set(why, "one user may lease %lld at once, counting those asked for earlier",
                  (long long)table->per_user);
    else if (wish->obstacle == OBSTACLE_HELD)
        error_set(why, "it would take you past the cap for one user while another waits");
    else if (wish->obstacle == OBSTACLE_QUEUE)
        error_set(why, "an earlier request is waiting for the free ones");
    else
        error_set(why, "of %d: %d held, %d with someone's process, %d not answering",
                  gpu_set_size(wish->among),
                  gpu_set_size(wish->among & table->usable & table->held),
                  gpu_set_size(unheld & table->occupied & ~silent), gpu_set_size(silent));
}

static json_t *waiting_json(const struct node *node)
{
    json_t *waiting = json_array();

    ARRAY_FOREACH(ticket, &node->queue->tickets)
        if (ticket->waits)
            array_add(&waiting,
                      json_pack("{s:I, s:o, s:I, s:i, s:i, s:o}", "place",
                                (json_int_t)json_array_size(waiting) + 1, "user",
                                json_text(ticket->label.user), "uid", (json_int_t)ticket->label.uid,
                                "pid", (int)ticket->asker.pid, "gpus", ticket->count, "since",
                                json_time(ticket->since + node->ledger->skew)));
    return waiting;
}

static json_t *overview_json(struct node *node, usec_t fresh_since)
{
    struct object object;
    struct plan plan;
    int scheduler_held = 0;

    if (make_plan(node, fresh_since, &plan) < 0)
        return NULL;
    free(plan.wishes);
    for (int at = 0; at < plan.view.table.count; at++) {
        struct job *holder = NULL;

        identify_holders(node, plan.view.gpus[at], &holder);
        scheduler_held += holder && holder->leased && grants_is_for_scheduler(holder);
    }

    bool granting = node->config.leases.enabled != LEASES_NO && !node->store_problem.text[0];
    object = object_new();
    object_set(&object, "node", json_string(node->config.node.name));
    object_set(&object, "refusal", json_text(orders_refusal(node)));
    object_set(&object, "gpus", json_integer(plan.view.table.count));
    object_set(&object, "free", json_integer(granting ? gpu_set_size(plan.free) : 0));
    object_set(&object, "scheduler_held", json_integer(scheduler_held));
    object_set(&object, "leases", grants_list_json(node));
    object_set(&object, "waiting", waiting_json(node));
    return object_done(&object);
}

json_t *leases_json(struct node *node)
{
    return overview_json(node, 0);
}

static void reply_with_overview(struct node *node, struct request *request, usec_t fresh_since)
{
    json_t *whole = overview_json(node, fresh_since);

    request_reply(request, privacy_leases(whole, &request->viewer));
    json_decref(whole);
}

/* All of one decision's grants go to disk together. If that fails, none stands. */
static void grant(struct node *node, const struct plan *plan, int64_t *keys)
{
    bool any = false;

    for (size_t i = 0; i < plan->count; i++) {
        const struct ticket *ticket = &node->queue->tickets.at[i];
        const struct job *job =
            plan->wishes[i].granted && ticket->request && proc_alive(ticket->asker)
                ? grants_make(node, ticket, &plan->view, plan->wishes[i].granted)
                : NULL;

        keys[i] = job ? job->key : NOBODY;
        any |= job != NULL;
    }
    if (!any || node_commit(node, STORE_DURABLY) == 0)
        return;
    for (size_t i = 0; i < plan->count; i++) {
        struct job *job = ledger_job(node->ledger, keys[i]);

        if (job)
            jobs_end(node, job, job->start);
        keys[i] = NOBODY;
    }
}

/* Returns whether the ticket stays in the queue. */
static bool answer(struct node *node, struct ticket *ticket, const struct plan *plan, size_t i,
                   int64_t key, int64_t place)
{
    struct request *request = ticket->request;
    struct error why;

    ticket->decided = true;
    ticket->obstacle = plan->wishes[i].obstacle;
    if (!request)
        return true;
    describe_obstacle(&plan->view, &plan->wishes[i], &why);
    if (key != NOBODY)
        request_reply(request, grants_json(node, ledger_job(node->ledger, key)));
    else if (node->store_problem.text[0])
        request_fail(request, 503, "no lease can be recorded: %s", node->store_problem.text);
    else if (!ticket->waits)
        request_fail(request, NOT_NOW, "%d GPU%s not free: %s", ticket->count,
                     ticket->count > 1 ? "s are" : " is", why.text);
    else if (place == ticket->place_told && node_now(node) - ticket->asked_at < LONGEST_SILENCE)
        return true;
    else
        request_reply(request,
                      json_pack("{s:I, s:s}", "place", (json_int_t)place, "obstacle", why.text));
    ticket->request = NULL;
    ticket->asked_at = node_now(node);
    return key == NOBODY && ticket->waits;
}

/* With a `fresh_since` of 0 it grants nothing, and only tells the callers where they stand. */
static void decide(struct node *node, usec_t fresh_since)
{
    struct queue *queue = node->queue;
    int64_t *keys = calloc(queue->tickets.count + 1, sizeof(*keys));
    struct plan plan;
    size_t kept = 0;

    if (keys && make_plan(node, fresh_since, &plan) == 0) {
        if (fresh_since && !node->store_problem.text[0])
            grant(node, &plan, keys);
        for (size_t i = 0; i < queue->tickets.count; i++)
            if (i >= plan.count ||
                answer(node, &queue->tickets.at[i], &plan, i, keys[i], (int64_t)kept + 1))
                queue->tickets.at[kept++] = queue->tickets.at[i];
        queue->tickets.count = kept;
        free(plan.wishes);
    }
    free(keys);
}

static void drop_the_departed(struct node *node)
{
    struct queue *queue = node->queue;

    for (size_t i = queue->tickets.count; i-- > 0;) {
        const struct ticket *ticket = &queue->tickets.at[i];

        if (proc_exists(ticket->asker.pid) &&
            (ticket->request || node_now(node) - ticket->asked_at < LONGEST_ABSENCE) &&
            (i > 0 || proc_alive(ticket->asker)))
            continue;
        if (ticket->request)
            request_fail(ticket->request, NOT_NOW, "the caller has gone");
        array_remove(&queue->tickets, i, 1);
    }
}

static void end_the_dead(struct node *node)
{
    bool any = false;

    ARRAY_FOREACH(each, &node->ledger->jobs) {
        const struct job *job = *each;

        if (job->leased && job->end == FOREVER)
            any |=
                job->expires
                    ? node_now(node) >= job->expires
                    : !proc_alive((struct proc_id){(pid_t)job->pid, job->pid_start}) &&
                          !proc_alive((struct proc_id){(pid_t)job->backup_pid, job->backup_start});
    }
    if (any)
        jobs_poll(node, false);
}

/* Whether anyone has just asked, or could be granted something by what we knew last. */
static bool wants_look(struct node *node)
{
    struct queue *queue = node->queue;
    bool wanted = queue->questions.count > 0;
    struct plan plan;

    ARRAY_FOREACH(ticket, &queue->tickets)
        wanted |= !ticket->decided;
    if (wanted || node_now(node) < queue->next_look || make_plan(node, 0, &plan) < 0)
        return wanted;
    for (size_t i = 0; i < plan.count; i++)
        wanted |= plan.wishes[i].granted && queue->tickets.at[i].request;
    free(plan.wishes);
    return wanted;
}

/* The devices that could be granted, and have not been listed since that time, or since a job or
 * a stay ended on them: the look itself may be what finds that an outsider has left. */
static gpu_set unseen(struct node *node, usec_t since, struct view *view)
{
    grants_view(node, since, view);
    return view->unseen & view->table.usable & ~view->table.held;
}

static void begin_look(struct node *node)
{
    struct view view;
    gpu_set set = unseen(node, FOREVER, &view);

    node->queue->looking_since = node_now(node);
    for (int at = 0; at < view.table.count; at++) {
        if (!(set & gpu_set_of(at)))
            continue;
        view.gpus[at]->pending |= CALL(GPU_MEMORY) | CALL(GPU_COMPUTE) |
                                  (node->queue->tickets.count > 0 ? CALL(GPU_HEALTH) : 0);
        view.gpus[at]->awaited = true;
    }
    /* A device that is freed meanwhile is looked at for its job's end. */
    if (set)
        rounds_continue(node);
}

static bool edge_is_awaited(const struct node *node)
{
    ARRAY_FOREACH(gpu, &node->gpus)
        if (gpu->listed_at < gpu->edge && node_now(node) - gpu->edge < LOOK_WAIT)
            return true;
    return false;
}

/* Whether a slow driver is still getting to devices that someone needs. A scheduler's hook cannot
 * wait for that, and its job goes back to the queue. */
static bool is_getting_on(struct node *node, usec_t since)
{
    gpu_set coming = 0;
    bool needed = false;
    struct plan plan;

    ARRAY_FOREACH(ticket, &node->queue->tickets)
        if (!ticket->waits && (ticket->kind == ORDER_JOB || node_now(node) - since > LONGEST_LOOK))
            return false;
    if (make_plan(node, since, &plan) < 0)
        return false;
    for (int at = 0; at < plan.view.table.count; at++)
        coming |= plan.view.gpus[at]->awaited ? gpu_set_of(at) : 0;
    coming &= plan.view.unseen & plan.view.table.usable & ~plan.view.table.held;
    for (size_t i = 0; i < plan.count; i++)
        needed |= !plan.wishes[i].granted && (plan.wishes[i].among & coming);
    free(plan.wishes);
    return needed;
}

/* Returns whether the look is over. */
static bool finish_look(struct node *node)
{
    struct queue *queue = node->queue;
    usec_t since = queue->looking_since;
    struct view view;
    bool whole = !unseen(node, since, &view);

    if ((!whole || (queue->questions.count > 0 && edge_is_awaited(node))) &&
        node_now(node) - since < LOOK_WAIT)
        return false;
    drop_the_departed(node);
    if (whole || !is_getting_on(node, since)) {
        queue->looking_since = 0;
        queue->next_look = whole && !node->store_problem.text[0] ? 0 : node_now(node) + LOOK_WAIT;
        decide(node, since);
    }
    ARRAY_FOREACH(question, &queue->questions)
        reply_with_overview(node, *question, since);
    queue->questions.count = 0;
    return !queue->looking_since;
}

void leases_run(struct node *node)
{
    struct queue *queue = node->queue;

    if (queue->running || (queue->tickets.count == 0 && queue->questions.count == 0))
        return;
    queue->running = true;
    if (!queue->looking_since || finish_look(node)) {
        end_the_dead(node);
        drop_the_departed(node);
        if (wants_look(node))
            begin_look(node);
        else
            decide(node, 0);
    }
    queue->running = false;
    /* With nothing to look at, or the look just begun, the timer brings us back to decide. */
    timer_set(queue->timer, queue->looking_since && driver_is_idle(node) ? MSEC : CHECK_PERIOD);
}

static struct ticket *find_place(struct node *node, const struct ticket *fresh, struct error *err)
{
    struct queue *queue = node->queue;
    size_t at = 0, own = 0;

    ARRAY_FOREACH(ticket, &queue->tickets) {
        if (ticket->asker.pid == fresh->asker.pid && ticket->asker.start == fresh->asker.start)
            return ticket;
        own += ticket->label.uid == fresh->label.uid;
        at += ticket->since <= fresh->since;
    }
    if (own >= TICKETS_PER_USER || queue->tickets.count >= MOST_TICKETS ||
        !array_push(&queue->tickets)) {
        error_set(err, "the queue is full: it takes %d requests, and %d of one user", MOST_TICKETS,
                  TICKETS_PER_USER);
        return NULL;
    }
    memmove(&queue->tickets.at[at + 1], &queue->tickets.at[at],
            (queue->tickets.count - 1 - at) * sizeof(*fresh));
    queue->tickets.at[at] = *fresh;
    jobs_name_user(&queue->tickets.at[at].label);
    return &queue->tickets.at[at];
}

void leases_order(struct node *node, struct request *request)
{
    struct ticket fresh, *ticket = NULL;
    struct job *granted = NULL;
    struct order order;
    struct error err;
    int status = order_from_json(request->body, &order, &err) < 0
                     ? 400
                     : orders_check(node, request, &order, &fresh, &granted, &err);

    if (granted) {
        request_reply(request, grants_json(node, granted));
        return;
    }
    if (status == 200 && (jobs_check_room(node, request->uid, &err) < 0 ||
                          !(ticket = find_place(node, &fresh, &err))))
        status = NOT_NOW;
    if (!ticket) {
        request_fail(request, status, "%s", err.text);
        return;
    }
    /* Asking again changes only whether the caller will go on waiting, and the devices there are.
     */
    if (ticket->request)
        request_fail(ticket->request, NOT_NOW, "the caller has asked again");
    ticket->request = request;
    ticket->decided &= fresh.waits;
    ticket->waits = fresh.waits;
    ticket->among = fresh.among;
    ticket->asked_at = fresh.asked_at;
    ticket->place_told = fresh.place_told;
    if (ticket->decided)
        timer_set(node->queue->timer, MSEC);
    else
        leases_run(node);
}

/* An LSF job prints its report while it still holds its GPUs, so a look that it asks for takes
 * those in too. Returns whether one has begun. */
static bool look_at_callers_job(struct node *node, const struct request *request)
{
    usec_t now = node_now(node);
    const struct job *job;
    struct proc caller;

    if (proc_read(request->pid, &caller) < 0 || !(job = jobs_by_ancestry(node, &caller)) ||
        !job->leased || !grants_is_for_scheduler(job))
        return false;
    ARRAY_FOREACH(gpu, &node->gpus) {
        if (job_find_gpu(job, gpu->key) && now - gpu->edge >= RECENT_LOOK) {
            watch_reach(node, job, now);
            return true;
        }
    }
    return false;
}

void leases_list(struct node *node, struct request *request)
{
    struct queue *queue = node->queue;
    struct evkeyvalq parameters;
    struct request **question;
    struct error err;
    bool fresh = false;
    bool valid = parameters_parse(&parameters, request->query, "fresh", &err) == 0 &&
                 parameters_flag(&parameters, "fresh", &fresh, &err) == 0;

    parameters_free(&parameters);
    if (!valid) {
        request_fail(request, 400, "%s", err.text);
        return;
    }
    end_the_dead(node);

    struct view view;
    if (fresh &&
        (look_at_callers_job(node, request) || unseen(node, node_now(node) - RECENT_LOOK, &view)) &&
        queue->questions.count < MOST_TICKETS && (question = array_push(&queue->questions))) {
        *question = request;
        leases_run(node);
    } else {
        reply_with_overview(node, request, 0);
    }
}

static void on_timer(evutil_socket_t fd, short what, void *node)
{
    (void)fd;
    (void)what;
    leases_run(node);
}

static int note_scheduler(const struct stored_job *stored, void *node)
{
    if (stored->whole.job->end_wall > clock_wall() - 7 * DAY)
        leases_note_scheduler(node, stored->whole.job->label.scheduler);
    return 0;
}

int leases_create(struct node *node)
{
    struct queue *queue = node->queue = calloc(1, sizeof(*queue));

    store_each_job(node->store, &(struct job_filter){.limit = 32}, note_scheduler, node, NULL);
    return queue && (queue->timer = evtimer_new(node->base, on_timer, node)) ? 0 : -1;
}

void leases_destroy(struct node *node)
{
    struct queue *queue = node->queue;

    if (!queue)
        return;
    ARRAY_FOREACH(ticket, &queue->tickets)
        if (ticket->request)
            request_fail(ticket->request, 503, "the daemon is stopping");
    ARRAY_FOREACH(question, &queue->questions)
        request_fail(*question, 503, "the daemon is stopping");
    array_free(&queue->tickets);
    array_free(&queue->questions);
    if (queue->timer)
        event_free(queue->timer);
    free(queue);
}
