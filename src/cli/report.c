/* gputally report */
#include <limits.h>

#include "cli/cli.h"
#include "cli/client.h"
#include "cli/table.h"
#include "util/array.h"
#include "util/text.h"
#include "util/units.h"

#define COST_FIELDS "cost,idle_cost,energy_cost"
#define HOLDER_FIELDS                                                                              \
    "jobs,allocated_seconds,busy_seconds,idle_seconds,utilization,coverage,unheld_busy_seconds,"   \
    "outsider_stays,outsider_seconds,outsider_busy_seconds,outsider_idle_seconds,energy_"          \
    "joules," COST_FIELDS ",video_seconds,suspended_seconds"
#define DEVICE_FIELDS                                                                              \
    "elapsed_seconds,covered_seconds,gap_seconds,held_seconds,busy_seconds,job_busy_seconds,"      \
    "outsider_busy_seconds,unattributed_busy_seconds,utilization,energy_joules,idle_"              \
    "seconds," COST_FIELDS ",video_seconds"

static const struct table_column holder_columns[] = {
    {"JOBS", "jobs", CELL_COUNT},
    {"ALLOCATED", "allocated_seconds", CELL_GPU_TIME},
    {"BUSY", "busy_seconds", CELL_GPU_TIME},
    {"IDLE", "idle_seconds", CELL_GPU_TIME},
    {"USE", "utilization", CELL_PERCENT},
    {"WAITING: JOBS", "waiting_jobs", CELL_COUNT | CELL_OPTIONAL},
    {"GPUS", "waiting_gpus", CELL_COUNT | CELL_OPTIONAL},
    {"OUTSIDE JOBS: BUSY", "outside_busy", CELL_GPU_TIME | CELL_OPTIONAL},
    {"IDLE", "outside_idle", CELL_GPU_TIME | CELL_OPTIONAL},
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
    {"ENERGY", "energy_joules", CELL_ENERGY},
    {"COST", "cost", CELL_MONEY | CELL_OPTIONAL},
    {"IDLE COST", "idle_cost", CELL_MONEY | CELL_OPTIONAL},
    {"ENERGY COST", "energy_cost", CELL_MONEY | CELL_OPTIONAL},
    {0},
};

static const struct grouping {
    const char *name, *csv_fields;
    struct table_column first;
    const struct table_column *rest;
} groupings[] = {
    {"user", "user," HOLDER_FIELDS, {"USER", "user", CELL_NAME}, holder_columns},
    {"account", "account," HOLDER_FIELDS, {"ACCOUNT", "account", CELL_NAME}, holder_columns},
    {"node", "node,gpus," DEVICE_FIELDS, {"NODE", "node", CELL_NAME}, device_columns},
    {"gpu",
     "node,index,uuid,name," DEVICE_FIELDS ",instance",
     {"GPU", "shown_gpu", CELL_TEXT},
     device_columns},
};

/* Those who wait have a row even if they have had nothing yet: it is they who pay for the waste. */
static void add_waiting(const struct cli *cli, json_t *rows, const char *only)
{
    json_t *queue, *by_name = json_object(), *item;
    size_t i;

    client_ask(&cli->server, "/api/v1/queue", NULL, CLIENT_TIMEOUT, &queue, NULL);
    json_array_foreach(rows, i, item)
        json_object_set(by_name, field_text(item, "user"), item);
    json_array_foreach(json_object_get(queue, "users"), i, item) {
        const char *user = field_text(item, "user");
        json_t *row = json_object_get(by_name, user);

        if (!*user || field_integer(item, "jobs") == 0 || (only && !text_equal(user, only)))
            continue;
        if (!row && json_array_append_new(rows, row = json_pack("{s:s}", "user", user)) < 0)
            continue;
        json_object_set(row, "waiting_jobs", json_object_get(item, "jobs"));
        json_object_set(row, "waiting_gpus", json_object_get(item, "gpus"));
    }
    json_decref(by_name);
    json_decref(queue);
}

static void describe(json_t *row, bool with_node)
{
    struct cell gpu = with_node ? table_cell(row, "node", CELL_NAME) : (struct cell){""};

    text_append(gpu.text, CELL_SIZE, "%s%s", with_node ? ":" : "",
                table_cell(row, "index", CELL_COUNT).text);
    json_object_set_new(row, "shown_gpu", json_string(gpu.text));
    if (field_integer(row, "outsider_stays") > 0) {
        json_object_set(row, "outside_busy", json_object_get(row, "outsider_busy_seconds"));
        json_object_set(row, "outside_idle", json_object_get(row, "outsider_idle_seconds"));
    }
}

static void print_heading(const json_t *report)
{
    double gpu_hour, kwh;
    bool by_time = field_number(report, "gpu_hour_price", &gpu_hour);
    bool by_energy = field_number(report, "kwh_price", &kwh);

    printf("From %s until %s",
           *field_text(report, "since") ? table_cell(report, "since", CELL_TIME).text
                                        : "the ledger's start",
           *field_text(report, "until") ? table_cell(report, "until", CELL_TIME).text : "now");
    if (by_time || by_energy)
        printf("; costs%s%s at", *field_text(report, "currency") ? " in " : "",
               *field_text(report, "currency") ? table_cell(report, "currency", CELL_NAME).text
                                               : "");
    if (by_time)
        printf(" %g a GPU-hour%s", gpu_hour, by_energy ? " and" : "");
    if (by_energy)
        printf(" %g a kWh", kwh);
    putchar('\n');
}

static void print_report(const struct cli *cli, const struct grouping *by, const json_t *report)
{
    struct table_column columns[1 + COUNT_OF(holder_columns) + COUNT_OF(device_columns)] = {
        by->first};
    json_t *rows = json_object_get(report, "rows"), *row;
    bool with_nodes = cli->server.hub;
    size_t i;

    for (i = 0; by->rest[i].title; i++)
        columns[i + 1] = by->rest[i];
    json_array_foreach(rows, i, row)
        with_nodes |=
            !text_equal(field_text(row, "node"), field_text(json_array_get(rows, 0), "node"));
    json_array_foreach(rows, i, row)
        describe(row, with_nodes);
    print_heading(report);
    if (json_array_size(rows) > 0)
        table_print(stdout, "", columns, rows);
    else
        puts("Nothing is booked in that time.");
}

static int add_price(const struct cli *cli, char *target, const char *flag, const char *name,
                     const char *value)
{
    struct error err;
    double price;

    if (value && decimal_parse(value, &price, &err) < 0)
        return cli_usage(cli, "%s: %s", flag, err.text);
    return cli_add_filter(cli, target, flag, name, value);
}

int verb_report(struct cli *cli, int argc, char **argv)
{
    static const struct option options[] = {
        {"by", required_argument, NULL, 'b'},
        {"user", required_argument, NULL, 'U'},
        {"since", required_argument, NULL, 's'},
        {"until", required_argument, NULL, 'u'},
        {"gpu-hour-price", required_argument, NULL, 'g'},
        {"kwh-price", required_argument, NULL, 'k'},
        FORMAT_OPTIONS,
        {0},
    };
    const char *given[CHAR_MAX + 1] = {['b'] = "user"};
    const struct grouping *by = NULL;
    char target[TARGET_SIZE] = "/api/v1/report";
    int format = FORMAT_TABLE, option;
    json_t *report;

    while ((option = cli_option(cli, argc, argv, options)) != -1) {
        format = option == FORMAT_JSON || option == FORMAT_CSV ? option : format;
        given[option] = optarg;
    }
    for (size_t i = 0; i < COUNT_OF(groupings); i++)
        by = text_equal(given['b'], groupings[i].name) ? &groupings[i] : by;
    if (!by)
        return cli_usage(cli, "--by: '%s' is not user, account, node or gpu", given['b']);
    client_add_parameter(target, sizeof(target), "by", by->name);
    if (cli_no_arguments(cli, argc, argv) ||
        cli_add_filter(cli, target, "--user", "user", given['U']) ||
        add_price(cli, target, "--gpu-hour-price", "gpu_hour_price", given['g']) ||
        add_price(cli, target, "--kwh-price", "kwh_price", given['k']) ||
        cli_add_window(cli, target, sizeof(target), given['s'], given['u']))
        return EXIT_USAGE;
    if (!(report = cli_get(cli, target, QUERY_TIMEOUT)))
        return EXIT_FAILED;
    cli_warn_if_behind(report);

    json_t *rows = json_object_get(report, "rows");
    if (format == FORMAT_TABLE && text_equal(by->name, "user") && !given['u'])
        add_waiting(cli, rows, given['U']);
    if (format == FORMAT_JSON)
        cli_print_json(report);
    else if (format == FORMAT_CSV)
        csv_print(by->csv_fields, rows);
    else
        print_report(cli, by, report);
    json_decref(report);
    return EXIT_OK;
}
