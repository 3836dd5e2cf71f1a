/* The devices now, and who is on them. */
#include "node/status.h"
#include "core/verdict.h"
#include "util/json.h"

#define CPU_FRESH (3 * DRAIN_PERIOD)

static void set_spell(const struct engine *engine, struct object *object, const char *since,
                      const char *seconds, usec_t from, usec_t to)
{
    bool known = from != UNKNOWN && from <= to;

    object_set(object, since, json_time(known ? from + engine->ledger->skew : FOREVER));
    object_set(object, seconds, json_seconds(to - from, known));
}

/* Where its present run of idleness began, or the last gap in it ended. A restart forgets when a
 * shared device's use could last not be split. */
static usec_t idle_since(const struct engine *engine, const struct job_gpu *gpu)
{
    usec_t since = max64(gpu->rhythm.until - gpu->rhythm.idle, gpu->rhythm.resumed);

    since = max64(since, ledger_device(engine->ledger, gpu->device)->cursor.covered_since);
    return gpu->usage.shared > 0 ? max64(since, engine->started) : since;
}

static void set_cpu(const struct engine *engine, struct object *object, const struct job *job)
{
    /* These can go on without a process, and then use no CPU. */
    bool empty =
        !job->has_processes && (job_is(job, SCHEDULER_RESERVE) || traits_of(job)->can_be_asked);
    bool fresh = job->cpu_measured > 0 && engine->now - job->cpu_until < CPU_FRESH;
    usec_t from = max64(job->cpu_until - job->cpu_idle, job->start);

    set_spell(engine, object, "cpu_idle_since", "cpu_idle_seconds", empty || fresh ? from : UNKNOWN,
              empty ? engine->now : job->cpu_until);
}

/* What policy needs to know of a job on a device, beyond the rest of the status. */
static json_t *evidence_json(const struct engine *engine, const struct job *job, int64_t device)
{
    const struct job_gpu *gpu = job ? job_find_gpu(job, device) : NULL;

    if (!job)
        return json_null();

    struct object object = object_new();
    bool measured = jobs_idle_time(engine, gpu) != UNKNOWN;
    object_set(&object, "uid", json_count(job->label.uid, UNKNOWN));
    object_set(&object, "account", json_text(job->label.account));
    object_set(&object, "partition", json_text(job->label.partition));
    object_set(&object, "qos", json_text(job->label.qos));
    object_set(&object, "nodes", json_count(job->label.nodes, 0));
    object_set(&object, "leased", json_boolean(job->leased));
    object_set(&object, "assigned", json_boolean(!job->holds_where_seen));
    object_set(&object, "verdict", json_string(verdict_name(verdict_of(engine->ledger, job))));
    object_set(&object, "used",
               gpu ? json_boolean(verdict_used(engine->ledger, gpu)) : json_null());
    set_spell(engine, &object, "idle_since", "idle_seconds",
              measured ? idle_since(engine, gpu) : UNKNOWN, measured ? gpu->rhythm.until : 0);
    set_cpu(engine, &object, job);
    return object_done(&object);
}

static json_t *pids_json(const struct gpu *gpu, int64_t job, int64_t *bytes)
{
    json_t *pids = json_array();

    *bytes = 0;
    ARRAY_FOREACH(tenant, tenants_of(gpu)) {
        if (tenant->gone_at || !tenant->party || tenant->job != job)
            continue;
        array_add(&pids, json_integer(tenant->id.pid));
        *bytes = *bytes == UNKNOWN || tenant->bytes == UNKNOWN ? UNKNOWN : *bytes + tenant->bytes;
    }
    return pids;
}

static json_t *party_json(const struct engine *engine, const struct gpu *gpu, int64_t key,
                          bool fresh)
{
    const struct job *job = ledger_job(engine->ledger, key);
    usec_t idle = jobs_idle_time(engine, job ? job_find_gpu(job, gpu->key) : NULL);
    struct job *holder;
    bool holds = device_open_claim(gpu->device, CLAIM_HOLD, key);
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
    object_set(&object, "evidence", evidence_json(engine, job, gpu->key));
    object_set(&object, "intrudes", json_boolean(!holds && jobs_holding(engine, gpu, &holder) > 0));
    return object_done(&object);
}

static json_t *utilization_json(const struct engine *engine, const struct gpu *gpu)
{
    const struct device *device = gpu->device;
    usec_t from = max64(device->cursor.until - DRAIN_PERIOD, engine->now - 2 * DRAIN_PERIOD);
    struct device_time work = device_work(device, from, FOREVER);
    bool rate_is_recent = engine->now - gpu->rate_at < 2 * DRAIN_PERIOD;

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

static json_t *gpu_json(const struct engine *engine, const struct gpu *gpu)
{
    const struct device *device = gpu->device;
    json_t *jobs = json_array(), *parties = json_array();
    struct object object = object_new();
    struct standing standing = vitals_standing(engine, gpu);
    const char *state = standing.fit ? "free" : "failed";
    enum gpu_health health = devices_health(engine, gpu, NULL);
    bool good = health == HEALTH_GOOD;

    ARRAY_FOREACH(claim, &device->claims) {
        const struct job *job = ledger_job(engine->ledger, claim->job);
        bool hold = claim->kind == CLAIM_HOLD;

        if (claim->to != FOREVER || (!hold && device_open_claim(device, CLAIM_HOLD, claim->job)))
            continue;
        if (hold && job)
            array_add(&jobs, json_string(job->label.id));
        array_add(&parties, party_json(engine, gpu, claim->job, good));
    }
    if (!good)
        state = health == HEALTH_FAILED ? "failed" : "stale";
    else if (json_array_size(parties) > 0)
        state = json_array_size(jobs) > 0 ? "held" : "outsider";

    object_set(&object, "uuid", json_text(device->uuid));
    object_set(&object, "node", json_string(engine->config->node.name));
    object_set(&object, "index", json_integer(device->index));
    object_set(&object, "instance", json_count(device->instance, UNKNOWN));
    object_set(&object, "parent_uuid", json_text(device->parent));
    object_set(&object, "name", json_text(device->name));
    object_set(&object, "state", json_string(state));
    object_set(&object, "health", json_string(standing.health));
    object_set(&object, "problem", json_text(standing.problem));
    object_set(&object, "warning", json_text(standing.warning));
    object_set(&object, "withdrawn", withdrawal_json(vitals_withdrawal(engine, gpu)));
    object_set(&object, "errors", errors_json(&instances_whole(engine, gpu)->device->condition));
    object_set(&object, "utilization", good ? utilization_json(engine, gpu) : json_null());
    object_set(&object, "memory_used_bytes",
               json_count(good ? gpu->memory_used : UNKNOWN, UNKNOWN));
    object_set(&object, "memory_total_bytes", json_count(device->memory_total, UNKNOWN));
    object_set(&object, "power_watts",
               json_ratio(gpu->milliwatts, good && gpu->milliwatts != UNKNOWN ? 1000 : 0));
    object_set(&object, "jobs", jobs);
    object_set(&object, "tenants", parties);
    return object_done(&object);
}

json_t *status_gpus_json(const struct engine *engine, const struct device_list *list)
{
    json_t *gpus = json_array();

    for (const struct gpu *gpu = NULL; (gpu = devices_next(engine, gpu));)
        if (!list || device_list_has(list, gpu->key) ||
            device_list_has(list, instances_whole(engine, gpu)->key))
            array_add(&gpus, gpu_json(engine, gpu));
    return gpus;
}

json_t *status_json(const struct engine *engine)
{
    struct object object = object_new();

    object_set(&object, "node", json_string(engine->config->node.name));
    object_set(&object, "time", json_time(clock_wall()));
    object_set(&object, "driver_problem", json_text(devices_problem(engine)));
    object_set(&object, "ledger_problem", json_text(engine->store_problem.text));
    object_set(&object, "gpus", status_gpus_json(engine, NULL));
    return object_done(&object);
}
