/* gputally policy log */
#include "cli/client.h"
#include "cli/policy.h"
#include "cli/table.h"
#include "policy/answers.h"
#include "util/text.h"
#include "util/units.h"

#define CSV_FIELDS                                                                                 \
    "time,action,reason,outcome,scheduler,scope,id,alias,user,gpus,idle_seconds,deadline,"         \
    "waiting_id,waiting_user,text,error"
#define SHOWN 100

/* The reason is a sentence or two, too long for a column. */
static void print_entry(const json_t *entry)
{
    const char *outcome = field_text(entry, "outcome");
    const char *id = *field_text(entry, "alias") ? "alias" : "id";
    char text[1024];

    printf("%s  %s%s", table_cell(entry, "time", CELL_TIME).text,
           text_equal(outcome, "observed") ? "would " : "",
           table_cell(entry, "action", CELL_TEXT).text);
    if (*field_text(entry, id))
        printf(" %s", table_cell(entry, id, CELL_TEXT).text);
    if (*field_text(entry, "user"))
        printf(" (%s)", table_cell(entry, "user", CELL_TEXT).text);
    if (*field_text(entry, "waiting_id"))
        printf(", for %s (%s)", table_cell(entry, "waiting_id", CELL_TEXT).text,
               table_cell(entry, "waiting_user", CELL_TEXT).text);
    printf("%s\n    %s\n",
           text_equal(outcome, "failed")  ? ": FAILED"
           : text_equal(outcome, "begun") ? ": not yet confirmed"
                                          : "",
           text_printable(text, sizeof(text),
                          field_text(entry, *field_text(entry, "text") ? "text" : "reason")));
    if (*field_text(entry, "error"))
        printf("    %s\n", text_printable(text, sizeof(text), field_text(entry, "error")));
}

static void print_log(const json_t *answer, bool cut)
{
    const json_t *entries = json_object_get(answer, "entries");
    char problem[512];

    if (!*field_text(answer, "scheduler"))
        puts("This hub has no policy: its configuration names no scheduler under [policy].");
    else
        printf("Policy for %s: mode %s, %s held.\n",
               table_cell(answer, "scheduler", CELL_TEXT).text,
               table_cell(answer, "mode", CELL_TEXT).text,
               table_count(field_integer(answer, "holds"), "job").text);
    if (*field_text(answer, "problem"))
        printf("Note: %s\n",
               text_printable(problem, sizeof(problem), field_text(answer, "problem")));
    if (json_array_size(entries) == 0)
        puts("No decision is recorded.");
    else if (cut && json_array_size(entries) == SHOWN)
        printf("These are the last %d; use --limit to see more.\n", SHOWN);
    for (size_t i = json_array_size(entries); i-- > 0;)
        print_entry(json_array_get(entries, i));
}

int policy_verb_log(struct cli *cli, int argc, char **argv)
{
    static const struct option options[] = {
        {"job", required_argument, NULL, 0},
        {"user", required_argument, NULL, 1},
        {"action", required_argument, NULL, 2},
        {"limit", required_argument, NULL, 3},
        {"since", required_argument, NULL, 4},
        {"until", required_argument, NULL, 5},
        FORMAT_OPTIONS,
        {0},
    };
    enum {
        JOB,
        USER,
        ACTION,
        LIMIT,
        SINCE,
        UNTIL,
        VALUES
    };
    char target[TARGET_SIZE] = "/api/v1/policy/log", limit_text[16];
    const char *values[VALUES] = {0};
    int format = FORMAT_TABLE, option;
    struct error err;
    json_t *answer;

    while ((option = cli_option(cli, argc, argv, options)) != -1) {
        if (option < VALUES)
            values[option] = optarg;
        else
            format = option;
    }
    if (optind == argc - 1 && !values[JOB])
        values[JOB] = argv[optind++];

    int64_t limit = format == FORMAT_TABLE ? SHOWN : POLICY_LOG_LIMIT;
    if (values[LIMIT] && integer_parse(values[LIMIT], 1, POLICY_LOG_LIMIT, &limit, &err) < 0)
        return cli_usage(cli, "--limit: %s", err.text);
    snprintf(limit_text, sizeof(limit_text), "%d", (int)limit);
    client_add_parameter(target, sizeof(target), "limit", limit_text);
    if (cli_no_arguments(cli, argc, argv) ||
        cli_add_window(cli, target, sizeof(target), values[SINCE], values[UNTIL]) ||
        cli_add_filter(cli, target, "--job", "job", values[JOB]) ||
        cli_add_filter(cli, target, "--user", "user", values[USER]) ||
        cli_add_filter(cli, target, "--action", "action", values[ACTION]))
        return EXIT_USAGE;
    if (!(answer = cli_get(cli, target, QUERY_TIMEOUT)))
        return EXIT_FAILED;
    if (format == FORMAT_JSON)
        cli_print_json(answer);
    else if (format == FORMAT_CSV)
        csv_print(CSV_FIELDS, json_object_get(answer, "entries"));
    else
        print_log(answer, !values[LIMIT]);
    json_decref(answer);
    return EXIT_OK;
}
