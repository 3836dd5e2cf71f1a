/* Whether Slurm hides users' jobs from each other: PrivateData, in slurm.conf or slurmdbd.conf. */
#include <stdlib.h>

#include "sched/slurm/commands.h"
#include "sched/slurm/conf.h"
#include "sched/slurm/slurm.h"
#include "util/text.h"

#define DATABASE_HEADING "SlurmDBD configuration"

struct settings {
    char private_data[CONFIG_TEXT_SIZE], storage[CONFIG_TEXT_SIZE];
};

/* Slurm looks for these anywhere in the value. */
static bool hides_jobs(const char *private_data)
{
    return strcasestr(private_data, "job") || strcasestr(private_data, "all");
}

/* The books would show `usage` too. */
static bool hides(const char *private_data)
{
    return hides_jobs(private_data) || strcasestr(private_data, "usage");
}

static void visit(const struct slurm_line *line, void *arg)
{
    const char *private_data = slurm_conf_value(line, "PrivateData");
    const char *storage = slurm_conf_value(line, "AccountingStorageType");
    struct settings *settings = arg;

    if (private_data)
        TEXT_COPY(settings->private_data, private_data);
    if (storage)
        TEXT_COPY(settings->storage, storage);
}

/* Reads what `PROGRAM show config` prints from `heading` on. With its server down, sacctmgr leaves
 * that part out and still exits with 0. */
static int show_config(const struct config *config, const char *program, const char *heading,
                       struct settings *settings, struct error *err)
{
    const char *args[] = {program, "show", "config", NULL}, *key, *value;
    struct command_result result;
    bool found = false;

    if (slurm_tools_run(config, args, NULL, false, &result, err) < 0)
        return -1;
    if (result.status != 0)
        return slurm_tools_fail(program, &result, err);
    for (char *rest = strstr(result.out, heading); slurm_tools_next_setting(&rest, &key, &value);) {
        if (text_equal(key, "PrivateData"))
            found = TEXT_COPY(settings->private_data, value) && *value;
        if (text_equal(key, "AccountingStorageType"))
            TEXT_COPY(settings->storage, value);
    }
    free(result.out);

    const char *last = strrchr(result.errors, '\n');
    return found ? 0
                 : error_set(err, "`%s show config` does not give its server's PrivateData%s%s",
                             program, *result.errors ? ": " : "", last ? last + 1 : result.errors);
}

int slurm_sacct_hides(const struct config *config, struct error *err)
{
    struct settings database = {"none", ""};

    return show_config(config, "sacctmgr", DATABASE_HEADING, &database, err) < 0
               ? -1
               : hides_jobs(database.private_data);
}

enum job_privacy slurm_privacy(const struct config *config, bool in_use, struct error *why)
{
    struct settings slurm = {"none", ""}, database = {"none", ""};
    char path[PATH_MAX];
    int result;

    /* With no file, scontrol searches the network for a controller. It does only if the site has
     * said that there is one. */
    if (slurm_conf_find(config, path))
        result = slurm_conf_read(path, visit, &slurm, why);
    else if (getenv("SLURM_CONF_SERVER") || text_equal(config->policy.scheduler, "slurm"))
        result = show_config(config, "scontrol", "", &slurm, why);
    else if (in_use)
        result =
            error_set(why, "Slurm runs jobs here, and slurm.conf is not found; set [slurm] conf");
    else
        return JOBS_NO_SCHEDULER;
    if (result == 0 && !hides(slurm.private_data) && strcasestr(slurm.storage, "slurmdbd"))
        result = show_config(config, "sacctmgr", DATABASE_HEADING, &database, why);
    if (result < 0)
        return JOBS_UNKNOWN;

    bool by_database = hides(database.private_data);
    error_set(why, "%s has PrivateData=%s", by_database ? "slurmdbd" : "Slurm",
              (by_database ? &database : &slurm)->private_data);
    return by_database || hides(slurm.private_data) ? JOBS_HIDDEN : JOBS_SHOWN;
}
