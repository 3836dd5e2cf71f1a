#include "store/stretches.h"

#include <stdio.h>

#include "store/rows.h"
#include "util/text.h"

void stretches_load(struct store *store, struct ledger *ledger)
{
    char sql[DB_SQL_SIZE];
    struct query *rows = db_prepare(
        store, tables_select(sql, stretch_columns,
                             "FROM starts WHERE key >= coalesce((SELECT key FROM starts WHERE "
                             "recent = 0 ORDER BY key DESC LIMIT 1), 0) ORDER BY key"));

    while (db_row(store, rows)) {
        struct stretch *stretch = array_push(&ledger->stretches);

        ledger->broken |= !stretch;
        if (stretch)
            db_get(rows, 0, stretch_columns, stretch);
    }
}

usec_t stretch_clear_from(const struct stretch *stretch)
{
    usec_t began = stretch_began_wall(stretch);

    return clock_floor(max64(began, min64(stretch->before, began + DAY)), HOUR) + HOUR;
}

/* As move() in core/dating.c does for the jobs in memory. */
static void move_jobs(struct store *store, const struct ledger *ledger,
                      const struct stretch *stretch, int64_t change)
{
    static const char *const steps[] = {
        "UPDATE jobs SET start_us = start_us + ?3, change = ?4 "
        "WHERE start_book_us >= ?1 AND start_book_us < ?2",
        "UPDATE jobs SET end_us = CASE WHEN start_book_us >= ?1 THEN end_us + ?3 ELSE "
        "end_book_us + ?5 END, change = ?4 WHERE end_book_us >= ?1 AND end_book_us < ?2",
    };
    bool last = stretch == stretch_present(ledger);

    for (size_t i = 0; i < COUNT_OF(steps); i++)
        db_run(store,
               DB_QUERY(store, steps[i], stretch->cause == STRETCH_BIRTH ? -FOREVER : stretch->from,
                        last ? FOREVER : stretch[1].from, stretch->unmoved, change,
                        last ? ledger->skew : stretch->skew));
}

/* An incident's time is part of its key, so the old row stays to tell a hub that it has moved. */
static void move_incidents(struct store *store, const struct stretch *stretch, int64_t change)
{
    static const char *const steps[] = {
        "UPDATE incidents SET moved = 1, change = ?3 WHERE stretch = ?1 AND moved = 0",
        "REPLACE INTO incidents (job, at_us, device, kind, number, change, stretch, moved) "
        "SELECT job, at_us + ?2, device, kind, number, ?3, ?1, 0 FROM incidents "
        "WHERE stretch = ?1 AND change = ?3",
    };

    for (size_t i = 0; i < COUNT_OF(steps); i++)
        db_run(store, DB_QUERY(store, steps[i], stretch->key, stretch->unmoved, change));
}

void stretches_begin_commit(struct store *store, const struct ledger *ledger, usec_t wall,
                            int64_t change)
{
    bool moved = false;

    ARRAY_FOREACH(stretch, &ledger->stretches) {
        if (stretch->dirty)
            db_run(store, DB_QUERY(store,
                                   "INSERT OR IGNORE INTO starts (key, start_us, change, last_job) "
                                   "SELECT ?, ?, change, coalesce(last_job, 0) FROM ledger",
                                   stretch->key, stretch->id));
        if (!stretch->unmoved)
            continue;
        moved = true;
        rows_move(store, stretch, change);
        move_jobs(store, ledger, stretch, change);
        move_incidents(store, stretch, change);
        if (stretch->cause == STRETCH_BIRTH)
            db_run(store,
                   DB_QUERY(store, "UPDATE ledger SET born_us = born_us + ?", stretch->unmoved));
    }
    if (!moved)
        return;
    db_run(store,
           DB_QUERY(store,
                    "UPDATE jobs SET end_us = start_us WHERE change = ? AND end_us < start_us",
                    change));
    /* Rows may have been dropped by a clock that was ahead, but those to come are kept. */
    db_run(store, DB_QUERY(store,
                           "UPDATE ledger SET minutes_since_us = min(minutes_since_us, ?1 + ?2), "
                           "hours_since_us = min(hours_since_us, ?1)",
                           clock_floor(wall, HOUR), HOUR));
    /* A hub may have dropped such a job as old, and must be sent all of it again. */
    db_run(store, DB_QUERY(store,
                           "UPDATE job_gpus SET change = ?1 "
                           "WHERE job IN (SELECT key FROM jobs WHERE change = ?1)",
                           change));
}

/* Its first rows stay, since other stretches have a share in those hours. */
static void drop_recent(struct store *store, const struct stretch *stretch, int64_t change)
{
    for (int of_job = 0; of_job <= 1; of_job++) {
        char sql[DB_SQL_SIZE];

        snprintf(sql, sizeof(sql),
                 "DELETE FROM recent_%s_minutes WHERE portion / %d = ?1 AND (start_us < ?2 OR "
                 "start_us >= ?3) OR portion / %d < ?1 AND start_us < (SELECT hours_since_us FROM "
                 "ledger)",
                 of_job ? "job" : "device", PORTIONS, PORTIONS);
        db_run(store, DB_QUERY(store, sql, stretch->key,
                               clock_floor(stretch_began_wall(stretch), HOUR) - HOUR,
                               stretch_clear_from(stretch)));
    }
    db_run(store, DB_QUERY(store, "UPDATE starts SET last_change = ? WHERE key = ?", change,
                           stretch->key));
}

void stretches_end_commit(struct store *store, const struct ledger *ledger, int64_t change)
{
    ARRAY_FOREACH(stretch, &ledger->stretches) {
        struct stretch stored = *stretch;
        char sql[DB_SQL_SIZE] = "UPDATE starts SET ";

        if (!stretch->dirty)
            continue;
        stored.downtime = stretch_downtime(stretch);
        if (stored.downtime != stretch->downtime)
            rows_add_downtime(store, stretch, stretch->before + stretch->downtime,
                              stretch->before + stored.downtime, change);
        if (!stretch->recent &&
            DB_RUN(store, "SELECT last_change IS NULL FROM starts WHERE key = ?", "i",
                   stretch->key))
            drop_recent(store, stretch, change);
        db_list(sql, stretch_columns, "@ = ?");
        text_append(sql, sizeof(sql), " WHERE key = ?1");

        struct query *update = db_prepare(store, sql);
        db_put(update, 1, stretch_columns, &stored);
        db_run(store, update);
    }
}

void stretches_mark_saved(struct ledger *ledger)
{
    ARRAY_FOREACH(stretch, &ledger->stretches) {
        stretch->downtime = stretch_downtime(stretch);
        stretch->unmoved = 0;
        stretch->dirty = false;
    }
}
