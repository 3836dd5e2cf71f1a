#include <stdio.h>
#include <unistd.h>

#include "api/counters.h"
#include "unit.h"

static char folder[64], path[96];

static int make_folder(void **state)
{
    (void)state;
    snprintf(folder, sizeof(folder), "/tmp/gputally-counters.XXXXXX");
    snprintf(path, sizeof(path), "%s/" COUNTERS_FILE, mkdtemp(folder));
    return 0;
}

static int remove_folder(void **state)
{
    (void)state;
    unlink(path);
    return rmdir(folder);
}

/* Gives the allocated counter, once a GPU with these totals has been taken and scraped. */
static int64_t scrape(struct counters *counters, const char *ledger, usec_t covered, usec_t held)
{
    json_t *totals = json_pack("{s:s, s:{s:[I,i,I,i,i,i,i,i]}}", "ledger", ledger, "gpus", "GPU-1",
                               (json_int_t)covered, 0, (json_int_t)held, 0, 0, 0, 0, 0);
    int64_t values[COUNTERS];

    counters_take_json(counters, "n1", totals);
    json_decref(totals);
    counters_save(counters);
    assert_true(counters_read(counters, "n1", "GPU-1", values));
    assert_true(values[COUNTER_ENERGY] == UNKNOWN);
    return values[COUNTER_ALLOCATED];
}

static struct counters *restart(struct counters *counters, const char *boot_id)
{
    counters_destroy(counters);
    return counters_create(folder, boot_id);
}

static void a_correction_is_made_up_for_even_across_a_restart(void **state)
{
    struct counters *counters = restart(NULL, "boot");

    (void)state;
    assert_int_equal(scrape(counters, "a", DAY, 1000), 0);
    assert_int_equal(scrape(counters, "a", DAY, 1100), 100);
    assert_int_equal(scrape(counters, "a", DAY, 1070), 100);
    counters = restart(counters, "boot");
    assert_int_equal(scrape(counters, "a", DAY, 1080), 100);
    assert_int_equal(scrape(counters, "a", DAY, 1200), 200);
    counters_destroy(counters);
}

static void a_wipe_or_an_old_copy_neither_lowers_nor_stalls_it(void **state)
{
    struct counters *counters = restart(NULL, "boot");

    (void)state;
    scrape(counters, "a", 0, 0);
    assert_int_equal(scrape(counters, "a", DAY, 500), 500);
    assert_int_equal(scrape(counters, "b", 2 * HOUR, 30), 530);
    assert_int_equal(scrape(counters, "b", HOUR, 10), 530);
    assert_int_equal(scrape(counters, "b", HOUR, 15), 535);
    counters_destroy(counters);
}

static void after_a_reboot_it_begins_again_with_what_was_not_shown(void **state)
{
    struct counters *counters = restart(NULL, "boot");

    (void)state;
    scrape(counters, "a", 0, 0);
    assert_int_equal(scrape(counters, "a", HOUR, 500), 500);
    counters = restart(counters, "next boot");
    assert_int_equal(scrape(counters, "a", HOUR, 507), 7);
    assert_int_equal(truncate(path, 100), 0);
    counters = restart(counters, "next boot");
    assert_int_equal(scrape(counters, "a", HOUR, 600), 0);
    counters_destroy(counters);
}

static void a_lying_node_is_bounded_and_harms_no_other(void **state)
{
    struct counters *counters = counters_create(NULL, "");
    int64_t values[COUNTERS];
    int known = 0;
    char uuid[16];

    (void)state;
    scrape(counters, "a", 0, 0);
    for (int n = 0; n < 1000; n++) {
        json_int_t huge = n % 2 ? INT64_MAX : (json_int_t)1 << 56;

        snprintf(uuid, sizeof(uuid), "GPU-%d", n);

        json_t *totals =
            json_pack("{s:s, s:{s:[i,i,i,i,i,i,i,i], s:[I,I,I,I,I,I,I,I], s:s, s:[i]}}", "ledger",
                      uuid, "gpus", uuid, 1, 1, 1, 1, 1, 1, 1, 1, "big", huge, huge, huge, huge,
                      huge, huge, huge, huge, "text", "", "short", 1);
        counters_take_json(counters, "liar", totals);
        json_decref(totals);
    }
    for (int n = 0; n < 1000; n++) {
        snprintf(uuid, sizeof(uuid), "GPU-%d", n);
        known += counters_read(counters, "liar", uuid, values);
    }
    assert_in_range(known, 1, 256);
    assert_false(counters_read(counters, "liar", "short", values));
    assert_int_equal(scrape(counters, "a", HOUR, 9), 9);
    counters_destroy(counters);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, make_folder, remove_folder)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_correction_is_made_up_for_even_across_a_restart),
        TEST(a_wipe_or_an_old_copy_neither_lowers_nor_stalls_it),
        TEST(after_a_reboot_it_begins_again_with_what_was_not_shown),
        TEST(a_lying_node_is_bounded_and_harms_no_other),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
