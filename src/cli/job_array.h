/* What `gputally job` says of more than one run. */
#ifndef GPUTALLY_CLI_JOB_ARRAY_H
#define GPUTALLY_CLI_JOB_ARRAY_H

#include "cli/cli.h"

/* gputally job --array ID. `cluster` may be NULL. Returns the exit status. */
int job_array_show(const struct cli *cli, const char *id, const char *cluster, bool as_json);

/* The report on stdout, from an answer of /api/v1/arrays. */
void job_array_print(const json_t *array);

/* Ends a job's report with a line on its array's other tasks, and one on its id's other runs. */
void job_array_mention_others(const struct cli *cli, const char *id, const json_t *job);

#endif
