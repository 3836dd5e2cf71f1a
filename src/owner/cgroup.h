/* What the text of /proc/PID/cgroup says of a process. No I/O. */
#ifndef GPUTALLY_OWNER_CGROUP_H
#define GPUTALLY_OWNER_CGROUP_H

#include "owner/owner.h"

#define CGROUP_PATH_SIZE 1024

struct cgroup {
    char controllers[64];        /* as in "cpu,cpuacct"; empty for the v2 hierarchy */
    char path[CGROUP_PATH_SIZE]; /* within that hierarchy; empty for none */
};

struct cgroup_place {
    enum owner_kind kind; /* never OWNER_MPS_SERVER */
    const char *scheduler;
    char id[OWNER_ID_SIZE]; /* of the job or the container */
    char run[16];
    char step[32];     /* the component below the job's, if that names a step */
    uid_t uid;         /* NO_UID unless the path gives it */
    struct cgroup job; /* in a hierarchy that counts CPU time, if the job is in one */
};

/* Whether only root can have made this cgroup. */
typedef bool cgroup_vouch_fn(const struct cgroup *cgroup);

/* A job or container is believed outright at the top of a hierarchy or below systemd's system
 * slices, never below a user's slice, and anywhere else if vouch() says so. */
void cgroup_parse(const char *text, cgroup_vouch_fn *vouch, struct cgroup_place *place);

bool cgroup_counts_cpu(const struct cgroup *cgroup);

/* For one component of a path. The second gives the N of exactly PREFIX N SUFFIX, or -1. */
bool cgroup_name_ends(const char *text, const char *suffix);
int64_t cgroup_name_number(const char *name, const char *prefix, const char *suffix);

/* ---- The cgroup file systems. */

/* Where the process is. What cannot be read is OWNER_USER, and so is the container that we
 * ourselves run in. */
void cgroupfs_place(const struct proc *proc, struct cgroup_place *place);

/* The folder at which a cgroup is mounted, or -1. */
int cgroupfs_folder(const struct cgroup *cgroup, char *folder, size_t size);

/* The same, by one line of mountinfo, which it cuts up. */
int cgroupfs_match_mount(char *line, const struct cgroup *cgroup, char *folder, size_t size);

/* CPU time used in and below a folder, or -1. `identity` changes if the folder is made anew. */
usec_t cgroupfs_cpu(const char *folder, bool v2, ino_t *identity);

/* Whether any process is in or below a folder. */
bool cgroupfs_populated(const char *folder, bool v2);

/* The number after `key` in a file of "KEY NUMBER" lines; with "", the file's only number. Or -1.
 */
int64_t cgroupfs_number(const char *folder, const char *file, const char *key);

/* The sum of that file's only number over the folders in `folder` whose names match `pattern`.
 * Returns how many have the file. */
int cgroupfs_sum_below(const char *folder, const char *pattern, const char *file, int64_t *sum);

/* Reads a file in a folder, as file_read() does. */
ssize_t cgroupfs_read(const char *folder, const char *file, char *text, size_t size);
/* As cgroupfs_number(), from the file's text. */
int64_t cgroupfs_find_number(const char *text, const char *key);

#endif
