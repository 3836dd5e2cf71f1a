#include "store/excerpt.h"

#include "store/stretches.h"
#include "util/text.h"

/* A job's allocated time is its first, and its billed time its second. */
#define AMOUNTS (sizeof(struct usage) / sizeof(int64_t))
_Static_assert(sizeof(struct device_time) <= sizeof(struct usage), "a device has no more amounts");

/* A row of minutes or of hours. */
struct amounts {
    usec_t start, step;
    int64_t device, job, change;
    int64_t at[AMOUNTS];
};

static bool read_edge(struct store *store, usec_t id, struct edge *edge)
{
    char sql[DB_SQL_SIZE];

    *edge = (struct edge){.change = 0};
    if (!id)
        return true;

    struct query *row = DB_QUERY(
        store,
        tables_select(sql, stretch_columns,
                      ",change,last_job,coalesce(last_change, ?2) FROM starts WHERE start_us = ?1"),
        id, INT64_MAX);
    if (!db_row(store, row))
        return false;

    int at = db_get(row, 0, stretch_columns, &edge->stretch);
    edge->change = db_int(row, at);
    edge->last_job = db_int(row, at + 1);
    edge->last_change = db_int(row, at + 2);
    return true;
}

bool excerpt_open(struct store *store, const struct bookmark *bookmark, struct excerpt *excerpt)
{
    excerpt->unknown = bookmark->unknown;
    return read_edge(store, bookmark->since, &excerpt->since) &&
           read_edge(store, bookmark->until, &excerpt->until) &&
           (!bookmark->until || excerpt->until.stretch.recent);
}

/* Adds what the portions from `first` up to `end` have booked to the row, times `sign`. */
static void add_recent(struct store *store, struct amounts *row, int64_t first, int64_t end,
                       int sign)
{
    const struct column *columns = row->job ? usage_columns : device_time_columns;
    char sql[DB_SQL_SIZE] = "SELECT ";

    db_list(sql, columns, "sum(@)");
    text_append(sql, sizeof(sql),
                " FROM recent_%s_minutes WHERE start_us >= ? AND start_us < ? AND portion >= ? AND "
                "portion < ? AND device = ?%s",
                row->job ? "job" : "device", row->job ? " AND job = ?" : "");

    struct query *sums =
        DB_QUERY(store, sql, row->start, row->start + row->step, first, end, row->device, row->job);
    if (db_row(store, sums))
        for (int i = 0; columns[i].name; i++)
            row->at[i] += sign * db_int(sums, i);
}

/* The part of the row for which the job ran, in the time that the hub knows nothing of. */
static usec_t unknown_part(struct store *store, const struct excerpt *excerpt,
                           const struct amounts *row)
{
    const struct stretch *since = &excerpt->since.stretch;
    usec_t start = row->start - (since->wall - since->from); /* in book time */
    /* No job runs through a boot. */
    usec_t from = max64(max64(start, since->began - excerpt->unknown), since->from);
    usec_t to = min64(start + row->step, since->began);

    if (!row->job || from >= to)
        return 0;
    return DB_RUN(store,
                  "SELECT max(min(coalesce(end_book_us, ?2), ?2) - max(start_book_us, ?1), 0) "
                  "FROM jobs WHERE key = ?3",
                  "iii", from, to, row->job);
}

/* Whether it may also hold something of an earlier stretch. A clock that is behind can bring a
 * device back to any of its rows. */
static bool may_be_mixed(const struct edge *since, const struct amounts *row)
{
    return (since->stretch.recent && !row->job) ||
           (row->change <= since->last_change && row->start < stretch_clear_from(&since->stretch));
}

static void cut_amounts(struct store *store, const struct excerpt *excerpt, struct amounts *row)
{
    const struct edge *since = &excerpt->since, *until = &excerpt->until;
    int64_t end = until->stretch.key ? portion_of(until->stretch.key, PORTION_DOWNTIME) : INT64_MAX;

    if (since->stretch.key && (row->change <= since->change || may_be_mixed(since, row))) {
        usec_t allocated = row->at[0], billed = row->at[1];

        memset(row->at, 0, sizeof(row->at));
        if (row->change <= since->change)
            return;
        add_recent(store, row, portion_of(since->stretch.key, PORTION_OWN), end, 1);

        usec_t rest = allocated - row->at[0],
               unknown = min64(unknown_part(store, excerpt, row), rest);
        row->at[0] += unknown;
        if (row->job && rest > 0)
            row->at[1] += (usec_t)((__int128)(billed - row->at[1]) * unknown / rest);
    } else if (until->stretch.key && row->change > until->change) {
        add_recent(store, row, end, INT64_MAX, -1);
    }
}

static int place_of(const struct copied *table, const char *name)
{
    int at = 0;

    while (table->columns[at].name && !text_equal(table->columns[at].name, name))
        at++;
    return at;
}

/* NULL if the table has no such column. */
static json_t *cell(const struct copied *table, const json_t *row, const char *name)
{
    return json_array_get(row, (size_t)place_of(table, name));
}

static int64_t number(const struct copied *table, const json_t *row, const char *name)
{
    return json_integer_value(cell(table, row, name));
}

static bool cut_time(struct store *store, const struct excerpt *excerpt, const struct copied *table,
                     json_t *row)
{
    struct amounts amounts = {number(table, row, "start_us"), table->step,
                              number(table, row, "device"),   number(table, row, "job"),
                              number(table, row, "change"),   {0}};
    const struct column *columns = amounts.job ? usage_columns : device_time_columns;
    bool any = false;

    for (int i = 0; columns[i].name; i++)
        amounts.at[i] = number(table, row, columns[i].name);
    cut_amounts(store, excerpt, &amounts);
    for (int i = 0; columns[i].name; i++) {
        json_integer_set(cell(table, row, columns[i].name), amounts.at[i]);
        any |= amounts.at[i] != 0;
    }
    /* After the end, the hub has booked a gap. */
    return any || !excerpt->until.stretch.key;
}

/* A job's totals, on one device or on all, are the sums of its hours. */
static void cut_totals(struct store *store, const struct excerpt *excerpt,
                       const struct copied *table, json_t *row, int64_t job)
{
    char sql[DB_SQL_SIZE];
    int count = tables_count(usage_columns);
    int64_t sums[AMOUNTS] = {0};
    struct query *hours =
        DB_QUERY(store,
                 tables_select(
                     sql, usage_columns,
                     ",start_us,device,change FROM job_hours WHERE job = ?1 AND ?2 IN (0, device)"),
                 job, number(table, row, "device"));

    while (db_row(store, hours)) {
        struct amounts hour = {db_int(hours, count),     HOUR, db_int(hours, count + 1), job,
                               db_int(hours, count + 2), {0}};

        for (int i = 0; i < count; i++)
            hour.at[i] = db_int(hours, i);
        cut_amounts(store, excerpt, &hour);
        for (int i = 0; i < count; i++)
            sums[i] += hour.at[i];
    }
    for (int i = 0; i < count; i++)
        json_integer_set(cell(table, row, usage_columns[i].name), sums[i]);
}

/* A job that was running at the end of the excerpt is sent so. */
static void reopen(const struct excerpt *excerpt, const struct copied *table, json_t *row)
{
    if (!excerpt->until.stretch.key || number(table, row, "change") <= excerpt->until.change ||
        number(table, row, "end_us") < excerpt->until.stretch.before)
        return;
    json_array_set_new(row, (size_t)place_of(table, "end_us"), json_null());
    json_array_set_new(row, (size_t)place_of(table, "end_book_us"), json_null());
    json_integer_set(cell(table, row, "final"), 0);
}

bool excerpt_cut(struct store *store, const struct excerpt *excerpt, enum copied_table which,
                 json_t *row)
{
    const struct copied *table = copied_table(which);
    const struct edge *until = &excerpt->until;

    if (!excerpt->since.stretch.key && !until->stretch.key)
        return true;

    int64_t job = number(table, row, which == COPIED_JOBS ? "key" : "job");
    if (until->stretch.key &&
        (job > until->last_job ||
         (which == COPIED_INCIDENTS && number(table, row, "change") > until->change)))
        return false;
    if (which == COPIED_JOBS)
        reopen(excerpt, table, row);
    if (which == COPIED_JOBS || which == COPIED_JOB_GPUS)
        cut_totals(store, excerpt, table, row, job);
    return !table->step || cut_time(store, excerpt, table, row);
}
