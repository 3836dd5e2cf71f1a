#include "sched/slurm/steps.h"

#include <dirent.h>
#include <stdio.h>
#include <sys/mman.h>

#include "sched/slurm/conf.h"
#include "sched/slurm/environment.h"
#include "sched/slurm/owners.h"
#include "util/command.h"
#include "util/file.h"
#include "util/text.h"
#include "util/units.h"

/* Reading an environment takes a lock that the job's process can hold for ever. */
#define READ_TIMEOUT (2 * SECOND)

/* In memory that the reading child shares. */
struct reading {
    const slurm_tasks *tasks;
    int64_t job;
    char node[CONFIG_TEXT_SIZE];
    struct slurm_gpus gpus;
};

static int by_job(const void *a, const void *b)
{
    const struct slurm_task *x = a, *y = b;

    return (x->job > y->job) - (x->job < y->job);
}

int slurm_steps_list(slurm_tasks *tasks, struct error *err)
{
    DIR *all = opendir("/proc");
    int result = 0;

    if (!all)
        return error_errno(err, "cannot read /proc");
    for (const struct dirent *entry; result == 0 && (entry = readdir(all));) {
        pid_t pid = (pid_t)integer_or(entry->d_name, 1, INT32_MAX, 0);
        char id[OWNER_ID_SIZE];
        struct slurm_task *task;
        struct proc proc;

        if (!pid || proc_read(pid, &proc) < 0 || !proc_read_parent(&proc, &proc) ||
            !stepd_job(&proc, id))
            continue;
        if ((task = array_push(tasks)))
            *task = (struct slurm_task){integer_or(id, 1, UINT32_MAX, 0), pid};
        else
            result = error_memory(err);
    }
    closedir(all);
    if (tasks->count > 1)
        qsort(tasks->at, tasks->count, sizeof(*tasks->at), by_job);
    return result;
}

static const char *variable(const char *environment, size_t size, const char *name_and_sign)
{
    for (const char *at = environment; at < environment + size; at += strlen(at) + 1)
        if (text_after(at, name_and_sign))
            return at + strlen(name_and_sign);
    return NULL;
}

static int read_environments(void *arg)
{
    struct reading *reading = arg;

    ARRAY_FOREACH(task, reading->tasks) {
        char *text;
        size_t size;

        if (task->job != reading->job || !(text = file_load(proc_path(task->pid, "environ").text,
                                                            SLURM_MAX_ENVIRONMENT, &size, NULL)))
            continue;
        /* A step inherits the script's list, which may be about another node. */
        bool step = variable(text, size, "SLURM_STEP_ID=");
        const char *list = variable(text, size, step ? "SLURM_STEP_GPUS=" : "SLURM_JOB_GPUS=");
        /* A machine can run several slurmd. */
        if (list && text_equal(variable(text, size, "SLURMD_NODENAME="), reading->node))
            slurm_gpus_add(&reading->gpus, list);
        free(text);
    }
    return 0;
}

bool slurm_steps_guess_gpus(const struct config *config, const slurm_tasks *tasks, int64_t job,
                            struct job_facts *facts)
{
    struct reading *reading =
        mmap(NULL, sizeof(*reading), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    struct slurm_numbering numbering;

    if (reading == MAP_FAILED)
        return false;
    *reading = (struct reading){.tasks = tasks, .job = job};
    slurm_conf_node(config, reading->node);
    command_guard(read_environments, reading, READ_TIMEOUT);
    bool any = memchr(reading->gpus.has, true, sizeof(reading->gpus.has));
    if (any) {
        slurm_numbering_read(&numbering, config, reading->node);
        slurm_numbering_apply(&numbering, &reading->gpus, facts);
    }
    munmap(reading, sizeof(*reading));
    return any;
}
