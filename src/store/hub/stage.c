/* CROSS JOIN makes SQLite begin with the small table on its left. "WHERE 1 = 1" keeps it from
 * taking the ON of ON CONFLICT for a join's. */
#include "store/hub/stage.h"

#include <stdio.h>

#include "store/spans.h"
#include "util/text.h"

#define LABEL_OF_J  "coalesce(j.user_name, ''), coalesce(j.account, ''), " IS_OUTSIDER_SQL
#define USER_KEY    "start_us,user_name,account,outsider"
#define HOUR_KEPT   "(start_us >= (SELECT coalesce(hours_since_us, 0) FROM ledger))"
#define MINUTE_KEPT MINUTE_IS_KEPT_SQL("start_us")

static void run(struct store *store, const char *sql)
{
    db_run(store, db_prepare(store, sql));
}

/* Nothing vacuums PostgreSQL's temporary tables, so deleting their rows would not shrink them. */
void stage_create(struct store *store)
{
    const char *emptied = store->engine->remote ? "ON COMMIT DELETE ROWS" : "";
    char sql[DB_SQL_SIZE];

    for (enum copied_table i = 0; i < COPIED_TABLES; i++) {
        const struct copied *table = copied_table(i);

        snprintf(sql, sizeof(sql),
                 "CREATE TEMP TABLE new_%s %s AS SELECT * FROM %s WHERE 1 = 0; "
                 "CREATE UNIQUE INDEX one_of_%s ON new_%s (%s)",
                 table->name, emptied, table->name, table->name, table->name, table->primary);
        db_script(store, sql);
    }
    snprintf(sql, sizeof(sql),
             "CREATE TEMP TABLE more_minutes %s AS SELECT * FROM user_hours WHERE 1 = 0; "
             "CREATE TEMP TABLE more_hours %s AS SELECT * FROM user_hours WHERE 1 = 0; "
             "CREATE TEMP TABLE kin (key BIGINT PRIMARY KEY) %s; "
             "CREATE TEMP TABLE relabelled (key BIGINT) %s; "
             "CREATE TEMP TABLE sixty (minute_us BIGINT)",
             emptied, emptied, emptied, emptied);
    db_script(store, sql);

    struct query *loader = db_loader(store, "sixty", "minute_us");
    for (usec_t minute = 0; minute < HOUR; minute += MINUTE) {
        db_set_int(loader, 1, minute);
        db_run(store, loader);
    }
    if (store->engine->remote)
        db_script(store, "ANALYZE sixty");
}

struct query *stage_loader(struct store *store, enum copied_table which)
{
    const struct copied *table = copied_table(which);
    char name[40], columns[DB_SQL_SIZE] = "";

    snprintf(name, sizeof(name), "new_%s", table->name);
    db_list(columns, table->columns, "@");
    return db_loader(store, name, columns);
}

static void upsert(struct store *store, enum copied_table which)
{
    const struct copied *table = copied_table(which);
    struct column rest[COPIED_MOST_COLUMNS] = {{0}}, *next = rest;
    char sql[DB_SQL_SIZE] = "";

    for (const struct column *column = table->columns; column->name; column++)
        if (!text_in_list(table->primary, column->name))
            *next++ = *column;
    text_append(sql, sizeof(sql),
                "INSERT INTO %s SELECT * FROM new_%s WHERE 1 = 1 ON CONFLICT (%s) DO UPDATE SET ",
                table->name, table->name, table->primary);
    db_list(sql, rest, "@=excluded.@");
    run(store, sql);
}

/* Begins a statement that notes amounts to add to the users' sums. */
static void begin_noting(char sql[DB_SQL_SIZE], const char *rows, const char *start,
                         const char *ended, const char *amount)
{
    snprintf(sql, DB_SQL_SIZE, "INSERT INTO more_%s (" USER_KEY ",ended,", rows);
    db_list(sql, usage_columns, "@");
    text_append(sql, DB_SQL_SIZE, ") SELECT %s, " LABEL_OF_J ", %s,", start, ended);
    db_list(sql, usage_columns, amount);
}

/* Puts the jobs whose user, times or company may change into the users' sums, or with a sign of -1
 * takes them out. A job is counted where its last microsecond is. */
static void note_jobs(struct store *store, int64_t sign)
{
    static const char *const rows[] = {"minutes", "hours"};
    char sql[DB_SQL_SIZE];

    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        begin_noting(sql, rows[i], "j.end_us - 1", "?1", "0");
        text_append(sql, sizeof(sql),
                    " FROM kin CROSS JOIN jobs j WHERE j.key = kin.key AND j.end_us + 0 > 0 AND "
                    "coalesce(j.part_of, 0) = 0");
        db_run(store, DB_QUERY(store, sql, sign));
    }
    if (db_integer(store, db_prepare(store, "SELECT count(*) FROM relabelled"), 0) == 0)
        return;
    begin_noting(sql, "hours", "h.start_us", "0", "?1 * h.@");
    text_append(sql, sizeof(sql),
                " FROM relabelled r CROSS JOIN jobs j CROSS JOIN job_hours h "
                "WHERE j.key = r.key AND h.job = r.key");
    db_run(store, DB_QUERY(store, sql, sign));
    begin_noting(sql, "minutes", "m.start_us", "0", "?1 * m.@");
    text_append(sql, sizeof(sql),
                " FROM relabelled r CROSS JOIN jobs j CROSS JOIN job_hours h %s AND j.key = r.key "
                "AND h.job = r.key",
                MINUTES_OF_HOURS_SQL);
    db_run(store, DB_QUERY(store, sql, sign));
}

#define DIFFERS(column, none) "coalesce(n." column ", " none ") <> coalesce(o." column ", " none ")"
#define RELABELLED                                                                                 \
    DIFFERS("user_name", "''") " OR " DIFFERS("account", "''") " OR " DIFFERS("scheduler", "''")

int64_t stage_forget(struct store *store, const char *user, const struct forgetting *order,
                     void *arg)
{
    (void)arg;
    return DB_RUN(store,
                  "UPDATE new_jobs SET " FORGET_SQL "?3 WHERE user_name = ?1 AND " BEGAN_BY_SQL(
                      "new_jobs", "?2") " AND end_us IS NOT NULL",
                  "tit", user, order->before, order->pseudonym);
}
#define CLOCKS_APART                                                                               \
    "((SELECT max(wrong_by_us) FROM ledgers) - (SELECT min(wrong_by_us) FROM ledgers))"

static void merge_jobs(struct store *store)
{
    static const char *const steps[] = {
        "INSERT INTO relabelled SELECT n.key FROM new_jobs n CROSS JOIN jobs o "
        "WHERE o.key = n.key AND (" RELABELLED ")",

        /* Kin are those that have changed, what they now overlap, and all parts of either. */
        "INSERT INTO kin SELECT n.key FROM new_jobs n LEFT JOIN jobs o ON o.key = n.key "
        "WHERE " RELABELLED " OR " DIFFERS("scope", "''") " OR " DIFFERS("id", "''") " OR " DIFFERS(
            "start_us", "0") " OR " DIFFERS("end_us",
                                            "-1") " OR " DIFFERS("nodes", "0") " OR " DIFFERS("uid",
                                                                                              "-1"),

        "INSERT INTO kin SELECT DISTINCT o.key FROM new_jobs n CROSS JOIN kin CROSS JOIN jobs o "
        "WHERE n.key = kin.key AND n.scheduler NOT IN ('" SCHEDULER_RUN "', '" SCHEDULER_RESERVE
        "', '" SCHEDULER_OUTSIDER "') AND o.id = n.id AND o.scheduler = n.scheduler AND "
        "coalesce(n.scope, '') = coalesce(o.scope, '') AND "
        "coalesce(n.end_us + " CLOCKS_APART " > o.start_us, 1 = 1) AND "
        "coalesce(o.end_us + " CLOCKS_APART " > n.start_us, 1 = 1) ON CONFLICT (key) DO NOTHING",

        "INSERT INTO kin SELECT DISTINCT part_of FROM kin CROSS JOIN jobs WHERE jobs.key = kin.key "
        "AND coalesce(part_of, 0) > 0 ON CONFLICT (key) DO NOTHING",

        "INSERT INTO kin SELECT jobs.key FROM kin CROSS JOIN jobs WHERE part_of = kin.key "
        "ON CONFLICT (key) DO NOTHING",
    };

    if (store->orders.list.count > 0)
        orders_apply(&store->orders, store,
                     DB_QUERY(store, "SELECT DISTINCT user_name FROM new_jobs WHERE start_us <= ?",
                              store->orders.latest),
                     stage_forget, NULL);
    for (size_t i = 0; i < COUNT_OF(steps); i++)
        run(store, steps[i]);
    if (DB_RUN(store,
               "SELECT count(*) FROM relabelled r CROSS JOIN new_jobs n WHERE n.key = r.key AND "
               "user_name LIKE '" PSEUDONYM_PREFIX "%'",
               ""))
        store->owes_scrub = true;
    note_jobs(store, -1);
    upsert(store, COPIED_JOBS);
    stage_regroup(store);
    note_jobs(store, 1);
    run(store, "DELETE FROM kin");
    run(store, "DELETE FROM relabelled");
}

static void note_usage(struct store *store, const char *rows)
{
    char sql[DB_SQL_SIZE];

    begin_noting(sql, rows, "n.start_us", "0", "n.@ - coalesce(o.@, 0)");
    text_append(
        sql, sizeof(sql),
        " FROM new_job_%s n LEFT JOIN job_%s o ON o.start_us = n.start_us AND o.job = n.job "
        "AND o.device = n.device CROSS JOIN jobs j WHERE j.key = n.job",
        rows, rows);
    run(store, sql);
}

static void add_to_users(struct store *store, const char *rows, usec_t step, const char *noted,
                         const char *kept)
{
    char sql[DB_SQL_SIZE];

    snprintf(sql, sizeof(sql), "INSERT INTO user_%s AS t (" USER_KEY ",ended,", rows);
    db_list(sql, usage_columns, "@");
    text_append(sql, sizeof(sql),
                ") SELECT start_us - start_us %% ?1, user_name, account, outsider, sum(ended),");
    db_list(sql, usage_columns, "sum(@)");
    text_append(sql, sizeof(sql),
                " FROM more_%s WHERE %s GROUP BY 1, 2, 3, 4 ON CONFLICT (" USER_KEY
                ") DO UPDATE SET ended = t.ended + excluded.ended,",
                noted, kept);
    db_list(sql, usage_columns, "@ = t.@ + excluded.@");
    db_run(store, DB_QUERY(store, sql, step));

    /* Taking a job out can leave a sum of nothing, which would keep its user's name. */
    snprintf(sql, sizeof(sql),
             "DELETE FROM user_%s WHERE (" USER_KEY ") IN (SELECT start_us - start_us %% ?1, "
             "user_name, account, outsider FROM more_%s WHERE ended <= 0 AND allocated_us <= 0 AND "
             "covered_us <= 0) AND ended = 0",
             rows, noted);
    for (const struct column *column = usage_columns; column->name; column++)
        text_append(sql, sizeof(sql), " AND %s = 0", column->name);
    db_run(store, DB_QUERY(store, sql, step));
}

static void add_to_devices(struct store *store, const char *rows, usec_t step)
{
    char sql[DB_SQL_SIZE];

    snprintf(sql, sizeof(sql), "INSERT INTO device_%s AS t (start_us,device,", rows);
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

void stage_merge(struct store *store)
{
    merge_jobs(store);
    /* What the hub has dropped, a node may send again. */
    run(store, "DELETE FROM new_device_hours WHERE NOT " HOUR_KEPT);
    run(store, "DELETE FROM new_device_minutes WHERE NOT " MINUTE_KEPT);
    run(store, "DELETE FROM new_job_minutes WHERE NOT " MINUTE_KEPT);
    note_usage(store, "minutes");
    note_usage(store, "hours");
    add_to_users(store, "minutes", MINUTE, "minutes", MINUTE_KEPT);
    add_to_users(store, "hours", HOUR, "hours", HOUR_KEPT);
    add_to_users(store, "days", DAY, "hours", HOUR_KEPT);
    add_to_devices(store, "days", DAY);
    add_to_devices(store, "weeks", WEEK);
    for (enum copied_table table = 0; table < COPIED_TABLES; table++) {
        char sql[64];

        if (table != COPIED_JOBS)
            upsert(store, table);
        snprintf(sql, sizeof(sql), "DELETE FROM new_%s", copied_table(table)->name);
        run(store, sql);
    }
    run(store, "DELETE FROM more_minutes");
    run(store, "DELETE FROM more_hours");
}
