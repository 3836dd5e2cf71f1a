/* Leases that have been granted: making, showing, extending and ending them. */

#include "node/leases.h"
#include "util/json.h"
#include "util/log.h"
#include "util/text.h"
#include "util/units.h"

#define LASTING      MINUTE    /* for an outsider, not to be taken for a job that is just leaving */
#define HIDDEN_BYTES (1 << 30) /* more than any driver keeps for itself */

bool grants_is_for_scheduler(const struct job *job)
{
    return !job_is(job, SCHEDULER_RUN) && !job_is(job, SCHEDULER_RESERVE);
}

bool grants_is_excluded(struct node *node, const struct gpu *gpu)
{
    char list[CONFIG_TEXT_SIZE], *rest = NULL;

    if (gpu->slot != GPU_NO_DEVICE && node->slots[gpu->slot].identity.ordinal == UNKNOWN)
        return true; /* no variable could steer a program to it */
    TEXT_COPY(list, node->config.leases.exclude_gpus);
    for (char *word = strtok_r(list, ", \t", &rest); word; word = strtok_r(NULL, ", \t", &rest))
        if (device_is_called(gpu_device(node, gpu), word))
            return true;
    return false;
}

/* Whether anything is on the device, and whose it is if it is all one outsider's. */
static bool is_occupied(const struct node *node, const struct gpu *gpu, int64_t *occupant)
{
    bool any = false;

    *occupant = UNKNOWN;
    ARRAY_FOREACH(tenant, &gpu->tenants) {
        const struct job *job = ledger_job(node->ledger, tenant->job);
        bool outsider = job && job_is(job, SCHEDULER_OUTSIDER);

        if (tenant->gone_at || tenant->ignored)
            continue;
        *occupant = outsider && (!any || *occupant == job->label.uid) ? job->label.uid : UNKNOWN;
        any = true;
    }
    return any;
}

static bool is_squatted(const struct node *node, const struct gpu *gpu)
{
    const struct device *device = gpu_device(node, gpu);

    ARRAY_FOREACH(claim, &device->claims)
        if (claim->kind == CLAIM_PRESENCE && claim->to == FOREVER &&
            node_now(node) - claim->from > LASTING &&
            !device_open_claim(device, CLAIM_HOLD, claim->job))
            return true;
    return false;
}

/* Where the lists may leave processes out, memory in use must stand for them. Elsewhere it must
 * not: some parts count pages that the system merely keeps. */
static bool hides_someone(const struct gpu *gpu)
{
    return gpu->memory_used > HIDDEN_BYTES &&
           ((gpu->refused & CALL(GPU_COMPUTE)) || !proc_driver_pids_are_ours());
}

void grants_view(struct node *node, usec_t fresh_since, struct view *view)
{
    struct lease_table *table = &view->table;

    *table = (struct lease_table){.per_user = node->config.leases.max_gpus_per_user};
    view->unseen = 0;
    for (struct gpu *gpu = NULL; (gpu = devices_next(node, gpu));) {
        const struct device *device = gpu_device(node, gpu);
        int at = table->count;
        struct job *holder;

        if (gpu->divided || at == LEASE_MAX_GPUS)
            continue;
        table->count++;
        view->gpus[at] = gpu;
        table->place[at] = gpu->slot == GPU_NO_DEVICE ? "" : node->slots[gpu->slot].identity.place;
        if (vitals_standing(node, gpu).fit && !grants_is_excluded(node, gpu))
            table->usable |= gpu_set_of(at);
        table->vendor[at] = gpu_vendor_of(device->uuid);
        if (identify_holders(node, gpu, &holder) > 0 ||
            identify_holders(node, instances_whole(node, gpu), &holder) > 0)
            table->held |= gpu_set_of(at);
        if (is_occupied(node, gpu, &table->occupant[at]) || hides_someone(gpu))
            table->occupied |= gpu_set_of(at);
        if (is_squatted(node, gpu))
            table->squatted |= gpu_set_of(at);
        if (gpu->listed_at < max64(fresh_since, gpu->edge)) {
            view->unseen |= gpu_set_of(at);
            table->occupied |= gpu_set_of(at);
            table->occupant[at] = UNKNOWN;
        }
    }
}

static bool is_lease(const struct job *job)
{
    return job->leased && job->end == FOREVER;
}

int grants_held_by(const struct node *node, int64_t uid)
{
    int count = 0;

    ARRAY_FOREACH(job, &node->ledger->jobs)
        if (is_lease(*job) && (*job)->label.uid == uid && !grants_is_for_scheduler(*job))
            ARRAY_FOREACH(gpu, &(*job)->gpus)
                count += (int)gpu->held;
    return count;
}

static struct job *add_job(struct node *node, const struct ticket *ticket, usec_t now)
{
    const char *kind = ticket->kind == ORDER_RUN ? SCHEDULER_RUN : SCHEDULER_RESERVE;

    if (ticket->kind != ORDER_JOB)
        return jobs_add_local(node, kind, kind, (uid_t)ticket->label.uid, now);

    /* An earlier run of this id, or this one as it was found before it asked. */
    struct job *earlier = jobs_find(node, &ticket->label);
    if (earlier && earlier->end == FOREVER)
        jobs_end(node, earlier, now);
    return jobs_add(node, &ticket->label, now);
}

struct job *grants_make(struct node *node, const struct ticket *ticket, const struct view *view,
                        gpu_set set)
{
    usec_t now = node_now(node);
    struct job *job = add_job(node, ticket, now);

    if (!job)
        return NULL;
    job->leased = 1;
    job->announced = now;
    job->asker = ticket->asker.pid;
    job->asker_start = ticket->asker.start;
    job->pid = ticket->root.pid;
    job->pid_start = ticket->root.start;
    job->backup_pid = ticket->command.pid;
    job->backup_start = ticket->command.start;
    job->expires = ticket->kind == ORDER_RESERVE ? now + ticket->duration : 0;
    for (int at = 0; at < view->table.count; at++) {
        if (!(set & gpu_set_of(at)))
            continue;
        ledger_hold(node->ledger, gpu_device(node, view->gpus[at]), job);
        /* What outlived an earlier reservation is its user's to adopt like the rest. */
        ARRAY_FOREACH(tenant, &view->gpus[at]->tenants)
            tenant->orphan = false;
    }
    jobs_follow(node, job, ticket->root);
    jobs_follow(node, job, ticket->command);
    if (ticket->adopts)
        tenants_reconsider(node);
    watch_edge(node, job);
    return job;
}

/* A runtime counts only the devices that answer, so one that does not shifts the indices after it.
 * So does MIG, whose instances have no index at all. */
static bool indices_are_sound(const struct node *node, int vendor)
{
    ARRAY_FOREACH(gpu, &node->gpus)
        if (gpu_device(node, gpu)->present && devices_health(node, gpu, NULL) != HEALTH_GOOD &&
            gpu_vendor_of(gpu_device(node, gpu)->uuid) == vendor)
            return false;
    return !node->config.leases.export_uuids && !instances_exist(node);
}

static void set_variable(const char *name, const char *value, void *object)
{
    object_set(object, name, value ? json_string(value) : json_null());
}

static json_t *environment_json(const struct node *node, const struct job *job)
{
    char uuids[UUID_SIZE * GPU_MAX_DEVICES] = "";
    struct object object = object_new();

    for (int vendor = 0; vendor < gpu_vendor_count; vendor++) {
        struct gpu_choice choice = {.by_uuid = !indices_are_sound(node, vendor),
                                    .mixed = node->info.made_by[vendor] < node->info.devices};

        ARRAY_FOREACH(held, &job->gpus) {
            const struct gpu *gpu = &node->gpus.at[held->device - 1];
            const struct device *device = gpu_device(node, gpu);

            if (!held->held || gpu_vendor_of(device->uuid) != vendor ||
                choice.count == GPU_MAX_DEVICES)
                continue;
            choice.at[choice.count].uuid = device->uuid;
            choice.at[choice.count].index = device->index;
            choice.at[choice.count++].ordinal =
                gpu->slot == GPU_NO_DEVICE ? UNKNOWN : node->slots[gpu->slot].identity.ordinal;
            text_append(uuids, sizeof(uuids), "%s%s", *uuids ? "," : "", device->uuid);
        }
        if (choice.count > 0 || node->info.made_by[vendor] > 0)
            gpu_vendors[vendor]->steer(&choice, set_variable, &object);
    }
    set_variable("GPUTALLY_GPU_UUIDS", uuids, &object);
    set_variable("GPUTALLY_LEASE", job->label.id, &object);
    return object_done(&object);
}

json_t *grants_json(const struct node *node, const struct job *job)
{
    struct object object = object_new();
    json_t *gpus = json_array();
    usec_t idle = FOREVER;

    ARRAY_FOREACH(gpu, &job->gpus) {
        const struct device *device = ledger_device(node->ledger, gpu->device);

        if (!gpu->held)
            continue;
        array_add(&gpus, json_pack("{s:I, s:o, s:o}", "index", (json_int_t)device->index,
                                   "instance", json_count(device->instance, UNKNOWN), "uuid",
                                   json_text(device->uuid)));
        idle = min64(idle, node_idle_time(node, gpu));
    }
    object_set(&object, "id", json_string(job->label.id));
    object_set(&object, "scheduler", json_string(job->label.scheduler));
    object_set(&object, "user", json_text(job->label.user));
    object_set(&object, "pid", json_count(job->pid, 0));
    object_set(&object, "start", json_time(job->start_wall));
    object_set(&object, "expires",
               json_time(job->expires ? job->expires + node->ledger->skew : FOREVER));
    object_set(&object, "idle_seconds", json_seconds(idle, idle != UNKNOWN));
    object_set(&object, "gpus", gpus);
    object_set(&object, "environment", environment_json(node, job));
    return object_done(&object);
}

json_t *grants_list_json(const struct node *node)
{
    json_t *leases = json_array();

    ARRAY_FOREACH(job, &node->ledger->jobs)
        if (is_lease(*job))
            array_add(&leases, grants_json(node, *job));
    return leases;
}

/* The lease that the request names, if the caller may change it; otherwise the request is answered.
 */
static struct job *find_own(struct node *node, struct request *request)
{
    const char *id = json_string_value(json_object_get(request->body, "id"));
    struct job *job = NULL;

    ARRAY_FOREACH(each, &node->ledger->jobs)
        if (is_lease(*each) && text_equal((*each)->label.id, id))
            job = *each;
    bool trusted = events_may_send(node, request);
    if (!job)
        request_fail(request, 404, "no lease '%.128s' is in force; `gputally leases` lists them",
                     id ? id : "");
    else if (!trusted && job->label.uid != (int64_t)request->uid)
        request_fail(request, 403, "permission denied: lease %s is %s's", job->label.id,
                     request->viewer.sees_all ? job->label.user : "another user");
    else if (!trusted && grants_is_for_scheduler(job))
        request_fail(request, 403, "lease %s is a scheduler's job, and ends with it",
                     job->label.id);
    else
        return job;
    return NULL;
}

static void commit_and_reply(struct node *node, struct request *request, const struct job *job)
{
    if (node_commit(node, STORE_DURABLY) < 0)
        request_fail(request, 503, "%s, so this holds only until the daemon restarts",
                     node->store_problem.text);
    else
        request_reply(request, grants_json(node, job));
}

void leases_release(struct node *node, struct request *request)
{
    struct job *job = find_own(node, request);

    if (!job)
        return;
    if (job->label.uid != (int64_t)request->uid)
        log_info("uid %lu has released %s's lease %s", (unsigned long)request->uid, job->label.user,
                 job->label.id);
    jobs_end(node, job, node_now(node));
    commit_and_reply(node, request, job);
}

void leases_extend(struct node *node, struct request *request)
{
    usec_t more = json_integer_value(json_object_get(request->body, "duration_us"));
    usec_t longest = node->config.leases.max_duration;
    struct job *job = find_own(node, request);

    if (!job)
        return;
    if (!job->expires) {
        request_fail(request, 400,
                     "lease %s lasts as long as its processes, and has no end to put off",
                     job->label.id);
    } else if (more < SECOND) {
        request_fail(request, 400, "an extension is of 1s or more");
    } else if (more > longest - (job->expires - job->start)) {
        request_fail(request, 400,
                     "a reservation on this node lasts at most %s in all, so %s can have %s more",
                     duration_format(longest).text, job->label.id,
                     duration_format(max64(longest - (job->expires - job->start), 0)).text);
    } else {
        job->expires += more;
        ledger_touch_job(node->ledger, job);
        commit_and_reply(node, request, job);
    }
}
