/* Whether HTCondor tells us of its jobs, and takes our figures. */
#include <strings.h>

#include "sched/condor/cli.h"
#include "sched/condor/hooks.h"
#include "util/text.h"

#define FIX_SETUP                                                                                  \
    "Install what `gputally setup condor --write " SCRIPT_FOLDER "` prints, and restart the "      \
    "startd."
#define WITHOUT_EXIT_HOOK                                                                          \
    "jobs keep their last periodic figures, which lack up to 30 s at the end, and GPUsFinalUsage " \
    "is 0. gputally's own ledger is complete"

/* For what keeps the daemon from HTCondor's jobs, or its figures from their ads. */
#define LACK(doctor, ...)                                                                          \
    (doctor_say(doctor, LEVEL_FAULT, __VA_ARGS__), doctor_fix(doctor, FIX_SETUP))

static void check_socket(const struct doctor *doctor, const char *what, const char *arguments)
{
    const char *given = text_after(arguments, "--socket ");
    const char *rest = given ? text_after(given, doctor->cli->socket) : NULL;

    if (given && (!rest || *rest != ' '))
        LACK(doctor, "other_socket", "%s calls on %.*s, not on %s", what, (int)strcspn(given, " "),
             given, doctor->cli->socket);
}

static void check_discovery(const struct doctor *doctor, const struct condor_settings *settings)
{
    const char *inventory = condor_setting(settings, "MACHINE_RESOURCE_INVENTORY_GPUs");
    bool numbered = strstr(inventory, " -by-i");

    if (!*inventory && !*condor_setting(settings, "MACHINE_RESOURCE_GPUs"))
        LACK(doctor, "no_discovery", "MACHINE_RESOURCE_INVENTORY_GPUs is not set");
    if (!condor_is_before(settings, CONDOR_UUIDS_FROM) ||
        !strstr(inventory, CONDOR_DISCOVERY_WORDS))
        return;
    if (!numbered)
        LACK(doctor, "gpu_numbers",
             "discovery lacks -by-index, so this HTCondor gives jobs no usable GPU");
    else if (!strstr(condor_setting(settings, "STARTER_JOB_ENVIRONMENT"), HOOKS_BUS_ORDER))
        LACK(doctor, "gpu_numbers",
             "STARTER_JOB_ENVIRONMENT lacks " HOOKS_BUS_ORDER
             ", so a job may use another GPU than its own");
}

static void check_monitor(const struct doctor *doctor, const struct condor_settings *settings)
{
    const char *arguments = condor_setting(settings, "STARTD_CRON_" HOOKS_KEYWORD "_ARGS");

    if (!condor_hooks_lists_job(settings, HOOKS_KEYWORD))
        LACK(doctor, "no_monitor", "STARTD_CRON_JOBLIST lacks " HOOKS_KEYWORD ", the monitor");
    else if (!strstr(arguments, "condor monitor") || strstr(arguments, "--ledger-only") ||
             strcasecmp(condor_setting(settings, "STARTD_CRON_" HOOKS_KEYWORD "_MODE"),
                        "WaitForExit") != 0)
        LACK(doctor, "no_monitor",
             "STARTD_CRON_" HOOKS_KEYWORD "_ARGS and _MODE do not run the monitor as they should");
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
                    condor_hooks_metrics(settings)))
        LACK(doctor, "no_metrics",
             "the cron job " HOOKS_NAMES_JOB " or its METRICS are missing, so the starter copies "
             "no figures into jobs' ads");
    if (*condor_setting(settings, "STARTD_CRON_" HOOKS_KEYWORD "_METRICS"))
        LACK(doctor, "monitor_metrics",
             "STARTD_CRON_" HOOKS_KEYWORD "_METRICS is set, so the startd alters the figures");
}

/* Where hooks take no arguments, the hook is our script. */
static void check_programs(const struct doctor *doctor, const struct condor_settings *settings,
                           const struct condor_hooks *hooks)
{
    char program[PATH_MAX];
    bool scripted = condor_is_before(settings, CONDOR_HOOK_ARGS_FROM) ||
                    script_is_ours(hooks->prepare, HOOKS_HEADING);
    bool same = scripted && condor_hooks_read_script(hooks->prepare, hooks->arguments, program);
    struct error err;

    if (condor_hooks_check_program(settings, hooks->prepare, &err) < 0 ||
        (same && condor_hooks_check_program(settings, program, &err) < 0))
        LACK(doctor, "hook_unusable", "jobs cannot start: %s", err.text);
    else if (scripted && !same)
        LACK(doctor, "hook_script",
             "the starter's hook must be a script that runs gputally with '%s', and %s is not",
             hooks->arguments, hooks->prepare);
}

static void check_hooks(const struct doctor *doctor, const struct condor_settings *settings,
                        const struct condor_hooks *hooks)
{
    if (!hooks->ours || (!*hooks->keyword && !*hooks->other)) {
        LACK(doctor, "no_hook", "%s%s does not run gputally, so " WITHOUT_EXIT_HOOK,
             *hooks->keyword ? hooks->keyword : "STARTER_JOB_HOOK_KEYWORD",
             *hooks->keyword ? "_HOOK_PREPARE_JOB" : "");
        return;
    }
    check_socket(doctor, "the starter's hook", hooks->arguments);
    check_programs(doctor, settings, hooks);
}

static void check_final_figures(const struct doctor *doctor, const struct condor_settings *settings,
                                const struct condor_hooks *hooks)
{
    const char *allowed = condor_setting(settings, HOOKS_ALLOW);
    long long missed = field_integer(doctor->health, "condor_exits_missed");

    if (settings->version >= CONDOR_POST_GUARDED_FROM && !strstr(allowed, HOOK_EXIT_WORDS) &&
        strcasecmp(allowed, "true") != 0) {
        doctor_say(doctor, LEVEL_WARNING, "post_refused",
                   HOOKS_ALLOW " does not allow the exit hook as a PostCmd, so " WITHOUT_EXIT_HOOK);
        doctor_fix(doctor, FIX_SETUP);
    } else if (missed > 0) {
        doctor_say(doctor, LEVEL_WARNING, "post_missed",
                   "HTCondor did not run the exit hook, a PostCmd, for the last %lld GPU job%s. "
                   "Such " WITHOUT_EXIT_HOOK,
                   missed, missed == 1 ? "" : "s");
        doctor_fix(
            doctor,
            "Look for PostCmd in the StarterLog. This HTCondor may refuse or lack it, or the jobs "
            "chose other hooks, or their starters were killed.");
    } else if (!*hooks->keyword) {
        doctor_say(doctor, LEVEL_NOTE, "hook_optional",
                   "only jobs whose HookKeyword is \"" HOOKS_KEYWORD "\" get final figures");
        doctor_fix(doctor, "Set it on each submit machine, as `gputally setup condor` shows.");
    }
}

/* The setting is a number, or the smallest of several. */
static void check_interval(const struct doctor *doctor, const struct condor_settings *settings)
{
    const char *value = condor_setting(settings, "UPDATE_INTERVAL");

    for (const char *at = value; *(at += strcspn(at, DIGITS)); at += strspn(at, DIGITS))
        if (strtol(at, NULL, 10) <= HOOKS_UPDATE_INTERVAL && !strchr(value, '*'))
            return;
    doctor_say(doctor, LEVEL_WARNING, "slow_updates",
               "UPDATE_INTERVAL is over %d s, so condor_status shows jobs' figures late",
               HOOKS_UPDATE_INTERVAL);
    doctor_fix(doctor, FIX_SETUP);
}

static void check_pool(const struct doctor *doctor, const struct condor_settings *settings)
{
    size_t before = doctor->notes->count;
    struct condor_hooks hooks;

    condor_hooks_read(&hooks, settings);
    check_discovery(doctor, settings);
    check_monitor(doctor, settings);
    check_transport(doctor, settings);
    check_hooks(doctor, settings, &hooks);
    if (doctor->notes->count > before)
        return;
    if (json_is_false(json_object_get(doctor->health, "condor_monitor"))) {
        doctor_say(doctor, LEVEL_FAULT, "monitor_silent",
                   "the settings are right, but no monitor is calling the daemon");
        doctor_fix(doctor, "Restart the startd, and see `condor_status -af GPUTallyProblem` and "
                           "its StartLog.");
    }
    check_final_figures(doctor, settings, &hooks);
    check_interval(doctor, settings);
    if (doctor->notes->count == before)
        doctor_say(doctor, LEVEL_OK, "hooks", "HTCondor %s runs the monitor and the hooks",
                   condor_setting(settings, "CONDOR_VERSION"));
}

void condor_doctor(const struct doctor *doctor)
{
    struct condor_settings settings;
    struct error err;

    if (!condor_installed())
        return;
    if (condor_settings_read(&settings, NULL, &err) < 0) {
        doctor_say(doctor, LEVEL_UNCHECKED, "condor_config", "the pool cannot be checked: %s",
                   err.text);
        doctor_fix(doctor, "Set CONDOR_CONFIG as the startd has it.");
        return;
    }
    /* A machine may have the commands only to submit jobs. */
    if (strcasestr(condor_setting(&settings, "DAEMON_LIST"), "STARTD"))
        check_pool(doctor, &settings);
    condor_settings_free(&settings);
}
