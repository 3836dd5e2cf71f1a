/* Whether Slurm tells us of its jobs, answers when it is asked, and lets us lower a job. */
#include "cli/table.h"
#include "sched/slurm/cli.h"
#include "sched/slurm/commands.h"
#include "sched/slurm/lowering.h"
#include "util/text.h"

#define ADD_HOOKS                                                                                  \
    "Add the lines that `gputally setup slurm` prints, and run `scontrol reconfigure`."

/* The settings of the controller that runs. `site` is NULL where its scripts are not here to be
 * read, and any script then counts. */
static int ask_controller(const struct doctor *doctor, const struct config *config,
                          const struct slurm_site *site, struct slurm_hooks *hooks,
                          struct error *err)
{
    const char *key, *value;

    doctor_begin_step(doctor);

    char *out =
        slurm_tools_output(config, (const char *[]){"scontrol", "show", "config", NULL}, NULL, err);
    if (!out)
        return -1;
    *hooks = (struct slurm_hooks){.conf = "slurm.conf"};
    for (char *rest = out; slurm_tools_next_setting(&rest, &key, &value);) {
        bool prolog = text_equal(key, "Prolog"), epilog = text_equal(key, "Epilog");

        hooks->alloc |= text_equal(key, "PrologFlags") && slurm_scripts_run_at_allocation(value);
        if ((prolog || epilog) && *value && (!site || slurm_scripts_call_hook(site, value)))
            *(prolog ? &hooks->in_prolog : &hooks->in_epilog) = true;
    }
    free(out);
    return 0;
}

static bool check_settings(const struct doctor *doctor, const struct slurm_hooks *hooks)
{
    if (!hooks->in_prolog || !hooks->in_epilog) {
        doctor_say(doctor, LEVEL_FAULT, "hooks_missing",
                   "the hooks are not installed: %s does not run gputally in its %s", hooks->conf,
                   hooks->in_prolog   ? "Epilog"
                   : hooks->in_epilog ? "Prolog"
                                      : "Prolog or Epilog");
        doctor_fix(doctor, ADD_HOOKS);
    } else if (!hooks->alloc) {
        doctor_say(doctor, LEVEL_FAULT, "no_alloc_flag",
                   "PrologFlags in %s does not have Alloc, so a job's GPUs are not recorded until "
                   "its first step starts on the node",
                   hooks->conf);
        doctor_fix(doctor, "Add Alloc to PrologFlags, and run `scontrol reconfigure`.");
    }
    return hooks->in_prolog && hooks->in_epilog && hooks->alloc;
}

static void say_unasked(const struct doctor *doctor, const struct error *why)
{
    doctor_say(doctor, LEVEL_UNCHECKED, "slurm_conf",
               "the settings of the running Slurm cannot be checked: %s", why->text);
    doctor_fix(doctor, "Check that `scontrol show config` works on this machine.");
}

static void check_applied(const struct doctor *doctor)
{
    const struct config *config = &doctor->cli->config;
    struct slurm_hooks running;
    struct slurm_site site;
    struct error err;

    if (slurm_scripts_read(config, &site, &err) < 0 ||
        ask_controller(doctor, config, &site, &running, &err) < 0) {
        say_unasked(doctor, &err);
    } else if (!running.in_prolog || !running.in_epilog || !running.alloc) {
        doctor_say(doctor, LEVEL_FAULT, "slurm_not_applied",
                   "%s has the hooks, but the running slurmctld does not", site.conf);
        doctor_fix(doctor, "Copy the file to the controller and to every node, and run `scontrol "
                           "reconfigure`.");
    }
}

static void check_hooks(const struct doctor *doctor, const struct slurm_hooks *hooks)
{
    if (!check_settings(doctor, hooks))
        return;
    if (*field_text(doctor->health, "last_hook"))
        doctor_say(doctor, LEVEL_OK, "hooks", "%s has the hooks; one last ran at %s", hooks->conf,
                   table_cell(doctor->health, "last_hook", CELL_TIME).text);
    else
        doctor_say(doctor, LEVEL_OK, "hooks", "%s has the hooks%s", hooks->conf,
                   doctor->health ? "; none has run since the daemon started" : "");
    if (!*field_text(doctor->health, "slurm_problem"))
        check_applied(doctor);
}

void slurm_doctor(const struct doctor *doctor)
{
    const char *problem = field_text(doctor->health, "slurm_problem");
    struct slurm_hooks hooks;
    struct error err;

    if (slurm_hooks_check(&doctor->cli->config, &hooks, &err) < 0) {
        doctor_say(doctor, LEVEL_UNCHECKED, "slurm_conf", "the hooks cannot be checked: %s",
                   err.text);
        doctor_fix(doctor, "Run this as root, or set conf under [slurm] to the right file.");
    } else if (hooks.configured) {
        check_hooks(doctor, &hooks);
    }
    if (*problem && (hooks.configured || *field_text(doctor->health, "last_hook"))) {
        doctor_say(doctor, LEVEL_FAULT, "slurm_silent",
                   "Slurm does not answer the daemon, so jobs are recorded without names, and get "
                   "no report in their output: %s",
                   problem);
        doctor_fix(doctor, "Try `scontrol ping`. If Slurm's commands or slurm.conf are in an "
                           "unusual place, set bin_dir or conf under [slurm].");
    }
}

static void check_lever(const struct doctor *doctor, const struct slurm_priority *priority)
{
    struct error err = {"Slurm has priority/basic"};
    json_t *factors = NULL;

    if (priority->multifactor && !priority->weighted) {
        doctor_say(
            doctor,
            doctor->hub_config->policy.mode == POLICY_MODE_ENFORCE ? LEVEL_FAULT : LEVEL_WARNING,
            "slurm_no_weights",
            "every PriorityWeight is 0, so no job's priority can be lowered: max_gpus_per_user has "
            "no effect, and an idle job is not stopped if its owner has older pending jobs");
        doctor_fix(doctor, "Set a weight that gives a new job some priority, such as "
                           "PriorityWeightJobSize=1000, and run `scontrol reconfigure`.");
        return;
    }
    if (priority->multifactor && priority->site_plugin)
        error_set(&err, "a PrioritySiteFactorPlugin sets the SiteFactor");
    else if (priority->multifactor)
        factors = slurm_site_factors(doctor->hub_config, &err);
    if (factors) {
        doctor_say(doctor, LEVEL_OK, "slurm_lowering",
                   "policy lowers a job's priority through its SiteFactor");
    } else {
        doctor_say(
            doctor, LEVEL_NOTE, "slurm_by_nice",
            "policy lowers a job's priority through its Nice value, which the owner can undo: %s",
            err.text);
        doctor_fix(doctor, "To let it use the SiteFactor, which owners cannot change, set "
                           "PriorityType=priority/multifactor with no PrioritySiteFactorPlugin, "
                           "and install sprio on the hub's machine.");
    }
    json_decref(factors);
}

static void check_lowering(const struct doctor *doctor)
{
    const struct config *config = doctor->hub_config;
    struct slurm_priority priority;
    struct error example, err;
    int tiers = slurm_priority_ask(config, &priority, &err);

    if (tiers == 0) {
        doctor_begin_step(doctor);
        check_lever(doctor, &priority);
        doctor_begin_step(doctor);
        tiers = slurm_find_tiers(config, &example, &err);
    }
    if (tiers < 0) {
        say_unasked(doctor, &err);
    } else if (tiers) {
        doctor_say(doctor, LEVEL_WARNING, "slurm_tiers",
                   "%s, which differ in PriorityTier: a job in the higher tier starts first, even "
                   "if policy has lowered its priority",
                   example.text);
        doctor_fix(doctor, "To make max_gpus_per_user work between them, give them the same "
                           "PriorityTier, and order them by PriorityJobFactor.");
    }
}

void slurm_doctor_hub(const struct doctor *doctor)
{
    const struct policy_settings *policy = &doctor->hub_config->policy;
    struct slurm_hooks running;
    struct error err;

    if (ask_controller(doctor, doctor->hub_config, NULL, &running, &err) < 0) {
        say_unasked(doctor, &err);
        return;
    }
    if (!doctor_has_said(doctor, "hooks_missing no_alloc_flag slurm_not_applied"))
        check_settings(doctor, &running);
    if (*policy->scheduler && policy->mode != POLICY_MODE_OFF)
        check_lowering(doctor);
}
