/* Starting, reloading and stopping. */
#include <malloc.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "hub/hub.h"
#include "util/log.h"
#include "util/text.h"

#define BEAT        SECOND
#define STOP_WAIT   (3 * SECOND)
#define RELOAD_WAIT (100 * MSEC)

/* The collector has a copy of the settings and of the nodes, so another takes its place. */
static void renew_collector(struct hub *hub)
{
    struct error err;

    collector_link_close(hub, RELOAD_WAIT);
    if (node_list_apply(hub, &err) < 0 || collector_link_open(hub, &err) < 0)
        log_error("%s", err.text);
}

static void on_beat(evutil_socket_t fd, short what, void *arg)
{
    struct hub *hub = arg;

    (void)fd;
    (void)what;
    if (hub->list.changed)
        renew_collector(hub);
    if (!hub->line)
        collector_link_open(hub, &hub->store_problem);
    members_age(hub);
    routes_note_privacy(hub);
}

static void warn_of_settings(const struct hub *hub)
{
    if (!hub->config.hub.auth)
        log_warning("auth = none: the hub trusts any program that answers at a node's address");
    if (geteuid() == 0)
        log_warning("all of the hub runs as root");
    if (!hub->config.hub.nodes[0])
        log_warning("[hub] nodes names no node; `gputally setup hub` sets it");
}

static void on_reload(evutil_socket_t fd, short what, void *arg)
{
    struct hub *hub = arg;

    (void)fd;
    (void)what;
    if (!service_reload(hub->service, &hub->config))
        return;
    gate_reload(hub->router.gate);
    privacy_watch_reload(hub->privacy);
    policy_reload(hub);
    node_list_reload(hub);
    renew_collector(hub);
    warn_of_settings(hub);
}

static void on_stop(evutil_socket_t fd, short what, void *arg)
{
    const struct hub *hub = arg;

    (void)fd;
    (void)what;
    event_base_loopbreak(hub->base);
}

/* A file that is damaged or from a newer release stops the hub, whereas a server may come back. */
static int check_file(const struct hub *hub, struct error *err)
{
    if (store_is_postgres(hub->ledger))
        return 0;

    struct store *store = store_open_hub(hub->ledger, err);
    int result = store ? orders_load(store, hub->books, err) : -1;

    /* It may have been restored, and nobody is answered yet. The collector reports a failure. */
    if (result == 0)
        store_forget_again(store, NULL);
    store_close(store);
    malloc_trim(0); /* a migration has filled its cache */
    return result;
}

static int set_up(struct hub *hub, const int listeners[2], struct error *err)
{
    if (policy_create(hub, err) < 0)
        return -1;
    if (!(hub->base = event_base_new()) || !(hub->tasks = tasks_create(hub->base)) ||
        !(hub->server = server_create(hub->base, routes_handle, hub)) ||
        !(hub->timer = event_new(hub->base, -1, EV_PERSIST, on_beat, hub)))
        return error_memory(err);
    hub->router = (struct router){&hub->config, .owner = hub->starter};
    if (!(hub->router.gate = gate_create(hub->base, hub->tasks, &hub->config, err)))
        return -1;
    for (int i = 0; i < 2; i++)
        if (listeners[i] >= 0 && server_accept(hub->server, listeners[i], err) < 0)
            return -1;
    /* Whatever needs root comes before this. */
    if (account_become(&hub->account, hub->books, err) < 0 || check_file(hub, err) < 0 ||
        node_list_start(hub, err) < 0)
        return -1;
    hub->privacy = privacy_watch_create(hub->base, hub->tasks, &hub->config, hub->books);
    if (!hub->privacy || routes_start(hub) < 0)
        return error_memory(err);
    warn_of_settings(hub);
    timer_set(hub->timer, BEAT);
    return policy_begin(hub, err) < 0 ? -1 : collector_link_open(hub, err);
}

static int run(struct hub *hub, struct error *err)
{
    struct event *signals[] = {
        evsignal_new(hub->base, SIGTERM, on_stop, hub),
        evsignal_new(hub->base, SIGINT, on_stop, hub),
        evsignal_new(hub->base, SIGHUP, on_reload, hub),
    };
    int result = 0;

    for (size_t i = 0; i < COUNT_OF(signals); i++)
        if (!signals[i] || event_add(signals[i], NULL) < 0)
            result = error_memory(err);
    if (result == 0)
        service_notify(hub->service, "READY=1");
    if (result == 0 && event_base_dispatch(hub->base) < 0)
        result = error_errno(err, "the event loop failed");
    service_notify(hub->service, "STOPPING=1");
    if (result == 0)
        result = policy_end(hub, err);
    for (size_t i = 0; i < COUNT_OF(signals); i++)
        if (signals[i])
            event_free(signals[i]);
    return result;
}

static void tear_down(struct hub *hub)
{
    collector_link_close(hub, STOP_WAIT);
    api_stop(&hub->api);
    policy_destroy(hub);
    privacy_watch_destroy(hub->privacy);
    gate_destroy(hub->router.gate);
    tasks_destroy(hub->tasks);
    server_destroy(hub->server);
    array_free(&hub->router.routes);
    node_list_release(hub);
    if (hub->timer)
        event_free(hub->timer);
    if (hub->base)
        event_base_free(hub->base);
}

int hub_serve(struct hub *hub, const int listeners[2], struct error *err)
{
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    hub->started = clock_boot();

    int result = set_up(hub, listeners, err) < 0 ? -1 : run(hub, err);
    tear_down(hub);
    return result;
}
