#include "sched/slurm/steps.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "sched/slurm/conf.h"
#include "sched/slurm/environment.h"
#include "sched/slurm/owners.h"
#include "util/account.h"
#include "util/command.h"
#include "util/file.h"
#include "util/text.h"
#include "util/units.h"

/* Reading an environment takes a lock that the job's process can hold for ever. */
#define READ_TIMEOUT (2 * SECOND)
#define NOBODY       65534

struct reading {
    const slurm_tasks *tasks;
    int64_t job;
    char node[CONFIG_TEXT_SIZE];
    void (*take)(const char *environment, size_t size, void *result);
    void *result; /* in memory that the reading child shares */
};

static int by_job(const void *a, const void *b)
{
    const struct slurm_task *x = a, *y = b;

    return (x->job > y->job) - (x->job < y->job);
}

int slurm_steps_list(slurm_tasks *tasks, struct error *err)
{
    proc_pids all = proc_list(0);
    int result = all.count ? 0 : error_errno(err, "cannot read /proc");

    for (size_t i = 0; result == 0 && i < all.count; i++) {
        pid_t pid = all.at[i];
        char id[OWNER_ID_SIZE];
        struct slurm_task *task;
        struct proc proc;

        if (proc_read(pid, &proc) < 0 || !proc_read_parent(&proc, &proc) || !stepd_job(&proc, id))
            continue;
        if ((task = array_push(tasks)))
            *task = (struct slurm_task){integer_or(id, 1, UINT32_MAX, 0), pid};
        else
            result = error_memory(err);
    }
    array_free(&all);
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

/* Only root can open them. They are the user's text, so it gives up root before it reads any. */
static int read_environments(void *arg)
{
    const struct reading *reading = arg;
    char *text = malloc(SLURM_MAX_ENVIRONMENT + 1);
    int last = -1;

    file_close_from(STDIN_FILENO);
    ARRAY_FOREACH(task, reading->tasks)
        if (task->job == reading->job)
            last = (int)max64(last, open(proc_path(task->pid, "environ").text, O_RDONLY));
    if (!text ||
        (geteuid() == 0 &&
         account_become(&(struct account){NOBODY, NOBODY, NOBODY, "", ""}, NULL, NULL) < 0))
        last = -1;
    for (int fd = 0; fd <= last; fd++) {
        size_t size = (size_t)max64(read(fd, text, SLURM_MAX_ENVIRONMENT), 0);

        text[size] = '\0';
        /* A machine can run several slurmd. */
        if (text_equal(variable(text, size, "SLURMD_NODENAME="), reading->node))
            reading->take(text, size, reading->result);
    }
    free(text);
    return 0;
}

/* `result` comes back as the child left it, which began with zeros. */
static void read_in_child(const struct config *config, struct reading *reading, void *result,
                          size_t size)
{
    memset(result, 0, size);
    reading->result = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (reading->result == MAP_FAILED)
        return;
    slurm_conf_node(config, reading->node);
    command_guard(read_environments, reading, READ_TIMEOUT);
    memcpy(result, reading->result, size);
    munmap(reading->result, size);
}

static void take_name(const char *environment, size_t size, void *name)
{
    const char *value = variable(environment, size, "SLURM_JOB_NAME=");

    if (value && strlen(value) < PATH_MAX && !variable(environment, size, "SLURM_STEP_ID="))
        memcpy(name, value, strlen(value) + 1);
}

bool slurm_steps_first_name(const struct config *config, const slurm_tasks *tasks, int64_t job,
                            char name[PATH_MAX])
{
    read_in_child(config, &(struct reading){tasks, job, .take = take_name}, name, PATH_MAX);
    name[PATH_MAX - 1] = '\0';
    return *name;
}

static void take_gpus(const char *environment, size_t size, void *gpus)
{
    /* A step inherits the script's list, which may be about another node. */
    bool step = variable(environment, size, "SLURM_STEP_ID=");
    const char *list = variable(environment, size, step ? "SLURM_STEP_GPUS=" : "SLURM_JOB_GPUS=");

    if (list)
        slurm_gpus_add(gpus, list);
}

bool slurm_steps_guess_gpus(const struct config *config, const slurm_tasks *tasks, int64_t job,
                            struct job_facts *facts)
{
    struct reading reading = {tasks, job, .take = take_gpus};
    struct slurm_numbering numbering;
    struct slurm_gpus gpus;

    read_in_child(config, &reading, &gpus, sizeof(gpus));
    if (!memchr(gpus.has, true, sizeof(gpus.has)))
        return false;
    slurm_numbering_read(&numbering, config, reading.node);
    slurm_numbering_apply(&numbering, &gpus, facts);
    return true;
}
