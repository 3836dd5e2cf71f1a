#include "owner/owner.h"

#include "owner/cgroupfs.h"
#include "owner/lsf.h"
#include "owner/shepherd.h"
#include "owner/stepd.h"
#include "sched/condor/starter.h"
#include "util/text.h"
#include "util/user.h"

/* All of "nvidia-cuda-mps-server" that fits in a comm. */
#define MPS_NAME "nvidia-cuda-mps"

static bool is_mps_server(const struct proc *proc)
{
    return text_after(proc->name, MPS_NAME) && proc_runs_program(proc->id.pid, MPS_NAME) == 1;
}

static void take_job(struct owner *owner, const struct cgroup_place *place)
{
    owner->scheduler = place->scheduler;
    TEXT_COPY(owner->id, place->id);
    TEXT_COPY(owner->run, place->run);
    if (place->uid != NO_UID)
        owner->uid = place->uid;
    if (!*owner->id && !stepd_beside(place, owner->id))
        stepd_above(&owner->proc, owner->id);
}

static void take_starter(struct owner *owner)
{
    struct proc_id starter;

    if ((owner->scheduler && !text_equal(owner->scheduler, "condor")) ||
        !starter_above(&owner->proc, &starter))
        return;
    owner->kind = OWNER_JOB;
    owner->scheduler = "condor";
    owner->starter = starter;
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
    if (place.kind == OWNER_JOB) {
        take_job(owner, &place);
    } else if (stepd_above(&owner->proc, owner->id)) {
        owner->kind = OWNER_JOB;
        owner->scheduler = "slurm";
    }
    if (owner->kind != OWNER_JOB)
        shepherd_owner(owner);
    if (owner->kind != OWNER_JOB || text_equal(owner->scheduler, SCHEDULER_LSF))
        lsf_find_job(owner);
    take_starter(owner);
    if (is_mps_server(&owner->proc))
        owner->kind = OWNER_MPS_SERVER;

    /* Had it gone meanwhile, a job's process would pass for an outsider. */
    return proc_read(pid, &again) == 0 && again.id.start == owner->proc.id.start ? 0 : -1;
}
