/* A job that has not started. A node knows nothing of it, and a hub only after its next listing. */
#ifndef GPUTALLY_CLI_JOB_PENDING_H
#define GPUTALLY_CLI_JOB_PENDING_H

#include "cli/cli.h"

/* As cli_get(), for a person who has asked for that id. If the server does not know it, the
 * scheduler is asked whether it is pending. */
json_t *job_pending_get(const struct cli *cli, const char *target, usec_t timeout, const char *id,
                        const char *cluster);

#endif
