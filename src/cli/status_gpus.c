/* A line for each GPU, and one more for each further tenant. */
#include "cli/cli.h"
#include "cli/status.h"
#include "core/job.h"
#include "util/text.h"

static const struct table_column columns[] = {
    {"NODE", "node", CELL_NAME},
    {"GPU", "index", CELL_COUNT},
    {"STATE", "state", CELL_TEXT},
    {"BUSY", "utilization", CELL_PERCENT},
    {"MEMORY", "memory_used_bytes", CELL_BYTES},
    {"POWER", "power_watts", CELL_WATTS},
    {"JOB", "job", CELL_NAME},
    {"USER", "user", CELL_NAME},
    {"PID", "pid", CELL_TEXT},
    {"IDLE FOR", "idle_seconds", CELL_DURATION},
    {"WASTEFUL", "wasteful", CELL_TEXT | CELL_OPTIONAL},
    {0},
};

static void describe_tenant(json_t *row, const json_t *tenant)
{
    const json_t *pids = json_object_get(tenant, "pids");
    const char *id = field_text(tenant, *field_text(tenant, "alias") ? "alias" : "id");
    bool unheld = *id && !field_is(tenant, "holds") &&
                  !text_equal(field_text(tenant, "scheduler"), SCHEDULER_OUTSIDER);
    char job[JOB_TEXT_SIZE + 16] = "", pid[40] = "";
    double idle;

    text_append(job, sizeof(job), "%s%s", id,
                field_is(tenant, "intrudes")    ? " (intruder)"
                : field_is(tenant, "suspended") ? " (suspended)"
                : unheld                        ? " (unheld)"
                                                : "");
    if (json_array_size(pids) > 0)
        text_append(pid, sizeof(pid), "%lld",
                    (long long)json_integer_value(json_array_get(pids, 0)));
    if (json_array_size(pids) > 1)
        text_append(pid, sizeof(pid), " +%zu", json_array_size(pids) - 1);
    json_object_set_new(row, "job", json_string(job));
    json_object_set_new(row, "pid", json_string(pid));
    json_object_set(row, "user", json_object_get(tenant, "user"));
    json_object_set(row, "wasteful", json_object_get(tenant, "wasteful"));
    json_object_set(row, "tenant", (json_t *)tenant);
    if (!field_number(tenant, "idle_seconds", &idle) || idle >= 1)
        json_object_set(row, "idle_seconds", json_object_get(tenant, "idle_seconds"));
}

void status_add_gpu_rows(json_t *rows, const json_t *gpu, bool whole)
{
    const json_t *tenants = json_object_get(gpu, "tenants");

    for (size_t i = 0; i == 0 || i < json_array_size(tenants); i++) {
        json_t *row = i == 0 || whole ? json_copy((json_t *)gpu) : json_object();

        /* These say more than "failed" or "stale", which is all that their state can. */
        if (text_in_list("failed stale", field_text(row, "state")) &&
            text_in_list("withdrawn unhealthy detached", field_text(row, "health")))
            json_object_set(row, "state", json_object_get(gpu, "health"));
        if (i < json_array_size(tenants))
            describe_tenant(row, json_array_get(tenants, i));
        json_array_append_new(rows, row);
    }
}

static void print_heading(const json_t *status)
{
    const json_t *gpus = json_object_get(status, "gpus");
    size_t count = json_array_size(gpus), alike = 0;

    printf("%s:%s", table_cell(status, "node", CELL_TEXT).text, count ? "" : " no GPU is known");
    for (size_t i = 0, first = 1; i < count; i++) {
        const json_t *gpu = json_array_get(gpus, i), *next = json_array_get(gpus, i + 1);
        const char *name = field_text(gpu, "name");

        alike++;
        if (next && text_equal(name, field_text(next, "name")))
            continue;
        printf("%s %zu x %s", first ? "" : ",", alike,
               *name ? table_cell(gpu, "name", CELL_TEXT).text : "unknown GPU");
        if (json_is_integer(json_object_get(gpu, "memory_total_bytes")))
            printf(" with %s", table_cell(gpu, "memory_total_bytes", CELL_BYTES).text);
        alike = first = 0;
    }
    putchar('\n');
}

static void print_problem(const char *subject, const char *problem)
{
    char safe[512];

    if (*problem)
        printf("%s: %s\n", subject, text_printable(safe, sizeof(safe), problem));
}

static void print_gpu_problems(const json_t *gpus, bool with_nodes)
{
    for (size_t i = 0; i < json_array_size(gpus); i++) {
        const json_t *gpu = json_array_get(gpus, i), *before = json_array_get(gpus, i - 1);
        const char *problem = field_text(gpu, "problem");
        char subject[2 * CELL_SIZE + 8] = "";

        /* All the GPUs of a node that is out of reach say the same. */
        if (with_nodes && text_equal(field_text(gpu, "state"), "stale") &&
            text_equal(problem, field_text(before, "problem")) &&
            text_equal(field_text(gpu, "node"), field_text(before, "node")))
            continue;
        if (with_nodes)
            text_append(subject, sizeof(subject), "%s, ", table_cell(gpu, "node", CELL_TEXT).text);
        text_append(subject, sizeof(subject), "GPU %s", table_cell(gpu, "index", CELL_COUNT).text);
        print_problem(subject, problem);
        print_problem(subject, field_text(gpu, "warning"));
        if (field_real(gpu, "video_utilization") > 0)
            printf("%s: its video engines work %s of the time, which BUSY leaves out\n", subject,
                   table_cell(gpu, "video_utilization", CELL_PERCENT).text);
    }
}

void status_print_gpus(const json_t *status, bool with_nodes)
{
    const json_t *gpus = json_object_get(status, "gpus");
    const char *driver = field_text(status, "driver_problem");
    json_t *rows = json_array();

    if (!with_nodes)
        print_heading(status);
    for (size_t i = 0; i < json_array_size(gpus); i++)
        status_add_gpu_rows(rows, json_array_get(gpus, i), false);
    if (json_array_size(rows) > 0)
        table_print(stdout, "", with_nodes ? columns : columns + 1, rows);
    json_decref(rows);
    if (!*driver)
        print_gpu_problems(gpus, with_nodes);
    print_problem("Driver", driver);
    print_problem("Ledger", field_text(status, "ledger_problem"));
    print_problem("Hub", field_text(status, "hub_problem"));
    if (*driver || *field_text(status, "ledger_problem") || *field_text(status, "hub_problem"))
        puts("`gputally doctor` says what to do.");
}
