/* gputally condor hook prepare|exit: what the starter runs before and after a job, as its user.
 *
 * A hook that fails puts the job on hold, so our part is done in a child with a deadline and its
 * outcome is ignored. A command after `--` is the site's or the job's own hook. It runs first, and
 * its status is ours. */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/client.h"
#include "sched/condor/cli.h"
#include "sched/condor/figures.h"
#include "sched/condor/hooks.h"
#include "util/command.h"
#include "util/file.h"
#include "util/text.h"

/* Together they stay within the promised 1.5 s. */
#define PREPARE_ANSWER_TIME (130 * MSEC)
#define PREPARE_DEADLINE    (200 * MSEC)
#define EXIT_ANSWER_TIME    (1050 * MSEC)
#define EXIT_DEADLINE       (1200 * MSEC)
#define NESTED_FOLDER       "../htcondor"

static volatile sig_atomic_t own_hook;

/* The starter signals its hooks along with a job that it is stopping. */
static void pass_signal_on(int number)
{
    if (own_hook > 0)
        kill(own_hook, number);
}

static int run_own_hook(char **argv, int input)
{
    pid_t pid = fork();
    int status;

    if (pid == 0) {
        if (input >= 0 && lseek(input, 0, SEEK_SET) == 0)
            dup2(input, STDIN_FILENO);
        /* As the starter does, this takes a name with no slash to be in the present folder. */
        execv(argv[0], argv);
        _exit(cli_fail("cannot run %s: %s", argv[0], strerror(errno)));
    }
    own_hook = pid;
    while (pid > 0 && waitpid(pid, &status, 0) < 0)
        if (errno != EINTR)
            pid = -1;
    own_hook = 0;
    return pid < 0 ? EXIT_FAILED : command_status(status);
}

/* Returns the answer, or NULL. */
static json_t *call(const struct cli *cli, const char *target, enum end_reason reason,
                    usec_t timeout)
{
    json_t *body = json_pack("{s:i}", "end_reason", (int)reason), *answer = NULL;

    /* The starter reads a hook's output to its end, so a child that may stick must not hold it. */
    for (int fd = 0, null = open("/dev/null", O_RDWR); fd < 3; fd++)
        if (null < 0 || dup2(null, fd) < 0)
            close(fd);
    if (body)
        client_request(cli->socket, target, body, timeout, &answer, NULL);
    json_decref(body);
    return answer;
}

/* Removal, a hold and an eviction all show only as a signal. */
static enum end_reason how_it_ended(void)
{
    const char *code = getenv("_CONDOR_MAINJOB_EXIT_CODE");

    if (getenv("_CONDOR_MAINJOB_EXIT_SIGNAL"))
        return END_KILLED;
    return !code ? END_UNKNOWN : text_equal(code, "0") ? END_COMPLETED : END_FAILED;
}

/* From HTCondor 25.4 the starter's files lie beside the scratch folder, where only the monitor and
 * the startd can write. There this only waits for the monitor. Before, they lie in the folder. */
static int deposit(const json_t *figures, int64_t run)
{
    const char *path = getenv("_CONDOR_SCRATCH_DIR");
    char text[FIGURES_TEXT_SIZE];
    struct stat st;

    if (!path)
        return 1;

    int scratch = open(path, O_PATH | O_DIRECTORY);
    int nested = scratch < 0 ? -1 : openat(scratch, NESTED_FOLDER, O_PATH | O_DIRECTORY);
    if (nested >= 0 && text_equal(strrchr(path, '/'), "/scratch")) {
        while (!figures_deposited(nested, field_integer(figures, "final")))
            usleep(10 * MSEC);
        return 0;
    }
    /* A job must not keep its own figures there by closing the folder. */
    if (stat(path, &st) == 0 && (st.st_mode & S_IRWXU) != S_IRWXU)
        chmod(path, (st.st_mode & ALLPERMS) | S_IRWXU);
    figures_format(figures, run, text);
    return figures_deposit(scratch, text) < 0;
}

/* The starter's first update then clears what an earlier run, or the owner, left in the job's ad.
 */
static int tell_of_start(void *cli)
{
    json_decref(call(cli, "/api/v1/condor/prepare", END_UNKNOWN, PREPARE_ANSWER_TIME));
    return deposit(NULL, 0);
}

/* The job may have put a pipe in the place of its ad. */
static int64_t which_run(void)
{
    const char *path = getenv("_CONDOR_JOB_AD");
    struct stat st;
    char *ad = path && stat(path, &st) == 0 && S_ISREG(st.st_mode)
                   ? file_load(path, JOB_AD_LIMIT, NULL, NULL)
                   : NULL;
    int64_t run = job_ad_integer(text_or_empty(ad), FIGURES_RUN);

    free(ad);
    return run;
}

static int fetch_figures(void *cli)
{
    json_t *answer = call(cli, "/api/v1/condor/exit", how_it_ended(), EXIT_ANSWER_TIME);
    int status = deposit(json_object_get(answer, "figures"), which_run());

    json_decref(answer);
    return status;
}

/* Copies the job's ad, so that it can be read twice. */
static int keep_input(void)
{
    int copy = file_anonymous();
    char chunk[16384];
    ssize_t got;

    for (size_t total = 0; (got = read(STDIN_FILENO, chunk, sizeof(chunk))) != 0;) {
        if (got < 0 && errno != EINTR)
            break;
        if (got > 0 && copy >= 0 && (total += (size_t)got) <= JOB_AD_LIMIT)
            file_write_all(copy, chunk, (size_t)got);
    }
    return copy;
}

static int prepare(struct cli *cli, char **own, bool alone)
{
    const char *gpus = getenv("_CONDOR_AssignedGPUs");
    int input = keep_input(), status = *own ? run_own_hook(own, input) : EXIT_OK;
    char program[PATH_MAX], path[40];

    /* A job with no GPU is left just as it is. */
    if (status != EXIT_OK || !gpus || !*gpus || text_equal(gpus, "10000") ||
        file_own_path(program, sizeof(program)) < 0 || !job_ad_is_plain_path(program) ||
        !job_ad_is_plain_path(cli->socket))
        return status;
    snprintf(path, sizeof(path), "/proc/self/fd/%d", input);

    char *ad = file_load(path, JOB_AD_LIMIT, NULL, NULL);
    /* The last line of the site's hook may lack its end. */
    if (*own)
        putchar('\n');
    job_ad_print_post(ad ? ad : "", program, cli->socket, alone, stdout);
    free(ad);
    command_guard(tell_of_start, cli, PREPARE_DEADLINE);
    return status;
}

int condor_hook(struct cli *cli, int argc, char **argv)
{
    static const int signals[] = {SIGHUP, SIGINT, SIGQUIT, SIGPIPE, SIGTERM, SIGUSR1, SIGUSR2};
    bool alone = argc > 2 && text_equal(argv[2], "--alone");
    char **own = argv + (argc > 2 ? 2 + alone : argc);
    int status;

    if (argc < 2 || !text_in_list("prepare exit", argv[1]) || (*own && !text_equal(*own++, "--")))
        return cli_usage(cli, "say hook prepare|exit [--alone] [-- COMMAND...]");
    for (size_t i = 0; i < COUNT_OF(signals); i++)
        sigaction(signals[i], &(struct sigaction){.sa_handler = pass_signal_on}, NULL);
    if (text_equal(argv[1], "prepare")) {
        status = prepare(cli, own, alone);
    } else {
        status = *own ? run_own_hook(own, -1) : EXIT_OK;
        command_guard(fetch_figures, cli, EXIT_DEADLINE);
    }
    /* Output that cannot be written is no reason to hold the job. */
    fflush(stdout);
    _exit(status);
}
