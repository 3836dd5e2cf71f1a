/* gputally setup SCHEDULER: prints that scheduler's settings for this installation. */
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#include "cli/schedulers.h"
#include "util/file.h"
#include "util/text.h"

static int set_up(const struct cli *cli, const struct scheduler_cli *scheduler,
                  const char *write_dir, struct error *err)
{
    char program[PATH_MAX], config_path[PATH_MAX], folder[PATH_MAX];
    struct setup_request request = {.config = &cli->config, .program = program};
    struct config plain;

    if (file_own_path(program, sizeof(program)) < 0)
        return error_errno(err, "cannot find this program's path");
    if (*cli->config.path && !text_equal(cli->config.path, CONFIG_DEFAULT_PATH))
        request.config_path = file_absolute(cli->config.path, config_path);
    /* A hook has neither our flags nor our environment: it knows only what the file says. */
    if (config_load(&plain, request.config_path, err) < 0)
        return -1;
    if (!text_equal(cli->socket, plain.node.socket))
        request.socket = cli->socket;
    /* Resolved if it exists, so that it can be compared with the site's patterns. */
    if (write_dir)
        request.write_dir = realpath(write_dir, folder) ? folder : file_absolute(write_dir, folder);
    return scheduler->setup(&request, stdout, err);
}

int verb_setup(struct cli *cli, int argc, char **argv)
{
    static const struct option options[] = {{"write", required_argument, NULL, 'w'}, {0}};
    const char *write_dir = NULL;
    char names[128] = "";
    struct error err;

    while (cli_option(cli, argc, argv, options) != -1)
        write_dir = optarg;
    if (write_dir && !*write_dir)
        return cli_usage(cli, "--write needs a folder");
    for (size_t i = 0; cli_schedulers[i]; i++) {
        const struct scheduler_cli *it = cli_schedulers[i];

        if (!it->setup)
            continue;
        if (optind == argc - 1 && text_equal(argv[optind], it->name))
            return set_up(cli, it, write_dir, &err) < 0 ? cli_fail("%s", err.text) : EXIT_OK;
        text_append(names, sizeof(names), "%s%s", *names ? ", " : "", it->name);
    }
    if (optind == argc - 1)
        return cli_usage(cli, "unknown scheduler '%.64s'; there is: %s", argv[optind], names);
    return cli_usage(cli, "name one scheduler: %s", names);
}
