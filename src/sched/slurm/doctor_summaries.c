/* Whether the hub can write jobs' summaries, where the site has asked for that. */
#include "sched/slurm/admin_comment.h"
#include "sched/slurm/cli.h"

void slurm_doctor_summaries(const struct doctor *doctor)
{
    const struct config *config = doctor->hub_config;
    struct error err;

    if (!slurm_summarizer.is_on(config))
        return;
    doctor_begin_step(doctor);
    if (slurm_summarizer.check(config, &err) == 0) {
        doctor_say(doctor, LEVEL_OK, "summaries", "ended jobs get a summary in their AdminComment");
        return;
    }
    doctor_say(doctor, LEVEL_FAULT, "no_summaries", "no summary is written to AdminComment: %s",
               err.text);
    doctor_fix(doctor, "`sacctmgr show config` must work on the hub, and on a private site it must "
                       "show PrivateData=jobs. Or set admin_comment = no under [slurm].");
}
