#include "node/leases.h"

#include "api/order.h"
#include "api/parameters.h"
#include "node/books.h"
#include "node/names.h"
#include "util/field.h"
#include "util/json.h"

/* Between the times after which a caller gives up: one who will not wait, and one who will. */
#define GRANT_PATIENCE (22 * SECOND)

static void set_variable(const char *name, const char *value, void *object)
{
    object_set(object, name, value ? json_string(value) : json_null());
}

static bool holds_a_sick_gpu(const struct engine *engine, const struct job *job)
{
    for (const struct gpu *gpu = NULL; (gpu = devices_next(engine, gpu));)
        if (device_open_claim(gpu->device, CLAIM_HOLD, job->key) &&
            devices_health(engine, gpu, NULL) != HEALTH_GOOD)
            return true;
    return false;
}

static json_t *grant_json(const struct engine *engine, const struct job *job)
{
    struct object object = object_new(), environment = object_new();
    json_t *gpus = json_array();
    usec_t idle = FOREVER;

    ARRAY_FOREACH(gpu, &job->gpus) {
        const struct device *device = ledger_device(engine->ledger, gpu->device);

        if (!gpu->held)
            continue;
        array_add(&gpus, json_pack("{s:I, s:o, s:o}", "index", (json_int_t)device->index,
                                   "instance", json_count(device->instance, UNKNOWN), "uuid",
                                   json_text(device->uuid)));
        idle = min64(idle, jobs_idle_time(engine, gpu));
    }
    if (job->suspended_since > 0 || holds_a_sick_gpu(engine, job))
        idle = UNKNOWN;
    object_set(&object, "id", json_string(job->label.id));
    object_set(&object, "scheduler", json_string(job->label.scheduler));
    object_set(&object, "user", json_text(job->label.user));
    object_set(&object, "pid", json_count(job->pid, 0));
    object_set(&object, "start", json_time(job->start_wall));
    object_set(&object, "expires",
               json_time(job->expires ? job->expires + engine->ledger->skew : FOREVER));
    object_set(&object, "idle_seconds", json_seconds(idle, idle != UNKNOWN));
    object_set(&object, "gpus", gpus);
    leases_steer(engine, job, set_variable, &environment);
    object_set(&object, "environment", object_done(&environment));
    return object_done(&object);
}

static json_t *waiting_json(const struct engine *engine)
{
    json_t *waiting = json_array();

    ARRAY_FOREACH(ticket, leases_queue(engine))
        if (ticket->waits)
            array_add(&waiting,
                      json_pack("{s:I, s:o, s:I, s:i, s:i, s:o}", "place",
                                (json_int_t)json_array_size(waiting) + 1, "user",
                                json_text(ticket->label.user), "uid", (json_int_t)ticket->label.uid,
                                "pid", (int)ticket->asker.pid, "gpus", ticket->count, "since",
                                json_time(ticket->since + engine->ledger->skew)));
    return waiting;
}

json_t *leases_json(struct engine *engine, usec_t fresh_since)
{
    struct lease_overview overview;

    if (leases_overview(engine, fresh_since, &overview) < 0)
        return NULL;

    struct object object = object_new();
    json_t *leases = json_array();
    ARRAY_FOREACH(job, &engine->ledger->live)
        if (leases_is_in_force(*job))
            array_add(&leases, grant_json(engine, *job));
    object_set(&object, "node", json_string(engine->config->node.name));
    object_set(&object, "refusal", json_text(leases_refusal(engine)));
    object_set(&object, "gpus", json_integer(overview.gpus));
    object_set(&object, "free", json_integer(overview.free));
    object_set(&object, "scheduler_held", json_integer(overview.scheduler_held));
    object_set(&object, "leases", leases);
    object_set(&object, "waiting", waiting_json(engine));
    return object_done(&object);
}

static json_t *place_json(int64_t place, const char *obstacle)
{
    return json_pack("{s:I, s:s}", "place", (json_int_t)place, "obstacle", obstacle);
}

static void reply_with_overview(struct node *node, struct request *request, usec_t fresh_since)
{
    request_reply(request,
                  privacy_leases(leases_json(node_engine(node), fresh_since), &request->viewer));
}

/* A grant that cannot be put on the disk does not stand, and neither does one that nobody is left
 * to hear of. Whoever is told to wait asks again, and is given the same grant. */
static void on_grant_stored(struct node *node, const struct books_wait *wait, const char *problem)
{
    struct engine *engine = node_engine(node);
    struct job *job = ledger_job(engine->ledger, wait->key);

    if (job && !job->grant_told &&
        ((problem && problem != books_slow) ||
         !proc_alive((struct proc_id){(pid_t)job->asker, job->asker_start})))
        jobs_end(engine, job, job->start);
    if (!job || job->end != FOREVER) {
        request_fail(wait->arg, 503, "no lease can be recorded: %s",
                     problem ? problem : "it ended before it could be saved");
    } else if (problem == books_slow) {
        request_reply(wait->arg, place_json(1, problem));
    } else {
        job->grant_told = true;
        request_reply(wait->arg, grant_json(engine, job));
    }
}

void leases_send_answers(struct node *node)
{
    struct effects *effects = &node->engine->effects;

    for (size_t i = 0; i < effects->answers.count; i++) {
        const struct lease_answer *answer = &effects->answers.at[i];

        if (answer->kind == LEASE_ANSWER_GRANT)
            books_when_durable(node,
                               (struct books_wait){on_grant_stored, answer->request, answer->number,
                                                   .patience = GRANT_PATIENCE});
        else if (answer->kind == LEASE_ANSWER_OVERVIEW)
            reply_with_overview(node, answer->request, answer->number);
        else if (answer->kind == LEASE_ANSWER_PLACE)
            request_reply(answer->request, place_json(answer->number, answer->why.text));
        else
            request_fail(answer->request, (int)answer->number, "%s", answer->why.text);
    }
    effects->answers.count = 0;
}

void leases_route_order(struct request *request, void *node)
{
    struct caller caller = names_caller(node, request);
    struct order order;
    struct error err;
    int status = order_from_json(request->body, &order, &err) < 0
                     ? 400
                     : leases_order(node_engine(node), &caller, &order, &err);

    if (status != 200)
        request_fail(request, status, "%s", err.text);
}

void leases_route_list(struct request *request, void *node)
{
    struct caller caller = {request->uid, request->pid, false, request};
    struct evkeyvalq parameters;
    struct error err;
    bool fresh = false;
    bool valid = parameters_parse(&parameters, request->query, "fresh", &err) == 0 &&
                 parameters_flag(&parameters, "fresh", &fresh, &err) == 0;

    parameters_free(&parameters);
    if (!valid)
        request_fail(request, 400, "%s", err.text);
    else if (!leases_ask(node_engine(node), &caller, fresh))
        reply_with_overview(node, request, 0);
}

static void on_change_stored(struct node *node, const struct books_wait *wait, const char *problem)
{
    const struct job *job = ledger_job(node->engine->ledger, wait->key);

    if (problem)
        request_fail(wait->arg, 503, "%s, so this applies only until the daemon restarts", problem);
    else
        request_reply(wait->arg, job ? grant_json(node_engine(node), job) : json_object());
}

static void change(struct node *node, struct request *request, bool extends)
{
    usec_t more = json_integer_value(json_object_get(request->body, "duration_us"));
    const char *id = field_text(request->body, "id");
    struct caller caller = names_caller(node, request);
    bool sees_all = request->viewer.sees_all;
    struct error err;
    int64_t key;
    int status = extends ? leases_extend(node_engine(node), &caller, id, sees_all, more, &key, &err)
                         : leases_release(node_engine(node), &caller, id, sees_all, &key, &err);

    if (status == 200)
        books_when_durable(node, (struct books_wait){on_change_stored, request, .key = key});
    else
        request_fail(request, status, "%s", err.text);
}

void leases_route_release(struct request *request, void *node)
{
    change(node, request, false);
}

void leases_route_extend(struct request *request, void *node)
{
    change(node, request, true);
}
