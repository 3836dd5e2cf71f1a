/* gputally report */
#include <limits.h>

#include "cli/cli.h"
#include "cli/client.h"
#include "cli/report_text.h"
#include "cli/table.h"
#include "util/text.h"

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

static bool has_several_nodes(const json_t *report)
{
    const json_t *rows = json_object_get(report, "rows");

    for (size_t i = 1; i < json_array_size(rows); i++)
        if (!text_equal(field_text(json_array_get(rows, i), "node"),
                        field_text(json_array_get(rows, 0), "node")))
            return true;
    return false;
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

/* The server reads the period, in its own time zone. */
static int add_window(const struct cli *cli, char *target, const char *period, const char *since,
                      const char *until)
{
    usec_t now = clock_wall();
    struct period span;
    struct error err;

    if (!period)
        return cli_add_window(cli, target, TARGET_SIZE, since, until);
    if (since || until)
        return cli_usage(cli, "--period cannot go with %s", since ? "--since" : "--until");
    if (period_parse(period, now, &span, &err) < 0)
        return cli_usage(cli, "--period: %s", err.text);
    if (span.since > now + DAY)
        return cli_usage(cli, "--period %s is in the future", period);
    client_add_parameter(target, TARGET_SIZE, "period", period);
    return EXIT_OK;
}

int verb_report(struct cli *cli, int argc, char **argv)
{
    static const struct option options[] = {
        {"by", required_argument, NULL, 'b'},
        {"user", required_argument, NULL, 'U'},
        {"account", required_argument, NULL, 'a'},
        {"partition", required_argument, NULL, 'p'},
        {"period", required_argument, NULL, 'P'},
        {"since", required_argument, NULL, 's'},
        {"until", required_argument, NULL, 'u'},
        {"gpu-hour-price", required_argument, NULL, 'g'},
        {"kwh-price", required_argument, NULL, 'k'},
        FORMAT_OPTIONS,
        {0},
    };
    const char *given[CHAR_MAX + 1] = {['b'] = "user"};
    char target[TARGET_SIZE] = "/api/v1/report";
    int format = FORMAT_TABLE, option;
    struct report_keys keys;
    struct error err;
    json_t *report;

    while ((option = cli_option(cli, argc, argv, options)) != -1) {
        format = option == FORMAT_JSON || option == FORMAT_CSV ? option : format;
        given[option] = optarg;
    }
    if (report_keys_parse(given['b'], &keys, &err) < 0)
        return cli_usage(cli, "--by: %s", err.text);
    if (cli_no_arguments(cli, argc, argv) ||
        cli_add_filter(cli, target, "--by", "by", given['b']) ||
        cli_add_filter(cli, target, "--user", "user", given['U']) ||
        cli_add_filter(cli, target, "--account", "account", given['a']) ||
        cli_add_filter(cli, target, "--partition", "partition", given['p']) ||
        add_price(cli, target, "--gpu-hour-price", "gpu_hour_price", given['g']) ||
        add_price(cli, target, "--kwh-price", "kwh_price", given['k']) ||
        add_window(cli, target, given['P'], given['s'], given['u']))
        return EXIT_USAGE;
    if (!(report = cli_get(cli, target, QUERY_TIMEOUT)))
        return EXIT_FAILED;
    cli_warn_if_behind(report);
    /* The queue is of the present, and is not told apart by account or partition. */
    if (format == FORMAT_TABLE && keys.set == ROLLUP_BY(ROLLUP_USER) && !given['u'] &&
        !given['P'] && !given['a'] && !given['p'])
        add_waiting(cli, json_object_get(report, "rows"), given['U']);
    if (format == FORMAT_JSON)
        cli_print_json(report);
    else if (format == FORMAT_CSV)
        report_print_csv(stdout, report);
    else
        report_print_text(report, &keys, cli->server.hub || has_several_nodes(report));
    json_decref(report);
    return EXIT_OK;
}
