/* gputally doctor: gathers the evidence, and runs the table of checks. */
#include "cli/doctor.h"

#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

#include "cli/client.h"
#include "gpu/nvidia/check.h"
#include "util/array.h"
#include "util/command.h"
#include "util/text.h"
#include "util/units.h"

#define CHECK_TIMEOUT (8 * SECOND)
#define START_UP_WAIT (6 * SECOND) /* by when a daemon knows whether its driver hangs */

static const struct check {
    const char *name;
    void (*run)(const struct doctor *doctor);
} checks[] = {
    {"config", doctor_check_config},
    {"daemon", doctor_check_daemon},
    {"spool", doctor_check_spool},
    {"ledger", doctor_check_ledger},
    {"driver", doctor_check_driver},
    {"gpus", doctor_check_gpus},
    {"amd", doctor_check_amd},
    {"calls", doctor_check_calls},
    {"pids", doctor_check_namespace},
    {"slurm", doctor_check_slurm},
    {"condor", doctor_check_condor},
    {"lsf", doctor_check_lsf},
    {"gridengine", doctor_check_gridengine},
    {"holders", doctor_check_holders},
    {"cost", doctor_check_cost},
};

static const struct check hub_checks[] = {
    {"hub", doctor_check_hub},
    {"store", doctor_check_hub_store},
    {"nodes", doctor_check_hub_nodes},
    {"queue", doctor_check_hub_queue},
    {"munge", doctor_check_hub_identity},
};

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
    usec_t deadline = clock_boot() + START_UP_WAIT;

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
    return true;
}

/* GPU nodes and login nodes often share one file, with its hub line. */
static bool wants_node_checks(const struct cli *cli)
{
    return !cli->server.hub ||
           (cli->hub_from_file &&
            (access(cli->socket, F_OK) == 0 || access(cli->config.node.state_dir, F_OK) == 0));
}

struct errand {
    const struct doctor *doctor;
    const struct check *check;
};

static int run_errand(void *arg)
{
    const struct errand *errand = arg;

    /* If it sticks, it must not hold open a pipe that somebody reads to its end. */
    close(STDOUT_FILENO);
    close(STDERR_FILENO);
    errand->check->run(errand->doctor);
    return 0;
}

static void run_check(struct doctor *doctor, const struct check *check)
{
    doctor->check = check->name;
    if (command_guard(run_errand, &(struct errand){doctor, check}, CHECK_TIMEOUT) == 0)
        return;
    if (errno == ETIMEDOUT) {
        doctor_say(doctor, LEVEL_WARNING, "unchecked", "this check did not finish within %s",
                   duration_format(CHECK_TIMEOUT).text);
        doctor_fix(doctor, "Look for a hung file system or name service.");
    } else {
        doctor_say(doctor, LEVEL_WARNING, "unchecked", "this check could not be run to its end");
    }
}

static int take_options(const struct cli *cli, int argc, char **argv, bool *hardware,
                        struct hardware_options *wishes)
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
        wishes->as_json |= option == 'j';
        *hardware |= option == 'H';
        for_hardware |= option != 'j';
        wishes->gpu = option == 'g' ? optarg : wishes->gpu;
        wishes->output = option == 'o' ? optarg : wishes->output;
        if (option == 'f' && duration_parse(optarg, &wishes->length, &err) < 0)
            return cli_usage(cli, "--for: %s", err.text);
    }
    if (for_hardware && !*hardware)
        return cli_usage(cli, "--gpu, --for and --output go with --hardware");
    if (wishes->length < 20 * SECOND || wishes->length > HOUR)
        return cli_usage(cli, "--for: the check lasts from 20s to 1h");
    return cli_no_arguments(cli, argc, argv);
}

int verb_doctor(struct cli *cli, int argc, char **argv)
{
    struct hardware_options options = {.length = HARDWARE_USUAL_LENGTH};
    struct doctor doctor = {.cli = cli, .hub_server = cli->server};
    bool hardware = false;

    if (take_options(cli, argc, argv, &hardware, &options))
        return EXIT_USAGE;
    if (hardware)
        return hardware_check(cli, &options);
    doctor.notes =
        mmap(NULL, sizeof(struct notes), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (doctor.notes == MAP_FAILED)
        return cli_fail("out of memory");
    signal(SIGCHLD, SIG_DFL);

    /* The first check, of the configuration, is for any machine. */
    size_t count = wants_node_checks(cli) && gather(&doctor) ? COUNT_OF(checks) : 1;
    for (size_t i = 0; i < count; i++)
        run_check(&doctor, &checks[i]);
    if (doctor.hub_server.hub)
        doctor_gather_hub(&doctor);
    for (size_t i = 0; doctor.hub_server.hub && i < (doctor.hub ? COUNT_OF(hub_checks) : 1); i++)
        run_check(&doctor, &hub_checks[i]);

    int status = doctor_print(&doctor, options.as_json);
    munmap(doctor.notes, sizeof(struct notes));
    json_decref(doctor.health);
    json_decref(doctor.probe);
    json_decref(doctor.hub);
    return status;
}
