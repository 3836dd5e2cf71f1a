/* gputally setup node, and gputally setup hub. Each checks all that it can before it changes
 * anything, and changes nothing when it is run again. */
#include <unistd.h>

#include "cli/setup.h"
#include "http/munge.h"
#include "util/text.h"

#define NODE_UNIT       "gputallyd"
#define HUB_UNIT        "gputally-hub"
#define NODE_LISTEN     "0.0.0.0:9840"
#define HUB_LISTEN      "0.0.0.0:9850"
#define CONNECT_TIMEOUT (3 * SECOND)
#define MOST_SILENT     8 /* nodes that are named; the rest are then not tried */

struct setup {
    struct machine machine;
    const char *hub, *nodes, *scheduler_name; /* the options, or NULL */
    bool force;
    const struct scheduler *scheduler; /* NULL on a site without one */
    const struct scheduler_cli *hooks;
};

static struct config wanted; /* with the options set */

static int check_option(const struct cli *cli, const char *flag, const char *section,
                        const char *key)
{
    struct error err;

    if (!*optarg || !text_is_printable(optarg) || strpbrk(optarg, "#;\"'"))
        return cli_usage(cli, "%s needs a value, with no #, ; or quotation mark", flag);
    if (config_set(&wanted, section, key, optarg, &err) < 0)
        return cli_usage(cli, "%s: %s", flag, err.text);
    return EXIT_OK;
}

static int take_options(struct setup *setup, const struct cli *cli, int argc, char **argv,
                        const struct option *options)
{
    int option, status = EXIT_OK;

    wanted = cli->config;
    while (status == EXIT_OK && (option = cli_option(cli, argc, argv, options)) != -1) {
        setup->machine.changes.dry_run |= option == 'd';
        setup->force |= option == 'f';
        if (option == 'H' && !(status = check_option(cli, "--hub", "client", "hub")))
            setup->hub = wanted.client.hub;
        if (option == 'n' && !(status = check_option(cli, "--nodes", "hub", "nodes")))
            setup->nodes = wanted.hub.nodes;
        if (option == 's' && !(status = check_option(cli, "--scheduler", "policy", "scheduler")))
            setup->scheduler_name = optarg;
    }
    return status == EXIT_OK ? cli_no_arguments(cli, argc, argv) : status;
}

/* A site that says `leases` has no scheduler, whatever is installed. */
static int find_scheduler(struct setup *setup, struct error *err)
{
    if (setup->scheduler_name || *wanted.policy.scheduler)
        setup->scheduler = scheduler_find(wanted.policy.scheduler);
    else if (!(setup->scheduler = scheduler_of_site(&wanted, err)) && errno != ENOENT)
        return error_set(err, "%s; choose one with --scheduler", err->text);
    for (size_t i = 0; setup->scheduler && cli_schedulers[i]; i++)
        if (text_equal(cli_schedulers[i]->name, setup->scheduler->name))
            setup->hooks = cli_schedulers[i];
    return 0;
}

static int check_munge(const struct config *config, struct error *err)
{
    char *credential =
        config->hub.auth ? credential_seal(config->munge.socket, "", 0, NO_UID, err) : NULL;
    bool works = credential || !config->hub.auth;

    free(credential);
    return works ? 0
                 : error_set(err, "%s; a cluster needs munged on every machine, all with one key",
                             err->text);
}

static bool applies_hooks(const struct setup *setup)
{
    return setup->hooks && setup->hooks->apply;
}

/* Returns how many changes the scheduler's settings need. */
static int try_hooks(const struct setup *setup, struct error *err)
{
    struct changes trial = {.dry_run = true, .on_head = setup->machine.changes.on_head};

    if (applies_hooks(setup) && setup->hooks->apply(&setup->machine.request, &trial, err) < 0)
        return -1;
    return trial.count;
}

static int prepare(struct setup *setup, const struct cli *cli, struct error *err)
{
    struct machine *machine = &setup->machine;
    char folder[PATH_MAX];

    if (machine_describe(machine, cli, NULL, err) < 0)
        return -1;
    /* With another file, this is not the installation that the units start. */
    if (machine->request.config_path) {
        TEXT_COPY(folder, machine->request.config_path);
        *strrchr(folder, '/') = '\0';
        if (machine_describe(machine, cli, *folder ? folder : "/", err) < 0)
            return -1;
    } else if (geteuid() != 0 && !machine->changes.dry_run) {
        return error_set(err, "this changes " CONFIG_DEFAULT_PATH ", so run it as root");
    }
    machine->changes.out = stdout;
    machine->changes.services =
        !machine->request.config_path && access("/run/systemd/system", F_OK) == 0;
    return check_munge(&cli->config, err) < 0 ? -1 : find_scheduler(setup, err);
}

static void begin(const struct setup *setup)
{
    if (setup->machine.changes.dry_run)
        puts("This is a dry run: nothing below is done.");
}

static int finish(struct setup *setup, struct error *err)
{
    struct changes *changes = &setup->machine.changes;

    if (applies_hooks(setup) && setup->hooks->apply(&setup->machine.request, changes, err) < 0)
        return -1;
    if (!changes->count)
        puts("Nothing needed to change.");
    if (setup->hooks && !setup->hooks->apply && setup->hooks->setup)
        printf("The scheduler's own settings are not changed. `gputally setup %s` prints them.\n",
               setup->hooks->name);
    return 0;
}

/* `listen` is what the file had before, and `usual` what it has now if that was nothing. */
static int start(struct setup *setup, struct machine_daemon daemon, const char *listen,
                 const char *usual, struct error *err)
{
    daemon.listen = !*listen || text_equal(listen, usual) ? usual : NULL;
    if (text_after(listen, "127.") || text_after(listen, "[::1]") ||
        text_after(listen, "localhost") || text_equal(listen, "off"))
        changes_remark(&setup->machine.changes, "With listen = %s, no other machine can reach %s.",
                       listen, daemon.unit);
    return machine_start(&setup->machine, &daemon, err);
}

/* The hub need not run yet, but a slip in its name is found now. */
static int check_hub_address(const char *address, struct error *err)
{
    struct endpoint hub;

    if (endpoint_parse(&hub, address, err) < 0)
        return -1;

    int fd = endpoint_connect(&hub, CONNECT_TIMEOUT, err);
    if (fd >= 0)
        close(fd);
    return fd < 0 && errno == ENXIO ? -1 : 0;
}

static int set_up_node(struct setup *setup, const struct cli *cli, struct error *err)
{
    const struct config *config = &cli->config;
    struct machine *machine = &setup->machine;

    if (prepare(setup, cli, err) < 0 || check_hub_address(wanted.client.hub, err) < 0 ||
        try_hooks(setup, err) < 0)
        return -1;

    bool has_daemon = machine_has_daemon(machine, NODE_UNIT);
    const struct machine_key keys[] = {
        {"client", "hub", setup->hub, config->client.hub, true},
        {"node", "listen", has_daemon ? NODE_LISTEN : NULL, config->node.listen, false},
    };
    begin(setup);
    if (machine_set_keys(machine, keys, COUNT_OF(keys), err) < 0 ||
        (has_daemon &&
         start(setup, (struct machine_daemon){NODE_UNIT, .socket = config->node.socket},
               config->node.listen, NODE_LISTEN, err) < 0))
        return -1;
    if (!has_daemon)
        puts(NODE_UNIT " is not installed, so this machine can ask the hub but is not measured.");
    return finish(setup, err);
}

int setup_node(struct cli *cli, int argc, char **argv)
{
    static const struct option options[] = {
        {"hub", required_argument, NULL, 'H'},
        {"scheduler", required_argument, NULL, 's'},
        {"dry-run", no_argument, NULL, 'd'},
        {0},
    };
    static struct setup setup;
    struct error err;

    if (take_options(&setup, cli, argc, argv, options) != EXIT_OK)
        return EXIT_USAGE;
    if (!*wanted.client.hub)
        return cli_usage(cli, "name the hub's machine, as in `gputally setup node --hub head`");
    return set_up_node(&setup, cli, &err) < 0 ? cli_fail("%s", err.text) : EXIT_OK;
}

static bool answers(const char *host, int port)
{
    char address[HOSTLIST_NAME_SIZE + 8];
    struct endpoint node;

    snprintf(address, sizeof(address), "%s:%d", host, port);

    int fd = endpoint_parse(&node, address, NULL) < 0
                 ? -1
                 : endpoint_connect(&node, CONNECT_TIMEOUT, NULL);
    if (fd >= 0)
        close(fd);
    return fd >= 0;
}

/* Returns whether all answer: those with GPUs, or `every` one. */
static bool call_nodes(const struct setup *setup, const scheduler_nodes *nodes, bool every)
{
    int port = scheduler_nodes_port(wanted.hub.nodes), silent = 0;
    char names[MOST_SILENT * 66] = "";
    size_t with_gpus = 0;

    port = port ? port : CONFIG_NODE_PORT;
    ARRAY_FOREACH(node, nodes) {
        with_gpus += node->gpus == NODE_HAS_GPUS;
        if (silent < MOST_SILENT && (every || node->gpus == NODE_HAS_GPUS) &&
            !answers(node->host, port))
            text_append(names, sizeof(names), "%s%.64s", silent++ ? ", " : "", node->name);
    }
    changes_remark(&setup->machine.changes, "Nodes with GPUs in %s: %zu of %zu.",
                   setup->scheduler->name, with_gpus, nodes->count);
    if (silent)
        changes_remark(&setup->machine.changes,
                       NODE_UNIT " does not answer on port %d of: %s%s. Run `gputally setup node` "
                                 "there, and check the firewall.",
                       port, names, silent == MOST_SILENT ? ", and perhaps more" : "");
    return !silent;
}

/* Naming it puts its jobs under the policy that the file has. Only the admin may do that to one
 * that acts. */
static const char *scheduler_to_name(const struct setup *setup)
{
    if (*wanted.policy.scheduler || !setup->scheduler)
        return *wanted.policy.scheduler ? wanted.policy.scheduler : NULL;
    if (wanted.policy.mode <= POLICY_MODE_OBSERVE)
        return setup->scheduler->name;
    printf("Your [policy] warns or stops jobs. To apply it to the scheduler's jobs too, add "
           "--scheduler %s.\n",
           setup->scheduler->name);
    return NULL;
}

static int set_up_hub(struct setup *setup, const struct cli *cli, scheduler_nodes *nodes,
                      struct error *err)
{
    const struct config *config = &cli->config;
    struct machine *machine = &setup->machine;

    if (prepare(setup, cli, err) < 0)
        return -1;
    if (!machine_has_daemon(machine, HUB_UNIT))
        return error_set(err, HUB_UNIT " is not installed on this machine");

    const struct scheduler *scheduler = setup->scheduler;
    bool listed = scheduler && scheduler->nodes;
    if (!listed && (!*wanted.hub.nodes || scheduler_nodes_port(wanted.hub.nodes)))
        return error_set(err,
                         "no scheduler is found that could name the nodes; put its commands on "
                         "PATH, or name them, as in --nodes 'gpu[01-16]'");

    int hook_changes =
        listed && scheduler->nodes(config, nodes, err) < 0 ? -1 : try_hooks(setup, err);
    if (hook_changes < 0)
        return -1;
    begin(setup);

    const struct machine_key keys[] = {
        {"hub", "nodes", setup->nodes ? setup->nodes : NODES_AUTO, config->hub.nodes, setup->nodes},
        {"hub", "listen", HUB_LISTEN, config->hub.listen, false},
        {"policy", "scheduler", scheduler_to_name(setup), config->policy.scheduler,
         setup->scheduler_name},
    };
    if (machine_set_keys(machine, keys, COUNT_OF(keys), err) < 0 ||
        (scheduler && machine_pass_environment(machine, HUB_UNIT, scheduler, err) < 0))
        return -1;

    struct machine_daemon hub = {HUB_UNIT, config->hub.socket,
                                 .outdated = machine->changes.count > 0};
    if (start(setup, hub, config->hub.listen, HUB_LISTEN, err) < 0)
        return -1;
    /* A head that has GPUs shares the file with its own daemon. */
    if (hub.outdated && machine->changes.services && changes_unit_is("is-active", NODE_UNIT) &&
        changes_systemctl(&machine->changes, "reload", NODE_UNIT, err) < 0)
        return -1;
    if (listed && !call_nodes(setup, nodes, hook_changes > 0) && hook_changes > 0 && !setup->force)
        return error_set(err,
                         "the scheduler's settings are not changed yet, since jobs would then fail "
                         "on a node without gputally. Set those nodes up and run this again; "
                         "or add --force if they are ready, or are down");
    return finish(setup, err);
}

int setup_hub(struct cli *cli, int argc, char **argv)
{
    static const struct option options[] = {
        {"nodes", required_argument, NULL, 'n'},
        {"scheduler", required_argument, NULL, 's'},
        {"force", no_argument, NULL, 'f'},
        {"dry-run", no_argument, NULL, 'd'},
        {0},
    };
    static struct setup setup = {.machine.changes.on_head = true};
    scheduler_nodes nodes = {0};
    struct error err;

    if (take_options(&setup, cli, argc, argv, options) != EXIT_OK)
        return EXIT_USAGE;

    int result = set_up_hub(&setup, cli, &nodes, &err);
    array_free(&nodes);
    return result < 0 ? cli_fail("%s", err.text) : EXIT_OK;
}
