#include "gpu/amd/amdgpu_sysfs.h"

#include <fcntl.h>
#include <glob.h>
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "gpu/pci.h"
#include "util/file.h"
#include "util/text.h"
#include "util/units.h"

#define PCI_FOLDER "/sys/bus/pci/devices/"
#define NODES      KFD_FOLDER "/topology/nodes/"
#define STATUS     "power/runtime_status"
#define MOST_NODES 1024
#define PAGE       4096

ssize_t amdgpu_sysfs_read(const struct amdgpu_device *device, const char *name, char *buffer,
                          size_t size)
{
    char path[PATH_MAX];
    glob_t found;

    snprintf(path, sizeof(path), PCI_FOLDER "%s/%s", device->address, name);
    if (strchr(name, '*') && glob(path, 0, NULL, &found) == 0) {
        TEXT_COPY(path, found.gl_pathv[0]);
        globfree(&found);
    }
    return file_read(path, buffer, size);
}

static int64_t number_in(ssize_t length, char *text)
{
    int64_t number;

    if (length < 0)
        return UNKNOWN;
    if (integer_parse(text_trim(text), 0, (int64_t)1 << 50, &number, NULL) == 0)
        return number;
    errno = EBADMSG;
    return UNKNOWN;
}

int64_t amdgpu_sysfs_number(const struct amdgpu_device *device, const char *name)
{
    char text[32];

    return number_in(amdgpu_sysfs_read(device, name, text, sizeof(text)), text);
}

int64_t amdgpu_sysfs_number_at(const char *path)
{
    char text[32];

    return number_in(file_read(path, text, sizeof(text)), text);
}

struct amdgpu_metrics amdgpu_sysfs_metrics(const struct amdgpu_device *device)
{
    char bytes[PAGE + 1];
    ssize_t size = amdgpu_sysfs_read(device, "gpu_metrics", bytes, sizeof(bytes));

    return amdgpu_parse_metrics((unsigned char *)bytes, (size_t)max64(size, 0));
}

static bool says_asleep(ssize_t length, const char *status)
{
    return length > 0 && text_after(status, "suspend");
}

bool amdgpu_sysfs_asleep(const struct amdgpu_device *device)
{
    char text[16];

    return says_asleep(amdgpu_sysfs_read(device, STATUS, text, sizeof(text)), text);
}

static void reopen(const struct amdgpu_device *device, const char *name, int *fd)
{
    char path[96];

    if (*fd >= 0)
        close(*fd);
    snprintf(path, sizeof(path), PCI_FOLDER "%s/%s", device->address, name);
    *fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
}

void amdgpu_sysfs_reopen_dial(const struct amdgpu_device *device, struct amdgpu_dial *dial)
{
    reopen(device, STATUS, &dial->status);
    reopen(device, GAUGE_FILE, &dial->percent);
}

/* sysfs makes a file's text afresh for each read from its start. */
static ssize_t read_again(int fd, char *text, size_t size)
{
    ssize_t length = pread(fd, text, size - 1, 0);

    text[max64(length, 0)] = '\0';
    return length;
}

int64_t amdgpu_sysfs_read_dial(const struct amdgpu_dial *dial)
{
    char text[32];
    ssize_t length = read_again(dial->status, text, sizeof(text));

    if (length <= 0)
        return UNKNOWN;
    if (says_asleep(length, text))
        return 0;

    int64_t percent = number_in(read_again(dial->percent, text, sizeof(text)), text);
    return percent <= 100 ? percent : UNKNOWN;
}

bool amdgpu_sysfs_present(const struct amdgpu_device *device)
{
    char folder[64];

    snprintf(folder, sizeof(folder), PCI_FOLDER "%s", device->address);
    return pci_has_driver(folder, "amdgpu");
}

static uint64_t property(const char *text, const char *name)
{
    uint64_t value;

    return amdgpu_parse_property(text, name, &value) ? value : 0;
}

int64_t amdgpu_sysfs_bank(const struct amdgpu_device *device)
{
    char path[96], text[512] = "";

    snprintf(path, sizeof(path), NODES "%d/mem_banks/0/properties", device->node);
    file_read(path, text, sizeof(text));

    uint64_t bytes = property(text, "size_in_bytes");
    return bytes > 0 && bytes < (uint64_t)1 << 50 ? (int64_t)bytes : UNKNOWN;
}

/* The PCI device behind a render node, if it is amdgpu's. Later partitions' nodes have none. */
static bool find_address(struct amdgpu_device *device)
{
    char path[64], target[PATH_MAX] = "";

    snprintf(path, sizeof(path), "/sys/class/drm/renderD%d/device", device->minor);
    return readlink(path, target, sizeof(target) - 1) > 0 &&
           TEXT_COPY(device->address, basename(target)) && amdgpu_sysfs_present(device);
}

/* False for a CPU's node, and for a GPU outside our device cgroup, which ROCm does not count. */
static bool read_node(int node, struct amdgpu_device *device)
{
    char path[96], text[PAGE + 1];

    snprintf(path, sizeof(path), NODES "%d/gpu_id", node);

    int64_t gpu_id = amdgpu_sysfs_number_at(path);
    snprintf(path, sizeof(path), NODES "%d/properties", node);
    if (gpu_id <= 0 || file_read(path, text, sizeof(text)) <= 0)
        return false;
    *device = (struct amdgpu_device){.minor = (int)(property(text, "drm_render_minor") & 0xfffff),
                                     .partition = GPU_WHOLE,
                                     .node = node,
                                     .gpu_id = (uint64_t)gpu_id,
                                     .target = property(text, "gfx_target_version")};
    if (property(text, "unique_id"))
        snprintf(device->uuid, sizeof(device->uuid), "GPU-%016" PRIx64,
                 property(text, "unique_id"));

    /* A partition's number stands in the place of the PCI function. */
    unsigned location = property(text, "location_id") & 0xffff;
    if (!find_address(device))
        snprintf(device->address, sizeof(device->address), "%04x:%02x:%02x.0",
                 (unsigned)property(text, "domain"), location >> 8, location >> 3 & 0x1f);
    return true;
}

/* The numbers that end the names which fit a pattern. */
static void numbers_of(const char *prefix, bool has[MOST_NODES])
{
    char pattern[96];
    glob_t found;

    memset(has, 0, MOST_NODES * sizeof(*has));
    snprintf(pattern, sizeof(pattern), "%s*", prefix);
    if (glob(pattern, GLOB_NOSORT, NULL, &found) != 0)
        return;
    for (size_t i = 0; i < found.gl_pathc; i++) {
        int64_t number;

        if (integer_parse(found.gl_pathv[i] + strlen(prefix), 0, MOST_NODES - 1, &number, NULL) ==
            0)
            has[number] = true;
    }
    globfree(&found);
}

static int count_at(const struct amdgpu_device *devices, int count, const char *address)
{
    int found = 0;

    for (int i = 0; i < count; i++)
        found += text_equal(devices[i].address, address);
    return found;
}

/* Only some chips have a serial number, and partitions may repeat their GPU's. */
static void name_all(struct amdgpu_device *devices, int count)
{
    bool repeated[GPU_MAX_DEVICES] = {false};

    for (int i = 0; i < count; i++) {
        char text[32];

        if (count_at(devices, count, devices[i].address) > 1)
            devices[i].partition = count_at(devices, i, devices[i].address);
        if (!*devices[i].uuid && devices[i].ordinal == UNKNOWN &&
            amdgpu_sysfs_read(&devices[i], "unique_id", text, sizeof(text)) > 0 &&
            strtoull(text, NULL, 16))
            snprintf(devices[i].uuid, UUID_SIZE, "GPU-%016llx", strtoull(text, NULL, 16));
        for (int j = 0; j < i; j++)
            if (text_equal(devices[i].uuid, devices[j].uuid))
                repeated[i] = repeated[j] = true;
    }
    for (struct amdgpu_device *it = devices; it < devices + count; it++) {
        /* The first partition may have the whole GPU's number, and must not inherit its books. */
        if (*it->uuid && !repeated[it - devices] && it->partition == GPU_WHOLE)
            continue;
        snprintf(it->uuid, sizeof(it->uuid), "AMD-%s", it->address);
        if (it->partition != GPU_WHOLE)
            text_append(it->uuid, sizeof(it->uuid), "-%dof%d", it->partition + 1,
                        count_at(devices, count, it->address));
    }
}

/* Only gpu_metrics says so. It is a sensor, and is not read where there is a sign of a card. */
static bool is_integrated(const struct amdgpu_device *device)
{
    char path[96];

    snprintf(path, sizeof(path), PCI_FOLDER "%s/mem_busy_percent", device->address);
    return !amdgpu_sysfs_is_instinct(device) && access(path, F_OK) < 0 &&
           !amdgpu_sysfs_asleep(device) && amdgpu_sysfs_metrics(device).format > 1;
}

bool amdgpu_sysfs_is_instinct(const struct amdgpu_device *device)
{
    return device->target == 90008 || device->target == 90010 ||
           (device->target >= 90400 && device->target < 100000);
}

int amdgpu_sysfs_list(struct amdgpu_device devices[GPU_MAX_DEVICES])
{
    bool has[MOST_NODES];
    int count = 0, ordinal = 0;

    numbers_of(NODES, has);
    for (int node = 0; node < MOST_NODES && count < GPU_MAX_DEVICES; node++) {
        if (!has[node] || !read_node(node, &devices[count]))
            continue;
        devices[count].ordinal = ordinal++;
        count += amdgpu_sysfs_present(&devices[count]);
    }
    numbers_of("/sys/class/drm/renderD", has);
    for (int minor = 0; minor < MOST_NODES && count < GPU_MAX_DEVICES; minor++) {
        struct amdgpu_device device = {.minor = minor, .partition = GPU_WHOLE, .ordinal = UNKNOWN};

        if (has[minor] && find_address(&device) && count_at(devices, count, device.address) == 0)
            devices[count++] = device;
    }
    name_all(devices, count);
    for (int i = 0; i < count; i++)
        devices[i].integrated = is_integrated(&devices[i]);
    return count;
}
