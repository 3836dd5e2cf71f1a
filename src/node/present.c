#include "node/present.h"
#include "api/metrics.h"
#include "node/leases.h"
#include "node/status.h"
#include "util/json.h"

static json_t *queue_json(struct node *node)
{
    json_t *leases = leases_json(node_engine(node), 0),
           *queue = leases ? waiting_add_leases(NULL, leases) : NULL;

    json_decref(leases);
    return queue;
}

static struct live gather(struct node *node)
{
    return (struct live){
        .role = "node",
        .config = &node->config,
        .status = status_json(node_engine(node)),
        .nodes = json_pack("[{s:s, s:o, s:s, s:o, s:o}]", "node", node->config.node.name, "address",
                           json_text(node->options.tcp_address), "state", "ok", "problem",
                           json_text(devices_problem(node_engine(node))), "last_seen",
                           json_time(clock_wall())),
        .queue = queue_json(node),
    };
}

void present_status(struct node *node, struct request *request)
{
    json_t *status = status_json(node_engine(node));

    live_reply_status(request, status);
    json_decref(status);
}

void present_summary(struct node *node, struct request *request)
{
    struct live live = gather(node);

    live_reply_summary(request, &live);
    live_release(&live);
}

void present_queue(struct node *node, struct request *request)
{
    json_t *queue = queue_json(node);

    live_reply_queue(request, queue);
    json_decref(queue);
}

json_t *present_totals(struct node *node)
{
    ledger_book(node->engine->ledger);
    return node->engine->ledger->broken
               ? NULL
               : counters_totals_json(node->engine->ledger, store_id(node->store));
}

static void count(struct node *node, bool from_birth)
{
    json_t *totals = present_totals(node);

    counters_take(node->counters, node->config.node.name, totals, from_birth);
    json_decref(totals);
}

void present_metrics(struct node *node, struct request *request)
{
    struct live live = gather(node);
    json_t *health = diagnosis_json(node, true);

    count(node, true);
    metrics_reply(request, &live, health, node->counters);
    json_decref(health);
    live_release(&live);
}

int present_create(struct node *node)
{
    const char *folder = node->engine->stand_in ? NULL : node->config.node.state_dir;

    if (!(node->counters = counters_create(folder, clock_boot_id())))
        return -1;
    count(node, false);
    return 0;
}
