/*
 * The part of NVML's binary interface that gputally relies on, so that building needs nothing
 * from NVIDIA. Types and constants only. tests/e2e/test_nvml_abi.py checks each size, offset and
 * value against the vendor's header.
 *
 * Calls return an int. Handles of devices and event sets are opaque pointers. Enumerations are
 * passed as int or unsigned int.
 */
#ifndef GPUTALLY_GPU_NVIDIA_NVML_ABI_H
#define GPUTALLY_GPU_NVIDIA_NVML_ABI_H

#include <stdint.h>

/* Results. Newer drivers add to the list. */
enum {
    NV_SUCCESS = 0,
    NV_ERROR_UNINITIALIZED = 1,
    NV_ERROR_INVALID_ARGUMENT = 2,
    NV_ERROR_NOT_SUPPORTED = 3,
    NV_ERROR_NO_PERMISSION = 4,
    NV_ERROR_NOT_FOUND = 6,
    NV_ERROR_INSUFFICIENT_SIZE = 7,
    NV_ERROR_INSUFFICIENT_POWER = 8,
    NV_ERROR_DRIVER_NOT_LOADED = 9,
    NV_ERROR_TIMEOUT = 10,
    NV_ERROR_IRQ_ISSUE = 11,
    NV_ERROR_LIBRARY_NOT_FOUND = 12,
    NV_ERROR_FUNCTION_NOT_FOUND = 13,
    NV_ERROR_CORRUPTED_INFOROM = 14,
    NV_ERROR_GPU_IS_LOST = 15,
    NV_ERROR_RESET_REQUIRED = 16,
    NV_ERROR_OPERATING_SYSTEM = 17,
    NV_ERROR_LIB_RM_VERSION_MISMATCH = 18,
    NV_ERROR_IN_USE = 19,
    NV_ERROR_MEMORY = 20,
    NV_ERROR_NO_DATA = 21,
    NV_ERROR_ARGUMENT_VERSION_MISMATCH = 25,
    NV_ERROR_UNKNOWN = 999,
};

/* Room for strings, with the final zero. */
enum {
    NV_UUID_SIZE = 96,
    NV_NAME_SIZE = 96,
    NV_VERSION_SIZE = 80,
    NV_BUS_ID_SIZE = 32,
    NV_BUS_ID_LEGACY_SIZE = 16,
};

/* The rings that nvmlDeviceGetSamples reads. */
enum {
    NV_SAMPLE_POWER = 0,
    NV_SAMPLE_GPU_UTILIZATION = 1,
    NV_SAMPLE_MEMORY_UTILIZATION = 2,
    NV_SAMPLE_ENCODER = 3,
    NV_SAMPLE_DECODER = 4,
    NV_SAMPLE_JPEG = 8,
    NV_SAMPLE_OPTICAL_FLOW = 9,
};

/* Which member of union nvml_value is set. */
enum {
    NV_VALUE_DOUBLE = 0,
    NV_VALUE_U32 = 1,
    NV_VALUE_ULONG = 2,
    NV_VALUE_U64 = 3,
    NV_VALUE_I64 = 4,
    NV_VALUE_I32 = 5,
};

enum {
    NV_MIG_DISABLED = 0,
    NV_MIG_ENABLED = 1,
};

/* Arguments and answers of the calls on clocks, ECC and temperature. */
enum {
    NV_CLOCK_GRAPHICS = 0,
    NV_FEATURE_ENABLED = 1,
    NV_MEMORY_ERROR_TYPE_CORRECTED = 0,
    NV_MEMORY_ERROR_TYPE_UNCORRECTED = 1,
    NV_VOLATILE_ECC = 0,
    NV_TEMPERATURE_GPU = 0,
};

/* Ids for nvmlDeviceGetFieldValues; only those that no release has renumbered. */
enum {
    NV_FIELD_ECC_SINGLE_BIT = 3,
    NV_FIELD_ECC_DOUBLE_BIT = 4,
    NV_FIELD_RETIREMENT_PENDING = 31,
    NV_FIELD_ENERGY = 83,
    NV_FIELD_REMAPPED_CORRECTED = 142,
    NV_FIELD_REMAPPED_UNCORRECTED = 143,
    NV_FIELD_REMAP_PENDING = 144,
    NV_FIELD_REMAP_FAILED = 145,
    NV_FIELD_RECOVERY_ACTION = 230,
};

/* What that last field says must be done. */
enum {
    NV_RECOVERY_NONE = 0,
    NV_RECOVERY_RESET = 1,
    NV_RECOVERY_REBOOT = 2,
    NV_RECOVERY_DRAIN_P2P = 3,
    NV_RECOVERY_DRAIN_AND_RESET = 4,
};

/* GPM: the version of its structures, and the ids of its metrics. */
enum {
    NV_GPM_VERSION = 1,
    NV_GPM_BUSY = 1,
    NV_GPM_MULTIPROCESSORS = 2,
    NV_GPM_TENSOR_CORES = 5,
    NV_GPM_FIRST_DECODER = 30,
    NV_GPM_FIRST_JPEG = 40,
    NV_GPM_FIRST_ENCODER = 166,
    NV_GPM_OPTICAL_FLOW = 50,
};

#define NV_MEMORY_V2_VERSION     0x02000028u /* 2 in the top byte, the structure's size below */
#define NV_PROCESS_INFOS_VERSION 0x01000018u
#define NV_NOT_AVAILABLE         UINT64_MAX /* a process's bytes, where the driver cannot tell */
#define NV_NO_INSTANCE           UINT32_MAX /* instance ids outside MIG */
#define NV_NO_PID                UINT32_MAX /* a sample that no process owns */

#define NV_EVENT_ECC_SINGLE_BIT 0x1ull
#define NV_EVENT_ECC_DOUBLE_BIT 0x2ull
#define NV_EVENT_XID            0x8ull

/* Why the clocks are below their maximum. */
#define NV_THROTTLE_IDLE               0x1ull
#define NV_THROTTLE_APPLICATION_CLOCKS 0x2ull
#define NV_THROTTLE_SW_POWER_CAP       0x4ull
#define NV_THROTTLE_HW_SLOWDOWN        0x8ull
#define NV_THROTTLE_SYNC_BOOST         0x10ull
#define NV_THROTTLE_SW_THERMAL         0x20ull
#define NV_THROTTLE_HW_THERMAL         0x40ull
#define NV_THROTTLE_HW_POWER_BRAKE     0x80ull

/* Bytes. Here `used` includes what the driver keeps for itself. */
struct nvml_memory_v1 {
    uint64_t total;
    uint64_t free;
    uint64_t used;
};

/* Bytes; total = reserved + free + used. The caller sets `version`. */
struct nvml_memory_v2 {
    uint32_t version;
    uint64_t total;
    uint64_t reserved;
    uint64_t free;
    uint64_t used;
};

/* nvmlDeviceGetPciInfo_v3 fills all of it; after _v2, do not rely on `bus_id`. */
struct nvml_pci_info {
    char bus_id_legacy[NV_BUS_ID_LEGACY_SIZE];
    uint32_t domain;
    uint32_t bus;
    uint32_t device;
    uint32_t device_id;
    uint32_t subsystem_id;
    char bus_id[NV_BUS_ID_SIZE];
};

/* Of a MIG instance. nvmlDeviceGetAttributes without _v2 fills only the start of it. */
struct nvml_attributes {
    uint32_t multiprocessors;
    uint32_t copy_engines;
    uint32_t decoders;
    uint32_t encoders;
    uint32_t jpeg_engines;
    uint32_t flow_engines;
    uint32_t gpu_slices;
    uint32_t compute_slices;
    uint64_t memory_mib;
};

/* Percent of the last sample period. `memory` is traffic, not fullness. */
struct nvml_utilization {
    uint32_t gpu;
    uint32_t memory;
};

union nvml_value {
    double real;
    uint32_t u32;
    unsigned long ulong;
    uint64_t u64;
    int64_t i64;
};

/* Covers the time before its stamp, which is in microseconds of a clock the driver chooses. */
struct nvml_sample {
    uint64_t stamp;
    union nvml_value value;
};

/* An entry of the process lists without a suffix. */
struct nvml_process_v1 {
    uint32_t pid;
    uint64_t bytes;
};

/* An entry of the _v2 lists, and of the _v3 lists in most drivers. */
struct nvml_process_v2 {
    uint32_t pid;
    uint64_t bytes;
    uint32_t gpu_instance;
    uint32_t compute_instance;
};

/* An entry of the _v3 lists in drivers 535.43 to 535.86. */
struct nvml_process_v3_wide {
    uint32_t pid;
    uint64_t bytes;
    uint32_t gpu_instance;
    uint32_t compute_instance;
    uint64_t protected_bytes;
};

/* From nvmlDeviceGetProcessUtilization: one PID's mean percentages over the window asked for. */
struct nvml_process_row {
    uint32_t pid;
    uint64_t stamp;
    uint32_t sm;
    uint32_t memory;
    uint32_t encoder;
    uint32_t decoder;
};

/* The same from nvmlDeviceGetProcessesUtilizationInfo. */
struct nvml_process_info {
    uint64_t stamp;
    uint32_t pid;
    uint32_t sm;
    uint32_t memory;
    uint32_t encoder;
    uint32_t decoder;
    uint32_t jpeg;
    uint32_t flow;
};

/* Its argument. The caller sets all of it, and `count` comes back as the number filled. */
struct nvml_process_infos {
    uint32_t version;
    uint32_t count;
    uint64_t after;
    struct nvml_process_info *at;
};

/* nvmlEventSetWait fills the first three members, _v2 all. For an Xid, `data` is its number. */
struct nvml_event {
    void *device;
    uint64_t type;
    uint64_t data;
    uint32_t gpu_instance;
    uint32_t compute_instance;
};

/* The caller sets `id`; `value` counts only where `status` is NV_SUCCESS. */
struct nvml_field_value {
    uint32_t id;
    uint32_t scope;
    int64_t stamp;
    int64_t latency_us;
    uint32_t type;
    uint32_t status;
    union nvml_value value;
};

/* One process under accounting mode. `start` is in microseconds of the wall clock. */
struct nvml_accounting {
    uint32_t gpu_percent;
    uint32_t memory_percent;
    uint64_t peak_bytes;
    uint64_t milliseconds;
    uint64_t start;
    uint32_t running;
    uint32_t reserved[5];
};

struct nvml_gpm_support {
    uint32_t version;
    uint32_t supported;
};

/* The caller sets `id`; `percent` counts only where `status` is NV_SUCCESS. */
struct nvml_gpm_metric {
    uint32_t id;
    uint32_t status;
    double percent;
    char *names[3];
};

/* The vendor's array has grown from 98 to 333 with no change of version, so this one has room. */
struct nvml_gpm_request {
    uint32_t version;
    uint32_t count;
    void *earlier;
    void *later;
    struct nvml_gpm_metric metrics[1024];
};

#endif
