#include "core/verdict.h"

#include "core/evidence.h"
#include "util/text.h"

static const char *const names[] = {
    "unknown",     "too_short", "never_used", "stalled",   "abandoned",
    "partly_used", "cycling",   "low_use",    "efficient",
};

const char *verdict_name(enum verdict verdict)
{
    return names[verdict];
}

enum verdict verdict_parse(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (text_equal(name, names[i]))
            return (enum verdict)i;
    return VERDICT_UNKNOWN;
}

/* One blind device is enough to hide what the job did. */
static bool is_unknown(const struct evidence *found)
{
    const struct job *job = found->job;

    if (found->gpus == 0)
        return job->unsure || !job->holds_where_seen || job_usage(job).unheld_busy > 0;
    ARRAY_FOREACH(gpu, &job->gpus) {
        const struct usage *usage = &gpu->usage;

        if (gpu->held && usage_runnable(usage) > 0 &&
            (usage_method(usage) == METHOD_UNKNOWN ||
             (double)usage->covered <
                 found->ledger->thresholds.min_coverage * (double)usage_runnable(usage)))
            return true;
        if (gpu->held && usage->allocated == 0 && found->length > 0 &&
            found->length >= found->ledger->thresholds.min_duration)
            return true;
    }
    return false;
}

static enum verdict decide(const struct evidence *found)
{
    const struct thresholds *limits = &found->ledger->thresholds;

    if (is_unknown(found))
        return VERDICT_UNKNOWN;
    if (found->length < limits->min_duration || found->length == 0)
        return VERDICT_TOO_SHORT;
    if (found->untouched == found->gpus)
        return VERDICT_NEVER_USED;
    if (found->spinner)
        return VERDICT_STALLED;
    if (found->abandoned)
        return VERDICT_ABANDONED;
    if (found->untouched > 0)
        return VERDICT_PARTLY_USED;
    if (found->cycling)
        return VERDICT_CYCLING;
    return found->utilization < limits->efficient || found->load.tiny ? VERDICT_LOW_USE
                                                                      : VERDICT_EFFICIENT;
}

enum verdict verdict_of(const struct ledger *ledger, const struct job *job)
{
    struct evidence found = evidence_gather(ledger, job);

    return decide(&found);
}

bool verdict_used(const struct ledger *ledger, const struct job_gpu *gpu)
{
    return !evidence_untouched(&(struct evidence){.ledger = ledger}, gpu);
}

void verdict_judge(const struct ledger *ledger, struct job *job)
{
    struct evidence found = evidence_gather(ledger, job);

    job->verdict = found.verdict = decide(&found);
    advice_write(&found, job);
}

void verdict_refit(const struct ledger *ledger, const struct ledger *site, struct job *job)
{
    struct evidence found = evidence_gather(ledger, job);
    struct findings list, fresh = {0};

    findings_load(job, &list);
    fit_find_oversized(&found, site, &fresh);

    struct finding *old = findings_find(&list, FINDING_OVERSIZED_GPU);
    if (old && fresh.count > 0) {
        *old = fresh.at[0];
        findings_store(&list, job);
    }
}
