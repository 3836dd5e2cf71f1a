/* The queue of OpenLava or LSF. Owner and queue are taken from the table of `bjobs -w`, where they
 * come before any of the owner's text, and the rest from `bjobs -l`. A job's name can still hold
 * whole lines of either, so a job that is described twice is left alone. */
#include "sched/lsf/jobs.h"

#include <stdio.h>

#include "sched/lsf/site.h"
#include "sched/lsf/waiting.h"
#include "util/text.h"
#include "util/units.h"

#define MOST_QUEUES 1000
#define MOST_GPUS   1000000

/* All of an array's elements have the same number. */
struct row {
    int64_t number;
    const char *user, *status, *queue;
    bool doubtful;
};

struct reading {
    struct listing *listing;
    bool per_job;
    ARRAY(struct row) rows;
    ARRAY(struct lsf_queue_rules) queues;
    struct lsf_waiting waiting;
};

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
static const struct lsf_queue_rules *rules_of(struct reading *reading, const char *name)
{
    static const struct lsf_queue_rules unknown;
    struct lsf_queue_rules *queue;
    char per_core[16], per_host[16];

    ARRAY_FOREACH(known, &reading->queues)
        if (text_equal(known->name, name))
            return known;
    if (*name == '-' || reading->queues.count >= MOST_QUEUES ||
        !(queue = array_push(&reading->queues)))
        return &unknown;
    queue->name = name;

    char *text = lsf_ask((const char *[]){"bqueues", "-l", name, NULL}, NULL);
    const char *heading = text ? strstr(text, "JL/P JL/H") : NULL;

    queue->known =
        text &&
        lsf_queue_setting(text, "RES_REQ", queue->requirement, sizeof(queue->requirement)) &&
        lsf_queue_setting(text, "GPU_REQ", queue->gpu_request, sizeof(queue->gpu_request));
    queue->limits_hosts = !heading ||
                          sscanf(heading + strcspn(heading, "\n"), "%*s %*s %*s %*s %*s %15s %15s",
                                 per_core, per_host) != 2 ||
                          !text_equal(per_core, "-") || !text_equal(per_host, "-");
    free(text);
    return queue;
}

/* In rusage[], of our resource or of one of LSF's own, which count for each host. */
static int64_t gpus_reserved(const struct reading *reading, const char *requirement, int64_t slots)
{
    const char *names[] = {reading->waiting.resource, "ngpus_physical", "ngpus_shared",
                           "ngpus_excl_p", "ngpus_excl_t"};
    struct lsf_rusage rusage;

    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (lsf_rusage_parse(requirement, names[i], &rusage, NULL) == 0 && rusage.named)
            return lsf_rusage_gpus(&rusage, slots, i > 0 || reading->per_job);
    return UNKNOWN;
}

/* In the text of bsub -gpu or of GPU_REQ. */
static int64_t gpus_requested(const char *request, int64_t slots)
{
    const char *count = lsf_find(request, "num=");

    if (!count)
        return UNKNOWN;
    return min64(max64(strtoll(count, NULL, 10), 0), MOST_GPUS) *
           (text_after(count + strspn(count, DIGITS), "/task") ? slots : 1);
}

/* The job's own word comes before its queue's. */
static int64_t gpus_of(const struct reading *reading, const struct lsf_record *record,
                       const struct lsf_queue_rules *queue)
{
    const int64_t counts[] = {
        gpus_requested(record->gpu_request, record->slots),
        gpus_reserved(reading, record->requirement, record->slots),
        gpus_requested(queue->gpu_request, record->slots),
        gpus_reserved(reading, queue->requirement, record->slots),
    };

    for (size_t i = 0; i < COUNT_OF(counts); i++)
        if (counts[i] != UNKNOWN)
            return counts[i];
    return *record->gpu_request || *queue->gpu_request;
}

static bool names_a_kind(const char *request)
{
    return strstr(request, "gmodel=") || strstr(request, "gmem=") || strstr(request, "gtile=") ||
           strstr(request, "link=yes") || strstr(request, "mig=");
}

/* The hosts on which a pending job lacks only its GPUs, as lsf_waiting_hosts() gives them. */
static const char *hosts_awaited(struct reading *reading, struct lsf_record *record,
                                 const struct lsf_queue_rules *queue, int64_t gpus)
{
    /* OpenLava starts no job until its queue's amount is free, though the job asks for less. */
    if (gpus == 0 || gpus_reserved(reading, queue->requirement, record->slots) > gpus ||
        names_a_kind(record->gpu_request) || names_a_kind(queue->gpu_request))
        return "";
    return lsf_waiting_hosts(&reading->waiting, record, queue, gpus);
}

/* OpenLava does not say who has suspended a job, and has no place for a mark. So every hold looks
 * like ours, and the journal decides. */
static enum listed_state state_of(const char *status)
{
    if (text_equal(status, "PEND"))
        return LISTED_BLOCKED;
    if (text_equal(status, "PSUSP"))
        return LISTED_HELD_BY_US;
    return text_equal(status, "RUN") ? LISTED_RUNNING : LISTED_IN_BETWEEN;
}

static int take_record(struct reading *reading, const struct row *row, struct lsf_record *record,
                       struct error *err)
{
    const struct lsf_queue_rules *queue = rules_of(reading, row->queue);
    const char *status = row->doubtful ? "" : *record->status ? record->status : row->status;
    char id[48];

    snprintf(id, sizeof(id), record->index > 0 ? "%lld[%lld]" : "%lld", (long long)record->number,
             (long long)record->index);

    struct listed_job job = {
        .id = id,
        .handle = id,
        .user = row->user,
        .uid = UNKNOWN,
        .account = record->project,
        .partition = row->queue,
        .hosts = record->start && record->slots > 1 ? "" : record->hosts,
        .reason = record->reason,
        .gpus = gpus_of(reading, record, queue),
        .nodes = record->slots == 1,
        .submit = record->submit,
        .start = record->start,
        .state = state_of(status),
        /* It may have started just as it was being held, and been suspended instead. */
        .marked = text_equal(status, "USUSP"),
        .indirect = row->doubtful,
        .requeued = record->requeued,
    };
    const char *hosts =
        job.state == LISTED_BLOCKED ? hosts_awaited(reading, record, queue, job.gpus) : "";

    if (!hosts)
        return error_memory(err);
    if (*hosts) {
        job.state = LISTED_WAITING;
        job.hosts = hosts;
        job.nodes = 1;
    }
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
    struct reading reading = {.listing = listing, .waiting.resource = config->lsf.resource};
    /* With -p, the reasons name their hosts. */
    static const char *const describe[] = {"bjobs", "-u", "all", "-l", "-r", "-p", "-s", NULL};
    char *table = NULL, *records = NULL;
    struct lsf_site site;
    int status = lsf_site_read(&site, config->lsf.resource, err);

    reading.per_job = site.per_job;
    lsf_site_free(&site);
    listing->time = clock_wall();
    if (status < 0 || !(table = lsf_ask((const char *[]){"bjobs", "-u", "all", "-w", NULL}, err)))
        return -1;
    if (*table && (read_table(&reading, table, err) < 0 || !(records = lsf_ask(describe, err)) ||
                   read_records(&reading, records, err) < 0))
        status = -1;
    listing_sort(listing);
    distrust_repeats(listing);
    if (status == 0 && lsf_waiting_name_all(&reading.waiting, listing) < 0)
        status = error_memory(err);
    array_free(&reading.rows);
    array_free(&reading.queues);
    lsf_waiting_free(&reading.waiting);
    free(records);
    free(table);
    return status;
}
