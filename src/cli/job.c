/* gputally job */
#include "core/job.h"
#include <string.h>

#include "cli/cli.h"
#include "cli/client.h"
#include "cli/job_array.h"
#include "cli/job_pending.h"
#include "cli/job_text.h"
#include "cli/table.h"
#include "util/log.h"
#include "util/text.h"

#define MOST_NAMESAKES 5

/* Clusters and submit hosts number their jobs each from 1, and so does every node its leases. */
static void mention_namesakes(const struct cli *cli, const char *id, const json_t *job)
{
    char target[TARGET_SIZE] = "/api/v1/jobs?outsiders=1&limit=20";
    char scopes[MOST_NAMESAKES * (CELL_SIZE + 2)] = "";
    json_t *answer, *other;
    size_t i, count = 0;

    client_add_parameter(target, sizeof(target), "id", id);
    client_ask(&cli->server, target, NULL, CLIENT_TIMEOUT, &answer, NULL);
    json_array_foreach(json_object_get(answer, "jobs"), i, other) {
        struct cell scope = table_cell(other, "scope", CELL_TEXT);

        if (*field_text(other, "scope") && count < MOST_NAMESAKES &&
            !text_equal(field_text(other, "scope"), field_text(job, "scope")) &&
            !text_in_list(scopes, scope.text))
            text_append(scopes, sizeof(scopes), "%s%s", count++ ? ", " : "", scope.text);
    }
    if (count)
        log_warning("this is the latest job %s%s%s; use --cluster to see the one of %s", id,
                    *field_text(job, "scope") ? ", of " : "", field_text(job, "scope"), scopes);
    json_decref(answer);
}

static int print_series(const struct cli *cli, char target[TARGET_SIZE])
{
    struct error err;
    char *text;

    client_add_parameter(target, TARGET_SIZE, "format", "csv");
    if (client_ask_csv(&cli->server, target, "time,", &text, &err) != 200)
        return cli_fail("%s", err.text);
    puts(text);
    free(text);
    return EXIT_OK;
}

int verb_job(struct cli *cli, int argc, char **argv)
{
    static const struct option options[] = {
        {"cluster", required_argument, NULL, 'c'},
        {"key", required_argument, NULL, 'k'},
        {"array", required_argument, NULL, 'a'},
        {"since", required_argument, NULL, 's'},
        {"until", required_argument, NULL, 'u'},
        FORMAT_OPTIONS,
        {0},
    };
    const char *cluster = NULL, *key = NULL, *since = NULL, *until = NULL, *array = NULL;
    char target[TARGET_SIZE] = "/api/v1/jobs/";
    bool as_json = false, as_csv = false;
    json_t *job;
    int option;

    while ((option = cli_option(cli, argc, argv, options)) != -1) {
        cluster = option == 'c' ? optarg : cluster;
        key = option == 'k' ? optarg : key;
        array = option == 'a' ? optarg : array;
        since = option == 's' ? optarg : since;
        until = option == 'u' ? optarg : until;
        as_json |= option == FORMAT_JSON;
        as_csv |= option == FORMAT_CSV;
    }
    if (as_json && as_csv)
        return cli_usage(cli, "give --json or --csv, not both");
    if (array && (optind != argc || key || since || until || as_csv))
        return cli_usage(cli, "--array takes one id, and only --cluster and --json beside it");
    if (array)
        return job_array_show(cli, array, cluster, as_json);
    if (optind != argc - 1 || !*argv[optind])
        return cli_usage(cli, "give one job's id");
    if (strlen(argv[optind]) >= JOB_TEXT_SIZE)
        return cli_usage(cli, "a job's id has at most %d bytes", JOB_TEXT_SIZE - 1);
    client_add_text(target, sizeof(target), argv[optind]);
    if (cli_add_filter(cli, target, "--cluster", "scope", cluster) ||
        cli_add_filter(cli, target, "--key", "key", key) ||
        cli_add_window(cli, target, sizeof(target), since, until))
        return EXIT_USAGE;

    usec_t timeout = cli->server.hub || since || until ? QUERY_TIMEOUT : CLIENT_TIMEOUT;
    if (!(job = as_json || key ? cli_get(cli, target, timeout)
                               : job_pending_get(cli, target, timeout, argv[optind], cluster)))
        return EXIT_FAILED;
    cli_warn_if_behind(job);

    int status = as_csv ? print_series(cli, target) : EXIT_OK;
    if (as_json) {
        cli_print_json(job);
    } else if (!as_csv) {
        json_object_set_new(job, JOB_TEXT_ZOOMED, json_boolean(since || until));
        job_text_print(stdout, job);
        job_array_mention_others(cli, argv[optind], job);
    }
    fflush(stdout);
    if (!cluster && !key && (cli->server.hub || !as_json))
        mention_namesakes(cli, argv[optind], job);
    json_decref(job);
    return status;
}
