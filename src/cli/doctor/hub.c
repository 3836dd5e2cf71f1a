/* A hub, as its clients see it: its store, its nodes, the queue, and MUNGE. */
#include <string.h>

#include "api/pull.h"
#include "cli/client.h"
#include "cli/doctor/doctor.h"
#include "cli/table.h"
#include "core/status.h"
#include "util/text.h"

#define MOST_NODES 20 /* named one by one */

#define CLOCKS_FIX                                                                                 \
    "Its clock and the hub's differ. Run a time service, such as chrony, on both machines."

/* By a word of the hub's reason; the first that fits. */
static const struct remedy {
    const char *word, *fix;
} remedies[] = {
    {PULL_RELEASES_DIFFER, DOCTOR_FIX_RELEASES},
    {"Expired credential", CLOCKS_FIX},
    {"Rewound credential", CLOCKS_FIX},
    {"munge", "Run munged on that node and on the hub's machine, with one key and clocks that "
              "agree: `munge -n | ssh NODE unmunge` must succeed."},
    {"not believed",
     "Give both machines one MUNGE key, and clocks that agree. For a daemon that root did not "
     "start, [hub] node_user or [hub] user must name its account on the other machine."},
    {"refuses", "Give the node the hub's own [hub] settings, and restart its daemon."},
    {"Connection refused",
     "Start gputallyd there. Its [node] listen must be an address that the hub can "
     "reach: by default it is loopback."},
    {"looked up", "Correct its name under [hub] nodes, or the name service of the hub's machine."},
    {"", "See that the node is up and that no firewall is in the way; then run `gputally --local "
         "doctor` on it. The hub catches up by itself."},
};

static json_t *ask(const struct endpoint *hub, const char *target, struct error *err)
{
    json_t *answer;

    client_ask(hub, target, NULL, CLIENT_TIMEOUT, &answer, err);
    return answer;
}

void doctor_gather_hub(struct doctor *doctor)
{
    int status = client_ask(&doctor->hub_server, "/api/v1/health", NULL, CLIENT_TIMEOUT,
                            &doctor->hub, &doctor->hub_silence);

    doctor->hub_errno = status < 0 ? errno : 0;
    if (doctor->hub && !text_equal(field_text(doctor->hub, "role"), "hub")) {
        error_set(&doctor->hub_silence, "what listens on %s is a node's daemon, and no hub",
                  endpoint_where(&doctor->hub_server));
        json_decref(doctor->hub);
        doctor->hub = NULL;
    }
}

static void explain_silence(const struct doctor *doctor)
{
    const char *why = doctor->hub_silence.text;
    int failure = doctor->hub_errno;

    if (failure == ENOENT || failure == ECONNREFUSED) {
        doctor_say(doctor, LEVEL_FAULT, "hub_stopped", "%s", why);
        doctor_fix(doctor, "Start it: `systemctl start gputally-hub`; if it stops again, its log "
                           "says why.");
        if (!doctor->hub_server.path)
            doctor_fix(doctor, "For other machines to reach it, set [hub] listen: by default it "
                               "is " CONFIG_HUB_LISTEN ".");
    } else if (failure == ETIMEDOUT) {
        doctor_say(doctor, LEVEL_FAULT, "hub_silent", "%s", why);
        doctor_fix(doctor, "See that its machine is up and that no firewall is in the way, and "
                           "with ps whether it is stopped (T) or waits for a disk (D).");
    } else {
        doctor_say(doctor, LEVEL_FAULT, "hub_unreachable", "%s", why);
        doctor_fix(doctor, "Check the address in --hub, GPUTALLY_HUB or the configuration's hub "
                           "line against [hub] listen on the hub's machine.");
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
        doctor_say(doctor, LEVEL_WARNING, "hub_version", "this program is " GPUTALLY_VERSION);
        doctor_fix(doctor, "Upgrade the older of the two, and restart the hub after an upgrade.");
    }
    if (json_is_false(auth) || text_equal(json_string_value(auth), "none")) {
        doctor_say(doctor, LEVEL_WARNING, "hub_no_auth",
                   "it believes whatever answers at a node's address");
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
    doctor_fix(doctor,
               sqlite ? "Give the hub's state directory room, on a disk that works."
                      : "Start PostgreSQL, and try [hub] database with psql as the hub's user.");
    doctor_fix(doctor, "The nodes keep their books meanwhile, and the hub catches up.");
}

static void name_stale_node(const struct doctor *doctor, const json_t *node)
{
    const struct remedy *remedy = remedies;

    doctor_say(doctor, LEVEL_FAULT, "node_stale", "%s (%s), %s%s: %s", field_text(node, "node"),
               field_text(node, "address"),
               *field_text(node, "last_seen") ? "last heard at " : "never heard",
               *field_text(node, "last_seen") ? table_cell(node, "last_seen", CELL_TIME).text : "",
               field_text(node, "problem"));
    while (!strcasestr(field_text(node, "problem"), remedy->word))
        remedy++;
    doctor_fix(doctor, "%s", remedy->fix);
}

static void name_sick_node(const struct doctor *doctor, const json_t *node, json_int_t sick)
{
    doctor_say(doctor, LEVEL_WARNING, "node_sick", "%s: %s%s%s", field_text(node, "node"),
               sick ? table_count(sick, "failed or stale GPU").text : "",
               sick && *field_text(node, "problem") ? "; " : "", field_text(node, "problem"));
    doctor_fix(doctor, "Run `gputally --local doctor` on it.");
}

static void name_wrong_clock(const struct doctor *doctor, const json_t *node, usec_t ahead)
{
    doctor_say(doctor, LEVEL_FAULT, "node_clock",
               "the clock of %s is %s %s the hub's, so its work is booked at other times",
               field_text(node, "node"), duration_format(llabs(ahead)).text,
               ahead > 0 ? "ahead of" : "behind");
    doctor_fix(doctor, CLOCKS_FIX);
}

void doctor_check_hub_nodes(const struct doctor *doctor)
{
    json_t *nodes = json_object_get(doctor->hub, "nodes"), *node;
    size_t i, stale = 0, sick = 0, mistimed = 0;

    json_array_foreach(nodes, i, node) {
        const json_t *gpus = json_object_get(node, "gpus");
        json_int_t lost = field_integer(gpus, "failed") + field_integer(gpus, "stale");
        usec_t ahead = field_integer(node, "clock_ahead_seconds") % (FOREVER / SECOND) * SECOND;

        if (llabs(ahead) >= CLOCK_TOLERANCE && mistimed++ < MOST_NODES)
            name_wrong_clock(doctor, node, ahead);
        if (!text_equal(field_text(node, "state"), "ok")) {
            if (stale++ < MOST_NODES)
                name_stale_node(doctor, node);
        } else if ((lost || *field_text(node, "problem")) && sick++ < MOST_NODES) {
            name_sick_node(doctor, node, lost);
        }
    }
    if (stale > MOST_NODES || sick > MOST_NODES) {
        doctor_say(doctor, LEVEL_NOTE, "more_nodes", "in all, %zu are stale and %zu more are sick",
                   stale, sick);
        doctor_fix(doctor, "`gputally status --by node` lists them.");
    }
    if (json_array_size(nodes) == 0) {
        doctor_say(doctor, LEVEL_FAULT, "no_nodes", "the hub has no nodes");
        doctor_fix(doctor, "List them under [hub], as in nodes = gpu[001-128].");
    } else if (stale < json_array_size(nodes)) {
        doctor_say(doctor, LEVEL_OK, "nodes", "%zu of %zu answer", json_array_size(nodes) - stale,
                   json_array_size(nodes));
    }
}

void doctor_check_hub_queue(const struct doctor *doctor)
{
    struct error err;
    json_t *queue;
    int status =
        client_ask(&doctor->hub_server, "/api/v1/queue", NULL, CLIENT_TIMEOUT, &queue, &err);
    const char *problem = queue ? field_text(queue, "problem") : err.text;
    const char *scheduler = field_text(queue, "scheduler");

    /* The check of MUNGE says why. */
    if (status == 401 || status == 403)
        return;
    if (json_is_true(json_object_get(queue, "stale"))) {
        doctor_say(doctor, LEVEL_WARNING, "queue_old", "%s", problem);
        doctor_fix(doctor,
                   "Look for a scheduler's command, or a notify_command, that is slow or hangs.");
    } else if (*problem) {
        doctor_say(doctor, LEVEL_WARNING, "queue_unread", "who waits is unknown: %s", problem);
        doctor_fix(doctor, "On the hub's machine, as the user who starts the hub, the commands of "
                           "the scheduler under [policy] must be on PATH and must answer.");
    } else if (!*scheduler || text_equal(scheduler, "leases")) {
        doctor_say(doctor, LEVEL_NOTE, "queue_leases", "only those who wait for leases are shown");
        doctor_fix(doctor, "For a scheduler's queue, set scheduler under [policy] for the hub.");
    } else {
        doctor_say(doctor, LEVEL_OK, "queue", "%s's, read at %s", scheduler,
                   table_cell(queue, "time", CELL_TIME).text);
    }
    json_decref(queue);
}

/* The whole way: our munged, the hub's, and its name service. */
void doctor_check_hub_identity(const struct doctor *doctor)
{
    struct endpoint hub = doctor->hub_server;
    struct error err = {"the hub takes no notice of a credential"};

    if (hub.path)
        return;
    hub.identify = true;

    json_t *summary = ask(&hub, "/api/v1/summary", &err);
    const char *user = field_text(json_object_get(summary, "viewer"), "user");
    if (*user) {
        doctor_say(doctor, LEVEL_OK, "munge", "the hub knows you as %s", user);
    } else {
        json_decref(summary);
        doctor_begin_step(doctor);
        summary = ask(&doctor->hub_server, "/api/v1/queue", NULL);
        doctor_say(doctor, summary ? LEVEL_WARNING : LEVEL_FAULT, "munge_failed", "%s", err.text);
        doctor_fix(
            doctor,
            "Run munged here, with the hub's key and a clock that agrees; "
            "[munge] socket says where it listens. Without it you cannot snooze, and can read from "
            "another machine only if the hub has public = yes and is not private.");
    }
    json_decref(summary);
}
