/* A stretch is the time from one start of the daemon, or one step of the wall clock, to the next.
 *
 * For a while the store keeps what each stretch has booked apart from the rest. So that can be
 * moved when the clock turns out to have been wrong, and can be sent to a hub by itself when the
 * ledger turns out to be an old copy. */
#ifndef GPUTALLY_CORE_STRETCH_H
#define GPUTALLY_CORE_STRETCH_H

#include <stdbool.h>

#include "util/clock.h"

/* For this long a stretch is recent. A step of the clock may correct it, and any step does in the
 * first STRETCH_DOUBT. */
#define STRETCH_RECENT (3 * DAY)
#define STRETCH_DOUBT  DAY
/* The most of a machine's time off that is booked as a gap: only its clock says how long that was.
 */
#define LONGEST_DOWNTIME (14 * DAY)

enum stretch_cause {
    STRETCH_RESTART, /* it has the clock of the one before, and moves with it */
    STRETCH_BIRTH,   /* of the ledger */
    STRETCH_BOOT,
    STRETCH_STEP,
};

/* What a stretch books, in the order of time. */
enum portion {
    PORTION_DOWNTIME, /* before the boot; it is labelled by the clock of the stretch before */
    PORTION_OUTAGE,   /* before the stretch began */
    PORTION_OWN,
    PORTIONS,
};

struct stretch {
    int64_t key, cause;
    usec_t id; /* the wall clock as it began; never corrected, since hubs know it by this */
    usec_t from, began;  /* book time: where its clock takes over, and when it began */
    usec_t skew;         /* its last; the present stretch has the ledger's */
    usec_t before, wall; /* wall clock: where the stretch before ends, and `from` */
    usec_t moved;        /* by corrections, in all */
    usec_t downtime;     /* that is booked from `before` on */
    /* The stretches from that key up to this one have been moved back, to make room for it. */
    int64_t pushed_key;
    usec_t pushed;
    /* Once it is over: its boot, and book time less the boot clock in that boot. */
    char boot_id[BOOT_ID_SIZE];
    usec_t base;
    int64_t hub_key; /* under which a hub has stored it; or 0 */
    int64_t recent;

    /* Not stored. */
    usec_t unmoved; /* by which its stored rows have yet to move */
    bool dirty;
};

struct ledger;

/* A number for one portion of one stretch. They rise with time, and 0 is none. */
static inline int64_t portion_of(int64_t stretch, enum portion portion)
{
    return stretch * PORTIONS + portion;
}

/* By how much the wall clock went on between the stretch before and this one. */
static inline usec_t stretch_leap(const struct stretch *stretch)
{
    return stretch->wall - stretch->before;
}

static inline usec_t stretch_began_wall(const struct stretch *stretch)
{
    return stretch->wall + stretch->began - stretch->from;
}

/* How much downtime should be booked before it, by the clocks as they now stand. */
usec_t stretch_downtime(const struct stretch *stretch);

/* NULL if it is not in memory; or for the present one, if none has begun. */
struct stretch *stretch_find(const struct ledger *ledger, int64_t key);
struct stretch *stretch_present(const struct ledger *ledger);
/* The portion of a fact that is learnt now, about the time from `from` on. */
int64_t stretch_portion_at(const struct ledger *ledger, usec_t from);
/* What the wall clock said at that book time, as far as is now known. */
usec_t stretch_wall_at(const struct ledger *ledger, usec_t time);

/* Those that began at or before that time are no longer recent. */
void stretch_expire(struct ledger *ledger, usec_t before);

#endif
