/* sge_shepherd: the root process above each Grid Engine job. It works in the job's spool folder,
 * whose name, such as active_jobs/12.3, gives the job and the task. */
#ifndef GPUTALLY_SCHED_GRIDENGINE_OWNERS_H
#define GPUTALLY_SCHED_GRIDENGINE_OWNERS_H

#include "owner/owner.h"

#define SHEPHERD_CONFIG_BYTES (1 << 20)

struct shepherd {
    struct proc_id id;
    uint32_t job, task; /* the task is 1 outside arrays too */
    char folder[32];    /* the way to the spool folder, through /proc */
};

/* The nearest true sge_shepherd among the process and its ancestors. */
bool shepherd_above(const struct proc *proc, struct shepherd *shepherd);

/* "12", or "12.3" for a task of an array. `config` is the text of that spool file, or NULL. */
void shepherd_job_id(const struct shepherd *shepherd, const char *config, char id[OWNER_ID_SIZE]);

#endif
