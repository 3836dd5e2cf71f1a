/* Leases that have been granted: making, extending and ending them. */

#include "engine/leases/state.h"
#include "util/text.h"
#include "util/units.h"

#define LASTING      MINUTE    /* for an outsider, not to be taken for a job that is just leaving */
#define HIDDEN_BYTES (1 << 30) /* more than any driver keeps for itself */

bool leases_excludes(const struct engine *engine, const struct gpu *gpu)
{
    char list[CONFIG_TEXT_SIZE], *rest = NULL;

    if (gpu_identity(engine, gpu) && gpu_identity(engine, gpu)->ordinal == UNKNOWN)
        return true; /* no variable could steer a program to it */
    TEXT_COPY(list, engine->config->leases.exclude_gpus);
    for (char *word = strtok_r(list, ", \t", &rest); word; word = strtok_r(NULL, ", \t", &rest))
        if (device_is_called(gpu->device, word))
            return true;
    return false;
}

/* Whether anything is on the device, and whose it is if it is all one outsider's. */
static bool is_occupied(const struct engine *engine, const struct gpu *gpu, int64_t *occupant)
{
    bool any = false;

    *occupant = UNKNOWN;
    ARRAY_FOREACH(tenant, tenants_of(gpu)) {
        const struct job *job = ledger_job(engine->ledger, tenant->job);
        bool outsider = job && job_is(job, SCHEDULER_OUTSIDER);

        if (tenant->gone_at || tenant->ignored)
            continue;
        *occupant = outsider && (!any || *occupant == job->label.uid) ? job->label.uid : UNKNOWN;
        any = true;
    }
    return any;
}

static bool may_have_desktop(const struct engine *engine, const struct gpu *gpu)
{
    ARRAY_FOREACH(tenant, tenants_of(gpu)) {
        const struct job *job = ledger_job(engine->ledger, tenant->job);

        if (!tenant->gone_at && !tenant->ignored && (tenant->draws || tenant->exemption) && job &&
            job_is(job, SCHEDULER_OUTSIDER))
            return true;
    }
    return false;
}

static bool is_squatted(const struct engine *engine, const struct gpu *gpu)
{
    ARRAY_FOREACH(claim, &gpu->device->claims)
        if (claim->kind == CLAIM_PRESENCE && claim->to == FOREVER &&
            engine->now - claim->from > LASTING &&
            !device_open_claim(gpu->device, CLAIM_HOLD, claim->job))
            return true;
    return false;
}

/* Where the lists may leave processes out, memory in use must stand for them. Elsewhere it must
 * not: some parts count pages that the system merely keeps. */
static bool hides_someone(const struct engine *engine, const struct gpu *gpu)
{
    return gpu->memory_used > HIDDEN_BYTES &&
           ((gpu->refused & CALL(GPU_COMPUTE)) || !engine->host.proc_driver_pids_are_ours());
}

void grants_view(struct engine *engine, usec_t fresh_since, struct view *view)
{
    struct lease_table *table = &view->table;

    *table = (struct lease_table){.per_user = engine->config->leases.max_gpus_per_user};
    view->unseen = view->drawn_on = 0;
    for (struct gpu *gpu = NULL; (gpu = devices_next(engine, gpu));) {
        int at = table->count;
        struct job *holder;

        if (gpu->divided || at == LEASE_MAX_GPUS)
            continue;
        table->count++;
        view->gpus[at] = gpu;
        table->place[at] = gpu_identity(engine, gpu) ? gpu_identity(engine, gpu)->place : "";
        if (vitals_standing(engine, gpu).fit && !leases_excludes(engine, gpu))
            table->usable |= gpu_set_of(at);
        table->vendor[at] = gpu_vendor_of(gpu->device->uuid);
        if (jobs_holding(engine, gpu, &holder) > 0 ||
            jobs_holding(engine, instances_whole(engine, gpu), &holder) > 0)
            table->held |= gpu_set_of(at);
        if (is_occupied(engine, gpu, &table->occupant[at]) || hides_someone(engine, gpu))
            table->occupied |= gpu_set_of(at);
        if (may_have_desktop(engine, gpu))
            view->drawn_on |= gpu_set_of(at);
        if (is_squatted(engine, gpu))
            table->squatted |= gpu_set_of(at);
        if (gpu->listed_at < max64(fresh_since, gpu->edge)) {
            view->unseen |= gpu_set_of(at);
            table->occupied |= gpu_set_of(at);
            table->occupant[at] = UNKNOWN;
        }
    }
}

int grants_held_by(const struct engine *engine, int64_t uid)
{
    int count = 0;

    ARRAY_FOREACH(job, &engine->ledger->live)
        if (leases_is_in_force(*job) && (*job)->label.uid == uid && !leases_is_for_scheduler(*job))
            ARRAY_FOREACH(gpu, &(*job)->gpus)
                count += (int)gpu->held;
    return count;
}

static struct job *add_job(struct engine *engine, const struct ticket *ticket, usec_t now)
{
    const char *kind = ticket->kind == ORDER_RUN ? SCHEDULER_RUN : SCHEDULER_RESERVE;

    if (ticket->kind != ORDER_JOB)
        return jobs_add_local(engine, kind, kind, (uid_t)ticket->label.uid, now);

    /* An earlier run of this id, or this one as it was found before it asked. */
    struct job *earlier = jobs_find(engine, &ticket->label);
    if (earlier && earlier->end == FOREVER)
        jobs_end(engine, earlier, now);
    return jobs_add(engine, &ticket->label, now);
}

struct job *grants_make(struct engine *engine, const struct ticket *ticket, const struct view *view,
                        gpu_set set)
{
    usec_t now = engine->now;
    struct job *job = add_job(engine, ticket, now), *holder;

    assert((set & view->table.usable) == set && gpu_set_size(set) == ticket->count);
    if (!job)
        return NULL;
    job->leased = 1;
    if (ticket->kind != ORDER_JOB) {
        job->label.submit = ticket->since + engine->ledger->skew;
        TEXT_COPY(job->label.array, ticket->label.array);
    }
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
        assert(jobs_holding(engine, view->gpus[at], &holder) == 0);
        ledger_hold(engine->ledger, view->gpus[at]->device, job);
        tenants_forget_orphans(view->gpus[at]);
    }
    jobs_follow(engine, job, ticket->root);
    jobs_follow(engine, job, ticket->command);
    if (ticket->adopts)
        tenants_reconsider(engine);
    jobs_look_at(engine, job);
    return job;
}

/* A runtime counts only the devices that answer, so one that does not shifts the indices after it.
 * So does MIG, whose instances have no index at all. */
static bool indices_are_sound(const struct engine *engine, int vendor)
{
    ARRAY_FOREACH(gpu, &engine->gpus)
        if (gpu->device->present && devices_health(engine, gpu, NULL) != HEALTH_GOOD &&
            gpu_vendor_of(gpu->device->uuid) == vendor)
            return false;
    return !engine->config->leases.export_uuids && !instances_exist(engine);
}

void leases_steer(const struct engine *engine, const struct job *job, gpu_variable_setter *set,
                  void *arg)
{
    char uuids[UUID_SIZE * GPU_MAX_DEVICES] = "";

    for (int vendor = 0; vendor < gpu_vendor_count; vendor++) {
        struct gpu_choice choice = {.by_uuid = !indices_are_sound(engine, vendor),
                                    .mixed = devices_driver(engine)->made_by[vendor] <
                                             devices_driver(engine)->devices};

        ARRAY_FOREACH(held, &job->gpus) {
            const struct gpu *gpu = &engine->gpus.at[held->device - 1];

            if (!held->held || gpu_vendor_of(gpu->device->uuid) != vendor ||
                choice.count == GPU_MAX_DEVICES)
                continue;
            choice.at[choice.count].uuid = gpu->device->uuid;
            choice.at[choice.count].index = gpu->device->index;
            choice.at[choice.count++].ordinal =
                gpu_identity(engine, gpu) ? gpu_identity(engine, gpu)->ordinal : UNKNOWN;
            text_append(uuids, sizeof(uuids), "%s%s", *uuids ? "," : "", gpu->device->uuid);
        }
        if (choice.count > 0 || devices_driver(engine)->made_by[vendor] > 0)
            gpu_vendors[vendor]->steer(&choice, set, arg);
    }
    set("GPUTALLY_GPU_UUIDS", uuids, arg);
    set("GPUTALLY_LEASE", job->label.id, arg);
}

/* The lease of that id, if the caller may change it. */
static int find_own(struct engine *engine, const struct caller *caller, const char *id,
                    bool sees_all, struct job **job, struct error *err)
{
    *job = NULL;
    ARRAY_FOREACH(each, &engine->ledger->live)
        if (leases_is_in_force(*each) && text_equal((*each)->label.id, id))
            *job = *each;
    if (!*job)
        return REFUSE(404, "there is no active lease '%.128s'; `gputally leases` lists them", id);
    if (!caller->trusted && (*job)->label.uid != (int64_t)caller->uid)
        return REFUSE(403, "permission denied: lease %s is %s's", id,
                      sees_all ? (*job)->label.user : "another user");
    if (!caller->trusted && leases_is_for_scheduler(*job))
        return REFUSE(403, "lease %s is a scheduler's job, and ends with it", id);
    return 200;
}

int leases_release(struct engine *engine, const struct caller *caller, const char *id,
                   bool sees_all, int64_t *key, struct error *err)
{
    struct job *job;
    int status = find_own(engine, caller, id, sees_all, &job, err);

    if (status != 200)
        return status;
    if (job->label.uid != (int64_t)caller->uid)
        engine_inform(engine, "uid %lu has released %s's lease %s", (unsigned long)caller->uid,
                      job->label.user, id);
    jobs_note_end(engine, job,
                  job->expires && job->label.uid == (int64_t)caller->uid ? END_COMPLETED
                                                                         : END_CANCELLED);
    jobs_end(engine, job, engine->now);
    *key = job->key;
    return 200;
}

int leases_extend(struct engine *engine, const struct caller *caller, const char *id, bool sees_all,
                  usec_t more, int64_t *key, struct error *err)
{
    usec_t longest = engine->config->leases.max_duration;
    struct job *job;
    int status = find_own(engine, caller, id, sees_all, &job, err);

    if (status != 200)
        return status;
    if (!job->expires)
        return REFUSE(400, "lease %s lasts as long as its processes, so it cannot be extended", id);
    if (more < SECOND)
        return REFUSE(400, "an extension must be at least 1s");
    if (more > longest - (job->expires - job->start))
        return REFUSE(400,
                      "a reservation on this node lasts at most %s in all, so %s can have %s more",
                      duration_format(longest).text, id,
                      duration_format(max64(longest - (job->expires - job->start), 0)).text);
    job->expires += more;
    ledger_touch_job(engine->ledger, job);
    *key = job->key;
    return 200;
}
