/* The machines on which a scheduler runs jobs, in one form for all schedulers. */
#ifndef GPUTALLY_SCHED_NODES_H
#define GPUTALLY_SCHED_NODES_H

#include "util/array.h"
#include "util/hostlist.h"

#define SCHEDULER_MOST_NODES HOSTLIST_MAX_NAMES

enum node_gpus {
    NODE_HAS_NO_GPUS,
    NODE_MAY_HAVE_GPUS, /* it reports none now, as when it is down or all of them are taken */
    NODE_HAS_GPUS,
};

struct scheduler_node {
    char name[HOSTLIST_NAME_SIZE]; /* the scheduler's own */
    char host[HOSTLIST_NAME_SIZE]; /* where it is reached: a name in lower case, or IPv4 address */
    enum node_gpus gpus;
};

/* A zeroed one is empty and valid. Free it with array_free(). */
typedef ARRAY(struct scheduler_node) scheduler_nodes;

/* Fails for a host that [hub] nodes could not name. */
int scheduler_nodes_add(scheduler_nodes *nodes, const char *name, const char *host,
                        enum node_gpus gpus, struct error *err);

/* In [hub] nodes, this stands for the scheduler's nodes with GPUs. It may have a port. */
#define NODES_AUTO "auto"

/* The port that goes with NODES_AUTO in such a list, or 0 if the list does not have that word. */
int scheduler_nodes_port(const char *list);

#endif
