/* gputally setup: a machine of a cluster, or a scheduler's settings for this installation. */
#include "cli/setup.h"

#include "util/text.h"

static const struct verb parts[] = {{"node", .run = setup_node}, {"hub", .run = setup_hub}};

static int print_settings(const struct cli *cli, const struct scheduler_cli *scheduler,
                          const char *write_dir)
{
    static struct machine machine;
    struct error err;

    if (machine_describe(&machine, cli, write_dir, &err) < 0 ||
        scheduler->setup(&machine.request, stdout, &err) < 0)
        return cli_fail("%s", err.text);
    return EXIT_OK;
}

int verb_setup(struct cli *cli, int argc, char **argv)
{
    static const struct option options[] = {{"write", required_argument, NULL, 'w'}, {0}};
    const char *write_dir = NULL;
    char names[128] = "";

    for (size_t i = 0; i < COUNT_OF(parts); i++)
        if (argc > 1 && text_equal(argv[1], parts[i].name))
            return parts[i].run(cli, argc - 1, argv + 1);
    while (cli_option(cli, argc, argv, options) != -1)
        write_dir = optarg;
    if (write_dir && !*write_dir)
        return cli_usage(cli, "--write needs a folder");
    for (size_t i = 0; cli_schedulers[i]; i++) {
        const struct scheduler_cli *it = cli_schedulers[i];

        if (!it->setup)
            continue;
        if (optind == argc - 1 && text_equal(argv[optind], it->name))
            return print_settings(cli, it, write_dir);
        text_append(names, sizeof(names), "%s%s", *names ? ", " : "", it->name);
    }
    if (optind == argc - 1)
        return cli_usage(cli, "unknown scheduler '%.64s'; there is: %s; or say node or hub",
                         argv[optind], names);
    return cli_usage(cli, "name node, hub, or one scheduler: %s", names);
}
