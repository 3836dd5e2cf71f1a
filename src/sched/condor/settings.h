/* The installed HTCondor: its commands, and its configuration as the startd reads it. Everything
 * here may block. */
#ifndef GPUTALLY_SCHED_CONDOR_SETTINGS_H
#define GPUTALLY_SCHED_CONDOR_SETTINGS_H

#include <limits.h>
#include <stdbool.h>

#include "util/array.h"
#include "util/command.h"

#define CONDOR_VERSION(major, minor, patch) ((major)*10000 + (minor)*100 + (patch))
#define CONDOR_OLDEST                       CONDOR_VERSION(8, 8, 0)
/* The first whose starter copies GPUsAverageUsage for the metric GPUs. */
#define CONDOR_AVERAGE_FROM CONDOR_VERSION(9, 0, 0)
/* The first that can give a job its GPUs by UUID. Before, it keeps only the digits of each. */
#define CONDOR_UUIDS_FROM CONDOR_VERSION(9, 0, 0)
/* The first whose discovery prints an ad for each GPU. */
#define CONDOR_NESTED_FROM CONDOR_VERSION(9, 12, 0)
/* The first that has STARTER_DEFAULT_JOB_HOOK_KEYWORD. */
#define CONDOR_DEFAULT_KEYWORD_FROM CONDOR_VERSION(10, 1, 1)
/* From here on, every release has stringListSubsetMatch(). */
#define CONDOR_SUBSET_FROM CONDOR_VERSION(23, 0, 0)
/* The first whose prepare hook takes arguments. */
#define CONDOR_HOOK_ARGS_FROM CONDOR_VERSION(23, 2, 0)
/* The first that runs no PostCmd unless it is told to. */
#define CONDOR_POST_GUARDED_FROM CONDOR_VERSION(25, 11, 0)

struct condor_setting {
    const char *name, *value;
};

struct condor_settings {
    char bin[PATH_MAX]; /* the folder of the commands */
    int version;
    ARRAY(struct condor_setting) all; /* with every macro expanded */
    char *text;
};

/* An unknown version counts as a recent one. */
static inline bool condor_is_before(const struct condor_settings *settings, int version)
{
    return settings->version && settings->version < version;
}

/* Whether condor_config_val is on PATH or in a usual place. It runs nothing. */
bool condor_installed(void);

/* `bin` may be NULL. After a failure the settings are empty, and their version is 0. */
int condor_settings_read(struct condor_settings *settings, const char *bin, struct error *err);
void condor_settings_free(struct condor_settings *settings);

/* The value of the setting that the format names, or "". */
const char *condor_setting(const struct condor_settings *settings, const char *format, ...)
    PRINTF_LIKE(2, 3);

/* The output of args[0], such as "condor_status", to be freed; or NULL. At most 31 arguments. */
char *condor_run(const struct condor_settings *settings, const char *const args[],
                 struct error *err);
/* The same, with time and room for a whole queue. */
char *condor_run_long(const struct condor_settings *settings, const char *const args[],
                      struct error *err);

#endif
