#include "model/engine.h"

#include "model/host.h"
#include "model/ticks.h"

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#define PPM 1e6

struct sim_load *engine_attach(const struct sim *sim, unsigned gpu, unsigned kind,
                               const char *label)
{
    uint32_t number = sim->state->load_count++;
    if (number >= SIM_MAX_LOADS) {
        errno = ENOSPC;
        return NULL;
    }
    struct sim_load *load = &sim->state->loads[number];
    if (host_mark_alive(sim, load) < 0)
        return NULL;

    snprintf(sim->state->labels[number], SIM_LABEL_SIZE, "%s", label);
    load->gpu = gpu;
    load->kind = kind;
    load->pid = getpid();
    return load;
}

struct sim_load *engine_next(const struct sim *sim, const struct sim_gpu *gpu,
                             const struct sim_load *previous)
{
    struct sim_load *loads = sim->state->loads;
    long count = sim->state->load_count;
    for (long i = previous ? previous - loads + 1 : 0; i < count && i < SIM_MAX_LOADS; i++)
        if (loads[i].pid != 0 && loads[i].gpu == state_index(sim, gpu))
            return &loads[i];
    return NULL;
}

/* The part of its demand that each load gets: time slices are in proportion to demand. Each
 * instance has an engine of its own. */
static double granted_part(const struct sim *sim, const struct sim_gpu *gpu, unsigned instance,
                           int64_t now)
{
    double total = 0;
    for (struct sim_load *load = NULL; (load = engine_next(sim, gpu, load));)
        if (load->queued_until > now && load->instance == instance)
            total += load->demand_ppm / PPM;
    return total > 1 ? 1 / total : 1;
}

void engine_queue(const struct sim *sim, struct sim_load *load, int64_t from, int64_t until,
                  double demand, double watts)
{
    struct sim_gpu *gpu = &sim->state->gpus[load->gpu];
    struct sim_ticks *own_ticks = &sim->state->load_ticks[load - sim->state->loads];
    int64_t period = sim->state->period, now = state_now();

    load->demand_ppm = demand * PPM;
    load->queued_until = until;
    double part = granted_part(sim, gpu, load->instance, now);
    load->granted_ppm = demand * part * PPM;
    load->work_milliwatts = watts * part * 1000;

    if (from < now - now % period)
        from = now - now % period;
    while (from < until) {
        int64_t tick = from / period;
        int64_t end = (tick + 1) * period < until ? (tick + 1) * period : until;
        double granted = (end - from) * part;
        int64_t busy = load->instance ? (int64_t)(granted * demand)
                                      : ticks_add(&gpu->ticks, tick, granted * demand, period);
        gpu->busy += busy;
        load->busy += busy;
        load->sm_busy += busy * load->sm_percent / 100;
        load->tensor_busy += busy * load->tensor_percent / 100;
        ticks_add(own_ticks, tick, busy, period);
        gpu->work_microjoules += (int64_t)(granted * watts);
        from = end;
    }
}

void engine_queue_video(const struct sim *sim, struct sim_load *load, int64_t from, int64_t until,
                        double demand)
{
    struct sim_state *state = sim->state;
    int64_t period = state->period, now = state_now();

    if (from < now - now % period)
        from = now - now % period;
    for (int64_t end; from < until; from = end) {
        int64_t tick = from / period;
        end = (tick + 1) * period < until ? (tick + 1) * period : until;
        int64_t busy = ticks_add(&state->video_ticks[load->gpu][load->video_engine], tick,
                                 (end - from) * demand, period);
        ticks_add(&state->load_video_ticks[load - state->loads], tick, busy, period);
        load->video_busy += busy;
    }
}

bool engine_is_running(const struct sim *sim, const struct sim_load *load)
{
    return !load->released && host_is_alive(sim, load);
}

bool engine_has_context(const struct sim *sim, struct sim_load *load)
{
    if (load->released || !load->has_context)
        return false;
    if (sim->state->gpus[load->gpu].knobs[KNOB_LINGER] || engine_is_running(sim, load))
        return true;
    load->released = true;
    return false;
}

unsigned engine_make_context(const struct sim *sim, struct sim_load *load)
{
    const struct sim_gpu *gpu = &sim->state->gpus[load->gpu];

    if (!load->context_since)
        load->context_since = state_now();
    /* Claim, then look: of two that come at once, both may be refused, but never both let in. */
    if (atomic_exchange(&load->has_context, true) || !gpu->knobs[KNOB_EXCLUSIVE] ||
        !(load->kind & KIND_COMPUTE))
        return 0;
    for (struct sim_load *other = NULL; (other = engine_next(sim, gpu, other));) {
        if (other != load && (other->kind & KIND_COMPUTE) && engine_has_context(sim, other)) {
            load->has_context = false;
            return other->pid;
        }
    }
    return 0;
}

int64_t engine_microjoules(const struct sim *sim, const struct sim_gpu *gpu)
{
    return gpu->knobs[KNOB_IDLE_WATTS] * (state_now() - sim->state->created) +
           gpu->work_microjoules;
}

int64_t engine_meter(const struct sim *sim, const struct sim_gpu *gpu)
{
    int64_t zero = gpu->knobs[KNOB_ENERGY_ZERO]; /* first, lest a reset come in between */
    return (engine_microjoules(sim, gpu) - zero) / 1000;
}

int64_t engine_milliwatts(const struct sim *sim, const struct sim_gpu *gpu)
{
    int64_t now = state_now(), total = gpu->knobs[KNOB_IDLE_WATTS] * 1000;
    for (struct sim_load *load = NULL; (load = engine_next(sim, gpu, load));)
        if (load->queued_until > now)
            total += load->work_milliwatts;
    return total;
}
