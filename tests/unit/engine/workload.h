/* Random jobs and faults on the made-up node, and the record of what truly happened. */
#ifndef GPUTALLY_TESTS_ENGINE_WORKLOAD_H
#define GPUTALLY_TESTS_ENGINE_WORKLOAD_H

#include "daemon.h"
#include "random.h"
#include "sched/condor/starter.h"

#define FIRST_UID 1000
#define ALL_CARDS (~0u)

enum kind {
    SLURM,
    CONDOR,
    BEGIN,
    RUN,
    LEASE,
    RESERVATION,
    OUTSIDER,
};

static const char *const schedulers[] = {"slurm",           "condor",      SCHEDULER_BEGIN,
                                         SCHEDULER_RUN,     SCHEDULER_RUN, SCHEDULER_RESERVE,
                                         SCHEDULER_OUTSIDER};

/* One run of a job. Each job has a user of its own, so that the books show whose time is whose. */
struct run {
    enum kind kind;
    uid_t uid;
    char id[JOB_TEXT_SIZE];
    unsigned cards;
    usec_t start, end; /* FOREVER until they come */
    usec_t length;     /* of its work */
    double busy;
    struct process *root, *worker;
    struct proc_id root_id;
    bool requeued;             /* its job has another run */
    bool lost_begin, lost_end; /* the daemon was never told */
    bool late_end;
    usec_t told_at; /* of its beginning */
    bool crashed;   /* the machine went down before its end was known */

    struct order order;
    struct lease_call request;
    usec_t first_asked, asked_at;
};

/* A run's load has changed. */
struct change {
    usec_t time;
    const struct run *run;
};

/* A time in which those cards could not be measured, or at least not at once. */
struct fault {
    usec_t from, to;
    unsigned cards;
    usec_t clock_error; /* by which the wall clock stepped where no daemon could see it */
};

struct hook {
    usec_t called_at;
    bool repeat;
    struct job_event event;
};

static struct {
    uint64_t seed;
    enum kind site; /* SLURM, CONDOR, or BEGIN for a node with leases */
    bool faulty, closing;
    ARRAY(struct run *) runs;
    ARRAY(struct change) changes;
    ARRAY(struct fault) faults;
    ARRAY(struct hook *) hooks; /* that are on their way */
    usec_t down_since, unseen_steps, stepped_at, sick_since[MOST_CARDS], slow_since;
    usec_t downtime_error;
    bool off, rebooted;
} world;

static inline int64_t between(int64_t low, int64_t high)
{
    return low + random_below(&world.seed, high - low + 1);
}

static inline bool one_in(int64_t n)
{
    return random_below(&world.seed, n) == 0;
}

static inline bool is_running(const struct run *run)
{
    return run->start != FOREVER && run->end == FOREVER;
}

/* ---- Hooks, which may be lost, late or repeated ---- */

/* A hook gives up within a minute. Later repeats go only to a daemon that can see to them. */
static inline void on_late_hook(void *arg)
{
    struct hook *hook = arg;

    for (size_t i = world.hooks.count; i-- > 0;)
        if (world.hooks.at[i] == arg)
            array_remove(&world.hooks, i, 1);
    if (!hook->repeat || rig.serving || machine.now - hook->called_at < MINUTE)
        *array_push(&rig.spool) = hook->event;
    free(arg);
}

static inline void spool_after(usec_t delay, bool repeat, const struct job_event *event)
{
    struct hook *hook = malloc(sizeof(*hook));

    assert_non_null(hook);
    *hook = (struct hook){machine.now, repeat, *event};
    *array_push(&world.hooks) = hook;
    after(delay, on_late_hook, hook);
}

static inline struct job_event event_of(const struct run *run, enum event_kind kind)
{
    struct job_event event = make_event(kind, schedulers[run->kind], run->id, run->uid, run->cards);

    if (run->kind == CONDOR) {
        TEXT_COPY(event.facts.label.scope, "schedd");
        snprintf(event.facts.label.slot, sizeof(event.facts.label.slot), "slot%u", run->uid);
        starter_name_run(run->root_id, event.facts.label.run);
    }
    if (run->kind == CONDOR || (run->kind == BEGIN && run->uid % 2)) {
        event.facts.pid = run->root_id.pid;
        event.facts.pid_start = run->root_id.start;
    }
    return event;
}

/* Nothing can make up for a lost `begin` or `end`, or for both of a scheduler's hooks. A monitor
 * that names a starter late also knows whether it has gone. */
static inline void call_hook(struct run *run, enum event_kind kind)
{
    struct job_event event = event_of(run, kind);
    bool may_be_lost = run->kind != BEGIN && !run->lost_begin && !run->requeued &&
                       (run->kind != CONDOR || run->told_at <= run->start);
    usec_t delay = world.faulty && one_in(8) ? between(SECOND, 20 * SECOND) : 0;

    if (world.faulty && may_be_lost && one_in(8)) {
        TRACE("user%u: hook %d is lost", run->uid, kind);
        *(kind == EVENT_BEGIN ? &run->lost_begin : &run->lost_end) = true;
        return;
    }
    if (kind == EVENT_BEGIN)
        run->told_at = machine.now + delay + (delay || !rig.serving ? DRAIN_PERIOD : 0);
    else if (run->kind == BEGIN && run->told_at > machine.now)
        delay = max64(delay, run->told_at - machine.now);
    run->late_end = kind == EVENT_END && delay;
    TRACE("user%u: hook %d, after %.3f s", run->uid, kind, clock_seconds(delay));
    if (delay)
        spool_after(delay, false, &event);
    else if (!rig.serving)
        *array_push(&rig.spool) = event;
    else
        assert_int_equal(post(&event, NULL, NULL), 200);
    if (world.faulty && one_in(8))
        spool_after(delay + between(SECOND, 10 * MINUTE), true, &event);
}

/* Slurm knows only a job's latest run, and its times in whole seconds. */
static inline struct job_event slurm_answer(const char *id)
{
    const struct run *latest = NULL;

    ARRAY_FOREACH(run, &world.runs)
        if ((*run)->kind == SLURM && (*run)->start != FOREVER && text_equal((*run)->id, id))
            latest = *run;
    assert_non_null(latest);

    struct job_event answer = event_of(latest, EVENT_BEGIN);
    TEXT_COPY(answer.facts.label.name, "name");
    answer.facts.start = clock_floor(latest->start + machine.wall_offset, SECOND);
    answer.facts.over = latest->end != FOREVER;
    if (answer.facts.over)
        answer.facts.end = clock_floor(latest->end + machine.wall_offset, SECOND);
    return answer;
}

static inline void on_slurm_answers(void *arg)
{
    (void)arg;
    if (!rig.serving)
        return;
    wake_engine()->due.review = true;
    replay_spool();
    ARRAY_FOREACH(each, &rig.engine->ledger->jobs) {
        struct job *job = *each;

        if (!job_is(job, "slurm") || job->next_lookup == FOREVER)
            continue;
        if (job->end != FOREVER && job->label.name[0]) {
            job->next_lookup = FOREVER;
        } else {
            struct job_event answer = slurm_answer(job->label.id);

            events_take_answer(rig.engine, job, &answer);
        }
    }
}

/* What the schedulers' parts of the daemon do after a review. */
static inline void run_plugins(void)
{
    ARRAY_FOREACH(each, &rig.engine->ledger->jobs) {
        struct job *job = *each;

        if (job_is(job, "slurm") && job->next_lookup != FOREVER)
            after(50 * MSEC, on_slurm_answers, NULL);
        if (job_is(job, "condor") && job->end == FOREVER && !process_of(job_root(job)))
            jobs_end(rig.engine, job, job->last_alive);
    }
}

/* The daemon waits for each starter that it knows of. */
static inline void notice_starter_exit(const struct run *run)
{
    struct job_event event = event_of(run, EVENT_END);
    struct job *job = jobs_find(wake_engine(), &event.facts.label);

    if (job)
        jobs_end(rig.engine, job, rig.engine->now);
}

/* ---- A run's life ---- */

static inline void begin_run(void *arg);

static inline struct run *add_run(enum kind kind, uid_t uid)
{
    struct run *run = calloc(1, sizeof(*run));

    assert_non_null(run);
    *array_push(&world.runs) = run;
    run->kind = kind;
    run->uid = uid;
    run->start = run->end = FOREVER;
    run->length = one_in(4)   ? between(300 * MSEC, 5 * SECOND)
                  : one_in(3) ? between(2 * MINUTE, 20 * MINUTE)
                              : between(5 * SECOND, 2 * MINUTE);
    snprintf(run->id, sizeof(run->id), "%u", uid);
    return run;
}

static inline void change_load(void *arg)
{
    struct run *run = arg;
    int percent = one_in(4) ? 0 : one_in(3) ? 100 : (int)between(1, 99);

    if (!run->worker)
        run->worker = spawn(run->root, run->uid);
    work(run->worker, run->cards, percent, between(1, 3) * GIB);
    TRACE("user%u: process %d works at %d%%", run->uid, run->worker->id.pid, percent);
    *array_push(&world.changes) = (struct change){machine.now, run};
    after(between(SECOND, one_in(2) ? 20 * SECOND : 5 * MINUTE), change_load, run);
}

static inline void stop_work(struct run *run)
{
    cancel(change_load, run);
    if (!run->worker)
        return;
    run->busy = run->worker->busy;
    quit(run->worker);
    run->worker = NULL;
    *array_push(&world.changes) = (struct change){machine.now, run};
    TRACE("user%u: stops, having worked for %.3f s", run->uid, run->busy / SECOND);
}

static inline void end_run(void *arg)
{
    struct run *run = arg;
    struct job_event event = event_of(run, EVENT_END);
    struct caller holder = {.uid = run->uid};
    int64_t key;

    TRACE("user%u: ends", run->uid);
    run->end = machine.now;
    if (run->kind == RUN || run->kind == LEASE) {
        run->lost_end = !rig.serving || one_in(5);
        if (!run->lost_end)
            assert_int_equal(post(&event, run->root, NULL), 200);
    }
    if (run->root)
        quit(run->root);
    run->root = NULL;
    if (run->kind == CONDOR && rig.serving)
        notice_starter_exit(run);
    if (run->kind <= BEGIN)
        call_hook(run, EVENT_END);
    if (run->kind == RESERVATION && machine.now < run->start + run->order.duration) {
        if (rig.serving) {
            assert_int_equal(leases_release(wake_engine(), &holder, run->id, false, &key, NULL),
                             200);
            commit(STORE_BOOKINGS);
        } else {
            run->end = FOREVER;
            after(run->start + run->order.duration - machine.now, end_run, run);
        }
    }
    if (run->kind == SLURM && !run->lost_begin && !run->lost_end && !world.closing && one_in(6)) {
        struct run *next = add_run(SLURM, run->uid);

        run->requeued = next->requeued = true;
        after(between(200 * MSEC, MINUTE), begin_run, next);
    }
}

static inline void on_work_done(void *arg)
{
    struct run *run = arg;

    stop_work(run);
    if (run->kind == RESERVATION && one_in(2))
        after(run->start + run->order.duration - machine.now, end_run, run);
    else
        after(run->kind == OUTSIDER ? 0 : between(0, 2 * SECOND), end_run, run);
}

static inline void start_work(struct run *run)
{
    usec_t delay = run->kind == OUTSIDER ? 0 : between(20 * MSEC, 3 * SECOND);

    TRACE("user%u: begins as %s %s, on cards %#x", run->uid, schedulers[run->kind], run->id,
          run->cards);
    after(delay, change_load, run);
    after(delay + run->length, on_work_done, run);
}

/* ---- Leases ---- */

static inline void order_lease(void *arg)
{
    struct run *run = arg;

    run->asked_at = machine.now;
    send_order(&run->request, run->root, &run->order);
}

static inline void take_grant(struct run *run)
{
    const struct job *job = ledger_job(rig.engine->ledger, run->request.answer.number);

    assert_non_null(job);
    TEXT_COPY(run->id, job->label.id);
    run->start = machine.now - (engine_now()->now - job->start);
    ARRAY_FOREACH(gpu, &job->gpus)
        run->cards |= gpu->held ? CARD(ledger_device(rig.engine->ledger, gpu->device)->index) : 0;
    assert_int_equal(__builtin_popcount(run->cards), run->order.gpus);
    ARRAY_FOREACH(each, &world.runs) {
        const struct run *other = *each;

        if (other == run || !is_running(other) || !(other->cards & run->cards))
            continue;
        if (other->kind == LEASE || other->kind == RESERVATION)
            fail_msg("%s has been given a GPU of %s", run->id, other->id);
        if (other->worker && other->worker->id.start + TICK < run->order.since)
            fail_msg("%s has been given a GPU that user%u was on", run->id, other->uid);
    }
    if (run->kind == RESERVATION) {
        quit(run->root);
        run->root = NULL;
    }
    start_work(run);
}

static inline void on_lease_answer(void *arg)
{
    struct run *run = arg;
    const struct lease_answer *answer = &run->request.answer;

    if (machine.now - run->asked_at > MINUTE)
        fail_msg("user%u has waited a minute for any answer", run->uid);
    if (answer->kind == LEASE_ANSWER_GRANT && rig.serving) {
        take_grant(run);
    } else if (answer->kind == LEASE_ANSWER_PLACE) {
        run->order.place = answer->number;
        run->order.wait = !world.closing && machine.now - run->first_asked < 5 * MINUTE;
        order_lease(run);
    } else if (answer->kind == LEASE_ANSWER_GRANT || answer->number == 0) {
        after(SECOND, order_lease, run);
    } else {
        quit(run->root);
        run->root = NULL;
    }
}

/* ---- Arrivals ---- */

/* A scheduler gives out the cards that are free, and now and then lets two jobs share one. */
static inline unsigned choose_cards(const struct run *run)
{
    unsigned chosen = CARD(between(0, cards.count - 1)), taken = 0;
    bool shares = run->kind != CONDOR && one_in(5);

    if (run->kind != OUTSIDER && one_in(4))
        chosen |= CARD(between(0, cards.count - 1));
    ARRAY_FOREACH(other, &world.runs)
        taken |= is_running(*other) ? (*other)->cards : 0;
    return shares ? chosen : chosen & ~taken;
}

static inline void begin_run(void *arg)
{
    struct run *run = arg;
    bool leases = run->kind == LEASE || run->kind == RESERVATION;

    if (world.off || (run->kind >= RUN && run->kind != OUTSIDER && !rig.serving) ||
        (!leases && !(run->cards = choose_cards(run))))
        return;
    run->root = spawn(NULL, run->uid);
    run->root_id = run->root->id;
    if (leases) {
        run->order.kind = run->kind == LEASE ? ORDER_RUN : ORDER_RESERVE;
        run->order.gpus = one_in(4) ? 2 : 1;
        run->order.duration = run->length + 10 * SECOND;
        run->order.wait = one_in(2);
        run->order.since = uptime();
        run->request = (struct lease_call){.on_answer = on_lease_answer, .arg = run};
        run->first_asked = machine.now;
        order_lease(run);
        return;
    }
    run->start = machine.now;
    if (run->kind <= CONDOR) {
        run->root->scheduler = schedulers[run->kind];
        run->root->starter = run->kind == CONDOR ? run->root->id : (struct proc_id){0};
        TEXT_COPY(run->root->job, run->kind == SLURM ? run->id : "");
        census_find(run->root);
    }
    if (run->kind == RUN) {
        struct job_event event = event_of(run, EVENT_BEGIN);
        int64_t key;

        assert_int_equal(post(&event, run->root, &key), 200);
        TEXT_COPY(run->id, ledger_job(rig.engine->ledger, key)->label.id);
    }
    start_work(run);
    if (run->kind <= BEGIN)
        call_hook(run, EVENT_BEGIN);
}

static inline void on_arrival(void *arg)
{
    enum kind kind = one_in(6)             ? OUTSIDER
                     : world.site == BEGIN ? (enum kind)between(BEGIN, RESERVATION)
                                           : world.site;

    if (!world.off)
        begin_run(add_run(kind, FIRST_UID + (uid_t)world.runs.count));
    after(between(0, one_in(3) ? 2 * SECOND : 2 * MINUTE), on_arrival, arg);
}

#endif
