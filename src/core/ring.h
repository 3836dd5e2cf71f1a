/* Turns readings of a driver's ring of utilization samples into stretches of book time.
 *
 * Each reading is of the whole ring. Its stamps are opaque: they may follow any clock, and that
 * clock may step. Whatever happens, no stretch is given out twice, because each begins where the
 * caller's books end. */
#ifndef GPUTALLY_CORE_RING_H
#define GPUTALLY_CORE_RING_H

#include <stdbool.h>

#include "util/array.h"
#include "util/clock.h"

#define PERCENT_GAP (-1)

/* A stretch that begins where the one before it ended. */
struct step {
    usec_t end;
    int percent; /* or PERCENT_GAP */
};

struct steps {
    usec_t until; /* the end of the last step; before the first, where the books end */
    ARRAY(struct step) list;
    bool spot; /* they come from spot readings */
    bool short_of_memory;
};

struct ring_sample {
    int64_t stamp;
    uint32_t percent;
    bool spot; /* a reading of one moment, and no mean over its period; alike for a whole ring */
};

/* The cursor. Zeroed, it has seen nothing. It holds for one boot. */
struct ring {
    int64_t newest, oldest; /* stamps in the last reading; 0 if none yet */
    usec_t offset;          /* book time less stamp */
    usec_t period, span;    /* as observed */
    usec_t read_at;
    /* Stamps from before a step back, to be passed over until the ring has lost them. */
    int64_t stale_first, stale_last;
    usec_t stale_until;
    int64_t sleeps; /* it has been seen to stand still while the device was idle */
    int64_t doubts; /* readings in a row at which it stood still though the device was busy */

    usec_t wall_offset; /* book time less the wall clock, at the last reading */
    int64_t spot;       /* as that reading's samples */
};

/* Extends `steps` to `end`, if that is later than they reach. */
void steps_extend(struct steps *steps, usec_t end, int percent);

/* Takes a reading made at book time `now`, when the host's clocks said `clocks`. Reorders
 * `samples`. Returns whether the ring is quiet: its newest sample is not recent, so the caller
 * should ask the driver for the present utilization and give it to ring_confirm(). */
bool ring_drain(struct ring *ring, struct ring_sample *samples, size_t count, usec_t now,
                const usec_t clocks[HOST_CLOCKS], struct steps *steps);

void ring_confirm(struct ring *ring, int percent, struct steps *steps);

usec_t ring_period(const struct ring *ring);

/* Time before this has left the ring, so if it is not booked yet it is a gap. */
usec_t ring_lost_before(const struct ring *ring, usec_t now);

#endif
