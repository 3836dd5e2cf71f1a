/* The `gpus` of a status. What others may see is marked, rather than what they may not, so that a
 * new field is private until someone decides otherwise. */
#include "api/live.h"
#include "util/field.h"
#include "util/mapping.h"

#define PUBLIC  2 /* of a tenant: it is shown to everyone */
#define LASTING 4 /* it is still known once the node is stale */

const char *const gpu_state_names[GPU_STATES] = {"free", "held", "outsider", "failed", "stale"};

#define ROW struct tenant_status
static const struct mapping evidence_rows[] = {
    MAP("uid", COUNT, label.uid),
    MAP("name", TEXT, label.name),
    MAP("account", TEXT, label.account),
    MAP("partition", TEXT, label.partition),
    MAP("qos", TEXT, label.qos),
    MAP("nodes", NONZERO, label.nodes),
    MAP("leased", FLAG, evidence.leased),
    MAP("assigned", FLAG, evidence.assigned),
    MAP("outside_process", FLAG, evidence.outside),
    MAP("verdict", TEXT, evidence.verdict),
    MAP("used", MAYBE, evidence.used),
    MAP("idle_since", TIME, evidence.idle.since),
    MAP("idle_seconds", MILLIONTHS, evidence.idle.length),
    MAP("cpu_idle_since", TIME, evidence.cpu.since),
    MAP("cpu_idle_seconds", MILLIONTHS, evidence.cpu.length),
    MAP("stalled_seconds", MILLIONTHS, evidence.stalled),
    MAP("recent_use", OTHER, evidence.recent),
    {0},
};

static const struct mapping tenant_rows[] = {
    MAP("id", TEXT, label.id, .marks = LASTING),
    MAP("alias", TEXT, label.alias, .marks = LASTING),
    MAP("scheduler", TEXT, label.scheduler, .marks = LASTING | PUBLIC),
    MAP("scope", TEXT, label.scope, .marks = LASTING),
    MAP("key", NONZERO, key, .marks = LASTING),
    MAP("user", TEXT, label.user, .marks = LASTING),
    MAP("holds", FLAG, holds, .marks = LASTING | PUBLIC | MAP_REQUIRED),
    MAP("start", TIME, start, .marks = LASTING),
    MAP("pids", OTHER, pids),
    MAP("memory_bytes", COUNT, memory, .marks = PUBLIC),
    MAP("idle_seconds", MILLIONTHS, idle, .marks = PUBLIC),
    MAP("evidence", OBJECT, evidence.known, .inner = evidence_rows),
    MAP("intrudes", FLAG, intrudes, .marks = LASTING | PUBLIC),
    MAP("suspended", FLAG, suspended, .marks = PUBLIC),
    MAP("wasteful", TEXT, wasteful, .marks = PUBLIC),
    {0},
};
#undef ROW

#define ROW struct gpu_status
static const struct mapping withdrawal_rows[] = {
    MAP("since", TIME, condition.withdrawn_wall),
    MAP("reason", TEXT, condition.reason),
    {0},
};

static const struct mapping error_rows[] = {
    MAP("xids", COUNT, condition.xids),
    MAP("last_xid", COUNT, condition.last_xid),
    MAP("last_xid_time", TIME, condition.last_xid_wall),
    MAP("corrected", COUNT, condition.corrected),
    MAP("uncorrected", COUNT, condition.uncorrected),
    MAP("remapped_rows", COUNT, condition.remapped_rows),
    {0},
};

static const struct mapping gpu_rows[] = {
    MAP("uuid", TEXT, uuid, .marks = LASTING),
    MAP("node", TEXT, node, .marks = LASTING),
    MAP("index", COUNT, index, .marks = LASTING | MAP_REQUIRED),
    MAP("instance", COUNT, instance, .marks = LASTING),
    MAP("parent_uuid", TEXT, parent, .marks = LASTING),
    MAP("name", TEXT, name, .marks = LASTING),
    MAP("state", OTHER, state),
    MAP("health", TEXT, health),
    MAP("problem", TEXT, problem),
    MAP("warning", TEXT, warning),
    MAP("withdrawn", OBJECT, withdrawn, .inner = withdrawal_rows),
    MAP("errors", OBJECT, errors_known, .inner = error_rows),
    MAP("utilization", MILLIONTHS, utilization),
    MAP("video_utilization", MILLIONTHS, video),
    MAP("memory_used_bytes", COUNT, memory_used),
    MAP("memory_total_bytes", COUNT, memory_total, .marks = LASTING),
    MAP("power_watts", MILLIONTHS, power),
    {0},
};

static json_t *tenant_json(const struct tenant_status *tenant, bool shown)
{
    struct object object = mapping_write(tenant_rows, tenant, shown ? 0 : PUBLIC);
    json_t *pids = shown ? json_array() : json_null();

    for (size_t i = 0; shown && i < tenant->pids.count; i++)
        array_add(&pids, json_integer(tenant->pids.at[i]));
    object_set(&object, "pids", pids);

    char text[RECENT_TEXT_SIZE];
    json_t *json = object_done(&object), *evidence = json_object_get(json, "evidence");
    recent_format(&tenant->evidence.recent, text);
    if (json_is_object(evidence) &&
        json_object_set_new(evidence, "recent_use", json_text(text)) < 0) {
        json_decref(json);
        return NULL;
    }
    return json;
}

json_t *gpu_status_json(const struct gpu_status *gpu, const struct viewer *viewer)
{
    struct object object = mapping_write(gpu_rows, gpu, 0);
    json_t *jobs = json_array(), *tenants = json_array();

    ARRAY_FOREACH(tenant, &gpu->tenants) {
        bool shown = viewer_sees(viewer, tenant->label.user);

        if (shown && tenant->holds && tenant->label.id[0])
            array_add(&jobs, json_string(tenant->label.id));
        array_add(&tenants, tenant_json(tenant, shown));
    }
    object_set(&object, "state", json_string(gpu_state_names[gpu->state]));
    object_set(&object, "jobs", jobs);
    object_set(&object, "tenants", tenants);
    return object_done(&object);
}

json_t *gpu_statuses_json(const gpu_statuses *gpus, const struct viewer *viewer)
{
    json_t *list = json_array();

    ARRAY_FOREACH(gpu, gpus)
        array_add(&list, gpu_status_json(gpu, viewer));
    return list;
}

/* One that is absent counts as empty. */
static int check_list(const json_t *object, const char *name, json_type type, struct error *err)
{
    const json_t *list = json_object_get(object, name), *element;
    bool good = !list || json_is_array(list);
    size_t i;

    json_array_foreach(list, i, element)
        good &= json_typeof(element) == type;
    return good ? 0 : error_set(err, "'%s' is not a list of what it should be", name);
}

static int read_tenant(const json_t *json, struct tenant_status *tenant, struct error *err)
{
    const json_t *pids = json_object_get(json, "pids");

    if (mapping_read(tenant_rows, json, tenant, err) < 0 ||
        check_list(json, "pids", JSON_INTEGER, err) < 0)
        return -1;
    if (recent_parse(field_text(json_object_get(json, "evidence"), "recent_use"),
                     &tenant->evidence.recent) < 0)
        return error_set(err, "'recent_use' cannot be read");
    if (array_reserve(&tenant->pids, json_array_size(pids)) < 0)
        return error_memory(err);
    for (; tenant->pids.count < json_array_size(pids); tenant->pids.count++)
        tenant->pids.at[tenant->pids.count] =
            json_integer_value(json_array_get(pids, tenant->pids.count));
    return 0;
}

static int read_gpu(const json_t *json, struct gpu_status *gpu, struct error *err)
{
    const json_t *tenants = json_object_get(json, "tenants"), *tenant;
    size_t i;

    if (mapping_read(gpu_rows, json, gpu, err) < 0 ||
        check_list(json, "jobs", JSON_STRING, err) < 0 ||
        check_list(json, "tenants", JSON_OBJECT, err) < 0)
        return -1;
    /* A state that we do not know is stale. */
    while (gpu->state < STATE_STALE &&
           !text_equal(field_text(json, "state"), gpu_state_names[gpu->state]))
        gpu->state++;
    /* With no room to spare, since a hub keeps thousands. */
    gpu->tenants.room = json_array_size(tenants);
    if (gpu->tenants.room &&
        !(gpu->tenants.at = calloc(gpu->tenants.room, sizeof(*gpu->tenants.at))))
        return error_memory(err);
    json_array_foreach(tenants, i, tenant)
        if (read_tenant(tenant, array_push(&gpu->tenants), err) < 0)
            return -1;
    return 0;
}

int gpu_statuses_read(const json_t *list, gpu_statuses *gpus, struct error *err)
{
    int result = json_is_array(list) ? 0 : error_set(err, "it has no list of GPUs");

    if (array_reserve(gpus, json_array_size(list)) < 0)
        result = error_memory(err);
    for (size_t i = 0; result == 0 && i < json_array_size(list); i++)
        result = read_gpu(json_array_get(list, i), array_push(gpus), err);
    if (result < 0)
        gpu_statuses_free(gpus);
    return result;
}

void gpu_statuses_free(gpu_statuses *gpus)
{
    ARRAY_FOREACH(gpu, gpus) {
        ARRAY_FOREACH(tenant, &gpu->tenants)
            array_free(&tenant->pids);
        array_free(&gpu->tenants);
    }
    array_free(gpus);
}

void gpu_status_make_stale(struct gpu_status *gpu, const char *why)
{
    mapping_clear(gpu_rows, gpu, LASTING);
    ARRAY_FOREACH(tenant, &gpu->tenants) {
        mapping_clear(tenant_rows, tenant, LASTING);
        tenant->evidence.recent = (struct recent){0};
    }
    gpu->state = STATE_STALE;
    TEXT_COPY(gpu->health, "stale");
    text_append(gpu->problem, sizeof(gpu->problem), "the node is stale: %s", why);
}
