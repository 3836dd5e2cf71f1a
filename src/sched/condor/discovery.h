/* gputally's stand-in for condor_gpu_discovery. */
#ifndef GPUTALLY_SCHED_CONDOR_DISCOVERY_H
#define GPUTALLY_SCHED_CONDOR_DISCOVERY_H

#include <stdbool.h>
#include <stdio.h>

#include "gpu/gpu.h"
#include "util/error.h"

/* ---- condor_gpu_discovery's command line and environment. */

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

/* ---- What condor_gpu_discovery prints for a set of devices. */

#define DISCOVERY_SHORT_ID 12 /* "GPU-" and eight digits */

struct discovery_device {
    int index;
    bool instance; /* a MIG instance of the GPU at that index */
    struct gpu_description description;
    struct gpu_sensors sensors; /* read only under -dynamic */
};

/* Whether a UUID can stand in a list of ids, in a string and in an attribute's name. */
bool discovery_is_uuid(const char *text);

/* Each device's UUID has passed that test. `driver` is its version, or empty. */
int discovery_print(FILE *out, const struct discovery_flags *flags, const char *driver,
                    const struct discovery_device *devices, size_t count, struct error *err);

/* For a node with no usable GPU, as against one whose GPUs were not wanted. */
void discovery_print_none(FILE *out, const struct discovery_flags *flags);

#endif
