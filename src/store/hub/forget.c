/* Anonymising a user on a hub. */
#include "store/hub.h"
#include "store/hub/stage.h"
#include "util/text.h"

#define JOBS_AT_ONCE 1000

int store_each_forgetting(struct store *store,
                          void (*visit)(const struct forgetting *order, void *arg), void *arg,
                          struct error *err)
{
    struct query *rows = db_prepare(
        store, "SELECT user_name, pseudonym, before_us FROM forgotten ORDER BY before_us");

    while (db_row(store, rows)) {
        struct forgetting order = {.before = db_int(rows, 2)};

        TEXT_COPY(order.user, db_text(rows, 0));
        TEXT_COPY(order.pseudonym, db_text(rows, 1));
        visit(&order, arg);
    }
    return db_finish(store, err);
}

static void run_about(struct store *store, const char *sql, const struct forgetting *order)
{
    struct query *query = DB_QUERY(store, sql, order->before, JOBS_AT_ONCE);

    db_set_text(query, 3, order->user);
    db_set_text(query, 4, order->pseudonym);
    db_run(store, query);
}

/* Moving jobs leaves sums of nothing under the name, and under the uid that once stood for it. */
static void drop_empty_sums(struct store *store)
{
    static const char *const rows[] = {"minutes", "hours", "days"};

    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        char sql[DB_SQL_SIZE] = "";

        text_append(sql, sizeof(sql), "DELETE FROM user_%s WHERE ended = 0", rows[i]);
        for (const struct column *column = usage_columns; column->name; column++)
            text_append(sql, sizeof(sql), " AND %s = 0", column->name);
        db_run(store, db_prepare(store, sql));
    }
}

int store_drop_forgetting(struct store *store, const struct forgetting *order, struct error *err)
{
    db_begin_writing(store);
    /* Jobs whose end came after the order have been moved since. */
    drop_empty_sums(store);

    struct query *drop = db_prepare(store, "DELETE FROM forgotten WHERE pseudonym = ?");
    db_set_text(drop, 1, order->pseudonym);
    db_run(store, drop);
    if (db_finish(store, err) < 0)
        return -1;
    store->engine->scrub(store);
    return 0;
}

int store_forget_some(struct store *store, const struct forgetting *order, struct error *err)
{
    db_begin_writing(store);
    run_about(store,
              "INSERT INTO forgotten (pseudonym, user_name, before_us) VALUES (?4, ?3, ?1) "
              "ON CONFLICT (pseudonym) DO NOTHING",
              order);
    /* Merging applies the order. */
    run_about(store,
              "INSERT INTO new_jobs SELECT * FROM jobs WHERE user_name = ?3 AND end_us + 0 <= ?1 "
              "LIMIT ?2",
              order);

    int64_t count = db_integer(store, db_prepare(store, "SELECT count(*) FROM new_jobs"), 0);
    if (count > 0)
        stage_merge(store);
    else
        drop_empty_sums(store);
    return db_finish(store, err) < 0 ? -1 : (int)count;
}
