/* gputally hook mail and hook srun: the report for Slurm's mail, and for the terminal of an srun.
 * Slurm runs both just before the job's Epilog, and often far from its nodes. So they print what
 * the hub has by then, or nothing. */
#include <stdio.h>
#include <unistd.h>

#include "cli/client.h"
#include "cli/job_array.h"
#include "cli/job_text.h"
#include "owner/proc.h"
#include "sched/slurm/cli.h"
#include "sched/slurm/commands.h"
#include "util/file.h"
#include "util/text.h"

#define PATIENCE      (2 * SECOND)
#define EPILOG_WAIT   (1500 * MSEC)
#define EARLIER_RUN   (100 * SECOND) /* Slurm waits 120 s before it starts a requeued job again */
#define PROC_LIMIT    (4 << 20)
#define MAILS_OF_ENDS "Ended Failed Requeued"

struct ending {
    const struct cli *cli;
    FILE *out;
    int64_t uid;
    usec_t wait_until; /* for the Epilog; on the boot clock */
};

/* NULL unless it is one of Slurm's. */
static json_t *get(const struct cli *cli, const char *path, const char *id)
{
    char target[TARGET_SIZE];
    json_t *answer;

    if (!integer_or(id, 1, UINT32_MAX, 0))
        return NULL;
    snprintf(target, sizeof(target), "/api/v1/%s/%s", path, id);
    client_add_parameter(target, sizeof(target), "scope", getenv("SLURM_CLUSTER_NAME"));
    client_ask(&cli->server, target, NULL, PATIENCE, &answer, NULL);
    if (text_equal(field_text(answer, "scheduler"), "slurm") &&
        text_equal(field_text(answer, "id"), id))
        return answer;
    json_decref(answer);
    return NULL;
}

/* The latest job with that id may be an earlier one, if the hub has not heard of this one. */
static json_t *ask(const struct ending *ending)
{
    usec_t start = slurm_rows_time(text_getenv("SLURM_JOB_START_TIME"));
    json_t *job = get(ending->cli, "jobs", text_getenv("SLURM_JOB_ID"));
    usec_t end = field_time(job, "end"), latest = end ? end : clock_wall();
    if (job && field_integer(job, "uid") == ending->uid &&
        (start ? field_time(job, "start") > start - EARLIER_RUN && latest >= start
               : latest > clock_wall() - EARLIER_RUN))
        return job;
    json_decref(job);
    return NULL;
}

/* SlurmUser may be an admin, who is told more than the job's owner would be. */
static void hide_other_users(json_t *job)
{
    json_t *event;
    size_t i;

    json_array_foreach(json_object_get(job, "events"), i, event)
        json_object_del(event, "user");
}

static int print_report(void *arg)
{
    const struct ending *ending = arg;
    json_t *job = ask(ending);

    while (job && !field_is(job, "final") && clock_boot() < ending->wait_until) {
        usleep(100 * MSEC);
        json_decref(job);
        job = ask(ending);
    }
    if (!job)
        return 0;
    if (!field_time(job, "end"))
        json_object_set_new(job, "end", json_string(time_format(clock_wall()).text));
    hide_other_users(job);
    job_text_print(ending->out, job);
    if (!field_is(job, "final"))
        fprintf(ending->out, "\n`gputally job %s` will soon have the final figures.\n",
                field_text(job, "id"));
    json_decref(job);
    return 0;
}

static int print_array(void *cli)
{
    json_t *array = get(cli, "arrays", text_getenv("SLURM_ARRAY_JOB_ID"));

    if (array && text_equal(field_text(array, "user"), text_getenv("SLURM_JOB_USER"))) {
        job_array_print(array);
        printf("`gputally job --array %s` will soon have the final figures.\n",
               field_text(array, "id"));
    }
    json_decref(array);
    return 0;
}

int slurm_hook_mail(struct cli *cli, int argc, char **argv)
{
    const char *subject = *cli_no_options(cli, argc, argv);

    if (!subject || !*text_getenv("SLURM_JOB_MAIL_TYPE"))
        return cli_usage(cli, "Slurm's MailProg runs this, with the mail's subject");
    if (!text_in_list(MAILS_OF_ENDS, text_getenv("SLURM_JOB_MAIL_TYPE")) ||
        strstr(text_getenv("SLURM_JOB_COMMENT"), SLURM_OPT_OUT))
        return EXIT_OK;

    struct ending ending = {
        cli, stdout, .uid = integer_or(text_getenv("SLURM_JOB_UID"), 0, UINT32_MAX, UNKNOWN)};
    /* Only the subject tells the mail about a whole array from that about one of its tasks. */
    if (text_after(subject, "Slurm Array Summary"))
        command_guard(print_array, cli, PATIENCE);
    else
        command_guard(print_report, &ending, PATIENCE);
    return EXIT_OK;
}

/* Whether one of the words in that file of a process begins so. */
static bool has_word(pid_t pid, const char *file, const char *start)
{
    size_t size = 0;
    char *words = file_load(proc_path(pid, file).text, PROC_LIMIT, &size, NULL);
    bool found = false;

    for (size_t at = 0; words && !found && at < size; at += strlen(words + at) + 1)
        found = text_after(words + at, start);
    free(words);
    return found;
}

/* Slurm runs it after every step. An srun that has made its own job had no job's id when it began.
 * salloc has no epilog, but with use_interactive_step its shell is the step `srun --interactive`.
 */
int slurm_hook_srun(struct cli *cli, int argc, char **argv)
{
    pid_t srun =
        (pid_t)integer_or(text_or_empty(*cli_no_options(cli, argc, argv)), 1, INT32_MAX, 0);

    if (!srun || !text_equal(text_getenv("SLURM_SCRIPT_CONTEXT"), "epilog_srun"))
        return cli_usage(cli, "Slurm's SrunEpilog runs this, with the PID of srun");

    bool owns_job = has_word(srun, "cmdline", "") && !has_word(srun, "cmdline", "--jobid") &&
                    !has_word(srun, "environ", "SLURM_JOB_ID=");
    if (!owns_job && !has_word(srun, "cmdline", "--interactive"))
        return EXIT_OK;

    /* Only the node's own daemon learns of the end soon enough to wait for it. */
    struct ending ending = {cli, stderr, getuid(),
                            owns_job && !cli->server.hub ? clock_boot() + EPILOG_WAIT : 0};
    command_guard(print_report, &ending, PATIENCE);
    return EXIT_OK;
}
