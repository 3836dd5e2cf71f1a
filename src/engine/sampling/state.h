/* Private to this folder. */
#ifndef GPUTALLY_ENGINE_SAMPLING_STATE_H
#define GPUTALLY_ENGINE_SAMPLING_STATE_H

#include "engine/sampling.h"

#define MEMORY_PERIOD (4800 * MSEC) /* so that a level held for 5 s is seen */
#define QUICK_BEAT    (30 * SECOND)
#define SLOW_BEAT     MINUTE
#define OTHER_LISTS   (CALL(GPU_GRAPHICS) | CALL(GPU_MPS))
/* All that is asked of a GPU that has instances. */
#define DIVIDED_CALLS (CALL(GPU_INSTANCES) | CALL(GPU_HEALTH) | CALL(GPU_ENERGY) | CALL(GPU_POWER))

/* The calls that are due on one device, and then those that their answers call for. */
struct round {
    unsigned wanted, done; /* none is wanted between rounds */
    unsigned asked;        /* in the present batch */
    usec_t turn;           /* when it began */
    bool memory_changed, lists_new, ring_quiet;
    struct {
        int64_t value;
        usec_t at;
    } meter; /* its energy or power reading */

    /* These last from one round to the next. */
    usec_t asked_at[GPU_CALLS];
    usec_t unsupported_at; /* when a call was last refused as unsupported */
    usec_t drained_at;     /* when a drain last joined a round */
    usec_t drain_at;       /* an extra drain; 0 for none */
    int64_t residue;       /* memory that the lists did not explain when last read */
    int64_t listed_bytes;  /* in the compute list then */
    bool profiled;         /* it has the counters of GPU_ACTIVITY */
    bool accounting;       /* it is in accounting mode */
    int64_t vitals_energy; /* the counter, as GPU_HEALTH gave it last */
    bool vitals_meter;     /* that agrees with GPU_ENERGY, and saves the call */
};

struct sampling {
    bool idle;
    usec_t next_drain, next_memory;
    usec_t next_eager;          /* 0 while no device is at the start of a hold */
    usec_t lookout_at;          /* the memory beat that is left to the child; 0 for none */
    usec_t lookout_from;        /* none is before this */
    usec_t calm_at;             /* when the child's last look ended, on the boot clock */
    usec_t xids_at, counted_at; /* when GPU_XIDS last answered, and GPU_CHANGED */
    bool xids_wanted;
    bool cut_short;     /* the last batch was */
    int ring_batches;   /* in a row, that followed such a one and began with a ring */
    bool count_changed; /* GPUs have come or gone, which only a new child will see */
    struct call_cost costs[GPU_CALLS];
};

static inline unsigned gpu_calls_left(const struct gpu *gpu)
{
    return gpu->round->wanted & ~gpu->round->done & ~gpu->unsupported;
}

/* The time between the calls that matter least on a device in use. GPM and accounting mode add two
 * calls a minute, so those are then made half as often. */
static inline usec_t slow_beat(const struct gpu *gpu)
{
    return gpu->round->profiled || gpu->round->accounting ? 2 * SLOW_BEAT : SLOW_BEAT;
}

/* The calls that it would be senseless to make. */
static inline unsigned inapplicable(const struct gpu *gpu)
{
    if (gpu->divided)
        return ~DIVIDED_CALLS;
    return gpu->device->parent[0] ? ~GPU_INSTANCE_CALLS : 0;
}

/* Says what the child is to look for next. Only with a batch can it be told when. */
void lookout_post(struct engine *engine, bool with_batch);
/* Takes its look for the beat, if that has been made and has found no change. */
void lookout_collect(struct engine *engine);

/* Decides from this round's answers so far what else the round must ask. */
void readings_follow_up(struct engine *engine, struct gpu *gpu);
void readings_finish(struct engine *engine, struct gpu *gpu);

#endif
