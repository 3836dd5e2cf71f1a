/* Starting, stopping, and the step that connects the engine to the other parts. */
#include <signal.h>
#include <time.h>
#include <unistd.h>

#include "node/admin.h"
#include "node/books.h"
#include "node/clone.h"
#include "node/driver.h"
#include "node/events.h"
#include "node/forget.h"
#include "node/helper.h"
#include "node/leases.h"
#include "node/names.h"
#include "node/plugins.h"
#include "node/policy.h"
#include "node/pull.h"
#include "node/retention.h"
#include "node/routes.h"
#include "util/text.h"

struct daemon {
    struct node node;
    struct server *server;
    struct census *census;
    struct retention retention;
    struct event *signals[3], *helper;
};

static bool take(bool *effect)
{
    bool wanted = *effect;

    *effect = false;
    return wanted;
}

static void deliver(struct node *node, const struct notice *notice)
{
    struct privop request = {.kind = PRIVOP_TELL, .number = notice->signal, .process = notice->to};
    struct privop_reply reply;

    TEXT_COPY(request.text, notice->text);
    if (helper_ask(&request, &reply) < 0)
        return;
    close(reply.fds[0]);
    tasks_reap(node->tasks, reply.result);
}

static void carry_out(struct daemon *daemon, struct effects *effects)
{
    struct node *node = &daemon->node;
    bool facts = take(&effects->save_facts);

    driver_obey(node);
    if (take(&effects->open_books) && !clone_check(node)) {
        engine_open_books(node->engine);
        events_replay_spools(node);
    }
    privacy_watch_note_scheduler(node->privacy, node->engine->assigning_scheduler);
    if (take(&effects->save_bookings)) {
        if (books_commit(node, STORE_BOOKINGS, NULL) == 0)
            retention_run(node, &daemon->retention, pulls_held_until(node));
    } else if (facts) {
        books_commit(node, STORE_FACTS, NULL);
    }
    if (take(&effects->reviewed)) {
        forget_run(node);
        plugins_run(node, false);
        names_run(node);
        events_release(node);
    }
    leases_send_answers(node);
    ARRAY_FOREACH(notice, &effects->notices)
        deliver(node, notice);
    array_free(&effects->notices);
    ARRAY_FOREACH(entry, &effects->log)
        log_write(entry->level, "%s", entry->line.text);
    array_free(&effects->log);
}

static void on_step(evutil_socket_t fd, short what, void *arg)
{
    struct daemon *daemon = arg;
    struct node *node = &daemon->node;

    (void)fd, (void)what;
    node->stepping = true;
    if (sampling_is_due(node_engine(node))) {
        /* Half a change cannot be mended, so go back to the last commit, as after a crash. */
        if (node->engine->ledger->broken && books_load(node, NULL) == 0) {
            log_error("memory ran out; continuing from the last saved state");
            driver_restart(node);
        }
        /* Before any look, or the process of a job whose begin was spooled would be an outsider. */
        events_replay_spools(node);
    }
    driver_inform(node);
    engine_advance(node->engine);
    carry_out(daemon, &node->engine->effects);
    timer_set(node->step, engine_next(node->engine) - node_now(node));
    node->stepping = false;
}

/* A second signal stops it at once. */
static void on_stop(evutil_socket_t fd, short what, void *arg)
{
    struct node *node = arg;

    (void)fd, (void)what;
    if (!pulls_await_last(node))
        event_base_loopbreak(node->base);
}

/* Most settings are read where they are used; this mends what was derived from the rest. */
static void on_reload(evutil_socket_t fd, short what, void *arg)
{
    struct daemon *daemon = arg;
    struct node *node = &daemon->node;
    char schedulers[CONFIG_TEXT_SIZE];

    (void)fd, (void)what;
    TEXT_COPY(schedulers, node->config.node.scheduler_users);
    if (!service_reload(node->options.service, &node->config))
        return;
    if (!text_equal(schedulers, node->config.node.scheduler_users))
        names_forget_schedulers(node);
    helper_lend_secret(&node->config);
    gate_reload(node->router.gate);
    privacy_watch_reload(node->privacy);
    node->engine->ledger->thresholds = node->config.verdict;
    daemon->retention.next_pruning = 0;
    policy_reload(node);
    if (node->engine->books_open)
        node_review(node);
}

static void on_helper(evutil_socket_t fd, short what, void *node)
{
    (void)fd, (void)what;
    if (helper_has_gone())
        node_fail(node, "the root helper has died");
}

static int create_engine(struct daemon *daemon, struct error *err)
{
    struct node *node = &daemon->node;
    struct host host = {
        proc_read,   proc_alive,       proc_exists,    proc_runs_program, proc_driver_pids_are_ours,
        owner_find,  user_find_local,  daemon->census, census_update,     census_follow,
        census_note, census_family_of, census_read,    census_forget,     census_suspended,
        node->store, store_each_job,   node,           plugins_can_ask};

    if (!(node->engine = engine_create(&node->config, &host, node->options.lifeline >= 0)))
        return error_memory(err);
    census_update(daemon->census);
    if (books_load(node, err) < 0)
        return -1;
    clone_suspect(node);
    return 0;
}

static int watch_signals(struct daemon *daemon)
{
    struct node *node = &daemon->node;
    struct event **signals = daemon->signals;

    signals[0] = evsignal_new(node->base, SIGTERM, on_stop, node);
    signals[1] = node->engine->stand_in
                     ? event_new(node->base, node->options.lifeline, EV_READ, on_stop, node)
                     : evsignal_new(node->base, SIGINT, on_stop, node);
    signals[2] = evsignal_new(node->base, SIGHUP, on_reload, daemon);
    for (size_t i = 0; i < COUNT_OF(daemon->signals) - !node->options.service; i++)
        if (!signals[i] || event_add(signals[i], NULL) < 0)
            return -1;
    if (helper_fd() < 0)
        return 0;
    daemon->helper = event_new(node->base, helper_fd(), EV_READ | EV_PERSIST, on_helper, node);
    return daemon->helper ? event_add(daemon->helper, NULL) : -1;
}

static int set_up(struct daemon *daemon, struct error *err)
{
    struct node *node = &daemon->node;
    struct config *config = &node->config;
    bool stand_in = node->options.lifeline >= 0;

    if (!config->node.name[0] && gethostname(config->node.name, sizeof(config->node.name) - 1) == 0)
        config->node.name[strcspn(config->node.name, ".")] = '\0';
    text_printable(config->node.name, sizeof(config->node.name), config->node.name);
    if (!(node->base = event_base_new()) || !(node->tasks = tasks_create(node->base)) ||
        !(node->step = evtimer_new(node->base, on_step, daemon)) ||
        !(daemon->census = census_create()) ||
        !(daemon->server = server_create(node->base, routes_handle, node)))
        return error_memory(err);
    /* A stand-in serves only its own user, who cannot read the proxy's secret. */
    if (stand_in) {
        memset(&config->privacy, 0, sizeof(config->privacy));
        config->privacy.setting = PRIVATE_NO;
    }
    if (!(node->privacy = privacy_watch_create(node->base, node->tasks, config,
                                               stand_in ? NULL : config->node.state_dir)))
        return error_memory(err);
    helper_set_config(config);
    helper_lend_secret(config);
    node->router = (struct router){config, .is_node = true, .owner = geteuid()};
    if (!(node->router.gate = gate_create(node->base, node->tasks, config, err)) ||
        books_open(node, err) < 0 || create_engine(daemon, err) < 0 || forget_create(node, err) < 0)
        return -1;
    /* On a full tmpfs, the first commit needs the room. */
    retention_run(node, &daemon->retention, 0);
    engine_start(node_engine(node));
    privacy_watch_note_scheduler(node->privacy, node->engine->assigning_scheduler);
    if (driver_create(node) < 0 || pulls_create(node) < 0 || events_create(node) < 0 ||
        names_create(node) < 0 || routes_start(node) < 0 || plugins_start(node) < 0 ||
        policy_create(node) < 0 || watch_signals(daemon) < 0)
        return error_memory(err);
    for (size_t i = 0; i < COUNT_OF(node->options.listeners); i++)
        if (node->options.listeners[i] >= 0 &&
            server_accept(daemon->server, node->options.listeners[i], err) < 0)
            return -1;
    admin_resume(node);
    store_shed_memory(node->store);
    node->startup_cpu = (usec_t)clock() * SECOND / CLOCKS_PER_SEC;
    return 0;
}

static void tear_down(struct daemon *daemon)
{
    struct node *node = &daemon->node;

    books_close(node);
    forget_destroy(node);
    policy_destroy(node);
    plugins_stop(node);
    api_stop(&node->api);
    events_destroy(node);
    pulls_destroy(node);
    names_destroy(node);
    privacy_watch_destroy(node->privacy);
    gate_destroy(node->router.gate);
    array_free(&node->router.routes);
    driver_destroy(node);
    tasks_destroy(node->tasks);
    server_destroy(daemon->server);
    engine_destroy(node->engine);
    if (daemon->census)
        census_destroy(daemon->census);
    for (size_t i = 0; i < COUNT_OF(daemon->signals); i++)
        if (daemon->signals[i])
            event_free(daemon->signals[i]);
    if (daemon->helper)
        event_free(daemon->helper);
    if (node->step)
        event_free(node->step);
    if (node->base)
        event_base_free(node->base);
    free(daemon);
}

static int run(struct node *node, struct error *err)
{
    const struct service *service = node->options.service;

    if (service)
        service_notify(service, "READY=1");
    if (event_base_dispatch(node->base) < 0)
        node->failure = "the event loop failed";
    if (service)
        service_notify(service, "STOPPING=1");
    leases_close(node->engine);
    leases_send_answers(node);
    if (books_finish(node, err) < 0)
        return -1;
    return node->failure ? error_set(err, "%s", node->failure) : 0;
}

int node_serve(const struct node_options *options, struct error *err)
{
    struct daemon *daemon = calloc(1, sizeof(*daemon));

    if (!daemon)
        return error_memory(err);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    daemon->node.options = *options;
    daemon->node.config = *options->config;

    int result = set_up(daemon, err) < 0 ? -1 : run(&daemon->node, err);
    tear_down(daemon);
    return result;
}
