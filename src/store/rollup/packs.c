/* A hub packs what a report needs of the jobs that ended on each day into one row of `ended_days`,
 * which is read many times as fast as their own rows. That is only a cache: a change to any of the
 * jobs empties it, and their rows are read until it is packed again.
 *
 * A pack is numbers, and texts after their lengths. A number is base-32 digits, the lowest first,
 * of which all but the last have 32 added; its lowest bit is its sign. A step of the format that
 * changes what is packed must empty all packs. */
#include "store/rollup/jobs.h"
#include "util/text.h"

#define ZERO        '0'
#define MOST_DIGITS 13
/* In `usages`, a job has its key, and then so many numbers for each GPU. */
#define USAGE_NUMBERS 11

/* A day's last jobs take this long to become final. */
#define SETTLING (10 * MINUTE)

/* Each entry of a pack begins with one of these. */
enum entry {
    ENTRY_PART,
    ENTRY_LEAD,
    ENTRY_LABEL,
    ENTRY_OUTSIDERS_LABEL,
};

typedef ARRAY(char) pack;

struct packing {
    usec_t day;
    pack jobs, usages;
    bool broken;
};

static void put_number(struct packing *it, pack *to, int64_t number)
{
    uint64_t bits = number < 0 ? ~((uint64_t)number << 1) : (uint64_t)number << 1;

    it->broken |= array_reserve(to, MOST_DIGITS + 1) < 0;
    if (it->broken)
        return;
    for (; bits >= 32; bits >>= 5)
        to->at[to->count++] = (char)(ZERO + 32 + bits % 32);
    to->at[to->count++] = (char)(ZERO + bits);
    to->at[to->count] = '\0';
}

static void put_label(struct packing *it, const struct rollup_label *label)
{
    put_number(it, &it->jobs, label->outsider ? ENTRY_OUTSIDERS_LABEL : ENTRY_LABEL);
    for (int i = 0; i < ROLLUP_JOB_KEYS; i++) {
        size_t length = strlen(label->of[i]);

        put_number(it, &it->jobs, (int64_t)length);
        it->broken |= array_reserve(&it->jobs, length + 1) < 0;
        if (it->broken)
            return;
        memcpy(it->jobs.at + it->jobs.count, label->of[i], length + 1);
        it->jobs.count += length;
    }
}

/* Amounts are packed as their differences from what they most often are. */
static void put_gpu(struct packing *it, const struct rollup_job_gpu *gpu, usec_t length)
{
    const struct usage *usage = &gpu->usage;
    const int64_t rest[] = {usage->allocated - usage->covered,
                            usage->allocated - usage->metered,
                            usage->busy,
                            usage->video,
                            usage_idle(usage) - usage->billed_idle,
                            usage->unheld_busy,
                            usage->shared,
                            usage->sampled,
                            usage->unsplit,
                            usage->energy,
                            usage->suspended};

    _Static_assert(sizeof(rest) + 2 * sizeof(int64_t) == sizeof(*usage), "an amount is left out");
    _Static_assert(COUNT_OF(rest) == USAGE_NUMBERS, "they are passed over by their count");
    put_number(it, &it->jobs, gpu->device);
    put_number(it, &it->jobs, length - usage->allocated);
    put_number(it, &it->jobs, usage->allocated - usage->billed);
    for (size_t i = 0; i < COUNT_OF(rest); i++)
        put_number(it, &it->usages, rest[i]);
}

static void put_job(const struct rollup_label *label, struct rollup_job *job, void *arg)
{
    struct packing *it = arg;
    const int64_t numbers[] = {job->leads ? ENTRY_LEAD : ENTRY_PART,
                               job->end - it->day,
                               job->end - job->start,
                               job->wait,
                               job->finding_kinds,
                               (int64_t)job->gpus.count};

    if (label)
        put_label(it, label);
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        put_number(it, &it->jobs, numbers[i]);
    FINDINGS_FOREACH(kind, job->finding_kinds)
        put_number(it, &it->jobs, job->finding_costs[kind]);
    put_number(it, &it->usages, job->key);
    ARRAY_FOREACH(gpu, &job->gpus)
        put_gpu(it, gpu, job->end - job->start);
}

int store_pack_day(struct store *store, usec_t booked, struct error *err)
{
    db_begin_writing(store);

    struct query *latest =
        DB_QUERY(store, "SELECT max(start_us) FROM ended_days WHERE jobs IS NULL AND start_us <= ?",
                 booked - DAY - SETTLING);
    struct packing it = {.day = db_integer(store, latest, FOREVER)};
    if (it.day != FOREVER) {
        jobs_read_ended(&(struct job_reading){store, .by_gpu = true, .with_usage = true,
                                              .with_labels = true, .in_order = true,
                                              .begun_before = FOREVER, .visit = put_job,
                                              .arg = &it},
                        it.day, it.day + DAY);
        if (it.broken)
            db_fail_memory(store);
        DB_RUN(store, "UPDATE ended_days SET jobs = ?2, usages = ?3 WHERE start_us = ?1", "itt",
               it.day, it.jobs.at, it.usages.at);
    }
    array_free(&it.jobs);
    array_free(&it.usages);
    return db_finish(store, err) < 0 ? -1 : it.day != FOREVER;
}

/* ---- Reading ---- */

/* `*next` becomes NULL if there is no number. */
static inline int64_t take_number(const char **next)
{
    const char *at = *next;
    uint64_t bits = 0;

    for (int shift = 0; at && shift < 5 * MOST_DIGITS; shift += 5) {
        unsigned digit = (unsigned char)*at++ - (unsigned)ZERO;

        if (digit >= 64)
            break;
        bits |= (uint64_t)(digit % 32) << shift;
        if (digit < 32) {
            *next = at;
            return (int64_t)(bits % 2 ? ~(bits >> 1) : bits >> 1);
        }
    }
    *next = NULL;
    return 0;
}

struct unpacking {
    const struct job_reading *reading;
    usec_t day;
    const char *jobs, *usages; /* what is left of them */
    bool has_usages;           /* they are fetched only when one is needed */
    int64_t passed;            /* numbers at the start of `usages` that were not */
    char texts[ROLLUP_JOB_KEYS][JOB_TEXT_SIZE];
    struct rollup_label label;
    struct rollup_job job;
};

static void take_label(struct unpacking *it, bool outsider)
{
    it->label.outsider = outsider;
    for (int i = 0; i < ROLLUP_JOB_KEYS; i++) {
        size_t length = (size_t)take_number(&it->jobs);

        if (!it->jobs || length >= JOB_TEXT_SIZE || strnlen(it->jobs, length) < length) {
            it->jobs = NULL;
            return;
        }
        memcpy(it->texts[i], it->jobs, length);
        it->texts[i][length] = '\0';
        it->label.of[i] = it->texts[i];
        it->jobs += length;
    }
}

static void take_usage(const char **next, struct usage *usage)
{
    usage->covered = usage->allocated - take_number(next);
    usage->metered = usage->allocated - take_number(next);
    usage->busy = take_number(next);
    usage->video = take_number(next);
    usage->billed_idle = usage_idle(usage) - take_number(next);
    usage->unheld_busy = take_number(next);
    usage->shared = take_number(next);
    usage->sampled = take_number(next);
    usage->unsplit = take_number(next);
    usage->energy = take_number(next);
    usage->suspended = take_number(next);
}

static int64_t take_key(struct unpacking *it)
{
    struct store *store = it->reading->store;

    if (!it->has_usages) {
        struct query *row =
            DB_QUERY(store, "SELECT usages FROM ended_days WHERE start_us = ?", it->day);

        it->usages = db_row(store, row) ? db_text(row, 0) : NULL;
        it->has_usages = true;
    }
    for (; it->passed > 0 && it->usages; it->passed--)
        take_number(&it->usages);
    return take_number(&it->usages);
}

/* False if memory is short. */
static bool take_job(struct unpacking *it)
{
    const struct job_reading *reading = it->reading;
    struct rollup_job *job = &it->job;

    job->end = it->day + take_number(&it->jobs);
    job->start = job->end - take_number(&it->jobs);
    job->wait = take_number(&it->jobs);
    job->finding_kinds = take_number(&it->jobs);

    int64_t gpus = take_number(&it->jobs);
    FINDINGS_FOREACH(kind, job->finding_kinds)
        job->finding_costs[kind] = take_number(&it->jobs);

    bool with_key = reading->with_usage || job->start < reading->keyless.since ||
                    job->end > reading->keyless.until;
    job->key = with_key ? take_key(it) : 0;
    it->passed += !with_key;
    for (job->gpus.count = 0; it->jobs && (int64_t)job->gpus.count < gpus; job->gpus.count++) {
        if (job->gpus.count == job->gpus.room && array_reserve(&job->gpus, 1) < 0)
            return false;

        struct rollup_job_gpu *gpu = &job->gpus.at[job->gpus.count];
        gpu->device = take_number(&it->jobs);
        gpu->usage = (struct usage){.allocated = job->end - job->start - take_number(&it->jobs)};
        gpu->usage.billed = gpu->usage.allocated - take_number(&it->jobs);
        if (reading->with_usage)
            take_usage(&it->usages, &gpu->usage);
        else
            it->passed += USAGE_NUMBERS;
    }
    return true;
}

static void unpack(const struct job_reading *reading, usec_t day, const char *jobs)
{
    struct unpacking it = {reading, day, jobs, "", .label = {.of = {"", "", "", ""}}};
    const struct rollup_label *label = &it.label;

    while (it.jobs && *it.jobs && !reading->store->failed) {
        int64_t entry = take_number(&it.jobs);

        if (entry >= ENTRY_LABEL) {
            take_label(&it, entry == ENTRY_OUTSIDERS_LABEL);
            label = &it.label;
        } else if (!take_job(&it)) {
            db_fail_memory(reading->store);
        } else if (it.jobs && it.usages) {
            it.job.leads = entry == ENTRY_LEAD;
            reading->visit(label, &it.job, reading->arg);
            label = NULL;
        }
    }
    if (!it.jobs || !it.usages)
        db_fail_damaged(reading->store, "a row of ended_days cannot be read");
    array_free(&it.job.gpus);
}

/* A day at a time, since a server's answer is held in memory whole. */
void packs_read(const struct job_reading *reading, usec_t since, usec_t until)
{
    struct store *store = reading->store;
    struct query *days =
        DB_QUERY(store, "SELECT start_us FROM ended_days WHERE start_us > ? AND start_us < ?",
                 since - DAY, until);

    while (db_row(store, days)) {
        usec_t day = db_int(days, 0);
        struct query *row = DB_QUERY(store, "SELECT jobs FROM ended_days WHERE start_us = ?", day);

        if (db_row(store, row) && !db_is_null(row, 0))
            unpack(reading, day, db_text(row, 0));
        else
            jobs_read_ended(reading, max64(day, since), day + DAY);
    }
}
