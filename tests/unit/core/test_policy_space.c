/* Which idle jobs are stopped when cores, memory and the jobs ahead in the queue count too. */
#include "core/policy.h"
#include "unit.h"

#define NOW (20000 * DAY)

enum {
    ALICE,
    BOB,
    CAROL,
    USERS
};
enum {
    ANYWHERE,
    NODE_0
};

static struct {
    struct config config;
    struct policy_place places[2];
    struct policy_node nodes[2];
    struct policy_job jobs[8];
    struct policy_share shares[8];
    struct policy_waiter waiters[8];
    struct policy_bystander bystander;
    struct policy_input input;
} w;

/* Two nodes of 4 GPUs, which have nothing free, and whose first job ends in 3 hours. */
static int set_up(void **state)
{
    static const int all[] = {0, 1};
    static const struct policy_reach reaches[] = {{all, 2}, {all, 1}};

    (void)state;
    memset(&w, 0, sizeof(w));
    config_defaults(&w.config);
    for (int i = 0; i < 2; i++) {
        w.places[i] = (struct policy_place){4, .node = i};
        w.nodes[i] = (struct policy_node){{.total = {{4, 16, 16000}}}, NOW + 3 * HOUR};
    }
    w.input = (struct policy_input){&w.config.policy,
                                    NOW,
                                    USERS,
                                    w.places,
                                    2,
                                    reaches,
                                    2,
                                    w.jobs,
                                    .waiters = w.waiters,
                                    .nodes = w.nodes,
                                    .node_count = 2,
                                    .backfill = {DAY, 500},
                                    .bystanders = &w.bystander};
    return 0;
}

static void has_free(int node, int gpus, int cpus, int memory)
{
    w.places[node].free = gpus;
    w.nodes[node].supply.free = (struct resources){{gpus, cpus, memory}};
}

/* One of alice's, past its deadline. Each has been idle for less long than the one before. */
static struct policy_job *idle(int node, int gpus, int cpus, int memory)
{
    int at = w.input.job_count++;
    struct policy_spell spell = {NOW - DAY + at * MINUTE, .length = DAY - at * MINUTE};

    w.shares[at] = (struct policy_share){node, gpus, {{0, cpus, memory}}};
    w.jobs[at] =
        (struct policy_job){ALICE,
                            gpus,
                            &w.shares[at],
                            1,
                            .stoppable = true,
                            .known = true,
                            .idle = spell,
                            .idlest = spell,
                            .cpu = spell,
                            .past = {.warned_at = NOW - DAY / 2, .warned_spell = spell.since}};
    return &w.jobs[at];
}

static struct policy_waiter *waits(int user, int gpus, int cpus, int memory)
{
    struct policy_waiter *waiter = &w.waiters[w.input.waiter_count++];

    *waiter = (struct policy_waiter){
        user, ANYWHERE,         gpus,
        1,    .holdable = true, .demand = {.all = {{0, cpus, memory}}, .duration = HOUR}};
    return waiter;
}

/* A bit for each job. */
static int stopped(void)
{
    struct policy_decision decision = {0};
    int set = 0;

    assert_int_equal(policy_decide(&w.input, &decision), 0);
    ARRAY_FOREACH(action, &decision.actions)
        set |= action->verb == POLICY_STOP ? 1 << action->job : 0;
    array_free(&decision.actions);
    return set;
}

static void the_job_that_frees_enough_is_stopped(void **state)
{
    (void)state;
    has_free(0, 0, 1, 1000);
    idle(0, 1, 1, 1000);
    idle(0, 1, 2, 4000);

    int *needs = waits(BOB, 1, 2, 2000)->demand.all.of;
    assert_int_equal(stopped(), 1);
    needs[RESOURCE_CPUS] = 3;
    assert_int_equal(stopped(), 2);
    needs[RESOURCE_MEMORY] = 5001;
    assert_int_equal(stopped(), 0);
    w.waiters[0].gpus = 2;
    assert_int_equal(stopped(), 3);
    w.waiters[0].demand.unsure = true;
    assert_int_equal(stopped(), 0);
}

static void a_free_gpu_without_memory_is_no_use_and_no_cause(void **state)
{
    (void)state;
    has_free(0, 1, 8, 0);
    idle(0, 1, 1, 8000);
    waits(BOB, 1, 1, 4000);
    assert_int_equal(stopped(), 0);
    idle(1, 1, 1, 4000);
    assert_int_equal(stopped(), 2);
}

static void two_waiters_do_not_count_on_the_same_memory(void **state)
{
    (void)state;
    has_free(0, 0, 8, 3000);
    idle(0, 1, 1, 1000);
    idle(0, 1, 1, 1000);
    waits(BOB, 1, 1, 4000);
    waits(CAROL, 1, 1, 4000);
    assert_int_equal(stopped(), 1);
}

static void a_whole_node_must_be_emptied(void **state)
{
    (void)state;
    has_free(0, 2, 12, 0);
    idle(0, 1, 2, 0);
    waits(BOB, 1, 1, 0)->demand.whole = 1u << RESOURCE_GPUS | 1u << RESOURCE_CPUS;
    assert_int_equal(stopped(), 0);
    idle(0, 1, 2, 0);
    assert_int_equal(stopped(), 3);
}

static void some_nodes_take_no_job(void **state)
{
    struct supply *supply = &w.nodes[0].supply;

    (void)state;
    idle(0, 1, 1, 0);
    waits(BOB, 1, 1, 0);
    supply->reserved_from = NOW + 2 * HOUR;
    assert_int_equal(stopped(), 1);
    supply->reserved_from = NOW + HOUR;
    assert_int_equal(stopped(), 0);
    *supply = (struct supply){supply->total, .owned = true};
    assert_int_equal(stopped(), 0);
    *supply = (struct supply){supply->total, .unsure = true};
    assert_int_equal(stopped(), 0);
}

static void a_job_may_be_spread_unevenly(void **state)
{
    (void)state;
    idle(0, 1, 1, 0);
    idle(0, 1, 1, 0);
    idle(1, 1, 1, 0);
    idle(1, 1, 1, 0);

    struct policy_waiter *waiter = waits(BOB, 3, 2, 0);
    waiter->demand.step = 1;
    assert_int_equal(stopped(), 0);
    waiter->nodes = 2;
    assert_int_equal(stopped(), 7);
}

static void no_job_is_stopped_that_a_spread_would_spare(void **state)
{
    (void)state;
    has_free(1, 1, 8, 0);
    idle(0, 1, 1, 0);
    idle(0, 1, 1, 0);
    waits(BOB, 2, 2, 0);
    assert_int_equal(stopped(), 3);
    w.waiters[0].demand.step = 1;
    assert_int_equal(stopped(), 0);
}

static void a_waiter_must_not_delay_the_job_ahead(void **state)
{
    (void)state;
    idle(0, 1, 1, 0);

    struct policy_waiter *ahead = waits(CAROL, 4, 1, 0), *waiter = waits(BOB, 1, 1, 0);
    assert_int_equal(stopped(), 1);
    w.input.backfill.depth = 1;
    assert_int_equal(stopped(), 0);
    w.input.backfill.depth = 2;
    waiter->demand.duration = 3 * HOUR;
    assert_int_equal(stopped(), 0);
    w.input.backfill.window = 2 * HOUR;
    assert_int_equal(stopped(), 1);

    /* The stopped user's own job is put behind, if it can be. */
    w.input.backfill.window = DAY;
    ahead->user = ALICE;
    assert_int_equal(stopped(), 1);
    ahead->demand.tier = 1;
    assert_int_equal(stopped(), 0);
    ahead->demand.tier = 0;
    ahead->holdable = false;
    assert_int_equal(stopped(), 0);
}

static void a_gpu_that_is_kept_for_the_first_waiter_counts_for_it(void **state)
{
    (void)state;
    has_free(0, 1, 8, 0);
    idle(0, 1, 1, 0);
    waits(CAROL, 2, 1, 0);
    waits(BOB, 1, 1, 0)->demand.duration = FOREVER;
    assert_int_equal(stopped(), 1);
}

static void a_job_without_gpus_may_take_the_cores(void **state)
{
    (void)state;
    idle(0, 1, 4, 0);
    waits(BOB, 1, 1, 0);
    w.input.bystander_count = 1;
    w.bystander.job = (struct policy_waiter){.nodes = 1, .demand.all = {{0, 4}}};
    assert_int_equal(stopped(), 0);
    w.bystander.turn = 1;
    assert_int_equal(stopped(), 1);
}

static void waiters_under_a_limit_are_served_one_at_a_time(void **state)
{
    (void)state;
    idle(0, 1, 1, 0);
    idle(1, 1, 1, 0);
    waits(BOB, 1, 1, 0)->demand.rationed = true;
    waits(BOB, 1, 1, 0)->demand.rationed = true;
    assert_int_equal(stopped(), 1);
    w.jobs[0].past.leaving_until = NOW + MINUTE;
    w.waiters[0].served_at = NOW - MINUTE;
    assert_int_equal(stopped(), 0);
    w.waiters[1].demand.rationed = false;
    assert_int_equal(stopped(), 2);
}

#define TEST(test) cmocka_unit_test_setup(test, set_up)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(the_job_that_frees_enough_is_stopped),
        TEST(a_free_gpu_without_memory_is_no_use_and_no_cause),
        TEST(two_waiters_do_not_count_on_the_same_memory),
        TEST(a_whole_node_must_be_emptied),
        TEST(some_nodes_take_no_job),
        TEST(a_job_may_be_spread_unevenly),
        TEST(no_job_is_stopped_that_a_spread_would_spare),
        TEST(a_waiter_must_not_delay_the_job_ahead),
        TEST(a_gpu_that_is_kept_for_the_first_waiter_counts_for_it),
        TEST(a_job_without_gpus_may_take_the_cores),
        TEST(waiters_under_a_limit_are_served_one_at_a_time),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
