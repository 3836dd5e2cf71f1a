#include "policy/journal.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "store/sqlite.h"
#include "store/uptime.h"
#include "util/text.h"
#include "util/units.h"

#define LOCK_WAIT (3 * MINUTE)
/* Holds and releases are counted apart, so that a large array does not push the stops out. */
#define MOST_ENTRIES 100000
#define MOST_WAITS   500000

static const char *const version_1[] = {
    "CREATE TABLE state (round_us INTEGER, problem TEXT, outage_us INTEGER, outage_jobs INTEGER, "
    "pruned_us INTEGER, digest_us INTEGER);"
    "INSERT INTO state VALUES (0, '', 0, 0, 0, 0);"

    "CREATE TABLE log (key INTEGER PRIMARY KEY AUTOINCREMENT, at_us INTEGER, action TEXT, "
    "reason TEXT, outcome TEXT, scheduler TEXT, scope TEXT, id TEXT, alias TEXT, user TEXT, "
    "gpus INTEGER, idle_us INTEGER, deadline_us INTEGER, waiter_scope TEXT, waiter_id TEXT, "
    "waiter_user TEXT, counts INTEGER, text TEXT, error TEXT);"
    "CREATE INDEX log_by_action ON log (action, at_us);"

    "CREATE TABLE jobs (key INTEGER PRIMARY KEY AUTOINCREMENT, scheduler TEXT, scope TEXT, id "
    "TEXT, "
    "start_us INTEGER, mode INTEGER, warned_us INTEGER, warned_spell_us INTEGER, "
    "warned_idle_us INTEGER, deadline_us INTEGER, told INTEGER, mailing INTEGER, "
    "signalled_us INTEGER, leaving_us INTEGER, doubtful_stop INTEGER, left_us INTEGER, "
    "advised INTEGER, spared INTEGER, ending_us INTEGER);"

    "CREATE TABLE holds (scope TEXT, id TEXT, handle TEXT, user TEXT, state INTEGER, "
    "at_us INTEGER, entry INTEGER, PRIMARY KEY (scope, id));"

    "CREATE TABLE snoozes (scheduler TEXT, scope TEXT, id TEXT, start_us INTEGER, "
    "until_us INTEGER, total_us INTEGER);"
    "CREATE INDEX snoozes_by_id ON snoozes (id);"

    "CREATE TABLE outbox (key INTEGER PRIMARY KEY, at_us INTEGER, user TEXT, kind TEXT, "
    "job INTEGER, text TEXT);"

    "CREATE TABLE free_gpus (name TEXT PRIMARY KEY, since_us INTEGER);"

    "CREATE TABLE waits (user TEXT, partition_name TEXT, kind TEXT, gpus INTEGER, nodes INTEGER, "
    "jobs INTEGER, from_us INTEGER, to_us INTEGER);"
    "CREATE INDEX waits_by_user ON waits (user, to_us);",
    NULL,
};

static const char *const version_2[] = {
    UPTIME_TABLE_SQL,
    "INSERT INTO uptime SELECT at_us, 0, '', 0 FROM (SELECT round_us AS at_us FROM state UNION ALL "
    "SELECT max(at_us) FROM log) WHERE at_us > 0 ORDER BY at_us DESC LIMIT 1",
    "ALTER TABLE jobs ADD COLUMN warned_for INTEGER",
    "CREATE TABLE watched (scope TEXT, id TEXT, entry INTEGER, gpus TEXT, taker INTEGER, "
    "PRIMARY KEY (scope, id))",
    NULL,
};

static const struct schema_step steps[] = {{{version_1}}, {{version_2}}};

const struct schema journal_schema = {
    "journal",
    "delete it, and on a hub run `gputally policy release-all --unrecorded`",
    .application_id = 0x4754504c /* "GTPL" */,
    .busy_ms = 10000,
    .cache_kib = 2000,
    .steps = steps,
    COUNT_OF(steps)};

int64_t journal_last_row(struct store *journal)
{
    return DB_RUN(journal, "SELECT last_insert_rowid()", "");
}

/* SQLite would make it readable by everyone. */
static int make_file(const char *path, struct error *err)
{
    int fd = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

    if (fd < 0)
        return errno == EEXIST ? 0 : error_errno(err, "cannot make %s", path);
    close(fd);
    return 0;
}

/* SQLite's own locks are of another kind, and do not meet this one. */
int journal_lock(const struct store *journal, struct error *err)
{
    usec_t deadline = clock_boot() + LOCK_WAIT;
    int lock = open(journal->path, O_RDWR | O_NOFOLLOW | O_CLOEXEC);

    if (lock < 0)
        return error_errno(err, "cannot open %s", journal->path);
    while (flock(lock, LOCK_EX | LOCK_NB) < 0) {
        if (errno != EWOULDBLOCK) {
            error_errno(err, "cannot lock %s", journal->path);
        } else if (clock_boot() > deadline) {
            error_set(err, "another process has been acting on %s for over %s", journal->path,
                      duration_format(LOCK_WAIT).text);
        } else {
            usleep(20 * MSEC);
            continue;
        }
        close(lock);
        return -1;
    }
    return lock;
}

void journal_unlock(int lock)
{
    /* A child that hangs may still have a copy of the descriptor. */
    if (lock >= 0) {
        flock(lock, LOCK_UN);
        close(lock);
    }
}

/* A failure of SQLite's sticks to the store. */
static struct store *connect_file(const char *state_dir, bool to_write, struct error *err)
{
    char path[PATH_MAX];
    struct store *journal = NULL;
    struct stat st;

    snprintf(path, sizeof(path), "%s/" JOURNAL_FILE, state_dir);
    if (to_write && make_file(path, err) < 0)
        return NULL;

    bool exists = lstat(path, &st) == 0;
    if (!exists && errno != ENOENT)
        error_errno(err, "cannot open %s", path);
    else if (exists && (!S_ISREG(st.st_mode) || st.st_nlink != 1))
        error_set(err, "%s is a link, or not a plain file", path);
    else
        journal = sqlite_connect(exists ? path : STORE_IN_MEMORY, &journal_schema, true, err);
    if (!journal)
        return NULL;
    /* EXTRA makes the commit itself survive a power cut. */
    db_script(journal, "PRAGMA synchronous = EXTRA; PRAGMA secure_delete = ON");
    sqlite_migrate(journal);
    return journal;
}

struct store *journal_open(const char *state_dir, bool to_write, struct error *err)
{
    struct store *journal = connect_file(state_dir, to_write, err);

    return journal ? db_finish_opening(journal, err) : NULL;
}

bool journal_exists(const char *state_dir)
{
    char path[PATH_MAX];
    struct stat st;

    snprintf(path, sizeof(path), "%s/" JOURNAL_FILE, state_dir);
    return lstat(path, &st) == 0 || errno != ENOENT;
}

int64_t journal_add(struct store *journal, const struct entry *e)
{
    DB_RUN(journal,
           "INSERT INTO log VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, "
           "'')",
           "ittttttttniitttnt", e->at, e->action, e->reason, e->outcome, e->scheduler, e->scope,
           e->id, e->alias, e->user, e->gpus, e->idle, e->deadline, e->waiter_scope, e->waiter_id,
           e->waiter_user, e->counts, e->text);
    return journal_last_row(journal);
}

void journal_settle(struct store *journal, int64_t entry, const char *outcome, const char *error)
{
    char text[sizeof(struct error)];

    DB_RUN(journal, "UPDATE log SET outcome = ?, error = ? WHERE key = ?", "tti", outcome,
           text_printable(text, sizeof(text), error), entry);
}

void journal_prune(struct store *journal, usec_t now, usec_t keep)
{
    if (llabs(now - DB_RUN(journal, "SELECT pruned_us FROM state", "")) < 10 * MINUTE)
        return;

    usec_t before = uptime_cutoff(journal, keep);
    for (int holds = 0; holds <= 1; holds++)
        DB_RUN(journal,
               "DELETE FROM log WHERE (action IN ('hold', 'release')) = ?1 AND key NOT IN "
               "(SELECT entry FROM holds) AND (at_us < ?2 OR key <= (SELECT key FROM log "
               "WHERE (action IN ('hold', 'release')) = ?1 ORDER BY key DESC LIMIT ?3, 1))",
               "nin", holds, before, MOST_ENTRIES);
    DB_RUN(journal,
           "DELETE FROM waits WHERE to_us < ? OR rowid <= (SELECT max(rowid) FROM waits) - ?", "in",
           before, MOST_WAITS);
    /* What a job has had must be remembered for as long as it could run. */
    DB_RUN(journal, "DELETE FROM snoozes WHERE until_us < ?", "i",
           uptime_cutoff(journal, 365 * DAY));
    DB_RUN(journal, "DELETE FROM outbox WHERE at_us < ?", "i", uptime_cutoff(journal, 7 * DAY));
    DB_RUN(journal, "UPDATE state SET pruned_us = ?", "i", now);
}

/* Gives the user ?1 the pseudonym ?2. A notice has the job's name, and its error may have the path
 * of the job's output. */
#define IS_NOTICE "action IN ('warn', 'advise', 'signal', 'stop')"
#define FORGET_ENTRIES                                                                             \
    "UPDATE log SET user = ?2, text = CASE WHEN action = 'snooze' THEN 'snoozed' WHEN " IS_NOTICE  \
    " THEN '' ELSE text END, error = CASE WHEN " IS_NOTICE " THEN '' ELSE "                        \
    "replace(error, ?1, ?2) END WHERE user = ?1"

void journal_forget_job(struct store *journal, const struct entry *job, usec_t until,
                        const char *pseudonym)
{
    DB_RUN(
        journal,
        FORGET_ENTRIES
        " AND at_us < ?3 AND (action = 'message' OR (scheduler = ?4 AND scope = ?5 AND id = ?6))",
        "ttittt", job->user, pseudonym, until, job->scheduler, job->scope, job->id);
}

/* A row from the future was written under a wrong clock, and is taken to be as old as any. */
#define COVERED(time) " AND (" time " <= ?3 OR " time " > ?4)"

static int64_t rename_user(struct store *journal, const char *user, const struct forgetting *order,
                           void *skew)
{
    static const char *const changes[] = {
        FORGET_ENTRIES COVERED("at_us"),
        "UPDATE log SET waiter_user = ?2 WHERE waiter_user = ?1" COVERED("at_us"),
        "UPDATE holds SET user = ?2 WHERE user = ?1" COVERED("at_us"),
        "UPDATE waits SET user = ?2 WHERE user = ?1" COVERED("from_us"),
        "UPDATE outbox SET text = replace(text, char(10) || ?1 || ' ', char(10) || ?2 || ' ') "
        "WHERE kind = 'digest' AND instr(text, char(10) || ?1 || ' ')" COVERED("at_us"),
        "DELETE FROM outbox WHERE user = ?1" COVERED("at_us"),
    };
    int64_t count = 0;

    for (size_t i = 0; i < COUNT_OF(changes); i++) {
        DB_RUN(journal, changes[i], "ttii", user, order->pseudonym,
               order->before + *(const usec_t *)skew, clock_wall());
        count += DB_RUN(journal, "SELECT changes()", "");
    }
    return count;
}

int64_t journal_forget(const char *state_dir, const struct orders *orders, usec_t skew,
                       struct error *err)
{
    /* In a digest's table, a name begins a line. */
    static const char names[] =
        "WITH RECURSIVE lines (rest) AS (SELECT text FROM outbox WHERE kind = 'digest' UNION ALL "
        "SELECT substr(rest, instr(rest, char(10)) + 1) FROM lines WHERE instr(rest, char(10))) "
        "SELECT substr(rest, 1, instr(rest, ' ') - 1) FROM lines UNION SELECT user FROM log UNION "
        "SELECT waiter_user FROM log UNION SELECT user FROM holds UNION SELECT user FROM waits "
        "UNION SELECT user FROM outbox";
    struct store *journal;

    if (!journal_exists(state_dir))
        return 0;
    if (!(journal = journal_open(state_dir, true, err)))
        return -1;
    db_begin_writing(journal);

    int64_t count = orders_apply(orders, journal, db_prepare(journal, names), rename_user, &skew);
    if (db_finish(journal, err) < 0)
        count = -1;
    store_close(journal);
    return count;
}
