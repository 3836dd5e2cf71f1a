/* From the driver's process lists to who is on a device, since when, and with how much memory. */
#include "engine/attribution/state.h"

#define REMEMBERED (30 * SECOND) /* after it has gone, for the rows that still name it */
/* With no look for longer than this, we cannot say that someone stayed until now. */
#define LONGEST_BLINK MINUTE
#define DESKTOP_BYTES                                                                              \
    ((int64_t)2 << 30) /* more than a compositor has for several large screens                     \
                        */

const size_t occupancy_size = sizeof(struct occupancy);

void attribution_resume(struct engine *engine, struct gpu *gpu)
{
    gpu->occupancy->accounted_until = engine->last_stored;
    /* A drain may have been stored just before a crash, and its rows not. */
    ARRAY_FOREACH(fact, &gpu->device->facts)
        if (fact->kind == FACT_TIME && fact->steps.count > 0 && fact->split != SPLIT_UNASKED)
            gpu->occupancy->weighed_until = max64(gpu->occupancy->weighed_until, fact->to);
}

void attribution_release(struct gpu *gpu)
{
    array_free(&gpu->occupancy->tenants);
}

const tenant_list *tenants_of(const struct gpu *gpu)
{
    return &gpu->occupancy->tenants;
}

void tenants_forget_orphans(struct gpu *gpu)
{
    ARRAY_FOREACH(tenant, &gpu->occupancy->tenants)
        tenant->orphan = false;
}

struct tenant *tenants_find(const struct gpu *gpu, int64_t pid)
{
    ARRAY_FOREACH(tenant, &gpu->occupancy->tenants)
        if (tenant->id.pid == pid)
            return tenant;
    return NULL;
}

bool tenants_note_deaths(const struct engine *engine, struct gpu *gpu)
{
    bool any = false;

    ARRAY_FOREACH(tenant, &gpu->occupancy->tenants)
        if (!tenant->gone_at && !tenant->dead && tenant->id.start &&
            !engine->host.proc_exists(tenant->id.pid))
            any = tenant->dead = true;
    return any;
}

bool tenants_under_mps(const struct gpu *gpu)
{
    ARRAY_FOREACH(tenant, &gpu->occupancy->tenants)
        if (tenant->mps_server && !tenant->gone_at)
            return true;
    return tenants_have_mps_clients(gpu);
}

void tenants_reconsider(struct engine *engine)
{
    ARRAY_FOREACH(gpu, &engine->gpus) {
        ARRAY_FOREACH(tenant, &gpu->occupancy->tenants) {
            struct job *job = ledger_job(engine->ledger, tenant->job);

            if (tenant->gone_at || !job || !job_is(job, SCHEDULER_OUTSIDER))
                continue;
            /* Until the device is listed again, the stay is known by this process alone. */
            job->backup_pid = tenant->id.pid;
            job->backup_start = tenant->id.start;
            jobs_unfollow(engine, job);
            tenant->assigned = false;
            gpu->pending |= CALL(GPU_COMPUTE);
        }
    }
}

/* One process may be in several lists, with the same memory in each. */
static struct tenant *note_listed(struct engine *engine, struct gpu *gpu,
                                  const struct gpu_process *process)
{
    struct tenant *tenant = tenants_find(gpu, process->pid);
    struct proc proc;

    if (tenant && !tenant->gone_at) {
        tenant->bytes = max64(tenant->bytes, process->bytes);
        return tenant;
    }
    /* A process that has left /proc but is still listed keeps its last known owner. */
    bool found = engine->host.proc_read((pid_t)process->pid, &proc) == 0;
    if (!tenant && !(tenant = array_push(&gpu->occupancy->tenants))) {
        engine->ledger->broken = true;
        return NULL;
    }
    if (!tenant->id.pid || (found && proc.id.start != tenant->id.start))
        *tenant =
            (struct tenant){.id = {(pid_t)process->pid, found ? proc.id.start : 0}, .uid = NO_UID};
    tenant->bytes = process->bytes;
    tenant->gone_at = 0;
    tenant->draws = tenant->computes = false;
    return tenant;
}

static void merge_lists(struct engine *engine, struct gpu *gpu, usec_t now)
{
    for (size_t i = gpu->occupancy->tenants.count; i-- > 0;) {
        struct tenant *tenant = &gpu->occupancy->tenants.at[i];

        outside_count_time(engine, gpu, tenant, now);
        if (!tenant->gone_at)
            tenant->gone_at = now;
        else if (now - tenant->gone_at > REMEMBERED)
            array_remove(&gpu->occupancy->tenants, i, 1);
    }
    for (enum gpu_call list = GPU_COMPUTE; list <= GPU_MPS; list++) {
        ARRAY_FOREACH(process, &gpu->lists[list - GPU_COMPUTE]) {
            struct tenant *tenant = note_listed(engine, gpu, process);

            if (tenant)
                *(list == GPU_GRAPHICS ? &tenant->draws : &tenant->computes) = true;
        }
    }
}

/* The earliest that a process first listed now can have come. */
static usec_t arrival(const struct engine *engine, const struct gpu *gpu,
                      const struct tenant *tenant, usec_t now)
{
    usec_t since = gpu->looked_at;

    if (!gpu_is_active(gpu) && (gpu->answered & CALL(GPU_SAMPLES)))
        since = min64(since, gpu->drain_from);
    since = max64(since, max64(now - LONGEST_BLINK, gpu->device->settled));
    /* Counters give only a mean, so to cut it at the process's birth would give its work away. */
    if ((gpu->unsupported & CALL(GPU_SAMPLES)) && (gpu->answered & CALL(GPU_SAMPLES)) &&
        !gpu_is_active(gpu))
        return min64(max64(since, min64(book_time(engine, tenant->id.start), gpu->drain_from)),
                     now);
    return min64(max64(since, book_time(engine, tenant->id.start)), now);
}

/* The latest that one no longer listed can have left. A job that has begun on the device since the
 * last look is taken to have found it empty. */
static usec_t departure(const struct engine *engine, const struct gpu *gpu, int64_t job, usec_t now)
{
    usec_t until = now - gpu->looked_at > LONGEST_BLINK ? gpu->looked_at : now;

    ARRAY_FOREACH(claim, &gpu->device->claims) {
        const struct job *holder = ledger_job(engine->ledger, claim->job);

        if (claim->kind == CLAIM_HOLD && claim->job != job && holder && holder->announced &&
            claim->from > gpu->looked_at - SECOND)
            until = min64(until, claim->from);
    }
    return until;
}

static struct job *stay_of(struct engine *engine, const struct gpu *gpu,
                           const struct tenant *tenant, usec_t since)
{
    struct job *stay = NULL;

    ARRAY_FOREACH(job, &engine->ledger->live)
        if ((*job)->end == FOREVER && job_is(*job, SCHEDULER_OUTSIDER) &&
            (*job)->label.uid == (int64_t)tenant->uid && job_find_gpu(*job, gpu->key))
            stay = *job;
    if (!stay && (stay = jobs_add_local(engine, SCHEDULER_OUTSIDER, "stay", tenant->uid, since))) {
        stay->pid = tenant->id.pid;
        stay->pid_start = tenant->id.start;
    }
    if (stay)
        jobs_follow(engine, stay, tenant->id);
    return stay;
}

/* Finds its job if it is new, or if the one that it had has ended. */
static void identify(struct engine *engine, struct gpu *gpu, struct tenant *tenant, usec_t now)
{
    struct job *job = ledger_job(engine->ledger, tenant->job);

    /* An MPS server that was at work for others becomes a tenant only from now. */
    tenant->since = tenant->assigned && !tenant->party ? now : arrival(engine, gpu, tenant, now);
    if (tenant->assigned && (tenant->job == NOBODY || (job && job->end == FOREVER)))
        return;

    struct job *was = tenant->assigned ? job : NULL;
    /* One that never was in its job is no orphan of it. */
    tenant->orphan |= was && !job_is(was, SCHEDULER_OUTSIDER) && !tenant->outside;
    job = identify_tenant(engine, gpu, tenant);
    was = job && job->end != FOREVER ? job : was;
    if (was && job == was)
        job = NULL;
    if (was && !job_is(was, SCHEDULER_OUTSIDER)) {
        tenant->orphan |= !tenant->outside;
        tenant->former = was->key;
        tenant->since = max64(was->end, gpu->device->settled);
        if (tenant->uid == NO_UID && was->label.uid != UNKNOWN)
            tenant->uid = (uid_t)was->label.uid;
    }
    tenant->job = job ? job->key : NOBODY;
    tenant->assigned = true;
    tenant->outside = false;
}

/* Its user's job may have come since the last look, or no longer be taken to hold the device. */
static void place_unattached(struct engine *engine, struct gpu *gpu, struct tenant *tenant)
{
    const struct job *job = outside_job_for(engine, gpu, tenant);

    if (job ? job->key == tenant->job : !tenant->outside)
        return;
    tenant->job = job ? job->key : NOBODY;
    tenant->outside = job;
    if (!job)
        return;

    /* Word of the job may have come late, and the time since its start must not be charged twice.
     */
    const struct claim *stayed =
        tenant->stay ? device_open_claim(gpu->device, CLAIM_PRESENCE, tenant->stay) : NULL;
    usec_t came = max64(stayed ? stayed->from : FOREVER, book_time(engine, tenant->id.start));
    tenant->since = min64(tenant->since, max64(came, gpu->device->settled));
    tenant->since = tenant->outside_since = max64(tenant->since, job->start);
}

static void assign(struct engine *engine, struct gpu *gpu, struct tenant *tenant)
{
    place_unattached(engine, gpu, tenant);

    struct job *job = ledger_job(engine->ledger, tenant->job), *holder;
    usec_t since = tenant->since;

    tenant->ignored =
        tenant->exemption == EXEMPT_ALWAYS || (tenant->exemption == EXEMPT_WHILE_MODEST &&
                                               !tenant->computes && tenant->bytes <= DESKTOP_BYTES);
    if (tenant->ignored) {
        tenant->party = false;
        return;
    }
    /* An MPS server outside any job is a tenant only while it serves nobody that we know of. */
    bool in_job = job && !job_is(job, SCHEDULER_OUTSIDER);
    tenant->party = in_job || !tenant->mps_server ||
                    (!tenants_have_mps_clients(gpu) && jobs_holding(engine, gpu, &holder) == 0);
    if (!tenant->party)
        return;
    if (!job && tenant->uid != NO_UID && (job = stay_of(engine, gpu, tenant, since)))
        tenant->job = tenant->stay = job->key;
    if (job)
        jobs_seen_on(engine, job, gpu->device);
    ledger_arrive(engine->ledger, gpu->device, tenant->job, since);
}

struct footprint {
    int processes, others;
    int64_t bytes; /* or UNKNOWN */
};

static struct footprint footprint_of(const struct gpu *gpu, int64_t job)
{
    struct footprint sum = {0};

    ARRAY_FOREACH(tenant, &gpu->occupancy->tenants) {
        if (tenant->gone_at)
            continue;
        if (!tenant->party || tenant->job != job) {
            sum.others++;
            continue;
        }
        sum.processes++;
        sum.bytes =
            sum.bytes == UNKNOWN || tenant->bytes == UNKNOWN ? UNKNOWN : sum.bytes + tenant->bytes;
    }
    return sum;
}

static void note_memory(struct engine *engine, const struct gpu *gpu, struct job *job, usec_t now)
{
    struct job_gpu *used = job_find_gpu(job, gpu->key);
    struct footprint mine = footprint_of(gpu, job->key);

    if (!used)
        return;
    if (mine.processes == 0 && (used->seen || tenants_under_mps(gpu))) {
        ledger_note_memory(engine->ledger, gpu->device, job, now,
                           tenants_under_mps(gpu) ? UNKNOWN : 0);
        return;
    }
    /* Where the driver cannot size a process, a sole tenant has what the empty device does not. */
    if (mine.bytes == UNKNOWN && mine.others == 0 && gpu->memory_used != UNKNOWN &&
        gpu->memory_floor != UNKNOWN)
        mine.bytes = max64(gpu->memory_used - gpu->memory_floor, 0);
    if (mine.processes == 0 && gpu->hidden_at > job->start)
        mine.bytes = UNKNOWN;
    ledger_note_memory(engine->ledger, gpu->device, job, now, mine.bytes);
    if (mine.bytes > used->peak_memory || (mine.bytes == UNKNOWN && used->peak_memory == 0)) {
        used->peak_memory = mine.bytes;
        ledger_touch_job(engine->ledger, job);
    }
}

static void see_off(struct engine *engine, const struct gpu *gpu, int64_t key, usec_t now)
{
    struct job *job = ledger_job(engine->ledger, key);
    usec_t at = departure(engine, gpu, key, now);

    /* An MPS server gives way to its clients, who may have come at any time since the last look. */
    ARRAY_FOREACH(tenant, &gpu->occupancy->tenants) {
        if (tenant->job == key && !tenant->gone_at)
            at = min64(at, gpu->looked_at);
        if (tenant->outside && tenant->stay == key && key != NOBODY)
            at = min64(at, tenant->outside_since);
    }
    ledger_leave(engine->ledger, gpu->device, key, at);
    if (job && job_is(job, SCHEDULER_OUTSIDER))
        jobs_end(engine, job, at);
}

void tenants_update(struct engine *engine, struct gpu *gpu)
{
    usec_t now = engine->now;

    merge_lists(engine, gpu, now);
    ARRAY_FOREACH(tenant, &gpu->occupancy->tenants)
        if (!tenant->gone_at)
            identify(engine, gpu, tenant, now);
    /* Which job takes an outside process depends on whose the others are. */
    ARRAY_FOREACH(tenant, &gpu->occupancy->tenants)
        if (!tenant->gone_at)
            assign(engine, gpu, tenant);
    ARRAY_FOREACH(claim, &gpu->device->claims) {
        struct job *job;

        if (claim->to != FOREVER)
            continue;
        if ((job = ledger_job(engine->ledger, claim->job)))
            note_memory(engine, gpu, job, now);
        if (claim->kind == CLAIM_PRESENCE && footprint_of(gpu, claim->job).processes == 0)
            see_off(engine, gpu, claim->job, now);
    }
    intruders_notice(engine, gpu);

    struct footprint all = footprint_of(gpu, UNKNOWN);
    if (all.others == 0 && (gpu->answered & CALL(GPU_MEMORY)) &&
        (gpu->memory_floor == UNKNOWN || !gpu_is_active(gpu) ||
         gpu->memory_used < gpu->memory_floor))
        gpu->memory_floor = gpu->memory_used;
}

void tenants_evict(struct engine *engine, struct gpu *gpu)
{
    for (int i = 0; i < LISTS; i++)
        gpu->lists[i].count = 0;
    if (engine->books_open)
        tenants_update(engine, gpu);
}
