#include "api/live.h"

#include "api/parameters.h"
#include "api/privacy.h"
#include "util/field.h"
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
    json_decref(live->status);
    json_decref(live->nodes);
    json_decref(live->queue);
    json_decref(live->problems);
}

static int add_name(const char *name, void *arg)
{
    struct wanted *wanted = arg;

    if (++wanted->names > MOST_NAMES)
        return error_set(wanted->err, "the list has more than the limit of %d names", MOST_NAMES);
    return json_object_set_new_nocheck(wanted->nodes, name, json_true()) < 0
               ? error_memory(wanted->err)
               : 0;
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

static bool is_wanted(const struct wanted *wanted, json_t *gpu)
{
    const char *node = field_text_or_null(gpu, "node");
    json_t *tenant;
    size_t i;

    if (!json_is_object(gpu) || (wanted->nodes && !(node && json_object_get(wanted->nodes, node))))
        return false;
    if (!wanted->user)
        return true;
    json_array_foreach(json_object_get(gpu, "tenants"), i, tenant)
        if (text_equal(field_text_or_null(tenant, "user"), wanted->user))
            return true;
    return false;
}

static json_t *select_gpus(json_t *status, const struct wanted *wanted, const struct viewer *viewer)
{
    struct object object = object_copy(status);
    json_t *gpus = json_array(), *gpu;
    size_t i;

    json_array_foreach(json_object_get(status, "gpus"), i, gpu)
        if (is_wanted(wanted, gpu))
            array_add(&gpus, privacy_gpu(gpu, viewer));
    object_set(&object, "gpus", gpus);
    return object_done(&object);
}

void live_reply_status(struct request *request, json_t *status)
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
        request_reply(request, status ? select_gpus(status, &wanted, &request->viewer) : NULL);
    json_decref(wanted.nodes);
    parameters_free(&parameters);
}

static bool refuses_query(struct request *request)
{
    if (!*request->query)
        return false;
    request_fail(request, 400, "this route takes no parameters");
    return true;
}

void live_reply_summary(struct request *request, const struct live *live)
{
    if (!refuses_query(request))
        request_reply(request, live->status ? summary_json(live, &request->viewer) : NULL);
}

void live_reply_queue(struct request *request, json_t *queue)
{
    if (!refuses_query(request))
        request_reply(request, waiting_for_viewer(queue, &request->viewer));
}
