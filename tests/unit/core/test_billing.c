/* Billed time, and prices by model. */
#include "books.h"
#include "util/config_sections.h"

#define CROWD 64

static struct usage usage_of(struct ledger *ledger, const struct job *job)
{
    ledger_book(ledger);
    return job_usage(job);
}

static struct usage total_of(struct ledger *ledger)
{
    struct usage sum = {0};

    ARRAY_FOREACH(job, &ledger->jobs) {
        struct usage usage = usage_of(ledger, *job);

        usage_add(&sum, &usage, 1);
    }
    return sum;
}

static void a_job_with_a_gpu_to_itself_is_billed_what_it_held(void **state)
{
    struct ledger *ledger = new_ledger(2);
    struct job *job = new_holder(ledger, "a", T0 + 1234567, 2);

    (void)state;
    work(ledger, 0, 3 * HOUR + 7, 33);
    work(ledger, 1, 5 * MINUTE, PERCENT_GAP);

    struct usage usage = usage_of(ledger, job);
    assert_int_equal(usage.billed, usage.allocated);
    assert_int_equal(usage.billed_idle, usage_idle(&usage));
    ledger_destroy(ledger);
}

static void sharers_divide_one_gpu_and_only_its_own_idleness(void **state)
{
    struct ledger *ledger = new_ledger(1);
    struct weight weights[CROWD];

    (void)state;
    for (int i = 0; i < CROWD; i++)
        weights[i] = (struct weight){new_holder(ledger, "a", T0, 1)->key, 1};
    work(ledger, 0, 64 * SECOND + 1, 0);
    work(ledger, 0, 64 * SECOND, 100);
    ledger_weigh(ledger, ledger->devices.at[0], T0, SPLIT_WEIGHED, weights, CROWD);
    assert_int_equal(total_of(ledger).allocated, CROWD * (128 * SECOND + 1));
    assert_int_equal(total_of(ledger).billed, 128 * SECOND + 1);
    assert_int_equal(total_of(ledger).billed_idle, 64 * SECOND + 1);
    ARRAY_FOREACH(job, &ledger->jobs)
        assert_in_range(usage_of(ledger, *job).billed, 2 * SECOND, 2 * SECOND + 1);
    ledger_destroy(ledger);
}

static void a_sharer_that_is_learnt_late_takes_over_its_half(void **state)
{
    struct ledger *ledger = new_ledger(1);
    struct job *first = new_holder(ledger, "a", T0, 1);

    (void)state;
    work(ledger, 0, 100 * SECOND, 0);
    assert_int_equal(usage_of(ledger, first).billed, 100 * SECOND);

    struct job *second = new_holder(ledger, "b", T0 + 20 * SECOND, 1);
    ledger_end_job(ledger, second, T0 + 80 * SECOND);
    assert_int_equal(usage_of(ledger, first).billed, 70 * SECOND);
    assert_int_equal(usage_of(ledger, second).billed, 30 * SECOND);
    ledger_destroy(ledger);
}

static void sharers_that_began_before_the_daemon_divide_that_time_too(void **state)
{
    struct ledger *ledger = new_ledger(1);
    struct job *first = new_holder(ledger, "a", T0 - 3 * DAY, 1);

    (void)state;
    ledger_book(ledger);

    struct job *second = new_holder(ledger, "b", T0 - 2 * DAY, 1);
    assert_int_equal(usage_of(ledger, first).allocated, 3 * DAY);
    assert_int_equal(usage_of(ledger, first).billed, 2 * DAY);
    assert_int_equal(usage_of(ledger, second).billed, DAY);
    assert_int_equal(total_of(ledger).billed_idle, 0);
    ledger_destroy(ledger);
}

static void idle_until(struct ledger *ledger, usec_t until)
{
    const struct cursor *cursor = &ledger->devices.at[0]->cursor;

    while (cursor->until < until) {
        work(ledger, 0, MINUTE, 0);
        ARRAY_FOREACH(job, &ledger->jobs)
            (*job)->dirty = false;
        ledger_settle(ledger, cursor->until);
    }
}

static void a_sharer_that_is_learnt_too_late_pays_only_for_what_nobody_did(void **state)
{
    struct ledger *ledger = new_ledger(1);

    (void)state;
    ledger_end_job(ledger, new_holder(ledger, "gone", T0, 1), T0 + 20 * MINUTE);
    idle_until(ledger, T0 + 30 * MINUTE);
    assert_int_equal(ledger->jobs.count, 0);

    struct job *first = new_holder(ledger, "a", T0 + 30 * MINUTE, 1);
    idle_until(ledger, T0 + HOUR);

    /* Ten minutes had no holder, and the last five have not settled. */
    struct job *late = new_holder(ledger, "b", T0 + 10 * MINUTE, 1);
    assert_int_equal(usage_of(ledger, late).allocated, 50 * MINUTE);
    assert_int_equal(usage_of(ledger, late).billed, 10 * MINUTE + 150 * SECOND);
    assert_int_equal(usage_of(ledger, late).billed_idle, 10 * MINUTE + 150 * SECOND);
    assert_int_equal(usage_of(ledger, first).billed, 25 * MINUTE + 150 * SECOND);

    ledger_backdate_job(ledger, late, T0 - HOUR);
    assert_int_equal(usage_of(ledger, late).billed, 70 * MINUTE + 150 * SECOND);
    idle_until(ledger, T0 + 61 * MINUTE);

    struct job *last = new_holder(ledger, "c", T0 - HOUR, 1);
    assert_int_equal(usage_of(ledger, last).billed, 100 * SECOND);
    assert_int_equal(total_of(ledger).billed, (121 - 20) * MINUTE);
    ledger_destroy(ledger);
}

static void a_latecomer_among_many_short_jobs_pays_for_the_latest_pauses(void **state)
{
    struct ledger *ledger = new_ledger(1);
    usec_t now = T0;

    (void)state;
    for (int i = 0; i < 3 * PAID_SPANS; i++, now += 10 * MINUTE) {
        ledger_end_job(ledger, new_holder(ledger, "a", now + MINUTE, 1), now + 10 * MINUTE);
        idle_until(ledger, now + 10 * MINUTE);
    }
    assert_int_equal(usage_of(ledger, new_holder(ledger, "b", T0 + MINUTE, 1)).billed,
                     (PAID_SPANS - 1) * MINUTE + SETTLING_WINDOW / 2);
    ledger_destroy(ledger);
}

static void an_outsider_pays_only_where_no_job_holds(void **state)
{
    struct ledger *ledger = new_ledger(1);
    struct job *stay = new_job(ledger, SCHEDULER_OUTSIDER, "s", T0);
    struct job *job = new_holder(ledger, "a", T0 + 10 * SECOND, 1);

    (void)state;
    ledger_arrive(ledger, ledger->devices.at[0], stay->key, T0);
    work(ledger, 0, 40 * SECOND, 0);
    assert_int_equal(usage_of(ledger, stay).billed, 10 * SECOND);
    assert_int_equal(usage_of(ledger, job).billed, 30 * SECOND);
    ledger_destroy(ledger);
}

static void a_suspended_job_does_not_pay_for_the_one_in_its_place(void **state)
{
    struct ledger *ledger = new_ledger(1);
    struct job *waiting = new_holder(ledger, "a", T0, 1);
    struct job *running = new_holder(ledger, "b", T0 + 20 * SECOND, 1);

    (void)state;
    ledger_suspend(ledger, waiting, T0 + 10 * SECOND);
    work(ledger, 0, 50 * SECOND, 0);
    assert_int_equal(usage_of(ledger, waiting).billed, 20 * SECOND);
    assert_int_equal(usage_of(ledger, running).billed, 30 * SECOND);
    ledger_destroy(ledger);
}

static void seven_slices_cost_one_gpu(void **state)
{
    struct ledger *ledger = new_ledger(7);
    struct job *job = new_holder(ledger, "a", T0, 7);

    (void)state;
    for (int i = 0; i < 7; i++) {
        work(ledger, i, HOUR, 25);
        ledger_book(ledger);
        ledger_set_share(ledger, ledger->devices.at[i], WHOLE_SHARE / 7);
    }
    assert_int_equal(usage_of(ledger, job).allocated, 7 * HOUR);
    assert_in_range(usage_of(ledger, job).billed, HOUR - MSEC, HOUR);
    assert_in_range(usage_of(ledger, job).billed_idle, 45 * MINUTE - MSEC, 45 * MINUTE);
    /* Or the rows of its minutes would not add up to it. */
    ARRAY_FOREACH(posting, &ledger->postings) {
        assert_int_equal(posting->usage.billed % posting->minutes, 0);
        assert_int_equal(posting->usage.billed_idle % posting->minutes, 0);
    }
    ledger_destroy(ledger);
}

static void the_longest_matching_model_gives_the_price(void **state)
{
    static struct config config;
    struct error err;

    (void)state;
    config_defaults(&config);
    assert_int_equal(config_set(&config, "prices model H100 NVL", "gpu_hour", "5", &err), 0);
    assert_int_equal(config_set(&config, "prices model h100", "gpu_hour", "4", &err), 0);
    assert_int_equal(config_set(&config, "prices model T4", "gpu_hour", "none", &err), 0);
    assert_int_equal(config_set(&config, "policy model A100", "idle_warn", "1m", &err), 0);
    assert_true(sections_gpu_price(&config, "NVIDIA A100") < 0);
    assert_int_equal(config_set(&config, "prices", "gpu_hour", "2", &err), 0);
    assert_int_equal(sections_gpu_price(&config, "NVIDIA H100 NVL"), 5);
    assert_int_equal(sections_gpu_price(&config, "NVIDIA H100 80GB HBM3 MIG 1g.10gb"), 4);
    assert_int_equal(sections_gpu_price(&config, "NVIDIA A100"), 2);
    assert_int_equal(sections_gpu_price(&config, NULL), 2);
    assert_true(sections_gpu_price(&config, "Tesla T4") < 0);
    assert_int_equal(config_set(&config, "prices model H100", "kwh", "1", &err), -1);
    assert_contains(err.text, "'kwh' belongs under [prices]");
}

static void a_model_does_not_price_another_whose_name_contains_it(void **state)
{
    static const char *const models[][3] = {{"A10", "NVIDIA A10G", "NVIDIA A100-SXM4-80GB"},
                                            {"L4", "NVIDIA L4", "NVIDIA L40S"},
                                            {"H20", "NVIDIA H20-3e", "NVIDIA H200"},
                                            {"H200", "NVIDIA H200 NVL", "NVIDIA GH200 480GB"},
                                            {"b200", "B200", "NVIDIA GB200"},
                                            {"4090", "RTX4090", "RTX 44090"},
                                            {"8GB", "48GB and 8GB", "RTX 6000 48GB"}};
    static struct config config;

    (void)state;
    for (size_t i = 0; i < COUNT_OF(models); i++) {
        char section[32] = "";

        config_defaults(&config);
        text_append(section, sizeof(section), "prices model %s", models[i][0]);
        assert_int_equal(config_set(&config, "prices", "gpu_hour", "4", NULL), 0);
        assert_int_equal(config_set(&config, section, "gpu_hour", "1", NULL), 0);
        assert_int_equal(sections_gpu_price(&config, models[i][1]), 1);
        assert_int_equal(sections_gpu_price(&config, models[i][2]), 4);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_job_with_a_gpu_to_itself_is_billed_what_it_held),
        cmocka_unit_test(sharers_divide_one_gpu_and_only_its_own_idleness),
        cmocka_unit_test(a_sharer_that_is_learnt_late_takes_over_its_half),
        cmocka_unit_test(sharers_that_began_before_the_daemon_divide_that_time_too),
        cmocka_unit_test(a_sharer_that_is_learnt_too_late_pays_only_for_what_nobody_did),
        cmocka_unit_test(a_latecomer_among_many_short_jobs_pays_for_the_latest_pauses),
        cmocka_unit_test(an_outsider_pays_only_where_no_job_holds),
        cmocka_unit_test(a_suspended_job_does_not_pay_for_the_one_in_its_place),
        cmocka_unit_test(seven_slices_cost_one_gpu),
        cmocka_unit_test(the_longest_matching_model_gives_the_price),
        cmocka_unit_test(a_model_does_not_price_another_whose_name_contains_it),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
