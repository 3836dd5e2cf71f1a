/* The queue of OpenLava or LSF. Owner and queue are taken from the table of `bjobs -w`, where they
 * come before any of the owner's text, and the rest from `bjobs -l`. A job's name can still hold
 * whole lines of either, so a job that is described twice is left alone. */
#include "sched/lsf/jobs.h"

#include <stdio.h>

#include "sched/lsf/site.h"
#include "util/command.h"
#include "util/text.h"
#include "util/units.h"

#define MOST_QUEUES 1000

/* All of an array's elements have the same number. */
struct row {
    int64_t number;
    const char *user, *status, *queue;
    bool doubtful;
};

struct queue {
    const char *name;
    struct lsf_rusage rusage; /* for a job that asks for none itself */
};

struct reading {
    struct listing *listing;
    bool per_job;
    ARRAY(struct row) rows;
    ARRAY(struct queue) queues;
};

char *lsf_ask(const char *const argv[], struct error *err)
{
    /* A name without a value is removed. */
    static const char *const env[] = {"LC_ALL=C", "LSB_BJOBS_FORMAT",
                                      "LSB_BJOBS_PENDREASON_LEVEL=0", NULL};
    struct command_result result;

    if (command_run(argv, env, LISTING_TIMEOUT, LISTING_OUTPUT_LIMIT, &result, err) < 0)
        return NULL;
    if (text_equal(result.errors, "No unfinished job found") && !*result.out)
        return result.out;
    /* Some versions say that they cannot reach the scheduler, and yet exit with 0. */
    if (result.status == 0 && *result.out)
        return result.out;
    free(result.out);
    error_set(err, "%s failed with status %d: %s", argv[0], result.status, result.errors);
    return NULL;
}

static int by_number(const void *left, const void *right)
{
    const struct row *a = left, *b = right;

    return (a->number > b->number) - (a->number < b->number);
}

/* Leaves one row for each number. */
static void merge_rows(struct reading *reading)
{
    size_t kept = 0;

    if (reading->rows.count > 1)
        qsort(reading->rows.at, reading->rows.count, sizeof(struct row), by_number);
    ARRAY_FOREACH(row, &reading->rows) {
        struct row *last = kept ? &reading->rows.at[kept - 1] : NULL;

        if (!last || last->number != row->number) {
            reading->rows.at[kept++] = *row;
            continue;
        }
        last->doubtful |= !text_equal(last->user, row->user);
        if (!text_equal(last->status, row->status))
            last->status = "";
    }
    reading->rows.count = kept;
}

static int read_table(struct reading *reading, char *text, struct error *err)
{
    char heading[4][8];

    if (sscanf(text, "%7s %7s %7s %7s", heading[0], heading[1], heading[2], heading[3]) != 4 ||
        !text_equal(heading[0], "JOBID") || !text_equal(heading[1], "USER") ||
        !text_equal(heading[2], "STAT") || !text_equal(heading[3], "QUEUE"))
        return error_set(err, "bjobs -w did not print its usual table");
    for (char *line, *words; (line = strsep(&text, "\n"));) {
        const char *number = strtok_r(line, " ", &words);
        struct row row = {0};

        if (number != line || integer_parse(number, 1, INT64_MAX, &row.number, NULL) < 0 ||
            !(row.user = strtok_r(NULL, " ", &words)) ||
            !(row.status = strtok_r(NULL, " ", &words)) ||
            !(row.queue = strtok_r(NULL, " ", &words)))
            continue;
        if (array_reserve(&reading->rows, 1) < 0)
            return error_memory(err);
        reading->rows.at[reading->rows.count++] = row;
    }
    merge_rows(reading);
    return reading->rows.count ? 0 : error_set(err, "bjobs -w listed no job, and did not say so");
}

/* A queue that cannot be asked about gives its jobs no GPU: its name may be a job's invention. */
static struct lsf_rusage queue_rusage(struct reading *reading, const char *name)
{
    struct queue queue = {.name = name};

    ARRAY_FOREACH(known, &reading->queues)
        if (text_equal(known->name, name))
            return known->rusage;
    if (*name == '-' || reading->queues.count >= MOST_QUEUES ||
        array_reserve(&reading->queues, 1) < 0)
        return queue.rusage;

    char *text = lsf_ask((const char *[]){"bqueues", "-l", name, NULL}, NULL);
    if (text && lsf_rusage_parse(lsf_rusage_in_bqueues(text), &queue.rusage, NULL) < 0)
        queue.rusage = (struct lsf_rusage){0};
    free(text);
    reading->queues.at[reading->queues.count++] = queue;
    return queue.rusage;
}

/* There is no place for a mark, so every hold by root looks like ours. So does a job that started
 * just as it was being held, and was suspended instead. */
static enum listed_state state_of(const char *status, const struct lsf_record *record)
{
    if (text_equal(status, "PEND"))
        return record->wants_hardware ? LISTED_WAITING : LISTED_BLOCKED;
    if (record->stopped_by_admin && text_in_list("PSUSP USUSP", status))
        return LISTED_HELD_BY_US;
    if (text_equal(status, "PSUSP"))
        return LISTED_HELD;
    return text_equal(status, "RUN") ? LISTED_RUNNING : LISTED_IN_BETWEEN;
}

static int take_record(struct reading *reading, const struct row *row, struct lsf_record *record,
                       struct error *err)
{
    char id[48];

    snprintf(id, sizeof(id), record->index > 0 ? "%lld[%lld]" : "%lld", (long long)record->number,
             (long long)record->index);
    if (!record->rusage.named && !record->native_gpus)
        record->rusage = queue_rusage(reading, row->queue);

    struct listed_job job = {
        .id = id,
        .handle = id,
        .user = row->user,
        .uid = UNKNOWN,
        .account = record->project,
        .partition = row->queue,
        .hosts = record->start ? "" : record->hosts,
        .reason = record->reason,
        .gpus = record->native_gpus
                    ? record->native_gpus
                    : lsf_rusage_gpus(&record->rusage, record->slots, reading->per_job),
        .nodes = record->slots == 1,
        .submit = record->submit,
        .start = record->start,
        .state = row->doubtful ? LISTED_IN_BETWEEN
                               : state_of(*record->status ? record->status : row->status, record),
        .indirect = row->doubtful,
        .requeued = record->requeued,
    };
    return job.gpus || job.state == LISTED_HELD_BY_US ? listing_add(reading->listing, &job, err)
                                                      : 0;
}

static int read_records(struct reading *reading, char *text, struct error *err)
{
    struct lsf_record record;
    bool understood = !*text;

    while (lsf_record_next(&text, reading->listing->time, &record)) {
        const struct row *row = bsearch(&(struct row){.number = record.number}, reading->rows.at,
                                        reading->rows.count, sizeof(struct row), by_number);

        understood |= record.submit > 0;
        /* One that is not in the table has only just come. */
        if (row && take_record(reading, row, &record, err) < 0)
            return -1;
    }
    return understood ? 0 : error_set(err, "bjobs -l describes jobs in an unknown way");
}

/* Leaves one entry for each id, so that the job is not taken to have ended. */
static void distrust_repeats(struct listing *listing)
{
    size_t kept = 0;

    ARRAY_FOREACH(job, &listing->jobs) {
        struct listed_job *last = kept ? &listing->jobs.at[kept - 1] : NULL;

        if (!last || !text_equal(last->id, job->id)) {
            listing->jobs.at[kept++] = *job;
            continue;
        }
        last->indirect = true;
        /* A hold of ours must still be lifted. */
        if (last->state != LISTED_HELD_BY_US)
            last->state = job->state == LISTED_HELD_BY_US ? job->state : LISTED_IN_BETWEEN;
    }
    listing->jobs.count = kept;
}

int lsf_list(const struct config *config, struct listing *listing, struct error *err)
{
    struct reading reading = {.listing = listing};
    char *table = NULL, *records = NULL;
    struct lsf_site site;
    int status = lsf_site_read(&site, err);

    (void)config;
    reading.per_job = site.per_job;
    lsf_site_free(&site);
    listing->time = clock_wall();
    if (status < 0 || !(table = lsf_ask((const char *[]){"bjobs", "-u", "all", "-w", NULL}, err)))
        return -1;
    if (*table && (read_table(&reading, table, err) < 0 ||
                   !(records = lsf_ask((const char *[]){"bjobs", "-u", "all", "-l", NULL}, err)) ||
                   read_records(&reading, records, err) < 0))
        status = -1;
    listing_sort(listing);
    distrust_repeats(listing);
    array_free(&reading.rows);
    array_free(&reading.queues);
    free(records);
    free(table);
    return status;
}
