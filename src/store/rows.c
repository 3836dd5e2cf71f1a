#include "store/rows.h"

#include <stdio.h>

#include "store/minutes.h"
#include "util/text.h"

/* Of a longer outage, only the end gets rows by the minute. */
#define OUTAGE_MINUTES LONGEST_DOWNTIME

/* The statements that add a posting: of a device, or of a job. */
struct adders {
    struct query *minutes, *hours, *recent;
};

/* As db_list(), for all the amounts of a device's row or a job's. */
static void list_amounts(char sql[DB_SQL_SIZE], bool of_job, const char *format)
{
    db_list(sql, of_job ? usage_columns : device_time_columns, format);
    if (of_job) {
        text_append(sql, DB_SQL_SIZE, ",");
        db_list(sql, level_columns, format);
    }
}

/* Adds ?1 / ?2 of each amount to the row of time ?3, device ?4 and, for a job's table, job ?6. ?5
 * is the change, or in a table of what is recent the portion. */
static struct query *adder(struct store *store, bool recent, bool of_job, const char *table)
{
    struct query *known = db_tagged(store, table);

    if (known)
        return known;

    int count = of_job ? tables_count(usage_columns) + tables_count(level_columns)
                       : tables_count(device_time_columns);
    const char *key = of_job ? "start_us,device,job" : "start_us,device";
    char sql[DB_SQL_SIZE];

    snprintf(sql, sizeof(sql), "INSERT INTO %s (%s,%s,", table, recent ? "portion" : "change", key);
    list_amounts(sql, of_job, "@");
    text_append(sql, sizeof(sql), ") VALUES (?5,?3,?4%s", of_job ? ",?6" : "");
    for (int i = 0; i < count; i++)
        text_append(sql, sizeof(sql), ",?%d / ?2 * ?1", 7 + i);
    text_append(sql, sizeof(sql), ") ON CONFLICT (%s%s) DO UPDATE SET %s", key,
                recent ? ",portion" : "", recent ? "" : "change = ?5,");
    list_amounts(sql, of_job, "@ = @ + excluded.@");
    return db_prepare_tagged(store, sql, table);
}

static struct adders adders_of(struct store *store, bool of_job)
{
    return (struct adders){
        adder(store, false, of_job, of_job ? "job_minutes" : "device_minutes"),
        adder(store, false, of_job, of_job ? "job_hours" : "device_hours"),
        adder(store, true, of_job, of_job ? "recent_job_minutes" : "recent_device_minutes")};
}

static void add_rows(struct store *store, struct query *add, const struct posting *posting,
                     usec_t row_length, usec_t first, usec_t since, int64_t mark)
{
    usec_t end = posting->minute + posting->minutes * MINUTE;

    if (posting->job == NOBODY)
        db_put(add, 7, device_time_columns, &posting->time);
    else
        db_put(add, db_put(add, 7, usage_columns, &posting->usage), level_columns,
               &posting->levels);
    for (usec_t from = max64(posting->minute, first);
         (from = minutes_next_kept(store, from, since)) < end && !store->failed;) {
        usec_t row = clock_floor(from, row_length), to = min64(row + row_length, end);
        int64_t values[] = {(to - from) / MINUTE, posting->minutes, row, posting->device, mark,
                            posting->job};

        for (int i = 0; i < (int)COUNT_OF(values); i++)
            db_set_int(add, i + 1, values[i]);
        db_run(store, add);
        from = to;
    }
}

/* Returns whether it was too long for all its minutes to get rows. */
static bool add_posting(struct store *store, const struct adders *add,
                        const struct posting *posting, const struct stretch *stretch, usec_t since,
                        int64_t change)
{
    usec_t first = clock_floor(posting->minute + posting->minutes * MINUTE - OUTAGE_MINUTES, HOUR);

    add_rows(store, add->minutes, posting, MINUTE, -FOREVER, max64(since, first), change);
    add_rows(store, add->hours, posting, HOUR, -FOREVER, -FOREVER, change);
    if (stretch && stretch->recent)
        add_rows(store, add->recent, posting, MINUTE, first, -FOREVER, posting->portion);
    return first > posting->minute;
}

void rows_add_postings(struct store *store, const struct ledger *ledger, usec_t wall,
                       int64_t change)
{
    static const struct posting nothing;
    const struct adders adders[] = {adders_of(store, false), adders_of(store, true)};
    usec_t since = minutes_since(store);
    bool skipped = false;

    ARRAY_FOREACH(posting, &ledger->postings)
        if (memcmp(&posting->time, &nothing.time, sizeof(nothing.time)) != 0 ||
            memcmp(&posting->usage, &nothing.usage, sizeof(nothing.usage)) != 0 ||
            memcmp(&posting->levels, &nothing.levels, sizeof(nothing.levels)) != 0)
            skipped |=
                add_posting(store, &adders[posting->job != NOBODY], posting,
                            stretch_find(ledger, posting->portion / PORTIONS), since, change);
    /* It follows a clock that was ahead back to the right time. */
    db_run(store,
           DB_QUERY(store, "UPDATE ledger SET minutes_whole_us = ? WHERE ? OR minutes_whole_us > ?",
                    clock_floor(wall - OUTAGE_MINUTES, HOUR), skipped, wall));
}

void rows_add_downtime(struct store *store, const struct stretch *stretch, usec_t from, usec_t to,
                       int64_t change)
{
    const struct adders add = adders_of(store, false);
    usec_t since = minutes_since(store), start = min64(from, to), end = max64(from, to);
    int64_t portion = portion_of(stretch->key, PORTION_DOWNTIME);

    for (int64_t device = 0;
         (device = DB_RUN(store,
                          "SELECT min(device) FROM recent_device_minutes "
                          "WHERE device > ? AND portion IN (?, ?)",
                          "iii", device, portion, portion_of(stretch->key, PORTION_OUTAGE)));) {
        for (usec_t at = start, next; at < end; at = next) {
            struct posting posting = {clock_floor(at, MINUTE), 1, device, .portion = portion};

            if (at == posting.minute)
                posting.minutes = max64((end - at) / MINUTE, 1);
            next = min64(posting.minute + posting.minutes * MINUTE, end);
            posting.time.elapsed = posting.time.gap = from < to ? next - at : at - next;
            add_posting(store, &add, &posting, stretch, since, change);
        }
    }
}

/* ?1 and ?2 are the first and the last portion. Takes them out of the rows, or with a ?3 of 1 puts
 * them in. Rows that have been dropped stay so. */
static void apply_recent(struct store *store, bool of_job, usec_t step, const int64_t values[4])
{
    const char *kind = of_job ? "job" : "device", *key = of_job ? "device,job" : "device";
    char sql[DB_SQL_SIZE];

    snprintf(sql, sizeof(sql), "INSERT INTO %s_%s (start_us,change,%s,", kind,
             step == HOUR ? "hours" : "minutes", key);
    list_amounts(sql, of_job, "@");
    text_append(sql, sizeof(sql), ") SELECT start_us - start_us %% %lld,?4,%s,", (long long)step,
                key);
    list_amounts(sql, of_job, "?3 * sum(@)");
    text_append(sql, sizeof(sql), " FROM recent_%s_minutes WHERE portion BETWEEN ?1 AND ?2", kind);
    if (of_job)
        text_append(sql, sizeof(sql), " AND job IN (SELECT key FROM jobs)");
    if (step == MINUTE)
        text_append(sql, sizeof(sql), " AND %s", MINUTE_IS_KEPT_SQL("start_us"));
    else if (!of_job)
        text_append(sql, sizeof(sql),
                    " AND start_us >= (SELECT coalesce(hours_since_us, 0) FROM ledger)");
    text_append(sql, sizeof(sql),
                " GROUP BY 1,%s ON CONFLICT (start_us,%s) DO UPDATE SET change = ?4,", key, key);
    list_amounts(sql, of_job, "@ = @ + excluded.@");
    db_run(store, db_bind(store, sql, values, 4));
}

/* Rows that are left empty stay, since that is how a hub learns of it. */
void rows_move(struct store *store, const struct stretch *stretch, int64_t change)
{
    int64_t values[] = {portion_of(stretch->key, PORTION_OUTAGE),
                        portion_of(stretch->key + 1, PORTION_DOWNTIME), -1, change};

    for (int of_job = 0; of_job <= 1; of_job++) {
        for (values[2] = -1; values[2] <= 1; values[2] += 2) {
            char sql[DB_SQL_SIZE];

            /* By way of negative times, so that no two rows ever have one key. */
            snprintf(sql, sizeof(sql),
                     "UPDATE recent_%s_minutes SET start_us = ?3 - start_us "
                     "WHERE portion BETWEEN ?1 AND ?2",
                     of_job ? "job" : "device");
            if (values[2] > 0) {
                db_run(store, DB_QUERY(store, sql, values[0], values[1], -1));
                db_run(store, DB_QUERY(store, sql, values[0], values[1], stretch->unmoved - 1));
            }
            apply_recent(store, of_job, MINUTE, values);
            apply_recent(store, of_job, HOUR, values);
        }
    }
}
