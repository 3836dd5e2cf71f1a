#include "store/rollup/devices.h"

#include "store/tables.h"
#include "store/tiling.h"
#include "util/text.h"

enum {
    AT_KEY,
    AT_PRESENT,
    AT_UUID,
    AT_MODEL,
    AT_INDEX,
    AT_INSTANCE,
    AT_SHARE,
    AT_NODE,
};

/* By device. SQLite would sort the rows to group them, which takes twice as long. */
struct sums {
    struct numbering keys;
    ARRAY(struct device_time) times;
};

static void add_rows(struct store *store, struct sums *sums, struct query *rows, int sign)
{
    while (db_row(store, rows)) {
        int64_t key = db_int(rows, 0);
        int number = numbering_add(&sums->keys, &key, sizeof(key));
        struct device_time time;

        if (number < 0 || (number == (int)sums->times.count && !array_push(&sums->times))) {
            db_fail_memory(store);
            return;
        }
        db_get(rows, 1, device_time_columns, &time);
        device_time_add(&sums->times.at[number], &time, sign);
    }
}

static void add_here(struct store *store, struct sums *sums, const struct tiling *tiling)
{
    for (const struct tile *tile = tiling->at; tile < tiling->at + tiling->count; tile++) {
        char sql[DB_SQL_SIZE] = "SELECT device,";

        db_list(sql, device_time_columns, "@");
        text_append(sql, sizeof(sql), " FROM device_%s WHERE start_us >= ? AND start_us < ?",
                    tile->rows);
        add_rows(store, sums, DB_QUERY(store, sql, tile->since, tile->until), tile->sign);
    }
}

/* It adds integers as decimals, which is slow. A double is exact for 285 years of one device. */
static void add_on_server(struct store *store, struct sums *sums, const struct tiling *tiling)
{
    char sql[DB_SQL_SIZE] = "SELECT device,";
    int64_t times[2 * COUNT_OF(tiling->at)], *next = times;

    db_list(sql, device_time_columns, "sum(sign * @::float8)::bigint");
    for (const struct tile *tile = tiling->at; tile < tiling->at + tiling->count; tile++) {
        text_append(sql, sizeof(sql), " %s SELECT device, %d::float8 AS sign,",
                    tile == tiling->at ? "FROM (" : "UNION ALL", tile->sign);
        db_list(sql, device_time_columns, "@");
        text_append(sql, sizeof(sql), " FROM device_%s WHERE start_us >= ? AND start_us < ?",
                    tile->rows);
        *next++ = tile->since;
        *next++ = tile->until;
    }
    text_append(sql, sizeof(sql), ") AS s GROUP BY device");
    if (tiling->count > 0)
        add_rows(store, sums, db_bind(store, sql, times, (size_t)(next - times)), 1);
}

static void read_sums(struct store *store, const edge_list *edges, struct sums *sums)
{
    /* The week in which dropping stopped has no true row. */
    usec_t kept = db_integer(store, db_prepare(store, "SELECT hours_since_us FROM ledger"), 0);
    struct tiling tiling = tiling_of((struct window){max64(edges->at[0], kept), edges->at[1]},
                                     store->hub ? WEEK : HOUR, kept);

    (store->engine->remote ? add_on_server : add_here)(store, sums, &tiling);
}

/* One that is neither present nor has time in the window is left out, unless its instances stand
 * for it and it has their energy. */
static void add_own_time(struct rollup *rollup, const struct sums *sums, struct query *row,
                         const struct rollup_device *device)
{
    int64_t key = db_int(row, AT_KEY);
    size_t number = (size_t)numbering_find(&sums->keys, &key, sizeof(key));
    struct device_time time = sums->times.at && number < sums->times.count
                                  ? sums->times.at[number]
                                  : (struct device_time){0};
    bool divided = !db_int(row, AT_PRESENT) && time.elapsed == 0;

    if (!divided || time.metered != 0)
        rollup_add_device(rollup, device, db_int(row, AT_SHARE), divided, &time);
}

static void add_kind(struct store *store, struct device_kinds *kinds, int64_t key,
                     struct rollup_kind kind)
{
    if (numbering_add(&kinds->keys, &key, sizeof(key)) < 0 || array_put(&kinds->list, kind) < 0)
        db_fail_memory(store);
    else
        kinds->differ |= memcmp(&kind, kinds->list.at, sizeof(kind)) != 0;
}

void device_kinds_read(struct store *store, struct rollup *rollup, struct device_kinds *kinds)
{
    const char *own = store->hub ? "" : text_or_empty(rollup->node);
    struct sums sums = {0};

    if (rollup->with_devices)
        read_sums(store, &rollup->edges, &sums);
    add_kind(store, kinds, 0,
             rollup_kind(rollup, &(struct rollup_device){"", own, "", UNKNOWN, UNKNOWN}));

    struct query *rows = db_prepare(
        store, store->hub ? "SELECT d.key, present, uuid, name, gpu_index, coalesce(instance, -1), "
                            "share, node FROM devices d "
                            "JOIN ledgers l ON l.key = d.key / " LEDGER_KEYS_SQL " ORDER BY d.key"
                          : "SELECT key, present, uuid, name, gpu_index, coalesce(instance, -1), "
                            "share FROM devices ORDER BY key");
    while (db_row(store, rows)) {
        struct rollup_device device = {
            db_text_or_empty(rows, AT_MODEL), store->hub ? db_text(rows, AT_NODE) : own,
            db_text_or_empty(rows, AT_UUID), db_int(rows, AT_INDEX), db_int(rows, AT_INSTANCE)};

        add_kind(store, kinds, db_int(rows, AT_KEY), rollup_kind(rollup, &device));
        if (rollup->with_devices)
            add_own_time(rollup, &sums, rows, &device);
    }
    numbering_free(&sums.keys);
    array_free(&sums.times);
}

struct rollup_kind device_kind(const struct device_kinds *kinds, int64_t key)
{
    int number = kinds->differ ? numbering_find(&kinds->keys, &key, sizeof(key)) : 0;

    return kinds->list.at[max64(number, 0)];
}

void device_kinds_free(struct device_kinds *kinds)
{
    numbering_free(&kinds->keys);
    array_free(&kinds->list);
}
