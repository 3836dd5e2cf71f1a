/* The words in which a running job's owner is told of it. */
#include <stdio.h>
#include <time.h>

#include "policy/round_parts.h"
#include "util/text.h"
#include "util/units.h"

bool wording_threatens(const struct round *round, int job)
{
    const struct policy_job *facts = &round->snapshot.jobs.at[job];

    return round->settings->mode != POLICY_MODE_WARN && round->settings->idle_stop != FOREVER &&
           facts->stoppable && !facts->outsider;
}

static void describe(const struct policy_job *job, struct policy_spell idle, char *out, size_t size)
{
    char gpus[32] = "its GPU has";

    if (job->idle.length < idle.length)
        snprintf(gpus, sizeof(gpus), "one of its %d GPUs has", job->gpus);
    else if (job->gpus > 1)
        snprintf(gpus, sizeof(gpus), "its %d GPUs have", job->gpus);
    snprintf(out, size, "%s done no work for %s%s", gpus, duration_format(idle.length).text,
             !job->used                       ? ", nor any before"
             : job->cpu.length >= idle.length ? ", nor have its CPUs"
                                              : "");
}

char *wording_make(const struct round *round, int index, enum text_name name,
                   struct policy_spell idle, usec_t deadline)
{
    const struct policy_job *job = &round->snapshot.jobs.at[index];
    const struct subject *subject = &round->snapshot.subjects.at[index];
    char id[JOB_TEXT_SIZE], node[JOB_TEXT_SIZE], gpus[16], evidence[128], snooze[256], when[64];
    usec_t offer = min64(round->settings->max_snooze, 4 * HOUR);
    time_t seconds = (deadline + SECOND - 1) / SECOND;
    struct tm local;

    text_printable(id, sizeof(id), *subject->alias ? subject->alias : subject->id);
    snprintf(gpus, sizeof(gpus), "%d", job->gpus);
    describe(job, idle, evidence, sizeof(evidence));
    snprintf(snooze, sizeof(snooze), "gputally snooze %s --for %s --reason TEXT", id,
             offer == 4 * HOUR ? "4h" : duration_format(offer).text);
    if (!deadline || !localtime_r(&seconds, &local) ||
        !strftime(when, sizeof(when), "%Y-%m-%d %H:%M:%S %Z", &local))
        TEXT_COPY(when, "never");
    return texts_fill(&round->texts, name,
                      (const char *[]){"job", id, "node",
                                       text_printable(node, sizeof(node), subject->node), "gpus",
                                       gpus, "idle", duration_format(idle.length).text, "evidence",
                                       evidence, "deadline", when, "snooze",
                                       offer > 0 ? snooze : "ask an administrator", NULL});
}

char *wording_warn(struct round *round, int job, struct policy_spell idle, usec_t at)
{
    struct policy_past *past = &round->snapshot.jobs.at[job].past;
    struct record *record = &round->snapshot.subjects.at[job].record;
    usec_t notice = round->settings->idle_stop - round->settings->idle_warn;

    policy_remember(&(struct policy_action){POLICY_WARN, .idle = idle}, at, past, NULL);
    record->deadline = wording_threatens(round, job) ? max64(at + notice, past->snoozed_until) : 0;
    return wording_make(round, job,
                        round->snapshot.jobs.at[job].outsider ? TEXT_OUTSIDER
                        : record->deadline                    ? TEXT_DEADLINE
                                                              : TEXT_IDLE,
                        idle, record->deadline);
}
