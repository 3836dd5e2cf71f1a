/* What can be done to a Slurm job. The mark of a hold, and the reason for a stop, go in its
 * AdminComment, which its owner cannot write, after whatever the site keeps there. */
#include <stdio.h>

#include "sched/slurm/commands.h"
#include "sched/slurm/pending.h"
#include "sched/slurm/slurm.h"
#include "util/text.h"

#define TEXT_SIZE 1000 /* slurmd's limit on a notice is a little more */
/* scontrol makes one request for each job. */
#define BATCH_JOBS  200
#define HANDLE_SIZE 24

enum outcome {
    DONE,
    REFUSED,
    NO_ANSWER,
};

static enum outcome run(const struct config *config, const char *const args[], struct error *err)
{
    struct command_result result;

    if (slurm_tools_run(config, args, NULL, true, &result, err) < 0)
        return NO_ANSWER;
    if (result.status == 0) {
        free(result.out);
        return DONE;
    }
    slurm_tools_fail(args[0], &result, err);
    return strstr(result.errors, "Unable to contact") || strstr(result.errors, "timed out")
               ? NO_ANSWER
               : REFUSED;
}

static int run_once(const struct config *config, const char *const args[], struct error *err)
{
    return run(config, args, err) == DONE ? 0 : -1;
}

/* Without a `mark`, the comment goes back to the note alone. */
static enum outcome annotate(const struct config *config, const char *ids, const char *note,
                             const char *mark, const char *reason, const char *more,
                             struct error *err)
{
    char jobs[BATCH_JOBS * HANDLE_SIZE + 8], words[TEXT_SIZE], *comment;

    snprintf(jobs, sizeof(jobs), "job=%s", ids);
    text_printable(words, sizeof(words), reason);
    for (char *brace = words; (brace = strpbrk(brace, "{}"));)
        *brace = '?';
    if ((mark ? asprintf(&comment, "AdminComment=%s%s%s%s}", note, *note ? " " : "", mark, words)
              : asprintf(&comment, "AdminComment=%s", note)) < 0) {
        error_memory(err);
        return NO_ANSWER;
    }

    enum outcome outcome =
        run(config, (const char *[]){"scontrol", "update", jobs, comment, more, NULL}, err);
    free(comment);
    return outcome;
}

static int check(const struct listed_job *job, struct error *err)
{
    if (job->indirect)
        return error_set(err, "job %s is part of a heterogeneous job, or in a reservation",
                         job->handle);
    return job->state == LISTED_RUNNING ? 0 : error_set(err, "job %s is not running", job->handle);
}

static int tell_job(const struct config *config, const struct listed_job *job, const char *text,
                    struct error *err)
{
    char line[TEXT_SIZE];

    /* This command takes raw ids only. The first part of a heterogeneous job has the script. */
    const char *args[] = {
        "scontrol", "--", "notify", job->id, text_printable(line, sizeof(line), text), NULL};
    return run_once(config, args, err);
}

/* The filters let nothing happen to a job that has changed since it was listed. */
static int cancel(const struct config *config, const struct listed_job *job, const char *signal,
                  struct error *err)
{
    char user[32];

    snprintf(user, sizeof(user), "--user=%lld", (long long)job->uid);

    const char *args[] = {"scancel", user, "--state=RUNNING", job->handle, signal, "--full", NULL};
    return run_once(config, args, err);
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
    if (check(job, err) < 0 ||
        annotate(config, job->handle, job->note, SLURM_STOP_MARK, reason, NULL, err) != DONE)
        return -1;
    return how == STOP_BY_CANCEL ? cancel(config, job, NULL, err) : run_once(config, requeue, err);
}

enum step {
    STEP_HOLD,
    STEP_RELEASE,
    STEP_UNMARK,
};

static bool is_for(enum step step, const struct listed_job *job)
{
    if (step == STEP_HOLD)
        return job->state == LISTED_WAITING && !job->indirect;
    /* A job that was held just as it started runs on, with the hold. */
    return job->marked && (step == STEP_UNMARK || text_equal(job->reason, SLURM_HELD_BY_ADMIN));
}

/* One command takes neighbours that have the same note. */
static enum outcome take_step(const struct config *config, enum step step,
                              const struct listed_job *const jobs[], size_t count,
                              const char *reason, struct error *err)
{
    enum outcome worst = DONE;

    for (size_t next = 0; next < count && worst != NO_ANSWER;) {
        char ids[BATCH_JOBS * HANDLE_SIZE] = "";
        const char *note = jobs[next]->note;
        enum outcome outcome;

        for (int taken = 0;
             next < count && taken < BATCH_JOBS && text_equal(jobs[next]->note, note); next++)
            if (is_for(step, jobs[next]) && strlen(jobs[next]->handle) < HANDLE_SIZE)
                text_append(ids, sizeof(ids), "%s%s", taken++ ? "," : "", jobs[next]->handle);
        if (!*ids)
            continue;
        if (step == STEP_HOLD)
            outcome = annotate(config, ids, note, SLURM_HOLD_MARK, reason, "Priority=0", err);
        else if (step == STEP_RELEASE)
            outcome = run(config, (const char *[]){"scontrol", "release", ids, NULL}, err);
        else
            outcome = annotate(config, ids, note, NULL, "", NULL, err);
        worst = outcome > worst ? outcome : worst;
    }
    return worst;
}

static int hold_jobs(const struct config *config, const struct listed_job *const jobs[],
                     size_t count, const char *reason, struct error *err)
{
    return take_step(config, STEP_HOLD, jobs, count, reason, err) == DONE ? 0 : -1;
}

/* A job that is still held must keep its mark, or it would be taken for an admin's for ever. */
static void unmark_the_released(const struct config *config, const struct listed_job *const jobs[],
                                size_t count)
{
    const struct listed_job **released = calloc(count, sizeof(const struct listed_job *));
    struct listing now = {0};
    size_t found = 0;

    if (released && slurm_list(config, &now, NULL) == 0) {
        for (size_t i = 0; i < count; i++) {
            const struct listed_job *job = listing_find(&now, jobs[i]->scope, jobs[i]->id);

            if (job && !is_for(STEP_RELEASE, job))
                released[found++] = job;
        }
        take_step(config, STEP_UNMARK, released, found, "", NULL);
    }
    listing_free(&now);
    free(released);
}

static int release_jobs(const struct config *config, const struct listed_job *const jobs[],
                        size_t count, struct error *err)
{
    enum outcome outcome = take_step(config, STEP_RELEASE, jobs, count, "", err);

    if (outcome == DONE)
        outcome = take_step(config, STEP_UNMARK, jobs, count, "", err);
    else if (outcome == REFUSED)
        unmark_the_released(config, jobs, count);
    return outcome == DONE ? 0 : -1;
}

const struct scheduler slurm_queue = {
    "slurm",           STOP_BY_CANCEL,          slurm_list,
    .tell = tell_job,  .signal = signal_job,    .stop = stop_job,
    .hold = hold_jobs, .release = release_jobs, .privacy = slurm_privacy};
