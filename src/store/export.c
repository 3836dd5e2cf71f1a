/* A node's side of copying. A pass goes through the tables, taking the rows that have changed since
 * the last pass began, and may take many pages while the ledger goes on changing. */
#include "store/excerpt.h"
#include "store/page.h"
#include "util/json.h"
#include "util/text.h"

#define NUMBER_SIZE 10 /* bytes of JSON, about */

struct making {
    struct page *page;
    struct bookmark bookmark;
    struct excerpt excerpt;
    size_t used, size;
};

/* The key of the bookmark's stretch, or 0 if the bookmark is not of this ledger's history. Change
 * numbers alone would not show a restored ledger that has since overtaken it. */
static int64_t stretch_of(struct store *store, const struct bookmark *bookmark)
{
    return DB_RUN(store,
                  "SELECT key FROM starts s WHERE start_us = ?1 AND ?2 <= coalesce((SELECT change "
                  "FROM starts WHERE key = s.key + 1), (SELECT change FROM ledger))",
                  "ii", bookmark->start, bookmark->seen);
}

/* Of the stretches with keys between the two, the last PAGE_STARTS. */
static void add_starts(struct store *store, struct page *page, int64_t after, int64_t before)
{
    struct query *rows =
        DB_QUERY(store,
                 "SELECT start_us, change, from_us + began_book_us - from_book_us, recent, hub_key "
                 "FROM starts WHERE key > ?1 AND key < ?2 AND key > min(?2 - 1, (SELECT max(key) "
                 "FROM starts)) - ?3 "
                 "ORDER BY key",
                 after, before, PAGE_STARTS);

    while (db_row(store, rows)) {
        json_t *start = json_array();

        for (int i = 0; i < START_MEMBERS; i++)
            array_add(&start, json_integer(db_int(rows, i)));
        if (json_array_append_new(page->starts, start) < 0)
            db_fail_memory(store);
    }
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
static bool add_rows(struct store *store, struct making *it)
{
    struct bookmark *bookmark = &it->bookmark;
    const struct copied *table = copied_table(bookmark->table - 1);
    int count = tables_count(table->columns), place_size;
    struct query *rows = select_changed(store, table, bookmark, &place_size);
    json_t *list = NULL;

    while (db_row(store, rows)) {
        if (it->used >= it->size)
            return false;
        if (!list)
            list = add_table(it->page->tables, table);

        json_t *row = json_array();
        for (int i = 0; i < count; i++)
            array_add(&row, value_json(rows, i, table->columns[i].type, &it->used));
        for (int i = 0; i < place_size; i++)
            bookmark->place[i] = db_int(rows, count + i);
        if (row && !excerpt_cut(store, &it->excerpt, bookmark->table - 1, row))
            json_decref(row);
        else if (json_array_append_new(list, row) < 0)
            db_fail_memory(store);
    }
    return true;
}

static void turn_to_next_table(struct making *it)
{
    struct bookmark *bookmark = &it->bookmark;

    memset(bookmark->place, 0, sizeof(bookmark->place));
    /* An excerpt has all the devices, and nothing else that is older than itself. */
    bookmark->place[0] =
        max64(bookmark->base, bookmark->table == COPIED_DEVICES ? 0 : it->excerpt.since.change) + 1;
    bookmark->table++;
}

/* The bookmark after a whole pass. */
static struct bookmark passed(struct store *store, const struct making *it)
{
    const struct bookmark *bookmark = &it->bookmark;
    const struct edge *until = &it->excerpt.until;
    struct bookmark next = {bookmark->start, bookmark->seen, bookmark->upper,
                            .since = bookmark->since, .unknown = bookmark->unknown};

    if (until->stretch.key) {
        next.start =
            DB_RUN(store, "SELECT start_us FROM starts WHERE key = ?", "i", until->stretch.key - 1);
        next.seen = next.base = until->change;
    }
    return next;
}

static void fill(struct store *store, struct making *it)
{
    struct query *row =
        db_prepare(store, "SELECT change, last_job, born_us, booked_us, "
                          "max(coalesce(minutes_since_us, 0), coalesce(minutes_whole_us, 0)), "
                          "(SELECT start_us FROM starts ORDER BY key DESC LIMIT 1) FROM ledger");
    const struct stretch *since = &it->excerpt.since.stretch, *until = &it->excerpt.until.stretch;
    struct bookmark *bookmark = &it->bookmark;
    struct page *page = it->page;
    int64_t stretch = stretch_of(store, bookmark);

    if (!db_row(store, row))
        return;
    page->change = db_int(row, 0);
    page->more = true;
    if (!stretch || !excerpt_open(store, bookmark, &it->excerpt)) {
        add_starts(store, page, 0, INT64_MAX);
        row = db_prepare(store, "SELECT min(uuid) FROM devices WHERE present = 1");
        TEXT_COPY(page->gpu, db_row(store, row) ? db_text(row, 0) : NULL);
        return;
    }
    add_starts(store, page, stretch, until->key ? until->key : INT64_MAX);
    page->born = since->key ? stretch_began_wall(since) : db_int(row, 2);
    page->booked = until->key ? until->before : db_int(row, 3);
    page->minutes_since = db_int(row, 4);
    /* Another start may be another release, with other tables. */
    if (bookmark->table == 0 || bookmark->start != db_int(row, 5)) {
        bookmark->start = db_int(row, 5);
        bookmark->upper = page->change;
        bookmark->last_job = db_int(row, 1);
        bookmark->table = 0;
        turn_to_next_table(it);
    }
    bookmark->seen = page->change;
    while (bookmark->base < bookmark->upper && bookmark->table <= COPIED_TABLES &&
           add_rows(store, it))
        turn_to_next_table(it);
    if (bookmark->base >= bookmark->upper || bookmark->table > COPIED_TABLES) {
        *bookmark = passed(store, it);
        page->more = bookmark->base < bookmark->seen;
    }
    bookmark_format(bookmark, page->bookmark);
}

int store_make_page(struct store *store, const char *from, size_t size, struct page *page,
                    struct error *err)
{
    *page = (struct page){.starts = json_array(), .tables = json_object()};
    TEXT_COPY(page->ledger, store->id);
    db_begin_reading(store);
    if (!page->starts || !page->tables)
        db_fail_memory(store);
    fill(store, &(struct making){page, bookmark_parse(from), .size = size});
    if (db_finish(store, err) == 0)
        return 0;
    page_release(page);
    return -1;
}

void page_release(struct page *page)
{
    json_decref(page->starts);
    json_decref(page->tables);
    page->starts = page->tables = NULL;
}

int64_t store_change(struct store *store)
{
    int64_t change = db_integer(store, db_prepare(store, "SELECT change FROM ledger"), UNKNOWN);

    return db_finish(store, NULL) < 0 ? UNKNOWN : change;
}

int64_t store_change_reached(struct store *store, const char *from)
{
    struct bookmark bookmark = bookmark_parse(from);
    bool follows = !bookmark.until && stretch_of(store, &bookmark);

    return db_finish(store, NULL) == 0 && follows ? bookmark.base : 0;
}
