/* The partitions, accounts and QOS that Slurm has, for doctor. */
#include <stdlib.h>

#include "sched/slurm/cli.h"
#include "sched/slurm/commands.h"

char *slurm_names(const struct config *config, enum section_kind kind, struct error *err)
{
    static const char *const commands[SECTION_KINDS][7] = {
        [SECTION_PARTITION] = {"sinfo", "--all", "--noheader", "--format=%R"},
        [SECTION_ACCOUNT] = {"sacctmgr", "-n", "-P", "list", "account", "format=Account"},
        [SECTION_QOS] = {"sacctmgr", "-n", "-P", "list", "qos", "format=Name"},
    };
    struct command_result result;

    if (slurm_tools_run(config, commands[kind], NULL, false, &result, err) < 0)
        return NULL;
    if (result.status != 0) {
        slurm_tools_fail(commands[kind][0], &result, err);
    } else if (!*result.out) {
        free(result.out);
        result.out = NULL;
        error_set(err, "%s lists none", commands[kind][0]);
    }
    return result.out;
}
