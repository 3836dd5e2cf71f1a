/* Drivers that are odd, slow or lose a GPU. */
#include "script.h"

static void run_pulses(const char *id, int card, int count)
{
    struct process *process = begin(id, CARD(card));

    for (int i = 0; i < 2 * count; i++) {
        work(process, CARD(card), i % 2 ? 0 : 100, 2 * GIB);
        run_for(SECOND);
    }
    finish_exact(id, process);
}

static void test_rings_of_any_size_and_clock(void **state)
{
    static const struct {
        int slots;
        usec_t period, from_wall; /* 0 for the boot clock */
    } rings[] = {{72, SAMPLE_PERIOD, 0},
                 {72, SAMPLE_PERIOD, 3 * HOUR},
                 {100, 200 * MSEC, -3 * HOUR},
                 {60, 168 * MSEC, 0}};

    for (size_t i = 0; i < COUNT_OF(rings); i++) {
        rig_create(1);
        cards.at[0].slots = rings[i].slots;
        cards.at[0].period = rings[i].period;
        cards.at[0].own_clock = true;
        cards.at[0].clock_offset =
            rings[i].from_wall ? machine.wall_offset + rings[i].from_wall : 0;
        reboot();
        run_pulses("job", 0, 8);
        rig_destroy(state);
    }
}

/* Whatever the step hid is a gap, and nothing is counted twice. */
static void test_the_rings_own_clock_steps(void **state)
{
    static const usec_t steps[] = {HOUR, -HOUR, 3 * SECOND, -3 * SECOND, 20 * SECOND, -20 * SECOND};

    for (size_t i = 0; i < COUNT_OF(steps); i++) {
        rig_create(1);
        cards.at[0].own_clock = true;
        cards.at[0].clock_offset = wall_time();
        reboot();

        struct process *process = begin("job", CARD(0));
        work(process, CARD(0), 50, GIB);
        run_for(5500 * MSEC);
        cards.at[0].clock_offset += steps[i];
        run_for(20500 * MSEC);

        struct usage usage = finish("job", process).usage;
        usec_t missed = usage.allocated - usage.covered;
        assert_true(missed < 4 * SECOND);
        assert_near(usage.busy + missed / 2.0, process->busy, 800 * MSEC);
        rig_destroy(state);
    }
}

static void test_a_short_outage_loses_nothing(void **state)
{
    (void)state;
    start_node(1);

    struct process *process = begin("job", CARD(0));
    for (int i = 0; i < 9; i++) {
        work(process, CARD(0), 10 + 10 * i, GIB);
        run_for(17 * SECOND);
        if (i % 3 == 0) {
            kill_daemon();
            run_for(4 * SECOND);
            restart_daemon();
        } else if (i % 3 == 1) {
            restart_sampler();
        } else {
            machine.wall_offset += i % 2 ? HOUR : -DAY;
        }
    }
    work(process, CARD(0), 90, GIB);
    run_for(17 * SECOND);
    quit(process);
    end("job");
    run_for(2 * SECOND);

    struct usage usage = report_on("job").usage;
    assert_int_equal(usage.covered, usage.allocated);
    assert_near(usage.busy, process->busy, 400 * MSEC);
}

/* The driver gives no row for a process that has exited, however long after a drain that was. */
static void test_work_of_a_process_that_has_left_is_not_its_neighbours(void **state)
{
    for (usec_t length = 12 * SECOND; length <= 17 * SECOND; length += SECOND) {
        start_node(1);
        cards.at[0].no_exited_rows = true;

        struct process *leaves = begin("leaves", CARD(0)), *stays = begin("stays", CARD(0));
        work(leaves, CARD(0), 60, 2 * GIB);
        work(stays, CARD(0), 10, GIB);
        run_for(length);

        struct report first = finish("leaves", leaves);
        run_for(18 * SECOND - length);

        struct report second = finish("stays", stays);
        assert_near(first.usage.busy, leaves->busy, SECOND);
        assert_near(second.usage.busy, stays->busy, SECOND);
        rig_destroy(state);
    }
}

static struct process *lose_a_card_under_an_outsider(void)
{
    start_node(2);

    struct process *outsider = spawn(NULL, BOB);
    work(outsider, CARD(0), 50, GIB);
    run_for(20 * SECOND);
    assert_int_equal(report_on_stays().count, 1);
    cards.at[0].lost = true;
    run_for(20 * SECOND);
    assert_string_equal(vitals_standing(rig.engine, &rig.engine->gpus.at[0]).health, "failed");
    return outsider;
}

static void test_a_stay_on_a_lost_gpu_ends_with_its_process(void **state)
{
    (void)state;
    quit(lose_a_card_under_an_outsider());
    run_for(2 * DRAIN_PERIOD);
    assert_true(report_on_stays().end <= rig.engine->now);
    cards.at[0].lost = false;
    run_for(2 * MINUTE);
    run_pulses("after", 0, 2);
    assert_int_equal(report_on_stays().count, 1);
}

static void test_a_stay_on_a_lost_gpu_outlasts_the_start_of_a_job(void **state)
{
    struct process *outsider = lose_a_card_under_an_outsider();

    (void)state;
    run_pulses("elsewhere", 1, 10);
    assert_int_equal(report_on_stays().end, FOREVER);
    quit(outsider);
    run_for(2 * DRAIN_PERIOD);
    assert_true(report_on_stays().end <= rig.engine->now);
}

static void test_a_slow_driver_still_splits_shared_gpus(void **state)
{
    struct process *workers[16];
    char id[16];

    (void)state;
    start_node(16);
    for (int call = 0; call < GPU_CALLS; call++)
        cards.delays[call] = call >= GPU_COMPUTE && call <= GPU_MPS ? 500 * MSEC : 50 * MSEC;
    for (int i = 0; i < 16; i++) {
        snprintf(id, sizeof(id), "idler%d", i);
        begin(id, CARD(i));
        snprintf(id, sizeof(id), "job%d", i);
        work(workers[i] = begin(id, CARD(i)), CARD(i), 80, GIB);
        run_for(50 * MSEC);
    }
    run_for(40 * SECOND);
    memset(cards.delays, 0, sizeof(cards.delays));
    for (int i = 0; i < 16; i++) {
        snprintf(id, sizeof(id), "job%d", i);

        struct usage usage = finish(id, workers[i]).usage;
        assert_true(usage.covered * 100 >= usage.allocated * 99);
        assert_near(usage.busy, workers[i]->busy, SECOND);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scenario(test_rings_of_any_size_and_clock),
        scenario(test_the_rings_own_clock_steps),
        scenario(test_a_short_outage_loses_nothing),
        scenario(test_work_of_a_process_that_has_left_is_not_its_neighbours),
        scenario(test_a_stay_on_a_lost_gpu_ends_with_its_process),
        scenario(test_a_stay_on_a_lost_gpu_outlasts_the_start_of_a_job),
        scenario(test_a_slow_driver_still_splits_shared_gpus),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
