/* Questions about the driver itself: what its calls cost, its ring, and GPM. */
#include <grp.h>
#include <unistd.h>

#include "gpu/nvidia/check.h"
#include "gpu/nvidia/nvml.h"
#include "owner/proc.h"
#include "util/command.h"
#include "util/file.h"
#include "util/json.h"
#include "util/units.h"

#define REPEATS     21
#define NOBODY_ID   65534
#define CLOCK_SLACK (30 * SECOND)

/* Null if the driver refuses the call. The CPU time includes passing the answer on. */
static int time_call(struct hardware *it, enum gpu_call call, json_t *figures, usec_t *median)
{
    pid_t sampler = sampler_pid(it->probe.active);
    int64_t cpu = proc_runtime(sampler);
    usec_t took[REPEATS];

    *median = 0;
    for (int i = 0; i < REPEATS; i++) {
        struct probe_answer got;
        int known = hardware_ask(it, call, 0, &got);

        if (known <= 0) {
            json_object_set_new(figures, gpu_call_name(call), json_null());
            return known;
        }
        took[i] = got.reply->took;
    }
    qsort(took, REPEATS, sizeof(*took), compare64);
    *median = took[REPEATS / 2];
    json_object_set_new(
        figures, gpu_call_name(call),
        json_pack("{s:o, s:o, s:o}", "median_seconds", json_seconds(*median, true),
                  "longest_seconds", json_seconds(took[REPEATS - 1], true), "cpu_seconds",
                  json_seconds((proc_runtime(sampler) - cpu) / 1000 / REPEATS, cpu >= 0)));
    return 0;
}

int hardware_time_calls(struct hardware *it, const char *name)
{
    static const enum gpu_call calls[] = {GPU_ENERGY, GPU_POWER,    GPU_MEMORY,   GPU_SAMPLES,
                                          GPU_RATE,   GPU_COMPUTE,  GPU_GRAPHICS, GPU_MPS,
                                          GPU_ROWS,   GPU_THROTTLE, GPU_HEALTH,   GPU_ACCOUNTS};
    enum gpu_call slowest = calls[0];
    json_t *figures = json_object();
    usec_t longest = 0;

    for (size_t i = 0; i < COUNT_OF(calls); i++) {
        usec_t median;

        if (time_call(it, calls[i], figures, &median) < 0) {
            json_decref(figures);
            return -1;
        }
        slowest = median > longest ? calls[i] : slowest;
        longest = max64(longest, median);
    }
    hardware_answer(it, name, json_pack("{s:o}", "calls", figures), "the slowest is %s, at %.3f ms",
                    gpu_call_name(slowest), (double)longest / 1000);
    return 0;
}

int hardware_weigh_sampler(struct hardware *it)
{
    long long pages = 0;
    char path[40], text[128];

    snprintf(path, sizeof(path), "/proc/%d/statm", (int)sampler_pid(it->probe.active));
    if (file_read(path, text, sizeof(text)) <= 0 || sscanf(text, "%*s %18lld", &pages) != 1) {
        hardware_answer(it, "resident_memory", NULL, "/proc does not say");
        return 0;
    }

    int64_t bytes = pages * sysconf(_SC_PAGESIZE);
    hardware_answer(it, "resident_memory", json_pack("{s:I}", "bytes", (json_int_t)bytes),
                    "a process that has started NVML keeps %s", size_format(bytes).text);
    return 0;
}

/* Of the driver's own. */
static size_t count_samples(int known, const struct probe_answer *got)
{
    size_t count = known > 0 ? got->reply->size / sizeof(struct ring_sample) : 0;

    return count > 0 && got->value->samples[0].spot ? 0 : count;
}

int hardware_newest_stamp(struct hardware *it, int64_t *stamp, usec_t *read_at)
{
    struct probe_answer got;
    int known = hardware_ask(it, GPU_SAMPLES, 0, &got);

    *stamp = 0;
    if (read_at)
        *read_at = known > 0 ? got.reply->clocks[HOST_BOOT] : clock_boot();
    for (size_t i = 0; i < count_samples(known, &got); i++)
        *stamp = max64(*stamp, got.value->samples[i].stamp);
    return known < 0 ? -1 : 0;
}

int hardware_study_idle_ring(struct hardware *it, int64_t newest)
{
    int64_t now;

    if (hardware_newest_stamp(it, &now, NULL) < 0)
        return -1;
    hardware_answer(it, "idle_ring", json_pack("{s:b}", "advances", now > newest),
                    now > newest ? "it takes samples while the GPU is idle"
                                 : "it takes no sample while the GPU is idle");
    return 0;
}

static const char *clock_of(const struct gpu_reply *reply, int64_t stamp)
{
    static const char *const names[HOST_CLOCKS] = {
        [HOST_BOOT] = "boot", [HOST_WALL] = "epoch", [HOST_MONOTONIC] = "monotonic"};

    for (int i = 0; i < HOST_CLOCKS; i++)
        if (stamp > reply->clocks[i] - CLOCK_SLACK && stamp < reply->clocks[i] + CLOCK_SLACK)
            return names[i];
    return "other";
}

int hardware_study_ring(struct hardware *it)
{
    int64_t stamps[GPU_MAX_ITEMS];
    struct probe_answer got;
    int known = hardware_ask(it, GPU_SAMPLES, 0, &got), wild = 0;
    size_t count = count_samples(known, &got);
    bool ordered = true;

    if (known >= 0 && count < 2)
        hardware_answer(it, "ring", NULL, "the driver gives no samples");
    if (count < 2)
        return known < 0 ? -1 : 0;
    for (size_t i = 0; i < count; i++) {
        stamps[i] = min64(max64(got.value->samples[i].stamp, 0), FOREVER);
        ordered &= i == 0 || stamps[i] >= stamps[i - 1];
        wild += got.value->samples[i].percent > 100;
    }
    qsort(stamps, count, sizeof(*stamps), compare64);

    usec_t span = stamps[count - 1] - stamps[0];
    const char *clock = clock_of(got.reply, stamps[count - 1]);
    for (size_t i = 0; i + 1 < count; i++)
        stamps[i] = stamps[i + 1] - stamps[i];
    qsort(stamps, count - 1, sizeof(*stamps), compare64);

    usec_t period = stamps[(count - 1) / 2];
    hardware_answer(it, "ring",
                    json_pack("{s:i, s:o, s:o, s:b, s:s, s:i}", "samples", (int)count,
                              "period_seconds", json_seconds(period, true), "span_seconds",
                              json_seconds(span, true), "in_order", ordered, "clock", clock,
                              "values_over_100", wild),
                    "%zu samples, %.0f ms apart, %s, on the %s clock", count, (double)period / 1000,
                    ordered ? "in order" : "out of order", clock);
    return 0;
}

enum {
    GPM_WORKS,
    GPM_REFUSED,
    GPM_NO_DRIVER,
};

/* In a child of its own, which gives up root before the driver's library is loaded. */
static int read_gpm_as_nobody(void *arg)
{
    const struct hardware *it = arg;
    static struct probe probe;
    struct probe_answer got;

    probe.open_deadline = it->probe.open_deadline;
    probe.call_deadline = it->probe.call_deadline;
    if ((geteuid() == 0 &&
         (setgroups(0, NULL) < 0 || setgid(NOBODY_ID) < 0 || setuid(NOBODY_ID) < 0)) ||
        probe_open(&probe, NULL) < 0 ||
        it->index >= probe.driver.made_by[gpu_vendor_number(&nvidia_vendor)] ||
        !probe_attach(&probe, it->index, NULL))
        return GPM_NO_DRIVER;
    for (int i = 0; i < 2; i++) {
        usleep(i ? 250 * MSEC : 0);
        if (probe_ask(&probe, (struct gpu_request){GPU_ACTIVITY, it->index, 0}, &got, NULL) !=
            GPU_OK)
            return GPM_REFUSED;
    }
    return got.value->activity.busy == UNKNOWN ? GPM_REFUSED : GPM_WORKS;
}

int hardware_try_gpm_unprivileged(struct hardware *it)
{
    if (!json_is_true(json_object_get(json_object_get(it->questions, "gpm"), "tested"))) {
        hardware_answer(it, "gpm_without_root", NULL, "GPM gave this user nothing to compare");
        return 0;
    }

    int result = command_guard(read_gpm_as_nobody, it, it->probe.open_deadline);
    if (result == GPM_WORKS || result == GPM_REFUSED)
        hardware_answer(it, "gpm_without_root", json_pack("{s:b}", "works", result == GPM_WORKS),
                        result == GPM_WORKS ? "it works" : "it is refused");
    else
        hardware_answer(it, "gpm_without_root", NULL, "an ordinary user cannot use the driver");
    return 0;
}
