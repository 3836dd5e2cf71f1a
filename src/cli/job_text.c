#include "cli/job_text.h"

#include <math.h>

#include "cli/cli.h"
#include "cli/table.h"
#include "core/job.h"
#include "util/text.h"
#include "util/units.h"

#define LABEL            "  %-10s"
#define MOST_APART       4    /* GPUs that each have their own lines in the timeline */
#define ALIKE            0.15 /* the most by which two GPUs' use may differ in a mark */
#define FINDINGS_IN_FULL 3

static const struct table_column gpu_columns[] = {
    {"Node", "node", CELL_NAME},
    {"GPU", "index", CELL_COUNT},
    {"Allocated", "allocated_seconds", CELL_DURATION},
    {"Busy", "busy_seconds", CELL_DURATION},
    {"Idle", "idle_seconds", CELL_DURATION},
    {"Use", "utilization", CELL_PERCENT},
    {"SMs", "sm_activity", CELL_PERCENT | CELL_OPTIONAL},
    {"Tensor", "tensor_activity", CELL_PERCENT | CELL_OPTIONAL},
    {"Peak memory", "peak_memory_bytes", CELL_BYTES},
    {"Capacity", "memory_total_bytes", CELL_BYTES},
    {"Energy", "energy_joules", CELL_ENERGY},
    {0},
};

#define TEXT(object, field)     table_cell(object, field, CELL_TEXT).text
#define DURATION(object, field) table_cell(object, field, CELL_DURATION).text

struct cell job_text_nodes(const json_t *job, size_t most)
{
    const json_t *names = json_object_get(job, "node_names");
    size_t count = json_array_size(names);
    struct cell cell = {""};
    char name[32];

    if (count <= 1)
        return table_cell(job, "node", CELL_TEXT);
    for (size_t i = 0; i < count && i < most; i++)
        text_append(
            cell.text, CELL_SIZE, "%s%s", i ? ", " : "",
            text_printable(name, sizeof(name), json_string_value(json_array_get(names, i))));
    if (count > most)
        text_append(cell.text, CELL_SIZE, " +%zu", count - most);
    return cell;
}

static bool is_spread(const json_t *job)
{
    return json_array_size(json_object_get(job, "node_names")) > 1;
}

/* "0", or on several nodes "n1:0". */
static struct cell gpu_name(const json_t *job, const json_t *gpu)
{
    bool with_node = is_spread(job) && *field_text(gpu, "node");
    struct cell cell = with_node ? table_cell(gpu, "node", CELL_NAME) : (struct cell){""};

    text_append(cell.text, CELL_SIZE, "%s%s", with_node ? ":" : "",
                table_cell(gpu, "index", CELL_COUNT).text);
    return cell;
}

static bool is_from_file(const json_t *job)
{
    return text_equal(field_text(job, "scheduler"), SCHEDULER_FILE);
}

void job_text_round_use(json_t *row, const json_t *job)
{
    double use;

    if (text_equal(field_text(job, "part_verdict"), "low_use") &&
        field_number(row, "utilization", &use) && use > 0.01)
        json_object_set_new(row, "utilization", json_real(floor(100 * use + 1e-9) / 100));
}

static void print_heading(FILE *out, const json_t *job)
{
    bool stay = text_equal(field_text(job, "scheduler"), SCHEDULER_OUTSIDER);

    if (is_from_file(job)) {
        fprintf(out, "GPU report for %s\n", TEXT(job, "id"));
        return;
    }
    fprintf(out, "GPU report for %s %s", stay ? "outsider" : "job",
            TEXT(job, *field_text(job, "alias") ? "alias" : "id"));
    if (*field_text(job, "name"))
        fprintf(out, " \"%s\"", TEXT(job, "name"));
    fprintf(out, " of %s on %s", TEXT(job, "user"), job_text_nodes(job, 3).text);
    if (stay)
        fprintf(out, " (PID %s, in no job)", table_cell(job, "pid", CELL_COUNT).text);
    fputc('\n', out);
    if (field_is(job, "partial") && is_spread(job))
        fprintf(out, LABEL "These are %zu of its %s nodes; the rest have sent nothing of it.\n",
                "Part", json_array_size(json_object_get(job, "node_names")),
                table_cell(job, "nodes", CELL_COUNT).text);
    else if (field_is(job, "partial"))
        fprintf(out, LABEL "This is node %s's part of a job on %s nodes.\n", "Part",
                TEXT(job, "node"), table_cell(job, "nodes", CELL_COUNT).text);
    if (field_is(job, "stale"))
        fprintf(out, LABEL "A node of it is out of reach, so its latest figures are missing.\n",
                "Stale");
}

static void print_scheduling(FILE *out, const json_t *job)
{
    const char *reason = field_text(job, "end_reason");
    char line[4 * CELL_SIZE] = "";

    if (field_real(job, "wait_seconds") >= 1)
        text_append(line, sizeof(line), "; waited %s to start", DURATION(job, "wait_seconds"));
    if (field_real(job, "time_limit_seconds") > 0)
        text_append(line, sizeof(line), "; time limit %s", DURATION(job, "time_limit_seconds"));
    if (field_is(job, "suspended"))
        text_append(line, sizeof(line), "; suspended now");
    else if (field_real(job, "suspended_seconds") > 0)
        text_append(line, sizeof(line), "; suspended for %s", DURATION(job, "suspended_seconds"));
    if (*reason)
        text_append(line, sizeof(line), "; ended: %s",
                    text_equal(reason, "policy") ? "stopped by policy" : TEXT(job, "end_reason"));
    if (*line)
        fprintf(out, LABEL "%s\n", "Job", line + 2);
    if (text_equal(reason, "policy"))
        fprintf(out,
                LABEL "After a warning, it still did too little work on its GPUs, and another "
                      "user\n" LABEL "was waiting for a GPU. `gputally policy log %s` has the "
                      "details.\n",
                "Stopped", "", TEXT(job, "id"));
}

static void print_facts(FILE *out, const json_t *job)
{
    static const char *const labels[] = {"account", "partition", "qos", "slot"};
    usec_t start = field_time(job, "start"), end = field_time(job, "end");
    int said = 0;

    if (end)
        fprintf(out, LABEL "%s, from %s to %s%s\n", "Ran for", duration_format(end - start).text,
                time_format_local(start).text, time_format_local(end).text,
                field_is(job, "final") ? "" : "; its last seconds are not booked yet");
    else
        fprintf(out, LABEL "since %s; the figures are so far\n", "Running",
                time_format_local(start).text);
    print_scheduling(out, job);
    for (size_t i = 0; i < COUNT_OF(labels); i++) {
        if (!*field_text(job, labels[i]))
            continue;
        if (said++)
            fputs(", ", out);
        else
            fprintf(out, LABEL, "Under");
        fprintf(out, "%s %s", i == 2 ? "QOS" : labels[i], TEXT(job, labels[i]));
    }
    if (said)
        fputc('\n', out);
}

static void print_models(FILE *out, const json_t *gpus)
{
    for (size_t i = 0; i < json_array_size(gpus); i++) {
        const json_t *gpu = json_array_get(gpus, i);
        bool repeated = false;

        for (size_t before = 0; before < i; before++)
            repeated |= text_equal(field_text(gpu, "name"),
                                   field_text(json_array_get(gpus, before), "name"));
        if (*field_text(gpu, "name") && !repeated)
            fprintf(out, LABEL "%s\n", "Model", TEXT(gpu, "name"));
    }
}

static void print_cpu(FILE *out, const json_t *job)
{
    double cores, allocated = 0;

    if (!field_number(job, "cpu_cores_used", &cores))
        return;
    fprintf(out, LABEL "%.1f", "CPU", cores);
    if (field_number(job, "cpus", &allocated))
        fprintf(out, " of %.0f", allocated);
    fprintf(out, " core%s in use on average; %s of CPU time\n", allocated == 1 ? "" : "s",
            DURATION(job, "cpu_seconds"));
}

static void print_host_memory(FILE *out, const json_t *job)
{
    if (field_real(job, "host_memory_peak_bytes") == 0)
        return;
    fprintf(out, LABEL "%s", "Host RAM",
            table_cell(job, "host_memory_peak_bytes", CELL_BYTES).text);
    if (field_real(job, "host_memory_allocated_bytes") > 0)
        fprintf(out, " of %s", table_cell(job, "host_memory_allocated_bytes", CELL_BYTES).text);
    fprintf(out, " at its peak%s, without page cache\n", is_spread(job) ? " on one node" : "");
}

static void print_gpus(FILE *out, const json_t *job, const json_t *held)
{
    json_t *rows = json_deep_copy(held), *total = json_copy((json_t *)job);

    json_object_del(total, "peak_memory_bytes");
    json_object_del(total, "node");
    json_object_set_new(total, "index", json_string("all"));
    if (json_array_size(held) > 1)
        json_array_append(rows, total);
    for (size_t i = 0; i < json_array_size(rows); i++)
        job_text_round_use(json_array_get(rows, i), job);
    fputc('\n', out);
    table_print(out, "  ", is_spread(job) ? gpu_columns : gpu_columns + 1, rows);
    json_decref(total);
    json_decref(rows);
}

static char mark(const json_t *value, double full)
{
    double share = json_number_value(value) / full;

    if (!json_is_number(value))
        return '?';
    if (share <= 0.02)
        return '.';
    return share >= 0.95 ? '#' : (char)('0' + max64((int64_t)(share * 10 + 0.5), 1));
}

static void print_line(FILE *out, int width, const char *what, const char *name,
                       const json_t *values, double full)
{
    fprintf(out, "  %s %-*s |", what, width, name);
    for (size_t i = 0; i < json_array_size(values); i++)
        fputc(mark(json_array_get(values, i), full), out);
    fputs("|\n", out);
}

/* Each GPU's memory as a share of its capacity, or for many GPUs the fullest at each time. */
static bool print_memory(FILE *out, int width, const json_t *job, const json_t *held)
{
    bool each = json_array_size(held) <= MOST_APART, any = false;
    json_t *fullest = json_array(), *gpu, *bytes;
    size_t i, step;

    json_array_foreach(held, i, gpu) {
        const json_t *line = json_object_get(gpu, "memory_bytes_timeline");
        double capacity = field_real(gpu, "memory_total_bytes");

        if (capacity <= 0 || json_array_size(line) == 0)
            continue;
        any = true;
        if (each)
            print_line(out, width, "Mem", gpu_name(job, gpu).text, line, capacity);
        json_array_foreach(line, step, bytes) {
            double share = json_number_value(bytes) / capacity;

            if (step == json_array_size(fullest))
                json_array_append_new(fullest, json_null());
            if (json_is_number(bytes) && share >= json_number_value(json_array_get(fullest, step)))
                json_array_set_new(fullest, step, json_real(share));
        }
    }
    if (any && !each)
        print_line(out, width, "Mem", "max", fullest, 1);
    json_decref(fullest);
    return any;
}

static bool are_alike(const json_t *gpu, const json_t *other)
{
    const json_t *line = json_object_get(gpu, "utilization_timeline"), *use;
    size_t step;

    json_array_foreach(line, step, use) {
        const json_t *theirs = json_array_get(json_object_get(other, "utilization_timeline"), step);

        if (json_is_number(use) != json_is_number(theirs) ||
            (mark(use, 1) == '.') != (mark(theirs, 1) == '.') ||
            fabs(json_number_value(use) - json_number_value(theirs)) > ALIKE)
            return false;
    }
    return text_equal(field_text(gpu, "node"), field_text(other, "node"));
}

/* Names the line of the GPU at `*next`, and moves on. Of many GPUs, those in a row that did the
 * same share the first one's line, as "0-5". */
static struct cell next_line_name(const json_t *job, const json_t *held, size_t *next)
{
    const json_t *first = json_array_get(held, *next), *last = first;
    struct cell name = gpu_name(job, first);

    while (++*next < json_array_size(held) && json_array_size(held) > MOST_APART) {
        const json_t *gpu = json_array_get(held, *next);

        if (field_real(gpu, "index") != field_real(last, "index") + 1 || !are_alike(first, gpu))
            break;
        last = gpu;
    }
    if (last != first)
        text_append(name.text, CELL_SIZE, "-%s", table_cell(last, "index", CELL_COUNT).text);
    return name;
}

/* As a share of its allocation, or else of its peak. */
static void print_host_line(FILE *out, int width, const json_t *job)
{
    const json_t *line = json_object_get(job, "host_memory_bytes_timeline");
    double full = field_real(job, "host_memory_allocated_bytes");
    bool any = false;

    full = full > 0 ? full : field_real(job, "host_memory_peak_bytes");
    for (size_t i = 0; i < json_array_size(line); i++)
        any |= json_is_number(json_array_get(line, i));
    if (any && full > 0)
        print_line(out, width, "RAM", "", line, full);
}

static void print_zoom(FILE *out, const json_t *job)
{
    fprintf(out, "  Zoomed to the time from %s to %s:\n",
            table_cell(job, "timeline_start", CELL_TIME).text,
            table_cell(job, "timeline_end", CELL_TIME).text);
}

static void print_timeline(FILE *out, const json_t *job, const json_t *held)
{
    const json_t *cpu = json_object_get(job, "cpu_cores_timeline");
    double cores = field_real(job, "cpus"), most = 1, unused;
    bool with_cpu = field_number(job, "cpu_cores_used", &unused);
    int width = json_array_size(held) > MOST_APART ? 3 : 2;

    if (json_array_size(cpu) == 0)
        return;
    fputc('\n', out);
    if (field_is(job, JOB_TEXT_ZOOMED))
        print_zoom(out, job);
    for (size_t i = 0; i < json_array_size(held);)
        width = (int)max64(width, (int64_t)strlen(next_line_name(job, held, &i).text));
    for (size_t i = 0; i < json_array_size(held);) {
        const json_t *gpu = json_array_get(held, i);

        print_line(out, width, "GPU", next_line_name(job, held, &i).text,
                   json_object_get(gpu, "utilization_timeline"), 1);
    }

    bool with_memory = print_memory(out, width, job, held);
    for (size_t i = 0; i < json_array_size(cpu); i++)
        while (json_number_value(json_array_get(cpu, i)) > most + 0.1)
            most++;
    cores = cores > 0 ? cores : most;
    if (with_cpu)
        print_line(out, width, "CPU", "", cpu, cores);
    print_host_line(out, width, job);
    fprintf(out, "  A mark is %s: . idle, 1-9 tenths%s, # full",
            DURATION(job, "timeline_step_seconds"), with_memory ? "" : " busy");
    if (with_cpu)
        fprintf(out, " (CPU: %.0f core%s)", cores, cores > 1 ? "s" : "");
    fputs(", ? unknown\n\n", out);
}

static void print_method(FILE *out, const json_t *job)
{
    const char *method = field_text(job, "method");
    double metered;

    fprintf(out, LABEL "%s of the allocated time; %s", "Measured",
            field_real(job, "coverage") > 0 ? table_cell(job, "coverage", CELL_PERCENT).text
                                            : "none",
            is_from_file(job) ? "by the file's rows" : TEXT(job, "method"));
    if (is_from_file(job))
        fputs(", all taken to be one job's\n", out);
    else if (text_equal(method, "exclusive"))
        fputs(" (nobody else was there)\n", out);
    else if (text_equal(method, "sampled") && field_real(job, "shared_seconds") == 0)
        fprintf(out, " (by spot readings; busy time +/- %s)\n",
                DURATION(job, "sampling_error_seconds"));
    else if (text_equal(method, "sampled"))
        fprintf(out, " (shared for %s; busy time +/- %s)\n", DURATION(job, "shared_seconds"),
                DURATION(job, "sampling_error_seconds"));
    else
        fputs(" (allocation and memory only)\n", out);
    if (field_number(job, "energy_coverage", &metered) && metered > 0 && metered < 0.95)
        fprintf(out, LABEL "is for the %s of the time that was metered\n", "Energy",
                table_cell(job, "energy_coverage", CELL_PERCENT).text);
}

void job_text_print_bill(FILE *out, const json_t *job)
{
    struct cell billed = table_cell(job, "billed_seconds", CELL_GPU_TIME);
    double cost;

    if (field_number(job, "cost", &cost))
        fprintf(out, LABEL "%s%s%s, for %s of a whole GPU\n", "Cost",
                table_cell(job, "cost", CELL_MONEY).text, *field_text(job, "currency") ? " " : "",
                *field_text(job, "currency") ? TEXT(job, "currency") : "", billed.text);
    else if (field_real(job, "billed_seconds") < 0.99 * field_real(job, "allocated_seconds"))
        fprintf(out, LABEL "%s of a whole GPU\n", "Billed", billed.text);
}

static void print_notes(FILE *out, const json_t *job)
{
    const json_t *gpus = json_object_get(job, "gpus"), *events = json_object_get(job, "events");

    if (field_real(job, "video_seconds") >= 1)
        fprintf(out, LABEL "%s on the video engines: that is work, but not part of Busy or Use\n",
                "Video", DURATION(job, "video_seconds"));
    for (size_t i = 0; i < json_array_size(gpus); i++) {
        const json_t *gpu = json_array_get(gpus, i);

        if (!field_is(gpu, "held") && field_real(gpu, "allocated_seconds") == 0)
            fprintf(out, LABEL "It was also on GPU %s, which it does not hold: %s busy, %s of %s\n",
                    "Unheld", gpu_name(job, gpu).text, DURATION(gpu, "unheld_busy_seconds"),
                    table_cell(gpu, "peak_memory_bytes", CELL_BYTES).text,
                    table_cell(gpu, "memory_total_bytes", CELL_BYTES).text);
        if (field_real(gpu, "brief_processes") > 0)
            fprintf(out, LABEL "Processes that came and went on GPU %s between two looks: %.0f\n",
                    "Brief", gpu_name(job, gpu).text, field_real(gpu, "brief_processes"));
    }
    for (size_t i = 0; i < json_array_size(events); i++) {
        const json_t *event = json_array_get(events, i);
        const char *kind = field_text(event, "kind");
        struct cell index = gpu_name(job, event);

        fprintf(out, LABEL "At about %s, ", "Event", table_cell(event, "time", CELL_TIME).text);
        if (!text_in_list("intruder intrusion", kind))
            fprintf(out, "GPU %s %s\n", index.text, TEXT(event, "text"));
        else if (!*field_text(event, "user"))
            fprintf(out,
                    text_equal(kind, "intruder")
                        ? "another user came on to its GPU %s\n"
                        : "it came on to GPU %s, which another user held\n",
                    index.text);
        else if (text_equal(kind, "intruder"))
            fprintf(out, "%s (%s) came on to its GPU %s\n", TEXT(event, "user"), TEXT(event, "job"),
                    index.text);
        else
            fprintf(out, "it came on to GPU %s, which %s held (%s)\n", index.text,
                    TEXT(event, "user"), TEXT(event, "job"));
    }
}

/* The costliest in full, and the rest by name, so that the report fits a screen. */
static void print_advice(FILE *out, const json_t *job)
{
    const json_t *findings = json_object_get(job, "findings");
    size_t count = json_array_size(findings);
    char text[JOB_ADVICE_SIZE];
    double cost;

    if (count == 0)
        fprintf(out, LABEL "%s\n", "Advice",
                text_printable(text, sizeof(text), field_text(job, "advice")));
    for (size_t i = 0; i < count && i < FINDINGS_IN_FULL; i++) {
        const json_t *finding = json_array_get(findings, i);

        fprintf(out, LABEL "%zu. %s", i ? "" : "Advice", i + 1, TEXT(finding, "kind"));
        if (field_number(finding, "gpu_seconds", &cost))
            fprintf(out, ", %s of GPU time", DURATION(finding, "gpu_seconds"));
        fprintf(out, ": %s\n", text_printable(text, sizeof(text), field_text(finding, "text")));
    }
    if (count <= FINDINGS_IN_FULL)
        return;
    fprintf(out, LABEL "Also", "");
    for (size_t i = FINDINGS_IN_FULL; i < count; i++)
        fprintf(out, " %s%s", TEXT(json_array_get(findings, i), "kind"), i + 1 < count ? "," : "");
    fputs("; --json has their text.\n", out);
}

static void print_verdict(FILE *out, const json_t *job)
{
    if (field_is(job, "partial")) {
        fprintf(out, LABEL "none for the whole job, since only a part of it is known here\n",
                "Verdict");
        fprintf(out, LABEL "%s\n", "This part", TEXT(job, "part_verdict"));
    } else {
        fprintf(out, LABEL "%s\n", "Verdict", TEXT(job, "verdict"));
    }
    print_advice(out, job);
}

void job_text_print(FILE *out, const json_t *job)
{
    const json_t *gpus = json_object_get(job, "gpus");
    json_t *held = json_array();

    for (size_t i = 0; i < json_array_size(gpus); i++) {
        json_t *gpu = json_array_get(gpus, i);

        if (field_is(gpu, "held") || field_real(gpu, "allocated_seconds") > 0)
            json_array_append(held, gpu);
    }
    print_heading(out, job);
    print_facts(out, job);
    print_models(out, gpus);
    print_cpu(out, job);
    print_host_memory(out, job);
    if (json_array_size(held) > 0) {
        print_gpus(out, job, held);
        print_timeline(out, job, held);
        print_method(out, job);
        if (!is_from_file(job))
            job_text_print_bill(out, job);
    } else {
        fprintf(out, LABEL "none\n", "GPUs");
    }
    print_notes(out, job);
    print_verdict(out, job);
    json_decref(held);
}
