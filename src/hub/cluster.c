/* The nodes' present states as one, in the shapes that a node gives. */
#include <unistd.h>

#include "api/cost.h"
#include "hub/hub.h"
#include "util/field.h"
#include "util/json.h"
#include "util/text.h"

static const char *name_of(const struct member *member)
{
    return member->name[0] ? member->name : member->address;
}

static const char *problem_of(const struct member *member)
{
    const char *driver = field_text_or_null(member->status, "driver_problem");

    return member->problem[0] ? member->problem
           : driver           ? driver
                              : field_text_or_null(member->status, "ledger_problem");
}

static json_t *cluster_nodes(const struct hub *hub)
{
    json_t *nodes = json_array();

    ARRAY_FOREACH(member, &hub->members)
        array_add(&nodes, json_pack("{s:s, s:s, s:s, s:o, s:o}", "node", name_of(member), "address",
                                    member->address, "state", member->problem[0] ? "stale" : "ok",
                                    "problem", json_text(problem_of(member)), "last_seen",
                                    json_time(member->last_seen)));
    return nodes;
}

static struct object status_less_gpus(const struct hub *hub)
{
    struct object object = object_new();

    object_set(&object, "node", json_string(hub->name));
    object_set(&object, "time", json_time(clock_wall()));
    object_set(&object, "driver_problem", json_null());
    object_set(&object, "ledger_problem", json_text(hub->store_problem.text));
    object_set(&object, "nodes", cluster_nodes(hub));
    return object;
}

/* All the members' lists of that name, in their status or else their leases. */
static json_t *joined(const struct hub *hub, bool of_status, const char *name)
{
    json_t *all = json_array();

    ARRAY_FOREACH(member, &hub->members) {
        json_t *list = json_object_get(of_status ? member->status : member->leases, name);

        if (json_is_array(list) && json_array_extend(all, list) < 0) {
            json_decref(all);
            return NULL;
        }
    }
    return all;
}

json_t *cluster_status(const struct hub *hub)
{
    struct object object = status_less_gpus(hub);

    object_set(&object, "gpus", joined(hub, true, "gpus"));
    return object_done(&object);
}

/* NULL if there is none that is right for this viewer. */
static const char *ready_text(const struct member *member, const struct viewer *viewer)
{
    json_t *gpu, *tenant;
    size_t i, t;

    if (viewer->sees_all)
        return member->gpus_text;
    json_array_foreach(json_object_get(member->status, "gpus"), i, gpu)
        json_array_foreach(json_object_get(gpu, "tenants"), t, tenant)
            if (viewer_is(viewer, field_text(tenant, "user")))
                return NULL;
    return member->masked_text;
}

struct evbuffer *cluster_status_text(const struct hub *hub, const struct viewer *viewer)
{
    struct object object = status_less_gpus(hub);
    json_t *rest = object_done(&object);
    char *head = json_write(rest);
    struct evbuffer *text = evbuffer_new();
    bool whole = head && text &&
                 evbuffer_add_printf(text, "%.*s,\"gpus\":[", (int)strlen(head) - 1, head) > 0;
    bool any = false;

    ARRAY_FOREACH(member, &hub->members) {
        if (json_array_size(json_object_get(member->status, "gpus")) == 0)
            continue;

        const char *list = ready_text(member, viewer);
        char *made = NULL;
        if (!list)
            list = made = members_write_gpus(member, viewer);
        whole = whole && list && evbuffer_add(text, ",", any) == 0 &&
                evbuffer_add(text, list + 1, strlen(list) - 2) == 0;
        any = true;
        free(made);
    }
    free(head);
    json_decref(rest);
    if (whole && evbuffer_add_printf(text, "]}\n") > 0)
        return text;
    if (text)
        evbuffer_free(text);
    return NULL;
}

json_t *cluster_leases(const struct hub *hub)
{
    static const char *const sums[] = {"gpus", "free", "scheduler_held"};
    struct object object = object_new();

    object_set(&object, "node", json_string(hub->name));
    for (size_t i = 0; i < COUNT_OF(sums); i++) {
        int64_t sum = 0;

        ARRAY_FOREACH(member, &hub->members)
            sum += field_count(member->leases, sums[i]);
        object_set(&object, sums[i], json_integer(sum));
    }
    object_set(&object, "refusal", json_null());
    object_set(&object, "leases", joined(hub, false, "leases"));
    object_set(&object, "waiting", joined(hub, false, "waiting"));
    return object_done(&object);
}

static json_t *cost_json(const struct hub *hub)
{
    struct object object = object_new();

    object_set(&object, "uptime_seconds", json_seconds(clock_boot() - hub->started, true));
    object_set(&object, "daemon_cpu_seconds", json_seconds(cost_cpu(RUSAGE_SELF), true));
    object_set(&object, "helper_cpu_seconds",
               json_seconds(cost_cpu(RUSAGE_CHILDREN) + cost_cpu_of_child(hub->collector), true));
    object_set(&object, "daemon_pss_bytes", json_count(cost_memory(getpid()), UNKNOWN));
    return object_done(&object);
}

json_t *cluster_health(const struct hub *hub)
{
    struct object object = object_new();

    object_set(&object, "role", json_string("hub"));
    object_set(&object, "version", json_string(GPUTALLY_VERSION));
    object_set(&object, "node", json_string(hub->name));
    object_set(&object, "pid", json_integer(getpid()));
    object_set(&object, "uid", json_integer(geteuid()));
    object_set(&object, "config", json_text(hub->config.path));
    object_set(&object, "listen", json_text(hub->tcp_address));
    object_set(&object, "auth", json_string(hub->config.hub.auth ? "munge" : "none"));
    object_set(&object, "interval_seconds", json_seconds(hub->config.hub.interval, true));
    object_set(&object, "store",
               json_pack("{s:s, s:o}", "engine",
                         store_is_postgres(hub->ledger) ? "postgresql" : "sqlite", "problem",
                         json_text(hub->store_problem.text)));
    object_set(&object, "round",
               json_pack("{s:o, s:o}", "seconds",
                         hub->round_time == FOREVER ? json_null() : json_real(hub->round_seconds),
                         "time", json_time(hub->round_time)));
    object_set(&object, "nodes", cluster_nodes(hub));
    object_set(&object, "cost", cost_json(hub));
    return object_done(&object);
}

json_t *cluster_context(void *arg)
{
    const struct hub *hub = arg;
    json_t *fresh = json_object();

    ARRAY_FOREACH(member, &hub->members)
        if (!member->problem[0])
            json_object_set_new(fresh, member->name, json_true());
    return json_pack("{s:o, s:o}", "ledger_problem", json_text(hub->store_problem.text),
                     "fresh_nodes", fresh);
}
