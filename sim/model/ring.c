#include "model/ring.h"

#include "model/engine.h"
#include "model/ticks.h"

#include <string.h>

#define GOLDEN_STEP UINT64_C(0x9e3779b97f4a7c15) /* 2^64 over the golden ratio */

enum {
    SPIKE_PERCENT = 99,
    BAD_VALUE_EVERY = 10
};

static const struct sim_era *latest_era(const struct sim_gpu *gpu)
{
    return &gpu->eras[(gpu->era_count - 1) % SIM_ERAS];
}

const struct sim_era *ring_era(const struct sim *sim, const struct sim_gpu *gpu, int64_t tick)
{
    int64_t taken = (tick + 1) * sim->state->period;
    uint32_t newest = gpu->era_count - 1, back = 0;

    /* The oldest entry is never read: it is the next to be written. */
    while (back < newest && back < SIM_ERAS - 2 &&
           gpu->eras[(newest - back) % SIM_ERAS].since >= taken)
        back++;
    return &gpu->eras[(newest - back) % SIM_ERAS];
}

static int64_t hundredths_of(const struct sim *sim, const struct sim_gpu *gpu, int64_t tick)
{
    const struct sim_era *era = ring_era(sim, gpu, tick);
    if (era->knobs[KNOB_BAD_VALUE] && tick % BAD_VALUE_EVERY == 0)
        return 100 * era->knobs[KNOB_BAD_VALUE];

    int64_t period = sim->state->period;
    int64_t busy = (ticks_busy(&gpu->ticks, tick) * 10000 + period / 2) / period;
    int64_t least = ticks_has_spike(&gpu->ticks, tick) ? SPIKE_PERCENT : era->knobs[KNOB_FLOOR];
    return busy > 100 * least ? busy : 100 * least;
}

uint32_t ring_percent(const struct sim *sim, const struct sim_gpu *gpu, int64_t tick)
{
    return hundredths_of(sim, gpu, tick) / 100;
}

unsigned ring_read(const struct sim *sim, const struct sim_gpu *gpu,
                   struct sim_sample samples[SIM_MAX_RING])
{
    const struct sim_state *state = sim->state;
    if (latest_era(gpu)->knobs[KNOB_FROZEN]) {
        const struct sim_frozen_ring *frozen = &state->frozen[state_index(sim, gpu)];
        unsigned count = frozen->count < SIM_MAX_RING ? frozen->count : SIM_MAX_RING;
        memcpy(samples, frozen->samples, count * sizeof(*samples));
        return count;
    }

    unsigned count = 0;
    int64_t end = state_now() / state->period;
    for (int64_t tick = end > state->ring_size ? end - state->ring_size : 0; tick < end; tick++) {
        const int64_t *knobs = ring_era(sim, gpu, tick)->knobs;
        int64_t hundredths = hundredths_of(sim, gpu, tick);
        if (!knobs[KNOB_FROZEN] && !(knobs[KNOB_SILENT_IDLE] && hundredths < 100))
            samples[count++] = (struct sim_sample){tick, hundredths};
    }
    return count;
}

/* A number in [0, 1) that is the same whenever this tick is read. */
static double draw(const struct sim *sim, const struct sim_gpu *gpu, int64_t tick)
{
    uint64_t bits = (uint64_t)tick * GOLDEN_STEP;
    if (ring_era(sim, gpu, tick)->knobs[KNOB_RANDOM_OWNER]) {
        bits += gpu->uuid[0];
        bits = (bits ^ bits >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
        bits = (bits ^ bits >> 27) * UINT64_C(0x94d049bb133111eb);
    }
    return (double)(bits >> 11) / (double)(UINT64_C(1) << 53);
}

/* The load on the engine when the sample was taken: each has a chance equal to its share. */
static struct sim_load *on_engine(const struct sim *sim, const struct sim_gpu *gpu, int64_t tick)
{
    const struct sim_state *state = sim->state;
    int64_t busy = ticks_busy(&gpu->ticks, tick), point = draw(sim, gpu, tick) * busy;
    for (struct sim_load *load = NULL; busy > 0 && (load = engine_next(sim, gpu, load));) {
        if (load->queued_until <= tick * state->period)
            continue;
        point -= ticks_busy(&state->load_ticks[load - state->loads], tick);
        if (point < 0)
            return load;
    }
    return NULL;
}

static struct sim_load *mps_server(const struct sim *sim, const struct sim_gpu *gpu)
{
    struct sim_load *latest = NULL;
    for (struct sim_load *load = NULL; (load = engine_next(sim, gpu, load));)
        if (load->kind & KIND_MPS_SERVER)
            latest = load;
    return latest;
}

struct sim_load *ring_owner(const struct sim *sim, const struct sim_gpu *gpu, int64_t tick)
{
    struct sim_load *load = on_engine(sim, gpu, tick);
    return load && load->kind & KIND_MPS_CLIENT ? mps_server(sim, gpu) : load;
}

int64_t ring_video(const struct sim *sim, const struct sim_gpu *gpu, unsigned engine, int64_t tick,
                   struct sim_load **owner)
{
    const struct sim_state *state = sim->state;
    int64_t busy = ticks_busy(&state->video_ticks[state_index(sim, gpu)][engine], tick);
    int64_t point = draw(sim, gpu, tick) * busy;

    *owner = NULL;
    while (busy > 0 && point >= 0 && (*owner = engine_next(sim, gpu, *owner)))
        if ((*owner)->video_engine == engine)
            point -= ticks_busy(&state->load_video_ticks[*owner - state->loads], tick);
    return (busy * 10000 + state->period / 2) / state->period;
}

static void publish(struct sim_gpu *gpu, const struct sim_era *era)
{
    if (gpu->era_count > 0 && memcmp(era->knobs, latest_era(gpu)->knobs, sizeof(era->knobs)) == 0)
        return;
    gpu->eras[gpu->era_count % SIM_ERAS] = *era;
    gpu->era_count++;
}

void ring_apply_knobs(const struct sim *sim, struct sim_gpu *gpu, int64_t since)
{
    struct sim_era era = {.since = since};
    for (int i = 0; i < KNOB_ERA_COUNT; i++)
        era.knobs[i] = gpu->knobs[i];

    /* The ticks move on under a frozen ring, so it is copied as it freezes. */
    if (era.knobs[KNOB_FROZEN] && !latest_era(gpu)->knobs[KNOB_FROZEN]) {
        struct sim_era running = era;
        running.knobs[KNOB_FROZEN] = 0;
        publish(gpu, &running);
        struct sim_frozen_ring *frozen = &sim->state->frozen[state_index(sim, gpu)];
        frozen->count = ring_read(sim, gpu, frozen->samples);
    }
    publish(gpu, &era);
}
