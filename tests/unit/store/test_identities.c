/* Seeded random histories of jobs, outsiders, gaps, restarts and steps of the clock. Whatever
 * happens, in every stored row busy = jobs + outsiders + unattributed and elapsed = covered + gaps,
 * to the microsecond; and each job comes out as it does when everything is learnt on time. */
#include "books.h"
#include "random.h"
#include "store/db.h"

#define SEEDS   20
#define DEVICES 3
#define JOBS    30
#define DRAINS  250
#define DRAIN   (6 * SECOND)

struct plan {
    bool outsider;
    usec_t start, arrive, leave, end;
    int held, on; /* a bit for each device */
    usec_t delay;
    int64_t key;
    int told; /* how many of its four events the ledger has had */
};

struct history {
    struct store *store;
    struct ledger *ledger;
    struct plan plans[JOBS];
    uint64_t world, mishaps; /* two generators, so that mishaps do not change the world */
    bool troubled;
    usec_t now;
    int64_t work[DEVICES]; /* true percent-microseconds */
    int64_t energy[DEVICES];
    int facts;
};

static void make_plans(struct history *history)
{
    uint64_t *world = &history->world;

    for (struct plan *plan = history->plans; plan < history->plans + JOBS; plan++) {
        plan->outsider = random_below(world, 4) == 0;
        plan->start = T0 + random_below(world, DRAINS * DRAIN);
        plan->arrive = plan->start + (plan->outsider ? 0 : random_below(world, 20 * SECOND));
        plan->leave =
            plan->arrive + random_below(world, random_below(world, 2) ? 10 * SECOND : 8 * MINUTE);
        plan->end = plan->leave + (plan->outsider ? 0 : random_below(world, 20 * SECOND));
        plan->held = plan->outsider ? 0 : (int)random_below(world, 1 << DEVICES);
        plan->on = 1 << random_below(world, DEVICES);
        plan->delay = history->troubled ? random_below(&history->mishaps, 3 * MINUTE) : 0;
    }
}

static void tell(struct history *history, struct plan *plan)
{
    struct ledger *ledger = history->ledger;
    const usec_t times[] = {plan->start, plan->arrive, plan->leave, plan->end};

    if (!plan->key && plan->start <= history->now)
        plan->key =
            new_job(ledger, plan->outsider ? SCHEDULER_OUTSIDER : SCHEDULER_BEGIN, "j", plan->start)
                ->key;
    for (; plan->told < 4 && times[plan->told] + plan->delay <= history->now; plan->told++) {
        struct job *job = ledger_job(ledger, plan->key);

        assert_non_null(job);
        for (int i = 0; i < DEVICES; i++) {
            if (plan->told == 0 && plan->held >> i & 1)
                ledger_hold(ledger, ledger->devices.at[i], job);
            if (plan->told == 1 && plan->on >> i & 1)
                ledger_arrive(ledger, ledger->devices.at[i], job->key, plan->arrive);
            if (plan->told == 2)
                ledger_leave(ledger, ledger->devices.at[i], job->key, plan->leave);
        }
        if (plan->told == 3)
            ledger_end_job(ledger, job, plan->end);
    }
}

static void drain(struct history *history, int index, bool outage)
{
    struct device *device = history->ledger->devices.at[index];
    struct steps steps = {.until = device->cursor.until};
    usec_t from = steps.until, to = history->now - random_below(&history->world, 200 * MSEC);
    struct weight weights[JOBS + 1] = {{NOBODY, random_below(&history->world, 8) == 0}};
    size_t count = 1;

    while (steps.until < to) {
        usec_t end =
            outage ? to : min64(to, steps.until + 1 + random_below(&history->world, 2 * SECOND));
        int percent = (int)random_below(&history->world, 140) - 39;

        percent = outage || percent < -35 ? PERCENT_GAP : percent < 0 ? 0 : percent;
        history->work[index] += percent > 0 ? percent * (end - steps.until) : 0;
        steps_extend(&steps, end, percent);
    }
    ledger_add_time(history->ledger, device, &steps);
    history->facts++;
    for (const struct plan *plan = history->plans; plan < history->plans + JOBS; plan++)
        if (plan->key && plan->on >> index & 1 && plan->arrive < to && plan->leave > from)
            weights[count++] = (struct weight){plan->key, random_below(&history->world, 100)};

    int64_t luck = random_below(&history->world, 20);
    if (luck > 1 && !outage)
        ledger_weigh(history->ledger, device, from, luck == 2 ? SPLIT_IMPOSSIBLE : SPLIT_WEIGHED,
                     weights, luck == 2 ? 0 : count);
    if (luck % 4 == 0 && !outage) {
        int64_t drawn = random_below(&history->world, 2000000);

        ledger_add_energy(history->ledger, device, from, to, drawn);
        history->energy[index] += drawn;
    }
}

static void commit(struct history *history, enum store_depth depth)
{
    struct store_clock clock = {"boot", 0, history->now, history->now + history->ledger->skew};
    struct error err = {""};

    if (store_save(history->store, history->ledger, &clock, depth, &err) < 0)
        fail_msg("%s", err.text);
}

static void load(struct history *history)
{
    struct thresholds thresholds = default_thresholds();
    struct store_clock clock;

    ledger_destroy(history->ledger);
    history->ledger = store_load(history->store, &thresholds, &clock, NULL);
    assert_non_null(history->ledger);
}

static void suffer(struct history *history)
{
    int64_t luck = random_below(&history->mishaps, 30);

    if (luck < 3)
        load(history);
    else if (luck == 3)
        history->ledger->skew += random_below(&history->mishaps, 4 * HOUR) - 2 * HOUR;
    else if (luck < 7)
        commit(history, STORE_BOOKINGS);
}

static void live_through(struct history *history, uint64_t seed, bool troubled)
{
    *history = (struct history){.world = seed, .mishaps = ~seed, .troubled = troubled, .now = T0};
    history->store = store_open(STORE_IN_MEMORY, NULL);
    load(history);
    add_devices(history->ledger, DEVICES);
    make_plans(history);
    for (int n = 1; history->now < T0 + DRAINS * DRAIN + 15 * MINUTE; n++) {
        bool outage = random_below(&history->world, 100) == 0;

        history->now += DRAIN + (outage ? random_below(&history->world, 10 * MINUTE) : 0);
        for (int i = 0; i < JOBS; i++)
            tell(history, &history->plans[i]);
        for (int i = 0; i < DEVICES; i++)
            drain(history, i, outage);
        if (n % 10 == 0)
            ledger_settle(history->ledger, history->now);
        commit(history, n % 10 ? STORE_FACTS : STORE_BOOKINGS);
        if (troubled)
            suffer(history);
    }
    commit(history, STORE_BOOKINGS);
}

static int64_t ask(const struct history *history, const char *sql, int64_t parameter)
{
    int64_t answer = db_integer(history->store,
                                strchr(sql, '?') ? DB_QUERY(history->store, sql, parameter)
                                                 : db_prepare(history->store, sql),
                                0);
    struct error err;

    if (db_finish(history->store, &err) < 0)
        fail_msg("%s", err.text);
    return answer;
}

#define BROKEN_DEVICE_ROWS(table)                                                                  \
    "SELECT count(*) FROM " table " WHERE elapsed_us <> covered_us + gap_us"                       \
    " OR busy_us <> job_busy_us + outsider_busy_us + unattributed_busy_us"                         \
    " OR min(gap_us, job_busy_us, outsider_busy_us, unattributed_busy_us, held_us) < 0"            \
    " OR busy_us > covered_us + 60 OR held_us > elapsed_us"

#define SHARE(table, comparison)                                                                   \
    "(SELECT coalesce(sum(t.busy_us + t.unheld_busy_us), 0) FROM " table                           \
    " t JOIN jobs ON key = job"                                                                    \
    " WHERE t.start_us = d.start_us AND t.device = d.device AND scheduler " comparison             \
    " 'outsider')"

#define UNMATCHED_ROWS(span)                                                                       \
    "SELECT count(*) FROM device_" span " d WHERE job_busy_us <> " SHARE(                          \
        "job_" span, "<>") " OR outsider_busy_us <> " SHARE("job_" span, "=")

#define UNMATCHED_JOBS(table)                                                                      \
    "SELECT count(*) FROM jobs WHERE (allocated_us, covered_us, busy_us, energy_mj) <> (SELECT"    \
    " total(allocated_us), total(covered_us), total(busy_us), total(energy_mj) FROM " table        \
    " WHERE job = key)"

static void check_rows(const struct history *history)
{
    static const char *const faults[] = {
        (BROKEN_DEVICE_ROWS("device_minutes")),
        (BROKEN_DEVICE_ROWS("device_hours")),
        (UNMATCHED_ROWS("minutes")),
        (UNMATCHED_ROWS("hours")),
        (UNMATCHED_JOBS("job_minutes")),
        (UNMATCHED_JOBS("job_hours")),
        (UNMATCHED_JOBS("job_gpus")),
        ("SELECT count(*) FROM job_minutes WHERE min(covered_us, busy_us) < 0 OR covered_us > "
         "allocated_us"),
        "SELECT count(*) FROM jobs WHERE NOT final",
        ("SELECT count(*) FROM job_minutes WHERE billed_idle_us NOT BETWEEN 0 AND billed_us OR "
         "billed_us > allocated_us"),
        ("SELECT count(*) FROM jobs WHERE (billed_us, billed_idle_us) <> (SELECT total(billed_us), "
         "total(billed_idle_us) FROM job_minutes WHERE job = key)"),
        /* All time that a job held is billed, and none twice. */
        ("SELECT count(*) FROM device_minutes d WHERE held_us <> (SELECT total(m.billed_us) FROM "
         "job_minutes m JOIN jobs ON key = job WHERE m.start_us = d.start_us AND m.device = "
         "d.device "
         "AND scheduler <> 'outsider')"),
    };

    for (size_t i = 0; i < COUNT_OF(faults); i++)
        if (ask(history, faults[i], 0) != 0)
            fail_msg("some rows match: %s", faults[i]);
    for (int i = 0; i < DEVICES; i++) {
        int64_t busy =
            ask(history, "SELECT sum(busy_us) FROM device_hours WHERE device = ?", i + 1);

        assert_int_equal(
            ask(history, "SELECT sum(elapsed_us) FROM device_minutes WHERE device = ?", i + 1),
            history->ledger->devices.at[i]->cursor.until - T0);
        assert_int_equal(
            ask(history, "SELECT sum(energy_mj) FROM device_hours WHERE device = ?", i + 1),
            history->energy[i]);
        /* Each fact may round away less than a microsecond. */
        assert_in_range(history->work[i] / 100 - busy, 0, history->facts);
    }
}

/* The books are loaded again, and then learn of a job that held every device all along. */
static void add_latecomer(struct history *history)
{
    load(history);
    ledger_end_job(history->ledger, new_holder(history->ledger, "late", T0, DEVICES), history->now);
    commit(history, STORE_BOOKINGS);
    assert_int_equal(
        ask(history,
            "SELECT count(*) FROM device_minutes d WHERE elapsed_us < (SELECT total(billed_us) "
            "FROM job_minutes m WHERE m.start_us = d.start_us AND m.device = d.device)",
            0),
        0);
    assert_true(ask(history, "SELECT billed_us FROM jobs WHERE id = 'late'", 0) > 0);
}

static void compare_jobs(const struct history *calm, const struct history *troubled)
{
    static const char *const amounts[] = {
        "SELECT busy_us FROM jobs WHERE key = ?",
        "SELECT unheld_busy_us FROM jobs WHERE key = ?",
        "SELECT energy_mj FROM jobs WHERE key = ?",
    };

    for (const struct plan *plan = calm->plans; plan < calm->plans + JOBS; plan++) {
        int devices = __builtin_popcount((unsigned)(plan->outsider ? plan->on : plan->held));

        assert_int_equal(ask(troubled, "SELECT allocated_us FROM jobs WHERE key = ?", plan->key),
                         devices * (plan->end - plan->start));
        /* The two cut facts at different minutes, and so round differently. */
        for (size_t i = 0; i < COUNT_OF(amounts); i++)
            assert_in_range(
                llabs(ask(calm, amounts[i], plan->key) - ask(troubled, amounts[i], plan->key)), 0,
                200);
    }
}

static void both_identities_hold_whatever_happens(void **state)
{
    (void)state;
    for (uint64_t seed = 1; seed <= SEEDS; seed++) {
        struct history both[2];

        for (int i = 0; i < 2; i++) {
            live_through(&both[i], seed, i);
            check_rows(&both[i]);
        }
        assert_true(
            ask(&both[1], "SELECT sum(sampled_us) * (sum(unheld_busy_us) > 0) FROM jobs", 0) > 0);
        compare_jobs(&both[0], &both[1]);
        add_latecomer(&both[0]);
        for (int i = 0; i < 2; i++) {
            ledger_destroy(both[i].ledger);
            store_close(both[i].store);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(both_identities_hold_whatever_happens)};

    return cmocka_run_group_tests(tests, NULL, NULL);
}
