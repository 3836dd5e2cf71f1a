/* Whether Grid Engine counts this host's GPUs, and runs our hooks for each of its queues here. */
#include <unistd.h>

#include "sched/gridengine/cli.h"
#include "sched/gridengine/job.h"
#include "util/array.h"
#include "util/command.h"
#include "util/text.h"

#define RUN_SETUP "Run the script that `gputally setup gridengine` prints."

static const char *const stages[] = {"prolog", "epilog"};

/* A busy qmaster can take seconds over each, and a host can have many queues. */
static char *qconf(const struct doctor *doctor, const char *option, const char *argument,
                   struct error *err)
{
    doctor_begin_step(doctor);
    return gridengine_qconf(option, argument, err);
}

/* Of a line such as "load_values arch=lx-amd64,gpu=4,...", which can be of any length. */
static bool lists_resource(const char *entry, const char *key)
{
    const char *line = strstr(entry, key), *found = line;

    while (found && (found = strstr(found + 1, GRIDENGINE_RESOURCE "=")))
        if (strchr(", \t", found[-1]))
            return found < line + strcspn(line, "\n");
    return false;
}

static void check_resource(const struct doctor *doctor, const struct gridengine_host *host,
                           const char *entry)
{
    char *complexes = qconf(doctor, "-sc", NULL, NULL);
    char row[QCONF_VALUE_SIZE], consumable[8] = "NO";

    if (complexes && gridengine_value(complexes, GRIDENGINE_RESOURCE, row, NULL) > 0)
        sscanf(row, "%*s %*s %*s %*s %7s", consumable);
    if (!lists_resource(entry, "complex_values")) {
        doctor_say(doctor, LEVEL_FAULT, "gridengine_resource",
                   "the complex_values of %s have no " GRIDENGINE_RESOURCE
                   ", so Grid Engine does not count its GPUs",
                   host->name);
        doctor_fix(doctor, RUN_SETUP);
    } else if (complexes && text_equal(consumable, "NO")) {
        doctor_say(doctor, LEVEL_FAULT, "gridengine_resource",
                   "the complex " GRIDENGINE_RESOURCE " is not consumable, so more jobs are sent "
                   "here than there are GPUs");
        doctor_fix(doctor, "Set its consumable column to YES, with `qconf -mc`.");
    }
    free(complexes);
}

static void check_sensor(const struct doctor *doctor, const struct gridengine_host *host,
                         const char *entry)
{
    char sensors[QCONF_VALUE_SIZE];

    gridengine_host_value(host, "load_sensor", sensors, NULL);
    if (!strstr(sensors, GRIDENGINE_SENSOR)) {
        doctor_say(doctor, LEVEL_WARNING, "gridengine_no_sensor",
                   "gputally's load sensor is not set, so jobs are sent to GPUs that are in use "
                   "outside the scheduler, or have failed");
        doctor_fix(doctor, RUN_SETUP);
    } else if (!lists_resource(entry, "load_values")) {
        doctor_say(doctor, LEVEL_WARNING, "gridengine_sensor_silent",
                   "the load sensor is set, but has reported nothing");
        doctor_fix(doctor, "Wait for two load reports. Then check that sge_execd is running, and "
                           "read its messages file.");
    }
}

/* `where` is the host or a queue. */
static void check_hook(const struct doctor *doctor, const char *where, const char *stage,
                       const char *command)
{
    char ours[32], socket[PATH_MAX + 16];

    snprintf(ours, sizeof(ours), " gridengine %s", stage);
    snprintf(socket, sizeof(socket), " --socket %s ", doctor->cli->socket);

    const char *verb = strstr(command, ours), *named = strstr(command, " --socket ");
    if (!verb || !text_after(command, "root@"))
        doctor_say(doctor, LEVEL_FAULT, "gridengine_no_hook",
                   "the %s of %s does not run gputally%s, so its jobs get no %s", stage, where,
                   verb ? " as root" : "", stage == stages[0] ? "GPU of their own" : "report");
    else if (named && named < verb && !text_after(named, socket))
        doctor_say(doctor, LEVEL_FAULT, "gridengine_other_socket",
                   "the %s of %s calls another daemon, not the one on %s", stage, where,
                   doctor->cli->socket);
    else
        return;
    doctor_fix(doctor, RUN_SETUP);
}

/* A queue's own prolog or epilog runs in place of the host's. */
static void check_hooks(const struct doctor *doctor, const struct gridengine_host *host)
{
    char command[QCONF_VALUE_SIZE];

    for (size_t i = 0; i < COUNT_OF(stages); i++) {
        gridengine_host_value(host, stages[i], command, NULL);
        check_hook(doctor, host->name, stages[i], command);
    }
    doctor_begin_step(doctor);

    char *queues = gridengine_host_queues(host), *rest = queues;
    for (const char *queue; (queue = strsep(&rest, "\n"));) {
        char *settings = *queue ? qconf(doctor, "-sq", queue, NULL) : NULL;

        for (size_t i = 0; i < COUNT_OF(stages); i++)
            if (gridengine_value(settings, stages[i], command, NULL) > 0 && *command)
                check_hook(doctor, queue, stages[i], command);
        free(settings);
    }
    free(queues);
}

/* `entry` is its entry as an execution host. */
static void check_host(const struct doctor *doctor, struct gridengine_host *host, const char *entry)
{
    size_t before = doctor->notes->count;

    host->local = qconf(doctor, "-sconf", host->name, NULL);
    check_resource(doctor, host, entry);
    check_sensor(doctor, host, entry);
    check_hooks(doctor, host);
    if (doctor->notes->count == before)
        doctor_say(doctor, LEVEL_OK, "gridengine",
                   "the resource, the load sensor and every queue's hooks are in order");
}

void gridengine_doctor(const struct doctor *doctor)
{
    struct gridengine_host host = {0};
    struct error err;

    if (!command_exists("qconf") || gethostname(host.name, sizeof(host.name) - 1) < 0)
        return;
    if (!(host.global = qconf(doctor, "-sconf", "global", &err))) {
        doctor_say(doctor, LEVEL_UNCHECKED, "gridengine_conf", "the settings cannot be checked: %s",
                   err.text);
        doctor_fix(doctor, "Source the cell's settings.sh, and check that `qconf -sconf` works on "
                           "this host.");
        return;
    }
    /* A machine may have the commands only to submit jobs. */
    char *entry = qconf(doctor, "-se", host.name, NULL);
    if (entry)
        check_host(doctor, &host, entry);
    free(entry);
    free(host.local);
    free(host.global);
}
