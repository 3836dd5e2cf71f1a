#include "store/job_rows.h"

#include "store/minutes.h"
#include "store/tables.h"
#include "store/tiling.h"
#include "util/text.h"

struct reading {
    struct store *store;
    const struct whole *whole;
    const struct stored_share *share;
    usec_t ahead; /* of the whole job's clock, by its node's */
    int64_t node;
    job_row_list *rows;
};

usec_t store_minutes_from(struct store *store)
{
    return max64(minutes_since(store),
                 db_integer(store, db_prepare(store, "SELECT minutes_whole_us FROM ledger"), 0));
}

/* Minutes are in the order of time, so each of a job's is looked up by itself. */
static struct query *select_rows(const struct reading *it, usec_t step, usec_t from, usec_t to)
{
    char sql[DB_SQL_SIZE] =
        "WITH RECURSIVE steps (at_us) AS (SELECT ?1 UNION ALL SELECT at_us + ?3 "
        "FROM steps WHERE at_us + ?3 < ?2) SELECT at_us,";
    const char *rows = tiling_rows(step);

    db_list(sql, usage_columns, "j.@");
    text_append(sql, sizeof(sql), ",");
    db_list(sql, level_columns, "j.@");
    text_append(sql, sizeof(sql),
                ", d.metered_us, d.energy_mj FROM steps CROSS JOIN job_%s j LEFT JOIN device_%s d "
                "ON j.shared_us > 0 AND d.start_us = j.start_us AND d.device = j.device "
                "WHERE j.start_us = at_us AND j.job = ?4 AND j.device = ?5",
                rows, rows);
    return DB_QUERY(it->store, sql, clock_floor(from, step), to, step, it->share->part,
                    it->share->device);
}

static void read_rows(const struct reading *it, usec_t step, usec_t from, usec_t to)
{
    const struct stored_share *share = it->share;
    struct query *query = from < to ? select_rows(it, step, from, to) : NULL;

    while (query && it->rows->count <= MOST_JOB_ROWS && db_row(it->store, query)) {
        struct job_row row = {db_int(query, 0), step, .node = it->node, .gpu = share->gpu};
        struct usage usage;
        int at = db_get(query, db_get(query, 1, usage_columns, &usage), level_columns, &row.levels);

        row.from = max64(row.start, share->start);
        row.to = min64(row.start + step,
                       share->end == FOREVER ? row.from + usage.allocated : share->end);
        row.covered = max64(usage.covered, 0);
        row.work = max64(min64(usage_work(&usage), row.covered), 0);
        row.suspended = max64(usage.suspended, 0);
        /* A job that shared the device has only its own part of the energy. */
        row.draw = db_is_null(query, at)
                       ? (struct draw){.time = usage.metered, .energy = usage.energy}
                       : (struct draw){.time = db_int(query, at), .energy = db_int(query, at + 1)};
        row.start -= it->ahead;
        row.from -= it->ahead;
        row.to -= it->ahead;
        if (row.from < row.to && (usage.allocated > 0 || usage.covered > 0) &&
            array_put(it->rows, row) < 0)
            db_fail_memory(it->store);
    }
}

/* A difference of less than a minute is not worth moving the rows for. */
static usec_t clock_ahead(const struct whole *whole, const struct stored_share *share)
{
    usec_t ahead = whole_clock_ahead(whole, share->start, share->clock);

    return llabs(ahead) >= MINUTE ? ahead : 0;
}

static int64_t place_of_node(const struct whole *whole, int64_t gpu)
{
    const char *name = ledger_device(whole->devices, gpu)->node;
    size_t place = 0;

    while (place + 1 < whole->nodes.count && !text_equal(whole->nodes.at[place].name, name))
        place++;
    return (int64_t)place;
}

/* Its first hour, or with `last` the end of its last; 0 if it has none. */
static usec_t edge_of(struct store *store, const struct stored_share *share, bool last)
{
    return DB_RUN(store,
                  last ? "SELECT max(start_us) + 3600000000 FROM job_hours WHERE job = ?"
                       : "SELECT min(start_us) FROM job_hours WHERE job = ?",
                  "i", share->part);
}

bool store_read_job_rows(struct store *store, const struct stored_job *stored, struct window window,
                         usec_t minutes_from, job_row_list *rows)
{
    const struct whole *whole = &stored->whole;

    ARRAY_FOREACH(share, &stored->shares) {
        struct reading it = {
            store, whole, share, clock_ahead(whole, share), place_of_node(whole, share->gpu), rows};
        usec_t from =
            max64(max64(window.since + it.ahead, share->start), edge_of(store, share, false));
        usec_t to = min64(window.until == FOREVER ? FOREVER : window.until + it.ahead,
                          min64(share->end, edge_of(store, share, true)));

        if ((min64(to, minutes_from) - from) / HOUR > MOST_JOB_ROWS ||
            (to - min64(max64(from, minutes_from), to)) / MINUTE > MOST_JOB_ROWS)
            return false;
        read_rows(&it, HOUR, from, min64(to, minutes_from));
        read_rows(&it, MINUTE, max64(from, minutes_from), to);
        if (rows->count > MOST_JOB_ROWS)
            return false;
    }
    job_rows_finish(rows, whole);
    return true;
}
