/* Opening a ledger in SQLite, and refusing one that must not be touched. */
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "store/schema.h"
#include "store/sqlite.h"
#include "util/command.h"
#include "util/text.h"

/* The driver's ring runs on while the daemon starts, so a large ledger is checked only in part.
 * Damage further in is reported by the first query or commit that meets it. */
#define CHECK_TIME (700 * MSEC)

/* In memory that is shared with the child that checks. */
struct check {
    const char *path;
    const struct schema *schema;
    struct error failure;
};

/* SQLite 3.40 walks all the pages in one step that cannot be interrupted, so a child does it. */
static int check_pages(void *arg)
{
    struct check *check = arg;
    struct store *store = sqlite_connect(check->path, check->schema, false, &check->failure);
    char finding[120];

    if (!store)
        return 1;

    struct query *row = db_prepare(store, "PRAGMA quick_check(1)");
    bool answered = db_row(store, row);
    if (answered && errno == EIO)
        db_fail(store, "cannot read the ledger %s: %s", store->path, strerror(EIO));
    else if (answered && !text_equal(db_text(row, 0), "ok"))
        db_fail_damaged(store, text_printable(finding, sizeof(finding), db_text(row, 0)));

    int result = db_finish(store, &check->failure);
    store_close(store);
    return result < 0;
}

/* This process must not have the file open: SQLite's state does not survive a fork. */
static int check_in_time(const char *path, const struct schema *schema, struct error *err)
{
    struct check *check =
        mmap(NULL, sizeof(*check), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

    if (check == MAP_FAILED)
        return error_memory(err);
    *check = (struct check){path, schema, {""}};
    command_guard(check_pages, check, CHECK_TIME);

    int result = *check->failure.text ? error_set(err, "%s", check->failure.text) : 0;
    munmap(check, sizeof(*check));
    return result;
}

static int inspect(const char *path, const struct schema *schema, struct error *err)
{
    char magic[16];
    struct store *store;
    int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    ssize_t got = fd < 0 ? -1 : read(fd, magic, sizeof(magic));

    if (got < 0)
        error_errno(err, "cannot open the ledger %s", path);
    if (fd >= 0)
        close(fd);
    if (got <= 0)
        return (int)got;
    if (!(store = sqlite_connect(path, schema, false, err)))
        return -1;
    /* SQLite would take a very short file for an empty one. */
    if (got < (ssize_t)sizeof(magic) || memcmp(magic, "SQLite format 3", sizeof(magic)) != 0)
        db_fail_damaged(store, "file is not a database");
    sqlite_identify(store);

    int result = db_finish(store, err);
    store_close(store);
    return result < 0 ? -1 : check_in_time(path, schema, err);
}

int store_inspect(const char *path, struct error *err)
{
    return inspect(path, &node_schema, err);
}

static struct store *open_to_keep(const char *path, const struct schema *schema, struct error *err)
{
    struct store *store;

    if (!text_equal(path, STORE_IN_MEMORY) && inspect(path, schema, err) < 0)
        return NULL;
    if (!(store = sqlite_connect(path, schema, true, err)))
        return NULL;
    /* What is overwritten is wiped, so that a user who is forgotten leaves no trace. */
    db_script(store, "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; "
                     "PRAGMA journal_size_limit = 4194304; PRAGMA secure_delete = ON");
    /* Nodes drop what the hub says that it has, so the hub waits for its disk. */
    if (store->hub)
        db_script(store, "PRAGMA synchronous = FULL; PRAGMA wal_autocheckpoint = 16384; "
                         "PRAGMA journal_size_limit = 134217728");
    sqlite_migrate(store);
    schema_read_id(store);
    return db_finish_opening(store, err);
}

static struct store *open_to_read(const char *path, const struct schema *schema, struct error *err)
{
    struct store *store = sqlite_connect(path, schema, false, err);

    if (!store)
        return NULL;
    if (sqlite_identify(store) != schema->version)
        db_fail(store, "the ledger %s is not of this release's format", path);
    schema_read_id(store);
    return db_finish_opening(store, err);
}

struct store *store_open(const char *path, struct error *err)
{
    return open_to_keep(path, &node_schema, err);
}

struct store *store_open_to_read(const char *path, struct error *err)
{
    return open_to_read(path, &node_schema, err);
}

struct store *sqlite_open_hub(const char *path, bool to_keep, struct error *err)
{
    return to_keep ? open_to_keep(path, &hub_schema, err) : open_to_read(path, &hub_schema, err);
}
