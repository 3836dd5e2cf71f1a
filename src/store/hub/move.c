/* From SQLite to PostgreSQL. The file is only read, once it is of the present format. */
#include "store/hub.h"
#include "store/hub/postgres.h"
#include "store/sqlite.h"
#include "util/text.h"

#define MOST_COLUMNS 128

struct shape {
    char names[DB_SQL_SIZE];
    int types[MOST_COLUMNS], count;
};

static void read_shape(struct store *from, const char *table, struct shape *shape)
{
    struct query *rows =
        db_prepare(from, "SELECT name, type FROM pragma_table_info(?) ORDER BY cid");

    *shape = (struct shape){.count = 0};
    db_set_text(rows, 1, table);
    while (shape->count < MOST_COLUMNS && db_row(from, rows)) {
        const char *type = db_text(rows, 1);

        text_append(shape->names, sizeof(shape->names), "%s%s", shape->count ? "," : "",
                    db_text(rows, 0));
        shape->types[shape->count++] = text_equal(type, "INTEGER") ? VALUE_INT
                                       : text_equal(type, "REAL")  ? VALUE_REAL
                                                                   : VALUE_TEXT;
    }
}

static int64_t copy_table(struct store *from, struct store *to, const char *table)
{
    char sql[DB_SQL_SIZE] = "";
    struct shape shape;
    int64_t count = 0;

    read_shape(from, table, &shape);
    text_append(sql, sizeof(sql), "SELECT %s FROM %s", shape.names, table);

    struct query *rows = db_prepare(from, sql), *loader = db_loader(to, table, shape.names);
    for (; !to->failed && db_row(from, rows); count++) {
        for (int i = 0; i < shape.count; i++) {
            struct value value = {db_is_null(rows, i) ? VALUE_NULL : shape.types[i], .integer = 0};

            if (value.type == VALUE_INT)
                value.integer = db_int(rows, i);
            else if (value.type == VALUE_REAL)
                value.real = db_real(rows, i);
            else
                value.text = db_text(rows, i);
            db_set(loader, i + 1, &value);
        }
        db_run(to, loader);
    }
    *sql = '\0';
    text_append(sql, sizeof(sql), "SELECT count(*) FROM %s", table);
    if (db_integer(to, db_prepare(to, sql), count) != count)
        db_fail(to, "%s: the table %s does not have the rows that were sent", to->path, table);
    *sql = '\0';
    text_append(sql, sizeof(sql), "ANALYZE %s", table);
    db_script(to, sql);
    return count;
}

static int64_t copy_tables(struct store *from, struct store *to)
{
    int64_t count = 0;

    db_begin_reading(from);
    db_begin_writing(to);
    if (db_integer(to, db_prepare(to, "SELECT count(*) FROM ledgers"), 0) > 0)
        db_fail(to, "%s: the database already holds a hub's books, and is left as it is", to->path);
    db_script(to, "DELETE FROM ledger; DELETE FROM uptime; DELETE FROM forgotten");

    /* A site may have added tables of its own. */
    struct query *tables = db_prepare(from, "SELECT name FROM sqlite_master WHERE type = 'table'");
    while (!to->failed && db_row(from, tables)) {
        struct query *ours = db_prepare(to, "SELECT count(to_regclass(quote_ident(?)))");

        db_set_text(ours, 1, db_text(tables, 0));
        if (db_integer(to, ours, 0))
            count += copy_table(from, to, db_text(tables, 0));
    }
    if (from->failed)
        db_fail(to, "%s", from->failure.text);
    return count;
}

int64_t store_move(const char *path, const char *url, struct error *err)
{
    struct store *from = sqlite_open_hub(path, true, err);
    struct store *to = from ? postgres_open(url, true, err) : NULL;
    int64_t count = -1;

    if (to) {
        postgres_set_patience(to, DAY);
        count = copy_tables(from, to);
        db_finish(from, NULL);
        if (db_finish(to, err) < 0)
            count = -1;
    }
    store_close(to);
    store_close(from);
    return count;
}
