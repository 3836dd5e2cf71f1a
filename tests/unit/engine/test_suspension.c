/* Jobs that their scheduler suspends, and how jobs end. */
#include "script.h"

#include "core/findings.h"

static struct job *the_job(void)
{
    assert_int_equal(rig.engine->ledger->jobs.count, 1);
    return rig.engine->ledger->jobs.at[0];
}

static void suspend(struct process *process, bool stopped)
{
    process->stopped = stopped;
    work(process, CARD(0), stopped ? 0 : 90, 1 << 30);
}

/* As status and policy have it. */
static usec_t idle_time(void)
{
    return jobs_idle_time(rig.engine, the_job()->gpus.at);
}

static void test_suspended_time_is_neither_idle_nor_unknown(void **state)
{
    static const usec_t lengths[] = {46 * SECOND, 20 * MINUTE, 9 * HOUR};

    for (size_t i = 0; i < 2 * COUNT_OF(lengths); i++) {
        usec_t length = lengths[i / 2];
        struct findings list;

        start_node(1);

        struct process *process = begin("job", CARD(0));
        suspend(process, false);
        run_for(2 * MINUTE + (usec_t)i * SECOND);
        suspend(process, true);
        run_for(20 * SECOND);
        if (i % 2)
            restart_daemon();
        run_for(length - 20 * SECOND - (usec_t)(i % 2) * SECOND);
        assert_true(the_job()->suspended_since > 0);
        assert_int_equal(idle_time(), UNKNOWN);
        assert_int_equal(report_on("job").verdict, VERDICT_EFFICIENT);

        /* At no moment after it resumes could policy take it for idle. */
        suspend(process, false);
        for (int second = 0; second < 30; second++) {
            run_for(SECOND);
            assert_true(idle_time() < SECOND);
        }
        assert_int_equal(the_job()->suspended_since, 0);

        struct report report = finish("job", process);
        assert_int_equal(report.verdict, VERDICT_EFFICIENT);
        assert_near(report.usage.suspended, length, SECOND);
        assert_int_equal(report.usage.covered + report.usage.suspended, report.usage.allocated);
        assert_near(report.usage.busy, process->busy, 400 * MSEC);
        assert_true(findings_load(the_job(), &list));
        assert_int_equal(list.count, 1);
        assert_int_equal(list.at[0].kind, FINDING_SUSPENDED);
        rig_destroy(state);
    }
}

static void test_gang_scheduling_is_not_taken_for_bursts(void **state)
{
    struct findings list;

    (void)state;
    start_node(1);

    struct process *process = begin("job", CARD(0));
    process->cores = 1;
    for (int slice = 0; slice <= 80; slice++) {
        suspend(process, slice % 2);
        run_for(31 * SECOND);
    }

    struct report report = finish("job", process);
    assert_int_equal(report.verdict, VERDICT_EFFICIENT);
    assert_near(report.usage.suspended, 40 * 31 * SECOND, 20 * SECOND);
    assert_true(findings_load(the_job(), &list));
    assert_int_equal(list.count, 1);
}

static void test_idleness_on_either_side_is_still_the_owners(void **state)
{
    (void)state;
    start_node(2);

    struct process *process = begin("job", CARD(0) | CARD(1));
    run_for(10 * MINUTE);
    process->stopped = true;
    run_for(HOUR);
    process->stopped = false;
    run_for(MINUTE);
    assert_near(idle_time(), 11 * MINUTE, 3 * DRAIN_PERIOD);
    assert_near(rig.engine->now - the_job()->gpus.at[0].rhythm.resumed, MINUTE, 2 * DRAIN_PERIOD);

    struct report report = finish("job", process);
    assert_int_equal(report.verdict, VERDICT_NEVER_USED);
    assert_near(job_suspended_for(the_job()), HOUR, 2 * DRAIN_PERIOD);
    assert_int_equal(report.usage.suspended, 2 * job_suspended_for(the_job()));
}

static void test_a_job_can_end_while_it_is_suspended(void **state)
{
    (void)state;
    start_node(1);

    struct process *process = begin("job", CARD(0));
    suspend(process, false);
    run_for(5 * MINUTE);
    suspend(process, true);
    run_for(HOUR);

    struct report report = finish("job", process);
    assert_int_equal(report.verdict, VERDICT_EFFICIENT);
    assert_near(report.usage.suspended, HOUR, SECOND);
}

static void test_a_lease_that_its_owner_stops_is_idle(void **state)
{
    static struct lessee lessee;

    (void)state;
    start_node(1);
    lease(&lessee, ALICE, GPUS(1));
    lessee.process->stopped = true;
    run_for(10 * MINUTE);
    assert_int_equal(the_job()->suspended_since, 0);
    assert_near(idle_time(), 10 * MINUTE, 2 * DRAIN_PERIOD);
}

static void test_a_job_that_used_its_time_has_timed_out_unless_more_is_known(void **state)
{
    static const struct {
        usec_t ran, suspended;
        enum end_reason told, booked;
    } cases[] = {
        {61 * MINUTE, 0, END_UNKNOWN, END_TIMEOUT},     {61 * MINUTE, 0, END_KILLED, END_TIMEOUT},
        {61 * MINUTE, 0, END_COMPLETED, END_COMPLETED}, {59 * MINUTE, 0, END_UNKNOWN, END_UNKNOWN},
        {59 * MINUTE, HOUR, END_KILLED, END_KILLED},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        start_node(1);

        struct process *process = begin("job", CARD(0));
        the_job()->label.time_limit = HOUR;
        process->stopped = cases[i].suspended > 0;
        run_for(cases[i].suspended);
        process->stopped = false;
        run_for(cases[i].ran);

        struct job_event event = make_event(EVENT_END, SCHEDULER_BEGIN, "job", ALICE, 0);
        event.facts.label.end_reason = cases[i].told;
        assert_int_equal(post(&event, NULL, NULL), 200);
        assert_int_equal(the_job()->label.end_reason, cases[i].booked);
        rig_destroy(state);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scenario(test_suspended_time_is_neither_idle_nor_unknown),
        scenario(test_gang_scheduling_is_not_taken_for_bursts),
        scenario(test_idleness_on_either_side_is_still_the_owners),
        scenario(test_a_job_can_end_while_it_is_suspended),
        scenario(test_a_lease_that_its_owner_stops_is_idle),
        scenario(test_a_job_that_used_its_time_has_timed_out_unless_more_is_known),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
