/* Reading the books back into memory. */
#include "store/stretches.h"
#include "store/tail.h"
#include "util/text.h"

static void load_devices(struct store *store, struct ledger *ledger)
{
    char sql[DB_SQL_SIZE];
    struct query *rows =
        db_prepare(store, tables_select(sql, device_columns, "FROM devices ORDER BY key"));

    while (db_row(store, rows)) {
        struct device *device = ledger_add_device(ledger, 0);

        if (!device)
            return;
        db_get(rows, 0, device_columns, device);
        device->dirty = device->trimmed = ledger->urgent = false;
        if (device->key != (int64_t)ledger->devices.count)
            db_fail_damaged(store, "a device is missing");
    }
}

static struct device *device_of_row(struct store *store, const struct ledger *ledger,
                                    struct query *row, const struct column *before)
{
    struct device *device = ledger_device(ledger, db_int(row, tables_count(before)));

    if (!device)
        db_fail_damaged(store, "a row names no device");
    return device;
}

static void load_cursors_and_claims(struct store *store, struct ledger *ledger)
{
    char sql[DB_SQL_SIZE];
    struct device *device;
    struct query *rows =
        db_prepare(store, tables_select(sql, cursor_columns, ",device FROM cursors"));

    while (db_row(store, rows) && (device = device_of_row(store, ledger, rows, cursor_columns)))
        db_get(rows, 0, cursor_columns, &device->cursor);

    rows = db_prepare(store, tables_select(sql, device_time_columns, ",device FROM device_totals"));
    while (db_row(store, rows) &&
           (device = device_of_row(store, ledger, rows, device_time_columns)))
        db_get(rows, 0, device_time_columns, &device->total);

    rows = db_prepare(
        store, tables_select(sql, claim_columns, ",device,rowid FROM claims ORDER BY rowid"));
    while (db_row(store, rows) && (device = device_of_row(store, ledger, rows, claim_columns))) {
        struct claim claim = {0};

        claim.id = db_int(rows, db_get(rows, 0, claim_columns, &claim) + 1);
        claim.stored = true;
        ledger->last_claim = max64(ledger->last_claim, claim.id);
        if (claim.kind == CLAIM_PAID)
            ledger->broken |= array_put(&device->paid, claim) < 0;
        else
            ledger->broken |= array_put(&device->claims, claim) < 0;
    }
}

/* Reads "A:B " and moves past it. False at the end of the text, or where it is not of that form. */
static bool next_pair(const char **text, int64_t *a, int64_t *b)
{
    char *end;

    *a = strtoll(*text, &end, 10);
    if (*end != ':')
        return false;
    *b = strtoll(end + 1, &end, 10);
    if (*end != ' ')
        return false;
    *text = end + 1;
    return true;
}

static bool read_weights(struct ledger *ledger, const char *text, int64_t most,
                         weight_list *weights)
{
    int64_t job, amount;

    while (next_pair(&text, &job, &amount)) {
        if (amount < 0 || amount > most)
            return false;
        ledger->broken |= array_put(weights, ((struct weight){job, amount})) < 0;
    }
    return !*text;
}

static bool read_steps(struct ledger *ledger, struct fact *fact, const char *steps)
{
    usec_t end = fact->from;
    int64_t a, b;

    while (next_pair(&steps, &a, &b) && a > 0 && a < FOREVER && end < FOREVER && b >= PERCENT_GAP &&
           b <= 100) {
        struct step *step = array_push(&fact->steps);

        end += a;
        if (step)
            *step = (struct step){end, (int)b};
        ledger->broken |= !step;
    }
    return !*steps && (fact->kind != FACT_TIME || end == fact->to);
}

static void load_facts(struct store *store, struct ledger *ledger, int64_t posted)
{
    char sql[DB_SQL_SIZE];
    struct device *device;
    struct query *rows =
        db_prepare(store, tables_select(sql, fact_columns,
                                        ",device,steps,weights,video FROM facts ORDER BY id"));

    while (db_row(store, rows) && (device = device_of_row(store, ledger, rows, fact_columns))) {
        struct fact *fact = array_push(&device->facts);

        ledger->broken |= !fact;
        if (!fact)
            return;
        int at = db_get(rows, 0, fact_columns, fact) + 1;
        const char *steps = db_text(rows, at);
        const char *weights = db_text(rows, at + 1);
        if (!steps || !weights || !read_steps(ledger, fact, steps) ||
            !read_weights(ledger, weights, INT64_MAX, &fact->weights) ||
            !read_weights(ledger, db_text_or_empty(rows, at + 2), VIDEO_UNKNOWN, &fact->video))
            db_fail_damaged(store, "a sample cannot be read");
        fact->stored = true;
        fact->booked = fact->id <= posted;
        ledger->last_fact = max64(ledger->last_fact, fact->id);
    }
}

static void load_jobs(struct store *store, struct ledger *ledger)
{
    char sql[DB_SQL_SIZE];
    struct job *job;
    struct query *rows = db_prepare(
        store, tables_select(sql, job_columns,
                             "FROM jobs WHERE key IN (SELECT key FROM jobs WHERE final = 0 "
                             "UNION SELECT job FROM claims) ORDER BY key"));

    while (db_row(store, rows) && (job = tables_read_job(store, rows))) {
        if (!ledger_adopt_job(ledger, job))
            return;
        ARRAY_FOREACH(gpu, &job->gpus)
            if (!ledger_device(ledger, gpu->device))
                db_fail_damaged(store, "a job names no device");
    }
}

static struct ledger *finish_loading(struct store *store, struct ledger *ledger, struct error *err)
{
    if (!ledger || ledger->broken)
        db_fail_memory(store);
    if (db_finish(store, err) == 0)
        return ledger;
    ledger_destroy(ledger);
    return NULL;
}

struct ledger *store_load(struct store *store, const struct thresholds *thresholds,
                          struct store_clock *clock, struct error *err)
{
    struct ledger *ledger = ledger_create(thresholds);
    char sql[DB_SQL_SIZE];
    struct query *row = db_prepare(
        store, tables_select(sql, clock_columns, ",rules,last_job,posted_fact,node FROM ledger"));

    if (!ledger || !db_row(store, row))
        return finish_loading(store, ledger, err);

    int at = db_get(row, 0, clock_columns, clock);
    int64_t rules = db_int(row, at), posted = db_int(row, at + 2);
    ledger->last_job = db_int(row, at + 1);
    ledger->last_fact = posted;
    ledger->skew = clock->wall - clock->book;
    TEXT_COPY(ledger->node, db_text(row, at + 3));
    stretches_load(store, ledger);
    load_devices(store, ledger);
    load_cursors_and_claims(store, ledger);
    load_facts(store, ledger, posted);
    if (!store->failed)
        tail_load(store, ledger, clock->book, posted);
    load_jobs(store, ledger);
    /* The tail may be newer than the clock. */
    ARRAY_FOREACH(device, &ledger->devices)
        clock->book =
            max64(clock->book, max64((*device)->cursor.until, (*device)->cursor.ring.read_at));
    clock->wall = clock->book + ledger->skew;
    if (!store->failed)
        ledger_book(ledger);
    if (!store->failed && rules != BOOKING_RULES)
        ledger_close_window(ledger);
    return finish_loading(store, ledger, err);
}
