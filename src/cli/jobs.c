/* gputally jobs. The daemon answers a page at a time; JSON and CSV are printed as the pages come.
 */
#include <limits.h>
#include <math.h>
#include <unistd.h>

#include "api/queries.h"
#include "cli/cli.h"
#include "cli/client.h"
#include "cli/job_text.h"
#include "cli/table.h"
#include "core/findings.h"
#include "core/verdict.h"
#include "util/json.h"
#include "util/log.h"
#include "util/text.h"
#include "util/units.h"

#define TABLE_LIMIT 100
#define ONLY_YOURS  "Only %s's jobs are listed; --all lists everyone's."

#define CSV_FIELDS                                                                                 \
    "id,alias,scheduler,scope,node,user,name,account,partition,qos,state,final,start,end,verdict," \
    "cpu_seconds,allocated_seconds,busy_seconds,idle_seconds,utilization,peak_memory_bytes,"       \
    "energy_joules,coverage,method,unheld_busy_seconds,gpus,key,node_names,idle_for_seconds,"      \
    "video_seconds,submit,wait_seconds,time_limit_seconds,end_reason,suspended_seconds,"           \
    "host_memory_peak_bytes,host_memory_allocated_bytes,wasteful,model,gpu_count,cpus,cpu_cores_"  \
    "used,"                                                                                        \
    "billed_seconds,billed_idle_seconds,cost,currency,array"

static const struct table_column columns[] = {
    {"JOB", "shown_id", CELL_NAME},
    {"CLUSTER", "shown_scope", CELL_NAME | CELL_OPTIONAL},
    {"USER", "user", CELL_NAME},
    {"NODE", "shown_node", CELL_TEXT | CELL_OPTIONAL},
    {"START", "start", CELL_TIME},
    {"STATE", "state", CELL_TEXT},
    {"GPUS", "gpu_count", CELL_COUNT},
    {"GPU TIME", "allocated_seconds", CELL_GPU_TIME},
    {"IDLE FOR", "shown_idle", CELL_DURATION | CELL_OPTIONAL},
    {"BUSY", "utilization", CELL_PERCENT},
    {"MEMORY", "peak_memory_bytes", CELL_BYTES},
    {"VERDICT", "shown_verdict", CELL_TEXT},
    {"WASTEFUL", "wasteful", CELL_TEXT | CELL_OPTIONAL},
    {0}, /* for one of `orders` */
    {0},
};

/* What --sort may name that the table does not show anyway. */
static const struct table_column orders[] = {
    {"END", "end", CELL_TIME},
    {"SUBMIT", "submit", CELL_TIME},
    {"WAIT", "wait_seconds", CELL_DURATION},
    {"BILLED", "billed_seconds", CELL_GPU_TIME},
    {"BUSY TIME", "busy_seconds", CELL_GPU_TIME},
    {"IDLE TIME", "billed_idle_seconds", CELL_GPU_TIME},
    {"IDLE TIME", "idle_seconds", CELL_GPU_TIME},
    {"ENERGY", "energy_joules", CELL_ENERGY},
    {"COST", "cost", CELL_MONEY},
    {"ACCOUNT", "account", CELL_NAME},
    {"PARTITION", "partition", CELL_NAME},
    {"NAME", "name", CELL_NAME},
};

struct listing {
    char target[TARGET_SIZE];
    const char *user;
    struct user caller; /* if it is the caller's jobs, though nobody asked for that */
    bool by_idleness;
    struct job_order order;
    int format;
    int64_t limit, count;
    json_t *rows; /* for the table */
};

/* The scope of a lease or a stay is only its node. */
static const char *cluster_of(const json_t *job)
{
    return text_equal(field_text(job, "scope"), field_text(job, "node")) ? ""
                                                                         : field_text(job, "scope");
}

static void describe(const struct listing *listing, json_t *job, bool of_hub)
{
    char verdict[64] = "";
    double idle;

    text_append(verdict, sizeof(verdict), "%.32s%s", field_text(job, "part_verdict"),
                !field_is(job, "partial") ? ""
                : of_hub                  ? " (in part)"
                                          : " (this node)");
    json_object_set(job, "shown_id",
                    json_object_get(job, *field_text(job, "alias") ? "alias" : "id"));
    json_object_set_new(job, "shown_verdict", json_string(verdict));
    job_text_round_use(job, job);
    if (of_hub)
        json_object_set_new(job, "shown_node", json_string(job_text_nodes(job, 1).text));
    if (field_is(job, "stale"))
        json_object_set_new(job, "state", json_string("stale"));
    if (field_number(job, "idle_for_seconds", &idle) &&
        (listing->by_idleness || (idle >= 1 && !*field_text(job, "end"))))
        json_object_set_new(job, "shown_idle", json_real(idle));
}

static void print_table(const struct cli *cli, const struct listing *listing, bool more)
{
    struct table_column shown[COUNT_OF(columns)];
    const char *first = "";
    bool clusters = false, of_hub = cli->server.hub;
    json_t *job;
    size_t i;

    json_array_foreach(listing->rows, i, job) {
        first = *first ? first : cluster_of(job);
        of_hub |= !text_equal(field_text(job, "node"),
                              field_text(json_array_get(listing->rows, 0), "node"));
        clusters |= *cluster_of(job) && !text_equal(first, cluster_of(job));
    }
    json_array_foreach(listing->rows, i, job) {
        describe(listing, job, of_hub);
        if (clusters)
            json_object_set_new(job, "shown_scope", json_string(cluster_of(job)));
    }
    memcpy(shown, columns, sizeof(shown));
    for (i = 0; i < COUNT_OF(orders); i++)
        if (text_equal(orders[i].field, store_order_field(&listing->order)))
            shown[COUNT_OF(shown) - 2] = orders[i];
    if (listing->count > 0)
        table_print(stdout, "", shown, listing->rows);
    else
        puts("No job matches.");
    if (more)
        printf("These are the %s %lld; --limit shows more.\n",
               listing->order.field ? "first" : "latest", (long long)listing->count);
}

/* Its models with " + " between them, and its cost to the cent. */
static void describe_for_csv(json_t *job)
{
    const json_t *gpus = json_object_get(job, "gpus"), *gpu;
    char models[512] = "";
    double cost;
    size_t i;

    json_array_foreach(gpus, i, gpu) {
        const char *name = field_text(gpu, "name");

        if (*name && field_find(job, "gpus", "name", name) == gpu &&
            (field_is(gpu, "held") || field_real(gpu, "allocated_seconds") > 0))
            text_append(models, sizeof(models), "%s%s", *models ? " + " : "", name);
    }
    json_object_set_new(job, "model", json_text(models));
    if (field_number(job, "cost", &cost))
        json_object_set_new(job, "cost", json_real(round(100 * cost) / 100));
}

static void take_page(struct listing *listing, const json_t *jobs, bool first)
{
    if (first && listing->format != FORMAT_TABLE)
        fputs(listing->format == FORMAT_JSON ? "{\"jobs\": [" : CSV_FIELDS "\n", stdout);
    for (size_t i = 0; listing->format == FORMAT_CSV && i < json_array_size(jobs); i++)
        describe_for_csv(json_array_get(jobs, i));
    if (listing->format == FORMAT_CSV)
        csv_print_rows(CSV_FIELDS, jobs);
    for (size_t i = 0; i < json_array_size(jobs); i++, listing->count++) {
        if (listing->format == FORMAT_TABLE)
            json_array_append(listing->rows, json_array_get(jobs, i));
        if (listing->format != FORMAT_JSON)
            continue;
        fputs(listing->count ? ",\n" : "\n", stdout);
        json_dumpf(json_array_get(jobs, i), stdout, JSON_FLAGS | JSON_ENSURE_ASCII);
    }
}

/* A user with no jobs is no error, but a name that nobody has is probably a slip. */
static bool is_unknown_user(const struct cli *cli, const char *name)
{
    char target[TARGET_SIZE] = "/api/v1/jobs?outsiders=1&limit=1";
    struct user user;
    json_t *answer;

    if (user_find(name, SECOND, &user, NULL) == 0 || errno != ENOENT)
        return false;
    client_add_parameter(target, sizeof(target), "user", name);
    client_ask(&cli->server, target, NULL, QUERY_TIMEOUT, &answer, NULL);

    bool unknown = answer && json_array_size(json_object_get(answer, "jobs")) == 0;
    json_decref(answer);
    return unknown;
}

/* Returns -1, or whether more jobs match than were taken. */
static int fetch(const struct cli *cli, struct listing *listing)
{
    json_int_t before = 0;

    do {
        char target[TARGET_SIZE + 64];
        json_t *page;

        snprintf(target, sizeof(target), "%s&limit=%lld", listing->target,
                 (long long)min64(listing->limit - listing->count, JOBS_PAGE_LIMIT));
        if (before)
            text_append(target, sizeof(target), "&before=%lld", (long long)before);
        if (!(page = cli_get(cli, target, QUERY_TIMEOUT)))
            return -1;

        const json_t *jobs = json_object_get(page, "jobs");
        if (!before && json_array_size(jobs) == 0 && listing->user && !*listing->caller.name &&
            is_unknown_user(cli, listing->user)) {
            json_decref(page);
            cli_fail("unknown user '%s'", listing->user);
            return -1;
        }
        if (!before)
            cli_warn_if_behind(page);
        take_page(listing, jobs, !before);
        before = field_integer(page, "next_before");
        json_decref(page);
    } while (before && listing->count < listing->limit);
    return before != 0;
}

static int check_verdicts(const struct cli *cli, const char *list)
{
    char known[256] = "";

    for (int verdict = 0; verdict <= VERDICT_EFFICIENT; verdict++)
        text_append(known, sizeof(known), "%s%s", verdict ? ", " : "", verdict_name(verdict));
    for (const char *next = list; next;) {
        char name[32];
        size_t length = strcspn(next, ",");

        snprintf(name, sizeof(name), "%.*s", (int)length, next);
        if (!text_in_list(known, name))
            return cli_usage(cli, "--verdict: '%s' is none of %s", name, known);
        next = next[length] ? next + length + 1 : NULL;
    }
    return EXIT_OK;
}

/* By uid where the name service fails: the books have both. */
static void choose_caller(struct listing *listing)
{
    char uid[16];

    snprintf(uid, sizeof(uid), "%u", (unsigned)getuid());
    if (user_find(uid, 2 * SECOND, &listing->caller, NULL) < 0)
        TEXT_COPY(listing->caller.name, uid);
    listing->user = listing->caller.name;
}

/* The value of each option by its letter: NULL if it is not given, and "" if it takes none. */
static int make_target(const struct cli *cli, const char *const *given, struct listing *listing)
{
    char *target = listing->target;
    struct error err;
    int64_t kinds = 0;
    usec_t idle;

    if (given['f'] && findings_parse_kinds(given['f'], &kinds, &err) < 0)
        return cli_usage(cli, "--finding: %s", err.text);
    if (given['S'] && store_parse_order(given['S'], &listing->order, &err) < 0)
        return cli_usage(cli, "--sort: %s", err.text);
    if (given['l'] && integer_parse(given['l'], 1, INT32_MAX, &listing->limit, &err) < 0)
        return cli_usage(cli, "--limit: %s", err.text);
    if (given['i'] && duration_parse(given['i'], &idle, &err) < 0)
        return cli_usage(cli, "--idle: %s", err.text);
    if (given['u'] && (!*given['u'] || strlen(given['u']) >= USER_NAME_SIZE))
        return cli_usage(cli, "--user takes a name of 1 to %d bytes", USER_NAME_SIZE - 1);
    if (given['u'] && given['A'])
        return cli_usage(cli, "give --user or --all, not both");
    listing->user = given['u'];
    listing->by_idleness = given['i'];
    if (cli->hub_from_file && !given['u'] && !given['A'] && !given['y'])
        choose_caller(listing);
    snprintf(target, TARGET_SIZE, "/api/v1/jobs?running=%d&outsiders=%d", !!given['r'],
             !!given['o']);
    client_add_parameter(target, TARGET_SIZE, "wasteful", given['w'] ? "1" : NULL);
    return check_verdicts(cli, given['V']) ||
                   cli_add_filter(cli, target, "--user", "user", listing->user) ||
                   cli_add_filter(cli, target, "--verdict", "verdict", given['V']) ||
                   cli_add_filter(cli, target, "--idle", "idle", given['i']) ||
                   cli_add_filter(cli, target, "--account", "account", given['a']) ||
                   cli_add_filter(cli, target, "--cluster", "scope", given['c']) ||
                   cli_add_filter(cli, target, "--node", "node", given['n']) ||
                   cli_add_filter(cli, target, "--name", "name", given['N']) ||
                   cli_add_filter(cli, target, "--partition", "partition", given['p']) ||
                   cli_add_filter(cli, target, "--array", "array", given['y']) ||
                   cli_add_filter(cli, target, "--finding", "finding", given['f']) ||
                   cli_add_filter(cli, target, "--sort", "sort", given['S']) ||
                   cli_add_window(cli, target, TARGET_SIZE, given['s'], given['U'])
               ? EXIT_USAGE
               : EXIT_OK;
}

static int parse(const struct cli *cli, int argc, char **argv, struct listing *listing)
{
    static const struct option options[] = {
        {"user", required_argument, NULL, 'u'},
        {"all", no_argument, NULL, 'A'},
        {"running", no_argument, NULL, 'r'},
        {"outsiders", no_argument, NULL, 'o'},
        {"verdict", required_argument, NULL, 'V'},
        {"idle", required_argument, NULL, 'i'},
        {"wasteful", no_argument, NULL, 'w'},
        {"node", required_argument, NULL, 'n'},
        {"account", required_argument, NULL, 'a'},
        {"cluster", required_argument, NULL, 'c'},
        {"name", required_argument, NULL, 'N'},
        {"partition", required_argument, NULL, 'p'},
        {"array", required_argument, NULL, 'y'},
        {"finding", required_argument, NULL, 'f'},
        {"sort", required_argument, NULL, 'S'},
        {"since", required_argument, NULL, 's'},
        {"until", required_argument, NULL, 'U'},
        {"limit", required_argument, NULL, 'l'},
        FORMAT_OPTIONS,
        {0},
    };
    const char *given[CHAR_MAX + 1] = {0};
    int option;

    while ((option = cli_option(cli, argc, argv, options)) != -1) {
        listing->format = option == FORMAT_JSON || option == FORMAT_CSV ? option : listing->format;
        given[option] = optarg ? optarg : "";
    }
    listing->limit = listing->format == FORMAT_TABLE ? TABLE_LIMIT : INT64_MAX;
    return cli_no_arguments(cli, argc, argv) ? EXIT_USAGE : make_target(cli, given, listing);
}

int verb_jobs(struct cli *cli, int argc, char **argv)
{
    struct listing listing = {0};
    int status = parse(cli, argc, argv, &listing);

    if (status != EXIT_OK)
        return status;
    listing.rows = json_array();

    int more = fetch(cli, &listing);
    if (more >= 0 && listing.format == FORMAT_JSON)
        puts("\n]}");
    if (more >= 0 && listing.format == FORMAT_TABLE)
        print_table(cli, &listing, more);
    if (more >= 0 && *listing.caller.name && listing.format == FORMAT_TABLE)
        printf(ONLY_YOURS "\n", listing.caller.name);
    else if (more >= 0 && *listing.caller.name)
        log_info(ONLY_YOURS, listing.caller.name);
    json_decref(listing.rows);
    return more < 0 ? EXIT_FAILED : EXIT_OK;
}
