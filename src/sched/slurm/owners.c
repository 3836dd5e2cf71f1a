#include "sched/slurm/owners.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "owner/cgroup.h"
#include "owner/schedulers.h"
#include "util/file.h"
#include "util/text.h"
#include "util/user.h"

#define SLUID_DIGITS DIGITS "ABCDEFGHJKMNPQRSTVWXYZ"
#define SLUID_LENGTH 13

bool stepd_parse_title(const char *title, char id[OWNER_ID_SIZE])
{
    const char *job = text_after(title, STEPD_NAME ": [");
    size_t digits = job ? strspn(job, "0123456789") : 0;

    if (digits == 0 || digits > 10 || *job == '0' || (job[digits] != '.' && job[digits] != ':'))
        return false;

    const char *step = job + digits + 1;
    size_t length = strspn(step, "0123456789abcdefghijklmnopqrstuvwxyz+ ");
    /* The title is written over its environment, and is cut short where that has little room. */
    if (step[length] != '\0' && (length == 0 || step[length] != ']'))
        return false;
    memcpy(id, job, digits);
    id[digits] = '\0';
    return true;
}

/* For a title that is cut short within the id, of which `start` is left: each slurmstepd listens on
 * a socket called NODE_JOB.STEP. */
static bool job_by_socket(pid_t pid, const char *start, char id[OWNER_ID_SIZE])
{
    char line[512], inode[24], digits[12], dot;
    bool found = false;

    int fd = proc_open(pid, "net/unix");
    FILE *sockets = fd < 0 ? NULL : fdopen(fd, "r");
    while (sockets && !found && fgets(line, sizeof(line), sockets)) {
        const char *name = strrchr(line, '_');

        found = name && sscanf(name, "_%10[0-9]%c", digits, &dot) == 2 && dot == '.' &&
                text_after(digits, start) &&
                sscanf(line, "%*s %*s %*s 00010000 %*s %*s %20s", inode) == 1 &&
                proc_has_socket(pid, inode);
    }
    if (sockets)
        fclose(sockets);
    else if (fd >= 0)
        close(fd);
    if (found)
        text_copy(id, OWNER_ID_SIZE, digits);
    return found;
}

bool stepd_job(const struct proc *proc, char id[OWNER_ID_SIZE])
{
    char title[96];
    pid_t pid = proc->id.pid;

    if (!owner_is_host_root(proc, STEPD_NAME) || proc_runs_program(pid, STEPD_NAME) == 0)
        return false;
    /* Last, because this takes a lock on the process's memory, which a user could hold for ever. */
    if (proc_text(pid, "cmdline", title, sizeof(title)) <= 0)
        return false;

    const char *start = text_after(title, STEPD_NAME ": [");
    return stepd_parse_title(title, id) ||
           (start && !start[strspn(start, "0123456789")] && job_by_socket(pid, start, id));
}

static bool stepd_above(const struct proc *proc, char id[OWNER_ID_SIZE])
{
    struct proc next = *proc;

    for (int i = 0; i < PROC_MOST_ANCESTORS; i++) {
        if (stepd_job(&next, id))
            return true;
        if (!proc_read_parent(&next, &next))
            break;
    }
    return false;
}

/* From the slurmstepd in the v2 cgroup of a step. */
static bool stepd_beside(const struct cgroup_place *place, char id[OWNER_ID_SIZE])
{
    char path[PATH_MAX], pids[256], *rest;
    struct proc proc;

    if (!*place->step || cgroupfs_folder(&place->job, path, sizeof(path)) < 0)
        return false;
    text_append(path, sizeof(path), "/%s/slurm/cgroup.procs", place->step);
    if (file_read(path, pids, sizeof(pids)) < 0)
        return false;
    for (const char *next = pids;; next = rest) {
        pid_t pid = (pid_t)strtol(next, &rest, 10);

        if (*rest != '\n' || rest == next)
            return false;
        if (proc_read(pid, &proc) == 0 && stepd_job(&proc, id))
            return true;
    }
}

static bool is_slurm_scope(const char *name)
{
    return text_equal(name, "slurmstepd.scope") || cgroup_name_ends(name, "_slurmstepd.scope");
}

static bool is_sluid(const char *name)
{
    return name[0] == 's' && strspn(name + 1, SLUID_DIGITS) == SLUID_LENGTH &&
           !name[1 + SLUID_LENGTH];
}

static int match_cgroup(const char *const *part, struct cgroup_place *place)
{
    bool v1 = text_equal(part[0], "slurm") || text_after(part[0], "slurm_");
    int64_t uid = v1 ? cgroup_name_number(part[1], "uid_", "") : -1;
    int job = uid >= 0 ? 2 : 1;

    if (uid < 0 && !is_slurm_scope(part[0]))
        return 0;
    if (cgroup_name_number(part[job], "job_", "") > 0)
        TEXT_COPY(place->id, text_after(part[job], "job_"));
    else if (uid < 0 && is_sluid(part[job]))
        TEXT_COPY(place->run, part[job]);
    else
        return is_slurm_scope(part[0]) ? -1 : 0;
    if (text_after(part[job + 1], "step_"))
        TEXT_COPY(place->step, part[job + 1]);
    place->uid = uid >= 0 ? (uid_t)uid : NO_UID;
    return job + 1;
}

static void name_cgroup(struct cgroup_place *place, const struct proc *proc)
{
    if (!stepd_beside(place, place->id))
        stepd_above(proc, place->id);
}

static bool find(struct owner *owner)
{
    return owner->kind == OWNER_JOB || stepd_above(&owner->proc, owner->id);
}

const struct scheduler_owners slurm_owners = {
    .name = "slurm",
    .match_cgroup = match_cgroup,
    .name_cgroup = name_cgroup,
    .searches_cgroup = true,
    .frozen_steps = "step_[!e]*", /* not "extern" */
    .frozen_below = "user/",
    .find = find,
    .is_job_root = stepd_job,
    .root_prefix = "slurm",
};
