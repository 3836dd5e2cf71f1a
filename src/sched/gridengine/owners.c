#include "sched/gridengine/job.h"

#include <ctype.h>
#include <mntent.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "owner/schedulers.h"
#include "util/file.h"
#include "util/text.h"
#include "util/units.h"
#include "util/user.h"

#define SHEPHERD_NAME "sge_shepherd"
#define ACTIVE_JOBS   "/active_jobs/"
#define STATUS_BYTES  (1 << 20) /* enough for the kernel's limit of 65,536 groups */
#define LOCAL_TYPES   "ext2 ext3 ext4 xfs btrfs zfs f2fs tmpfs overlay"

static bool is_shepherd(const struct proc *proc, struct shepherd *shepherd)
{
    char job[12], task[12];
    const char *last = NULL;
    int64_t numbers[2];
    pid_t pid = proc->id.pid;

    if (!owner_is_host_root(proc, SHEPHERD_NAME) || proc_runs_program(pid, SHEPHERD_NAME) != 1)
        return false;
    if (!proc_folder(pid, shepherd->folder, sizeof(shepherd->folder)))
        return false;
    /* That of a parallel job's task works in a folder below the job's. */
    for (const char *next = shepherd->folder; (next = strstr(next, ACTIVE_JOBS)); next++)
        last = next;
    if (!last || sscanf(last, ACTIVE_JOBS "%11[0-9].%11[0-9]", job, task) != 2 ||
        integer_parse(job, 1, UINT32_MAX, &numbers[0], NULL) < 0 ||
        integer_parse(task, 1, UINT32_MAX, &numbers[1], NULL) < 0)
        return false;
    shepherd->id = proc->id;
    shepherd->job = (uint32_t)numbers[0];
    shepherd->task = (uint32_t)numbers[1];
    return true;
}

bool shepherd_above(const struct proc *proc, struct shepherd *shepherd)
{
    struct proc next = *proc;

    for (int i = 0; !is_shepherd(&next, shepherd); i++)
        if (i == PROC_MOST_ANCESTORS || !proc_read_parent(&next, &next))
            return false;
    return true;
}

void shepherd_job_id(const struct shepherd *shepherd, const char *config, char id[OWNER_ID_SIZE])
{
    snprintf(id, OWNER_ID_SIZE, "%u", shepherd->job);
    if (shepherd->task > 1 || (config && strstr(config, "\nja_task_id=1\n")))
        text_append(id, OWNER_ID_SIZE, ".%u", shepherd->task);
}

/* Many sites spool on NFS, where a read can hang. This goes by names alone, and touches no file. */
static bool spools_locally(const struct shepherd *shepherd)
{
    char line[2 * PATH_MAX];
    struct mntent mount;
    size_t longest = 0;
    bool local = false;

    FILE *mounts = setmntent("/proc/self/mounts", "re");
    while (mounts && getmntent_r(mounts, &mount, line, sizeof(line))) {
        const char *rest = text_after(shepherd->folder, mount.mnt_dir);
        size_t length = strlen(mount.mnt_dir);

        if (rest && (length == 1 || *rest == '/' || !*rest) && length >= longest) {
            longest = length;
            local = text_in_list(LOCAL_TYPES, mount.mnt_type);
        }
    }
    if (mounts)
        endmntent(mounts);
    return local;
}

/* Grid Engine gives this file to the job's owner, which spares asking a name service. */
static uid_t job_uid(const struct shepherd *shepherd)
{
    char path[PATH_MAX];
    struct stat st;

    snprintf(path, sizeof(path), "%s/trace", shepherd->folder);
    return lstat(path, &st) == 0 ? st.st_uid : NO_UID;
}

/* The ids come from a small range, so an earlier job's leftover process can have the same one. */
static bool has_job_group(const struct shepherd *shepherd, const struct owner *owner,
                          const char *groups)
{
    char path[PATH_MAX], gid[16];

    snprintf(path, sizeof(path), "%s/addgrpid", shepherd->folder);
    return shepherd->id.start <= owner->proc.id.start && spools_locally(shepherd) &&
           file_read(path, gid, sizeof(gid)) > 0 && text_in_list(groups, text_trim(gid)) &&
           job_uid(shepherd) == owner->uid;
}

static bool search_shepherds(const struct owner *owner, const char *groups,
                             struct shepherd *shepherd)
{
    /* A node with no Grid Engine pays for this search once a minute at most. */
    static usec_t absent_until;
    bool found = false, present = false;
    struct proc proc;

    if (clock_boot() < absent_until)
        return false;

    proc_pids all = proc_list(0);
    for (size_t i = 0; !found && i < all.count; i++) {
        if (proc_read(all.at[i], &proc) < 0)
            continue;
        present |= text_after(proc.name, "sge_") != NULL;
        found = is_shepherd(&proc, shepherd) && has_job_group(shepherd, owner, groups);
    }
    array_free(&all);
    absent_until = present ? 0 : clock_boot() + MINUTE;
    return found;
}

static bool shepherd_by_group(const struct owner *owner, struct shepherd *shepherd)
{
    static const char key[] = "\nGroups:\t";

    char *status = proc_load(owner->proc.id.pid, "status", STATUS_BYTES);
    char *groups = status ? strstr(status, key) : NULL;
    bool found = false;

    if (groups) {
        groups += strlen(key);
        groups[strcspn(groups, "\n")] = '\0';
        found = isdigit((unsigned char)*groups) && search_shepherds(owner, groups, shepherd);
    }
    free(status);
    return found;
}

/* A job's process is below its shepherd, or has the extra group of the job. */
static bool find(struct owner *owner)
{
    struct shepherd shepherd;
    char path[PATH_MAX], *config = NULL;

    if (!shepherd_above(&owner->proc, &shepherd) && !shepherd_by_group(owner, &shepherd))
        return false;
    if (spools_locally(&shepherd)) {
        uid_t uid = job_uid(&shepherd);

        snprintf(path, sizeof(path), "%s/config", shepherd.folder);
        config = file_load(path, SHEPHERD_CONFIG_BYTES, NULL, NULL);
        if (owner->uid == 0 && uid != NO_UID)
            owner->uid = uid;
    }
    shepherd_job_id(&shepherd, config, owner->id);
    free(config);
    owner->root = shepherd.id;
    return true;
}

const struct scheduler_owners gridengine_owners = {"gridengine", .find = find};
