/* HTTP, as bytes on a socket of our own: requests to the server, and answers to the client. The
 * server answers from documents that are part of the input too, as a hub's come from its nodes. */
#include <event2/event.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "api/live.h"
#include "cli/client.h"
#include "fuzz.h"
#include "http/gate_proxy.h"
#include "util/text.h"

#define TURNS 8 /* of the loop: enough to accept, read, answer and close */

static struct config config;

static void reply(struct request *request, const struct live *live)
{
    struct counters *counters = counters_create(NULL, "boot");

    counters_take_json(counters, "n1", fuzz_json("totals"));
    if (text_equal(request->path, "/status"))
        live_reply_status(request, live);
    else if (text_equal(request->path, "/summary"))
        request_reply(request, summary_json(live, &request->viewer));
    else if (text_equal(request->path, "/queue"))
        request_reply(request, queue_json(&live->queue, &request->viewer));
    else if (text_equal(request->path, "/leases"))
        request_reply(request, privacy_leases(json_incref(fuzz_json("leases")), &request->viewer));
    else if (text_equal(request->path, "/metrics"))
        metrics_reply(request, live, counters);
    else
        request_fail(request, 404, "no %s", request_target(request));
    counters_destroy(counters);
}

static void handle(struct request *request, void *arg)
{
    static const struct proxy proxy = {NO_UID, "0123456789abcdef"};
    struct live live = {&config, .is_hub = true, .name = "hub", .own.name = "n1"};

    (void)arg;
    gpu_statuses_read(json_object_get(fuzz_json("status"), "gpus"), &live.own.gpus, NULL);
    queue_read(&live.queue, fuzz_json("queue"), NULL);
    queue_read_rows(&live.queue, json_object_get(fuzz_json("leases"), "waiting"), NULL);
    CHECK(array_put(&live.nodes, &live.own) == 0);
    request->uid = NO_UID; /* as over TCP, where headers count */
    proxy_suspects_rebinding(&config, request);
    request->viewer = (struct viewer){.known = true, .name = "alice"};
    request->viewer.admin = request->viewer.sees_all = proxy_has_sent(&proxy, request);
    reply(request, &live);
    live_release(&live);
}

static void ask_server(const char *text)
{
    struct sockaddr_un name = {.sun_family = AF_UNIX};
    socklen_t length = sizeof(name);
    struct event_base *base = event_base_new();
    struct server *server = server_create(base, handle, NULL);
    int listener = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0);
    int line = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0);

    /* Binding with no name gives a fresh one. */
    CHECK(bind(listener, (struct sockaddr *)&name, sizeof(name.sun_family)) == 0);
    CHECK(listen(listener, 1) == 0 &&
          getsockname(listener, (struct sockaddr *)&name, &length) == 0);
    CHECK(server_accept(server, listener, NULL) == 0);
    CHECK(connect(line, (struct sockaddr *)&name, length) == 0);
    CHECK(send(line, text, strlen(text), 0) >= 0);
    for (int i = 0; i < TURNS; i++)
        event_base_loop(base, EVLOOP_NONBLOCK);
    server_destroy(server);
    event_base_loop(base, EVLOOP_NONBLOCK);
    event_base_free(base);
    close(line);
}

void fuzz_http(const char *input, size_t size)
{
    struct endpoint hub;
    struct error err;
    json_t *answer = NULL;

    (void)input;
    (void)size;
    config_defaults(&config);
    config.privacy.private = true;
    ask_server(fuzz_part("request"));
    if (endpoint_parse(&hub, fuzz_part("url"), &err) == 0)
        CHECK((client_ask(&hub, "/status", NULL, MINUTE, &answer, &err) == 200) ==
              (answer != NULL));
    json_decref(answer);
}
