/* gputally chain: reads the file, and chooses where it runs. */
#include "cli/chain.h"

#include "util/command.h"
#include "util/file.h"
#include "util/text.h"

#define HERE CLI_MOST_SCHEDULERS /* in place of a scheduler's row */

/* Sets *row to the scheduler that is named, or else installed. Returns an exit status. */
static int choose(const struct cli *cli, const char *via, size_t *row)
{
    char names[128] = "";

    *row = HERE;
    for (size_t i = 0; cli_schedulers[i]; i++) {
        const struct scheduler_cli *it = cli_schedulers[i];

        if (!it->chain)
            continue;
        text_append(names, sizeof(names), "%s%s", *names ? ", " : "", it->name);
        if (via ? !text_equal(via, it->name) : !command_exists(it->chain->submit))
            continue;
        if (*row != HERE)
            return cli_usage(cli, "both %s and %s are installed; choose with --via",
                             cli_schedulers[*row]->chain->submit, it->chain->submit);
        *row = i;
    }
    if (via && *row == HERE && !text_equal(via, "here"))
        return cli_usage(cli, "--via takes %s or here, not '%.64s'", names, via);
    return EXIT_OK;
}

int verb_chain(struct cli *cli, int argc, char **argv)
{
    static const struct option options[] = {
        {"via", required_argument, NULL, 'v'},
        {"dry-run", no_argument, NULL, 'n'},
        {0},
    };
    static struct chain chain;
    const char *via = NULL;
    bool dry_run = false;
    struct error err;
    size_t length, row = HERE;
    int option;

    while ((option = cli_option(cli, argc, argv, options)) != -1) {
        via = option == 'v' ? optarg : via;
        dry_run |= option == 'n';
    }
    if (via && choose(cli, via, &row))
        return EXIT_USAGE;
    if (optind != argc - 1)
        return cli_usage(cli, "give one chain file");

    char *text = file_load(argv[optind], CHAIN_FILE_LIMIT, &length, &err);
    int status = !text || chain_parse(text, length, argv[optind], &chain, &err) < 0
                     ? cli_fail("%s", err.text)
                     : choose(cli, via, &row);
    if (status == EXIT_OK)
        status = row == HERE ? chain_run_here(cli, &chain, dry_run)
                             : chain_submit(&cli->config, row, &chain, dry_run);
    free(text);
    return status;
}
