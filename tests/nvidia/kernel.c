/* A stand-in for NVIDIA's kernel module, preloaded under the real libnvidia-ml. Its cards and their
 * rings are those of the simulated node that GPUTALLY_SIM names, so the true loads are known.
 *
 * It answers what the library needs to start, to name its cards and to read their rings. Every
 * other request succeeds untouched. tests/e2e/nvidia_rig.py builds it against the module's own
 * headers. */
#undef _FORTIFY_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include <class/cl0080.h>
#include <class/cl00de.h>
#include <ctrl/ctrl0000/ctrl0000gpu.h>
#include <ctrl/ctrl0000/ctrl0000system.h>
#include <ctrl/ctrl0080/ctrl0080gpu.h>
#include <ctrl/ctrl2080/ctrl2080bus.h>
#include <ctrl/ctrl2080/ctrl2080gpu.h>
#include <ctrl/ctrl2080/ctrl2080mc.h>
#include <ctrl/ctrl2080/ctrl2080perf.h>
#include <ctrl/ctrl2080/ctrl2080tmr.h>
#include <nv-ioctl.h>
#include <nvUnixVersion.h>
#include <nv_escape.h>
#include <nvos.h>

#include "model/cards.h"
#include "model/ring.h"

#define EXPORTED __attribute__((visibility("default")))

enum {
    MOST_FDS = 1024,
    MOST_OBJECTS = 1024,
    FIRST_HANDLE = 0x5c000000,
    FIRST_GPU_ID = 0x100,
};

static struct sim sim;
static bool is_ours[MOST_FDS];

/* The library's objects that belong to a card. */
static struct {
    NvHandle handle;
    struct sim_gpu *gpu;
} objects[MOST_OBJECTS];
static unsigned object_count;

static struct sim_gpu *card_at(unsigned index)
{
    return index < sim.state->gpu_count ? &sim.state->gpus[index] : NULL;
}

static struct sim_gpu *card_of(NvHandle handle)
{
    for (unsigned i = object_count; i-- > 0;)
        if (objects[i].handle == handle)
            return objects[i].gpu;
    return NULL;
}

static struct nvml_pci_info place_of(const struct sim_gpu *gpu)
{
    struct nvml_pci_info pci;

    state_pci_info(&sim, gpu, &pci);
    return pci;
}

static void list_cards(nv_ioctl_card_info_t *cards, size_t room)
{
    memset(cards, 0, room * sizeof(*cards));
    for (unsigned i = 0; i < room && card_at(i); i++) {
        struct nvml_pci_info pci = place_of(card_at(i));

        cards[i] = (nv_ioctl_card_info_t){
            .valid = NV_TRUE,
            .pci_info = {pci.domain, pci.bus, 0, 0, pci.device_id & 0xffff, pci.device_id >> 16},
            .gpu_id = FIRST_GPU_ID + i,
            .minor_number = card_at(i)->minor,
        };
    }
}

static NV_STATUS allocate(NvHandle parent, NvHandle *handle, NvU32 class, const void *parameters)
{
    static NvHandle next = FIRST_HANDLE;
    const NV0080_ALLOC_PARAMETERS *device = parameters;
    struct sim_gpu *gpu = class == NV01_DEVICE_0 ? card_at(device->deviceId) : card_of(parent);

    /* With this page, the library would read figures from memory that it shares with the module. */
    if (class == RM_USER_SHARED_DATA)
        return NV_ERR_NOT_SUPPORTED;
    if (!*handle)
        *handle = next++;
    if (!gpu || card_of(*handle) == gpu)
        return NV_OK;
    if (object_count == MOST_OBJECTS)
        return NV_ERR_NO_MEMORY;
    objects[object_count].handle = *handle;
    objects[object_count++].gpu = gpu;
    return NV_OK;
}

static void list_ids(NvU32 *ids, unsigned room)
{
    for (unsigned i = 0; i < room; i++)
        ids[i] = card_at(i) ? FIRST_GPU_ID + i : NV0000_CTRL_GPU_INVALID_ID;
}

static NvU32 write_uuid(const struct sim_gpu *gpu, bool binary, NvU8 *out)
{
    if (binary) {
        memcpy(out, gpu->uuid, sizeof(gpu->uuid));
        return sizeof(gpu->uuid);
    }
    state_format_uuid(gpu, (char *)out);
    return (NvU32)strlen((char *)out) + 1;
}

/* Each of these requests begins with a card's id. */
static NV_STATUS identify(NvU32 command, void *parameters)
{
    NvU32 index = *(NvU32 *)parameters - FIRST_GPU_ID;
    const struct sim_gpu *gpu = card_at(index);

    if (!gpu)
        return NV_ERR_INVALID_ARGUMENT;
    if (command == NV0000_CTRL_CMD_GPU_GET_ID_INFO) {
        NV0000_CTRL_GPU_GET_ID_INFO_PARAMS *info = parameters;

        info->deviceInstance = info->gpuInstance = info->boardId = index;
    } else if (command == NV0000_CTRL_CMD_GPU_GET_ID_INFO_V2) {
        NV0000_CTRL_GPU_GET_ID_INFO_V2_PARAMS *info = parameters;

        info->deviceInstance = info->gpuInstance = info->boardId = index;
    } else if (command == NV0000_CTRL_CMD_GPU_GET_PCI_INFO) {
        NV0000_CTRL_GPU_GET_PCI_INFO_PARAMS *info = parameters;

        info->domain = place_of(gpu).domain;
        info->bus = place_of(gpu).bus;
    } else {
        NV0000_CTRL_GPU_GET_UUID_FROM_GPU_ID_PARAMS *uuid = parameters;

        uuid->uuidStrLen = write_uuid(gpu, uuid->flags & 2, uuid->gpuUuid);
    }
    return NV_OK;
}

/* `fail=Samples:CODE` is met with what the library turns into that code: a refusal, or for
 * `not_found` an empty ring. */
static NV_STATUS refusal_of_ring(struct sim_gpu *gpu)
{
    struct sim_gate *gate = &gpu->gates[CALL_DeviceGetSamples];

    gate->calls++;
    switch ((int)gate->result) {
    case NV_SUCCESS:
    case NV_ERROR_NOT_FOUND:
        return NV_OK;
    case NV_ERROR_NOT_SUPPORTED:
        return NV_ERR_NOT_SUPPORTED;
    case NV_ERROR_NO_PERMISSION:
        return NV_ERR_INSUFFICIENT_PERMISSIONS;
    default:
        return NV_ERR_TIMEOUT;
    }
}

/* The card's clock is the simulator's, in nanoseconds. */
static void copy_ring(const struct sim_gpu *gpu,
                      NV2080_CTRL_PERF_GET_GPUMON_PERFMON_UTIL_SAMPLES_V2_PARAMS *out)
{
    const unsigned slots = NV2080_CTRL_PERF_GPUMON_SAMPLE_COUNT_PERFMON_UTIL;
    struct sim_sample ring[SIM_MAX_RING];
    unsigned count = ring_read(&sim, gpu, ring);

    memset(out->samples, 0, sizeof(out->samples));
    out->count = slots;
    if (gpu->gates[CALL_DeviceGetSamples].result == NV_ERROR_NOT_FOUND)
        count = 0;
    out->tracker = count ? (ring[count - 1].tick + 1) % slots : 0;
    for (const struct sim_sample *sample = ring; sample < ring + count; sample++) {
        NV2080_CTRL_PERF_GPUMON_PERFMON_UTIL_SAMPLE *slot = &out->samples[sample->tick % slots];
        const struct sim_load *owner = ring_owner(&sim, gpu, sample->tick);

        slot->base.timeStamp = (sample->tick + 1) * sim.state->period * 1000;
        for (NV2080_CTRL_PERF_GPUMON_ENGINE_UTIL_SAMPLE *engine = &slot->fb;
             (void *)engine < (void *)(slot + 1); engine++)
            engine->procId = engine->subProcessID = NV2080_GPUMON_PID_INVALID;
        slot->gr.util = sample->hundredths;
        slot->fb.util = sample->hundredths / 2;
        if (owner)
            slot->gr.procId = slot->fb.procId = owner->pid;
        /* The video engines come last, and older modules have only the first two. */
        for (NV2080_CTRL_PERF_GPUMON_ENGINE_UTIL_SAMPLE *engine = &slot->nvenc;
             (void *)engine < (void *)(slot + 1); engine++) {
            struct sim_load *user;

            engine->util = ring_video(&sim, gpu, engine - &slot->nvenc, sample->tick, &user);
            if (user)
                engine->procId = user->pid;
        }
    }
}

static void read_clocks(NV2080_CTRL_TIMER_GET_GPU_CPU_TIME_CORRELATION_INFO_PARAMS *out)
{
    for (unsigned i = 0; i < out->sampleCount; i++) {
        struct sim_clocks now = state_clocks();

        out->samples[i].cpuTime = now.wall;
        out->samples[i].gpuTime = now.own * 1000;
    }
}

static NV_STATUS control_card(struct sim_gpu *gpu, NvU32 command, void *parameters)
{
    NV2080_CTRL_GPU_GET_GID_INFO_PARAMS *gid = parameters;
    NV2080_CTRL_GPU_GET_NAME_STRING_PARAMS *name = parameters;
    NV2080_CTRL_MC_GET_ARCH_INFO_PARAMS *chip = parameters;
    NV2080_CTRL_BUS_GET_PCI_INFO_PARAMS *bus = parameters;

    switch (command) {
    case NV0080_CTRL_CMD_GPU_GET_NUM_SUBDEVICES:
        ((NV0080_CTRL_GPU_GET_NUM_SUBDEVICES_PARAMS *)parameters)->numSubDevices = 1;
        break;
    case NV2080_CTRL_CMD_GPU_GET_GID_INFO:
        gid->length = write_uuid(gpu, gid->flags & 2, gid->data);
        break;
    case NV2080_CTRL_CMD_GPU_GET_NAME_STRING:
        snprintf((char *)name->gpuNameString.ascii, sizeof(name->gpuNameString.ascii), "%s",
                 cards_describe(&sim, gpu).name);
        break;
    case NV2080_CTRL_CMD_MC_GET_ARCH_INFO:
        chip->architecture = NV2080_CTRL_MC_ARCH_INFO_ARCHITECTURE_GA100;
        chip->implementation = NV2080_CTRL_MC_ARCH_INFO_IMPLEMENTATION_GA100;
        break;
    case NV2080_CTRL_CMD_BUS_GET_PCI_INFO:
        bus->pciDeviceId = place_of(gpu).device_id;
        bus->pciSubSystemId = place_of(gpu).subsystem_id;
        break;
    case NV2080_CTRL_CMD_TIMER_GET_GPU_CPU_TIME_CORRELATION_INFO:
        read_clocks(parameters);
        break;
    case NV2080_CTRL_CMD_PERF_GET_GPUMON_PERFMON_UTIL_SAMPLES_V2:
        copy_ring(gpu, parameters);
        return refusal_of_ring(gpu);
    default:
        break;
    }
    return NV_OK;
}

/* The library asks first for the size, with no buffers. */
static void tell_version(NV0000_CTRL_SYSTEM_GET_BUILD_VERSION_PARAMS *out)
{
    char *buffers[] = {out->pDriverVersionBuffer, out->pVersionBuffer, out->pTitleBuffer};

    out->sizeOfStrings = sizeof(NV_VERSION_STRING);
    for (size_t i = 0; i < 3 && buffers[i]; i++)
        memcpy(buffers[i], NV_VERSION_STRING, sizeof(NV_VERSION_STRING));
}

static NV_STATUS control(NvHandle object, NvU32 command, void *parameters)
{
    NV0000_CTRL_GPU_GET_PROBED_IDS_PARAMS *probed = parameters;
    NV0000_CTRL_GPU_GET_ATTACHED_IDS_PARAMS *attached = parameters;

    switch (command) {
    case NV0000_CTRL_CMD_SYSTEM_GET_BUILD_VERSION:
        tell_version(parameters);
        return NV_OK;
    case NV0000_CTRL_CMD_GPU_GET_PROBED_IDS:
        list_ids(probed->gpuIds, NV0000_CTRL_GPU_MAX_PROBED_GPUS);
        memset(probed->excludedGpuIds, 0xff, sizeof(probed->excludedGpuIds));
        return NV_OK;
    case NV0000_CTRL_CMD_GPU_GET_ATTACHED_IDS:
        list_ids(attached->gpuIds, NV0000_CTRL_GPU_MAX_ATTACHED_GPUS);
        return NV_OK;
    case NV0000_CTRL_CMD_GPU_GET_ID_INFO:
    case NV0000_CTRL_CMD_GPU_GET_ID_INFO_V2:
    case NV0000_CTRL_CMD_GPU_GET_PCI_INFO:
    case NV0000_CTRL_CMD_GPU_GET_UUID_FROM_GPU_ID:
        return identify(command, parameters);
    default:
        return card_of(object) ? control_card(card_of(object), command, parameters) : NV_OK;
    }
}

static void serve(unsigned number, size_t size, void *data)
{
    NVOS21_PARAMETERS *plain = data;
    NVOS64_PARAMETERS *with_rights = data;
    NVOS54_PARAMETERS *request = data;

    if (number == NV_ESC_CHECK_VERSION_STR)
        ((nv_ioctl_rm_api_version_t *)data)->reply = NV_RM_API_VERSION_REPLY_RECOGNIZED;
    else if (number == NV_ESC_CARD_INFO)
        list_cards(data, size / sizeof(nv_ioctl_card_info_t));
    else if (number == NV_ESC_RM_CONTROL)
        request->status = control(request->hObject, request->cmd, request->params);
    else if (number == NV_ESC_RM_ALLOC) /* the two forms begin alike */
        *(size == sizeof(*plain) ? &plain->status : &with_rights->status) =
            allocate(plain->hObjectParent, &plain->hObjectNew, plain->hClass, plain->pAllocParms);
}

/* A card that is `dead` has failed to start, as the module tells by its device node. */
static int open_device(const char *name)
{
    const char *why = sim.state ? NULL : state_open_from_environment(&sim);

    if (why) {
        fprintf(stderr, "stand-in for the kernel module: %s\n", why);
        abort();
    }
    for (unsigned i = 0; *name >= '0' && *name <= '9' && card_at(i); i++) {
        if (card_at(i)->minor == strtoul(name, NULL, 10) && card_at(i)->knobs[KNOB_DEAD]) {
            errno = EIO;
            return -1;
        }
    }

    int fd = eventfd(0, EFD_CLOEXEC);
    if (fd >= 0 && fd < MOST_FDS)
        is_ours[fd] = true;
    return fd;
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the C library's are its own. */
EXPORTED int open(const char *path, int flags, ...)
{
    static const char devices[] = "/dev/nvidia";
    va_list rest;

    if (strncmp(path, devices, strlen(devices)) == 0)
        return open_device(path + strlen(devices));
    va_start(rest, flags);

    int mode = va_arg(rest, int);
    va_end(rest);
    return (int)syscall(SYS_openat, AT_FDCWD, path, flags, mode);
}

EXPORTED int open64(const char *path, int flags, ...) __attribute__((alias("open")));

EXPORTED int close(int fd)
{
    if (fd >= 0 && fd < MOST_FDS)
        is_ours[fd] = false;
    return (int)syscall(SYS_close, fd);
}

EXPORTED int access(const char *path, int mode)
{
    if (strcmp(path, "/sys/module/nvidia/initstate") == 0)
        return 0;
    return (int)syscall(SYS_faccessat, AT_FDCWD, path, mode);
}

EXPORTED int ioctl(int fd, unsigned long request, ...)
{
    va_list rest;

    va_start(rest, request);

    void *data = va_arg(rest, void *);
    va_end(rest);
    if (fd < 0 || fd >= MOST_FDS || !is_ours[fd] || _IOC_TYPE(request) != NV_IOCTL_MAGIC)
        return (int)syscall(SYS_ioctl, fd, request, data);
    serve(_IOC_NR(request), _IOC_SIZE(request), data);
    return 0;
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
