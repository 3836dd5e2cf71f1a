#include "store/db.h"

#include <assert.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include "core/verdict.h"
#include "util/text.h"

struct store *db_create(const struct sql_engine *engine, const struct schema *schema,
                        const char *path, struct error *err)
{
    struct store *store = calloc(1, sizeof(*store));

    if (!store || !(store->path = strdup(path))) {
        free(store);
        error_memory(err);
        return NULL;
    }
    store->engine = engine;
    store->schema = schema;
    return store;
}

struct store *db_finish_opening(struct store *store, struct error *err)
{
    if (db_finish(store, err) == 0)
        return store;
    store_close(store);
    return NULL;
}

void db_release_queries(struct store *store)
{
    ARRAY_FOREACH(query, &store->queries) {
        free((*query)->sql);
        store->engine->release(*query);
    }
    array_free(&store->queries);
}

void store_close(struct store *store)
{
    if (!store)
        return;
    db_release_queries(store);
    orders_free(&store->orders);
    if (store->tail.fd > 0)
        close(store->tail.fd);
    store->engine->close(store);
    free(store->path);
    free(store);
}

const char *store_id(const struct store *store)
{
    return store->id;
}

bool store_is_hub(const struct store *store)
{
    return store->hub;
}

void db_fail(struct store *store, const char *format, ...)
{
    va_list args;

    if (store->failed)
        return;
    store->failed = true;
    store->refusal = false;
    va_start(args, format);
    vsnprintf(store->failure.text, sizeof(store->failure.text), format, args);
    va_end(args);
}

void db_fail_refused(struct store *store, const char *why)
{
    bool first = !store->failed;

    db_fail(store, "%s: %s", store->path, why);
    store->refusal |= first;
}

void db_fail_memory(struct store *store)
{
    db_fail(store, "%s %s: out of memory", store->schema->noun, store->path);
}

void db_fail_damaged(struct store *store, const char *what)
{
    store->damaged |= !store->failed;
    db_fail(store, "the %s %s is damaged (%s), and is left as it is: %s", store->schema->noun,
            store->path, what, store->schema->remedy);
}

void db_script(struct store *store, const char *sql)
{
    if (!store->failed)
        store->engine->script(store, sql);
}

void db_begin_reading(struct store *store)
{
    if (!store->failed)
        store->engine->begin(store, false);
}

void db_begin_writing(struct store *store)
{
    if (store->damaged)
        db_fail(store, "the %s %s is damaged, so nothing more is written to it",
                store->schema->noun, store->path);
    if (!store->failed)
        store->engine->begin(store, true);
}

static struct query *prepare(struct store *store, const char *sql, const char *table,
                             const char *columns)
{
    struct query *query = NULL;
    size_t length = strlen(sql);

    if (store->failed)
        return NULL;
    ARRAY_FOREACH(known, &store->queries) {
        if ((*known)->length == length && memcmp((*known)->sql, sql, length) == 0) {
            store->engine->reset(*known);
            return *known;
        }
    }

    char *copy = strdup(sql);
    if (length >= DB_SQL_SIZE - 1)
        db_fail(store, "a statement outgrew its buffer: %.60s", sql);
    else if (!copy || array_reserve(&store->queries, 1) < 0)
        db_fail_memory(store);
    else
        query = store->engine->prepare(store, sql, table, columns);
    if (!query) {
        free(copy);
        return NULL;
    }
    *query = (struct query){store, copy, length, NULL};
    return store->queries.at[store->queries.count++] = query;
}

struct query *db_prepare(struct store *store, const char *sql)
{
    return prepare(store, sql, NULL, NULL);
}

struct query *db_prepare_tagged(struct store *store, const char *sql, const void *tag)
{
    struct query *query = db_prepare(store, sql);

    if (query)
        query->tag = tag;
    return query;
}

struct query *db_tagged(const struct store *store, const void *tag)
{
    ARRAY_FOREACH(query, &store->queries)
        if ((*query)->tag == tag)
            return *query;
    return NULL;
}

struct query *db_loader(struct store *store, const char *table, const char *columns)
{
    char sql[DB_SQL_SIZE];

    snprintf(sql, sizeof(sql), "INSERT INTO %s (%s) VALUES (?", table, columns);

    char *next = sql + strlen(sql);
    for (const char *c = columns; (c = strchr(c, ',')) && next < sql + sizeof(sql) - 4; c++)
        next = stpcpy(next, ",?");
    stpcpy(next, ")");
    return prepare(store, sql, table, columns);
}

struct query *db_bind(struct store *store, const char *sql, const int64_t *values, size_t count)
{
    struct query *query = db_prepare(store, sql);

    for (size_t i = 0; i < count; i++)
        db_set_int(query, (int)i + 1, values[i]);
    return query;
}

struct query *db_query(struct store *store, const char *sql, const char *types, ...)
{
    struct query *query = db_prepare(store, sql);
    va_list args;

    va_start(args, types);
    for (int i = 0; types[i]; i++) {
        if (types[i] == 't')
            db_set_text(query, i + 1, text_or_empty(va_arg(args, const char *)));
        else
            db_set_int(query, i + 1, types[i] == 'i' ? va_arg(args, int64_t) : va_arg(args, int));
    }
    va_end(args);
    return query;
}

void db_set(struct query *query, int at, const struct value *value)
{
    if (query && !query->store->failed)
        query->store->engine->bind(query, at, value);
}

void db_set_int(struct query *query, int at, int64_t integer)
{
    db_set(query, at, &(struct value){VALUE_INT, .integer = integer});
}

void db_set_text(struct query *query, int at, const char *text)
{
    db_set(query, at, &(struct value){text ? VALUE_TEXT : VALUE_NULL, .text = text});
}

bool db_row(struct store *store, struct query *query)
{
    return !store->failed && store->engine->step(query);
}

void db_run(struct store *store, struct query *query)
{
    while (db_row(store, query))
        continue;
    if (query)
        store->engine->reset(query);
}

int64_t db_integer(struct store *store, struct query *query, int64_t otherwise)
{
    if (db_row(store, query) && !db_is_null(query, 0))
        otherwise = db_int(query, 0);
    if (query)
        store->engine->reset(query);
    return otherwise;
}

bool db_is_null(struct query *query, int column)
{
    return query->store->engine->is_null(query, column);
}

int64_t db_int(struct query *query, int column)
{
    return query->store->engine->integer(query, column);
}

double db_real(struct query *query, int column)
{
    return query->store->engine->real(query, column);
}

const char *db_text(struct query *query, int column)
{
    return query->store->engine->text(query, column);
}

const char *db_text_or_empty(struct query *query, int column)
{
    return text_or_empty(db_text(query, column));
}

int db_finish(struct store *store, struct error *err)
{
    /* A statement left part-way would keep its snapshot, and stop checkpoints. */
    ARRAY_FOREACH(query, &store->queries)
        store->engine->reset(*query);
    store->engine->finish(store);
    if (!store->failed)
        return 0;
    store->failed = false;
    return error_set(err, "%s", store->failure.text);
}

void db_list(char sql[DB_SQL_SIZE], const struct column *columns, const char *format)
{
    char *next = sql + strlen(sql), *end = sql + DB_SQL_SIZE - 1;

    for (const struct column *column = columns; column->name; column++) {
        if (column != columns && next < end)
            *next++ = ',';
        for (const char *f = format; *f && next < end; f++) {
            if (*f == '@')
                next = stpncpy(next, column->name, (size_t)min64(end - next, 40));
            else
                *next++ = *f;
        }
    }
    *next = '\0';
}

static void put_text(struct query *query, int at, const char *text)
{
    db_set_text(query, at, text && *text ? text : NULL);
}

#define NUMBERS_TEXT_SIZE 2048
#define LARGEST_NUMBER    INT64_C(9999999999999999) /* hundreds of them can be added up */

static void put_numbers(struct query *query, int at, const int64_t *numbers, size_t size)
{
    char text[NUMBERS_TEXT_SIZE] = "", *next = text, *end = text;

    assert(size / sizeof(*numbers) * 17 < sizeof(text));
    for (size_t i = 0; i < size / sizeof(*numbers); i++) {
        if (numbers[i] > 0)
            end = next += sprintf(next, "%lld", (long long)min64(numbers[i], LARGEST_NUMBER));
        *next++ = ',';
    }
    *end = '\0';
    put_text(query, at, text);
}

int db_parse_numbers(const char *text, int64_t *numbers, size_t size)
{
    if (strlen(text) >= NUMBERS_TEXT_SIZE || text[strspn(text, DIGITS ",")])
        return -1;
    for (size_t i = 0; *text || i < size / sizeof(*numbers); i++) {
        char *end;
        int64_t number = strtoll(text, &end, 10);

        if (number > LARGEST_NUMBER)
            return -1;
        if (numbers && i < size / sizeof(*numbers))
            numbers[i] = number;
        text = end + (*end == ',');
    }
    return 0;
}

static void put(struct query *query, int at, const struct column *column, const void *value)
{
    char series[SERIES_TEXT_SIZE];

    switch (column->type) {
    case COLUMN_INT:
        if (*(const int64_t *)value == column->null_value)
            db_set_text(query, at, NULL);
        else
            db_set_int(query, at, *(const int64_t *)value);
        break;
    case COLUMN_REAL:
        db_set(query, at, &(struct value){VALUE_REAL, .real = *(const double *)value});
        break;
    case COLUMN_TEXT:
        put_text(query, at, value);
        break;
    case COLUMN_TEXT_OWNED:
        put_text(query, at, *(char *const *)value);
        break;
    case COLUMN_SERIES:
        series_format(value, series);
        put_text(query, at, series);
        break;
    case COLUMN_NUMBERS:
        put_numbers(query, at, value, column->size);
        break;
    case COLUMN_VERDICT:
        put_text(query, at, verdict_name(*(const enum verdict *)value));
        break;
    }
}

int db_put(struct query *query, int first, const struct column *columns, const void *from)
{
    for (const struct column *column = columns; column->name; column++, first++)
        put(query, first, column, (const char *)from + column->offset);
    return first;
}

static void get(struct query *query, int at, const struct column *column, void *value)
{
    const char *text = NULL;

    if (column->type != COLUMN_INT && column->type != COLUMN_REAL)
        text = db_text(query, at);
    switch (column->type) {
    case COLUMN_INT:
        *(int64_t *)value = column->null_value != NEVER_NULL && db_is_null(query, at)
                                ? column->null_value
                                : db_int(query, at);
        break;
    case COLUMN_REAL:
        *(double *)value = db_real(query, at);
        break;
    case COLUMN_TEXT:
        text_copy(value, column->size, text);
        break;
    case COLUMN_TEXT_OWNED:
        if (text && !(*(char **)value = strdup(text)))
            db_fail_memory(query->store);
        break;
    case COLUMN_SERIES:
        if (!text || series_parse(text, value) < 0)
            db_fail_damaged(query->store, "a timeline cannot be read");
        break;
    case COLUMN_NUMBERS:
        if (text && db_parse_numbers(text, value, column->size) < 0)
            db_fail_damaged(query->store, "a job's phases cannot be read");
        break;
    case COLUMN_VERDICT:
        *(enum verdict *)value = verdict_parse(text);
        break;
    }
}

int db_get(struct query *query, int first, const struct column *columns, void *to)
{
    for (const struct column *column = columns; column->name; column++, first++)
        get(query, first, column, (char *)to + column->offset);
    return first;
}
