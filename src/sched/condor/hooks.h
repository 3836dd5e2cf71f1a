/* What a pool's settings do about GPUs and starter hooks. */
#ifndef GPUTALLY_SCHED_CONDOR_HOOKS_H
#define GPUTALLY_SCHED_CONDOR_HOOKS_H

#include <stdbool.h>
#include <stdio.h>

#include "sched/condor/settings.h"
#include "sched/script.h"

#define HOOKS_KEYWORD   "GPUTALLY"
#define HOOKS_NAMES_JOB "GPUTALLY_NAMES"
#define HOOKS_STOCK_JOB "GPUs_MONITOR"
#define HOOKS_ALLOW     "STARTER_ALLOW_JOB_PRE_AND_POST_CMD"
#define HOOKS_BUS_ORDER "CUDA_DEVICE_ORDER=PCI_BUS_ID"
#define HOOKS_SCRIPT    "condor-prepare"
#define HOOKS_HEADING   SCRIPT_HEADING("condor")
/* Seconds. With the monitor's 5 and the daemon's 6, a figure reaches the collector within 30. */
#define HOOKS_UPDATE_INTERVAL 15

/* Each points into the settings, and may be "". */
struct condor_hooks {
    const char *forced, *fallback; /* the keyword for every job, and for one that names none */
    const char *keyword;           /* the first of those that is set */
    const char *other;             /* a setting of a starter hook under some other keyword */
    const char *prepare, *arguments;
    bool ours; /* `prepare` is gputally's hook */
};

void condor_hooks_read(struct condor_hooks *hooks, const struct condor_settings *settings);

/* The METRICS of HOOKS_NAMES_JOB. */
const char *condor_hooks_metrics(const struct condor_settings *settings);

/* The script that stands for a hook with arguments, where hooks take none. To be freed; or NULL. */
char *condor_hooks_script(const char *program, const char *arguments);

/* Whether the script at `path` has those arguments; if so, `program` is what it runs. */
bool condor_hooks_read_script(const char *path, const char *arguments, char program[PATH_MAX]);

bool condor_hooks_lists_job(const struct condor_settings *settings, const char *name);

/* The starter holds or requeues a job whose hook it will not, or cannot, run. */
int condor_hooks_check_program(const struct condor_settings *settings, const char *program,
                               struct error *err);

/* ---- The job's ad as the starter gives it to a prepare hook, and the lines that the hook answers.
 */

#define JOB_AD_LIMIT (16 << 20)

/* What follows the program and its socket in the hooks' arguments. */
#define HOOK_PREPARE_WORDS "condor hook prepare"
#define HOOK_EXIT_WORDS    "condor hook exit"

/* Whether a path can stand unquoted in HTCondor's configuration, arguments and strings. */
bool job_ad_is_plain_path(const char *path);

/* 0 if the ad has no such number. */
int64_t job_ad_integer(const char *ad, const char *name);

/* Prints the lines that make the exit hook the job's PostCmd. If the job has a PostCmd of its own,
 * the hook is told to run it first; unless `alone`, where the site allows jobs no such commands. */
void job_ad_print_post(const char *ad, const char *program, const char *socket, bool alone,
                       FILE *out);

#endif
