/* Waste that is not plain idleness, from a made-up node's cards to a hub's rounds. Alice's job has
 * the node's GPUs, and Bob's waits for one. */
#include "engine/script.h"
#include "node/status.h"
#include "toy.h"
#include "util/field.h"

#define ROUND (5 * MINUTE)

static struct process *alice;
static gpu_statuses seen;

/* Through JSON, as a hub has it, and under the names that the toy scheduler has for things. */
static void look(void)
{
    json_t *json = status_gpus_json(engine_now(), NULL);

    gpu_statuses_free(&seen);
    assert_int_equal(gpu_statuses_read(json, &seen, NULL), 0);
    json_decref(json);
    ARRAY_FOREACH(gpu, &seen) {
        struct job_label *label = &gpu->tenants.at[0].label;

        TEXT_COPY(gpu->node, "n0");
        gpu_status_judge(gpu, &toy->config);
        TEXT_COPY(label->scheduler, "slurm");
        TEXT_COPY(label->scope, "c");
        TEXT_COPY(label->user, "alice");
    }
    toy->now = rig.engine->now + rig.engine->ledger->skew;
}

static const char *wasteful(void)
{
    look();
    return seen.at[0].tenants.at[0].wasteful;
}

static void hold_round(void)
{
    struct policy_host host = toy_host();
    struct listing listing = {0};
    struct error err;

    look();
    assert_int_equal(toy_list(NULL, &listing, NULL), 0);
    if (policy_round(&host, &seen, &listing, NULL, toy->now, &err) < 0)
        fail_msg("%s", err.text);
    listing_free(&listing);
}

/* Until the job is stopped, if that is sooner. */
static void live(usec_t length, int percent)
{
    work(alice, CARD(0), percent, GIB);
    for (; length > 0 && !toy->jobs[0].stops; length -= ROUND) {
        run_for(min64(length, ROUND));
        hold_round();
    }
}

static void blip_for(int times)
{
    while (times-- > 0) {
        work(alice, CARD(0), 100, GIB);
        run_for(10 * MSEC);
        live(25 * MINUTE, 0);
    }
}

/* What was decided about the job, oldest first, as "ACTION REASON;". */
static const char *story(void)
{
    static char text[1024];
    struct policy_books books = toy_books();
    json_t *log =
        policy_log(&books,
                   &(struct log_filter){
                       .window.until = FOREVER, .actions = "advise,warn,spare,stop", .limit = 100},
                   NULL);
    const json_t *entries = json_object_get(log, "entries");

    *text = '\0';
    for (size_t i = json_array_size(entries); i-- > 0;)
        text_append(text, sizeof(text), "%s %s;", field_text(json_array_get(entries, i), "action"),
                    field_text(json_array_get(entries, i), "reason"));
    json_decref(log);
    return text;
}

static int set_up_with(void **state, int gpus)
{
    int result = toy_set_up(state);

    toy_use_mail();
    start_node(gpus);
    alice = begin("0", CARD(gpus) - 1);
    look();
    toy->gpus = 1;
    toy_submit("alice", false);
    toy_schedule();
    toy_submit("bob", true);
    return result;
}

static int set_up(void **state)
{
    return set_up_with(state, 1);
}

static int set_up_two(void **state)
{
    return set_up_with(state, 2);
}

static int tear_down(void **state)
{
    gpu_statuses_free(&seen);
    return rig_destroy(state) | toy_tear_down(state);
}

static void a_keep_alive_is_told_of_once_and_listed_for_as_long_as_it_lasts(void **state)
{
    (void)state;
    live(HOUR, 90);
    live(HOUR, 3);
    restart_daemon();
    live(55 * MINUTE, 3);
    assert_string_equal(wasteful(), "");
    assert_string_equal(story(), "");
    live(3 * HOUR, 3);
    assert_string_equal(wasteful(), "low_use");
    assert_string_equal(story(), "advise low_use;");
    assert_contains(toy_mail(), "of its GPUs: its GPU has been busy for 3.0% of the last 2h00m");
    live(20 * SECOND, 90);
    assert_string_equal(wasteful(), "");
}

static void blips_are_told_of_and_stop_the_job_only_under_stop_below(void **state)
{
    (void)state;
    blip_for(10);
    assert_string_equal(story(), "advise low_use;");
    assert_contains(toy_mail(), "busy for under 0.1% of");
    toy_set("stop_below", "1%");
    blip_for(3);
    assert_string_equal(story(), "advise low_use;warn low_use;");
    assert_contains(toy_mail(), "(under 1% counts as idle)");
    blip_for(2);
    assert_string_equal(story(), "advise low_use;warn low_use;stop low_use;");
}

static void modest_work_and_video_are_no_waste(void **state)
{
    (void)state;
    toy_set("stop_below", "5%");
    toy_set("stop_stalled", "yes");
    live(3 * HOUR, 6);
    alice->video = 60;
    live(3 * HOUR, 1);
    assert_string_equal(wasteful(), "");
    assert_string_equal(story(), "");
}

static void warn_below_can_be_turned_off_or_set_for_a_model(void **state)
{
    (void)state;
    toy_set("warn_below", "none");
    live(150 * MINUTE, 3);
    assert_string_equal(wasteful(), "");
    assert_string_equal(story(), "");
    toy_set_in("policy model made", "warn_below", "4%");
    live(ROUND, 3);
    assert_string_equal(wasteful(), "low_use");
    assert_string_equal(story(), "advise low_use;");
}

static void work_ends_a_warning_of_low_use(void **state)
{
    (void)state;
    toy_set("stop_below", "5%");
    live(HOUR, 3);
    live(10 * MINUTE, 90);
    assert_string_equal(story(), "warn low_use;spare worked;");
    live(4 * HOUR, 3);
    assert_int_equal(toy->jobs[0].stops, 0);
    assert_int_equal(toy_count(story(), "warn low_use;"), 2);
    live(HOUR, 3);
    assert_int_equal(toy->jobs[0].stops, 1);
}

static void a_job_that_has_just_gone_back_to_work_is_not_stopped_for_its_mean(void **state)
{
    (void)state;
    toy_set("stop_below", "5%");
    toy->jobs[1].state = LISTED_BLOCKED;
    live(3 * HOUR, 3);
    toy->jobs[1].state = LISTED_WAITING;
    live(20 * SECOND, 90);
    assert_string_equal(story(), "warn low_use;spare not_needed;");
}

static void a_gap_starts_the_count_again(void **state)
{
    (void)state;
    toy_set("stop_below", "5%");
    live(110 * MINUTE, 3);
    cards.at[0].lost = true;
    live(ROUND, 3);
    assert_string_equal(wasteful(), "");
    cards.at[0].lost = false;
    live(115 * MINUTE, 3);
    assert_string_equal(story(), "warn low_use;warn low_use;");
    live(20 * MINUTE, 3);
    assert_int_equal(toy->jobs[0].stops, 1);
}

static void an_old_warning_of_idleness_does_not_do_for_low_use(void **state)
{
    (void)state;
    live(40 * MINUTE, 0);
    live(3 * HOUR, 3);
    toy_set("stop_below", "5%");
    live(HOUR, 3);
    assert_string_equal(story(), "warn idle;advise low_use;warn low_use;");
}

static void low_use_with_working_cpus_is_only_advised(void **state)
{
    (void)state;
    toy_set("stop_below", "5%");
    alice->cores = 1;
    live(5 * HOUR, 3);
    assert_string_equal(story(), "advise low_use;");
}

static void a_hang_is_told_of_and_stopped_only_under_stop_stalled(void **state)
{
    (void)state;
    alice->cores = 1;
    live(HOUR, 100);
    cards.at[0].spins = true;
    live(3 * HOUR, 100);
    assert_string_equal(wasteful(), "stalled");
    assert_string_equal(story(), "advise stalled;");
    assert_contains(toy_mail(), "seems to hang: its GPU has been fully busy at low power for 3");
    toy_set("stop_stalled", "yes");
    live(85 * MINUTE, 100);
    assert_string_equal(story(), "advise stalled;warn stalled;");

    /* It recovers for a time, and the next hang has a warning of its own. */
    cards.at[0].spins = false;
    live(ROUND, 100);
    assert_string_equal(wasteful(), "");
    cards.at[0].spins = true;
    live(115 * MINUTE, 100);
    assert_string_equal(story(), "advise stalled;warn stalled;warn stalled;");
    live(20 * MINUTE, 100);
    assert_string_equal(story(), "advise stalled;warn stalled;warn stalled;stop stalled;");
}

static void an_idle_holder_beside_a_workless_context(void **state)
{
    (void)state;
    work(spawn(NULL, BOB), CARD(0), 0, GIB);
    live(3 * HOUR, 0);
    assert_string_equal(wasteful(), "idle");
    assert_string_equal(story(), "advise low_use;");
    toy_set("stop_below", "1%");
    live(2 * HOUR, 0);
    assert_string_equal(story(), "advise low_use;warn low_use;stop low_use;");
}

static void work_beside_a_holder_may_be_its_own(void **state)
{
    (void)state;
    toy_set("stop_below", "5%");
    work(spawn(NULL, BOB), CARD(0), 50, GIB);
    live(5 * HOUR, 0);
    assert_string_equal(story(), "advise unknown;");
}

static void a_suspended_job_is_neither_idle_nor_wasteful(void **state)
{
    (void)state;
    toy->jobs[1].state = LISTED_BLOCKED;
    live(HOUR, 0);
    assert_string_equal(wasteful(), "idle");
    assert_int_equal(report_by((struct job_filter){.idle = MINUTE}).count, 1);
    alice->stopped = true;
    run_for(ROUND);
    assert_string_equal(wasteful(), "");
    assert_int_equal(report_on("0").idle_for, UNKNOWN);
    assert_int_equal(report_by((struct job_filter){.idle = MINUTE}).count, 0);
}

static void a_job_is_wasteful_only_if_none_of_its_gpus_works(void **state)
{
    struct process *rank = spawn(alice, ALICE);

    (void)state;
    toy_set("stop_below", "5%");
    toy_set("stop_stalled", "yes");
    work(rank, CARD(1), 6, GIB);
    live(3 * HOUR, 1);
    cards.at[0].spins = true;
    live(3 * HOUR, 100);
    assert_string_equal(story(), "advise partly_used;");

    /* One rank has died, and the other waits for it. */
    work(rank, CARD(1), 0, GIB);
    live(115 * MINUTE, 100);
    assert_string_equal(story(), "advise partly_used;warn stalled;");
    live(15 * MINUTE, 100);
    assert_int_equal(toy->jobs[0].stops, 1);
}

#define TEST(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_keep_alive_is_told_of_once_and_listed_for_as_long_as_it_lasts),
        TEST(blips_are_told_of_and_stop_the_job_only_under_stop_below),
        TEST(modest_work_and_video_are_no_waste),
        TEST(warn_below_can_be_turned_off_or_set_for_a_model),
        TEST(work_ends_a_warning_of_low_use),
        TEST(a_job_that_has_just_gone_back_to_work_is_not_stopped_for_its_mean),
        TEST(a_gap_starts_the_count_again),
        TEST(an_old_warning_of_idleness_does_not_do_for_low_use),
        TEST(low_use_with_working_cpus_is_only_advised),
        TEST(a_hang_is_told_of_and_stopped_only_under_stop_stalled),
        TEST(an_idle_holder_beside_a_workless_context),
        TEST(work_beside_a_holder_may_be_its_own),
        TEST(a_suspended_job_is_neither_idle_nor_wasteful),
        cmocka_unit_test_setup_teardown(a_job_is_wasteful_only_if_none_of_its_gpus_works,
                                        set_up_two, tear_down),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
