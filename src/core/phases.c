#include "core/phases.h"

#include <math.h>

#define FRAME       (10 * SECOND)
#define WORK_FRAMES 6 /* in a row make work, and fewer a blip */

/* A frame is quiet at a quarter of the job's own use while it works, within these bounds. */
#define FIRST_QUIET 0.05
#define MOST_QUIET  0.1
#define STILL       0.001
#define UNNEEDED    0.005 /* the most use in a pause for which the GPU could be given up */

/* A lull may have so many blips and still be idleness: a model is loaded, a result is saved. */
#define FEW_BLIPS  3
#define BLIP_EVERY (4 * HOUR)

#define NEARLY_FULL 0.95
#define FULL        0.985 /* the driver rounds down, so a kernel that never ends can read 99% */
#define NEAR_IDLE   1.25  /* times the card's idle draw */
#define FALLEN      0.6   /* of the job's own draw while it worked */
#define LOW_AT_MOST 0.5   /* of the power limit */

void tally_add(struct tally *sum, struct tally part, int sign)
{
    sum->time += sign * part.time;
    sum->busy += sign * part.busy;
    sum->cpu += sign * part.cpu;
}

static usec_t frame_length(const struct thresholds *limits)
{
    return max64(min64(FRAME, limits->cycle_pause / 12), 100 * MSEC);
}

static bool is_bursty(const struct lull *lull)
{
    int64_t few = FEW_BLIPS + lull->sum.time / BLIP_EVERY;

    return lull->blips > few || tally_use(lull->sum) > MOST_QUIET ||
           (lull->stirs > 2 * few && lull->still >= lull->sum.time / 2);
}

/* So much of it as lasted `time`, with no work. */
static struct tally quiet_part(struct tally whole, usec_t time)
{
    time = min64(time, whole.time);
    return (struct tally){time, 0, (usec_t)(tally_cores(whole) * (double)time)};
}

static void add_bursts(struct phases *phases, const struct lull *lull, struct tally sum)
{
    int64_t bursts = max64(lull->blips, lull->stirs);

    tally_add(&phases->paused, sum, 1);
    phases->bursts += bursts;
    phases->longest = max64(phases->longest, sum.time / (bursts + 1));
}

void pauses_keep(struct pauses *pauses, struct pause pause)
{
    struct pause *shortest = pauses->at;

    for (int i = 1; i < KEPT_PAUSES; i++)
        shortest = pauses->at[i].time < shortest->time ? &pauses->at[i] : shortest;
    if (pause.time > shortest->time)
        *shortest = pause;
}

static void add_long_pause(struct phases *phases, const struct thresholds *limits,
                           const struct lull *lull)
{
    struct pause pause = {phases->stirred_wall - phases->spell.time, lull->sum.time, 0};

    if ((tally_use(lull->sum) < UNNEEDED || lull->still >= lull->sum.time / 2) &&
        cpus_are_working(limits, tally_cores(lull->sum))) {
        phases->cpu_phases++;
        phases->cpu_phased += pause.time;
        pause.cpu = lull->sum.cpu;
    }
    pauses_keep(&phases->long_pauses, pause);
}

/* Work has begun, or begun again. */
static void end_lull(struct phases *phases, const struct thresholds *limits)
{
    struct lull lull = phases->lull;
    bool first = phases->work.time == 0;

    phases->lull = (struct lull){0};
    phases->bursts += first || lull.sum.time > 0;
    if (is_bursty(&lull)) {
        if (first) {
            phases->lead = quiet_part(lull.sum, phases->first_quiet);
            tally_add(&lull.sum, phases->lead, -1);
        }
        add_bursts(phases, &lull, lull.sum);
    } else if (first) {
        phases->lead = lull.sum;
    } else {
        tally_add(&phases->paused, lull.sum, 1);
        phases->longest = max64(phases->longest, lull.sum.time);
        if (lull.sum.time > 0 && lull.sum.time >= limits->cycle_pause - frame_length(limits))
            add_long_pause(phases, limits, &lull);
    }
}

static void accept_spell(struct phases *phases, const struct thresholds *limits)
{
    end_lull(phases, limits);
    tally_add(&phases->work, phases->spell, 1);
    phases->spell = (struct tally){0};
    phases->worked_wall = phases->stirred_wall;
}

static void reject_spell(struct phases *phases)
{
    phases->lull.blips += phases->spell.time > 0;
    tally_add(&phases->lull.sum, phases->spell, 1);
    phases->spell = (struct tally){0};
}

static void close_frame(struct phases *phases, const struct thresholds *limits, usec_t wall)
{
    struct tally frame = phases->frame;
    double use = tally_use(frame);
    double quiet = phases->work.time ? fmin(tally_use(phases->work) / 4, MOST_QUIET) : FIRST_QUIET;
    bool works = use > fmax(quiet, limits->idle), still = use < STILL;
    bool stirs = !still && phases->was_still;

    phases->frame = (struct tally){0};
    phases->was_still = still;
    phases->quiet = works || stirs ? 0 : phases->quiet + frame.time;
    if (works || stirs)
        phases->stirred_wall = wall;
    else if (!phases->stirred_wall)
        phases->first_quiet += frame.time;
    if (!works) {
        reject_spell(phases);
        tally_add(&phases->lull.sum, frame, 1);
        phases->lull.stirs += stirs;
        phases->lull.still += still ? frame.time : 0;
        return;
    }
    phases->spells += phases->spell.time == 0 && phases->lull.sum.time > 0;
    tally_add(&phases->spell, frame, 1);
    if (phases->spell.time >= WORK_FRAMES * frame_length(limits) ||
        (phases->work.time > 0 && phases->lull.sum.time == 0))
        accept_spell(phases, limits);
}

void phases_add(struct phases *phases, const struct thresholds *limits, usec_t span, usec_t wall,
                double use, double cores)
{
    usec_t length = frame_length(limits);

    while (span > 0) {
        usec_t part = min64(span, max64(length - phases->frame.time, 0));

        span -= part;
        tally_add(
            &phases->frame,
            (struct tally){part, (usec_t)(use * (double)part), (usec_t)(cores * (double)part)}, 1);
        if (phases->frame.time >= length)
            close_frame(phases, limits, wall - span);
    }
}

struct tally phases_total(const struct phases *phases)
{
    struct tally total = phases->frame;

    tally_add(&total, phases->spell, 1);
    tally_add(&total, phases->work, 1);
    tally_add(&total, phases->lull.sum, 1);
    tally_add(&total, phases->lead, 1);
    tally_add(&total, phases->paused, 1);
    return total;
}

struct phase_shape phases_shape(const struct phases *from, const struct thresholds *limits,
                                bool running)
{
    struct phases phases = *from;
    struct phase_shape shape = {0};

    if (phases.frame.time > 0)
        close_frame(&phases, limits, phases.stirred_wall);
    if (phases.spell.time > 0 && (running || (phases.work.time == 0 && phases.lull.blips < 2)))
        accept_spell(&phases, limits);
    reject_spell(&phases);
    /* A minute or two of work among several blips was only the longest of them. */
    if (phases.work.time > 0 && phases.work.time < limits->cycle_pause / 2 &&
        phases.spells > FEW_BLIPS + 1 && phases.work.busy < phases_total(&phases).busy / 2)
        phases = (struct phases){.lull = {phases_total(&phases), .blips = phases.spells},
                                 .first_quiet = phases.first_quiet,
                                 .quiet = phases.quiet,
                                 .stirred_wall = phases.stirred_wall};

    struct lull *lull = &phases.lull;
    if (phases.work.time > 0 && !is_bursty(lull)) {
        shape.tail = lull->sum;
        shape.tail_wall = phases.worked_wall;
    } else if (lull->blips > 0 || (lull->stirs > 0 && lull->still >= lull->sum.time / 2)) {
        shape.hardly_used = lull->blips <= FEW_BLIPS && !is_bursty(lull);
        shape.tail = quiet_part(lull->sum, phases.quiet);
        shape.tail_wall = phases.stirred_wall;
        tally_add(&lull->sum, shape.tail, -1);
        if (phases.work.time == 0) {
            phases.lead = quiet_part(lull->sum, phases.first_quiet);
            tally_add(&lull->sum, phases.lead, -1);
        }
        if (max64(lull->blips, lull->stirs) > 1)
            add_bursts(&phases, lull, lull->sum);
    }
    /* Noise about a low level is no rhythm, and a minute of work is no stage of a chain. */
    if (phases.work.time > 0 && tally_use(phases.work) < 2 * MOST_QUIET &&
        tally_use(phases.paused) > tally_use(phases.work) / 4)
        phases.paused = (struct tally){0};
    if (phases.work.time / max64(phases.cpu_phases, 1) < limits->cycle_pause / 4)
        phases.cpu_phases = 0;
    shape.lead = phases.lead;
    shape.paused = phases.paused;
    shape.long_pauses = phases.long_pauses;
    shape.bursts = phases.bursts;
    shape.longest = phases.longest;
    shape.cpu_phases = phases.cpu_phases;
    shape.cpu_phased = phases.cpu_phased;
    return shape;
}

static void draw_add(struct draw *sum, struct draw part)
{
    sum->time += part.time;
    sum->busy += part.busy;
    sum->energy += part.energy;
}

static bool has_fallen(const struct phases *phases, double watts)
{
    return phases->working.time >= MINUTE && watts <= FALLEN * draw_watts(phases->working);
}

bool phases_draw_fell(const struct phases *phases)
{
    return has_fallen(phases, draw_watts(phases->spin));
}

bool draw_is_near_idle(double watts, double limit, double idle)
{
    return watts <= NEAR_IDLE * idle && watts <= LOW_AT_MOST * limit;
}

/* A kernel that waits for a peer keeps the GPU fully busy, and takes little power. Tiny kernels
 * take as little, but there are gaps between them. */
static bool is_spinning(const struct phases *phases, const struct thresholds *limits,
                        struct draw draw, double limit, double idle)
{
    double watts = draw_watts(draw), use = draw_use(draw);
    bool low = watts <= limits->stalled_power * limit || draw_is_near_idle(watts, limit, idle);
    bool fallen = has_fallen(phases, watts) &&
                  watts <= LOW_AT_MOST * (limit > 0 ? limit : draw_watts(phases->working));

    return watts > 0 && (use >= FULL ? low || fallen : use >= NEARLY_FULL && low && fallen);
}

void phases_add_draw(struct phases *phases, const struct thresholds *limits, struct draw draw,
                     double limit, double idle)
{
    if (is_spinning(phases, limits, draw, limit, idle)) {
        draw_add(&phases->spin, draw);
        phases->spin_break = 0;
        return;
    }
    /* A job that is killed as it hangs takes a moment to go. */
    phases->spin_break += draw.time;
    if (draw_use(draw) < NEARLY_FULL && draw_watts(draw) <= NEAR_IDLE * draw_watts(phases->spin) &&
        phases->spin_break <= min64(limits->stalled_after, phases->spin.time) / 4)
        return;
    if (phases->spin.time >= limits->stalled_after && phases_draw_fell(phases))
        phases->spun += phases->spin.time;
    else
        draw_add(&phases->working, phases->spin);
    phases->spin = (struct draw){0};
    phases->spin_break = 0;
    if (draw_use(draw) >= MOSTLY_BUSY)
        draw_add(&phases->working, draw);
}
