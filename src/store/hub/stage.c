/* CROSS JOIN makes SQLite begin with the small table on its left. "WHERE 1 = 1" keeps it from
 * taking the ON of ON CONFLICT for a join's. */
#include "store/hub/stage.h"

#include <stdio.h>

#include "store/hub/sums.h"
#include "util/text.h"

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
             "CREATE TEMP TABLE relabelled (key BIGINT PRIMARY KEY) %s; "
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

#define DIFFERS(column, none) "coalesce(n." column ", " none ") <> coalesce(o." column ", " none ")"
#define RELABELLED                                                                                 \
    DIFFERS("user_name", "''")                                                                     \
    " OR " DIFFERS("account", "''") " OR " DIFFERS("scheduler", "''") " OR " DIFFERS(              \
        "partition_name", "''") " OR " DIFFERS("qos", "''")

int64_t stage_forget(struct store *store, const char *user, const struct forgetting *order,
                     void *arg)
{
    (void)arg;
    return DB_RUN(store,
                  "UPDATE new_jobs SET " FORGET_SQL "?3 WHERE user_name = ?1 AND " BEGAN_BY_SQL(
                      "new_jobs", "?2") " AND end_us IS NOT NULL",
                  "tit", user, order->before, order->pseudonym);
}
#define FIRST_KEY_OF_N "n.key - n.key % " LEDGER_KEYS_SQL
#define CLOCKS_APART                                                                               \
    "((SELECT max(wrong_by_us) FROM ledgers) - (SELECT min(wrong_by_us) FROM ledgers))"

static void merge_jobs(struct store *store)
{
    static const char *const steps[] = {
        "INSERT INTO relabelled SELECT n.key FROM new_jobs n CROSS JOIN jobs o "
        "WHERE o.key = n.key AND (" RELABELLED ")",

        /* A device's model may be learnt after jobs have used it. */
        "INSERT INTO relabelled SELECT DISTINCT g.job FROM new_devices n LEFT JOIN devices o ON "
        "o.key = n.key CROSS JOIN job_hours g WHERE coalesce(n.name, '') <> coalesce(o.name, '') "
        "AND g.job > " FIRST_KEY_OF_N " AND g.job < " FIRST_KEY_OF_N " + " LEDGER_KEYS_SQL
        " AND g.device = n.key ON CONFLICT (key) DO NOTHING",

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
    sums_note_jobs(store, -1);
    sums_unpack(store, "new_jobs", "key");
    upsert(store, COPIED_DEVICES);
    upsert(store, COPIED_JOBS);
    stage_regroup(store);
    sums_note_jobs(store, 1);
    sums_unpack(store, "kin", "key");
    sums_unpack(store, "new_job_gpus", "job");
    run(store, "DELETE FROM kin");
    run(store, "DELETE FROM relabelled");
}

void stage_merge(struct store *store)
{
    merge_jobs(store);
    /* What the hub has dropped, a node may send again. */
    run(store, "DELETE FROM new_device_hours WHERE NOT " HOUR_IS_KEPT_SQL);
    run(store, "DELETE FROM new_device_minutes WHERE NOT " MINUTE_KEPT);
    run(store, "DELETE FROM new_job_minutes WHERE NOT " MINUTE_KEPT);
    sums_add(store);
    for (enum copied_table table = 0; table < COPIED_TABLES; table++) {
        char sql[64];

        if (table != COPIED_DEVICES && table != COPIED_JOBS)
            upsert(store, table);
        snprintf(sql, sizeof(sql), "DELETE FROM new_%s", copied_table(table)->name);
        run(store, sql);
    }
}
