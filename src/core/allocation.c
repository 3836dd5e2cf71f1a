/* Findings about what its scheduler gave a job, or took from it. They cost no GPU time that its
 * owner could have saved. */
#include <math.h>

#include "core/directives.h"
#include "core/evidence.h"
#include "util/text.h"

#define GIB          ((int64_t)1 << 30)
#define HEADROOM     1.25      /* over the peak, in what is advised */
#define MAPPED_FILES (GIB / 2) /* programs and libraries are page cache, but must be in memory */
#define SPARE_GIB    4         /* on a node, to be worth a mention; and half of what it has */
#define SPARE_CPUS   8         /* the same; and three quarters of what it has */
#define WATCHED      0.9       /* of its life, for its peak to be believed */
#define UNREAD_ENDS  (15 * SECOND) /* before its first process, and after its last reading */

/* A job that runs on, or was cut short, may not have come to what needs the most. */
static bool has_shown_its_needs(const struct job *job)
{
    int64_t reason = job->label.end_reason;

    return job->end != FOREVER &&
           (reason == END_UNKNOWN || reason == END_COMPLETED || reason == END_TIMEOUT);
}

static bool find_host_memory(const struct job *job, struct findings *list)
{
    int64_t allocated = job->label.host_memory, peak = job->host_memory_peak;
    int64_t bound = max64(peak, job->host_memory_bound);
    int64_t gib = ((int64_t)(HEADROOM * (double)bound) + MAPPED_FILES + GIB - 1) / GIB;

    if (peak == UNKNOWN || !has_shown_its_needs(job) ||
        allocated / GIB < max64(2 * gib, gib + SPARE_GIB))
        return false;

    struct finding *finding =
        findings_add(list, FINDING_OVERSIZED_HOST_MEMORY, UNKNOWN,
                     "It needed %s of its %s of host memory%s at the peak, without page cache",
                     size_format(peak).text, size_format(allocated).text,
                     job->nodes_merged > 1 ? " on a node" : "");
    if (bound - peak > MAPPED_FILES)
        FINDING_SAY(finding, ", or up to %s between two readings", size_format(bound).text);
    FINDING_SAY(finding, ". Ask for %lld GiB%s, and it may start sooner.", (long long)gib,
                directive_for(job, RESOURCE_HOST_GIB, gib).text);
    return true;
}

/* In the busiest mark of its timeline. A last mark that has only begun says too little. */
static double busiest_cores(const struct evidence *found)
{
    const struct series *series = &found->job->cpu_series;
    double most = found->cores, percent;

    for (int i = 0; i < SERIES_BUCKETS; i++)
        if (series_mean(series, i * series->width, (i + 1) * series->width, &percent))
            most = fmax(most, percent / 100);
    return most;
}

static void find_cpus(const struct evidence *found, bool memory_advised, struct findings *list)
{
    const struct job *job = found->job;
    int64_t nodes = max64(job->nodes_merged, 1), cpus = job->label.cpus / nodes;
    int64_t tasks = max64(job->label.tasks, 1), gib = (job->label.host_memory + GIB - 1) / GIB;
    double busiest = busiest_cores(found);
    /* One node may have done it all. A core drives each GPU, and one more does the rest. */
    int64_t need = max64((int64_t)ceil(HEADROOM * busiest), found->gpus / nodes + 1);

    need = (need + tasks - 1) / tasks * tasks;
    /* A job that is told to use more cores is not also told to give them up. */
    if (cpus < max64(4 * need, need + SPARE_CPUS) || findings_find(list, FINDING_CPU_BOUND))
        return;

    struct finding *finding = findings_add(
        list, FINDING_OVERSIZED_CPUS, UNKNOWN,
        "It %s %.1f of its %lld CPU cores on average, and %.1f at its busiest. Ask for %lld%s%s, "
        "and it may start sooner.",
        job->end == FOREVER ? "has used" : "used", found->cores, (long long)job->label.cpus,
        busiest, (long long)need, nodes > 1 ? " on each node" : "",
        directive_for(job, RESOURCE_CPUS, need).text);
    if (job->label.tasks && gib && !memory_advised)
        FINDING_SAY(finding, " If its memory comes with its cores, ask for that by itself%s.",
                    directive_for(job, RESOURCE_HOST_GIB, gib).text);
}

/* Whether it was given more GPUs than it asked for, because it has whole nodes. */
static bool exceeds_request(const struct evidence *found)
{
    const struct job_label *label = &found->job->label;

    return label->exclusive && label->gpus_asked > 0 && found->gpus > label->gpus_asked;
}

void allocation_ask_for_fewer(const struct evidence *found, int used, char advice[JOB_ADVICE_SIZE])
{
    bool one_node = max64(found->job->label.nodes, found->job->nodes_merged) <= 1;
    const struct job_label *label = &found->job->label;
    const char *whole_nodes = directives_of(found->job)->whole_nodes;
    struct directive fewer =
        one_node ? directive_for(found->job, RESOURCE_GPUS, used) : (struct directive){""};

    if (whole_nodes && exceeds_request(found))
        text_append(
            advice, JOB_ADVICE_SIZE,
            "It asked for %lld, but `%s` gave it all %d. Leave that out, or choose a partition "
            "that shares its nodes",
            (long long)label->gpus_asked, whole_nodes, found->gpus);
    else if (whole_nodes && label->exclusive)
        text_append(advice, JOB_ADVICE_SIZE, "Ask for %d instead of %d%s, without `%s`", used,
                    found->gpus, fewer.text, whole_nodes);
    else
        text_append(advice, JOB_ADVICE_SIZE, "Ask for %d instead of %d%s", used, found->gpus,
                    fewer.text);
    if (exceeds_request(found) && used != label->gpus_asked)
        text_append(advice, JOB_ADVICE_SIZE, ", and ask for %d%s", used, fewer.text);
    text_append(advice, JOB_ADVICE_SIZE, "%s",
                exceeds_request(found) ? "." : ", or start the program so that it uses them all.");
}

void allocation_find(const struct evidence *found, struct findings *list)
{
    const struct job *job = found->job;
    bool judged = found->verdict != VERDICT_UNKNOWN && found->verdict != VERDICT_TOO_SHORT;
    bool suspended = job->end == FOREVER && job->suspended_since > 0;

    if (suspended)
        findings_add(list, FINDING_SUSPENDED, UNKNOWN,
                     "It is suspended, and still holds its %s. That time does not count as idle.",
                     evidence_gpu_word(found));
    /* Its other nodes may need more. With whole nodes, asking for less would free nothing. */
    if (judged && found->verdict != VERDICT_NEVER_USED &&
        job->label.nodes <= max64(job->nodes_merged, 1) && !job->label.exclusive &&
        found->cores_known &&
        (double)job->cpu_measured >= WATCHED * (double)(found->length - UNREAD_ENDS))
        find_cpus(found, find_host_memory(job, list), list);
    if (judged && !suspended && job_suspended_for(job) > 0)
        findings_add(list, FINDING_SUSPENDED, UNKNOWN,
                     "It was suspended for %s. That time does not count as idle, and the verdict "
                     "is on the rest.",
                     duration_format(job_suspended_for(job)).text);
}
