/* What the checks of `gputally doctor` share. docs/admins/doctor.md lists their findings.
 *
 * A check reads files that may hang, so each runs in a child process with a deadline. All that
 * outlasts it is what it puts in `notes`, which is shared memory. */
#ifndef GPUTALLY_CLI_DOCTOR_DOCTOR_H
#define GPUTALLY_CLI_DOCTOR_DOCTOR_H

#include "cli/cli.h"
#include "gpu/vendor.h"
#include "util/user.h"

#define DOCTOR_MOST_FINDINGS 256
#define DOCTOR_MOST_HOLDERS  256
#define DOCTOR_STEP_TIMEOUT  (8 * SECOND)
/* By then a daemon knows whether its driver hangs, and a hub whether its nodes answer. */
#define DOCTOR_START_UP_WAIT (6 * SECOND)
#define DOCTOR_POLICY_LOG    "/api/v1/policy/log?limit=1"

#define DOCTOR_FIX_RELEASES                                                                        \
    "Upgrade the older one, and restart it. No data is lost: the hub fetches it afterwards."

enum level {
    LEVEL_OK,
    LEVEL_NOTE,
    LEVEL_WARNING,   /* some figures are, or may be, missing */
    LEVEL_UNCHECKED, /* a warning that a fault could not be looked for */
    LEVEL_FAULT,     /* the books will be wrong or missing, or a setting cannot do its job */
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
    _Atomic usec_t deadline; /* of the step that the running check is in */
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
    json_t *hub_status, *hub_queue, *hub_policy; /* its other answers, or NULL */
    struct error hub_status_error, hub_policy_error;
    int hub_policy_status;
    const struct config *hub_config; /* as its file is now; NULL unless that can be read here */
    struct error hub_config_error;   /* what is wrong in that file, or empty */
    json_t *cost;                    /* the figures of the daemon's cost, or NULL */
    const char *check;               /* the one that is running */
    struct notes *notes;
};

typedef void doctor_check(const struct doctor *doctor);

/* Those of `doctor --hardware`. */
struct hardware_options {
    const char *gpu, *output; /* or NULL */
    usec_t length;
    bool as_json;
};

/* What each vendor's folder defines, as NAME_doctor. Any of it may be left out. */
struct vendor_doctor {
    doctor_check *check; /* runs under the vendor's name */
    /* Says why the driver cannot be used, if that fault is this vendor's. The first vendor is asked
     * last, and takes all the rest. */
    bool (*explain_fault)(const struct doctor *doctor);
    doctor_check *check_driver, *check_calls; /* more findings for those two checks */
    /* What to do about a GPU that is unhealthy, failed or hung; NULL for the general advice. */
    const char *(*fix_for_gpu)(const char *health, const char *problem);
    /* Whether it is a finding that the GPU lacks this call. Without the function, it always is. */
    bool (*expects_call)(const char *uuid, const char *call);
    const char *(*fix_for_call)(const char *call, enum level level); /* or NULL */
    const char *device_nodes[4]; /* patterns, as a shell has them */
    /* `doctor --hardware`, which the first vendor must have. Returns the exit status. */
    int (*check_hardware)(struct cli *cli, const struct hardware_options *options);
};

/* In the order of gpu_vendors. */
extern const struct vendor_doctor *const vendor_doctors[];

/* `code` names the finding for scripts. */
void doctor_say(const struct doctor *doctor, enum level level, const char *code, const char *format,
                ...) PRINTF_LIKE(4, 5);
/* Adds to the fix of the finding just made. */
void doctor_fix(const struct doctor *doctor, const char *format, ...) PRINTF_LIKE(2, 3);

/* A check that waits for one thing after another calls this before each, and so is given up only
 * if one of them takes longer than DOCTOR_STEP_TIMEOUT. */
void doctor_begin_step(const struct doctor *doctor);

/* Whether one of these codes, with spaces between them, has been said; or anything by that check.
 */
bool doctor_has_said(const struct doctor *doctor, const char *codes);
bool doctor_has_checked(const struct doctor *doctor, const char *check);

/* Prints the findings, and returns the exit status. */
int doctor_print(const struct doctor *doctor, bool as_json);

/* Asks the driver, within a deadline. The answer has the shape of "driver" in /api/v1/health. */
json_t *doctor_probe(void);

/* Whether the view that decides has a GPU of that vendor's. */
bool doctor_has_gpu_of(const struct doctor *doctor, int vendor);

/* The figures of the daemon's cost, or NULL without a daemon. */
json_t *doctor_cost(const struct doctor *doctor);

doctor_check doctor_check_config, doctor_check_daemon, doctor_check_spool, doctor_check_ledger,
    doctor_check_driver, doctor_check_gpus, doctor_check_calls, doctor_check_namespace,
    doctor_check_holders, doctor_check_privacy, doctor_check_cost, doctor_check_names,
    doctor_check_policy, doctor_check_notify;

void doctor_gather_hub(struct doctor *doctor);
/* All but the first are only for a hub that has answered. */
doctor_check doctor_check_hub, doctor_check_hub_store, doctor_check_hub_nodes,
    doctor_check_hub_queue, doctor_check_hub_privacy, doctor_check_hub_identity,
    doctor_check_hub_config, doctor_check_hub_policy, doctor_check_hub_notify,
    doctor_check_listed_nodes, doctor_check_booked_jobs, doctor_check_hub_summaries;

#endif
