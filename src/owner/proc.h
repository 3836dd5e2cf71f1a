/* What /proc says of one process. Times are on the boot clock. */
#ifndef GPUTALLY_OWNER_PROC_H
#define GPUTALLY_OWNER_PROC_H

#include <stdbool.h>
#include <sys/types.h>

#include "util/units.h"

/* The inode of /proc/self/ns/pid in the first PID namespace, on every kernel. */
#define HOST_PID_NAMESPACE 0xEFFFFFFCu

/* How far up a process's tree anyone looks. */
#define PROC_MOST_ANCESTORS 256

/* PIDs are reused; a PID and its start time, within one boot, are not. */
struct proc_id {
    pid_t pid;
    usec_t start;
};

struct proc {
    struct proc_id id;
    pid_t parent, group, session;
    bool zombie;
    bool headless; /* its first thread has ended, and others run on: no zombie */
    bool thread;   /* the id is that of a thread other than the first */
    usec_t cpu;    /* user and system time, with that of the children it has waited for */
    usec_t reaped; /* those children's part of `cpu` */
    char name[20]; /* its comm: the process's own choice, so a hint at most */
};

/* Whether we are in the host's PID namespace. Elsewhere a PID from the driver can name another
 * process, or none, so nothing may be signalled or stopped on the driver's word. */
bool proc_driver_pids_are_ours(void);

struct word proc_path(pid_t pid, const char *file); /* "/proc/PID/FILE" */

/* -1 if there is no such process. */
int proc_read(pid_t pid, struct proc *proc);

/* False at init, or if the parent has gone. The two may be one struct. */
bool proc_read_parent(const struct proc *child, struct proc *parent);

/* Reads the text of /proc/PID/stat. */
int proc_parse(const char *text, struct proc *proc);

/* The real uid, or NO_UID. */
uid_t proc_uid(pid_t pid);

/* Whether that very process still runs. A zombie does not. */
bool proc_alive(struct proc_id id);

/* Whether the PID is that of a process, zombies included and threads not. This and proc_runtime()
 * go round /proc, and cost a small fraction of proc_read(). */
bool proc_exists(pid_t pid);

/* Its own CPU time in nanoseconds, or -1. */
int64_t proc_runtime(pid_t pid);

/* 1 if the process runs a plain file of root's, not set-uid, whose name begins with `prefix`; 0 if
 * it does not; -1 if we may not know. */
int proc_runs_program(pid_t pid, const char *prefix);

/* The same, whoever owns the file. */
int proc_runs_file(pid_t pid, const char *prefix);

#endif
