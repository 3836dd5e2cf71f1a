/* One stretch of a load's life, such as util=60,mem=8G,for=10s. */
#ifndef GPUTALLY_SIM_PHASE_H
#define GPUTALLY_SIM_PHASE_H

#include "model/state.h"
#include "util/error.h"

struct phase {
    double percent;
    double video; /* percent, on `engine` */
    int64_t engine;
    double cpu;   /* the share of one core */
    double watts; /* the device's whole draw with this load alone; negative to follow `percent` */
    int64_t bytes;
    int64_t duration;
    int64_t sm_percent, tensor_percent; /* of those units, while it is busy */
    bool has_context;
};

int phase_parse(const char *text, struct phase *phase, struct error *err);

/* Shows the phase's context and memory on each of the loads. Fails if a context is refused. */
int phase_enter(const struct sim *sim, const struct phase *phase, struct sim_load **loads,
                int count, struct error *err);

/* Works from `start` for the phase's duration. Prints `announcement`, if any, once under way. */
void phase_run(const struct sim *sim, const struct phase *phase, struct sim_load **loads, int count,
               int64_t start, const char *announcement);

#endif
