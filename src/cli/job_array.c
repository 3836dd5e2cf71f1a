#include "cli/job_array.h"

#include "cli/client.h"
#include "cli/job_pending.h"
#include "cli/job_text.h"
#include "core/job.h"

#define LABEL          "  %-10s"
#define FINDINGS_SHOWN 5
#define RUNS_SHOWN     5

#define TEXT(object, field)     table_cell(object, field, CELL_TEXT).text
#define GPU_TIME(object, field) table_cell(object, field, CELL_GPU_TIME).text
#define COUNT(object, field)    ((long long)field_integer(object, field))

static const struct table_column spread_columns[] = {
    {"Spread", "title", CELL_TEXT},
    {"Least", "min", CELL_COUNT},
    {"10%", "p10", CELL_COUNT},
    {"Median", "median", CELL_COUNT},
    {"90%", "p90", CELL_COUNT},
    {"Most", "max", CELL_COUNT},
    {0},
};

static const struct table_column worst_columns[] = {
    {"Worst tasks", "shown_id", CELL_NAME},
    {"Billed", "billed_seconds", CELL_GPU_TIME},
    {"Billed idle", "billed_idle_seconds", CELL_GPU_TIME},
    {"Use", "utilization", CELL_PERCENT},
    {"Peak memory", "peak_memory_bytes", CELL_BYTES},
    {"Verdict", "verdict", CELL_TEXT},
    {"Ended", "end_reason", CELL_TEXT | CELL_OPTIONAL},
    {0},
};

static void print_counts(const char *label, const json_t *counts)
{
    const char *name, *before = "";
    char printable[32];
    json_t *count;

    if (json_object_size(counts) == 0)
        return;
    printf(LABEL, label);
    json_object_foreach((json_t *)counts, name, count) {
        printf("%s%lld %s", before, (long long)json_integer_value(count),
               text_printable(printable, sizeof(printable), name));
        before = ", ";
    }
    putchar('\n');
}

static void print_tasks(const json_t *array)
{
    const json_t *reasons = json_object_get(array, "end_reasons");

    printf("GPU report for array %s", TEXT(array, "id"));
    if (*field_text(array, "name"))
        printf(" \"%s\"", TEXT(array, "name"));
    printf(" of %s\n" LABEL "%lld on record", TEXT(array, "user"), "Tasks", COUNT(array, "tasks"));
    if (COUNT(array, "runs") > COUNT(array, "tasks"))
        printf(", in %lld runs", COUNT(array, "runs"));
    if (COUNT(array, "running") > 0)
        printf("; %lld still running", COUNT(array, "running"));
    if (COUNT(array, "pending") > 0)
        printf("; %lld more pending", COUNT(array, "pending"));
    if (COUNT(array, "partial") > 0)
        printf("; %lld without the figures of some nodes", COUNT(array, "partial"));
    printf("\n" LABEL "%s to %s\n", "Time", table_cell(array, "start", CELL_TIME).text,
           *field_text(array, "end") ? table_cell(array, "end", CELL_TIME).text : "now");
    print_counts("Verdicts", json_object_get(array, "verdicts"));
    if (json_object_size(reasons) > !!json_object_get(reasons, "unknown"))
        print_counts("Ended", reasons);
}

static void print_totals(const json_t *array)
{
    double number;

    printf(LABEL "%s allocated", "GPU time", GPU_TIME(array, "allocated_seconds"));
    if (field_number(array, "utilization", &number))
        printf(", %s busy (%s), %s idle", GPU_TIME(array, "busy_seconds"),
               table_cell(array, "utilization", CELL_PERCENT).text,
               GPU_TIME(array, "idle_seconds"));
    if (field_number(array, "coverage", &number) && number < 0.995)
        printf("; %s of it was measured", table_cell(array, "coverage", CELL_PERCENT).text);
    putchar('\n');
    job_text_print_bill(stdout, array);
    if (!field_number(array, "energy_joules", &number))
        return;
    printf(LABEL "%s", "Energy", table_cell(array, "energy_joules", CELL_ENERGY).text);
    if (field_real(array, "energy_coverage") < 0.95)
        printf(", in the %s of the time that was metered",
               table_cell(array, "energy_coverage", CELL_PERCENT).text);
    putchar('\n');
}

static void print_spread(const json_t *spread)
{
    static const struct table_column measures[] = {
        {"Run time", "run_seconds", CELL_DURATION},
        {"Wait", "wait_seconds", CELL_DURATION},
        {"Use", "utilization", CELL_PERCENT},
        {"Peak memory", "peak_memory_bytes", CELL_BYTES},
    };
    json_t *rows = json_array();

    for (const struct table_column *it = measures; it < measures + COUNT_OF(measures); it++) {
        const json_t *values = json_object_get(spread, it->field);

        if (!json_is_object(values))
            continue;

        json_t *row = json_pack("{s:s}", "title", it->title);
        for (const struct table_column *column = spread_columns + 1; column->title; column++)
            json_object_set_new(row, column->field,
                                json_string(table_cell(values, column->field, it->form).text));
        json_array_append_new(rows, row);
    }
    if (json_array_size(rows) > 0) {
        putchar('\n');
        table_print(stdout, "  ", spread_columns, rows);
    }
    json_decref(rows);
}

static void print_findings(const json_t *array)
{
    const json_t *findings = json_object_get(array, "findings");
    char text[JOB_ADVICE_SIZE];

    for (size_t i = 0; i < json_array_size(findings) && i < FINDINGS_SHOWN; i++) {
        const json_t *finding = json_array_get(findings, i);

        printf("%s" LABEL "%s, in %lld of %s", i ? "" : "\n", i ? "" : "Findings",
               TEXT(finding, "kind"), COUNT(finding, "runs"),
               table_count(COUNT(array, "runs"),
                           COUNT(array, "runs") > COUNT(array, "tasks") ? "run" : "task")
                   .text);
        if (field_real(finding, "gpu_seconds") > 0)
            printf(", cost %s of GPU time", GPU_TIME(finding, "gpu_seconds"));
        printf("\n" LABEL "  %s: %s\n", "", TEXT(finding, "task"),
               text_printable(text, sizeof(text), field_text(finding, "text")));
    }
}

static void print_worst(const json_t *array)
{
    const json_t *worst = json_object_get(array, "worst");
    json_t *task;
    size_t i;

    json_array_foreach(worst, i, task)
        json_object_set(task, "shown_id",
                        json_object_get(task, *field_text(task, "alias") ? "alias" : "id"));
    if (json_array_size(worst) > 0) {
        putchar('\n');
        table_print(stdout, "  ", worst_columns, worst);
    }
    printf("\n`gputally jobs --array %s` lists every task.\n", TEXT(array, "id"));
}

void job_array_print(const json_t *array)
{
    print_tasks(array);
    print_totals(array);
    print_spread(json_object_get(array, "spread"));
    print_findings(array);
    print_worst(array);
}

int job_array_show(const struct cli *cli, const char *id, const char *cluster, bool as_json)
{
    char target[TARGET_SIZE] = "/api/v1/arrays/";

    if (!*id || strlen(id) >= JOB_TEXT_SIZE)
        return cli_usage(cli, "--array takes an id of 1 to %d bytes", JOB_TEXT_SIZE - 1);
    client_add_text(target, sizeof(target), id);
    if (cli_add_filter(cli, target, "--cluster", "scope", cluster))
        return EXIT_USAGE;

    json_t *array = as_json ? cli_get(cli, target, QUERY_TIMEOUT)
                            : job_pending_get(cli, target, QUERY_TIMEOUT, id, cluster);
    if (!array)
        return EXIT_FAILED;
    cli_warn_if_behind(array);
    if (as_json)
        cli_print_json(array);
    else
        job_array_print(array);
    json_decref(array);
    return EXIT_OK;
}

static void mention_runs(const struct cli *cli, const char *id, const json_t *job)
{
    char target[TARGET_SIZE];
    json_t *answer, *other;
    size_t i, count = 0;

    snprintf(target, sizeof(target), "/api/v1/jobs?outsiders=1&limit=%d", RUNS_SHOWN + 1);
    client_add_parameter(target, sizeof(target), "id", id);
    client_ask(&cli->server, target, NULL, CLIENT_TIMEOUT, &answer, NULL);
    printf(LABEL "This id has %s on record. `gputally job ID --key N` shows one:\n", "Runs",
           table_count(COUNT(job, "other_runs"), "other run").text);
    json_array_foreach(json_object_get(answer, "jobs"), i, other)
        if (COUNT(other, "key") != COUNT(job, "key") && count++ < RUNS_SHOWN)
            printf(LABEL "key %lld, of %s, started %s\n", "", COUNT(other, "key"),
                   TEXT(other, "user"), table_cell(other, "start", CELL_TIME).text);
    json_decref(answer);
}

void job_array_mention_others(const struct cli *cli, const char *id, const json_t *job)
{
    fflush(stdout);
    /* Whoever named one task has got what was asked for, so that report is left as it is. */
    if (COUNT(job, "array_tasks") > 1)
        fprintf(text_equal(id, field_text(job, "array")) ? stdout : stderr,
                LABEL
                "This is one of %lld tasks of array %s. `gputally job --array %s` sums them up.\n",
                "Array", COUNT(job, "array_tasks"), TEXT(job, "array"), TEXT(job, "array"));
    if (COUNT(job, "other_runs") > 0)
        mention_runs(cli, id, job);
}
