/* gputally gpu: an admin's verbs for sick GPUs, and for work on the driver. */
#include <unistd.h>

#include "cli/cli.h"
#include "cli/client.h"
#include "cli/table.h"
#include "util/array.h"
#include "util/text.h"
#include "util/units.h"

#define USUAL_DETACHMENT HOUR
#define DRIVER_PATIENCE  (15 * SECOND) /* for it to be closed, or to answer again */
#define STATUS           "/api/v1/status"

struct order {
    const char *gpus, *reason, *since, *until, *limit;
    usec_t duration;
    int format;
};

#define LABEL(gpu) table_cell(gpu, "index", CELL_COUNT).text

static bool is_fit(const json_t *gpu)
{
    return text_equal(field_text(gpu, "health"), "good");
}

static void print_standing(const json_t *gpu)
{
    char safe[1024];

    printf("GPU %s: %s\n", LABEL(gpu),
           is_fit(gpu) ? "in service"
                       : text_printable(safe, sizeof(safe), field_text(gpu, "problem")));
}

/* Takes over the body. */
static json_t *post(const struct cli *cli, const char *target, json_t *body)
{
    json_t *answer = body ? cli_post(cli, target, body, CLIENT_TIMEOUT) : NULL;

    if (!body)
        cli_fail("the arguments are not UTF-8 text");
    json_decref(body);
    return answer;
}

static int change_service(const struct cli *cli, const struct order *order, bool out)
{
    json_t *answer = post(cli, out ? "/api/v1/gpu/withdraw" : "/api/v1/gpu/restore",
                          json_pack("{s:s, s:s?}", "gpus", order->gpus, "reason", order->reason));
    json_t *gpus = json_object_get(answer, "gpus"), *gpu;
    size_t i;

    if (!answer)
        return EXIT_FAILED;
    if (order->format == FORMAT_JSON)
        cli_print_json(answer);
    else if (json_array_size(gpus) == 0)
        printf("Done. The driver does not list %s now, and neither does `gputally status`.\n",
               strchr(order->gpus, ',') ? "them" : "it");
    json_array_foreach(order->format == FORMAT_JSON ? NULL : gpus, i, gpu) {
        print_standing(gpu);
        if (out && json_array_size(json_object_get(gpu, "tenants")) > 0)
            printf("GPU %s: it is still in use; nothing on it has been stopped\n", LABEL(gpu));
    }
    json_decref(answer);
    return EXIT_OK;
}

static int withdraw(const struct cli *cli, const struct order *order)
{
    return change_service(cli, order, true);
}

static int restore(const struct cli *cli, const struct order *order)
{
    return change_service(cli, order, false);
}

static int detach(const struct cli *cli, const struct order *order)
{
    usec_t deadline = clock_boot() + DRIVER_PATIENCE;
    json_t *answer, *pids;
    int status = EXIT_OK;

    for (;; usleep(100 * MSEC)) {
        answer = post(cli, "/api/v1/gpu/detach",
                      json_pack("{s:I}", "duration_us", (json_int_t)order->duration));
        pids = json_object_get(answer, "pids");
        if (json_array_size(pids) == 0 || clock_boot() >= deadline)
            break;
        json_decref(answer);
    }
    if (!answer)
        return EXIT_FAILED;
    if (json_array_size(pids) > 0)
        status = cli_fail(
            "the daemon has closed the driver, but its process %lld is stuck in the driver and "
            "cannot be killed; you may need to reboot",
            (long long)json_integer_value(json_array_get(pids, 0)));
    else
        printf("Detached. Nothing is measured until `gputally gpu attach`, or %s.\n",
               table_cell(answer, "until", CELL_TIME).text);
    json_decref(answer);
    return status;
}

/* Prints why each GPU is unfit, or the driver's problem once. Returns the exit status. */
static int judge(const json_t *status)
{
    const json_t *gpus = json_object_get(status, "gpus");
    const char *problem = field_text(status, "driver_problem");
    int result = *problem ? EXIT_FAILED : EXIT_OK;
    char safe[512];

    if (*problem)
        printf("Driver: %s\n", text_printable(safe, sizeof(safe), problem));
    for (size_t i = 0; i < json_array_size(gpus) && !*problem; i++) {
        if (!is_fit(json_array_get(gpus, i))) {
            print_standing(json_array_get(gpus, i));
            result = EXIT_FAILED;
        }
    }
    return result;
}

static bool has_answered(const json_t *status)
{
    const json_t *gpus = json_object_get(status, "gpus");

    for (size_t i = 0; i < json_array_size(gpus); i++)
        if (text_in_list("stale failed", field_text(json_array_get(gpus, i), "health")))
            return false;
    return !*field_text(status, "driver_problem");
}

static int attach(const struct cli *cli, const struct order *order)
{
    usec_t deadline = clock_boot() + DRIVER_PATIENCE;
    json_t *answer = post(cli, "/api/v1/gpu/attach", json_object());

    (void)order;
    while (answer) {
        json_decref(answer);
        usleep(100 * MSEC);
        if ((answer = cli_get(cli, STATUS, CLIENT_TIMEOUT)) &&
            (has_answered(answer) || clock_boot() >= deadline))
            break;
    }
    if (!answer)
        return EXIT_FAILED;

    bool works = !*field_text(answer, "driver_problem");
    if (works)
        printf(
            "Attached, with %s.\n",
            table_count((json_int_t)json_array_size(json_object_get(answer, "gpus")), "GPU").text);
    judge(answer);
    json_decref(answer);
    return works ? EXIT_OK : cli_fail("the driver does not answer yet; the daemon keeps trying");
}

static int check(const struct cli *cli, const struct order *order)
{
    json_t *status = cli_get(cli, STATUS, CLIENT_TIMEOUT);
    int result = status ? judge(status) : EXIT_FAILED;

    (void)order;
    json_decref(status);
    return result;
}

static int list_events(const struct cli *cli, const struct order *order)
{
    static const struct table_column columns[] = {
        {"TIME", "time", CELL_TIME},
        {"NODE", "node", CELL_NAME},
        {"GPU", "index", CELL_COUNT},
        {"EVENT", "text", CELL_TEXT},
        {0},
    };
    char target[TARGET_SIZE] = "/api/v1/events";

    if (cli_add_window(cli, target, sizeof(target), order->since, order->until) ||
        cli_add_filter(cli, target, "--limit", "limit", order->limit))
        return EXIT_USAGE;

    json_t *answer = cli_get(cli, target, QUERY_TIMEOUT),
           *events = json_object_get(answer, "events");
    if (!answer)
        return EXIT_FAILED;
    if (order->format == FORMAT_JSON)
        cli_print_json(answer);
    else if (order->format == FORMAT_CSV)
        csv_print("time,node,index,instance,uuid,kind,xid,count,text", events);
    else if (json_array_size(events) == 0)
        puts("No GPU event is recorded for that time.");
    else
        table_print(stdout, "", columns, events);
    json_decref(answer);
    return EXIT_OK;
}

static const struct action {
    const char *name;
    int (*run)(const struct cli *cli, const struct order *order);
    bool takes_gpus;
    const char *options; /* their letters */
} actions[] = {
    {"withdraw", withdraw, true, "rj"}, {"restore", restore, true, "j"},
    {"detach", detach, false, "f"},     {"attach", attach, false, ""},
    {"check", check, false, ""},        {"events", list_events, false, "suljv"},
};

static int parse(const struct cli *cli, const struct action *action, int argc, char **argv,
                 struct order *order)
{
    static const struct option options[] = {
        {"reason", required_argument, NULL, 'r'},
        {"for", required_argument, NULL, 'f'},
        {"since", required_argument, NULL, 's'},
        {"until", required_argument, NULL, 'u'},
        {"limit", required_argument, NULL, 'l'},
        FORMAT_OPTIONS,
        {0},
    };
    struct error err;
    int option;

    while ((option = cli_option(cli, argc, argv, options)) != -1) {
        if (!strchr(action->options, option))
            return cli_usage(cli, "that option cannot be used with %s", action->name);
        if (option == 'f' && duration_parse(optarg, &order->duration, &err) < 0)
            return cli_usage(cli, "--for: %s", err.text);
        order->format = option == FORMAT_JSON || option == FORMAT_CSV ? option : order->format;
        order->reason = option == 'r' ? optarg : order->reason;
        order->since = option == 's' ? optarg : order->since;
        order->until = option == 'u' ? optarg : order->until;
        order->limit = option == 'l' ? optarg : order->limit;
    }
    if (action->takes_gpus && optind == argc)
        return cli_usage(cli, "say which GPUs, by index or UUID");
    if (action->takes_gpus)
        order->gpus = argv[optind++];
    return cli_no_arguments(cli, argc, argv);
}

int verb_gpu(struct cli *cli, int argc, char **argv)
{
    struct order order = {.duration = USUAL_DETACHMENT};
    const struct action *action = actions;

    while (action < actions + COUNT_OF(actions) && (argc < 2 || !text_equal(argv[1], action->name)))
        action++;
    if (action == actions + COUNT_OF(actions)) {
        cli_no_options(cli, argc, argv);
        return cli_usage(cli, "say withdraw, restore, detach, attach, check or events");
    }
    if (parse(cli, action, argc - 1, argv + 1, &order))
        return EXIT_USAGE;
    /* An index means something only on its own node. */
    if (action->run != list_events && cli->server.hub && !cli->hub_from_file)
        return cli_usage(cli, "run %s on the GPU's node, with --local in place of a hub",
                         action->name);
    if (action->run != list_events)
        cli->server = (struct endpoint){.path = cli->socket};
    return action->run(cli, &order);
}
