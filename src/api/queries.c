/* Which answer a path has. */
#include "api/queries.h"

#include <event2/http.h>

#include "api/policy_queries.h"
#include "util/text.h"

static const struct query_route {
    const char *path, *parameters;
    int (*answer)(const struct source *source, const struct evkeyvalq *parameters, json_t **answer,
                  struct error *err);
} routes[] = {
    {"/api/v1/jobs",
     "id, user, account, node, scope, running, outsiders, verdict, idle, since, until, timelines, "
     "limit, before",
     query_jobs},
    {"/api/v1/report", "by, since, until, user, gpu_hour_price, kwh_price", query_report},
    {"/api/v1/history", "since, until, user", query_history},
    {"/api/v1/policy/replay", "since until assume_waiting " REPLAYED_KEYS, query_replay},
    {"/api/v1/policy/digest", "until", query_digest},
    {POST_DIGESTS, "", query_post_digests},
    {"/api/v1/events", "since, until, limit", query_incidents},
};

static const struct query_route *route_of(const char *path)
{
    for (size_t i = 0; i < COUNT_OF(routes); i++)
        if (text_equal(path, routes[i].path))
            return &routes[i];
    return NULL;
}

static const char *job_in(const char *path)
{
    const char *id = text_after(path, "/api/v1/jobs/");

    return id ? id : text_after(path, "/api/v1/job/");
}

bool queries_serve(const char *path)
{
    return route_of(path) || job_in(path);
}

bool queries_are_quick(const char *path)
{
    return job_in(path);
}

static int query_by_id(const struct source *source, const char *encoded,
                       const struct evkeyvalq *parameters, json_t **answer, struct error *err)
{
    struct job_filter filter = {.scope = parameters_text(parameters, "scope")};
    size_t length;
    char *id = evhttp_uridecode(encoded, 0, &length);
    int status = 400;

    char valid[JOB_TEXT_SIZE];
    filter.id = valid;
    if (!id || length != strlen(id) || length == 0 || !TEXT_COPY(valid, id))
        error_set(err, "a job's id is text of 1 to %d bytes", JOB_TEXT_SIZE - 1);
    else if (parameters_integer(parameters, "key", 1, INT64_MAX, &filter.key, err) == 0)
        status = query_job(source, filter, answer, err);
    free(id);
    return status;
}

/* Says so if the store is behind. A job that it lacks may then merely not be stored yet. */
static int note_problem(const struct source *source, int status, json_t **answer, struct error *err)
{
    json_t *problem = json_object_get(source->context, "ledger_problem");

    if (status == 200 && json_is_string(problem))
        json_object_set(*answer, "ledger_problem", problem);
    if (status < 404 || !json_is_string(problem))
        return status;
    error_set(err, "%s", json_string_value(problem));
    return 503;
}

int query_event(const struct source *source, int64_t key, json_t **answer, struct error *err)
{
    struct source own = *source;

    /* Whoever may begin or end a job may see it, as a scheduler's account must. */
    own.entitled = true;
    return note_problem(source, query_job(&own, (struct job_filter){.key = key}, answer, err),
                        answer, err);
}

int queries_answer(const struct source *source, const char *path, const char *query,
                   json_t **answer, struct error *err)
{
    const struct query_route *route = route_of(path);
    struct evkeyvalq parameters;
    int status = 400;

    if (parameters_parse(&parameters, query, route ? route->parameters : "scope, key", err) == 0)
        status = route ? route->answer(source, &parameters, answer, err)
                       : query_by_id(source, job_in(path), &parameters, answer, err);
    parameters_free(&parameters);
    return note_problem(source, status, answer, err);
}
