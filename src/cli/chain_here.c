/* A chain on this machine: a GPU stage runs under `gputally run --gpus`, and so holds a lease only
 * while it lasts. */
#include <inttypes.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/chain.h"
#include "cli/lease_client.h"
#include "util/array.h"
#include "util/command.h"
#include "util/file.h"
#include "util/log.h"

struct runner {
    const struct cli *cli;
    char program[PATH_MAX];
    char gpus[24];
    json_t *no_gpu; /* the variables that hide the GPUs, each with its NAME=VALUE */
    const char *argv[32];
    sigset_t watched, mask;
    int stopped_by; /* a signal, or 0 */
};

static void make_command(struct runner *runner, const struct chain_stage *stage)
{
    const char **word = runner->argv, *name;
    json_t *value;

    if (stage->gpus == 0) {
        *word++ = "/usr/bin/env";
        json_object_foreach(runner->no_gpu, name, value)
            *word++ = json_string_value(value);
    } else {
        snprintf(runner->gpus, sizeof(runner->gpus), "%" PRId64, stage->gpus);
        *word++ = runner->program;
        if (runner->cli->config_flag) {
            *word++ = "--config";
            *word++ = runner->cli->config_flag;
        }
        *word++ = "--socket";
        *word++ = runner->cli->socket;
        *word++ = "run";
        *word++ = "--gpus";
        *word++ = runner->gpus;
        *word++ = "--";
    }
    *word++ = "/bin/sh";
    *word++ = "-c";
    *word++ = stage->command;
    *word = NULL;
}

/* One that is ignored, as under nohup, stays so. */
static void watch_signals(struct runner *runner)
{
    static const int stopping[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM};
    struct sigaction now;

    signal(SIGCHLD, SIG_DFL);
    sigemptyset(&runner->watched);
    sigaddset(&runner->watched, SIGCHLD);
    for (size_t i = 0; i < COUNT_OF(stopping); i++)
        if (sigaction(stopping[i], NULL, &now) == 0 && now.sa_handler != SIG_IGN)
            sigaddset(&runner->watched, stopping[i]);
    sigprocmask(SIG_BLOCK, &runner->watched, &runner->mask);
}

/* The stage shares our terminal, so only a signal from another process is passed on. */
static int run_stage(struct runner *runner)
{
    pid_t pid = fork();
    int status = 0;

    if (pid == 0) {
        sigprocmask(SIG_SETMASK, &runner->mask, NULL);
        execv(runner->argv[0], (char *const *)runner->argv);
        cli_fail("cannot run %s: %s", runner->argv[0], strerror(errno));
        _exit(127);
    }
    if (pid < 0)
        return cli_fail("cannot start a stage: %s", strerror(errno));
    do {
        siginfo_t info;
        int number = sigwaitinfo(&runner->watched, &info);

        if (number > 0 && number != SIGCHLD) {
            runner->stopped_by = number;
            if (info.si_code <= 0)
                kill(pid, number);
        }
    } while (waitpid(pid, &status, WNOHANG) == 0);
    return command_status(status);
}

int chain_run_here(const struct cli *cli, const struct chain *chain, bool dry_run)
{
    struct runner runner = {.cli = cli};
    int failure = EXIT_OK;
    char id[CHAIN_ID_SIZE];
    const char *name;
    json_t *value;

    if (file_own_path(runner.program, sizeof(runner.program)) < 0)
        return cli_fail("cannot find this program's path: %s", strerror(errno));
    if (!(runner.no_gpu = lease_no_gpu_variables()))
        return cli_fail("out of memory");
    json_object_foreach(runner.no_gpu, name, value)
        if (json_object_set_new(runner.no_gpu, name,
                                json_sprintf("%s=%s", name, json_string_value(value))) < 0)
            return cli_fail("out of memory");
    snprintf(id, sizeof(id), "chain-%lld-%d", (long long)(clock_wall() / SECOND), (int)getpid());
    setenv(CHAIN_VARIABLE, id, 1);
    watch_signals(&runner);
    for (size_t i = 0; i < chain->count && !runner.stopped_by; i++) {
        const struct chain_stage *stage = &chain->stages[i];

        make_command(&runner, stage);
        if (dry_run) {
            script_put_command(stdout, runner.argv);
        } else if (failure && !stage->always) {
            log_info("stage %s is not run", stage->name);
        } else {
            log_info("stage %zu of %zu: %s", i + 1, chain->count, stage->name);

            int status = run_stage(&runner);
            if (status)
                log_error("stage %s failed with status %d", stage->name, status);
            failure = failure ? failure : status;
        }
    }
    json_decref(runner.no_gpu);
    /* A shell stops its loop only for a command that the signal killed. */
    if (runner.stopped_by)
        raise(runner.stopped_by);
    sigprocmask(SIG_SETMASK, &runner.mask, NULL);
    return failure;
}
