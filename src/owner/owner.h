/* From a PID to whoever answers for it, using only sources that its owner cannot forge. Nothing
 * here waits on a name service, a scheduler, or a lock that a user's process can hold. */
#ifndef GPUTALLY_OWNER_OWNER_H
#define GPUTALLY_OWNER_OWNER_H

#include "owner/proc.h"

#define OWNER_ID_SIZE 128

enum owner_kind {
    OWNER_USER,       /* in no scheduler's job */
    OWNER_JOB,        /* in the job named by scheduler and id */
    OWNER_CONTAINER,  /* in a container that a root daemon started: its uid says nothing */
    OWNER_MPS_SERVER, /* NVIDIA's MPS server, which works for its clients */
};

struct owner {
    enum owner_kind kind;
    struct proc proc;
    uid_t uid;
    const char *scheduler;  /* NULL if it is in no job */
    char id[OWNER_ID_SIZE]; /* the raw job id; empty if only `run` could be learnt */
    struct proc_id root;    /* the top of the job's processes, for a job that no cgroup names */
    char run[16];           /* the scheduler's name for this run, where the cgroup shows one */
    /* Where processes tell no job id, they have a starter, or failing that, a slot in `id`. */
    struct proc_id starter;
};

/* -1 if the process is not in /proc. */
int owner_find(pid_t pid, struct owner *owner);

/* Whether the process has that name, has root as its real uid, and is in no container. That does
 * not yet make it a scheduler's daemon: a user can start su or sudo under any name, and those make
 * root their real uid. So ask also which file it runs. */
bool owner_is_host_root(const struct proc *proc, const char *name);

#endif
