/* A node's side of copying. A pass goes through the tables, taking the rows that have changed since
 * the last pass began, and may take many pages while the ledger goes on changing. */
#include <inttypes.h>
#include <stdio.h>

#include "store/copied.h"
#include "store/page.h"
#include "store/sqlite.h"
#include "util/json.h"
#include "util/text.h"

#define PLACE_SIZE  6  /* a change number, and the longest primary key */
#define NUMBER_SIZE 10 /* bytes of JSON, about */

/* It is written as its members in order, less the zeros at the end. */
struct bookmark {
    int64_t start; /* the daemon's start that made it */
    int64_t seen;  /* the ledger's change number then */
    int64_t base;  /* every row up to this change has been sent */
    /* The pass in progress, if `table` is not 0: the ledger as it began, and the last row sent. */
    int64_t table, upper, last_job;
    int64_t place[PLACE_SIZE];
};

#define BOOKMARK_NUMBERS (sizeof(struct bookmark) / sizeof(int64_t))

static struct bookmark bookmark_parse(const char *text)
{
    int64_t numbers[BOOKMARK_NUMBERS] = {0};
    struct bookmark bookmark;
    char *next = (char *)text;

    for (size_t i = 0; i < BOOKMARK_NUMBERS; i++)
        numbers[i] = strtoll(next, &next, 10);
    memcpy(&bookmark, numbers, sizeof(bookmark));
    return *next || bookmark.table < 0 || bookmark.table > COPIED_TABLES ? (struct bookmark){0}
                                                                         : bookmark;
}

static void bookmark_format(const struct bookmark *bookmark, char text[BOOKMARK_SIZE])
{
    int64_t numbers[BOOKMARK_NUMBERS];
    size_t count = BOOKMARK_NUMBERS;

    memcpy(numbers, bookmark, sizeof(numbers));
    while (count > 0 && numbers[count - 1] == 0)
        count--;
    *text = '\0';
    for (size_t i = 0; i < count; i++)
        text_append(text, BOOKMARK_SIZE, "%s%" PRId64, i ? " " : "", numbers[i]);
}

/* Change numbers alone would not show a restored ledger that has since overtaken the bookmark. So
 * each start of the daemon records where the ledger stood, and a bookmark names its start. */
static int64_t find_rewind(struct store *store, const struct bookmark *bookmark)
{
    if (bookmark->seen == 0)
        return UNKNOWN;

    int64_t own = db_integer(
        store, DB_QUERY(store, "SELECT max(key) FROM starts WHERE start_us = ?", bookmark->start),
        0);
    struct query *next =
        DB_QUERY(store,
                 "SELECT change, last_job, key FROM starts WHERE CASE WHEN ?1 THEN key > ?1 ELSE "
                 "start_us > ?2 END UNION ALL SELECT change, last_job, ?3 FROM ledger ORDER BY 3",
                 own, bookmark->start, INT64_MAX);
    return db_row(store, next) && (!own || db_int(next, 0) < bookmark->seen) ? db_int(next, 1)
                                                                             : UNKNOWN;
}

static json_t *value_json(struct query *row, int at, enum column_type type, size_t *used)
{
    char valid[JOB_GPU_LIST_SIZE];

    *used += NUMBER_SIZE;
    if (db_is_null(row, at))
        return json_null();
    if (type == COLUMN_INT || type == COLUMN_REAL)
        return type == COLUMN_INT ? json_integer(db_int(row, at)) : json_real(db_real(row, at));
    TEXT_COPY(valid, db_text(row, at));
    *used += strlen(valid);
    return json_string_nocheck(valid);
}

static json_t *add_table(json_t *tables, const struct copied *table)
{
    json_t *names = json_array(), *rows = json_array();

    for (const struct column *column = table->columns; column->name; column++)
        array_add(&names, json_string(column->name));
    return json_object_set_new(tables, table->name,
                               json_pack("{s:o, s:o}", "columns", names, "rows", rows)) < 0
               ? NULL
               : rows;
}

/* Rows of jobs that began during the pass are left to the next, so that none arrives before its
 * job; and so are minutes that changed during it, so that none arrives before its hour. */
static struct query *select_changed(struct store *store, const struct copied *table,
                                    const struct bookmark *bookmark, int *place_size)
{
    char sql[DB_SQL_SIZE];

    tables_select(sql, table->columns, "");
    text_append(sql, sizeof(sql), ",change,%s FROM %s WHERE (change,%s) > (?3,?4", table->primary,
                table->name, table->primary);
    *place_size = 2;
    for (const char *comma = table->primary; (comma = strchr(comma, ',')); comma++)
        text_append(sql, sizeof(sql), ",?%d", 3 + (*place_size)++);
    text_append(sql, sizeof(sql), ")%s%s ORDER BY change,%s",
                table->step == MINUTE ? " AND change <= ?1" : "",
                strstr(table->primary, "job") ? " AND +job <= ?2" : "", table->primary);

    struct query *rows = DB_QUERY(store, sql, bookmark->upper, bookmark->last_job);
    for (int i = 0; i < *place_size; i++)
        db_set_int(rows, 3 + i, bookmark->place[i]);
    return rows;
}

/* Returns whether it has come to the table's end. */
static bool add_rows(struct store *store, struct page *page, struct bookmark *bookmark,
                     size_t *used, size_t size)
{
    const struct copied *table = copied_table(bookmark->table - 1);
    int count = tables_count(table->columns), place_size;
    struct query *rows = select_changed(store, table, bookmark, &place_size);
    json_t *list = NULL;

    while (db_row(store, rows)) {
        if (*used >= size)
            return false;
        if (!list)
            list = add_table(page->tables, table);

        json_t *row = json_array();
        for (int i = 0; i < count; i++)
            array_add(&row, value_json(rows, i, table->columns[i].type, used));
        if (json_array_append_new(list, row) < 0)
            db_fail_memory(store);
        for (int i = 0; i < place_size; i++)
            bookmark->place[i] = db_int(rows, count + i);
    }
    return true;
}

static void turn_to_next_table(struct bookmark *bookmark)
{
    bookmark->table++;
    memset(bookmark->place, 0, sizeof(bookmark->place));
    bookmark->place[0] = bookmark->base + 1;
}

static void fill(struct store *store, struct page *page, struct bookmark *bookmark, size_t size)
{
    struct query *row =
        db_prepare(store, "SELECT change, last_job, born_us, booked_us, "
                          "max(coalesce(minutes_since_us, 0), coalesce(minutes_whole_us, 0)), "
                          "(SELECT start_us FROM starts ORDER BY key DESC LIMIT 1) FROM ledger");
    size_t used = 0;

    if (!db_row(store, row))
        return;
    page->born = db_int(row, 2);
    page->booked = db_int(row, 3);
    page->minutes_since = db_int(row, 4);
    /* Another start may be another release, with other tables. */
    if (bookmark->table == 0 || bookmark->start != db_int(row, 5)) {
        *bookmark = (struct bookmark){db_int(row, 5), .base = min64(bookmark->base, db_int(row, 0)),
                                      .upper = db_int(row, 0), .last_job = db_int(row, 1)};
        turn_to_next_table(bookmark);
    }
    bookmark->seen = db_int(row, 0);
    while (bookmark->base < bookmark->upper && bookmark->table <= COPIED_TABLES) {
        if (!add_rows(store, page, bookmark, &used, size)) {
            page->more = true;
            return;
        }
        turn_to_next_table(bookmark);
    }
    *bookmark = (struct bookmark){bookmark->start, bookmark->seen, .base = bookmark->upper};
    page->more = bookmark->base < bookmark->seen;
}

int store_make_page(struct store *store, const char *from, size_t size, struct page *page,
                    struct error *err)
{
    struct bookmark bookmark = bookmark_parse(from);

    *page = (struct page){.tables = json_object()};
    TEXT_COPY(page->ledger, store->id);
    if (!page->tables)
        return error_memory(err);
    db_begin_reading(store);
    if ((page->rewound = find_rewind(store, &bookmark)) != UNKNOWN || bookmark.base < 0 ||
        bookmark.base > bookmark.seen)
        bookmark = (struct bookmark){0};
    fill(store, page, &bookmark, size);
    bookmark_format(&bookmark, page->bookmark);
    if (db_finish(store, err) == 0)
        return 0;
    json_decref(page->tables);
    page->tables = NULL;
    return -1;
}

int64_t store_change(struct store *store)
{
    int64_t change = db_integer(store, db_prepare(store, "SELECT change FROM ledger"), UNKNOWN);

    return db_finish(store, NULL) < 0 ? UNKNOWN : change;
}

int64_t store_change_reached(struct store *store, const char *from)
{
    struct bookmark bookmark = bookmark_parse(from);
    bool rewound = find_rewind(store, &bookmark) != UNKNOWN;

    return db_finish(store, NULL) < 0 || rewound ? 0 : bookmark.base;
}
