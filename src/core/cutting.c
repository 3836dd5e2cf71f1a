#include "core/cutting.h"

#include <math.h>

#include "core/spans.h"
#include "core/verdict.h"

#define MOST_STRETCHES (KEPT_PAUSES + 12)
#define MOST_PIECES    (2 * MOST_STRETCHES + 3)
#define LEAST_UNKNOWN  0.005 /* of a row, to be worth a piece */

/* Where stretches overlap, the surer one gives the figures. */
enum certainty {
    CERTAINTY_NONE,
    CERTAINTY_LULL,
    CERTAINTY_SPIN,
    CERTAINTY_IDLE,
    CERTAINTY_UNKNOWN, /* the figure is not known there at all */
};

/* What is known of one GPU beyond its rows. */
struct track {
    struct stretch_known {
        usec_t from, to;
        enum certainty certainty;
        double figures[PIECE_FIGURES];
    } at[MOST_STRETCHES];
    int count;
    bool blind;   /* its use is unknown throughout */
    bool in_gap;  /* its last piece was not measured */
    usec_t until; /* of its last piece, or 0 */
};

struct cut {
    usec_t to, length;
    enum certainty certainty[PIECE_FIGURES];
    double figures[PIECE_FIGURES];
    bool suspended;
};

static void add_stretch(struct track *track, enum certainty certainty, struct span span)
{
    if (span.from < span.to && track->count < MOST_STRETCHES)
        track->at[track->count++] = (struct stretch_known){
            span.from, span.to, certainty, {span.use, span.watts, span.cores}};
}

static struct track track_of(const struct evidence *found, const struct job_gpu *gpu, usec_t end)
{
    const struct job *job = found->job;
    const struct thresholds *limits = &found->ledger->thresholds;
    int64_t idle_power = ledger_device(found->ledger, gpu->device)->idle_power;
    double idle_watts = idle_power > 0 ? (double)idle_power / 1000 : -1;
    struct spans spans = spans_of_job(found, end);
    struct track track = {.blind = usage_method(&gpu->usage) == METHOD_UNKNOWN};

    for (struct span *span = spans.at; span < spans.at + spans.count; span++) {
        span->use = evidence_used(found, gpu) ? span->use : -1;
        span->watts = evidence_used(found, gpu) ? idle_watts : -1;
        add_stretch(&track, CERTAINTY_LULL, *span);
    }
    /* One that is too short for a verdict must not seem longer. */
    if (evidence_spin(gpu) > (found->spinner ? 0 : limits->stalled_after / 4)) {
        struct span spin = span_of_spin(gpu, end);

        /* What little followed it drew no more. */
        spin.to = end;
        add_stretch(&track, CERTAINTY_SPIN, spin);
    }
    if (evidence_used(found, gpu) &&
        (found->spinner || gpu->rhythm.idle > limits->abandoned_after / 4))
        add_stretch(&track, CERTAINTY_IDLE,
                    (struct span){0, end - gpu->rhythm.idle, end, 0, idle_watts, -1});
    if (min64(found->idle, job->cpu_idle) > limits->abandoned_after / 4)
        add_stretch(&track, CERTAINTY_IDLE, (struct span){0, end - job->cpu_idle, end, -1, -1, 0});
    return track;
}

/* Times are written to the millisecond. */
static int add_cut(struct cut *cuts, int count, const struct job_row *row, usec_t at)
{
    int place = 0;

    at = clock_floor(at, MSEC);
    while (place < count && cuts[place].to < at)
        place++;
    if (at <= row->from || place == count || cuts[place].to == at)
        return count;
    memmove(cuts + place + 1, cuts + place, (size_t)(count - place) * sizeof(*cuts));
    cuts[place] = (struct cut){.to = at};
    return count + 1;
}

static void take_stretches(struct cut *cut, const struct track *track)
{
    usec_t middle = cut->to - cut->length / 2;

    for (const struct stretch_known *it = track->at; it < track->at + track->count; it++) {
        for (int i = 0; i < PIECE_FIGURES; i++) {
            if (it->from <= middle && middle < it->to && it->figures[i] >= 0 &&
                it->certainty > cut->certainty[i]) {
                cut->certainty[i] = it->certainty;
                cut->figures[i] = it->figures[i];
            }
        }
    }
}

static double time_at(const struct cut *cuts, int count, int figure, enum certainty from,
                      enum certainty to)
{
    usec_t time = 0;

    for (int i = 0; i < count; i++)
        time += cuts[i].certainty[figure] >= from && cuts[i].certainty[figure] <= to
                    ? cuts[i].length
                    : 0;
    return (double)time;
}

/* Gives the pieces figures whose mean is the row's. The surest keep their own, as far as the row's
 * sum allows, and the least sure take what is left. */
static void divide(struct cut *cuts, int count, int figure, double mean, double most)
{
    double left = mean * time_at(cuts, count, figure, CERTAINTY_NONE, CERTAINTY_IDLE);

    for (int level = CERTAINTY_IDLE; level >= CERTAINTY_NONE; level--) {
        double time = time_at(cuts, count, figure, level, level), wanted = 0;
        double below = time_at(cuts, count, figure, CERTAINTY_NONE, level) - time;

        for (int i = 0; i < count; i++)
            wanted += (int)cuts[i].certainty[figure] == level
                          ? cuts[i].figures[figure] * (double)cuts[i].length
                          : 0;

        double given = fmax(fmin(wanted, left), left - most * below);
        for (int i = 0; i < count; i++)
            if ((int)cuts[i].certainty[figure] == level)
                cuts[i].figures[figure] = mean < 0 ? -1 : fmin(given / time, most);
        left -= given;
    }
}

/* Returns the number of pieces. What was not measured goes beside an earlier gap, or else last. */
static int cut_row(const struct job_row *row, const struct track *track, struct cut *cuts)
{
    usec_t length = row->to - row->from, suspended = min64(row->suspended, length);
    usec_t unknown = track->blind ? length : max64(length - row->covered, suspended);
    int count = 1;

    unknown = suspended > 0 || (double)unknown > LEAST_UNKNOWN * (double)length ? unknown : 0;

    usec_t gap = track->in_gap ? row->from : row->to - unknown;
    cuts[0] = (struct cut){.to = row->to};
    count = add_cut(cuts, count, row, gap);
    count = add_cut(cuts, count, row, gap + suspended);
    count = add_cut(cuts, count, row, gap + unknown);
    for (const struct stretch_known *it = track->at; it < track->at + track->count; it++)
        count = add_cut(cuts, add_cut(cuts, count, row, it->from), row, it->to);
    for (int i = 0; i < count; i++) {
        struct cut *cut = &cuts[i];

        cut->length = cut->to - (i ? cut[-1].to : row->from);
        take_stretches(cut, track);

        usec_t middle = cut->to - cut->length / 2;
        cut->suspended = middle > gap && middle <= gap + suspended;
        if (middle > gap && middle <= gap + unknown) {
            cut->certainty[PIECE_USE] = CERTAINTY_UNKNOWN;
            cut->figures[PIECE_USE] = -1;
        }
        if (cut->suspended) {
            cut->certainty[PIECE_CORES] = CERTAINTY_UNKNOWN;
            cut->figures[PIECE_CORES] = -1;
        }
    }
    divide(cuts, count, PIECE_USE, tally_use((struct tally){row->covered, row->work, 0}), 1);
    divide(cuts, count, PIECE_WATTS, job_row_watts(row), 1e4);
    divide(cuts, count, PIECE_CORES, row->means[LEVEL_CPU] / 100, 1e4);
    return count;
}

static int add_row(struct job_row row, struct track *track, piece_list *pieces)
{
    struct row_piece piece = {0, row.node, row.gpu, {-1, -1, -1}, -1, false};
    struct cut cuts[MOST_PIECES];

    piece.time = row.from = max64(clock_floor(row.from, MSEC), track->until);
    row.to = clock_floor(row.to, MSEC);
    if (row.from >= row.to)
        return 0;
    if (array_reserve(pieces, MOST_PIECES + 1) < 0)
        return -1;
    if (row.from > track->until)
        pieces->at[pieces->count++] = piece;
    piece.memory = row.means[LEVEL_MEMORY] * (1 << 20);
    for (int i = 0, count = cut_row(&row, track, cuts); i < count; i++) {
        piece.time = cuts[i].to;
        piece.suspended = cuts[i].suspended;
        memcpy(piece.figures, cuts[i].figures, sizeof(piece.figures));
        pieces->at[pieces->count++] = piece;
    }
    track->in_gap = piece.figures[PIECE_USE] < 0;
    track->until = row.to;
    return 0;
}

static int compare_pieces(const void *one, const void *another)
{
    const struct row_piece *a = one, *b = another;

    if (a->time != b->time)
        return compare64(&a->time, &b->time);
    return a->node != b->node ? compare64(&a->node, &b->node) : compare64(&a->gpu, &b->gpu);
}

int cutting_cut(const job_row_list *rows, const struct whole *whole, piece_list *pieces)
{
    const struct job *job = whole->job;

    if (rows->count == 0)
        return 0;

    struct evidence found = evidence_gather(whole->devices, job);
    struct track *tracks = calloc(whole->devices->devices.count + 1, sizeof(*tracks));
    int result = tracks ? 0 : -1;

    for (size_t i = 0; tracks && i < job->gpus.count; i++)
        tracks[job->gpus.at[i].device] =
            track_of(&found, &job->gpus.at[i], spans_end(job, &job->gpus.at[i]));
    for (size_t i = 0; result == 0 && i < rows->count; i++)
        if (job_find_gpu(job, rows->at[i].gpu)->held)
            result = add_row(rows->at[i], &tracks[rows->at[i].gpu], pieces);
    free(tracks);
    if (pieces->count > 0)
        qsort(pieces->at, pieces->count, sizeof(*pieces->at), compare_pieces);
    return result;
}

bool cutting_hides_evidence(const struct whole *whole)
{
    const struct job *job = whole->job;

    if (!whole->devices)
        return false;

    const struct thresholds *limits = &whole->devices->thresholds;
    struct evidence found = evidence_gather(whole->devices, job);
    const struct job_gpu *spinner = found.spinner;

    if (found.usage.suspended > 0 || (found.abandoned && job->end == FOREVER))
        return true;
    if (spinner)
        return !phases_draw_fell(&spinner->phases) &&
               1000 * draw_watts(spinner->phases.spin) >
                   limits->stalled_power *
                       (double)ledger_device(whole->devices, spinner->device)->power_limit;
    return found.utilization >= limits->efficient && found.load.tiny != found.load.tiny_by_limit;
}
