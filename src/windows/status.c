/* gputally status, from one look at the driver. With no daemon, nothing is known of jobs, so
 * whether a working GPU is free or held is null. */
#include "cli/status.h"

#include <windows.h>

#include "cli/cli.h"
#include "gpu/probe.h"
#include "util/json.h"
#include "windows/platform.h"

#define OPEN_DEADLINE (10 * SECOND)
#define CALL_DEADLINE (3 * SECOND)

struct look {
    struct probe probe;
    int index;
    bool failed;
    struct error problem;
    size_t size; /* of the last answer */
};

/* NULL if there is none. After a failure, nothing more is asked of that GPU. */
static const union gpu_answer *ask(struct look *look, enum gpu_call call)
{
    struct probe_answer answer;

    if (look->failed)
        return NULL;

    enum gpu_result result = probe_ask(&look->probe, (struct gpu_request){call, look->index, 0},
                                       &answer, &look->problem);
    look->failed = result != GPU_OK && result != GPU_UNSUPPORTED;
    look->size = result == GPU_OK ? answer.reply->size : 0;
    return result == GPU_OK ? answer.value : NULL;
}

static json_t *ratio_json(struct look *look, enum gpu_call call, int64_t whole)
{
    const union gpu_answer *answer = ask(look, call);

    return answer ? json_ratio(answer->number, whole) : json_null();
}

/* The processes that compute on it, as one tenant without a name. */
static json_t *tenants_json(struct look *look)
{
    const union gpu_answer *answer = ask(look, GPU_COMPUTE);
    size_t count = answer ? look->size / sizeof(*answer->processes) : 0;

    if (count == 0)
        return json_array();

    json_t *pids = json_array();
    for (size_t i = 0; i < count; i++)
        array_add(&pids, json_integer(answer->processes[i].pid));
    return json_pack("[{s:n, s:n, s:o, s:n}]", "id", "user", "pids", pids, "idle_seconds");
}

static json_t *gpu_json(struct look *look, const char *node)
{
    const struct gpu_identity *identity = probe_attach(&look->probe, look->index, &look->problem);
    struct object object = object_new();

    look->failed = !identity;
    object_set(&object, "uuid", json_text(identity ? identity->uuid : NULL));
    object_set(&object, "node", json_text(node));
    object_set(&object, "index", json_integer(look->index));
    object_set(&object, "name", json_text(identity ? identity->name : NULL));

    const union gpu_answer *answer = ask(look, GPU_MEMORY);
    object_set(&object, "memory_used_bytes",
               answer ? json_integer(answer->memory.used) : json_null());
    object_set(&object, "memory_total_bytes",
               answer ? json_integer(answer->memory.total) : json_null());
    object_set(&object, "utilization", ratio_json(look, GPU_RATE, 100));
    object_set(&object, "power_watts", ratio_json(look, GPU_POWER, 1000));
    object_set(&object, "jobs", json_null());
    object_set(&object, "tenants", tenants_json(look));

    bool hangs = look->probe.aside[look->index + 1].sampler;
    object_set(&object, "state", json_text(hangs ? "stale" : look->failed ? "failed" : NULL));
    object_set(&object, "problem", json_text(look->failed ? look->problem.text : NULL));
    return object_done(&object);
}

/* In the shape of /api/v1/status. */
static json_t *status_json(void)
{
    static struct look look = {.probe = {OPEN_DEADLINE, CALL_DEADLINE, FOREVER}};
    struct object object = object_new();
    struct error problem = {""};
    json_t *gpus = json_array();
    wchar_t wide[256] = L"";
    DWORD length = ARRAYSIZE(wide);
    char node[256];

    GetComputerNameExW(ComputerNameDnsHostname, wide, &length);
    platform_utf8(node, sizeof(node), wide);
    if (probe_open(&look.probe, &problem) == 0)
        for (look.index = 0; look.index < look.probe.driver.devices; look.index++)
            array_add(&gpus, gpu_json(&look, node));
    probe_finish(&look.probe);
    object_set(&object, "node", json_text(node));
    object_set(&object, "time", json_time(clock_wall()));
    object_set(&object, "driver_problem", json_text(problem.text));
    object_set(&object, "ledger_problem", json_null());
    object_set(&object, "hub_problem", json_null());
    object_set(&object, "gpus", gpus);
    return object_done(&object);
}

int verb_status(struct cli *cli, int argc, char **argv)
{
    static const struct option options[] = {FORMAT_OPTIONS, {0}};
    int format = FORMAT_TABLE, option;
    json_t *status;

    while ((option = cli_option(cli, argc, argv, options)) != -1)
        format = option;
    if (cli_no_arguments(cli, argc, argv))
        return EXIT_USAGE;
    if (!(status = status_json()))
        return cli_fail("out of memory");
    if (format == FORMAT_JSON)
        cli_print_json(status);
    else if (format == FORMAT_CSV)
        csv_print(GPU_FIELDS, json_object_get(status, "gpus"));
    else
        status_print_gpus(status, false);
    json_decref(status);
    return EXIT_OK;
}
