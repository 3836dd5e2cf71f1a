/* Whether a hub's warnings reach those whose jobs it may stop, and whether they can answer. */
#include "cli/doctor/doctor.h"
#include "policy/addresses.h"
#include "sched/schedulers.h"
#include "util/config_sections.h"

void doctor_check_warnings(const struct doctor *doctor)
{
    const struct config *config = &doctor->cli->config;
    const struct scheduler *scheduler = scheduler_find(config->policy.scheduler);

    if (!scheduler || !scheduler->stop || config->policy.mode != POLICY_MODE_ENFORCE ||
        !sections_idle_times(config).stops)
        return;
    if (!config->policy.notify_command[0]) {
        if (scheduler->tell)
            doctor_say(doctor, LEVEL_NOTE, "warnings_in_output",
                       "there is no notify_command, so a job is stopped only if the hub can read "
                       "the warning in its output");
        else
            doctor_say(doctor, LEVEL_WARNING, "no_warnings",
                       "no job is stopped: with %s, only a notify_command can warn its owner",
                       scheduler->name);
        doctor_fix(doctor, "Set notify_command under [policy], and reload the hub.");
    }
    if (!addresses_reach_far(config)) {
        doctor_say(doctor, LEVEL_WARNING, "snooze_local",
                   "a user who is warned can run `gputally snooze` only on the hub's machine");
        doctor_fix(doctor, "Set [hub] listen to an address that the login and compute nodes can "
                           "reach, and restart the hub.");
    }
}
