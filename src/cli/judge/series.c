#include "cli/judge/series.h"

#include <math.h>

#include "core/verdict.h"
#include "util/text.h"
#include "util/units.h"

#define SAME_ROUND      (250 * MSEC) /* between the rows of two GPUs that have no names */
#define MOST_IN_ROUND   64
#define LONGEST_ROW     DAY
#define MISSED_READINGS 10                    /* in a row are a gap */
#define A_CONTEXT       (100.0 * 1024 * 1024) /* bytes; an empty card shows less */

/* A row speaks of the time since the one before, so a GPU's first row waits for its second, unless
 * it has no figures and only gives the start. */
struct track {
    char name[UUID_SIZE];
    struct device *device;
    struct row last;
    int64_t rows;
    usec_t interval; /* the last that was no gap */
    usec_t setback;  /* by the end of summer time */
    bool
        exported; /* by `job --csv`, so it began with such a row, and its memory is the job's own */
};

/* Each node has its own books, in which book time is the wall clock's. */
struct place {
    char name[NODE_NAME_SIZE];
    struct ledger *ledger;
    struct job *job;
    ARRAY(struct track) tracks;
};

struct reader {
    const struct rows *rows;
    struct thresholds limits;
    struct job_label label;
    ARRAY(struct place) places;
    int gpus, in_round;
    usec_t last_time;
    bool any_use;
};

static struct place *need_place(struct reader *reader, const char *node)
{
    struct place wanted = {0};

    TEXT_COPY(wanted.name, node);
    ARRAY_FOREACH(place, &reader->places)
        if (text_equal(place->name, wanted.name))
            return place;
    if (array_reserve(&reader->places, 1) < 0 || !(wanted.ledger = ledger_create(&reader->limits)))
        return NULL;
    reader->places.at[reader->places.count] = wanted;
    return &reader->places.at[reader->places.count++];
}

static struct track *need_track(struct reader *reader, struct place *place, const char *gpu)
{
    char name[UUID_SIZE];
    struct track *added;

    TEXT_COPY(name, gpu);
    ARRAY_FOREACH(track, &place->tracks)
        if (text_equal(track->name, name))
            return track;
    if (!(added = array_push(&place->tracks)) ||
        !(added->device = ledger_add_device(place->ledger, 0)))
        return NULL;
    TEXT_COPY(added->name, name);

    /* "3", "3:1" for an instance, or a UUID. */
    char *instance = strchr(name, ':');
    if (instance &&
        (added->device->instance = integer_or(instance + 1, 0, 999, UNKNOWN)) != UNKNOWN)
        *instance = '\0';
    added->device->index = integer_or(name, 0, 9999, (int64_t)place->tracks.count - 1);
    TEXT_COPY(added->device->uuid, strspn(name, DIGITS) < strlen(name) ? name : "");
    reader->gpus++;
    return added;
}

static int hold(struct reader *reader, struct place *place, struct device *device, usec_t from)
{
    if (!place->job && !(place->job = ledger_add_job(place->ledger, &reader->label, from)))
        return -1;
    ledger_backdate_job(place->ledger, place->job, from);
    ledger_revive_device(place->ledger, device, place->job->start);
    ledger_hold(place->ledger, device, place->job);
    /* The GPUs of one round are read a moment apart. */
    if (from - place->job->start > MOST_IN_ROUND * SAME_ROUND)
        ledger_add_gap(place->ledger, device, from);
    return place->ledger->broken ? -1 : 0;
}

/* Each of a node's GPUs repeats its CPU use, and the first to reach a time gives it. */
static void book_cpu(const struct reader *reader, struct job *job, usec_t from, usec_t to,
                     double cores)
{
    double idle = reader->limits.cpu_idle_cores;

    if (cores >= 0 && to > job->cpu_until) {
        from = max64(from, job->cpu_until);
        job->cpu_counter = UNKNOWN;
        job_note_cpu(job, from, 0, idle);
        job_note_cpu(job, to, llround(cores * (double)(to - from)), idle);
    }
    job->cores = fmax(cores, 0);
}

/* The books take whole percents, so a row is the two next to its own, each for a part of it. */
static void add_use(struct steps *steps, usec_t to, double use)
{
    double percent = floor(100 * use + 1e-9);
    usec_t higher = llround(fmax(100 * use - percent, 0) * (double)(to - steps->until));

    if (use >= 0 && higher > 0)
        steps_extend(steps, steps->until + higher, (int)percent + 1);
    steps_extend(steps, to, use < 0 ? PERCENT_GAP : (int)percent);
}

static void book_row(struct reader *reader, struct place *place, struct track *track,
                     const struct row *row)
{
    const double *number = row->numbers;
    struct device *device = track->device;
    struct job_gpu *gpu = job_find_gpu(place->job, device->key);
    usec_t from = device->cursor.until, span = row->time - from;
    struct steps steps = {.until = from};
    double video = fmax(number[LOG_ENCODER], number[LOG_DECODER]);

    if (span <= 0)
        return;
    if (number[LOG_CAPACITY] > 0)
        device->memory_total = (int64_t)number[LOG_CAPACITY];
    if (number[LOG_LIMIT] > 0)
        device->power_limit = (int64_t)(1000 * number[LOG_LIMIT]);
    if (number[LOG_IDLE_POWER] > 0)
        device->idle_power = (int64_t)(1000 * number[LOG_IDLE_POWER]);
    gpu->memory_now = number[LOG_MEMORY] < 0 ? UNKNOWN : (int64_t)number[LOG_MEMORY];
    gpu->peak_memory = max64(gpu->peak_memory, gpu->memory_now);
    gpu->seen |= number[LOG_MEMORY] >= (track->exported ? 1 : A_CONTEXT) ||
                 fmax(number[LOG_USE], video) > reader->limits.idle;
    if (row->suspended && number[LOG_USE] < 0)
        gpu->usage.suspended += span;
    if (number[LOG_SMS] >= 0 && number[LOG_USE] >= 0) {
        gpu->profiled += span;
        gpu->sm_busy += llround(number[LOG_SMS] * (double)span);
    }
    book_cpu(reader, place->job, from, row->time, number[LOG_CORES]);
    add_use(&steps, row->time, number[LOG_USE]);
    ledger_add_time(place->ledger, device, &steps);
    if (video >= 0)
        ledger_add_video(place->ledger, device, from,
                         &(struct weight){NOBODY, llround(100 * video)}, 1);
    if (number[LOG_POWER] >= 0)
        ledger_add_energy(place->ledger, device, from, row->time,
                          llround(number[LOG_POWER] * (double)span / MSEC));
    /* Nothing is corrected later, so no fact need be kept. */
    ledger_settle(place->ledger, FOREVER);
    place->ledger->postings.count = 0;
}

static int book_first_row(struct reader *reader, struct place *place, struct track *track)
{
    const double *number = track->last.numbers;

    track->exported = !reader->rows->readings && number[LOG_USE] < 0 && number[LOG_MEMORY] < 0 &&
                      number[LOG_POWER] < 0 && number[LOG_CORES] < 0;
    if (hold(reader, place, track->device,
             track->last.time - (track->exported ? 0 : track->interval)) < 0)
        return -1;
    book_row(reader, place, track, &track->last);
    return 0;
}

/* A log in local time repeats an hour when summer time ends. If that is our own zone too, the times
 * then leap an hour as the repeated one ends. */
static usec_t steady_time(const struct reader *reader, struct track *track, usec_t time)
{
    usec_t leap = time + track->setback - (track->last.time + track->interval);

    if (!reader->rows->readings || track->rows < 2)
        return time;
    if (llabs(leap + HOUR) <= MINUTE && track->interval < HOUR)
        track->setback += HOUR;
    else if (llabs(leap - HOUR) <= MINUTE && track->setback > 0)
        track->setback -= HOUR;
    return time + track->setback;
}

static int add_to_track(struct reader *reader, struct place *place, struct track *track,
                        struct row *row, struct error *err)
{
    row->time = steady_time(reader, track, row->time);

    usec_t interval = row->time - track->last.time;
    if (interval < 0)
        return error_set(
            err,
            "line %lld is earlier than the previous row of the same GPU; sort the rows by "
            "time, with one job in a file",
            reader->rows->line);
    if (interval == 0 && (row->numbers[LOG_USE] != track->last.numbers[LOG_USE]))
        return error_set(
            err,
            "line %lld has the same time as the previous row of the same GPU, but another "
            "utilization; give each GPU its own name, and write times with seconds",
            reader->rows->line);
    if (interval == 0)
        return 0;
    if (track->rows == 1) {
        track->interval = min64(interval, LONGEST_ROW);
        if (book_first_row(reader, place, track) < 0)
            return error_memory(err);
    }
    if (track->rows++ > 0) {
        if (interval > LONGEST_ROW ||
            (reader->rows->readings && interval > max64(MISSED_READINGS * track->interval, MINUTE)))
            ledger_add_gap(place->ledger, track->device, row->time - track->interval);
        else
            track->interval = interval;
        book_row(reader, place, track, row);
    }
    track->last = *row;
    return place->ledger->broken ? error_memory(err) : 0;
}

static int add_row(struct reader *reader, struct row *row, struct error *err)
{
    char position[16];

    if (!reader->rows->fields[LOG_GPU].column && reader->rows->readings) {
        reader->in_round =
            llabs(row->time - reader->last_time) < SAME_ROUND ? reader->in_round + 1 : 0;
        reader->last_time = row->time;
        if (reader->in_round == MOST_IN_ROUND)
            return error_set(err,
                             "line %lld: its rows are too close in time to tell the GPUs "
                             "apart; log their index too",
                             reader->rows->line);
        snprintf(position, sizeof(position), "%d", reader->in_round);
        row->gpu = position;
    }

    struct place *place = need_place(reader, row->node);
    struct track *track = place ? need_track(reader, place, row->gpu) : NULL;
    row->gpu = "";
    if (!track)
        return error_memory(err);
    if (reader->gpus > SERIES_MOST_GPUS)
        return error_set(err, "line %lld: it has more than %d GPUs", reader->rows->line,
                         SERIES_MOST_GPUS);
    if (*row->model)
        TEXT_COPY(track->device->name, row->model);
    reader->any_use |= row->numbers[LOG_USE] >= 0;
    return add_to_track(reader, place, track, row, err);
}

static int end_place(struct reader *reader, struct place *place)
{
    bool running = false;
    usec_t end = 0;

    ARRAY_FOREACH(track, &place->tracks) {
        track->interval = track->rows == 1 ? SECOND : track->interval;
        if (track->rows == 1 && book_first_row(reader, place, track) < 0)
            return -1;
        end = max64(end, track->last.time);
        running |= track->last.running;
        if (reader->rows->readings)
            reader->limits.spot_interval = track->interval;
    }
    ARRAY_FOREACH(track, &place->tracks) {
        track->last.time = end;
        if (end - track->device->cursor.until < 2 * track->interval)
            book_row(reader, place, track, &track->last);
        else
            ledger_add_gap(place->ledger, track->device, end);
    }
    if (!running)
        ledger_end_job(place->ledger, place->job, end);
    ledger_book(place->ledger);
    place->ledger->thresholds = reader->limits;
    verdict_judge(place->ledger, place->job);
    return place->ledger->broken ? -1 : 0;
}

static int compare_starts(const void *a, const void *b)
{
    return compare64(&((const struct place *)a)->job->start,
                     &((const struct place *)b)->job->start);
}

static int put_together(struct reader *reader, struct whole *whole)
{
    ARRAY_FOREACH(place, &reader->places)
        if (end_place(reader, place) < 0)
            return -1;
    qsort(reader->places.at, reader->places.count, sizeof(struct place), compare_starts);
    ARRAY_FOREACH(place, &reader->places) {
        ARRAY_FOREACH(gpu, &place->job->gpus) {
            struct device device = *ledger_device(place->ledger, gpu->device);

            memset(&device.claims, 0, sizeof(device.claims));
            memset(&device.paid, 0, sizeof(device.paid));
            memset(&device.facts, 0, sizeof(device.facts));
            TEXT_COPY(device.node, place->name);
            if (!(gpu->device = whole_add_device(whole, &device)))
                return -1;
        }
        place->ledger->jobs.count = 0;
        if (whole_add_part(whole, place->job, place->name, 0) < 0)
            return -1;
    }
    whole_judge(whole, &reader->limits);
    return 0;
}

int series_judge(struct rows *rows, const char *name, const struct thresholds *limits,
                 struct whole *whole, struct error *err)
{
    struct reader reader = {rows, *limits, .label = {SCHEDULER_FILE, .uid = UNKNOWN}};
    struct row row;
    int result;

    TEXT_COPY(reader.label.id, name);
    while ((result = rows_next(rows, &row, err)) > 0 && (result = add_row(&reader, &row, err)) == 0)
        continue;
    /* A series is also how a job of unknown use is exported. */
    if (result == 0 && !reader.any_use && (rows->readings || !reader.gpus))
        result = error_set(err, reader.gpus ? "none of its rows gives a utilization"
                                            : "it has a header, and no rows");
    if (result == 0 && put_together(&reader, whole) < 0)
        result = error_memory(err);
    ARRAY_FOREACH(place, &reader.places) {
        ledger_destroy(place->ledger);
        array_free(&place->tracks);
    }
    array_free(&reader.places);
    return result;
}
