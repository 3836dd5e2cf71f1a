/* OpenLava and LSF: sbatchd starts a `res` for each job, as the job's user, and its arguments name
 * the job's file. */
#ifndef GPUTALLY_SCHED_LSF_OWNERS_H
#define GPUTALLY_SCHED_LSF_OWNERS_H

#include "owner/owner.h"

/* "118" or "118[2]", from the NUL-separated arguments of a res. */
bool lsf_parse_arguments(const char *arguments, size_t length, char id[OWNER_ID_SIZE]);

#endif
