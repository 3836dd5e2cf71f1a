/* Whole rounds under sections, exemptions and the snooze budget. */
#include "policy/rules.h"
#include "toy.h"

static void pass(usec_t time)
{
    for (; time > 0; time -= 5 * MINUTE)
        toy_round(5 * MINUTE);
}

/* Alice's idle jobs fill the cluster, and as many of Bob's wait. */
static struct toy_job *fill(void)
{
    for (int i = 0; i < 2 * toy->gpus; i++)
        toy_submit(i < toy->gpus ? "alice" : "bob", i >= toy->gpus);
    return toy->jobs;
}

static void each_job_has_its_own_times(void **state)
{
    struct toy_job *jobs = fill();

    (void)state;
    toy->h100s = 1;
    toy_set_in("policy model H100", "idle_stop", "1h");
    toy_set_in("policy partition debug", "idle_stop", "30m");
    toy_set_in("policy qos long", "idle_stop", "never");
    jobs[1].partition = jobs[2].partition = "debug";
    jobs[2].qos = "long";
    toy_round(0);
    pass(15 * MINUTE);
    assert_string_equal(toy_log("warn,stop"), "warn 1 done;");
    pass(10 * MINUTE);
    assert_string_equal(toy_log("stop"), "");
    pass(5 * MINUTE);
    assert_string_equal(toy_log("stop"), "stop 1 done;");
    pass(25 * MINUTE);
    assert_int_equal(jobs[0].stops, 0);
    pass(5 * MINUTE);
    assert_string_equal(toy_log("stop"), "stop 1 done;stop 0 done;");
    pass(5 * HOUR);
    assert_string_equal(toy_log("stop"), "stop 1 done;stop 0 done;stop 3 done;");
}

static void mail_keeps_up_with_a_short_time(void **state)
{
    struct toy_job *jobs = fill();

    (void)state;
    toy_use_mail();
    toy->no_output = true;
    toy_set("idle_warn", "1h");
    toy_set_in("policy partition debug", "idle_stop", "20m");
    toy_set_in("policy qos brief", "idle_stop", "50m");
    jobs[0].partition = "debug";
    jobs[1].qos = "brief";
    toy_round(0);
    pass(20 * MINUTE);
    assert_string_equal(toy_log("stop"), "stop 0 done;");
    pass(30 * MINUTE);
    assert_string_equal(toy_log("stop"), "stop 0 done;stop 1 done;");
}

static void a_section_can_be_all_that_stops(void **state)
{
    (void)state;
    toy_set("idle_stop", "never");
    toy_set_in("policy account course", "idle_stop", "1h");
    fill()[2].account = "course";
    toy_round(0);
    pass(3 * HOUR);
    assert_string_equal(toy_log("stop"), "stop 2 done;");
}

static void an_outage_is_seen_before_a_short_time_is_up(void **state)
{
    (void)state;
    toy->gpus = 8;
    toy_set_in("policy model A100", "idle_stop", "10m");

    struct toy_job *jobs = fill();
    toy->has_worked = true;
    toy_round(0);
    pass(25 * MINUTE);
    assert_true(jobs[0].tellings > 0);
    assert_string_equal(toy_log("brake,stop"), "brake outage done;");
}

static void exemptions_hold_as_typed(void **state)
{
    struct toy_job *jobs = fill();

    (void)state;
    toy_set("exempt_users", "carol; john smith");
    toy_set("exempt_accounts", "[course, physics lab]");
    toy_set("exempt_qos", "Long; short");
    jobs[0].user = "john smith";
    jobs[1].account = "physics lab";
    jobs[2].qos = "long";
    toy_round(0);
    pass(5 * HOUR);
    assert_string_equal(toy_log("warn,stop"), "warn 3 done;stop 3 done;");
}

static void the_helper_goes_by_what_the_scheduler_says(void **state)
{
    struct listed_job job = {.partition = "debug", .account = "", .qos = "", .kind = ""};

    (void)state;
    toy_set_in("policy partition debug", "idle_stop", "1h");
    toy_set_in("policy partition safe", "idle_stop", "never");
    toy_set_in("policy model T4", "idle_stop", "40m");
    toy_set_in("policy model H100", "idle_stop", "never");
    assert_int_equal(rules_least_notice(&toy->config, &job), 30 * MINUTE);
    job.partition = "safe";
    assert_int_equal(rules_least_notice(&toy->config, &job), FOREVER);
    job.partition = "other";
    assert_int_equal(rules_least_notice(&toy->config, &job), 10 * MINUTE);
    job.kind = "h100";
    assert_int_equal(rules_least_notice(&toy->config, &job), FOREVER);

    assert_false(rules_may_cap(&toy->config, &job));
    toy_set_in("policy partition debug", "max_gpus_per_user", "1");
    assert_false(rules_may_cap(&toy->config, &job));
    job.partition = "debug";
    assert_true(rules_may_cap(&toy->config, &job));
}

/* The refusal, or "". */
static const char *snooze(const char *id, const char *user, usec_t length)
{
    static struct error err;
    struct policy_books books = toy_books();
    const struct node_status node = {.gpus = *toy_status()}, *nodes[] = {&node};
    struct snooze request = {id, "", length, "staging", 7, user, text_equal(user, "root"), true};
    json_t *answer;
    int status =
        policy_snooze(&books, &(node_statuses){nodes, 1, 1}, &request, toy->now, &answer, &err);

    json_decref(answer);
    return status == 200 ? "" : err.text;
}

static void a_user_has_one_budget_for_all_of_their_snoozes(void **state)
{
    (void)state;
    for (int i = 0; i < 4; i++)
        toy_submit(i < 3 ? "alice" : "bob", false);
    toy_round(0);
    assert_string_equal(snooze("0", "alice", DAY), "");
    toy->jobs[0].gone = true;
    toy_round(DAY);
    assert_string_equal(snooze("1", "alice", 10 * HOUR), "");
    assert_string_equal(snooze("1", "alice", 10 * HOUR), "");
    assert_contains(snooze("2", "alice", 5 * HOUR), "you have 4h00m of that left, and more from");
    assert_string_equal(snooze("3", "bob", DAY), "");
    assert_string_equal(snooze("2", "root", 5 * HOUR), "");
    assert_string_equal(snooze("2", "alice", 4 * HOUR), "");
    toy_round(6 * DAY - MINUTE);
    assert_contains(snooze("2", "alice", HOUR), "an administrator can give more");
    toy_round(MINUTE);
    assert_string_equal(snooze("2", "alice", HOUR), "");

    toy_set("max_snooze_per_user", "none");
    toy_set_in("policy model A100", "max_snooze", "100h");
    assert_string_equal(snooze("2", "alice", 90 * HOUR), "");
    assert_contains(snooze("2", "alice", HOUR), "so 2 can have 0");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TOY_TEST(each_job_has_its_own_times),
        TOY_TEST(mail_keeps_up_with_a_short_time),
        TOY_TEST(a_section_can_be_all_that_stops),
        TOY_TEST(an_outage_is_seen_before_a_short_time_is_up),
        TOY_TEST(exemptions_hold_as_typed),
        TOY_TEST(the_helper_goes_by_what_the_scheduler_says),
        TOY_TEST(a_user_has_one_budget_for_all_of_their_snoozes),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
