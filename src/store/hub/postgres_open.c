/* Opening a hub's store in PostgreSQL. Its tables go in the first schema of the search path. */
#include "store/hub/postgres.h"
#include "store/schema.h"
#include "util/text.h"

#define KEEPER_LOCK "5138419384" /* an advisory lock's number, of no meaning */
#define LOCK_WAIT   SECOND

/* Compiling a statement takes longer than running any of ours. */
#define SETTINGS "SET jit = off; SET random_page_cost = 1.5; "
/* The keeper joins small temporary tables, of which the planner knows nothing, to large ones. If
 * its machine dies, the server must notice, and free the lock. */
#define KEEPER_SETTINGS                                                                            \
    "SET enable_hashjoin = off; SET enable_mergejoin = off; SET enable_material = off; "           \
    "SET join_collapse_limit = 1; SET tcp_keepalives_idle = 30; "                                  \
    "SET tcp_keepalives_interval = 10; SET tcp_keepalives_count = 3"
/* The planner cannot tell that a range of keys is one node's, and would read all jobs to join them.
 */
#define READER_SETTINGS                                                                            \
    "SET work_mem = '64MB'; SET statement_timeout = '30s'; SET enable_hashjoin = off; SET "        \
    "enable_mergejoin = off"

static void run_translated(struct store *store, const char *sql)
{
    static const char *const words[][2] = {
        {" INTEGER", " BIGINT"}, {" REAL", " DOUBLE PRECISION"}, {" WITHOUT ROWID", ""}};
    char ours[DB_SQL_SIZE] = "";

    while (*sql) {
        size_t i = 0;

        while (i < COUNT_OF(words) && !text_after(sql, words[i][0]))
            i++;
        if (i < COUNT_OF(words)) {
            text_append(ours, sizeof(ours), "%s", words[i][1]);
            sql += strlen(words[i][0]);
        } else {
            text_append(ours, sizeof(ours), "%c", *sql++);
        }
    }
    db_script(store, ours);
}

/* 0 where there are no tables yet. */
static int64_t read_version(struct store *store)
{
    if (!db_integer(store, db_prepare(store, "SELECT count(to_regclass('gputally_format'))"), 0))
        return 0;
    return db_integer(store, db_prepare(store, "SELECT version FROM gputally_format"), 0);
}

/* The server frees the lock of a keeper that has just died only when it notices. */
static void lock(struct store *store)
{
    usec_t deadline = clock_boot() + LOCK_WAIT;

    while (!db_integer(store,
                       db_prepare(store, "SELECT pg_try_advisory_lock(" KEEPER_LOCK ")::int"), 1)) {
        if (clock_boot() > deadline)
            db_fail(store, "%s: another gputally-hub is keeping this database", store->path);
        db_script(store, "SELECT pg_sleep(0.05)");
    }
}

static void migrate(struct store *store, int64_t version)
{
    postgres_set_patience(store, HOUR);
    if (version < hub_schema.version) {
        db_begin_writing(store);
        schema_migrate(store, version, run_translated);
        db_script(store, "CREATE TABLE IF NOT EXISTS gputally_format (version BIGINT NOT NULL); "
                         "DELETE FROM gputally_format");
        db_run(store,
               DB_QUERY(store, "INSERT INTO gputally_format VALUES (?)", hub_schema.version));
    }
    postgres_set_patience(store, POSTGRES_PATIENCE);
}

struct store *postgres_open(const char *url, bool to_keep, struct error *err)
{
    struct store *store = db_create(&postgres_engine, &hub_schema, "PostgreSQL", err);

    if (!store)
        return NULL;
    store->hub = true;
    postgres_connect(store, url);
    db_script(store, to_keep ? SETTINGS KEEPER_SETTINGS : SETTINGS READER_SETTINGS);
    if (to_keep)
        lock(store);

    int64_t version = read_version(store);
    schema_check(store, version);
    if (to_keep)
        migrate(store, version);
    else if (version != hub_schema.version)
        db_fail(store, "%s: the hub has not yet %s this database", store->path,
                version ? "finished migrating" : "set up");
    schema_read_id(store);
    return db_finish_opening(store, err);
}
