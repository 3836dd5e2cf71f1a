#include "store/rollup/jobs.h"

#include "util/text.h"

enum {
    AT_OUTSIDER = ROLLUP_JOB_KEYS,
    AT_KEY,
    AT_START,
    AT_END,
    AT_BOOKED,
    AT_SUBMIT,
    AT_PART_OF,
    AT_FINDING_KINDS,
    AT_FINDINGS,
    AT_DEVICE,
    AT_USAGE,
};

/* A job has a row for each of its GPUs, and is whole only when the next job's first has come. */
struct gathering {
    char texts[ROLLUP_JOB_KEYS][JOB_TEXT_SIZE];
    struct rollup_label label;
    bool new_label;
    struct rollup_job job;
};

static void begin_job(struct gathering *it, struct query *row)
{
    struct rollup_job *job = &it->job;
    usec_t submit = db_int(row, AT_SUBMIT);
    bool outsider = db_int(row, AT_OUTSIDER);

    it->new_label = !job->key || outsider != it->label.outsider;
    it->label.outsider = outsider;
    for (int i = 0; i < ROLLUP_JOB_KEYS; i++) {
        const char *text = db_text_or_empty(row, i);

        it->label.of[i] = it->texts[i];
        if (strcmp(it->texts[i], text) == 0)
            continue;
        it->new_label = true;
        TEXT_COPY(it->texts[i], text);
    }
    job->key = db_int(row, AT_KEY);
    job->start = db_int(row, AT_START);
    job->end = db_is_null(row, AT_END) ? FOREVER : db_int(row, AT_END);
    job->booked = db_int(row, AT_BOOKED);
    job->wait = submit ? max64(job->start - submit, 0) : UNKNOWN;
    job->leads = db_int(row, AT_PART_OF) == 0;
    job->finding_kinds = db_int(row, AT_FINDING_KINDS);
    memset(job->finding_costs, 0, sizeof(job->finding_costs));
    findings_add_costs(db_text(row, AT_FINDINGS), job->finding_costs);
    job->gpus.count = 0;
}

static const struct column *amounts(const struct job_reading *reading)
{
    return reading->with_usage ? usage_columns : held_time_columns;
}

/* The rows of job_gpus are long. A job of one GPU needs only their index, since its totals are that
 * GPU's. On a hub, the two may come in different pulls. */
static bool takes_totals(const struct job_reading *reading)
{
    return !reading->by_gpu || (!reading->with_usage && !reading->store->hub);
}

static void read_each_gpu(struct store *store, struct rollup_job *job)
{
    struct query *rows = DB_QUERY(
        store, "SELECT allocated_us, billed_us FROM job_gpus WHERE job = ? ORDER BY device",
        job->key);

    ARRAY_FOREACH(gpu, &job->gpus)
        if (db_row(store, rows))
            db_get(rows, 0, held_time_columns, &gpu->usage);
}

static void end_job(const struct job_reading *reading, struct gathering *it)
{
    if (it->job.gpus.count > 1 && takes_totals(reading))
        read_each_gpu(reading->store, &it->job);
    if (it->job.gpus.count > 0)
        reading->visit(it->new_label ? &it->label : NULL, &it->job, reading->arg);
}

/* The part that stands for a running job has come as far as any of its parts. */
#define BOOKED_ON_HUB_SQL                                                                          \
    "(SELECT max(coalesce(p.end_us, booked_us)) FROM jobs p CROSS JOIN ledgers l WHERE "           \
    "(p.key = jobs.key OR p.part_of = jobs.key) AND l.key = p.key / " LEDGER_KEYS_SQL ")"

static struct query *ask(const struct job_reading *reading, const char *ends, const char *booked,
                         usec_t since, usec_t until)
{
    bool remote = reading->store->engine->remote;
    char sql[DB_SQL_SIZE] = "";

    text_append(sql, sizeof(sql),
                "SELECT %s, " IS_OUTSIDER_SQL ", key, start_us, end_us, %s, submit_us, part_of, "
                "coalesce(finding_kinds, -1), findings, %s,",
                reading->with_labels ? "user_name, account, partition_name, qos"
                                     : "NULL, NULL, NULL, NULL",
                booked, reading->by_gpu ? "device" : "0");
    db_list(sql, amounts(reading), takes_totals(reading) ? "jobs.@" : "g.@");
    text_append(sql, sizeof(sql), " FROM jobs %s %s WHERE %s AND start_us < ?3 %s",
                remote ? "" : "INDEXED BY jobs_by_end",
                reading->by_gpu ? "LEFT JOIN job_gpus g ON job = key" : "", ends,
                reading->only.name ? "AND user_name IN (?4, ?5)" : "");
    /* SQLite's own order is the same, within a job. */
    if (reading->in_order || remote)
        text_append(sql, sizeof(sql), " ORDER BY %s key, %d",
                    reading->in_order ? "1, 2, 3, 4, 5," : "", AT_DEVICE + 1);

    struct query *rows = DB_QUERY(reading->store, sql, since, until, reading->begun_before);
    db_set_text(rows, 4, reading->only.name);
    db_set_text(rows, 5, reading->only.number);
    return rows;
}

static void read_rows(const struct job_reading *reading, struct query *rows)
{
    struct gathering it = {.new_label = true};

    while (db_row(reading->store, rows)) {
        if (db_int(rows, AT_KEY) != it.job.key) {
            end_job(reading, &it);
            begin_job(&it, rows);
        }

        struct rollup_job_gpu *gpu = array_push(&it.job.gpus);
        if (!gpu) {
            db_fail_memory(reading->store);
            break;
        }
        gpu->device = db_int(rows, AT_DEVICE);
        db_get(rows, AT_USAGE, amounts(reading), &gpu->usage);
    }
    end_job(reading, &it);
    array_free(&it.job.gpus);
}

void jobs_read_ended(const struct job_reading *reading, usec_t since, usec_t until)
{
    read_rows(reading, ask(reading, "end_us >= ?1 AND end_us < ?2", "0", since, until));
}

void jobs_read_running(const struct job_reading *reading)
{
    const char *booked = reading->store->hub ? BOOKED_ON_HUB_SQL : "(SELECT booked_us FROM ledger)";

    read_rows(reading, ask(reading, "end_us IS NULL", booked, 0, 0));
}
