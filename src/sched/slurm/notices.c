/* `scontrol notify` succeeds whether or not anyone can read the line. It goes to the standard error
 * of the job's script, or of the salloc or srun that asked for the job. So we look there. */
#include "sched/slurm/notices.h"

#include <stdio.h>
#include <unistd.h>

#include "owner/proc.h"
#include "policy/readback.h"
#include "sched/slurm/cli.h"
#include "sched/slurm/commands.h"
#include "util/text.h"

#define LINE_SIZE    1000 /* slurmd's limit on a notice is a little more */
#define READING_TIME (5 * SECOND)
/* Slurm calls a job running a little before its script has started and made its file. */
#define STARTING_TIME MINUTE
/* Between the start of an salloc and the submit time of its job, which is in whole seconds. */
#define SUBMITTING_TIME (20 * SECOND)
/* For the last line to reach the output, before a stop closes it. */
#define ARRIVING_TIME (2 * SECOND)

/* Versions before 25.11 lack the last. */
static const enum slurm_field columns[] = {
    FIELD_ID,       FIELD_ARRAY_JOB, FIELD_ARRAY_TASK, FIELD_HET_OFFSET, FIELD_USER,
    FIELD_GID,      FIELD_SESSION,   FIELD_BATCH,      FIELD_BATCH_HOST, FIELD_NAME,
    FIELD_WORK_DIR, FIELD_STDOUT,    FIELD_STDERR,     FIELD_RESTARTS,   FIELD_SLUID,
};

struct output {
    char path[PATH_MAX]; /* empty if it is not known */
    int64_t gid;
    bool interactive;
};

/* The salloc or srun, if it runs on this machine: the last to start before the job was submitted,
 * in the session that submitted it. */
static void find_listener(const struct listed_job *job, int64_t session, struct output *output)
{
    usec_t submit = job->submit - clock_wall() + clock_boot(), latest = submit - SUBMITTING_TIME;
    proc_pids all = proc_list(0);
    struct proc proc;

    ARRAY_FOREACH(pid, &all) {
        if (getsid(*pid) != session || proc_read(*pid, &proc) < 0 || proc.zombie ||
            !text_in_list("salloc srun", proc.name) || (int64_t)proc_uid(*pid) != job->uid ||
            proc.id.start < latest || proc.id.start > submit + SECOND)
            continue;
        latest = proc.id.start;
        TEXT_COPY(output->path, proc_path(*pid, "fd/2").text);
    }
    array_free(&all);
}

/* Before 25.11, %N stands for the short name of the node's host, which may differ from its own. */
static void find_file(const struct config *config, struct slurm_row *row, struct output *output)
{
    const char *args[] = {"sinfo", "-h", "-a", "-o", "%n", "-n", row->field[FIELD_BATCH_HOST],
                          NULL};
    const char *pattern = row->field[*row->field[FIELD_STDERR] ? FIELD_STDERR : FIELD_STDOUT];
    struct command_result host = {0};

    if (strstr(pattern, "%N") && !*row->field[FIELD_SLUID] &&
        slurm_tools_run(config, args, NULL, false, &host, NULL) == 0 && host.status == 0) {
        host.out[strcspn(host.out, ".\n")] = '\0';
        row->field[FIELD_BATCH_HOST] = host.out;
    }
    slurm_output_path(row, FIELD_STDERR, "", output->path);
    free(host.out);
}

static int find_output(const struct config *config, const struct listed_job *job,
                       struct output *output, struct error *err)
{
    const char *args[] = {"squeue", "--local", "-h", "-a", "-j", job->id, NULL};
    struct slurm_rows rows = {.columns = columns, .count = COUNT_OF(columns)};
    struct slurm_row row;
    int status;

    *output = (struct output){.gid = UNKNOWN};
    if (slurm_rows_ask(config, args, &rows, err) < 0)
        return -1;
    if (rows.result.status != 0)
        return slurm_tools_fail("squeue", &rows.result, err);
    while ((status = slurm_rows_next(&rows, &row, err)) > 0) {
        if (!text_equal(row.field[FIELD_ID], job->id))
            continue;
        output->gid = integer_or(row.field[FIELD_GID], 0, UINT32_MAX - 1, UNKNOWN);
        output->interactive = text_equal(row.field[FIELD_BATCH], "0");
        if (output->interactive)
            find_listener(job, integer_or(row.field[FIELD_SESSION], 1, INT32_MAX, 0), output);
        else
            find_file(config, &row, output);
    }
    free(rows.result.out);
    return status;
}

/* Returns an enum readback, or -1 if the file system has not answered. */
static int look(const struct listed_job *job, const struct output *output, const char *line,
                struct error *err)
{
    struct slurm_user_file file = {(uid_t)job->uid, (gid_t)output->gid, job->user, output->path};

    if (!*output->path || output->gid == UNKNOWN) {
        error_set(err, output->interactive
                           ? "it is interactive, and no salloc or srun of it runs on this machine"
                           : "it has no output file of its own");
        return READBACK_FAILED;
    }

    int result = slurm_read_back(&file, line, output->interactive, clock_boot() + READING_TIME);
    if (result != READBACK_READABLE)
        error_set(err, "%s%.200s %s",
                  output->interactive ? "the standard error of its salloc or srun" : "its output ",
                  output->interactive ? "" : output->path,
                  result < 0 ? "could not be read in time" : readback_problem(result));
    return result;
}

int slurm_tell(const struct config *config, const struct listed_job *job, const char *text,
               struct error *err)
{
    char line[LINE_SIZE];
    /* This command takes raw ids only. The first part of a heterogeneous job has the script. */
    const char *args[] = {
        "scontrol", "--", "notify", job->id, text_printable(line, sizeof(line), text), NULL};
    struct command_result result;
    struct output output;

    if (find_output(config, job, &output, err) < 0)
        return -1;

    int seen = look(job, &output, "", err);
    if (seen == READBACK_NO_FILE && clock_wall() - job->start < STARTING_TIME)
        return -1;
    /* It is sent even if we cannot see the output, since its owner may. */
    if (slurm_tools_run(config, args, NULL, true, &result, err) < 0)
        return -1;
    if (result.status != 0 && seen == READBACK_READABLE)
        return slurm_tools_fail("scontrol", &result, err);
    free(result.out);
    if (seen != READBACK_READABLE)
        return seen < 0 ? -1 : 1;
    for (usec_t until = clock_boot() + ARRIVING_TIME;
         text_after(line, STOP_PREFIX) && look(job, &output, line, NULL) == READBACK_ABSENT &&
         clock_boot() < until;)
        usleep(50 * MSEC);
    return 0;
}

int slurm_find_told(const struct config *config, const struct listed_job *job, const char *text,
                    struct error *err)
{
    struct output output;
    char line[LINE_SIZE];

    text_printable(line, sizeof(line), text);
    return find_output(config, job, &output, err) < 0 ||
                   look(job, &output, line, err) != READBACK_READABLE
               ? -1
               : 0;
}
