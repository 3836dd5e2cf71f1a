/* gputally reserve and gputally release: GPUs for a time, with no command to follow. */
#include "cli/client.h"
#include "cli/lease_client.h"
#include "cli/table.h"
#include "util/log.h"
#include "util/units.h"

/* As the lease's own variables name them. */
static const char *gpus_of(const json_t *variables)
{
    json_t *choosers = lease_no_gpu_variables(), *unused;
    const char *name, *gpus = "";

    json_object_foreach(choosers, name, unused)
        if (*field_text(variables, name))
            gpus = field_text(variables, name);
    json_decref(choosers);
    return gpus;
}

/* Only the line for `eval` goes to stdout. */
static int show(json_t *lease, bool as_json)
{
    const char *id = field_text(lease, "id");
    json_t *variables = lease_variables(lease);

    if (as_json) {
        cli_print_json(lease);
    } else {
        lease_print_exports(variables);
        log_info("%s has GPU %s until %s; `gputally release %s` ends it sooner", id,
                 gpus_of(variables), table_cell(lease, "expires", CELL_TIME).text, id);
    }
    json_decref(lease);
    return EXIT_OK;
}

/* Takes over `body`. */
static json_t *change(const struct cli *cli, const char *target, json_t *body)
{
    struct error err = {"a lease's id is UTF-8 text"};
    json_t *lease = NULL;

    if (!body || client_request(cli->socket, target, body, CLIENT_TIMEOUT, &lease, &err) != 200)
        cli_fail("%s", err.text);
    json_decref(body);
    return lease;
}

int verb_reserve(struct cli *cli, int argc, char **argv)
{
    static const struct option options[] = {
        {"for", required_argument, NULL, 'f'},
        {"extend", required_argument, NULL, 'e'},
        {"adopt", no_argument, NULL, 'a'},
        {"json", no_argument, NULL, 'j'},
        LEASE_OPTIONS,
        {0},
    };
    struct lease_options lease = {.patience = 0};
    struct order *order = &lease.order;
    const char *extended = NULL;
    bool as_json = false;
    struct error err;
    json_t *grant;
    int option;

    order_init(order, ORDER_RESERVE);
    while ((option = cli_option(cli, argc, argv, options)) != -1) {
        if (lease_options_take(cli, option, &lease))
            return EXIT_USAGE;
        if (option == 'f' && duration_parse(optarg, &order->duration, &err) < 0)
            return cli_usage(cli, "--for: %s", err.text);
        extended = option == 'e' ? optarg : extended;
        order->adopt |= option == 'a' || option == 'I';
        as_json |= option == 'j';
    }
    if (cli_no_arguments(cli, argc, argv))
        return EXIT_USAGE;
    if (!order->duration)
        return cli_usage(cli, "give a duration, as in --for 2h");
    if (extended && (lease.given || order->adopt))
        return cli_usage(cli, "--extend takes only --for");
    if (extended) {
        grant = change(
            cli, "/api/v1/extend",
            json_pack("{s:s, s:I}", "id", extended, "duration_us", (json_int_t)order->duration));
        return grant ? show(grant, as_json) : EXIT_FAILED;
    }
    if (lease_options_check(cli, &lease))
        return EXIT_USAGE;

    enum lease_outcome outcome = lease_obtain(cli, order, lease.patience, &grant, &err);
    return outcome == LEASE_GRANTED ? show(grant, as_json) : lease_options_fail(outcome, &err);
}

int verb_release(struct cli *cli, int argc, char **argv)
{
    cli_no_options(cli, argc, argv);
    if (optind != argc - 1)
        return cli_usage(cli, "give one lease's id; after `reserve` it is in $GPUTALLY_LEASE");

    json_t *lease = change(cli, "/api/v1/release", json_pack("{s:s}", "id", argv[optind]));
    if (!lease)
        return EXIT_FAILED;
    log_info("released; `gputally job %s` shows its report", field_text(lease, "id"));
    json_decref(lease);
    return EXIT_OK;
}
