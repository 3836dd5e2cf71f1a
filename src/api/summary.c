/* The present in a few numbers, however many GPUs there are. */
#include "api/summary_count.h"
#include "util/field.h"
#include "util/json.h"

static json_t *gpus_json(const struct gpu_counts *counts)
{
    struct object object = object_new();

    object_set(&object, "total", json_integer(counts->total));
    for (int state = 0; state < GPU_STATES; state++)
        object_set(&object, summary_states[state], json_integer(counts->in_state[state]));
    object_set(&object, "idle", json_integer(counts->idle));
    return object_done(&object);
}

static json_t *nodes_json(const struct live *live, const struct counts *counts)
{
    static const char *const names[] = {"node", "address", "state", "problem", "last_seen"};
    json_t *nodes = json_array(), *node;
    size_t i;

    json_array_foreach(live->nodes, i, node) {
        struct object object = object_new();

        for (size_t n = 0; n < COUNT_OF(names); n++)
            object_set(&object, names[n], json_text(field_text_or_null(node, names[n])));
        object_set(&object, "gpus", gpus_json(&counts->nodes[i]));
        array_add(&nodes, object_done(&object));
    }
    return nodes;
}

static json_t *users_json(const struct counts *counts)
{
    json_t *users = json_array();

    ARRAY_FOREACH(user, &counts->users) {
        struct object object = object_new();

        object_set(&object, "user", json_text(user->user));
        object_set(&object, "jobs", json_integer(user->jobs));
        object_set(&object, "gpus", json_integer(user->gpus));
        object_set(&object, "idle_gpus", json_integer(user->idle_gpus));
        object_set(&object, "longest_idle_seconds",
                   user->longest_idle < 0 ? json_null() : json_real(user->longest_idle));
        object_set(&object, "waiting_jobs",
                   counts->queue_known ? json_integer(user->waiting_jobs) : json_null());
        object_set(&object, "waiting_gpus",
                   counts->queue_known ? json_integer(user->waiting_gpus) : json_null());
        array_add(&users, object_done(&object));
    }
    return users;
}

static json_t *problems_json(const struct live *live)
{
    const char *own[] = {field_text_or_null(live->status, "driver_problem"),
                         field_text_or_null(live->status, "ledger_problem")};
    json_t *problems = json_array(), *problem;
    size_t i;

    for (i = 0; i < COUNT_OF(own); i++)
        if (own[i])
            array_add(&problems, json_string(own[i]));
    json_array_foreach(live->problems, i, problem)
        if (json_is_string(problem))
            array_add(&problems, json_incref(problem));
    return problems;
}

json_t *summary_json(const struct live *live, const struct viewer *viewer)
{
    struct object object = object_new();
    struct counts counts;

    object.failed = summary_count(live, viewer, &counts) < 0;
    if (!object.failed) {
        object_set(&object, "role", json_string(live->role));
        object_set(&object, "name", json_text(field_text_or_null(live->status, "node")));
        object_set(&object, "version", json_string(GPUTALLY_VERSION));
        object_set(&object, "time", json_time(clock_wall()));
        object_set(&object, "private", json_boolean(live->config->privacy.private));
        object_set(
            &object, "viewer",
            json_pack("{s:o, s:b}", "user", json_text(viewer->name), "admin", viewer->admin));
        object_set(&object, "idle_after_seconds",
                   json_seconds(live->config->verdict.idle_after, true));
        object_set(&object, "gpus", gpus_json(&counts.all));
        object_set(&object, "nodes", nodes_json(live, &counts));
        object_set(&object, "users", users_json(&counts));
        object_set(&object, "problems", problems_json(live));
    }
    summary_release(&counts);
    return object_done(&object);
}
