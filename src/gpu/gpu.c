#include "gpu/gpu.h"

#include "gpu/pci.h"
#include "gpu/vendor.h"
#include "util/text.h"

/* A vendor's range of indices. */
static struct share {
    struct gpu_driver driver;
    int first, count;
} shares[GPU_MAX_VENDORS];

static void open_vendor(int vendor, union gpu_answer *answer)
{
    struct gpu_request request = {GPU_OPEN, GPU_NO_DEVICE, shares[vendor].first};
    size_t size;

    gpu_vendors[vendor]->call(&request, answer, &size);
    shares[vendor].driver = answer->driver;
}

/* Cards whose driver is installed but broken keep their indices, and fail with its reason. So the
 * next vendor's are not renumbered, and the fault is not hidden by them. */
static int indices_for(int vendor)
{
    const struct gpu_driver *driver = &shares[vendor].driver;

    if (driver->fault == FAULT_NONE)
        return driver->devices;
    if (driver->fault == FAULT_NO_LIBRARY || vendor == gpu_vendor_count - 1)
        return 0;
    return pci_count_gpus(gpu_vendors[vendor]->pci_id, gpu_vendors[vendor]->module);
}

/* The first that works; else the first that has cards to be at fault for; else the first. */
static int vendor_to_report(void)
{
    for (int vendor = 0; vendor < gpu_vendor_count; vendor++)
        if (shares[vendor].driver.fault == FAULT_NONE)
            return vendor;

    int vendor = gpu_vendor_with_cards();
    return vendor < 0 || shares[vendor].driver.fault == FAULT_NO_DEVICES ? 0 : vendor;
}

static void open_all(union gpu_answer *answer)
{
    int total = 0;

    for (int vendor = 0; vendor < gpu_vendor_count; vendor++) {
        shares[vendor].first = total;
        open_vendor(vendor, answer);
        shares[vendor].count = (int)min64(indices_for(vendor), GPU_MAX_DEVICES - total);
        total += shares[vendor].count;
    }
    answer->driver = shares[vendor_to_report()].driver;
    if (answer->driver.fault != FAULT_NONE)
        return;
    answer->driver.devices = total;
    for (int vendor = 0; vendor < gpu_vendor_count; vendor++)
        answer->driver.made_by[vendor] = shares[vendor].count;
}

static bool has_changed(int vendor, union gpu_answer *answer)
{
    struct gpu_request request = {GPU_CHANGED, GPU_NO_DEVICE, shares[vendor].first};
    const struct share *share = &shares[vendor];
    size_t size;

    /* It has opened since, with other devices than those that indices were kept for. */
    if (share->driver.fault == FAULT_NONE &&
        min64(share->driver.devices, GPU_MAX_DEVICES - share->first) != share->count)
        return true;
    return (share->driver.fault == FAULT_NONE || gpu_vendors[vendor]->counts_unopened) &&
           gpu_vendors[vendor]->call(&request, answer, &size) == GPU_OK && answer->number;
}

enum gpu_result gpu_call(const struct gpu_request *request, union gpu_answer *answer, size_t *size)
{
    struct gpu_request own = *request;
    int vendor = 0;

    if (request->call == GPU_OPEN) {
        open_all(answer);
        *size = sizeof(answer->driver);
        return GPU_OK;
    }
    if (request->call == GPU_CHANGED) {
        while (vendor < gpu_vendor_count && !has_changed(vendor, answer))
            vendor++;
        answer->number = vendor < gpu_vendor_count;
        *size = sizeof(answer->number);
        return GPU_OK;
    }
    while (vendor < gpu_vendor_count - 1 && own.index >= shares[vendor].count)
        own.index -= shares[vendor++].count;

    const struct gpu_driver *driver = &shares[vendor].driver;
    if (driver->fault != FAULT_NONE && request->call == GPU_ATTACH)
        open_vendor(vendor, answer);
    if (driver->fault == FAULT_NONE)
        return gpu_vendors[vendor]->call(&own, answer, size);
    TEXT_COPY(answer->why, driver->problem);
    *size = sizeof(answer->why);
    return request->index == GPU_NO_DEVICE ? GPU_UNSUPPORTED : GPU_FAILED;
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
        "video",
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
