/* Whether policy can do what its settings ask, and whether it has lately been able to. */
#include <sys/stat.h>

#include "cli/client.h"
#include "cli/schedulers.h"
#include "cli/table.h"
#include "policy/addresses.h"
#include "sched/schedulers.h"
#include "util/array.h"
#include "util/config_sections.h"
#include "util/text.h"

#define LATEST 3 /* so many of the latest entries of the log show whether an action works */

/* An action is broken if none of its latest entries has worked, and there are `least` of them. */
static const struct action {
    const char *code, *names, *what, *fix;
    size_t least;
} actions[] = {
    {"notify_failed", "message", "send a message",
     "Correct the notify_command, or the mail system behind it.", 1},
    {"action_failed", "warn", "warn a job's owner",
     "Set notify_command under [policy], or correct the cause above.", LATEST},
    {"action_failed", "signal,stop", "stop a job",
     "Start the daemon as root, or as one of the scheduler's admins.", LATEST},
    {"action_failed", "hold", "hold a job",
     "Start the daemon as root, or as one of the scheduler's admins.", LATEST},
};

static bool acts(const char *mode)
{
    return text_in_list("warn enforce", mode);
}

/* Only the entries since the daemon started count, so that a restart clears the finding. */
static void check_action(const struct doctor *doctor, const struct endpoint *server,
                         const json_t *health, const struct action *action)
{
    double uptime = field_real(json_object_get(health, "cost"), "uptime_seconds");
    usec_t started = clock_wall() - (usec_t)(uptime * SECOND);
    char target[128];
    size_t failed = 0;
    json_t *log;

    snprintf(target, sizeof(target), "/api/v1/policy/log?action=%s&limit=%d", action->names,
             LATEST);
    doctor_begin_step(doctor);
    client_ask(server, target, NULL, CLIENT_TIMEOUT, &log, NULL);

    const json_t *entries = json_object_get(log, "entries"), *entry;
    while ((entry = json_array_get(entries, failed)) && field_time(entry, "time") >= started &&
           text_equal(field_text(entry, "outcome"), "failed"))
        failed++;
    if (failed > 0) {
        bool has_worked = entry && field_time(entry, "time") >= started;

        entry = json_array_get(entries, 0);
        doctor_say(doctor, has_worked || failed < action->least ? LEVEL_WARNING : LEVEL_FAULT,
                   action->code, "policy could not %s at %s: %s", action->what,
                   table_cell(entry, "time", CELL_TIME).text,
                   *field_text(entry, "error") ? field_text(entry, "error") : "root can see why");
        doctor_fix(doctor,
                   "%s `gputally policy log --action %s` shows more. This finding ends with the "
                   "next success, or when the daemon restarts.",
                   action->fix, action->names);
    }
    json_decref(log);
}

/* `log` is any answer from that server's log. */
static void check_log(const struct doctor *doctor, const struct endpoint *server,
                      const json_t *health, const json_t *log)
{
    if (!acts(field_text(log, "mode")))
        return;
    for (size_t i = 0; i < COUNT_OF(actions); i++)
        check_action(doctor, server, health, &actions[i]);
    if (*field_text(log, "problem") && !doctor_has_said(doctor, "queue_unread no_warnings")) {
        doctor_say(doctor, LEVEL_WARNING, "policy_problem", "%s", field_text(log, "problem"));
        doctor_fix(doctor, "Correct that. Policy tries again by itself.");
    }
}

/* `status` is that of a request for the log, which has failed. */
static void explain_no_log(const struct doctor *doctor, int status, const struct error *why)
{
    if (status == 503) {
        doctor_say(doctor, LEVEL_FAULT, "policy_journal", "policy does nothing: %s", why->text);
        doctor_fix(doctor, "If policy.db is damaged, stop the daemon and delete that file. On a "
                           "hub, then run `gputally policy release-all --unrecorded`.");
    } else {
        doctor_say(doctor, LEVEL_UNCHECKED, "policy_unchecked", "policy's log cannot be read: %s",
                   why->text);
        doctor_fix(doctor, "Run doctor as root on the daemon's own machine.");
    }
}

/* The scheduler whose jobs only a hub could see to, or NULL. */
static const char *scheduler_here(const struct doctor *doctor)
{
    const char *named = doctor->cli->config.policy.scheduler;

    for (size_t i = 0; !*named && cli_schedulers[i]; i++) {
        const struct scheduler *scheduler = scheduler_find(cli_schedulers[i]->name);

        if (scheduler && scheduler->stop && doctor_has_checked(doctor, scheduler->name))
            return scheduler->name;
    }
    return scheduler_find(named) ? named : NULL;
}

void doctor_check_policy(const struct doctor *doctor)
{
    struct endpoint daemon = {.path = doctor->cli->socket};
    const char *scheduler = scheduler_here(doctor);
    struct error why;
    json_t *log;

    if (!doctor->health)
        return;

    int status = client_ask(&daemon, DOCTOR_POLICY_LOG, NULL, CLIENT_TIMEOUT, &log, &why);
    if (!log && doctor->cli->config.policy.mode != POLICY_MODE_OFF)
        explain_no_log(doctor, status, &why);
    check_log(doctor, &daemon, doctor->health, log);
    if (acts(field_text(log, "mode")) && scheduler && !doctor->hub_server.hub &&
        !field_is(doctor->health, "hub_has_asked")) {
        doctor_say(doctor, LEVEL_FAULT, "policy_no_hub",
                   "mode is %s, but only a hub can warn or stop the jobs of %s, and no hub has "
                   "contacted this daemon",
                   field_text(log, "mode"), scheduler);
        doctor_fix(doctor,
                   "Run `gputally setup hub`, even for a single node. If policy is meant only "
                   "for leases, set `scheduler = leases` under [policy].");
    }
    json_decref(log);
}

static void check_warnings(const struct doctor *doctor, const struct scheduler *scheduler,
                           bool stops)
{
    if (doctor->hub_config->policy.notify_command[0] || (scheduler->tell && !stops))
        return;
    if (scheduler->tell)
        doctor_say(doctor, LEVEL_NOTE, "warnings_in_output",
                   "there is no notify_command, so a job is stopped only if the hub can read the "
                   "warning in the job's output file");
    else
        doctor_say(doctor, LEVEL_FAULT, "no_warnings",
                   "no user is warned and no job is stopped: with %s, warnings need a "
                   "notify_command",
                   scheduler->name);
    doctor_fix(doctor, "Set notify_command under [policy], and reload the hub.");
}

static void check_snooze(const struct doctor *doctor)
{
    static struct config config;
    const char *listen = field_text_or_null(doctor->hub, "listen");

    config = *doctor->hub_config;
    TEXT_COPY(config.hub.listen, listen ? listen : "off");
    if (config.policy.max_snooze == 0 || addresses_reach_far(&config))
        return;
    doctor_say(doctor, LEVEL_WARNING, "snooze_local",
               "a user who is warned can run `gputally snooze` only on the hub's machine");
    doctor_fix(doctor, "Set [hub] listen to an address that the login and compute nodes can "
                       "reach, and restart the hub.");
}

static void check_stops(const struct doctor *doctor, const struct scheduler *scheduler)
{
    const char *folder = field_text(doctor->hub, "state_dir");
    json_int_t starter = field_integer(doctor->hub, "started_by");
    struct stat st;

    if (doctor->hub_config->policy.checkpoint_signal && !scheduler->signal) {
        doctor_say(doctor, LEVEL_FAULT, "cannot_stop",
                   "no job is stopped: checkpoint_signal is set, but %s cannot send a signal",
                   scheduler->name);
        doctor_fix(doctor, "Remove checkpoint_signal from [policy], and reload the hub.");
    }
    if (stat(folder, &st) == 0 && ((st.st_uid != 0 && st.st_uid != starter) ||
                                   (starter == 0 && (st.st_mode & (S_IWGRP | S_IWOTH))))) {
        doctor_say(doctor, LEVEL_FAULT, "cannot_stop",
                   "no job is stopped, because other users can write in %s", folder);
        doctor_fix(doctor, "Give that folder to the user who starts the hub, with mode 755.");
    }
    if (starter != 0) {
        doctor_say(doctor, LEVEL_UNCHECKED, "policy_unchecked",
                   "uid %lld started the hub, and can stop jobs only if it is an admin of %s",
                   starter, scheduler->name);
        doctor_fix(doctor, "Check that it is, or start the hub as root.");
    }
    check_snooze(doctor);
}

static void check_settings(const struct doctor *doctor, const struct scheduler *scheduler)
{
    const struct config *config = doctor->hub_config;
    bool stops = config->policy.mode == POLICY_MODE_ENFORCE && sections_idle_times(config).stops;

    if (config->policy.mode == POLICY_MODE_WARN || stops)
        check_warnings(doctor, scheduler, stops);
    if (stops && scheduler->stop)
        check_stops(doctor, scheduler);
}

/* A scheduler other than the named one, whose jobs a hub could warn and stop; or NULL. */
static const char *scheduler_left_out(const struct doctor *doctor, const char *named)
{
    const json_t *gpus = json_object_get(doctor->hub_status, "gpus");

    for (size_t i = 0; i < json_array_size(gpus); i++) {
        const json_t *tenant =
            json_array_get(json_object_get(json_array_get(gpus, i), "tenants"), 0);
        const struct scheduler *own = scheduler_find(field_text(tenant, "scheduler"));

        if (own && own->stop && !text_equal(own->name, named))
            return own->name;
    }
    return NULL;
}

static void check_scheduler(const struct doctor *doctor, const char *mode, const char *named)
{
    const struct scheduler *scheduler = scheduler_find(named);
    const char *other = scheduler_left_out(doctor, named);

    if (!*named) {
        doctor_say(doctor, LEVEL_FAULT, "no_scheduler",
                   "mode is %s, but the hub has no scheduler, so it warns and stops no job", mode);
        doctor_fix(doctor,
                   "Set `scheduler = %s` under [policy], and restart the hub. A reload is not "
                   "enough. If the cluster has no scheduler, set `scheduler = leases`.",
                   other ? other : "NAME");
    } else if (other) {
        doctor_say(doctor, LEVEL_WARNING, "other_scheduler",
                   "the nodes also run jobs of %s, but policy applies only to %s", other, named);
        doctor_fix(doctor,
                   "If that is wrong, change scheduler under [policy], and restart the hub.");
    }
    if (scheduler && !scheduler->stop && text_equal(mode, "enforce")) {
        doctor_say(doctor, LEVEL_FAULT, "cannot_stop",
                   "mode is enforce, but gputally cannot stop or hold the jobs of %s", named);
        doctor_fix(doctor, "Set `mode = warn` under [policy], and reload the hub.");
    }
}

void doctor_check_hub_policy(const struct doctor *doctor)
{
    const char *mode = field_text(doctor->hub_policy, "mode");
    const char *named = field_text(doctor->hub_policy, "scheduler");
    const struct scheduler *scheduler = scheduler_find(named);
    size_t before = doctor->notes->count;

    if (!doctor->hub_policy) {
        explain_no_log(doctor, doctor->hub_policy_status, &doctor->hub_policy_error);
        return;
    }
    if (acts(mode))
        check_scheduler(doctor, mode, named);
    if (scheduler && doctor->hub_config) {
        check_settings(doctor, scheduler);
    } else if (scheduler && acts(mode)) {
        doctor_say(doctor, LEVEL_UNCHECKED, "policy_unchecked",
                   "the hub's [policy] settings cannot be checked from this machine");
        doctor_fix(doctor, "Run doctor on %s too.", field_text(doctor->hub, "node"));
    }
    check_log(doctor, &doctor->hub_server, doctor->hub, doctor->hub_policy);
    if (scheduler && doctor->notes->count == before)
        doctor_say(doctor, LEVEL_OK, "policy", "mode is %s, for the jobs of %s", mode, named);
}
