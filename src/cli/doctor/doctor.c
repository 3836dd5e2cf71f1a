/* gputally doctor: gathers the evidence, and runs the checks. */
#include "cli/doctor/doctor.h"

#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

#include "cli/client.h"
#include "cli/schedulers.h"
#include "util/command.h"
#include "util/text.h"
#include "util/units.h"

#define HARDWARE_USUAL_LENGTH (5 * MINUTE)

static bool has_stale_gpu(const json_t *driver)
{
    const json_t *gpus = json_object_get(driver, "gpus");

    for (size_t i = 0; i < json_array_size(gpus); i++)
        if (text_equal(field_text(json_array_get(gpus, i), "health"), "stale"))
            return true;
    return false;
}

static bool hangs(const json_t *driver)
{
    return text_equal(field_text(driver, "fault"), "hung") ||
           json_array_size(json_object_get(driver, "stuck_pids")) > 0;
}

static bool is_undecided(const json_t *driver)
{
    return text_equal(field_text(driver, "fault"), "none") && !hangs(driver) &&
           (*field_text(driver, "problem") || has_stale_gpu(driver));
}

/* Returns false if the socket turns out to be a hub's. */
static bool gather(struct doctor *doctor)
{
    usec_t deadline = clock_boot() + DOCTOR_START_UP_WAIT;

    for (;;) {
        int status = client_request(doctor->cli->socket, "/api/v1/health", NULL, CLIENT_TIMEOUT,
                                    &doctor->health, &doctor->silence);

        doctor->silence_errno = status < 0 ? errno : 0;
        doctor->driver = json_object_get(doctor->health, "driver");
        if (!is_undecided(doctor->driver) || clock_boot() > deadline)
            break;
        json_decref(doctor->health);
        usleep(200 * MSEC);
    }
    if (text_equal(field_text(doctor->health, "role"), "hub")) {
        doctor->hub_server = (struct endpoint){.hub = true, .path = doctor->cli->socket};
        json_decref(doctor->health);
        doctor->health = NULL;
        return false;
    }
    /* A call that hangs may be beyond killing, so add none to those that the daemon has. */
    if (!hangs(doctor->driver) && !is_undecided(doctor->driver))
        doctor->probe = doctor_probe();
    if (!doctor->driver)
        doctor->driver = doctor->probe;
    doctor->cost = doctor_cost(doctor);
    return true;
}

/* A hub on this machine is checked even if it is stopped, or if the machine is also a node. */
static struct endpoint find_hub(const struct cli *cli)
{
    const struct config *config = &cli->config;

    if (!cli->server.hub && !cli->server_named &&
        (access(config->hub.socket, F_OK) == 0 ||
         (*config->hub.nodes && access(config->hub.state_dir, F_OK) == 0)))
        return (struct endpoint){.hub = true, .path = config->hub.socket};
    return cli->server;
}

/* GPU nodes and login nodes often share one file, with its hub line. */
static bool wants_node_checks(const struct doctor *doctor)
{
    const struct cli *cli = doctor->cli;

    return !doctor->hub_server.hub ||
           (!cli->server_named &&
            (access(cli->socket, F_OK) == 0 || access(cli->config.node.state_dir, F_OK) == 0));
}

struct call {
    const struct doctor *doctor;
    doctor_check *check;
};

static int run_in_child(void *arg)
{
    const struct call *call = arg;

    /* If it sticks, it must not hold open a pipe that somebody reads to its end. */
    close(STDOUT_FILENO);
    close(STDERR_FILENO);
    call->check(call->doctor);
    return 0;
}

static void run_check(struct doctor *doctor, const char *name, doctor_check *check)
{
    struct call call = {doctor, check};

    doctor->check = name;
    doctor_begin_step(doctor);
    if (!check || command_guard_until(run_in_child, &call, &doctor->notes->deadline) == 0)
        return;
    if (errno == ETIMEDOUT) {
        doctor_say(doctor, LEVEL_UNCHECKED, "unchecked", "this check made no progress for %s",
                   duration_format(DOCTOR_STEP_TIMEOUT).text);
        doctor_fix(doctor, "Look for a file system, a name service or a scheduler that hangs.");
    } else {
        doctor_say(doctor, LEVEL_UNCHECKED, "unchecked", "this check could not be completed");
        doctor_fix(doctor, "Run doctor again. If this happens again, please report it as a bug.");
    }
}

static void check_node(struct doctor *doctor)
{
    run_check(doctor, "daemon", doctor_check_daemon);
    run_check(doctor, "spool", doctor_check_spool);
    run_check(doctor, "ledger", doctor_check_ledger);
    run_check(doctor, "driver", doctor_check_driver);
    run_check(doctor, "gpus", doctor_check_gpus);
    for (int vendor = 0; vendor < gpu_vendor_count; vendor++)
        run_check(doctor, gpu_vendors[vendor]->name, vendor_doctors[vendor]->check);
    run_check(doctor, "calls", doctor_check_calls);
    run_check(doctor, "pids", doctor_check_namespace);
    for (size_t i = 0; cli_schedulers[i]; i++)
        run_check(doctor, cli_schedulers[i]->name, cli_schedulers[i]->doctor);
    run_check(doctor, "policy", doctor_check_policy);
    run_check(doctor, "policy", doctor_check_notify);
    run_check(doctor, "privacy", doctor_check_privacy);
    run_check(doctor, "holders", doctor_check_holders);
    run_check(doctor, "cost", doctor_check_cost);
}

static void check_hub(struct doctor *doctor)
{
    run_check(doctor, "hub", doctor_check_hub);
    if (!doctor->hub)
        return;
    run_check(doctor, "config", doctor_check_hub_config);
    run_check(doctor, "store", doctor_check_hub_store);
    run_check(doctor, "nodes", doctor_check_hub_nodes);
    run_check(doctor, "queue", doctor_check_hub_queue);
    run_check(doctor, "nodes", doctor_check_listed_nodes);
    run_check(doctor, "jobs", doctor_check_booked_jobs);
    run_check(doctor, "jobs", doctor_check_hub_summaries);
    run_check(doctor, "policy", doctor_check_hub_policy);
    run_check(doctor, "policy", doctor_check_hub_notify);
    for (size_t i = 0; doctor->hub_config && cli_schedulers[i]; i++) {
        const struct scheduler_cli *it = cli_schedulers[i];

        if (text_equal(it->name, field_text(doctor->hub_queue, "scheduler")) &&
            !doctor_has_said(doctor, "queue_unread"))
            run_check(doctor, it->name, it->doctor_hub);
    }
    run_check(doctor, "privacy", doctor_check_hub_privacy);
    run_check(doctor, "munge", doctor_check_hub_identity);
}

static int take_options(const struct cli *cli, int argc, char **argv, bool *hardware,
                        struct hardware_options *hardware_options)
{
    static const struct option options[] = {
        {"json", no_argument, NULL, 'j'},         {"hardware", no_argument, NULL, 'H'},
        {"gpu", required_argument, NULL, 'g'},    {"for", required_argument, NULL, 'f'},
        {"output", required_argument, NULL, 'o'}, {0},
    };
    bool for_hardware = false;
    struct error err;
    int option;

    while ((option = cli_option(cli, argc, argv, options)) != -1) {
        hardware_options->as_json |= option == 'j';
        *hardware |= option == 'H';
        for_hardware |= option != 'j';
        hardware_options->gpu = option == 'g' ? optarg : hardware_options->gpu;
        hardware_options->output = option == 'o' ? optarg : hardware_options->output;
        if (option == 'f' && duration_parse(optarg, &hardware_options->length, &err) < 0)
            return cli_usage(cli, "--for: %s", err.text);
    }
    if (for_hardware && !*hardware)
        return cli_usage(cli, "--gpu, --for and --output need --hardware");
    if (hardware_options->length < 20 * SECOND || hardware_options->length > HOUR)
        return cli_usage(cli, "--for: the check lasts from 20s to 1h");
    return cli_no_arguments(cli, argc, argv);
}

int verb_doctor(struct cli *cli, int argc, char **argv)
{
    struct hardware_options options = {.length = HARDWARE_USUAL_LENGTH};
    struct doctor doctor = {.cli = cli, .hub_server = find_hub(cli)};
    bool hardware = false;

    if (take_options(cli, argc, argv, &hardware, &options))
        return EXIT_USAGE;
    if (hardware)
        return vendor_doctors[0]->check_hardware(cli, &options);
    doctor.notes =
        mmap(NULL, sizeof(struct notes), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (doctor.notes == MAP_FAILED)
        return cli_fail("out of memory");
    signal(SIGCHLD, SIG_DFL);

    bool is_node = wants_node_checks(&doctor) && gather(&doctor);
    if (doctor.hub_server.hub)
        doctor_gather_hub(&doctor);
    run_check(&doctor, "config", doctor_check_config);
    if (is_node)
        check_node(&doctor);
    if (doctor.hub_server.hub)
        check_hub(&doctor);
    run_check(&doctor, "names", doctor_check_names);

    int status = doctor_print(&doctor, options.as_json);
    munmap(doctor.notes, sizeof(struct notes));
    json_decref(doctor.health);
    json_decref(doctor.probe);
    json_decref(doctor.hub);
    json_decref(doctor.hub_status);
    json_decref(doctor.hub_queue);
    json_decref(doctor.hub_policy);
    json_decref(doctor.cost);
    return status;
}
