#include "gpu/gpu.h"

#include "gpu/amd/amdgpu.h"
#include "gpu/nvidia/nvml.h"
#include "gpu/pci.h"
#include "util/text.h"

static const struct gpu_vendor vendors[GPU_MAKERS] = {
    [MAKER_NVIDIA] = {"nvidia", "nvidia", 0x10de, nvml_call},
    [MAKER_AMD] = {"amd", "amdgpu", 0x1002, amdgpu_call},
};

/* A vendor's range of indices. */
static struct share {
    struct gpu_driver driver;
    int first, count;
} shares[GPU_MAKERS];

static void open_vendor(enum gpu_maker maker, union gpu_answer *answer)
{
    struct gpu_request request = {GPU_OPEN, GPU_NO_DEVICE, shares[maker].first};
    size_t size;

    vendors[maker].call(&request, answer, &size);
    shares[maker].driver = answer->driver;
}

/* Cards whose driver is installed but broken keep their indices, and fail with its reason. So the
 * next vendor's are not renumbered, and the fault is not hidden by them. */
static int indices_for(enum gpu_maker maker)
{
    const struct gpu_driver *driver = &shares[maker].driver;

    if (driver->fault == FAULT_NONE)
        return driver->devices;
    if (driver->fault == FAULT_NO_LIBRARY || maker == GPU_MAKERS - 1)
        return 0;
    return pci_count_gpus(vendors[maker].pci_id, vendors[maker].module);
}

/* The first that works; else the first that has cards to be at fault for; else the first. */
static enum gpu_maker spokesman(void)
{
    for (enum gpu_maker maker = 0; maker < GPU_MAKERS; maker++)
        if (shares[maker].driver.fault == FAULT_NONE)
            return maker;
    for (enum gpu_maker maker = 0; maker < GPU_MAKERS; maker++)
        if (pci_count_gpus(vendors[maker].pci_id, vendors[maker].module) > 0)
            return shares[maker].driver.fault == FAULT_NO_DEVICES ? 0 : maker;
    return 0;
}

static void open_all(union gpu_answer *answer)
{
    int total = 0;

    for (enum gpu_maker maker = 0; maker < GPU_MAKERS; maker++) {
        shares[maker].first = total;
        open_vendor(maker, answer);
        shares[maker].count = (int)min64(indices_for(maker), GPU_MAX_DEVICES - total);
        total += shares[maker].count;
    }
    answer->driver = shares[spokesman()].driver;
    if (answer->driver.fault != FAULT_NONE)
        return;
    answer->driver.devices = total;
    for (enum gpu_maker maker = 0; maker < GPU_MAKERS; maker++)
        answer->driver.made_by[maker] = shares[maker].count;
}

static bool has_changed(enum gpu_maker maker, union gpu_answer *answer)
{
    struct gpu_request request = {GPU_CHANGED, GPU_NO_DEVICE, shares[maker].first};
    const struct share *share = &shares[maker];
    size_t size;

    /* It has opened since, with other devices than those that indices were kept for. */
    if (share->driver.fault == FAULT_NONE &&
        min64(share->driver.devices, GPU_MAX_DEVICES - share->first) != share->count)
        return true;
    /* NVML can be asked only once it has started. */
    return (share->driver.fault == FAULT_NONE || maker == MAKER_AMD) &&
           vendors[maker].call(&request, answer, &size) == GPU_OK && answer->number;
}

enum gpu_result gpu_call(const struct gpu_request *request, union gpu_answer *answer, size_t *size)
{
    struct gpu_request own = *request;
    enum gpu_maker maker = 0;

    if (request->call == GPU_OPEN) {
        open_all(answer);
        *size = sizeof(answer->driver);
        return GPU_OK;
    }
    if (request->call == GPU_CHANGED) {
        answer->number = has_changed(MAKER_NVIDIA, answer) || has_changed(MAKER_AMD, answer);
        *size = sizeof(answer->number);
        return GPU_OK;
    }
    while (maker < GPU_MAKERS - 1 && own.index >= shares[maker].count)
        own.index -= shares[maker++].count;

    const struct gpu_driver *driver = &shares[maker].driver;
    if (driver->fault != FAULT_NONE && request->call == GPU_ATTACH)
        open_vendor(maker, answer);
    if (driver->fault == FAULT_NONE)
        return vendors[maker].call(&own, answer, size);
    TEXT_COPY(answer->why, driver->problem);
    *size = sizeof(answer->why);
    return request->index == GPU_NO_DEVICE ? GPU_UNSUPPORTED : GPU_FAILED;
}

enum gpu_maker gpu_maker_of(const char *uuid)
{
    const char *digits = text_after(uuid, "GPU-");

    if (digits && strlen(digits) == 16 && strspn(digits, "0123456789abcdef") == 16)
        return MAKER_AMD;
    return text_after(uuid, "AMD-") ? MAKER_AMD : MAKER_NVIDIA;
}

const char *gpu_maker_name(enum gpu_maker maker)
{
    return vendors[maker].name;
}

const char *gpu_call_name(enum gpu_call call)
{
    static const char *const names[GPU_CALLS] = {
        "open",
        "attach",
        "energy",
        "power",
        "memory",
        "samples",
        "utilization",
        "compute_processes",
        "graphics_processes",
        "mps_processes",
        "process_utilization",
        "throttling",
        "events",
        "describe",
        "sensors",
        "instances",
        "health",
        "activity",
        "accounting",
        "device_count",
    };

    return names[call];
}

const char *gpu_fault_name(enum gpu_fault fault)
{
    static const char *const names[] = {
        "none",          "no_library", "stub", "not_loaded", "version_mismatch",
        "no_permission", "no_devices", "hung", "other",      "amdgpu_not_loaded",
    };

    return names[fault];
}
