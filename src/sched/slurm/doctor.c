/* Whether Slurm tells us of its jobs, and answers when it is asked. */
#include "cli/table.h"
#include "sched/slurm/cli.h"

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
