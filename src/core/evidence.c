#include "core/evidence.h"

#include <stdio.h>

#define ALWAYS_MATTERS (2 * HOUR)
#define LONGEST_UNREAD (2 * MINUTE) /* between two readings of a GPU's energy */

bool evidence_matters(const struct evidence *found, usec_t time)
{
    const struct thresholds *limits = &found->ledger->thresholds;

    if (time >= limits->abandoned_after)
        return time >= min64(found->length / 10, ALWAYS_MATTERS);
    return found->utilization < limits->efficient && time >= limits->min_duration &&
           time >= found->length / 5;
}

bool evidence_cpus_worked(const struct evidence *found, struct tally tally)
{
    return found->cores_known && cpus_are_working(&found->ledger->thresholds, tally_cores(tally));
}

usec_t evidence_spin(const struct job_gpu *gpu)
{
    const struct phases *phases = &gpu->phases;
    usec_t unread = max64(gpu->rhythm.until - phases->metered_until, 0);

    if (phases->spin.time == 0 || unread > max64(LONGEST_UNREAD, phases->spin.time / 4))
        return 0;
    return phases->spin.time + (phases->spin_break ? 0 : max64(unread - gpu->rhythm.idle, 0));
}

bool evidence_has_sms(const struct job_gpu *gpu)
{
    return gpu->profiled > 0 && gpu->profiled >= gpu->usage.covered / 2;
}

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
