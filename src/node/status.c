/* The devices now, and who is on them. */
#include "node/node.h"
#include "util/json.h"

static json_t *pids_json(const struct gpu *gpu, int64_t job, int64_t *bytes)
{
    json_t *pids = json_array();

    *bytes = 0;
    ARRAY_FOREACH(tenant, &gpu->tenants) {
        if (tenant->gone_at || !tenant->party || tenant->job != job)
            continue;
        array_add(&pids, json_integer(tenant->id.pid));
        *bytes = *bytes == UNKNOWN || tenant->bytes == UNKNOWN ? UNKNOWN : *bytes + tenant->bytes;
    }
    return pids;
}

static json_t *party_json(const struct node *node, const struct gpu *gpu, int64_t key, bool fresh)
{
    const struct job *job = ledger_job(node->ledger, key);
    usec_t idle = node_idle_time(node, job ? job_find_gpu(job, gpu->key) : NULL);
    struct job *holder;
    bool holds = device_open_claim(gpu_device(node, gpu), CLAIM_HOLD, key);
    struct object object = object_new();
    int64_t bytes;

    object_set(&object, "id", json_text(job ? job->label.id : NULL));
    object_set(&object, "alias", json_text(job ? job->label.alias : NULL));
    object_set(&object, "scheduler", json_text(job ? job->label.scheduler : NULL));
    object_set(&object, "scope", json_text(job ? job->label.scope : NULL));
    object_set(&object, "key", job ? json_integer(job->key) : json_null());
    object_set(&object, "user", json_text(job ? job->label.user : NULL));
    object_set(&object, "holds", json_boolean(holds));
    object_set(&object, "start", json_time(job ? job->start_wall : FOREVER));
    object_set(&object, "pids", pids_json(gpu, key, &bytes));
    object_set(&object, "memory_bytes", json_count(fresh ? bytes : UNKNOWN, UNKNOWN));
    object_set(&object, "idle_seconds", json_seconds(idle, fresh && idle != UNKNOWN));
    object_set(&object, "evidence", evidence_json(node, job, gpu->key));
    object_set(&object, "intrudes",
               json_boolean(!holds && identify_holders(node, gpu, &holder) > 0));
    return object_done(&object);
}

static json_t *utilization_json(const struct node *node, const struct gpu *gpu)
{
    const struct device *device = gpu_device(node, gpu);
    usec_t from = max64(device->cursor.until - DRAIN_PERIOD, node_now(node) - 2 * DRAIN_PERIOD);
    struct device_time work = device_work(device, from, FOREVER);
    bool rate_is_recent = node_now(node) - gpu->asked_at[GPU_RATE] < 2 * DRAIN_PERIOD;

    if (work.covered < SECOND && rate_is_recent && gpu->rate != UNKNOWN)
        return json_ratio(gpu->rate, 100);
    return json_ratio(work.busy, work.covered);
}

static json_t *withdrawal_json(const struct condition *withdrawal)
{
    return withdrawal ? json_pack("{s:o, s:o}", "since", json_time(withdrawal->withdrawn_wall),
                                  "reason", json_text(withdrawal->reason))
                      : json_null();
}

static json_t *errors_json(const struct condition *condition)
{
    return json_pack("{s:I, s:o, s:o, s:o, s:o, s:o}", "xids", (json_int_t)condition->xids,
                     "last_xid", json_count(condition->last_xid, 0), "last_xid_time",
                     json_time(condition->xids ? condition->last_xid_wall : FOREVER), "corrected",
                     json_count(condition->corrected, UNKNOWN), "uncorrected",
                     json_count(condition->uncorrected, UNKNOWN), "remapped_rows",
                     json_count(condition->remapped_rows, UNKNOWN));
}

static json_t *gpu_json(const struct node *node, const struct gpu *gpu)
{
    const struct device *device = gpu_device(node, gpu);
    json_t *jobs = json_array(), *parties = json_array();
    struct object object = object_new();
    struct standing standing = vitals_standing(node, gpu);
    const char *state = standing.fit ? "free" : "failed";
    enum gpu_health health = devices_health(node, gpu, NULL);
    bool good = health == HEALTH_GOOD;

    ARRAY_FOREACH(claim, &device->claims) {
        const struct job *job = ledger_job(node->ledger, claim->job);
        bool hold = claim->kind == CLAIM_HOLD;

        if (claim->to != FOREVER || (!hold && device_open_claim(device, CLAIM_HOLD, claim->job)))
            continue;
        if (hold && job)
            array_add(&jobs, json_string(job->label.id));
        array_add(&parties, party_json(node, gpu, claim->job, good));
    }
    if (!good)
        state = health == HEALTH_FAILED ? "failed" : "stale";
    else if (json_array_size(parties) > 0)
        state = json_array_size(jobs) > 0 ? "held" : "outsider";

    object_set(&object, "uuid", json_text(device->uuid));
    object_set(&object, "node", json_string(node->config.node.name));
    object_set(&object, "index", json_integer(device->index));
    object_set(&object, "instance", json_count(device->instance, UNKNOWN));
    object_set(&object, "parent_uuid", json_text(device->parent));
    object_set(&object, "name", json_text(device->name));
    object_set(&object, "state", json_string(state));
    object_set(&object, "health", json_string(standing.health));
    object_set(&object, "problem", json_text(standing.problem));
    object_set(&object, "warning", json_text(standing.warning));
    object_set(&object, "withdrawn", withdrawal_json(vitals_withdrawal(node, gpu)));
    object_set(&object, "errors",
               errors_json(&gpu_device(node, instances_whole(node, gpu))->condition));
    object_set(&object, "utilization", good ? utilization_json(node, gpu) : json_null());
    object_set(&object, "memory_used_bytes",
               json_count(good ? gpu->memory_used : UNKNOWN, UNKNOWN));
    object_set(&object, "memory_total_bytes", json_count(device->memory_total, UNKNOWN));
    object_set(&object, "power_watts",
               json_ratio(gpu->milliwatts, good && gpu->milliwatts != UNKNOWN ? 1000 : 0));
    object_set(&object, "jobs", jobs);
    object_set(&object, "tenants", parties);
    return object_done(&object);
}

json_t *status_gpus_json(const struct node *node, const struct device_list *list)
{
    json_t *gpus = json_array();

    for (const struct gpu *gpu = NULL; (gpu = devices_next(node, gpu));)
        if (!list || device_list_has(list, gpu->key) ||
            device_list_has(list, instances_whole(node, gpu)->key))
            array_add(&gpus, gpu_json(node, gpu));
    return gpus;
}

json_t *status_json(const struct node *node)
{
    struct object object = object_new();

    object_set(&object, "node", json_string(node->config.node.name));
    object_set(&object, "time", json_time(clock_wall()));
    object_set(&object, "driver_problem", json_text(driver_problem(node)));
    object_set(&object, "ledger_problem", json_text(node->store_problem.text));
    object_set(&object, "gpus", status_gpus_json(node, NULL));
    return object_done(&object);
}
