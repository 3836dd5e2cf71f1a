#include "sched/condor/cli.h"

#include <strings.h>

#include "sched/condor/figures.h"
#include "sched/condor/hooks.h"
#include "util/log.h"
#include "util/text.h"

#define ARGUMENTS_SIZE (3 * PATH_MAX)

struct setup {
    const struct condor_settings *settings;
    struct condor_hooks hooks;
    const char *program, *socket;
    char folder[PATH_MAX];
    struct script script; /* with no text where hooks take arguments */
    FILE *out;
};

static void print_heading(const struct setup *it)
{
    fprintf(it->out,
            "# gputally " GPUTALLY_VERSION " for HTCondor %s. Put this in the last file of\n"
            "# LOCAL_CONFIG_DIR, in place of `use feature:GPUs`, and restart the startd.\n"
            "# Print it again after an upgrade of HTCondor.\n",
            it->settings->version ? condor_setting(it->settings, "CONDOR_VERSION")
                                  : "23.2 or later");
    if (condor_hooks_lists_job(it->settings, HOOKS_STOCK_JOB))
        fputs("#\n# REMOVE this pool's `use feature:GPUs`: its monitor sets the same attributes.\n"
              "# Move any flags that it has to GPU_DISCOVERY_EXTRA.\n",
              it->out);
}

/* We number the GPUs by their bus, and CUDA would put the fastest model first. */
static void print_device_order(const struct setup *it)
{
    const char *now = condor_setting(it->settings, "STARTER_JOB_ENVIRONMENT");

    fputs("# This version gives a job its GPUs by number, so CUDA must count them as we do.\n",
          it->out);
    if (!*now || text_equal(now, "\"" HOOKS_BUS_ORDER "\""))
        fputs("STARTER_JOB_ENVIRONMENT = \"" HOOKS_BUS_ORDER "\"\n", it->out);
    else if (!strstr(now, HOOKS_BUS_ORDER))
        fputs("# ADD " HOOKS_BUS_ORDER " to this pool's STARTER_JOB_ENVIRONMENT.\n", it->out);
}

/* The pool's policy and its users' requirements know the attributes that its own discovery gave. */
static void print_discovery(const struct setup *it)
{
    bool numbered = condor_is_before(it->settings, CONDOR_UUIDS_FROM);

    fprintf(it->out,
            "\nMACHINE_RESOURCE_INVENTORY_GPUs = %s --socket %s " CONDOR_DISCOVERY_WORDS "%s%s "
            "$(GPU_DISCOVERY_EXTRA)\n" CONDOR_GPU_ENVIRONMENT,
            it->program, it->socket, numbered ? " -by-index" : "",
            condor_is_before(it->settings, CONDOR_NESTED_FROM) ? " -not-nested" : "");
    if (numbered)
        print_device_order(it);
}

static void print_monitor(const struct setup *it)
{
    fprintf(
        it->out,
        "\nSTARTD_CRON_JOBLIST = $(STARTD_CRON_JOBLIST) " HOOKS_KEYWORD "\n"
        "STARTD_CRON_" HOOKS_KEYWORD "_EXECUTABLE = %s\n"
        "STARTD_CRON_" HOOKS_KEYWORD "_ARGS = --socket %s condor monitor --bin $(BIN)\n"
        "STARTD_CRON_" HOOKS_KEYWORD "_MODE = WaitForExit\n"
        "STARTD_CRON_" HOOKS_KEYWORD "_PERIOD = 5\n"
        "# For each job's submit time and time limit, and to tell its runs apart.\n"
        "STARTD_JOB_ATTRS = $(STARTD_JOB_ATTRS) QDate AllowedJobDuration AllowedExecuteDuration\n"
        "STARTD_JOB_ATTRS = $(STARTD_JOB_ATTRS) " FIGURES_RUN "\n",
        it->program, it->socket);
}

/* Were only a partitionable slot to refuse, its children would still seem open to a waiting job,
 * and policy would stop an idle one for nothing. */
static void print_start(const struct setup *it)
{
    /* Both say that each barred GPU is among those that are offline. */
    static const char subset[] =
        "stringListSubsetMatch(MY.GPUTallyBarredGPUs, MY.OfflineGPUs ?: \"\")";
    static const char pattern[] =
        "regexp(\"^((?P<id>[^,;]++)(?=.*;.*(?P=id)(?![0-9])),?)*;\", \\\n"
        "        strcat(MY.GPUTallyBarredGPUs, \";\", MY.OfflineGPUs ?: \"\"))";

    fprintf(
        it->out,
        "\n# No GPU job starts on a failed or withdrawn GPU. A partitionable slot cannot be told\n"
        "# which GPU to give, so it starts none until that one is offline or well again.\n"
        "GPUTALLY_BARRED = ifThenElse(MY.SlotType =?= \"Static\", \\\n"
        "    stringListsIntersect(MY.GPUTallyBarredGPUs, MY.AssignedGPUs), \\\n"
        "    !%s)\n"
        "START = ($(START)) && \\\n"
        "    (TARGET.RequestGPUs > 0 && MY.GPUTallyBarredGPUs != \"\" && $(GPUTALLY_BARRED)) =!= "
        "true\n",
        condor_is_before(it->settings, CONDOR_SUBSET_FROM) ? pattern : subset);
}

static void print_transport(const struct setup *it)
{
    fprintf(
        it->out,
        "\n# This job does nothing. Its METRICS are the names that the starter copies from the\n"
        "# slot's ad to the job's.\n"
        "STARTD_CRON_JOBLIST = $(STARTD_CRON_JOBLIST) " HOOKS_NAMES_JOB "\n"
        "STARTD_CRON_" HOOKS_NAMES_JOB "_EXECUTABLE = /bin/true\n"
        "STARTD_CRON_" HOOKS_NAMES_JOB "_MODE = OneShot\n"
        "STARTD_CRON_" HOOKS_NAMES_JOB "_METRICS = %s\n"
        "\n# The startd gives its figures to condor_status and to the starter this often.\n"
        "UPDATE_INTERVAL = min({$(UPDATE_INTERVAL), %d})\n"
        "# The starter gets none before its own first update. condor_q is as fresh as\n"
        "# STARTER_UPDATE_INTERVAL and the submit machine's SHADOW_QUEUE_UPDATE_INTERVAL allow.\n"
        "STARTER_INITIAL_UPDATE_INTERVAL = 0\n",
        condor_hooks_metrics(it->settings), HOOKS_UPDATE_INTERVAL);
}

/* Returns the keyword that our hook goes under. */
static const char *print_keyword(const struct setup *it)
{
    const struct condor_hooks *hooks = &it->hooks;
    bool own = !*hooks->keyword || strcasecmp(hooks->keyword, HOOKS_KEYWORD) == 0;
    bool chosen = !*hooks->forced && *hooks->other;

    fputs("\n# The starter's hook, which delays a job's end until its final figures are in.\n",
          it->out);
    if (!own)
        fprintf(it->out, "# It joins this pool's hooks, under their keyword %s.\n", hooks->keyword);
    if (chosen)
        fprintf(it->out,
                "# %s is set, so jobs may choose other hooks. One that does gets no\n"
                "# final figures, until the same two lines are added for its keyword.\n",
                hooks->other);
    if (chosen && condor_is_before(it->settings, CONDOR_DEFAULT_KEYWORD_FROM))
        fputs("# This version has no default keyword. ADD these lines on each submit machine:\n"
              "#   HookKeyword = \"" HOOKS_KEYWORD "\"\n"
              "#   SUBMIT_ATTRS = $(SUBMIT_ATTRS) HookKeyword\n",
              it->out);
    else if (own)
        fprintf(it->out, "STARTER_%sJOB_HOOK_KEYWORD = " HOOKS_KEYWORD "\n",
                chosen ? "DEFAULT_" : "");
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

/* The pool's own hook is among them, whether it is still in its place or already behind ours. */
static void find_arguments(const struct setup *it, bool alone, char arguments[ARGUMENTS_SIZE])
{
    const struct condor_hooks *hooks = &it->hooks;

    snprintf(arguments, ARGUMENTS_SIZE, "--socket %s " HOOK_PREPARE_WORDS "%s", it->socket,
             alone ? " --alone" : "");
    if (hooks->ours)
        text_append(arguments, ARGUMENTS_SIZE, "%s",
                    text_or_empty(strstr(hooks->arguments, " -- ")));
    else if (*hooks->prepare)
        text_append(arguments, ARGUMENTS_SIZE, " -- %s%s%s", hooks->prepare,
                    *hooks->arguments ? " " : "", hooks->arguments);
}

static void print_hooks(const struct setup *it, bool guarded)
{
    const char *keyword = print_keyword(it);
    char rule[4096], arguments[ARGUMENTS_SIZE];

    find_site_rule(it, rule, sizeof(rule));
    find_arguments(it, guarded && !*rule, arguments);
    if (strstr(arguments, " -- "))
        fputs("# The pool's own prepare hook follows `--`, and runs first.\n", it->out);
    if (it->script.text)
        fputs("# This version gives a hook no arguments, so the script has them. Keep the second\n"
              "# line: `gputally setup` and `gputally doctor` read it.\n",
              it->out);
    fprintf(it->out, "%s_HOOK_PREPARE_JOB = %s\n%s_HOOK_PREPARE_JOB_ARGS = %s\n", keyword,
            it->script.text ? it->script.path : it->program, keyword, arguments);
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

static int check_plain(const char *path, struct error *err)
{
    if (job_ad_is_plain_path(path))
        return 0;
    return error_set(err, "'%s' has a space or a sign that HTCondor's settings cannot carry", path);
}

/* Without --write, the script stays where the present settings have it. */
static int plan_script(struct setup *it, const char *write_dir, struct error *err)
{
    char arguments[ARGUMENTS_SIZE];
    const char *name = it->hooks.ours ? strrchr(it->hooks.prepare, '/') : NULL;

    TEXT_COPY(it->folder, write_dir ? write_dir : SCRIPT_FOLDER);
    if (!write_dir && text_equal(name, "/" HOOKS_SCRIPT))
        snprintf(it->folder, sizeof(it->folder), "%.*s", (int)(name - it->hooks.prepare),
                 it->hooks.prepare);
    text_append(it->script.path, sizeof(it->script.path), "%s/" HOOKS_SCRIPT, it->folder);
    if (check_plain(it->script.path, err) < 0 ||
        (!it->hooks.ours && *it->hooks.prepare && check_plain(it->hooks.prepare, err) < 0))
        return -1;
    find_arguments(it, false, arguments);
    if (!(it->script.text = condor_hooks_script(it->program, arguments)))
        return error_memory(err);
    return write_dir ? scripts_write(&it->script, 1, it->folder, HOOKS_HEADING, err) : 0;
}

static void print_settings(const struct setup *it)
{
    const char *script = it->script.text ? it->script.path : NULL;
    bool has_script = script && script_is_ours(script, HOOKS_HEADING);
    struct error why;

    print_heading(it);
    scripts_show(it->out, &it->script, 1, it->folder);
    print_discovery(it);
    print_start(it);
    print_monitor(it);
    print_transport(it);
    if (!it->settings->version)
        print_hooks_for_any_version(it);
    else if (!script || has_script)
        print_hooks(it, it->settings->version >= CONDOR_POST_GUARDED_FROM);
    else /* No job would start with a hook that is not there. */
        fputs("\n# The hook for final figures is left out until its script exists.\n", it->out);
    if (condor_hooks_check_program(it->settings, it->program, &why) < 0 ||
        (has_script && condor_hooks_check_program(it->settings, script, &why) < 0))
        fprintf(it->out, "\n# FIX THIS FIRST, or no job will start: %s.\n", why.text);
}

int condor_setup(const struct setup_request *request, FILE *out, struct error *err)
{
    const char *socket = request->socket ? request->socket : request->config->node.socket;
    struct condor_settings settings;
    struct setup it = {&settings, .program = request->program, .socket = socket, .out = out};
    struct error why;
    int result = 0;

    if (check_plain(it.program, err) < 0 || check_plain(socket, err) < 0)
        return -1;
    if (condor_settings_read(&settings, NULL, &why) < 0)
        log_warning("these settings take no account of the pool's own hooks: %s", why.text);
    condor_hooks_read(&it.hooks, &settings);
    if (condor_is_before(&settings, CONDOR_OLDEST))
        result = error_set(err, "HTCondor %s is too old; gputally needs 8.8 or later",
                           condor_setting(&settings, "CONDOR_VERSION"));
    else if (condor_is_before(&settings, CONDOR_HOOK_ARGS_FROM))
        result = plan_script(&it, request->write_dir, err);
    if (result == 0)
        print_settings(&it);
    free(it.script.text);
    condor_settings_free(&settings);
    return result;
}
