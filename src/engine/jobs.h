/* Jobs in memory: finding them, their devices, their processes and their CPU time. */
#ifndef GPUTALLY_ENGINE_JOBS_H
#define GPUTALLY_ENGINE_JOBS_H

#include "engine/devices.h"
#include "engine/traits.h"

/* What is asked of a device at each edge of a hold. */
#define EDGE_CALLS                                                                                 \
    (CALL(GPU_HEALTH) | CALL(GPU_ENERGY) | CALL(GPU_MEMORY) | CALL(GPU_SAMPLES) |                  \
     CALL(GPU_COMPUTE) | CALL(GPU_ACTIVITY))

/* The latest run in memory, ended or not. An empty scope on either side matches any, except for
 * jobs from `begin`. */
struct job *jobs_find(const struct engine *engine, const struct job_label *label);
/* The same, of those that had begun by that time. */
struct job *jobs_find_at(const struct engine *engine, const struct job_label *label, usec_t time);
/* The end of the latest run, in memory or stored: FOREVER if it runs, and 0 if there is none. */
usec_t jobs_last_end(const struct engine *engine, const struct job_label *label, int64_t *key);
/* Gives a label that has only a uid its user's name, or for the time being the number. */
void jobs_name_user(const struct engine *engine, struct job_label *label);
/* Whether the name service is to be asked about its user. */
bool jobs_lacks_name(const struct job *job);
/* Fails if that user may not start another job of their own now; with NO_UID, if nobody may. */
int jobs_check_room(const struct engine *engine, uid_t uid, struct error *err);
struct job *jobs_add(struct engine *engine, const struct job_label *label, usec_t start);
/* Adds one that only this node knows: a `run` or a stay, whose id is `prefix` and its key. */
struct job *jobs_add_local(struct engine *engine, const char *scheduler, const char *prefix,
                           uid_t uid, usec_t start);
/* ledger_settle(), having marked the jobs about which an answer is still to come. */
void jobs_settle(struct engine *engine);

/* ---- Their devices ---- */

/* Makes its holds those that `facts` list. */
void jobs_set_gpus(struct engine *engine, struct job *job, const struct job_facts *facts);
/* Its process has turned up on a device. */
void jobs_seen_on(struct engine *engine, struct job *job, struct device *device);
/* The number of the device's running holders; *one is one of them. */
int jobs_holding(const struct engine *engine, const struct gpu *gpu, struct job **one);
/* Whether some job that holds what it is seen on has yet to be seen. */
bool jobs_expect_someone(const struct engine *engine);
/* Look now at the devices of a job that has just begun or ended. */
void jobs_look_at(struct engine *engine, const struct job *job);
/* Look now at a running job's devices, and go on until they are booked up to `time`. */
void jobs_look_until(struct engine *engine, const struct job *job, usec_t time);

/* For how long the job has now left the device idle; UNKNOWN unless that is being measured. */
static inline usec_t jobs_idle_time(const struct engine *engine, const struct job_gpu *gpu)
{
    return gpu && engine->now - gpu->rhythm.until < 3 * DRAIN_PERIOD ? gpu->rhythm.idle : UNKNOWN;
}

/* ---- Their processes, and their ends ---- */

static inline struct proc_id job_root(const struct job *job)
{
    return (struct proc_id){(pid_t)job->pid, job->pid_start};
}

static inline struct proc_id job_backup(const struct job *job)
{
    return (struct proc_id){(pid_t)job->backup_pid, job->backup_start};
}

/* That process and its descendants are the job's. */
void jobs_follow(struct engine *engine, struct job *job, struct proc_id root);
void jobs_unfollow(struct engine *engine, const struct job *job);
/* The job in whose tree the process is, if any. */
struct job *jobs_by_ancestry(const struct engine *engine, const struct proc *proc);
/* Whether any of its processes but its root is alive. */
bool jobs_outlives_root(struct engine *engine, struct job *job);
void jobs_end(struct engine *engine, struct job *job, usec_t end);
/* How it has ended, or is about to, unless a reason that says more is known. */
void jobs_note_end(struct engine *engine, struct job *job, int64_t reason);
/* Reads CPU time, and ends the jobs that live only as long as their processes. With `young_only` it
 * ends none, and reads only those that have just begun or whose job_cpu_due() has come. */
void jobs_poll(struct engine *engine, bool young_only);
/* To come before new samples are booked, so that those of a suspension are never taken for
 * idleness. */
void jobs_notice_suspensions(struct engine *engine);
/* Takes up the jobs of a ledger that has just been loaded. */
void jobs_resume(struct engine *engine);

#endif
