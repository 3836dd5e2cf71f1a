/* Work on the video engines. */
#include "script.h"

static int64_t video_calls(void)
{
    return sampling_cost(rig.engine, GPU_VIDEO)->count;
}

static struct process *begin_encoding(const char *id, int kernels, int video)
{
    struct process *process = begin(id, CARD(0));

    process->video = video;
    work(process, CARD(0), kernels, GIB);
    return process;
}

/* A busy encoder draws little power, which is no hang. Its work goes on through a crash. */
static void test_an_encoding_job_is_at_work(void **state)
{
    static const int loads[][2] = {{1, 90}, {0, 100}, {12, 100}};

    for (size_t i = 0; i < COUNT_OF(loads); i++) {
        start_node(1);

        struct process *process = begin_encoding("job", loads[i][0], loads[i][1]);
        run_for(10 * MINUTE);
        restart_daemon();
        run_for(10 * MINUTE);
        assert_int_equal(report_on("job").idle_for, 0);

        struct report report = finish("job", process);
        assert_int_equal(report.verdict, VERDICT_EFFICIENT);
        assert_int_equal(report.findings, 0);
        assert_near(report.usage.busy, process->busy, SECOND);
        assert_near(report.usage.video, min64(loads[i][1], 100 - loads[i][0]) * 12 * SECOND,
                    2 * SECOND);
        assert_true(usage_idle(&report.usage) >= 0);
        assert_near(rig.engine->ledger->devices.at[0]->total.video, report.usage.video, SECOND);
        rig_destroy(state);
    }
}

static void test_idleness_begins_when_encoding_ends_and_the_next_job_has_none(void **state)
{
    (void)state;
    start_node(1);

    struct process *process = begin_encoding("first", 0, 80);
    run_for(MINUTE);
    process->video = 0;
    run_for(2 * MINUTE);
    assert_near(report_on("first").idle_for, 2 * MINUTE - DRAIN_PERIOD, DRAIN_PERIOD);
    process->video = 80;
    run_for(MINUTE + 3 * SECOND);
    quit(process);
    end("first");
    process = begin_encoding("next", 0, 0);
    run_for(MINUTE);
    assert_int_equal(finish("next", process).verdict, VERDICT_NEVER_USED);
    assert_near(report_on("first").usage.video, 0.8 * 123 * SECOND, SECOND);
}

static void test_the_driver_is_asked_only_about_a_holder_that_looks_idle(void **state)
{
    (void)state;
    start_node(2);
    run_for(5 * MINUTE);
    assert_int_equal(video_calls(), 0);

    struct process *process = begin_encoding("job", 20, 0);
    run_for(10 * SECOND);

    int64_t before = video_calls();
    run_for(5 * MINUTE);
    assert_int_equal(video_calls(), before);
    work(process, CARD(0), 0, GIB);
    run_for(MINUTE);
    assert_in_range(video_calls() - before, 9, 10);
}

static void test_sharers_each_have_their_own(void **state)
{
    (void)state;
    start_node(1);

    struct process *trains = begin_encoding("trains", 80, 0);
    struct process *encodes = begin_encoding("encodes", 0, 70);
    struct process *sleeps = begin_encoding("sleeps", 0, 0);
    run_for(5 * MINUTE);
    assert_near(report_on("sleeps").idle_for, 5 * MINUTE, 2 * DRAIN_PERIOD);

    struct report report = finish("encodes", encodes);
    assert_int_equal(report.verdict, VERDICT_EFFICIENT);
    assert_near(report.usage.video, 210 * SECOND, 6 * SECOND);
    assert_int_equal(finish("trains", trains).usage.video, 0);
    assert_int_equal(finish("sleeps", sleeps).verdict, VERDICT_NEVER_USED);
}

static void test_work_that_may_be_its_own_is_not_idleness(void **state)
{
    for (int shared = 0; shared < 2; shared++) {
        start_node(1);
        cards.at[0].no_video_rows = shared;
        cards.at[0].fails[GPU_VIDEO] = shared ? GPU_OK : GPU_FAILED;
        if (shared)
            begin_encoding("other", 0, 0);

        struct process *process = begin_encoding("job", 0, 90);
        run_for(5 * MINUTE);
        assert_true(report_on("job").idle_for < DRAIN_PERIOD);
        assert_int_equal(finish("job", process).verdict, VERDICT_UNKNOWN);
        rig_destroy(state);
    }
}

static void test_a_card_with_no_video_engines_can_be_idle(void **state)
{
    (void)state;
    start_node(1);
    cards.at[0].fails[GPU_VIDEO] = GPU_UNSUPPORTED;

    struct process *process = begin_encoding("job", 0, 0);
    run_for(5 * MINUTE);
    assert_in_range(video_calls(), 1, 6);
    assert_int_equal(finish("job", process).verdict, VERDICT_NEVER_USED);
}

static void test_a_slow_driver_leaves_no_idleness(void **state)
{
    (void)state;
    start_node(8);
    for (int call = 0; call < GPU_CALLS; call++)
        cards.delays[call] = 100 * MSEC;

    struct process *process = begin("job", 0xff);
    process->video = 90;
    work(process, 0xff, 1, GIB);
    run_for(MINUTE);
    for (int i = 0; i < 100; i++) {
        run_for(1700 * MSEC);
        commit(STORE_BOOKINGS);
        ARRAY_FOREACH(gpu, &rig.engine->ledger->jobs.at[0]->gpus)
            assert_true(gpu->rhythm.idle == 0);
    }
    assert_int_equal(report_on("job").verdict, VERDICT_EFFICIENT);
    assert_int_equal(report_on("job").findings, 0);
    ARRAY_FOREACH(gpu, &rig.engine->ledger->jobs.at[0]->gpus)
        assert_true(tally_use(phases_total(&gpu->phases)) > 0.8);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scenario(test_an_encoding_job_is_at_work),
        scenario(test_idleness_begins_when_encoding_ends_and_the_next_job_has_none),
        scenario(test_the_driver_is_asked_only_about_a_holder_that_looks_idle),
        scenario(test_sharers_each_have_their_own),
        scenario(test_work_that_may_be_its_own_is_not_idleness),
        scenario(test_a_card_with_no_video_engines_can_be_idle),
        scenario(test_a_slow_driver_leaves_no_idleness),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
