/* Which job a process on a device belongs to, from the surest evidence to the weakest. */
#include "engine/attribution/state.h"
#include "util/names.h"
#include "util/text.h"

/* Display servers, compositors and greeters, by the 15 characters that a process's name keeps. */
#define DESKTOP_PROGRAMS                                                                           \
    "Xorg Xwayland gnome-shell mutter-x11-fram kwin_wayland kwin_x11 plasmashell sddm-greeter "    \
    "sddm-greeter-qt cinnamon xfwm4 marco picom sway weston Hyprland cosmic-comp"

/* Where jobs share a session and name themselves, one can join the process group of another
 * user's job, or claim its id. A cgroup, which gives no root, can do neither. */
static bool is_impostor(const struct job *job, const struct owner *owner)
{
    return job && traits_of(job)->ids_forgeable && job->label.uid != (int64_t)owner->uid &&
           (owner->root.pid || (owner->kind == OWNER_USER && owner->uid != 0));
}

/* The job that a scheduler says the process is in. One that we had not heard of is adopted. */
static struct job *scheduler_job(struct engine *engine, const struct owner *owner,
                                 struct tenant *tenant)
{
    struct job_label label = {.uid = owner->uid == NO_UID ? UNKNOWN : (int64_t)owner->uid};
    usec_t start = book_time(engine, owner->proc.id.start);

    TEXT_COPY(label.scheduler, owner->scheduler);
    TEXT_COPY(label.id, owner->id[0] ? owner->id : owner->run);
    TEXT_COPY(label.run, owner->run);

    struct job *job = jobs_find(engine, &label);
    if (job && job->end == FOREVER && is_impostor(job, owner))
        return NULL;
    if (job && job->end == FOREVER && (job_is(job, SCHEDULER_BEGIN) || owner->root.pid))
        jobs_follow(engine, job, owner->proc.id);
    else if (job && job->end == FOREVER)
        engine->host.census_note(engine->host.census, owner);
    if (job && start < job->end)
        return job;

    usec_t last_end = jobs_last_end(engine, &label, NULL);
    if (start < last_end) {
        tenant->orphan = true;
        return NULL;
    }

    struct census_reading family = {.first_start = owner->root.start};
    if (!owner->root.pid) {
        engine->host.census_note(engine->host.census, owner);
        engine->host.census_read(engine->host.census, label.scheduler, label.id, &family);
    }
    if (family.first_start > 0)
        start = max64(min64(start, book_time(engine, family.first_start)), last_end);
    if (!(job = jobs_add(engine, &label, start)))
        return NULL;
    traits_note_presence(engine, label.scheduler);
    job->holds_where_seen = 1;
    job->backup_pid = owner->root.pid;
    job->backup_start = owner->root.start;
    jobs_follow(engine, job, owner->root);
    return job;
}

/* A reservation, or a job begun with no PID, takes its user's processes on the devices that it
 * holds. */
static struct job *holder_of_same_user(const struct engine *engine, const struct gpu *gpu,
                                       uid_t uid)
{
    struct job *found = NULL;

    ARRAY_FOREACH(claim, &gpu->device->claims) {
        struct job *job = ledger_job(engine->ledger, claim->job);

        if (claim->kind == CLAIM_HOLD && claim->to == FOREVER && job &&
            (job_is(job, SCHEDULER_BEGIN) || job_is(job, SCHEDULER_RESERVE)) && !job->pid &&
            job->label.uid == (int64_t)uid)
            found = job;
    }
    return found;
}

/* A process that names no user is the sole holder's, unless it was there before the hold. */
static struct job *holder_by_default(const struct engine *engine, const struct gpu *gpu,
                                     const struct tenant *tenant, const struct owner *owner)
{
    struct job *holder = NULL;

    if (jobs_holding(engine, gpu, &holder) != 1 || !holder)
        return NULL;
    if (!owner)
        return gpu->looked_at >= holder->start || holder->start < engine->started ? holder : NULL;

    bool nameless = owner->kind == OWNER_CONTAINER ||
                    (owner->uid == 0 && job_is(holder, SCHEDULER_BEGIN) && !holder->pid);
    return nameless && book_time(engine, tenant->id.start) + CLOCK_TICK >= holder->start ? holder
                                                                                         : NULL;
}

/* Anyone can give a process such a name, but not make its file root's. A user can still load code
 * of their own into that program, so one that the site has not named must behave like a desktop. */
static enum exemption exemption_of(const struct engine *engine, const struct owner *owner)
{
    const char *listed = engine->config->node.ignore_programs, *name = owner->proc.name;
    bool named = names_have(listed, name);
    bool desktop = owner->kind == OWNER_USER && text_in_list(DESKTOP_PROGRAMS, name) &&
                   !names_have(listed, "none");

    if ((!named && !desktop) || engine->host.proc_runs_program(owner->proc.id.pid, name) != 1)
        return EXEMPT_NEVER;
    return named || owner->uid == 0 ? EXEMPT_ALWAYS : EXEMPT_WHILE_MODEST;
}

struct job *identify_tenant(struct engine *engine, const struct gpu *gpu, struct tenant *tenant)
{
    struct owner owner;
    struct job *job;

    if (!tenant->id.start || engine->host.owner_find(tenant->id.pid, &owner) < 0 ||
        owner.proc.id.start != tenant->id.start)
        return tenant->orphan || tenant->uid != NO_UID
                   ? NULL
                   : holder_by_default(engine, gpu, tenant, NULL);
    tenant->uid = owner.uid;
    tenant->mps_server =
        owner.kind == OWNER_MPS_SERVER ||
        (tenants_have_mps_clients(gpu) && text_after(owner.proc.name, "nvidia-cuda-mps"));
    job = jobs_by_ancestry(engine, &owner.proc);
    /* What outlasts a reservation may be adopted by the next. */
    if (is_impostor(job, &owner) || (job && job->end != FOREVER && job->expires))
        job = NULL;
    if (job && job->end == FOREVER)
        return job;
    if (!job && owner.scheduler && !engine->stand_in)
        job = traits_named(owner.scheduler)->job_of
                  ? traits_named(owner.scheduler)->job_of(engine, &owner)
                  : scheduler_job(engine, &owner, tenant);
    /* No hook will end such a job, so a restart must find its processes again by this one. */
    if (job && job->end == FOREVER && !job->announced && !traits_of(job)->job_of) {
        job->pid = tenant->id.pid;
        job->pid_start = tenant->id.start;
        ledger_touch_job(engine->ledger, job);
    }
    tenant->exemption = job ? EXEMPT_NEVER : exemption_of(engine, &owner);
    /* Root runs the node's services, and an MPS server works for others. */
    tenant->unattached = !job && owner.kind == OWNER_USER && owner.uid != 0 &&
                         owner.uid != NO_UID && !tenant->mps_server &&
                         tenant->exemption == EXEMPT_NEVER;
    if (job || tenant->orphan || tenant->exemption != EXEMPT_NEVER)
        return job;
    /* An MPS server sits on several GPUs, so being on a job's GPU does not put it in its tree. */
    if (tenant->mps_server)
        return holder_of_same_user(engine, gpu, owner.uid);
    if ((job = holder_of_same_user(engine, gpu, owner.uid)) ||
        (job = holder_by_default(engine, gpu, tenant, &owner)))
        jobs_follow(engine, job, tenant->id);
    tenant->unattached &= !job;
    return job;
}
