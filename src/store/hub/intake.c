/* A hub's side of copying: opening its store, and taking pages. */
#include "core/status.h"
#include "store/hub/introduce.h"
#include "store/hub/postgres.h"
#include "store/hub/stage.h"
#include "store/hub/sums.h"
#include "store/sqlite.h"
#include "util/text.h"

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
    sums_make_missing(store);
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

int store_each_standing(struct store *store,
                        void (*visit)(const char *address, const char *node,
                                      const struct standing *standing, json_t *devices, void *arg),
                        void *arg, struct error *err)
{
    db_begin_reading(store);

    struct query *rows = db_prepare(
        store, "SELECT key, address FROM ledgers WHERE live = 1 ORDER BY pulled_us DESC");
    while (db_row(store, rows)) {
        struct known known = ledgers_read(store, db_int(rows, 0));
        struct standing standing = ledgers_standing(&known);
        json_t *devices = present_devices(store, known.node);

        if (!store->failed)
            visit(db_text(rows, 1), known.node, &standing, devices, arg);
        json_decref(devices);
    }
    return db_finish(store, err);
}

/* `n` began before the excerpt did, and `o` is the same run in an earlier ledger of its node. */
#define TWINS_SQL                                                                                  \
    "CROSS JOIN jobs o CROSS JOIN ledgers l WHERE n.key > ?1 AND n.key < ?2 AND n.start_us < ?3 "  \
    "AND o.id = n.id AND o.scheduler = n.scheduler AND (o.key + 0 < ?1 OR o.key + 0 > ?2) AND "    \
    "l.key = o.key / " LEDGER_KEYS_SQL " AND l.lineage = ?4 AND l.live = 0 AND "                   \
    "(o.start_book_us = n.start_book_us OR "                                                       \
    "(o.start_us < n.start_us + 5000000 AND o.end_us > n.start_us))"

/* What an excerpt says of a job from before it only adds to what we have, and never ends or revives
 * it. Of the staged rows, those that add nothing are dropped. */
static void sift_excerpt(struct store *store, const struct known *known, struct delivery *delivery)
{
    static const char *const steps[] = {
        "DELETE FROM new_jobs WHERE key IN (SELECT n.key FROM new_jobs n " TWINS_SQL
        " AND o.change >= 0)",
        "DELETE FROM new_jobs WHERE key > ?1 AND key < ?2 AND start_us < ?3 AND end_us IS NOT NULL "
        "AND allocated_us = 0 AND unheld_busy_us = 0 AND NOT EXISTS "
        "(SELECT 1 FROM jobs WHERE jobs.key = new_jobs.key)",
        "INSERT INTO kin SELECT DISTINCT o.key FROM new_jobs n " TWINS_SQL
        " AND NOT EXISTS (SELECT 1 FROM jobs WHERE jobs.key = n.key) ON CONFLICT (key) DO NOTHING",
    };
    const int64_t values[] = {known->key * LEDGER_KEYS, (known->key + 1) * LEDGER_KEYS,
                              delivery->page.born, known->lineage};
    struct query *ended =
        db_bind(store,
                "SELECT n.key - ?1, n.start_us + o.end_us - o.start_us FROM new_jobs n " TWINS_SQL
                " AND o.change >= 0 AND n.end_us IS NULL",
                values, COUNT_OF(values));

    for (int i = 0; i < PAGE_ENDINGS && db_row(store, ended); i++)
        delivery->standing.endings[i] = (struct ending){db_int(ended, 0), db_int(ended, 1)};
    for (size_t i = 0; i < COUNT_OF(steps); i++)
        db_run(store, db_bind(store, steps[i], values, COUNT_OF(values)));
    for (enum copied_table which = 0; which < COPIED_TABLES; which++) {
        const struct copied *table = copied_table(which);
        char sql[DB_SQL_SIZE] = "";

        text_append(
            sql, sizeof(sql),
            "DELETE FROM new_%s WHERE job > ?1 AND job < ?2 AND job NOT IN (SELECT key FROM "
            "new_jobs) AND NOT EXISTS (SELECT 1 FROM jobs WHERE key = job)",
            table->name);
        if (text_in_list(table->primary, "job"))
            db_run(store, db_bind(store, sql, values, 2));
    }
}

static void take_rows(struct store *store, const struct known *known, struct delivery *delivery,
                      usec_t now, usec_t offset)
{
    const struct page *page = &delivery->page;
    struct bookmark from = bookmark_parse(known->bookmark);
    usec_t born = min64(page->born, page->born - offset);

    if (known->live && !text_equal(known->node, delivery->node))
        ledgers_make_live(store, known, delivery);
    DB_RUN(store,
           "UPDATE ledgers SET booked_us = ?2, pulled_us = ?3, bookmark = ?4, offset_us = ?5, "
           "wrong_by_us = coalesce(nullif(?5, 0), wrong_by_us) WHERE key = ?1",
           "iiiti", known->key, page->booked, now, page->bookmark, offset);
    ledgers_note_starts(store, page, 0, json_array_size(page->starts), known->key);
    if (known->live && page->born && !known->booked)
        ledgers_book_gaps(store, known->lineage, born);
    stage_page(store, page, known->key);
    TEXT_COPY(delivery->standing.bookmark, page->bookmark);
    delivery->standing.pulled = now;
    if (from.since)
        sift_excerpt(store, known, delivery);
    else if (known->live && stage_has_older_job(page))
        ledgers_recognize(store, *known, delivery, born);
    if (!from.until || page->more)
        return;
    /* That was the past, and the present is yet to be introduced. */
    ledgers_close_jobs(store, known->key);
    db_run(store, DB_QUERY(store, "UPDATE devices SET present = 0 WHERE key > ? AND key < ?",
                           known->key * LEDGER_KEYS, (known->key + 1) * LEDGER_KEYS));
    delivery->standing = (struct standing){0};
    delivery->taken = false;
}

static void take_page(struct store *store, struct delivery *delivery, usec_t now)
{
    const struct page *page = &delivery->page;
    usec_t offset = llabs(page->now - now) < CLOCK_TOLERANCE ? 0 : page->now - now;

    delivery->replaces = delivery->restored = false;

    struct known known = ledgers_read(
        store, page->bookmark[0] ? delivery->from.key : introduce(store, delivery, offset));
    if (!text_equal(known.id, page->ledger) ||
        (!known.live && !bookmark_parse(known.bookmark).until))
        known = (struct known){0};
    delivery->standing = ledgers_standing(&known);
    delivery->taken =
        known.key && page->bookmark[0] && text_equal(delivery->from.bookmark, known.bookmark);
    if (delivery->taken)
        take_rows(store, &known, delivery, now, offset);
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
