/* With no cap, a stopped user's pending jobs go behind the waiter. */
#include "toy.h"

enum {
    IDLE,
    QUEUED,
    DEPENDENT,
    BOBS,
    LATER
};

/* Alice has the one GPU, idle and past its deadline. Her next job is ahead of Bob's. */
static int set_up(void **state)
{
    int result = toy_set_up(state);

    toy->gpus = 1;
    toy_submit("alice", false);
    toy_round(0);
    toy_submit("alice", true);
    toy_submit("alice", true)->state = LISTED_BLOCKED;
    toy_round(30 * MINUTE);
    toy_round(2 * HOUR);
    toy_submit("bob", true);
    return result;
}

static void the_waiter_gets_the_gpu_and_the_holds_then_go(void **state)
{
    (void)state;
    toy_round(MINUTE);
    toy_round(MINUTE);
    assert_int_equal(toy->jobs[BOBS].state, LISTED_RUNNING);
    assert_string_equal(toy_log("hold,stop,release"),
                        "hold 1 done;hold 2 done;stop 0 done;release 1 done;release 2 done;");
}

static void a_job_submitted_while_the_stopped_one_dies_is_held_too(void **state)
{
    (void)state;
    toy->dies_slowly = true;
    toy_round(MINUTE);
    toy_submit("alice", true);
    toy_submit("carol", true);
    toy_round(MINUTE);
    assert_string_equal(toy_log("hold,release"), "hold 1 done;hold 2 done;hold 4 done;");
    toy->jobs[BOBS].gone = true;
    toy_round(MINUTE);
    assert_string_equal(toy_log("release"), "release 1 done;release 2 done;release 4 done;");
}

static void the_holds_end_though_a_third_user_took_the_gpu(void **state)
{
    (void)state;
    toy_round(MINUTE);
    toy->jobs[BOBS].kind = "a100";
    toy_submit("carol", true);
    toy_round(9 * MINUTE);
    assert_int_equal(toy->jobs[LATER].state, LISTED_RUNNING);
    assert_string_equal(toy_log("release"), "");
    toy_round(2 * MINUTE);
    assert_string_equal(toy_log("release"), "release 1 done;release 2 done;");
}

/* The queue changes after it was listed. */
static void round_with(void (*change)(void))
{
    struct policy_host host = toy_host();
    struct listing listing = {0};

    assert_int_equal(toy_list(NULL, &listing, NULL), 0);
    change();
    assert_int_equal(policy_round(&host, toy_status(), &listing, NULL, toy->now, NULL), 0);
    listing_free(&listing);
}

static void alice_submits(void)
{
    toy_submit("alice", true);
}

static void bob_cancels(void)
{
    toy->jobs[BOBS].gone = true;
}

static void the_controller_goes(void)
{
    toy->unreadable = true;
}

static void a_job_submitted_during_the_round_puts_the_stop_off(void **state)
{
    (void)state;
    round_with(alice_submits);
    assert_string_equal(toy_log("stop"), "");
    for (int i = 0; i < 7; i++)
        toy_round(MINUTE);
    assert_int_equal(toy->jobs[BOBS].state, LISTED_RUNNING);
}

static void nothing_is_stopped_for_a_waiter_that_has_just_gone(void **state)
{
    (void)state;
    round_with(bob_cancels);
    toy_round(MINUTE);
    assert_string_equal(toy_log("stop,release"), "release 1 done;release 2 done;");
}

static void nothing_is_stopped_unless_the_holds_are_seen(void **state)
{
    (void)state;
    round_with(the_controller_goes);
    assert_int_equal(toy->jobs[IDLE].stops, 0);
}

static void a_user_who_cannot_be_held_does_not_shield_the_others(void **state)
{
    (void)state;
    toy->gpus = 2;
    toy->jobs[QUEUED].state = toy->jobs[BOBS].state = LISTED_BLOCKED;
    toy_submit("carol", false);
    toy_round(0);
    toy_round(30 * MINUTE);
    toy_round(2 * HOUR);
    toy->jobs[BOBS].state = LISTED_WAITING;
    toy->refuses = true;
    toy_round(MINUTE);
    toy->refuses = false;
    toy_round(MINUTE);
    assert_int_equal(toy->jobs[IDLE].stops, 0);
    assert_int_equal(toy->jobs[LATER].stops, 1);
}

static int lower_in_vain(const struct config *config, const struct listed_job *const jobs[],
                         size_t count, const char *reason, struct error *err)
{
    (void)config, (void)jobs, (void)count, (void)reason, (void)err;
    return 0;
}

static int bobs_priority, alices_tier;

static int list_with_priorities(const struct config *config, struct listing *listing,
                                struct error *err)
{
    int result = toy_list(config, listing, err);

    ARRAY_FOREACH(job, &listing->jobs) {
        bool bobs = text_equal(job->user, "bob");

        job->priority = bobs ? bobs_priority : 1;
        job->submit = bobs ? 2 : 1;
        job->demand.tier = job->state == LISTED_BLOCKED ? alices_tier : 0;
    }
    return result;
}

static int stops_with(int priority, int tier)
{
    struct policy_host host = toy_host();
    struct scheduler lowering = *host.scheduler;
    struct listing listing = {0};

    lowering.lowers = true;
    lowering.hold = lower_in_vain;
    lowering.list = list_with_priorities;
    host.scheduler = &lowering;
    bobs_priority = priority;
    alices_tier = tier;
    toy->now += 6 * MINUTE;
    assert_int_equal(lowering.list(NULL, &listing, NULL), 0);
    assert_int_equal(policy_round(&host, toy_status(), &listing, NULL, toy->now, NULL), 0);
    listing_free(&listing);
    return toy->jobs[IDLE].stops;
}

static void lowering_counts_only_if_the_waiter_then_ranks_first(void **state)
{
    (void)state;
    assert_int_equal(stops_with(1, 0), 0);
    assert_int_equal(stops_with(2, 1), 0);
    assert_int_equal(stops_with(2, 0), 1);
}

#define TEST(test) cmocka_unit_test_setup_teardown(test, set_up, toy_tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(the_waiter_gets_the_gpu_and_the_holds_then_go),
        TEST(a_job_submitted_while_the_stopped_one_dies_is_held_too),
        TEST(the_holds_end_though_a_third_user_took_the_gpu),
        TEST(a_job_submitted_during_the_round_puts_the_stop_off),
        TEST(nothing_is_stopped_for_a_waiter_that_has_just_gone),
        TEST(nothing_is_stopped_unless_the_holds_are_seen),
        TEST(lowering_counts_only_if_the_waiter_then_ranks_first),
        TEST(a_user_who_cannot_be_held_does_not_shield_the_others),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
