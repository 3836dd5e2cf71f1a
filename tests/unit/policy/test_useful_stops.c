/* Stops that would free a GPU for nobody, or for the wrong job. */
#include "toy.h"

static struct scheduler scheduler;
static bool is_node;

static int set_up(void **state)
{
    int result = toy_set_up(state);

    scheduler = *toy_host().scheduler;
    is_node = false;
    return result;
}

/* As on a node, where each GPU is a host of its own. */
static void make_leases(const gpu_statuses *gpus, struct listing *listing)
{
    ARRAY_FOREACH(gpu, gpus) {
        snprintf(gpu->place, sizeof(gpu->place), "gpu%lld", (long long)gpu->index);
        ARRAY_FOREACH(tenant, &gpu->tenants) {
            TEXT_COPY(tenant->label.scheduler, SCHEDULER_RUN);
            tenant->evidence.leased = true;
        }
    }
    ARRAY_FOREACH(job, &listing->jobs)
        job->nodes = job->gpus;
}

static void round_after(usec_t later)
{
    struct policy_host host = {&toy->config, toy->folder, &scheduler, .is_node = is_node};
    struct listing listing = {0};

    toy->now += later;

    const gpu_statuses *gpus = toy_status();
    assert_int_equal((is_node ? toy_list : scheduler.list)(NULL, &listing, NULL), 0);
    if (is_node)
        make_leases(gpus, &listing);
    assert_int_equal(policy_round(&host, gpus, &listing, NULL, toy->now, NULL), 0);
    listing_free(&listing);
}

/* Alice's first jobs are idle and past their deadline, and Carol's work. */
static void fill(int gpus, int idle, int working)
{
    toy->gpus = gpus;
    for (int i = 0; i < idle + working; i++)
        toy_submit(i < idle ? "alice" : "carol", i >= idle);
    toy_schedule();
    round_after(0);
    round_after(30 * MINUTE);
    round_after(2 * HOUR);
}

static void fill_node(int gpus, int idle, int working)
{
    is_node = true;
    scheduler.list = NULL;
    fill(gpus, idle, working);
}

static void a_lease_makes_way_with_no_cap(void **state)
{
    (void)state;
    fill_node(1, 1, 0);
    toy_submit("alice", true);
    toy_submit("bob", true);
    round_after(MINUTE);
    toy_schedule();
    assert_int_equal(toy->jobs[2].state, LISTED_RUNNING);
    round_after(MINUTE);
    assert_string_equal(toy_log("hold,stop,release"), "hold 1 done;stop 0 done;release 1 done;");
}

static void a_request_at_its_users_limit_is_held_too(void **state)
{
    (void)state;
    fill_node(1, 1, 0);
    toy_submit("alice", true)->state = LISTED_BLOCKED;
    toy_submit("bob", true);
    round_after(MINUTE);
    assert_string_equal(toy_log("hold,stop"), "hold 1 done;stop 0 done;");
}

static void no_lease_is_stopped_for_a_request_behind_a_larger_one(void **state)
{
    (void)state;
    fill_node(2, 1, 1);
    toy_submit("dave", true)->extra_gpus = 1;
    toy_submit("bob", true);
    round_after(MINUTE);
    assert_string_equal(toy_log("stop"), "");
    toy->jobs[2].hosts = "gpu1";
    toy->jobs[2].extra_gpus = 0;
    round_after(MINUTE);
    assert_string_equal(toy_log("stop"), "stop 0 done;");
}

static void the_idle_users_own_request_keeps_no_gpu_from_the_waiter(void **state)
{
    (void)state;
    fill_node(2, 1, 0);
    toy_submit("alice", true)->extra_gpus = 1;
    toy_submit("bob", true)->extra_gpus = 1;
    round_after(MINUTE);
    assert_string_equal(toy_log("hold,stop"), "hold 1 done;stop 0 done;");
}

static void the_rest_of_a_set_is_spared_when_one_stop_fails(void **state)
{
    (void)state;
    fill(2, 2, 0);
    toy_submit("bob", true)->extra_gpus = 1;
    toy->refuses = true;
    round_after(MINUTE);
    toy->refuses = false;
    for (int i = 0; i < 5; i++)
        round_after(10 * SECOND);
    assert_string_equal(toy_log("stop"), "stop 0 failed;");
}

static int requeue(const struct config *config, const struct listed_job *job, enum policy_stop how,
                   const char *reason, struct error *err)
{
    (void)config, (void)reason, (void)err;
    assert_int_equal(how, STOP_BY_REQUEUE);
    toy_job_of(job)->state = LISTED_HELD_BY_US;
    toy_job_of(job)->marked = true;
    return 0;
}

static void a_requeued_job_is_released_when_its_waiter_has_started(void **state)
{
    (void)state;
    toy_set("stop_by", "requeue");
    scheduler.stop = requeue;
    scheduler.holds_requeued = true;
    fill(1, 1, 0);
    toy_submit("bob", true);
    round_after(MINUTE);
    round_after(MINUTE);
    toy_schedule();
    assert_int_equal(toy->jobs[1].state, LISTED_RUNNING);
    round_after(MINUTE);
    assert_int_equal(toy->jobs[0].state, LISTED_WAITING);
    assert_string_equal(toy_log("hold,stop,release"), "hold 0 done;stop 0 done;release 0 done;");
}

static int list_as_lowered(const struct config *config, struct listing *listing, struct error *err)
{
    int result = toy_list(config, listing, err);

    ARRAY_FOREACH(job, &listing->jobs) {
        job->lowered = job->state == LISTED_HELD_BY_US;
        job->state = job->lowered ? LISTED_WAITING : job->state;
    }
    return result;
}

static void a_lowered_job_that_the_journal_lacked_is_restored_when_enforcing_ends(void **state)
{
    (void)state;
    toy_set("idle_stop", "never");
    toy_set("max_gpus_per_user", "1");
    scheduler.list = list_as_lowered;
    scheduler.lowers = true;
    fill(1, 0, 1);

    struct toy_job *lowered = toy_submit("carol", true);
    lowered->state = LISTED_HELD_BY_US;
    lowered->marked = true;
    toy_submit("bob", true);
    round_after(MINUTE);
    assert_true(lowered->marked);
    toy_set("mode", "observe");
    round_after(MINUTE);
    assert_false(lowered->marked);
}

#define TEST(test) cmocka_unit_test_setup_teardown(test, set_up, toy_tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_lease_makes_way_with_no_cap),
        TEST(a_request_at_its_users_limit_is_held_too),
        TEST(no_lease_is_stopped_for_a_request_behind_a_larger_one),
        TEST(the_idle_users_own_request_keeps_no_gpu_from_the_waiter),
        TEST(the_rest_of_a_set_is_spared_when_one_stop_fails),
        TEST(a_requeued_job_is_released_when_its_waiter_has_started),
        TEST(a_lowered_job_that_the_journal_lacked_is_restored_when_enforcing_ends),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
