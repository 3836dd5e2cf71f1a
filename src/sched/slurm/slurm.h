/* Slurm: its hooks' environment, and what its commands say about jobs. Everything here may block,
 * so the daemon calls it only in a child process. */
#ifndef GPUTALLY_SCHED_SLURM_SLURM_H
#define GPUTALLY_SCHED_SLURM_SLURM_H

#include "sched/facts.h"
#include "sched/schedulers.h"

struct slurm_script;

/* Whether this machine has Slurm's commands. It looks at local folders only, and runs nothing. */
bool slurm_installed(const struct config *config);

/* Adds what Slurm knows of the job facts->label.id, with one single-job query. `over` is set if it
 * has ended, is pending again or has been purged; a job that is completing is not over. Any `gpus`
 * are dropped if they are more than Slurm has given it. Fails if Slurm could not be asked or
 * understood. `script` is NULL or zeroed, and is filled only if `%x` names one of its files. */
int slurm_lookup(const struct config *config, struct job_facts *facts, struct slurm_script *script,
                 struct error *err);

/* As `nodes` and `privacy` in struct scheduler. */
int slurm_machines(const struct config *config, scheduler_nodes *nodes, struct error *err);
enum job_privacy slurm_privacy(const struct config *config, bool in_use, struct error *why);
/* 1 if sacct shows users only their own jobs, which is for slurmdbd alone to say; else 0, or -1. */
int slurm_sacct_hides(const struct config *config, struct error *err);

/* ---- What the hook and the daemon's root helper keep for each other, in the folder SOCKET.slurm:
 * under a job's id, Slurm's answer, so that nobody asks twice. They name paths that root acts on,
 * so only a folder of the caller's own is used, and the daemon's account has no say in it. A record
 * is good only in this boot, and a lost one just costs another query. */

/* The record of how the last hook would have reached Slurm. */
#define SLURM_SITE_RECORD "site"

void slurm_record_save(const char *socket, const char *name, const struct job_event *record);
bool slurm_record_load(const char *socket, const char *name, struct job_event *record);
/* Does nothing to a record that is claimed. */
void slurm_record_drop(const char *socket, const char *name);

/* An Epilog claims its job's record, which may come only after the job is over. Releasing the claim
 * drops the record. */
void slurm_record_claim(const char *socket, const char *name);
bool slurm_record_is_claimed(const char *socket, const char *name);
void slurm_record_release(const char *socket, const char *name);

#endif
