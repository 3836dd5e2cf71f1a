#include "api/job_json.h"

#include <math.h>

#include "api/job_now.h"
#include "core/findings.h"
#include "core/spans.h"
#include "core/verdict.h"
#include "util/config_sections.h"
#include "util/json.h"

/* A 95% bound on the error of a busy time, if its samples were independent. Work with a rhythm of
 * its own can be further out. A ring has six samples a second, and spot readings are four. */
static usec_t sampling_error(const struct usage *usage)
{
    double rate = usage->sampled > usage->shared ? 4 : 6;
    double samples = rate * clock_seconds(min64(usage->busy, usage->sampled));

    return (usec_t)(1.96 * sqrt(samples) / rate * 1000) * MSEC;
}

void job_json_set_times(struct object *object, const struct usage *usage, bool known)
{
    object_set(object, "allocated_seconds", json_seconds(usage->allocated, true));
    object_set(object, "billed_seconds", json_seconds(usage->billed, true));
    object_set(object, "busy_seconds", json_seconds(usage->busy, known));
    object_set(object, "idle_seconds", json_seconds(usage_idle(usage), known));
    object_set(object, "billed_idle_seconds", json_seconds(usage->billed_idle, known));
    object_set(object, "utilization", json_ratio(usage->busy, known ? usage->covered : 0));
    object_set(object, "coverage", json_ratio(usage->covered, usage_runnable(usage)));
}

static void set_usage(struct object *object, const struct usage *usage, bool known, int64_t peak)
{
    job_json_set_times(object, usage, known);
    object_set(object, "peak_memory_bytes", json_count(peak, UNKNOWN));
    object_set(object, "energy_joules", json_joules(usage->energy, usage->metered > 0));
    object_set(object, "energy_coverage", json_ratio(usage->metered, usage->allocated));
    object_set(object, "method", json_string(method_name(usage_method(usage))));
    object_set(object, "shared_seconds", json_seconds(usage->shared, true));
    object_set(object, "sampled_seconds", json_seconds(usage->sampled, true));
    object_set(object, "sampling_error_seconds", json_seconds(sampling_error(usage), known));
    object_set(object, "unheld_busy_seconds", json_seconds(usage->unheld_busy, true));
}

/* What is not its own kernels, on one GPU of a job or on all. */
static void set_other_work(struct object *object, const struct job_gpu *gpus, size_t count)
{
    usec_t video = 0, others = 0, outside = 0;
    bool video_known = false, split = true;

    for (const struct job_gpu *gpu = gpus; count > 0 && gpu < gpus + count; gpu++) {
        video += gpu->usage.video;
        video_known |= gpu->video_known && gpu->usage.covered > 0;
        split &= gpu->usage.shared == 0 || usage_method(&gpu->usage) != METHOD_UNKNOWN;
        others = sum_if_known(others, gpu->others_busy);
        outside = sum_if_known(outside, gpu->outside);
    }
    object_set(object, "video_seconds", json_seconds(video, video_known || video > 0));
    object_set(object, "others_busy_seconds", json_seconds(others, split && others != UNKNOWN));
    object_set(object, "outside_seconds", json_seconds(outside, outside != UNKNOWN));
}

struct axis job_json_axis(const struct job *job)
{
    struct axis axis = {job->start_wall, .step = job->cpu_series.width};

    ARRAY_FOREACH(gpu, &job->gpus) {
        axis.step = max64(axis.step, max64(gpu->utilization.width, gpu->power.width));
        axis.step = max64(axis.step, gpu->memory.width);
        axis.length = max64(axis.length, gpu->usage.allocated);
    }
    if (job->end != FOREVER)
        axis.length = job->end - job->start;
    else if (axis.length == 0)
        axis.length = max64(job->cpu_until - job->start, 0);
    axis.step = max64(axis.step, 250 * MSEC);
    while (axis.length > axis.step * SERIES_BUCKETS)
        axis.step *= 2;
    /* A sliver of a last column would often show as unknown. */
    if (axis.length > axis.step && axis.length % axis.step < axis.step / 4)
        axis.length -= axis.length % axis.step;
    return axis;
}

static json_t *series_json(const struct series *series, struct axis axis, double unit)
{
    json_t *values = json_array();

    for (usec_t from = axis.skipped, end = from + axis.length; from < end; from += axis.step) {
        double mean;

        array_add(&values, series_mean(series, from, min64(from + axis.step, end), &mean)
                               ? json_real((double)(int64_t)(mean + 0.5) / unit)
                               : json_null());
    }
    return values;
}

static json_t *spans_json(const struct evidence *found, const struct job_gpu *gpu)
{
    struct spans spans = spans_of_gpu(found, gpu, spans_end(found->job, gpu));
    json_t *list = json_array();

    for (const struct span *span = spans.at; span < spans.at + spans.count; span++)
        array_add(&list, json_pack("{s:s, s:o, s:o}", "kind", finding_name(span->kind), "start",
                                   json_time(span->from), "end", json_time(span->to)));
    return list;
}

static const char *node_or_own(const struct source *source, const char *node)
{
    return *node ? node : source->node;
}

static json_t *gpu_json(const struct source *source, const struct device *device,
                        const struct evidence *found, const struct job_gpu *gpu,
                        const struct axis *axis)
{
    const struct job *job = found->job;
    usec_t idle = job_gpu_idle_for(job, gpu);
    struct object object = object_new();

    object_set(&object, "uuid", json_text(device->uuid));
    object_set(&object, "node", json_string(node_or_own(source, device->node)));
    object_set(&object, "index", json_count(device->index, UNKNOWN));
    object_set(&object, "instance", json_count(device->instance, UNKNOWN));
    object_set(&object, "name", json_text(device->name));
    object_set(&object, "held", json_boolean(gpu->held));
    set_usage(&object, &gpu->usage, usage_method(&gpu->usage) != METHOD_UNKNOWN, job_gpu_peak(gpu));
    set_other_work(&object, gpu, 1);
    object_set(&object, "memory_total_bytes", json_count(device->memory_total, UNKNOWN));
    object_set(&object, "idle_for_seconds", json_seconds(idle, idle != UNKNOWN));
    object_set(&object, "throttled", json_ratio(gpu->throttled, gpu->throttle_checks));
    object_set(&object, "sm_activity", json_ratio(gpu->sm_busy, gpu->profiled));
    object_set(&object, "tensor_activity", json_ratio(gpu->tensor_busy, gpu->profiled));
    object_set(&object, "activity_seconds", json_seconds(gpu->profiled, true));
    object_set(&object, "brief_processes", json_count(gpu->brief_processes, 0));
    if (axis) {
        object_set(&object, "utilization_timeline", series_json(&gpu->utilization, *axis, 100));
        object_set(&object, "power_watts_timeline", series_json(&gpu->power, *axis, 1));
        object_set(&object, "memory_bytes_timeline",
                   series_json(&gpu->memory, *axis, 1.0 / (1 << 20)));
        object_set(&object, "finding_spans", spans_json(found, gpu));
    }
    return object_done(&object);
}

/* Leaves out a device that the job neither held nor worked on. */
static bool is_listed(const struct job_gpu *gpu)
{
    return gpu->held || gpu->usage.allocated > 0 || gpu->usage.unheld_busy > 0 ||
           gpu->peak_memory > 0;
}

static json_t *gpus_json(const struct source *source, const struct whole *whole,
                         const struct axis *axis)
{
    struct evidence found = {.job = whole->job};
    json_t *gpus = json_array();

    if (axis && whole->devices)
        found = evidence_gather(whole->devices, whole->job);
    for (int held = 1; held >= 0; held--)
        ARRAY_FOREACH(gpu, &whole->job->gpus)
            if (gpu->held == held && is_listed(gpu))
                array_add(&gpus, gpu_json(source, ledger_device(whole->devices, gpu->device),
                                          &found, gpu, axis));
    return gpus;
}

static json_t *event_json(const struct source *source, const struct whole *whole,
                          const struct stored_incident *stored)
{
    const struct incident *incident = &stored->incident;
    const struct device *device = ledger_device(whole->devices, incident->device);
    bool shown = viewer_sees(source->viewer, stored->other_user);
    struct object object = incidents_object(source, incident, device);

    if (incident_names_a_job(incident->kind)) {
        object_set(&object, "job", json_text(shown ? stored->other_id : NULL));
        object_set(&object, "user", json_text(shown ? stored->other_user : NULL));
    }
    return object_done(&object);
}

static json_t *events_json(const struct source *source, const struct stored_job *stored)
{
    json_t *events = json_array();

    ARRAY_FOREACH(incident, &stored->incidents)
        array_add(&events, event_json(source, &stored->whole, incident));
    return events;
}

static void set_label(struct object *object, const struct job_label *label)
{
    object_set(object, "id", json_string(label->id));
    object_set(object, "alias", json_text(label->alias));
    object_set(object, "array", json_text(label->array));
    object_set(object, "scheduler", json_string(label->scheduler));
    object_set(object, "scope", json_text(label->scope));
    object_set(object, "user", json_text(label->user));
    object_set(object, "uid", json_count(label->uid, UNKNOWN));
    object_set(object, "name", json_text(label->name));
    object_set(object, "account", json_text(label->account));
    object_set(object, "partition", json_text(label->partition));
    object_set(object, "qos", json_text(label->qos));
    object_set(object, "slot", json_text(label->slot));
    object_set(object, "nodes", json_count(label->nodes, 0));
    object_set(object, "cpus", json_count(label->cpus, 0));
}

static void set_scheduling(struct object *object, const struct job *job)
{
    const struct job_label *label = &job->label;
    usec_t suspended = job_suspended_for(job);
    bool running = job->end == FOREVER;

    object_set(object, "submit", json_time_or_never(label->submit));
    object_set(object, "wait_seconds",
               json_seconds(max64(job->start_wall - label->submit, 0), label->submit));
    object_set(object, "time_limit_seconds", json_seconds(label->time_limit, label->time_limit));
    object_set(object, "end_reason",
               json_text(running ? NULL : end_reason_name(label->end_reason)));
    object_set(object, "suspended", json_boolean(running && job->suspended_since > 0));
    object_set(object, "suspended_seconds", json_seconds(suspended, suspended != UNKNOWN));
    object_set(object, "host_memory_peak_bytes", json_count(job->host_memory_peak, UNKNOWN));
    object_set(object, "host_memory_allocated_bytes", json_count(label->host_memory, 0));
}

static void set_nodes(struct object *object, const struct source *source, const struct whole *whole)
{
    json_t *names = json_array(), *fresh = source->fresh_nodes;
    bool stale = false;

    ARRAY_FOREACH(node, &whole->nodes) {
        array_add(&names, json_string(node_or_own(source, node->name)));
        stale |= node->running && json_is_object(fresh) && !json_object_get(fresh, node->name);
    }
    object_set(object, "node",
               whole->nodes.count == 1 ? json_incref(json_array_get(names, 0)) : json_null());
    object_set(object, "node_names", names);
    object_set(object, "stale", json_boolean(stale));
}

static json_t *findings_json(const struct job *job)
{
    struct findings list;

    if (!findings_load(job, &list))
        return json_null();

    json_t *findings = json_array();
    for (const struct finding *finding = list.at; finding < list.at + list.count; finding++) {
        struct object object = object_new();

        object_set(&object, "kind", json_string(finding_name(finding->kind)));
        object_set(&object, "text", json_string(finding->text));
        object_set(&object, "gpu_seconds", json_seconds(finding->cost, finding->cost != UNKNOWN));
        array_add(&findings, object_done(&object));
    }
    return findings;
}

double job_json_cost(const struct config *config, const struct whole *whole)
{
    bool priced = config->prices.gpu_hour >= 0;
    double cost = 0;

    ARRAY_FOREACH(gpu, &whole->job->gpus) {
        double price = sections_gpu_price(config, ledger_device(whole->devices, gpu->device)->name);

        if (price < 0 && gpu->usage.billed > 0)
            return CONFIG_NO_PRICE;
        priced |= price >= 0;
        cost += fmax(price, 0) * (double)gpu->usage.billed / (double)HOUR;
    }
    return priced ? cost : CONFIG_NO_PRICE;
}

static void set_bill(struct object *object, const struct config *config, const struct whole *whole)
{
    double cost = job_json_cost(config, whole);
    int64_t held = 0;

    ARRAY_FOREACH(gpu, &whole->job->gpus)
        held += gpu->held;
    object_set(object, "gpu_count", json_integer(held));
    object_set(object, "cost", cost < 0 ? json_null() : json_real(cost));
    object_set(object, "currency", json_text(config->prices.currency));
}

static void set_verdict(struct object *object, const struct whole *whole)
{
    object_set(object, "partial", json_boolean(whole_is_partial(whole)));
    object_set(object, "verdict", json_string(verdict_name(whole_verdict(whole))));
    object_set(object, "part_verdict", json_string(verdict_name(whole->job->verdict)));
    object_set(object, "advice", json_text(whole->job->advice));
    object_set(object, "findings", findings_json(whole->job));
}

json_t *job_json_on(const struct source *source, const struct stored_job *stored,
                    const struct axis *axis)
{
    const struct job *job = stored->whole.job;
    struct usage usage = job_usage(job);
    struct object object = object_new();
    bool stayed_away = job->gpus.count == 0 && job->holds_where_seen && !job->unsure;
    double cores;

    set_label(&object, &job->label);
    object_set(&object, "key", json_integer(job->key));
    set_nodes(&object, source, &stored->whole);
    object_set(&object, "state", json_string(job->end == FOREVER ? "running" : "ended"));
    object_set(&object, "final", json_boolean(job->final));
    object_set(&object, "start", json_time(job->start_wall));
    object_set(&object, "end", json_time(job->end_wall));
    object_set(&object, "elapsed_seconds", json_seconds(whole_length(&stored->whole), true));
    set_scheduling(&object, job);
    object_set(&object, "pid", json_count(job->pid, 0));
    object_set(&object, "leased", json_boolean(job->leased));
    set_verdict(&object, &stored->whole);
    object_set(&object, "cpu_seconds", json_seconds(job->cpu, job->cpu != UNKNOWN));
    object_set(&object, "cpu_cores_used",
               json_ratio(job->cpu, job_mean_cores(job, &cores) ? job->cpu_measured : 0));
    set_usage(&object, &usage, stayed_away || usage_method(&usage) != METHOD_UNKNOWN,
              job_peak(job));
    set_bill(&object, source->config, &stored->whole);
    set_other_work(&object, job->gpus.at, job->gpus.count);
    object_set(&object, "idle_for_seconds",
               json_seconds(job_idle_for(job), job_idle_for(job) != UNKNOWN));
    object_set(&object, "wasteful", json_text(waste_name(job_now_waste(source, &stored->whole))));
    object_set(&object, "gpus", gpus_json(source, &stored->whole, axis));
    object_set(&object, "events", events_json(source, stored));
    if (axis) {
        object_set(&object, "timeline_start", json_time(axis->start));
        object_set(&object, "timeline_end", json_time(axis->start + axis->length));
        object_set(&object, "timeline_step_seconds", json_seconds(axis->step, true));
        object_set(&object, "cpu_cores_timeline", series_json(&job->cpu_series, *axis, 100));
        object_set(&object, "host_memory_bytes_timeline",
                   series_json(&job->host_memory_series, *axis, 1.0 / (1 << 20)));
    }
    return object_done(&object);
}

json_t *job_json(const struct source *source, const struct stored_job *stored, bool timeline)
{
    struct axis axis = job_json_axis(stored->whole.job);

    return job_json_on(source, stored, timeline ? &axis : NULL);
}
