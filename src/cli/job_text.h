/* A job's report, for people. */
#ifndef GPUTALLY_CLI_JOB_TEXT_H
#define GPUTALLY_CLI_JOB_TEXT_H

#include "cli/table.h"

/* Set this field of a job if its timelines show only a part of its life. */
#define JOB_TEXT_ZOOMED "zoomed"

/* Plain ASCII but for users' own text, so that it reads the same in a file, a mail or a terminal.
 */
void job_text_print(FILE *out, const json_t *job);

/* A line with the cost of a job or an array; or its billed time, if that is not all that it held.
 */
void job_text_print_bill(FILE *out, const json_t *job);

/* Rounds down the utilization in a row of a job with low use, so that 59.5% is not shown as the 60%
 * that it did not reach. */
void job_text_round_use(json_t *row, const json_t *job);

/* "n1", "n1, n2" or "n1, n2 +6": at most `most` of its nodes' names. */
struct cell job_text_nodes(const json_t *job, size_t most);

#endif
