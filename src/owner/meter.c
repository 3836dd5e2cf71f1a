#include "owner/meter.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "owner/cgroupfs.h"

void meter_attach(struct meter *meter, const struct cgroup *cgroup)
{
    char folder[PATH_MAX], *copy;

    /* In v1, a job's root can be in the job's freezer cgroup but not in its cpuacct one. */
    if (meter->folder && !cgroup_counts_cpu(cgroup))
        return;
    if (cgroupfs_folder(cgroup, folder, sizeof(folder)) < 0 || !(copy = strdup(folder)))
        return;
    free(meter->folder);
    meter->folder = copy;
    meter->v2 = !*cgroup->controllers;
    meter->counts_cpu = cgroup_counts_cpu(cgroup);
}

usec_t meter_read(struct meter *meter)
{
    ino_t identity = 0;
    usec_t cpu = meter->counts_cpu ? cgroupfs_cpu(meter->folder, meter->v2, &identity) : -1;

    meter->working = cpu >= 0;
    if (meter->working) {
        /* A job's cgroup may be removed while the node has no step of it, and be made again. */
        if (identity != meter->identity || cpu < meter->last)
            meter->earlier += meter->last;
        meter->identity = identity;
        meter->last = cpu;
    }
    return meter->identity ? meter->earlier + meter->last : -1;
}

bool meter_populated(const struct meter *meter)
{
    return meter->folder && cgroupfs_populated(meter->folder, meter->v2);
}

void meter_free(struct meter *meter)
{
    free(meter->folder);
    meter->folder = NULL;
}
