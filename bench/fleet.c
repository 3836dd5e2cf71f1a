/* bench-fleet LIVE NODES SILENT AGE PORT [MUNGE_SOCKET]
 *
 * Many nodes in one process, on 127.1.x.y:PORT. Each has a real ledger in memory, lives through AGE
 * at once and then in real time, and answers a hub with the daemon's own code. Its status is that
 * in the file LIVE, which a real daemon gave, with its own jobs put in. The last SILENT nodes
 * accept connections and never answer. It prints a line when it is ready. */
#include <event2/buffer.h>
#include <event2/event.h>
#include <event2/http.h>
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>

#include "api/counters.h"
#include "api/pull.h"
#include "http/munge.h"
#include "living.h"
#include "util/json.h"
#include "util/text.h"
#include "util/units.h"

#define JOB_LENGTH (30 * DAY / 125) /* a million jobs in a month of 8,000 GPUs */
#define TURNS      1000

struct node {
    char name[16];
    struct history history;
    usec_t now;
    bool silent;
};

static json_t *live;
static const char *munge_socket;
static ARRAY(struct node) nodes;

static char *live_text(const struct node *node, const struct pull_ask *ask)
{
    json_t *gpu;
    size_t i;

    json_array_foreach(json_object_get(json_object_get(live, "status"), "gpus"), i, gpu) {
        const struct seat *seat = &node->history.seats.at[i];
        json_t *tenant = json_array_get(json_object_get(gpu, "tenants"), 0);

        json_object_set_new(gpu, "node", json_string(node->name));
        json_object_set_new(gpu, "uuid", json_string(seat->device->uuid));
        json_object_set_new(gpu, "utilization", json_ratio(seat->percent, 100));
        json_object_set_new(gpu, "jobs", json_pack("[s]", seat->job ? seat->job->label.id : "0"));
        json_object_set_new(tenant, "id", json_string(seat->job ? seat->job->label.id : "0"));
        json_object_set_new(tenant, "key", json_integer(seat->job ? seat->job->key : 1));
        json_object_set_new(tenant, "user",
                            json_string(seat->job ? seat->job->label.user : "user000"));
    }
    pull_rekey(json_object_get(live, "status"), ask);
    json_object_set_new(live, "totals",
                        counters_totals_json(node->history.ledger, store_id(node->history.store)));
    return json_dumps(live, JSON_FLAGS | JSON_COMPACT);
}

static char *answer_text(struct node *node, const char *text, size_t size, struct error *err)
{
    struct store *store = node->history.store;
    struct pull_answer answer = {0};
    struct pull_ask ask;

    if (pull_ask_parse(text, size, &ask, err) < 0 ||
        store_make_page(store, text_equal(ask.ledger, store_id(store)) ? ask.bookmark : "",
                        (size_t)ask.size, &answer.page, err) < 0)
        return NULL;
    answer.page.now = clock_wall();
    TEXT_COPY(answer.nonce, ask.nonce);
    TEXT_COPY(answer.node, node->name);

    char *state = live_text(node, &ask);
    answer.live = state;

    char *whole = pull_answer_format(&answer);
    page_release(&answer.page);
    free(state);
    return whole;
}

static void on_request(struct evhttp_request *request, void *arg)
{
    struct node *node = arg;
    struct evbuffer *input = evhttp_request_get_input_buffer(request);
    size_t size = evbuffer_get_length(input);
    struct error err = {"out of memory"};
    uid_t hub = NO_UID;

    if (node->silent)
        return;

    char *body = strndup((char *)evbuffer_pullup(input, -1), size);
    char *ask =
        munge_socket ? credential_open(munge_socket, body, &size, &hub, &err) : strdup(body);
    char *text = ask ? answer_text(node, ask, size, &err) : NULL;
    char *sealed =
        text && munge_socket ? credential_seal(munge_socket, text, strlen(text), hub, &err) : NULL;
    const char *answer = munge_socket ? sealed : text;

    if (!answer)
        fprintf(stderr, "bench-fleet: %s\n", err.text);
    evbuffer_add_printf(evhttp_request_get_output_buffer(request), "%s", answer ? answer : "");
    evhttp_send_reply(request, answer ? 200 : 500, NULL, NULL);
    free(body);
    free(ask);
    free(text);
    free(sealed);
}

static int catch_up(struct node *node, struct error *err)
{
    for (; node->now + MINUTE <= clock_wall(); node->now += MINUTE)
        if (living_minute(&node->history, node->now + MINUTE, err) < 0)
            return -1;
    return 0;
}

static void on_tick(evutil_socket_t fd, short what, void *base)
{
    struct error err;

    (void)fd;
    (void)what;
    ARRAY_FOREACH(node, &nodes) {
        if (catch_up(node, &err) < 0) {
            fprintf(stderr, "bench-fleet: %s\n", err.text);
            event_base_loopbreak(base);
            return;
        }
    }
}

static int add_node(struct event_base *base, int number, usec_t age, int port, struct error *err)
{
    struct node *node = &nodes.at[nodes.count++];
    struct history *history = &node->history;
    struct evhttp *http = evhttp_new(base);
    char text[48];

    *node = (struct node){.now = clock_wall() - age - random_below(MINUTE)};
    snprintf(node->name, sizeof(node->name), "gpu%04d", number);
    history->first = node->now;
    history->last = node->now + TURNS * JOB_LENGTH;
    history->turns = TURNS;
    history->drain = MINUTE;
    history->first_id = 100000000 + 10000 * (int64_t)number;
    if (living_open(history, STORE_IN_MEMORY, err) < 0)
        return -1;
    for (size_t i = 0;
         i < json_array_size(json_object_get(json_object_get(live, "status"), "gpus")); i++) {
        snprintf(text, sizeof(text), "GPU-00000000-0000-0000-%04d-%012zu", number, i);
        if (living_add_gpu(history, text, random_below(JOB_LENGTH), err) < 0)
            return -1;
    }
    snprintf(text, sizeof(text), "127.1.%d.%d", number / 250, 1 + number % 250);
    if (!http || evhttp_bind_socket(http, text, (uint16_t)port) < 0)
        return error_errno(err, "cannot listen on %s:%d", text, port);
    evhttp_set_gencb(http, on_request, node);
    return catch_up(node, err);
}

static int serve(int argc, char **argv, struct error *err)
{
    struct event_base *base = event_base_new();
    int64_t count, silent, port;
    struct rlimit files;
    usec_t age;

    if (argc < 6 || !(live = json_load_file(argv[1], 0, NULL)))
        return error_set(err, "usage: bench-fleet LIVE NODES SILENT AGE PORT [MUNGE_SOCKET]");
    if (integer_parse(argv[2], 1, 9999, &count, err) < 0 ||
        integer_parse(argv[3], 0, count, &silent, err) < 0 ||
        duration_parse(argv[4], &age, err) < 0 || integer_parse(argv[5], 1, 65535, &port, err) < 0)
        return -1;
    if (!base || array_reserve(&nodes, (size_t)count) < 0)
        return error_memory(err);
    munge_socket = argv[6];
    getrlimit(RLIMIT_NOFILE, &files);
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
    for (int i = 0; i < count; i++) {
        if (add_node(base, i, age, (int)port, err) < 0)
            return -1;
        nodes.at[i].silent = i >= count - silent;
    }
    event_add(event_new(base, -1, EV_PERSIST, on_tick, base), &(struct timeval){0, 100 * MSEC});
    puts("ready");
    fflush(stdout);
    event_base_dispatch(base);
    return error_set(err, "it has stopped");
}

int main(int argc, char **argv)
{
    struct error err;

    signal(SIGPIPE, SIG_IGN);
    serve(argc, argv, &err);
    fprintf(stderr, "bench-fleet: %s\n", err.text);
    return 1;
}
