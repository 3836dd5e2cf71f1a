/* The devices now, and who is on them. */
#include "node/status.h"
#include "core/evidence.h"
#include "core/verdict.h"
#include "util/text.h"

#define CPU_FRESH (3 * DRAIN_PERIOD)

static struct policy_spell spell_of(const struct engine *engine, usec_t from, usec_t to)
{
    return from != UNKNOWN && from <= to
               ? (struct policy_spell){from + engine->ledger->skew, .length = to - from}
               : (struct policy_spell){.length = UNKNOWN};
}

/* Where its present run of idleness began, or the last gap in it ended. A restart forgets when a
 * shared device's use could last not be split. */
static usec_t idle_since(const struct engine *engine, const struct job_gpu *gpu)
{
    usec_t since = max64(gpu->rhythm.until - gpu->rhythm.idle, gpu->rhythm.resumed);

    since = max64(since, ledger_device(engine->ledger, gpu->device)->cursor.covered_since);
    return gpu->usage.shared > 0 ? max64(since, engine->started) : since;
}

static struct policy_spell cpu_spell(const struct engine *engine, const struct job *job)
{
    /* These can go on without a process, and then use no CPU. */
    bool empty =
        !job->has_processes && (job_is(job, SCHEDULER_RESERVE) || traits_of(job)->can_be_asked);
    bool fresh = job->cpu_measured > 0 && engine->now - job->cpu_until < CPU_FRESH;
    usec_t from = max64(job->cpu_until - job->cpu_idle, job->start);

    return spell_of(engine, empty || fresh ? from : UNKNOWN, empty ? engine->now : job->cpu_until);
}

static void describe_job(const struct engine *engine, const struct job *job, int64_t device,
                         struct tenant_status *tenant)
{
    const struct job_gpu *gpu = job_find_gpu(job, device);
    enum verdict verdict = verdict_of(engine->ledger, job);

    tenant->label = job->label;
    tenant->key = job->key;
    tenant->start = job->start_wall;
    tenant->suspended = job->suspended_since > 0;
    tenant->idle = tenant->suspended ? UNKNOWN : jobs_idle_time(engine, gpu);
    tenant->evidence.known = true;
    tenant->evidence.leased = job->leased;
    tenant->evidence.assigned = !job->holds_where_seen;
    tenant->evidence.used = gpu ? verdict_used(engine->ledger, gpu) : UNKNOWN;
    tenant->evidence.idle = !gpu || tenant->idle == UNKNOWN
                                ? spell_of(engine, UNKNOWN, 0)
                                : spell_of(engine, idle_since(engine, gpu), gpu->rhythm.until);
    tenant->evidence.cpu = cpu_spell(engine, job);
    TEXT_COPY(tenant->evidence.verdict, verdict_name(verdict));
    if (!gpu || tenant->idle == UNKNOWN)
        return;
    tenant->evidence.recent = gpu->phases.recent;
    if (verdict == VERDICT_STALLED)
        tenant->evidence.stalled = min64(evidence_spin(gpu), recent_length(&gpu->phases.recent));
}

static int describe_tenant(const struct engine *engine, const struct gpu *gpu, int64_t key,
                           bool fresh, struct tenant_status *status)
{
    const struct job *job = ledger_job(engine->ledger, key);
    struct job *holder;

    status->label.uid = status->idle = status->evidence.stalled = UNKNOWN;
    status->holds = device_open_claim(gpu->device, CLAIM_HOLD, key);
    status->intrudes = !status->holds && jobs_holding(engine, gpu, &holder) > 0;
    if (job)
        describe_job(engine, job, gpu->key, status);
    if (!fresh)
        status->memory = status->idle = UNKNOWN;
    ARRAY_FOREACH(tenant, tenants_of(gpu)) {
        if (tenant->gone_at || !tenant->party || tenant->job != key)
            continue;
        status->evidence.outside |= tenant->outside;
        if (array_put(&status->pids, tenant->id.pid) < 0)
            return -1;
        status->memory = status->memory == UNKNOWN || tenant->bytes == UNKNOWN
                             ? UNKNOWN
                             : status->memory + tenant->bytes;
    }
    return 0;
}

static struct device_time latest_work(const struct engine *engine, const struct gpu *gpu)
{
    usec_t from = max64(gpu->device->cursor.until - DRAIN_PERIOD, engine->now - 2 * DRAIN_PERIOD);

    return device_work(gpu->device, from, FOREVER);
}

/* In millionths. */
static int64_t utilization_of(const struct engine *engine, const struct gpu *gpu,
                              struct device_time work)
{
    bool rate_is_recent = engine->now - gpu->rate_at < 2 * DRAIN_PERIOD;

    if (work.covered < SECOND && rate_is_recent && gpu->rate != UNKNOWN)
        return gpu->rate * 10000;
    return work.covered > 0 ? (work.busy * 1000000 + work.covered / 2) / work.covered : UNKNOWN;
}

/* An instance has the errors of its GPU. */
static void describe_health(const struct engine *engine, const struct gpu *gpu,
                            struct gpu_status *status)
{
    const struct condition *withdrawal = vitals_withdrawal(engine, gpu);
    struct standing standing = vitals_standing(engine, gpu);
    struct condition *condition = &status->condition;

    status->state = standing.fit ? STATE_FREE : STATE_FAILED;
    TEXT_COPY(status->health, standing.health);
    TEXT_COPY(status->problem, standing.problem);
    TEXT_COPY(status->warning, standing.warning);
    status->errors_known = true;
    *condition = instances_whole(engine, gpu)->device->condition;
    condition->last_xid = condition->last_xid ? condition->last_xid : UNKNOWN;
    if ((status->withdrawn = withdrawal)) {
        condition->withdrawn_wall = withdrawal->withdrawn_wall;
        TEXT_COPY(condition->reason, withdrawal->reason);
    }
}

static int describe_gpu(const struct engine *engine, const struct gpu *gpu,
                        struct gpu_status *status)
{
    const struct device *device = gpu->device;
    enum gpu_health health = devices_health(engine, gpu, NULL);
    bool good = health == HEALTH_GOOD, held = false;
    struct device_time work = latest_work(engine, gpu);

    TEXT_COPY(status->uuid, device->uuid);
    TEXT_COPY(status->parent, device->parent);
    TEXT_COPY(status->name, device->name);
    TEXT_COPY(status->node, engine->config->node.name);
    status->index = device->index;
    status->instance = device->instance;
    status->utilization = good ? utilization_of(engine, gpu, work) : UNKNOWN;
    status->video = good && work.video > 0 ? work.video * 1000000 / work.covered : UNKNOWN;
    status->power = good && gpu->milliwatts != UNKNOWN ? gpu->milliwatts * 1000 : UNKNOWN;
    status->memory_used = good ? gpu->memory_used : UNKNOWN;
    status->memory_total = device->memory_total;
    status->excluded = leases_excludes(engine, gpu);
    describe_health(engine, gpu, status);
    ARRAY_FOREACH(claim, &device->claims) {
        bool hold = claim->kind == CLAIM_HOLD;
        struct tenant_status *tenant;

        if (claim->to != FOREVER || claim->kind == CLAIM_SUSPENSION ||
            (!hold && device_open_claim(device, CLAIM_HOLD, claim->job)))
            continue;
        if (!(tenant = array_push(&status->tenants)) ||
            describe_tenant(engine, gpu, claim->job, good, tenant) < 0)
            return -1;
        held |= hold && tenant->key;
    }
    if (!good)
        status->state = health == HEALTH_FAILED ? STATE_FAILED : STATE_STALE;
    else if (status->tenants.count > 0)
        status->state = held ? STATE_HELD : STATE_OUTSIDER;
    gpu_status_judge(status, engine->config);
    return 0;
}

int status_gather(const struct engine *engine, const struct device_list *wanted, gpu_statuses *gpus)
{
    struct gpu_status *status;

    for (const struct gpu *gpu = NULL; (gpu = devices_next(engine, gpu));)
        if ((!wanted || device_list_has(wanted, gpu->key) ||
             device_list_has(wanted, instances_whole(engine, gpu)->key)) &&
            (!(status = array_push(gpus)) || describe_gpu(engine, gpu, status) < 0))
            return -1;
    return 0;
}

json_t *status_gpus_json(const struct engine *engine, const struct device_list *wanted)
{
    gpu_statuses gpus = {0};
    json_t *list =
        status_gather(engine, wanted, &gpus) < 0 ? NULL : gpu_statuses_json(&gpus, &viewer_of_all);

    gpu_statuses_free(&gpus);
    return list;
}
