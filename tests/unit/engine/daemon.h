/* The loop around the engine, as src/node has it, in simulated time. It checks throughout that each
 * request is answered once, and that the engine lets the loop sleep. */
#ifndef GPUTALLY_TESTS_ENGINE_DAEMON_H
#define GPUTALLY_TESTS_ENGINE_DAEMON_H

#include "cards.h"

#define CALL_DEADLINE (3 * SECOND)
#define OFFER_TIME    (500 * MSEC)
#define ROUND_TRIP    (2 * MSEC)
#define MOST_WAKEUPS  100 /* in a second, with no event to cause them */

struct timer {
    usec_t at;
    void (*fire)(void *arg);
    void *arg;
};

/* A request for a lease. */
struct lease_call {
    bool open;
    struct lease_answer answer;
    void (*on_answer)(void *arg); /* may be NULL */
    void *arg;
};

struct received {
    struct gpu_reply reply;
    union gpu_answer *answer; /* of just its size */
};

static struct {
    ARRAY(struct timer) timers;
    struct config config;
    struct store *store;
    struct engine *engine; /* NULL while the daemon is down */
    bool serving, verbose;
    void (*on_review)(void); /* may be NULL */
    usec_t committed_at, second;
    int wakeups;
    ARRAY(struct job_event) spool;
    ARRAY(struct lease_call *) requests;

    /* The process that calls the driver. */
    bool sampling;
    struct batch batch; /* empty while it has nothing to do */
    ARRAY(struct received) received;
    struct lookout lookout;
    usec_t asked_at, pause;
} rig;

#define TRACE(format, ...)                                                                         \
    (rig.verbose ? print_message("%12.3f " format "\n", clock_seconds(machine.now), __VA_ARGS__)   \
                 : (void)0)

/* ---- Time ---- */

static inline void cancel(void (*fire)(void *), const void *arg)
{
    for (size_t i = rig.timers.count; i-- > 0;)
        if (rig.timers.at[i].fire == fire && rig.timers.at[i].arg == arg)
            array_remove(&rig.timers, i, 1);
}

/* In place of any earlier timer with the same function and argument. */
static inline void after(usec_t delay, void (*fire)(void *), void *arg)
{
    cancel(fire, arg);
    *array_push(&rig.timers) = (struct timer){machine.now + max64(delay, 0), fire, arg};
}

static inline void run_for(usec_t span)
{
    for (usec_t until = machine.now + span;;) {
        struct timer *first = NULL;

        ARRAY_FOREACH(timer, &rig.timers)
            if (timer->at <= until && (!first || timer->at < first->at))
                first = timer;
        pass_time(first ? first->at : until);
        if (!first)
            return;

        struct timer due = *first;
        array_remove(&rig.timers, (size_t)(first - rig.timers.at), 1);
        due.fire(due.arg);
    }
}

static inline void on_step(void *arg);

static inline struct engine *engine_now(void)
{
    usec_t clocks[HOST_CLOCKS];

    read_clocks(clocks);
    engine_set_time(rig.engine, clocks);
    return rig.engine;
}

/* The engine, for an event. */
static inline struct engine *wake_engine(void)
{
    rig.wakeups = 0;
    after(0, on_step, NULL);
    return engine_now();
}

/* ---- The driver's process ---- */

static inline void on_call(void *arg);

static inline void ask_driver(const struct gpu_request *requests, size_t count, bool divisible)
{
    assert_true(rig.sampling && rig.batch.count == 0);
    memcpy(rig.batch.at, requests, count * sizeof(*requests));
    rig.batch.count = count;
    rig.batch.divisible = divisible;
    rig.asked_at = machine.now;
    after(ROUND_TRIP + cards.delays[requests->call], on_call, NULL);
}

static inline void start_sampler(void *arg)
{
    (void)arg;
    for (int i = 0; i < cards.count && !rig.sampling; i++)
        rig.sampling = !devices_is_stuck(rig.engine, i);
    if (rig.sampling) {
        ask_driver(&(struct gpu_request){GPU_OPEN, GPU_NO_DEVICE, 0}, 1, false);
    } else {
        devices_match(wake_engine(), NULL);
        rig.engine->due.review = true;
    }
}

static inline void drop_batch(void)
{
    ARRAY_FOREACH(received, &rig.received)
        free(received->answer);
    array_free(&rig.received);
    rig.batch.count = 0;
}

static inline void on_lookout(void *arg)
{
    static union gpu_answer answer;
    bool calm = cards.delays[GPU_MEMORY] * rig.lookout.count < OFFER_TIME / 2;
    size_t size;

    (void)arg;
    if (rig.batch.count > 0 || rig.lookout.at != uptime())
        return;
    for (int i = 0; calm && i < rig.lookout.count; i++)
        calm = cards_call((struct gpu_request){GPU_MEMORY, rig.lookout.on[i].index, 0}, &answer,
                          &size) == GPU_OK &&
               answer.memory.used == rig.lookout.on[i].used &&
               !cards.at[rig.lookout.on[i].index].hung;
    if (calm)
        rig.lookout.calm_at = uptime();
    else
        sampling_note_change(wake_engine());
}

static inline void on_hang(void *card);

static inline void stop_sampler(void)
{
    drop_batch();
    rig.sampling = false;
    rig.lookout.at = rig.lookout.calm_at = 0;
    cancel(on_call, NULL);
    cancel(start_sampler, NULL);
    for (int i = 0; i < cards.count; i++)
        cancel(on_hang, &cards.at[i]);
}

static inline void restart_sampler(void)
{
    stop_sampler();
    sampling_abort(wake_engine());
    after(rig.pause, start_sampler, NULL);
    rig.pause = rig.pause ? min64(2 * rig.pause, MINUTE) : SECOND;
}

static inline void on_stuck_call(void *card)
{
    if (((struct card *)card)->hung) {
        after(SECOND, on_stuck_call, card);
        return;
    }
    devices_set_stuck(wake_engine(), (int)((struct card *)card - cards.at), false);
    if (!rig.sampling)
        after(0, start_sampler, NULL);
}

static inline void on_hang(void *card)
{
    stop_sampler();
    sampling_abort(wake_engine());
    devices_set_stuck(rig.engine, (int)((struct card *)card - cards.at), true);
    after(SECOND, on_stuck_call, card);
    start_sampler(NULL);
}

static inline void take_replies(void)
{
    bool outdated = false, cut_short = rig.received.count < rig.batch.count;
    struct engine *engine = engine_now();

    ARRAY_FOREACH(received, &rig.received) {
        sampling_take(engine, &received->reply, received->answer);
        outdated |= received->reply.result == GPU_OUTDATED;
    }
    drop_batch();
    after(0, on_step, NULL);
    if (outdated) {
        rig.pause = 0;
        restart_sampler();
        return;
    }
    sampling_note_idle(engine, cut_short);
    if (rig.lookout.at >= uptime())
        after(rig.lookout.at - uptime(), on_lookout, NULL);
}

/* A call returns, and so do those after it that take no time. */
static inline void on_call(void *arg)
{
    static union gpu_answer answer;
    const struct gpu_request *request = &rig.batch.at[rig.received.count];

    (void)arg;
    do {
        struct gpu_reply reply = {*request, .took = cards.delays[request->call]};

        if (request->index != GPU_NO_DEVICE && cards.at[request->index].hung) {
            after(CALL_DEADLINE, on_hang, &cards.at[request->index]);
            return;
        }
        reply.result = cards_call(*request, &answer, &reply.size);
        read_clocks(reply.clocks);

        void *copy = malloc(reply.size + !reply.size);
        assert_non_null(copy);
        *array_push(&rig.received) = (struct received){reply, memcpy(copy, &answer, reply.size)};
        if (++request == rig.batch.at + rig.batch.count ||
            (rig.batch.divisible && machine.now - rig.asked_at >= OFFER_TIME)) {
            take_replies();
            return;
        }
    } while (cards.delays[request->call] == 0);
    after(cards.delays[request->call], on_call, NULL);
}

/* ---- The books, events and requests ---- */

static inline void commit(enum store_depth depth)
{
    struct engine *engine = engine_now();
    struct error err;

    engine->clock.book = engine->now;
    engine->clock.wall = engine->now + engine->ledger->skew;
    if (store_save(rig.store, engine->ledger, &engine->clock, depth, &err) < 0)
        fail_msg("%s", err.text);
    rig.committed_at = machine.now;
}

static inline void replay_spool(void)
{
    int64_t key;

    if (!rig.engine->books_open || rig.spool.count == 0)
        return;
    ARRAY_FOREACH(event, &rig.spool)
        events_apply(rig.engine, event, NULL, &key, NULL);
    array_free(&rig.spool);
    commit(STORE_BOOKINGS);
}

/* Returns the daemon's HTTP status, or 0 if it is down. `key` may be NULL. */
static inline int post(const struct job_event *event, const struct process *sender, int64_t *key)
{
    struct caller caller = {sender ? sender->uid : 0, sender ? sender->id.pid : 1, !sender, NULL};
    int64_t unwanted;

    if (!rig.serving)
        return 0;
    wake_engine();
    replay_spool();

    int status = events_apply(rig.engine, event, &caller, key ? key : &unwanted, NULL);
    commit(STORE_BOOKINGS);
    return status;
}

static inline void answer_request(struct lease_call *request, struct lease_answer answer)
{
    if (!request->open)
        fail_msg("a request has been answered twice");
    for (size_t i = rig.requests.count; i-- > 0;)
        if (rig.requests.at[i] == request)
            array_remove(&rig.requests, i, 1);
    request->open = false;
    request->answer = answer;
    if (request->on_answer)
        after(ROUND_TRIP, request->on_answer, request->arg);
}

/* A daemon that is down counts as having refused it with a status of 0. */
static inline void send_order(struct lease_call *request, const struct process *asker,
                              const struct order *order)
{
    struct caller caller = {asker->uid, asker->id.pid, false, request};
    struct lease_answer refusal = {.kind = LEASE_ANSWER_REFUSAL};

    assert_false(request->open);
    request->open = true;
    *array_push(&rig.requests) = request;
    if (!rig.serving ||
        (refusal.number = leases_order(wake_engine(), &caller, order, &refusal.why)) != 200)
        answer_request(request, refusal);
}

/* ---- The loop ---- */

static inline void obey_driver(struct effects *effects)
{
    if (effects->driver_works)
        rig.pause = 0;
    if (effects->post_lookout && rig.sampling) {
        effects->lookout.calm_at = rig.lookout.calm_at;
        memcpy(&rig.lookout, &effects->lookout, sizeof(rig.lookout));
    }
    if (effects->restart_driver)
        restart_sampler();
    else if (effects->batch.count > 0)
        ask_driver(effects->batch.at, effects->batch.count, effects->batch.divisible);
    effects->driver_works = effects->post_lookout = effects->restart_driver = false;
    effects->batch.count = 0;
}

static inline void carry_out(struct effects *effects)
{
    obey_driver(effects);
    if (effects->open_books) {
        engine_open_books(rig.engine);
        replay_spool();
    }
    if (effects->save_bookings || effects->save_facts)
        commit(effects->save_bookings ? STORE_BOOKINGS : STORE_FACTS);
    rig.serving |= effects->reviewed;
    if (effects->reviewed && rig.on_review)
        rig.on_review();
    effects->open_books = effects->save_bookings = effects->save_facts = effects->reviewed = false;
    ARRAY_FOREACH(answer, &effects->answers) {
        if (answer->kind == LEASE_ANSWER_GRANT)
            commit(STORE_BOOKINGS);
        answer_request(answer->request, *answer);
    }
    ARRAY_FOREACH(entry, &effects->log)
        TRACE("log: %s", entry->line.text);
    effects->answers.count = effects->notices.count = effects->log.count = 0;
}

static inline void on_step(void *arg)
{
    struct engine *engine = engine_now();

    (void)arg;
    rig.wakeups = machine.now / SECOND == rig.second ? rig.wakeups + 1 : 0;
    rig.second = machine.now / SECOND;
    if (rig.wakeups > MOST_WAKEUPS)
        fail_msg("the engine does not let the loop sleep, at %lld s", (long long)rig.second);
    if (sampling_is_due(engine))
        replay_spool();
    if (rig.sampling)
        sampling_note_calm(engine, rig.lookout.calm_at);
    engine_advance(engine);
    carry_out(&engine->effects);
    assert_false(engine->ledger->broken);
    after(engine_next(engine) - engine->now, on_step, NULL);
}

static inline void start_daemon(void)
{
    struct host host = machine_host(rig.store);
    struct store_clock clock;
    struct ledger *ledger = store_load(rig.store, &rig.config.verdict, &clock, NULL);
    usec_t clocks[HOST_CLOCKS];
    char boot_id[BOOT_ID_SIZE];

    assert_non_null(ledger);
    assert_non_null(rig.engine = engine_create(&rig.config, &host, false));
    for (int i = 0; i < MOST_PROCESSES; i++)
        census_find(&machine.processes[i]);
    read_clocks(clocks);
    name_boot(boot_id);
    assert_int_equal(engine_load(rig.engine, ledger, &clock, boot_id, clocks), 0);
    engine_start(wake_engine());
    rig.pause = 0;
    after(0, start_sampler, NULL);
}

static inline void kill_daemon(void)
{
    stop_sampler();
    cancel(on_step, NULL);
    for (int i = 0; i < cards.count; i++)
        cancel(on_stuck_call, &cards.at[i]);
    while (rig.requests.count > 0)
        answer_request(rig.requests.at[0], (struct lease_answer){.kind = LEASE_ANSWER_REFUSAL});
    engine_destroy(rig.engine);
    rig.engine = NULL;
    rig.serving = false;
    census_clear();
}

/* A machine that has been up for a minute, with an empty ledger and no daemon yet. */
static inline void rig_create(int card_count)
{
    config_defaults(&rig.config);
    TEXT_COPY(rig.config.node.name, "node");
    assert_non_null(rig.store = store_open(STORE_IN_MEMORY, NULL));
    machine.wall_offset = 1800000000 * SECOND;
    cards.count = card_count;
    for (int i = 0; i < card_count; i++)
        cards.at[i] = (struct card){(unsigned)i, i, .slots = 72, .period = SAMPLE_PERIOD};
    power_on();
    run_for(MINUTE);
}

static inline int rig_destroy(void **state)
{
    (void)state;
    rig.requests.count = 0; /* they may have been on a test's stack */
    kill_daemon();
    store_close(rig.store);
    array_free(&rig.timers);
    array_free(&rig.spool);
    array_free(&rig.requests);
    for (int i = 0; i < cards.count; i++)
        array_free(&cards.at[i].loads);
    memset(&rig, 0, sizeof(rig));
    memset(&cards, 0, sizeof(cards));
    memset(&machine, 0, sizeof(machine));
    return 0;
}

/* An event of this moment, about a job of that user on those cards. */
static inline struct job_event make_event(enum event_kind kind, const char *scheduler,
                                          const char *id, uid_t uid, unsigned on)
{
    struct job_event event = {.kind = kind, .boot = uptime(), .wall = wall_time()};
    struct job_facts *facts = &event.facts;

    name_boot(event.boot_id);
    TEXT_COPY(facts->label.scheduler, scheduler);
    TEXT_COPY(facts->label.id, id);
    facts->label.uid = uid;
    name_user(uid, facts->label.user);
    for (int i = 0; i < cards.count; i++)
        if (on & CARD(i))
            text_append(facts->gpus, sizeof(facts->gpus), "%s%d", *facts->gpus ? "," : "", i);
    facts->gpus_known = on != 0;
    return event;
}

static inline void name_process(struct job_event *event, const struct process *process)
{
    event->facts.pid = process->id.pid;
    event->facts.pid_start = process->id.start;
}

#endif
