#include "sched/summary.h"

#include <stdio.h>
#include <string.h>

#include "core/findings.h"
#include "core/verdict.h"
#include "core/whole.h"
#include "util/text.h"

#define ADD(...) text_append(text, SUMMARY_TEXT_SIZE, __VA_ARGS__)

void summary_make(struct job_summary *summary, const struct whole *whole)
{
    const struct job *job = whole->job;
    struct usage usage = job_usage(job);
    struct findings findings;
    bool found = findings_load(job, &findings) && findings.count > 0;

    *summary = (struct job_summary){
        .uid = job->label.uid,
        .start = job->start_wall,
        .end = job->end_wall,
        .verdict = whole_verdict(whole),
        .finding = found ? (int64_t)findings.at[0].kind : UNKNOWN,
        .partial = whole_is_partial(whole),
        .allocated = usage.allocated,
        .runnable = usage_runnable(&usage),
        .covered = usage.covered,
        .busy = usage_method(&usage) == METHOD_UNKNOWN ? UNKNOWN : usage.busy,
        .peak_memory = job_peak(job),
    };
    TEXT_COPY(summary->scope, job->label.scope);
    TEXT_COPY(summary->id, job->label.id);
    TEXT_COPY(summary->alias, job->label.alias);
    ARRAY_FOREACH(gpu, &job->gpus)
        summary->gpus += gpu->usage.allocated > 0;
}

static bool is_within(int64_t value, int64_t least, int64_t most)
{
    return value >= least && value <= most;
}

static bool is_possible(const struct job_summary *it)
{
    return memchr(it->scope, '\0', sizeof(it->scope)) && memchr(it->id, '\0', sizeof(it->id)) &&
           memchr(it->alias, '\0', sizeof(it->alias)) && is_within(it->start, 0, FOREVER / 4) &&
           is_within(it->end, 0, FOREVER / 4) && is_within(it->verdict, 0, VERDICTS - 1) &&
           is_within(it->finding, UNKNOWN, FINDING_KINDS - 1) && it->gpus >= 0 &&
           it->allocated >= 0 && it->covered >= 0 && it->busy >= UNKNOWN &&
           it->peak_memory >= UNKNOWN;
}

static double share(usec_t part, usec_t whole)
{
    return (double)min64(part, whole) / (double)whole;
}

int summary_format(const struct job_summary *summary, char text[SUMMARY_TEXT_SIZE],
                   struct error *err)
{
    if (!is_possible(summary))
        return error_set(err, "the summary's figures are impossible");
    snprintf(text, SUMMARY_TEXT_SIZE, "verdict=%s gpus=%lld allocated_seconds=%.0f",
             verdict_name((enum verdict)summary->verdict), (long long)summary->gpus,
             clock_seconds(summary->allocated));
    if (summary->busy != UNKNOWN && summary->covered > 0)
        ADD(" utilization=%.2f", share(summary->busy, summary->covered));
    if (summary->runnable > 0 && share(summary->covered, summary->runnable) < 0.95)
        ADD(" coverage=%.2f", share(summary->covered, summary->runnable));
    if (summary->peak_memory != UNKNOWN)
        ADD(" peak_memory_bytes=%lld", (long long)summary->peak_memory);
    if (summary->finding != UNKNOWN)
        ADD(" finding=%s", finding_name((enum finding_kind)summary->finding));
    if (summary->partial)
        ADD(" partial=yes");
    return 0;
}
