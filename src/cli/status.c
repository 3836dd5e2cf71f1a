/* gputally status. A cluster's GPUs are fetched only if they are few, or asked for. */
#include "cli/status.h"

#include "cli/cli.h"
#include "cli/client.h"
#include "util/text.h"

#define FEW_GPUS 32
#define SUMMARY  "/api/v1/summary"

#define USER_FIELDS                                                                                \
    "user,jobs,gpus,idle_gpus,longest_idle_seconds,waiting_jobs,waiting_gpus,wasteful_gpus"
#define NODE_FIELDS                                                                                \
    "node,address,state,total,free,held,outsider,idle,failed,stale,last_seen,problem,wasteful"

struct question {
    const char *by, *node, *user;
    int format;
    char target[TARGET_SIZE];
};

static bool is_hub(const json_t *summary)
{
    return text_equal(field_text(summary, "role"), "hub");
}

static int list_gpus(const struct cli *cli, const struct question *question, bool with_nodes)
{
    json_t *status = cli_get(cli, question->target, CLIENT_TIMEOUT);
    const json_t *gpus = json_object_get(status, "gpus");

    if (!status)
        return EXIT_FAILED;
    if (question->format == FORMAT_CSV)
        csv_print(GPU_FIELDS, gpus);
    else if (json_array_size(gpus) == 0 && (question->node || question->user))
        puts("No GPU matches.");
    else
        status_print_gpus(status, with_nodes);
    json_decref(status);
    return EXIT_OK;
}

static void list_from_summary(const struct question *question, const json_t *summary)
{
    bool users = text_equal(question->by, "user");

    if (question->format == FORMAT_TABLE) {
        puts(status_headline(summary).text);
        (users ? status_print_users : status_print_nodes)(summary);
    } else if (users) {
        csv_print(USER_FIELDS, json_object_get(summary, "users"));
    } else {
        json_t *rows = status_node_rows(summary);

        csv_print(NODE_FIELDS, rows);
        json_decref(rows);
    }
}

static int show(const struct cli *cli, const struct question *question, const json_t *summary)
{
    json_int_t gpus = field_integer(json_object_get(summary, "gpus"), "total");

    if (question->by && !text_equal(question->by, "gpu")) {
        list_from_summary(question, summary);
        return EXIT_OK;
    }
    if (!is_hub(summary)) {
        int status = list_gpus(cli, question, false);

        status_print_waiters(summary);
        return status;
    }
    if (question->by || question->node || question->user)
        return list_gpus(cli, question, true);
    status_print_cluster(summary);
    if (gpus > FEW_GPUS)
        puts("\nMore: status --by user|node|gpu, status --user U, status --node LIST, or top");
    if (gpus > FEW_GPUS || gpus == 0)
        return EXIT_OK;
    putchar('\n');
    return list_gpus(cli, question, true);
}

static int parse(const struct cli *cli, int argc, char **argv, struct question *question)
{
    static const struct option options[] = {
        {"by", required_argument, NULL, 'b'},
        {"node", required_argument, NULL, 'n'},
        {"user", required_argument, NULL, 'u'},
        FORMAT_OPTIONS,
        {0},
    };
    int option;

    while ((option = cli_option(cli, argc, argv, options)) != -1) {
        if (option == FORMAT_JSON || option == FORMAT_CSV)
            question->format = option;
        else
            *(option == 'b'   ? &question->by
              : option == 'n' ? &question->node
                              : &question->user) = optarg;
    }
    if (question->by && !text_in_list("user node gpu", question->by))
        return cli_usage(cli, "--by: '%s' is not user, node or gpu", question->by);
    if (question->by && !text_equal(question->by, "gpu") && (question->node || question->user))
        return cli_usage(cli, "--node and --user choose GPUs, so they cannot be used with --by %s",
                         question->by);
    return cli_no_arguments(cli, argc, argv) ||
                   cli_add_filter(cli, question->target, "--node", "node", question->node) ||
                   cli_add_filter(cli, question->target, "--user", "user", question->user)
               ? EXIT_USAGE
               : EXIT_OK;
}

int verb_status(struct cli *cli, int argc, char **argv)
{
    struct question question = {.target = "/api/v1/status"};
    json_t *summary;

    if (parse(cli, argc, argv, &question))
        return EXIT_USAGE;

    bool of_gpus = !question.by || text_equal(question.by, "gpu");
    if (question.format == FORMAT_JSON)
        return cli_pass_on(cli, of_gpus ? question.target : SUMMARY, CLIENT_TIMEOUT);
    if (question.format == FORMAT_CSV && of_gpus)
        return list_gpus(cli, &question, true);
    if (!(summary = cli_get(cli, SUMMARY, CLIENT_TIMEOUT)))
        return EXIT_FAILED;

    int status = show(cli, &question, summary);
    json_decref(summary);
    return status;
}
