/* What counts as old, on a machine whose wall clock cannot be trusted. */
#include <stdio.h>

#include "books.h"
#include "random.h"
#include "store/db.h"
#include "store/uptime.h"

#define YEAR (365 * DAY)
#define KEEP (14 * DAY)

struct machine {
    struct store *store;
    int boots;
    usec_t time, booted; /* true times */
    usec_t error;        /* of its wall clock */
};

static int set_up(void **state)
{
    struct machine *it = *state = calloc(1, sizeof(*it));

    *it = (struct machine){store_open(STORE_IN_MEMORY, NULL), .time = T0, .booted = T0 - MINUTE};
    return 0;
}

static int tear_down(void **state)
{
    struct machine *it = *state;

    store_close(it->store);
    free(it);
    return 0;
}

static usec_t cutoff_after(struct machine *it, usec_t later)
{
    char boot_id[BOOT_ID_SIZE];

    it->time += later;
    snprintf(boot_id, sizeof(boot_id), "boot %d", it->boots);
    uptime_note(it->store, boot_id, it->time - it->booted, it->time + it->error);

    usec_t cutoff = uptime_cutoff(it->store, KEEP);
    assert_int_equal(db_finish(it->store, NULL), 0);
    return cutoff;
}

static void reboot(struct machine *it, usec_t off, usec_t error)
{
    it->boots++;
    it->booted = it->time += off;
    it->error = error;
}

static void a_right_clock_is_followed_exactly(void **state)
{
    struct machine *it = *state;

    assert_int_equal(uptime_cutoff(it->store, KEEP), 0);
    for (int day = 1; day < 40; day++)
        assert_int_equal(cutoff_after(it, DAY), T0 + day * DAY - KEEP);
    assert_int_equal(uptime_cutoff(it->store, FOREVER), 0);
    assert_int_equal(DB_RUN(it->store, "SELECT count(*) FROM uptime", ""), 1);
}

static void a_boot_with_the_clock_ahead_ages_nothing(void **state)
{
    static const usec_t errors[] = {10 * YEAR, 6 * HOUR};
    struct machine *it = *state;

    for (size_t i = 0; i < COUNT_OF(errors); i++) {
        usec_t before = cutoff_after(it, 30 * DAY);

        reboot(it, 0, errors[i]);
        assert_int_equal(cutoff_after(it, 0), before);
        assert_int_equal(cutoff_after(it, HOUR), before + HOUR);
        it->error = 0;
        assert_int_equal(cutoff_after(it, HOUR), before + 2 * HOUR);
    }
}

static void what_was_written_under_a_clock_behind_gets_its_time(void **state)
{
    struct machine *it = *state;

    cutoff_after(it, 0);
    it->error = -10 * YEAR;
    cutoff_after(it, 30 * DAY);

    usec_t written = it->time + it->error;
    it->error = 0;
    cutoff_after(it, MINUTE);
    assert_true(cutoff_after(it, KEEP - HOUR) < written);
    assert_int_equal(cutoff_after(it, 2 * HOUR), T0 + 30 * DAY + HOUR + MINUTE);
}

static void time_that_the_machine_was_off_does_not_count(void **state)
{
    struct machine *it = *state;

    cutoff_after(it, 0);
    reboot(it, YEAR, 0);
    /* The store may have been moved to a machine that has long been up. */
    assert_int_equal(cutoff_after(it, 100 * DAY), T0 - KEEP);
    assert_int_equal(cutoff_after(it, KEEP - DAY), T0 - DAY);
    assert_int_equal(cutoff_after(it, 2 * DAY), T0 + YEAR + 101 * DAY);
}

static void no_row_is_old_before_its_time_whatever_the_clock_does(void **state)
{
    static const usec_t errors[] = {0, 0, 0, 6 * HOUR, -6 * HOUR, 10 * YEAR, -10 * YEAR};
    static struct {
        usec_t time, label;
    } rows[3000];
    struct machine *it = *state;
    uint64_t seed = 1;

    for (size_t n = 0; n < COUNT_OF(rows); n++) {
        usec_t error = errors[random_below(&seed, COUNT_OF(errors))];
        int chance = (int)random_below(&seed, 40);

        if (chance == 0)
            reboot(it, (usec_t)random_below(&seed, 72) * HOUR, error);
        else if (chance == 1)
            it->error = error;

        usec_t cutoff = cutoff_after(it, (usec_t)random_below(&seed, 12) * HOUR);
        rows[n].time = it->time;
        rows[n].label = it->time + it->error;
        for (size_t i = 0; i <= n; i++)
            assert_true(rows[i].label >= cutoff || rows[i].time < it->time - KEEP);
    }
    it->error = 0;
    cutoff_after(it, 0);

    usec_t righted = it->time;
    assert_int_equal(cutoff_after(it, KEEP + HOUR), righted + HOUR);
}

static void save(struct store *store, struct ledger *ledger, usec_t wall)
{
    assert_int_equal(
        store_save(store, ledger, &(struct store_clock){"boot", 0, T0, wall}, STORE_BOOKINGS, NULL),
        0);
}

static usec_t step_at(struct store *store, usec_t time)
{
    return store_fit_window(store, &(struct window){time, time + MINUTE}, NULL);
}

static void a_ledger_born_in_the_future_keeps_the_minutes_that_follow(void **state)
{
    struct machine *it = *state;
    struct ledger *ledger = new_ledger(1);

    assert_int_equal(store_prune(it->store, T0 + 10 * YEAR, T0 + 8 * YEAR, NULL), 0);
    work(ledger, 0, 3 * MINUTE, 50);
    save(it->store, ledger, T0 + 3 * MINUTE);
    assert_int_equal(DB_RUN(it->store, "SELECT count(*) FROM device_minutes", ""), 3);
    assert_int_equal(DB_RUN(it->store, "SELECT hours_since_us FROM ledger", ""), 0);
    assert_int_equal(step_at(it->store, T0), MINUTE);
    ledger_destroy(ledger);
}

static void a_long_outage_has_minutes_only_at_its_end(void **state)
{
    struct machine *it = *state;
    struct ledger *ledger = new_ledger(1);

    ledger_add_gap(ledger, ledger->devices.at[0], T0 + YEAR);
    save(it->store, ledger, T0 + YEAR);
    assert_int_equal(DB_RUN(it->store, "SELECT sum(gap_us) FROM device_hours", ""), YEAR);
    assert_in_range(DB_RUN(it->store, "SELECT sum(gap_us) FROM device_minutes", ""), KEEP,
                    KEEP + HOUR);
    assert_int_equal(step_at(it->store, T0 + YEAR - KEEP - MINUTE), HOUR);
    assert_int_equal(step_at(it->store, T0 + YEAR - KEEP), MINUTE);
    /* It was the clock that was wrong. */
    save(it->store, ledger, T0 + HOUR);
    assert_int_equal(step_at(it->store, T0 + HOUR), MINUTE);
    ledger_destroy(ledger);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_right_clock_is_followed_exactly),
        TEST(a_boot_with_the_clock_ahead_ages_nothing),
        TEST(what_was_written_under_a_clock_behind_gets_its_time),
        TEST(time_that_the_machine_was_off_does_not_count),
        TEST(no_row_is_old_before_its_time_whatever_the_clock_does),
        TEST(a_ledger_born_in_the_future_keeps_the_minutes_that_follow),
        TEST(a_long_outage_has_minutes_only_at_its_end),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
