#include <unistd.h>

#include "api/page.h"
#include "api/pull.h"
#include "api/readers.h"
#include "http/gate.h"
#include "node/admin.h"
#include "node/books.h"
#include "node/events.h"
#include "node/leases.h"
#include "node/names.h"
#include "node/plugins.h"
#include "node/policy.h"
#include "node/present.h"
#include "node/pull.h"
#include "node/retention.h"
#include "node/routes.h"
#include "node/status.h"
#include "util/json.h"
#include "util/text.h"

/* The kernel gives 0 for the PID of a peer outside our namespace. */
static void get_health(struct node *node, struct request *request)
{
    json_t *health = diagnosis_json(node, request->viewer.sees_all);

    json_object_set_new(health, "sees_caller",
                        request->uid == NO_UID ? json_null() : json_boolean(request->pid > 0));
    request_reply(request, health);
}

/* A query is answered from what is stored, even where that cannot be brought up to date. */
static void query(struct node *node, const struct books_wait *wait, const char *problem)
{
    struct request *request = wait->arg;
    const char *verb = text_after(request->path, "/api/v1/policy/");

    (void)problem;
    if (verb)
        policy_route(node, request, verb);
    else
        readers_submit(node->readers, request);
}

static void route(struct node *node, struct request *request)
{
    const char *verb = text_after(request->path, "/api/v1/");
    bool changes = verb && text_in_list("begin end lease extend release forget", verb);

    if (text_equal(request->path, PULL_PATH)) {
        pulls_route(node, request);
    } else if (verb && plugins_route(node, request, verb)) {
        return;
    } else if (verb && text_after(verb, "policy/")) {
        books_when_stored(node, (struct books_wait){.done = query, .arg = request});
    } else if (verb && text_after(verb, "gpu/")) {
        admin_route(node, request, text_after(verb, "gpu/"));
    } else if (verb && changes != request->post) {
        request_fail(request, 405, "%.64s takes %s", request->path, changes ? "POST" : "GET");
    } else if (changes && request->uid == NO_UID) {
        request_fail(request, 403, "the books are changed only on the Unix socket");
    } else if (text_equal(verb, "forget")) {
        forget_route(node, request);
    } else if (text_equal(verb, "lease")) {
        leases_route_order(node, request);
    } else if (text_equal(verb, "extend")) {
        leases_route_extend(node, request);
    } else if (text_equal(verb, "release")) {
        leases_route_release(node, request);
    } else if (text_equal(verb, "leases")) {
        leases_route_list(node, request);
    } else if (changes) {
        events_route(node, request);
    } else if (text_equal(verb, "status")) {
        present_status(node, request);
    } else if (text_equal(request->path, "/metrics")) {
        present_metrics(node, request);
    } else if (text_equal(verb, "summary")) {
        present_summary(node, request);
    } else if (text_equal(verb, "queue")) {
        present_queue(node, request);
    } else if (text_equal(verb, "health")) {
        get_health(node, request);
    } else if (queries_are_quick(request->path)) {
        events_route_job(node, request);
    } else if (queries_serve(request->path) && !node->engine->stand_in) {
        books_when_stored(node, (struct books_wait){.done = query, .arg = request});
    } else if (!page_serve(request)) {
        request_fail(request, 404, "no route %.64s; try /api/v1/status", request->path);
    }
}

void routes_handle(struct request *request, void *arg)
{
    struct node *node = arg;

    /* A hub's pull says for itself who is asking. */
    request->vetted |= text_equal(request->path, PULL_PATH);
    if (request->remote && !text_equal(request->path, "/metrics") &&
        !text_equal(request->path, PULL_PATH))
        request_fail(request, 403, "this node gives its books only to its own machine");
    else if (node->engine->stand_in && request->uid != geteuid())
        request_fail(request, 403, "this is one user's private measurement");
    else if (!request->vetted)
        gate_vet(node->gate, request);
    else if (!events_defer(node, request))
        route(node, request);
}
