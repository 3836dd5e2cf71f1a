/* The shell script that stands as Prolog or Epilog where the program alone will not do: Slurm
 * passes no arguments, and older versions take only one such line. */
#ifndef GPUTALLY_SCHED_SLURM_WRAPPER_H
#define GPUTALLY_SCHED_SLURM_WRAPPER_H

#include "sched/script.h"
#include "sched/slurm/scripts.h"

#define SLURM_SCRIPT_HEADING SCRIPT_HEADING("slurm")

/* The script, to be freed, or NULL. It also runs the site's `kept` pattern, unless that is empty.
 */
char *slurm_wrapper_text(const struct setup_request *request, enum slurm_stage stage,
                         const char *kept);

/* Whether the file is such a script. If so, `kept` is the pattern that it was made with. */
bool slurm_wrapper_read(const char *path, char kept[SLURM_SCRIPT_SIZE]);

#endif
