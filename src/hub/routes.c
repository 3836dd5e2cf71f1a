/* The hub's side of the API: its members as one cluster, and its own answers. */
#include <stdio.h>
#include <unistd.h>

#include "api/settings.h"
#include "hub/hub.h"
#include "util/field.h"
#include "util/json.h"
#include "util/text.h"

static struct cost measure(const struct hub *hub)
{
    struct cost cost = cost_measure(clock_boot() - hub->started);

    cost.helper_cpu += cost_cpu_of_child(hub->collector);
    return cost;
}

/* The scheduler's queue, and those who wait for the nodes' leases. */
static int gather_queue(const struct hub *hub, struct queue_status *queue)
{
    const struct queue_status *listed = policy_queue(hub);
    int result = 0;

    *queue =
        listed ? *listed : (struct queue_status){"leases", .time = clock_wall(), .known = true};
    memset(&queue->rows, 0, sizeof(queue->rows));
    for (size_t i = 0; listed && i < listed->rows.count; i++)
        result |= array_put(&queue->rows, listed->rows.at[i]);
    ARRAY_FOREACH(member, &hub->members)
        ARRAY_FOREACH(row, &member->waiting.rows)
            result |= queue_add(queue, row);
    return result;
}

static int gather(void *arg, struct live *live, bool for_metrics)
{
    const struct hub *hub = arg;

    live->ledger_problem = hub->store_problem.text;
    live->pending = policy_pending(hub);
    live->round_time = hub->round_time;
    live->round_length = hub->round_length;
    if (for_metrics)
        live->cost = measure(hub);
    ARRAY_FOREACH(member, &hub->members) {
        if (array_put(&live->nodes, &member->status) < 0)
            return -1;
        if (member->private && !hub->config.privacy.private && !live->warning[0])
            snprintf(live->warning, sizeof(live->warning),
                     "node %s is private and the hub is not, so the hub shows its jobs to everyone",
                     member->status.name);
    }
    if (!live->warning[0])
        TEXT_COPY(live->warning, hub->list.problem.text);
    if (hub->config.privacy.private && *privacy_watch_problem(hub->privacy))
        snprintf(live->warning, sizeof(live->warning), "the hub is private, to be safe: %.200s",
                 privacy_watch_problem(hub->privacy));
    return gather_queue(hub, &live->queue);
}

static void get_leases(struct request *request, void *arg)
{
    static const char *const sums[] = {"gpus", "free", "scheduler_held"};
    static const char *const lists[] = {"leases", "waiting"};
    struct object object = object_new();
    const struct hub *hub = arg;

    object_set(&object, "node", json_string(hub->name));
    for (size_t i = 0; i < COUNT_OF(sums); i++) {
        int64_t sum = 0;

        ARRAY_FOREACH(member, &hub->members)
            sum += field_count(member->leases, sums[i]);
        object_set(&object, sums[i], json_integer(sum));
    }
    object_set(&object, "refusal", json_null());
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        json_t *all = json_array();

        ARRAY_FOREACH(member, &hub->members) {
            json_t *list = json_object_get(member->leases, lists[i]);

            object.failed |= json_is_array(list) && json_array_extend(all, list) < 0;
        }
        object_set(&object, lists[i], all);
    }
    request_reply(request, privacy_leases(object_done(&object), &request->viewer));
}

static void get_health(struct request *request, void *arg)
{
    struct object object = object_new();
    const struct hub *hub = arg;
    struct live live;

    object.failed = api_gather(&hub->api, &live, true) < 0;
    object_set(&object, "role", json_string("hub"));
    object_set(&object, "version", json_string(GPUTALLY_VERSION));
    object_set(&object, "node", json_string(hub->name));
    object_set(&object, "pid", json_integer(getpid()));
    object_set(&object, "uid", json_integer(geteuid()));
    object_set(&object, "started_by", json_integer(hub->starter));
    object_set(&object, "config", json_text(hub->config.path));
    object_set(&object, "settings",
               request->viewer.sees_all ? settings_digests(&hub->service->file, true)
                                        : json_null());
    object_set(&object, "state_dir", json_text(hub->config.hub.state_dir));
    object_set(&object, "listen", json_text(hub->tcp_address));
    object_set(&object, "auth", json_string(hub->config.hub.auth ? "munge" : "none"));
    object_set(&object, "public", json_boolean(hub->config.hub.public));
    object_set(&object, "privacy", privacy_watch_json(hub->privacy));
    object_set(&object, "interval_seconds", json_seconds(hub->config.hub.interval, true));
    object_set(&object, "store",
               json_pack("{s:s, s:o}", "engine",
                         store_is_postgres(hub->ledger) ? "postgresql" : "sqlite", "problem",
                         json_text(hub->store_problem.text)));
    object_set(&object, "round",
               json_pack("{s:o, s:o}", "seconds", json_seconds(hub->round_length, hub->round_time),
                         "time", json_time_or_never(hub->round_time)));
    object_set(&object, "nodes", live_nodes_json(&live));
    object_set(&object, "nodes_problem", json_text(hub->list.problem.text));
    object_set(&object, "cost", cost_json(&live.cost, true));
    live_release(&live);
    request_reply(request, object_done(&object));
}

static void post_forget(struct request *request, void *hub)
{
    const char *user = field_text_or_null(request->body, "user");
    struct error err;

    if (forgetting_check_user(user, &err) < 0)
        request_fail(request, 400, "%s", err.text);
    else
        collector_link_forget(hub, request, user);
}

static void query(struct request *request, void *arg)
{
    struct hub *hub = arg;

    workers_submit(request, &hub->api.readers);
}

int routes_start(struct hub *hub)
{
    hub->api = (struct api){.config = &hub->config,
                            .tasks = hub->tasks,
                            .is_hub = true,
                            .has_policy = true,
                            .name = hub->name,
                            .ledger = hub->ledger,
                            .arg = hub,
                            .gather = gather,
                            .query = query,
                            .leases = get_leases,
                            .health = get_health,
                            .forget = post_forget};
    return api_start(&hub->api, &hub->router, hub->base, hub->books);
}

void routes_note_privacy(const struct hub *hub)
{
    bool all_answer = hub->members.count > 0;

    ARRAY_FOREACH(member, &hub->members) {
        if (member->private) {
            privacy_watch_note_nodes(hub->privacy, JOBS_HIDDEN, member->status.name);
            return;
        }
        all_answer &= member->leases != NULL;
    }
    privacy_watch_note_nodes(hub->privacy, all_answer ? JOBS_SHOWN : JOBS_UNKNOWN, NULL);
}

void routes_handle(struct request *request, void *arg)
{
    const struct hub *hub = arg;

    routes_note_privacy(hub);

    const struct route *route = router_admit(&hub->router, request);
    if (route)
        route->answer(request, route->arg);
}
