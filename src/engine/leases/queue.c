/* The queue for leases, and when it is decided.
 *
 * Nothing is granted on old knowledge. A decision begins with a fresh look at every device that is
 * not held, takes in only the requests that came before that look, and is on disk before it is
 * answered. */
#include "engine/leases/state.h"
#include "util/text.h"

#define MOST_TICKETS     1024
#define TICKETS_PER_USER 256
#define LOOK_WAIT        (1500 * MSEC) /* for the driver, unless it is slow and getting on */
#define LONGEST_LOOK     (15 * SECOND) /* for a slow driver, if someone will not wait */
#define RECENT_LOOK      SECOND /* serves for a question, so that asking cannot load the driver */
#define CHECK_PERIOD     (50 * MSEC)   /* for holders that have died, while anyone waits */
#define LONGEST_SILENCE  (20 * SECOND) /* before a caller is told again that it is waiting */
#define LONGEST_ABSENCE  (5 * SECOND)  /* before one that does not ask again loses its place */

struct plan {
    struct view view;
    struct lease_wish *wishes; /* for the first `count` tickets */
    size_t count;
    gpu_set free;
};

/* Tickets that came after the look began, and all behind them, are left for the next. */
static int make_plan(struct engine *engine, usec_t fresh_since, struct plan *plan)
{
    struct leases *queue = engine->leases;

    grants_view(engine, fresh_since, &plan->view);
    if (!(plan->wishes = calloc(queue->tickets.count + 1, sizeof(*plan->wishes))))
        return -1;
    for (plan->count = 0; plan->count < queue->tickets.count; plan->count++) {
        const struct ticket *ticket = &queue->tickets.at[plan->count];
        struct lease_wish *wish = &plan->wishes[plan->count];

        assert(plan->count == 0 || ticket[-1].since <= ticket->since);
        if (fresh_since && ticket->since > fresh_since)
            break;
        *wish = (struct lease_wish){.uid = ticket->label.uid,
                                    .count = ticket->count,
                                    .unlimited = ticket->kind == ORDER_JOB,
                                    .adopts = ticket->adopts,
                                    .held = ticket->held,
                                    .waits = ticket->waits};
        wish->deferred = ticket->former_place > (int64_t)plan->count + 1 &&
                         engine->now - engine->started < REGATHERING;
        wish->leased = plan->view.table.per_user ? grants_held_by(engine, wish->uid) : 0;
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
        error_set(why, "one user may lease %lld at once, including earlier requests",
                  (long long)table->per_user);
    else if (wish->obstacle == OBSTACLE_HELD)
        error_set(why, "policy lets another user go first; `gputally --local policy log` says why");
    else if (wish->obstacle == OBSTACLE_QUEUE)
        error_set(why, "an earlier request is waiting for the free ones");
    else
        error_set(why, "of %d: %d held, %d with someone's process, %d not answering",
                  gpu_set_size(wish->among),
                  gpu_set_size(wish->among & table->usable & table->held),
                  gpu_set_size(unheld & table->occupied & ~silent), gpu_set_size(silent));
    if (wish->obstacle == OBSTACLE_TAKEN && (unheld & view->drawn_on))
        error_set(
            why,
            "%s. One of those processes draws graphics (see `gputally status`); if it is a part "
            "of the desktop, root can add its program to ignore_programs under [node]",
            why->text);
}

int leases_overview(struct engine *engine, usec_t fresh_since, struct lease_overview *overview)
{
    bool granting = engine->config->leases.enabled != LEASES_NO && !engine->store_problem.text[0];
    struct plan plan;

    if (make_plan(engine, fresh_since, &plan) < 0)
        return -1;
    free(plan.wishes);
    *overview =
        (struct lease_overview){plan.view.table.count, granting ? gpu_set_size(plan.free) : 0, 0};
    for (int at = 0; at < plan.view.table.count; at++) {
        struct job *holder = NULL;

        jobs_holding(engine, plan.view.gpus[at], &holder);
        overview->scheduler_held += holder && holder->leased && leases_is_for_scheduler(holder);
    }
    return 0;
}

/* Makes sure that one more request can be answered, whatever becomes of our memory. */
static int reserve_answer(struct engine *engine)
{
    return array_reserve(&engine->effects.answers,
                         engine->leases->tickets.count + engine->leases->questions.count + 2);
}

static void send_answer(struct engine *engine, void *request, int kind, int64_t number,
                        const char *why)
{
    struct lease_answer *answer = array_push(&engine->effects.answers);

    assert(answer && request);
    *answer = (struct lease_answer){.request = request, .kind = kind, .number = number};
    TEXT_COPY(answer->why.text, why);
}

/* Returns whether the ticket stays in the queue. */
static bool answer(struct engine *engine, struct ticket *ticket, const struct plan *plan, size_t i,
                   bool may_grant, int64_t place)
{
    const struct lease_wish *wish = &plan->wishes[i];
    const struct job *job = NULL;
    struct error why;

    ticket->decided = true;
    ticket->obstacle = wish->obstacle;
    if (!ticket->request)
        return true;
    describe_obstacle(&plan->view, wish, &why);
    if (may_grant && wish->granted && engine->host.proc_alive(ticket->asker) &&
        (job = grants_make(engine, ticket, &plan->view, wish->granted))) {
        send_answer(engine, ticket->request, LEASE_ANSWER_GRANT, job->key, "");
    } else if (engine->store_problem.text[0]) {
        error_set(&why, "no lease can be recorded: %s", engine->store_problem.text);
        send_answer(engine, ticket->request, LEASE_ANSWER_REFUSAL, 503, why.text);
    } else if (!ticket->waits) {
        error_set(&why, "%d GPU%s not free: %s", ticket->count, ticket->count > 1 ? "s are" : " is",
                  why.text);
        send_answer(engine, ticket->request, LEASE_ANSWER_REFUSAL, NOT_NOW, why.text);
    } else if (place == ticket->place_told && engine->now - ticket->asked_at < LONGEST_SILENCE) {
        return true;
    } else {
        send_answer(engine, ticket->request, LEASE_ANSWER_PLACE, place, why.text);
    }
    ticket->request = NULL;
    ticket->asked_at = engine->now;
    return !job && ticket->waits;
}

/* With a `fresh_since` of 0 it grants nothing, and only tells the callers where they stand. */
static void decide(struct engine *engine, usec_t fresh_since)
{
    struct leases *queue = engine->leases;
    bool may_grant = fresh_since && !engine->store_problem.text[0];
    struct plan plan;
    size_t kept = 0;

    if (make_plan(engine, fresh_since, &plan) < 0)
        return;
    for (size_t i = 0; i < queue->tickets.count; i++)
        if (i >= plan.count ||
            answer(engine, &queue->tickets.at[i], &plan, i, may_grant, (int64_t)kept + 1))
            queue->tickets.at[kept++] = queue->tickets.at[i];
    queue->tickets.count = kept;
    free(plan.wishes);
}

static void drop_the_departed(struct engine *engine)
{
    struct leases *queue = engine->leases;

    for (size_t i = queue->tickets.count; i-- > 0;) {
        const struct ticket *ticket = &queue->tickets.at[i];

        /* A zombie is dearer to tell, so that is done only where it would keep a GPU from others.
         */
        if (engine->host.proc_exists(ticket->asker.pid) &&
            (ticket->request || engine->now - ticket->asked_at < LONGEST_ABSENCE) &&
            ((i > 0 && ticket->obstacle != OBSTACLE_NONE) ||
             engine->host.proc_alive(ticket->asker)))
            continue;
        if (ticket->request)
            send_answer(engine, ticket->request, LEASE_ANSWER_REFUSAL, NOT_NOW,
                        "the caller has gone");
        array_remove(&queue->tickets, i, 1);
    }
}

static void end_the_dead(struct engine *engine)
{
    bool any = false;

    ARRAY_FOREACH(each, &engine->ledger->live) {
        const struct job *job = *each;

        if (leases_is_in_force(job))
            any |= job->expires ? engine->now >= job->expires
                                : !engine->host.proc_alive(job_root(job)) &&
                                      !engine->host.proc_alive(job_backup(job));
    }
    if (any)
        jobs_poll(engine, false);
}

/* Whether anyone has just asked, or could be granted something by what we knew last. */
static bool wants_look(struct engine *engine)
{
    struct leases *queue = engine->leases;
    bool wanted = queue->questions.count > 0;
    struct plan plan;

    ARRAY_FOREACH(ticket, &queue->tickets)
        wanted |= !ticket->decided;
    if (wanted || engine->now < queue->next_look || make_plan(engine, 0, &plan) < 0)
        return wanted;
    for (size_t i = 0; i < plan.count; i++)
        wanted |= plan.wishes[i].granted && queue->tickets.at[i].request;
    free(plan.wishes);
    return wanted;
}

/* The devices that could be granted, and have not been listed since that time, or since a job or
 * a stay ended on them: the look itself may be what finds that an outsider has left. */
static gpu_set unseen(struct engine *engine, usec_t since, struct view *view)
{
    grants_view(engine, since, view);
    return view->unseen & view->table.usable & ~view->table.held;
}

static void begin_look(struct engine *engine)
{
    struct view view;
    gpu_set set = unseen(engine, FOREVER, &view);

    engine->leases->looking_since = engine->now;
    for (int at = 0; at < view.table.count; at++) {
        if (!(set & gpu_set_of(at)))
            continue;
        view.gpus[at]->pending |= CALL(GPU_MEMORY) | CALL(GPU_COMPUTE) |
                                  (engine->leases->tickets.count > 0 ? CALL(GPU_HEALTH) : 0);
        view.gpus[at]->awaited = true;
    }
    /* A device that is freed meanwhile is looked at for its job's end. */
    engine->due.batch |= set != 0;
}

static bool edge_is_awaited(const struct engine *engine)
{
    ARRAY_FOREACH(gpu, &engine->gpus)
        if (gpu->listed_at < gpu->edge && engine->now - gpu->edge < LOOK_WAIT)
            return true;
    return false;
}

/* Whether a slow driver is still getting to devices that someone needs. A scheduler's hook cannot
 * wait for that, and its job goes back to the queue. */
static bool is_getting_on(struct engine *engine, usec_t since)
{
    gpu_set coming = 0;
    bool needed = false;
    struct plan plan;

    ARRAY_FOREACH(ticket, &engine->leases->tickets)
        if (!ticket->waits && (ticket->kind == ORDER_JOB || engine->now - since > LONGEST_LOOK))
            return false;
    if (make_plan(engine, since, &plan) < 0)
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
static bool finish_look(struct engine *engine)
{
    struct leases *queue = engine->leases;
    usec_t since = queue->looking_since;
    struct view view;
    bool whole = !unseen(engine, since, &view);

    if ((!whole || (queue->questions.count > 0 && edge_is_awaited(engine))) &&
        engine->now - since < LOOK_WAIT)
        return false;
    drop_the_departed(engine);
    if (whole || !is_getting_on(engine, since)) {
        queue->looking_since = 0;
        queue->next_look = whole && !engine->store_problem.text[0] ? 0 : engine->now + LOOK_WAIT;
        decide(engine, since);
    }
    ARRAY_FOREACH(question, &queue->questions)
        send_answer(engine, *question, LEASE_ANSWER_OVERVIEW, since, "");
    queue->questions.count = 0;
    return !queue->looking_since;
}

void leases_run(struct engine *engine)
{
    struct leases *queue = engine->leases;

    if (queue->tickets.count == 0 && queue->questions.count == 0)
        return;
    queue->ran_at = engine->now;
    if (!queue->looking_since || finish_look(engine)) {
        end_the_dead(engine);
        drop_the_departed(engine);
        if (wants_look(engine))
            begin_look(engine);
        else
            decide(engine, 0);
    }
}

usec_t leases_next(const struct engine *engine)
{
    const struct leases *queue = engine->leases;

    if (queue->tickets.count == 0 && queue->questions.count == 0)
        return FOREVER;
    /* A look that has nothing to ask the driver ends with no answer from it. */
    return queue->ran_at + (queue->looking_since == queue->ran_at && sampling_is_idle(engine)
                                ? MSEC
                                : CHECK_PERIOD);
}

static struct ticket *find_place(struct engine *engine, const struct ticket *fresh,
                                 struct error *err)
{
    struct leases *queue = engine->leases;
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
    jobs_name_user(engine, &queue->tickets.at[at].label);
    return &queue->tickets.at[at];
}

int leases_order(struct engine *engine, const struct caller *caller, const struct order *order,
                 struct error *err)
{
    struct ticket fresh, *ticket;
    struct job *granted;
    int status = orders_check(engine, caller, order, &fresh, &granted, err);

    if (status != 200)
        return status;
    if (reserve_answer(engine) < 0)
        return REFUSE(503, "out of memory");
    if (granted) {
        send_answer(engine, caller->request, LEASE_ANSWER_GRANT, granted->key, "");
        return 200;
    }
    if (jobs_check_room(engine, caller->uid, err) < 0 ||
        !(ticket = find_place(engine, &fresh, err)))
        return NOT_NOW;
    /* Asking again changes only whether the caller will go on waiting, and the devices there are.
     */
    if (ticket->request)
        send_answer(engine, ticket->request, LEASE_ANSWER_REFUSAL, NOT_NOW,
                    "the caller has asked again");
    ticket->request = caller->request;
    ticket->decided &= fresh.waits;
    ticket->waits = fresh.waits;
    ticket->among = fresh.among;
    ticket->asked_at = fresh.asked_at;
    ticket->place_told = fresh.place_told;
    engine->leases->ran_at = 0;
    return 200;
}

/* A scheduler's job may print its report while it still holds its GPUs, so a look that it asks for
 * takes those in too. Returns whether one has begun. */
static bool look_at_callers_job(struct engine *engine, pid_t pid)
{
    usec_t now = engine->now;
    const struct job *job;
    struct proc caller;

    if (engine->host.proc_read(pid, &caller) < 0 || !(job = jobs_by_ancestry(engine, &caller)) ||
        !job->leased || !leases_is_for_scheduler(job))
        return false;
    ARRAY_FOREACH(gpu, &engine->gpus) {
        if (job_find_gpu(job, gpu->key) && now - gpu->edge >= RECENT_LOOK) {
            jobs_look_until(engine, job, now);
            return true;
        }
    }
    return false;
}

bool leases_ask(struct engine *engine, const struct caller *caller, bool fresh)
{
    struct leases *queue = engine->leases;
    struct view view;
    void **question;

    end_the_dead(engine);
    if (!fresh ||
        !(look_at_callers_job(engine, caller->pid) ||
          unseen(engine, engine->now - RECENT_LOOK, &view)) ||
        queue->questions.count >= MOST_TICKETS || reserve_answer(engine) < 0 ||
        !(question = array_push(&queue->questions)))
        return false;
    *question = caller->request;
    queue->ran_at = 0;
    return true;
}

void leases_hold(struct engine *engine, const struct proc_id *asker, bool held)
{
    ARRAY_FOREACH(ticket, &engine->leases->tickets) {
        if (ticket->held == held ||
            (asker && (ticket->asker.pid != asker->pid || ticket->asker.start != asker->start)))
            continue;
        ticket->held = held;
        ticket->place_told = engine->leases->ran_at = 0;
    }
}

const ticket_list *leases_queue(const struct engine *engine)
{
    return &engine->leases->tickets;
}

void leases_close(struct engine *engine)
{
    struct leases *queue = engine->leases;

    ARRAY_FOREACH(ticket, &queue->tickets)
        if (ticket->request)
            send_answer(engine, ticket->request, LEASE_ANSWER_REFUSAL, 503,
                        "the daemon is stopping");
    ARRAY_FOREACH(question, &queue->questions)
        send_answer(engine, *question, LEASE_ANSWER_REFUSAL, 503, "the daemon is stopping");
    queue->tickets.count = queue->questions.count = 0;
}

const size_t leases_size = sizeof(struct leases);

void leases_destroy(struct leases *leases)
{
    if (leases) {
        array_free(&leases->tickets);
        array_free(&leases->questions);
    }
    free(leases);
}
