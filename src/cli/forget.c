/* gputally forget */
#include <string.h>
#include <unistd.h>

#include "cli/cli.h"
#include "cli/client.h"
#include "cli/table.h"
#include "util/text.h"
#include "util/user.h"

/* The name must be typed again: a reflex "y" is too little for what cannot be undone. */
static int confirm(const struct cli *cli, const char *name)
{
    char line[2 * USER_NAME_SIZE];

    if (!isatty(STDIN_FILENO))
        return cli_usage(
            cli,
            "this cannot be undone, and there is no terminal on which to confirm it; add --yes");
    fprintf(stderr,
            "This gives %s's jobs to a pseudonym, in the books of %s on %s.\n"
            "The totals stay. It cannot be undone. Type the name again to go on: ",
            name, endpoint_who(&cli->server), endpoint_where(&cli->server));
    if (fgets(line, sizeof(line), stdin) && text_equal(text_trim(line), name))
        return EXIT_OK;
    return cli_fail("you did not type the user's name, so nothing was changed");
}

/* Only a socket says who asks, so on the hub's own machine its URL stands for that. */
static int find_socket(struct cli *cli)
{
    if (cli->server.path)
        return EXIT_OK;
    if (!cli->hub_from_file || access(cli->config.hub.socket, F_OK) < 0)
        return cli_fail(
            "the hub accepts this only on its own socket: run `gputally --hub %s forget` "
            "on its machine",
            cli->config.hub.socket);
    cli->server = (struct endpoint){.hub = true, .path = cli->config.hub.socket};
    return EXIT_OK;
}

int verb_forget(struct cli *cli, int argc, char **argv)
{
    static const struct option options[] = {
        {"yes", no_argument, NULL, 'y'},
        {"json", no_argument, NULL, 'j'},
        {0},
    };
    bool sure = false, as_json = false;
    int option, status;

    while ((option = cli_option(cli, argc, argv, options)) != -1)
        *(option == 'y' ? &sure : &as_json) = true;
    if (optind != argc - 1 || !*argv[optind])
        return cli_usage(cli, "give one user's name");

    const char *name = argv[optind];
    if (strlen(name) >= USER_NAME_SIZE || !text_is_printable(name))
        return cli_usage(cli, "a user's name is at most %d bytes of text", USER_NAME_SIZE - 1);
    if ((status = find_socket(cli)) || (!sure && (status = confirm(cli, name))))
        return status;

    json_t *body = json_pack("{s:s}", "user", name);
    if (!body)
        return cli_fail("out of memory");

    json_t *answer = cli_post(cli, "/api/v1/forget", body, QUERY_TIMEOUT);
    if (answer && as_json)
        cli_print_json(answer);
    else if (answer)
        printf("%s is now %s, in %s.\n", name, table_cell(answer, "user", CELL_TEXT).text,
               table_count(field_integer(answer, "jobs"), "job").text);
    if (!as_json && field_integer(answer, "running") > 0)
        printf("%s will follow on ending.\n",
               table_count(field_integer(answer, "running"), "running job").text);
    status = answer ? EXIT_OK : EXIT_FAILED;
    json_decref(answer);
    json_decref(body);
    return status;
}
