/* How the daemon treats PBS's jobs, which a site's prologue announces with `begin`. */
#include "node/plugins.h"

/* PBS calls a job "123" in some places and "123.server" in others. */
static bool same_id(const char *a, const char *b)
{
    size_t length = strcspn(a, ".");

    return length == strcspn(b, ".") && strncmp(a, b, length) == 0;
}

const struct scheduler_traits pbs_traits = {"pbs", .names_processes = true, .same_id = same_id};

const struct node_plugin pbs_node = {0};
