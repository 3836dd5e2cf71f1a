/* Where a batch job's output file is. */
#ifndef GPUTALLY_SCHED_SLURM_OUTPUT_H
#define GPUTALLY_SCHED_SLURM_OUTPUT_H

#include <limits.h>

#include "sched/slurm/rows.h"

/* In a job's --comment, this keeps the report out of its output. */
#define SLURM_OPT_OUT "gputally:off"

/* Of a heterogeneous job's components, only the first runs the script. */
bool slurm_output_has_script(const struct slurm_row *row);

/* The file that the job's script writes to; empty if there is none, or no report is wanted in it.
 * `node` is this node's name. */
void slurm_output_path(const struct slurm_row *row, const char *node, char path[PATH_MAX]);

#endif
