/* gputally-sim truth: what really happened, whatever the driver was told to say. */
#include "model/blocked.h"
#include "model/engine.h"
#include "model/instances.h"
#include "tool/faults.h"
#include "tool/verbs.h"
#include "util/clock.h"

#include <jansson.h>
#include <stdio.h>

#define MAX_BLOCKED 256

/* Functions that were never called are left out. */
static json_t *calls_json(const int64_t counts[CALL_COUNT], json_int_t *total)
{
    json_t *calls = json_object();
    *total = 0;
    for (int call = 0; call < CALL_COUNT; call++) {
        if (counts[call] > 0)
            json_object_set_new(calls, faults_call_name(call), json_integer(counts[call]));
        *total += counts[call];
    }
    return calls;
}

static json_t *instances_json(const struct sim_gpu *gpu)
{
    json_t *list = json_array();
    for (unsigned number = 1; number <= SIM_MAX_INSTANCES; number++) {
        struct sim_instance instance = instances_at(gpu, number);
        char uuid[NV_UUID_SIZE];
        instances_format_uuid(gpu, number, uuid);
        if (instance.size)
            json_array_append_new(list, json_pack("{si ss si si}", "place", (int)number - 1, "uuid",
                                                  uuid, "gpu_instance", (int)instance.slice_id,
                                                  "compute_instance", (int)instance.part_id));
    }
    return list;
}

/* Also adds the device's calls to `node_counts`. */
static json_t *gpu_json(const struct sim *sim, unsigned index, int64_t node_counts[CALL_COUNT])
{
    const struct sim_gpu *gpu = &sim->state->gpus[index];
    int64_t counts[CALL_COUNT];
    for (int call = 0; call < CALL_COUNT; call++) {
        counts[call] = gpu->gates[call].calls;
        node_counts[call] += counts[call];
    }

    char uuid[NV_UUID_SIZE];
    state_format_uuid(gpu, uuid);
    json_int_t total;
    json_t *calls = calls_json(counts, &total);
    return json_pack("{si ss si sf sf so sI so}", "index", (int)index, "uuid", uuid, "minor",
                     (int)gpu->minor, "busy_seconds", clock_seconds(gpu->busy), "energy_joules",
                     engine_microjoules(sim, gpu) / 1e6, "calls", calls, "total_calls", total,
                     "instances", instances_json(gpu));
}

static json_t *loads_json(const struct sim *sim)
{
    const struct sim_state *state = sim->state;
    json_t *loads = json_array();
    for (unsigned i = 0; i < state->load_count && i < SIM_MAX_LOADS; i++) {
        const struct sim_load *load = &state->loads[i];
        if (load->pid == 0)
            continue;
        json_array_append_new(loads, json_pack("{ss si si sb sf sf sI}", "label", state->labels[i],
                                               "pid", (int)load->pid, "gpu", (int)load->gpu,
                                               "running", (int)engine_is_running(sim, load),
                                               "busy_seconds", clock_seconds(load->busy),
                                               "video_seconds", clock_seconds(load->video_busy),
                                               "peak_memory_bytes", (json_int_t)load->peak_bytes));
    }
    return loads;
}

static json_t *blocked_json(const struct sim *sim)
{
    struct blocked_call calls[MAX_BLOCKED];
    unsigned count = blocked_list(sim, calls, MAX_BLOCKED);
    json_t *blocked = json_array();
    for (unsigned i = 0; i < count; i++) {
        json_t *gpu = calls[i].gpu < 0 ? json_null() : json_integer(calls[i].gpu);
        json_array_append_new(blocked, json_pack("{si so ss}", "pid", calls[i].pid, "gpu", gpu,
                                                 "function", faults_call_name(calls[i].call)));
    }
    return blocked;
}

static json_t *truth_json(const struct sim *sim)
{
    const struct sim_state *state = sim->state;
    int64_t counts[CALL_COUNT];
    for (int call = 0; call < CALL_COUNT; call++)
        counts[call] = state->gates[call].calls;

    json_t *gpus = json_array();
    for (unsigned i = 0; i < state->gpu_count; i++)
        json_array_append_new(gpus, gpu_json(sim, i, counts));

    json_int_t total;
    json_t *calls = calls_json(counts, &total);
    return json_pack("{ss sf so so so sI so}", "driver", state->driver, "elapsed_seconds",
                     clock_seconds(state_now() - state->created), "gpus", gpus, "loads",
                     loads_json(sim), "calls", calls, "total_calls", total, "blocked",
                     blocked_json(sim));
}

int truth_main(int argc, char **argv, struct error *err)
{
    if (argc != 2 || argv[1][0] == '-')
        return verb_misused(err, "give one file");
    struct sim sim;
    if (verb_open(&sim, argv[1], err) < 0)
        return VERB_FAILED;

    json_t *truth = truth_json(&sim);
    if (!truth)
        return error_memory(err);
    json_dumpf(truth, stdout, JSON_INDENT(2) | JSON_REAL_PRECISION(15));
    putchar('\n');
    json_decref(truth);
    return 0;
}
