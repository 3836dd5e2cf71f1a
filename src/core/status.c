#include "core/status.h"

#include "util/text.h"

bool gpu_status_judge(struct gpu_status *gpu, const struct config *config)
{
    bool changed = false;

    ARRAY_FOREACH(tenant, &gpu->tenants) {
        struct policy_settings room;
        const char *name = waste_name(waste_of(
            waste_settings(config, &tenant->label, gpu->name, &room), &tenant->evidence.recent,
            gpu_is_in_use(gpu) ? tenant->idle : UNKNOWN, tenant->evidence.stalled > 0));

        changed |= !text_equal(tenant->wasteful, name);
        TEXT_COPY(tenant->wasteful, name);
    }
    return changed;
}
