/* Findings on made-up traces. Each test runs at several lengths and on several cards. */
#include "core/findings.h"
#include "life.h"
#include "util/units.h"

#define GIB (INT64_C(1) << 30)

/* Watts. The idle and hung draws are from public reports, or near them. */
static const struct card {
    const char *name;
    int limit, idle, hung, working;
} cards[] = {
    {"V100", 300, 55, 76, 250},   {"A40", 300, 110, 118, 280},     {"T4", 70, 27, 31, 66},
    {"H100", 700, 130, 152, 600}, {"RTX A4000", 140, 38, 45, 130},
};
static const usec_t lengths[] = {HOUR, 7 * HOUR + 70 * SECOND, 2 * DAY, 5 * DAY + 11 * MINUTE};

static const struct card *card;
static usec_t length;
static struct findings list;

static struct life start(int gpus, int cpus)
{
    struct life life = begin(gpus, cpus);

    ARRAY_FOREACH(device, &life.ledger->devices) {
        TEXT_COPY((*device)->name, card->name);
        (*device)->power_limit = 1000 * (int64_t)card->limit;
        (*device)->memory_total = 80 * GIB;
    }
    return life;
}

static void run(struct life *life, usec_t time, int percent, double cores)
{
    live(life, time, percent, percent, cores,
         card->idle + (card->working - card->idle) * percent / 100);
}

/* `kinds` are all its findings, in order. */
static void check(struct life *life, const char *verdict, const char *kinds)
{
    char found[256] = "";

    verdict_judge(life->ledger, life->job);
    assert_true(findings_load(life->job, &list));
    for (int i = 0; i < list.count; i++)
        text_append(found, sizeof(found), "%s%s", i ? " " : "", finding_name(list.at[i].kind));
    if (!text_equal(found, kinds) || !text_equal(verdict_name(life->job->verdict), verdict))
        fail_msg("%s on %s: %s with \"%s\", not %s with \"%s\": %s", duration_format(length).text,
                 card->name, verdict_name(life->job->verdict), found, verdict, kinds,
                 life->job->advice);
    if (list.count > 0)
        assert_string_equal(list.at[0].text, life->job->advice);
}

static void finish(struct life *life, const char *verdict, const char *kinds)
{
    ledger_end_job(life->ledger, life->job, life->now);
    check(life, verdict, kinds);
    ledger_destroy(life->ledger);
}

static void assert_cost(usec_t cost)
{
    assert_in_range(list.at[0].cost, cost - MINUTE, cost + MINUTE);
}

static void a_hang_is_seen_in_time_at_any_age(void)
{
    struct life life = start(2, 8);

    run(&life, length, 98, 2);
    live(&life, 9 * MINUTE, 100, 100, 2, card->hung);
    check(&life, "efficient", "");
    live(&life, MINUTE, 100, 100, 2, card->hung);
    check(&life, "stalled", "hang");
    live(&life, 20 * MINUTE, 100, 100, 2, card->hung);
    run(&life, 20 * SECOND, 0, 0);
    finish(&life, "stalled", "hang");
    assert_cost(2 * 30 * MINUTE);
    assert_contains(list.at[0].text, "W while it worked");
}

static void a_hang_before_any_work_is_told_by_the_idle_draw(void)
{
    struct life life = start(1, 8);

    run(&life, 2 * MINUTE, 0, 1);
    live(&life, length, 100, 100, 1, card->hung);
    finish(&life, "stalled", "hang");
}

static void a_hang_that_ended_is_remembered(void)
{
    struct life life = start(1, 8);

    run(&life, length, 98, 2);
    live(&life, 3 * HOUR, 100, 100, 2, card->hung);
    run(&life, HOUR, 98, 2);
    finish(&life, "efficient", "hang");
    assert_cost(3 * HOUR);
}

static void a_late_start_is_found_despite_a_blip(void)
{
    struct life life = start(1, 8);

    run(&life, 20 * SECOND, 70, 2);
    run(&life, 3 * HOUR, 0, 2);
    run(&life, length, 90, 2);
    finish(&life, length < 6 * HOUR ? "low_use" : "efficient", "idle_start");
    assert_cost(3 * HOUR);
    assert_contains(list.at[0].text, "first 3h00m, while it used 2.0 CPU cores");
}

static void an_idle_end_has_the_time_at_which_work_ended(void)
{
    for (int percent = 0; percent <= 4; percent += 4) {
        struct life life = start(1, 8);
        usec_t worked = clock_floor(length / 10 * 6, 10 * SECOND);

        run(&life, worked, 95, 4);
        run(&life, length - worked, percent, 1);
        finish(&life, "low_use", "idle_end");
        assert_cost((length - worked) / 100 * (100 - percent));
        assert_contains(list.at[0].text, time_format_local(T0 + worked).text);
    }
}

static void a_running_job_is_told_of_the_present(void)
{
    struct life life = start(1, 8);

    run(&life, length, 95, 2);
    run(&life, 80 * SECOND, 0, 0);
    check(&life, "efficient", "idle_end");
    assert_contains(life.job->advice, "has been idle for the last 1m20s");
    run(&life, 30 * SECOND, 95, 2);
    finish(&life, "efficient", "");

    life = start(1, 8);
    run(&life, length, 30, 1);
    run(&life, 2 * MINUTE, 0, 0);
    expect(&life, "low_use", "It has been idle for the last 2m00s. ");
    finish(&life, "low_use", "cpu_bound");
}

static void bursts_are_not_told_to_chain(void)
{
    static const struct {
        usec_t on, off;
        int percent, between;
        double cores;
    } rhythms[] = {
        {5 * MINUTE, 15 * MINUTE, 90, 1, 1},  /* a steady 1% between */
        {2 * SECOND, 3 * MINUTE, 80, 0, 0.2}, /* a server */
        {SECOND, 5 * MINUTE, 30, 0, 0},       /* with lighter requests */
        {20 * SECOND, 12 * MINUTE, 70, 0, 1}, /* with rare ones */
        {MINUTE, 20 * MINUTE, 70, 0, 1},      /* too brief to be stages */
        {3 * MINUTE, 4 * MINUTE, 99, 0, 4},   /* rounds */
    };

    for (size_t i = 0; i < COUNT_OF(rhythms); i++) {
        struct life life = start(1, 8);

        while (life.now < T0 + length) {
            run(&life, rhythms[i].on, rhythms[i].percent, rhythms[i].cores);
            run(&life, rhythms[i].off, rhythms[i].between, rhythms[i].cores);
        }
        finish(&life, "low_use", "bursts");
        assert_null(strstr(list.at[0].text, "chain"));
    }
}

static void one_longer_request_is_not_the_work(void)
{
    struct life life = start(1, 8);

    for (int i = 0; i < 6; i++) {
        run(&life, length / 6, 0, 1);
        run(&life, i == 2 ? MINUTE : 20 * SECOND, 70, 1);
    }
    finish(&life, "low_use", "bursts");
}

static void a_few_long_phases_are_told_to_chain(void)
{
    struct life life = start(2, 8);

    for (int i = 0; i < 3; i++) {
        run(&life, length / 4, 0, 6);
        run(&life, length / 4, 95, 2);
    }
    finish(&life, "cycling", "cpu_phases");
    assert_in_range(list.at[0].cost, length / 4 * 6 - 2 * MINUTE, length / 4 * 6 + MINUTE);
    assert_contains(list.at[0].text, "`gputally chain`, its 3 CPU phases");
}

static void add_model(struct life *life, const char *name, int64_t gib)
{
    struct device *device = ledger_add_device(life->ledger, life->now);

    TEXT_COPY(device->name, name);
    device->memory_total = gib * GIB;
}

static void tiny_kernels_are_found_by_sms_or_by_power(void)
{
    struct life life = start(1, 0);
    struct job_gpu *gpu = life.job->gpus.at;

    live(&life, length, 97, 97, 0, card->hung);
    gpu->peak_memory = 2 * GIB;
    gpu->profiled = length;
    gpu->sm_busy = length / 100 * 6;
    check(&life, "low_use", "tiny_kernels oversized_gpu");
    assert_contains(list.at[0].text, "97% busy, but on only 6% of the SMs");
    assert_contains(list.at[1].text, "No smaller GPU");

    add_model(&life, "MIG 3g.40gb", 40);
    add_model(&life, "MIG 1g.10gb", 10);
    add_model(&life, "too small", 2);
    TEXT_COPY(life.job->label.scheduler, "condor");
    check(&life, "low_use", "tiny_kernels oversized_gpu");
    assert_contains(list.at[1].text, "fits is MIG 1g.10gb, with 10.0 GiB");
    assert_contains(list.at[1].text, "`require_gpus = GlobalMemoryMb >= 49");
    life.job->label.cpus = 32;
    check(&life, "low_use", "tiny_kernels oversized_gpu oversized_cpus");
    life.job->label.cpus = 0;
    gpu->peak_memory = 60 * GIB;
    finish(&life, "low_use", "tiny_kernels");

    life = start(1, 0);
    live(&life, length, 62, 62, 3, card->limit * 16 / 100);
    finish(&life, "low_use", "tiny_kernels");
}

static void unused_gpus_come_with_the_directive(void)
{
    static const char *const cases[][2] = {
        {"slurm", "(`--gres=gpu:3`)"}, {"condor", "(`request_gpus = 3`)"}, {"generic", "of 4, or"}};
    struct life life = start(4, 8);

    live(&life, length, 95, 0, 3, card->working);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        TEXT_COPY(life.job->label.scheduler, cases[i][0]);
        expect(&life, "partly_used", cases[i][1]);
    }
    finish(&life, "partly_used", "unused_gpus");
    assert_cost(length);
}

static void a_few_seconds_of_work_are_hardly_a_use(void)
{
    struct life life = start(1, 8);

    run(&life, 20 * SECOND, 50, 1);
    run(&life, length, 0, 1);
    finish(&life, "low_use", "unused_gpus");
    assert_contains(list.at[0].text, "only 10s of GPU work");
}

static void one_nodes_part_gives_no_all_clear(void)
{
    struct life life = start(1, 8);

    life.job->label.nodes = 2;
    run(&life, length, 95, 2);
    expect_at_end(&life, "efficient", "other nodes are not seen here");
}

static void figures_do_not_contradict_the_verdict(void)
{
    struct life life = start(1, 8);

    run(&life, length / 2, 59, 1);
    run(&life, length / 2 + MINUTE, 60, 1);
    expect_at_end(&life, "low_use", "59% busy");
}

static void working_cpus_mean_what_they_do_to_policy(void)
{
    for (int hundredths = 5; hundredths <= 30; hundredths += 25) {
        struct life life = start(1, 8);

        run(&life, length, 0, hundredths / 100.0);
        assert_int_equal(life.job->cpu_idle > 0, hundredths == 5);
        expect_at_end(&life, "never_used",
                      hundredths == 5 ? "CPUs were idle" : "0.3 CPU cores busy");
    }
}

static void the_costliest_comes_first(void)
{
    struct life life = start(1, 8);

    run(&life, length / 3, 0, 1);
    run(&life, length, 30, 1);
    run(&life, length / 2, 0, 1);
    finish(&life, "low_use", "cpu_bound idle_end idle_start");
    assert_in_range(list.at[0].cost + list.at[1].cost + list.at[2].cost, length / 30 * 46 - MINUTE,
                    length / 30 * 46 + MINUTE);
}

static void gpus_that_run_out_of_work_do_not_blame_the_cpus(void)
{
    for (int again = 0; again <= 1; again++) {
        struct life life = start(4, 16);

        run(&life, length / 4, 95, 4);
        live(&life, length, 0, 95, 1, card->working);
        run(&life, again * length / 10, 95, 4);
        finish(&life, "low_use", "lagging_gpu");
        assert_cost(3 * length);
        assert_contains(list.at[0].text, "3 of its 4 GPUs had no work for ");
    }
}

static void gpus_that_take_turns_are_not_told_to_load_faster(void)
{
    struct life life = start(4, 8);

    run(&life, length, 24, 1);
    finish(&life, "low_use", "cpu_bound");
    assert_contains(list.at[0].text, "uses them in turn");
}

static void brief_bursts_do_not_count_as_pauses(void)
{
    struct life life = start(1, 8);
    usec_t rounds = length / MINUTE;

    for (int i = 0; i < rounds; i++) {
        run(&life, 20 * SECOND, 100, 3);
        run(&life, 40 * SECOND, 0, 3);
    }
    finish(&life, "low_use", "bursts");
    assert_cost(rounds * 40 * SECOND);
    assert_contains(list.at[0].text, duration_format(list.at[0].cost).text);
}

static void a_server_is_not_told_only_to_use_a_local_disk(void)
{
    struct life life = start(1, 8);

    while (life.now < T0 + length) {
        run(&life, 5 * MINUTE, 12, 0.2);
        run(&life, 2 * MINUTE, 0, 0);
    }
    finish(&life, "low_use", "waiting_on_io bursts");
    assert_contains(list.at[0].text, "If it serves requests");
}

static void a_dead_rank_is_no_laggard(void)
{
    struct life life = start(2, 8);

    run(&life, length, 98, 2);
    live(&life, length, 100, 0, 1, card->hung);
    finish(&life, "stalled", "hang");
}

static void rare_requests_on_two_gpus_are_only_bursts(void)
{
    struct life life = start(2, 8);

    while (life.now < T0 + length) {
        live(&life, 10 * SECOND, 60, life.now < T0 + length / 2 ? 60 : 0, 0, card->working);
        run(&life, 3 * MINUTE, 0, 0);
    }
    finish(&life, "low_use", "bursts");
}

static void a_gpu_that_was_only_set_up_is_unused(void)
{
    struct life life = start(4, 8);

    TEXT_COPY(life.job->label.scheduler, "slurm");
    run(&life, 20 * SECOND, 50, 1);
    live(&life, length, 0, 95, 2, card->working);
    expect(&life, "low_use", "Ask for 1 instead of 4 (`--gres=gpu:1`)");
    life.job->label.exclusive = true;
    life.job->label.gpus_asked = 1;
    finish(&life, "low_use", "unused_gpus");
    assert_cost(3 * length);
    assert_contains(list.at[0].text, "`--exclusive` gave it all 4");
}

static void gpus_that_wait_for_one_do_not_blame_the_cpus(void)
{
    struct life life = start(4, 8);

    live(&life, length, 45, 95, 4, card->working);
    finish(&life, "low_use", "lagging_gpu");
    assert_cost(3 * length / 2);
    assert_contains(list.at[0].text, "GPU 3 was 95% busy against 45% on the rest");
}

/* It loads, trains with a checkpoint and a lighter evaluation now and then, and saves. */
static void a_healthy_job_has_no_finding(void)
{
    struct life life = start(2, 8);

    life.job->gpus.at[0].peak_memory = life.job->gpus.at[1].peak_memory = 3 * GIB;
    run(&life, 4 * MINUTE, 0, 3);
    while (life.now < T0 + length) {
        run(&life, 25 * MINUTE, 100, 4);
        run(&life, 90 * SECOND, 0, 1);
        run(&life, 4 * MINUTE, 55, 4);
    }
    run(&life, 3 * MINUTE, 0, 1);
    finish(&life, "efficient", "");
}

static void on_every_card(void **state)
{
    void (*test)(void) = (void (*)(void)) * state;

    for (card = cards; card < cards + COUNT_OF(cards); card++) {
        for (size_t i = 0; i < COUNT_OF(lengths); i++) {
            length = lengths[i];
            test();
        }
    }
}

static void a_short_jobs_start_up_is_no_stage(void **state)
{
    struct life life;

    (void)state;
    card = cards;
    life = start(1, 8);
    run(&life, 170 * SECOND, 0, 1);
    run(&life, 190 * SECOND, 95, 3);
    finish(&life, "low_use", "idle_start");
    assert_contains(list.at[0].text, "probably its start-up");
}

static void each_of_three_spinning_cards_counts(void **state)
{
    static const int watts[] = {76, 65, 66};
    struct life life;

    (void)state;
    card = cards;
    life = start(3, 8);
    for (; life.now < T0 + HOUR; life.now += STEP) {
        for (int i = 0; i < 3; i++) {
            work(life.ledger, i, STEP, 100);
            ledger_add_energy(life.ledger, life.ledger->devices.at[i], life.now, life.now + STEP,
                              watts[i] * STEP / MSEC);
        }
        ledger_settle(life.ledger, life.now);
    }
    finish(&life, "stalled", "hang");
    assert_cost(3 * HOUR);
}

#define EVERYWHERE(test)                                                                           \
    {                                                                                              \
#test, on_every_card, NULL, NULL, (void *)(test)                                           \
    }

int main(void)
{
    const struct CMUnitTest tests[] = {
        EVERYWHERE(a_hang_is_seen_in_time_at_any_age),
        EVERYWHERE(a_hang_before_any_work_is_told_by_the_idle_draw),
        EVERYWHERE(a_hang_that_ended_is_remembered),
        EVERYWHERE(a_late_start_is_found_despite_a_blip),
        EVERYWHERE(an_idle_end_has_the_time_at_which_work_ended),
        EVERYWHERE(a_running_job_is_told_of_the_present),
        EVERYWHERE(bursts_are_not_told_to_chain),
        EVERYWHERE(one_longer_request_is_not_the_work),
        EVERYWHERE(a_few_long_phases_are_told_to_chain),
        EVERYWHERE(tiny_kernels_are_found_by_sms_or_by_power),
        EVERYWHERE(unused_gpus_come_with_the_directive),
        EVERYWHERE(a_few_seconds_of_work_are_hardly_a_use),
        EVERYWHERE(one_nodes_part_gives_no_all_clear),
        EVERYWHERE(figures_do_not_contradict_the_verdict),
        EVERYWHERE(working_cpus_mean_what_they_do_to_policy),
        EVERYWHERE(the_costliest_comes_first),
        EVERYWHERE(gpus_that_run_out_of_work_do_not_blame_the_cpus),
        EVERYWHERE(gpus_that_take_turns_are_not_told_to_load_faster),
        EVERYWHERE(brief_bursts_do_not_count_as_pauses),
        EVERYWHERE(a_server_is_not_told_only_to_use_a_local_disk),
        EVERYWHERE(a_dead_rank_is_no_laggard),
        EVERYWHERE(rare_requests_on_two_gpus_are_only_bursts),
        EVERYWHERE(a_gpu_that_was_only_set_up_is_unused),
        EVERYWHERE(gpus_that_wait_for_one_do_not_blame_the_cpus),
        EVERYWHERE(a_healthy_job_has_no_finding),
        cmocka_unit_test(a_short_jobs_start_up_is_no_stage),
        cmocka_unit_test(each_of_three_spinning_cards_counts),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
