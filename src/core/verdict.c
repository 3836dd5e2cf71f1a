#include "core/verdict.h"

#include "core/evidence.h"
#include "util/text.h"

#define SPINNING_PERCENT 95
#define CYCLING_PAUSES   2
#define CYCLING_SHARE    0.2  /* of the measured time that the pauses must fill */
#define ABANDONED_SHARE  0.25 /* of an ended job's life that its idle tail must fill */
#define CPU_READ_SHARE   0.5  /* of its life over which its CPU time must have been read */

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

/* What the device has lately drawn while fully busy, if that is near its idle draw; else 0. */
static double spinning_watts(const struct evidence *found, const struct job_gpu *gpu)
{
    const struct thresholds *limits = &found->ledger->thresholds;
    int64_t limit = ledger_device(found->ledger, gpu->device)->power_limit;
    usec_t from = max64(found->length - limits->stalled_after, 0);
    double percent, watts;

    /* The video engines draw little, however hard they work. */
    if (limit <= 0 || gpu->usage.video > gpu->usage.busy ||
        !series_mean(&gpu->utilization, from, found->length, &percent) ||
        !series_mean(&gpu->power, from, found->length, &watts))
        return 0;
    return percent >= SPINNING_PERCENT && watts * 1000 <= limits->stalled_power * (double)limit
               ? watts
               : 0;
}

/* When one rank dies or waits, its device is idle and the others spin. */
static double stalled_watts(const struct evidence *found)
{
    usec_t lately = min64(found->length, found->ledger->thresholds.stalled_after);
    double most = 0;

    ARRAY_FOREACH(gpu, &found->job->gpus) {
        double watts = gpu->held ? spinning_watts(found, gpu) : 0;

        if (gpu->held && watts == 0 && gpu->rhythm.idle < lately / 2)
            return 0;
        most = watts > most ? watts : most;
    }
    return most;
}

static void gather_pauses(struct evidence *found, const struct rhythm *rhythm)
{
    const struct thresholds *limits = &found->ledger->thresholds;
    bool in_one = rhythm->idle >= limits->cycle_pause &&
                  (double)rhythm->idle_cpu >= limits->cpu_idle_cores * (double)rhythm->idle;

    found->pauses = min64(found->pauses, rhythm->pauses + in_one);
    found->paused += rhythm->paused + (in_one ? rhythm->idle : 0);
}

static struct evidence gather(const struct ledger *ledger, const struct job *job)
{
    struct evidence found = {.ledger = ledger, .job = job, .idle = FOREVER, .pauses = INT64_MAX};
    usec_t until = job->start;

    ARRAY_FOREACH(device, &ledger->devices)
        until = max64(until, (*device)->cursor.until);
    found.length = min64(until, job->end) - job->start;
    ARRAY_FOREACH(gpu, &job->gpus) {
        if (!gpu->held)
            continue;
        usage_add(&found.usage, &gpu->usage, 1);
        found.gpus++;
        found.outside = max64(found.outside, gpu->outside);
        found.idle = min64(found.idle, gpu->rhythm.idle);
        if (evidence_untouched(&found, gpu))
            found.untouched++;
        else
            gather_pauses(&found, &gpu->rhythm);
    }
    if (found.usage.covered > 0) {
        found.utilization = (double)usage_work(&found.usage) / (double)found.usage.covered;
        found.coverage = (double)found.usage.covered / (double)found.usage.allocated;
    }
    found.stalled_watts = stalled_watts(&found);
    found.cores_known =
        job_mean_cores(job, &found.cores) &&
        (double)(job->cpu_measured - found.outside) >= CPU_READ_SHARE * (double)found.length;
    found.working_use = found.utilization;
    found.working_cores = found.cores;
    found.slack = usage_idle(&found.usage);
    return found;
}

/* One blind device is enough to hide what the job did. */
static bool is_unknown(const struct evidence *found)
{
    const struct job *job = found->job;

    if (found->gpus == 0)
        return job->unsure || !job->holds_where_seen || job_usage(job).unheld_busy > 0;
    ARRAY_FOREACH(gpu, &job->gpus) {
        const struct usage *usage = &gpu->usage;

        if (gpu->held && usage->allocated > 0 &&
            (usage_method(usage) == METHOD_UNKNOWN ||
             (double)usage->covered <
                 found->ledger->thresholds.min_coverage * (double)usage->allocated))
            return true;
        if (gpu->held && usage->allocated == 0 && found->length > 0 &&
            found->length >= found->ledger->thresholds.min_duration)
            return true;
    }
    return false;
}

static bool is_abandoned(const struct evidence *found)
{
    usec_t both_idle = min64(found->idle, found->job->cpu_idle);

    return both_idle > 0 && both_idle >= found->ledger->thresholds.abandoned_after &&
           (found->job->end == FOREVER ||
            (double)both_idle >= ABANDONED_SHARE * (double)found->length);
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
    if (found->stalled_watts > 0)
        return VERDICT_STALLED;
    if (is_abandoned(found))
        return VERDICT_ABANDONED;
    if (found->untouched > 0)
        return VERDICT_PARTLY_USED;
    if (found->pauses >= CYCLING_PAUSES &&
        (double)found->paused >= CYCLING_SHARE * (double)found->usage.covered)
        return VERDICT_CYCLING;
    return found->utilization < limits->efficient ? VERDICT_LOW_USE : VERDICT_EFFICIENT;
}

enum verdict verdict_of(const struct ledger *ledger, const struct job *job)
{
    struct evidence found = gather(ledger, job);

    return decide(&found);
}

bool verdict_used(const struct ledger *ledger, const struct job_gpu *gpu)
{
    return !evidence_untouched(&(struct evidence){.ledger = ledger}, gpu);
}

void verdict_judge(const struct ledger *ledger, struct job *job)
{
    struct evidence found = gather(ledger, job);

    job->verdict = found.verdict = decide(&found);
    advice_write(&found, job);
}
