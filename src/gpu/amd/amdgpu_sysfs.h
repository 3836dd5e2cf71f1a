/* Which devices amdgpu has, and their files under /sys. */
#ifndef GPUTALLY_GPU_AMD_AMDGPU_SYSFS_H
#define GPUTALLY_GPU_AMD_AMDGPU_SYSFS_H

#include <sys/types.h>

#include "gpu/amd/amdgpu_parse.h"

#define GAUGE_FILE "gpu_busy_percent"
#define KFD_FOLDER "/sys/class/kfd/kfd"

/* A GPU, or one partition of a GPU that has several. */
struct amdgpu_device {
    char address[AMDGPU_ADDRESS_SIZE]; /* on the PCI bus */
    char uuid[UUID_SIZE];
    int minor;       /* of its render node */
    int partition;   /* or GPU_WHOLE */
    int node;        /* in KFD's topology, whose order is ROCm's */
    int64_t ordinal; /* or UNKNOWN if KFD does not have it; the next two are then 0 */
    uint64_t gpu_id; /* in the names of KFD's files */
    uint64_t target; /* its instruction set: 90010 for gfx90a */
    bool integrated; /* the graphics part of a desktop's or laptop's processor */
};

/* In ROCm's order, and then those that KFD does not have. Returns their number. */
int amdgpu_sysfs_list(struct amdgpu_device devices[GPU_MAX_DEVICES]);

/* A file in the device's PCI folder, as file_read(). `name` may hold a wildcard. */
ssize_t amdgpu_sysfs_read(const struct amdgpu_device *device, const char *name, char *buffer,
                          size_t size);

/* The number in such a file; or UNKNOWN, with errno EBADMSG if it holds something else. */
int64_t amdgpu_sysfs_number(const struct amdgpu_device *device, const char *name);
/* The same for any file. */
int64_t amdgpu_sysfs_number_at(const char *path);

struct amdgpu_metrics amdgpu_sysfs_metrics(const struct amdgpu_device *device);

/* Whether it is powered down for being idle. Reading a sensor would wake it. */
bool amdgpu_sysfs_asleep(const struct amdgpu_device *device);

/* The two files that are read several times a second, kept open; -1 for one that is not. */
struct amdgpu_dial {
    int status, percent;
};
void amdgpu_sysfs_reopen_dial(const struct amdgpu_device *device, struct amdgpu_dial *dial);
/* Percent busy, and 0 if it is asleep; or UNKNOWN, for whatever reason. */
int64_t amdgpu_sysfs_read_dial(const struct amdgpu_dial *dial);

/* Whether it is still on the bus, and amdgpu's. */
bool amdgpu_sysfs_present(const struct amdgpu_device *device);

/* MI100 and later. */
bool amdgpu_sysfs_is_instinct(const struct amdgpu_device *device);

/* The memory that KFD gives a partition; or UNKNOWN. */
int64_t amdgpu_sysfs_bank(const struct amdgpu_device *device);

#endif
