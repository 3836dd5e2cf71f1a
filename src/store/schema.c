#include "store/schema.h"

#include "store/billed.h"
#include "store/uptime.h"
#include "util/log.h"
#include "util/random.h"
#include "util/text.h"

/* With each new step, a ledger of the version before it goes into tests/ledgers. The statements are
 * SQLite's, and must also be PostgreSQL's once postgres_open.c has renamed their types. */

#define V1_USAGE                                                                                   \
    "allocated_us INTEGER NOT NULL, covered_us INTEGER NOT NULL, busy_us INTEGER NOT NULL, "       \
    "unheld_busy_us INTEGER NOT NULL, shared_us INTEGER NOT NULL, sampled_us INTEGER NOT NULL, "   \
    "unsplit_us INTEGER NOT NULL, metered_us INTEGER NOT NULL, energy_mj INTEGER NOT NULL, "

#define V1_DEVICE_TIME                                                                             \
    "elapsed_us INTEGER NOT NULL, covered_us INTEGER NOT NULL, gap_us INTEGER NOT NULL, "          \
    "held_us INTEGER NOT NULL, busy_us INTEGER NOT NULL, job_busy_us INTEGER NOT NULL, "           \
    "outsider_busy_us INTEGER NOT NULL, unattributed_busy_us INTEGER NOT NULL, "                   \
    "metered_us INTEGER NOT NULL, energy_mj INTEGER NOT NULL, "

static const char *const version_1[] = {
    "CREATE TABLE ledger (id TEXT NOT NULL, change INTEGER NOT NULL, boot_id TEXT, "
    "base_us INTEGER, book_us INTEGER, wall_us INTEGER, rules INTEGER, last_job INTEGER, "
    "posted_fact INTEGER, born_us INTEGER, booked_us INTEGER, minutes_since_us INTEGER, "
    "minutes_whole_us INTEGER, hours_since_us INTEGER)",

    "CREATE TABLE devices (key INTEGER PRIMARY KEY, uuid TEXT, name TEXT, gpu_index INTEGER, "
    "minor INTEGER, memory_total_bytes INTEGER, power_limit_mw INTEGER, present INTEGER NOT NULL, "
    "parent_uuid TEXT, instance INTEGER, partitioned INTEGER NOT NULL, ailments INTEGER NOT NULL, "
    "corrected_errors INTEGER, uncorrected_errors INTEGER, accepted_errors INTEGER NOT NULL, "
    "remapped_rows INTEGER, xids INTEGER NOT NULL, last_xid INTEGER, last_xid_us INTEGER, "
    "withdrawn_us INTEGER, withdrawn_reason TEXT, "
    "settled_book_us INTEGER NOT NULL, change INTEGER NOT NULL)",

    "CREATE TABLE jobs (key INTEGER PRIMARY KEY, scheduler TEXT NOT NULL, scope TEXT, "
    "id TEXT NOT NULL, alias TEXT, run TEXT, uid INTEGER, user_name TEXT, name TEXT, account TEXT, "
    "partition_name TEXT, qos TEXT, slot TEXT, nodes INTEGER, cpus INTEGER, "
    "start_us INTEGER NOT NULL, "
    "end_us INTEGER, final INTEGER NOT NULL, verdict TEXT NOT NULL, " V1_USAGE
    "advice TEXT, cpu_us INTEGER, cpu_measured_us INTEGER NOT NULL, cpu_idle_us INTEGER NOT NULL, "
    "cpu_series TEXT NOT NULL, start_book_us INTEGER NOT NULL, end_book_us INTEGER, "
    "cpu_book_us INTEGER NOT NULL, cpu_counter_us INTEGER, cores REAL NOT NULL, pid INTEGER, "
    "pid_start_us INTEGER, announced_book_us INTEGER, holds_where_seen INTEGER NOT NULL, "
    "leased INTEGER NOT NULL, asker INTEGER, asker_start_us INTEGER, heir INTEGER, "
    "heir_start_us INTEGER, expires_book_us INTEGER, "
    "unsure INTEGER NOT NULL, other_gpus TEXT, part_of INTEGER, change INTEGER NOT NULL)",
    "CREATE INDEX jobs_by_id ON jobs (id)",
    "CREATE INDEX jobs_by_alias ON jobs (alias) WHERE alias IS NOT NULL",
    /* A search by verdict or time reads this index alone. */
    "CREATE INDEX jobs_by_start ON jobs (start_us, key, end_us, verdict, nodes, part_of, "
    "scheduler)",
    "CREATE INDEX jobs_by_user ON jobs (user_name, start_us, key, end_us)",
    "CREATE INDEX jobs_open ON jobs (start_us, key) WHERE final = 0",
    "CREATE INDEX jobs_by_whole ON jobs (part_of) WHERE part_of IS NOT NULL",

    "CREATE TABLE job_gpus (job INTEGER NOT NULL, device INTEGER NOT NULL, " V1_USAGE
    "peak_memory_bytes INTEGER, held INTEGER NOT NULL, seen INTEGER NOT NULL, "
    "throttle_checks INTEGER NOT NULL, throttled INTEGER NOT NULL, "
    "throttle_causes INTEGER NOT NULL, rhythm_book_us INTEGER NOT NULL, idle_us INTEGER NOT NULL, "
    "idle_cpu_us INTEGER NOT NULL, pauses INTEGER NOT NULL, paused_us INTEGER NOT NULL, "
    "profiled_us INTEGER NOT NULL, sm_busy_us INTEGER NOT NULL, tensor_busy_us INTEGER NOT NULL, "
    "brief_processes INTEGER NOT NULL, "
    "utilization_series TEXT NOT NULL, power_series TEXT NOT NULL, "
    "memory_series TEXT NOT NULL, change INTEGER NOT NULL, "
    "PRIMARY KEY (job, device))",

    "CREATE TABLE device_minutes (start_us INTEGER NOT NULL, device INTEGER NOT "
    "NULL, " V1_DEVICE_TIME
    "change INTEGER NOT NULL, PRIMARY KEY (start_us, device)) WITHOUT ROWID",
    "CREATE TABLE device_hours (start_us INTEGER NOT NULL, device INTEGER NOT NULL, " V1_DEVICE_TIME
    "change INTEGER NOT NULL, PRIMARY KEY (start_us, device)) WITHOUT ROWID",
    "CREATE TABLE job_minutes (start_us INTEGER NOT NULL, job INTEGER NOT NULL, "
    "device INTEGER NOT NULL, " V1_USAGE
    "change INTEGER NOT NULL, PRIMARY KEY (start_us, job, device)) WITHOUT ROWID",
    "CREATE TABLE job_hours (job INTEGER NOT NULL, start_us INTEGER NOT NULL, "
    "device INTEGER NOT NULL, " V1_USAGE
    "change INTEGER NOT NULL, PRIMARY KEY (job, start_us, device)) WITHOUT ROWID",

    "CREATE TABLE incidents (job INTEGER NOT NULL, at_us INTEGER NOT NULL, "
    "device INTEGER NOT NULL, kind INTEGER NOT NULL, number INTEGER NOT NULL, "
    "change INTEGER NOT NULL, PRIMARY KEY (job, at_us, device, kind, number)) WITHOUT ROWID",
    NULL,
};

static const char *const version_1_of_node[] = {
    /* A report reads this index alone. */
    "CREATE INDEX jobs_by_end ON jobs (end_us, start_us, scheduler, user_name, account, "
    "allocated_us, covered_us, busy_us, unheld_busy_us, shared_us, sampled_us, unsplit_us, "
    "metered_us, energy_mj)",
    "CREATE INDEX job_hours_by_start ON job_hours (start_us)",

    /* What a hub is sent, it is sent in the order of these. */
    "CREATE INDEX jobs_by_change ON jobs (change)",
    "CREATE INDEX job_gpus_by_change ON job_gpus (change, job, device)",
    "CREATE INDEX device_minutes_by_change ON device_minutes (change)",
    "CREATE INDEX device_hours_by_change ON device_hours (change)",
    "CREATE INDEX job_minutes_by_change ON job_minutes (change)",
    "CREATE INDEX job_hours_by_change ON job_hours (change)",
    "CREATE INDEX incidents_by_change ON incidents (change)",
    "CREATE TABLE starts (key INTEGER PRIMARY KEY, start_us INTEGER NOT NULL, "
    "change INTEGER NOT NULL, last_job INTEGER NOT NULL)",

    "CREATE TABLE device_totals (" V1_DEVICE_TIME "device INTEGER PRIMARY KEY)",

    /* The settling window. It is the node's own, and is never sent anywhere. */
    "CREATE TABLE cursors (device INTEGER PRIMARY KEY, until_book_us INTEGER, "
    "covered_since_book_us INTEGER, energy_mj INTEGER, energy_book_us INTEGER, newest INTEGER, "
    "oldest INTEGER, offset_us INTEGER, period_us INTEGER, span_us INTEGER, read_book_us INTEGER, "
    "stale_first INTEGER, stale_last INTEGER, stale_book_us INTEGER, sleeps INTEGER, "
    "doubts INTEGER)",
    "CREATE TABLE claims (device INTEGER NOT NULL, kind INTEGER NOT NULL, job INTEGER NOT NULL, "
    "from_book_us INTEGER NOT NULL, to_book_us INTEGER)",
    "CREATE TABLE facts (id INTEGER PRIMARY KEY, kind INTEGER NOT NULL, split INTEGER NOT NULL, "
    "amount INTEGER NOT NULL, from_book_us INTEGER NOT NULL, to_book_us INTEGER NOT NULL, "
    "skew_us INTEGER NOT NULL, device INTEGER NOT NULL, steps TEXT, weights TEXT)",
    NULL,
};

#define V1_BY_DEVICE(table)                                                                        \
    "CREATE TABLE " table " (start_us INTEGER NOT NULL, device INTEGER NOT NULL, " V1_DEVICE_TIME  \
    "PRIMARY KEY (start_us, device)) WITHOUT ROWID"

#define V1_BY_USER(table)                                                                          \
    "CREATE TABLE " table " (start_us INTEGER NOT NULL, user_name TEXT NOT NULL, "                 \
    "account TEXT NOT NULL, outsider INTEGER NOT NULL, ended INTEGER NOT NULL, " V1_USAGE          \
    "PRIMARY KEY (start_us, user_name, account, outsider)) WITHOUT ROWID"

static const char *const version_1_of_hub[] = {
    "CREATE INDEX jobs_by_end ON jobs (end_us, start_us)",
    "CREATE INDEX devices_present ON devices (key) WHERE present = 1",

    "CREATE TABLE ledgers (key INTEGER PRIMARY KEY, id TEXT NOT NULL, node TEXT NOT NULL, "
    "address TEXT NOT NULL, live INTEGER NOT NULL, bookmark TEXT NOT NULL, "
    "booked_us INTEGER NOT NULL, pulled_us INTEGER NOT NULL, gap_from_us INTEGER)",
    "CREATE INDEX ledgers_by_node ON ledgers (node)",
    "CREATE INDEX ledgers_by_id ON ledgers (id)",
    "CREATE TABLE forgotten (pseudonym TEXT PRIMARY KEY, user_name TEXT NOT NULL, "
    "before_us INTEGER NOT NULL)",

    /* Sums of the rows above, which reports read. */
    V1_BY_DEVICE("device_days"),
    V1_BY_DEVICE("device_weeks"),
    V1_BY_USER("user_minutes"),
    V1_BY_USER("user_hours"),
    V1_BY_USER("user_days"),
    NULL,
};

#define V2_NUMBER(table, column)                                                                   \
    "ALTER TABLE " table " ADD COLUMN " column " INTEGER NOT NULL DEFAULT 0"
#define V2_SUSPENDED(table) V2_NUMBER(table, "suspended_us")
#define V2_VIDEO(table)     V2_NUMBER(table, "video_us")
#define V2_LEVELS(table)                                                                           \
    V2_NUMBER(table, "memory_sum"), V2_NUMBER(table, "memory_ticks"), V2_NUMBER(table, "cpu_sum"), \
        V2_NUMBER(table, "cpu_ticks"), V2_NUMBER(table, "host_memory_sum"),                        \
        V2_NUMBER(table, "host_memory_ticks")
#define V2_SHOWN  "coalesce(alias, id)"
#define V2_DIGITS "length(" V2_SHOWN ") - length(ltrim(" V2_SHOWN ", '0123456789'))"

static const char *const version_2[] = {
    /* Video engines, co-tenants, and processes started outside a job. */
    V2_VIDEO("jobs"),
    V2_VIDEO("job_gpus"),
    V2_VIDEO("job_minutes"),
    V2_VIDEO("job_hours"),
    V2_VIDEO("device_minutes"),
    V2_VIDEO("device_hours"),
    "ALTER TABLE job_gpus ADD COLUMN video_known INTEGER NOT NULL DEFAULT 0",
    "ALTER TABLE job_gpus ADD COLUMN others_busy_us INTEGER",
    "ALTER TABLE job_gpus ADD COLUMN outside_us INTEGER",

    /* Searching by idleness, and windows. */
    "DROP INDEX jobs_by_start",
    "ALTER TABLE jobs ADD COLUMN all_idle_us INTEGER",
    /* A scalar function here would make SQLite keep a copy of the whole table in memory. */
    "UPDATE jobs SET all_idle_us = (SELECT CASE WHEN count(CASE WHEN rhythm_book_us = 0 THEN 1 "
    "END) = 0 "
    "THEN min(idle_us) END FROM job_gpus WHERE job = jobs.key AND held = 1)",
    /* A search that has no index of its own reads this one alone. */
    "CREATE INDEX jobs_by_start ON jobs (start_us, key, part_of, end_us, all_idle_us, verdict, "
    "nodes, scheduler, scope, account, uid, user_name)",
    "CREATE TABLE kept_hours (start_us INTEGER PRIMARY KEY)",

    /* What a job asked for, its host memory, how it ended, and suspension. */
    "ALTER TABLE jobs ADD COLUMN submit_us INTEGER",
    "ALTER TABLE jobs ADD COLUMN time_limit_us INTEGER",
    "ALTER TABLE jobs ADD COLUMN host_memory_bytes INTEGER",
    "ALTER TABLE jobs ADD COLUMN tasks INTEGER",
    "ALTER TABLE jobs ADD COLUMN gpus_asked INTEGER",
    "ALTER TABLE jobs ADD COLUMN whole_nodes INTEGER",
    "ALTER TABLE jobs ADD COLUMN end_reason INTEGER",
    "ALTER TABLE jobs ADD COLUMN host_memory_peak_bytes INTEGER",
    "ALTER TABLE jobs ADD COLUMN host_memory_bound_bytes INTEGER",
    "ALTER TABLE jobs ADD COLUMN suspended_book_us INTEGER",
    V2_SUSPENDED("jobs"),
    V2_SUSPENDED("job_gpus"),
    V2_SUSPENDED("job_minutes"),
    V2_SUSPENDED("job_hours"),

    /* Findings. */
    "ALTER TABLE jobs ADD COLUMN finding_kinds INTEGER",
    "ALTER TABLE jobs ADD COLUMN findings TEXT",
    "ALTER TABLE job_gpus ADD COLUMN phases TEXT",
    "ALTER TABLE devices ADD COLUMN idle_power_mw INTEGER",

    /* A job's CPU use and memory over time. */
    "ALTER TABLE jobs ADD COLUMN host_memory_series TEXT NOT NULL DEFAULT '0:'",
    V2_LEVELS("job_minutes"),
    V2_LEVELS("job_hours"),

    /* Retention and forgetting. */
    UPTIME_TABLE_SQL,

    /* Arrays. The rule is that of job_array_length(). */
    "ALTER TABLE jobs ADD COLUMN array_id TEXT",
    "UPDATE jobs SET array_id = substr(" V2_SHOWN ", 1, " V2_DIGITS ") WHERE " V2_DIGITS
    " BETWEEN 1 AND 20 AND substr(" V2_SHOWN ", " V2_DIGITS " + 1, 1) IN ('_', '.', '[') AND "
    "substr(" V2_SHOWN ", " V2_DIGITS " + 2, 1) IN ('0','1','2','3','4','5','6','7','8','9')",
    /* Finding an array and counting its tasks read this index alone. */
    "CREATE INDEX jobs_by_array ON jobs (array_id, start_us, scheduler, scope, user_name, uid, id, "
    "part_of) WHERE array_id IS NOT NULL",

    /* Billed time. */
    BILLED_DEVICES,
    BILLED_ROWS("minutes"),
    BILLED_ROWS("hours"),
    BILLED_TOTALS("job_gpus", "job", "job = job_gpus.job AND device = job_gpus.device"),
    BILLED_TOTALS("jobs", "key", "job = jobs.key"),

    NULL,
};

static const char *const version_2_of_node[] = {
    /* Video engines. */
    V2_VIDEO("device_totals"),
    "ALTER TABLE facts ADD COLUMN video TEXT NOT NULL DEFAULT ''",
    "DROP INDEX jobs_by_end",
    "CREATE INDEX jobs_by_end ON jobs (end_us, start_us)",

    /* Retention and forgetting. */
    "INSERT INTO uptime SELECT wall_us, 0, coalesce(boot_id, ''), base_us - book_us FROM ledger "
    "WHERE wall_us IS NOT NULL",
    "CREATE TABLE forgotten (pseudonym TEXT PRIMARY KEY, digest TEXT NOT NULL, "
    "before_book_us INTEGER NOT NULL)",

    /* Copies and clocks. */
    "ALTER TABLE ledger ADD COLUMN node TEXT",
    V2_NUMBER("incidents", "moved"),
    V2_NUMBER("incidents", "stretch"),
    V2_NUMBER("facts", "portion"),
    V2_NUMBER("cursors", "spot"),
    V2_NUMBER("cursors", "wall_offset_us"),
    "UPDATE cursors SET wall_offset_us = -coalesce((SELECT skew_us FROM facts WHERE "
    "facts.device = cursors.device ORDER BY id DESC), (SELECT wall_us - book_us FROM ledger), 0)",
    V2_NUMBER("starts", "cause"),
    V2_NUMBER("starts", "from_book_us"),
    V2_NUMBER("starts", "began_book_us"),
    V2_NUMBER("starts", "skew_us"),
    V2_NUMBER("starts", "before_us"),
    V2_NUMBER("starts", "from_us"),
    V2_NUMBER("starts", "moved_us"),
    V2_NUMBER("starts", "downtime_us"),
    V2_NUMBER("starts", "pushed_key"),
    V2_NUMBER("starts", "pushed_us"),
    V2_NUMBER("starts", "hub_key"),
    V2_NUMBER("starts", "recent"),
    V2_NUMBER("starts", "base_us"),
    "ALTER TABLE starts ADD COLUMN boot_id TEXT",
    "ALTER TABLE starts ADD COLUMN last_change INTEGER",
    "UPDATE starts SET before_us = start_us, from_us = start_us, last_change = change",
    "CREATE INDEX starts_by_id ON starts (start_us)",
    /* SQLite 3.40 finds false faults in such a table unless its key's columns come first. */
    "CREATE TABLE recent_device_minutes (start_us INTEGER NOT NULL, device INTEGER NOT NULL, "
    "portion INTEGER NOT NULL, " V1_DEVICE_TIME
    "PRIMARY KEY (start_us, device, portion)) WITHOUT ROWID",
    "CREATE TABLE recent_job_minutes (start_us INTEGER NOT NULL, device INTEGER NOT NULL, "
    "job INTEGER NOT NULL, portion INTEGER NOT NULL, " V1_USAGE
    "PRIMARY KEY (start_us, device, job, portion)) WITHOUT ROWID",
    V2_VIDEO("recent_device_minutes"),
    V2_VIDEO("recent_job_minutes"),
    V2_LEVELS("recent_job_minutes"),
    V2_SUSPENDED("recent_job_minutes"),
    BILLED_COLUMNS("recent_job_minutes"),

    NULL,
};

#define V2_SUMS(table, user, key)                                                                  \
    "CREATE TABLE " table " (start_us INTEGER NOT NULL, " user "account TEXT NOT NULL, "           \
    "partition_name TEXT NOT NULL, qos TEXT NOT NULL, model TEXT NOT NULL, "                       \
    "outsider INTEGER NOT NULL, ended INTEGER NOT NULL, " V1_USAGE "video_us INTEGER NOT NULL, "   \
    "suspended_us INTEGER NOT NULL, billed_us INTEGER NOT NULL, billed_idle_us INTEGER NOT NULL, " \
    "PRIMARY KEY (start_us, " key "account, partition_name, qos, model, outsider)) WITHOUT ROWID"
#define V2_BY_LABEL(rows)                                                                          \
    "DROP TABLE user_" rows, V2_SUMS("user_" rows, "user_name TEXT NOT NULL, ", "user_name, "),    \
        V2_SUMS("account_" rows, "", "")

static const char *const version_2_of_hub[] = {
    /* Reports. hub/sums.c makes the sums again, from the jobs' own rows. */
    V2_BY_LABEL("minutes"),
    V2_BY_LABEL("hours"),
    V2_BY_LABEL("days"),
    "ALTER TABLE ledger ADD COLUMN unsummed_us INTEGER",
    "UPDATE ledger SET unsummed_us = (SELECT min(start_us) FROM jobs)",
    "CREATE TABLE ended_days (start_us INTEGER PRIMARY KEY, jobs TEXT, usages TEXT)",

    /* Video engines. */
    V2_VIDEO("device_days"),
    V2_VIDEO("device_weeks"),

    /* Retention and forgetting. */
    "INSERT INTO uptime SELECT pulled_us, 0, '', 0 FROM ledgers WHERE pulled_us > 0 "
    "ORDER BY pulled_us DESC LIMIT 1",
    /* store/orders.c puts digests in the place of these names. */
    "ALTER TABLE forgotten RENAME COLUMN user_name TO digest",
    "UPDATE forgotten SET digest = '=' || digest",

    /* Copies and clocks. */
    V2_NUMBER("incidents", "moved"),
    V2_NUMBER("ledgers", "lineage"),
    V2_NUMBER("ledgers", "continues"),
    V2_NUMBER("ledgers", "offset_us"),
    V2_NUMBER("ledgers", "wrong_by_us"),
    "UPDATE ledgers SET lineage = (SELECT min(key) FROM ledgers l WHERE l.node = ledgers.node)",
    "CREATE INDEX ledgers_by_lineage ON ledgers (lineage)",
    "CREATE INDEX ledgers_by_clock ON ledgers (wrong_by_us)",
    "CREATE TABLE starts (id TEXT NOT NULL, start_us INTEGER NOT NULL, ledger INTEGER NOT NULL, "
    "known_as INTEGER, PRIMARY KEY (id, start_us)) WITHOUT ROWID",
    "CREATE INDEX starts_by_old_key ON starts (known_as) WHERE known_as IS NOT NULL",
    /* A bookmark begins with the 16 digits of a start. */
    "INSERT INTO starts (id, start_us, ledger) SELECT id, CAST(substr(bookmark, 1, 16) AS "
    "INTEGER), "
    "max(key) FROM ledgers WHERE substr(bookmark, 17, 1) = ' ' AND "
    "ltrim(substr(bookmark, 1, 16), '0123456789') = '' GROUP BY 1, 2",

    NULL,
};

static const struct schema_step node_steps[] = {{{version_1, version_1_of_node}},
                                                {{version_2, version_2_of_node}}};
static const struct schema_step hub_steps[] = {{{version_1, version_1_of_hub}},
                                               {{version_2, version_2_of_hub}}};

#define REMEDY "restore a backup, or move it and its -wal file away to begin a new one"

const struct schema node_schema = {"ledger",
                                   REMEDY,
                                   .application_id = 0x47505554 /* "GPUT" */,
                                   .busy_ms = 100,
                                   .cache_kib = 256,
                                   .reader_cache_kib = 256,
                                   node_steps,
                                   COUNT_OF(node_steps)};
const struct schema hub_schema = {"ledger",
                                  REMEDY,
                                  .application_id = 0x47505548 /* "GPUH" */,
                                  .busy_ms = 2000,
                                  .cache_kib = 16384,
                                  .reader_cache_kib = 8192,
                                  hub_steps,
                                  COUNT_OF(hub_steps)};

void schema_check(struct store *store, int64_t version)
{
    if (version > store->schema->version)
        db_fail(store,
                "the %s %s has format %lld, from a newer gputally; this one reads up to "
                "format %lld, and leaves it as it is",
                store->schema->noun, store->path, (long long)version,
                (long long)store->schema->version);
}

static void name_ledger(struct store *store)
{
    struct query *insert = db_prepare(store, "INSERT INTO ledger (id, change) VALUES (?, 0)");
    char id[33];

    if (random_hex(id, sizeof(id)) < 0)
        db_fail(store, "cannot make an id for the ledger: %s", strerror(errno));
    db_set_text(insert, 1, id);
    db_run(store, insert);
}

void schema_migrate(struct store *store, int64_t from,
                    void (*run)(struct store *store, const char *sql))
{
    const struct schema *schema = store->schema;

    if (from > 0 && from < schema->version)
        log_info("migrating the %s %s from format %lld to %lld", schema->noun, store->path,
                 (long long)from, (long long)schema->version);
    for (int64_t version = max64(from, 0); version < schema->version; version++)
        for (size_t i = 0; i < COUNT_OF(schema->steps->lists); i++)
            for (const char *const *sql = schema->steps[version].lists[i]; sql && *sql; sql++)
                run(store, *sql);
    if (from == 0 && (schema == &node_schema || schema == &hub_schema))
        name_ledger(store);
}

void schema_read_id(struct store *store)
{
    struct query *row = db_prepare(store, "SELECT id FROM ledger");

    if (db_row(store, row))
        TEXT_COPY(store->id, db_text(row, 0));
    else
        db_fail_damaged(store, "it has no id");
}
