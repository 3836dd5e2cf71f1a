/* Whole rounds: the modes, the journal, crashes, messages and snoozes. */
#include <sys/wait.h>

#include "policy/journal.h"
#include "policy/snapshot.h"
#include "toy.h"

enum {
    WORKING,
    LONGEST,
    IDLE_1,
    IDLE_2,
    QUEUED_1,
    QUEUED_2,
    OWN_HOLD,
    FORGED,
    BOBS
};

/* Alice has every GPU, mostly idle and warned, and queues more. */
static void fill(void)
{
    toy_set("max_gpus_per_user", "2");
    toy_submit("alice", true);
    toy_submit("alice", false);
    toy_round(0);
    for (int i = IDLE_1; i <= FORGED; i++)
        toy_submit("alice", false);
    toy->jobs[OWN_HOLD].state = LISTED_HELD;
    toy->jobs[FORGED].state = LISTED_HELD_BY_US;
    toy->jobs[FORGED].marked = true;
    toy_round(MINUTE);
    toy_round(30 * MINUTE);
}

static int stops(void)
{
    int count = 0;

    for (int i = 0; i < toy->count; i++)
        count += toy->jobs[i].stops;
    return count;
}

static void assert_bob_was_served(void)
{
    assert_int_equal(stops(), 1);
    assert_int_equal(toy->jobs[LONGEST].stops, 1);
    assert_int_equal(toy->jobs[BOBS].state, LISTED_RUNNING);
    for (int i = QUEUED_1; i <= QUEUED_2; i++)
        assert_true(toy->jobs[i].state == LISTED_WAITING && !toy->jobs[i].marked);
    assert_int_equal(toy->jobs[OWN_HOLD].state, LISTED_HELD);
    assert_int_equal(toy->jobs[FORGED].state, LISTED_HELD_BY_US);
}

static void one_job_makes_way_for_a_second_user(void **state)
{
    (void)state;
    fill();
    toy_round(9 * HOUR);
    assert_string_equal(toy_log("warn,stop,hold"), "warn 1 done;warn 2 done;warn 3 done;");
    toy_submit("bob", true);
    toy->dies_slowly = true;
    for (int i = 0; i < 3; i++)
        toy_round(MINUTE);
    toy->dies_slowly = false;
    toy_round(MINUTE);
    assert_bob_was_served();
    assert_string_equal(toy_log("hold,stop,release"),
                        "hold 4 done;hold 5 done;stop 1 done;release 4 done;release 5 done;");
}

/* Returns whether it died. */
static bool round_in_child(usec_t later)
{
    int status;

    toy->now += later;
    toy_schedule();

    pid_t child = fork();
    if (child == 0)
        _exit(toy_try_round(NULL) < 0);
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_true(WIFEXITED(status) && WEXITSTATUS(status) != 1);
    return WEXITSTATUS(status) == DIED;
}

static void death_at_any_action_repeats_no_stop_and_strands_no_hold(void **state)
{
    int fuse = 0;

    for (bool died = true; died;) {
        assert_int_equal(toy_tear_down(state) | toy_set_up(state), 0);
        fill();
        toy_submit("bob", true);
        toy->fuse = ++fuse;
        died = round_in_child(2 * HOUR);
        for (int i = 0; i < 4; i++)
            died |= round_in_child(i ? MINUTE : SECOND);
        assert_bob_was_served();
        assert_null(strstr(toy_log("hold,stop,release"), "begun"));
    }
    assert_true(fuse > 12);
}

static void a_signal_lost_in_a_crash_is_sent_before_the_stop(void **state)
{
    (void)state;
    fill();
    toy_set("max_gpus_per_user", "none");
    toy_set("checkpoint_signal", "USR1");
    toy_submit("bob", true);
    toy->fuse = 6;
    assert_true(round_in_child(2 * HOUR));
    toy_round(10 * MINUTE);
    toy_round(5 * MINUTE);
    assert_string_equal(toy_log("signal,stop"), "signal 1 failed;signal 1 done;stop 1 done;");
    assert_int_equal(toy->jobs[LONGEST].signals, 1);
}

static void a_waiter_causes_one_signal_though_that_ends_the_job(void **state)
{
    (void)state;
    fill();
    toy_set("max_gpus_per_user", "none");
    toy_set("checkpoint_signal", "USR1");
    toy_submit("carol", true);
    toy_submit("bob", true);
    toy->jobs[BOBS].state = LISTED_BLOCKED;
    toy_round(2 * HOUR);
    /* Its GPU goes to Carol, whose dependency has just been met. */
    toy->jobs[BOBS].state = LISTED_WAITING;
    toy->jobs[LONGEST].gone = true;
    for (int i = 0; i < 3; i++)
        toy_round(10 * MINUTE);
    assert_int_equal(toy->jobs[BOBS + 1].state, LISTED_WAITING);
    assert_string_equal(toy_log("signal,stop"), "signal 1 done;");
    toy_round(2 * HOUR);
    assert_string_equal(toy_log("signal,stop"), "signal 1 done;signal 2 done;");
}

static void a_job_that_is_ending_by_itself_spares_the_others_for_a_while(void **state)
{
    (void)state;
    fill();
    toy_submit("bob", true);
    toy->dies_slowly = true;
    toy->jobs[WORKING].state = LISTED_IN_BETWEEN;
    toy_round(2 * HOUR);
    toy_round(9 * MINUTE);
    assert_int_equal(stops(), 0);
    /* It is stuck, or suspended. */
    toy_round(2 * MINUTE);
    assert_string_equal(toy_log("stop"), "stop 1 done;");
}

static void what_has_ended_on_a_dead_node_does_not_count_toward_the_cap(void **state)
{
    (void)state;
    toy_set("max_gpus_per_user", "2");
    for (int i = 0; i < 4; i++)
        toy_submit(i < 2 ? "alice" : "carol", true);
    toy_round(0);
    toy->jobs[0].stale = toy->jobs[1].stale = true;
    toy_submit("alice", true);
    toy_submit("bob", true);
    toy_round(MINUTE);
    assert_string_equal(toy_log("hold,release"), "hold 4 done;");
    toy->jobs[0].gone = toy->jobs[1].gone = true;
    toy_round(MINUTE);
    assert_string_equal(toy_log("hold,release"), "hold 4 done;release 4 done;");
}

static void a_share_leaves_out_the_nodes_that_the_scheduler_lacks(void **state)
{
    (void)state;
    toy_set("max_gpus_per_user", "50%");
    for (int i = 0; i < 4; i++)
        toy_submit(i < 2 ? "alice" : "carol", true);
    toy_round(0);
    toy->gpus = 8;
    toy_submit("alice", true)->hosts = "n0";
    toy_submit("bob", true)->hosts = "n0";
    toy->hosts = "n0,n1";
    toy_round(MINUTE);
    assert_string_equal(toy_log("hold"), "");
    toy->hosts = "n0";
    toy_round(MINUTE);
    assert_string_equal(toy_log("hold"), "hold 4 done;");
}

/* Or the GPU of a job that has just been stopped would go to its user's next. */
static void a_node_that_misses_a_pull_lifts_no_hold(void **state)
{
    (void)state;
    fill();
    toy_submit("bob", true);
    toy_round(MINUTE);
    for (int i = WORKING; i <= IDLE_2; i++)
        toy->jobs[i].stale = true;
    toy_round(2 * HOUR);
    assert_string_equal(toy_log("hold,stop,release"), "hold 4 done;hold 5 done;");
    toy->jobs[BOBS].gone = true;
    toy_round(MINUTE);
    assert_string_equal(toy_log("release"), "release 4 done;release 5 done;");
}

static void holds_last_until_the_waiter_has_its_gpu(void **state)
{
    (void)state;
    fill();
    toy_submit("bob", true)->unseen = true;
    toy_round(2 * HOUR);
    toy_round(MINUTE);
    assert_int_equal(toy->jobs[BOBS].state, LISTED_RUNNING);
    /* Its starter finds the GPU not yet free, and puts it back in the queue. */
    toy->jobs[BOBS] = (struct toy_job){"bob", .state = LISTED_BLOCKED, .requeued = true};
    toy_round(SECOND);
    toy->jobs[BOBS] = (struct toy_job){"bob", .works = true};
    toy_round(MINUTE);
    assert_bob_was_served();
}

static void holds_do_not_last_for_a_waiter_that_no_node_ever_sees(void **state)
{
    (void)state;
    fill();
    toy_submit("bob", true)->unseen = true;
    toy_round(2 * HOUR);
    toy_round(MINUTE);
    toy_round(3 * MINUTE);
    assert_string_equal(toy_log("release"), "release 4 done;release 5 done;");
}

static void a_kind_fits_by_whole_words(void **state)
{
    (void)state;
    assert_true(policy_kind_fits("", "Tesla T4") &&
                policy_kind_fits("a100", "NVIDIA A100-SXM4-80GB"));
    assert_true(policy_kind_fits("nvidia_a100_1g.10gb", "NVIDIA A100-SXM4-80GB MIG 1g.10gb"));
    assert_false(policy_kind_fits("a10", "NVIDIA A100-SXM4-80GB"));
    assert_false(policy_kind_fits("a100", "NVIDIA A100-SXM4-80GB MIG 1g.10gb"));
}

static void release_all_lifts_ours_alone(void **state)
{
    struct policy_host host = toy_host();
    struct error err;

    (void)state;
    fill();
    toy_submit("bob", true);
    toy->fuse = 2;
    assert_true(round_in_child(MINUTE));
    toy->refuses = true;
    assert_int_equal(policy_release_all(&host, false, &err), -1);
    assert_contains(err.text, "access denied");
    toy->refuses = false;
    assert_int_equal(policy_release_all(&host, false, &err), 1);
    assert_int_equal(toy->jobs[QUEUED_1].state, LISTED_WAITING);
    assert_int_equal(toy->jobs[FORGED].state, LISTED_HELD_BY_US);
    assert_int_equal(policy_release_all(&host, true, &err), 1);
    assert_int_equal(toy->jobs[OWN_HOLD].state, LISTED_HELD);
}

static void a_hold_that_an_admin_takes_over_stays(void **state)
{
    (void)state;
    fill();
    toy_submit("bob", true);
    toy_round(MINUTE);
    toy->jobs[QUEUED_1] = (struct toy_job){"alice", .state = LISTED_HELD};
    toy_set("mode", "off");
    toy_round(MINUTE);
    assert_int_equal(toy->jobs[QUEUED_1].state, LISTED_HELD);
    assert_int_equal(toy->jobs[QUEUED_2].state, LISTED_WAITING);
}

static void each_mode_does_no_more_than_it_may(void **state)
{
    (void)state;
    toy_set("mode", "observe");
    toy_use_mail();
    fill();
    toy_submit("bob", true);
    toy_round(2 * HOUR);
    toy_round(MINUTE);
    assert_string_equal(toy_log("hold,stop"), "hold 4 observed;hold 5 observed;stop 1 observed;");
    assert_int_equal(toy->jobs[LONGEST].tellings + strlen(toy_mail()), 0);

    toy_set("mode", "warn");
    toy_round(MINUTE);
    toy_round(5 * HOUR);
    assert_int_equal(toy->jobs[LONGEST].tellings, 1);
    assert_true(strstr(toy_mail(), "job 1 is idle") && !strstr(toy_mail(), "stopped"));
    assert_int_equal(toy->jobs[QUEUED_1].state, LISTED_WAITING);

    /* Warnings that named no deadline do not count. */
    toy_set("mode", "enforce");
    toy_round(MINUTE);
    toy_round(89 * MINUTE);
    assert_int_equal(stops(), 0);
    toy_round(2 * MINUTE);
    toy_round(MINUTE);
    assert_bob_was_served();
}

static void nothing_is_done_without_the_queue_or_the_journal(void **state)
{
    struct error err;

    (void)state;
    fill();
    toy_submit("bob", true);
    toy->unreadable = true;
    toy_round(2 * HOUR);
    toy_round(MINUTE);
    toy->unreadable = false;
    assert_string_equal(toy_log("brake,hold,stop"), "brake queue_unreadable done;");
    toy_write("policy.db", "this is no database, though it is long enough to be taken for one");
    assert_int_equal(toy_try_round(&err), -1);
    assert_contains(err.text, "policy.db is damaged (file is not a database)");
    assert_int_equal(journal_forget(toy->folder, &(struct orders){0}, 0, NULL), -1);
    assert_int_equal(unlink(toy_path("policy.db")) | symlink("elsewhere", toy_path("policy.db")),
                     0);
    assert_int_equal(toy_try_round(&err), -1);
    assert_contains(err.text, "is a link");
    assert_int_equal(stops() + toy->jobs[QUEUED_1].marked, 0);
}

static void doubt_about_a_job_or_a_waiter_stops_nothing(void **state)
{
    (void)state;
    fill();
    toy->jobs[LONGEST].stale = true;
    toy->jobs[IDLE_1].extra_nodes = 1;
    toy->jobs[IDLE_2].guest = true;

    struct toy_job *bobs = toy_submit("bob", true);
    toy_round(2 * HOUR);
    assert_int_equal(stops(), 0);
    assert_string_equal(toy_log("advise"), "advise 2 done;advise 3 done;");

    /* A gap has passed, so that one is warned anew. The other is whole again. */
    toy->jobs[LONGEST].stale = false;
    toy->jobs[LONGEST].idle_from = toy->now;
    toy->jobs[IDLE_2].guest = false;
    bobs->kind = "a10";
    toy_round(HOUR);
    assert_int_equal(toy->jobs[LONGEST].tellings, 2);
    bobs->kind = "a100";
    bobs->hosts = "n[1-9]";
    toy_round(MINUTE);
    assert_int_equal(stops(), 0);
    bobs->hosts = "N[0-9]";
    toy_round(MINUTE);
    assert_string_equal(toy_log("stop"), "stop 3 done;");
}

static void a_job_with_a_process_from_outside_is_not_stopped(void **state)
{
    (void)state;
    fill();
    toy->jobs[LONGEST].outside = toy->jobs[IDLE_1].outside = toy->jobs[IDLE_2].outside = true;
    toy_submit("bob", true);
    toy_round(2 * HOUR);
    toy_round(2 * HOUR);
    assert_int_equal(stops(), 0);
    toy->jobs[IDLE_1].outside = false;
    toy_round(MINUTE);
    toy_round(2 * HOUR);
    assert_int_equal(stops(), 1);
}

static void an_action_that_fails_is_logged_and_not_hammered(void **state)
{
    (void)state;
    fill();
    toy_submit("bob", true);
    toy->refuses = true;
    toy_round(2 * HOUR);
    toy_round(SECOND);
    for (int i = 0; i < 5; i++)
        toy_round(MINUTE);
    assert_string_equal(toy_log("hold,stop"), "hold 4 failed;hold 5 failed;");
    toy->jobs[QUEUED_1].gone = toy->jobs[QUEUED_2].gone = true;
    toy_round(10 * MINUTE);
    toy_round(SECOND);
    assert_string_equal(toy_log("stop"), "stop 1 failed;");
    for (int i = 0; i < 5; i++)
        toy_round(MINUTE);
    assert_int_equal(toy->jobs[LONGEST].stops, 1);
}

static void a_requeued_job_is_a_new_run(void **state)
{
    (void)state;
    fill();
    toy_submit("bob", true);
    toy->now += 2 * HOUR;
    toy->jobs[LONGEST].start = toy->now - SECOND;
    toy->jobs[IDLE_1].works = toy->jobs[IDLE_2].works = true;
    toy_round(0);
    assert_int_equal(stops(), 0);
}

static void many_idle_jobs_make_one_message(void **state)
{
    (void)state;
    toy->gpus = 24;
    toy_use_mail();
    toy_write("deadline.txt", "{job} ends at {deadline}\n");
    for (int i = 0; i < 24; i++) {
        toy_submit("alice", false);
        toy_round(30 * SECOND);
    }
    for (int i = 0; i < 20; i++)
        toy_round(3 * MINUTE);
    assert_int_equal(toy_count(toy_mail(), "== "), 1);
    assert_contains(toy_mail(), "== alice jobs Your use of GPUs: 24 notices\n- 0 ends at 2");
    assert_int_equal(toy_count(toy_mail(), " ends at "), 24);
}

static void a_warning_that_reached_nobody_stops_nothing(void **state)
{
    (void)state;
    toy->mute = true;
    toy_use_mail();
    toy_write("down", "");
    fill();
    toy_submit("bob", true);
    for (int i = 0; i < 4; i++)
        toy_round(HOUR);
    assert_contains(toy_log("message"), "message jobs failed;");
    assert_int_equal(unlink(toy_path("down")), 0);
    toy_round(HOUR);
    toy_round(89 * MINUTE);
    assert_int_equal(stops(), 0);
    toy_round(2 * MINUTE);
    assert_int_equal(stops(), 1);
}

static void with_no_way_to_reach_its_owner_a_job_is_spared(void **state)
{
    (void)state;
    toy->no_output = true;
    fill();
    toy->jobs[IDLE_1].works = toy->jobs[IDLE_2].works = true;
    toy_submit("bob", true);
    for (int i = 0; i < 4; i++)
        toy_round(HOUR);
    assert_string_equal(toy_log("warn,spare,stop"),
                        "warn 1 failed;warn 2 failed;warn 3 failed;spare 1 done;");

    /* Once there is a way, its owner gets the whole notice. */
    toy_use_mail();
    toy_round(MINUTE);
    toy_round(89 * MINUTE);
    assert_contains(toy_mail(), "job 1 is idle");
    assert_int_equal(stops(), 0);
    toy_round(2 * MINUTE);
    assert_int_equal(stops(), 1);
}

static int snooze(const char *user, usec_t length, struct error *err)
{
    struct policy_books books = toy_books();
    const struct node_status node = {.gpus = *toy_status()}, *nodes[] = {&node};
    json_t *answer;
    int result =
        policy_snooze(&books, &(node_statuses){nodes, 1, 1},
                      &(struct snooze){"1", "", length, "ask alice why", 7, user, false, true},
                      toy->now, &answer, err);

    json_decref(answer);
    return result;
}

static void a_snooze_is_the_owners_and_is_bounded(void **state)
{
    struct error err;

    (void)state;
    fill();
    toy->jobs[IDLE_1].works = toy->jobs[IDLE_2].works = true;
    toy_submit("bob", true);
    assert_int_equal(snooze("bob", HOUR, &err), 403);
    assert_int_equal(snooze("alice", 20 * HOUR, &err), 200);
    assert_int_equal(snooze("alice", 5 * HOUR, &err), 400);
    assert_contains(err.text, "can have 4h00m more");
    assert_int_equal(snooze("alice", 4 * HOUR, &err), 200);
    toy_round(24 * HOUR - MINUTE);
    assert_int_equal(stops(), 0);
    toy_round(MINUTE);
    assert_int_equal(stops(), 1);
}

static int64_t forget(const char *user, usec_t before)
{
    struct orders orders = {0};
    struct forgetting order;

    assert_int_equal(forgetting_make(&order, user, before, NULL), 0);
    assert_int_equal(orders_add(&orders, &order, NULL), 1);

    int64_t count = journal_forget(toy->folder, &orders, 0, NULL);
    orders_free(&orders);
    return count;
}

static void forgetting_leaves_no_trace_in_the_file(void **state)
{
    size_t size;

    (void)state;
    fill();
    assert_int_equal(snooze("alice", MINUTE, NULL), 200);
    toy_submit("bob", true);
    toy_round(2 * HOUR);

    /* She is named only in a digest that waits to be sent. */
    struct store *journal = journal_open(toy->folder, true, NULL);
    DB_RUN(journal, "INSERT INTO outbox VALUES (NULL, ?, '', 'digest', 0, ?)", "it", toy->now,
           "USER IDLE\ncarol 12\ncaroline 3\n");
    store_close(journal);
    /* This order is from before alice came back. */
    assert_int_equal(forget("alice", toy->now - DAY), 0);
    assert_true(forget("alice", toy->now) > 0 && forget("bob", toy->now) > 0);
    assert_int_equal(forget("carol", toy->now), 1);
    assert_int_equal(forget("bob", toy->now), 0);

    char *file = file_load(toy_path("policy.db"), 1 << 24, &size, NULL);
    assert_true(file && !memmem(file, size, "alice", 5) && !memmem(file, size, "bob", 3) &&
                !memmem(file, size, "carol ", 6));
    assert_true(memmem(file, size, "forgotten-", 10) && memmem(file, size, "caroline 3", 10));
    free(file);
}

static void the_log_is_bounded_but_still_explains_a_hold(void **state)
{
    (void)state;
    toy_set("idle_stop", "never");
    toy_set("keep_log", "1d");
    fill();
    toy_submit("bob", true);
    toy_round(MINUTE);
    toy_round(2 * DAY);
    assert_contains(toy_log("warn"), "warn 1 done;");

    /* So far only the wall clock has moved. */
    struct store *journal = journal_open(toy->folder, true, NULL);
    DB_RUN(journal, "UPDATE uptime SET base_us = base_us + ?", "i", 2 * DAY);
    store_close(journal);
    toy_round(2 * DAY);
    assert_string_equal(toy_log("warn,hold"), "hold 4 done;hold 5 done;");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TOY_TEST(one_job_makes_way_for_a_second_user),
        TOY_TEST(death_at_any_action_repeats_no_stop_and_strands_no_hold),
        TOY_TEST(a_signal_lost_in_a_crash_is_sent_before_the_stop),
        TOY_TEST(a_waiter_causes_one_signal_though_that_ends_the_job),
        TOY_TEST(a_job_that_is_ending_by_itself_spares_the_others_for_a_while),
        TOY_TEST(what_has_ended_on_a_dead_node_does_not_count_toward_the_cap),
        TOY_TEST(holds_last_until_the_waiter_has_its_gpu),
        TOY_TEST(holds_do_not_last_for_a_waiter_that_no_node_ever_sees),
        TOY_TEST(a_share_leaves_out_the_nodes_that_the_scheduler_lacks),
        TOY_TEST(a_node_that_misses_a_pull_lifts_no_hold),
        cmocka_unit_test(a_kind_fits_by_whole_words),
        TOY_TEST(release_all_lifts_ours_alone),
        TOY_TEST(a_hold_that_an_admin_takes_over_stays),
        TOY_TEST(each_mode_does_no_more_than_it_may),
        TOY_TEST(nothing_is_done_without_the_queue_or_the_journal),
        TOY_TEST(doubt_about_a_job_or_a_waiter_stops_nothing),
        TOY_TEST(a_job_with_a_process_from_outside_is_not_stopped),
        TOY_TEST(an_action_that_fails_is_logged_and_not_hammered),
        TOY_TEST(a_requeued_job_is_a_new_run),
        TOY_TEST(many_idle_jobs_make_one_message),
        TOY_TEST(a_warning_that_reached_nobody_stops_nothing),
        TOY_TEST(with_no_way_to_reach_its_owner_a_job_is_spared),
        TOY_TEST(a_snooze_is_the_owners_and_is_bounded),
        TOY_TEST(forgetting_leaves_no_trace_in_the_file),
        TOY_TEST(the_log_is_bounded_but_still_explains_a_hold),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
