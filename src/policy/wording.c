/* The words in which a running job's owner is told of it. */
#include <math.h>
#include <stdio.h>

#include "policy/addresses.h"
#include "policy/answers.h"
#include "policy/helper.h"
#include "policy/round_parts.h"
#include "util/text.h"
#include "util/units.h"

bool wording_threatens(const struct round *round, int job)
{
    const struct policy_job *facts = &round->snapshot.jobs.at[job];

    return round->settings->mode != POLICY_MODE_WARN && facts->settings->idle_stop != FOREVER &&
           facts->stoppable && !facts->outsider;
}

static void describe_low_use(const struct policy_job *job, struct policy_spell idle, char *out,
                             size_t size)
{
    usec_t span = min64(idle.length, waste_window(job->settings));
    double percent = 100 * policy_mean_use(job->settings, job, span);

    snprintf(out, size, "its GPU%s been busy for %s%.1f%% of the last %s",
             job->gpus > 1 ? "s have" : " has",
             percent < 0.1   ? "under "
             : job->gpus > 1 ? "at most "
                             : "",
             fmax(percent, 0.1), duration_format(span).text);
    if (percent < 100 * job->settings->stop_below && !job->outsider &&
        job->company != COMPANY_OUTSIDE)
        text_append(out, size, " (under %g%% counts as idle)", 100 * job->settings->stop_below);
}

static void describe(const struct policy_job *job, struct policy_spell idle, char *out, size_t size)
{
    char gpus[32] = "its GPU has";

    if (idle.cause == REASON_LOW_USE) {
        describe_low_use(job, idle, out, size);
        return;
    }
    if (idle.cause == REASON_STALLED) {
        snprintf(out, size, "its GPU%s been fully busy at low power%s for %s",
                 job->gpus > 1 ? "s have" : " has", job->gpus > 1 ? ", or idle," : "",
                 duration_format(idle.length).text);
        if (job->settings->stop_stalled && !job->outsider)
            text_append(out, size, " (that looks like a hang, which counts as idle)");
        return;
    }
    if (job->idle.length < idle.length)
        snprintf(gpus, sizeof(gpus), "one of its %d GPUs has", job->gpus);
    else if (job->gpus > 1)
        snprintf(gpus, sizeof(gpus), "its %d GPUs have", job->gpus);
    snprintf(out, size, "%s done no work for %s%s", gpus, duration_format(idle.length).text,
             !job->used                       ? " (it has never used a GPU)"
             : job->cpu.length >= idle.length ? " (its CPUs were also idle)"
                                              : "");
}

char *wording_make(const struct round *round, int index, enum text_name name,
                   struct policy_spell idle, usec_t deadline)
{
    const struct policy_job *job = &round->snapshot.jobs.at[index];
    const struct subject *subject = &round->snapshot.subjects.at[index];
    struct notice notice = {.gpus = job->gpus, .idle = idle.length, .deadline = deadline};

    TEXT_COPY(notice.job, *subject->alias ? subject->alias : subject->id);
    TEXT_COPY(notice.node, subject->node);
    TEXT_COPY(notice.name, subject->name);

    notice.snooze_left = name == TEXT_DEADLINE ? policy_snooze_left(round->journal, job->settings,
                                                                    subject, round->now)
                                               : job->settings->max_snooze;

    bool ids_clash = round->listing->scopes.count > 1;
    addresses_fill(round->host->config, round->host->is_node, ids_clash ? subject->scope : "",
                   ids_clash ? subject->key : 0, &notice);
    describe(job, idle, notice.evidence, sizeof(notice.evidence));
    if (name == TEXT_DEADLINE && subject->listed && helper_serves(round->host->scheduler))
        return helper_word_warning(subject->listed, &notice);
    return texts_fill_notice(&round->texts, name, &notice);
}

char *wording_warn(struct round *round, int job, struct policy_spell idle, usec_t sent_at)
{
    struct policy_past *past = &round->snapshot.jobs.at[job].past;
    struct record *record = &round->snapshot.subjects.at[job].record;
    const struct policy_settings *settings = round->snapshot.jobs.at[job].settings;
    usec_t notice = settings->idle_stop - settings->idle_warn, at = round_time(round);

    /* A warning that is repeated, or sent a second way, names the same deadline. The stop still
     * waits for the whole notice after it. */
    if (!wording_threatens(round, job))
        record->deadline = 0;
    else if (record->deadline > at && idle.since <= past->warned_spell + SECOND)
        record->deadline = max64(record->deadline, past->snoozed_until);
    else
        record->deadline = max64(max64(at, sent_at) + notice, past->snoozed_until);
    policy_remember(&(struct policy_action){POLICY_WARN, .idle = idle}, at, past, NULL);
    return wording_make(round, job,
                        round->snapshot.jobs.at[job].outsider ? TEXT_OUTSIDER
                        : record->deadline                    ? TEXT_DEADLINE
                                                              : TEXT_IDLE,
                        idle, record->deadline);
}
