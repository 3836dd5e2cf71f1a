/* The daemon makes none of these calls, so their symbols are looked up only when they are wanted.
 */
#include "gpu/nvidia/nvml_inventory.h"

#include <stdio.h>

#include "gpu/loader.h"
#include "util/text.h"

static struct {
    int (*cuda_version)(int *version);
    int (*pci)(void *device, struct nvml_pci_info *pci);
    int (*capability)(void *device, int *major, int *minor);
    int (*cores)(void *device, unsigned *count);
    int (*attributes)(void *device, struct nvml_attributes *attributes);
    int (*max_clock)(void *device, int type, unsigned *mhz);
    int (*ecc_mode)(void *device, int *current, int *pending);
    int (*ecc_errors)(void *device, int type, int counter, unsigned long long *count);
    int (*fan)(void *device, unsigned *percent);
    int (*temperature)(void *device, int sensor, unsigned *celsius);
} calls;

static void find_calls(const struct nvml *nvml)
{
    /* Of two forms, the later one wins. The _v2 of the first would load the CUDA library. */
    static const struct {
        void *address;
        const char *name;
    } wanted[] = {
        {&calls.cuda_version, "nvmlSystemGetCudaDriverVersion"},
        {&calls.pci, "nvmlDeviceGetPciInfo_v2"},
        {&calls.pci, "nvmlDeviceGetPciInfo_v3"},
        {&calls.capability, "nvmlDeviceGetCudaComputeCapability"},
        {&calls.cores, "nvmlDeviceGetNumGpuCores"},
        {&calls.attributes, "nvmlDeviceGetAttributes"},
        {&calls.attributes, "nvmlDeviceGetAttributes_v2"},
        {&calls.max_clock, "nvmlDeviceGetMaxClockInfo"},
        {&calls.ecc_mode, "nvmlDeviceGetEccMode"},
        {&calls.ecc_errors, "nvmlDeviceGetTotalEccErrors"},
        {&calls.fan, "nvmlDeviceGetFanSpeed"},
        {&calls.temperature, "nvmlDeviceGetTemperature"},
    };

    for (size_t i = 0; i < COUNT_OF(wanted); i++) {
        void *symbol = loader_symbol(nvml->library, wanted[i].name);

        if (symbol)
            memcpy(wanted[i].address, &symbol, sizeof(symbol));
    }
}

/* A failed call leaves one figure unknown, unless it says that the device is gone. */
static bool worked(int code, int *verdict)
{
    if (code == NV_ERROR_GPU_IS_LOST || code == NV_ERROR_RESET_REQUIRED)
        *verdict = code;
    return code == NV_SUCCESS;
}

static int64_t reading(int code, const unsigned *value, unsigned least, int *verdict)
{
    return worked(code, verdict) && *value >= least && *value != UINT32_MAX ? (int64_t)*value
                                                                            : UNKNOWN;
}

/* CUDA's figure for a whole GPU leaves out what the driver keeps for itself. */
static int64_t usable_memory(const struct nvml *nvml, void *device, bool whole, int *verdict)
{
    struct nvml_memory_v2 v2 = {.version = NV_MEMORY_V2_VERSION};
    struct nvml_memory_v1 v1 = {0};
    uint64_t bytes = 0;

    if (whole && worked(NVML(nvml->memory_v2, device, &v2), verdict))
        bytes = v2.total - v2.reserved;
    else if (worked(NVML(nvml->memory_v1, device, &v1), verdict))
        bytes = v1.total;
    return bytes > 0 && bytes < (uint64_t)1 << 50 ? (int64_t)bytes : UNKNOWN;
}

static int64_t read_ecc(void *device, int *verdict)
{
    int current = 0, pending = 0;
    int code = NVML(calls.ecc_mode, device, &current, &pending);

    if (code == NV_ERROR_NOT_SUPPORTED)
        return 0; /* a card that has none */
    return worked(code, verdict) ? current == NV_FEATURE_ENABLED : UNKNOWN;
}

static void read_capability(void *device, struct gpu_description *out, int *verdict)
{
    int major = 0, minor = 0;
    bool known =
        worked(NVML(calls.capability, device, &major, &minor), verdict) && major > 0 && minor >= 0;

    out->major = known ? major : UNKNOWN;
    out->minor = known ? minor : UNKNOWN;
}

static void read_partition(const struct nvml *nvml, void *device, struct gpu_description *out,
                           int *verdict)
{
    unsigned current = 0, pending = 0, most = 0;

    out->partitioned = worked(NVML(nvml->mig_mode, device, &current, &pending), verdict) &&
                       current == NV_MIG_ENABLED;
    if (out->partitioned && worked(NVML(nvml->most_instances, device, &most), verdict))
        out->instance_places = (int)min64(most, GPU_MAX_INSTANCES);
}

static int describe(const struct nvml *nvml, void *device, bool whole, struct gpu_description *out)
{
    char uuid[NV_UUID_SIZE + 1] = "", name[NV_NAME_SIZE + 1] = "";
    struct nvml_attributes attributes = {0};
    struct nvml_pci_info pci = {0};
    unsigned value = 0;
    int version = 0, verdict = NVML(nvml->uuid, device, uuid, NV_UUID_SIZE);

    if (verdict != NV_SUCCESS)
        return verdict;
    memset(out, 0, sizeof(*out));
    text_printable(out->uuid, sizeof(out->uuid), uuid);
    if (worked(NVML(nvml->name, device, name, NV_NAME_SIZE), &verdict))
        text_printable(out->name, sizeof(out->name), name);
    if (worked(NVML(calls.pci, device, &pci), &verdict))
        snprintf(out->bus_id, sizeof(out->bus_id), "%04X:%02X:%02X.0", pci.domain, pci.bus,
                 pci.device);
    read_capability(device, out, &verdict);
    out->memory = usable_memory(nvml, device, whole, &verdict);
    out->ecc = read_ecc(device, &verdict);
    out->clock_mhz =
        reading(NVML(calls.max_clock, device, NV_CLOCK_GRAPHICS, &value), &value, 1, &verdict);
    out->cuda_version =
        NVML(calls.cuda_version, &version) == NV_SUCCESS && version > 0 ? version : UNKNOWN;
    out->cores = out->multiprocessors = UNKNOWN;
    if (whole) {
        out->cores = reading(NVML(calls.cores, device, &value), &value, 1, &verdict);
        read_partition(nvml, device, out, &verdict);
    } else {
        out->multiprocessors = reading(NVML(calls.attributes, device, &attributes),
                                       &attributes.multiprocessors, 1, &verdict);
    }
    return verdict;
}

static int64_t count_errors(void *device, int type, int *verdict)
{
    unsigned long long count = 0;
    int code = NVML(calls.ecc_errors, device, type, NV_VOLATILE_ECC, &count);

    return worked(code, verdict) && count <= INT64_MAX ? (int64_t)count : UNKNOWN;
}

static int read_sensors(const struct nvml *nvml, void *device, struct gpu_sensors *out)
{
    unsigned value = 0;
    int verdict = NV_SUCCESS;

    out->fan_percent = reading(NVML(calls.fan, device, &value), &value, 0, &verdict);
    out->milliwatts = reading(NVML(nvml->power, device, &value), &value, 0, &verdict);
    out->celsius =
        reading(NVML(calls.temperature, device, NV_TEMPERATURE_GPU, &value), &value, 0, &verdict);
    out->corrected_errors = count_errors(device, NV_MEMORY_ERROR_TYPE_CORRECTED, &verdict);
    out->uncorrected_errors = count_errors(device, NV_MEMORY_ERROR_TYPE_UNCORRECTED, &verdict);
    return verdict;
}

int nvml_inventory_call(const struct nvml *nvml, void *device, const struct gpu_request *request,
                        union gpu_answer *answer, size_t *size)
{
    bool whole = request->argument == GPU_WHOLE;

    find_calls(nvml);
    if (!whole) {
        int code = NVML(nvml->instance, device, (unsigned)request->argument, &device);

        if (code != NV_SUCCESS)
            return code == NV_ERROR_NOT_FOUND ? NV_ERROR_NOT_SUPPORTED : code;
    }
    if (request->call == GPU_SENSORS) {
        *size = sizeof(answer->sensors);
        return read_sensors(nvml, device, &answer->sensors);
    }
    *size = sizeof(answer->description);
    return describe(nvml, device, whole, &answer->description);
}
