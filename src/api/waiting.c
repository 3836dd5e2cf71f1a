/* Who is waiting for GPUs. */
#include <string.h>

#include "api/live.h"
#include "util/field.h"
#include "util/json.h"

struct rows {
    json_t *list;
    json_t *by_user; /* the same rows; those without a user are under "" */
    bool failed;
};

static void add_to(struct rows *rows, json_t *row, const char *name, int64_t more)
{
    rows->failed |= json_object_set_new(row, name, json_integer(field_count(row, name) + more)) < 0;
}

/* Times in one format sort as text. */
static void merge(struct rows *rows, const char *user, json_t *from, int64_t jobs)
{
    json_t *row = json_object_get(rows->by_user, user ? user : "");
    const char *since = field_text_or_null(from, "since"),
               *earliest = field_text_or_null(row, "since");

    if (!row) {
        row = json_pack("{s:o, s:i, s:i, s:n, s:i}", "user", json_text(user), "jobs", 0, "gpus", 0,
                        "since", "blocked_jobs", 0);
        rows->failed |= json_array_append(rows->list, row) < 0;
        rows->failed |= json_object_set_new(rows->by_user, user ? user : "", row) < 0;
    }
    if (rows->failed)
        return;
    add_to(rows, row, "jobs", jobs);
    add_to(rows, row, "gpus", field_count(from, "gpus"));
    add_to(rows, row, "blocked_jobs", field_count(from, "blocked_jobs"));
    if (since && (!earliest || strcmp(since, earliest) < 0))
        rows->failed |= json_object_set_new(row, "since", json_string(since)) < 0;
}

static json_t *regroup(json_t *queue, json_t *waiting, const struct viewer *viewer)
{
    struct rows rows = {json_array(), json_object(), false};
    struct object object = object_copy(queue);
    json_t *entry;
    size_t i;

    json_array_foreach(json_object_get(queue, "users"), i, entry) {
        const char *user = field_text_or_null(entry, "user");

        merge(&rows, viewer_sees(viewer, user) ? user : NULL, entry, field_count(entry, "jobs"));
    }
    json_array_foreach(waiting, i, entry)
        merge(&rows, field_text_or_null(entry, "user"), entry, 1);
    json_decref(rows.by_user);
    object_set(&object, "users", rows.list);
    object.failed |= rows.failed;
    return object_done(&object);
}

static bool is_known(json_t *queue)
{
    return json_is_array(json_object_get(queue, "users"));
}

json_t *waiting_add_leases(json_t *queue, json_t *leases)
{
    json_t *base = queue ? json_incref(queue)
                         : json_pack("{s:s, s:o, s:n, s:[]}", "scheduler", "leases", "time",
                                     json_time(clock_wall()), "problem", "users");

    /* A part must not pass for the whole. */
    if (!is_known(base))
        return base;

    json_t *sum =
        regroup(base, json_object_get(leases, "waiting"), &(struct viewer){.sees_all = true});
    json_decref(base);
    return sum;
}

json_t *waiting_for_viewer(json_t *queue, const struct viewer *viewer)
{
    return viewer->sees_all || !is_known(queue) ? json_incref(queue) : regroup(queue, NULL, viewer);
}
