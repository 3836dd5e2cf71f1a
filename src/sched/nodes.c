#include "sched/nodes.h"

#include <ctype.h>

#include "util/config.h"
#include "util/text.h"
#include "util/units.h"

int scheduler_nodes_add(scheduler_nodes *nodes, const char *name, const char *host,
                        enum node_gpus gpus, struct error *err)
{
    struct scheduler_node node = {.gpus = gpus};
    bool fits = TEXT_COPY(node.host, host);

    text_printable(node.name, sizeof(node.name), name);
    for (char *c = node.host; *c; c++)
        *c = (char)tolower((unsigned char)*c);
    if (!fits || !*node.host || node.host[strspn(node.host, HOSTLIST_NAME_CHARACTERS)])
        return error_set(err, "the scheduler gives no usable host name for its node '%.64s'",
                         node.name);
    if (nodes->count >= SCHEDULER_MOST_NODES)
        return error_set(err, "the scheduler has more than the limit of %d nodes",
                         SCHEDULER_MOST_NODES);
    return array_put(nodes, node) < 0 ? error_memory(err) : 0;
}

static int take_port(const char *name, void *unused)
{
    const char *port = text_after(name, NODES_AUTO ":");

    (void)unused;
    if (port)
        return (int)integer_or(port, 1, 65535, 0);
    return text_equal(name, NODES_AUTO) ? CONFIG_NODE_PORT : 0;
}

int scheduler_nodes_port(const char *list)
{
    return (int)max64(hostlist_each(list, take_port, NULL, NULL), 0);
}
