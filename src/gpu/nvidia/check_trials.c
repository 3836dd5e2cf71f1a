/* The known loads, and how near to them our figures must come. */
#include <math.h>
#include <unistd.h>

#include "gpu/nvidia/check.h"
#include "util/json.h"
#include "util/units.h"

/* What the steps of fixed length take together. The rest of the time is dealt out in shares. */
#define FIXED_TIME (14 * SECOND)
#define SHARES     18
#define BURSTS     3
#define BURST      (300 * MSEC)

#define SMALL_BLOCK (128 * MIB)
#define LARGE_BLOCK (640 * MIB)
/* A context has memory of its own, which depends on the card and the driver. */
#define LARGEST_CONTEXT (1536 * MIB)

/* One sample at each edge of a job, and making and dropping a context. */
#define EDGE_SECONDS       0.5
#define ROUNDING           0.02 /* of the time */
#define SAMPLES_PER_SECOND 5    /* the fewest that a driver is known to take */

/* What a job's figures are compared with. */
struct outcome {
    json_t *report;
    double busy, joules;
};

static usec_t shares(const struct hardware *it, int count)
{
    return max64(it->options.length - FIXED_TIME, SHARES * SECOND / 3) * count / SHARES;
}

static void compare_busy(struct hardware *it, const char *name, const json_t *report, double known,
                         double more)
{
    hardware_compare(it, name, "seconds", json_object_get(report, "busy_seconds"), known,
                     EDGE_SECONDS + ROUNDING * field_real(report, "allocated_seconds") + more);
}

/* A hold with no process. The driver's start, and its smallest readings, must not count as work. */
static int try_idle(struct hardware *it)
{
    int64_t newest;

    if (hardware_weigh_sampler(it) < 0 || hardware_newest_stamp(it, &newest, NULL) < 0 ||
        hardware_begin(it, "idle", getpid()) < 0 || hardware_pause(it, shares(it, 1) + SECOND) < 0)
        return -1;

    json_t *report = hardware_end(it, "idle");
    if (!report)
        return -1;
    compare_busy(it, "idle_busy", report, 0, 0);
    json_decref(report);
    return hardware_study_idle_ring(it, newest) < 0 ? -1 : hardware_time_calls(it, "calls_idle");
}

/* One process alone. `meanwhile` is done as it starts to work. */
static int run_alone(struct hardware *it, const char *job, int percent, int64_t bytes,
                     usec_t length, int (*meanwhile)(struct hardware *it), struct outcome *outcome)
{
    it->meter.at = clock_boot();
    it->meter.joules = 0;
    if (hardware_enter(it, 0, job, bytes) < 0)
        return -1;
    hardware_work(it, 0, percent, length);
    if ((meanwhile && meanwhile(it) < 0) || hardware_await(it) < 0)
        return -1;
    outcome->busy = clock_seconds(it->loads[0].answer.busy);
    cuda_load_stop(&it->loads[0]);
    if (hardware_pause(it, MSEC) < 0)
        return -1;
    outcome->joules = it->meter.joules;
    return (outcome->report = hardware_end(it, job)) ? 0 : -1;
}

static int time_loaded_calls(struct hardware *it)
{
    return hardware_time_calls(it, "calls_loaded");
}

static int try_full(struct hardware *it, double *peak)
{
    struct outcome full = {0};

    if (run_alone(it, "full", 100, SMALL_BLOCK, shares(it, 3), time_loaded_calls, &full) < 0)
        return -1;
    compare_busy(it, "full_busy", full.report, full.busy, 0);
    hardware_compare(it, "memory", "bytes", json_object_get(full.report, "peak_memory_bytes"),
                     (double)SMALL_BLOCK + (double)LARGEST_CONTEXT / 2,
                     (double)LARGEST_CONTEXT / 2);
    /* Power is a mean over up to a second, and so lags at both ends. */
    if (full.joules > 0)
        hardware_compare(it, "energy", "joules", json_object_get(full.report, "energy_joules"),
                         full.joules,
                         full.joules / 10 + (double)max64(it->identity.power_limit / 1000, 100));
    *peak = field_real(full.report, "peak_memory_bytes");
    json_decref(full.report);
    return 0;
}

/* GPM's counters may wrap, so it is read once, over the minute that this takes in a usual run. */
static int try_half(struct hardware *it, double smaller_peak)
{
    struct outcome half = {0};
    struct probe_answer got;
    int gpm = hardware_ask(it, GPU_ACTIVITY, 0, &got);

    if (gpm < 0 ||
        run_alone(it, "half", 50, LARGE_BLOCK, min64(shares(it, 4), 70 * SECOND), NULL, &half) < 0)
        return -1;
    compare_busy(it, "half_busy", half.report, half.busy, 0);
    hardware_compare(it, "half_coverage", "share", json_object_get(half.report, "coverage"), 1,
                     0.02);
    /* Two contexts are alike, so their peaks differ by just what they took. */
    if (smaller_peak > 0)
        hardware_compare(it, "more_memory", "bytes",
                         json_object_get(half.report, "peak_memory_bytes"),
                         smaller_peak + (double)(LARGE_BLOCK - SMALL_BLOCK), (double)(32 * MIB));
    json_decref(half.report);
    if (gpm > 0 && (gpm = hardware_ask(it, GPU_ACTIVITY, 0, &got)) < 0)
        return -1;
    if (gpm == 0 || got.value->activity.busy == UNKNOWN) {
        hardware_answer(it, "gpm", NULL, "the driver gives no GPM figure for this GPU and user");
    } else {
        double span = clock_seconds(got.value->activity.span);
        json_t *busy = json_real((double)got.value->activity.busy / 1e6 * span);

        hardware_compare(it, "gpm_busy", "seconds", busy, half.busy, EDGE_SECONDS + 0.05 * span);
        hardware_answer(it, "gpm",
                        json_pack("{s:f, s:o}", "span_seconds", span, "busy_seconds", busy),
                        "one difference over %.0f s gave a figure", span);
    }
    return hardware_study_ring(it);
}

static int try_light(struct hardware *it)
{
    struct outcome light = {0};

    if (run_alone(it, "light", 10, SMALL_BLOCK, shares(it, 3), NULL, &light) < 0)
        return -1;
    compare_busy(it, "light_busy", light.report, light.busy, 0);
    json_decref(light.report);
    return 0;
}

/* Processes too short for any list to be sure of. */
static int try_bursts(struct hardware *it)
{
    double busy = 0;
    pid_t last = 0;

    if (hardware_begin(it, "bursts", getpid()) < 0)
        return -1;
    for (int i = 0; i < BURSTS; i++) {
        if (hardware_enter(it, 0, NULL, SMALL_BLOCK) < 0)
            return -1;
        hardware_work(it, 0, 100, BURST);
        if (hardware_await(it) < 0)
            return -1;
        busy += clock_seconds(it->loads[0].answer.busy);
        last = it->loads[0].pid;
        cuda_load_stop(&it->loads[0]);
    }

    json_t *report = hardware_end(it, "bursts");
    if (!report)
        return -1;
    compare_busy(it, "bursts_busy", report, busy, 0);
    json_decref(report);
    return hardware_study_account(it, last, SMALL_BLOCK);
}

/* Each sample names one process, so a share is binomial. Three deviations are allowed. */
static void compare_shares(struct hardware *it, json_t *const reports[2], const double known[2])
{
    static const char *const names[] = {"shared_larger_busy", "shared_smaller_busy"};
    double total = known[0] + known[1], share = total > 0 ? known[1] / total : 0;
    double deviation = sqrt(total * share * (1 - share) / SAMPLES_PER_SECOND);
    double ours = field_real(reports[0], "busy_seconds") + field_real(reports[1], "busy_seconds");
    double seen = ours > 0 ? field_real(reports[1], "busy_seconds") / ours : 0;

    for (int i = 0; i < 2; i++)
        compare_busy(it, names[i], reports[i], known[i], 3 * deviation);
    hardware_answer(it, "sharing",
                    json_pack("{s:f, s:f, s:f, s:f}", "busy_seconds", total, "known_share", share,
                              "our_share", seen, "expected_error",
                              1.96 * deviation / fmax(total, 1)),
                    "the smaller of two had %.1f%% of %.0f busy seconds, and was given %.1f%%",
                    100 * share, total, 100 * seen);
}

static int try_sharing(struct hardware *it)
{
    static const char *const jobs[] = {"larger", "smaller"};
    json_t *reports[2] = {NULL, NULL};
    double known[2];

    if (hardware_enter(it, 0, jobs[0], SMALL_BLOCK) < 0 ||
        hardware_enter(it, 1, jobs[1], SMALL_BLOCK) < 0)
        return -1;
    for (int i = 0; i < 2 && !it->kept_out; i++)
        hardware_work(it, i, i ? 20 : 60, shares(it, 7));
    if (hardware_await(it) < 0)
        return -1;
    for (int i = 0; i < 2; i++) {
        known[i] = clock_seconds(it->loads[i].answer.busy);
        cuda_load_stop(&it->loads[i]);
    }
    for (int i = 0; i < 2; i++)
        reports[i] = hardware_end(it, jobs[i]);

    int result = reports[0] && reports[1] ? 0 : -1;
    if (result == 0 && it->kept_out)
        hardware_answer(it, "sharing", NULL, "the GPU takes one process at a time");
    else if (result == 0 && !json_is_number(json_object_get(reports[0], "busy_seconds")))
        hardware_answer(it, "sharing", NULL, "the driver gave no way to split the time");
    else if (result == 0)
        compare_shares(it, reports, known);
    json_decref(reports[0]);
    json_decref(reports[1]);
    return result;
}

int hardware_run_trials(struct hardware *it)
{
    double peak = 0;

    return try_idle(it) < 0 || try_full(it, &peak) < 0 || try_half(it, peak) < 0 ||
                   try_light(it) < 0 || try_bursts(it) < 0 || try_sharing(it) < 0 ||
                   hardware_study_lists(it) < 0 || hardware_study_rows(it) < 0
               ? -1
               : hardware_try_gpm_unprivileged(it);
}
