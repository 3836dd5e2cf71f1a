/* The routes that a node and a hub share. Those that read the store are in queries.c. */
#include "api/api.h"

static void reply_summary(struct request *request, const struct live *live)
{
    request_reply(request, summary_json(live, &request->viewer));
}

static void reply_queue(struct request *request, const struct live *live)
{
    request_reply(request, queue_json(&live->queue, &request->viewer));
}

/* Without `reply`, it is the metrics. */
static void answer(struct request *request, struct api *api,
                   void (*reply)(struct request *request, const struct live *live))
{
    struct live live;

    if (api_gather(api, &live, !reply) < 0)
        request_fail(request, 503, "out of memory");
    else if (!reply)
        metrics_reply(request, &live, api->counters);
    else if (*request->query && reply != live_reply_status)
        request_fail(request, 400, "this route takes no parameters");
    else
        reply(request, &live);
    live_release(&live);
}

static void get_status(struct request *request, void *api)
{
    answer(request, api, live_reply_status);
}

static void get_summary(struct request *request, void *api)
{
    answer(request, api, reply_summary);
}

static void get_queue(struct request *request, void *api)
{
    answer(request, api, reply_queue);
}

static void get_metrics(struct request *request, void *api)
{
    answer(request, api, NULL);
}

int api_start(struct api *api, struct router *router, struct event_base *base, const char *folder)
{
    static const struct route shared[] = {
        {"/api/v1/status", GET, ACCESS_READER, .answer = get_status},
        {"/api/v1/summary", GET, ACCESS_READER, .answer = get_summary, .shows_name = true},
        {"/api/v1/queue", GET, ACCESS_READER, .answer = get_queue},
        {"/metrics", GET, ACCESS_ANY_MACHINE, .answer = get_metrics},
        {0},
    };
    const struct route own[] = {
        /* Schedulers' sensors read only its counts. */
        {"/api/v1/leases", GET, ACCESS_READER, .answer = api->leases, .name_optional = true},
        {"/api/v1/health", GET, ACCESS_ANYONE, .answer = api->health},
        {"/api/v1/forget", POST, ACCESS_OWNER, .answer = api->forget},
        {0},
    };

    api->readers = (struct workers){api, .work = readers_work};
    if (!(api->counters = counters_create(folder, clock_boot_id())) ||
        router_add(router, shared, api) < 0 || router_add(router, own, api->arg) < 0 ||
        queries_add_routes(router, api->query, api->arg) < 0 || page_add_routes(router) < 0)
        return -1;
    return api->has_policy ? policy_routes_start(api, router, base) : 0;
}

void api_stop(struct api *api)
{
    workers_stop(&api->readers);
    workers_stop(&api->logs);
    workers_stop(&api->snoozes);
    counters_destroy(api->counters);
    if (api->digest_timer)
        event_free(api->digest_timer);
}
