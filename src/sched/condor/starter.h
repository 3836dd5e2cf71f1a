/* HTCondor's condor_starter, the process above each job, and the condor_startd above that. */
#ifndef GPUTALLY_SCHED_CONDOR_STARTER_H
#define GPUTALLY_SCHED_CONDOR_STARTER_H

#include <stddef.h>

#include "owner/proc.h"

#define STARTER_NAME     "condor_starter"
#define STARTD_NAME      "condor_startd"
#define STARTER_RUN_SIZE 16

/* The nearest of the process's ancestors that is a true starter: root's program, started by root's
 * startd. A pilot job's own HTCondor is true only to a daemon that runs as the pilot's user. */
bool starter_above(const struct proc *proc, struct proc_id *starter);

/* Whether a true startd started the process, and runs as `uid` when it needs no privilege. */
bool starter_startd_vouches(pid_t pid, uid_t uid);

/* The child of `starter` that the process is, or descends from. */
bool starter_step_of(struct proc_id starter, const struct proc *proc, struct proc_id *step);

/* Whether the starter has a living child that was born no later than `time`. */
bool starter_has_child_from(struct proc_id starter, usec_t time);

/* A slot serves job after job, and a job may run again, so a run is named for its starter. */
void starter_name_run(struct proc_id starter, char run[STARTER_RUN_SIZE]);

/* The rest go by names alone, and are for a process that the startd itself has started. */

bool starter_find_own_startd(struct proc_id *startd);
void starter_each(struct proc_id startd, void (*visit)(const struct proc *starter, void *arg),
                  void *arg);
/* The slot in its arguments, as in "slot1_2". A machine with one slot names none. */
bool starter_slot(pid_t starter, char *slot, size_t size);

#endif
