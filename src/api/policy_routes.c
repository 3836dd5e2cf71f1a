/* Policy's routes that need its journal and not the store, and the timer of the weekly digest. */
#include <stdio.h>

#include "api/api.h"
#include "policy/answers.h"
#include "util/field.h"
#include "util/log.h"

#define ACTIONS "warn advise spare signal stop result hold release snooze message brake resume"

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

static int read_filter(const char *query, struct log_filter *filter, struct error *err)
{
    static struct evkeyvalq parameters; /* the filter points into them */

    if (parameters_parse(&parameters, query, "since until job user action limit", err) < 0 ||
        parameters_window(&parameters, &filter->window, err) < 0 ||
        parameters_integer(&parameters, "limit", 1, POLICY_LOG_LIMIT, &filter->limit, err) < 0)
        return -1;
    filter->id = parameters_text(&parameters, "job");
    filter->user = parameters_text(&parameters, "user");
    filter->actions = parameters_text(&parameters, "action");
    return check_actions(filter->actions, err);
}

static void answer_log(const struct api *api, const struct request *request)
{
    struct policy_books books = policy_books_of(api->config, !api->is_hub, NULL);
    const struct viewer *viewer = &request->viewer;
    struct log_filter filter = {.limit = 1000};
    json_t *answer = NULL;
    struct error err;
    char number[16];
    int status = 400;

    snprintf(number, sizeof(number), "%u", (unsigned)viewer->uid);
    if (!viewer->sees_all)
        filter.only = (struct whose){*viewer->name ? viewer->name : number, number};
    if (read_filter(request->query, &filter, &err) == 0)
        status = (answer = policy_log(&books, &filter, &err)) ? 200 : 503;
    worker_print(status, answer, &err);
}

static void answer_snooze(const struct api *api, const struct request *request)
{
    struct policy_books books = policy_books_of(api->config, !api->is_hub, NULL);
    struct snooze snooze = {.scope = "",
                            .uid = request->viewer.uid,
                            .name = request->viewer.name,
                            .admin = request->viewer.admin,
                            .sees_all = request->viewer.sees_all};
    json_t *answer = NULL;
    struct error err;
    struct live live;
    double seconds;
    int status;

    if (*request->query) {
        status = error_status(&err, 400, "this route takes no parameters");
    } else if (json_unpack(request->body, "{ss s?s sF ss !}", "id", &snooze.id, "scope",
                           &snooze.scope, "seconds", &seconds, "reason", &snooze.reason) < 0 ||
               seconds < 0 || seconds > 1e10) {
        status = error_status(&err, 400,
                              "the body is {\"id\": TEXT, \"seconds\": NUMBER, \"reason\": TEXT}, "
                              "and may have \"scope\"");
    } else if (api_gather(api, &live, false) < 0) {
        status = error_status(&err, 503, "out of memory");
    } else {
        snooze.length = (usec_t)(seconds * (double)SECOND + 0.5);
        status = policy_snooze(&books, &live.nodes, &snooze, clock_wall(), &answer, &err);
    }
    worker_print(status, answer, &err);
}

static void post_digests(void *api)
{
    readers_work(api,
                 &(struct request){.path = POST_DIGESTS, .query = "", .viewer = viewer_of_all});
}

static void on_digests_posted(struct evbuffer *output, void *arg)
{
    const struct api *api = arg;
    char *status = output ? evbuffer_readln(output, NULL, EVBUFFER_EOL_LF) : NULL;
    json_t *answer = task_read_line(output);

    if (!text_equal(status, "200"))
        log_warning("policy: cannot make the weekly digest: %s",
                    answer ? field_text(answer, "error") : "no answer");
    if (field_count(answer, "posted") > 0 && api->posted)
        api->posted(api->arg);
    json_decref(answer);
    free(status);
}

static void on_timer(evutil_socket_t fd, short what, void *arg)
{
    struct api *api = arg;

    (void)fd;
    (void)what;
    if (policy_sends_digests(api->config, !api->is_hub) &&
        task_start(api->tasks, post_digests, on_digests_posted, api, WORKER_TIME) < 0)
        on_digests_posted(NULL, api);
    timer_set(api->digest_timer, HOUR);
}

int policy_routes_start(struct api *api, struct router *router, struct event_base *base)
{
    static const struct route rows[][2] = {
        {{"/api/v1/policy/log", GET, ACCESS_READER, .answer = workers_submit}},
        {{"/api/v1/policy/snooze", POST, ACCESS_KNOWN, .answer = workers_submit}},
    };

    api->logs = (struct workers){api, .work = answer_log};
    api->snoozes = (struct workers){api, .work = answer_snooze};
    if (router_add(router, rows[0], &api->logs) < 0 ||
        router_add(router, rows[1], &api->snoozes) < 0 ||
        !(api->digest_timer = evtimer_new(base, on_timer, api)))
        return -1;
    timer_set(api->digest_timer, 2 * api->config->policy.interval);
    return 0;
}
