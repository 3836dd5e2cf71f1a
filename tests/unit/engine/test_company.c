/* Who else is on a GPU: its holder's own processes from outside the job, co-tenants, and the
 * desktop. */
#include "script.h"

static struct process *come(uid_t uid, int percent)
{
    struct process *process = spawn(NULL, uid);

    work(process, CARD(0), percent, GIB);
    return process;
}

static void test_the_owners_process_counts_for_the_job_and_only_once(void **state)
{
    (void)state;
    start_node(1);

    struct process *shell = begin("job", CARD(0));
    run_for(20 * SECOND);

    struct process *first = come(ALICE, 45), *second = come(ALICE, 45);
    run_for(3 * MINUTE);
    restart_daemon();
    run_for(3 * MINUTE);

    struct report report = finish("job", shell);
    assert_int_equal(report.verdict, VERDICT_EFFICIENT);
    assert_int_equal(usage_method(&report.usage), METHOD_EXCLUSIVE);
    assert_near(report.usage.busy, 0.9 * 361 * SECOND, SECOND);
    assert_in_range(report.outside, 5 * MINUTE, 362 * SECOND);
    assert_true(has_finding(report, FINDING_OUTSIDE_PROCESS));

    /* They outlive it, and are an outsider's from its end. */
    run_for(MINUTE);
    quit(first);
    quit(second);
    run_for(20 * SECOND);

    struct report stays = report_on_stays();
    assert_int_equal(stays.count, 1);
    assert_int_equal(stays.start, report.end);
    assert_near(stays.usage.busy + report.usage.busy, first->busy + second->busy, SECOND);
}

static void test_one_that_was_there_before_counts_for_each_job_in_turn(void **state)
{
    (void)state;
    start_node(1);
    come(ALICE, 80);
    for (int i = 0; i < 2; i++) {
        const char *id = i ? "second" : "first";

        run_for(MINUTE);

        struct process *shell = begin(id, CARD(0));
        run_for(2 * MINUTE);

        struct report stay = report_on_stays(), report = finish(id, shell);
        assert_int_equal(stay.end, report.start);
        assert_near(stay.usage.busy, 49 * SECOND, 2 * SECOND);
        assert_near(report.usage.busy, 96 * SECOND, SECOND);
        assert_int_equal(report.usage.shared, 0);
    }
}

static void test_word_of_the_job_comes_late(void **state)
{
    (void)state;
    start_node(1);
    come(ALICE, 80);
    run_for(MINUTE);

    struct process *shell = spawn(NULL, ALICE);
    struct job_event event = make_event(EVENT_BEGIN, SCHEDULER_BEGIN, "job", ALICE, CARD(0));
    name_process(&event, shell);
    run_for(2 * MINUTE);
    assert_int_equal(post(&event, NULL, NULL), 200);
    run_for(MINUTE);

    struct report stay = report_on_stays(), report = finish("job", shell);
    assert_int_equal(stay.end, report.start);
    assert_near(stay.usage.allocated, MINUTE, SECOND);
    assert_near(report.usage.busy, 144 * SECOND, SECOND);
}

static void test_of_two_jobs_the_one_with_no_process_takes_it(void **state)
{
    for (int order = 0; order < 2; order++) {
        start_node(1);

        struct process *early = begin(order ? "login" : "batch", CARD(0));
        struct process *late = begin(order ? "batch" : "login", CARD(0));
        work(order ? late : early, CARD(0), 30, GIB);
        run_for(10 * SECOND);

        struct process *visitor = come(ALICE, 60);
        run_for(2 * MINUTE);
        restart_daemon();
        run_for(2 * MINUTE);
        assert_near(report_on("login").usage.busy, visitor->busy, 8 * SECOND);
        assert_int_equal(report_on("batch").outside, 0);

        /* When that one ends, the other has it. */
        finish("login", order ? early : late);
        run_for(2 * MINUTE);
        assert_true(report_on("batch").outside >= MINUTE);
        assert_int_equal(report_on_stays().count, 0);
        rig_destroy(state);
    }
}

static void test_what_does_not_count_for_the_job(void **state)
{
    enum {
        ANOTHER_USER,
        ROOT,
        ANOTHER_JOB,
        LEFT_BEHIND,
        ANOTHER_GPU,
        CASES
    };

    for (int it = 0; it < CASES; it++) {
        struct job_event event;

        start_node(2);

        struct process *other = it == ANOTHER_JOB   ? begin("other", CARD(1))
                                : it == LEFT_BEHIND ? begin("other", CARD(0))
                                                    : spawn(NULL, it == ROOT           ? 0
                                                                  : it == ANOTHER_USER ? BOB
                                                                                       : ALICE);
        work(other, CARD(it == ANOTHER_GPU), 90, GIB);
        run_for(10 * SECOND);
        if (it == LEFT_BEHIND)
            end("other");
        run_for(10 * SECOND);

        struct process *shell = spawn(NULL, it == ROOT ? 0 : ALICE);
        event = make_event(EVENT_BEGIN, SCHEDULER_BEGIN, "job", shell->uid, CARD(0));
        name_process(&event, shell);
        assert_int_equal(post(&event, NULL, NULL), 200);
        run_for(2 * MINUTE);

        struct report report = report_on("job");
        assert_int_equal(report.verdict, VERDICT_NEVER_USED);
        assert_int_equal(report.outside, 0);
        rig_destroy(state);
    }
}

static void test_it_does_not_keep_a_lease_alive(void **state)
{
    struct lessee lessee;

    (void)state;
    start_node(1);
    lease(&lessee, ALICE, GPUS(1));
    come(ALICE, 90);
    run_for(MINUTE);
    assert_true(job_usage(lease_of(&lessee)).busy > 45 * SECOND);
    quit(lessee.process);
    run_for(2 * DRAIN_PERIOD);
    assert_true(lease_of(&lessee)->final);
    assert_int_equal(try_now(BOB, GPUS(1), NULL), 0);
}

static void test_only_a_co_tenant_that_works_is_blamed(void **state)
{
    for (int percent = 0; percent <= 50; percent += 50) {
        start_node(1);
        come(BOB, percent);

        struct process *process = begin("job", CARD(0));
        work(process, CARD(0), 30, GIB);
        run_for(5 * MINUTE);

        struct report report = report_on("job");
        assert_near(report.others_busy, 3 * percent * SECOND, 6 * SECOND);
        assert_int_equal(has_finding(report, FINDING_CO_TENANT), percent > 0);
        work(process, CARD(0), 0, GIB);
        run_for(20 * MINUTE);
        assert_near(report_on("job").idle_for, 20 * MINUTE, 2 * DRAIN_PERIOD);
        assert_int_equal(report_on("job").verdict, VERDICT_ABANDONED);
        rig_destroy(state);
    }
}

static void test_what_of_a_desktop_blocks_a_lease(void **state)
{
    static const struct {
        const char *name, *ignore_programs;
        uid_t uid;
        bool roots_file, draws;
        int gib;
        bool blocks;
    } cases[] = {
        {"Xorg", "", 0, true, true, 3, false},
        {"gnome-shell", "", 120, true, true, 1, false},
        {"Xwayland", "firefox", BOB, true, true, 1, false},
        {"Xorg", "none", 0, true, true, 1, true},
        {"Xorg", "", BOB, false, true, 1, true},
        {"gnome-shell", "", BOB, true, false, 1, true},
        {"gnome-shell", "", BOB, true, true, 3, true},
        {"gnome-shell", "gnome-shell", BOB, true, true, 3, false},
        {"firefox", "", BOB, true, true, 1, true},
        {"firefox", "firefox", BOB, true, true, 1, false},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct error why;

        start_node(1);
        TEXT_COPY(rig.config.node.ignore_programs, cases[i].ignore_programs);

        struct process *process = spawn(NULL, cases[i].uid);
        process->name = cases[i].name;
        process->roots_file = cases[i].roots_file;
        process->draws = cases[i].draws;
        work(process, CARD(0), 0, cases[i].gib * GIB);
        run_for(MINUTE);
        assert_int_equal(report_on_stays().count, cases[i].blocks);
        assert_int_equal(try_now(ALICE, GPUS(1), &why), cases[i].blocks ? 0 : CARD(0));
        if (cases[i].blocks)
            assert_non_null(strstr(why.text, "ignore_programs"));
        rig_destroy(state);
    }
}

static void test_a_compositor_counts_while_it_is_large(void **state)
{
    (void)state;
    start_node(1);

    struct process *shell = spawn(NULL, BOB);
    shell->name = "gnome-shell";
    shell->roots_file = shell->draws = true;
    for (int i = 0; i < 4; i++) {
        work(shell, CARD(0), 0, i % 2 ? 10 * GIB : GIB);
        run_for(MINUTE);
        assert_int_equal(try_now(ALICE, GPUS(1), NULL), i % 2 ? 0 : CARD(0));
    }
    assert_int_equal(report_on_stays().count, 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scenario(test_the_owners_process_counts_for_the_job_and_only_once),
        scenario(test_one_that_was_there_before_counts_for_each_job_in_turn),
        scenario(test_word_of_the_job_comes_late),
        scenario(test_of_two_jobs_the_one_with_no_process_takes_it),
        scenario(test_what_does_not_count_for_the_job),
        scenario(test_it_does_not_keep_a_lease_alive),
        scenario(test_only_a_co_tenant_that_works_is_blamed),
        scenario(test_what_of_a_desktop_blocks_a_lease),
        scenario(test_a_compositor_counts_while_it_is_large),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
