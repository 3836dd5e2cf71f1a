/* Asking the nodes, many at once. Each pull has its own connection, deadline and limit of size, so
 * a node can hold up nothing but itself. */
#include <event2/buffer.h>
#include <stdio.h>
#include <sys/socket.h>

#include "http/client.h"
#include "http/munge.h"
#include "hub/collector.h"
#include "util/random.h"
#include "util/task.h"
#include "util/text.h"
#include "util/units.h"

#define PATIENCE (4 * SECOND)
/* A pull that is this old is waiting for its node, and no longer counts as work in hand. */
#define YOUNG      (200 * MSEC)
#define MOST_YOUNG 48
#define MOST_LARGE 8 /* nodes that catch up with large pages at a time */

static void on_deadline(evutil_socket_t fd, short what, void *arg)
{
    struct target *target = arg;
    usec_t listened =
        clock_boot() - target->asked_at - (target->collector->stalled - target->stalled);
    struct error why;

    (void)fd;
    (void)what;
    /* The node is not to blame for the time in which we were not listening. */
    if (listened < PATIENCE / 2) {
        timer_set(target->timer, PATIENCE / 2 - listened);
        return;
    }
    error_set(&why, "no answer within %s", duration_format(PATIENCE).text);
    target_fail(target, why.text);
}

static void on_input(struct bufferevent *line, void *arg)
{
    struct target *target = arg;
    /* A page may be twice what was asked for, and a credential is a third longer than its payload.
     */
    size_t limit = (size_t)(2 * target->size + PULL_LIVE_LIMIT + (32 << 10)) / 3 * 4;

    if (evbuffer_get_length(bufferevent_get_input(line)) > limit)
        target_fail(target, "its answer is longer than what was asked for");
}

static void on_end(struct bufferevent *line, short what, void *arg)
{
    struct target *target = arg;
    struct evbuffer *input = bufferevent_get_input(line);
    int errnum = errno, unknown = bufferevent_socket_get_dns_error(line);
    size_t length = evbuffer_get_length(input);
    struct error why;
    char *response;

    if (what & BEV_EVENT_CONNECTED)
        return;
    if ((what & BEV_EVENT_EOF) && (response = calloc(1, length + 1))) {
        evbuffer_remove(input, response, length);
        verify_answer(target, response, length);
        free(response);
        return;
    }
    if (unknown)
        error_set(&why, "its name cannot be looked up: %s", evutil_gai_strerror(unknown));
    else
        error_format(&why, errnum, "cannot be reached");
    target->ipv6 ^= unknown != 0;
    target_fail(target, why.text);
}

static void add_orders(struct pull_ask *ask, const struct orders *orders, size_t first)
{
    for (size_t i = first; i < orders->list.count && ask->order_count < PULL_ORDERS; i++) {
        struct forgetting *order = &ask->orders[ask->order_count++];

        *order = orders->list.at[i];
        order->before = min64(order->before - clock_wall(), 0);
    }
}

static int fill_ask(struct target *target, struct pull_ask *ask, struct error *err)
{
    const struct collector *collector = target->collector;

    *ask =
        (struct pull_ask){.size = target->size, .interval = collector->setup.config->hub.interval};
    if (random_hex(target->nonce, sizeof(target->nonce)) < 0)
        return error_errno(err, "the hub cannot make a nonce");
    target->asked = target->standing;
    ask->ledger_key = target->standing.key;
    TEXT_COPY(ask->nonce, target->nonce);
    TEXT_COPY(ask->ledger, target->standing.ledger);
    TEXT_COPY(ask->bookmark, target->standing.bookmark);
    /* A digest gives a name away, so it waits for an ask that only this node's uid can open. */
    if (collector->store && target->uid != NO_UID)
        add_orders(ask, store_orders(collector->store), target->orders_had);
    target->orders_sent = target->orders_had + ask->order_count;
    return 0;
}

/* To be freed. */
static char *make_body(struct target *target, struct error *err)
{
    struct collector *collector = target->collector;
    const struct collector_setup *setup = &collector->setup;
    struct pull_ask ask;
    char *text, *credential = NULL;

    if (fill_ask(target, &ask, err) < 0)
        return NULL;
    error_memory(err);
    if (!(text = pull_ask_format(&ask)) || !setup->config->hub.auth)
        return text;

    /* A hung munged takes seconds to fail, so it is tried once in a round. */
    if (!collector->munge_problem.text[0])
        credential = credential_seal(setup->config->munge.socket, text, strlen(text), target->uid,
                                     &collector->munge_problem);
    if (!credential)
        error_set(err, "on the hub, %s", collector->munge_problem.text);
    free(text);
    return credential;
}

static int send_ask(struct target *target, const char *body)
{
    struct collector *collector = target->collector;
    const char *port = strchr(target->address, ':');
    char host[ADDRESS_SIZE];

    snprintf(host, sizeof(host), "%.*s", (int)(port - target->address), target->address);
    target->timer = evtimer_new(collector->base, on_deadline, target);
    target->line = bufferevent_socket_new(collector->base, -1,
                                          BEV_OPT_CLOSE_ON_FREE | BEV_OPT_DEFER_CALLBACKS);

    char *request = http_format_request(&(struct http_request){target->address, "", PULL_PATH, NULL,
                                                               "application/octet-stream", body});
    bool ready = request && target->timer && target->line &&
                 bufferevent_write(target->line, request, strlen(request)) == 0;
    free(request);
    if (!ready)
        return -1;
    timer_set(target->timer, PATIENCE);
    bufferevent_setcb(target->line, on_input, NULL, on_end, target);
    bufferevent_enable(target->line, EV_READ);
    return bufferevent_socket_connect_hostname(target->line, collector->dns,
                                               target->ipv6 ? AF_INET6 : AF_INET, host,
                                               (int)strtol(port + 1, NULL, 10));
}

static void start(struct target *target)
{
    struct collector *collector = target->collector;
    bool large = target->behind && collector->large_count < MOST_LARGE;
    struct error err;

    target_release(target);
    target->stage = TARGET_ASKED;
    target->size = !collector->store ? 0 : large ? PULL_PAGE_LIMIT : USUAL_PAGE;
    target->asked_at = clock_boot();
    target->stalled = collector->stalled;
    TAILQ_INSERT_TAIL(&collector->asked, target, link);
    collector->asked_count++;
    collector->large_count += target->size > USUAL_PAGE;

    char *body = make_body(target, &err);
    if (!body)
        target_fail(target, err.text);
    else if (send_ask(target, body) < 0)
        target_fail(target, "the hub has no memory or descriptor to spare for it");
    free(body);
}

void fetch_start_due(evutil_socket_t fd, short what, void *arg)
{
    struct collector *collector = arg;
    usec_t now = clock_boot();
    struct target *target;
    int young = 0;

    (void)fd;
    (void)what;
    TAILQ_FOREACH_REVERSE(target, &collector->asked, targets, link)
    {
        if (now - target->asked_at > YOUNG)
            break;
        young++;
    }
    while ((target = TAILQ_FIRST(&collector->due)) && young++ < MOST_YOUNG &&
           collector->asked_count < collector->most_asked)
        start(target);
    if (!TAILQ_EMPTY(&collector->due))
        timer_set(collector->pump, YOUNG / 10);
}
