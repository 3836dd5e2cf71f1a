/*
 * The simulated node: one file, mapped by every load, every user of the driver library and the
 * gputally-sim program.
 *
 * Any of them may be killed or stopped at any moment, so nothing here is guarded by a lock. Each
 * change is one atomic operation, or fills an entry and then publishes it with one. Record locks
 * on the file serve only as signs of life, which the kernel withdraws when a process dies.
 *
 * Times are microseconds of CLOCK_MONOTONIC. Tick k is the time from k to k + 1 periods.
 */
#ifndef GPUTALLY_SIM_STATE_H
#define GPUTALLY_SIM_STATE_H

#include "gpu/nvidia/nvml_abi.h"
#include "model/calls.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#define SIM_MAGIC   0x316d69732d746701ull
#define SIM_SECOND  INT64_C(1000000)
#define SIM_FOREVER (INT64_MAX / 4) /* safe to add to */

enum {
    SIM_MAX_GPUS = 32,
    SIM_MAX_LOADS = 4096, /* over the life of the file; a load on two GPUs counts twice */
    SIM_MAX_RING = 256,
    SIM_TICKS = 512, /* kept at once: the ring, and what is queued ahead of the present */
    SIM_ERAS = 32,
    SIM_EVENTS = 16,
    SIM_LABEL_SIZE = 64,
};

/* A device's settings. docs/developers/simulator.md describes them under their names in
 * tool/keys.c. */
enum sim_knob {
    /* These shape a sample when it is taken, so their past values are kept: see sim_era. */
    KNOB_RING_CLOCK, /* stamp minus our time, before steps */
    KNOB_CLOCK_STEP,
    KNOB_ROWS_ON_RING_CLOCK,
    KNOB_FLOOR,
    KNOB_BAD_VALUE,
    KNOB_SILENT_IDLE,
    KNOB_FROZEN,
    KNOB_RANDOM_OWNER,
    KNOB_ERA_COUNT,

    KNOB_LOST = KNOB_ERA_COUNT,
    KNOB_MIG,
    KNOB_REMOVED,
    KNOB_DEAD,
    KNOB_LAYOUT, /* see instances.h */
    KNOB_XID_INSTANCE,
    KNOB_ACCOUNTING_SINCE, /* 0 while it is off */
    KNOB_CORRECTED,
    KNOB_UNCORRECTED,
    KNOB_REMAPPED,
    KNOB_BAD_ROW,
    KNOB_RECOVERY,
    KNOB_UNSET_FIELDS,
    KNOB_MODEL,
    KNOB_UNORDERED,
    KNOB_INIT_SPIKE,
    KNOB_GARBAGE_ROWS,
    KNOB_ROWS_PROBE,
    KNOB_NO_EXITED_ROWS,
    KNOB_RESERVE,
    KNOB_EXTRA_MEMORY,
    KNOB_MEMORY_CALL,
    KNOB_VERSION_ERROR,
    KNOB_UNKNOWN_BYTES,
    KNOB_LISTED_PERCENT,
    KNOB_LINGER,
    KNOB_EXCLUSIVE,
    KNOB_PID_OFFSET,
    KNOB_HIDE_PIDS,
    KNOB_HIDE_MPS_CLIENTS,
    KNOB_THROTTLE,
    KNOB_EVENT_TYPES,
    KNOB_PCI_DOMAIN,
    KNOB_IDLE_WATTS,
    KNOB_LIMIT_WATTS,
    KNOB_ENERGY_ZERO, /* the true energy, in microjoules, at which the counter last read 0 */
    KNOB_COUNT
};

enum sim_memory_call {
    MEMORY_NORMAL,
    MEMORY_UNSUPPORTED,
    MEMORY_ZERO
};

enum sim_bad_row {
    ROW_NONE,
    ROW_PENDING,
    ROW_FAILED
};

enum sim_rows_probe {
    PROBE_RING,
    PROBE_100,
    PROBE_SUCCESS,
    PROBE_NOT_FOUND
};

/* Which lists a load is in. */
enum sim_kind {
    KIND_COMPUTE = 1,
    KIND_GRAPHICS = 2,
    KIND_MPS_CLIENT = 4,
    KIND_MPS_SERVER = 8
};

enum sim_video_engine {
    VIDEO_ENCODER,
    VIDEO_DECODER,
    VIDEO_JPEG,
    VIDEO_OPTICAL_FLOW,
    VIDEO_ENGINES
};

struct sim_era {
    int64_t since;
    int64_t knobs[KNOB_ERA_COUNT];
};

#define SIM_RESULT_CRASH INT32_MAX /* the caller dies in the call */

/* One entry point, on one device or on the node as a whole. */
struct sim_gate {
    _Atomic int64_t calls;
    _Atomic int64_t result;
    _Atomic int64_t delay;
    _Atomic int64_t hang_until;
};

struct sim_event {
    uint64_t type;
    uint64_t data;
    uint32_t slice_id, part_id;
};

struct sim_sample {
    int64_t tick;
    int64_t hundredths; /* of a percent */
};

/* Our time, and the wall clock's at the same moment. */
struct sim_clocks {
    int64_t own, wall;
};

/* Busy time by tick. Only ticks.c knows what is in a word. */
struct sim_ticks {
    _Atomic uint64_t words[SIM_TICKS];
};

struct sim_gpu {
    uint8_t uuid[16];
    uint32_t minor;
    _Atomic uint32_t era_count;
    _Atomic uint32_t event_count;
    _Atomic int64_t busy;
    _Atomic int64_t work_microjoules; /* above the idle draw */
    _Atomic int64_t knobs[KNOB_COUNT];
    struct sim_gate gates[CALL_COUNT];
    struct sim_event events[SIM_EVENTS];
    struct sim_era eras[SIM_ERAS];
    struct sim_ticks ticks;
};

/* One process on one device. The process alone writes it, except for `released` and
 * `ended_at`. */
struct sim_load {
    _Atomic uint32_t pid; /* set last; 0 until then */
    uint32_t gpu;
    uint32_t kind;
    uint32_t instance, slice_id; /* see instances.h; set before it has a context */
    _Atomic bool has_context;
    _Atomic bool released;
    _Atomic int64_t bytes;
    _Atomic int64_t peak_bytes;
    _Atomic int64_t busy;
    _Atomic int64_t sm_busy, tensor_busy; /* that time, by the share of those units at work */
    _Atomic int64_t sm_percent, tensor_percent;
    _Atomic int64_t video_busy; /* on one video engine, which has its own time */
    _Atomic uint32_t video_engine;
    _Atomic int64_t context_since, ended_at; /* 0 until then */
    _Atomic int64_t queued_until;
    _Atomic int64_t demand_ppm; /* these three hold until queued_until */
    _Atomic int64_t granted_ppm;
    _Atomic int64_t work_milliwatts;
};

struct sim_frozen_ring {
    uint32_t count;
    struct sim_sample samples[SIM_MAX_RING];
};

struct sim_state {
    uint64_t magic;
    char driver[NV_VERSION_SIZE];
    char name[NV_NAME_SIZE];
    bool wide_v3;
    uint32_t gpu_count;
    uint32_t ring_size;
    int64_t period;
    int64_t memory_bytes;
    int64_t created;
    int64_t epoch_offset;
    _Atomic uint32_t load_count;
    struct sim_gate gates[CALL_COUNT];
    struct sim_gpu gpus[SIM_MAX_GPUS];
    struct sim_load loads[SIM_MAX_LOADS];

    /* Seldom read, and so kept off the pages above. The file is sparse. */
    struct sim_frozen_ring frozen[SIM_MAX_GPUS];
    char labels[SIM_MAX_LOADS][SIM_LABEL_SIZE];
    struct sim_ticks load_ticks[SIM_MAX_LOADS];
    struct sim_ticks video_ticks[SIM_MAX_GPUS][VIDEO_ENGINES];
    struct sim_ticks load_video_ticks[SIM_MAX_LOADS];
};

/* A process's view of the node. */
struct sim {
    struct sim_state *state;
    int fd;
    unsigned visible_count;
    uint8_t visible[SIM_MAX_GPUS]; /* the node's index of each device that this process sees */
};

/* These two return NULL, or why they failed. The first shows every device. */
const char *state_open(struct sim *sim, const char *path);
const char *state_open_from_environment(struct sim *sim);

int64_t state_now(void);
struct sim_clocks state_clocks(void);
void state_sleep_until(int64_t time);

void state_format_uuid(const struct sim_gpu *gpu, char text[NV_UUID_SIZE]);
void state_pci_info(const struct sim *sim, const struct sim_gpu *gpu, struct nvml_pci_info *pci);

/*
 * Turns a list of indices, UUIDs or unique UUID prefixes, all among the visible devices, into the
 * node's indices. Returns their number, or -1 for an unknown or repeated entry.
 */
int state_parse_gpus(const struct sim *sim, const char *list, uint8_t indices[SIM_MAX_GPUS]);

static inline unsigned state_index(const struct sim *sim, const struct sim_gpu *gpu)
{
    return (unsigned)(gpu - sim->state->gpus);
}

#endif
