/* A job's series, which `judge` must read back to the job's verdict, and its zoomed timelines. */
#include <math.h>

#include "cli/judge/series.h"
#include "cluster.h"
#include "core/verdict.h"
#include "random.h"
#include "util/field.h"

#define GIB     (INT64_C(1) << 30)
#define DRAIN   (30 * SECOND)
#define HEADER  "time,node,gpu,utilization,memory_bytes,power_watts,power_limit_watts,cpu_cores"
#define GAP     PERCENT_GAP
#define STOPPED (-2) /* for a percentage: the job is suspended */

struct phase {
    int seconds, percent;
    double cores;
    int watts; /* 0 for what such work draws */
};

static const struct story {
    const char *verdict;
    struct phase phases[9];
    bool leaves_a_gpu, runs_on, needs_more_columns;
    int sms, idle_watts;
} stories[] = {
    {"unknown", .phases = {{600, 90, 2}, {1500, GAP, 2}, {200, 90, 2}}},
    {"unknown", .phases = {{900, GAP, 2}}},
    {"efficient", .phases = {{1800, 90, 2}, {310, GAP, 2}, {1800, 90, 2}}},
    {"too_short", .phases = {{25, 90, 2}}},
    {"efficient", .phases = {{35, 90, 2}}},
    {"never_used", .phases = {{4000, 0, 1}}},
    {"low_use", .phases = {{2000, 0, 1}, {3, 100, 1}, {2000, 0, 1}}},
    {"stalled", .phases = {{5000, 97, 2}, {660, 100, 2, 80}}},
    {"stalled", .phases = {{5000, 97, 2}, {900, 100, 2, 150}, {20, 0, 0}}},
    {"stalled", .phases = {{2000, 100, 1, 125}}, .idle_watts = 120, .needs_more_columns = true},
    {"efficient", .phases = {{5000, 97, 2}, {400, 100, 2, 80}}},
    {"abandoned", .phases = {{1500, 90, 2}, {1000, 0, 0}}},
    {"abandoned", .phases = {{4000, 90, 2}, {3000, 0, 1}, {2500, 0, 0}}},
    {"abandoned", .phases = {{7000, 90, 2}, {1000, 0, 0}}, .runs_on = true,
     .needs_more_columns = true},
    {"efficient", .phases = {{7000, 90, 2}, {1000, 0, 0}}},
    {"efficient", .phases = {{1000, 90, 2}}, .runs_on = true},
    {"partly_used", .phases = {{2000, 90, 2}}, .leaves_a_gpu = true},
    {"cycling",
     .phases = {{1200, 95, 0}, {700, 0, 0.3}, {1200, 95, 0}, {700, 0, 0.3}, {900, 95, 0}}},
    {"cycling", .phases = {{700, 0, 2}, {2000, 95, 2}, {900, 0, 2}, {2000, 95, 2}}},
    {"low_use", .phases = {{3000, 59, 1}}},
    {"efficient", .phases = {{3000, 61, 1}}},
    {"low_use", .phases = {{3000, 0, 1}, {1000, 95, 2}}},
    {"low_use", .phases = {{3000, 80, 1, 85}}},
    {"low_use", .phases = {{3000, 90, 2}}, .sms = 5, .needs_more_columns = true},
    {"efficient", .phases = {{3000, 90, 2}}, .sms = 70},
    {"efficient", .phases = {{600, 90, 2}, {5000, STOPPED, 0}, {600, 90, 2}},
     .needs_more_columns = true},
};

static void drain(struct node *node, struct job *job, const struct story *story,
                  const struct phase *phase, usec_t span)
{
    struct ledger *ledger = node->ledger;

    node->now += span;
    if (phase->percent == STOPPED)
        job_skip_cpu(job, node->now);
    else
        levels_note_host(ledger, job, node->now,
                         job->cpu_counter + (usec_t)(phase->cores * (double)span),
                         (1 + (int64_t)phase->cores) * GIB);
    for (int i = 0; i < DEVICES; i++) {
        struct device *device = ledger->devices.at[i];
        struct job_gpu *gpu = job_find_gpu(job, device->key);
        bool unused = !gpu || (i == 1 && story->leaves_a_gpu) || phase->percent == STOPPED;
        int percent = unused ? 0 : phase->percent;

        if (gpu) {
            ledger_note_memory(ledger, device, job, node->now - span,
                               percent > 0 ? 30 * GIB : GIB / 2);
            gpu->seen = 1;
            gpu->profiled += story->sms ? span : 0;
            gpu->sm_busy += span / 100 * story->sms;
        }
        work(ledger, i, span, percent);
        if (percent != GAP)
            ledger_add_energy(ledger, device, node->now - span, node->now,
                              (phase->watts && !unused ? phase->watts : 60 + 3 * percent) * span /
                                  MSEC);
    }
    ledger_book(ledger);
}

static void live(struct node *node, const struct story *story, const char *id, int nodes, int gpus)
{
    struct job *job = new_holder(node->ledger, id, node->now, gpus);

    TEXT_COPY(job->label.user, "alice");
    job->label.nodes = nodes;
    ARRAY_FOREACH(device, &node->ledger->devices) {
        (*device)->power_limit = 400000;
        (*device)->memory_total = 80 * GIB;
        (*device)->idle_power = 1000 * (int64_t)story->idle_watts;
        (*device)->dirty = true;
    }
    job_note_cpu(job, node->now, 0, 0);
    for (const struct phase *phase = story->phases; phase->seconds; phase++) {
        if (phase->percent == STOPPED)
            ledger_suspend(node->ledger, job, node->now);
        for (usec_t left = phase->seconds * SECOND; left > 0; left -= DRAIN) {
            drain(node, job, story, phase, min64(left, DRAIN));
            if (left / DRAIN % 20 == 0)
                ledger_settle(node->ledger, node->now);
        }
        if (phase->percent == STOPPED)
            ledger_resume(node->ledger, job, node->now);
    }
    if (story->runs_on)
        commit(node);
    else
        end_job(node, job);
}

static json_t *ask_job(struct store *store, const char *id, const char *query)
{
    char path[64];

    snprintf(path, sizeof(path), "/api/v1/jobs/%s", id);
    return ask(store, "n1", path, query);
}

static void drop_minutes(struct store *store, usec_t now)
{
    for (int more = 1; more;)
        CHECKED(more = store_prune(store, now + HOUR, 0, &err));
}

static void assert_close(double value, double wanted, double within)
{
    if (fabs(value - wanted) > within)
        fail_msg("%.15g is not within %g of %.15g", value, within, wanted);
}

static void check_series(struct store *store, const char *id, const struct story *story)
{
    json_t *job = ask_job(store, id, ""), *series = ask_job(store, id, "format=csv");
    char *text = strdup(json_string_value(series));
    struct rows rows = {.file = fmemopen(text, strlen(text), "r")};
    struct thresholds limits = default_thresholds();
    struct whole whole = {0};

    assert_string_equal(field_text(job, "part_verdict"), story->verdict);
    assert_int_equal(text_after(text, HEADER)[0], story->needs_more_columns ? ',' : '\n');
    CHECKED(rows_open(&rows, NULL, &err));
    CHECKED(series_judge(&rows, id, &limits, &whole, &err));
    if (!text_equal(verdict_name(whole.job->verdict), story->verdict))
        fail_msg("story %d is %s, not %s:\n%s", (int)(story - stories),
                 verdict_name(whole.job->verdict), story->verdict, text);

    struct usage usage = job_usage(whole.job);
    assert_int_equal(whole.job->gpus.count, json_array_size(json_object_get(job, "gpus")));
    assert_int_equal(usage.allocated, micro(job, "allocated_seconds"));
    assert_close((double)usage.busy, (double)micro(job, "busy_seconds"), 0.05 * SECOND);
    assert_close((double)whole.job->cpu, (double)micro(job, "cpu_seconds"),
                 0.001 * (double)usage.allocated);
    whole_release(&whole);
    fclose(rows.file);
    free(text);
    json_decref(series);
    json_decref(job);
}

/* Each story has its own place within an hour and a minute. */
static void tell_stories(struct cluster *cluster, int nodes, int gpus)
{
    const char *chosen = getenv("GPUTALLY_SERIES_SEED");
    uint64_t seed = (uint64_t)integer_or(chosen ? chosen : "", 0, INT32_MAX, nodes);
    char id[16];

    /* A server is slow, and only gives the rows. */
    for (size_t i = 0; i < COUNT_OF(stories); i += cluster->hub->engine->remote ? 4 : 1) {
        usec_t wait = (1 + random_below(&seed, 3600000)) * MSEC;

        snprintf(id, sizeof(id), "%zu", i);
        for (struct node *node = cluster->nodes; node < cluster->nodes + nodes; node++) {
            pass(node, wait, 0);
            live(node, &stories[i], id, nodes, stories[i].leaves_a_gpu ? DEVICES : gpus);
        }
        catch_up(cluster);
        check_series(cluster->nodes->store, id, &stories[i]);
        check_series(cluster->hub, id, &stories[i]);
        drop_minutes(cluster->nodes->store, cluster->nodes->now);
        drop_minutes(cluster->hub, cluster->nodes->now);
        check_series(cluster->nodes->store, id, &stories[i]);
        check_series(cluster->hub, id, &stories[i]);
        for (struct node *node = cluster->nodes; node < cluster->nodes + nodes; node++) {
            ARRAY_FOREACH(job, &node->ledger->jobs)
                ledger_end_job(node->ledger, *job, min64(node->now, (*job)->end));
            pass(node, HOUR, 0);
        }
    }
}

static void test_every_verdict_is_read_back_on_one_gpu(void **state)
{
    tell_stories(*state, 1, 1);
}

static void test_every_verdict_is_read_back_on_two_nodes_of_two_gpus(void **state)
{
    tell_stories(*state, 2, 2);
}

static void assert_series(struct store *store, const char *query, const char *wanted)
{
    json_t *series = ask_job(store, "7", query);

    assert_string_equal(json_string_value(series), wanted);
    json_decref(series);
}

static void test_rows_are_minutes_and_then_hours(void **state)
{
    struct node *node = ((struct cluster *)*state)->nodes;

    pass(node, HOUR - 90 * SECOND, 0);
    live(node, &(struct story){.phases = {{90, 80, 1.5}, {75, 90, 2}}}, "7", 1, 1);
    assert_series(node->store, "format=csv",
                  HEADER "\n2027-01-15T08:58:30.000Z,n1,0,,,,400,\n"
                         "2027-01-15T08:59:00.000Z,n1,0,0.8,32212254720,300,400,1.5\n"
                         "2027-01-15T09:00:00.000Z,n1,0,0.8,32212254720,300,400,1.5\n"
                         "2027-01-15T09:01:00.000Z,n1,0,0.9,32212254720,330,400,2\n"
                         "2027-01-15T09:01:15.000Z,n1,0,0.9,32212254720,330,400,2\n");
    assert_series(node->store, "format=csv&since=2027-01-15T08:59:10Z&until=2027-01-15T09:00:00Z",
                  HEADER "\n2027-01-15T08:59:00.000Z,n1,0,,,,400,\n"
                         "2027-01-15T09:00:00.000Z,n1,0,0.8,32212254720,300,400,1.5\n");
    drop_minutes(node->store, T0);
    assert_series(node->store, "format=csv",
                  HEADER "\n2027-01-15T08:58:30.000Z,n1,0,,,,400,\n"
                         "2027-01-15T09:00:00.000Z,n1,0,0.8,32212254720,300,400,1.5\n"
                         "2027-01-15T09:01:00.000Z,n1,0,0.9,32212254720,330,400,2\n"
                         "2027-01-15T09:01:15.000Z,n1,0,0.9,32212254720,330,400,2\n");
}

static json_t *zoom(struct store *store, usec_t since, usec_t until, usec_t step, size_t steps)
{
    char query[128];

    snprintf(query, sizeof(query), "since=%s&until=%s", time_format(since).text,
             time_format(until).text);

    json_t *job = ask_job(store, "7", query);
    assert_int_equal(micro(job, "timeline_step_seconds"), step);
    assert_int_equal(json_array_size(json_object_get(job, "cpu_cores_timeline")), steps);
    assert_true(field_time(job, "timeline_start") <= since);
    assert_true(field_time(job, "timeline_end") >= until);
    return job;
}

static double at(const json_t *object, const char *timeline, size_t step)
{
    const json_t *value = json_array_get(json_object_get(object, timeline), step);

    return json_is_number(value) ? json_number_value(value) : -1;
}

static void test_a_zoom_shows_minutes_of_a_long_job(void **state)
{
    static const struct story story = {
        .phases = {{20 * 3600, 90, 2}, {120, 0, 1}, {180, GAP, 1}, {20 * 3600, 90, 2}}};
    struct cluster *cluster = *state;
    usec_t dip = T0 + 20 * HOUR;

    live(&cluster->nodes[0], &story, "7", 2, 1);
    live(&cluster->nodes[1], &story, "7", 2, 1);
    catch_up(cluster);

    json_t *job = zoom(cluster->hub, dip - MINUTE, dip + 6 * MINUTE, MINUTE, 7);
    const json_t *gpu = json_array_get(json_object_get(job, "gpus"), 1);
    const double uses[] = {0.9, 0, 0, -1, -1, -1, 0.9}, cores[] = {4, 2, 2, 2, 2, 2, 4};
    for (size_t i = 0; i < COUNT_OF(uses); i++) {
        assert_close(at(gpu, "utilization_timeline", i), uses[i], 0);
        assert_close(at(job, "cpu_cores_timeline", i), cores[i], 0);
        assert_close(at(job, "host_memory_bytes_timeline", i), (1 + cores[i] / 2) * GIB, 0);
    }
    assert_close(at(gpu, "memory_bytes_timeline", 1), 0.5 * GIB, 0);
    assert_close(at(gpu, "power_watts_timeline", 0), 330, 0);
    assert_string_equal(field_text(job, "verdict"), "efficient");
    json_decref(job);

    /* Its last step has one minute of ten. */
    job = zoom(cluster->hub, dip, dip + 10 * HOUR + MINUTE, 10 * MINUTE, 61);
    assert_close(at(job, "cpu_cores_timeline", 60), 4, 0);
    json_decref(job);
    drop_minutes(cluster->hub, cluster->nodes->now);
    job = zoom(cluster->hub, dip - MINUTE, dip + 6 * MINUTE, HOUR, 2);
    assert_close(at(json_array_get(json_object_get(job, "gpus"), 0), "utilization_timeline", 1),
                 0.87, 0);
    json_decref(job);
}

static void test_rows_of_the_first_release_take_levels_from_the_timelines(void **state)
{
    struct node *node = ((struct cluster *)*state)->nodes;

    live(node, &(struct story){.phases = {{60, 80, 1.5}}}, "7", 1, 1);
    db_script(node->store, "UPDATE job_minutes SET memory_sum = 0, memory_ticks = 0, cpu_sum = 0, "
                           "cpu_ticks = 0");
    assert_series(node->store, "format=csv",
                  HEADER "\n2027-01-15T08:00:00.000Z,n1,0,,,,400,\n"
                         "2027-01-15T08:01:00.000Z,n1,0,0.8,32212254720,300,400,1.5\n");
}

static void test_a_node_with_a_wrong_clock_has_its_rows_beside_the_others(void **state)
{
    struct cluster *cluster = *state;
    static const struct story story = {"abandoned", .phases = {{1500, 90, 2}, {1000, 0, 0}}};

    cluster->nodes[1].ahead = 20 * MINUTE;
    boot_empty(&cluster->nodes[1], T0);
    catch_up(cluster);
    live(&cluster->nodes[0], &story, "7", 2, 1);
    live(&cluster->nodes[1], &story, "7", 2, 1);
    catch_up(cluster);
    check_series(cluster->hub, "7", &story);
}

static void test_a_short_job_is_zoomed_within_its_own_timeline(void **state)
{
    struct node *node = ((struct cluster *)*state)->nodes;

    live(node, &(struct story){.phases = {{60, 80, 1}, {60, 40, 2}}}, "7", 1, 1);

    json_t *job = zoom(node->store, T0 + 57 * SECOND, T0 + 63 * SECOND, 2 * SECOND, 4);
    const json_t *gpu = json_array_get(json_object_get(job, "gpus"), 0);
    assert_close(at(gpu, "utilization_timeline", 1), 0.8, 0);
    assert_close(at(gpu, "utilization_timeline", 2), 0.4, 0);
    assert_close(at(job, "host_memory_bytes_timeline", 2), 3.0 * GIB, 0);
    json_decref(job);
}

/* `wanted` has each span's kind, and its first and last minute. */
static void assert_spans(struct node *node, const struct story *story, size_t gpu,
                         const char *wanted)
{
    usec_t start = node->now;
    char found[256] = "";
    json_t *span;
    size_t i;

    live(node, story, "7", 1, DEVICES);

    json_t *job = ask_job(node->store, "7", "");
    json_array_foreach(
        json_object_get(json_array_get(json_object_get(job, "gpus"), gpu), "finding_spans"), i,
        span)
        text_append(found, sizeof(found), "%s%s %g-%g", i ? ", " : "", field_text(span, "kind"),
                    clock_seconds(field_time(span, "start") - start) / 60,
                    clock_seconds(field_time(span, "end") - start) / 60);
    assert_string_equal(found, wanted);
    json_decref(job);
}

static void test_findings_have_their_times(void **state)
{
    struct node *node = ((struct cluster *)*state)->nodes;
    const struct story late = {.phases = {{3600, 0, 1}, {1800, 90, 2}, {2400, 0, 0}},
                               .leaves_a_gpu = true};

    assert_spans(node, &late, 0, "idle_start 0-60, idle_end 90-130");
    assert_spans(node, &late, 1, "unused_gpus 0-130");
    assert_spans(node, &(struct story){.phases = {{3600, 97, 2}, {1200, 100, 2, 80}}}, 0,
                 "hang 60-80");
    assert_spans(
        node, &(struct story){.phases = {{600, 0, 2}, {1200, 95, 2}, {900, 0, 2}, {1200, 95, 2}}},
        0, "cpu_phases 30-45, cpu_phases 0-10");
    assert_spans(node, &(struct story){.phases = {{1200, 95, 2}, {3600, 0, 0}, {1200, 95, 2}}}, 0,
                 "waiting_on_io 20-80");
    assert_spans(node, &(struct story){.phases = {{1200, 95, 2}}}, 0, "");
}

static void test_a_running_job_is_as_old_as_its_verdict_says(void **state)
{
    struct node *node = ((struct cluster *)*state)->nodes;

    live(node, &(struct story){.phases = {{28, 90, 2}}, .runs_on = true}, "7", 1, 1);
    job_note_cpu(node->ledger->jobs.at[0], node->now + 5 * SECOND, 66 * SECOND, 0);
    commit(node);

    json_t *job = ask_job(node->store, "7", "");
    assert_string_equal(field_text(job, "verdict"), "too_short");
    assert_int_equal(micro(job, "elapsed_seconds"), 28 * SECOND);
    json_decref(job);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(test_every_verdict_is_read_back_on_one_gpu),
        TEST(test_every_verdict_is_read_back_on_two_nodes_of_two_gpus),
        TEST(test_rows_are_minutes_and_then_hours),
        TEST(test_a_zoom_shows_minutes_of_a_long_job),
        TEST(test_rows_of_the_first_release_take_levels_from_the_timelines),
        TEST(test_a_node_with_a_wrong_clock_has_its_rows_beside_the_others),
        TEST(test_a_short_job_is_zoomed_within_its_own_timeline),
        TEST(test_findings_have_their_times),
        TEST(test_a_running_job_is_as_old_as_its_verdict_says),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
