/* Totals over a window, by user, account, GPU or node. */
#include <search.h>
#include <stdio.h>

#include "api/queries.h"
#include "util/json.h"
#include "util/text.h"

#define MILLIJOULES_IN_KWH 3.6e9

enum by {
    BY_USER,
    BY_ACCOUNT,
    BY_NODE,
    BY_GPU,
};

static const char *const by_names[] = {"user", "account", "node", "gpu"};

/* Its texts follow it in memory. */
struct group {
    const char *name; /* of the user, the account or the node; empty for unknown */
    const char *uuid, *model;
    int64_t index; /* which tells GPUs apart only where they have no UUID */
    int64_t instance;
    int64_t jobs, stays;
    struct usage held, outside;
    int64_t gpus;
    struct device_time time;
};

struct grouping {
    void *tree;
    ARRAY(struct group *) groups;
};

struct report {
    const struct source *source;
    enum by by;
    struct prices prices;
    struct grouping rows;
    struct grouping gpus; /* by node: those counted, since each of a node's ledgers lists them */
};

static int by_identity(const void *a, const void *b)
{
    const struct group *x = a, *y = b;
    int order = strcmp(x->name, y->name);

    if (order == 0)
        order = strcmp(x->uuid, y->uuid);
    return order || *x->uuid ? order : (x->index > y->index) - (x->index < y->index);
}

static struct group *group_like(struct grouping *grouping, const struct group *like)
{
    struct group **found = tfind(like, &grouping->tree, by_identity), *group;

    if (found)
        return *found;
    if (array_reserve(&grouping->groups, 1) < 0 ||
        !(group = calloc(1, sizeof(*group) + strlen(like->name) + strlen(like->uuid) +
                                strlen(like->model) + 3)))
        return NULL;

    char *next = (char *)(group + 1);
    group->name = next;
    group->uuid = next = stpcpy(next, like->name) + 1;
    group->model = next = stpcpy(next, like->uuid) + 1;
    stpcpy(next, like->model);
    group->index = like->index;
    grouping->groups.at[grouping->groups.count++] = group;
    return tsearch(group, &grouping->tree, by_identity) ? group : NULL;
}

static void grouping_release(struct grouping *grouping)
{
    ARRAY_FOREACH(group, &grouping->groups) {
        tdelete(*group, &grouping->tree, by_identity);
        free(*group);
    }
    array_free(&grouping->groups);
}

static int add_job_total(const struct job_total *total, void *arg)
{
    struct report *report = arg;
    struct group like = {.name =
                             text_or_empty(report->by == BY_USER ? total->user : total->account),
                         .uuid = "",
                         .model = ""};

    /* What is left of a sum whose jobs have all turned out to be another's. */
    if (total->jobs == 0 && total->usage.allocated == 0 && total->usage.covered == 0 &&
        total->usage.unheld_busy == 0)
        return 0;

    struct group *group = group_like(&report->rows, &like);
    if (!group)
        return -1;
    *(total->outsider ? &group->stays : &group->jobs) += total->jobs;
    usage_add(total->outsider ? &group->outside : &group->held, &total->usage, 1);
    return 0;
}

static int add_device_total(const struct device_total *total, void *arg)
{
    struct report *report = arg;
    struct group like = {.name = total->node ? total->node : report->source->node,
                         .uuid = text_or_empty(total->uuid),
                         .model = text_or_empty(total->name),
                         .index = total->index};
    struct group *gpu = group_like(report->by == BY_GPU ? &report->rows : &report->gpus, &like);
    struct group *row = gpu;

    if (gpu && report->by == BY_NODE)
        row =
            group_like(&report->rows, &(struct group){.name = like.name, .uuid = "", .model = ""});
    if (!row)
        return -1;
    row->gpus += gpu->gpus == 0 && !total->divided;
    gpu->gpus |= !total->divided;
    gpu->instance = total->instance;
    gpu->index = total->index;
    device_time_add(&row->time, &total->time, 1);
    return 0;
}

static usec_t waste(const struct group *group)
{
    return usage_idle(&group->held) + usage_idle(&group->outside) + group->time.covered -
           group->time.busy - group->time.video;
}

static int by_waste(const void *a, const void *b)
{
    const struct group *x = *(struct group *const *)a, *y = *(struct group *const *)b;

    return waste(x) != waste(y) ? (waste(x) < waste(y)) - (waste(x) > waste(y)) : by_identity(x, y);
}

static json_t *cost_json(double amount, double price, bool known)
{
    return known && price >= 0 ? json_real(amount * price) : json_null();
}

static void set_costs(struct object *row, const struct prices *prices, usec_t charged, usec_t idle,
                      bool idle_known, int64_t energy, bool energy_known)
{
    object_set(row, "energy_joules", json_joules(energy, energy_known));
    object_set(row, "cost", cost_json((double)charged / (double)HOUR, prices->gpu_hour, true));
    object_set(row, "idle_cost",
               cost_json((double)idle / (double)HOUR, prices->gpu_hour, idle_known));
    object_set(row, "energy_cost",
               cost_json((double)energy / MILLIJOULES_IN_KWH, prices->kwh, energy_known));
}

static json_t *jobs_row(const struct report *report, const struct group *group)
{
    const struct usage *held = &group->held, *outside = &group->outside;
    struct object row = object_new();
    struct usage both = *held;

    usage_add(&both, outside, 1);
    object_set(&row, by_names[report->by], json_text(group->name));
    object_set(&row, "jobs", json_integer(group->jobs));
    object_set(&row, "allocated_seconds", json_seconds(held->allocated, true));
    object_set(&row, "busy_seconds", json_seconds(held->busy, usage_is_known(held)));
    object_set(&row, "idle_seconds", json_seconds(usage_idle(held), usage_is_known(held)));
    object_set(&row, "video_seconds", json_seconds(held->video, held->video > 0));
    object_set(&row, "utilization", json_ratio(held->busy, held->covered));
    object_set(&row, "coverage", json_ratio(held->covered, usage_runnable(held)));
    object_set(&row, "suspended_seconds", json_seconds(held->suspended, true));
    object_set(&row, "unheld_busy_seconds", json_seconds(held->unheld_busy, true));
    object_set(&row, "outsider_stays", json_integer(group->stays));
    object_set(&row, "outsider_seconds", json_seconds(outside->allocated, true));
    object_set(&row, "outsider_busy_seconds", json_seconds(outside->busy, usage_is_known(outside)));
    object_set(&row, "outsider_idle_seconds",
               json_seconds(usage_idle(outside), usage_is_known(outside)));
    set_costs(&row, &report->prices, both.allocated, waste(group), usage_is_known(&both),
              both.energy, both.metered > 0);
    return object_done(&row);
}

static json_t *devices_row(const struct report *report, const struct group *group)
{
    const struct device_time *time = &group->time;
    bool known = time->covered > 0 || time->elapsed == 0;
    struct object row = object_new();

    if (report->by == BY_GPU)
        object_set(&row, "uuid", json_text(group->uuid));
    object_set(&row, "node", json_string(group->name));
    if (report->by == BY_GPU) {
        object_set(&row, "index", json_integer(group->index));
        object_set(&row, "instance", json_count(group->instance, UNKNOWN));
        object_set(&row, "name", json_text(group->model));
    } else {
        object_set(&row, "gpus", json_integer(group->gpus));
    }
    object_set(&row, "elapsed_seconds", json_seconds(time->elapsed, true));
    object_set(&row, "covered_seconds", json_seconds(time->covered, true));
    object_set(&row, "gap_seconds", json_seconds(time->gap, true));
    object_set(&row, "held_seconds", json_seconds(time->held, true));
    object_set(&row, "busy_seconds", json_seconds(time->busy, known));
    object_set(&row, "idle_seconds", json_seconds(waste(group), known));
    object_set(&row, "video_seconds", json_seconds(time->video, time->video > 0));
    object_set(&row, "job_busy_seconds", json_seconds(time->job_busy, known));
    object_set(&row, "outsider_busy_seconds", json_seconds(time->outsider_busy, known));
    object_set(&row, "unattributed_busy_seconds", json_seconds(time->unattributed_busy, known));
    object_set(&row, "utilization", json_ratio(time->busy, time->covered));
    set_costs(&row, &report->prices, time->elapsed, waste(group), known, time->energy,
              time->metered > 0);
    return object_done(&row);
}

static json_t *report_json(struct report *report, struct window window)
{
    struct object object = object_new();
    json_t *rows = json_array();

    if (report->rows.groups.count > 0)
        qsort(report->rows.groups.at, report->rows.groups.count, sizeof(struct group *), by_waste);
    ARRAY_FOREACH(group, &report->rows.groups)
        array_add(&rows, (report->by < BY_NODE ? jobs_row : devices_row)(report, *group));
    object_set(&object, "by", json_string(by_names[report->by]));
    object_set(&object, "since", json_time(window.since ? window.since : FOREVER));
    object_set(&object, "until", json_time(window.until));
    object_set(&object, "gpu_hour_price", cost_json(1, report->prices.gpu_hour, true));
    object_set(&object, "kwh_price", cost_json(1, report->prices.kwh, true));
    object_set(&object, "currency", json_text(report->prices.currency));
    object_set(&object, "rows", rows);
    return object_done(&object);
}

static int read_by(const struct evkeyvalq *parameters, enum by *by, struct error *err)
{
    const char *name = parameters_text(parameters, "by");

    for (*by = 0; name && !text_equal(name, by_names[*by]);)
        if (++*by == COUNT_OF(by_names))
            return error_set(err, "by: '%.64s' is not user, account, node or gpu", name);
    if (*by >= BY_NODE && parameters_text(parameters, "user"))
        return error_set(err, "user: a report by %s is of all users", name);
    return 0;
}

int query_report(const struct source *source, const struct evkeyvalq *parameters, json_t **answer,
                 struct error *err)
{
    struct report report = {.source = source, .prices = source->config->prices};
    struct audience audience = {0};
    struct window window;

    if (parameters_window(parameters, &window, err) < 0 ||
        read_by(parameters, &report.by, err) < 0 ||
        parameters_decimal(parameters, "gpu_hour_price", &report.prices.gpu_hour, err) < 0 ||
        parameters_decimal(parameters, "kwh_price", &report.prices.kwh, err) < 0)
        return 400;

    int status = report.by < BY_NODE
                     ? query_audience(source, parameters_text(parameters, "user"), &audience, err)
                     : 200;
    if (status != 200)
        return status;
    *answer = NULL;
    if (store_fit_window(source->store, &window, err) >= 0 &&
        (report.by < BY_NODE ? store_each_job_total(source->store, window, audience.only,
                                                    add_job_total, &report, err)
                             : store_each_device_total(source->store, window, add_device_total,
                                                       &report, err)) == 0 &&
        !(*answer = report_json(&report, window)))
        error_memory(err);
    grouping_release(&report.rows);
    grouping_release(&report.gpus);
    return *answer ? 200 : 500;
}
