#include "gpu/nvidia/nvml_library.h"

#include <stdio.h>
#include <stdlib.h>

#include "gpu/loader.h"
#include "util/text.h"

const char *nvml_library_error(int code)
{
    switch (code) {
    case NV_ERROR_UNINITIALIZED:
        return "not initialized";
    case NV_ERROR_INVALID_ARGUMENT:
        return "invalid argument";
    case NV_ERROR_NOT_SUPPORTED:
        return "not supported";
    case NV_ERROR_NO_PERMISSION:
        return "no permission";
    case NV_ERROR_NOT_FOUND:
        return "not found";
    case NV_ERROR_INSUFFICIENT_SIZE:
        return "the answer is too large";
    case NV_ERROR_INSUFFICIENT_POWER:
        return "a power cable is not attached";
    case NV_ERROR_DRIVER_NOT_LOADED:
        return "the driver is not loaded";
    case NV_ERROR_TIMEOUT:
        return "timed out";
    case NV_ERROR_IRQ_ISSUE:
        return "an interrupt problem";
    case NV_ERROR_FUNCTION_NOT_FOUND:
        return "no such function";
    case NV_ERROR_GPU_IS_LOST:
        return "the GPU is lost";
    case NV_ERROR_RESET_REQUIRED:
        return "the GPU needs a reset";
    case NV_ERROR_OPERATING_SYSTEM:
        return "blocked by the operating system";
    case NV_ERROR_LIB_RM_VERSION_MISMATCH:
        return "library and kernel module differ in version";
    default:
        return "unknown error";
    }
}

/* ISO C has no cast from a symbol's address to a function pointer. */
static bool find(const struct nvml *nvml, void *function_address, const char *name)
{
    void *symbol = loader_symbol(nvml->library, name);

    memcpy(function_address, &symbol, sizeof(symbol));
    return symbol != NULL;
}

/* _v2 comes first because its entry has never changed in size. */
static void find_list(const struct nvml *nvml, struct nvml_list *list, const char *kind)
{
    bool wide = loader_symbol(nvml->library, "nvmlDeviceGetConfComputeMemSizeInfo") &&
                !loader_symbol(nvml->library, "nvmlDeviceGetRunningProcessDetailList");
    const struct {
        const char *suffix;
        size_t entry_size;
    } forms[] = {
        {"_v2", sizeof(struct nvml_process_v2)},
        {"_v3", wide ? sizeof(struct nvml_process_v3_wide) : sizeof(struct nvml_process_v2)},
        {"", sizeof(struct nvml_process_v1)},
    };

    for (size_t i = 0; i < COUNT_OF(forms); i++) {
        char name[80];

        snprintf(name, sizeof(name), "nvmlDeviceGet%sRunningProcesses%s", kind, forms[i].suffix);
        list->entry_size = forms[i].entry_size;
        if (find(nvml, &list->read, name))
            return;
    }
}

static void find_all(struct nvml *nvml)
{
    find(nvml, &nvml->handle, "nvmlDeviceGetHandleByIndex_v2");
    find(nvml, &nvml->uuid, "nvmlDeviceGetUUID");
    find(nvml, &nvml->name, "nvmlDeviceGetName");
    find(nvml, &nvml->minor, "nvmlDeviceGetMinorNumber");
    if (!find(nvml, &nvml->pci, "nvmlDeviceGetPciInfo_v3"))
        find(nvml, &nvml->pci, "nvmlDeviceGetPciInfo_v2");
    if (!find(nvml, &nvml->power_limit, "nvmlDeviceGetEnforcedPowerLimit"))
        find(nvml, &nvml->power_limit, "nvmlDeviceGetPowerManagementLimit");
    find(nvml, &nvml->power, "nvmlDeviceGetPowerUsage");
    find(nvml, &nvml->energy, "nvmlDeviceGetTotalEnergyConsumption");
    find(nvml, &nvml->memory_v1, "nvmlDeviceGetMemoryInfo");
    find(nvml, &nvml->memory_v2, "nvmlDeviceGetMemoryInfo_v2");
    find(nvml, &nvml->infos, "nvmlDeviceGetProcessesUtilizationInfo");
    find(nvml, &nvml->rate, "nvmlDeviceGetUtilizationRates");
    find(nvml, &nvml->video_rates[0], "nvmlDeviceGetEncoderUtilization");
    find(nvml, &nvml->video_rates[1], "nvmlDeviceGetDecoderUtilization");
    find(nvml, &nvml->samples, "nvmlDeviceGetSamples");
    find(nvml, &nvml->rows, "nvmlDeviceGetProcessUtilization");
    if (!find(nvml, &nvml->throttle, "nvmlDeviceGetCurrentClocksThrottleReasons"))
        find(nvml, &nvml->throttle, "nvmlDeviceGetCurrentClocksEventReasons");
    find(nvml, &nvml->event_set_create, "nvmlEventSetCreate");
    find(nvml, &nvml->register_events, "nvmlDeviceRegisterEvents");
    if (!find(nvml, &nvml->event_wait, "nvmlEventSetWait_v2"))
        find(nvml, &nvml->event_wait, "nvmlEventSetWait");
    find(nvml, &nvml->fields, "nvmlDeviceGetFieldValues");
    find(nvml, &nvml->mig_mode, "nvmlDeviceGetMigMode");
    find(nvml, &nvml->most_instances, "nvmlDeviceGetMaxMigDeviceCount");
    find(nvml, &nvml->instance, "nvmlDeviceGetMigDeviceHandleByIndex");
    find(nvml, &nvml->slice_id, "nvmlDeviceGetGpuInstanceId");
    find(nvml, &nvml->part_id, "nvmlDeviceGetComputeInstanceId");
    find(nvml, &nvml->gpm_support, "nvmlGpmQueryDeviceSupport");
    find(nvml, &nvml->gpm_allocate, "nvmlGpmSampleAlloc");
    find(nvml, &nvml->gpm_sample, "nvmlGpmSampleGet");
    find(nvml, &nvml->gpm_sample_slice, "nvmlGpmMigSampleGet");
    find(nvml, &nvml->gpm_metrics, "nvmlGpmMetricsGet");
    find(nvml, &nvml->accounted_pids, "nvmlDeviceGetAccountingPids");
    find(nvml, &nvml->account, "nvmlDeviceGetAccountingStats");
    find_list(nvml, &nvml->compute, "Compute");
    find_list(nvml, &nvml->graphics, "Graphics");
    find_list(nvml, &nvml->mps, "MPSCompute");
}

#define FAIL(which, ...)                                                                           \
    (driver->fault = (which), (void)snprintf(driver->problem, sizeof(driver->problem), __VA_ARGS__))

/* The toolkit's stub fails as a real library does with no kernel module. It is known by its folder,
 * or by the warning that it gives in place of an error's name. */
static bool is_stub(const struct nvml *nvml, const struct gpu_driver *driver, int code)
{
    const char *(*describe)(int);
    const char *text = find(nvml, &describe, "nvmlErrorString") ? describe(code) : NULL;

    return strstr(driver->library, "/stubs/") || (text && strchr(text, '\n'));
}

static void explain_init(const struct nvml *nvml, struct gpu_driver *driver, int code)
{
    if (code == NV_ERROR_DRIVER_NOT_LOADED && is_stub(nvml, driver, code))
        FAIL(FAULT_STUB, "%s is the CUDA toolkit's stub, not the driver's library",
             driver->library);
    else if (code == NV_ERROR_DRIVER_NOT_LOADED)
        FAIL(FAULT_NOT_LOADED, "NVML is installed, but the nvidia kernel module is not loaded");
    else if (code == NV_ERROR_LIB_RM_VERSION_MISMATCH)
        FAIL(FAULT_MISMATCH, "driver and library version mismatch: %s is not of the loaded module",
             driver->library);
    else if (code == NV_ERROR_NO_PERMISSION || code == NV_ERROR_OPERATING_SYSTEM)
        FAIL(FAULT_NO_PERMISSION, "no permission to use the driver's device nodes (NVML error %d)",
             code);
    else
        FAIL(FAULT_OTHER, "NVML did not start: %s (error %d)", nvml_library_error(code), code);
}

void nvml_library_open(struct nvml *nvml, struct gpu_driver *driver)
{
    int (*init)(void), (*version)(char *, unsigned);
    char text[NV_VERSION_SIZE + 1] = "";
    unsigned devices = 0;
    struct error why;
    int code;

    memset(driver, 0, sizeof(*driver));
    if (!(nvml->library =
              loader_open(NVML_LIBRARY, driver->library, sizeof(driver->library), &why))) {
        FAIL(FAULT_NO_LIBRARY, "no NVIDIA driver library (%s)", why.text);
        return;
    }
    if (!find(nvml, &init, "nvmlInit_v2") || !find(nvml, &nvml->count, "nvmlDeviceGetCount_v2")) {
        FAIL(FAULT_OTHER, "%s is not NVML, or is too old: it lacks nvmlInit_v2", driver->library);
        return;
    }
    if ((code = init()) != NV_SUCCESS || (code = nvml->count(&devices)) != NV_SUCCESS) {
        explain_init(nvml, driver, code);
        return;
    }
    find_all(nvml);
    if (find(nvml, &version, "nvmlSystemGetDriverVersion") &&
        version(text, NV_VERSION_SIZE) == NV_SUCCESS)
        TEXT_COPY(driver->version, text);
    nvml->release = strtol(text, NULL, 10);
    if (devices == 0)
        FAIL(FAULT_NO_DEVICES, "the driver is running, but shows this process no GPU");
    else if (devices > GPU_MAX_DEVICES)
        FAIL(FAULT_OTHER, "the driver shows %u GPUs, and the limit is %d", devices,
             GPU_MAX_DEVICES);
    else
        driver->devices = (int)devices;
}
