#include "api/policy_routes.h"

#include <stdio.h>
#include <unistd.h>

#include "api/policy_queries.h"
#include "policy/answers.h"
#include "util/field.h"
#include "util/json.h"
#include "util/log.h"
#include "util/text.h"
#include "util/units.h"

#define REFUSE(status, ...) (error_set(err, __VA_ARGS__), (status))

#define WORKER_TIME (30 * SECOND)
/* Each route has its own places, so that no reading keeps a snooze out. */
#define PLACES 4

#define ACTIONS "warn advise spare signal stop hold release snooze message brake resume"

struct worker;

struct route {
    const char *verb, *parameters;
    bool post;
    int (*answer)(const struct worker *worker, const struct policy_books *books,
                  const struct evkeyvalq *parameters, json_t **answer, struct error *err);
};

struct worker {
    const struct policy_routes_host *host;
    const struct route *route;
    struct request *request; /* NULL while the place is free */
};

static int check_actions(const char *actions, struct error *err)
{
    char word[16];

    for (const char *at = actions; at; at = strchr(at, ',') ? strchr(at, ',') + 1 : NULL) {
        snprintf(word, sizeof(word), "%.*s", (int)strcspn(at, ","), at);
        if (!*word || !text_in_list(ACTIONS, word))
            return error_set(err, "an action is one of: %s", ACTIONS);
    }
    return 0;
}

static int answer_log(const struct worker *worker, const struct policy_books *books,
                      const struct evkeyvalq *parameters, json_t **answer, struct error *err)
{
    const struct viewer *viewer = &worker->request->viewer;
    struct log_filter filter = {.window.until = FOREVER,
                                .id = parameters_text(parameters, "job"),
                                .user = parameters_text(parameters, "user"),
                                .actions = parameters_text(parameters, "action"),
                                .limit = 1000};
    char number[16];

    if (parameters_window(parameters, &filter.window, err) < 0 ||
        parameters_integer(parameters, "limit", 1, POLICY_LOG_LIMIT, &filter.limit, err) < 0 ||
        check_actions(filter.actions, err) < 0)
        return 400;
    snprintf(number, sizeof(number), "%u", (unsigned)viewer->uid);
    if (!viewer->sees_all)
        filter.only = (struct whose){*viewer->name ? viewer->name : number, number};
    return (*answer = policy_log(books, &filter, err)) ? 200 : 503;
}

static int answer_snooze(const struct worker *worker, const struct policy_books *books,
                         const struct evkeyvalq *parameters, json_t **answer, struct error *err)
{
    const struct policy_routes_host *host = worker->host;
    const struct request *request = worker->request;
    struct snooze snooze = {.scope = "",
                            .uid = request->viewer.uid,
                            .name = request->viewer.name,
                            .admin = request->viewer.admin,
                            .sees_all = request->viewer.sees_all};
    double seconds;

    (void)parameters;
    if (json_unpack(request->body, "{ss s?s sF ss !}", "id", &snooze.id, "scope", &snooze.scope,
                    "seconds", &seconds, "reason", &snooze.reason) < 0 ||
        seconds < 0 || seconds > 1e10)
        return REFUSE(400, "the body is {\"id\": TEXT, \"seconds\": NUMBER, \"reason\": TEXT}, and "
                           "may have \"scope\"");
    snooze.length = (usec_t)(seconds * (double)SECOND + 0.5);

    const json_t *status = host->status(host->arg);
    return status ? policy_snooze(books, status, &snooze, clock_wall(), answer, err)
                  : REFUSE(503, "out of memory");
}

static const struct route all_routes[] = {
    {"log", "since until job user action limit", false, answer_log},
    {"snooze", "", true, answer_snooze},
};

struct policy_routes {
    struct policy_routes_host host;
    struct tasks *tasks;
    struct event *timer;
    struct worker workers[COUNT_OF(all_routes)][PLACES];
};

/* Prints the status on a line, and then the body. */
static void work(void *arg)
{
    const struct worker *worker = arg;
    const struct policy_routes_host *host = worker->host;
    struct policy_books books = policy_books_of(host->config, host->is_node, NULL);
    struct evkeyvalq parameters;
    json_t *answer = NULL;
    struct error err;
    int status;

    if (parameters_parse(&parameters, worker->request->query, worker->route->parameters, &err) < 0)
        status = 400;
    else
        status = worker->route->answer(worker, &books, &parameters, &answer, &err);

    char *body =
        json_dumps(answer ? answer : server_error_json(err.text), JSON_COMPACT | JSON_FLAGS);
    if (body)
        dprintf(STDOUT_FILENO, "%d\n%s\n", status, body);
}

static void done(struct evbuffer *output, void *arg)
{
    struct worker *worker = arg;
    struct request *request = worker->request;
    char *line = output ? evbuffer_readln(output, NULL, EVBUFFER_EOL_LF) : NULL;
    int64_t status;

    worker->request = NULL;
    if (line && integer_parse(line, 200, 599, &status, NULL) == 0)
        request_reply_text(request, (int)status, output);
    else
        request_fail(request, 503, "no answer was ready within %s, or it was too long%s",
                     duration_format(WORKER_TIME).text,
                     worker->route->post ? "" : "; ask for less");
    free(line);
}

static void start(struct policy_routes *routes, const struct route *route, struct request *request)
{
    struct worker *places = routes->workers[route - all_routes], *worker = NULL;
    int own = 0, unused = 0;

    for (struct worker *place = places; place < places + PLACES; place++) {
        worker = place->request ? worker : place;
        unused += !place->request;
        own += place->request && place->request->share == request->share;
    }
    /* Nobody gets a second place unless that leaves two for others. */
    if (!worker || (own > 0 && unused <= 2)) {
        request_fail(request, 503, "too many are asking for that just now; try again");
        return;
    }
    *worker = (struct worker){&routes->host, route, request};
    if (task_start(routes->tasks, work, done, worker, WORKER_TIME) < 0) {
        worker->request = NULL;
        request_fail(request, 503, "cannot start a process: %s", strerror(errno));
    }
}

void policy_routes_handle(struct policy_routes *routes, struct request *request, const char *verb)
{
    const struct route *route = NULL;

    for (size_t i = 0; i < COUNT_OF(all_routes); i++)
        route = text_equal(verb, all_routes[i].verb) ? &all_routes[i] : route;
    if (!request->post && queries_serve(request->path))
        readers_submit(routes->host.readers, request);
    else if (!route)
        request_fail(request, 404, "no route %.64s; try /api/v1/policy/log", request->path);
    else if (route->post != request->post)
        request_fail(request, 405, "%.64s takes %s", request->path, route->post ? "POST" : "GET");
    else if (!request->viewer.known && (route->post || !request->viewer.sees_all))
        request_fail(request, 401, "this needs to know who asks: use the Unix socket, or MUNGE");
    else
        start(routes, route, request);
}

static void digests_posted(struct evbuffer *output, void *arg)
{
    const struct policy_routes_host *host = arg;
    char *line = output ? evbuffer_readln(output, NULL, EVBUFFER_EOL_LF) : NULL;
    json_t *answer = line ? json_loadb((const char *)evbuffer_pullup(output, -1),
                                       evbuffer_get_length(output), 0, NULL)
                          : NULL;

    if (!text_equal(line, "200"))
        log_warning("policy: cannot make the weekly digest: %s",
                    field_text_or_null(answer, "error") ? field_text_or_null(answer, "error")
                                                        : "no answer");
    if (field_count(answer, "posted") > 0 && host->posted)
        host->posted(host->arg);
    json_decref(answer);
    free(line);
}

static void on_timer(evutil_socket_t fd, short what, void *arg)
{
    struct policy_routes *routes = arg;

    (void)fd;
    (void)what;
    if (policy_sends_digests(routes->host.config, routes->host.is_node))
        readers_run(routes->host.readers, POST_DIGESTS, digests_posted, &routes->host);
    timer_set(routes->timer, HOUR);
}

struct policy_routes *policy_routes_create(struct event_base *base, struct tasks *tasks,
                                           const struct policy_routes_host *host)
{
    struct policy_routes *routes = calloc(1, sizeof(*routes));

    if (!routes || !(routes->timer = evtimer_new(base, on_timer, routes))) {
        free(routes);
        return NULL;
    }
    routes->host = *host;
    routes->tasks = tasks;
    timer_set(routes->timer, 2 * host->config->policy.interval);
    return routes;
}

void policy_routes_destroy(struct policy_routes *routes)
{
    if (!routes)
        return;
    for (size_t route = 0; route < COUNT_OF(all_routes); route++)
        for (int place = 0; place < PLACES; place++)
            if (routes->workers[route][place].request)
                request_fail(routes->workers[route][place].request, 503, "the server is stopping");
    event_free(routes->timer);
    free(routes);
}
