#include "core/end_reason.h"

#include <sys/wait.h>

#include "util/text.h"

static const char *const names[END_REASONS] = {
    [END_COMPLETED] = "completed",     [END_FAILED] = "failed",
    [END_KILLED] = "killed",           [END_CANCELLED] = "cancelled",
    [END_REQUEUED] = "requeued",       [END_PREEMPTED] = "preempted",
    [END_TIMEOUT] = "timeout",         [END_OUT_OF_MEMORY] = "out_of_memory",
    [END_NODE_FAILED] = "node_failed", [END_POLICY] = "policy",
};

const char *end_reason_name(int64_t reason)
{
    return reason > 0 && reason < END_REASONS ? names[reason] : NULL;
}

int end_reason_parse(const char *name, int64_t *reason, struct error *err)
{
    char all[160] = "";

    for (int i = END_COMPLETED; i < END_REASONS; i++) {
        if (text_equal(name, names[i])) {
            *reason = i;
            return 0;
        }
        text_append(all, sizeof(all), "%s%s", *all ? ", " : "", names[i]);
    }
    return error_set(err, "'%.64s' is not one of %s", name, all);
}

enum end_reason end_reason_of_status(int status)
{
    return WIFSIGNALED(status) ? END_KILLED : status ? END_FAILED : END_COMPLETED;
}
