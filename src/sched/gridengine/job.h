/* A Grid Engine job, as this host sees it. */
#ifndef GPUTALLY_SCHED_GRIDENGINE_JOB_H
#define GPUTALLY_SCHED_GRIDENGINE_JOB_H

#include "owner/owner.h"
#include "sched/facts.h"

/* ---- sge_shepherd: the root process above each Grid Engine job. It works in the job's spool
 * folder, whose name, such as active_jobs/12.3, gives the job and the task. */

#define SHEPHERD_CONFIG_BYTES (1 << 20)

struct shepherd {
    struct proc_id id;
    uint32_t job, task;         /* the task is 1 outside arrays too */
    char folder[PATH_MAX - 32]; /* its spool folder; there is room to add a file's name */
};

/* The nearest true sge_shepherd among the process and its ancestors. */
bool shepherd_above(const struct proc *proc, struct shepherd *shepherd);

/* "12", or "12.3" for a task of an array. `config` is the text of that spool file, or NULL. */
void shepherd_job_id(const struct shepherd *shepherd, const char *config, char id[OWNER_ID_SIZE]);

/* ---- The job whose prolog or epilog this process is. All of it is learnt from the sge_shepherd
 * above and its spool folder, since the environment is the submitter's. Every call here can hang.
 */

#define GRIDENGINE_RESOURCE "gpu"

struct gridengine_job {
    struct shepherd shepherd;
    struct job_facts facts; /* without the uid */
    /* Whether the site lets a hook exit with 99, and with 100. If not, that stops the queue. */
    bool may_requeue, may_fail;
};

int gridengine_job_read(struct gridengine_job *job, struct error *err);

/* For an epilog: how it ended. qdel and a time limit both show only as a signal. */
enum end_reason gridengine_job_end(const struct gridengine_job *job);

/* How many GPUs it asked for on this host, by the qmaster's word, which also gives its time limit.
 * This replaces the environment of the process with the shepherd's. */
int gridengine_job_gpus(struct gridengine_job *job, usec_t timeout, int64_t *gpus,
                        struct error *err);

/* The same from the text of `qstat -j JOB -xml`. */
int gridengine_request_parse(const char *xml, int64_t slots, int64_t *gpus, struct error *err);

/* Sets variables for the job, over any that the submitter gave. */
int gridengine_job_export(const struct gridengine_job *job, json_t *variables, struct error *err);

/* The epilog also runs after a prolog that sent the job back. The mark tells it that it did not. */
int gridengine_job_mark(const struct gridengine_job *job, struct error *err);
bool gridengine_job_is_marked(const struct gridengine_job *job);

/* The output of a command of Grid Engine's, to be freed; NULL if it fails. */
char *gridengine_ask(const char *const argv[], usec_t timeout, struct error *err);

#endif
