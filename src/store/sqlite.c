#include "store/sqlite.h"

#include <malloc.h>
#include <stdio.h>

#include "store/schema.h"
#include "util/text.h"

#define READER_BUSY_MS 2000

struct statement {
    struct query query;
    sqlite3_stmt *compiled;
};

static sqlite3_stmt *compiled(struct query *query)
{
    return ((struct statement *)query)->compiled;
}

static void check(struct store *store, int code)
{
    sqlite3 *db = store->connection;
    const char *noun = store->schema->noun;
    /* SQLite calls a file corrupt if one read of it fails so. That may pass, and damage does not.
     */
    bool unreadable = errno == EIO;

    code &= 0xff;
    if (code == SQLITE_OK || code == SQLITE_ROW || code == SQLITE_DONE)
        return;

    int errnum = db ? sqlite3_system_errno(db) : 0;
    const char *why = db && code != SQLITE_NOMEM ? sqlite3_errmsg(db) : sqlite3_errstr(code);
    if (code == SQLITE_CORRUPT && unreadable)
        db_fail(store, "%s %s: disk I/O error: %s", noun, store->path, strerror(EIO));
    else if (code == SQLITE_CORRUPT || code == SQLITE_NOTADB)
        db_fail_damaged(store, why);
    else if (code == SQLITE_CONSTRAINT || text_equal(why, "integer overflow"))
        db_fail_refused(store, why);
    else if (code == SQLITE_FULL || (code == SQLITE_IOERR && errnum == ENOSPC))
        db_fail(store, "the disk that holds the %s %s is full", noun, store->path);
    else if (errnum && (code == SQLITE_IOERR || code == SQLITE_CANTOPEN))
        db_fail(store, "%s %s: %s: %s", noun, store->path, why, strerror(errnum));
    else
        db_fail(store, "%s %s: %s", noun, store->path, why);
}

static void script(struct store *store, const char *sql)
{
    errno = 0;
    check(store, sqlite3_exec(store->connection, sql, NULL, NULL, NULL));
}

static struct query *prepare(struct store *store, const char *sql, const char *table,
                             const char *columns)
{
    struct statement *statement = calloc(1, sizeof(*statement));

    (void)table;
    (void)columns;
    errno = 0;
    check(store, statement
                     ? sqlite3_prepare_v3(store->connection, sql, -1, SQLITE_PREPARE_PERSISTENT,
                                          &statement->compiled, NULL)
                     : SQLITE_NOMEM);
    if (statement && statement->compiled)
        return &statement->query;
    free(statement);
    return NULL;
}

static void bind(struct query *query, int at, const struct value *value)
{
    sqlite3_stmt *to = compiled(query);

    if (at > sqlite3_bind_parameter_count(to))
        return;
    check(query->store, value->type == VALUE_INT    ? sqlite3_bind_int64(to, at, value->integer)
                        : value->type == VALUE_REAL ? sqlite3_bind_double(to, at, value->real)
                        : value->type == VALUE_TEXT
                            ? sqlite3_bind_text(to, at, value->text, -1, SQLITE_TRANSIENT)
                            : sqlite3_bind_null(to, at));
}

static bool step(struct query *query)
{
    errno = 0;

    int code = sqlite3_step(compiled(query));

    check(query->store, code);
    return code == SQLITE_ROW;
}

static void reset(struct query *query)
{
    sqlite3_reset(compiled(query));
}

static void release(struct query *query)
{
    sqlite3_finalize(compiled(query));
    free(query);
}

static bool is_null(struct query *query, int column)
{
    return sqlite3_column_type(compiled(query), column) == SQLITE_NULL;
}

static int64_t integer(struct query *query, int column)
{
    return sqlite3_column_int64(compiled(query), column);
}

static double real(struct query *query, int column)
{
    return sqlite3_column_double(compiled(query), column);
}

static const char *text(struct query *query, int column)
{
    bool null = is_null(query, column);
    const char *value = (const char *)sqlite3_column_text(compiled(query), column);

    if (!value && !null)
        db_fail_memory(query->store);
    return value;
}

static void begin(struct store *store, bool to_write)
{
    db_run(store, db_prepare(store, to_write ? "BEGIN IMMEDIATE" : "BEGIN"));
}

static bool in_transaction(const struct store *store)
{
    return store->connection && !sqlite3_get_autocommit(store->connection);
}

static int refuse_commit(void *unused)
{
    (void)unused;
    return 1;
}

static void finish(struct store *store)
{
    if (in_transaction(store))
        db_run(store, db_prepare(store, "COMMIT"));
    if (store->failed && in_transaction(store))
        sqlite3_exec(store->connection, "ROLLBACK", NULL, NULL, NULL);
    /* Even ROLLBACK needs memory. The half that is left must not go in with the next COMMIT. */
    if (store->connection)
        sqlite3_commit_hook(store->connection, in_transaction(store) ? refuse_commit : NULL, NULL);
}

static void close_file(struct store *store)
{
    if (store->connection && store->damaged)
        sqlite3_db_config(store->connection, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);
    sqlite3_close(store->connection);
}

static void scrub(struct store *store)
{
    sqlite3_wal_checkpoint_v2(store->connection, NULL, SQLITE_CHECKPOINT_TRUNCATE, NULL, NULL);
}

static const struct sql_engine engine = {false, script,  prepare, bind,    step,
                                         reset, release, is_null, integer, real,
                                         text,  begin,   finish,  scrub,   close_file};

struct store *sqlite_connect(const char *path, const struct schema *schema, bool to_write,
                             struct error *err)
{
    int flags = to_write ? SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE : SQLITE_OPEN_READONLY;
    struct store *store = db_create(&engine, schema, path, err);
    char pragmas[80];
    sqlite3 *db = NULL;

    if (!store)
        return NULL;
    /* Counting its allocations costs SQLite a lock for each. Only the first call has an effect. */
    sqlite3_config(SQLITE_CONFIG_MEMSTATUS, 0);

    int code = sqlite3_open_v2(path, &db, flags | SQLITE_OPEN_NOMUTEX, NULL);
    store->connection = db;
    store->hub = schema == &hub_schema;
    check(store, code);
    if (code == SQLITE_OK)
        sqlite3_busy_timeout(db, to_write ? schema->busy_ms : READER_BUSY_MS);
    snprintf(pragmas, sizeof(pragmas), "PRAGMA cache_size = -%d; PRAGMA temp_store = MEMORY",
             to_write ? schema->cache_kib : schema->reader_cache_kib);
    db_script(store, pragmas);
    return store;
}

int64_t sqlite_identify(struct store *store)
{
    /* In one statement, since another process may be making the file just now. */
    struct query *row =
        db_prepare(store, "SELECT application_id, user_version, (SELECT count(*) FROM "
                          "sqlite_master) FROM pragma_application_id, pragma_user_version");

    if (!db_row(store, row))
        return 0;

    int64_t application = db_int(row, 0), version = db_int(row, 1), tables = db_int(row, 2);
    db_run(store, row);
    if (application == store->schema->application_id && version >= 1)
        schema_check(store, version);
    else if (application == (store->hub ? node_schema : hub_schema).application_id)
        db_fail(store, "%s is the ledger of a %s, and is left as it is", store->path,
                store->hub ? "node" : "hub");
    else if (application != 0 || version != 0 || tables != 0)
        db_fail(store, "%s is a database, but no gputally %s; it is left as it is", store->path,
                store->schema->noun);
    return version;
}

void sqlite_migrate(struct store *store)
{
    char marks[96];

    if (sqlite_identify(store) >= store->schema->version)
        return;
    db_begin_writing(store);
    /* Another process may have come first. */
    schema_migrate(store, sqlite_identify(store), db_script);
    snprintf(marks, sizeof(marks), "PRAGMA application_id = %d; PRAGMA user_version = %d",
             store->schema->application_id, (int)store->schema->version);
    db_script(store, marks);
}

void store_shed_memory(struct store *store)
{
    db_release_queries(store);
    sqlite3_db_release_memory(store->connection);
    malloc_trim(0);
}
