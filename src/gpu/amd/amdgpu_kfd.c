#include "gpu/amd/amdgpu_kfd.h"

#include <dirent.h>
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "util/units.h"

#define PROCESSES KFD_FOLDER "/proc"

static bool has_queue(int64_t pid, uint64_t gpu_id)
{
    const struct dirent *entry;
    char path[400];
    bool found = false;

    snprintf(path, sizeof(path), PROCESSES "/%" PRId64 "/queues", pid);

    DIR *queues = opendir(path);
    while (queues && !found && (entry = readdir(queues))) {
        snprintf(path, sizeof(path), PROCESSES "/%" PRId64 "/queues/%s/gpuid", pid, entry->d_name);
        found = entry->d_name[0] != '.' && amdgpu_sysfs_number_at(path) == (int64_t)gpu_id;
    }
    if (queues)
        closedir(queues);
    return found;
}

int amdgpu_kfd_list(const struct amdgpu_device *device, struct gpu_process found[GPU_MAX_ITEMS])
{
    const struct dirent *entry;
    int count = 0;

    if (device->ordinal == UNKNOWN)
        return 0;

    DIR *processes = opendir(PROCESSES);
    if (!processes)
        return -1;
    while (count < GPU_MAX_ITEMS && (entry = readdir(processes))) {
        char path[96];
        int64_t pid;

        if (integer_parse(entry->d_name, 1, INT32_MAX, &pid, NULL) < 0)
            continue;
        snprintf(path, sizeof(path), PROCESSES "/%" PRId64 "/vram_%" PRIu64, pid, device->gpu_id);

        /* Merely opening /dev/kfd makes the folder, with a file for every device. */
        int64_t bytes = amdgpu_sysfs_number_at(path);
        if (bytes > 0 || has_queue(pid, device->gpu_id))
            found[count++] = (struct gpu_process){pid, bytes};
    }
    closedir(processes);
    return count;
}

bool amdgpu_kfd_knows(pid_t pid)
{
    char path[64];

    snprintf(path, sizeof(path), PROCESSES "/%d", (int)pid);
    return access(path, F_OK) == 0;
}
