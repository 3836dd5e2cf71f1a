/* Who is waiting for GPUs. */
#include "api/live.h"
#include "util/mapping.h"
#include "util/text.h"

#define ROW struct queue_row
static const struct mapping user_rows[] = {
    MAP("user", TEXT, user),
    MAP("jobs", COUNT, jobs, .most = INT32_MAX),
    MAP("gpus", COUNT, gpus, .most = INT32_MAX, .marks = MAP_REQUIRED),
    MAP("since", TIME, since),
    MAP("blocked_jobs", COUNT, blocked_jobs, .most = INT32_MAX),
    {0},
};
#undef ROW

#define ROW struct queue_status
static const struct mapping queue_rows[] = {
    MAP("scheduler", TEXT, scheduler),
    MAP("time", TIME, time),
    MAP("problem", TEXT, problem),
    MAP("stale", FLAG, stale),
    {0},
};

int queue_add(struct queue_status *queue, const struct queue_row *more)
{
    struct queue_row *row = NULL;

    for (size_t i = queue->rows.count; !row && i-- > 0;)
        row = text_equal(queue->rows.at[i].user, more->user) ? &queue->rows.at[i] : NULL;
    if (!row && !(row = array_push(&queue->rows)))
        return -1;
    memcpy(row->user, more->user, sizeof(row->user));
    row->jobs = min64(row->jobs + more->jobs, INT32_MAX);
    row->gpus = min64(row->gpus + more->gpus, INT32_MAX);
    row->blocked_jobs = min64(row->blocked_jobs + max64(more->blocked_jobs, 0), INT32_MAX);
    if (more->since && (!row->since || more->since < row->since))
        row->since = more->since;
    return 0;
}

int queue_read_rows(struct queue_status *queue, const json_t *list, struct error *err)
{
    struct queue_row row;

    for (size_t i = 0; i < json_array_size(list); i++) {
        if (mapping_read(user_rows, json_array_get(list, i), &row, err) < 0)
            return -1;
        /* A request for a lease is one job, and does not say so. */
        row.jobs = row.jobs == UNKNOWN ? 1 : row.jobs;
        if (queue_add(queue, &row) < 0)
            return error_memory(err);
    }
    return 0;
}

int queue_read(struct queue_status *queue, const json_t *json, struct error *err)
{
    const json_t *users = json_object_get(json, "users");

    queue->known = json_is_array(users);
    return mapping_read(queue_rows, json, queue, err) < 0 ? -1 : queue_read_rows(queue, users, err);
}

json_t *queue_json(const struct queue_status *queue, const struct viewer *viewer)
{
    struct object object = mapping_write(queue_rows, queue, 0);
    json_t *users = queue->known ? json_array() : json_null();
    struct queue_status shown = {0};

    for (size_t i = 0; queue->known && i < queue->rows.count; i++) {
        struct queue_row row = queue->rows.at[i];

        if (!viewer_sees(viewer, row.user))
            row.user[0] = '\0';
        object.failed |= queue_add(&shown, &row) < 0;
    }
    ARRAY_FOREACH(row, &shown.rows)
        array_add(&users, mapping_json(user_rows, row));
    array_free(&shown.rows);
    object_set(&object, "users", users);
    return object_done(&object);
}
