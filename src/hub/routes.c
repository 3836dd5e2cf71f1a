/* Which request goes where. */
#include <unistd.h>

#include "api/metrics.h"
#include "api/page.h"
#include "api/privacy.h"
#include "hub/hub.h"
#include "util/field.h"
#include "util/text.h"

#define POLICY_ROUTES "/api/v1/policy/"

static void get_status(struct hub *hub, struct request *request)
{
    struct evbuffer *text = *request->query ? NULL : cluster_status_text(hub, &request->viewer);
    json_t *status = text ? NULL : cluster_status(hub);

    if (text) {
        request_reply_text(request, 200, text);
        evbuffer_free(text);
    } else {
        live_reply_status(request, status);
    }
    json_decref(status);
}

static json_t *cluster_queue(const struct hub *hub)
{
    json_t *leases = cluster_leases(hub), *listed = policy_queue(hub);
    json_t *queue = leases ? waiting_add_leases(listed, leases) : NULL;

    json_decref(listed);
    json_decref(leases);
    return queue;
}

static struct live gather(const struct hub *hub)
{
    json_t *status = cluster_status(hub);

    return (struct live){.role = "hub",
                         .config = &hub->config,
                         .status = status,
                         .nodes = json_incref(json_object_get(status, "nodes")),
                         .queue = cluster_queue(hub)};
}

static json_t *problems_json(const struct hub *hub)
{
    ARRAY_FOREACH(member, &hub->members)
        if (member->private && !hub->config.privacy.private)
            return json_pack(
                "[s++]", "node ", member->name,
                " is private and the hub is not, so the hub shows its jobs to everyone");
    return NULL;
}

static void get_summary(struct hub *hub, struct request *request)
{
    struct live live = gather(hub);

    live.problems = problems_json(hub);
    live_reply_summary(request, &live);
    live_release(&live);
}

static void get_metrics(struct hub *hub, struct request *request)
{
    struct live live = gather(hub);
    json_t *health = cluster_health(hub);

    metrics_reply(request, &live, health, hub->counters);
    json_decref(health);
    live_release(&live);
}

static void get_queue(struct hub *hub, struct request *request)
{
    json_t *queue = cluster_queue(hub);

    live_reply_queue(request, queue);
    json_decref(queue);
}

static void get_leases(struct hub *hub, struct request *request)
{
    json_t *leases = cluster_leases(hub);

    request_reply(request, privacy_leases(leases, &request->viewer));
    json_decref(leases);
}

static void get_health(struct hub *hub, struct request *request)
{
    request_reply(request, cluster_health(hub));
}

static void post_forget(struct hub *hub, struct request *request)
{
    struct forgetting order;
    struct error err;

    if (request->uid != 0 && request->uid != hub->starter)
        request_fail(request, 403,
                     "only root, or whoever started the hub, may forget a user, on its socket");
    else if (forgetting_make(&order, field_text_or_null(request->body, "user"), clock_wall(),
                             &err) < 0)
        request_fail(request, 400, "%s", err.text);
    else
        collector_link_forget(hub, request, &order);
}

static const struct route {
    const char *path;
    bool post;
    void (*answer)(struct hub *hub, struct request *request);
} routes[] = {
    {"/api/v1/status", false, get_status}, {"/api/v1/summary", false, get_summary},
    {"/api/v1/queue", false, get_queue},   {"/api/v1/leases", false, get_leases},
    {"/api/v1/health", false, get_health}, {"/api/v1/forget", true, post_forget},
    {"/metrics", false, get_metrics},
};

void routes_handle(struct request *request, void *arg)
{
    const struct route *route = routes;
    struct hub *hub = arg;

    while (route < routes + COUNT_OF(routes) && !text_equal(request->path, route->path))
        route++;

    bool known = route < routes + COUNT_OF(routes);
    if (!request->vetted)
        gate_vet(hub->gate, request);
    else if (known && route->post == request->post)
        route->answer(hub, request);
    else if (text_after(request->path, POLICY_ROUTES))
        policy_route(hub, request, text_after(request->path, POLICY_ROUTES));
    else if (known || (queries_serve(request->path) && request->post))
        request_fail(request, 405, "%.64s takes %s", request->path, request->post ? "GET" : "POST");
    else if (queries_serve(request->path))
        readers_submit(hub->readers, request);
    else if (request->post || !page_serve(request))
        request_fail(request, 404, "a hub has no route %.64s; try /api/v1/status", request->path);
}
