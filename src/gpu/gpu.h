/* What gputally asks of a GPU driver, whoever made it. Any call can hang for ever, so only a child
 * process makes them: see sampler.h. None changes a setting of a device. */
#ifndef GPUTALLY_GPU_GPU_H
#define GPUTALLY_GPU_GPU_H

#include "core/ledger.h"

#define GPU_MAX_DEVICES 64
#define GPU_MAX_ITEMS   1024 /* samples, processes or rows in one answer */
#define GPU_MAX_VENDORS 8
#define GPU_PLACE_SIZE  192
#define GPU_NO_DEVICE   (-1)

#define GPU_MAX_INSTANCES 16  /* of MIG, on one GPU */
#define GPU_MAX_ACCOUNTS  256 /* in one answer; the rest wait for the next */
#define GPU_WHOLE         (-1)

/* With what each one answers. Calls on one device are made in this order. */
enum gpu_call {
    GPU_OPEN,     /* struct gpu_driver; names no device, and comes first */
    GPU_ATTACH,   /* struct gpu_identity; comes before any other call on that device */
    GPU_ENERGY,   /* int64_t: a counter of millijoules */
    GPU_POWER,    /* int64_t: milliwatts now */
    GPU_MEMORY,   /* struct gpu_memory */
    GPU_SAMPLES,  /* struct ring_sample[]: the whole ring; the argument is 1 if spot readings were
                     last given */
    GPU_RATE,     /* int64_t: percent busy just now */
    GPU_COMPUTE,  /* struct gpu_process[] */
    GPU_GRAPHICS, /* struct gpu_process[] */
    GPU_MPS,      /* struct gpu_process[]: clients of an MPS server */
    GPU_ROWS,     /* struct gpu_row[], for the time since the stamp given as its argument */
    GPU_THROTTLE, /* int64_t: enum throttle bits */
    GPU_XIDS,     /* struct gpu_xid[], since the last such call; names no device */
    /* The argument of these two is GPU_WHOLE, or an instance's place: unsupported if empty. */
    GPU_DESCRIBE,  /* struct gpu_description */
    GPU_SENSORS,   /* struct gpu_sensors */
    GPU_INSTANCES, /* struct gpu_instance[]; unsupported unless the GPU is in MIG mode */
    GPU_HEALTH,    /* struct gpu_vitals */
    GPU_ACTIVITY,  /* struct gpu_activity, since the last such call */
    GPU_ACCOUNTS,  /* struct gpu_account[]: those that may have changed since the last such call */
    /* struct gpu_row[]: the share of the time since the ring's stamp given as its argument that the
     * video engines worked. A PID of 0 is for the whole device, and UNKNOWN for work of no known
     * process. */
    GPU_VIDEO,
    GPU_CHANGED, /* int64_t: 1 if GPUs have come or gone since GPU_OPEN; names no device */
    GPU_CALLS,
};

/* The argument of these is 0 for the GPU itself, or 1 + the place of an instance that
 * GPU_INSTANCES has given. They fail once another instance has taken that place. */
#define GPU_INSTANCE_CALLS                                                                         \
    (1u << GPU_MEMORY | 1u << GPU_COMPUTE | 1u << GPU_GRAPHICS | 1u << GPU_MPS | 1u << GPU_ACTIVITY)

enum gpu_result {
    GPU_OK,
    GPU_UNSUPPORTED,
    GPU_FAILED,
    GPU_LOST,     /* the device is gone until someone mends it */
    GPU_OUTDATED, /* only a new child can answer this call */
};

/* Why a driver cannot be used. */
enum gpu_fault {
    FAULT_NONE,
    FAULT_NO_LIBRARY,
    FAULT_STUB,
    FAULT_NOT_LOADED,
    FAULT_MISMATCH,
    FAULT_NO_PERMISSION,
    FAULT_NO_DEVICES,
    FAULT_HUNG,
    FAULT_OTHER,
    FAULT_NO_AMDGPU,
};

struct gpu_driver {
    enum gpu_fault fault;
    int devices;
    char problem[400]; /* one line, unless the fault is none */
    char library[256]; /* the file that was loaded */
    char version[80];
    int made_by[GPU_MAX_VENDORS]; /* how many of the devices are each vendor's */
};

struct gpu_identity {
    char uuid[UUID_SIZE], name[96];
    char place[GPU_PLACE_SIZE]; /* see pci_place() */
    int64_t minor, power_limit; /* or UNKNOWN; the limit is in milliwatts */
    int64_t ordinal; /* its vendor's runtime's number for it; UNKNOWN if that cannot use it */
};

/* For a scheduler's inventory. Any number may be UNKNOWN, and any text but the UUID empty. */
struct gpu_description {
    char uuid[UUID_SIZE], name[96], bus_id[32];
    int64_t major, minor; /* the compute capability */
    int64_t cuda_version; /* the newest that the driver runs: 12040 for 12.4 */
    int64_t memory;       /* the bytes that programs can have */
    int64_t ecc;          /* 1 if it is on */
    int64_t clock_mhz, cores, multiprocessors;
    bool partitioned;
    int instance_places;
};

/* Any may be UNKNOWN. Memory errors count from the loading of the driver. */
struct gpu_sensors {
    int64_t fan_percent, milliwatts, celsius, corrected_errors, uncorrected_errors;
};

struct gpu_memory {
    int64_t total, used;
    bool includes_reserve; /* `used` counts what the driver keeps for itself */
};

struct gpu_process {
    int64_t pid, bytes; /* bytes may be UNKNOWN */
};

#define GPU_FULLEST_ROW 101 /* percent: NVML rounds up a sum that has rounding errors */

/* Raw: drivers have returned nonsense in every field. */
struct gpu_row {
    int64_t pid, stamp, percent;
};

struct gpu_xid {
    int64_t index, xid;
    int64_t slice; /* that of the instances that it struck; 0 for the whole GPU */
};

/* A MIG instance. Those of one slice share its memory and its counters. */
struct gpu_instance {
    char uuid[UUID_SIZE], name[96];
    int64_t place; /* its index on its GPU */
    int64_t slice; /* 1 + the id of its "GPU instance"; 0 if unknown */
    int64_t part;  /* the id of its "compute instance" */
    int64_t share; /* of its GPU's compute slices, out of WHOLE_SHARE */
};

/* Any may be UNKNOWN. Errors count from the last reset, and remapped rows from the factory. */
struct gpu_vitals {
    int64_t corrected, uncorrected, remapped_rows;
    int64_t ailments; /* enum ailment bits, as far as the driver says them outright */
    int64_t energy;   /* as GPU_ENERGY, which this call can then stand in for */
};

/* Means over the last `span`, in millionths. Any may be UNKNOWN. */
struct gpu_activity {
    usec_t span;  /* 0 if there was no earlier call, or it was too recent to be told from this */
    int64_t busy; /* of the time */
    int64_t multiprocessors, tensor_cores;
    int64_t video; /* of the time, on the busiest video engine */
};

/* The driver's own record of a process, living or not, where the site has turned accounting on. */
struct gpu_account {
    int64_t pid, peak_bytes; /* the peak may be UNKNOWN */
    usec_t start, end;       /* on the wall clock; the end is FOREVER while it lives */
};

union gpu_answer {
    struct gpu_driver driver;
    struct gpu_identity identity;
    struct gpu_description description;
    struct gpu_sensors sensors;
    struct gpu_memory memory;
    struct gpu_vitals vitals;
    struct gpu_activity activity;
    struct gpu_instance instances[GPU_MAX_INSTANCES];
    struct gpu_account accounts[GPU_MAX_ACCOUNTS];
    int64_t number;
    struct ring_sample samples[GPU_MAX_ITEMS];
    struct gpu_process processes[GPU_MAX_ITEMS];
    struct gpu_row rows[GPU_MAX_ITEMS];
    struct gpu_xid xids[GPU_MAX_ITEMS];
    char why[96]; /* the answer to a call that failed */
};

struct gpu_request {
    enum gpu_call call;
    int index;
    int64_t argument;
};

/* Passes a request to the device's vendor. GPU_OPEN opens them all, and finds no fault if any has a
 * device. GPU_CHANGED asks them all. Other calls that name no device go to the first vendor. */
enum gpu_result gpu_call(const struct gpu_request *request, union gpu_answer *answer, size_t *size);

const char *gpu_call_name(enum gpu_call call);
const char *gpu_fault_name(enum gpu_fault fault);

#endif
