/* A hub, as its clients see it: its store, the queue, and MUNGE. */
#include <string.h>
#include <unistd.h>

#include "cli/client.h"
#include "cli/doctor/doctor.h"
#include "cli/table.h"
#include "core/status.h"
#include "sched/schedulers.h"
#include "util/text.h"

static json_t *ask(const struct endpoint *hub, const char *target, struct error *err)
{
    json_t *answer;

    client_ask(hub, target, NULL, CLIENT_TIMEOUT, &answer, err);
    return answer;
}

static bool ask_health(struct doctor *doctor)
{
    json_decref(doctor->hub);

    int status = client_ask(&doctor->hub_server, "/api/v1/health", NULL, CLIENT_TIMEOUT,
                            &doctor->hub, &doctor->hub_silence);
    doctor->hub_errno = status < 0 ? errno : 0;
    if (doctor->hub && !text_equal(field_text(doctor->hub, "role"), "hub")) {
        error_set(&doctor->hub_silence, "the program on %s is a node's daemon, not a hub",
                  endpoint_where(&doctor->hub_server));
        json_decref(doctor->hub);
        doctor->hub = NULL;
    }
    return doctor->hub;
}

static void ask_queue(struct doctor *doctor)
{
    json_decref(doctor->hub_queue);
    doctor->hub_queue = ask(&doctor->hub_server, "/api/v1/queue", NULL);
}

/* It has yet to hear from its nodes, or from the scheduler. */
static bool is_starting(const struct doctor *doctor)
{
    const json_t *hub = doctor->hub;
    double uptime = field_real(json_object_get(hub, "cost"), "uptime_seconds");

    if (json_array_size(json_object_get(hub, "nodes")) == 0)
        return !*field_text(hub, "nodes_problem") && uptime * SECOND < DOCTOR_START_UP_WAIT;
    return field_find(hub, "nodes", "problem", NODE_NOT_ASKED) ||
           (doctor->hub_queue && !field_time(doctor->hub_queue, "time"));
}

static bool is_on_this_machine(const struct doctor *doctor)
{
    char host[256] = "";

    gethostname(host, sizeof(host) - 1);
    host[strcspn(host, ".")] = '\0';
    return doctor->hub_server.path || text_equal(host, field_text(doctor->hub, "node"));
}

/* A hub in a container may have a file that is not seen here. */
static void read_config(struct doctor *doctor)
{
    static struct config config;
    const char *path = field_text_or_null(doctor->hub, "config");

    if (is_on_this_machine(doctor) && (!path || access(path, R_OK) == 0) &&
        config_load(&config, path, &doctor->hub_config_error) == 0)
        doctor->hub_config = &config;
}

void doctor_gather_hub(struct doctor *doctor)
{
    usec_t deadline = clock_boot() + DOCTOR_START_UP_WAIT;

    for (;;) {
        if (!ask_health(doctor))
            return;
        ask_queue(doctor);
        if (!is_starting(doctor) || clock_boot() > deadline)
            break;
        usleep(200 * MSEC);
    }
    doctor->hub_status = ask(&doctor->hub_server, "/api/v1/status", &doctor->hub_status_error);
    doctor->hub_policy_status =
        client_ask(&doctor->hub_server, DOCTOR_POLICY_LOG, NULL, CLIENT_TIMEOUT,
                   &doctor->hub_policy, &doctor->hub_policy_error);
    read_config(doctor);
}

static void explain_silence(const struct doctor *doctor)
{
    const char *why = doctor->hub_silence.text;
    int failure = doctor->hub_errno;

    if (failure == ENOENT || failure == ECONNREFUSED) {
        doctor_say(doctor, LEVEL_FAULT, "hub_stopped", "%s", why);
        doctor_fix(doctor, "Run `systemctl start gputally-hub`. If it stops again, see `journalctl "
                           "-u gputally-hub`.");
        if (!doctor->hub_server.path)
            doctor_fix(doctor, "To let other machines reach it, set [hub] listen. The default "
                               "is " CONFIG_HUB_LISTEN ".");
    } else if (failure == ETIMEDOUT) {
        doctor_say(doctor, LEVEL_FAULT, "hub_silent", "%s", why);
        doctor_fix(doctor,
                   "Check that its machine is up, and that no firewall blocks its port. There, "
                   "`ps` shows whether the hub is stopped (T) or waits for a disk (D).");
    } else {
        doctor_say(doctor, LEVEL_FAULT, "hub_unreachable", "%s", why);
        doctor_fix(doctor, "The address comes from --hub, GPUTALLY_HUB or the `hub` line of the "
                           "configuration. Compare it with [hub] listen on the hub's machine.");
    }
}

void doctor_check_hub(const struct doctor *doctor)
{
    const json_t *hub = doctor->hub, *auth = json_object_get(hub, "auth");

    if (!hub) {
        explain_silence(doctor);
        return;
    }
    doctor_say(doctor, LEVEL_OK, "hub", "gputally-hub %s on %s, at %s; its last round took %s",
               field_text(hub, "version"), field_text(hub, "node"),
               endpoint_where(&doctor->hub_server),
               table_cell(json_object_get(hub, "round"), "seconds", CELL_DURATION).text);
    if (!text_equal(field_text(hub, "version"), GPUTALLY_VERSION)) {
        doctor_say(doctor, LEVEL_WARNING, "hub_version",
                   "the hub is from another release than this command, which is " GPUTALLY_VERSION);
        doctor_fix(doctor, "Upgrade the older of the two, and restart the hub after an upgrade.");
    }
    if (json_is_false(auth) || text_equal(json_string_value(auth), "none")) {
        doctor_say(doctor, LEVEL_WARNING, "hub_no_auth",
                   "auth = none, so the hub trusts any program that answers at a node's address");
        doctor_fix(doctor, "Set auth = munge under [hub].");
    }
}

void doctor_check_hub_store(const struct doctor *doctor)
{
    const json_t *store = json_object_get(doctor->hub, "store");
    bool sqlite = strcasestr(field_text(store, "engine"), "sqlite");

    if (!*field_text(store, "problem")) {
        doctor_say(doctor, LEVEL_OK, "hub_store", "%s", field_text(store, "engine"));
        return;
    }
    doctor_say(doctor, LEVEL_FAULT, "hub_store", "%s", field_text(store, "problem"));
    doctor_fix(
        doctor,
        sqlite
            ? "Check that the disk of the hub's state directory works, and has free space."
            : "Start PostgreSQL. Test the URL in [hub] database with psql, as the hub's account.");
    doctor_fix(doctor, "No data is lost: the hub fetches it from the nodes afterwards.");
}

void doctor_check_hub_queue(const struct doctor *doctor)
{
    const json_t *queue = doctor->hub_queue;
    const char *problem = field_text(queue, "problem"), *scheduler = field_text(queue, "scheduler");
    enum level level =
        scheduler_find(field_text(doctor->hub_policy, "scheduler")) ? LEVEL_FAULT : LEVEL_WARNING;

    /* The checks of the nodes and of MUNGE say why. */
    if (!queue)
        return;
    if (field_is(queue, "stale")) {
        doctor_say(doctor, level, "queue_old", "%s", problem);
        doctor_fix(doctor, "Look for a command of the scheduler, or a notify_command, that hangs.");
    } else if (*problem) {
        doctor_say(doctor, level, "queue_unread", "the hub cannot read the queue of %s: %s",
                   scheduler, problem);
        doctor_fix(doctor, "Check that the scheduler is running. The hub needs its commands on "
                           "PATH, and its environment: set these with `systemctl edit "
                           "gputally-hub`.");
    } else if (!*scheduler || text_equal(scheduler, "leases")) {
        doctor_say(doctor, LEVEL_NOTE, "queue_leases",
                   "the hub reads no scheduler's queue; it shows only who waits for a lease");
        doctor_fix(doctor, "If you have a scheduler, set scheduler under [policy], and restart the "
                           "hub.");
    } else {
        doctor_say(doctor, LEVEL_OK, "queue", "the queue of %s was read at %s", scheduler,
                   table_cell(queue, "time", CELL_TIME).text);
    }
}

void doctor_check_hub_summaries(const struct doctor *doctor)
{
    const struct config *config = doctor->hub_config;
    const struct scheduler *scheduler = config ? scheduler_for_summaries(config) : NULL;
    struct error err;

    if (!scheduler)
        return;
    if (scheduler->summarizer->check(config, &err) == 0) {
        doctor_say(doctor, LEVEL_OK, "summaries", "ended jobs get a summary in the records of %s",
                   scheduler->name);
        return;
    }
    doctor_say(doctor, LEVEL_FAULT, "no_summaries",
               "no summary is written to the records of %s: %s", scheduler->name, err.text);
    doctor_fix(doctor, "Correct that, or turn the summaries off under [%s].", scheduler->name);
}

/* The whole way: our munged, the hub's, and its name service. */
void doctor_check_hub_identity(const struct doctor *doctor)
{
    struct endpoint hub = doctor->hub_server;
    struct error err = {"the hub ignores your MUNGE credential"};

    if (hub.path)
        return;
    hub.identify = true;

    json_t *summary = ask(&hub, "/api/v1/summary", &err);
    const char *user = field_text(json_object_get(summary, "viewer"), "user");
    if (*user) {
        doctor_say(doctor, LEVEL_OK, "munge", "the hub knows you as %s", user);
    } else {
        doctor_say(doctor, doctor->hub_queue ? LEVEL_WARNING : LEVEL_FAULT, "munge_failed", "%s",
                   err.text);
        doctor_fix(doctor, "Run munged on this machine, with the same key and the same time as the "
                           "hub. If its socket is in an unusual place, set [munge] socket. You "
                           "need MUNGE for `snooze`, and to read a hub that is not public.");
    }
    json_decref(summary);
}
