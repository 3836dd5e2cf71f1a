/* A fact is cut into pieces at every edge of a claim and every wall-clock minute. Within a piece
 * the parties do not change, and whole microseconds are dealt out so that none is made or lost. */
#include "core/booking.h"

#include <math.h>

#include "util/text.h"

/* Ownerless work up to this percentage is noise. Above it, it could be anyone's. */
#define NOISE_PERCENT 2
/* How far back to look for a posting to add to. */
#define POSTING_SEARCH 256

struct party {
    int64_t key;
    struct job *job; /* NULL for NOBODY */
    bool holds, present, suspended;
    int64_t weight, share;
    int64_t payer; /* its number among those who pay, from 1; or 0 */
};

struct piece {
    struct ledger *ledger;
    const struct device *device;
    const struct fact *fact;
    int sign;
    usec_t from, to;
    ARRAY(struct party) parties;
    int64_t ownerless_weight, payers;
};

void device_time_add(struct device_time *sum, const struct device_time *part, int sign)
{
    sum->elapsed += sign * part->elapsed;
    sum->covered += sign * part->covered;
    sum->gap += sign * part->gap;
    sum->held += sign * part->held;
    sum->busy += sign * part->busy;
    sum->video += sign * part->video;
    sum->job_busy += sign * part->job_busy;
    sum->outsider_busy += sign * part->outsider_busy;
    sum->unattributed_busy += sign * part->unattributed_busy;
    sum->metered += sign * part->metered;
    sum->energy += sign * part->energy;
}

static struct party *find_party(const struct piece *piece, int64_t key)
{
    ARRAY_FOREACH(party, &piece->parties)
        if (party->key == key)
            return party;
    return NULL;
}

/* Finds the parties at piece->from, and brings piece->to in to where they next change. */
static void gather_parties(struct piece *piece)
{
    piece->parties.count = 0;
    piece->ownerless_weight = 0;
    ARRAY_FOREACH(claim, &piece->device->claims) {
        if (claim->from >= claim->to || claim->to <= piece->from)
            continue;
        piece->to = min64(piece->to, claim->from > piece->from ? claim->from : claim->to);
        if (claim->from > piece->from)
            continue;

        struct party *party = find_party(piece, claim->job);
        if (!party) {
            party = &piece->parties.at[piece->parties.count++];
            *party =
                (struct party){.key = claim->job, .job = ledger_job(piece->ledger, claim->job)};
        }
        party->present |= claim->kind == CLAIM_PRESENCE;
        party->suspended |= claim->kind == CLAIM_SUSPENSION;
        party->holds |= claim_holds(claim, party->job);
    }
    ARRAY_FOREACH(weight, &piece->fact->weights) {
        struct party *party = find_party(piece, weight->job);

        if (party)
            party->weight += weight->amount;
        else if (weight->job == NOBODY)
            piece->ownerless_weight += weight->amount;
    }
}

/* Ends the piece at the next minute. A long, even stretch is taken many whole minutes at a time. */
static void cut_at_minute(struct piece *piece)
{
    const struct fact *fact = piece->fact;
    usec_t wall = piece->from + fact->skew, minute = clock_floor(wall, MINUTE);
    usec_t even_until = piece->from;

    for (size_t i = 0; i < fact->steps.count && even_until <= piece->from; i++)
        even_until = min64(fact->steps.at[i].end, piece->to);
    /* Shares of a minute's work need not be whole numbers, so work goes minute by minute. */
    bool plain = fact->kind == FACT_UNWATCHED || piece->parties.count <= 1 ||
                 (fact->steps.count == 1 && fact->steps.at[0].percent <= 0);
    if (wall == minute && plain && fact->video.count == 0 && even_until - piece->from >= MINUTE)
        piece->to = piece->from + clock_floor(even_until - piece->from, MINUTE);
    else
        piece->to = min64(piece->to, minute + MINUTE - fact->skew);
}

static int64_t scale(int64_t amount, int64_t part, int64_t whole)
{
    return (int64_t)((__int128)amount * part / whole);
}

/* Deals `amount` out by weight. Returns what falls to no job. */
static int64_t deal(struct piece *piece, int64_t amount)
{
    int64_t total = piece->ownerless_weight, running = 0, dealt = 0, to_jobs = 0;

    ARRAY_FOREACH(party, &piece->parties)
        total += party->weight;
    ARRAY_FOREACH(party, &piece->parties) {
        running += party->weight;
        party->share = total > 0 ? scale(amount, running, total) - dealt : 0;
        dealt += party->share;
        to_jobs += party->job ? party->share : 0;
    }
    return amount - to_jobs;
}

/* Only the parties of the highest rank pay for a device. So an intruder does not lower the bill of
 * the job that holds it, and a suspended job does not pay for the job that runs in its place. */
static int payer_rank(const struct party *party)
{
    if (!party->holds)
        return 0;
    return job_is(party->job, SCHEDULER_OUTSIDER) ? 1 : party->suspended ? 2 : 3;
}

static void choose_payers(struct piece *piece)
{
    int highest = 1;

    ARRAY_FOREACH(party, &piece->parties)
        highest = (int)max64(highest, payer_rank(party));
    piece->payers = 0;
    ARRAY_FOREACH(party, &piece->parties)
        party->payer = payer_rank(party) == highest ? ++piece->payers : 0;
}

/* A payer's part of some of the device's time, in time of a whole GPU. The parts add up exactly. */
static usec_t payers_part(const struct piece *piece, const struct party *party, usec_t time)
{
    return (time * piece->device->share / WHOLE_SHARE + party->payer - 1) / piece->payers;
}

/* It is a running total that is rounded within each minute, so that every whole minute costs the
 * same, however the time is cut into pieces. */
static usec_t billed_until(const struct piece *piece, const struct party *party, usec_t until)
{
    usec_t wall = until + piece->fact->skew, minute = clock_floor(wall, MINUTE);

    return minute / MINUTE * payers_part(piece, party, MINUTE) +
           payers_part(piece, party, wall - minute);
}

/* Completes the party's usage. `time` is the device's. */
static void bill(const struct piece *piece, const struct party *party,
                 const struct device_time *time, struct usage *usage)
{
    int64_t minutes = max64(time->elapsed / MINUTE, 1);
    usec_t work = piece->payers > 1 ? time->busy + time->video : usage_work(usage);
    usec_t idle = max64(usage->covered - work, 0);

    if (!party->payer)
        return;
    usage->billed = billed_until(piece, party, piece->to) - billed_until(piece, party, piece->from);
    usage->billed_idle =
        idle == time->elapsed
            ? usage->billed
            : min64(minutes * payers_part(piece, party, idle / minutes), usage->billed);
}

static bool anyone_weighs(const struct piece *piece)
{
    ARRAY_FOREACH(party, &piece->parties)
        if (party->weight > 0)
            return true;
    return false;
}

/* Where there is no doubt whose work it is, the driver's rows are not needed. */
static void settle_weights(struct piece *piece)
{
    struct party *sole = piece->parties.count == 1 ? piece->parties.at : NULL;
    size_t present = 0;

    if (!sole && !anyone_weighs(piece) && piece->ownerless_weight == 0) {
        ARRAY_FOREACH(party, &piece->parties)
            if (party->present && present++ == 0)
                sole = party;
        sole = present == 1 ? sole : NULL;
    }
    if (sole) {
        sole->weight = 1;
        piece->ownerless_weight = 0;
    }
}

struct posting *booking_posting(struct ledger *ledger, const struct posting *empty)
{
    for (size_t back = 1; back <= ledger->postings.count && back <= POSTING_SEARCH; back++) {
        struct posting *old = &ledger->postings.at[ledger->postings.count - back];

        if (old->minute == empty->minute && old->minutes == empty->minutes &&
            old->job == empty->job && old->device == empty->device &&
            old->portion == empty->portion)
            return old;
    }

    struct posting *added = array_push(&ledger->postings);
    if (added)
        *added = *empty;
    ledger->broken |= !added;
    return added;
}

static void post(const struct piece *piece, int64_t job, struct device_time time,
                 struct usage usage)
{
    struct ledger *ledger = piece->ledger;
    struct posting *posting = booking_posting(
        ledger, &(struct posting){clock_floor(piece->from + piece->fact->skew, MINUTE),
                                  max64((piece->to - piece->from) / MINUTE, 1), piece->device->key,
                                  job, .portion = piece->fact->portion});

    if (!posting)
        return;
    device_time_add(&posting->time, &time, piece->sign);
    usage_add(&posting->usage, &usage, piece->sign);
    device_time_add(&ledger_device(ledger, posting->device)->total, &time, piece->sign);
}

static struct job_gpu *post_to_job(const struct piece *piece, struct job *job, struct usage usage)
{
    struct job_gpu *gpu = job_need_gpu(job, piece->device->key);

    if (!gpu) {
        piece->ledger->broken = true;
        return NULL;
    }
    usage_add(&gpu->usage, &usage, piece->sign);
    ledger_change_job(piece->ledger, job);
    post(piece, job->key, (struct device_time){0}, usage);
    return gpu;
}

/* Time is fed to the rhythm and the phases once, as it first comes. Corrections pass them by,
 * except that work which is learnt late cuts short the present run of idleness. `most` is the
 * percentage with the work that may be the job's, though it is not booked to it. */
static void beat(const struct piece *piece, const struct job *job, struct job_gpu *gpu, usec_t from,
                 usec_t to, double percent, double most)
{
    const struct thresholds *limits = &piece->ledger->thresholds;
    struct rhythm *rhythm = &gpu->rhythm;
    usec_t span = to - max64(from, rhythm->until);

    if (span <= 0 && percent > 100 * limits->idle)
        rhythm->idle = min64(rhythm->idle, rhythm->until - to);
    if (span <= 0)
        return;
    if (from > rhythm->until) {
        rhythm->resumed = from;
        gpu->phases.recent = (struct recent){0};
    }
    recent_add(&gpu->phases.recent, span, most / 100);
    rhythm->until = to;
    rhythm->idle = percent <= 100 * limits->idle ? rhythm->idle + span : 0;
    phases_add(&gpu->phases, limits, span, to + piece->fact->skew, percent / 100, job->cores);
}

/* A suspension's edges are known only to a few seconds, so any work within it counts as usual. */
static bool is_suspended(const struct party *party, const struct step *step, double share,
                         int64_t video)
{
    return party->suspended && step->percent * share + (double)video <= NOISE_PERCENT;
}

/* Moves the time for which the job was suspended out of its measured time. */
static void book_suspension(const struct piece *piece, const struct party *party, double share,
                            int64_t video, struct usage *usage)
{
    usec_t from = piece->from;

    ARRAY_FOREACH(step, &piece->fact->steps) {
        usec_t to = max64(min64(step->end, piece->to), from);

        usage->suspended += is_suspended(party, step, share, video) ? to - from : 0;
        from = to;
    }
    usage->covered = max64(min64(usage->covered, usage_runnable(usage)), usage_work(usage));
    usage->suspended = min64(usage->suspended, usage->allocated - usage->covered);
    usage->sampled = min64(usage->sampled, usage->covered);
    usage->shared = min64(usage->shared, usage->covered);
    usage->unsplit = 0;
}

/* Whether the device has someone on it who does not hold it. What they do could be the holder's own
 * work, wrongly placed. */
static bool has_guest(const struct piece *piece, const struct job *holder)
{
    ARRAY_FOREACH(party, &piece->parties)
        if (party->job != holder && (!party->holds || job_is(party->job, SCHEDULER_OUTSIDER)))
            return !job_is(holder, SCHEDULER_OUTSIDER);
    return false;
}

/* Draws the job's share of each measured step on its timeline, with its video work. */
static void trace(const struct piece *piece, const struct party *party, double share, int64_t video)
{
    struct job *job = party->job;
    struct job_gpu *gpu = job_find_gpu(job, piece->device->key);
    const weight_list *videos = &piece->fact->video;
    int64_t all_video = videos->count > 0 ? max64(videos->at[0].amount, 0) : 0;
    bool guest = has_guest(piece, job);
    usec_t from = piece->from;

    ARRAY_FOREACH(step, &piece->fact->steps) {
        usec_t to = min64(step->end, piece->to);

        if (!gpu || to <= from)
            continue;
        if (step->percent != PERCENT_GAP && !is_suspended(party, step, share, video)) {
            double percent = fmin(step->percent * share + (double)video, 100);

            series_add(&gpu->utilization, from - job->start, to - job->start, percent, piece->sign);
            if (piece->sign > 0)
                beat(piece, job, gpu, from, to, percent,
                     guest ? (double)min64(step->percent + all_video, 100) : percent);
        }
        from = to;
    }
}

/* Engines overlap in ways that no driver tells, so video has at most the time that kernels leave.
 */
static usec_t video_time(int64_t percent, usec_t covered, usec_t busy)
{
    return percent == VIDEO_UNKNOWN ? 0 : max64(min64(covered * percent / 100, covered - busy), 0);
}

/* The party's percentage of the time on video engines. Work that no job is known to have done goes
 * to the only party that is there. Among several it could be anyone's. */
static int64_t video_of(const struct piece *piece, const struct party *party)
{
    const weight_list *shares = &piece->fact->video;
    int64_t all = shares->count > 0 ? shares->at[0].amount : 0,
            ownerless = shares->count > 1 ? 0 : all;
    size_t present = 0;

    if (all == 0 || all == VIDEO_UNKNOWN || piece->parties.count == 1)
        return all;
    for (size_t i = 1; i < shares->count; i++) {
        if (shares->at[i].job == party->key)
            return min64(shares->at[i].amount, all);
        if (shares->at[i].job == UNKNOWN)
            ownerless = min64(shares->at[i].amount, all);
    }
    ARRAY_FOREACH(each, &piece->parties)
        present += each->present;
    if (present == 1)
        return party->present ? ownerless : 0;
    return ownerless > NOISE_PERCENT ? VIDEO_UNKNOWN : 0;
}

/* Busy time is rounded only as a running total, so the pieces of a fact add up to all of it. */
static struct device_time measure(const struct fact *fact, usec_t from, usec_t to)
{
    struct device_time time = {.elapsed = to - from};
    int64_t before = 0, within = 0;
    usec_t start = fact->from;

    ARRAY_FOREACH(step, &fact->steps) {
        usec_t inside = max64(min64(step->end, to) - max64(start, from), 0);

        if (step->percent == PERCENT_GAP) {
            time.gap += inside;
        } else {
            time.covered += inside;
            within += inside * step->percent;
            before += max64(min64(step->end, from) - start, 0) * step->percent;
        }
        start = step->end;
    }
    time.busy = (before + within) / 100 - before / 100;
    if (fact->video.count > 0)
        time.video = video_time(fact->video.at[0].amount, time.covered, time.busy);
    return time;
}

struct device_time device_work(const struct device *device, usec_t from, usec_t to)
{
    struct device_time sum = {0};

    ARRAY_FOREACH(fact, &device->facts) {
        if (fact->kind == FACT_TIME && fact->to > from && fact->from < to) {
            struct device_time part = measure(fact, max64(from, fact->from), min64(to, fact->to));

            device_time_add(&sum, &part, 1);
        }
    }
    return sum;
}

/* `time` is the device's. */
static void book_holder(const struct piece *piece, const struct party *party,
                        const struct device_time *time)
{
    bool shared = piece->parties.count > 1;
    bool doubtful = time->unattributed_busy * 100 > time->covered * NOISE_PERCENT;
    struct usage usage = {
        .allocated = time->elapsed, .shared = shared ? time->elapsed : 0, .busy = party->share};
    int64_t video = video_of(piece, party);
    bool blind = video == VIDEO_UNKNOWN;
    double share = time->busy ? (double)party->share / (double)time->busy : 0;

    /* Where its video work is unknown, its kernels still count, but it is not known to be idle. */
    if ((party->weight > 0 || !doubtful) && (!blind || party->share > 0)) {
        usage.covered = time->covered;
        usage.video = video_time(video, time->covered, party->share);
        usage.sampled = shared || piece->fact->amount ? time->covered : 0;
        if (!blind || party->share * 100 >= time->covered * LOOKS_IDLE_PERCENT)
            trace(piece, party, share, blind ? 0 : video);
    } else if (piece->fact->split == SPLIT_IMPOSSIBLE) {
        usage.unsplit = time->elapsed;
    }
    if (party->suspended)
        book_suspension(piece, party, share, blind ? 0 : video, &usage);
    bill(piece, party, time, &usage);

    struct job_gpu *gpu = post_to_job(piece, party->job, usage);
    if (gpu && gpu->others_busy != UNKNOWN && usage.covered > 0 && !party->suspended)
        gpu->others_busy += piece->sign * (time->busy - party->share);
}

static void book_time(struct piece *piece)
{
    struct device_time time = measure(piece->fact, piece->from, piece->to);

    settle_weights(piece);
    choose_payers(piece);
    time.unattributed_busy = deal(piece, time.busy);
    ARRAY_FOREACH(party, &piece->parties) {
        if (!party->job)
            continue;
        if (job_is(party->job, SCHEDULER_OUTSIDER)) {
            time.outsider_busy += party->share;
        } else {
            time.job_busy += party->share;
            time.held = party->holds ? time.elapsed : time.held;
        }
        if (party->holds)
            book_holder(piece, party, &time);
        else
            post_to_job(piece, party->job, (struct usage){.unheld_busy = party->share});
    }
    post(piece, NOBODY, time, (struct usage){0});
}

/* A card draws more with a context than without, and for a while after its work. */
static void learn_idle_power(const struct piece *piece, const struct job_gpu *gpu, struct draw draw)
{
    struct device *device = ledger_device(piece->ledger, piece->device->key);
    int64_t drawn = (int64_t)(1000 * draw_watts(draw)), change = drawn - device->idle_power;

    if (draw_use(draw) > piece->ledger->thresholds.idle || gpu->rhythm.idle < 2 * draw.time ||
        (gpu->seen ? llabs(change) : change) <= device->idle_power / 5)
        return;
    device->idle_power = drawn;
    device->dirty = true;
}

/* In watts, or 0. Until a card has been seen idle, another of its model stands in for it. */
static double idle_power(const struct ledger *ledger, const struct device *device)
{
    int64_t most = device->idle_power;

    ARRAY_FOREACH(other, &ledger->devices)
        if (!device->idle_power && (*other)->power_limit == device->power_limit &&
            text_equal((*other)->name, device->name))
            most = max64(most, (*other)->idle_power);
    return (double)most / 1000;
}

/* Gives the phases a whole reading of the meter, once. `share` of the device's work is the job's.
 */
static void meter(const struct piece *piece, struct job_gpu *gpu, double share)
{
    const struct fact *fact = piece->fact;
    usec_t length = fact->to - fact->from;

    if (piece->sign < 0 || fact->to <= gpu->phases.metered_until || piece->to < fact->to)
        return;
    gpu->phases.metered_until = fact->to;

    struct device_time work = device_work(piece->device, fact->from, fact->to);
    if (work.covered == 0 || work.covered < length / 2)
        return;

    struct draw draw = {length, scale(work.busy, length, work.covered), fact->amount};
    learn_idle_power(piece, gpu, draw);
    draw.busy = (usec_t)(share * (double)draw.busy);
    phases_add_draw(&gpu->phases, &piece->ledger->thresholds, draw,
                    (double)max64(piece->device->power_limit, 0) / 1000,
                    idle_power(piece->ledger, piece->device));
}

/* A device's energy cannot be measured by process. It follows the work, and with no work to go by,
 * the parties share it equally. */
static void book_energy(struct piece *piece)
{
    const struct fact *fact = piece->fact;
    usec_t length = fact->to - fact->from;
    struct device_time time = {
        .metered = piece->to - piece->from,
        .energy = scale(fact->amount, piece->to - fact->from, length) -
                  scale(fact->amount, piece->from - fact->from, length),
    };
    bool weighed = anyone_weighs(piece);

    piece->ownerless_weight = 0;
    ARRAY_FOREACH(party, &piece->parties)
        party->weight = weighed ? party->weight : 1;
    deal(piece, time.energy);
    ARRAY_FOREACH(party, &piece->parties) {
        struct usage usage = {.metered = time.metered, .energy = party->share};
        struct job_gpu *gpu = party->holds ? post_to_job(piece, party->job, usage) : NULL;

        if (!gpu)
            continue;
        meter(piece, gpu, (double)party->share / (double)max64(time.energy, 1));
        /* The timeline shows the whole device's draw: it is what tells work from spinning. */
        series_add(&gpu->power, piece->from - party->job->start, piece->to - party->job->start,
                   1000 * (double)fact->amount / (double)length, piece->sign);
    }
    post(piece, NOBODY, time, (struct usage){0});
}

/* The device's own rows for this time are settled. Where it was watched, the job was not on it. */
static void book_unwatched(struct piece *piece)
{
    const struct party *party = find_party(piece, piece->fact->amount);
    struct device_time time = measure(piece->fact, piece->from, piece->to);
    struct usage usage = {.allocated = time.elapsed, .covered = time.covered};

    if (!party || !party->holds)
        return;
    if (piece->fact->split != SPLIT_PAID)
        choose_payers(piece);
    bill(piece, party, &time, &usage);
    trace(piece, party, 0, 0);
    post_to_job(piece, party->job, usage);
}

/* An unwatched fact books only its own job, and can reach across thousands of later claims. */
static usec_t last_to_book(const struct device *device, const struct fact *fact)
{
    usec_t last = fact->from;

    if (fact->kind != FACT_UNWATCHED)
        return fact->to;
    ARRAY_FOREACH(claim, &device->claims)
        if (claim->job == fact->amount)
            last = max64(last, claim->to);
    return min64(last, fact->to);
}

void booking_apply(struct ledger *ledger, const struct device *device, const struct fact *fact,
                   int sign)
{
    struct piece piece = {.ledger = ledger, .device = device, .fact = fact, .sign = sign};
    usec_t last = last_to_book(device, fact);

    if (array_reserve(&piece.parties, device->claims.count + 1) < 0)
        ledger->broken = true;
    for (piece.from = fact->from; piece.from < last && !ledger->broken; piece.from = piece.to) {
        piece.to = fact->to;
        gather_parties(&piece);
        cut_at_minute(&piece);
        if (fact->kind == FACT_TIME)
            book_time(&piece);
        else if (fact->kind == FACT_ENERGY)
            book_energy(&piece);
        else
            book_unwatched(&piece);
    }
    array_free(&piece.parties);
}
