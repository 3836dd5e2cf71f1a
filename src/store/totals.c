/* The rows that make up a window, and the devices' sums over one. */
#include "store/spans.h"
#include "store/tables.h"
#include "util/text.h"

static void add_span(struct spans *spans, const char *rows, usec_t since, usec_t until)
{
    if (since < until)
        spans->at[spans->count++] = (struct span){rows, since, until, 1};
    else if (since > until)
        spans->at[spans->count++] = (struct span){rows, until, since, -1};
}

struct spans spans_of(struct window window, usec_t longest, usec_t summed_since)
{
    static const char *const rows[] = {"minutes", "hours", "days", "weeks"};
    static const usec_t steps[] = {MINUTE, HOUR, DAY, WEEK};
    struct spans spans = {0};
    int size = 0;

    for (; size + 1 < (int)COUNT_OF(steps) && steps[size] < longest; size++) {
        usec_t step = steps[size + 1], first = clock_floor(window.since + step - 1, step);
        usec_t last = window.until == FOREVER ? FOREVER : clock_floor(window.until, step);

        if (first >= last)
            break;
        if (size > 0 && first - window.since > step / 2 && first - step >= summed_since)
            first -= step;
        if (size > 0 && window.until - last > step / 2 && last >= summed_since)
            last += step;
        add_span(&spans, rows[size], window.since, first);
        add_span(&spans, rows[size], last, window.until);
        window = (struct window){first, last};
    }
    add_span(&spans, rows[size], window.since, max64(window.since, window.until));
    return spans;
}

struct sum {
    int64_t device; /* 0 for a free place */
    struct device_time time;
};

/* An open hash table. SQLite would sort the rows to group them, which takes twice as long. */
struct sums {
    struct sum *at;
    size_t count, room;
};

static struct sum *place_of(const struct sums *sums, int64_t device)
{
    size_t i = (size_t)((uint64_t)device * 0x9e3779b97f4a7c15u >> 32);

    while (sums->at[i &= sums->room - 1].device && sums->at[i].device != device)
        i++;
    return &sums->at[i];
}

static struct sum *sum_of(struct store *store, struct sums *sums, int64_t device)
{
    if (2 * sums->count >= sums->room) {
        struct sums wider = {NULL, sums->count, sums->room ? 2 * sums->room : 64};

        if (!(wider.at = calloc(wider.room, sizeof(*wider.at)))) {
            db_fail_memory(store);
            return NULL;
        }
        for (size_t i = 0; i < sums->room; i++)
            if (sums->at[i].device)
                *place_of(&wider, sums->at[i].device) = sums->at[i];
        free(sums->at);
        *sums = wider;
    }

    struct sum *sum = place_of(sums, device);
    sums->count += !sum->device;
    sum->device = device;
    return sum;
}

static void add_rows(struct store *store, struct sums *sums, struct query *rows, int sign)
{
    struct device_time time;
    struct sum *sum;

    while (db_row(store, rows) && (sum = sum_of(store, sums, db_int(rows, 0)))) {
        db_get(rows, 1, device_time_columns, &time);
        device_time_add(&sum->time, &time, sign);
    }
}

static void add_here(struct store *store, struct sums *sums, const struct spans *spans)
{
    for (const struct span *span = spans->at; span < spans->at + spans->count; span++) {
        char sql[DB_SQL_SIZE] = "SELECT device,";

        db_list(sql, device_time_columns, "@");
        text_append(sql, sizeof(sql), " FROM device_%s WHERE start_us >= ? AND start_us < ?",
                    span->rows);
        add_rows(store, sums, DB_QUERY(store, sql, span->since, span->until), span->sign);
    }
}

/* It adds integers as decimals, which is slow. A double is exact for 285 years of one device. */
static void add_on_server(struct store *store, struct sums *sums, const struct spans *spans)
{
    char sql[DB_SQL_SIZE] = "SELECT device,";
    int64_t times[2 * COUNT_OF(spans->at)], *next = times;

    db_list(sql, device_time_columns, "sum(sign * @::float8)::bigint");
    for (const struct span *span = spans->at; span < spans->at + spans->count; span++) {
        text_append(sql, sizeof(sql), " %s SELECT device, %d::float8 AS sign,",
                    span == spans->at ? "FROM (" : "UNION ALL", span->sign);
        db_list(sql, device_time_columns, "@");
        text_append(sql, sizeof(sql), " FROM device_%s WHERE start_us >= ? AND start_us < ?",
                    span->rows);
        *next++ = span->since;
        *next++ = span->until;
    }
    text_append(sql, sizeof(sql), ") AS s GROUP BY device");
    if (spans->count > 0)
        add_rows(store, sums, db_bind(store, sql, times, (size_t)(next - times)), 1);
}

static void visit_devices(struct store *store, struct sums *sums,
                          int (*visit)(const struct device_total *total, void *arg), void *arg)
{
    struct query *rows = db_prepare(
        store, store->hub ? "SELECT d.key, present, uuid, name, gpu_index, node, "
                            "coalesce(instance, -1) FROM devices d "
                            "JOIN ledgers l ON l.key = d.key / " LEDGER_KEYS_SQL " ORDER BY d.key"
                          : "SELECT key, present, uuid, name, gpu_index, NULL, "
                            "coalesce(instance, -1) FROM devices "
                            "ORDER BY key");

    while (db_row(store, rows)) {
        struct device_total total = {.index = db_int(rows, 4), .instance = db_int(rows, 6)};

        if (sums->room > 0)
            total.time = place_of(sums, db_int(rows, 0))->time;
        total.divided = !db_int(rows, 1) && total.time.elapsed == 0;
        if (total.divided && total.time.metered == 0)
            continue;
        total.uuid = db_text(rows, 2);
        total.name = db_text(rows, 3);
        total.node = db_text(rows, 5);
        if (visit(&total, arg) < 0)
            db_fail_memory(store);
    }
}

int store_each_device_total(struct store *store, struct window window,
                            int (*visit)(const struct device_total *total, void *arg), void *arg,
                            struct error *err)
{
    struct sums sums = {0};

    db_begin_reading(store);

    /* The week in which dropping stopped has no true row. */
    usec_t kept = db_integer(store, db_prepare(store, "SELECT hours_since_us FROM ledger"), 0);
    window.since = max64(window.since, kept);

    struct spans spans = spans_of(window, store->hub ? WEEK : HOUR, kept);
    (store->engine->remote ? add_on_server : add_here)(store, &sums, &spans);
    visit_devices(store, &sums, visit, arg);
    free(sums.at);
    return db_finish(store, err);
}
