/* gputally snooze */
#include "cli/cli.h"
#include "cli/client.h"
#include "cli/table.h"
#include "util/text.h"
#include "util/units.h"

#define SNOOZE_TIMEOUT (40 * SECOND)

static bool is_local(const char *id)
{
    return text_after(id, "run-") || text_after(id, "reserve-") || text_after(id, "stay-");
}

int verb_snooze(struct cli *cli, int argc, char **argv)
{
    static const struct option options[] = {
        {"for", required_argument, NULL, 'f'},
        {"reason", required_argument, NULL, 'r'},
        {"cluster", required_argument, NULL, 'c'},
        {"json", no_argument, NULL, 'j'},
        {0},
    };
    const char *length_text = NULL, *reason = NULL, *scope = "";
    bool as_json = false;
    struct error err;
    usec_t length;
    int option;

    while ((option = cli_option(cli, argc, argv, options)) != -1) {
        if (option == 'j')
            as_json = true;
        else
            *(option == 'f' ? &length_text : option == 'r' ? &reason : &scope) = optarg;
    }
    if (optind != argc - 1 || !*argv[optind])
        return cli_usage(cli, "give one job's id");
    if (!length_text || !reason || !*reason)
        return cli_usage(cli, "give a duration with --for, and a reason with --reason");
    if (duration_parse(length_text, &length, &err) < 0)
        return cli_usage(cli, "--for: %s", err.text);

    json_t *body = json_pack("{ss ss sf ss}", "id", argv[optind], "scope", scope, "seconds",
                             clock_seconds(length), "reason", reason);
    if (!body)
        return cli_usage(cli, "the id and the reason must be UTF-8");
    /* A node decides about its own leases, wherever the configuration sends other questions. */
    if (cli->hub_from_file && is_local(argv[optind]))
        cli->server = (struct endpoint){.path = cli->socket};

    json_t *answer = cli_post(cli, "/api/v1/policy/snooze", body, SNOOZE_TIMEOUT);
    if (answer && as_json)
        cli_print_json(answer);
    else if (answer)
        printf("Job %s will not be stopped before %s. It can have %s more.\n",
               table_cell(answer, "id", CELL_TEXT).text,
               table_cell(answer, "until", CELL_TIME).text,
               table_cell(answer, "left_seconds", CELL_DURATION).text);
    json_decref(body);
    json_decref(answer);
    return answer ? EXIT_OK : EXIT_FAILED;
}
