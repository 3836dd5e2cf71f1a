#include "store/tables.h"

#include <stddef.h>

#include "util/text.h"

/* NOLINTBEGIN(bugprone-macro-parentheses): a member's name cannot stand in parentheses. */
#define AT(name, type, member, null_value)                                                         \
    {                                                                                              \
        name, type, offsetof(ROW, member), sizeof(((ROW *)0)->member), null_value                  \
    }
/* NOLINTEND(bugprone-macro-parentheses) */
#define INT(name, member)                AT(name, COLUMN_INT, member, NEVER_NULL)
#define INT_OR(name, member, null_value) AT(name, COLUMN_INT, member, null_value)
#define TEXT(name, member)               AT(name, COLUMN_TEXT, member, 0)
#define SERIES(name, member)             AT(name, COLUMN_SERIES, member, 0)

#define ROW struct store_clock
const struct column clock_columns[] = {
    TEXT("boot_id", boot_id), INT("base_us", base), INT("book_us", book), INT("wall_us", wall), {0},
};
#undef ROW

#define ROW struct device
const struct column device_columns[] = {
    INT("key", key),
    TEXT("uuid", uuid),
    TEXT("name", name),
    INT("gpu_index", index),
    INT_OR("minor", minor, UNKNOWN),
    INT_OR("memory_total_bytes", memory_total, UNKNOWN),
    INT_OR("power_limit_mw", power_limit, UNKNOWN),
    INT_OR("idle_power_mw", idle_power, 0),
    INT("present", present),
    TEXT("parent_uuid", parent),
    INT_OR("instance", instance, UNKNOWN),
    INT("share", share),
    INT("partitioned", partitioned),
    INT("ailments", condition.ailments),
    INT_OR("corrected_errors", condition.corrected, UNKNOWN),
    INT_OR("uncorrected_errors", condition.uncorrected, UNKNOWN),
    INT("accepted_errors", condition.accepted),
    INT_OR("remapped_rows", condition.remapped_rows, UNKNOWN),
    INT("xids", condition.xids),
    INT_OR("last_xid", condition.last_xid, 0),
    INT_OR("last_xid_us", condition.last_xid_wall, 0),
    INT_OR("withdrawn_us", condition.withdrawn_wall, 0),
    TEXT("withdrawn_reason", condition.reason),
    INT("settled_book_us", settled),
    {0},
};
#undef ROW

#define ROW struct cursor
const struct column cursor_columns[] = {
    INT("until_book_us", until),
    INT("covered_since_book_us", covered_since),
    INT("energy_mj", energy),
    INT("energy_book_us", energy_at),
    INT("newest", ring.newest),
    INT("oldest", ring.oldest),
    INT("offset_us", ring.offset),
    INT("period_us", ring.period),
    INT("span_us", ring.span),
    INT("read_book_us", ring.read_at),
    INT("stale_first", ring.stale_first),
    INT("stale_last", ring.stale_last),
    INT("stale_book_us", ring.stale_until),
    INT("sleeps", ring.sleeps),
    INT("doubts", ring.doubts),
    INT("wall_offset_us", ring.wall_offset),
    INT("spot", ring.spot),
    {0},
};
#undef ROW

#define ROW struct claim
const struct column claim_columns[] = {
    INT("kind", kind),
    INT("job", job),
    INT("from_book_us", from),
    INT_OR("to_book_us", to, FOREVER),
    {0},
};
#undef ROW

#define ROW struct fact
const struct column fact_columns[] = {
    INT("id", id),         INT("kind", kind),         INT("split", split),
    INT("amount", amount), INT("from_book_us", from), INT("to_book_us", to),
    INT("skew_us", skew),  INT("portion", portion),   {0},
};
#undef ROW

#define ROW struct stretch
const struct column stretch_columns[] = {
    INT("key", key),
    INT("cause", cause),
    INT("start_us", id),
    INT("from_book_us", from),
    INT("began_book_us", began),
    INT("skew_us", skew),
    INT("before_us", before),
    INT("from_us", wall),
    INT("moved_us", moved),
    INT("downtime_us", downtime),
    INT("pushed_key", pushed_key),
    INT("pushed_us", pushed),
    TEXT("boot_id", boot_id),
    INT("base_us", base),
    INT("hub_key", hub_key),
    INT("recent", recent),
    {0},
};
#undef ROW

#define ROW struct job
const struct column job_columns[] = {
    INT("key", key),
    TEXT("scheduler", label.scheduler),
    TEXT("scope", label.scope),
    TEXT("id", label.id),
    TEXT("alias", label.alias),
    TEXT("array_id", label.array),
    TEXT("run", label.run),
    INT_OR("uid", label.uid, UNKNOWN),
    TEXT("user_name", label.user),
    TEXT("name", label.name),
    TEXT("account", label.account),
    TEXT("partition_name", label.partition),
    TEXT("qos", label.qos),
    TEXT("slot", label.slot),
    INT_OR("nodes", label.nodes, 0),
    INT_OR("cpus", label.cpus, 0),
    INT_OR("submit_us", label.submit, 0),
    INT_OR("time_limit_us", label.time_limit, 0),
    INT_OR("host_memory_bytes", label.host_memory, 0),
    INT_OR("tasks", label.tasks, 0),
    INT_OR("gpus_asked", label.gpus_asked, 0),
    INT_OR("whole_nodes", label.exclusive, 0),
    INT_OR("end_reason", label.end_reason, 0),
    INT_OR("host_memory_peak_bytes", host_memory_peak, UNKNOWN),
    INT_OR("host_memory_bound_bytes", host_memory_bound, 0),
    INT_OR("suspended_book_us", suspended_since, UNKNOWN),
    INT("start_us", start_wall),
    INT_OR("end_us", end_wall, FOREVER),
    INT("final", final),
    AT("verdict", COLUMN_VERDICT, verdict, 0),
    TEXT("advice", advice),
    INT_OR("finding_kinds", finding_kinds, UNKNOWN),
    AT("findings", COLUMN_TEXT_OWNED, findings, 0),
    INT_OR("cpu_us", cpu, UNKNOWN),
    INT("cpu_measured_us", cpu_measured),
    INT("cpu_idle_us", cpu_idle),
    SERIES("cpu_series", cpu_series),
    SERIES("host_memory_series", host_memory_series),
    INT("start_book_us", start),
    INT_OR("end_book_us", end, FOREVER),
    INT("cpu_book_us", cpu_until),
    INT_OR("cpu_counter_us", cpu_counter, UNKNOWN),
    AT("cores", COLUMN_REAL, cores, 0),
    INT_OR("pid", pid, 0),
    INT_OR("pid_start_us", pid_start, 0),
    INT_OR("announced_book_us", announced, 0),
    INT("holds_where_seen", holds_where_seen),
    INT("leased", leased),
    INT_OR("asker", asker, 0),
    INT_OR("asker_start_us", asker_start, 0),
    INT_OR("heir", backup_pid, 0),
    INT_OR("heir_start_us", backup_start, 0),
    INT_OR("expires_book_us", expires, 0),
    INT("unsure", unsure),
    AT("other_gpus", COLUMN_TEXT_OWNED, other_gpus, 0),
    {0},
};
#undef ROW

#define ROW struct job_gpu
const struct column job_gpu_columns[] = {
    INT("device", device),
    INT_OR("peak_memory_bytes", peak_memory, UNKNOWN),
    INT("held", held),
    INT("seen", seen),
    INT("throttle_checks", throttle_checks),
    INT("throttled", throttled),
    INT("throttle_causes", throttle_causes),
    INT("rhythm_book_us", rhythm.until),
    INT("idle_us", rhythm.idle),
    INT("idle_cpu_us", phases.lull.sum.cpu),
    INT("pauses", phases.cpu_phases),
    INT("paused_us", phases.cpu_phased),
    AT("phases", COLUMN_NUMBERS, phases, 0),
    INT("profiled_us", profiled),
    INT("sm_busy_us", sm_busy),
    INT("tensor_busy_us", tensor_busy),
    INT("brief_processes", brief_processes),
    INT("video_known", video_known),
    INT_OR("others_busy_us", others_busy, UNKNOWN),
    INT_OR("outside_us", outside, UNKNOWN),
    SERIES("utilization_series", utilization),
    SERIES("power_series", power),
    SERIES("memory_series", memory),
    {0},
};
#undef ROW

#define ROW struct usage
const struct column usage_columns[] = {
    INT("allocated_us", allocated),
    INT("billed_us", billed),
    INT("covered_us", covered),
    INT("busy_us", busy),
    INT("unheld_busy_us", unheld_busy),
    INT("shared_us", shared),
    INT("sampled_us", sampled),
    INT("unsplit_us", unsplit),
    INT("metered_us", metered),
    INT("energy_mj", energy),
    INT("video_us", video),
    INT("suspended_us", suspended),
    INT("billed_idle_us", billed_idle),
    {0},
};
const struct column held_time_columns[] = {
    INT("allocated_us", allocated),
    INT("billed_us", billed),
    {0},
};
#undef ROW

#define ROW struct levels
const struct column level_columns[] = {
    INT("memory_sum", at[LEVEL_MEMORY].sum),
    INT("memory_ticks", at[LEVEL_MEMORY].ticks),
    INT("cpu_sum", at[LEVEL_CPU].sum),
    INT("cpu_ticks", at[LEVEL_CPU].ticks),
    INT("host_memory_sum", at[LEVEL_HOST_MEMORY].sum),
    INT("host_memory_ticks", at[LEVEL_HOST_MEMORY].ticks),
    {0},
};
#undef ROW

#define ROW struct device_time
const struct column device_time_columns[] = {
    INT("elapsed_us", elapsed),
    INT("covered_us", covered),
    INT("gap_us", gap),
    INT("held_us", held),
    INT("busy_us", busy),
    INT("job_busy_us", job_busy),
    INT("outsider_busy_us", outsider_busy),
    INT("unattributed_busy_us", unattributed_busy),
    INT("metered_us", metered),
    INT("energy_mj", energy),
    INT("video_us", video),
    {0},
};
#undef ROW

#define ROW struct incident
const struct column incident_columns[] = {
    INT("job", job),   INT("at_us", wall),    INT("device", device),
    INT("kind", kind), INT("number", number), {0},
};
#undef ROW

int tables_count(const struct column *columns)
{
    int count = 0;

    while (columns[count].name)
        count++;
    return count;
}

const char *tables_select(char sql[DB_SQL_SIZE], const struct column *columns, const char *rest)
{
    text_copy(sql, DB_SQL_SIZE, "SELECT ");
    db_list(sql, columns, "@");
    text_append(sql, DB_SQL_SIZE, " %s", rest);
    return sql;
}

struct job *tables_read_job(struct store *store, struct query *statement)
{
    struct job *job = job_create(&(struct job_label){.uid = UNKNOWN});
    char sql[DB_SQL_SIZE];

    if (!job) {
        db_fail_memory(store);
        return NULL;
    }
    db_get(statement, 0, job_columns, job);
    tables_select(sql, job_gpu_columns, ",");
    db_list(sql, usage_columns, "@");
    text_append(sql, sizeof(sql), " FROM job_gpus WHERE job = ? ORDER BY device");

    struct query *gpus = DB_QUERY(store, sql, job->key);
    while (db_row(store, gpus)) {
        struct job_gpu *gpu = job_need_gpu(job, db_int(gpus, 0));

        if (gpu)
            db_get(gpus, db_get(gpus, 0, job_gpu_columns, gpu), usage_columns, &gpu->usage);
        else
            db_fail_memory(store);
    }
    if (!store->failed)
        return job;
    job_destroy(job);
    return NULL;
}
