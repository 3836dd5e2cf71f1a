/* Grid Engine's prolog and epilog. They run as root with the submitter's environment, limits,
 * folder and output file, and any exit status but 0, 99 and 100 stops the queue. So each step is
 * done in a child that has shed what it can, and this process only waits and chooses the status. */
#include <grp.h>
#include <pwd.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/announce.h"
#include "cli/job_text.h"
#include "cli/lease_client.h"
#include "sched/gridengine/cli.h"
#include "sched/gridengine/job.h"
#include "util/command.h"
#include "util/text.h"

#define EXIT_REQUEUE   99
#define EXIT_JOB_ERROR 100

/* Together they stay well within the 2 minutes after which Grid Engine kills a prolog. */
#define FILE_TIMEOUT    (5 * SECOND)
#define NAME_TIMEOUT    (5 * SECOND)
#define QMASTER_TIMEOUT (20 * SECOND)
#define LEASE_TIMEOUT   (QMASTER_TIMEOUT + NAME_TIMEOUT + 3 * SECOND + FILE_TIMEOUT)
#define END_TIMEOUT     (9 * SECOND) /* a daemon that answers later costs the job its report */

/* In memory that the children share. */
struct hook {
    const struct cli *cli;
    int (*step)(struct hook *hook);
    struct gridengine_job job;
    struct error err;
};

static int shed_and_step(void *arg)
{
    static const int limits[] = {RLIMIT_AS, RLIMIT_DATA, RLIMIT_FSIZE, RLIMIT_CPU};
    struct hook *hook = arg;

    clearenv();
    setenv("PATH", "/usr/bin:/bin", 1);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    for (size_t i = 0; i < COUNT_OF(limits); i++)
        setrlimit(limits[i], &(struct rlimit){RLIM_INFINITY, RLIM_INFINITY});
    if (chdir("/") < 0) {
        error_errno(&hook->err, "cannot leave the job's folder");
        return EXIT_REQUEUE;
    }
    return hook->step(hook);
}

/* Returns 0, or the exit status that the step asks for, with the reason in hook->err. */
static int run_step(struct hook *hook, int (*step)(struct hook *hook), usec_t timeout)
{
    hook->step = step;

    int status = command_guard(shed_and_step, hook, timeout);
    if (status < 0)
        error_errno(&hook->err, "the work did not finish");
    return status == 0 || status == EXIT_JOB_ERROR ? status : EXIT_REQUEUE;
}

static int print_error(struct hook *hook)
{
    cli_fail("%s", hook->err.text);
    return 0;
}

/* The job's output file can hang too. */
static void complain(struct hook *hook, const char *outcome)
{
    error_set(&hook->err, "%.400s; %s", hook->err.text, outcome);
    run_step(hook, print_error, FILE_TIMEOUT);
}

static int read_job(struct hook *hook)
{
    return gridengine_job_read(&hook->job, &hook->err) < 0 ? EXIT_JOB_ERROR : 0;
}

static int hide_gpus(struct hook *hook)
{
    json_t *none = lease_no_gpu_variables();
    int result =
        none ? gridengine_job_export(&hook->job, none, &hook->err) : error_memory(&hook->err);

    json_decref(none);
    return result < 0 ? EXIT_REQUEUE : 0;
}

/* Grid Engine cannot unset a variable. Those that a lease would unset choose among its GPUs, so to
 * name them all does as well. */
static json_t *variables_of(const json_t *grant)
{
    json_t *variables = lease_variables(grant), *value;
    char all[JOB_GPU_LIST_SIZE] = "";
    const char *name;

    for (size_t i = 0; i < json_array_size(json_object_get(grant, "gpus")); i++)
        text_append(all, sizeof(all), "%s%zu", i ? "," : "", i);
    json_object_foreach(variables, name, value)
        if (json_is_null(value))
            json_object_set_new(variables, name, json_string(all));
    return variables;
}

static int lease(struct hook *hook)
{
    struct order order;
    struct user user;
    json_t *grant = NULL;

    order_init(&order, ORDER_JOB);
    if (hide_gpus(hook) != 0 ||
        gridengine_job_gpus(&hook->job, QMASTER_TIMEOUT, &order.gpus, &hook->err) < 0)
        return EXIT_REQUEUE;
    if (order.gpus == 0)
        return 0;
    order.facts = hook->job.facts;
    if (user_find(order.facts.label.user, NAME_TIMEOUT, &user, &hook->err) < 0)
        return errno == ENOENT ? EXIT_JOB_ERROR : EXIT_REQUEUE;
    order.facts.label.uid = user.uid;

    enum lease_outcome outcome = lease_obtain(hook->cli, &order, 0, &grant, &hook->err);
    if (outcome == LEASE_NOT_NOW || outcome == LEASE_UNREACHABLE)
        return EXIT_REQUEUE;
    if (outcome != LEASE_GRANTED)
        return EXIT_JOB_ERROR;

    /* If this fails, the lease ends with the shepherd. */
    bool told = gridengine_job_export(&hook->job, variables_of(grant), &hook->err) == 0 &&
                gridengine_job_mark(&hook->job, &hook->err) == 0;
    json_decref(grant);
    return told ? 0 : EXIT_REQUEUE;
}

static int end_job(struct hook *hook)
{
    struct job_event event;
    json_t *job;

    if (!gridengine_job_is_marked(&hook->job))
        return 0;
    event_prepare(&event, EVENT_END);
    TEXT_COPY(event.facts.label.scheduler, SCHEDULER_BEGIN);
    TEXT_COPY(event.facts.label.id, hook->job.facts.label.id);
    event.facts.label.end_reason = gridengine_job_end(&hook->job);
    if (announce(hook->cli, &event, clock_boot() + END_TIMEOUT, &job, &hook->err) != ANNOUNCE_TOLD)
        return EXIT_JOB_ERROR;
    /* The job's last line may lack its end. */
    putchar('\n');
    job_text_print(stdout, job);
    json_decref(job);
    return 0;
}

static void become_and_run(const char *name, char **argv)
{
    errno = ENOENT;

    const struct passwd *user = getpwnam(name);
    if (user && initgroups(name, user->pw_gid) == 0 && setgid(user->pw_gid) == 0 &&
        setuid(user->pw_uid) == 0)
        execv(argv[0], argv);
    cli_fail("cannot run %s as %s: %s", argv[0], name, strerror(errno));
}

/* As Grid Engine would have run it, and with the same consequences if it fails or hangs. */
static int run_kept(const struct hook *hook, char **kept)
{
    int status = 0;

    if (!kept[0])
        return 0;

    pid_t pid = fork();
    if (pid == 0) {
        bool names_user = kept[0][strcspn(kept[0], "@/")] == '@';

        become_and_run(names_user ? strsep(&kept[0], "@") : hook->job.facts.label.user, kept);
        _exit(EXIT_FAILED);
    }
    while (pid > 0 && waitpid(pid, &status, 0) < 0 && errno == EINTR)
        continue;
    if (pid < 0)
        return hook->job.may_requeue ? EXIT_REQUEUE : 0;
    return command_status(status);
}

static struct hook *hook_create(const struct cli *cli)
{
    struct hook *hook =
        mmap(NULL, sizeof(*hook), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

    if (hook == MAP_FAILED)
        return NULL;
    signal(SIGCHLD, SIG_DFL);
    hook->cli = cli;
    hook->job.may_requeue = hook->job.may_fail = true;
    return hook;
}

static int turn_away(struct hook *hook, int status)
{
    if (status == EXIT_REQUEUE && hook->job.may_requeue) {
        complain(hook, "the job goes back to the queue");
        return EXIT_REQUEUE;
    }
    complain(hook, hook->job.may_fail ? "the job is put in error" : "the job runs with no GPU");
    return hook->job.may_fail ? EXIT_JOB_ERROR : 0;
}

int gridengine_prolog(struct cli *cli, int argc, char **argv)
{
    char **kept = cli_no_options(cli, argc, argv);
    struct hook *hook = hook_create(cli);
    int status;

    if (!hook)
        return EXIT_REQUEUE;
    if ((status = run_step(hook, read_job, FILE_TIMEOUT)) != 0)
        return turn_away(hook, status);
    /* The site's own stays outside the hold: a GPU health check is not the job's work. */
    if ((status = run_kept(hook, kept)) != 0)
        return status;
    status = run_step(hook, lease, LEASE_TIMEOUT);
    return status == 0 ? 0 : turn_away(hook, status);
}

int gridengine_epilog(struct cli *cli, int argc, char **argv)
{
    char **kept = cli_no_options(cli, argc, argv);
    struct hook *hook = hook_create(cli);

    if (!hook)
        return 0;
    if (run_step(hook, read_job, FILE_TIMEOUT) != 0) {
        complain(hook, "the epilog does nothing");
        return 0;
    }
    if (run_step(hook, end_job, END_TIMEOUT + FILE_TIMEOUT) != 0)
        complain(hook, "there is no GPU report");
    return run_kept(hook, kept);
}
