/* What can be done to a job of OpenLava or LSF. Their commands have no place for a reason. */
#include <stdio.h>

#include "sched/lsf/jobs.h"

#define BATCH_JOBS 200

static int run(const char *const argv[], struct error *err)
{
    char *out = lsf_ask(argv, err);

    if (!out)
        return -1;
    free(out);
    return 0;
}

static int check(const struct listed_job *job, struct error *err)
{
    return job->state == LISTED_RUNNING && !job->indirect
               ? 0
               : error_set(err, "job %s is not known to be running", job->handle);
}

static int signal_job(const struct config *config, const struct listed_job *job, int number,
                      struct error *err)
{
    char word[16];

    (void)config;
    snprintf(word, sizeof(word), "%d", number);
    return check(job, err) < 0 ? -1
                               : run((const char *[]){"bkill", "-s", word, job->handle, NULL}, err);
}

static int stop_job(const struct config *config, const struct listed_job *job, enum policy_stop how,
                    const char *reason, struct error *err)
{
    const char *hold[] = {"brequeue", "-H", job->handle, NULL};
    const char *other[] = {how == STOP_BY_CANCEL ? "bkill" : "brequeue", job->handle, NULL};

    (void)config;
    (void)reason;
    return check(job, err) < 0 ? -1 : run(how == STOP_BY_HOLD ? hold : other, err);
}

static bool can_be_held(const struct listed_job *job)
{
    return job->state == LISTED_WAITING || job->state == LISTED_BLOCKED;
}

static bool can_be_released(const struct listed_job *job)
{
    return job->state == LISTED_HELD_BY_US || job->marked;
}

static int run_for_each(const char *command, bool (*applies)(const struct listed_job *job),
                        const struct listed_job *const jobs[], size_t count, struct error *err)
{
    int status = 0;

    for (size_t next = 0; next < count;) {
        const char *argv[BATCH_JOBS + 2] = {command};
        size_t taken = 0;

        for (; next < count && taken < BATCH_JOBS; next++)
            if (applies(jobs[next]))
                argv[++taken] = jobs[next]->handle;
        if (taken && run(argv, err) < 0)
            status = -1;
    }
    return status;
}

static int release_jobs(const struct config *config, const struct listed_job *const jobs[],
                        size_t count, struct error *err)
{
    (void)config;
    return run_for_each("bresume", can_be_released, jobs, count, err);
}

/* bstop suspends a job that has started since it was listed. That is undone at once. */
static int resume_the_started(const struct config *config, const struct listed_job *const jobs[],
                              size_t count, struct error *err)
{
    struct listing now = {0};
    int status = lsf_list(config, &now, err);

    for (size_t i = 0; status == 0 && i < count; i++) {
        const struct listed_job *job = listing_find(&now, "", jobs[i]->id);

        if (job && job->start && can_be_held(jobs[i]))
            status = run((const char *[]){"bresume", job->handle, NULL}, err);
    }
    listing_free(&now);
    return status;
}

static int hold_jobs(const struct config *config, const struct listed_job *const jobs[],
                     size_t count, const char *reason, struct error *err)
{
    int status = run_for_each("bstop", can_be_held, jobs, count, err);

    (void)reason;
    return resume_the_started(config, jobs, count, status < 0 ? NULL : err) < 0 ? -1 : status;
}

const struct scheduler lsf_queue = {"lsf",
                                    STOP_BY_CANCEL,
                                    lsf_list,
                                    .signal = signal_job,
                                    .stop = stop_job,
                                    .hold = hold_jobs,
                                    .release = release_jobs,
                                    .command = "bhosts",
                                    .variables = "LSF_ENVDIR LSF_BINDIR LSF_LIBDIR LSF_SERVERDIR",
                                    .installed = lsf_installed,
                                    .nodes = lsf_hosts};
