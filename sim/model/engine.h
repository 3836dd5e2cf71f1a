/*
 * Processes on devices. A load queues its work a little ahead of the present, as a program queues
 * kernels. When it is killed or stopped the queue runs dry, so no one need watch it, and the true
 * totals and the ring are always made of the same microseconds.
 */
#ifndef GPUTALLY_SIM_ENGINE_H
#define GPUTALLY_SIM_ENGINE_H

#include "model/state.h"

/* Enters the calling process on a device. Returns NULL with errno set: ENOSPC for a full table. */
struct sim_load *engine_attach(const struct sim *sim, unsigned gpu, unsigned kind,
                               const char *label);

/*
 * Queues work from `from` to `until` that would, alone on the device, keep it busy for the share
 * `demand` and draw `watts` more than idle. Time whose sample is already out is skipped.
 */
void engine_queue(const struct sim *sim, struct sim_load *load, int64_t from, int64_t until,
                  double demand, double watts);

/* The same for the load's video engine. Who comes first has what it asks for. */
void engine_queue_video(const struct sim *sim, struct sim_load *load, int64_t from, int64_t until,
                        double demand);

/* The device's load after `previous`, or its first for NULL. Ended loads are included. */
struct sim_load *engine_next(const struct sim *sim, const struct sim_gpu *gpu,
                             const struct sim_load *previous);

bool engine_is_running(const struct sim *sim, const struct sim_load *load);

/* Whether the load has a context, and so its memory. Releases those of a dead process. */
bool engine_has_context(const struct sim *sim, struct sim_load *load);

/* Gives the load a context. Returns 0, or the PID whose context keeps it out in exclusive mode. */
unsigned engine_make_context(const struct sim *sim, struct sim_load *load);

int64_t engine_microjoules(const struct sim *sim, const struct sim_gpu *gpu);
/* The driver's counter, in millijoules. */
int64_t engine_meter(const struct sim *sim, const struct sim_gpu *gpu);
int64_t engine_milliwatts(const struct sim *sim, const struct sim_gpu *gpu);

#endif
