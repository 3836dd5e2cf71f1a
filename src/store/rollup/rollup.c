/* Filling a rollup from the books.
 *
 * A hub has sums by user and by account, which give the usage unless nodes or GPUs are told apart.
 * Otherwise, and on a node, it comes from the jobs: one that lies within a bin has its totals in
 * its own rows, and only the few that straddle an edge are cut from their hours and minutes. */
#include "store/rollup/devices.h"
#include "store/rollup/jobs.h"
#include "store/tiling.h"
#include "util/text.h"

#define JOBS_AT_ONCE 100

struct filling {
    struct store *store;
    struct rollup *rollup;
    bool from_sums;
    struct device_kinds kinds;
    struct numbering straddlers;       /* by their keys */
    ARRAY(struct rollup_owner) owners; /* of each of those */
    struct rollup_owner owner;         /* of the job that was read last */
};

/* Its rows have the `keys`, and then the usage. A server groups the rows. SQLite would sort them
 * for that, which takes longer than reading them all. */
static struct query *ask_move(const struct filling *it, const char *keys, const char *table,
                              const struct move *move, bool of_user)
{
    bool grouped = it->store->engine->remote;
    char sql[DB_SQL_SIZE] = "";

    text_append(sql, sizeof(sql), "SELECT %s,", keys);
    db_list(sql, usage_columns, grouped ? "sum(@)" : "@");
    text_append(sql, sizeof(sql), " FROM %s_%s WHERE start_us >= ?1 AND start_us < ?2 %s %s %s",
                table, tiling_rows(move->step), of_user ? "AND user_name IN (?3, ?4)" : "",
                grouped ? "GROUP BY" : "", grouped ? keys : "");

    struct query *rows = DB_QUERY(it->store, sql, move->since, move->until);
    db_set_text(rows, 3, it->rollup->user);
    db_set_text(rows, 4, it->rollup->user_number);
    return rows;
}

static void move_sums(const struct move *move, void *arg)
{
    struct filling *it = arg;
    struct rollup *rollup = it->rollup;
    bool by_user = rollup->user || rollup_is_by(rollup, ROLLUP_USER);
    struct query *rows = ask_move(it, by_user ? "user_name," ACCOUNT_KEY_SQL : ACCOUNT_KEY_SQL,
                                  by_user ? "user" : "account", move, rollup->user);

    while (db_row(it->store, rows)) {
        struct rollup_label label = {.of = {""}};
        struct usage usage;
        int at = 0;

        for (int key = by_user ? ROLLUP_USER : ROLLUP_ACCOUNT; key < ROLLUP_JOB_KEYS; key++)
            label.of[key] = db_text_or_empty(rows, at++);

        struct rollup_device device = {db_text_or_empty(rows, at++), "", .uuid = ""};
        label.outsider = db_int(rows, at++);
        db_get(rows, at, usage_columns, &usage);
        rollup_move_usage(rollup, rollup_owner(rollup, &label), rollup_kind(rollup, &device),
                          &usage, move->from, move->to);
    }
}

/* ---- From jobs ---- */

static void add_usage(struct filling *it, const struct rollup_job *job)
{
    const edge_list *edges = &it->rollup->edges;
    int bin = bins_place(edges, job->start);

    if (bin < 0 || job->end > edges->at[bin + 1]) {
        if (numbering_add(&it->straddlers, &job->key, sizeof(job->key)) < 0 ||
            array_put(&it->owners, it->owner) < 0)
            db_fail_memory(it->store);
        return;
    }
    ARRAY_FOREACH(gpu, &job->gpus)
        rollup_move_usage(it->rollup, it->owner, gpu->kind, &gpu->usage, NO_BIN, bin);
}

static void add_job(const struct rollup_label *label, struct rollup_job *job, void *arg)
{
    struct filling *it = arg;
    const edge_list *edges = &it->rollup->edges;

    if (label)
        it->owner = rollup_owner(it->rollup, label);
    if (it->owner.group < 0 || job->end <= edges->at[0] ||
        job->start >= edges->at[edges->count - 1])
        return;
    ARRAY_FOREACH(gpu, &job->gpus)
        gpu->kind = device_kind(&it->kinds, gpu->device);
    if (it->rollup->with_jobs)
        rollup_add_job(it->rollup, it->owner, job);
    if (!it->from_sums)
        add_usage(it, job);
}

/* The row begins with a job and a device, and has their usage from the column `first`. */
static void move_row(struct filling *it, struct query *row, int first, int from, int to)
{
    int64_t job = db_int(row, 0);
    int number = numbering_find(&it->straddlers, &job, sizeof(job));
    struct usage usage;

    if (number < 0)
        return;
    db_get(row, first, usage_columns, &usage);
    rollup_move_usage(it->rollup, it->owners.at[number], device_kind(&it->kinds, db_int(row, 1)),
                      &usage, from, to);
}

static void move_minutes(const struct move *move, void *arg)
{
    struct filling *it = arg;
    struct query *rows = ask_move(it, "job, device", "job", move, false);

    while (db_row(it->store, rows))
        move_row(it, rows, 2, move->from, move->to);
}

static void cut_straddlers(struct filling *it)
{
    const edge_list *edges = &it->rollup->edges;
    char sql[DB_SQL_SIZE] = "SELECT job, device, start_us,";

    db_list(sql, usage_columns, "@");
    text_append(sql, sizeof(sql),
                " FROM job_hours WHERE start_us > ? AND start_us < ? AND job IN (?");
    for (int i = 1; i < JOBS_AT_ONCE; i++)
        text_append(sql, sizeof(sql), ",?");
    text_append(sql, sizeof(sql), ")");
    for (size_t first = 0; first < it->owners.count; first += JOBS_AT_ONCE) {
        int64_t values[2 + JOBS_AT_ONCE] = {edges->at[0] - HOUR, edges->at[edges->count - 1]};

        for (size_t i = 0; i < JOBS_AT_ONCE && first + i < it->owners.count; i++)
            memcpy(&values[2 + i], numbering_key(&it->straddlers, (int)(first + i)),
                   sizeof(*values));

        struct query *rows = db_bind(it->store, sql, values, COUNT_OF(values));
        while (db_row(it->store, rows))
            move_row(it, rows, 3, NO_BIN, bins_home(edges, db_int(rows, 2), HOUR));
    }
    if (it->owners.count > 0)
        bins_refine(edges, HOUR, MINUTE, move_minutes, it);
}

static void read_jobs(struct filling *it)
{
    const struct rollup *rollup = it->rollup;
    usec_t since = rollup->edges.at[0], until = rollup->edges.at[rollup->edges.count - 1];
    const struct job_reading reading = {it->store,
                                        .by_gpu = it->kinds.differ,
                                        .with_usage = !it->from_sums && !rollup->only_held_time,
                                        .with_labels = !rollup->with_devices,
                                        .only = {rollup->user, rollup->user_number},
                                        .begun_before = until,
                                        .keyless = it->from_sums
                                                       ? (struct window){-FOREVER, FOREVER}
                                                       : (struct window){since, until},
                                        add_job,
                                        it};
    if (it->store->hub) {
        usec_t later = clock_floor(until + DAY - 1, DAY);

        packs_read(&reading, since, later);
        since = later;
    }
    jobs_read_ended(&reading, since, FOREVER);
    jobs_read_running(&reading);
    cut_straddlers(it);
}

/* A hub's sums reach back only so far, though some of its jobs began earlier. */
static void cut_to_sums(struct store *store, struct rollup *rollup)
{
    struct query *row = db_prepare(store, "SELECT hours_since_us, unsummed_us FROM ledger");

    if (!db_row(store, row))
        return;
    if (!db_is_null(row, 1))
        db_fail(store, "%s: the hub has not yet finished migrating its books", store->path);
    ARRAY_FOREACH(edge, &rollup->edges)
        *edge = max64(*edge, db_int(row, 0));
}

int store_rollup(struct store *store, struct rollup *rollup, struct error *err)
{
    struct filling it = {store, rollup, .from_sums = store->hub && !rollup_is_by_device(rollup)};

    db_begin_reading(store);
    if (rollup->with_jobs || !it.from_sums)
        device_kinds_read(store, rollup, &it.kinds);
    if (store->hub)
        cut_to_sums(store, rollup);
    if (it.from_sums) {
        bins_deal(&rollup->edges, DAY, move_sums, &it);
        bins_refine(&rollup->edges, DAY, HOUR, move_sums, &it);
        bins_refine(&rollup->edges, HOUR, MINUTE, move_sums, &it);
    }
    if (it.kinds.list.count > 0)
        read_jobs(&it);
    rollup_finish(rollup);
    if (rollup->broken)
        db_fail_memory(store);
    else if (rollup->too_large)
        db_fail(store,
                "the report has more than the limit of %d rows: give it fewer keys, a filter or a "
                "shorter window",
                ROLLUP_MOST_ROWS);
    device_kinds_free(&it.kinds);
    numbering_free(&it.straddlers);
    array_free(&it.owners);
    return db_finish(store, err);
}

int store_extent(struct store *store, struct window *extent, struct error *err)
{
    struct query *row = db_prepare(
        store, "SELECT (SELECT min(start_us) FROM jobs), (SELECT max(start_us) FROM jobs), "
               "(SELECT max(end_us) FROM jobs), (SELECT max(start_us) FROM device_hours)");

    *extent = (struct window){0, 0};
    if (db_row(store, row) && !db_is_null(row, 0))
        *extent = (struct window){db_int(row, 0), max64(max64(db_int(row, 1) + 1, db_int(row, 2)),
                                                        db_int(row, 3) + HOUR)};
    return db_finish(store, err);
}
