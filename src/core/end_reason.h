/* How a job ended. */
#ifndef GPUTALLY_CORE_END_REASON_H
#define GPUTALLY_CORE_END_REASON_H

#include <stdint.h>

#include "util/error.h"

/* The numbers are stored. Where two reasons are given for one job, the higher says more, and wins:
 * a job that policy stops is also cancelled, and dies of a signal. */
enum end_reason {
    END_UNKNOWN,
    END_COMPLETED,
    END_FAILED,
    END_KILLED,
    END_CANCELLED,
    END_REQUEUED,
    END_PREEMPTED,
    END_TIMEOUT,
    END_OUT_OF_MEMORY,
    END_NODE_FAILED,
    END_POLICY,
    END_REASONS,
};

/* NULL for END_UNKNOWN, and for a number that is none of these. */
const char *end_reason_name(int64_t reason);
int end_reason_parse(const char *name, int64_t *reason, struct error *err);
/* From a status as wait() gives it. */
enum end_reason end_reason_of_status(int status);

#endif
