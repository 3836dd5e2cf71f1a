/* The copy goes to a descriptor, since the account that may read the books need not be able to
 * reach any name for it. SQLite takes that through a VFS, in which a file's name is its descriptor
 * and there are no locks and no journals. */
#include "store/backup.h"

#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "store/sqlite.h"
#include "util/file.h"
#include "util/text.h"

#define VFS_NAME       "descriptor"
#define JOURNAL_FORMAT 18 /* the place in a file's header of two bytes: 2 for WAL, or else 1 */

struct copy {
    sqlite3_file file;
    int fd;
};

static int copy_errno; /* of the call that has failed */

static int fd_of(sqlite3_file *file)
{
    return ((struct copy *)file)->fd;
}

static int outcome(bool failed)
{
    copy_errno = failed ? errno : copy_errno;
    return failed ? SQLITE_IOERR : SQLITE_OK;
}

static int copy_read(sqlite3_file *file, void *data, int size, sqlite3_int64 at)
{
    memset(data, 0, (size_t)size);

    ssize_t got = pread(fd_of(file), data, (size_t)size, at);
    return got >= 0 && got < size ? SQLITE_IOERR_SHORT_READ : outcome(got < 0);
}

static int copy_write(sqlite3_file *file, const void *data, int size, sqlite3_int64 at)
{
    return outcome(lseek(fd_of(file), at, SEEK_SET) < 0 ||
                   file_write_all(fd_of(file), data, (size_t)size) < 0);
}

static int copy_truncate(sqlite3_file *file, sqlite3_int64 size)
{
    return outcome(ftruncate(fd_of(file), size) < 0);
}

static int copy_size(sqlite3_file *file, sqlite3_int64 *size)
{
    return outcome((*size = lseek(fd_of(file), 0, SEEK_END)) < 0);
}

static int nothing(sqlite3_file *file)
{
    (void)file;
    return 0;
}

static int no_lock_or_sync(sqlite3_file *file, int kind)
{
    (void)file, (void)kind;
    return SQLITE_OK;
}

static int no_control(sqlite3_file *file, int operation, void *argument)
{
    (void)file, (void)operation, (void)argument;
    return SQLITE_NOTFOUND;
}

static int no_file(sqlite3_vfs *vfs, const char *name, int flags, int *exists)
{
    (void)vfs, (void)name, (void)flags;
    *exists = 0;
    return SQLITE_OK;
}

static int same_name(sqlite3_vfs *vfs, const char *name, int size, char *full)
{
    (void)vfs;
    snprintf(full, (size_t)size, "%s", name);
    return SQLITE_OK;
}

static int copy_open(sqlite3_vfs *vfs, const char *name, sqlite3_file *file, int flags, int *given)
{
    static const sqlite3_io_methods methods = {.iVersion = 1,
                                               .xClose = nothing,
                                               .xRead = copy_read,
                                               .xWrite = copy_write,
                                               .xTruncate = copy_truncate,
                                               .xSync = no_lock_or_sync,
                                               .xFileSize = copy_size,
                                               .xLock = no_lock_or_sync,
                                               .xUnlock = no_lock_or_sync,
                                               .xFileControl = no_control,
                                               .xSectorSize = nothing,
                                               .xDeviceCharacteristics = nothing};

    (void)vfs;
    file->pMethods = NULL;
    if (!(flags & SQLITE_OPEN_MAIN_DB))
        return SQLITE_CANTOPEN;
    *(struct copy *)file = (struct copy){{&methods}, (int)strtol(name, NULL, 10)};
    if (given)
        *given = flags;
    return SQLITE_OK;
}

static int open_descriptor(int fd, sqlite3 **db)
{
    static sqlite3_vfs vfs;
    char name[16];

    if (!vfs.zName) {
        vfs = *sqlite3_vfs_find(NULL);
        vfs.zName = VFS_NAME;
        vfs.xOpen = copy_open;
        vfs.xAccess = no_file;
        vfs.xFullPathname = same_name;
        sqlite3_vfs_register(&vfs, 0);
    }
    snprintf(name, sizeof(name), "%d", fd);

    int code = sqlite3_open_v2(name, db, SQLITE_OPEN_READWRITE, VFS_NAME);
    return code ? code
                : sqlite3_exec(*db, "PRAGMA journal_mode = OFF; PRAGMA temp_store = MEMORY", NULL,
                               NULL, NULL);
}

struct store *backup_open(const char *path, const struct schema *schema, struct error *err)
{
    char header[JOURNAL_FORMAT + 2] = "";

    if (file_read(path, header, sizeof(header)) < 0) {
        error_errno(err, "cannot read %s", path);
        return NULL;
    }

    /* Only a writer can roll back what a crash has left of a commit. WAL has no such thing, and
     * there a writer would make a checkpoint as it closes. */
    struct store *store = sqlite_connect(path, schema, header[JOURNAL_FORMAT] == 1, err);
    if (!store)
        return NULL;
    db_script(store, "PRAGMA busy_timeout = 30000");
    db_begin_reading(store);
    sqlite_identify(store);
    return store->failed ? db_finish_opening(store, err) : store;
}

static int copy_pages(sqlite3 *from, int fd)
{
    sqlite3 *to = NULL;
    int code = open_descriptor(fd, &to);
    sqlite3_backup *backup = code ? NULL : sqlite3_backup_init(to, "main", from, "main");

    if (backup)
        code = sqlite3_backup_step(backup, -1);
    else if (!code)
        code = sqlite3_errcode(to);
    sqlite3_backup_finish(backup);
    sqlite3_close(to);
    /* So the copy can be read with no file beside it. A daemon turns WAL on again. */
    return code == SQLITE_DONE ? outcome(pwrite(fd, "\1\1", 2, JOURNAL_FORMAT) != 2) : code;
}

static int note_finding(void *finding, int count, char **values, char **names)
{
    (void)count, (void)names;
    text_printable(finding, sizeof(struct error), values[0] ? values[0] : "");
    return 0;
}

static int check_pages(int fd, struct error *finding)
{
    sqlite3 *db = NULL;
    int code = open_descriptor(fd, &db);

    if (!code)
        code = sqlite3_exec(db, "PRAGMA cache_size = -65536; PRAGMA integrity_check(1)",
                            note_finding, finding->text, NULL);
    sqlite3_close(db);
    return code || text_equal(finding->text, "ok") ? code : SQLITE_CORRUPT;
}

int backup_write(struct store *store, int fd, struct error *err)
{
    struct error finding = {""};
    int code = copy_pages(store->connection, fd);

    /* This lets go of the original, for which a writer may be waiting. */
    int result = db_finish(store, err);
    if (!code)
        code = check_pages(fd, &finding);
    if ((code & 0xff) == SQLITE_CORRUPT)
        result = error_set(err, "the %s %s is damaged (%.200s); keep your older backups",
                           store->schema->noun, store->path,
                           *finding.text ? finding.text : sqlite3_errstr(code));
    else if (code)
        result = error_set(err, "cannot copy %s: %s", store->path,
                           copy_errno ? strerror(copy_errno) : sqlite3_errstr(code));
    store_close(store);
    return result;
}
