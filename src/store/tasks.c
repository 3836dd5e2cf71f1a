/* The tasks of an array, and the runs of an id. */
#include "store/find.h"
#include "util/text.h"

/* A job has its uid for a name until that is learnt. */
#define IN_ARRAY                                                                                   \
    "array_id = ?1 AND scheduler = ?2 AND coalesce(scope, '') = ?3 AND "                           \
    "(coalesce(user_name, '') = ?4 OR uid = ?5)"

/* The columns that a summary needs. The others, and the timelines above all, take long to read. */
#define OF_JOB                                                                                     \
    "id alias name nodes submit_us end_reason start_us end_us start_book_us end_book_us final "    \
    "verdict advice finding_kinds findings"
#define OF_GPU      "held seen peak_memory_bytes"
#define MOST_PICKED 16

static struct query *about_array(struct store *store, const char *sql,
                                 const struct job_label *label)
{
    return db_query(store, sql, "tttti", label->array, label->scheduler, label->scope, label->user,
                    label->uid);
}

int store_find_array(struct store *store, const char *array, const char *scope, struct whose only,
                     struct job_label *label, struct error *err)
{
    struct query *row =
        db_query(store,
                 "SELECT scheduler, scope, user_name, coalesce(uid, -1), name, account, "
                 "partition_name FROM jobs "
                 "WHERE array_id = ?1 AND ?2 IN ('', scope) AND (?3 = '' OR user_name IN (?3, ?4)) "
                 "ORDER BY start_us DESC LIMIT 1",
                 "tttt", array, scope, only.name, only.number);
    bool found = db_row(store, row);

    if (found) {
        *label = (struct job_label){.uid = db_int(row, 3)};
        TEXT_COPY(label->array, array);
        TEXT_COPY(label->scheduler, db_text(row, 0));
        TEXT_COPY(label->scope, db_text(row, 1));
        TEXT_COPY(label->user, db_text(row, 2));
        TEXT_COPY(label->name, db_text(row, 4));
        TEXT_COPY(label->account, db_text(row, 5));
        TEXT_COPY(label->partition, db_text(row, 6));
    }
    return db_finish(store, err) < 0 ? -1 : found;
}

int64_t store_count_tasks(struct store *store, const struct job_label *label, struct error *err)
{
    int64_t count = db_integer(
        store, about_array(store, "SELECT count(DISTINCT id) FROM jobs WHERE " IN_ARRAY, label), 0);

    return db_finish(store, err) < 0 ? -1 : count;
}

int64_t store_count_other_runs(struct store *store, int64_t place, const char *id,
                               struct whose only, struct error *err)
{
    int64_t count = DB_RUN(
        store,
        "SELECT count(DISTINCT coalesce(part_of, key)) FROM jobs WHERE key IN "
        "(SELECT key FROM jobs WHERE id = ?1 UNION ALL SELECT key FROM jobs WHERE alias = ?1) "
        "AND coalesce(part_of, key) <> ?2 AND (?3 = '' OR user_name IN (?3, ?4))",
        "titt", id, place, only.name, only.number);

    return db_finish(store, err) < 0 ? -1 : count;
}

static void pick(struct column picked[MOST_PICKED + 1], const struct column *columns,
                 const char *names)
{
    for (; columns->name; columns++)
        if (text_in_list(names, columns->name))
            *picked++ = *columns;
    *picked = (struct column){0};
}

struct reader {
    struct store *store;
    struct column of_job[MOST_PICKED + 1], of_gpu[MOST_PICKED + 1];
    struct query *rows;
};

enum {
    AT_KEY,
    AT_HAS_PARTS,
    AT_DEVICE,
    AT_MODEL,
    AT_JOB,
};

/* A row for each GPU of each lead. */
static void select_tasks(struct reader *reader, const struct job_label *label)
{
    char sql[DB_SQL_SIZE] = "SELECT jobs.key, CASE WHEN " HAS_PARTS " THEN 1 ELSE 0 END, g.device, "
                            "(SELECT d.name FROM devices d WHERE d.key = g.device),";

    pick(reader->of_job, job_columns, OF_JOB);
    pick(reader->of_gpu, job_gpu_columns, OF_GPU);
    db_list(sql, reader->of_job, "jobs.@");
    text_append(sql, sizeof(sql), ",");
    db_list(sql, reader->of_gpu, "g.@");
    text_append(sql, sizeof(sql), ",");
    db_list(sql, usage_columns, "g.@");
    text_append(sql, sizeof(sql),
                " FROM jobs LEFT JOIN job_gpus g ON g.job = jobs.key WHERE jobs.key IN "
                "(SELECT coalesce(part_of, key) FROM jobs WHERE " IN_ARRAY ") ORDER BY jobs.key");
    reader->rows = about_array(reader->store, sql, label);
}

static void read_job(const struct reader *reader, struct stored_job *stored)
{
    struct job *job = job_create(&(struct job_label){.uid = UNKNOWN});

    if (job)
        db_get(reader->rows, AT_JOB, reader->of_job, job);
    if (!job || whole_add_part(&stored->whole, job, "", 0) < 0)
        db_fail_memory(reader->store);
}

static void read_gpu(const struct reader *reader, struct whole *whole)
{
    struct device device = {.index = db_int(reader->rows, AT_DEVICE)};

    TEXT_COPY(device.name, db_text(reader->rows, AT_MODEL));

    int64_t key = whole_add_device(whole, &device);
    struct job_gpu *gpu = key ? job_need_gpu(whole->job, key) : NULL;
    if (!gpu) {
        db_fail_memory(reader->store);
        return;
    }

    int at = db_get(reader->rows, AT_JOB + tables_count(reader->of_job), reader->of_gpu, gpu);
    db_get(reader->rows, at, usage_columns, &gpu->usage);
}

int store_each_task(struct store *store, const struct job_label *label,
                    const struct thresholds *thresholds,
                    int (*visit)(const struct stored_job *stored, void *arg), void *arg,
                    struct error *err)
{
    struct reader reader = {.store = store};

    db_begin_reading(store);
    select_tasks(&reader, label);
    for (bool more = db_row(store, reader.rows); more;) {
        struct stored_job stored = {.place = db_int(reader.rows, AT_KEY)};
        bool has_parts = db_int(reader.rows, AT_HAS_PARTS);

        if (has_parts) {
            find_read_whole(store, &stored);
            whole_judge(&stored.whole, thresholds);
        } else {
            read_job(&reader, &stored);
        }
        do {
            if (!has_parts && !store->failed && !db_is_null(reader.rows, AT_DEVICE))
                read_gpu(&reader, &stored.whole);
            more = db_row(store, reader.rows);
        } while (more && db_int(reader.rows, AT_KEY) == stored.place);
        if (!store->failed && visit(&stored, arg) < 0)
            db_fail_memory(store);
        find_release(&stored);
    }
    return db_finish(store, err);
}
