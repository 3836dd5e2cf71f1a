/* The controller refuses to change a job that has ended, so the summary goes to slurmdbd. There the
 * field can only be replaced, so it is read just before. */
#include "sched/slurm/admin_comment.h"

#include <ctype.h>
#include <stdio.h>

#include "sched/slurm/commands.h"
#include "sched/slurm/slurm.h"
#include "util/text.h"

#define MARK         "gputally{"
#define POLICY_MARKS "gputally-"
#define DELIMITER    "\x1f"
#define COMMENT_MOST 60000  /* the column holds 64 KiB */
#define CLOCK_SLACK  MINUTE /* between a node's times of a job and the controller's */
#define KEEPS_CASE   2302   /* the first version whose sacctmgr does */

#define SACCT_FIELDS "JobIDRaw,Cluster,UID,State,Submit,Start,End,AdminComment"
enum {
    RUN_ID,
    RUN_CLUSTER,
    RUN_UID,
    RUN_STATE,
    RUN_SUBMIT,
    RUN_START,
    RUN_END,
    RUN_COMMENT,
    RUN_FIELDS,
};

/* A row of sacct's: one run of a job. */
struct run {
    char *field[RUN_FIELDS];
    usec_t submit, start, end; /* 0 if it has none yet */
};

static bool is_on(const struct config *config)
{
    return config->slurm.admin_comment;
}

static int check(const struct config *config, struct error *err)
{
    int hides = slurm_sacct_hides(config, err), setting = config->privacy.setting;
    struct error why;

    if (hides != 0)
        return hides < 0 ? -1 : 0;
    if (setting == PRIVATE_NO ||
        (setting == PRIVATE_AUTO && slurm_privacy(config, true, &why) == JOBS_SHOWN))
        return 0;
    return error_set(err, "this site is private, but sacct shows all jobs to everyone: "
                          "slurmdbd.conf lacks PrivateData=jobs");
}

/* Returns 1 and the next row, or 0 after the last. */
static int next_run(char **rest, struct run *run, struct error *err)
{
    if (!**rest)
        return 0;
    for (int i = 0; i < RUN_FIELDS; i++)
        run->field[i] = strsep(rest, DELIMITER);
    if (!*rest || *(*rest)++ != '\n')
        return error_set(err, "sacct did not print the fields that it was asked for");
    run->submit = slurm_rows_time(run->field[RUN_SUBMIT]);
    run->start = slurm_rows_time(run->field[RUN_START]);
    run->end = slurm_rows_time(run->field[RUN_END]);
    return 1;
}

/* Ids are used again, and a requeued job has a row for each run. FOREVER if it is not that job. */
static usec_t distance(const struct run *run, const struct job_summary *job)
{
    usec_t end = run->end ? run->end : clock_wall();

    if (!text_equal(run->field[RUN_ID], job->id) || !run->start ||
        (*job->scope && strcasecmp(run->field[RUN_CLUSTER], job->scope) != 0) ||
        integer_or(run->field[RUN_UID], 0, UINT32_MAX, UNKNOWN) != job->uid ||
        job->start > end + CLOCK_SLACK || job->end < run->start - CLOCK_SLACK)
        return FOREVER;
    return llabs(run->start - job->start) + llabs(end - job->end);
}

/* Sets `found` and returns 0 if that run has ended, and is the one row that sacctmgr would change.
 * It takes the last run of each job that an id can mean, and all the rows of a job that was
 * resized. */
static int find_run(char *rows, const struct job_summary *job, struct run *found, struct error *err)
{
    usec_t least = FOREVER, last_submit = 0;
    bool others = false;
    struct run run;
    int status;

    while ((status = next_run(&rows, &run, err)) > 0) {
        usec_t off = distance(&run, job);

        if (off < least) {
            least = off;
            *found = run;
        }
        last_submit = max64(last_submit, run.submit);
        others |=
            !text_equal(run.field[RUN_ID], job->id) || text_equal(run.field[RUN_STATE], "RESIZING");
    }
    if (status < 0 || least == FOREVER || !found->end)
        return status < 0 ? -1 : SUMMARY_EARLY;
    if (!others && found->submit == last_submit)
        return 0;
    error_set(err, others ? "sacctmgr would change other rows too"
                          : "it was requeued, and sacctmgr can change only its last run");
    return SUMMARY_OMITTED;
}

/* sacctmgr turns quotes into `, which does no harm only within policy's marks. */
static const char *why_not_kept(const struct config *config, const char *comment)
{
    bool capitals = false;

    if (strlen(comment) > COMMENT_MOST)
        return "it is too long";
    for (const char *at = comment; *at; at++) {
        const char *name = text_after(at, POLICY_MARKS);

        if (name && name[strspn(name, "abcdefghijklmnopqrstuvwxyz")] == '{' && strchr(name, '}'))
            at = strchr(name, '}');
        if (*at == '"' || *at == '\'')
            return "sacctmgr would change its quotes";
        capitals |= isupper((unsigned char)*at) != 0;
    }
    return capitals && slurm_tools_version(config) < KEEPS_CASE
               ? "before Slurm 23.02, sacctmgr would change its capital letters"
               : NULL;
}

/* The setting for sacctmgr, to be freed. The summary replaces an earlier one, or goes last. */
static char *new_setting(const char *comment, const char *text)
{
    const char *start = strstr(comment, MARK), *end = start ? strchr(start, '}') : NULL;
    int kept = (int)(end ? start - comment : (ptrdiff_t)strlen(comment));
    char *setting;

    return asprintf(&setting, "AdminComment=%.*s%s" MARK "%s}%s", kept, comment,
                    !end && kept ? " " : "", text, end ? end + 1 : "") < 0
               ? NULL
               : setting;
}

/* Returns what the command printed, to be freed; or NULL. */
static char *output_of(const struct config *config, const char *const args[], struct error *err)
{
    const char *env[] = {"SLURM_TIME_FORMAT=%s", NULL};
    struct command_result result;

    if (slurm_tools_run(config, args, env, false, &result, err) < 0)
        return NULL;
    if (result.status != 0)
        slurm_tools_fail(args[0], &result, err);
    return result.out;
}

static int modify(const struct config *config, const char *name, const char *setting,
                  struct error *err)
{
    char id[JOB_TEXT_SIZE + 8];

    snprintf(id, sizeof(id), "JobID=%s", name);

    const char *args[] = {"sacctmgr", "-i", "modify", "job", "where", id, "set", setting, NULL};
    char *out = output_of(config, args, err);
    int result = out ? 0 : -1;

    free(out);
    return result;
}

static int add_to_comment(const struct config *config, const char *name, const char *comment,
                          const char *text, struct error *err)
{
    const char *why = why_not_kept(config, comment);

    if (why) {
        error_set(err, "its AdminComment is left as it is: %s", why);
        return SUMMARY_OMITTED;
    }

    char *setting = new_setting(comment, text);
    int result = !setting ? error_memory(err)
                 : text_equal(strchr(setting, '=') + 1, comment)
                     ? 0
                     : modify(config, name, setting, err);
    free(setting);
    return result < 0 ? -1 : SUMMARY_WRITTEN;
}

static int write_summary(const struct config *config, const struct job_summary *job,
                         const char *text, struct error *err)
{
    /* As "106_2" or "114+0": a bare 106 can mean the whole array. */
    const char *name = *job->alias ? job->alias : job->id;
    const char *args[] = {"sacct", "--local",    "-aXDnp", "--delimiter", DELIMITER,
                          "-o",    SACCT_FIELDS, "-j",     name,          NULL};
    struct run run = {.end = 0};

    if (!isdigit((unsigned char)*name) || name[strspn(name, DIGITS "_+")]) {
        error_set(err, "its id is not one of Slurm's");
        return SUMMARY_OMITTED;
    }

    char *rows = output_of(config, args, err);
    int result = rows ? find_run(rows, job, &run, err) : -1;

    if (result == 0)
        result = add_to_comment(config, name, run.field[RUN_COMMENT], text, err);
    free(rows);
    return result;
}

const struct summarizer slurm_summarizer = {is_on, check, write_summary};
