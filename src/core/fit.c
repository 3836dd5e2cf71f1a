/* Findings about GPUs that were busy, but with little to do. */
#include "core/directives.h"
#include "core/evidence.h"
#include "util/text.h"

#define OVERSIZED 0.25 /* of the GPU's memory, and of what it can compute */
#define HEADROOM  1.25 /* times the peak, which may have been missed */
#define MIB       (INT64_C(1) << 20)

static void find_hang(const struct evidence *found, struct findings *list)
{
    const struct phases *phases = &found->spinner->phases;
    bool running = found->job->end == FOREVER, fell = phases_draw_fell(phases);
    usec_t spin = evidence_spin(found->spinner);
    struct finding *finding =
        findings_add(list, FINDING_HANG, (spin + phases->spun) * (found->gpus - found->untouched),
                     "For the last %s it %s fully busy at only %.0f W", duration_format(spin).text,
                     running ? "has been" : "was", draw_watts(phases->spin));

    if (fell)
        FINDING_SAY(finding, ", against %.0f W while it worked", draw_watts(phases->working));
    else
        FINDING_SAY(finding, ", near idle power");
    FINDING_SAY(finding, ". It %s probably spinning while it %s for a peer%s. %s",
                running ? "is" : "was", running ? "waits" : "waited",
                fell ? "" : ", or running tiny kernels",
                running ? "Check that it makes progress, and end it if not."
                        : "Look in its log for a process that failed, and set a timeout for "
                          "communication.");
}

static void find_past_hangs(const struct evidence *found, struct findings *list)
{
    usec_t spun = 0;

    ARRAY_FOREACH(gpu, &found->job->gpus)
        spun += gpu->held ? gpu->phases.spun : 0;
    if (spun > 0 && evidence_matters(found, spun / (found->gpus - found->untouched)))
        findings_add(list, FINDING_HANG, spun,
                     "Earlier, for %s of GPU time, it was fully busy at far less power than while "
                     "it worked. It probably waited for a peer then, or ran tiny kernels. Check "
                     "its log for a stretch without progress.",
                     duration_format(spun).text);
}

static void find_tiny_kernels(const struct evidence *found, struct findings *list)
{
    const struct load *load = &found->load;
    struct finding *finding =
        findings_add(list, FINDING_TINY_KERNELS,
                     (usec_t)((1 - load->share / load->use) * (double)found->usage.busy),
                     "It was %d%% busy, but ", evidence_percent(load->use));

    if (load->by_sms)
        FINDING_SAY(finding, "on only %.0f%% of the SMs", 100 * load->share);
    else
        FINDING_SAY(finding, "drew only %.0f W of %.0f", load->watts, load->limit);
    FINDING_SAY(finding, ", so its kernels are too small to fill the GPU. Give each more work, "
                         "with larger batches or fused kernels, or run several such jobs on one "
                         "GPU.");
}

/* A model's memory stands in for what it can compute, as it does exactly for a MIG profile. */
static const struct device *smallest_fit(const struct ledger *site, int64_t need, int64_t own)
{
    const struct device *best = NULL;

    ARRAY_FOREACH(each, &site->devices) {
        const struct device *model = *each;

        if (model->present && *model->name && model->memory_total >= need &&
            model->memory_total < own - own / 10 &&
            (!best || model->memory_total < best->memory_total))
            best = model;
    }
    return best;
}

void fit_find_oversized(const struct evidence *found, const struct ledger *site,
                        struct findings *list)
{
    int64_t peak = job_peak(found->job), own = INT64_MAX;
    double share = found->load.tiny ? found->load.share : found->working_use;

    ARRAY_FOREACH(gpu, &found->job->gpus)
        if (evidence_used(found, gpu))
            own = min64(own, ledger_device(found->ledger, gpu->device)->memory_total);
    if (peak <= 0 || own <= 0 || own == INT64_MAX || (double)peak > OVERSIZED * (double)own ||
        share > OVERSIZED)
        return;

    int64_t need = max64((int64_t)(HEADROOM * (double)peak), (int64_t)(share * (double)own));
    const struct device *model = smallest_fit(site, need, own);
    struct finding *finding =
        findings_add(list, FINDING_OVERSIZED_GPU, UNKNOWN,
                     "It used at most %s of %s, and about %.0f%% of what the GPU can do. ",
                     size_format(peak).text, size_format(own).text, 100 * share + 0.49);
    if (!model) {
        FINDING_SAY(finding, "No smaller GPU that fits is known here, but several such jobs could "
                             "share one.");
        return;
    }
    FINDING_SAY(finding, "The smallest here that fits is %.64s, with %s: ask for that%s.",
                model->name, size_format(model->memory_total).text,
                directive_for(found->job, RESOURCE_GPU_MIB, need / MIB + 1).text);
    if (directives_of(found->job)->gpu_type)
        FINDING_SAY(finding, " %s", directives_of(found->job)->gpu_type);
}

void fit_find(const struct evidence *found, struct findings *list)
{
    if (found->spinner) {
        find_hang(found, list);
        return;
    }
    find_past_hangs(found, list);
    if (found->load.tiny)
        find_tiny_kernels(found, list);
    fit_find_oversized(found, found->ledger, list);
}
