#include "store/lives.h"

#include "store/tables.h"
#include "util/text.h"

int store_each_hold(struct store *store, struct window window, usec_t least,
                    int (*visit)(const struct stored_hold *hold, void *arg), void *arg,
                    struct error *err)
{
    db_begin_reading(store);

    struct query *row = DB_QUERY(
        store,
        "SELECT coalesce(j.part_of, j.key), j.key, g.device, j.scheduler, j.scope, j.id, j.alias, "
        "j.user_name, j.account, j.partition_name, j.qos, d.name, j.nodes, j.leased, j.verdict, "
        "j.start_us, j.end_us, g.busy_us + g.video_us, g.utilization_series, j.cpu_series, "
        "g.power_series, d.power_limit_mw, d.idle_power_mw "
        "FROM jobs j JOIN job_gpus g ON g.job = j.key LEFT JOIN devices d ON d.key = g.device "
        "WHERE g.held = 1 AND j.scheduler <> '" SCHEDULER_OUTSIDER "' AND j.start_us < ?2 AND "
        "(j.end_us IS NULL OR (j.end_us > ?1 AND j.end_us - j.start_us >= ?3)) ORDER BY 1, 2, 3",
        window.since, window.until, least);
    while (db_row(store, row)) {
        struct stored_hold hold = {
            .job = db_int(row, 0),
            .part = db_int(row, 1),
            .device = db_int(row, 2),
            .node = db_int(row, 2) / LEDGER_KEYS,
            .scheduler = db_text_or_empty(row, 3),
            .scope = db_text_or_empty(row, 4),
            .id = db_text_or_empty(row, 5),
            .alias = db_text_or_empty(row, 6),
            .user = db_text_or_empty(row, 7),
            .account = db_text_or_empty(row, 8),
            .partition = db_text_or_empty(row, 9),
            .qos = db_text_or_empty(row, 10),
            .model = db_text_or_empty(row, 11),
            .nodes = db_int(row, 12),
            .leased = db_int(row, 13),
            .unknown = text_equal(db_text_or_empty(row, 14), "unknown"),
            .start = db_int(row, 15),
            .end = db_is_null(row, 16) ? FOREVER : db_int(row, 16),
            .busy = db_int(row, 17),
            .power_limit = (double)db_int(row, 21) / 1000,
            .idle_power = (double)db_int(row, 22) / 1000,
        };

        if (series_parse(db_text_or_empty(row, 18), &hold.utilization) < 0 ||
            series_parse(db_text_or_empty(row, 19), &hold.cpu) < 0 ||
            series_parse(db_text_or_empty(row, 20), &hold.power) < 0)
            db_fail_damaged(store, "a job's timeline");
        else if (visit(&hold, arg) < 0)
            db_fail_memory(store);
    }
    return db_finish(store, err);
}

/* An hour at a time, since a server gives all the rows of an answer at once. */
int store_each_minute(struct store *store, struct window window,
                      int (*visit)(const struct stored_minute *minute, void *arg), void *arg,
                      struct error *err)
{
    db_begin_reading(store);
    for (usec_t from = window.since; from < window.until && !store->failed; from += HOUR) {
        struct query *row = DB_QUERY(
            store,
            "SELECT job, device, start_us, allocated_us, covered_us, busy_us + video_us "
            "FROM job_minutes "
            "WHERE start_us >= ?1 AND start_us < ?2 AND allocated_us > 0 ORDER BY start_us",
            from, min64(from + HOUR, window.until));

        while (db_row(store, row))
            if (visit(&(struct stored_minute){db_int(row, 0), db_int(row, 1), db_int(row, 2),
                                              db_int(row, 3), db_int(row, 4), db_int(row, 5)},
                      arg) < 0)
                db_fail_memory(store);
    }
    return db_finish(store, err);
}
