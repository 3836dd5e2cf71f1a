/* The lists of `top`: their columns, and their rows from the server's answers. */
#include "cli/client.h"
#include "cli/status.h"
#include "cli/top/top.h"
#include "util/text.h"

#define MOST_JOB_PAGES 10

#define COLUMN(name, source, shape, ...)                                                           \
    {                                                                                              \
        .title = (name), .field = (source), .form = (shape), __VA_ARGS__                           \
    }

const struct top_layout top_layouts[LIST_VIEWS] = {
    [VIEW_GPUS] = {"GPUs",
                   "No GPU is known.",
                   0,
                   {
                       COLUMN("NODE", "node", CELL_NAME, .cluster = true),
                       COLUMN("GPU", "index", CELL_COUNT, .spare = 0),
                       COLUMN("STATE", "state", CELL_TEXT, .spare = 0),
                       COLUMN("BUSY", "utilization", CELL_PERCENT, .spare = 1),
                       COLUMN("", "utilization", CELL_PERCENT, .spare = 5, .bar = true),
                       COLUMN("MEMORY", "memory_used_bytes", CELL_BYTES, .spare = 3),
                       COLUMN("POWER", "power_watts", CELL_WATTS, .spare = 4),
                       COLUMN("JOB", "job", CELL_TEXT, .spare = 2),
                       COLUMN("USER", "user", CELL_NAME, .spare = 0),
                       COLUMN("IDLE FOR", "idle_seconds", CELL_DURATION, .spare = 1),
                       COLUMN("PID", "pid", CELL_TEXT, .spare = 6),
                       COLUMN("MODEL", "name", CELL_TEXT, .spare = 7),
                   }},
    [VIEW_JOBS] = {"Jobs",
                   "No job or outsider is on a GPU.",
                   4,
                   {
                       COLUMN("JOB", "job", CELL_NAME, .spare = 0),
                       COLUMN("USER", "user", CELL_NAME, .spare = 0),
                       COLUMN("NODE", "nodes", CELL_NAME, .spare = 3, .cluster = true),
                       COLUMN("GPUS", "gpus", CELL_COUNT, .spare = 0),
                       COLUMN("IDLE", "idle_gpus", CELL_COUNT, .spare = 0),
                       COLUMN("IDLE FOR", "idle_seconds", CELL_DURATION, .spare = 1),
                       COLUMN("BUSY", "utilization", CELL_PERCENT, .spare = 1),
                       COLUMN("MEMORY", "memory_bytes", CELL_BYTES, .spare = 6),
                       COLUMN("TIME", "age", CELL_DURATION, .spare = 5),
                       COLUMN("VERDICT", "verdict", CELL_TEXT, .spare = 2),
                       COLUMN("NAME", "name", CELL_TEXT, .spare = 4),
                   }},
    [VIEW_USERS] = {"Users",
                    "Nobody has a GPU or waits for one.",
                    3,
                    {
                        COLUMN("USER", "user", CELL_NAME, .spare = 0),
                        COLUMN("JOBS", "jobs", CELL_COUNT, .spare = 3),
                        COLUMN("GPUS", "gpus", CELL_COUNT, .spare = 0),
                        COLUMN("IDLE GPUS", "idle_gpus", CELL_COUNT, .spare = 0),
                        COLUMN("LONGEST IDLE", "idle_seconds", CELL_DURATION, .spare = 1),
                        COLUMN("JOBS WAITING", "waiting_jobs", CELL_COUNT, .spare = 2),
                        COLUMN("GPUS WANTED", "waiting_gpus", CELL_COUNT, .spare = 1),
                    }},
    [VIEW_NODES] = {"Nodes",
                    "The hub has no nodes.",
                    0,
                    {
                        COLUMN("NODE", "node", CELL_NAME, .spare = 0),
                        COLUMN("STATE", "state", CELL_TEXT, .spare = 0),
                        COLUMN("GPUS", "total", CELL_COUNT, .spare = 0),
                        COLUMN("IN USE", "in_use", CELL_COUNT, .spare = 1),
                        COLUMN("HELD IDLE", "idle_gpus", CELL_COUNT, .spare = 0),
                        COLUMN("FREE", "free", CELL_COUNT, .spare = 1),
                        COLUMN("FAILED", "failed", CELL_COUNT, .spare = 2),
                        COLUMN("STALE", "stale", CELL_COUNT, .spare = 2),
                        COLUMN("PROBLEM", "problem", CELL_TEXT, .spare = 3),
                    }},
    [VIEW_QUEUE] = {"Queue",
                    "Nobody waits for a GPU.",
                    2,
                    {
                        COLUMN("USER", "user", CELL_NAME, .spare = 0),
                        COLUMN("JOBS WAITING", "jobs", CELL_COUNT, .spare = 1),
                        COLUMN("GPUS WANTED", "gpus", CELL_COUNT, .spare = 0),
                        COLUMN("LONGEST WAIT", "age", CELL_DURATION, .spare = 1),
                        COLUMN("JOBS BLOCKED", "blocked_jobs", CELL_COUNT, .spare = 2),
                    }},
};

static json_t *ask(const struct cli *cli, const char *target, struct error *err)
{
    json_t *answer;

    client_ask(&cli->server, target, NULL, 2 * CLIENT_TIMEOUT, &answer, err);
    return answer;
}

/* By the server's clock, which need not be ours. */
static json_t *age(const json_t *summary, const json_t *object, const char *field)
{
    usec_t since = field_time(object, field);

    return since ? json_real(clock_seconds(max64(field_time(summary, "time") - since, 0)))
                 : json_null();
}

static bool is_idle(const json_t *summary, const json_t *tenant)
{
    double idle, least;

    return field_number(tenant, "idle_seconds", &idle) &&
           field_number(summary, "idle_after_seconds", &least) && idle >= least;
}

/* A row has a word for its waste only if all of its parts have one. */
static void fold_waste(json_t *row, const json_t *tenant)
{
    if (!json_is_null(json_object_get(row, "waste")) &&
        (!json_object_get(row, "waste") || !text_equal(field_text(tenant, "wasteful"), "idle")))
        json_object_set(row, "waste", json_object_get(tenant, "wasteful"));
}

static json_t *gpu_rows(const json_t *summary, const json_t *gpus)
{
    json_t *rows = json_array(), *gpu, *tenant;
    size_t i, t;

    json_array_foreach(gpus, i, gpu) {
        bool idle = text_in_list("held outsider", field_text(gpu, "state"));

        json_array_foreach(json_object_get(gpu, "tenants"), t, tenant) {
            idle &= is_idle(summary, tenant);
            if (json_is_true(json_object_get(tenant, "holds")) ||
                !text_equal(field_text(gpu, "state"), "held"))
                fold_waste(gpu, tenant);
        }
        if (idle) {
            json_object_set_new(gpu, "state", json_string("idle"));
            json_object_set_new(gpu, "idle_gpus", json_integer(1));
        } else if (*field_text(gpu, "waste")) {
            json_object_set(gpu, "state", json_object_get(gpu, "waste"));
        }
        status_add_gpu_rows(rows, gpu, true);
    }
    return rows;
}

/* Adds to a sum, or with `least` keeps the least. One unknown part makes the whole unknown. */
static void fold(json_t *job, const char *field, const json_t *part, bool least)
{
    const json_t *whole = json_object_get(job, field);
    double a = json_number_value(whole), b = field_real(part, field);

    if (json_is_null(whole) || !json_is_number(json_object_get(part, field)))
        json_object_set_new(job, field, json_null());
    else
        json_object_set_new(job, field, json_real(!whole ? b : !least ? a + b : a < b ? a : b));
}

static void add_one(json_t *job, const char *field, bool one)
{
    json_object_set_new(job, field, json_integer(field_integer(job, field) + one));
}

static void add_tenant(json_t *job, const json_t *summary, const json_t *gpu, json_t *tenant)
{
    if (!json_object_get(job, "tenant")) {
        json_object_set(job, "tenant", tenant);
        json_object_set(job, "user", json_object_get(tenant, "user"));
        json_object_set(job, "job",
                        json_object_get(tenant, *field_text(tenant, "alias") ? "alias" : "id"));
        json_object_set(job, "first_node", json_object_get(gpu, "node"));
        json_object_set_new(job, "age", age(summary, tenant, "start"));
    }
    add_one(job, "node_count", !text_equal(field_text(job, "last_node"), field_text(gpu, "node")));
    json_object_set(job, "last_node", json_object_get(gpu, "node"));
    add_one(job, "gpus", true);
    add_one(job, "idle_gpus", is_idle(summary, tenant));
    fold(job, "utilization", gpu, false);
    fold(job, "memory_bytes", tenant, false);
    fold(job, "idle_seconds", tenant, true);
    fold_waste(job, tenant);
    if (text_in_list("stale failed", field_text(gpu, "state")))
        json_object_set(job, "state", json_object_get(gpu, "state"));
}

static void finish_job(json_t *job)
{
    struct cell nodes = table_cell(job, "first_node", CELL_NAME);
    double number;

    if (field_integer(job, "node_count") > 1)
        text_append(nodes.text, CELL_SIZE, " +%lld",
                    (long long)field_integer(job, "node_count") - 1);
    json_object_set_new(job, "nodes", json_string(nodes.text));
    if (field_number(job, "utilization", &number))
        json_object_set_new(job, "utilization",
                            json_real(number / (double)field_integer(job, "gpus")));
    if (field_number(job, "idle_seconds", &number) && number < 1)
        json_object_del(job, "idle_seconds");
    if (*field_text(job, "state"))
        json_object_set(job, "verdict", json_object_get(job, "state"));
    else if (text_in_list("low_use stalled", field_text(job, "waste")))
        json_object_set(job, "verdict", json_object_get(job, "waste"));
}

/* Not by its key: on a hub, each node's part of a job has its own. */
static json_t *find_job(json_t *by_name, const json_t *holder, bool make)
{
    char name[3 * JOB_TEXT_SIZE];

    snprintf(name, sizeof(name), "%s\n%s\n%s", field_text(holder, "scheduler"),
             field_text(holder, "scope"), field_text(holder, "id"));
    if (make && !json_object_get(by_name, name))
        json_object_set_new(by_name, name, json_object());
    return json_object_get(by_name, name);
}

/* Only the books have these. The list is still of use without them, so a failure is let pass. */
static void add_names_and_verdicts(const struct cli *cli, json_t *by_name)
{
    json_int_t before = 0;

    for (int pages = 0; pages == 0 || (before && pages < MOST_JOB_PAGES); pages++) {
        char target[128] = "/api/v1/jobs?running=1&outsiders=1";
        json_t *page, *booked;
        size_t i;

        if (before)
            text_append(target, sizeof(target), "&before=%lld", (long long)before);
        page = ask(cli, target, NULL);
        json_array_foreach(json_object_get(page, "jobs"), i, booked) {
            json_t *job = find_job(by_name, booked, false);

            if (*field_text(booked, "name"))
                json_object_set(job, "name", json_object_get(booked, "name"));
            json_object_set(job, "verdict", json_object_get(booked, "verdict"));
        }
        before = field_integer(page, "next_before");
        json_decref(page);
    }
}

static json_t *job_rows(const struct cli *cli, const json_t *summary, const json_t *gpus)
{
    json_t *by_name = json_object(), *rows = json_array(), *gpu, *item;
    const char *key;
    size_t i, t;

    json_array_foreach(gpus, i, gpu)
        json_array_foreach(json_object_get(gpu, "tenants"), t, item)
            if (*field_text(item, "id"))
                add_tenant(find_job(by_name, item, true), summary, gpu, item);
    if (json_object_size(by_name) > 0)
        add_names_and_verdicts(cli, by_name);
    json_object_foreach(by_name, key, item) {
        finish_job(item);
        json_array_append(rows, item);
    }
    json_decref(by_name);
    return rows;
}

static json_t *queue_rows(const struct cli *cli, const json_t *summary, struct error *err)
{
    json_t *queue = ask(cli, "/api/v1/queue", err), *user;
    json_t *users = json_object_get(queue, "users");
    size_t i;

    if (queue && !json_is_array(users))
        error_set(err, "the queue is unknown: %s",
                  *field_text(queue, "problem") ? field_text(queue, "problem")
                                                : "the hub reads no scheduler's queue");
    users = json_is_array(users) ? json_incref(users) : NULL;
    json_array_foreach(users, i, user)
        json_object_set_new(user, "age", age(summary, user, "since"));
    json_decref(queue);
    return users;
}

static json_t *with_field(json_t *rows, const char *name, const char *source)
{
    json_t *row;
    size_t i;

    json_array_foreach(rows, i, row)
        json_object_set(row, name, json_object_get(row, source));
    return rows;
}

json_t *top_view_rows(const struct cli *cli, enum top_view view, const json_t *summary,
                      struct error *err)
{
    if (view == VIEW_USERS)
        return with_field(json_incref(json_object_get(summary, "users")), "idle_seconds",
                          "longest_idle_seconds");
    if (view == VIEW_NODES)
        return with_field(status_node_rows(summary), "idle_gpus", "idle");
    if (view == VIEW_QUEUE)
        return queue_rows(cli, summary, err);

    json_t *status = ask(cli, "/api/v1/status", err), *gpus = json_object_get(status, "gpus");
    json_t *rows = !status             ? NULL
                   : view == VIEW_GPUS ? gpu_rows(summary, gpus)
                                       : job_rows(cli, summary, gpus);
    json_decref(status);
    return rows;
}
