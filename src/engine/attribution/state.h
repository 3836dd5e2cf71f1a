/* Private to this folder. */
#ifndef GPUTALLY_ENGINE_ATTRIBUTION_STATE_H
#define GPUTALLY_ENGINE_ATTRIBUTION_STATE_H

#include "engine/attribution.h"

struct occupancy {
    tenant_list tenants;

    usec_t accounted_until; /* the latest end of a process in its records */
    usec_t recount_until;   /* what that was when this child began, which gives all again */

    usec_t weighed_until, weighing_from;
    int64_t rows_after;    /* the stamp last asked for */
    bool rows_on_the_wall; /* their stamps follow the wall clock, and not the ring's */
    bool rows_silent;      /* the last call gave no good row though there was work */
};

static inline bool tenants_have_mps_clients(const struct gpu *gpu)
{
    return gpu->lists[GPU_MPS - GPU_COMPUTE].count > 0;
}

struct tenant *tenants_find(const struct gpu *gpu, int64_t pid);
/* The job, running or ended, that the process is part of. A scheduler's may be adopted for it. */
struct job *identify_tenant(struct engine *engine, const struct gpu *gpu, struct tenant *tenant);
void intruders_notice(struct engine *engine, struct gpu *gpu);

#endif
