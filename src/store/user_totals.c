/* What jobs have used in a window. A hub reads the sums that it keeps by user. A node has few
 * enough jobs to read those, and so has nothing to move when it learns a job's user late. */
#include "store/spans.h"
#include "store/tables.h"
#include "util/text.h"

struct reading {
    struct store *store;
    struct whose only;
    job_total_visitor *visit;
    void *arg;
};

/* `sql` ends in a WHERE clause, whose ?1 and ?2 are the two times. */
static struct query *ask(const struct reading *reading, char sql[DB_SQL_SIZE], const char *rest,
                         usec_t since, usec_t until)
{
    text_append(sql, DB_SQL_SIZE, "%s %s", reading->only.name ? " AND user_name IN (?3, ?4)" : "",
                rest);

    struct query *rows = DB_QUERY(reading->store, sql, since, until);
    db_set_text(rows, 3, reading->only.name);
    db_set_text(rows, 4, reading->only.number);
    return rows;
}

/* The row begins with user, account and outsider. */
static void give(const struct reading *reading, struct query *row, struct job_total *total)
{
    total->user = db_text(row, 0);
    total->account = db_text(row, 1);
    total->outsider = db_int(row, 2);
    if (reading->visit(total, reading->arg) < 0)
        db_fail_memory(reading->store);
}

static struct usage usage_within(struct store *store, const struct spans *spans, int64_t job)
{
    struct usage sum = {0}, usage;

    for (const struct span *span = spans->at; span < spans->at + spans->count; span++) {
        char sql[DB_SQL_SIZE] = "SELECT ";

        db_list(sql, usage_columns, "sum(@)");
        text_append(sql, sizeof(sql),
                    " FROM job_%s WHERE start_us >= ? AND start_us < ? AND job = ?", span->rows);

        struct query *row = DB_QUERY(store, sql, span->since, span->until, job);
        if (db_row(store, row)) {
            db_get(row, 0, usage_columns, &usage);
            usage_add(&sum, &usage, 1);
        }
    }
    return sum;
}

/* A job that lies wholly inside the window has its totals in its own row. */
static void read_jobs(const struct reading *reading, struct window window, const char *ends)
{
    struct spans spans = spans_of(window, HOUR, FOREVER);
    char sql[DB_SQL_SIZE] = "SELECT user_name, account, " IS_OUTSIDER_SQL
                            ", key, start_us >= ?1 AND coalesce(end_us, ?5) <= ?2,";

    db_list(sql, usage_columns, "@");
    text_append(sql, sizeof(sql), " FROM jobs INDEXED BY jobs_by_end WHERE %s AND start_us < ?2",
                ends);

    struct query *rows = ask(reading, sql, "", window.since, window.until);
    db_set_int(rows, 5, FOREVER);
    while (db_row(reading->store, rows)) {
        struct job_total total = {.jobs = 1};

        if (db_int(rows, 4))
            db_get(rows, 5, usage_columns, &total.usage);
        else
            total.usage = usage_within(reading->store, &spans, db_int(rows, 3));
        give(reading, rows, &total);
    }
}

static void read_sums(const struct reading *reading, const struct span *span)
{
    char sql[DB_SQL_SIZE] = "SELECT user_name, account, outsider, sum(ended),";

    db_list(sql, usage_columns, "sum(@)");
    text_append(sql, sizeof(sql), " FROM user_%s WHERE start_us >= ?1 AND start_us < ?2",
                span->rows);

    struct query *rows = ask(reading, sql, "GROUP BY 1, 2, 3", span->since, span->until);
    while (db_row(reading->store, rows)) {
        struct job_total total = {.jobs = db_int(rows, 3)};

        db_get(rows, 4, usage_columns, &total.usage);
        give(reading, rows, &total);
    }
}

/* The sums count a job where it ends, which leaves out those that outlast the window. */
static void count_outlasting(const struct reading *reading, struct window window, const char *ends)
{
    char sql[DB_SQL_SIZE] = "SELECT user_name, account, " IS_OUTSIDER_SQL ", count(*) FROM jobs";

    text_append(sql, sizeof(sql), " WHERE %s AND start_us < ?2 AND coalesce(part_of, 0) = 0", ends);

    struct query *rows = ask(reading, sql, "GROUP BY 3, 2, 1", window.since, window.until);
    while (db_row(reading->store, rows))
        give(reading, rows, &(struct job_total){.jobs = db_int(rows, 3)});
}

int store_each_job_total(struct store *store, struct window window, struct whose only,
                         job_total_visitor *visit, void *arg, struct error *err)
{
    struct reading reading = {store, only, visit, arg};
    struct spans spans = spans_of(window, DAY, FOREVER);

    db_begin_reading(store);
    if (store->hub) {
        for (int i = 0; i < spans.count; i++)
            read_sums(&reading, &spans.at[i]);
        count_outlasting(&reading, window, "end_us > ?2");
        count_outlasting(&reading, window, "end_us IS NULL");
    } else {
        read_jobs(&reading, window, "end_us > ?1");
        read_jobs(&reading, window, "end_us IS NULL");
    }
    return db_finish(store, err);
}

static void read_steps(const struct reading *reading, const struct span *span, usec_t step)
{
    struct store *store = reading->store;
    char sql[DB_SQL_SIZE] = "";

    text_append(sql, sizeof(sql), "SELECT t.start_us, %s,",
                store->hub ? "outsider" : IS_OUTSIDER_SQL);
    db_list(sql, usage_columns, "sum(t.@)");
    text_append(sql, sizeof(sql),
                store->hub ? " FROM user_%s t WHERE"
                           : " FROM job_%s t CROSS JOIN jobs WHERE key = job AND",
                span->rows);
    text_append(sql, sizeof(sql), " t.start_us >= ?1 AND t.start_us < ?2");

    struct query *rows = ask(reading, sql, "GROUP BY 1, 2", span->since, span->until);
    while (db_row(store, rows)) {
        struct job_total total = {.start = clock_floor(db_int(rows, 0), step),
                                  .outsider = db_int(rows, 1)};

        db_get(rows, 2, usage_columns, &total.usage);
        if (reading->visit(&total, reading->arg) < 0)
            db_fail_memory(store);
    }
}

int store_each_step_total(struct store *store, struct window window, usec_t step, struct whose only,
                          job_total_visitor *visit, void *arg, struct error *err)
{
    struct reading reading = {store, only, visit, arg};
    struct spans spans = spans_of(window, store->hub ? step : min64(step, HOUR), FOREVER);

    db_begin_reading(store);
    for (int i = 0; i < spans.count; i++)
        read_steps(&reading, &spans.at[i], step);
    return db_finish(store, err);
}
