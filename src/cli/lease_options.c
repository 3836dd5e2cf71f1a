#include "cli/lease_client.h"

#include "core/lease.h"
#include "util/text.h"
#include "util/units.h"

int lease_options_take(const struct cli *cli, int option, struct lease_options *options)
{
    struct order *order = &options->order;
    struct error err;

    options->given |= strchr("GIMBWN", option) != NULL;
    if (option == 'G' && integer_parse(optarg, 1, LEASE_MAX_GPUS, &order->gpus, &err) < 0)
        return cli_usage(cli, "--gpus takes a number of GPUs, and --ids a list: %s", err.text);
    if (option == 'I' && (!TEXT_COPY(order->ids, optarg) || !*optarg))
        return cli_usage(cli, "--ids takes up to %d indices or UUIDs", LEASE_MAX_GPUS);
    if (option == 'M' && !TEXT_COPY(order->model, optarg))
        return cli_usage(cli, "--model is longer than the limit of %zu bytes",
                         sizeof(order->model) - 1);
    if (option == 'B' && size_parse(optarg, &order->min_memory, &err) < 0)
        return cli_usage(cli, "--min-memory: %s", err.text);
    if (option == 'B' && order->min_memory > 0 && order->min_memory < 1 << 20)
        return cli_usage(cli, "--min-memory: '%s' is bytes; give a unit, as in 40G", optarg);
    if (option == 'W' && duration_parse(optarg, &options->patience, &err) < 0)
        return cli_usage(cli, "--wait: %s", err.text);
    if (option == 'N')
        options->patience = 0;
    return EXIT_OK;
}

int lease_options_check(const struct cli *cli, struct lease_options *options)
{
    struct order *order = &options->order;

    /* --ids alone asks for all of them. */
    for (const char *next = order->gpus ? "" : order->ids; *(next += strspn(next, ", \t"));
         next += strcspn(next, ", \t"))
        order->gpus++;
    return order->gpus ? EXIT_OK : cli_usage(cli, "say how many GPUs, with --gpus N");
}

int lease_options_fail(enum lease_outcome outcome, const struct error *err)
{
    cli_fail("%s", err->text);
    return outcome == LEASE_NOT_NOW ? EXIT_NO_GPU : EXIT_FAILED;
}
