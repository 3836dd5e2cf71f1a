/* When a job worked on one GPU, when it paused, and what the GPU drew. Time is judged in frames of
 * a fixed length as it comes, and only sums are kept, so a job of any age takes the same space and
 * is seen as sharply. */
#ifndef GPUTALLY_CORE_PHASES_H
#define GPUTALLY_CORE_PHASES_H

#include "core/recent.h"
#include "util/config.h"

#define MOSTLY_BUSY 0.3 /* the use from which a GPU's draw says something about its kernels */
#define KEPT_PAUSES 8

/* Measured time, the GPU's work in it, and the job's CPU time. */
struct tally {
    usec_t time, busy, cpu;
};

/* Time without lasting work. */
struct lull {
    struct tally sum;
    int64_t blips; /* spells of work too short to end it */
    int64_t stirs; /* frames with some work that follow one with none */
    usec_t still;  /* in frames with none */
};

/* Metered time, the GPU's work in it, and its energy in millijoules. */
struct draw {
    usec_t time, busy;
    int64_t energy;
};

/* When the longest pauses were, in no order. */
struct pauses {
    struct pause {
        usec_t end_wall, time;
        usec_t cpu; /* 0 unless it was a CPU phase */
    } at[KEPT_PAUSES];
};

void pauses_keep(struct pauses *pauses, struct pause pause);

/* Zeroed, it has seen nothing. It is stored as a list of numbers, none negative, so every member is
 * an int64_t and a new one goes at the end. */
struct phases {
    struct tally frame; /* the one that is being filled */
    struct tally spell; /* working frames in a row, until they are enough to count as work */
    struct tally work;
    struct lull lull;    /* since the last work */
    struct tally lead;   /* before the first */
    struct tally paused; /* between */
    int64_t bursts;      /* that followed those pauses, or came within them */
    usec_t longest;      /* of the pauses */
    int64_t cpu_phases;  /* long pauses in which only the CPUs worked */
    usec_t cpu_phased;
    usec_t first_quiet,
        quiet;        /* before the first frame that worked or stirred, and after the last */
    usec_t was_still; /* 1 if the last frame had no work */
    usec_t worked_wall, stirred_wall; /* when the last work ended, and the last such frame */

    struct draw working;  /* while it was mostly busy, and not spinning */
    struct draw spin;     /* the present run of full use at low power */
    usec_t spin_break;    /* how long that run has now been interrupted */
    usec_t spun;          /* in long runs that came after real work, and have ended */
    usec_t metered_until; /* book time */

    int64_t spells; /* of any length, that followed a lull */

    struct pauses long_pauses; /* that lasted `cycle_pause` */

    struct recent recent; /* for policy, so only while the job runs */
};

/* The next `span` of measured time, which ends at `wall`. `use` is from 0 to 1. */
void phases_add(struct phases *phases, const struct thresholds *limits, usec_t span, usec_t wall,
                double use, double cores);

/* The next stretch of metered time. The card's power limit and idle draw are in watts, or 0. */
void phases_add_draw(struct phases *phases, const struct thresholds *limits, struct draw draw,
                     double limit, double idle);
/* Whether the present spin draws far less than the job's work did. */
bool phases_draw_fell(const struct phases *phases);
/* Whether that draw is what the card takes when it does next to nothing. */
bool draw_is_near_idle(double watts, double limit, double idle);

/* The phases as they would be if the job ended now. */
struct phase_shape {
    struct tally lead, paused, tail;
    int64_t bursts, cpu_phases;
    usec_t longest, cpu_phased;
    struct pauses long_pauses;
    usec_t tail_wall; /* when the tail began */
    bool hardly_used; /* all its work was a few blips */
};
struct phase_shape phases_shape(const struct phases *from, const struct thresholds *limits,
                                bool running);
/* All that it has been given. */
struct tally phases_total(const struct phases *phases);

void tally_add(struct tally *sum, struct tally part, int sign);

static inline double tally_use(struct tally tally)
{
    return (double)tally.busy / (double)max64(tally.time, 1);
}

static inline double tally_cores(struct tally tally)
{
    return (double)tally.cpu / (double)max64(tally.time, 1);
}

static inline double draw_use(struct draw draw)
{
    return (double)draw.busy / (double)max64(draw.time, 1);
}

static inline double draw_watts(struct draw draw)
{
    return 1000 * (double)draw.energy / (double)max64(draw.time, 1);
}

/* The one meaning of that, for reports and for policy. */
static inline bool cpus_are_working(const struct thresholds *limits, double cores)
{
    return cores >= limits->cpu_idle_cores;
}

#endif
