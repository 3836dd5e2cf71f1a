/* Retention, in steps short enough not to hold up the daemon. `minutes_since_us` and
 * `hours_since_us` never go back, so they advance only when rows are dropped: a ledger may be born
 * under a wrong clock. */
#include <stdio.h>

#include "store/minutes.h"

#define MINUTES_AT_ONCE     (2 * HOUR)
#define HOURS_AT_ONCE       (30 * DAY)
#define HUB_MINUTES_AT_ONCE (3 * MINUTE)
#define HUB_HOURS_AT_ONCE   (3 * HOUR)
#define JOBS_AT_ONCE        200

/* A node that is pulled late may bring days from this long before any minute that a hub has. */
#define LATE_HISTORY (800 * DAY)

static const char *const minute_tables[] = {"device_minutes", "job_minutes", "user_minutes",
                                            "account_minutes"};

/* Only a hub has the last two. */
static size_t count_minute_tables(const struct store *store)
{
    return COUNT_OF(minute_tables) - (store->hub ? 0 : 2);
}

/* The oldest minute from `from` on that has a row there and is not to be kept, or else FOREVER. It
 * is the first of all, or the first after an hour that is kept. */
static usec_t oldest_in(struct store *store, const char *table, usec_t from)
{
    char sql[DB_SQL_SIZE];

    snprintf(sql, sizeof(sql), "SELECT min(start_us) FROM %s WHERE start_us >= ?", table);

    usec_t first = db_integer(store, DB_QUERY(store, sql, from), FOREVER);
    if (minutes_next_kept(store, first, FOREVER) > first || first == FOREVER)
        return first;
    snprintf(
        sql, sizeof(sql),
        "SELECT next_us FROM (SELECT k.start_us AS hour_us, (SELECT min(start_us) FROM %s WHERE "
        "start_us >= k.start_us + ?1) AS next_us FROM kept_hours k WHERE k.start_us > ?2 - ?1) "
        "AS afters WHERE NOT EXISTS (SELECT 1 FROM kept_hours WHERE start_us = next_us - "
        "next_us %% ?1) ORDER BY hour_us LIMIT 1",
        table);
    return db_integer(store, DB_QUERY(store, sql, HOUR, first), FOREVER);
}

static usec_t oldest_to_drop(struct store *store, usec_t from)
{
    usec_t oldest = FOREVER;

    for (size_t i = 0; i < count_minute_tables(store); i++)
        oldest = min64(oldest, oldest_in(store, minute_tables[i], from));
    return oldest;
}

/* The minutes with which a day begins are kept for as long as the hours are. */
static bool prune_minutes(struct store *store, usec_t before, usec_t hours_before)
{
    char sql[80];

    db_run(store, DB_QUERY(store, "DELETE FROM kept_hours WHERE start_us < ?", hours_before));

    usec_t oldest = oldest_to_drop(store, store->dropping_from ? store->dropping_from : -FOREVER);
    store->dropping_from = 0;
    if (oldest >= before)
        return false;
    minutes_keep_day_starts(
        store, max64(max64(minutes_since(store), hours_before), oldest - LATE_HISTORY), before);
    db_run(store, DB_QUERY(store,
                           "UPDATE ledger SET minutes_since_us = ?1 "
                           "WHERE coalesce(minutes_since_us, 0) < ?1",
                           before));

    if ((oldest = oldest_to_drop(store, oldest)) >= before)
        return false;

    usec_t cut = min64(minutes_next_kept(store, oldest, before),
                       oldest + (store->hub ? HUB_MINUTES_AT_ONCE : MINUTES_AT_ONCE));
    for (size_t i = 0; i < count_minute_tables(store); i++) {
        snprintf(sql, sizeof(sql), "DELETE FROM %s WHERE start_us >= ? AND start_us < ?",
                 minute_tables[i]);
        db_run(store, DB_QUERY(store, sql, oldest, cut));
    }
    store->dropping_from = cut < before ? cut : 0;
    return cut < before;
}

/* The key of the job that ended first, if that was before the time; or else 0. */
static int64_t oldest_job(struct store *store, usec_t before)
{
    return DB_RUN(store,
                  "SELECT key FROM jobs WHERE end_us < ? AND final = 1 ORDER BY end_us LIMIT 1",
                  "i", before);
}

static bool prune_jobs(struct store *store, usec_t before)
{
    static const char *const deletions[] = {
        "DELETE FROM job_hours WHERE job = ?",
        "DELETE FROM job_gpus WHERE job = ?",
        "DELETE FROM incidents WHERE job = ?",
        "DELETE FROM jobs WHERE key = ?",
    };
    static const char *const sums[] = {
        "DELETE FROM device_days WHERE start_us < ?",
        "DELETE FROM device_weeks WHERE start_us < ?",
        "DELETE FROM user_days WHERE start_us < ?",
        "DELETE FROM user_hours WHERE start_us < ?",
        "DELETE FROM account_days WHERE start_us < ?",
        "DELETE FROM account_hours WHERE start_us < ?",
        "DELETE FROM ended_days WHERE start_us < ?",
    };
    usec_t oldest =
        db_integer(store, db_prepare(store, "SELECT min(start_us) FROM device_hours"), FOREVER);
    usec_t cut = min64(before, oldest + (store->hub ? HUB_HOURS_AT_ONCE : HOURS_AT_ONCE));

    db_run(store, DB_QUERY(store, "DELETE FROM incidents WHERE job = 0 AND at_us < ?", before));
    if (oldest >= before && !oldest_job(store, before))
        return false;
    db_run(store, DB_QUERY(store,
                           "UPDATE ledger SET hours_since_us = ?1 "
                           "WHERE coalesce(hours_since_us, 0) < ?1",
                           before));
    for (size_t i = 0; store->hub && i < COUNT_OF(sums); i++)
        db_run(store, DB_QUERY(store, sums[i], before));
    db_run(store, DB_QUERY(store, "DELETE FROM device_hours WHERE start_us < ?", cut));
    for (int n = 0; n < JOBS_AT_ONCE; n++) {
        int64_t key = oldest_job(store, before);

        if (key == 0)
            return cut < before;
        for (size_t i = 0; i < COUNT_OF(deletions); i++)
            db_run(store, DB_QUERY(store, deletions[i], key));
    }
    return true;
}

int store_prune(struct store *store, usec_t minutes_before, usec_t jobs_before, struct error *err)
{
    if (store->damaged)
        return 0;
    db_begin_writing(store);

    /* A job's minutes go no later than the job. */
    usec_t hours_before = clock_floor(jobs_before, store->hub ? DAY : HOUR);
    bool more =
        prune_minutes(store, clock_floor(max64(minutes_before, jobs_before), HOUR), hours_before);
    if (jobs_before > 0)
        more |= prune_jobs(store, hours_before);
    return db_finish(store, err) < 0 ? -1 : more;
}

void store_empty_log(struct store *store)
{
    if (!store->damaged)
        store->engine->scrub(store);
}

int64_t store_size(struct store *store)
{
    int64_t size = db_integer(store,
                              db_prepare(store, "SELECT (page_count - freelist_count) * page_size "
                                                "FROM pragma_page_count, pragma_freelist_count, "
                                                "pragma_page_size"),
                              UNKNOWN);

    return db_finish(store, NULL) < 0 ? UNKNOWN : size;
}
