/* What /proc says of one process. Times are on the boot clock. */
#ifndef GPUTALLY_OWNER_PROC_H
#define GPUTALLY_OWNER_PROC_H

#include <stdbool.h>
#include <sys/types.h>

#include "util/array.h"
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
    bool stopped;  /* by a signal, and not by a debugger */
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

/* These four see past hidepid, if there is a root helper. The first three give the files that any
 * user can read without it: stat, status, cgroup, cmdline and net/unix. */
int proc_open(pid_t pid, const char *file);
ssize_t proc_text(pid_t pid, const char *file, char *text, size_t size); /* as file_read() */
char *proc_load(pid_t pid, const char *file, size_t limit); /* to be freed; cut at the limit */
/* That process's threads; or with 0, all processes, in order. To be freed. */
typedef ARRAY(pid_t) proc_pids;
proc_pids proc_list(pid_t pid);

/* -1 if there is no such process. */
int proc_read(pid_t pid, struct proc *proc);

/* False at init, or if the parent has gone. The two may be one struct. */
bool proc_read_parent(const struct proc *child, struct proc *parent);

/* Reads the text of /proc/PID/stat. */
int proc_parse(const char *text, struct proc *proc);

/* The real uid, or NO_UID. */
uid_t proc_uid(pid_t pid);
uid_t proc_effective_uid(pid_t pid);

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

/* For a process of root's: the name of its working folder, and whether it has that socket open. */
bool proc_folder(pid_t pid, char *name, size_t size);
bool proc_has_socket(pid_t pid, const char *inode);

/* ---- What the functions above ask of root, where the kernel refuses them. */

enum proc_question {
    PROC_OPEN,
    PROC_LIST,
    PROC_FOLDER,
    PROC_LAST_FILE = PROC_FOLDER, /* up to here, the answer is a descriptor to read */
    PROC_RUNS_PROGRAM,
    PROC_RUNS_FILE,
    PROC_HAS_SOCKET,
};

/* NULL if there is nobody to ask. */
extern int (*proc_ask_root)(enum proc_question question, pid_t pid, const char *word);
/* Root's side, which trusts none of its arguments, and never waits. */
int proc_answer(enum proc_question question, pid_t pid, const char *word);

#endif
