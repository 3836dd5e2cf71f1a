#include "core/ring.h"

#define USUAL_PERIOD (SECOND / 6)
#define USUAL_SPAN   (12 * SECOND)
/* Two stamps further apart than this have a hole, or a step of their clock, between them. */
#define LONGEST_STEP SECOND
/* Silence is taken for idleness only between looks that are this close. */
#define LONGEST_SLEEP (15 * SECOND)
/* Spot readings are further apart where the driver is slow. */
#define LONGEST_SPOT (7 * SECOND)
#define MAX_DOUBTS   2

struct reading {
    struct ring_sample *at;
    size_t count;
    usec_t now;
    const usec_t *clocks;
};

void steps_extend(struct steps *steps, usec_t end, int percent)
{
    struct step *step = steps->list.count ? &steps->list.at[steps->list.count - 1] : NULL;

    if (end <= steps->until || steps->short_of_memory)
        return;
    if (!step || step->percent != percent)
        step = array_push(&steps->list);
    if (!step) {
        steps->short_of_memory = true;
        return;
    }
    *step = (struct step){end, percent};
    steps->until = end;
}

usec_t ring_period(const struct ring *ring)
{
    return ring->period ? ring->period : USUAL_PERIOD;
}

static usec_t span_of(const struct ring *ring)
{
    return ring->span ? ring->span : USUAL_SPAN;
}

/* Far enough back that a gap up to there is not bridged by the oldest sample of the next reading.
 */
usec_t ring_lost_before(const struct ring *ring, usec_t now)
{
    return now - span_of(ring) - LONGEST_STEP - 2 * ring_period(ring);
}

/* How old the newest sample of a running ring can be. */
static usec_t usual_lag(const struct ring *ring)
{
    return 2 * ring_period(ring) + 100 * MSEC;
}

static usec_t longest_step(const struct ring *ring)
{
    return ring->spot ? LONGEST_SPOT : max64(LONGEST_STEP, ring_period(ring) * 3 / 2);
}

/* Drops what cannot be a sample, and sorts the rest. They come almost in order. */
static void tidy(const struct ring *ring, struct reading *reading)
{
    bool stale = reading->now < ring->stale_until;
    size_t kept = 0;

    for (size_t i = 0; i < reading->count; i++) {
        struct ring_sample sample = reading->at[i];
        size_t place = kept;

        if (sample.stamp <= 0 || sample.stamp >= FOREVER ||
            (stale && sample.stamp >= ring->stale_first && sample.stamp <= ring->stale_last))
            continue;
        for (; place > 0 && reading->at[place - 1].stamp > sample.stamp; place--)
            reading->at[place] = reading->at[place - 1];
        reading->at[place] = sample;
        kept++;
    }
    reading->count = kept;
}

static usec_t step_before(const struct reading *reading, size_t i)
{
    return reading->at[i].stamp - reading->at[i - 1].stamp;
}

static void learn_period(struct ring *ring, const struct reading *reading)
{
    usec_t lengths[15];
    size_t n = reading->count > COUNT_OF(lengths) ? COUNT_OF(lengths) : reading->count - 1;

    if (n < 5)
        return;
    for (size_t i = 0; i < n; i++)
        lengths[i] = step_before(reading, reading->count - 1 - i);
    qsort(lengths, n, sizeof(*lengths), compare64);
    if (lengths[n / 2] < MSEC || lengths[n / 2] > 2 * SECOND)
        return;
    ring->period = lengths[n / 2];
    ring->span = min64(max64(ring->period * (usec_t)reading->count, 10 * SECOND), MINUTE);
}

/* Finds the offset for the samples from `first` to `last`, taken in the last `within`. It is exact
 * if they fit one of the host's clocks. If not, the last is taken to be of this moment, which is
 * late by up to a period, and later readings trim that. Returns whether it is exact. */
static bool anchor(struct ring *ring, const struct reading *reading, size_t first, size_t last,
                   usec_t within)
{
    for (int i = 0; i < HOST_CLOCKS; i++) {
        usec_t clock = reading->clocks[i];

        if (reading->at[last].stamp <= clock + 5 * MSEC &&
            reading->at[first].stamp >= clock - within - usual_lag(ring)) {
            ring->offset = reading->now - clock;
            return true;
        }
    }
    ring->offset = reading->now - reading->at[last].stamp;
    return false;
}

static int percent_of(const struct ring_sample *sample)
{
    return sample->percent > 100 ? PERCENT_GAP : (int)sample->percent;
}

/* A sample covers the time since the one before it, unless that is too long ago to believe. NVML
 * leaves out one sample in each turn of its ring, and that one's neighbours share its time. */
static void give_out(const struct ring *ring, const struct reading *reading, size_t first,
                     size_t end, struct steps *steps)
{
    bool sleeps = ring->sleeps && ring->doubts < MAX_DOUBTS;
    bool none_lost = reading->now - ring->read_at < span_of(ring);
    usec_t period = ring_period(ring);

    for (size_t i = first; i < end; i++) {
        usec_t time = min64(reading->at[i].stamp + ring->offset, reading->now);
        usec_t length = time - steps->until;
        bool woke = i == 0 || step_before(reading, i) > period * 5 / 2;
        bool hole = !woke && !ring->spot && step_before(reading, i) > period * 3 / 2;

        if (sleeps && none_lost && woke && length <= LONGEST_SLEEP)
            steps_extend(steps, time - period, 0);
        else if (length > (ring->spot && i == 0 ? LONGEST_STEP : longest_step(ring)))
            steps_extend(steps, time - period, PERCENT_GAP);
        else if (hole)
            steps_extend(steps, time - period * 3 / 2, percent_of(&reading->at[i - 1]));
        steps_extend(steps, time, percent_of(&reading->at[i]));
    }
}

static size_t count_up_to(const struct reading *reading, int64_t stamp)
{
    size_t n = 0;

    while (n < reading->count && reading->at[n].stamp <= stamp)
        n++;
    return n;
}

/* The clock has stepped forward, at the widest step among the new samples. */
static void follow_forward(struct ring *ring, const struct reading *reading, struct steps *steps)
{
    size_t first = count_up_to(reading, ring->newest), jump = first;
    usec_t widest = reading->at[first].stamp - ring->newest;

    for (size_t i = first + 1; i < reading->count; i++) {
        if (step_before(reading, i) > max64(widest, longest_step(ring))) {
            widest = step_before(reading, i);
            jump = i;
        }
    }
    give_out(ring, reading, first, jump, steps);
    anchor(ring, reading, jump, reading->count - 1, reading->now - ring->read_at);
    give_out(ring, reading, jump, reading->count, steps);
}

static void cut_off_stale(struct ring *ring, struct reading *reading, size_t first)
{
    if (first < reading->count) {
        ring->stale_first = reading->at[first].stamp;
        ring->stale_last = reading->at[reading->count - 1].stamp;
        ring->stale_until = reading->now + span_of(ring) + SECOND;
    }
    reading->count = first;
}

/* The clock has stepped back: the first `early` samples are the latest. */
static void follow_back(struct ring *ring, struct reading *reading, size_t early,
                        struct steps *steps)
{
    give_out(ring, reading, count_up_to(reading, ring->newest), reading->count, steps);
    cut_off_stale(ring, reading, early);
    anchor(ring, reading, 0, early - 1, reading->now - ring->read_at);
    give_out(ring, reading, 0, early, steps);
}

/* The same clock as before, give or take drift and small steps. */
static void follow_on(struct ring *ring, const struct reading *reading, struct steps *steps)
{
    size_t first = count_up_to(reading, ring->newest), last = reading->count - 1;
    usec_t lag = reading->now - (reading->at[last].stamp + ring->offset);
    usec_t elapsed = reading->now - ring->read_at;
    /* It has run all the time since the last reading, so its newest sample is recent. */
    bool ran =
        elapsed > usual_lag(ring) * 2 && (usec_t)(reading->count - first) * ring_period(ring) >
                                             min64(elapsed, span_of(ring)) - usual_lag(ring);

    if (lag < -5 * MSEC || (ran && lag > usual_lag(ring)))
        anchor(ring, reading, last, last, 0);
    give_out(ring, reading, first, reading->count, steps);
}

static void follow(struct ring *ring, struct reading *reading, struct steps *steps)
{
    size_t early = count_up_to(reading, ring->oldest - LONGEST_STEP);
    size_t timely =
        count_up_to(reading, max64(reading->now + LONGEST_STEP - ring->offset, ring->newest));

    /* One stamp out of place is garbage; two in a row are a clock that has stepped. */
    while (reading->count > timely &&
           (reading->count == timely + 1 ||
            step_before(reading, reading->count - 1) > longest_step(ring)))
        reading->count--;
    if (reading->count > timely)
        follow_forward(ring, reading, steps);
    else if (early >= 2 && step_before(reading, early - 1) <= longest_step(ring))
        follow_back(ring, reading, early, steps);
    else if (reading->count > early)
        follow_on(ring, reading, steps);
    else
        reading->count = 0;
    /* A lone early stamp may be the first after a step back, and must still look early next time.
     */
    if (early == 1 && reading->count > 1) {
        reading->at++;
        reading->count--;
    }
}

/* A first reading may hold a step back. It shows if samples of this moment are followed by a hole
 * and then by more: those are the older ones. */
static void skip_earlier_clock(struct ring *ring, struct reading *reading)
{
    for (size_t i = reading->count - 1; i > 0; i--) {
        for (int c = 0; c < HOST_CLOCKS && step_before(reading, i) > longest_step(ring); c++) {
            usec_t age = reading->clocks[c] - reading->at[i - 1].stamp;

            if (age >= 0 && age <= usual_lag(ring)) {
                cut_off_stale(ring, reading, i);
                return;
            }
        }
    }
}

/* NVML stamps the whole ring afresh at each reading. So if it follows the wall clock, and that has
 * stepped, the stamps that we know have moved with it. */
static void follow_wall(struct ring *ring, const struct reading *reading)
{
    usec_t offset = reading->now - reading->clocks[HOST_WALL], step = ring->wall_offset - offset;
    /* A ring that has stood still since we first saw it has an offset that is too large. */
    usec_t excess = ring->offset - ring->wall_offset;

    if (ring->newest && llabs(step) > 5 * MSEC && excess >= -usual_lag(ring) &&
        excess < 365 * DAY) {
        ring->newest += step;
        ring->oldest += step;
        ring->offset -= step;
    }
    ring->wall_offset = offset;
}

/* Whether it has taken new samples of an idle device, as one that sleeps does not. */
static bool shows_idleness(const struct ring *ring, const struct reading *reading)
{
    size_t first = count_up_to(reading, ring->newest + ring_period(ring) / 2);

    for (size_t i = first + 1; i < reading->count; i++)
        if (reading->at[i].percent == 0 && reading->at[i - 1].percent == 0)
            return true;
    return false;
}

bool ring_drain(struct ring *ring, struct ring_sample *samples, size_t count, usec_t now,
                const usec_t clocks[HOST_CLOCKS], struct steps *steps)
{
    struct reading reading = {samples, count, now, clocks};
    bool guessed = false;

    steps->spot = count > 0 && samples[0].spot;
    if (steps->spot != ring->spot)
        *ring = (struct ring){.read_at = ring->read_at, .spot = steps->spot};
    follow_wall(ring, &reading);
    tidy(ring, &reading);
    if (shows_idleness(ring, &reading))
        ring->sleeps = 0;
    if (reading.count > 0)
        learn_period(ring, &reading);
    if (reading.count > 0 && ring->newest) {
        follow(ring, &reading, steps);
    } else if (reading.count > 0) {
        skip_earlier_clock(ring, &reading);

        size_t last = reading.count - 1;
        guessed = ring->read_at ? !anchor(ring, &reading, 0, last, now - ring->read_at)
                                : !anchor(ring, &reading, last, last, 0);
        give_out(ring, &reading, 0, reading.count, steps);
    }
    if (reading.count > 0) {
        if (llabs(reading.at[reading.count - 1].stamp - ring->newest) > ring_period(ring) / 2)
            ring->doubts = 0;
        ring->oldest = reading.at[0].stamp;
        ring->newest = reading.at[reading.count - 1].stamp;
    }
    ring->read_at = now;
    return guessed || !ring->newest || now - (ring->newest + ring->offset) > usual_lag(ring);
}

void ring_confirm(struct ring *ring, int percent, struct steps *steps)
{
    /* Work that began in the last period has no sample yet. */
    usec_t end = ring->read_at - ring_period(ring) * 5 / 4;

    if (percent != 0) {
        ring->doubts++;
        return;
    }
    ring->sleeps = 1;
    if (ring->doubts >= MAX_DOUBTS)
        return;
    /* Work was seen since the last look, and it left no sample. */
    if (end - steps->until > LONGEST_SLEEP || ring->doubts > 0)
        steps_extend(steps, end - ring_period(ring), PERCENT_GAP);
    ring->doubts = 0;
    steps_extend(steps, end, 0);
}
