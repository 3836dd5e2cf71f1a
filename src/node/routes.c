#include "node/routes.h"

#include <unistd.h>

#include "api/pull.h"
#include "node/admin.h"
#include "node/books.h"
#include "node/events.h"
#include "node/forget.h"
#include "node/leases.h"
#include "node/policy.h"
#include "node/pull.h"
#include "node/status.h"
#include "util/text.h"

/* Besides those of api/routes.c, and the schedulers' own. */
static const struct route routes[] = {
    {"/api/v1/begin", POST, ACCESS_SOCKET, .answer = events_route},
    {"/api/v1/end", POST, ACCESS_SOCKET, .answer = events_route},
    {"/api/v1/lease", POST, ACCESS_SOCKET, .answer = leases_route_order},
    {"/api/v1/extend", POST, ACCESS_SOCKET, .answer = leases_route_extend},
    {"/api/v1/release", POST, ACCESS_SOCKET, .answer = leases_route_release},
    {0},
};

/* A stand-in lacks these. */
static const struct route daemon_routes[] = {
    {"/api/v1/gpu/withdraw", POST, ACCESS_OWNER, .answer = admin_withdraw},
    {"/api/v1/gpu/restore", POST, ACCESS_OWNER, .answer = admin_restore},
    {"/api/v1/gpu/detach", POST, ACCESS_OWNER, .answer = admin_detach},
    {"/api/v1/gpu/attach", POST, ACCESS_OWNER, .answer = admin_attach},
    {PULL_PATH, POST, ACCESS_HUB, .answer = pulls_route},
    {0},
};

static void count(struct node *node, bool from_birth)
{
    struct ledger *ledger = node->engine->ledger;

    ledger_book(ledger);
    if (!ledger->broken)
        counters_take_ledger(node->api.counters, node->config.node.name, ledger,
                             store_id(node->store), from_birth);
}

static int gather_queue(const struct engine *engine, struct queue_status *queue)
{
    *queue = (struct queue_status){"leases", .time = clock_wall(), .known = true};
    ARRAY_FOREACH(ticket, leases_queue(engine)) {
        struct queue_row row = {
            .jobs = 1, .gpus = ticket->count, .since = ticket->since + engine->ledger->skew};

        TEXT_COPY(row.user, ticket->label.user);
        if (ticket->waits && queue_add(queue, &row) < 0)
            return -1;
    }
    return 0;
}

/* The node as a cluster of one. */
static int gather(void *arg, struct live *live, bool for_metrics)
{
    struct node *node = arg;
    const struct engine *engine = node_engine(node);

    live->driver_problem = devices_problem(engine);
    live->ledger_problem = engine->store_problem.text;
    live->hub_problem = pulls_problem(node);
    live->own.last_seen = clock_wall();
    TEXT_COPY(live->own.name, node->config.node.name);
    TEXT_COPY(live->own.address, node->options.tcp_address);
    TEXT_COPY(live->own.problem, live->driver_problem);
    if (status_gather(engine, NULL, &live->own.gpus) < 0 || array_put(&live->nodes, &live->own) < 0)
        return -1;
    if (for_metrics) {
        live->cost = diagnosis_cost(node);
        live->store_size = diagnosis_ledger_size(node);
        count(node, true);
    }
    return gather_queue(engine, &live->queue);
}

/* The kernel gives 0 for the PID of a peer outside our namespace. */
static void get_health(struct request *request, void *node)
{
    json_t *health = diagnosis_json(node, request->viewer.sees_all);

    json_object_set_new(health, "sees_caller",
                        request->uid == NO_UID ? json_null() : json_boolean(request->pid > 0));
    request_reply(request, health);
}

/* A query is answered from what is stored, even where that cannot be brought up to date. */
static void on_stored(struct node *node, const struct books_wait *wait, const char *problem)
{
    (void)problem;
    workers_submit(wait->arg, &node->api.readers);
}

static void query(struct request *request, void *arg)
{
    struct node *node = arg;

    if (queries_are_quick(request->path, request->query))
        events_route_job(node, request);
    else if (node->engine->stand_in)
        request_fail(request, 404, "a private measurement has no route %.64s", request->path);
    else
        books_when_stored(node, (struct books_wait){.done = on_stored, .arg = request});
}

int routes_start(struct node *node)
{
    bool stand_in = node->engine->stand_in;

    node->api = (struct api){.config = &node->config,
                             .tasks = node->tasks,
                             .has_policy = !stand_in,
                             .name = node->config.node.name,
                             .ledger = node->options.ledger_path,
                             .arg = node,
                             .gather = gather,
                             .query = query,
                             .leases = leases_route_list,
                             .health = get_health,
                             .forget = forget_route,
                             .posted = policy_wake};
    if (api_start(&node->api, &node->router, node->base,
                  stand_in ? NULL : node->config.node.state_dir) < 0 ||
        router_add(&node->router, routes, node) < 0)
        return -1;
    count(node, false);
    return stand_in ? 0 : router_add(&node->router, daemon_routes, node);
}

void routes_handle(struct request *request, void *arg)
{
    struct node *node = arg;
    const struct route *route;

    if (node->engine->stand_in && request->uid != geteuid())
        request_fail(request, 403, "this is one user's private measurement");
    else if ((route = router_admit(&node->router, request)) && !events_defer(node, request))
        route->answer(request, route->arg);
}
