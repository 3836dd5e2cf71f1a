/* condor_gpu_discovery's command line and environment. */
#ifndef GPUTALLY_SCHED_CONDOR_DISCOVERY_FLAGS_H
#define GPUTALLY_SCHED_CONDOR_DISCOVERY_FLAGS_H

#include <stdbool.h>

#include "util/error.h"

#define DISCOVERY_MAX_NAME   80 /* of a tag or a prefix */
#define DISCOVERY_MAX_REPEAT 1000
#define DISCOVERY_MAX_WANTED 32768 /* bytes in all the lists of devices together */

enum discovery_ids {
    IDS_SHORT_UUID,
    IDS_UUID,
    IDS_INDEX,
};

struct discovery_flags {
    bool help, verbose;
    bool properties, extra, dynamic;
    bool flat, mixed, config, cron;
    bool divide, packed;
    bool cuda, other_vendors;
    int repeat; /* 0 if not given */
    enum discovery_ids ids;
    const char *tag, *prefix;
    char wanted[DISCOVERY_MAX_WANTED + 1]; /* comma-separated; empty for every device */
};

/* argv[0] is not read. `flags` points into argv. */
int discovery_flags_parse(struct discovery_flags *flags, int argc, char **argv, struct error *err);

/* Whether that device is wanted. With a NULL uuid, whether it may turn out to be. */
bool discovery_flags_want(const struct discovery_flags *flags, int index, const char *uuid);

#endif
