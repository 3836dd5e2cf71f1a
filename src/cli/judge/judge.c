/* gputally judge */
#include <errno.h>

#include "api/job_json.h"
#include "cli/cli.h"
#include "cli/job_text.h"
#include "cli/judge/series.h"
#include "util/log.h"
#include "util/text.h"

static int print_report(const struct cli *cli, const struct stored_job *stored, bool as_json)
{
    struct source source = {.config = &cli->config, .node = "", .viewer = &viewer_of_all};
    json_t *job = job_json(&source, stored, true);

    if (!job)
        return cli_fail("out of memory");
    if (as_json)
        cli_print_json(job);
    else
        job_text_print(stdout, job);
    json_decref(job);
    return EXIT_OK;
}

static int judge(const struct cli *cli, FILE *file, const char *path, const char *columns,
                 bool as_json)
{
    const char *slash = strrchr(path, '/');
    struct rows rows = {.file = file};
    struct stored_job stored = {0};
    struct error err;
    int status;

    if (rows_open(&rows, columns, &err) < 0 ||
        series_judge(&rows, slash ? slash + 1 : path, &cli->config.verdict, &stored.whole, &err) <
            0)
        status = cli_fail("cannot judge %s: %s", path, err.text);
    else
        status = print_report(cli, &stored, as_json);
    fflush(stdout);
    if (status == EXIT_OK && rows.skipped > 0)
        log_warning("lines of %s that were left out, because they are not data: %lld", path,
                    rows.skipped);
    whole_release(&stored.whole);
    return status;
}

int verb_judge(struct cli *cli, int argc, char **argv)
{
    static const struct option options[] = {
        {"columns", required_argument, NULL, 'c'},
        {"json", no_argument, NULL, 'j'},
        {0},
    };
    const char *columns = NULL;
    bool as_json = false;
    int option;

    while ((option = cli_option(cli, argc, argv, options)) != -1) {
        columns = option == 'c' ? optarg : columns;
        as_json |= option == 'j';
    }
    if (optind != argc - 1)
        return cli_usage(cli, "give one file, or - for standard input");
    if (text_equal(argv[optind], "-"))
        return judge(cli, stdin, "standard input", columns, as_json);

    FILE *file = fopen(argv[optind], "re");
    if (!file)
        return cli_fail("cannot read %s: %s", argv[optind], strerror(errno));

    int status = judge(cli, file, argv[optind], columns, as_json);
    fclose(file);
    return status;
}
