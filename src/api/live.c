/* The status: its GPUs are sent as text that is ready wherever that will do, which on a hub is many
 * times as quick as writing them. */
#include "api/live.h"

#include "api/parameters.h"
#include "util/hostlist.h"
#include "util/json.h"
#include "util/text.h"

/* A longer list would hold up the loop while it is expanded. */
#define MOST_NAMES 10000

struct wanted {
    json_t *nodes; /* a set; NULL for all */
    const char *user;
    int names;
    struct error *err;
};

void live_release(struct live *live)
{
    array_free(&live->nodes);
    gpu_statuses_free(&live->own.gpus);
    array_free(&live->queue.rows);
}

json_t *live_nodes_json(const struct live *live)
{
    json_t *nodes = json_array();

    ARRAY_FOREACH(each, &live->nodes) {
        const struct node_status *node = *each;

        array_add(&nodes,
                  json_pack("{s:s, s:o, s:s, s:o, s:o}", "node", node_status_name(node), "address",
                            json_text(node->address), "state", node->stale ? "stale" : "ok",
                            "problem", json_text(node->problem), "last_seen",
                            json_time_or_never(node->last_seen)));
    }
    return nodes;
}

static bool has_user(const struct gpu_status *gpu, const char *user)
{
    ARRAY_FOREACH(tenant, &gpu->tenants)
        if (*user && text_equal(tenant->label.user, user))
            return true;
    return false;
}

/* NULL if there is none that is right for this viewer. */
static const char *ready_text(const struct node_status *node, const struct viewer *viewer)
{
    if (viewer->sees_all)
        return node->text;
    ARRAY_FOREACH(gpu, &node->gpus)
        ARRAY_FOREACH(tenant, &gpu->tenants)
            if (viewer_is(viewer, tenant->label.user))
                return NULL;
    return node->masked_text;
}

static char *write_gpus(const struct node_status *node, const char *user,
                        const struct viewer *viewer)
{
    json_t *list = json_array();

    ARRAY_FOREACH(gpu, &node->gpus)
        if (!user || has_user(gpu, user))
            array_add(&list, gpu_status_json(gpu, viewer));
    return json_take_text(list);
}

static char *write_head(const struct live *live)
{
    struct object object = object_new();

    object_set(&object, "node", json_string(live->name));
    object_set(&object, "time", json_time(clock_wall()));
    object_set(&object, "driver_problem", json_text(live->driver_problem));
    object_set(&object, "ledger_problem", json_text(live->ledger_problem));
    object_set(&object, "hub_problem", json_text(live->hub_problem));
    if (live->is_hub)
        object_set(&object, "nodes", live_nodes_json(live));
    return json_take_text(object_done(&object));
}

static struct evbuffer *write_status(const struct live *live, const struct wanted *wanted,
                                     const struct viewer *viewer)
{
    char *head = write_head(live);
    struct evbuffer *text = evbuffer_new();
    bool whole = head && text &&
                 evbuffer_add_printf(text, "%.*s,\"gpus\":[", (int)strlen(head) - 1, head) > 0;
    bool any = false;

    ARRAY_FOREACH(node, &live->nodes) {
        if ((*node)->gpus.count == 0 ||
            (wanted->nodes && !json_object_get(wanted->nodes, (*node)->name)))
            continue;

        const char *list = wanted->user ? NULL : ready_text(*node, viewer);
        char *made = NULL;
        if (!list)
            list = made = write_gpus(*node, wanted->user, viewer);

        size_t length = list ? strlen(list) - strlen("[]") : 0;
        whole = whole && list && evbuffer_add(text, ",", any && length) == 0 &&
                evbuffer_add(text, list + 1, length) == 0;
        any |= length > 0;
        free(made);
    }
    free(head);
    if (whole && evbuffer_add_printf(text, "]}\n") > 0)
        return text;
    if (text)
        evbuffer_free(text);
    return NULL;
}

struct evbuffer *live_status_text(const struct live *live)
{
    return write_status(live, &(struct wanted){0}, &viewer_of_all);
}

static int add_name(const char *name, void *arg)
{
    struct wanted *wanted = arg;

    if (++wanted->names > MOST_NAMES)
        return error_set(wanted->err, "the list has more than the limit of %d names", MOST_NAMES);
    return json_number_for(wanted->nodes, name, 0) < 0 ? error_memory(wanted->err) : 0;
}

static int read_wanted(const struct evkeyvalq *parameters, struct wanted *wanted)
{
    const char *nodes = parameters_text(parameters, "node");

    wanted->user = parameters_text(parameters, "user");
    if (!nodes)
        return 0;
    if (!(wanted->nodes = json_object()))
        return error_memory(wanted->err);
    if (hostlist_each(nodes, add_name, wanted, wanted->err) < 0)
        return error_set(wanted->err, "node: %s", wanted->err->text);
    return 0;
}

void live_reply_status(struct request *request, const struct live *live)
{
    struct evkeyvalq parameters;
    struct error err;
    struct wanted wanted = {.err = &err};

    if (parameters_parse(&parameters, request->query, "node, user", &err) < 0 ||
        read_wanted(&parameters, &wanted) < 0)
        request_fail(request, 400, "%s", err.text);
    else if (wanted.user && !viewer_sees(&request->viewer, wanted.user))
        request_fail(request, 403, "this site shows you only your own jobs");
    else
        request_reply_made(request, "application/json",
                           write_status(live, &wanted, &request->viewer));
    json_decref(wanted.nodes);
    parameters_free(&parameters);
}
