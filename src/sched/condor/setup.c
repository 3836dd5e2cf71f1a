#include "sched/condor/cli.h"

#include <strings.h>

#include "sched/condor/figures.h"
#include "sched/condor/hooks.h"
#include "util/log.h"
#include "util/text.h"

struct setup {
    const struct condor_settings *settings;
    const char *program, *socket;
    FILE *out;
};

/* The releases in which a cron job cannot have a slot's ad refreshed. */
static bool ignores_urgency(int version)
{
    static const int spans[][2] = {
        {CONDOR_VERSION(23, 7, 2), CONDOR_VERSION(24, 0, 18)},
        {CONDOR_VERSION(24, 1, 0), CONDOR_VERSION(24, 12, 18)},
        {CONDOR_VERSION(25, 0, 0), CONDOR_VERSION(25, 0, 8)},
        {CONDOR_VERSION(25, 1, 0), CONDOR_VERSION(25, 7, 0)},
    };

    for (size_t i = 0; i < COUNT_OF(spans); i++)
        if (version >= spans[i][0] && version < spans[i][1])
            return true;
    return false;
}

static void print_discovery(const struct setup *it)
{
    fprintf(it->out,
            "# gputally " GPUTALLY_VERSION " for HTCondor %s. Put this in the last file of\n"
            "# LOCAL_CONFIG_DIR, in place of `use feature:GPUs`, and restart the startd.\n"
            "# Print it again after an upgrade of HTCondor.\n",
            it->settings->version ? condor_setting(it->settings, "CONDOR_VERSION")
                                  : "23.2 or later");
    if (it->settings->version >= CONDOR_HOOKS_FROM &&
        condor_hooks_lists_job(it->settings, HOOKS_STOCK_JOB))
        fputs("#\n# REMOVE this pool's `use feature:GPUs`: its monitor sets the same attributes.\n"
              "# Move any flags that it has to GPU_DISCOVERY_EXTRA.\n",
              it->out);
    fprintf(it->out,
            "\nMACHINE_RESOURCE_INVENTORY_GPUs = %s " CONDOR_DISCOVERY_WORDS
            "\n" CONDOR_GPU_ENVIRONMENT,
            it->program);
}

static void print_monitor(const struct setup *it, const char *flags)
{
    fprintf(
        it->out,
        "\nSTARTD_CRON_JOBLIST = $(STARTD_CRON_JOBLIST) " HOOKS_KEYWORD "\n"
        "STARTD_CRON_" HOOKS_KEYWORD "_EXECUTABLE = %s\n"
        "STARTD_CRON_" HOOKS_KEYWORD "_ARGS = --socket %s condor monitor --bin $(BIN)%s\n"
        "STARTD_CRON_" HOOKS_KEYWORD "_MODE = WaitForExit\n"
        "STARTD_CRON_" HOOKS_KEYWORD "_PERIOD = 5\n"
        "# For each job's submit time and time limit.\n"
        "STARTD_JOB_ATTRS = $(STARTD_JOB_ATTRS) QDate AllowedJobDuration AllowedExecuteDuration\n",
        it->program, it->socket, flags);
}

/* Were only a partitionable slot to refuse, its children would still seem open to a waiting job,
 * and policy would stop an idle one for nothing. */
static void print_start(const struct setup *it)
{
    fputs(
        "\n# No GPU job starts on a failed or withdrawn GPU. A partitionable slot cannot be told\n"
        "# which GPU to give, so it starts none until that one is offline or well again.\n"
        "GPUTALLY_BARRED = ifThenElse(MY.SlotType =?= \"Static\", \\\n"
        "    stringListsIntersect(MY.GPUTallyBarredGPUs, MY.AssignedGPUs), \\\n"
        "    !stringListSubsetMatch(MY.GPUTallyBarredGPUs, MY.OfflineGPUs ?: \"\"))\n"
        "START = ($(START)) && \\\n"
        "    (TARGET.RequestGPUs > 0 && MY.GPUTallyBarredGPUs != \"\" && $(GPUTALLY_BARRED)) =!= "
        "true\n",
        it->out);
}

static void print_device_level(const struct setup *it)
{
    fprintf(it->out,
            "\n# Figures for each job need HTCondor 23.2. Here its ads get each device's use, as\n"
            "# from the stock monitor, and gputally's own ledger gets each job's.\n"
            "use feature:GPUsMonitor\n"
            "STARTD_CRON_" HOOKS_STOCK_JOB "_EXECUTABLE = %s\n"
            "STARTD_CRON_" HOOKS_STOCK_JOB "_ARGS = condor monitor --device-level\n",
            it->program);
    print_monitor(it, " --ledger-only");
}

static void print_transport(const struct setup *it)
{
    fputs("\n# This job does nothing. Its METRICS are the names that the starter copies from the\n"
          "# slot's ad to the job's.\n"
          "STARTD_CRON_JOBLIST = $(STARTD_CRON_JOBLIST) " HOOKS_NAMES_JOB "\n"
          "STARTD_CRON_" HOOKS_NAMES_JOB "_EXECUTABLE = /bin/true\n"
          "STARTD_CRON_" HOOKS_NAMES_JOB "_MODE = OneShot\n"
          "STARTD_CRON_" HOOKS_NAMES_JOB "_METRICS = " FIGURES_METRICS "\n"
          "\n# Until the starter's first update, the startd gives it no figures. After that,\n"
          "# condor_q is as fresh as UPDATE_INTERVAL, STARTER_UPDATE_INTERVAL and the submit\n"
          "# machine's SHADOW_QUEUE_UPDATE_INTERVAL allow.\n"
          "STARTER_INITIAL_UPDATE_INTERVAL = 0\n",
          it->out);
    if (!it->settings->version || ignores_urgency(it->settings->version))
        fputs("# Some versions cannot be told to report a failure at once.\n"
              "UPDATE_INTERVAL = min({$(UPDATE_INTERVAL), 60})\n",
              it->out);
}

/* Returns the keyword that our hook goes under. */
static const char *print_keyword(const struct setup *it, const struct condor_hooks *hooks)
{
    bool own = !*hooks->keyword || strcasecmp(hooks->keyword, HOOKS_KEYWORD) == 0;

    fputs("\n# The starter's hook, which holds a job's end for its final figures.\n", it->out);
    if (!own)
        fprintf(it->out, "# It joins this pool's hooks, under their keyword %s.\n", hooks->keyword);
    if (!*hooks->forced && *hooks->other)
        fprintf(it->out,
                "# %s is set, so jobs may choose other hooks. One that does gets no\n"
                "# final figures, until the same two lines are added for its keyword.\n",
                hooks->other);
    if (own)
        fprintf(it->out, "STARTER_%sJOB_HOOK_KEYWORD = " HOOKS_KEYWORD "\n",
                !*hooks->forced && *hooks->other ? "DEFAULT_" : "");
    return own ? HOOKS_KEYWORD : hooks->keyword;
}

/* What the site allowed jobs before our clause was added; "" for nothing. */
static void find_site_rule(const struct setup *it, char *rule, size_t size)
{
    const char *now = condor_setting(it->settings, HOOKS_ALLOW);
    const char *ours = strstr(now, HOOK_EXIT_WORDS), *rest = ours ? strstr(ours, ") || (") : NULL;

    if (rest)
        snprintf(rule, size, "%.*s", (int)max64((int64_t)strlen(rest) - 7, 0), rest + 6);
    else
        text_copy(rule, size, ours || strcasecmp(now, "false") == 0 ? "" : now);
}

static void print_hooks(const struct setup *it, bool guarded)
{
    struct condor_hooks hooks;
    char rule[4096];

    condor_hooks_read(&hooks, it->settings);
    find_site_rule(it, rule, sizeof(rule));

    const char *keyword = print_keyword(it, &hooks);
    const char *earlier = hooks.ours ? strstr(hooks.arguments, " -- ") : NULL;
    if (earlier || (!hooks.ours && *hooks.prepare))
        fputs("# The pool's own prepare hook follows `--`, and runs first.\n", it->out);
    fprintf(it->out, "%s_HOOK_PREPARE_JOB = %s\n", keyword, it->program);
    fprintf(it->out, "%s_HOOK_PREPARE_JOB_ARGS = --socket %s " HOOK_PREPARE_WORDS "%s", keyword,
            it->socket, guarded && !*rule ? " --alone" : "");
    if (earlier)
        fputs(earlier, it->out);
    else if (!hooks.ours && *hooks.prepare)
        fprintf(it->out, " -- %s%s%s", hooks.prepare, *hooks.arguments ? " " : "", hooks.arguments);
    fputc('\n', it->out);
    if (!guarded)
        return;
    /* With any other arguments or environment, a job could run its own commands through us. */
    fprintf(it->out,
            HOOKS_ALLOW " = (PreCmd =?= undefined && PostEnvironment =?= undefined && \\\n"
                        "    PostEnv =?= undefined && PostCmd =?= \"%s\" && \\\n"
                        "    PostArguments =?= \"--socket %s " HOOK_EXIT_WORDS "\")%s%s%s\n",
            it->program, it->socket, *rule ? " || (" : "", rule, *rule ? ")" : "");
}

/* For a machine that has no HTCondor yet, or only prepares the settings of others. */
static void print_hooks_for_any_version(const struct setup *it)
{
    fputs("\nif version >= 25.11.0", it->out);
    print_hooks(it, true);
    fputs("else", it->out);
    print_hooks(it, false);
    fputs("endif\n", it->out);
}

int condor_setup(const struct setup_request *request, FILE *out, struct error *err)
{
    const char *socket = request->socket ? request->socket : request->config->node.socket;
    struct condor_settings settings;
    struct setup it = {&settings, request->program, socket, out};
    struct error why;

    if (request->write_dir)
        return error_set(err, "HTCondor needs no scripts, so --write has nothing to write");
    if (!job_ad_is_plain_path(it.program) || !job_ad_is_plain_path(socket))
        return error_set(err, "'%s' has a space or a sign that HTCondor's settings cannot carry",
                         job_ad_is_plain_path(socket) ? it.program : socket);
    if (condor_settings_read(&settings, NULL, &why) < 0)
        log_warning("these settings take no account of the pool's own hooks: %s", why.text);
    print_discovery(&it);
    print_start(&it);
    if (settings.version && settings.version < CONDOR_HOOKS_FROM) {
        print_device_level(&it);
    } else {
        print_monitor(&it, "");
        print_transport(&it);
        if (settings.version)
            print_hooks(&it, settings.version >= CONDOR_POST_GUARDED_FROM);
        else
            print_hooks_for_any_version(&it);
    }
    if (condor_hooks_check_program(it.program, &why) < 0)
        fprintf(out, "\n# MEND THIS FIRST, or no job will start: %s.\n", why.text);
    condor_settings_free(&settings);
    return 0;
}
