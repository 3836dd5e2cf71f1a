/* What the checks of `gputally doctor` share. docs/doctor.md lists their findings.
 *
 * A check reads files that may hang, so each runs in a child process with a deadline. All that
 * outlasts it is what it puts in `notes`, which is shared memory. */
#ifndef GPUTALLY_CLI_DOCTOR_H
#define GPUTALLY_CLI_DOCTOR_H

#include "cli/cli.h"
#include "gpu/gpu.h"
#include "util/user.h"

#define DOCTOR_MOST_FINDINGS 256
#define DOCTOR_MOST_HOLDERS  256

enum level {
    LEVEL_OK,
    LEVEL_NOTE,
    LEVEL_WARNING, /* some figures are, or may be, missing */
    LEVEL_FAULT,
};

struct finding {
    enum level level;
    char check[16], code[32], text[2048], fix[1024];
};

/* A process that has a device node open. */
struct holder {
    pid_t pid;
    uid_t uid;
    char user[USER_NAME_SIZE], name[20], devices[256];
};

struct notes {
    size_t count, holder_count;
    struct finding findings[DOCTOR_MOST_FINDINGS];
    struct holder holders[DOCTOR_MOST_HOLDERS];
};

struct doctor {
    const struct cli *cli;
    json_t *health;       /* the daemon's; NULL if it gave none */
    struct error silence; /* why not */
    int silence_errno;
    json_t *probe;              /* what the driver told this process; NULL if it was not asked */
    const json_t *driver;       /* the view that decides: the daemon's, or else `probe` */
    struct endpoint hub_server; /* if its `hub` is set, there is one to check */
    json_t *hub;                /* its health; NULL if it gave none */
    struct error hub_silence;
    int hub_errno;
    const char *check; /* the one that is running */
    struct notes *notes;
};

/* `code` names the finding for scripts. */
void doctor_say(const struct doctor *doctor, enum level level, const char *code, const char *format,
                ...) PRINTF_LIKE(4, 5);
/* Adds to the fix of the finding just made. */
void doctor_fix(const struct doctor *doctor, const char *format, ...) PRINTF_LIKE(2, 3);

/* Prints the findings, and returns the exit status. */
int doctor_print(const struct doctor *doctor, bool as_json);

/* Asks the driver, within a deadline. The answer has the shape of "driver" in /api/v1/health. */
json_t *doctor_probe(void);

/* Whether the view that decides has a GPU of that vendor's. */
bool doctor_has_gpu_of(const struct doctor *doctor, int maker);

/* The figures of the daemon's cost, or NULL without a daemon. */
json_t *doctor_cost(const struct doctor *doctor);

void doctor_check_config(const struct doctor *doctor);
void doctor_check_daemon(const struct doctor *doctor);
void doctor_check_spool(const struct doctor *doctor);
void doctor_check_ledger(const struct doctor *doctor);
void doctor_check_driver(const struct doctor *doctor);
void doctor_check_gpus(const struct doctor *doctor);
void doctor_check_amd(const struct doctor *doctor);
void doctor_check_calls(const struct doctor *doctor);
void doctor_check_namespace(const struct doctor *doctor);
void doctor_check_slurm(const struct doctor *doctor);
void doctor_check_lsf(const struct doctor *doctor);
void doctor_check_condor(const struct doctor *doctor);
void doctor_check_gridengine(const struct doctor *doctor);
void doctor_check_holders(const struct doctor *doctor);
void doctor_check_cost(const struct doctor *doctor);

void doctor_gather_hub(struct doctor *doctor);
void doctor_check_hub(const struct doctor *doctor);
/* Only for a hub that has answered. */
void doctor_check_hub_store(const struct doctor *doctor);
void doctor_check_hub_nodes(const struct doctor *doctor);
void doctor_check_hub_queue(const struct doctor *doctor);
void doctor_check_hub_identity(const struct doctor *doctor);

#endif
