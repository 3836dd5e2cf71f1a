/* The driver's ring of utilization samples, worked out from the ticks whenever it is read. */
#ifndef GPUTALLY_SIM_RING_H
#define GPUTALLY_SIM_RING_H

#include "model/state.h"

/* Fills `samples`, oldest first, and returns their number. */
unsigned ring_read(const struct sim *sim, const struct sim_gpu *gpu,
                   struct sim_sample samples[SIM_MAX_RING]);

/* What the driver shows for one tick, false activity included. */
uint32_t ring_percent(const struct sim *sim, const struct sim_gpu *gpu, int64_t tick);

/* The one process that a tick's sample is credited to, or NULL. */
struct sim_load *ring_owner(const struct sim *sim, const struct sim_gpu *gpu, int64_t tick);

/* A video engine's part of a tick's sample, in hundredths of a percent, and its owner or NULL. */
int64_t ring_video(const struct sim *sim, const struct sim_gpu *gpu, unsigned engine, int64_t tick,
                   struct sim_load **owner);

/* The settings under which a tick's sample was taken. */
const struct sim_era *ring_era(const struct sim *sim, const struct sim_gpu *gpu, int64_t tick);

/* Makes the device's present settings apply to samples from `since` on. One caller at a time. */
void ring_apply_knobs(const struct sim *sim, struct sim_gpu *gpu, int64_t since);

#endif
