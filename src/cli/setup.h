/* What the parts of `gputally setup` share. */
#ifndef GPUTALLY_CLI_SETUP_H
#define GPUTALLY_CLI_SETUP_H

#include "cli/schedulers.h"
#include "sched/schedulers.h"

/* ---- setup_machine.c: this machine's file and services ---- */

struct machine {
    const struct cli *cli;
    struct setup_request request;
    char program[PATH_MAX], config_path[PATH_MAX], folder[PATH_MAX];
    struct changes changes;
};

/* Fills in all but `changes`. `write_dir` may be NULL. */
int machine_describe(struct machine *machine, const struct cli *cli, const char *write_dir,
                     struct error *err);

/* Whether that daemon is installed beside this program. */
bool machine_has_daemon(const struct machine *machine, const char *name);

struct machine_key {
    const char *section, *name;
    const char *value; /* NULL to pass it over */
    const char *now;   /* as the file has it */
    bool given;        /* by the admin, so it replaces the file's */
};

int machine_set_keys(struct machine *machine, const struct machine_key *keys, size_t count,
                     struct error *err);

/* Gives the hub's unit what the scheduler's commands need of our environment. */
int machine_pass_environment(struct machine *machine, const char *unit,
                             const struct scheduler *scheduler, struct error *err);

struct machine_daemon {
    const char *unit, *socket;
    const char *listen; /* that it must have; NULL where the site has chosen another */
    bool outdated;      /* its other settings have changed */
};

/* Makes it run with the file as it is now, and at every boot. */
int machine_start(struct machine *machine, const struct machine_daemon *daemon, struct error *err);

/* ---- setup_cluster.c ---- */

int setup_node(struct cli *cli, int argc, char **argv);
int setup_hub(struct cli *cli, int argc, char **argv);

#endif
