/* Each of our calls in terms of NVML's. */
#include "gpu/nvidia/nvml.h"

#include <stdio.h>

#include "gpu/nvidia/nvml_accounting.h"
#include "gpu/nvidia/nvml_health.h"
#include "gpu/nvidia/nvml_inventory.h"
#include "gpu/nvidia/nvml_library.h"
#include "gpu/nvidia/nvml_mig.h"
#include "gpu/nvidia/nvml_missing.h"
#include "gpu/nvidia/nvml_ring.h"
#include "gpu/nvidia/nvml_rows.h"
#include "gpu/nvidia/nvml_video.h"
#include "gpu/pci.h"
#include "util/text.h"

#define MAX_XIDS 64 /* in one answer; the rest wait for the next */
/* More than the wall clock can drift from the monotonic one between two calls. */
#define CLOCK_STEP (20 * MSEC)

static struct nvml nvml;
static void *event_set;

static struct card {
    void *handle;
    bool v1_memory; /* the newer call has been refused */
    bool registered;
    struct nvml_ring ring;
    struct nvml_gpm gpm;
    struct nvml_mig mig;
    struct nvml_accounts accounts;
    struct nvml_video video;
} cards[GPU_MAX_DEVICES];

/* Cards that the library has left out have the indices after its own. */
static int listed;
static struct pci_card missing[GPU_MAX_DEVICES];

static struct {
    usec_t lead; /* of the wall clock over the monotonic one, at the last call */
    bool stepped;
} wall;

/* The library's stamps lie on a line from its start to a recent reading of the wall clock. So a
 * step of that clock stretches them all, and only a new start cures that. */
static void watch_wall_clock(void)
{
    usec_t clocks[HOST_CLOCKS];

    clock_read_all(clocks);

    usec_t lead = clocks[HOST_WALL] - clocks[HOST_MONOTONIC];
    wall.stepped |= wall.lead && llabs(lead - wall.lead) > CLOCK_STEP;
    wall.lead = lead;
}

static void open_library(struct gpu_driver *driver)
{
    watch_wall_clock();
    nvml_library_open(&nvml, driver);
    listed = driver->devices;
    nvml_health_note_devices(listed);
    if (driver->fault == FAULT_NONE)
        driver->devices += nvml_missing_find(&nvml, listed, missing);
}

static int64_t optional(int code, const unsigned *value)
{
    return code == NV_SUCCESS && *value != UINT32_MAX ? (int64_t)*value : UNKNOWN;
}

static void listen_for_xids(struct card *card)
{
    if (!event_set && NVML(nvml.event_set_create, &event_set) != NV_SUCCESS)
        event_set = NULL;
    if (event_set && !card->registered)
        card->registered =
            NVML(nvml.register_events, card->handle, NV_EVENT_XID, event_set) == NV_SUCCESS;
}

static int attach(struct card *card, int index, struct gpu_identity *identity)
{
    char uuid[NV_UUID_SIZE + 1] = "", name[NV_NAME_SIZE + 1] = "";
    struct nvml_pci_info pci = {0};
    unsigned minor = 0, limit = 0;
    int code = NVML(nvml.handle, (unsigned)index, &card->handle);

    if (code != NV_SUCCESS ||
        (code = NVML(nvml.uuid, card->handle, uuid, NV_UUID_SIZE)) != NV_SUCCESS)
        return code;
    if (!*uuid)
        return NV_ERROR_UNKNOWN;
    if (NVML(nvml.name, card->handle, name, NV_NAME_SIZE) != NV_SUCCESS)
        name[0] = '\0';
    text_printable(identity->uuid, sizeof(identity->uuid), uuid);
    text_printable(identity->name, sizeof(identity->name), name);
    identity->minor = optional(NVML(nvml.minor, card->handle, &minor), &minor);
    identity->power_limit = optional(NVML(nvml.power_limit, card->handle, &limit), &limit);
    identity->ordinal = index;
    identity->place[0] = '\0';
    if (NVML(nvml.pci, card->handle, &pci) == NV_SUCCESS)
        pci_place(pci.domain, pci.bus, pci.device, identity->place, sizeof(identity->place));
    listen_for_xids(card);
    return NV_SUCCESS;
}

static int read_memory(struct card *card, void *device, struct gpu_memory *memory)
{
    struct nvml_memory_v2 v2 = {.version = NV_MEMORY_V2_VERSION};
    struct nvml_memory_v1 v1 = {0};
    int code = card->v1_memory ? NV_ERROR_NOT_SUPPORTED : NVML(nvml.memory_v2, device, &v2);

    if (code == NV_SUCCESS) {
        v1.total = v2.total;
        v1.used = v2.used;
    } else if (code == NV_ERROR_NOT_SUPPORTED || code == NV_ERROR_FUNCTION_NOT_FOUND ||
               code == NV_ERROR_INVALID_ARGUMENT || code == NV_ERROR_ARGUMENT_VERSION_MISMATCH) {
        code = NVML(nvml.memory_v1, device, &v1);
        card->v1_memory = code == NV_SUCCESS;
    }
    if (code != NV_SUCCESS)
        return code;
    /* Parts with no memory of their own may answer with success and nothing. */
    if (v1.total == 0 || v1.total > INT64_MAX / 2 || v1.used > v1.total)
        return NV_ERROR_NOT_SUPPORTED;
    *memory = (struct gpu_memory){(int64_t)v1.total, (int64_t)v1.used, card->v1_memory};
    return NV_SUCCESS;
}

/* Every form of entry begins as the first form does. */
static int read_list(void *device, const struct nvml_list *list, struct gpu_process *processes,
                     size_t *count)
{
    static struct nvml_process_v3_wide widest[GPU_MAX_ITEMS];
    unsigned n = GPU_MAX_ITEMS;
    int code = NVML(list->read, device, &n, widest);

    *count = 0;
    for (size_t i = 0; code == NV_SUCCESS && i < n && i < GPU_MAX_ITEMS; i++) {
        struct nvml_process_v1 entry;

        memcpy(&entry, (const char *)widest + i * list->entry_size, sizeof(entry));
        if (entry.pid != 0 && entry.pid <= INT32_MAX)
            processes[(*count)++] = (struct gpu_process){
                entry.pid, entry.bytes >= (uint64_t)1 << 50 ? UNKNOWN : (int64_t)entry.bytes};
    }
    return code;
}

/* Running at the power cap is what a working GPU does, and is not counted. */
static int read_throttle(const struct card *card, int64_t *causes)
{
    unsigned long long reasons = 0;
    int code = NVML(nvml.throttle, card->handle, &reasons);

    *causes = (reasons & (NV_THROTTLE_SW_THERMAL | NV_THROTTLE_HW_THERMAL) ? THROTTLE_HEAT : 0) |
              (reasons & NV_THROTTLE_HW_POWER_BRAKE ? THROTTLE_POWER_BRAKE : 0) |
              (reasons & NV_THROTTLE_HW_SLOWDOWN ? THROTTLE_HARDWARE : 0);
    return code;
}

static int read_xids(struct gpu_xid *xids, size_t *count)
{
    struct nvml_event event = {.gpu_instance = NV_NO_INSTANCE};

    *count = 0;
    if (!event_set || !nvml.event_wait)
        return NV_ERROR_NOT_SUPPORTED;
    for (int n = 0; n < MAX_XIDS && nvml.event_wait(event_set, &event, 0) == NV_SUCCESS; n++)
        for (int index = 0; index < GPU_MAX_DEVICES; index++)
            if (cards[index].registered && cards[index].handle == event.device &&
                event.type == NV_EVENT_XID && *count < MAX_XIDS)
                xids[(*count)++] = (struct gpu_xid){index, (int64_t)(event.data & 0xffff),
                                                    (uint32_t)(event.gpu_instance + 1)};
    return NV_SUCCESS;
}

static int read_number(const struct card *card, enum gpu_call call, int64_t *number)
{
    unsigned long long energy = 0;
    unsigned power = 0;
    int code;

    if (call == GPU_THROTTLE)
        return read_throttle(card, number);
    if (call == GPU_ENERGY) {
        code = NVML(nvml.energy, card->handle, &energy);
        *number = energy <= INT64_MAX ? (int64_t)energy : UNKNOWN;
    } else if (call == GPU_POWER) {
        code = NVML(nvml.power, card->handle, &power);
        *number = optional(code, &power);
    } else {
        code = nvml_ring_rate(&nvml, card->handle, number);
    }
    return code == NV_SUCCESS && *number == UNKNOWN ? NV_ERROR_NO_DATA : code;
}

static int read_processes(struct card *card, const struct gpu_request *request, void *device,
                          struct gpu_process *processes, size_t *count)
{
    int code = nvml_mig_check(&nvml, &card->mig, request->argument);

    if (code != NV_SUCCESS)
        return code;
    return read_list(device,
                     request->call == GPU_COMPUTE ? &nvml.compute
                     : request->call == GPU_MPS   ? &nvml.mps
                                                  : &nvml.graphics,
                     processes, count);
}

static int read_activity(struct card *card, int64_t instance, struct gpu_activity *activity)
{
    if (!nvml_gpm_is_supported(&nvml, card->handle, &card->gpm))
        return NV_ERROR_NOT_SUPPORTED;
    return instance ? nvml_mig_activity(&nvml, card->handle, &card->mig, instance, activity)
                    : nvml_gpm_read(&nvml, card->handle, NV_NO_INSTANCE, &card->gpm, activity);
}

static int dispatch(const struct gpu_request *request, union gpu_answer *answer, size_t *size)
{
    struct card *card = &cards[request->index == GPU_NO_DEVICE ? 0 : request->index];
    size_t count = 1, each = sizeof(answer->number);
    bool of_instance = (GPU_INSTANCE_CALLS & 1u << request->call) && request->argument;
    void *device = of_instance ? nvml_mig_handle(&card->mig, request->argument) : card->handle;
    int code = NV_SUCCESS;

    if (!device && request->index != GPU_NO_DEVICE && request->call != GPU_ATTACH)
        return NV_ERROR_NOT_FOUND;
    switch (request->call) {
    case GPU_OPEN:
        open_library(&answer->driver);
        each = sizeof(answer->driver);
        break;
    case GPU_ATTACH:
        code = attach(card, request->index, &answer->identity);
        each = sizeof(answer->identity);
        break;
    case GPU_MEMORY:
        code = read_memory(card, device, &answer->memory);
        each = sizeof(answer->memory);
        break;
    case GPU_SAMPLES:
        code = nvml_ring_read(&nvml, device, &card->ring, &card->gpm, request->argument,
                              answer->samples, &count);
        each = sizeof(*answer->samples);
        break;
    case GPU_COMPUTE:
    case GPU_GRAPHICS:
    case GPU_MPS:
        code = read_processes(card, request, device, answer->processes, &count);
        each = sizeof(*answer->processes);
        break;
    case GPU_ROWS:
        code = nvml_rows_read(&nvml, device, request->argument, answer->rows, &count);
        each = sizeof(*answer->rows);
        break;
    case GPU_VIDEO:
        /* Its rings are read as the kernels' is, and are no better than that one. */
        code = card->ring.spot ? nvml_video_read_rates(&nvml, device, answer->rows, &count)
                               : nvml_video_read(&nvml, device, &card->video, request->argument,
                                                 answer->rows, &count);
        each = sizeof(*answer->rows);
        break;
    case GPU_XIDS:
        code = read_xids(answer->xids, &count);
        each = sizeof(*answer->xids);
        break;
    case GPU_DESCRIBE:
    case GPU_SENSORS:
        code = nvml_inventory_call(&nvml, card->handle, request, answer, &each);
        break;
    case GPU_INSTANCES:
        code = nvml_mig_list(&nvml, device, &card->mig, answer->instances, &count);
        each = sizeof(*answer->instances);
        break;
    case GPU_HEALTH:
        code = nvml_health_read(&nvml, device, &answer->vitals);
        each = sizeof(answer->vitals);
        break;
    case GPU_ACTIVITY:
        code = read_activity(card, request->argument, &answer->activity);
        each = sizeof(answer->activity);
        break;
    case GPU_ACCOUNTS:
        code = nvml_accounting_read(&nvml, device, &card->accounts, answer->accounts, &count);
        each = sizeof(*answer->accounts);
        break;
    case GPU_CHANGED:
        answer->number = nvml_health_devices_changed(&nvml);
        break;
    default:
        code = read_number(card, request->call, &answer->number);
    }
    *size = count * each;
    return code;
}

static enum gpu_result call(const struct gpu_request *request, union gpu_answer *answer,
                            size_t *size)
{
    if (request->index >= listed) {
        snprintf(answer->why, sizeof(answer->why),
                 "it is on the PCI bus at %.16s, but the driver has not started it",
                 missing[request->index - listed].address);
        *size = sizeof(answer->why);
        return GPU_LOST;
    }

    int code = dispatch(request, answer, size);
    bool stamped = request->call == GPU_ROWS || request->call == GPU_VIDEO ||
                   (request->call == GPU_SAMPLES && !cards[request->index].ring.spot);

    watch_wall_clock();
    if (code == NV_SUCCESS && stamped && wall.stepped) {
        TEXT_COPY(answer->why, "the wall clock has stepped");
        *size = sizeof(answer->why);
        return GPU_OUTDATED;
    }
    if (code == NV_SUCCESS)
        return GPU_OK;
    snprintf(answer->why, sizeof(answer->why), "%s (NVML error %d)", nvml_library_error(code),
             code);
    *size = sizeof(answer->why);
    if (nvml_library_is_loss(code))
        return GPU_LOST;
    return nvml_library_is_refusal(code) && request->call != GPU_ATTACH ? GPU_UNSUPPORTED
                                                                        : GPU_FAILED;
}

static void steer(const struct gpu_choice *choice, gpu_variable_setter *set, void *arg)
{
    char list[UUID_SIZE * GPU_MAX_DEVICES] = "";

    for (int i = 0; i < choice->count; i++) {
        if (choice->by_uuid)
            text_append(list, sizeof(list), "%s%s", i ? "," : "", choice->at[i].uuid);
        else
            text_append(list, sizeof(list), "%s%lld", i ? "," : "", (long long)choice->at[i].index);
    }
    set("CUDA_VISIBLE_DEVICES", list, arg);
    if (choice->count > 0)
        set("CUDA_DEVICE_ORDER", "PCI_BUS_ID", arg);
}

extern const struct log_form nvidia_log;

const struct gpu_vendor nvidia_vendor = {"nvidia",       "NVIDIA",          "nvidia",
                                         0x10de,         {"GPU-", "MIG-"},  .call = call,
                                         .steer = steer, .log = &nvidia_log};
