/* A hub's side of copying: which ledger a page belongs to, and what becomes of one that its node
 * has lost or taken back. */
#include <stdio.h>

#include "store/hub.h"
#include "store/hub/postgres.h"
#include "store/hub/stage.h"
#include "store/sqlite.h"
#include "util/text.h"

/* With more, keys would not be exact in JavaScript. */
#define MOST_LEDGERS ((int64_t)1 << 21)

struct known {
    int64_t key;
    bool live;
    usec_t booked;
};

bool store_is_postgres(const char *where)
{
    return text_after(where, "postgresql://") || text_after(where, "postgres://");
}

struct store *store_open_hub(const char *where, struct error *err)
{
    struct store *store = store_is_postgres(where) ? postgres_open(where, true, err)
                                                   : sqlite_open_hub(where, true, err);

    if (!store)
        return NULL;
    stage_create(store);
    return db_finish_opening(store, err);
}

struct store *store_open_hub_to_read(const char *where, struct error *err)
{
    return store_is_postgres(where) ? postgres_open(where, false, err)
                                    : sqlite_open_hub(where, false, err);
}

static json_t *number_or_null(struct query *row, int column)
{
    return db_is_null(row, column) ? json_null() : json_integer(db_int(row, column));
}

static json_t *present_devices(struct store *store, const char *node)
{
    struct query *rows = db_prepare(
        store, "SELECT uuid, gpu_index, name, memory_total_bytes, instance FROM ledgers l CROSS "
               "JOIN devices d "
               "WHERE node = ? AND (live = 1 OR gap_from_us IS NOT NULL) AND d.key > l.key "
               "* " LEDGER_KEYS_SQL " AND d.key < (l.key + 1) * " LEDGER_KEYS_SQL
               " AND present = 1 ORDER BY gpu_index, instance");
    json_t *devices = json_array();

    db_set_text(rows, 1, node);
    while (db_row(store, rows))
        if (json_array_append_new(
                devices, json_pack("{s:s?, s:I, s:s?, s:o, s:o}", "uuid", db_text(rows, 0), "index",
                                   (json_int_t)db_int(rows, 1), "name", db_text(rows, 2),
                                   "memory_total_bytes", number_or_null(rows, 3), "instance",
                                   number_or_null(rows, 4))) < 0)
            db_fail_memory(store);
    return devices;
}

/* From a row that begins with key, id, bookmark and pulled_us. */
static void read_standing(struct query *row, struct standing *standing)
{
    standing->key = db_int(row, 0);
    TEXT_COPY(standing->ledger, db_text(row, 1));
    TEXT_COPY(standing->bookmark, db_text(row, 2));
    standing->pulled = db_int(row, 3);
}

int store_each_standing(struct store *store,
                        void (*visit)(const char *address, const char *node,
                                      const struct standing *standing, json_t *devices, void *arg),
                        void *arg, struct error *err)
{
    db_begin_reading(store);

    struct query *rows = db_prepare(store, "SELECT key, id, bookmark, pulled_us, address, node "
                                           "FROM ledgers WHERE live = 1 ORDER BY pulled_us DESC");
    while (db_row(store, rows)) {
        json_t *devices = present_devices(store, db_text(rows, 5));
        struct standing standing;

        read_standing(rows, &standing);
        if (!store->failed)
            visit(db_text(rows, 4), db_text(rows, 5), &standing, devices, arg);
        json_decref(devices);
    }
    return db_finish(store, err);
}

static int64_t add_ledger(struct store *store, const char *id, const struct delivery *delivery)
{
    int64_t key = db_integer(store, db_prepare(store, "SELECT max(key) FROM ledgers"), 0) + 1;
    struct query *insert = DB_QUERY(
        store,
        "INSERT INTO ledgers (key, id, node, address, live, bookmark, booked_us, pulled_us) "
        "VALUES (?, ?, ?, ?, 0, '', 0, 0)",
        key);

    if (key >= MOST_LEDGERS)
        db_fail_refused(store, "the hub has seen its limit of two million ledgers");
    db_set_text(insert, 2, id);
    db_set_text(insert, 3, delivery->node);
    db_set_text(insert, 4, delivery->address);
    db_run(store, insert);
    return key;
}

/* The same id at the same address is a node that has been renamed. Anywhere else, under another
 * name, it is a copy of a disk, and has its own life. */
static struct known find_ledger(struct store *store, struct delivery *delivery)
{
    struct query *row = db_prepare(
        store,
        "SELECT key, id, bookmark, pulled_us, live, booked_us FROM ledgers WHERE id = ?1 AND "
        "(node = ?2 OR address = ?3) ORDER BY CASE WHEN node = ?2 THEN 0 ELSE 1 END LIMIT 1");

    db_set_text(row, 1, delivery->page.ledger);
    db_set_text(row, 2, delivery->node);
    db_set_text(row, 3, delivery->address);
    delivery->standing = (struct standing){0};
    TEXT_COPY(delivery->standing.ledger, delivery->page.ledger);
    if (!db_row(store, row))
        return (struct known){0};
    read_standing(row, &delivery->standing);
    return (struct known){db_int(row, 0), db_int(row, 4), db_int(row, 5)};
}

/* Ends, at the last sample, that ledger's open jobs with keys above `after`. */
static void close_jobs(struct store *store, int64_t ledger, int64_t after, usec_t booked)
{
    static const char *const steps[] = {
        "INSERT INTO new_jobs SELECT * FROM jobs WHERE key > ?1 AND key < ?2 AND final + 0 = 0",
        "UPDATE new_jobs SET end_us = CASE WHEN start_us > ?3 THEN start_us ELSE ?3 END "
        "WHERE key > ?1 AND key < ?2 AND end_us IS NULL",
        "UPDATE new_jobs SET final = 1, "
        "end_book_us = coalesce(end_book_us, start_book_us + end_us - start_us) "
        "WHERE key > ?1 AND key < ?2",
    };

    for (size_t i = 0; i < COUNT_OF(steps); i++)
        db_run(store, DB_QUERY(store, steps[i], ledger * LEDGER_KEYS + after,
                               (ledger + 1) * LEDGER_KEYS, booked));
    stage_merge(store);
}

/* Returns whether the node had a ledger. The gap that follows waits for its next one's start. */
static bool close_ledgers(struct store *store, const char *node)
{
    for (bool any = false;; any = true) {
        struct query *row =
            db_prepare(store, "SELECT key, booked_us FROM ledgers WHERE node = ? AND live = 1");

        db_set_text(row, 1, node);
        if (!db_row(store, row))
            return any;

        int64_t key = db_int(row, 0);
        usec_t booked = db_int(row, 1);
        db_run(store, row);
        db_run(store,
               DB_QUERY(store,
                        "UPDATE ledgers SET live = 0, bookmark = '', gap_from_us = booked_us "
                        "WHERE key = ?",
                        key));
        close_jobs(store, key, 0, booked);
    }
}

/* The first of the rows has some time booked already. */
static void stage_gap(struct store *store, int64_t ledger, enum copied_table which, usec_t from,
                      usec_t to)
{
    const struct copied *table = copied_table(which);
    char sql[DB_SQL_SIZE] = "";

    text_append(sql, sizeof(sql), "INSERT INTO new_%s (start_us,device,change,", table->name);
    db_list(sql, device_time_columns, "@");
    text_append(sql, sizeof(sql), ") SELECT ?3, d.key, 0");
    for (const struct column *column = device_time_columns; column->name; column++)
        text_append(sql, sizeof(sql), ", coalesce(o.%s, 0)%s", column->name,
                    text_in_list("elapsed_us gap_us", column->name) ? " + ?4" : "");
    text_append(sql, sizeof(sql),
                " FROM devices d LEFT JOIN %s o ON o.start_us = ?3 AND o.device = d.key "
                "WHERE d.key > ?1 AND d.key < ?2 AND present = 1",
                table->name);

    usec_t since = table->step == MINUTE ? minutes_since(store) : -FOREVER;
    while ((from = minutes_next_kept(store, from, since)) < to && !store->failed) {
        usec_t row = clock_floor(from, table->step), end = min64(row + table->step, to);

        db_run(store, DB_QUERY(store, sql, ledger * LEDGER_KEYS, (ledger + 1) * LEDGER_KEYS, row,
                               end - from));
        from = end;
    }
}

/* Books the time from each lost ledger's last sample to `until` as a gap of its devices. */
static void book_gaps(struct store *store, const char *node, usec_t until)
{
    for (;;) {
        struct query *row = db_prepare(store, "SELECT key, gap_from_us, pulled_us FROM ledgers "
                                              "WHERE node = ? AND gap_from_us IS NOT NULL");

        db_set_text(row, 1, node);
        if (!db_row(store, row))
            return;

        int64_t key = db_int(row, 0);
        /* Our own clock bounds what a node's can make us write. */
        usec_t from = max64(db_int(row, 1), db_int(row, 2) - DAY);
        db_run(store, row);
        stage_gap(store, key, COPIED_DEVICE_HOURS, from, until);
        stage_gap(store, key, COPIED_DEVICE_MINUTES, from, until);
        stage_merge(store);
        db_run(store, DB_QUERY(store, "UPDATE devices SET present = 0 WHERE key > ? AND key < ?",
                               key * LEDGER_KEYS, (key + 1) * LEDGER_KEYS));
        db_run(store, DB_QUERY(store, "UPDATE ledgers SET gap_from_us = NULL WHERE key = ?", key));
    }
}

/* A ledger that has gone back will use the keys of the jobs that it has lost again. The hub keeps
 * those jobs, under a ledger of their own. */
static void set_aside_lost_jobs(struct store *store, const struct known *known,
                                const struct delivery *delivery)
{
    static const char *const steps[] = {
        "UPDATE job_minutes SET job = job + ?3 WHERE job > ?1 AND job < ?2 AND start_us >= "
        "(SELECT min(start_us) FROM job_hours WHERE job > ?1 AND job < ?2)",
        "UPDATE job_hours SET job = job + ?3 WHERE job > ?1 AND job < ?2",
        "UPDATE job_gpus SET job = job + ?3 WHERE job > ?1 AND job < ?2",
        "UPDATE incidents SET number = number + ?3 WHERE job > ?4 AND job < ?2 AND number > ?1 AND "
        "number < ?2",
        "UPDATE incidents SET job = job + ?3 WHERE job > ?1 AND job < ?2",
        "UPDATE jobs SET part_of = part_of + ?3 WHERE part_of > ?1 AND part_of < ?2",
        "UPDATE jobs SET key = key + ?3 WHERE key > ?1 AND key < ?2",
    };
    int64_t first = known->key * LEDGER_KEYS, after = first + delivery->page.rewound;
    char id[LEDGER_ID_SIZE + 16];

    if (!db_integer(store,
                    DB_QUERY(store, "SELECT count(*) FROM jobs WHERE key > ? AND key < ?", after,
                             first + LEDGER_KEYS),
                    0))
        return;
    close_jobs(store, known->key, delivery->page.rewound, known->booked);
    snprintf(id, sizeof(id), "lost by %s", delivery->page.ledger);

    int64_t shift = (add_ledger(store, id, delivery) - known->key) * LEDGER_KEYS;
    for (size_t i = 0; i < COUNT_OF(steps); i++)
        db_run(store, DB_QUERY(store, steps[i], after, first + LEDGER_KEYS, shift, first));
}

static void take_page(struct store *store, struct delivery *delivery, usec_t now)
{
    const struct page *page = &delivery->page;
    struct known known = find_ledger(store, delivery);

    delivery->replaces = false;
    if (!(delivery->taken = text_equal(delivery->from, delivery->standing.bookmark)))
        return;
    if (!known.live)
        delivery->replaces = close_ledgers(store, delivery->node);
    if (!known.key)
        known.key = add_ledger(store, page->ledger, delivery);
    if (page->rewound != UNKNOWN)
        set_aside_lost_jobs(store, &known, delivery);

    struct query *update =
        DB_QUERY(store,
                 "UPDATE ledgers SET live = 1, gap_from_us = NULL, booked_us = ?2, "
                 "pulled_us = ?3, node = ?4, address = ?5, bookmark = ?6 WHERE key = ?1",
                 known.key, page->booked, now);
    db_set_text(update, 4, delivery->node);
    db_set_text(update, 5, delivery->address);
    db_set_text(update, 6, page->bookmark);
    db_run(store, update);
    if (page->born && (!known.live || !known.booked))
        book_gaps(store, delivery->node, min64(page->born, now + HOUR));
    stage_page(store, page, known.key);
    delivery->standing.key = known.key;
    delivery->standing.pulled = now;
    TEXT_COPY(delivery->standing.bookmark, page->bookmark);
}

int store_take_pages(struct store *store, struct delivery *const *deliveries, size_t count,
                     usec_t now, struct error *err)
{
    db_begin_writing(store);
    db_run(store, db_prepare(store, "UPDATE ledger SET change = change + 1"));
    for (size_t i = 0; i < count; i++)
        take_page(store, deliveries[i], now);
    if (count > 0)
        stage_merge(store);
    return db_finish(store, err);
}

bool store_was_refusal(const struct store *store)
{
    return store->refusal;
}

usec_t store_latest_booking(struct store *store)
{
    usec_t latest = db_integer(
        store, db_prepare(store, "SELECT max(booked_us) FROM ledgers WHERE live = 1"), 0);

    return db_finish(store, NULL) < 0 ? 0 : latest;
}

int store_retire_unlisted(struct store *store, usec_t before,
                          bool (*is_listed)(const char *node, void *arg), void *arg,
                          struct error *err)
{
    struct query *rows =
        DB_QUERY(store, "SELECT node FROM ledgers WHERE live = 1 AND pulled_us < ?", before);
    char node[NODE_NAME_SIZE] = "";

    while (!*node && db_row(store, rows))
        if (!is_listed(db_text(rows, 0), arg))
            TEXT_COPY(node, db_text(rows, 0));
    if (db_finish(store, err) < 0)
        return -1;
    if (!*node)
        return 0;
    db_begin_writing(store);
    close_ledgers(store, node);
    return db_finish(store, err);
}
