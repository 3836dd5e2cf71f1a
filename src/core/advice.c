/* A job's findings, and what its owner is told where there is none. */
#include "core/evidence.h"
#include "util/text.h"

#define MOST_NAMED    8   /* GPUs in one finding */
#define OUTSIDE_SHARE 0.1 /* of its life with a process from outside, to be worth a mention */

#define SAY(...) text_append(advice, JOB_ADVICE_SIZE, __VA_ARGS__)

static void advise_unknown(const struct evidence *found, char *advice)
{
    if (found->gpus == 0 && job_usage(found->job).unheld_busy > 0)
        SAY("It used a GPU that it does not hold. Ask the scheduler for one, or lease one.");
    else if (found->gpus == 0)
        SAY("It was not seen on a GPU, but could have been missed: a GPU was not answering, or ran "
            "something too brief to be listed.");
    else if (found->usage.unsplit > 0)
        SAY("The driver cannot tell this GPU's tenants apart (as under MPS), so only allocation "
            "and memory are known.");
    else if (found->usage.covered == 0)
        SAY("The driver gave no utilization, so only allocation is sure. `gputally doctor` on the "
            "node says why.");
    else
        SAY("Too little was measured to judge it: %d%% of its GPU time, of which %d%% was busy.",
            evidence_percent(found->coverage), evidence_percent(found->utilization));
}

static void find_never_used(const struct evidence *found, struct findings *list)
{
    char *advice = findings_add(list, FINDING_UNUSED_GPUS, found->usage.covered, "%s", "")->text;
    int64_t memory = 0;

    ARRAY_FOREACH(gpu, &found->job->gpus)
        memory = max64(memory, gpu->peak_memory);
    if (job_is(found->job, SCHEDULER_OUTSIDER))
        SAY("It kept %s on the GPU for %s and did no work there. Close it, so that others can use "
            "the GPU.",
            memory > 0 ? size_format(memory).text : "a context",
            duration_format(found->length).text);
    else if (found->cores_known && cpus_are_working(&found->ledger->thresholds, found->cores))
        SAY("It kept %s busy and did no GPU work. Run it in a CPU partition, or check that the "
            "program was built for GPUs and finds one.",
            evidence_cores(found->cores).text);
    else if (found->cores_known)
        SAY("It did no GPU work, and its CPUs were idle too. Give up an allocation when you are "
            "not using it, or check what the program is waiting for.");
    else
        SAY("It did no GPU work. Check that the program finds the GPU, or run it without one.");
}

static void find_hardly_used(const struct evidence *found, struct findings *list)
{
    struct finding *finding = findings_add(
        list, FINDING_UNUSED_GPUS, usage_idle(&found->usage), "It did only %s of GPU work in %s",
        duration_format(usage_work(&found->usage)).text, duration_format(found->length).text);

    if (found->cores_known && cpus_are_working(&found->ledger->thresholds, found->cores))
        FINDING_SAY(finding, ", while it used %s", evidence_cores(found->cores).text);
    FINDING_SAY(finding, ". Check that its main work starts, and runs on the GPU. If it needs no "
                         "more than this, run it without a GPU, or on a shared one.");
}

static void find_unused_gpus(const struct evidence *found, struct findings *list)
{
    char advice[JOB_ADVICE_SIZE] = "";
    int listed = 0;
    usec_t cost = 0;

    SAY("GPU%s ", found->untouched > 1 ? "s" : "");
    ARRAY_FOREACH(gpu, &found->job->gpus) {
        if (!gpu->held || !evidence_untouched(found, gpu))
            continue;
        cost += gpu->usage.covered;
        if (listed < MOST_NAMED && strlen(advice) < JOB_ADVICE_SIZE / 4)
            SAY("%s%s", listed++ ? ", " : "", evidence_gpu_name(found, gpu).text);
    }
    if (listed < found->untouched)
        SAY(" and %d more", found->untouched - listed);
    SAY(" did no work. ");
    allocation_ask_for_fewer(found, found->gpus - found->untouched, advice);
    findings_add(list, FINDING_UNUSED_GPUS, cost, "%s", advice);
}

static void find_outside_process(const struct evidence *found, struct findings *list)
{
    if (found->outside == 0 || (double)found->outside < OUTSIDE_SHARE * (double)found->length)
        return;
    findings_add(list, FINDING_OUTSIDE_PROCESS, UNKNOWN,
                 "A process that its owner started outside the job (by ssh, tmux or a daemon) was "
                 "on its GPU for %s. Its GPU work counts here, but its CPU time does not, and it "
                 "may outlive the job. Start it inside the job.",
                 duration_format(min64(found->outside, found->length)).text);
}

static void find_in_its_work(const struct evidence *found, struct findings *list)
{
    if (found->untouched > 0)
        find_unused_gpus(found, list);
    pauses_find(found, list);
    fit_find(found, list);
    causes_find(found, list);
}

/* Whatever cost it most, the advice for a running job begins with what is wrong now. */
static void speak_of_the_present(const struct evidence *found, struct findings *list)
{
    usec_t idle = max64(found->idle, found->tail.time);
    char advice[JOB_ADVICE_SIZE] = "";

    if (found->spinner && list->at[0].kind != FINDING_HANG) {
        SAY("It seems to hang now. ");
    } else if (found->spinner || idle < max64(found->ledger->thresholds.idle_after, 1)) {
        return;
    } else if (list->count == 0 || list->at[0].cost == UNKNOWN) {
        pauses_find_idle_end(found, found->tail, list);
        return;
    } else if (list->at[0].kind != FINDING_IDLE_END) {
        SAY("It has been %sidle for the last %s. ", idle > found->idle + MINUTE ? "nearly " : "",
            duration_format(idle).text);
    }
    SAY("%s", list->at[0].text);
    TEXT_COPY(list->at[0].text, advice);
}

static void advise_without_findings(const struct evidence *found, char *advice)
{
    const struct job *job = found->job;
    bool running = job->end == FOREVER;

    advice[0] = '\0';
    if (found->verdict == VERDICT_UNKNOWN)
        advise_unknown(found, advice);
    else if (found->verdict == VERDICT_TOO_SHORT)
        SAY("It %s for less than %s, which is too short to judge.", running ? "has run" : "ran",
            duration_format(found->ledger->thresholds.min_duration).text);
    else if (job->label.nodes > max64(job->nodes_merged, 1))
        SAY("This part %s its %s busy, but the job's other nodes are not seen here and may be "
            "idle. Read their reports too, or the whole job's on the hub.",
            running ? "has kept" : "kept", evidence_gpu_word(found));
    else
        SAY("It %s its %s busy. Nothing to change.", running ? "has kept" : "kept",
            evidence_gpu_word(found));
}

void advice_write(const struct evidence *found, struct job *job)
{
    struct findings list = {0};

    if (found->verdict == VERDICT_NEVER_USED) {
        find_never_used(found, &list);
    } else if (found->verdict != VERDICT_UNKNOWN && found->verdict != VERDICT_TOO_SHORT) {
        if (found->shape.hardly_used)
            find_hardly_used(found, &list);
        else
            find_in_its_work(found, &list);
        if (job->end == FOREVER && job->suspended_since <= 0)
            speak_of_the_present(found, &list);
    }
    if (found->verdict != VERDICT_UNKNOWN && found->verdict != VERDICT_TOO_SHORT)
        find_outside_process(found, &list);
    allocation_find(found, &list);
    findings_store(&list, job);
    if (list.count == 0)
        advise_without_findings(found, job->advice);
}
