/* The daemon's account of itself, for `gputally doctor`. */
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "api/cost.h"
#include "api/settings.h"
#include "gpu/loader.h"
#include "node/driver.h"
#include "node/helper.h"
#include "node/plugins.h"
#include "node/pull.h"
#include "node/status.h"
#include "util/file.h"
#include "util/json.h"

struct cost diagnosis_cost(const struct node *node)
{
    struct cost cost = cost_measure(node_now(node) - node->engine->started);
    pid_t pids[GPU_MAX_DEVICES + 2];
    size_t count = driver_pids(node, pids);
    /* Reading the memory map of a process that is in the driver could hang us too. */
    struct privop request = {.kind = PRIVOP_COST,
                             .process.pid = sampling_is_idle(node->engine) ? pids[0] : 0};
    struct privop_reply root;

    if (helper_ask(&request, &root) < 0) {
        cost.helper_cpu = cost.daemon_memory = UNKNOWN;
    } else {
        cost.driver_memory = root.child_memory;
        cost.helper_cpu += helper_pid() ? root.cpu : 0;
        if (helper_pid() && cost.daemon_memory != UNKNOWN)
            cost.daemon_memory = root.memory < 0 ? UNKNOWN : cost.daemon_memory + root.memory;
    }
    cost.startup_cpu = node->startup_cpu;
    for (size_t i = 0; i < count; i++)
        cost.driver_cpu += cost_cpu_of_child(pids[i]);
    for (enum gpu_call call = 0; call < GPU_CALLS; call++) {
        const struct call_cost *calls = sampling_cost(node->engine, call);

        cost.calls[call] = (struct cost_of_call){calls->count, calls->time, calls->longest};
    }
    return cost;
}

int64_t diagnosis_ledger_size(const struct node *node)
{
    struct stat st;

    return stat(node->options.ledger_path, &st) == 0 ? st.st_size : UNKNOWN;
}

static json_t *gpu_json(const struct node *node, const struct gpu *gpu)
{
    const struct device *device = gpu->device;
    json_t *unsupported = json_array();
    struct object object = object_new();
    int listed = 0, unseen = 0;
    struct standing standing = vitals_standing(node->engine, gpu);
    bool good = devices_health(node->engine, gpu, NULL) == HEALTH_GOOD;
    struct device_time work = device_work(device, device->cursor.until - DRAIN_PERIOD, FOREVER);

    /* An instance has neither call, but the counters stand in for them. */
    unsigned refused = gpu->refused;
    if (device->parent[0] && (refused & CALL(GPU_ACTIVITY)))
        refused |= CALL(GPU_SAMPLES) | CALL(GPU_RATE);
    if (device->cursor.ring.spot)
        refused |= CALL(GPU_SAMPLES);
    for (enum gpu_call call = 0; call < GPU_CALLS; call++)
        if (refused & CALL(call))
            array_add(&unsupported, json_string(gpu_call_name(call)));
    ARRAY_FOREACH(tenant, tenants_of(gpu)) {
        listed += !tenant->gone_at;
        unseen += !tenant->gone_at && !tenant->id.start;
    }
    object_set(&object, "uuid", json_text(device->uuid));
    object_set(&object, "index", json_integer(device->index));
    object_set(&object, "instance", json_count(device->instance, UNKNOWN));
    object_set(&object, "minor", json_count(device->minor, UNKNOWN));
    object_set(&object, "health", json_string(standing.health));
    object_set(&object, "problem", json_text(standing.problem));
    object_set(&object, "utilization", json_ratio(work.busy, good ? work.covered : 0));
    object_set(&object, "memory_used_bytes",
               json_count(good ? gpu->memory_used : UNKNOWN, UNKNOWN));
    object_set(&object, "unsupported_calls", unsupported);
    object_set(&object, "processes", json_integer(listed));
    object_set(&object, "unseen_processes", json_integer(unseen));
    object_set(&object, "sample_period_seconds",
               json_seconds(device->cursor.ring.period, device->cursor.ring.period > 0));
    return object_done(&object);
}

static json_t *driver_json(const struct node *node, const pid_t *pids, size_t count)
{
    json_t *stuck = json_array(), *gpus = json_array();
    struct object object = object_new();
    char path[1024];

    for (size_t i = 1; i < count; i++)
        array_add(&stuck, json_integer(pids[i]));
    for (const struct gpu *gpu = NULL; (gpu = devices_next(node->engine, gpu));)
        array_add(&gpus, gpu_json(node, gpu));
    object_set(&object, "fault", json_string(gpu_fault_name(devices_driver(node->engine)->fault)));
    object_set(&object, "problem", json_text(devices_problem(node->engine)));
    object_set(&object, "detached", json_boolean(devices_are_detached(node->engine)));
    object_set(&object, "library", json_text(devices_driver(node->engine)->library));
    object_set(&object, "version", json_text(devices_driver(node->engine)->version));
    object_set(&object, "search_path", json_text(loader_search_path(path, sizeof(path))));
    object_set(&object, "pid", json_count(pids[0], 0));
    object_set(&object, "stuck_pids", stuck);
    object_set(&object, "gpus", gpus);
    return object_done(&object);
}

static json_t *ledger_json(const struct node *node)
{
    struct object object = object_new();

    object_set(&object, "id", json_string(store_id(node->store)));
    object_set(&object, "path", json_text(node->options.ledger_path));
    object_set(&object, "size_bytes", json_count(diagnosis_ledger_size(node), UNKNOWN));
    object_set(&object, "problem", json_text(node->engine->store_problem.text));
    return object_done(&object);
}

json_t *diagnosis_json(struct node *node, bool sees_all)
{
    node_engine(node);

    struct object object = object_new();
    pid_t pids[GPU_MAX_DEVICES + 2];
    size_t count = driver_pids(node, pids);
    struct cost cost = diagnosis_cost(node);
    struct stat st;

    object_set(&object, "version", json_string(GPUTALLY_VERSION));
    object_set(&object, "node", json_string(node->config.node.name));
    object_set(&object, "pid", json_integer(getpid()));
    object_set(&object, "uid", json_integer(helper_pid() ? 0 : geteuid()));
    object_set(&object, "account_uid", json_integer(geteuid()));
    object_set(&object, "helper_pid", json_count(helper_pid(), 0));
    object_set(&object, "pid_namespace",
               json_count(stat("/proc/self/ns/pid", &st) == 0 ? (int64_t)st.st_ino : 0, 0));
    object_set(&object, "config", json_text(node->config.path));
    object_set(&object, "settings",
               sees_all && node->options.service
                   ? settings_digests(&node->options.service->file, false)
                   : json_null());
    object_set(&object, "listen", json_text(node->options.tcp_address));
    object_set(&object, "hub_problem", json_text(pulls_problem(node)));
    object_set(&object, "hub_has_asked", json_boolean(pulls_have_come(node)));
    object_set(&object, "privacy", privacy_watch_json(node->privacy));
    plugins_describe(node, &object, sees_all);
    object_set(&object, "driver", driver_json(node, pids, count));
    object_set(&object, "ledger", ledger_json(node));
    object_set(&object, "cost", cost_json(&cost, false));
    return object_done(&object);
}
