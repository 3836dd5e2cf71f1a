#include "store/hub/ledgers.h"

#include "store/hub/stage.h"
#include "util/random.h"
#include "util/text.h"

struct known ledgers_read(struct store *store, int64_t key)
{
    struct query *row =
        DB_QUERY(store,
                 "SELECT id, node, bookmark, lineage, live, gap_from_us, booked_us, "
                 "pulled_us, offset_us FROM ledgers WHERE key = ?",
                 key);

    if (!db_row(store, row))
        return (struct known){0};

    struct known known = {key,
                          db_int(row, 3),
                          .live = db_int(row, 4),
                          .gap_from = db_is_null(row, 5) ? 0 : max64(db_int(row, 5), 1),
                          .booked = db_int(row, 6),
                          .pulled = db_int(row, 7),
                          .offset = db_int(row, 8)};
    TEXT_COPY(known.id, db_text(row, 0));
    TEXT_COPY(known.node, db_text(row, 1));
    TEXT_COPY(known.bookmark, db_text(row, 2));
    db_run(store, row);
    return known;
}

struct standing ledgers_standing(const struct known *known)
{
    struct standing standing = {known->key, .pulled = known->pulled};

    TEXT_COPY(standing.ledger, known->id);
    TEXT_COPY(standing.bookmark, known->bookmark);
    return standing;
}

/* A job's key is in links that people keep. So a ledger has its old key again in a store that has
 * been rebuilt, and a new one takes a random key, which is hardly another's old one. */
static int64_t choose_key(struct store *store, int64_t wish)
{
    char digits[9];

    for (int tries = 0; tries < 100 && !store->failed; tries++) {
        if (wish > 0 && wish < MOST_LEDGERS && !ledgers_read(store, wish).key)
            return wish;
        if (random_hex(digits, sizeof(digits)) < 0)
            db_fail(store, "cannot choose a key for a ledger: %s", strerror(errno));
        else
            wish = strtoll(digits, NULL, 16) % MOST_LEDGERS;
    }
    db_fail_refused(store, "the hub has seen its limit of two million ledgers");
    return 0;
}

struct known ledgers_add(struct store *store, const struct delivery *delivery, int64_t lineage,
                         int64_t wish)
{
    int64_t key = choose_key(store, wish);

    DB_RUN(store,
           "INSERT INTO ledgers (key, lineage, id, node, address, live, bookmark, booked_us, "
           "pulled_us) VALUES (?, ?, ?, ?, ?, 0, '', 0, 0)",
           "iittt", key, lineage ? lineage : key, delivery->page.ledger, delivery->node,
           delivery->address);
    return ledgers_read(store, key);
}

/* A `change` of -1 tells them from the jobs whose end is known. */
void ledgers_close_jobs(struct store *store, int64_t key)
{
    static const char *const steps[] = {
        "INSERT INTO new_jobs SELECT * FROM jobs WHERE key > ?1 AND key < ?2 AND final + 0 = 0",
        "UPDATE new_jobs SET change = -1, end_us = CASE WHEN start_us > ?3 THEN start_us ELSE ?3 "
        "END "
        "WHERE key > ?1 AND key < ?2 AND end_us IS NULL",
        "UPDATE new_jobs SET final = 1, "
        "end_book_us = coalesce(end_book_us, start_book_us + end_us - start_us) "
        "WHERE key > ?1 AND key < ?2",
    };
    usec_t booked = ledgers_read(store, key).booked;

    stage_merge(store);
    for (size_t i = 0; i < COUNT_OF(steps); i++)
        db_run(store,
               DB_QUERY(store, steps[i], key * LEDGER_KEYS, (key + 1) * LEDGER_KEYS, booked));
    stage_merge(store);
}

/* Returns whether the node had a ledger but `kept`. The gap that follows waits for the next one. */
static bool close_ledgers(struct store *store, const char *node, int64_t kept)
{
    for (bool any = false;; any = true) {
        int64_t key =
            DB_RUN(store, "SELECT key FROM ledgers WHERE node = ? AND live = 1 AND key <> ?", "ti",
                   node, kept);

        if (!key)
            return any;
        DB_RUN(store, "UPDATE ledgers SET live = 0, gap_from_us = booked_us WHERE key = ?", "i",
               key);
        ledgers_close_jobs(store, key);
    }
}

void ledgers_make_live(struct store *store, const struct known *known, struct delivery *delivery)
{
    DB_RUN(store, "UPDATE ledgers SET node = ?1 WHERE lineage = ?2 AND node <> ?1", "ti",
           delivery->node, known->lineage);
    delivery->replaces = close_ledgers(store, delivery->node, known->key);
    DB_RUN(store, "UPDATE ledgers SET live = 1, gap_from_us = NULL, address = ? WHERE key = ?",
           "ti", delivery->address, known->key);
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

void ledgers_book_gaps(struct store *store, int64_t lineage, usec_t until)
{
    int64_t key;

    while ((key = DB_RUN(store,
                         "SELECT key FROM ledgers WHERE lineage = ? AND gap_from_us IS NOT NULL",
                         "i", lineage))) {
        struct known known = ledgers_read(store, key);
        /* Where the two clocks disagree, the gap is the shorter. */
        usec_t from = max64(max64(known.booked, known.booked - known.offset), known.pulled - DAY);
        usec_t to = min64(until, from + LONGEST_DOWNTIME);

        stage_gap(store, key, COPIED_DEVICE_HOURS, from, to);
        stage_gap(store, key, COPIED_DEVICE_MINUTES, from, to);
        stage_merge(store);
        db_run(store, DB_QUERY(store, "UPDATE devices SET present = 0 WHERE key > ? AND key < ?",
                               key * LEDGER_KEYS, (key + 1) * LEDGER_KEYS));
        db_run(store, DB_QUERY(store, "UPDATE ledgers SET gap_from_us = NULL WHERE key = ?", key));
    }
}

/* A GPU can move to another machine, but not under a running job. So the proof is a job that is
 * older than this ledger, and that another node with one of these GPUs has too. */
static struct known find_former(struct store *store, const struct known *known, usec_t born)
{
    return ledgers_read(
        store,
        DB_RUN(
            store,
            "SELECT l.key FROM new_jobs n CROSS JOIN jobs o CROSS JOIN ledgers l CROSS JOIN "
            "devices d WHERE n.key > ?1 AND n.key < ?2 AND n.start_us < ?3 AND NOT EXISTS "
            "(SELECT 1 FROM jobs WHERE jobs.key = n.key AND jobs.start_us < ?3) AND o.id = n.id "
            "AND o.scheduler = n.scheduler AND abs(o.start_us - n.start_us) < 5000000 AND "
            "l.key = o.key / " LEDGER_KEYS_SQL " AND l.lineage <> ?4 AND "
            "d.key > l.key * " LEDGER_KEYS_SQL " AND d.key < (l.key + 1) * " LEDGER_KEYS_SQL
            " AND d.present + 0 = 1 AND d.uuid IN (SELECT uuid FROM new_devices WHERE key > ?1 AND "
            "key < ?2 UNION SELECT uuid FROM devices WHERE key > ?1 AND key < ?2) LIMIT 1",
            "iiii", known->key * LEDGER_KEYS, (known->key + 1) * LEDGER_KEYS, born,
            known->lineage));
}

void ledgers_recognize(struct store *store, struct known known, struct delivery *delivery,
                       usec_t born)
{
    struct known former = find_former(store, &known, delivery->page.born);

    if (!former.key || (delivery->answers && delivery->answers(former.node, delivery->arg)))
        return;
    DB_RUN(store, "UPDATE ledgers SET lineage = ? WHERE lineage = ?", "ii", former.lineage,
           known.lineage);
    known.lineage = former.lineage;
    ledgers_make_live(store, &known, delivery);
    ledgers_book_gaps(store, known.lineage, born);
}

void ledgers_note_starts(struct store *store, const struct page *page, size_t first, size_t end,
                         int64_t key)
{
    for (size_t i = first; i < end; i++)
        DB_RUN(
            store,
            "INSERT INTO starts (id, start_us, ledger, known_as) VALUES (?, ?, ?, nullif(?4, 0)) "
            "ON CONFLICT (id, start_us) DO NOTHING",
            "tiii", page->ledger, page_start(page, i, START_ID), key,
            page_start(page, i, START_HUB_KEY));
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
    close_ledgers(store, node, 0);
    return db_finish(store, err);
}
