#include "api/job_now.h"

#include <stdio.h>

#include "util/text.h"

struct hold_name {
    char text[UUID_SIZE + JOB_TEXT_SIZE];
};

static struct hold_name hold_name(const char *uuid, const struct job_label *label)
{
    struct hold_name name;

    snprintf(name.text, sizeof(name.text), "%s %s", uuid, label->id);
    return name;
}

json_t *job_now_unmeasured(const struct live *live)
{
    struct object set = object_new();

    ARRAY_FOREACH(node, &live->nodes)
        for (size_t i = 0; !(*node)->stale && i < (*node)->gpus.count; i++) {
            const struct gpu_status *gpu = &(*node)->gpus.at[i];

            ARRAY_FOREACH(tenant, &gpu->tenants)
                if (!gpu_is_in_use(gpu) || tenant->idle == UNKNOWN)
                    object_set(&set, hold_name(gpu->uuid, &tenant->label).text, json_true());
        }
    return object_done(&set);
}

void job_now_mark(const struct source *source, struct whole *whole)
{
    const json_t *fresh = source->fresh_nodes;
    struct job *job = whole->job;

    if (job->end != FOREVER)
        return;
    ARRAY_FOREACH(gpu, &job->gpus) {
        const struct device *device = ledger_device(whole->devices, gpu->device);

        gpu->unmeasured =
            (json_is_object(fresh) && !json_object_get(fresh, device->node)) ||
            json_object_get(source->unmeasured, hold_name(device->uuid, &job->label).text);
    }
}

enum waste job_now_waste(const struct source *source, const struct whole *whole)
{
    const struct job *job = whole->job;
    enum waste worst = WASTE_NONE;

    if (job->end != FOREVER || whole_is_partial(whole))
        return WASTE_NONE;
    ARRAY_FOREACH(gpu, &job->gpus) {
        if (!gpu->held)
            continue;

        const char *model = ledger_device(whole->devices, gpu->device)->name;
        struct policy_settings room;
        enum waste waste =
            waste_of(waste_settings(source->config, &job->label, model, &room), &gpu->phases.recent,
                     job_gpu_idle_for(job, gpu), job->verdict == VERDICT_STALLED);
        if (!waste)
            return WASTE_NONE;
        worst = waste > worst ? waste : worst;
    }
    return worst;
}
