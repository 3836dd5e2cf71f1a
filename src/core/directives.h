/* How a job asks its scheduler for something. Each scheduler's folder defines NAME_directives. */
#ifndef GPUTALLY_CORE_DIRECTIVES_H
#define GPUTALLY_CORE_DIRECTIVES_H

#include "core/job.h"

enum resource {
    RESOURCE_GPUS,     /* on each node */
    RESOURCE_CPUS,     /* on each node */
    RESOURCE_HOST_GIB, /* on each node */
    RESOURCE_GPU_MIB,  /* the least memory that its GPU must have */
    RESOURCES,
};

struct directives {
    const char *name; /* as in job_label.scheduler */
    /* What stands around the amount. Both are NULL where there is no way to ask. */
    struct directive_form {
        const char *before, *after;
    } forms[RESOURCES];
    /* Where a kind of GPU is asked for by a name of the site's: a sentence that says how. */
    const char *gpu_type;
    const char *whole_nodes; /* the option that gives a job all of a node's GPUs */
};

struct directive {
    char text[96];
};

/* Never NULL. */
const struct directives *directives_of(const struct job *job);
/* " (`request_cpus = 4`)", to follow the words that it puts into effect; or "". */
struct directive directive_for(const struct job *job, enum resource resource, int64_t amount);

#endif
