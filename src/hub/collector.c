/* The collector's life, its rounds, and its line to the parent. */
#include "hub/collector.h"

#include <event2/buffer.h>
#include <event2/dns.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "util/json.h"
#include "util/log.h"
#include "util/task.h"
#include "util/text.h"

#define SPARE_DESCRIPTORS 64

struct listing {
    json_t *seen;
    int (*visit)(const char *address, void *arg);
    void *arg;
    struct error *err;
};

static int list_address(const char *name, void *arg)
{
    struct listing *listing = arg;
    char address[ADDRESS_SIZE];

    snprintf(address, sizeof(address), strchr(name, ':') ? "%s" : "%s:%d", name, CONFIG_NODE_PORT);

    int next = (int)json_object_size(listing->seen);
    int number = json_number_for(listing->seen, address, next);
    if (number >= MOST_NODES)
        return error_set(listing->err, "[hub] nodes has more than the limit of %d", MOST_NODES);
    if (number < 0 ||
        (number == next && listing->visit && listing->visit(address, listing->arg) < 0))
        return error_memory(listing->err);
    return 0;
}

int collector_each_address(const char *nodes, int (*visit)(const char *address, void *arg),
                           void *arg, struct error *err)
{
    struct listing listing = {json_object(), visit, arg, err};
    int count = hostlist_each(nodes, list_address, &listing, err) < 0
                    ? -1
                    : (int)json_object_size(listing.seen);

    json_decref(listing.seen);
    return count;
}

static void queue_resting(struct collector *collector, bool failing, size_t most, bool counted)
{
    ARRAY_FOREACH(target, &collector->targets) {
        if (target->stage != TARGET_RESTING || target->failing != failing || most == 0)
            continue;
        most--;
        target->in_round = counted;
        collector->round_left += counted;
        target_queue(target);
    }
}

/* Those that failed last time will probably take longest, so they go first; but only a few of them,
 * lest they keep the rest waiting. */
static void begin_round(evutil_socket_t fd, short what, void *arg)
{
    struct collector *collector = arg;

    (void)fd;
    (void)what;
    collector->munge_problem.text[0] = '\0';

    bool counted = collector->round_left == 0;
    if (counted)
        collector->round_began = clock_boot();
    queue_resting(collector, true, collector->targets.count / 32, counted);
    queue_resting(collector, false, SIZE_MAX, counted);
    queue_resting(collector, true, SIZE_MAX, counted);
}

static void on_order(struct bufferevent *parent, void *collector)
{
    json_t *json;

    while ((json = task_read_line(bufferevent_get_input(parent)))) {
        writer_forget(collector, json_string_value(json_array_get(json, 0)));
        json_decref(json);
    }
}

static void on_parent_gone(struct bufferevent *parent, short what, void *arg)
{
    const struct collector *collector = arg;

    (void)parent;
    (void)what;
    event_base_loopbreak(collector->base);
}

static int add_target(const char *address, void *arg)
{
    struct collector *collector = arg;
    struct target *target = array_push(&collector->targets);

    if (!target)
        return -1;
    target->collector = collector;
    target->uid = NO_UID;
    TEXT_COPY(target->address, address);
    return 0;
}

static void ignore_dns_message(int warning, const char *message)
{
    (void)warning;
    (void)message;
}

static int set_up(struct collector *collector, struct error *err)
{
    struct event_base *base = collector->base = event_base_new();
    struct rlimit files = {1024, 1024};

    TAILQ_INIT(&collector->due);
    TAILQ_INIT(&collector->asked);
    TAILQ_INIT(&collector->answered);
    getrlimit(RLIMIT_NOFILE, &files);
    collector->most_asked = (size_t)max64((int64_t)files.rlim_cur - SPARE_DESCRIPTORS, 1);
    if (collector_each_address(collector->setup.nodes, add_target, collector, err) < 0)
        return -1;
    if (!base || !(collector->dns = evdns_base_new(base, 0)) ||
        evutil_make_socket_nonblocking(STDIN_FILENO) < 0 ||
        !(collector->parent = bufferevent_socket_new(base, STDIN_FILENO, 0)) ||
        !(collector->ticker = event_new(base, -1, EV_PERSIST, begin_round, collector)) ||
        !(collector->pump = evtimer_new(base, fetch_start_due, collector)) ||
        !(collector->flusher = evtimer_new(base, writer_flush, collector)) ||
        !(collector->maintenance = evtimer_new(base, writer_maintain, collector)))
        return error_memory(err);
    /* A name that cannot be looked up is reported as its node's problem. */
    evdns_set_log_fn(ignore_dns_message);
    evdns_base_resolv_conf_parse(collector->dns, DNS_OPTIONS_ALL, "/etc/resolv.conf");
    bufferevent_setcb(collector->parent, on_order, NULL, on_parent_gone, collector);
    bufferevent_enable(collector->parent, EV_READ);
    return 0;
}

int collector_main(const struct collector_setup *setup)
{
    static struct collector collector;
    struct error err;

    prctl(PR_SET_NAME, "gputally-pull");
    /* A service manager signals all of a service's processes, and it is for the parent to act. */
    signal(SIGTERM, SIG_IGN);
    signal(SIGHUP, SIG_IGN);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    collector.setup = *setup;
    if (set_up(&collector, &err) < 0) {
        log_error("the collector cannot start: %s", err.text);
        return 1;
    }
    writer_begin(&collector);
    timer_set(collector.ticker, setup->config->hub.interval);
    begin_round(-1, 0, &collector);

    int result = event_base_dispatch(collector.base);
    store_close(collector.store);
    return result < 0;
}
