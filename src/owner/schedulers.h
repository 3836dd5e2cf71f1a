/* How a scheduler's processes are known. Each scheduler's folder defines this as NAME_owners. */
#ifndef GPUTALLY_OWNER_SCHEDULERS_H
#define GPUTALLY_OWNER_SCHEDULERS_H

#include "owner/cgroup.h"

/* All but the name may be left out. */
struct scheduler_owners {
    const char *name; /* as in job_label.scheduler */

    /* Returns how many components of a cgroup's path, from part[0] on, lead to a job's cgroup, and
     * fills in what they say of the job. Returns 0 for no match, and -1 for the scheduler's own
     * cgroup, below which nothing else counts. It may look as far as part[3]. */
    int (*match_cgroup)(const char *const *part, struct cgroup_place *place);
    /* Sets place->id, where the path has none. */
    void (*name_cgroup)(struct cgroup_place *place, const struct proc *proc);
    const char *service;  /* a systemd unit in those paths that is never delegated to a user */
    bool searches_cgroup; /* a job's cgroup is to be looked for among all of its processes */

    /* Where it suspends a job by freezing cgroups below the job's, and never by a signal if it has
     * those: a pattern for their names, and in v2 what follows that. */
    const char *frozen_steps, *frozen_below;

    /* Whether owner->proc is in a job, by evidence that no user can forge. If so, it fills in what
     * it knows. It is also called, with OWNER_JOB, for a process in one of its own cgroups. */
    bool (*find)(struct owner *owner);

    /* For a scheduler whose jobs the census follows from their birth: whether the process is at the
     * top of a job, and of which. Until it can tell, its name begins with `root_prefix`. */
    bool (*is_job_root)(const struct proc *proc, char id[OWNER_ID_SIZE]);
    const char *root_prefix;
};

/* In the order of sched/all.h, and then NULL. */
extern const struct scheduler_owners *const owner_schedulers[];

/* An empty one if there is no such scheduler. */
const struct scheduler_owners *owner_scheduler(const char *name);

#endif
