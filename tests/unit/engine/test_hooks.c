/* Jobs' beginnings and ends, where word of them comes late, twice, or never. */
#include "script.h"

static struct job_event slurm_hook(enum event_kind kind)
{
    return make_event(kind, "slurm", "7", ALICE, CARD(0));
}

static struct process *start_step(void)
{
    struct process *step = spawn(NULL, ALICE);

    step->scheduler = "slurm";
    step->cores = 1;
    TEXT_COPY(step->job, "7");
    census_find(step);
    return step;
}

static struct job *running_job(void)
{
    assert_int_equal(rig.engine->ledger->jobs.count, 1);
    assert_int_equal(rig.engine->ledger->jobs.at[0]->end, FOREVER);
    return rig.engine->ledger->jobs.at[0];
}

/* Slurm says that the job ended then. */
static void answer_that_it_is_over(usec_t wall)
{
    struct job_event answer = slurm_hook(EVENT_BEGIN);

    answer.facts.over = true;
    answer.facts.end = wall;
    events_take_answer(wake_engine(), running_job(), &answer);
    run_for(2 * SECOND);
}

/* Two runs of one id. The order is of their four hooks, and each comes twice. */
static void test_a_requeued_job_is_booked_once_for_each_run(void **state)
{
    static const char *const orders[] = {"01230123", "00112233", "01233210", "10231023",
                                         "01320132"};

    for (size_t i = 0; i < COUNT_OF(orders); i++) {
        struct job_event hooks[4];

        start_node(1);
        for (int hook = 0; hook < 4; hook++) {
            hooks[hook] = slurm_hook(hook % 2 ? EVENT_END : EVENT_BEGIN);
            hooks[hook].facts.start = hooks[hook - hook % 2].wall;
            run_for((hook + 1) * 10 * SECOND);
        }
        for (const char *hook = orders[i]; *hook; hook++)
            assert_int_equal(post(&hooks[*hook - '0'], NULL, NULL), 200);
        run_for(2 * SECOND);
        assert_int_equal(report_on("7").count, 2);
        assert_int_equal(report_on("7").usage.allocated, 30 * SECOND);
        assert_int_equal(rig.engine->ledger->devices.at[0]->total.held, 40 * SECOND);
        rig_destroy(state);
    }
}

static void test_a_repeated_epilog_is_known_after_the_clock_has_stepped_back(void **state)
{
    struct job_event hook;

    (void)state;
    start_node(1);
    for (int i = 0; i < 4; i++) {
        hook = slurm_hook(i % 2 ? EVENT_END : EVENT_BEGIN);
        assert_int_equal(post(&hook, NULL, NULL), 200);
        run_for(10 * SECOND);
        machine.wall_offset -= i == 1 ? HOUR : 0;
    }
    run_for(2 * SETTLING_WINDOW);
    assert_int_equal(rig.engine->ledger->jobs.count, 0);
    assert_int_equal(post(&hook, NULL, NULL), 200);
    assert_int_equal(report_on("7").count, 2);
}

static void test_a_spooled_prolog_is_no_sign_that_the_job_still_runs(void **state)
{
    (void)state;
    start_node(1);
    kill_daemon();
    *array_push(&rig.spool) = slurm_hook(EVENT_BEGIN);

    usec_t ended = wall_time() + MINUTE;
    run_for(HOUR);
    restart_daemon();
    answer_that_it_is_over(ended);
    assert_int_equal(report_on("7").usage.allocated, MINUTE);
}

static void test_a_late_epilog_ends_its_own_run(void **state)
{
    struct job_event hooks[3];

    (void)state;
    start_node(1);
    start_step();
    for (int i = 0; i < 3; i++) {
        hooks[i] = slurm_hook(i % 2 ? EVENT_END : EVENT_BEGIN);
        if (i != 1)
            assert_int_equal(post(&hooks[i], NULL, NULL), 200);
        run_for(20 * SECOND);
    }
    assert_int_equal(post(&hooks[1], NULL, NULL), 200);
    assert_int_equal(rig.engine->ledger->jobs.count, 2);

    struct job **runs = rig.engine->ledger->jobs.at;
    assert_int_equal(runs[0]->end - runs[0]->start, 20 * SECOND);
    assert_int_equal(runs[1]->end, FOREVER);
}

static void test_an_epilog_after_slurms_word_is_no_new_run(void **state)
{
    (void)state;
    start_node(1);

    struct job_event hook = slurm_hook(EVENT_BEGIN);
    assert_int_equal(post(&hook, NULL, NULL), 200);
    run_for(10500 * MSEC);
    hook = slurm_hook(EVENT_END);
    answer_that_it_is_over(clock_floor(hook.wall, SECOND));
    assert_int_equal(post(&hook, NULL, NULL), 200);
    assert_int_equal(post(&hook, NULL, NULL), 200);
    run_for(2 * SETTLING_WINDOW);
    assert_int_equal(rig.engine->ledger->jobs.count, 0);
    assert_int_equal(post(&hook, NULL, NULL), 200);
    assert_int_equal(report_on("7").count, 1);
}

static void test_a_prolog_spooled_before_a_reboot_is_of_the_run_that_was_seen(void **state)
{
    (void)state;
    start_node(1);

    struct job_event prolog = slurm_hook(EVENT_BEGIN);
    work(start_step(), CARD(0), 50, GIB);
    run_for(MINUTE);
    *array_push(&rig.spool) = prolog;
    reboot();
    assert_int_equal(report_on("7").count, 1);
    assert_near(report_on("7").usage.allocated, MINUTE, DRAIN_PERIOD);
}

static void test_a_daemon_that_lives_a_second_does_not_prolong_a_run(void **state)
{
    (void)state;
    start_node(1);

    struct job_event event = make_event(EVENT_BEGIN, SCHEDULER_RUN, "", ALICE, 0);
    struct process *run = spawn(NULL, ALICE);

    assert_int_equal(post(&event, run, NULL), 200);
    work(run, CARD(0), 50, GIB);
    run_for(MINUTE);
    kill_daemon();
    quit(run);
    run_for(HOUR);
    restart_daemon();
    restart_daemon();
    run_for(2 * DRAIN_PERIOD);
    assert_near(report_on("run-1").usage.allocated, MINUTE, DRAIN_PERIOD);
}

static void test_a_restart_is_no_sign_that_a_job_still_runs(void **state)
{
    (void)state;
    start_node(1);

    struct job_event prolog = slurm_hook(EVENT_BEGIN);
    usec_t ended = wall_time() + MINUTE;

    assert_int_equal(post(&prolog, NULL, NULL), 200);
    run_for(3 * MINUTE);
    restart_daemon();
    answer_that_it_is_over(ended);
    assert_int_equal(report_on("7").usage.allocated, MINUTE);
}

static void test_a_job_whose_process_was_seen_later_does_not_end_before_that(void **state)
{
    (void)state;
    start_node(1);

    struct job_event prolog = slurm_hook(EVENT_BEGIN);
    struct process *step = start_step();

    assert_int_equal(post(&prolog, NULL, NULL), 200);
    run_for(2 * MINUTE);
    quit(step);
    run_for(MINUTE);
    restart_daemon();
    answer_that_it_is_over(prolog.wall + SECOND);
    assert_near(report_on("7").usage.allocated, 2 * MINUTE, DRAIN_PERIOD);
}

static void test_a_job_that_ends_before_it_starts_in_a_damaged_ledger_stops_nothing(void **state)
{
    (void)state;
    start_node(1);
    finish("job", begin("job", CARD(0)));
    rig.engine->ledger->jobs.at[0]->end -= HOUR;
    end("job");
    assert_int_equal(report_on("job").count, 1);
}

static void test_running_jobs_block_a_users_lease_until_one_ends(void **state)
{
    struct error why;
    char id[16];

    (void)state;
    rig_create(2);
    for (int i = 0; i < 1024; i++) {
        snprintf(id, sizeof(id), "%d", i);
        *array_push(&rig.spool) = make_event(EVENT_BEGIN, SCHEDULER_BEGIN, id, ALICE, CARD(0));
    }
    restart_daemon();
    assert_int_equal(try_now(ALICE, GPUS(1), &why), 0);
    assert_contains(why.text, "are running: the limit is 1024");
    end("0");
    assert_int_equal(try_now(ALICE, GPUS(1), NULL), CARD(1));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scenario(test_a_requeued_job_is_booked_once_for_each_run),
        scenario(test_a_repeated_epilog_is_known_after_the_clock_has_stepped_back),
        scenario(test_a_spooled_prolog_is_no_sign_that_the_job_still_runs),
        scenario(test_a_late_epilog_ends_its_own_run),
        scenario(test_an_epilog_after_slurms_word_is_no_new_run),
        scenario(test_a_prolog_spooled_before_a_reboot_is_of_the_run_that_was_seen),
        scenario(test_a_daemon_that_lives_a_second_does_not_prolong_a_run),
        scenario(test_a_restart_is_no_sign_that_a_job_still_runs),
        scenario(test_a_job_whose_process_was_seen_later_does_not_end_before_that),
        scenario(test_a_job_that_ends_before_it_starts_in_a_damaged_ledger_stops_nothing),
        scenario(test_running_jobs_block_a_users_lease_until_one_ends),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
