/* What the command line does for a scheduler. Each scheduler's folder defines this as NAME_cli. */
#ifndef GPUTALLY_CLI_SCHEDULERS_H
#define GPUTALLY_CLI_SCHEDULERS_H

#include "cli/cli.h"
#include "cli/doctor/doctor.h"
#include "sched/change.h"
#include "sched/script.h"

#define CLI_MOST_SCHEDULERS 16

/* All but the name may be left out. */
struct scheduler_cli {
    const char *name;
    /* The verb that the scheduler runs as its hooks and monitors. Lost output does not fail it if
     * `is_hook` is set. */
    struct verb verb;
    bool is_hook;
    /* Whether the scheduler has started this program with no arguments, to mean `VERB NAME`. */
    bool (*is_caller)(void);
    /* Whether, with these arguments, the verb has a user's environment, which must not steer it. */
    bool (*distrusts_environment)(int argc, char **argv);
    /* Whether, with these arguments, it finds `cli->server` as `job` does. */
    bool (*asks_hub)(int argc, char **argv);
    /* `gputally setup NAME`. It prints valid settings, or nothing if it fails. */
    int (*setup)(const struct setup_request *request, FILE *out, struct error *err);
    /* For `setup node` and `setup hub`: makes those settings, of which every compute node must then
     * have the program. */
    int (*apply)(const struct setup_request *request, struct changes *changes, struct error *err);
    /* It says nothing on a machine that does not have the scheduler. */
    doctor_check *doctor;
    /* For doctor: its partitions, accounts or QOS, one in each line, to be freed. Empty if its jobs
     * have no such thing, and NULL if they cannot be listed. */
    char *(*names)(const struct config *config, enum section_kind kind, struct error *err);
    /* What can be checked of the whole cluster, and of policy's actions. It runs on the machine of
     * a hub that reads this scheduler's queue. */
    doctor_check *doctor_hub;
    const struct chain_submitter *chain;
};

/* In the order of sched/all.h, and then NULL. */
extern const struct scheduler_cli *const cli_schedulers[];

#endif
