/* What can be done to an HTCondor job. Each command names its jobs by a constraint that includes
 * the state in which they were listed, so the schedd leaves alone any that has changed since. */
#include <stdio.h>
#include <unistd.h>

#include "sched/condor/classad.h"
#include "sched/condor/pending.h"
#include "sched/condor/settings.h"
#include "util/text.h"

#define REASON_SIZE   512
#define BATCH_BYTES   16384
#define ONE_JOB_BYTES 80
/* A job that takes longer to leave is held by a later round. */
#define VACATING_TIME (8 * SECOND)

static int run(const struct condor_settings *settings, const char *const args[], struct error *err)
{
    char *out = condor_run_long(settings, args, err);

    if (!out)
        return -1;
    free(out);
    return 0;
}

/* Without its quotation marks, since the commands add their own. */
static const char *plain(char out[REASON_SIZE], const char *reason)
{
    classad_quote(out, REASON_SIZE, reason);
    out[strlen(out) - 1] = '\0';
    return out + 1;
}

/* Or it could be matched again, before the job that it has made way for. To hold it while it runs
 * would give it no time to save its work. */
static void hold_when_idle(const struct condor_settings *settings, const struct listed_job *job,
                           const char *why)
{
    usec_t give_up = clock_boot() + VACATING_TIME;
    size_t dot = strcspn(job->handle, ".");
    char which[256];
    const char *hold[] = {"condor_hold", "-addr",    job->server,        "-reason",
                          why,           "-subcode", CONDOR_CAP_SUBCODE, "-constraint",
                          which,         NULL};

    snprintf(which, sizeof(which), "ClusterId == %.*s && ProcId == %s && JobStatus == 1", (int)dot,
             job->handle, job->handle + dot + 1);
    while (run(settings, hold, NULL) < 0 && clock_boot() < give_up)
        usleep(200 * MSEC);
}

static int stop_job(const struct config *config, const struct listed_job *job, enum policy_stop how,
                    const char *reason, struct error *err)
{
    char which[256], quoted[REASON_SIZE], words[REASON_SIZE];
    const char *at = job->server, *why = plain(words, reason);
    const char *hold[] = {"condor_hold",       "-addr",       at,    "-reason", why, "-subcode",
                          CONDOR_STOP_SUBCODE, "-constraint", which, NULL};
    const char *cancel[] = {"condor_rm", "-addr", at, "-reason", why, "-constraint", which, NULL};
    const char *note[] = {"condor_qedit",
                          "-name",
                          at,
                          "-constraint",
                          which,
                          "GputallyStopReason",
                          classad_quote(quoted, sizeof(quoted), reason),
                          NULL};
    const char *vacate[] = {"condor_vacate_job", "-addr", at, "-constraint", which, NULL};
    struct condor_settings settings;
    size_t dot = strcspn(job->handle, ".");
    int status;

    (void)config;
    if (job->state != LISTED_RUNNING)
        return error_set(err, "job %s is not running", job->handle);
    if (condor_settings_read(&settings, NULL, err) < 0)
        return -1;
    snprintf(which, sizeof(which),
             "ClusterId == %.*s && ProcId == %s && JobStatus == 2 && JobCurrentStartDate == %lld",
             (int)dot, job->handle, job->handle + dot + 1, (long long)(job->start / SECOND));
    if (how == STOP_BY_REQUEUE)
        status = run(&settings, note, err) < 0 ? -1 : run(&settings, vacate, err);
    else
        status = run(&settings, how == STOP_BY_HOLD ? hold : cancel, err);
    if (how == STOP_BY_REQUEUE && status == 0)
        hold_when_idle(&settings, job, why);
    condor_settings_free(&settings);
    return status;
}

/* Names as many of one schedd's jobs in `state` as fit, and returns how far it got. The schedd
 * tries this on each job that it has, so neighbours of one cluster share a term. */
static size_t name_jobs(const struct listed_job *const jobs[], size_t count,
                        enum listed_state state, char out[BATCH_BYTES])
{
    const char *last = NULL;
    size_t next = 0;

    *out = '\0';
    for (; next < count && text_equal(jobs[next]->server, jobs[0]->server) &&
           strlen(out) < BATCH_BYTES - ONE_JOB_BYTES;
         next++) {
        const char *id = jobs[next]->handle;
        size_t dot = strcspn(id, ".");

        if ((jobs[next]->state == LISTED_BLOCKED ? LISTED_WAITING : jobs[next]->state) != state)
            continue;
        if (last && strncmp(last, id, dot + 1) == 0)
            text_append(out, BATCH_BYTES, ",%s", id + dot + 1);
        else
            text_append(out, BATCH_BYTES, "%sClusterId == %.*s && member(ProcId, {%s",
                        last ? "}) || " : "", (int)dot, id, id + dot + 1);
        last = id;
    }
    if (last)
        text_append(out, BATCH_BYTES, "})");
    return next;
}

/* With a `reason` it holds, and without one it releases. */
static int switch_jobs(const struct listed_job *const jobs[], size_t count, const char *reason,
                       struct error *err)
{
    char named[BATCH_BYTES], which[BATCH_BYTES + 128];
    struct condor_settings settings;
    int status = 0;

    if (condor_settings_read(&settings, NULL, err) < 0)
        return -1;
    for (size_t next = 0; next < count;) {
        const char *at = jobs[next]->server;
        const char *hold[] = {
            "condor_hold",      "-addr",       at,    "-reason", reason, "-subcode",
            CONDOR_CAP_SUBCODE, "-constraint", which, NULL};
        const char *release[] = {"condor_release", "-addr", at, "-constraint", which, NULL};

        next += name_jobs(jobs + next, count - next, reason ? LISTED_WAITING : LISTED_HELD_BY_US,
                          named);
        snprintf(which, sizeof(which), "%s && (%s)", reason ? "JobStatus == 1" : CONDOR_HELD_BY_US,
                 named);
        if (*named && run(&settings, reason ? hold : release, err) < 0)
            status = -1;
    }
    condor_settings_free(&settings);
    return status;
}

static int hold_jobs(const struct config *config, const struct listed_job *const jobs[],
                     size_t count, const char *reason, struct error *err)
{
    char words[REASON_SIZE];

    (void)config;
    return switch_jobs(jobs, count, plain(words, reason), err);
}

static int release_jobs(const struct config *config, const struct listed_job *const jobs[],
                        size_t count, struct error *err)
{
    (void)config;
    return switch_jobs(jobs, count, NULL, err);
}

const struct scheduler condor_queue = {"condor",
                                       STOP_BY_HOLD,
                                       condor_list,
                                       .stop = stop_job,
                                       .hold = hold_jobs,
                                       .release = release_jobs,
                                       .holds_requeued = true,
                                       .command = "condor_status",
                                       .variables = "CONDOR_CONFIG",
                                       .installed = condor_pool_installed,
                                       .nodes = condor_pool_nodes};
