/* Which answer a path has. */
#include "api/queries.h"

#include "util/text.h"

static int query_by_id(const struct source *source, const struct evkeyvalq *parameters,
                       json_t **answer, struct error *err)
{
    char id[JOB_TEXT_SIZE];
    struct job_filter filter = {.id = id, .scope = parameters_text(parameters, "scope")};

    if (parameters_path_id(source->path, id, err) < 0 ||
        parameters_integer(parameters, "key", 1, INT64_MAX, &filter.key, err) < 0)
        return 400;

    int status = query_job(source, filter, answer, err);
    return status == 200 ? query_job_in_detail(source, parameters, answer, err) : status;
}

static const struct query_route {
    const char *path;
    enum route_access access;
    query_fn *answer;
    const char *parameters;
} queries[] = {
    {POST_DIGESTS, ACCESS_OWNER, query_post_digests, ""},
    {"/api/v1/jobs", ACCESS_READER, query_jobs,
     "id, user, account, node, scope, running, outsiders, verdict, idle, wasteful, since, until, "
     "name, partition, array, finding, sort, timelines, limit, before"},
    {"/api/v1/arrays/*", ACCESS_READER, query_array, "scope, user"},
    {"/api/v1/jobs/*", ACCESS_READER, query_by_id, "scope, key, since, until, format"},
    {"/api/v1/job/*", ACCESS_READER, query_by_id, "scope, key, since, until, format"},
    {"/api/v1/report", ACCESS_READER, query_report,
     "by, period, since, until, user, account, partition, gpu_hour_price, kwh_price, format"},
    {"/api/v1/history", ACCESS_READER, query_history, "since, until, user"},
    {"/api/v1/events", ACCESS_READER, query_incidents, "since, until, limit"},
    {"/api/v1/policy/replay", ACCESS_SEES_ALL, query_replay,
     "since until assume_waiting sections " REPLAYED_KEYS},
    {"/api/v1/policy/digest", ACCESS_SEES_ALL, query_digest, "until"},
};

int queries_add_routes(struct router *router, server_handler *answer, void *arg)
{
    for (const struct query_route *it = queries; it < queries + COUNT_OF(queries); it++)
        if (*it->path == '/' &&
            router_add(router, (struct route[]){{it->path, GET, it->access, .answer = answer}, {0}},
                       arg) < 0)
            return -1;
    return 0;
}

static const struct query_route *query_at(const char *path)
{
    for (size_t i = 0; i < COUNT_OF(queries); i++)
        if (route_matches(queries[i].path, path))
            return &queries[i];
    return NULL;
}

bool queries_are_quick(const char *path, const char *query)
{
    struct evkeyvalq parameters;
    bool plain = parameters_parse(&parameters, query, "scope, key", NULL) == 0;

    parameters_free(&parameters);
    return plain && query_at(path) && query_at(path)->answer == query_by_id;
}

/* Says so if the store is behind. A job that it lacks may then merely not be stored yet. */
static int note_problem(const struct source *source, int status, json_t **answer, struct error *err)
{
    const char *problem = text_or_empty(source->ledger_problem);

    if (status == 200 && *problem)
        json_object_set_new(*answer, "ledger_problem", json_string(problem));
    return status < 404 || !*problem ? status : error_status(err, 503, "%s", problem);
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
    const struct query_route *route = query_at(path);
    struct source own = *source;
    struct evkeyvalq parameters;
    int status = 400;

    if (!route)
        return error_status(err, 404, "no such query");
    own.path = path;
    if (parameters_parse(&parameters, query, route->parameters, err) == 0)
        status = route->answer(&own, &parameters, answer, err);
    parameters_free(&parameters);
    return note_problem(source, status, answer, err);
}
