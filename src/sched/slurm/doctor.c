/* Whether Slurm tells us of its jobs, answers when it is asked, and lets us lower a job. */
#include "cli/table.h"
#include "sched/slurm/cli.h"
#include "sched/slurm/lowering.h"

static void check_hooks(const struct doctor *doctor, const struct slurm_hooks *hooks)
{
    if (!hooks->in_prolog || !hooks->in_epilog) {
        doctor_say(doctor, LEVEL_FAULT, "hooks_missing",
                   "the hooks are not installed: %s does not run gputally in its %s", hooks->conf,
                   hooks->in_prolog   ? "Epilog"
                   : hooks->in_epilog ? "Prolog"
                                      : "Prolog or Epilog");
        doctor_fix(doctor,
                   "Add what `gputally setup slurm` prints, and run `scontrol reconfigure`.");
    } else if (!hooks->alloc) {
        doctor_say(doctor, LEVEL_FAULT, "no_alloc_flag",
                   "PrologFlags in %s lacks Alloc, so a job holds its GPUs unseen until its first "
                   "step starts here",
                   hooks->conf);
        doctor_fix(doctor, "Add Alloc to PrologFlags, and run `scontrol reconfigure`.");
    } else if (*field_text(doctor->health, "last_hook")) {
        doctor_say(doctor, LEVEL_OK, "hooks", "%s runs the hooks; the last came at %s", hooks->conf,
                   table_cell(doctor->health, "last_hook", CELL_TIME).text);
    } else {
        doctor_say(doctor, LEVEL_OK, "hooks", "%s runs the hooks%s", hooks->conf,
                   doctor->health ? "; none has come since the daemon started" : "");
    }
}

void slurm_doctor(const struct doctor *doctor)
{
    const char *problem = field_text(doctor->health, "slurm_problem");
    struct slurm_hooks hooks;
    struct error err;

    if (slurm_hooks_check(&doctor->cli->config, &hooks, &err) < 0) {
        doctor_say(doctor, LEVEL_WARNING, "slurm_conf", "the hooks cannot be checked: %s",
                   err.text);
        doctor_fix(doctor, "Run this as root, or set conf under [slurm] to the right file.");
    } else if (hooks.configured) {
        check_hooks(doctor, &hooks);
    }
    if (*problem && (hooks.configured || *field_text(doctor->health, "last_hook"))) {
        doctor_say(doctor, LEVEL_FAULT, "slurm_silent",
                   "Slurm does not answer the daemon, so jobs lack their names, and their output "
                   "files the report: %s",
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
            doctor, LEVEL_WARNING, "slurm_no_weights",
            "every PriorityWeight is 0, so all jobs have the lowest priority and none can be "
            "lowered: the cap has no effect, and a user with older pending jobs is not stopped");
        doctor_fix(doctor, "Set a weight that gives a new job some priority, such as "
                           "PriorityWeightJobSize=1000, and run `scontrol reconfigure`.");
        return;
    }
    if (priority->multifactor && priority->site_plugin)
        error_set(&err, "a PrioritySiteFactorPlugin sets the SiteFactor");
    else if (priority->multifactor)
        factors = slurm_site_factors(&doctor->cli->config, &err);
    if (factors) {
        doctor_say(doctor, LEVEL_OK, "slurm_lowering", "jobs are lowered by their SiteFactor");
    } else {
        doctor_say(doctor, LEVEL_NOTE, "slurm_by_nice",
                   "jobs are lowered by their Nice, which their owners can set back: %s", err.text);
        doctor_fix(doctor,
                   "Owners cannot undo a SiteFactor. That needs priority/multifactor with no "
                   "such plugin, and sprio on the hub.");
    }
    json_decref(factors);
}

void slurm_doctor_policy(const struct doctor *doctor)
{
    const struct config *config = &doctor->cli->config;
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
        doctor_say(doctor, LEVEL_NOTE, "slurm_priority_unknown",
                   "whether jobs can be lowered is unknown: %s", err.text);
        doctor_fix(doctor, "Run this on the hub's machine.");
    } else if (tiers) {
        doctor_say(doctor, LEVEL_WARNING, "slurm_tiers",
                   "%s, which differ in PriorityTier: a lowered job in the higher one still starts "
                   "before every job in the other",
                   example.text);
        doctor_fix(doctor, "For the cap to work between them, give them one PriorityTier, and rank "
                           "them by PriorityJobFactor.");
    }
}
