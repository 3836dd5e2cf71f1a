/* In place of `top`, in a build without ncursesw. */
#include "cli/cli.h"

int verb_top(struct cli *cli, int argc, char **argv)
{
    static const struct option options[] = {
        {"view", required_argument, NULL, 'v'},
        {"interval", required_argument, NULL, 'i'},
        {0},
    };

    while (cli_option(cli, argc, argv, options) != -1)
        continue;
    return cli_fail("this gputally was built without ncursesw, so it has no top; "
                    "use `watch gputally status` instead");
}
