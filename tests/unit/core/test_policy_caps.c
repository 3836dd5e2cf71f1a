/* The caps of [policy]'s sections, on a node of four A100s and one of four H100s. */
#include "core/policy.h"
#include "unit.h"
#include "util/config_sections.h"

enum {
    ALICE,
    BOB,
    USERS
};
/* The first two are places as well as reaches. */
enum {
    A100,
    H100,
    EITHER,
    REACHES
};

static struct {
    struct config config;
    struct policy_place places[2];
    struct policy_job jobs[8];
    struct policy_share shares[8];
    struct policy_waiter waiters[8];
    struct policy_input input;
    int cap; /* of the last hold */
} w;

static int set_up(void **state)
{
    static const int both[] = {A100, H100};
    static const struct policy_reach reaches[] = {{both, 1}, {both + 1, 1}, {both, 2}};

    (void)state;
    memset(&w, 0, sizeof(w));
    config_defaults(&w.config);
    w.config.policy.max_gpus_per_user.count = 6;
    w.places[A100] = w.places[H100] = (struct policy_place){.total = 4};
    w.input = (struct policy_input){.settings = &w.config.policy,
                                    .sections = &w.config.sections,
                                    .now = DAY,
                                    .users = USERS,
                                    .places = w.places,
                                    .place_count = 2,
                                    .reaches = reaches,
                                    .reach_count = REACHES,
                                    .jobs = w.jobs,
                                    .waiters = w.waiters};
    return 0;
}

/* Returns the cap's number. */
static int section(const char *title, const char *cap)
{
    assert_int_equal(
        section_set(sections_open(&w.config.sections, title, NULL), "max_gpus_per_user", cap, NULL),
        0);
    return w.config.sections.count;
}

static void alice_runs(int place, int gpus, int cap)
{
    int at = w.input.job_count++;

    w.shares[at] = (struct policy_share){.place = place, .gpus = gpus};
    w.jobs[at] = (struct policy_job){ALICE, gpus, &w.shares[at], 1, .cap = cap};
}

static struct policy_waiter *waits(int user, int reach, int cap)
{
    w.waiters[w.input.waiter_count] =
        (struct policy_waiter){user, reach, 1, 1, .holdable = true, .cap = cap};
    return &w.waiters[w.input.waiter_count++];
}

/* A bit for each waiter. */
static int held(void)
{
    struct policy_decision decision = {0};
    int set = 0;

    assert_int_equal(policy_decide(&w.input, &decision), 0);
    ARRAY_FOREACH(action, &decision.actions) {
        if (action->verb == POLICY_HOLD) {
            set |= 1 << action->job;
            w.cap = action->cap;
        }
    }
    array_free(&decision.actions);
    return set;
}

static void one_user_cannot_have_all_of_a_model(void **state)
{
    (void)state;
    alice_runs(H100, 2, 0);
    waits(ALICE, H100, 0);
    waits(ALICE, A100, 0);
    waits(ALICE, EITHER, 0);

    struct policy_waiter *bobs = waits(BOB, H100, 0);
    assert_int_equal(held(), 0);
    w.places[H100].cap = section("policy model H100", "50%");
    assert_int_equal(held(), 0x5);
    assert_int_equal(w.cap, w.places[H100].cap);
    /* She is not past the cap of the GPUs that he waits for. */
    bobs->reach = A100;
    assert_int_equal(held(), 0);
}

static void gpus_under_a_section_do_not_count_toward_the_plain_cap(void **state)
{
    (void)state;
    w.config.policy.max_gpus_per_user.count = 2;
    alice_runs(H100, 4, 0);
    for (int i = 0; i < 3; i++)
        waits(ALICE, A100, 0);
    waits(BOB, EITHER, 0);
    assert_int_equal(held(), 0x7);
    w.places[H100].cap = section("policy model H100", "none");
    assert_int_equal(held(), 0x4);
}

static void a_partition_has_its_own_cap_and_keeps_to_a_models_too(void **state)
{
    (void)state;
    w.config.policy.max_gpus_per_user.count = 0;

    int debug = section("policy partition debug", "2");
    alice_runs(H100, 1, debug);
    waits(ALICE, H100, debug);
    waits(ALICE, A100, debug);
    waits(ALICE, A100, 0);
    waits(BOB, EITHER, 0);
    assert_int_equal(held(), 0x2);
    w.places[H100].cap = section("policy model H100", "1");
    assert_int_equal(held(), 0x1);
}

static void a_share_is_of_the_schedulers_own_gpus(void **state)
{
    (void)state;
    w.config.policy.max_gpus_per_user = (struct gpu_cap){.share = 0.5};
    alice_runs(A100, 2, 0);
    waits(ALICE, A100, 0);
    waits(BOB, A100, 0);
    assert_int_equal(held(), 0);
    w.places[H100].foreign = true;
    assert_int_equal(held(), 0x1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(one_user_cannot_have_all_of_a_model, set_up),
        cmocka_unit_test_setup(gpus_under_a_section_do_not_count_toward_the_plain_cap, set_up),
        cmocka_unit_test_setup(a_partition_has_its_own_cap_and_keeps_to_a_models_too, set_up),
        cmocka_unit_test_setup(a_share_is_of_the_schedulers_own_gpus, set_up),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
