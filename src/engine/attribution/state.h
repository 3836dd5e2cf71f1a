/* Private to this folder. */
#ifndef GPUTALLY_ENGINE_ATTRIBUTION_STATE_H
#define GPUTALLY_ENGINE_ATTRIBUTION_STATE_H

#include "engine/attribution.h"

#define CLOCK_TICK (10 * MSEC) /* a process's start time is rounded down to this */

struct occupancy {
    tenant_list tenants;

    usec_t accounted_until; /* the latest end of a process in its records */
    usec_t recount_until;   /* what that was when this child began, which gives all again */

    usec_t weighed_until, weighing_from;
    int64_t rows_after;    /* the stamp last asked for */
    bool rows_on_the_wall; /* their stamps follow the wall clock, and not the ring's */
    bool rows_silent;      /* the last call gave no good row though there was work */

    usec_t video_until, video_from; /* what has been asked about, and what is being */
    bool video_found;               /* by the last call */
};

static inline bool tenants_have_mps_clients(const struct gpu *gpu)
{
    return gpu->lists[GPU_MPS - GPU_COMPUTE].count > 0;
}

struct tenant *tenants_find(const struct gpu *gpu, int64_t pid);
/* The job, running or ended, that the process is part of. A scheduler's may be adopted for it. */
struct job *identify_tenant(struct engine *engine, const struct gpu *gpu, struct tenant *tenant);
/* The job that an unattached process counts for, or NULL. */
struct job *outside_job_for(const struct engine *engine, const struct gpu *gpu,
                            const struct tenant *tenant);
/* Brings the time that its job has had such a process up to date. */
void outside_count_time(struct engine *engine, const struct gpu *gpu, struct tenant *tenant,
                        usec_t now);
void intruders_notice(struct engine *engine, struct gpu *gpu);

#endif
