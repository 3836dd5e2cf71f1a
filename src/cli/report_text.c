#include "cli/report_text.h"

#include "cli/table.h"
#include "util/field.h"

static const struct table_column key_columns[REPORT_KEYS] = {
    [ROLLUP_USER] = {"USER", "user", CELL_NAME},
    [ROLLUP_ACCOUNT] = {"ACCOUNT", "account", CELL_NAME},
    [ROLLUP_PARTITION] = {"PARTITION", "partition", CELL_NAME},
    [ROLLUP_QOS] = {"QOS", "qos", CELL_NAME},
    [ROLLUP_MODEL] = {"MODEL", "model", CELL_TEXT},
    [ROLLUP_NODE] = {"NODE", "node", CELL_NAME},
    [ROLLUP_GPU] = {"GPU", "shown_gpu", CELL_TEXT},
    [REPORT_DAY] = {"DAY", "day", CELL_TEXT},
    [REPORT_WEEK] = {"WEEK", "week", CELL_TEXT},
    [REPORT_MONTH] = {"MONTH", "month", CELL_TEXT},
};

static const struct table_column holder_columns[] = {
    {"JOBS", "jobs", CELL_COUNT},
    {"ALLOCATED", "allocated_seconds", CELL_GPU_TIME},
    {"BUSY", "busy_seconds", CELL_GPU_TIME},
    {"IDLE", "idle_seconds", CELL_GPU_TIME},
    {"USE", "utilization", CELL_PERCENT},
    {"WAITING: JOBS", "waiting_jobs", CELL_COUNT | CELL_OPTIONAL},
    {"GPUS", "waiting_gpus", CELL_COUNT | CELL_OPTIONAL},
    {"WAIT: MEDIAN", "wait_median_seconds", CELL_DURATION | CELL_OPTIONAL},
    {"95%", "wait_p95_seconds", CELL_DURATION | CELL_OPTIONAL},
    {"OUTSIDE JOBS: BUSY", "outside_busy", CELL_GPU_TIME | CELL_OPTIONAL},
    {"IDLE", "outside_idle", CELL_GPU_TIME | CELL_OPTIONAL},
    {"BILLED", "shown_billed", CELL_GPU_TIME | CELL_OPTIONAL},
    {"BILLED IDLE", "shown_billed_idle", CELL_GPU_TIME | CELL_OPTIONAL},
    {"ENERGY", "energy_joules", CELL_ENERGY},
    {"COST", "cost", CELL_MONEY | CELL_OPTIONAL},
    {"IDLE COST", "idle_cost", CELL_MONEY | CELL_OPTIONAL},
    {"ENERGY COST", "energy_cost", CELL_MONEY | CELL_OPTIONAL},
    {0},
};

static const struct table_column device_columns[] = {
    {"ELAPSED", "elapsed_seconds", CELL_GPU_TIME},
    {"GAPS", "gap_seconds", CELL_GPU_TIME},
    {"HELD", "held_seconds", CELL_GPU_TIME},
    {"IDLE", "idle_seconds", CELL_GPU_TIME | CELL_OPTIONAL},
    {"BUSY", "busy_seconds", CELL_GPU_TIME},
    {"USE", "utilization", CELL_PERCENT},
    {"JOBS", "job_busy_seconds", CELL_GPU_TIME},
    {"OUTSIDERS", "outsider_busy_seconds", CELL_GPU_TIME},
    {"NOBODY", "unattributed_busy_seconds", CELL_GPU_TIME},
    {"BILLED", "billed_seconds", CELL_GPU_TIME},
    {"ENERGY", "energy_joules", CELL_ENERGY},
    {"BILLED COST", "billed_cost", CELL_MONEY | CELL_OPTIONAL},
    {"ELAPSED COST", "cost", CELL_MONEY | CELL_OPTIONAL},
    {"IDLE COST", "idle_cost", CELL_MONEY | CELL_OPTIONAL},
    {"ENERGY COST", "energy_cost", CELL_MONEY | CELL_OPTIONAL},
    {0},
};

static void print_heading(const json_t *report)
{
    double gpu_hour, kwh;
    bool by_model = field_is(report, "prices_by_model");
    bool by_time = field_number(report, "gpu_hour_price", &gpu_hour) || by_model;
    bool by_energy = field_number(report, "kwh_price", &kwh);

    printf("From %s until %s",
           *field_text(report, "since") ? table_cell(report, "since", CELL_TIME).text
                                        : "the ledger's start",
           *field_text(report, "until") ? table_cell(report, "until", CELL_TIME).text : "now");
    for (int key = ROLLUP_USER; key <= ROLLUP_PARTITION; key++)
        if (*field_text(report, report_key_name(key)))
            printf("; only %s %s", report_key_name(key),
                   table_cell(report, report_key_name(key), CELL_TEXT).text);
    if (by_time || by_energy)
        printf("; costs%s%s at", *field_text(report, "currency") ? " in " : "",
               *field_text(report, "currency") ? table_cell(report, "currency", CELL_NAME).text
                                               : "");
    if (by_model)
        fputs(" each model's price", stdout);
    else if (by_time)
        printf(" %g a GPU-hour", gpu_hour);
    if (by_energy)
        printf("%s %g a kWh", by_time ? " and" : "", kwh);
    putchar('\n');
}

static void show_as(json_t *row, const char *shown, const char *field)
{
    json_object_set(row, shown, json_object_get(row, field));
}

/* Billed time is shown only where it is not simply the allocated time. */
static void describe(json_t *row, const json_t *total, bool with_node)
{
    struct cell gpu = with_node ? table_cell(row, "node", CELL_NAME) : (struct cell){""};

    text_append(gpu.text, CELL_SIZE, "%s%s", with_node ? ":" : "",
                table_cell(row, "index", CELL_COUNT).text);
    if (json_object_get(row, "index"))
        json_object_set_new(row, "shown_gpu", json_string(gpu.text));
    if (field_integer(row, "outsider_stays") > 0) {
        show_as(row, "outside_busy", "outsider_busy_seconds");
        show_as(row, "outside_idle", "outsider_idle_seconds");
    }
    if (field_real(total, "billed_seconds") != field_real(total, "allocated_seconds")) {
        show_as(row, "shown_billed", "billed_seconds");
        show_as(row, "shown_billed_idle", "billed_idle_seconds");
    }
}

static void print_rows(json_t *report, const struct report_keys *keys, bool with_nodes)
{
    struct table_column columns[REPORT_KEYS + COUNT_OF(holder_columns)] = {{0}}, *next = columns;
    json_t *rows = json_object_get(report, "rows"), *total = json_object_get(report, "total"), *row;
    bool of_devices = text_equal(field_text(report, "priced"), "elapsed");
    size_t i;

    _Static_assert(sizeof(device_columns) <= sizeof(holder_columns), "there is room for either");
    for (int key = 0; key < keys->count; key++)
        *next++ = key_columns[keys->at[key]];
    for (const struct table_column *it = of_devices ? device_columns : holder_columns; it->title;)
        *next++ = *it++;
    json_object_set_new(total, columns[0].field, json_string("TOTAL"));
    json_array_append(rows, total);
    json_array_foreach(rows, i, row)
        describe(row, total, with_nodes && !(keys->set & ROLLUP_BY(ROLLUP_NODE)));
    table_print(stdout, "", columns, rows);
}

static json_t *share_of_billed(const json_t *total, double seconds)
{
    double billed = field_real(total, "billed_seconds");

    return billed > 0 ? json_real(seconds / billed) : json_null();
}

/* Those with a cost come first, in the answer's order. */
static json_t *finding_rows(const json_t *total)
{
    json_t *costs = json_object_get(total, "findings"),
           *jobs = json_object_get(total, "finding_jobs");
    json_t *rows = json_array(), *value;
    const char *kind;

    json_object_foreach(costs, kind, value)
        json_array_append_new(rows,
                              json_pack("{s:s, s:O?, s:O, s:o}", "kind", kind, "jobs",
                                        json_object_get(jobs, kind), "seconds", value, "share",
                                        share_of_billed(total, json_number_value(value))));
    json_object_foreach(jobs, kind, value)
        if (!json_object_get(costs, kind))
            json_array_append_new(rows, json_pack("{s:s, s:O, s:n, s:n}", "kind", kind, "jobs",
                                                  value, "seconds", "share"));
    return rows;
}

static void print_findings(json_t *total)
{
    static const struct table_column columns[] = {
        {"FINDING", "kind", CELL_TEXT},
        {"JOBS", "jobs", CELL_COUNT},
        {"GPU TIME LOST", "seconds", CELL_GPU_TIME},
        {"OF BILLED", "share", CELL_PERCENT},
        {0},
    };
    json_int_t unexamined = field_integer(total, "jobs") - field_integer(total, "examined_jobs");
    double fitting = field_real(total, "fits_smaller_gpu_seconds");
    json_t *rows = finding_rows(total);

    if (json_array_size(rows) > 0) {
        putchar('\n');
        table_print(stdout, "", columns, rows);
    }
    json_object_set_new(total, "share", share_of_billed(total, fitting));
    if (fitting > 0)
        printf("\n%s of the billed time (%s) would fit a smaller GPU.\n",
               table_cell(total, "fits_smaller_gpu_seconds", CELL_GPU_TIME).text,
               table_cell(total, "share", CELL_PERCENT).text);
    if (unexamined > 0)
        printf("\nFindings are not known for %s from release 0.1.0.\n",
               table_count(unexamined, "job").text);
    json_decref(rows);
}

void report_print_text(json_t *report, const struct report_keys *keys, bool with_nodes)
{
    json_t *total = json_object_get(report, "total");

    print_heading(report);
    if (json_array_size(json_object_get(report, "rows")) == 0) {
        puts("Nothing is booked in that time.");
        return;
    }
    print_rows(report, keys, with_nodes);
    if (field_is(report, "prices_by_model") && json_is_null(json_object_get(total, "cost")))
        puts("\nSome of this time is on a model that has no price, so its cost is unknown. Set "
             "gpu_hour under [prices].");
    print_findings(total);
}
