/* Asking the daemon for GPUs. */
#ifndef GPUTALLY_CLI_LEASE_CLIENT_H
#define GPUTALLY_CLI_LEASE_CLIENT_H

#include "api/order.h"
#include "cli/cli.h"

#define EXIT_NO_GPU 75

enum lease_outcome {
    /* *grant has "id", "gpus" (each with "index" and "uuid"), and "environment": the variables to
     * set, as an object. Asking again for the same job or process gives the same grant. */
    LEASE_GRANTED,
    LEASE_NOT_NOW,     /* the GPUs are taken, or the driver is away */
    LEASE_UNREACHABLE, /* the daemon does not answer */
    LEASE_INSIDE_JOB,  /* the caller is in a job, which has what GPUs it has */
    LEASE_REFUSED,     /* it can never be met here, or is not allowed */
};

/* Waits in the queue for up to `patience`, which may be 0 or FOREVER, and shows its place on stderr
 * meanwhile. With no patience it returns within 5 s, or 3 s for a scheduler's job. Unless granted,
 * err says why. */
enum lease_outcome lease_obtain(const struct cli *cli, struct order *order, usec_t patience,
                                json_t **grant, struct error *err);

/* The variables that keep a program off every vendor's GPUs, to be freed; NULL if memory is short.
 */
json_t *lease_no_gpu_variables(void);

/* Prints such variables, or a grant's, as one `export` line for a POSIX shell. */
void lease_print_exports(json_t *variables);

/* GET this for what a scheduler may count on, after a fresh look at the devices. It answers within
 * 2 s, with:
 *   "gpus"            devices in the node
 *   "free"            of those, the ones that would be granted now to a scheduler's job
 *   "scheduler_held"  and the ones that schedulers' jobs hold, healthy or not
 *   "leases", "waiting" */
#define LEASES_TARGET "/api/v1/leases?fresh=1"

/* The grant's variables, less any that no lease sets: the daemon must not be able to put a path or
 * a command in another user's environment. */
json_t *lease_variables(const json_t *grant);

/* ---- The options by which `run` and `reserve` choose GPUs. */

/* Their values are upper-case letters, which leaves the rest to the verb. */
#define LEASE_OPTIONS                                                                              \
    {"gpus", required_argument, NULL, 'G'}, {"ids", required_argument, NULL, 'I'},                 \
        {"model", required_argument, NULL, 'M'}, {"min-memory", required_argument, NULL, 'B'},     \
        {"wait", required_argument, NULL, 'W'},                                                    \
    {                                                                                              \
        "no-wait", no_argument, NULL, 'N'                                                          \
    }

struct lease_options {
    struct order order;
    usec_t patience;
    bool given; /* any of them */
};

/* These return EXIT_OK or EXIT_USAGE. The first passes over an option that is not one of ours. */
int lease_options_take(const struct cli *cli, int option, struct lease_options *options);
int lease_options_check(const struct cli *cli, struct lease_options *options);

/* Prints why there is no grant, and returns the exit status for that. */
int lease_options_fail(enum lease_outcome outcome, const struct error *err);

#endif
