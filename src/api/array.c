/* An array or a chain, summed up. docs/reference/api.md lists the fields. */
#include <math.h>

#include "api/pending.h"
#include "api/queries.h"
#include "core/findings.h"
#include "core/rollup.h"
#include "core/verdict.h"
#include "util/text.h"

#define WORST_TASKS 10

/* What the spread is given of. A value is negative where it is unknown. */
enum measure {
    RUN_TIME,
    WAIT,
    UTILIZATION,
    PEAK_MEMORY,
    MEASURES,
};

static const char *const measure_names[MEASURES] = {"run_seconds", "wait_seconds", "utilization",
                                                    "peak_memory_bytes"};

struct common {
    int64_t runs;
    usec_t cost; /* UNKNOWN if none of them has one */
    struct finding costliest;
    char task[JOB_TEXT_SIZE]; /* that has it */
};

struct bad_task {
    usec_t waste;
    json_t *json;
};

struct summary {
    const struct config *config;
    json_t *ids;
    int64_t runs, running, partial, verdicts[VERDICTS], end_reasons[END_REASONS];
    usec_t start, end;
    struct usage usage;
    double cost;
    bool priced, unpriced; /* some run is */
    ARRAY(double) values[MEASURES];
    struct common findings[FINDING_KINDS];
    struct bad_task worst[WORST_TASKS + 1]; /* the last is always empty between runs */
};

static const char *shown_id(const struct job *job)
{
    return job->label.alias[0] ? job->label.alias : job->label.id;
}

static json_t *task_json(const struct whole *whole, const struct usage *usage)
{
    const struct job *job = whole->job;
    struct object object = object_new();

    object_set(&object, "id", json_string(job->label.id));
    object_set(&object, "alias", json_text(job->label.alias));
    object_set(&object, "key", json_integer(job->key));
    object_set(&object, "name", json_text(job->label.name));
    object_set(&object, "state", json_string(job->end == FOREVER ? "running" : "ended"));
    object_set(&object, "start", json_time(job->start_wall));
    object_set(&object, "end", json_time(job->end_wall));
    object_set(&object, "end_reason",
               json_text(job->end == FOREVER ? NULL : end_reason_name(job->label.end_reason)));
    object_set(&object, "verdict", json_string(verdict_name(whole_verdict(whole))));
    object_set(&object, "advice", json_text(job->advice));
    job_json_set_times(&object, usage, true);
    object_set(&object, "peak_memory_bytes", json_count(job_peak(job), UNKNOWN));
    return object_done(&object);
}

static int rank(struct summary *summary, const struct whole *whole, const struct usage *usage)
{
    struct bad_task *at = &summary->worst[WORST_TASKS];

    for (; at > summary->worst && at[-1].waste < usage->billed_idle; at--)
        *at = at[-1];
    if (at == &summary->worst[WORST_TASKS])
        return 0;
    json_decref(summary->worst[WORST_TASKS].json);
    summary->worst[WORST_TASKS].json = NULL;
    *at = (struct bad_task){usage->billed_idle, task_json(whole, usage)};
    return at->json ? 0 : -1;
}

/* Their costs are in billed time, or sharers would each count a whole GPU. */
static void count_findings(struct summary *summary, const struct job *job,
                           const struct usage *usage)
{
    double billed = (double)usage->billed / (double)max64(usage->allocated, 1);
    struct findings list;
    int64_t seen = 0;

    findings_load(job, &list);
    for (const struct finding *finding = list.at; finding < list.at + list.count; finding++) {
        struct common *common = &summary->findings[finding->kind];

        if (common->runs == 0 || finding->cost > common->costliest.cost) {
            common->costliest = *finding;
            TEXT_COPY(common->task, shown_id(job));
        }
        common->runs += !(seen >> finding->kind & 1);
        seen |= INT64_C(1) << finding->kind;
        if (finding->cost != UNKNOWN)
            common->cost = max64(common->cost, 0) + (usec_t)(billed * (double)finding->cost);
    }
}

static int add_run(const struct stored_job *stored, void *arg)
{
    struct summary *summary = arg;
    const struct whole *whole = &stored->whole;
    const struct job *job = whole->job;
    struct usage usage = job_usage(job);
    bool ended = job->end != FOREVER, known = usage_method(&usage) != METHOD_UNKNOWN;
    double cost = job_json_cost(summary->config, whole);
    const double values[MEASURES] = {
        [RUN_TIME] = ended ? clock_seconds(job->end - job->start) : UNKNOWN,
        [WAIT] = job->label.submit ? clock_seconds(max64(job->start_wall - job->label.submit, 0))
                                   : UNKNOWN,
        [UTILIZATION] = known ? (double)usage.busy / (double)usage.covered : UNKNOWN,
        [PEAK_MEMORY] = (double)job_peak(job),
    };

    summary->runs++;
    summary->running += !ended;
    summary->partial += whole_is_partial(whole);
    summary->verdicts[whole_verdict(whole)]++;
    summary->end_reasons[end_reason_name(job->label.end_reason) ? job->label.end_reason
                                                                : END_UNKNOWN] += ended;
    summary->start = min64(summary->start, job->start_wall);
    summary->end = max64(summary->end, job->end_wall);
    usage_add(&summary->usage, &usage, 1);
    summary->unpriced |= cost < 0 && usage.billed > 0;
    summary->priced |= cost >= 0;
    summary->cost += fmax(cost, 0);
    count_findings(summary, job, &usage);
    for (int i = 0; i < MEASURES; i++)
        if (values[i] >= 0 && array_put(&summary->values[i], values[i]) < 0)
            return -1;
    return json_object_set_new(summary->ids, job->label.id, json_true()) < 0 ||
                   (known && rank(summary, whole, &usage) < 0)
               ? -1
               : 0;
}

static int by_value(const void *left, const void *right)
{
    double a = *(const double *)left, b = *(const double *)right;

    return (a > b) - (a < b);
}

static json_t *spread_json(double *values, size_t count)
{
    static const struct {
        const char *name;
        int percent;
    } marks[] = {{"min", 0}, {"p10", 10}, {"median", 50}, {"p90", 90}, {"max", 100}};

    if (count == 0)
        return json_null();

    struct object object = object_new();
    qsort(values, count, sizeof(*values), by_value);
    object_set(&object, "runs", json_integer((json_int_t)count));
    for (size_t i = 0; i < COUNT_OF(marks); i++) {
        size_t at = (size_t)percentile_place((int64_t)count, marks[i].percent);

        object_set(
            &object, marks[i].name,
            json_real(marks[i].percent == 50 ? (values[at] + values[count / 2]) / 2 : values[at]));
    }
    return object_done(&object);
}

static int by_cost(const void *left, const void *right)
{
    const struct common *a = left, *b = right;

    if (a->cost != b->cost)
        return a->cost > b->cost ? -1 : 1;
    return a->runs != b->runs ? (a->runs > b->runs ? -1 : 1)
                              : (int)a->costliest.kind - (int)b->costliest.kind;
}

static json_t *findings_json(struct common findings[FINDING_KINDS])
{
    json_t *list = json_array();

    qsort(findings, FINDING_KINDS, sizeof(*findings), by_cost);
    for (const struct common *it = findings; it < findings + FINDING_KINDS && it->runs > 0; it++)
        array_add(&list, json_pack("{s:s, s:I, s:o, s:s, s:s}", "kind",
                                   finding_name(it->costliest.kind), "runs", (json_int_t)it->runs,
                                   "gpu_seconds", json_seconds(it->cost, it->cost != UNKNOWN),
                                   "text", it->costliest.text, "task", it->task));
    return list;
}

static void set_counts(struct object *object, const struct summary *summary)
{
    struct object verdicts = object_new(), reasons = object_new();

    for (enum verdict verdict = VERDICTS; verdict-- > 0;)
        if (summary->verdicts[verdict] > 0)
            object_set(&verdicts, verdict_name(verdict), json_integer(summary->verdicts[verdict]));
    for (enum end_reason reason = 0; reason < END_REASONS; reason++)
        if (summary->end_reasons[reason] > 0)
            object_set(&reasons, reason ? end_reason_name(reason) : "unknown",
                       json_integer(summary->end_reasons[reason]));
    object_set(object, "tasks", json_integer((json_int_t)json_object_size(summary->ids)));
    object_set(object, "runs", json_integer(summary->runs));
    object_set(object, "running", json_integer(summary->running));
    object_set(object, "partial", json_integer(summary->partial));
    object_set(object, "verdicts", object_done(&verdicts));
    object_set(object, "end_reasons", object_done(&reasons));
}

static json_t *summary_of(const struct source *source, const struct job_label *label,
                          struct summary *summary)
{
    const struct usage *usage = &summary->usage;
    struct object object = object_new(), spread = object_new();
    json_t *worst = json_array();

    object_set(&object, "id", json_string(label->array));
    object_set(&object, "scheduler", json_string(label->scheduler));
    object_set(&object, "scope", json_text(label->scope));
    object_set(&object, "user", json_text(label->user));
    object_set(&object, "name", json_text(label->name));
    object_set(&object, "account", json_text(label->account));
    object_set(&object, "partition", json_text(label->partition));
    object_set(&object, "start", json_time(summary->start));
    object_set(&object, "end", json_time(summary->end));
    set_counts(&object, summary);
    object_set(&object, "pending", json_count(pending_count(source->pending, label), 0));
    job_json_set_times(&object, usage, usage_is_known(usage));
    object_set(&object, "energy_joules", json_joules(usage->energy, usage->metered > 0));
    object_set(&object, "energy_coverage", json_ratio(usage->metered, usage->allocated));
    object_set(&object, "cost",
               summary->priced && !summary->unpriced ? json_real(summary->cost) : json_null());
    object_set(&object, "currency", json_text(source->config->prices.currency));
    for (int i = 0; i < MEASURES; i++)
        object_set(&spread, measure_names[i],
                   spread_json(summary->values[i].at, summary->values[i].count));
    object_set(&object, "spread", object_done(&spread));
    object_set(&object, "findings", findings_json(summary->findings));
    for (int i = 0; summary->worst[i].json; i++)
        array_add(&worst, json_incref(summary->worst[i].json));
    object_set(&object, "worst", worst);
    return object_done(&object);
}

static json_t *sum_up(const struct source *source, const struct job_label *label, struct error *err)
{
    struct summary summary = {source->config, json_object(), .start = FOREVER};
    json_t *json = NULL;

    for (int i = 0; i < FINDING_KINDS; i++)
        summary.findings[i].cost = UNKNOWN;
    if (store_each_task(source->store, label, &source->config->verdict, add_run, &summary, err) ==
        0)
        json = json_or_error(summary_of(source, label, &summary), err);
    json_decref(summary.ids);
    for (int i = 0; i < MEASURES; i++)
        array_free(&summary.values[i]);
    for (int i = 0; i < WORST_TASKS; i++)
        json_decref(summary.worst[i].json);
    return json;
}

static int keep_label(const struct stored_job *stored, void *label)
{
    *(struct job_label *)label = stored->whole.job->label;
    return 0;
}

/* Ids repeat, so the viewer's own array comes before a later one of someone else. */
static int find(const struct source *source, const struct job_filter *filter,
                struct job_label *label, struct error *err)
{
    const char *own = source->viewer->name;
    int found = *own && !filter->only.name
                    ? store_find_array(source->store, filter->id, filter->scope,
                                       (struct whose){own, own}, label, err)
                    : 0;

    if (!found)
        found =
            store_find_array(source->store, filter->id, filter->scope, filter->only, label, err);
    return found ? found : store_each_job(source->store, filter, keep_label, label, err);
}

int query_array(const struct source *source, const struct evkeyvalq *parameters, json_t **answer,
                struct error *err)
{
    char id[JOB_TEXT_SIZE];
    struct job_filter filter = {
        .id = id, .scope = parameters_text(parameters, "scope"), .limit = 1};
    struct audience audience;
    struct job_label label;
    int status = parameters_path_id(source->path, id, err) < 0
                     ? 400
                     : query_audience(source, parameters_text(parameters, "user"), &audience, err);

    if (status != 200)
        return status;
    filter.only = audience.only;

    int found = find(source, &filter, &label, err);
    if (found <= 0)
        return found < 0 ? 500 : query_explain_absence(source, &filter, "array", answer, err);
    if (!label.array[0])
        return error_status(
            err, 404,
            "job %s is not a task of an array or a chain: `gputally job %s` has its report",
            filter.id, filter.id);
    return (*answer = sum_up(source, &label, err)) ? 200 : 500;
}
