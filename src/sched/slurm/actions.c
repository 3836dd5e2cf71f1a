/* What can be done to a running Slurm job. The reason for a stop goes in its AdminComment, which
 * its owner cannot write, after whatever the site keeps there. */
#include <stdio.h>

#include "sched/slurm/admin_comment.h"
#include "sched/slurm/commands.h"
#include "sched/slurm/lowering.h"
#include "sched/slurm/notices.h"
#include "sched/slurm/pending.h"
#include "sched/slurm/slurm.h"
#include "util/text.h"

#define TEXT_SIZE 1000

static int run(const struct config *config, const char *const args[], struct error *err)
{
    char *out = slurm_tools_output(config, args, NULL, err);
    int status = out ? 0 : -1;

    free(out);
    return status;
}

/* Sets the comment to what it was when the job was listed, and then that text. */
static int note(const struct config *config, const struct listed_job *job, const char *text,
                struct error *err)
{
    char id[64], *comment;

    snprintf(id, sizeof(id), "job=%s", job->handle);
    if (asprintf(&comment, "AdminComment=%s%s%s", job->note, *job->note && *text ? " " : "", text) <
        0)
        return error_memory(err);

    int status = run(config, (const char *[]){"scontrol", "update", id, comment, NULL}, err);
    free(comment);
    return status;
}

static int note_reason(const struct config *config, const struct listed_job *job,
                       const char *reason, struct error *err)
{
    char words[TEXT_SIZE], mark[TEXT_SIZE + sizeof(SLURM_STOP_MARK "}")];

    slurm_mark_reason(words, sizeof(words), reason);
    snprintf(mark, sizeof(mark), SLURM_STOP_MARK "%s}", words);
    return note(config, job, mark, err);
}

static int check(const struct listed_job *job, struct error *err)
{
    if (job->indirect)
        return error_set(err, "job %s is part of a heterogeneous job, or in a reservation",
                         job->handle);
    return job->state == LISTED_RUNNING ? 0 : error_set(err, "job %s is not running", job->handle);
}

/* The filters let nothing happen to a job that has changed since it was listed. */
static int cancel(const struct config *config, const struct listed_job *job, const char *signal,
                  struct error *err)
{
    char user[32];

    snprintf(user, sizeof(user), "--user=%lld", (long long)job->uid);

    const char *args[] = {"scancel", user, "--state=RUNNING", job->handle, signal, "--full", NULL};
    return run(config, args, err);
}

static int signal_job(const struct config *config, const struct listed_job *job, int number,
                      struct error *err)
{
    char option[32];

    snprintf(option, sizeof(option), "--signal=%d", number);
    return check(job, err) < 0 ? -1 : cancel(config, job, option, err);
}

static int stop_job(const struct config *config, const struct listed_job *job, enum policy_stop how,
                    const char *reason, struct error *err)
{
    const char *requeue[] = {"scontrol", how == STOP_BY_HOLD ? "requeuehold" : "requeue",
                             job->handle, NULL};

    /* Once the job has ended, its comment can no longer be set. */
    if (check(job, err) < 0 || note_reason(config, job, reason, err) < 0)
        return -1;
    if ((how == STOP_BY_CANCEL ? cancel(config, job, NULL, err) : run(config, requeue, err)) == 0)
        return 0;
    /* It runs on, and its report must not say that it was stopped. */
    note(config, job, "", NULL);
    return -1;
}

const struct scheduler slurm_queue = {"slurm",
                                      STOP_BY_CANCEL,
                                      slurm_list,
                                      .tell = slurm_tell,
                                      .read_back = slurm_find_told,
                                      .signal = signal_job,
                                      .stop = stop_job,
                                      .hold = slurm_lower,
                                      .release = slurm_restore,
                                      .lowers = true,
                                      .summarizer = &slurm_summarizer,
                                      .privacy = slurm_privacy,
                                      .command = "squeue",
                                      .variables = "SLURM_CONF SLURM_CONF_SERVER",
                                      .installed = slurm_installed,
                                      .nodes = slurm_machines};
