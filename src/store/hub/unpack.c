/* From a page's JSON to rows. A node may lie, so nothing is stored that a query could choke on. */
#include "store/hub.h"
#include "store/hub/stage.h"
#include "util/text.h"

/* Sums of these must not overflow. */
#define MOST_IN_A_STEP ((int64_t)1 << 40) /* 12 days, or 1 GJ */
#define MOST_IN_A_JOB  ((int64_t)1 << 55) /* also of a time: the year 3111 */

struct layout {
    const struct copied *table;
    int count;
    bool is_key[COPIED_MOST_COLUMNS]; /* of a job or a device */
    int start, kind, number;          /* the indices of those columns, or -1 */
    json_t *rows;
};

static int index_of(const struct copied *table, const char *name)
{
    for (int i = 0; table->columns[i].name; i++)
        if (text_equal(table->columns[i].name, name))
            return i;
    return -1;
}

static int read_layout(const struct page *page, enum copied_table which, struct layout *layout,
                       struct error *err)
{
    const struct copied *table = copied_table(which);
    json_t *sent = json_object_get(page->tables, table->name);
    json_t *names = json_object_get(sent, "columns");

    *layout = (struct layout){.table = table, .rows = json_object_get(sent, "rows")};
    if (!sent)
        return 0;
    if (!json_is_array(names) || !json_is_array(layout->rows))
        return error_set(err, "its table %s has no columns or no rows", table->name);
    layout->count = tables_count(table->columns);
    layout->start = table->step ? index_of(table, "start_us") : -1;
    layout->kind = which == COPIED_INCIDENTS ? index_of(table, "kind") : -1;
    layout->number = which == COPIED_INCIDENTS ? index_of(table, "number") : -1;
    for (int i = 0; i < layout->count; i++) {
        const char *own = table->columns[i].name;

        layout->is_key[i] =
            text_equal(own, "key") || text_equal(own, "job") || text_equal(own, "device");
        if (!text_equal(json_string_value(json_array_get(names, (size_t)i)), own))
            return error_set(err, "its table %s lacks the column %s", table->name, own);
    }
    return 0;
}

/* NULL for a column of -1. */
static json_t *cell_of(json_t *row, int column)
{
    return column < 0 ? NULL : json_array_get(row, (size_t)column);
}

static bool names_a_key(const struct layout *layout, json_t *row, int column)
{
    if (column != layout->number)
        return layout->is_key[column];

    json_int_t kind = json_integer_value(cell_of(row, layout->kind));
    return kind == INCIDENT_INTRUDER || kind == INCIDENT_INTRUSION;
}

static bool is_good_number(const struct layout *layout, json_t *row, int column, int64_t value)
{
    usec_t step = layout->table->step;

    if (names_a_key(layout, row, column))
        return value >= (layout->kind < 0) && value < LEDGER_KEYS;
    if (column == layout->start)
        return value >= 0 && value < MOST_IN_A_JOB && value % step == 0;

    int64_t most = step ? MOST_IN_A_STEP : MOST_IN_A_JOB;
    return value > -most && value < most;
}

static bool is_good(const struct layout *layout, json_t *row, int at)
{
    const struct column *column = &layout->table->columns[at];
    json_t *cell = cell_of(row, at);
    const char *text = json_string_value(cell);
    struct series series;

    switch (column->type) {
    case COLUMN_INT:
        return json_is_integer(cell) ? is_good_number(layout, row, at, json_integer_value(cell))
                                     : json_is_null(cell) && column->null_value != NEVER_NULL;
    case COLUMN_REAL:
        return json_is_number(cell);
    case COLUMN_TEXT:
        return text ? strlen(text) < column->size : json_is_null(cell);
    case COLUMN_TEXT_OWNED:
        return text ? strlen(text) < JOB_GPU_LIST_SIZE : json_is_null(cell);
    case COLUMN_SERIES:
        return text && strlen(text) < SERIES_TEXT_SIZE && series_parse(text, &series) == 0;
    case COLUMN_NUMBERS:
        return text ? db_parse_numbers(text, NULL, 0) == 0 : json_is_null(cell);
    case COLUMN_VERDICT:
        return text && strlen(text) < JOB_TEXT_SIZE;
    }
    return false;
}

int store_check_page(const struct page *page, struct error *err)
{
    const int64_t times[] = {page->change, page->now, page->born, page->booked,
                             page->minutes_since};
    struct layout layout;
    json_t *row;
    size_t i;

    for (i = 0; i < COUNT_OF(times); i++)
        if (times[i] < 0 || times[i] >= MOST_IN_A_JOB)
            return error_set(err, "it gives an impossible time for its ledger");
    if (json_array_size(page->starts) > PAGE_STARTS ||
        (!page->bookmark[0] && !page_start(page, 0, START_ID)))
        return error_set(err, "it gives an impossible number of starts for its ledger");
    for (i = 0; i < json_array_size(page->starts) * START_MEMBERS; i++)
        if (llabs(page_start(page, i / START_MEMBERS, (int)(i % START_MEMBERS)) / MOST_IN_A_JOB) >
            0)
            return error_set(err, "it gives an impossible start for its ledger");
    for (enum copied_table table = 0; table < COPIED_TABLES; table++) {
        if (read_layout(page, table, &layout, err) < 0)
            return -1;
        json_array_foreach(layout.rows, i, row)
            for (int column = 0; column < layout.count; column++)
                if (!is_good(&layout, row, column))
                    return error_set(err, "a row of its table %s has an impossible %s",
                                     layout.table->name, layout.table->columns[column].name);
    }
    return 0;
}

int64_t store_hub_key(int64_t ledger, int64_t own)
{
    return ledger > 0 && own > 0 && own < LEDGER_KEYS ? ledger * LEDGER_KEYS + own : 0;
}

static struct value value_of(const struct layout *layout, json_t *row, int at, int64_t ledger)
{
    const struct column *column = &layout->table->columns[at];
    json_t *cell = cell_of(row, at);
    int64_t number = json_integer_value(cell);

    if (json_is_string(cell))
        return (struct value){VALUE_TEXT, .text = json_string_value(cell)};
    if (column->type == COLUMN_REAL)
        return (struct value){VALUE_REAL, .real = json_number_value(cell)};
    if (!json_is_integer(cell))
        return (struct value){.type = VALUE_NULL};
    return (struct value){VALUE_INT, .integer = names_a_key(layout, row, at)
                                                    ? store_hub_key(ledger, number)
                                                    : number};
}

/* A node that keeps its minutes for less time than the hub was away has only hours to give. Windows
 * are then cut at whole hours, up to the last such. */
static void note_missing_minutes(struct store *store, const struct layout *hours, usec_t since)
{
    usec_t until = 0;
    json_t *row;
    size_t i;

    json_array_foreach(hours->rows, i, row) {
        usec_t start = json_integer_value(cell_of(row, hours->start));

        if (start < since)
            until = max64(until, start + HOUR);
    }
    /* No node keeps less than two hours of minutes. */
    until = min64(until, clock_floor(clock_wall(), HOUR) - HOUR);
    if (until > 0)
        db_run(store, DB_QUERY(store,
                               "UPDATE ledger SET minutes_whole_us = ?1 "
                               "WHERE coalesce(minutes_whole_us, 0) < ?1",
                               until));
}

bool stage_has_older_job(const struct page *page)
{
    int start = index_of(copied_table(COPIED_JOBS), "start_us");
    struct layout jobs;
    json_t *row;
    size_t i;

    if (read_layout(page, COPIED_JOBS, &jobs, NULL) < 0)
        return false;
    json_array_foreach(jobs.rows, i, row)
        if (json_integer_value(cell_of(row, start)) < page->born)
            return true;
    return false;
}

void stage_page(struct store *store, const struct page *page, int64_t ledger)
{
    struct layout layout;
    json_t *row;
    size_t i;

    for (enum copied_table table = 0; table < COPIED_TABLES; table++) {
        if (read_layout(page, table, &layout, NULL) < 0 || json_array_size(layout.rows) == 0)
            continue;
        if (table == COPIED_DEVICE_HOURS)
            note_missing_minutes(store, &layout, page->minutes_since);

        struct query *loader = stage_loader(store, table);
        json_array_foreach(layout.rows, i, row) {
            for (int column = 0; column < layout.count; column++) {
                struct value value = value_of(&layout, row, column, ledger);

                db_set(loader, column + 1, &value);
            }
            db_run(store, loader);
        }
    }
}
