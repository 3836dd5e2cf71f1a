/* The parts of gridengine_cli, and what they share. */
#ifndef GPUTALLY_SCHED_GRIDENGINE_CLI_H
#define GPUTALLY_SCHED_GRIDENGINE_CLI_H

#include "cli/schedulers.h"

#define GRIDENGINE_SENSOR "/gridengine-sensor" /* the end of its script's path */
#define QCONF_VALUE_SIZE  4096

/* Their arguments are the site's own command, if it has one, as [USER@]PATH and its arguments. */
int gridengine_prolog(struct cli *cli, int argc, char **argv);
int gridengine_epilog(struct cli *cli, int argc, char **argv);
/* Prints a shell script that gives this host the load sensor, the prolog and the epilog. */
int gridengine_setup(const struct setup_request *request, FILE *out, struct error *err);
doctor_check gridengine_doctor;

struct gridengine_host {
    char name[256];
    char *global, *local; /* the configurations; NULL where there is none */
};

/* These two give a command's output, to be freed; or NULL. `argument` may be NULL. */
char *gridengine_qconf(const char *option, const char *argument, struct error *err);
char *gridengine_host_queues(const struct gridengine_host *host);
/* 1 if `text`, which may be NULL, sets the key, and 0 if not. NONE is given as empty. */
int gridengine_value(const char *text, const char *key, char value[QCONF_VALUE_SIZE],
                     struct error *err);
/* The same, from the host's own configuration or else the global one. */
int gridengine_host_value(const struct gridengine_host *host, const char *key,
                          char value[QCONF_VALUE_SIZE], struct error *err);

#endif
