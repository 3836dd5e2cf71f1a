/* gputally policy replay */
#include "cli/client.h"
#include "cli/policy.h"
#include "cli/table.h"
#include "util/config_sections.h"
#include "util/names.h"
#include "util/text.h"

#define CSV_FIELDS                                                                                 \
    "key,id,alias,scheduler,scope,user,gpus,warnings,warned,stopped,idle_seconds,"                 \
    "won_back_seconds,resumed,reason,advised"
#define SHOWN 50

static const struct table_column columns[] = {
    {"JOB", "id", CELL_NAME},
    {"USER", "user", CELL_NAME},
    {"GPUS", "gpus", CELL_COUNT},
    {"REASON", "reason", CELL_TEXT},
    {"WARNED", "warned", CELL_TIME},
    {"STOPPED", "stopped", CELL_TIME},
    {"WON BACK", "won_back_seconds", CELL_GPU_TIME},
    {"WORKED AGAIN", "resumed", CELL_TIME},
    {0},
};

static void add_duration(char *target, const char *name, usec_t length)
{
    char text[32];

    snprintf(text, sizeof(text), "%lldms", (long long)(length / MSEC));
    client_add_parameter(target, TARGET_SIZE, name, length == FOREVER ? "never" : text);
}

static void add_share(char *target, const char *name, double share)
{
    char text[32];

    snprintf(text, sizeof(text), "%.6f%%", 100 * share);
    client_add_parameter(target, TARGET_SIZE, name, share > 0 ? text : "none");
}

static void add_list(char *target, const char *name, const char *list)
{
    char text[CONFIG_NAMES_SIZE + 1];

    /* A parameter may not be empty, and the quotes of a list's only name must stay that name's. */
    snprintf(text, sizeof(text), "%s%s", !*list || *list == NAMES_WHOLE ? "," : "", list);
    client_add_parameter(target, TARGET_SIZE, name, text);
}

static int add_sections(char *target, const struct config_sections *sections)
{
    char text[TARGET_SIZE];

    if (!sections_print(sections, text, sizeof(text)))
        return -1;
    client_add_parameter(target, TARGET_SIZE, "sections", *text ? text : "\n");
    return 0;
}

/* The server cannot read our file, so each setting that bears on the replay goes in the query. */
static void add_settings(char *target, const struct policy_settings *settings)
{
    char cap[32] = "none", most[32] = "none";

    if (settings->max_gpus_per_user.count)
        snprintf(cap, sizeof(cap), "%lld", (long long)settings->max_gpus_per_user.count);
    if (settings->max_gpus_per_user.share > 0)
        snprintf(cap, sizeof(cap), "%.6f%%", 100 * settings->max_gpus_per_user.share);
    if (settings->max_stops_per_hour)
        snprintf(most, sizeof(most), "%lld", (long long)settings->max_stops_per_hour);
    add_duration(target, "idle_warn", settings->idle_warn);
    add_duration(target, "idle_stop", settings->idle_stop);
    add_duration(target, "interval", settings->interval);
    add_duration(target, "checkpoint_grace", settings->checkpoint_grace);
    add_list(target, "max_gpus_per_user", cap);
    add_list(target, "max_stops_per_hour", most);
    /* Which signal it is changes nothing. */
    add_list(target, "checkpoint_signal", settings->checkpoint_signal ? "USR1" : "none");
    add_share(target, "warn_below", settings->warn_below);
    add_share(target, "stop_below", settings->stop_below);
    add_list(target, "stop_stalled", settings->stop_stalled ? "yes" : "no");
    add_list(target, "stop_partly_used", settings->stop_partly_used ? "yes" : "no");
    add_list(target, "stop_cpu_busy", settings->stop_cpu_busy ? "yes" : "no");
    add_list(target, "exempt_users", settings->exempt_users);
    add_list(target, "exempt_accounts", settings->exempt_accounts);
    add_list(target, "exempt_partitions", settings->exempt_partitions);
    add_list(target, "exempt_qos", settings->exempt_qos);
}

static void print_replay(const json_t *answer)
{
    json_t *jobs = json_object_get(answer, "jobs");
    size_t all = json_array_size(jobs);
    double won = 0, waited = 0, stop;

    field_number(answer, "won_back_seconds", &won);
    field_number(answer, "waiting_seconds", &waited);
    printf("From %s to %s, with idle_warn %s and idle_stop %s:\n",
           table_cell(answer, "since", CELL_TIME).text, table_cell(answer, "until", CELL_TIME).text,
           table_cell(answer, "idle_warn_seconds", CELL_DURATION).text,
           field_number(answer, "idle_stop_seconds", &stop)
               ? table_cell(answer, "idle_stop_seconds", CELL_DURATION).text
               : "never");
    if (field_integer(answer, "advised") > 0)
        printf("  advised   %s, of low use or a stall\n",
               table_count(field_integer(answer, "advised"), "job").text);
    printf("  warned    %s, of which %lld went on to use a GPU\n",
           table_count(field_integer(answer, "warned"), "job").text,
           (long long)field_integer(answer, "warned_and_resumed"));
    printf("  stopped   %s, of which %lld went on to use a GPU\n",
           table_count(field_integer(answer, "stopped"), "job").text,
           (long long)field_integer(answer, "stopped_and_resumed"));
    printf("  won back  %.1f GPU-hours\n", won / 3600);
    if (field_is(answer, "assume_waiting"))
        puts("This assumes that another user was waiting all the time.");
    else if (waited > 0)
        printf("Someone was waiting for %s of that time.\n",
               table_cell(answer, "waiting_seconds", CELL_DURATION).text);
    else
        puts("Nobody is recorded as waiting, so nothing is stopped. See --assume-waiting.");
    while (json_array_size(jobs) > SHOWN)
        json_array_remove(jobs, json_array_size(jobs) - 1);
    if (all > 0) {
        putchar('\n');
        table_print(stdout, "", columns, jobs);
    }
    if (all > SHOWN)
        printf("These are the first %d; --csv lists more.\n", SHOWN);
}

int policy_verb_replay(struct cli *cli, int argc, char **argv)
{
    static const struct option options[] = {
        {"since", required_argument, NULL, 's'},
        {"until", required_argument, NULL, 'u'},
        {"config", required_argument, NULL, 'c'},
        {"assume-waiting", no_argument, NULL, 'a'},
        FORMAT_OPTIONS,
        {0},
    };
    static struct config trial;
    char target[TARGET_SIZE] = "/api/v1/policy/replay";
    const char *since = NULL, *until = NULL, *file = NULL, *assume = NULL;
    int format = FORMAT_TABLE, option;
    struct error err;
    json_t *answer;

    while ((option = cli_option(cli, argc, argv, options)) != -1) {
        if (option == FORMAT_JSON || option == FORMAT_CSV)
            format = option;
        else if (option == 'a')
            assume = "1";
        else
            *(option == 's' ? &since : option == 'u' ? &until : &file) = optarg;
    }
    if (cli_no_arguments(cli, argc, argv) ||
        cli_add_window(cli, target, sizeof(target), since, until))
        return EXIT_USAGE;
    if (!since)
        return cli_usage(cli, "give a start time, as in --since 7d");
    if (file && config_load(&trial, file, &err) < 0)
        return cli_fail("%s", err.text);
    if (file)
        add_settings(target, &trial.policy);
    if (file && add_sections(target, &trial.sections) < 0)
        return cli_fail("%s has more sections than fit in a request of %d bytes", file,
                        TARGET_SIZE);
    client_add_parameter(target, sizeof(target), "assume_waiting", assume);
    if (!(answer = cli_get(cli, target, QUERY_TIMEOUT)))
        return EXIT_FAILED;
    if (format == FORMAT_JSON)
        cli_print_json(answer);
    else if (format == FORMAT_CSV)
        csv_print(CSV_FIELDS, json_object_get(answer, "jobs"));
    else
        print_replay(answer);
    json_decref(answer);
    return EXIT_OK;
}
