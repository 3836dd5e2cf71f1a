/* Findings about why a job's GPUs were not busy while it worked. */
#include <math.h>

#include "core/directives.h"
#include "core/evidence.h"
#include "util/text.h"

#define SHARED_SHARE    0.2  /* of its time that co-tenants worked, to be worth a mention */
#define THROTTLED_SHARE 0.25 /* of the checks */
#define LAGGING_RATIO   0.7  /* of the other devices' mean utilization */
#define LAGGING_POINTS  0.15
#define ALL_CORES       0.85 /* of those allocated */
#define ALWAYS_RUNNING  0.9  /* the GPU's use plus the cores in use, if one of them always runs */
#define ONE_AT_A_TIME   0.15 /* how far the sum of the GPUs' use may be from one GPU's */
#define NEARLY_ALL      0.95 /* of its life */
#define MANY_CORES      4    /* for each GPU */

static bool blame_cotenant(const struct evidence *found, struct findings *list)
{
    usec_t others = 0;

    /* A context that does no work keeps nobody waiting. */
    ARRAY_FOREACH(gpu, &found->job->gpus)
        others += evidence_used(found, gpu) ? max64(gpu->others_busy, 0) : 0;

    double share = (double)others / (double)max64(found->usage.covered, 1);
    if (share < SHARED_SHARE)
        return false;
    findings_add(list, FINDING_CO_TENANT, min64(found->slack, others),
                 "Another job or user kept its %s busy for %.0f%% of the time, so it may have "
                 "waited its turn. If speed matters, use a whole GPU.",
                 evidence_gpu_word(found), 100 * share);
    return true;
}

static void blame_uneven_work(const struct evidence *found, struct findings *list)
{
    usec_t cost = max64(found->waited.time - found->waited.busy, 0);
    int rest = found->gpus - found->left_waiting;

    /* A program may set up every GPU that it sees, and then use one. */
    if (found->untouched == 0 && rest > 0 &&
        (double)found->waited.time >= NEARLY_ALL * (double)found->length * found->left_waiting) {
        allocation_ask_for_fewer(found, rest,
                                 findings_add(list, FINDING_UNUSED_GPUS, cost,
                                              "%d of its %d GPUs did next to no work. ",
                                              found->left_waiting, found->gpus)
                                     ->text);
        return;
    }
    findings_add(list, FINDING_LAGGING_GPU, cost,
                 "%d of its %d GPUs had no work for %s%s, while another worked. Split the work "
                 "evenly, or run its parts as separate jobs with fewer GPUs.",
                 found->left_waiting, found->gpus,
                 duration_format(found->waited.time / found->left_waiting).text,
                 found->left_waiting > 1 ? " on average" : "");
}

static double use_of(const struct job_gpu *gpu)
{
    return (double)usage_work(&gpu->usage) / (double)max64(gpu->usage.covered, 1);
}

static bool lags(double use, double others)
{
    return use <= LAGGING_RATIO * others && others - use >= LAGGING_POINTS;
}

/* One device is well used, and two or more others all lag behind it. */
static bool blame_bottleneck(const struct evidence *found, struct findings *list)
{
    const struct job_gpu *most = NULL;
    int others = found->gpus - found->untouched - 1;
    double sum = 0;

    ARRAY_FOREACH(gpu, &found->job->gpus)
        if (evidence_used(found, gpu) && (!most || use_of(gpu) > use_of(most)))
            most = gpu;
    if (!most || others < 2 || use_of(most) < found->ledger->thresholds.efficient)
        return false;
    ARRAY_FOREACH(gpu, &found->job->gpus) {
        if (gpu == most || !evidence_used(found, gpu))
            continue;
        if (!lags(use_of(gpu), use_of(most)))
            return false;
        sum += use_of(gpu);
    }
    findings_add(list, FINDING_LAGGING_GPU,
                 (usec_t)((others * use_of(most) - sum) * (double)most->usage.covered),
                 "GPU %s was %.0f%% busy against %.0f%% on the rest, which probably waited for it. "
                 "Check that the work is split evenly, and that this GPU is not slower.",
                 evidence_gpu_name(found, most).text, 100 * use_of(most), 100 * sum / others);
    return true;
}

static bool blame_laggard(const struct evidence *found, struct findings *list)
{
    const struct job_gpu *least = NULL;
    double lowest = 2, sum = 0;
    int used = found->gpus - found->untouched;

    ARRAY_FOREACH(gpu, &found->job->gpus) {
        double busy = use_of(gpu);

        if (!evidence_used(found, gpu))
            continue;
        sum += busy;
        if (busy < lowest) {
            lowest = busy;
            least = gpu;
        }
    }
    if (!least || used < 2)
        return false;

    double others = (sum - lowest) / (used - 1);
    if (!lags(lowest, others))
        return false;
    findings_add(list, FINDING_LAGGING_GPU,
                 (usec_t)((others - lowest) * (double)least->usage.covered),
                 "GPU %s lags: %.0f%% busy against %.0f%% on the rest. Check that the work is "
                 "split evenly and that its process is fed as fast.",
                 evidence_gpu_name(found, least).text, 100 * lowest, 100 * others);
    return others >= found->ledger->thresholds.efficient;
}

static void blame_throttling(const struct evidence *found, struct findings *list)
{
    ARRAY_FOREACH(gpu, &found->job->gpus) {
        if (gpu->throttled == 0 ||
            (double)gpu->throttled < THROTTLED_SHARE * (double)gpu->throttle_checks)
            continue;
        findings_add(list, FINDING_THROTTLED, UNKNOWN,
                     "GPU %s was throttled (%s) in %lld of %lld checks. That is the node's fault, "
                     "not the job's: tell its admins.",
                     evidence_gpu_name(found, gpu).text,
                     gpu->throttle_causes & THROTTLE_HEAT          ? "too hot"
                     : gpu->throttle_causes & THROTTLE_POWER_BRAKE ? "power brake"
                                                                   : "hardware slowdown",
                     (long long)gpu->throttled, (long long)gpu->throttle_checks);
        return;
    }
}

/* Begins with what was seen: "While it worked, its GPU was 38% busy and it used 1.3 CPU cores". */
static struct finding *add_seen(const struct evidence *found, struct findings *list,
                                enum finding_kind kind)
{
    int percent = evidence_percent(found->working_use);
    struct finding *finding = findings_add(
        list, kind, found->slack, "%s %s %s %d%% busy",
        percent > evidence_percent(found->utilization) + 1 ? "While it worked, its" : "Its",
        evidence_gpu_word(found), found->gpus > 1 ? "were" : "was", percent);

    if (!found->cores_known)
        return finding;
    FINDING_SAY(finding, " and it used %s", evidence_cores(found->working_cores).text);
    if (found->job->label.cpus > 0)
        FINDING_SAY(finding, " of the %lld allocated", (long long)found->job->label.cpus);
    return finding;
}

static void blame_cpus(const struct evidence *found, struct findings *list)
{
    int64_t cpus = found->job->label.cpus, nodes = max64(found->job->nodes_merged, 1);
    int used = found->gpus - found->untouched;
    double cores = found->working_cores, each = cores / used;

    if (!found->cores_known)
        FINDING_SAY(add_seen(found, list, FINDING_UNEXPLAINED),
                    ". Its CPU use is not known, so the figures show no cause. A profiler would "
                    "show what it does between kernels.");
    else if (cpus > 0 && cores >= ALL_CORES * (double)cpus)
        FINDING_SAY(add_seen(found, list, FINDING_CPU_BOUND),
                    ", so it probably waited for the CPU. Ask for more cores%s, and load data in "
                    "parallel.",
                    directive_for(found->job, RESOURCE_CPUS, 2 * cpus / nodes).text);
    else if (cores + found->working_use < ALWAYS_RUNNING)
        FINDING_SAY(add_seen(found, list, FINDING_WAITING_ON_IO),
                    ". At times neither ran, so it probably waited for files, the network or "
                    "another process. %s",
                    found->shape.paused.time > 0 && found->shape.bursts > 2
                        ? "If it serves requests, let it share a GPU. If not, read its data ahead."
                        : "Keep its data on local disk, and read ahead.");
    else if (cores < 2 && used > 1 && fabs(used * found->working_use - 1) <= ONE_AT_A_TIME)
        FINDING_SAY(add_seen(found, list, FINDING_CPU_BOUND),
                    ". That is one GPU's work, so one thread probably uses them in turn. Use fewer "
                    "GPUs if its memory allows, or run a process for each.");
    else if (cores < 2 || (each >= ALL_CORES && each < 1.5))
        FINDING_SAY(add_seen(found, list, FINDING_CPU_BOUND),
                    ", so one thread%s probably limits it. Load and prepare data with several "
                    "workers, and give the GPU more work in each call.",
                    cores < 2 ? "" : " for each GPU");
    else if (each >= MANY_CORES && cores >= (double)cpus / 2)
        FINDING_SAY(add_seen(found, list, FINDING_CPU_BOUND),
                    ", so much of its work is on the CPUs. Prepare the data once, ahead of the "
                    "job, or move that work to the GPU.");
    else
        FINDING_SAY(add_seen(found, list, FINDING_UNEXPLAINED),
                    ". That is more than one thread, and shows no cause. A profiler would show "
                    "what it does between kernels.");
}

void causes_find(const struct evidence *found, struct findings *list)
{
    bool explained = false;

    if (found->left_waiting > 0)
        blame_uneven_work(found, list);
    else if (!found->spinner)
        explained = blame_bottleneck(found, list) || blame_laggard(found, list);
    blame_throttling(found, list);
    if (explained || found->working_use >= found->ledger->thresholds.efficient)
        return;
    /* A job that did little but wait has had its finding. */
    if (list->count > 0 &&
        (found->slack < list->at[0].cost / 10 ||
         (found->shape.paused.time > 0 && found->working_use < found->ledger->thresholds.idle)))
        return;
    if (!blame_cotenant(found, list))
        blame_cpus(found, list);
}
