#include "gpu/nvidia/nvml_health.h"

#include <dirent.h>

enum field {
    CORRECTED,
    UNCORRECTED,
    RETIREMENT_PENDING,
    ENERGY,
    REMAPPED_CORRECTED,
    REMAPPED_UNCORRECTED,
    REMAP_PENDING,
    REMAP_FAILED,
    RECOVERY_ACTION,
    FIELDS,
};

static const uint32_t ids[FIELDS] = {
    [CORRECTED] = NV_FIELD_ECC_SINGLE_BIT,
    [UNCORRECTED] = NV_FIELD_ECC_DOUBLE_BIT,
    [RETIREMENT_PENDING] = NV_FIELD_RETIREMENT_PENDING,
    [ENERGY] = NV_FIELD_ENERGY,
    [REMAPPED_CORRECTED] = NV_FIELD_REMAPPED_CORRECTED,
    [REMAPPED_UNCORRECTED] = NV_FIELD_REMAPPED_UNCORRECTED,
    [REMAP_PENDING] = NV_FIELD_REMAP_PENDING,
    [REMAP_FAILED] = NV_FIELD_REMAP_FAILED,
    [RECOVERY_ACTION] = NV_FIELD_RECOVERY_ACTION,
};

static struct {
    int library, kernel;
} first_count;

/* The union was zeroed, so a narrow value under a wide type still reads right. */
static int64_t value_of(const struct nvml_field_value *field)
{
    bool narrow = field->type == NV_VALUE_U32 || field->type == NV_VALUE_I32;
    bool wide =
        field->type == NV_VALUE_ULONG || field->type == NV_VALUE_U64 || field->type == NV_VALUE_I64;

    if (field->status != NV_SUCCESS || (!narrow && !wide))
        return UNKNOWN;
    if (narrow)
        return field->value.u32 <= INT32_MAX ? (int64_t)field->value.u32 : UNKNOWN;
    return field->value.u64 <= INT64_MAX / 2 ? (int64_t)field->value.u64 : UNKNOWN;
}

static int64_t ailments_in(const int64_t values[FIELDS])
{
    int64_t action = values[RECOVERY_ACTION];

    return (values[RETIREMENT_PENDING] == 1 ? AILMENT_RETIREMENT_PENDING : 0) |
           (values[REMAP_PENDING] == 1 ? AILMENT_REMAP_PENDING : 0) |
           (values[REMAP_FAILED] == 1 ? AILMENT_REMAP_FAILED : 0) |
           (action == NV_RECOVERY_REBOOT ? AILMENT_NEEDS_REBOOT : 0) |
           (action == NV_RECOVERY_RESET || action == NV_RECOVERY_DRAIN_AND_RESET
                ? AILMENT_NEEDS_RESET
                : 0);
}

int nvml_health_read(const struct nvml *nvml, void *device, struct gpu_vitals *vitals)
{
    struct nvml_field_value fields[FIELDS];
    int64_t values[FIELDS];
    bool any = false;

    /* Some drivers leave an entry as they found it. */
    memset(fields, 0, sizeof(fields));
    for (int i = 0; i < FIELDS; i++) {
        fields[i].id = ids[i];
        fields[i].status = NV_ERROR_NOT_SUPPORTED;
    }

    int code = NVML(nvml->fields, device, FIELDS, fields);
    if (code != NV_SUCCESS)
        return code;
    for (int i = 0; i < FIELDS; i++) {
        if (nvml_library_is_loss((int)fields[i].status))
            return (int)fields[i].status;
        values[i] = value_of(&fields[i]);
        any |= values[i] != UNKNOWN;
    }
    *vitals = (struct gpu_vitals){
        .corrected = values[CORRECTED],
        .uncorrected = values[UNCORRECTED],
        .remapped_rows = min64(values[REMAPPED_CORRECTED], values[REMAPPED_UNCORRECTED]) == UNKNOWN
                             ? UNKNOWN
                             : values[REMAPPED_CORRECTED] + values[REMAPPED_UNCORRECTED],
        .ailments = ailments_in(values),
        .energy = values[ENERGY],
    };
    return any ? NV_SUCCESS : NV_ERROR_NOT_SUPPORTED;
}

/* The kernel module has a folder for each GPU. Listing them touches none. */
static int count_in_kernel(void)
{
    DIR *folder = opendir("/proc/driver/nvidia/gpus");
    int count = 0;

    if (!folder)
        return UNKNOWN;
    while (readdir(folder))
        count++;
    closedir(folder);
    return count;
}

void nvml_health_note_devices(int devices)
{
    first_count.library = devices;
    first_count.kernel = count_in_kernel();
}

/* A library that has started may go on giving the count that it began with. */
bool nvml_health_devices_changed(const struct nvml *nvml)
{
    unsigned count = 0;

    return count_in_kernel() != first_count.kernel ||
           (NVML(nvml->count, &count) == NV_SUCCESS && (int)count != first_count.library);
}
