/* gputally gridengine: the load sensor, and the way to the prolog and epilog. */
#include "sched/gridengine/cli.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/client.h"
#include "cli/lease_client.h"
#include "sched/gridengine/job.h"
#include "util/text.h"

#define SENSOR_TIMEOUT (3 * SECOND)

/* Grid Engine takes the smaller of this and what its own books have left, so its jobs' GPUs are not
 * subtracted twice. Were they added back, it would never see that outsiders have the rest. */
static long long free_gpus(const struct cli *cli)
{
    json_t *answer = NULL;
    struct error err;

    client_request(cli->socket, LEASES_TARGET, NULL, SENSOR_TIMEOUT, &answer, &err);

    long long count = max64(field_integer(answer, "free"), 0);
    json_decref(answer);
    return count;
}

static int sensor(struct cli *cli, int argc, char **argv)
{
    char host[256] = "", line[256];
    const char *told = getenv("HOST"); /* sge_execd sets it to the name that the qmaster uses */

    cli_no_options(cli, argc, argv);
    if (cli_no_arguments(cli, argc, argv) != EXIT_OK)
        return EXIT_USAGE;
    if (*cli->config_error.text)
        cli_fail("continuing with the default settings: %s", cli->config_error.text);
    if (told && *told && text_is_printable(told) && !strpbrk(told, ": "))
        TEXT_COPY(host, told);
    else if (gethostname(host, sizeof(host) - 1) < 0)
        return cli_fail("cannot learn this host's name: %s", strerror(errno));
    while (fgets(line, sizeof(line), stdin)) {
        if (!strchr(line, '\n'))
            continue;
        if (text_equal(text_trim(line), "quit"))
            break;
        printf("begin\n%s:" GRIDENGINE_RESOURCE ":%lld\nend\n", host, free_gpus(cli));
        if (fflush(stdout) != 0)
            break;
    }
    return EXIT_OK;
}

static int verb_gridengine(struct cli *cli, int argc, char **argv)
{
    static const struct verb parts[] = {{"sensor", .run = sensor},
                                        {"prolog", .run = gridengine_prolog},
                                        {"epilog", .run = gridengine_epilog},
                                        {0}};

    return cli_run_part(cli, parts, argc, argv);
}

/* Grid Engine gives a root prolog the submitter's environment. */
static bool distrusts_environment(int argc, char **argv)
{
    return !(argc == 2 && text_equal(argv[1], "sensor"));
}

static char *list_names(const struct config *config, enum section_kind kind, struct error *err)
{
    (void)config;
    if (kind == SECTION_QOS)
        return strdup("");
    return gridengine_qconf(kind == SECTION_ACCOUNT ? "-sprjl" : "-sql", NULL, err);
}

const struct scheduler_cli gridengine_cli = {
    .name = "gridengine",
    .verb = {"gridengine", verb_gridengine, false},
    .is_hook = true,
    .distrusts_environment = distrusts_environment,
    .setup = gridengine_setup,
    .doctor = gridengine_doctor,
    .names = list_names,
};
