#include "store/hub/sums.h"

#include <stdio.h>

#include "store/hub/stage.h"
#include "store/tiling.h"
#include "util/text.h"

#define USER_KEY_SQL "user_name," ACCOUNT_KEY_SQL
#define NAMES_OF_J   "coalesce(j.user_name, ''), coalesce(j.account, '')"

#define JOBS_AT_ONCE 500

/* Begins a statement that notes amounts for the job `j`: those of its `row`, or without one only
 * its end. Ends are not told apart by partition, QOS or model, which saves rows. */
static void begin_noting(char sql[DB_SQL_SIZE], const char *rows, const char *row,
                         const char *amount)
{
    snprintf(sql, DB_SQL_SIZE, "INSERT INTO more_%s (start_us," USER_KEY_SQL ",ended,", rows);
    db_list(sql, usage_columns, "@");
    if (row)
        text_append(sql, DB_SQL_SIZE,
                    ") SELECT %s.start_us, " NAMES_OF_J
                    ", coalesce(j.partition_name, ''), coalesce(j.qos, ''), "
                    "coalesce((SELECT name FROM devices WHERE key = %s.device), ''), %s, 0,",
                    row, row, IS_OUTSIDER_SQL);
    else
        text_append(sql, DB_SQL_SIZE, ") SELECT j.end_us - 1, " NAMES_OF_J ", '', '', '', %s, ?1,",
                    IS_OUTSIDER_SQL);
    db_list(sql, usage_columns, amount);
}

/* A job is counted where its last microsecond is. */
void sums_note_jobs(struct store *store, int64_t sign)
{
    static const char *const rows[] = {"minutes", "hours"};
    char sql[DB_SQL_SIZE];

    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        begin_noting(sql, rows[i], NULL, "0");
        text_append(sql, sizeof(sql),
                    " FROM kin CROSS JOIN jobs j WHERE j.key = kin.key AND j.end_us + 0 > 0 AND "
                    "coalesce(j.part_of, 0) = 0");
        db_run(store, DB_QUERY(store, sql, sign));
    }
    if (db_integer(store, db_prepare(store, "SELECT count(*) FROM relabelled"), 0) == 0)
        return;
    begin_noting(sql, "hours", "h", "?1 * h.@");
    text_append(sql, sizeof(sql),
                " FROM relabelled r CROSS JOIN jobs j CROSS JOIN job_hours h "
                "WHERE j.key = r.key AND h.job = r.key");
    db_run(store, DB_QUERY(store, sql, sign));
    begin_noting(sql, "minutes", "m", "?1 * m.@");
    text_append(sql, sizeof(sql),
                " FROM relabelled r CROSS JOIN jobs j CROSS JOIN job_hours h %s AND j.key = r.key "
                "AND h.job = r.key",
                MINUTES_OF_HOURS_SQL);
    db_run(store, DB_QUERY(store, sql, sign));
}

static void note_usage(struct store *store, const char *rows)
{
    char sql[DB_SQL_SIZE];

    begin_noting(sql, rows, "n", "n.@ - coalesce(o.@, 0)");
    text_append(
        sql, sizeof(sql),
        " FROM new_job_%s n LEFT JOIN job_%s o ON o.start_us = n.start_us AND o.job = n.job "
        "AND o.device = n.device CROSS JOIN jobs j WHERE j.key = n.job",
        rows, rows);
    db_run(store, db_prepare(store, sql));
}

static void add_noted(struct store *store, const char *family, const char *key, usec_t step)
{
    const char *noted = step == MINUTE ? "minutes" : "hours";
    char sql[DB_SQL_SIZE];

    snprintf(sql, sizeof(sql), "INSERT INTO %s_%s AS t (start_us,%s,ended,", family,
             tiling_rows(step), key);
    db_list(sql, usage_columns, "@");
    text_append(sql, sizeof(sql), ") SELECT start_us - start_us %% ?1, %s, sum(ended),", key);
    db_list(sql, usage_columns, "sum(@)");
    text_append(sql, sizeof(sql),
                " FROM more_%s WHERE %s GROUP BY 1, %s ON CONFLICT (start_us,%s) "
                "DO UPDATE SET ended = t.ended + excluded.ended,",
                noted, step == MINUTE ? MINUTE_IS_KEPT_SQL("start_us") : HOUR_IS_KEPT_SQL, key,
                key);
    db_list(sql, usage_columns, "@ = t.@ + excluded.@");
    db_run(store, DB_QUERY(store, sql, step));

    /* Taking a job out can leave a sum of nothing, which would keep its user's name. */
    snprintf(sql, sizeof(sql),
             "DELETE FROM %s_%s WHERE (start_us,%s) IN (SELECT start_us - start_us %% ?1, %s FROM "
             "more_%s WHERE ended <= 0 AND allocated_us <= 0 AND covered_us <= 0) AND ended = 0",
             family, tiling_rows(step), key, key, noted);
    for (const struct column *column = usage_columns; column->name; column++)
        text_append(sql, sizeof(sql), " AND %s = 0", column->name);
    db_run(store, DB_QUERY(store, sql, step));
}

static void add_to_devices(struct store *store, usec_t step)
{
    char sql[DB_SQL_SIZE];

    snprintf(sql, sizeof(sql), "INSERT INTO device_%s AS t (start_us,device,", tiling_rows(step));
    db_list(sql, device_time_columns, "@");
    text_append(sql, sizeof(sql), ") SELECT n.start_us - n.start_us %% ?1, n.device,");
    db_list(sql, device_time_columns, "sum(n.@ - coalesce(o.@, 0))");
    text_append(sql, sizeof(sql),
                " FROM new_device_hours n LEFT JOIN device_hours o ON o.start_us = n.start_us AND "
                "o.device = n.device WHERE 1 = 1 GROUP BY 1, 2 "
                "ON CONFLICT (start_us, device) DO UPDATE SET ");
    db_list(sql, device_time_columns, "@ = t.@ + excluded.@");
    db_run(store, DB_QUERY(store, sql, step));
}

void sums_add(struct store *store)
{
    static const usec_t steps[] = {MINUTE, HOUR, DAY};

    note_usage(store, "minutes");
    note_usage(store, "hours");
    for (size_t i = 0; i < COUNT_OF(steps); i++) {
        add_noted(store, "user", USER_KEY_SQL, steps[i]);
        add_noted(store, "account", ACCOUNT_KEY_SQL, steps[i]);
    }
    add_to_devices(store, DAY);
    add_to_devices(store, WEEK);
    db_run(store, db_prepare(store, "DELETE FROM more_minutes"));
    db_run(store, db_prepare(store, "DELETE FROM more_hours"));
}

void sums_unpack(struct store *store, const char *table, const char *column)
{
    char sql[DB_SQL_SIZE];

    snprintf(sql, sizeof(sql),
             "INSERT INTO ended_days AS t (start_us) SELECT DISTINCT j.end_us - j.end_us %% ?1 "
             "FROM %s n CROSS JOIN jobs j WHERE j.key = n.%s AND j.end_us + 0 > 0 ON CONFLICT "
             "(start_us) DO UPDATE SET jobs = NULL, usages = NULL WHERE t.jobs IS NOT NULL",
             table, column);
    db_run(store, DB_QUERY(store, sql, DAY));
}

/* A few jobs in each transaction, so that it needs little memory, and goes on after a kill. */
void sums_make_missing(struct store *store)
{
    for (usec_t from; (from = db_integer(store, db_prepare(store, "SELECT unsummed_us FROM ledger"),
                                         FOREVER)) != FOREVER;) {
        db_begin_writing(store);

        usec_t last = db_integer(store,
                                 DB_QUERY(store,
                                          "SELECT start_us FROM jobs WHERE start_us >= ? "
                                          "ORDER BY start_us LIMIT 1 OFFSET ?",
                                          from, JOBS_AT_ONCE),
                                 FOREVER - 1);
        DB_RUN(store, "INSERT INTO kin SELECT key FROM jobs WHERE start_us >= ? AND start_us <= ?",
               "ii", from, last);
        DB_RUN(store, "INSERT INTO relabelled SELECT key FROM kin", "");
        sums_note_jobs(store, 1);
        sums_add(store);
        sums_unpack(store, "kin", "key");
        DB_RUN(store, "DELETE FROM kin", "");
        DB_RUN(store, "DELETE FROM relabelled", "");
        DB_RUN(store, "UPDATE ledger SET unsummed_us = nullif(?, ?)", "ii", last + 1, FOREVER);
        /* A failure sticks, for the caller to report. */
        store->failed = db_finish(store, NULL) < 0;
    }
}
