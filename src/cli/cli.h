/* What the verbs share. Each verb has a file, a row in main.c's table and a page in man/help.txt.
 */
#ifndef GPUTALLY_CLI_CLI_H
#define GPUTALLY_CLI_CLI_H

#include <getopt.h>
#include <jansson.h>

#include "cli/endpoint.h"
#include "util/config.h"
#include "util/field.h"
#include "util/help.h"

#define TARGET_SIZE 4096 /* for a request's path and query */

enum {
    EXIT_OK = 0,
    EXIT_FAILED = 1,
    EXIT_USAGE = 2,
};

struct cli {
    struct config config;
    /* Why the file could not be read, for the verbs that go on with the defaults; else empty. */
    struct error config_error;
    const char *config_flag; /* --config, or NULL */
    const char *socket;      /* from --socket, GPUTALLY_SOCKET or the file; an absolute path */
    /* Whom a verb that can go through a hub asks: the hub, or else the daemon on `socket`. */
    struct endpoint server;
    bool server_named;  /* by a flag or a variable */
    bool hub_from_file; /* nobody asked for it by name */
    const char *verb;
    struct help_page help; /* of the verb, or of the one below it that was named */
};

/* argv[0] is the verb. It returns the exit status. */
struct verb {
    const char *name;
    int (*run)(struct cli *cli, int argc, char **argv);
    bool needs_config; /* the rest carry on without a file that they cannot read */
};

int verb_status(struct cli *cli, int argc, char **argv);
int verb_top(struct cli *cli, int argc, char **argv);
int verb_job(struct cli *cli, int argc, char **argv);
int verb_jobs(struct cli *cli, int argc, char **argv);
int verb_judge(struct cli *cli, int argc, char **argv);
int verb_report(struct cli *cli, int argc, char **argv);
int verb_forget(struct cli *cli, int argc, char **argv);
int verb_backup(struct cli *cli, int argc, char **argv);
int verb_snooze(struct cli *cli, int argc, char **argv);
int verb_policy(struct cli *cli, int argc, char **argv);
int verb_run(struct cli *cli, int argc, char **argv);
int verb_reserve(struct cli *cli, int argc, char **argv);
int verb_release(struct cli *cli, int argc, char **argv);
int verb_leases(struct cli *cli, int argc, char **argv);
int verb_gpu(struct cli *cli, int argc, char **argv);
int verb_begin(struct cli *cli, int argc, char **argv);
int verb_end(struct cli *cli, int argc, char **argv);
int verb_chain(struct cli *cli, int argc, char **argv);
int verb_setup(struct cli *cli, int argc, char **argv);
int verb_doctor(struct cli *cli, int argc, char **argv);

/* getopt_long() for a verb with long options only. It deals with --help and with a wrong option
 * itself, and exits. Returns the option's value, or -1 after the last. */
int cli_option(const struct cli *cli, int argc, char **argv, const struct option *options);

/* The same for a verb that has none. Returns its other arguments. */
char **cli_no_options(const struct cli *cli, int argc, char **argv);
/* Runs the one of `parts` that argv[1] names. The last has no name. */
int cli_run_part(struct cli *cli, const struct verb *parts, int argc, char **argv);

/* Print one line on stderr, and return EXIT_FAILED and EXIT_USAGE. */
int cli_fail(const char *format, ...) PRINTF_LIKE(1, 2);
int cli_usage(const struct cli *cli, const char *format, ...) PRINTF_LIKE(2, 3);

/* Fails with EXIT_USAGE if any argument is left after the options. */
int cli_no_arguments(const struct cli *cli, int argc, char **argv);

/* Adds since=... and until=... to a request's target, unless NULL, as exact times: the daemon may
 * be in another time zone. Fails with EXIT_USAGE. */
int cli_add_window(const struct cli *cli, char *target, size_t size, const char *since,
                   const char *until);

/* Adds a flag's value, unless NULL, to a target of TARGET_SIZE. Fails with EXIT_USAGE if it is
 * empty or does not fit. */
int cli_add_filter(const struct cli *cli, char *target, const char *flag, const char *name,
                   const char *value);

/* Warns on stderr if the answer is from a ledger that the daemon cannot bring up to date. */
void cli_warn_if_behind(const json_t *answer);

/* Prints why client_ask() gave that status, and returns EXIT_FAILED. */
int cli_fail_to_ask(const struct cli *cli, int status, const struct error *err);
/* The server's answer, or NULL once the reason has been printed. */
json_t *cli_get(const struct cli *cli, const char *target, usec_t timeout);
json_t *cli_post(const struct cli *cli, const char *target, const json_t *body, usec_t timeout);

/* Prints the answer to a GET as JSON without parsing it. Returns the exit status. */
int cli_pass_on(const struct cli *cli, const char *target, usec_t timeout);

void cli_print_json(const json_t *json);

#endif
