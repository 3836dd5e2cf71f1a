/* Waiting for the disk in another process than the one that commits. */
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

#include "store/schema.h"
#include "store/sqlite.h"
#include "util/text.h"

#define LONG_LOG 1000 /* pages, as for SQLite's own checkpoints */

static int note_log(void *store, sqlite3 *db, const char *name, int pages)
{
    (void)db, (void)name;
    ((struct store *)store)->log_is_long = pages >= LONG_LOG;
    return SQLITE_OK;
}

int store_stop_syncing(struct store *store, struct error *err)
{
    db_script(store, "PRAGMA synchronous = OFF");
    sqlite3_wal_hook(store->connection, note_log, store);
    return db_finish(store, err);
}

int store_resume_syncing(struct store *store, struct error *err)
{
    db_script(store, "PRAGMA synchronous = NORMAL");
    /* Closing makes a checkpoint, which must not be one that does not wait. */
    if (store->failed)
        sqlite3_db_config(store->connection, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);
    return db_finish(store, err);
}

bool store_log_is_long(const struct store *store)
{
    return store->log_is_long;
}

static int sync_file(const char *path, struct error *err)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    int result =
        fd < 0 || fdatasync(fd) < 0 ? error_errno(err, "cannot write %s to the disk", path) : 0;

    if (fd >= 0)
        close(fd);
    return result;
}

int store_sync(const char *path, struct error *err)
{
    static bool named; /* the log's entry in its folder is on the disk */
    char log[PATH_MAX];

    snprintf(log, sizeof(log), "%s-wal", path);
    if (sync_file(log, err) < 0 || (!named && sync_file(dirname(log), err) < 0))
        return -1;
    named = true;
    return 0;
}

int store_checkpoint(const char *path, bool scrub, struct error *err)
{
    struct store *store = sqlite_connect(path, &node_schema, true, err);
    char rewrite[64];

    if (!store)
        return -1;
    db_script(store, "PRAGMA synchronous = FULL; PRAGMA journal_size_limit = 4194304");
    snprintf(rewrite, sizeof(rewrite), "PRAGMA user_version = %d", (int)sqlite_identify(store));
    if (scrub)
        db_script(store, "PRAGMA busy_timeout = 1000");

    bool busy = db_integer(
        store,
        db_prepare(store, scrub ? "PRAGMA wal_checkpoint(TRUNCATE)" : "PRAGMA wal_checkpoint"), 0);
    int result = db_finish(store, err);
    /* The next commit begins the log afresh, which is safe only in a connection that syncs. */
    if (result == 0) {
        db_script(store, rewrite);
        result = db_finish(store, err);
    }
    store_close(store);
    return result < 0 ? -1 : busy;
}
