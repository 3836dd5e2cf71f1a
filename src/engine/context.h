/* What the engine's parts share: the books, the time, and the effects that they have asked for.
 *
 * The engine reads no clock and does no I/O. Its caller sets the time, tells it of an event, and
 * then carries out the effects. Times are book time unless their name says not. Jobs and devices
 * are referred to by key, since the ledger may be loaded afresh. */
#ifndef GPUTALLY_ENGINE_CONTEXT_H
#define GPUTALLY_ENGINE_CONTEXT_H

#include <assert.h>

#include "gpu/sampler.h"
#include "owner/census.h"
#include "store/store.h"
#include "util/log.h"

#define DRAIN_PERIOD (6 * SECOND)
/* At the start of a hold, memory and CPU time are read often, for the sake of short jobs. */
#define EAGER_TIME (10 * SECOND)

/* Requests are answered with an HTTP status. This gives one, and the reason in `err`. */
#define REFUSE(status, ...) (error_set(err, __VA_ARGS__), (status))

/* The questions that the engine puts to its machine. None of them waits, or changes the machine.
 * Each has the name of the function that answers it in the daemon. */
struct host {
    int (*proc_read)(pid_t pid, struct proc *proc);
    bool (*proc_alive)(struct proc_id id);
    bool (*proc_exists)(pid_t pid);
    int (*proc_runs_program)(pid_t pid, const char *prefix);
    bool (*proc_driver_pids_are_ours)(void);
    int (*owner_find)(pid_t pid, struct owner *owner);
    bool (*user_find_local)(const char *key, struct user *user);

    struct census *census;
    __typeof__(census_update) *census_update;
    __typeof__(census_follow) *census_follow;
    __typeof__(census_note) *census_note;
    __typeof__(census_family_of) *census_family_of;
    __typeof__(census_read) *census_read;
    __typeof__(census_forget) *census_forget;
    __typeof__(census_suspended) *census_suspended;

    struct store *store;
    __typeof__(store_each_job) *store_each_job;

    struct node *node;
    bool (*plugins_can_ask)(struct node *node, const struct job *job);
};

/* Whoever has sent a request, as the kernel names them. */
struct caller {
    uid_t uid;
    pid_t pid;
    bool trusted;  /* to speak for a scheduler */
    void *request; /* is handed back with an answer that comes later */
};

struct log_line {
    enum log_level level;
    struct error line;
};

/* Words for a process's terminal, and then a signal unless that is 0. */
struct notice {
    struct proc_id to;
    int signal;
    char text[1040];
};

struct lease_answer {
    void *request;
    enum {
        LEASE_ANSWER_GRANT, /* must be on disk before it is passed on */
        LEASE_ANSWER_PLACE,
        LEASE_ANSWER_OVERVIEW,
        LEASE_ANSWER_REFUSAL,
    } kind;
    int64_t number;   /* the job's key; the place; when the look began; or the status */
    struct error why; /* it must wait, or is refused */
};

struct batch {
    size_t count;
    bool divisible; /* a slow driver may answer only the first few */
    struct gpu_request at[SAMPLER_MAX_BATCH];
};

/* The caller clears each of these as it carries it out. */
struct effects {
    ARRAY(struct log_line) log;
    ARRAY(struct notice) notices;
    ARRAY(struct lease_answer) answers;
    bool open_books;     /* call engine_open_books(), and then apply the spooled events */
    bool save_facts;     /* commit at STORE_FACTS */
    bool save_bookings;  /* commit at STORE_BOOKINGS, and drop what is old */
    bool reviewed;       /* the books are up to date, so see to what waits for them */
    bool driver_works;   /* a device has answered */
    bool restart_driver; /* in a new process */
    bool post_lookout;
    struct lookout lookout;
    struct batch batch; /* to ask the driver, unless it is empty */
};

/* What the parts want of each other. engine_advance() sees to it. */
struct due {
    bool tick;        /* some device has calls pending */
    bool batch;       /* the rounds can go on */
    bool review;      /* a look has ended, or none can be had */
    bool match;       /* the driver's indices must be matched to devices again */
    bool xids, count; /* the two calls that name no device */
    usec_t cpu;       /* a reading of CPU time between two drains */
};

#define CALL(call) (1u << (call))
#define LISTS      3 /* of processes, from GPU_COMPUTE on */

/* What is known of a device beyond its books. */
struct gpu {
    int64_t key;
    struct device *device;
    int slot;                   /* its index in the running driver, or GPU_NO_DEVICE */
    int64_t slice, part;        /* of an instance, as in struct gpu_instance */
    bool divided;               /* its instances stand for it */
    bool replaced;              /* another card has taken its place, or its GPU's */
    char place[GPU_PLACE_SIZE]; /* on the bus, when this daemon last attached it; or empty */
    usec_t vitals_at;
    int64_t last_told; /* the latest job that cannot have missed the news of its ailments */

    /* What is wanted of it. */
    unsigned pending; /* calls for the next round */
    bool awaited;     /* someone waits for a look at it, so it goes before its turn */
    usec_t edge;      /* the end of a job that is waiting to be booked up to it */
    usec_t eager_until;

    /* What the driver has said. Any figure may be UNKNOWN. */
    unsigned answered;    /* the calls that have succeeded in this round */
    unsigned unsupported; /* and so not to be made for a while */
    unsigned refused;     /* as unsupported, the last time that they were made */
    usec_t answered_at;   /* when it last answered a drain */
    usec_t drain_from;    /* where this round's drain began */
    bool overtaken;       /* this round has lasted into another drain */
    int64_t memory_used;
    int64_t memory_floor;     /* what is used with no tenant */
    int64_t memory_high;      /* the most used since a monitor was last told */
    int64_t milliwatts, rate; /* the latter in percent, at rate_at */
    usec_t rate_at;
    ARRAY(struct gpu_process) lists[LISTS];
    usec_t listed_at; /* when the lists were last asked for, of those that were answered */
    usec_t looked_at; /* when the tenants were last known to be unchanged */
    usec_t hidden_at; /* when it last showed signs of a tenant that no list names */

    /* The own state of attribution and of sampling, which is zeroed at first. */
    struct occupancy *occupancy;
    struct round *round;
};
/* Of the parts' own states. */
extern const size_t occupancy_size, round_size, devices_size, sampling_size, leases_size;

struct engine {
    const struct config *config;
    struct host host;
    bool stand_in; /* it measures for one user, and takes no notice of schedulers */

    struct ledger *ledger;
    struct store_clock clock;
    usec_t now, wall;
    usec_t started;     /* this daemon */
    usec_t last_stored; /* by the daemon before this one */
    bool rebooted;      /* since then */
    bool books_open;
    bool awaits_devices;        /* the books open only once the driver has named every device */
    struct error store_problem; /* empty unless the last commit failed; the caller sets it */
    const char *assigning_scheduler; /* its name, once one that assigns GPUs has been seen */

    ARRAY(struct gpu) gpus; /* in step with the ledger's devices */
    struct devices *devices;
    struct sampling *sampling;
    struct leases *leases;
    struct reviews *reviews;
    struct due due;
    struct effects effects;
};

static inline usec_t book_time(const struct engine *engine, usec_t boot_time)
{
    return boot_time + engine->clock.base;
}

void engine_log(struct engine *engine, enum log_level level, const char *format, ...)
    PRINTF_LIKE(3, 4);
#define engine_inform(engine, ...) engine_log(engine, LOG_LEVEL_INFO, __VA_ARGS__)
#define engine_warn(engine, ...)   engine_log(engine, LOG_LEVEL_WARNING, __VA_ARGS__)

#endif
