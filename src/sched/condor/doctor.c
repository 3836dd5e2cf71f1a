/* Whether HTCondor tells us of its jobs, and takes our figures. */
#include <strings.h>

#include "sched/condor/cli.h"
#include "sched/condor/figures.h"
#include "sched/condor/hooks.h"
#include "util/text.h"

/* For what keeps the daemon from HTCondor's jobs, or its figures from their ads. */
#define LACK(doctor, ...)                                                                          \
    (doctor_say(doctor, LEVEL_FAULT, __VA_ARGS__),                                                 \
     doctor_fix(doctor, "Install what `gputally setup condor` prints, and restart the startd."))

static void check_socket(const struct doctor *doctor, const char *what, const char *arguments)
{
    const char *given = text_after(arguments, "--socket ");
    const char *rest = given ? text_after(given, doctor->cli->socket) : NULL;

    if (given && (!rest || *rest != ' '))
        LACK(doctor, "other_socket", "%s calls on %.*s, not on %s", what, (int)strcspn(given, " "),
             given, doctor->cli->socket);
}

static void check_monitor(const struct doctor *doctor, const struct condor_settings *settings)
{
    const char *arguments = condor_setting(settings, "STARTD_CRON_" HOOKS_KEYWORD "_ARGS");

    if (!condor_hooks_lists_job(settings, HOOKS_KEYWORD))
        LACK(doctor, "no_monitor", "STARTD_CRON_JOBLIST lacks " HOOKS_KEYWORD ", the monitor");
    else if (!strstr(arguments, "condor monitor") ||
             strcasecmp(condor_setting(settings, "STARTD_CRON_" HOOKS_KEYWORD "_MODE"),
                        "WaitForExit") != 0)
        LACK(doctor, "no_monitor",
             "STARTD_CRON_" HOOKS_KEYWORD "_ARGS and _MODE do not keep the monitor running");
    check_socket(doctor, "the monitor", arguments);
}

static void check_transport(const struct doctor *doctor, const struct condor_settings *settings)
{
    if (condor_hooks_lists_job(settings, HOOKS_STOCK_JOB))
        LACK(doctor, "stock_monitor",
             "STARTD_CRON_JOBLIST has " HOOKS_STOCK_JOB ", from `use feature:GPUs`, which sets the "
             "same attributes; remove that line");
    if (!condor_hooks_lists_job(settings, HOOKS_NAMES_JOB) ||
        !text_equal(condor_setting(settings, "STARTD_CRON_" HOOKS_NAMES_JOB "_METRICS"),
                    FIGURES_METRICS))
        LACK(doctor, "no_metrics",
             "the cron job " HOOKS_NAMES_JOB " or its METRICS are missing, so the starter copies "
             "no figures into jobs' ads");
    if (*condor_setting(settings, "STARTD_CRON_" HOOKS_KEYWORD "_METRICS"))
        LACK(doctor, "monitor_metrics",
             "STARTD_CRON_" HOOKS_KEYWORD "_METRICS is set, so the startd alters the figures");
}

static void check_hooks(const struct doctor *doctor, const struct condor_settings *settings)
{
    const char *allowed = condor_setting(settings, HOOKS_ALLOW);
    struct condor_hooks hooks;
    struct error err;

    condor_hooks_read(&hooks, settings);
    if (!hooks.ours) {
        LACK(doctor, "no_hook",
             "%s%s does not run gputally, so jobs' figures lack their last seconds",
             *hooks.keyword ? hooks.keyword : "STARTER_JOB_HOOK_KEYWORD",
             *hooks.keyword ? "_HOOK_PREPARE_JOB" : "");
        return;
    }
    check_socket(doctor, "the starter's hook", hooks.arguments);
    if (condor_hooks_check_program(hooks.prepare, &err) < 0)
        LACK(doctor, "hook_unusable", "jobs cannot start: %s", err.text);
    if (settings->version >= CONDOR_POST_GUARDED_FROM && !strstr(allowed, HOOK_EXIT_WORDS) &&
        strcasecmp(allowed, "true") != 0)
        LACK(doctor, "post_refused",
             HOOKS_ALLOW " does not allow the exit hook, so jobs' figures lack their last seconds");
}

static void check_pool(const struct doctor *doctor, const struct condor_settings *settings)
{
    const char *version = condor_setting(settings, "CONDOR_VERSION");
    size_t before = doctor->notes->count;

    if (!*condor_setting(settings, "MACHINE_RESOURCE_INVENTORY_GPUs") &&
        !*condor_setting(settings, "MACHINE_RESOURCE_GPUs"))
        LACK(doctor, "no_discovery", "MACHINE_RESOURCE_INVENTORY_GPUs is not set");
    check_monitor(doctor, settings);
    if (settings->version >= CONDOR_HOOKS_FROM) {
        check_transport(doctor, settings);
        check_hooks(doctor, settings);
    }
    if (doctor->notes->count > before)
        return;
    if (json_is_false(json_object_get(doctor->health, "condor_monitor"))) {
        doctor_say(doctor, LEVEL_FAULT, "monitor_silent",
                   "the settings are right, but no monitor is calling the daemon");
        doctor_fix(doctor, "Restart the startd, and see `condor_status -af GPUTallyProblem` and "
                           "its StartLog.");
    } else if (settings->version < CONDOR_HOOKS_FROM) {
        doctor_say(doctor, LEVEL_NOTE, "device_level",
                   "HTCondor %s gets each device's use; each job's needs 23.2", version);
    } else {
        doctor_say(doctor, LEVEL_OK, "hooks", "HTCondor %s runs the monitor and the hooks",
                   version);
    }
}

void condor_doctor(const struct doctor *doctor)
{
    struct condor_settings settings;
    struct error err;

    if (!condor_installed())
        return;
    if (condor_settings_read(&settings, NULL, &err) < 0) {
        doctor_say(doctor, LEVEL_WARNING, "condor_config", "the pool cannot be checked: %s",
                   err.text);
        doctor_fix(doctor, "Set CONDOR_CONFIG as the startd has it.");
        return;
    }
    /* A machine may have the commands only to submit jobs. */
    if (strcasestr(condor_setting(&settings, "DAEMON_LIST"), "STARTD"))
        check_pool(doctor, &settings);
    condor_settings_free(&settings);
}
