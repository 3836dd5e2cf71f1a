#include "owner/owner.h"

#include "owner/cgroup.h"
#include "owner/schedulers.h"
#include "util/text.h"
#include "util/user.h"

/* All of "nvidia-cuda-mps-server" that fits in a comm. */
#define MPS_NAME "nvidia-cuda-mps"

static bool is_mps_server(const struct proc *proc)
{
    return text_after(proc->name, MPS_NAME) && proc_runs_program(proc->id.pid, MPS_NAME) == 1;
}

bool owner_is_host_root(const struct proc *proc, const char *name)
{
    struct cgroup_place place;

    if (!text_equal(proc->name, name) || proc_uid(proc->id.pid) != 0)
        return false;
    /* Whoever supplies a container's image is root inside it. */
    cgroupfs_place(proc, &place);
    return place.kind != OWNER_CONTAINER;
}

static void take_job(struct owner *owner, struct cgroup_place *place)
{
    const struct scheduler_owners *scheduler = owner_scheduler(place->scheduler);

    if (!*place->id && scheduler->name_cgroup)
        scheduler->name_cgroup(place, &owner->proc);
    owner->scheduler = place->scheduler;
    TEXT_COPY(owner->id, place->id);
    TEXT_COPY(owner->run, place->run);
    if (place->uid != NO_UID)
        owner->uid = place->uid;
}

int owner_find(pid_t pid, struct owner *owner)
{
    struct cgroup_place place;
    struct proc again;

    *owner = (struct owner){.kind = OWNER_USER, .uid = NO_UID};
    if (proc_read(pid, &owner->proc) < 0)
        return -1;
    owner->uid = proc_uid(pid);
    cgroupfs_place(&owner->proc, &place);
    owner->kind = place.kind;
    if (place.kind == OWNER_JOB)
        take_job(owner, &place);
    for (size_t i = 0; owner_schedulers[i]; i++) {
        const struct scheduler_owners *it = owner_schedulers[i];

        if (it->find && (!owner->scheduler || text_equal(owner->scheduler, it->name)) &&
            it->find(owner)) {
            owner->kind = OWNER_JOB;
            owner->scheduler = it->name;
        }
    }
    if (is_mps_server(&owner->proc))
        owner->kind = OWNER_MPS_SERVER;

    /* Had it gone meanwhile, a job's process would pass for an outsider. */
    return proc_read(pid, &again) == 0 && again.id.start == owner->proc.id.start ? 0 : -1;
}
