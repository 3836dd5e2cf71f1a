/* Windows, retention, and commits that fail. */
#include "books.h"
#include "core/rollup.h"
#include "random.h"
#include "store/db.h"

struct fixture {
    struct store *store;
    struct ledger *ledger;
};

static void load(struct fixture *it)
{
    struct thresholds thresholds = default_thresholds();

    ledger_destroy(it->ledger);
    it->ledger = store_load(it->store, &thresholds, &(struct store_clock){"", 0, 0, 0}, NULL);
    assert_non_null(it->ledger);
}

static int set_up(void **state)
{
    struct fixture *it = *state = calloc(1, sizeof(*it));

    it->store = store_open(STORE_IN_MEMORY, NULL);
    load(it);
    add_devices(it->ledger, 1);
    return 0;
}

static int tear_down(void **state)
{
    struct fixture *it = *state;

    ledger_destroy(it->ledger);
    store_close(it->store);
    free(it);
    return 0;
}

static int save(struct fixture *it, enum store_depth depth, struct error *err)
{
    return store_save(it->store, it->ledger, &(struct store_clock){"boot", 0, T0, T0}, depth, err);
}

static int64_t ask(struct fixture *it, const char *sql)
{
    int64_t answer = db_integer(it->store, db_prepare(it->store, sql), -1);

    assert_int_equal(db_finish(it->store, NULL), 0);
    return answer;
}

static void run_job(struct fixture *it, const char *id, usec_t length, int percent)
{
    const struct device *device = it->ledger->devices.at[0];
    struct job *job = new_holder(it->ledger, id, device->cursor.until, 1);

    work(it->ledger, 0, length, percent);
    ledger_end_job(it->ledger, job, device->cursor.until);
    assert_int_equal(save(it, STORE_BOOKINGS, NULL), 0);
    ledger_settle(it->ledger, device->cursor.until);
}

/* Checks that the jobs' busy time and the device's agree, and returns it. */
static usec_t busy_within(struct fixture *it, usec_t since, usec_t until)
{
    struct window window = {since, until};
    struct rollup rollup = {ROLLUP_BY(ROLLUP_NODE), .with_devices = true};

    assert_true(store_fit_window(it->store, &window, NULL) > 0);
    assert_int_equal(rollup_set_window(&rollup, window.since, window.until), 0);
    assert_int_equal(store_rollup(it->store, &rollup, NULL), 0);

    struct device_time device = rollup.total.time;
    struct usage jobs = rollup.total.held;
    rollup_release(&rollup);
    assert_int_equal(jobs.busy, device.busy);
    assert_int_equal(jobs.allocated, device.elapsed);
    return device.busy;
}

static void a_window_cuts_jobs_at_whole_minutes(void **state)
{
    struct fixture *it = *state;

    run_job(it, "a", 150 * MINUTE, 100);
    run_job(it, "b", 10 * MINUTE, 50);
    run_job(it, "c", 200 * MINUTE, 10);
    assert_int_equal(busy_within(it, 0, FOREVER), 175 * MINUTE);
    assert_int_equal(busy_within(it, T0 + 20 * MINUTE, T0 + 260 * MINUTE), 145 * MINUTE);
    assert_int_equal(busy_within(it, T0 + 61 * SECOND, T0 + 181 * SECOND), 2 * MINUTE);
    assert_int_equal(busy_within(it, T0 + 155 * MINUTE, FOREVER), 1350 * SECOND);
    assert_int_equal(busy_within(it, T0 + DAY, FOREVER), 0);
}

static void prune(struct fixture *it, usec_t minutes_before, usec_t jobs_before)
{
    int more;

    while ((more = store_prune(it->store, minutes_before, jobs_before, NULL)) > 0)
        continue;
    assert_int_equal(more, 0);
}

static void old_minutes_go_and_totals_stay(void **state)
{
    struct fixture *it = *state;

    run_job(it, "a", DAY, 100);
    run_job(it, "b", DAY, 50);
    prune(it, T0 + 30 * HOUR, 0);
    assert_int_equal(ask(it, "SELECT min(start_us) FROM job_minutes"), T0 + 30 * HOUR);
    assert_int_equal(ask(it, "SELECT count(*) FROM device_minutes"), 18 * 60);
    assert_int_equal(busy_within(it, 0, FOREVER), 36 * HOUR);
    assert_int_equal(busy_within(it, T0 + 70 * MINUTE, T0 + 130 * MINUTE), HOUR);

    prune(it, T0 + 30 * HOUR, T0 + 25 * HOUR);
    assert_int_equal(ask(it, "SELECT min(key) FROM jobs"), 2);
    assert_int_equal(ask(it, "SELECT count(*) FROM job_hours WHERE job = 1"), 0);
    assert_int_equal(ask(it, "SELECT count(*) FROM job_gpus"), 1);
    assert_int_equal(busy_within(it, T0 + 26 * HOUR, FOREVER), 11 * HOUR);
}

static void every_write_raises_the_change_number(void **state)
{
    struct fixture *it = *state;

    run_job(it, "a", 30 * SECOND, 100);

    int64_t before = ask(it, "SELECT change FROM ledger");
    run_job(it, "b", 10 * SECOND, 100);
    assert_true(ask(it, "SELECT change FROM device_hours") > before);
    assert_true(ask(it, "SELECT change FROM jobs WHERE id = 'b'") > before);
    assert_int_equal(ask(it, "SELECT change FROM jobs WHERE id = 'a'"), before);
    assert_int_equal(strlen(store_id(it->store)), 32);
}

static void assert_stored_as_in_memory(struct fixture *it)
{
    struct fixture copy = {it->store, NULL};

    load(&copy);
    for (size_t i = 0; i < it->ledger->devices.count; i++) {
        const struct device *kept = it->ledger->devices.at[i], *read = copy.ledger->devices.at[i];

        assert_int_equal(read->facts.count, kept->facts.count);
        assert_int_equal(read->claims.count, kept->claims.count);
        for (size_t j = 0; j < kept->claims.count; j++)
            assert_memory_equal(&read->claims.at[j], &kept->claims.at[j],
                                offsetof(struct claim, stored));
    }
    ledger_destroy(copy.ledger);
}

/* A commit writes only the claims that have changed. */
static void every_change_of_a_claim_is_stored(void **state)
{
    struct fixture *it = *state;
    uint64_t seed = 1;

    add_devices(it->ledger, 1);
    for (int turn = 0; turn < 600; turn++) {
        struct ledger *ledger = it->ledger;
        struct device *device = ledger->devices.at[random_below(&seed, 2)];
        struct job *job = ledger_job(ledger, ledger->last_job - (int64_t)random_below(&seed, 3));
        usec_t now = device->cursor.until;

        switch (job && job->end == FOREVER ? random_below(&seed, 6) : 6) {
        case 0:
            ledger_unhold(ledger, device, job);
            break;
        case 1:
            ledger_backdate_job(ledger, job, job->start - SECOND);
            break;
        case 2:
            ledger_leave(ledger, device, job->key, now);
            break;
        case 3:
            ledger_settle(ledger, now);
            break;
        case 4:
        case 5:
            ledger_end_job(ledger, job, now);
            break;
        default:
            new_holder(ledger, "a", now, 2);
        }
        work(ledger, 0, 10 * SECOND, 50);
        work(ledger, 1, 10 * SECOND, 50);
        assert_int_equal(save(it, STORE_BOOKINGS, NULL), 0);
        assert_stored_as_in_memory(it);
        if (turn % 50 == 49)
            load(it);
    }
}

static void a_full_disk_loses_nothing_once_there_is_room(void **state)
{
    struct fixture *it = *state;
    struct job *job = new_holder(it->ledger, "a", T0, 1);
    struct error err;

    assert_int_equal(save(it, STORE_BOOKINGS, NULL), 0);
    ask(it, "PRAGMA max_page_count = 1");
    work(it->ledger, 0, 5 * HOUR, 100);
    for (int minute = 1; minute <= 20; minute++) {
        work(it->ledger, 0, MINUTE, 100);
        ledger_settle(it->ledger, T0 + 5 * HOUR + minute * MINUTE);
        assert_int_equal(save(it, STORE_BOOKINGS, &err), -1);
        assert_contains(err.text, "is full");
    }
    ledger_end_job(it->ledger, job, T0 + 320 * MINUTE);
    ask(it, "PRAGMA max_page_count = 100000");
    assert_int_equal(save(it, STORE_FACTS, NULL), 0);
    load(it);
    assert_int_equal(save(it, STORE_BOOKINGS, NULL), 0);
    assert_int_equal(busy_within(it, 0, FOREVER), 320 * MINUTE);
}

static void facts_booked_under_other_rules_are_never_taken_back(void **state)
{
    struct fixture *it = *state;

    new_holder(it->ledger, "a", T0, 1);
    work(it->ledger, 0, MINUTE, 100);
    assert_int_equal(save(it, STORE_BOOKINGS, NULL), 0);
    work(it->ledger, 0, MINUTE, 100);
    assert_int_equal(save(it, STORE_FACTS, NULL), 0);
    db_script(it->store, "UPDATE ledger SET rules = 0");
    load(it);
    ledger_end_job(it->ledger, it->ledger->jobs.at[0], T0 + SECOND);
    assert_int_equal(save(it, STORE_FACTS, NULL), 0);
    assert_int_equal(ask(it, "SELECT busy_us FROM jobs"), 2 * MINUTE);
    assert_int_equal(ask(it, "SELECT count(*) FROM facts"), 0);
}

static void a_mangled_sample_is_damage_and_stops_all_writing(void **state)
{
    struct fixture *it = *state;
    struct error err;

    run_job(it, "a", MINUTE, 100);
    db_script(it->store, "UPDATE facts SET steps = '5:500 '");
    assert_null(
        store_load(it->store, &it->ledger->thresholds, &(struct store_clock){"", 0, 0, 0}, &err));
    assert_contains(err.text, "is damaged");
    assert_int_equal(save(it, STORE_BOOKINGS, &err), -1);
    assert_contains(err.text, "nothing more is written");
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_window_cuts_jobs_at_whole_minutes),
        TEST(old_minutes_go_and_totals_stay),
        TEST(every_write_raises_the_change_number),
        TEST(every_change_of_a_claim_is_stored),
        TEST(a_full_disk_loses_nothing_once_there_is_room),
        TEST(facts_booked_under_other_rules_are_never_taken_back),
        TEST(a_mangled_sample_is_damage_and_stops_all_writing),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
