/* Leases: who is granted what, when, and for how long. */
#include "script.h"

static struct lessee first, second, third;

static void test_a_gpu_that_another_job_holds_is_not_leased(void **state)
{
    (void)state;
    start_node(2);
    begin("prolog", CARD(0));
    assert_int_equal(try_now(BOB, GPUS(1), NULL), CARD(1));
}

static void test_a_gpu_that_a_login_holds_idle_is_never_granted(void **state)
{
    struct order that_one = {.kind = ORDER_RUN, .gpus = 1, .ids = "0"};

    (void)state;
    start_node(2);

    struct process *notebook = spawn(NULL, ALICE);
    work(notebook, CARD(0), 0, 70 * GIB);
    assert_int_equal(try_now(BOB, GPUS(1), NULL), CARD(1));
    assert_int_equal(try_now(ALICE, that_one, NULL), 0);
    lease(&first, BOB, WAIT_FOR(2));
    run_for(5 * MINUTE);
    ARRAY_FOREACH(job, &rig.engine->ledger->jobs)
        assert_false(leases_is_in_force(*job));
    quit(notebook);
    run_for(DRAIN_PERIOD);
    assert_int_equal(cards_of(&first), CARD(0) | CARD(1));
}

static void test_a_job_keeps_its_gpu_through_its_cpu_phases(void **state)
{
    (void)state;
    start_node(1);
    lease(&first, ALICE, GPUS(1));
    lease(&second, BOB, WAIT_FOR(1));
    for (int i = 0; i < 2; i++) {
        work(first.process, CARD(0), 99, 8 * GIB);
        run_for(SECOND);
        work(first.process, 0, 0, 0);
        run_for(MINUTE);
        assert_int_equal(cards_of(&second), 0);
    }
    quit(first.process);
    run_for(SECOND);
    assert_int_equal(cards_of(&second), CARD(0));
    assert_true(lease_of(&first)->end <= lease_of(&second)->start);
    assert_true(report_on(lease_of(&first)->label.id).usage.allocated > 2 * MINUTE);
}

static void test_a_lease_does_not_survive_a_reboot(void **state)
{
    (void)state;
    start_node(2);
    lease(&first, ALICE, GPUS(1));
    lease(&second, ALICE, RESERVE(DAY));
    assert_int_equal(cards_of(&first) | cards_of(&second), CARD(0) | CARD(1));
    reboot();
    assert_int_equal(try_now(BOB, GPUS(2), NULL), CARD(0) | CARD(1));
}

static void test_a_reservation_is_not_booked_past_its_expiry(void **state)
{
    (void)state;
    start_node(1);
    lease(&first, ALICE, RESERVE(20 * SECOND));
    run_for(20 * SECOND);
    assert_int_equal(report_on("reserve-1").end, FOREVER); /* it has not yet been noticed */
    reboot();
    assert_int_equal(report_on("reserve-1").usage.allocated, 20 * SECOND);
}

static void test_a_user_at_the_limit_waits_and_holds_nobody_up(void **state)
{
    (void)state;
    start_node(4);
    rig.config.leases.max_gpus_per_user = 2;
    lease(&first, ALICE, GPUS(1));
    lease(&second, ALICE, RESERVE(HOUR));
    lease(&third, ALICE, WAIT_FOR(1));
    assert_contains(third.request.answer.why.text, "one user may lease 2");
    assert_int_equal(try_now(BOB, GPUS(2), NULL), CARD(2) | CARD(3));
    assert_int_equal(leases_queue(rig.engine)->count, 1);
    assert_string_equal(leases_queue(rig.engine)->at[0].label.user, "user1001");
    quit(first.process);
    run_for(SECOND);
    assert_int_not_equal(cards_of(&third), 0);
}

static void test_a_measuring_run_does_not_take_over_a_leased_gpu(void **state)
{
    struct job_event event;
    struct job *holder;

    (void)state;
    start_node(1);
    lease(&first, ALICE, GPUS(1));

    struct process *run = spawn(NULL, ALICE);
    event = make_event(EVENT_BEGIN, SCHEDULER_RUN, "", ALICE, 0);
    assert_int_equal(post(&event, run, NULL), 200);
    work(run, CARD(0), 90, GIB);
    run_for(20 * SECOND);
    assert_int_equal(jobs_holding(rig.engine, &rig.engine->gpus.at[0], &holder), 1);
    assert_ptr_equal(holder, lease_of(&first));
    event = make_event(EVENT_END, SCHEDULER_RUN, "run-2", ALICE, 0);
    assert_int_equal(post(&event, run, NULL), 200);
    quit(run);
    run_for(2 * SECOND);

    struct report report = report_on("run-2");
    assert_true(report.final);
    assert_int_equal(report.usage.allocated, 0);
    assert_near(report.usage.unheld_busy, run->busy, SECOND);
    assert_int_equal(report.verdict, VERDICT_UNKNOWN);
}

static void test_a_slow_driver_does_not_keep_empty_gpus_from_a_lease(void **state)
{
    static const int cases[][2] = {{2, 1}, {16, 1}, {4, 4}};

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        start_node(cases[i][0]);
        for (int call = 0; call < GPU_CALLS; call++)
            cards.delays[call] = 400 * MSEC;
        assert_int_equal(__builtin_popcount(try_now(ALICE, GPUS(cases[i][1]), NULL)), cases[i][1]);
        rig_destroy(state);
    }
}

/* The loop fails a test in which it is not allowed to sleep. */
static void test_waiting_for_a_gpu_that_cannot_be_listed_lets_the_loop_sleep(void **state)
{
    (void)state;
    start_node(1);
    cards.at[0].fails[GPU_COMPUTE] = GPU_FAILED;
    lease(&first, ALICE, WAIT_FOR(1));
    run_for(MINUTE);
    assert_int_equal(cards_of(&first), 0);
    cards.at[0].fails[GPU_COMPUTE] = GPU_OK;
    run_for(DRAIN_PERIOD);
    assert_int_equal(cards_of(&first), CARD(0));
}

static void test_a_zombie_whose_turn_has_come_leaves_the_queue(void **state)
{
    struct order only_0 = {.kind = ORDER_RUN, .gpus = 1, .ids = "0", .wait = true};

    (void)state;
    start_node(2);
    begin("stays", CARD(0));
    begin("leaves", CARD(1));
    lease(&first, ALICE, only_0);
    lease(&second, BOB, WAIT_FOR(1));
    quit(second.process);
    second.process->zombie = true;
    end("leaves");
    run_for(2 * SECOND);
    assert_int_equal(leases_queue(rig.engine)->count, 1);
    assert_int_equal(try_now(BOB, GPUS(1), NULL), CARD(1));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scenario(test_a_gpu_that_another_job_holds_is_not_leased),
        scenario(test_a_gpu_that_a_login_holds_idle_is_never_granted),
        scenario(test_a_job_keeps_its_gpu_through_its_cpu_phases),
        scenario(test_a_lease_does_not_survive_a_reboot),
        scenario(test_a_reservation_is_not_booked_past_its_expiry),
        scenario(test_a_user_at_the_limit_waits_and_holds_nobody_up),
        scenario(test_a_measuring_run_does_not_take_over_a_leased_gpu),
        scenario(test_a_slow_driver_does_not_keep_empty_gpus_from_a_lease),
        scenario(test_waiting_for_a_gpu_that_cannot_be_listed_lets_the_loop_sleep),
        scenario(test_a_zombie_whose_turn_has_come_leaves_the_queue),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
