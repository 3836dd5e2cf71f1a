#include "api/cost.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "core/job.h"
#include "util/file.h"
#include "util/mapping.h"

#define ROW struct cost
static const struct mapping node_rows[] = {
    MAP("startup_cpu_seconds", MILLIONTHS, startup_cpu),
    MAP("driver_cpu_seconds", MILLIONTHS, driver_cpu),
    MAP("driver_pss_bytes", COUNT, driver_memory),
    /* A hub has only these. */
    MAP("uptime_seconds", MILLIONTHS, uptime),
    MAP("daemon_cpu_seconds", MILLIONTHS, daemon_cpu),
    MAP("helper_cpu_seconds", MILLIONTHS, helper_cpu),
    MAP("daemon_pss_bytes", COUNT, daemon_memory),
    {0},
};
static const struct mapping *const hub_rows = &node_rows[3];

usec_t cost_cpu(int who)
{
    struct rusage usage = {0};

    getrusage(who, &usage);
    return (usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) * SECOND + usage.ru_utime.tv_usec +
           usage.ru_stime.tv_usec;
}

usec_t cost_cpu_of_child(pid_t pid)
{
    struct timespec time;
    clockid_t clock;

    if (pid <= 0 || clock_getcpuclockid(pid, &clock) != 0 || clock_gettime(clock, &time) < 0)
        return 0;
    return time.tv_sec * SECOND + time.tv_nsec / 1000;
}

int64_t cost_memory(pid_t pid)
{
    char path[48], text[1024];

    snprintf(path, sizeof(path), "/proc/%d/smaps_rollup", (int)pid);

    const char *line = file_read(path, text, sizeof(text)) > 0 ? strstr(text, "\nPss:") : NULL;
    return line ? strtoll(line + strlen("\nPss:"), NULL, 10) * 1024 : -1;
}

struct cost cost_measure(usec_t uptime)
{
    return (struct cost){uptime, cost_cpu(RUSAGE_SELF), cost_cpu(RUSAGE_CHILDREN),
                         cost_memory(getpid()), .driver_memory = UNKNOWN};
}

json_t *cost_json(const struct cost *cost, bool is_hub)
{
    if (is_hub)
        return mapping_json(hub_rows, cost);

    struct object object = mapping_write(node_rows, cost, 0);
    json_t *calls = json_array();
    for (enum gpu_call call = 0; call < GPU_CALLS; call++)
        array_add(&calls, json_pack("{s:s, s:I, s:f, s:f}", "call", gpu_call_name(call), "count",
                                    (json_int_t)cost->calls[call].count, "seconds",
                                    clock_seconds(cost->calls[call].time), "longest_seconds",
                                    clock_seconds(cost->calls[call].longest)));
    object_set(&object, "calls", calls);
    return object_done(&object);
}
