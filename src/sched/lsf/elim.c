/* gputally lsf elim: tells lim how many GPUs batch jobs may have. The scheduler subtracts its own
 * reservations from that, so GPUs that its jobs hold are still counted.
 *
 * lim hangs on half a report and keeps the last value of a silent elim, so whatever goes wrong, a
 * whole report goes out in one write at each interval. */
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/client.h"
#include "cli/lease_client.h"
#include "sched/lsf/cli.h"
#include "util/command.h"
#include "util/log.h"
#include "util/text.h"
#include "util/units.h"

#define DEFAULT_INTERVAL (15 * SECOND)
#define ANSWER_PATIENCE  (3 * SECOND)
#define RESTART_AFTER    6 /* intervals since its last start: by default 90 s, as lim has it */

/* The elim that the site had before. */
struct site_elim {
    char **argv; /* NULL if there is none */
    int fd;      /* -1 while it does not run */
    usec_t next_start;
    struct lsf_indices indices;
};

static volatile sig_atomic_t site_elim_pid;

static void stop(int number)
{
    (void)number;
    if (site_elim_pid > 0)
        kill(-site_elim_pid, SIGTERM);
    _exit(EXIT_OK);
}

static void start_site_elim(struct site_elim *site, usec_t interval)
{
    struct error err;
    int ends[2];

    site->next_start = clock_boot() + RESTART_AFTER * interval;
    if (pipe2(ends, O_CLOEXEC) < 0)
        return;
    site_elim_pid = command_start((const char *const *)site->argv, NULL,
                                  (int[]){-1, ends[1], STDERR_FILENO}, &err);
    close(ends[1]);
    if (site_elim_pid > 0) {
        site->fd = ends[0];
        return;
    }
    log_warning("%s", err.text);
    close(ends[0]);
}

static void drop_site_elim(struct site_elim *site, const char *why)
{
    log_warning("%s will be started again: %s", site->argv[0], why);
    kill(-site_elim_pid, SIGKILL);
    site_elim_pid = 0;
    close(site->fd);
    site->fd = -1;
    lsf_indices_void(&site->indices);
}

static void read_site_elim(struct site_elim *site)
{
    char bytes[4096];
    struct error err;
    ssize_t got = read(site->fd, bytes, sizeof(bytes));

    if (got <= 0)
        drop_site_elim(site, "it has ended");
    else if (lsf_indices_feed(&site->indices, bytes, (size_t)got, &err) < 0)
        drop_site_elim(site, err.text);
}

/* False once nobody reads our reports. */
static bool listen_until(struct site_elim *site, usec_t deadline)
{
    while (clock_boot() < deadline) {
        struct pollfd fds[] = {{STDOUT_FILENO, 0, 0}, {site->fd, POLLIN, 0}};

        poll(fds, 2, clock_ms_until(deadline));
        if (fds[0].revents)
            return false;
        if (fds[1].revents)
            read_site_elim(site);
    }
    return true;
}

/* 0 if it cannot be known. */
static int64_t count_gpus(const struct cli *cli)
{
    double gpus, free_now, held;
    json_t *answer;

    client_request(cli->socket, LEASES_TARGET, NULL, ANSWER_PATIENCE, &answer, NULL);

    bool known = field_number(answer, "gpus", &gpus) && field_number(answer, "free", &free_now) &&
                 field_number(answer, "scheduler_held", &held) && free_now >= 0 && held >= 0 &&
                 free_now + held <= gpus && gpus <= INT_MAX;
    json_decref(answer);
    return known ? (int64_t)(free_now + held) : 0;
}

static int report_for_ever(const struct cli *cli, struct site_elim *site, usec_t interval)
{
    char line[LSF_REPORT_SIZE];

    do {
        /* Only now, so that the PID of one that we may still signal is not given to another. */
        while (site->fd < 0 && waitpid(-1, NULL, WNOHANG) > 0)
            continue;
        if (site->argv && site->fd < 0 && clock_boot() >= site->next_start)
            start_site_elim(site, interval);

        size_t length =
            lsf_indices_report(&site->indices, cli->config.lsf.resource, count_gpus(cli), line);
        if (write(STDOUT_FILENO, line, length) != (ssize_t)length)
            break;
    } while (listen_until(site, clock_boot() + interval));
    if (site_elim_pid > 0)
        kill(-site_elim_pid, SIGTERM);
    return EXIT_FAILED;
}

/* IBM's lim runs every elim on every host, and says how one that is not wanted there should end. */
static int abort_status(const char *resource)
{
    const char *value = getenv("ELIM_ABORT_VALUE"), *wanted = getenv("LSF_RESOURCES");
    int64_t status;

    if (!value || !wanted || text_in_list(wanted, resource) ||
        integer_parse(value, 1, 255, &status, NULL) < 0)
        return 0;
    return (int)status;
}

int lsf_elim(struct cli *cli, int argc, char **argv)
{
    static const struct option options[] = {{"interval", required_argument, NULL, 'i'}, {0}};
    static struct site_elim site = {.fd = -1};
    usec_t interval = DEFAULT_INTERVAL;
    struct error err;
    sigset_t none;

    while (cli_option(cli, argc, argv, options) != -1) {
        if (duration_parse(optarg, &interval, &err) < 0)
            return cli_usage(cli, "--interval: %s", err.text);
        if (interval < 100 * MSEC || interval > HOUR)
            return cli_usage(cli, "--interval must be between 100ms and 1h");
    }
    if (optind < argc)
        site.argv = argv + optind;
    else if (abort_status(cli->config.lsf.resource))
        return abort_status(cli->config.lsf.resource);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGCHLD, SIG_DFL);
    signal(SIGTERM, stop);
    signal(SIGINT, stop);
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    return report_for_ever(cli, &site, interval);
}
