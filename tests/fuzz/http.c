/* HTTP, as bytes on a socket of our own: requests to the server, and answers to the client. The
 * server answers from documents that are part of the input too, as a hub's come from its nodes. */
#include <event2/event.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "api/metrics.h"
#include "api/privacy.h"
#include "cli/client.h"
#include "fuzz.h"
#include "http/gate_proxy.h"
#include "util/text.h"

#define TURNS 8 /* of the loop: enough to accept, read, answer and close */

static struct config config;

static void reply(struct request *request, const struct live *live)
{
    struct counters *counters = counters_create(NULL, "boot");

    counters_take(counters, "n1", fuzz_json("totals"), true);
    if (text_equal(request->path, "/status"))
        live_reply_status(request, live->status);
    else if (text_equal(request->path, "/summary"))
        live_reply_summary(request, live);
    else if (text_equal(request->path, "/queue"))
        live_reply_queue(request, live->queue);
    else if (text_equal(request->path, "/leases"))
        request_reply(request, privacy_leases(fuzz_json("leases"), &request->viewer));
    else if (text_equal(request->path, "/metrics"))
        metrics_reply(request, live, fuzz_json("health"), counters);
    else
        request_fail(request, 404, "no %s", request_target(request));
    counters_destroy(counters);
}

static void handle(struct request *request, void *arg)
{
    static const struct proxy proxy = {NO_UID, "0123456789abcdef"};
    struct live live = {"hub",
                        &config,
                        fuzz_json("status"),
                        fuzz_json("nodes"),
                        waiting_add_leases(fuzz_json("queue"), fuzz_json("leases")),
                        NULL};

    (void)arg;
    request->uid = NO_UID; /* as over TCP, where headers count */
    proxy_suspects_rebinding(&config, request);
    request->viewer = (struct viewer){.known = true, .name = "alice"};
    request->viewer.admin = request->viewer.sees_all = proxy_has_sent(&proxy, request);
    reply(request, &live);
    json_decref(live.queue);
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
