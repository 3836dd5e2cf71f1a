/* Verdicts under the default thresholds, over hours and days of a given clock. */
#include "core/whole.h"
#include "life.h"

static void a_busy_job_is_efficient_once_long_enough(void **state)
{
    struct life life = begin(2, 8);

    (void)state;
    expect(&life, "too_short", "30s");
    live(&life, 20 * SECOND, 90, 90, 4, 300);
    expect(&life, "too_short", "has run for less");
    live(&life, HOUR, 90, 90, 4, 300);
    expect_at_end(&life, "efficient", "Nothing to change");
}

static void unknown_outranks_the_rest(void **state)
{
    struct life life = begin(2, 8);

    (void)state;
    live(&life, 10 * SECOND, 0, PERCENT_GAP, 0, 60);
    expect(&life, "unknown", "measured");
    live(&life, 20 * SECOND, 0, 0, 0, 60);
    expect(&life, "unknown", "measured");
    live(&life, MINUTE, 0, 0, 0, 60);
    expect_at_end(&life, "never_used", "CPUs were idle too");
}

static void an_unused_gpu_beside_busy_cpus_suggests_a_cpu_partition(void **state)
{
    struct life life = begin(1, 8);

    (void)state;
    live(&life, HOUR, 0, 0, 7.5, 60);
    expect_at_end(&life, "never_used", "CPU partition");
}

static void an_empty_cards_false_activity_is_no_use(void **state)
{
    struct life life = begin(1, 8);

    (void)state;
    life.job->gpus.at[0].seen = 0;
    live(&life, HOUR, 2, 2, 0, 60);
    expect_at_end(&life, "never_used", "no GPU work");
}

static void an_untouched_gpu_is_named(void **state)
{
    struct life life = begin(4, 8);

    (void)state;
    live(&life, HOUR, 95, 0, 3, 300);
    expect_at_end(&life, "partly_used", "GPU 3 did no work. Ask for 3 instead of 4");
}

static void abandoned_needs_both_gpu_and_cpu_idle(void **state)
{
    struct life life = begin(1, 8);

    (void)state;
    live(&life, 10 * MINUTE, 90, 90, 2, 300);
    live(&life, HOUR, 0, 0, 1, 60);
    expect(&life, "low_use", "");
    live(&life, 14 * MINUTE, 0, 0, 0, 60);
    expect(&life, "low_use", "");
    live(&life, 2 * DAY, 0, 0, 0, 60);
    expect(&life, "abandoned", "end it");
    expect_at_end(&life, "abandoned", "2d00h");
}

static void cpus_that_were_not_read_are_never_idle(void **state)
{
    struct life life = begin(1, 8);

    (void)state;
    live(&life, 5 * SECOND, 20, 20, 0, 100);
    work(life.ledger, 0, HOUR, 20);
    life.now += HOUR;
    job_skip_cpu(life.job, life.now);
    ledger_book(life.ledger);
    assert_int_equal(life.job->cpu_idle, 5 * SECOND);
    expect_at_end(&life, "low_use", "was 20% busy");
}

static void a_short_idle_tail_does_not_condemn_a_long_job(void **state)
{
    struct life life = begin(1, 8);

    (void)state;
    live(&life, DAY, 90, 90, 2, 300);
    live(&life, 20 * MINUTE, 0, 0, 0, 60);
    expect(&life, "abandoned", "20m");
    expect_at_end(&life, "efficient", "");
}

static void spinning_at_idle_power_is_stalled(void **state)
{
    struct life life = begin(4, 8);

    (void)state;
    live(&life, 2 * HOUR, 100, 100, 4, 350);
    expect(&life, "efficient", "");
    live(&life, 20 * MINUTE, 100, 0, 3, 75);
    expect_at_end(&life, "stalled", "75 W");
}

static void low_use_names_its_likely_cause(void **state)
{
    static const struct {
        int percent, last, cpus, throttled;
        double cores;
        const char *advice;
    } cases[] = {
        {30, 30, 2, 0, 1.95, "of the 2 allocated, so it probably waited for the CPU"},
        {30, 30, 16, 0, 1, "one thread"},
        {70, 20, 16, 0, 4, "GPU 1 lags: 20% busy against 70%"},
        {90, 90, 16, 5, 4, "GPU 0 was throttled (too hot)"},
        {30, 30, 16, 0, 4, "were 30% busy"},
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct life life = begin(2, cases[i].cpus);

        live(&life, 10 * MINUTE, cases[i].percent, cases[i].last, cases[i].cores, 200);
        life.job->gpus.at[0].throttle_checks = 10;
        life.job->gpus.at[0].throttled = cases[i].throttled;
        life.job->gpus.at[0].throttle_causes = THROTTLE_HEAT;
        expect_at_end(&life, cases[i].throttled ? "efficient" : "low_use", cases[i].advice);
    }
}

static void one_gpus_parts_keep_their_throttling(void **state)
{
    struct whole whole = {0};

    (void)state;
    for (int i = 0; i < 2; i++) {
        struct job *part = calloc(1, sizeof(*part));
        struct job_gpu *gpu = job_need_gpu(part, 1);

        gpu->throttle_checks = 10;
        gpu->throttled = 3 + i;
        gpu->throttle_causes = i ? THROTTLE_HEAT : THROTTLE_HARDWARE;
        assert_int_equal(whole_add_part(&whole, part, "n1", 0), 0);
    }
    assert_int_equal(whole.job->gpus.at[0].throttle_checks, 20);
    assert_int_equal(whole.job->gpus.at[0].throttled, 7);
    assert_int_equal(whole.job->gpus.at[0].throttle_causes, THROTTLE_HEAT | THROTTLE_HARDWARE);
    whole_release(&whole);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(one_gpus_parts_keep_their_throttling),
        cmocka_unit_test(a_busy_job_is_efficient_once_long_enough),
        cmocka_unit_test(unknown_outranks_the_rest),
        cmocka_unit_test(an_unused_gpu_beside_busy_cpus_suggests_a_cpu_partition),
        cmocka_unit_test(an_empty_cards_false_activity_is_no_use),
        cmocka_unit_test(an_untouched_gpu_is_named),
        cmocka_unit_test(abandoned_needs_both_gpu_and_cpu_idle),
        cmocka_unit_test(cpus_that_were_not_read_are_never_idle),
        cmocka_unit_test(a_short_idle_tail_does_not_condemn_a_long_job),
        cmocka_unit_test(spinning_at_idle_power_is_stalled),
        cmocka_unit_test(low_use_names_its_likely_cause),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
