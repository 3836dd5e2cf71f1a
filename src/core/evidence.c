#include "core/evidence.h"

#include <stdio.h>

bool evidence_untouched(const struct evidence *found, const struct job_gpu *gpu)
{
    const struct thresholds *limits = &found->ledger->thresholds;
    /* Some empty cards report a percent or two for ever. */
    bool noise = !gpu->seen && gpu->rhythm.idle >= gpu->usage.covered - limits->min_busy;

    return usage_work(&gpu->usage) < limits->min_busy || noise;
}

bool evidence_used(const struct evidence *found, const struct job_gpu *gpu)
{
    return gpu->held && !evidence_untouched(found, gpu);
}

struct word evidence_gpu_name(const struct evidence *found, const struct job_gpu *gpu)
{
    const struct device *device = ledger_device(found->ledger, gpu->device);
    struct word word;

    snprintf(word.text, sizeof(word.text), "%.24s%s%.12s", device->node, *device->node ? ":" : "",
             device_label(device).text);
    return word;
}

const char *evidence_gpu_word(const struct evidence *found)
{
    return found->gpus > 1 ? "GPUs" : "GPU";
}

struct word evidence_cores(double cores)
{
    struct word word;

    snprintf(word.text, sizeof(word.text), "%.*f CPU cores", cores < 0.2 ? 2 : 1, cores);
    return word;
}

int evidence_percent(double share)
{
    return (int)(100 * share + 1e-9);
}
