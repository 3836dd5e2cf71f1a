/* gputally run: runs a command as `time` does, on leased GPUs if it asks for any. Whatever goes
 * wrong with the measuring alone, the command runs. */
#include <fcntl.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "api/event.h"
#include "cli/chain.h"
#include "cli/child.h"
#include "cli/client.h"
#include "cli/job_text.h"
#include "cli/lease_client.h"
#include "cli/stand_in.h"
#include "util/command.h"
#include "util/json.h"
#include "util/log.h"
#include "util/text.h"

#define END_PATIENCE  (5 * SECOND)  /* for a daemon that is being restarted */
#define STOP_PATIENCE (20 * SECOND) /* for the rest of a lease that policy is stopping */

struct measurement {
    const char *socket; /* NULL if nothing is measuring */
    char stand_in[STAND_IN_ADDRESS_SIZE];
    char id[JOB_TEXT_SIZE];
    pid_t command;
    enum end_reason end_reason;
};

static int post(const struct measurement *measurement, enum event_kind kind, json_t **job,
                struct error *err)
{
    struct job_event event;

    event_prepare(&event, kind);
    TEXT_COPY(event.facts.label.scheduler, SCHEDULER_RUN);
    TEXT_COPY(event.facts.label.id, measurement->id);
    event.facts.label.end_reason = measurement->end_reason;
    event.facts.pid = measurement->command;

    json_t *body = event_to_json(&event);
    int status =
        client_request(measurement->socket, kind == EVENT_BEGIN ? "/api/v1/begin" : "/api/v1/end",
                       body, CLIENT_TIMEOUT, job, err);
    json_decref(body);
    return status;
}

/* The daemon declines where the books would count the command twice, as inside a job. */
static void begin_measuring(const struct cli *cli, struct measurement *measurement)
{
    struct error err;
    json_t *job = NULL;

    measurement->socket = cli->socket;
    if (post(measurement, EVENT_BEGIN, &job, &err) != 200) {
        measurement->socket = measurement->stand_in;
        if (stand_in_start(&cli->config, measurement->stand_in, &err) < 0 ||
            post(measurement, EVENT_BEGIN, &job, &err) != 200) {
            log_warning("the command will not be measured: %s", err.text);
            measurement->socket = NULL;
        }
    }
    TEXT_COPY(measurement->id, field_text(job, "id"));
    json_decref(job);
}

static json_t *end_measuring(const struct measurement *measurement)
{
    usec_t deadline = clock_boot() + END_PATIENCE;
    struct error err;
    json_t *job = NULL;

    while (measurement->socket && post(measurement, EVENT_END, &job, &err) < 0 &&
           clock_boot() < deadline)
        usleep(100 * MSEC);
    if (measurement->socket && !job)
        log_warning("no report for %s: %s", measurement->id, err.text);
    return job;
}

/* The command's children may take longer to die than it did, and the report would not say that it
 * was stopped. */
static json_t *await_end(const struct measurement *measurement)
{
    usec_t deadline = clock_boot() + STOP_PATIENCE;
    json_t *job;

    while (field_is(job = end_measuring(measurement), "stopping") && clock_boot() < deadline) {
        json_decref(job);
        usleep(250 * MSEC);
    }
    json_object_del(job, "stopping");
    return job;
}

/* An empty report is explained by the state of the driver. */
static void explain_blindness(const struct measurement *measurement)
{
    json_t *status;

    if (client_request(measurement->socket, "/api/v1/status", NULL, SECOND, &status, NULL) == 200 &&
        *field_text(status, "driver_problem"))
        log_warning("no GPU could be measured: %s", field_text(status, "driver_problem"));
    json_decref(status);
}

static bool is_same_file(int a, int b)
{
    struct stat x, y;

    return fstat(a, &x) == 0 && fstat(b, &y) == 0 && x.st_dev == y.st_dev && x.st_ino == y.st_ino;
}

/* After `> FILE` each write goes to the writer's own offset, and so over a warning that the daemon
 * has added meanwhile. Appending changes nothing else for a log that is written at its end. */
static void append_to(int fd)
{
    int flags = fcntl(fd, F_GETFL);
    struct stat st;

    if (flags >= 0 && is_same_file(fd, STDERR_FILENO) && fstat(fd, &st) == 0 &&
        S_ISREG(st.st_mode) &&
        ((flags & O_ACCMODE) == O_WRONLY || lseek(fd, 0, SEEK_CUR) == st.st_size))
        fcntl(fd, F_SETFL, flags | O_APPEND);
}

/* It is emptied at once, so that an old report is never taken for this run's; but not if the
 * command's output goes there too. A pipe or a terminal cannot be emptied, and need not be. */
static int open_report(const char *path)
{
    if (text_equal(path, "-"))
        return fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);

    int fd = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);

    if (fd < 0 || is_same_file(fd, STDOUT_FILENO) || is_same_file(fd, STDERR_FILENO) ||
        ftruncate(fd, 0) == 0 || errno == EINVAL)
        return fd;
    close(fd);
    return -1;
}

static void write_report(int fd, const char *path, const json_t *job)
{
    if (json_dumpfd(job, fd, JSON_FLAGS | JSON_INDENT(2) | JSON_ENSURE_ASCII) < 0 ||
        write(fd, "\n", 1) != 1)
        log_error("cannot write the report to %s: %s", path, strerror(errno));
}

struct arguments {
    struct lease_options lease;
    const char *report_path;
    int report_fd;
    bool quiet;
};

/* Returns EXIT_OK if the command is to run; *grant is NULL if it has no lease. */
static int begin(const struct cli *cli, struct lease_options *lease,
                 struct measurement *measurement, json_t **grant)
{
    enum lease_outcome outcome = LEASE_INSIDE_JOB;
    struct error err;

    *grant = NULL;
    if (lease->given)
        outcome = lease_obtain(cli, &lease->order, lease->patience, grant, &err);
    if (outcome == LEASE_GRANTED) {
        measurement->socket = cli->socket;
        TEXT_COPY(measurement->id, field_text(*grant, "id"));
        return EXIT_OK;
    }
    if (outcome != LEASE_INSIDE_JOB)
        return lease_options_fail(outcome, &err);
    if (lease->given)
        log_warning("%s; only measuring", err.text);
    begin_measuring(cli, measurement);
    return EXIT_OK;
}

static void report(const struct arguments *arguments, const struct measurement *measurement,
                   const json_t *job)
{
    if (!arguments->quiet) {
        job_text_print(stderr, job);
        if (!arguments->lease.given)
            explain_blindness(measurement);
        if (text_equal(field_text(job, "state"), "running"))
            log_info("the command has left processes running, and lease %s lasts until they end",
                     measurement->id);
    }
    if (arguments->report_fd >= 0)
        write_report(arguments->report_fd, arguments->report_path, job);
}

static int fail_to_run(const char *command, int why)
{
    cli_fail("cannot run %s: %s", command, strerror(why));
    return why == ENOENT ? 127 : 126;
}

static int run(const struct cli *cli, struct arguments *arguments, char **command)
{
    struct measurement measurement = {0};
    struct child child;
    json_t *grant;

    /* A slip of the finger must not cost a wait in the queue. */
    if (arguments->lease.given && !command_exists(command[0]))
        return fail_to_run(command[0], errno);
    if (child_prepare(&child, command) < 0)
        return cli_fail("cannot start %s: %s", command[0], strerror(errno));
    arguments->lease.order.command = measurement.command = child.pid;

    int status = begin(cli, &arguments->lease, &measurement, &grant);
    if (status != EXIT_OK) {
        kill(child.pid, SIGKILL);
        waitpid(child.pid, NULL, 0);
        return status;
    }
    append_to(STDOUT_FILENO);
    append_to(STDERR_FILENO);
    status = child_run(&child, lease_variables(grant));

    int why = errno;
    measurement.end_reason = status < 0 ? END_FAILED : end_reason_of_status(status);

    json_t *job = await_end(&measurement);
    if (status >= 0 && job)
        report(arguments, &measurement, job);
    json_decref(job);
    json_decref(grant);
    return status >= 0 ? child_end_like(status) : fail_to_run(command[0], why);
}

int verb_run(struct cli *cli, int argc, char **argv)
{
    static const struct option options[] = {
        {"report", required_argument, NULL, 'r'},
        {"quiet", no_argument, NULL, 'q'},
        LEASE_OPTIONS,
        {0},
    };
    struct arguments arguments = {.lease.patience = FOREVER, .report_fd = -1};
    int option;

    order_init(&arguments.lease.order, ORDER_RUN);
    TEXT_COPY(arguments.lease.order.facts.label.array, getenv(CHAIN_VARIABLE));
    while ((option = cli_option(cli, argc, argv, options)) != -1) {
        if (lease_options_take(cli, option, &arguments.lease))
            return EXIT_USAGE;
        arguments.report_path = option == 'r' ? optarg : arguments.report_path;
        arguments.quiet |= option == 'q';
    }
    if (optind == argc)
        return cli_usage(cli, "give a command to run");
    if (arguments.lease.given && lease_options_check(cli, &arguments.lease))
        return EXIT_USAGE;
    if (*cli->config_error.text)
        log_warning("continuing with the default settings: %s", cli->config_error.text);
    /* Opened now, so that a bad path is found before hours of work and not after. */
    if (arguments.report_path && (arguments.report_fd = open_report(arguments.report_path)) < 0)
        return cli_fail("cannot write the report to %s: %s", arguments.report_path,
                        strerror(errno));
    return run(cli, &arguments, argv + optind);
}
