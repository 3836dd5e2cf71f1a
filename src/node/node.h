/* The daemon's state, and what its files do for each other. Private to this folder.
 *
 * There is one thread, and nothing in it waits: the driver, name services, schedulers' commands and
 * long queries are all left to child processes. Times are book time unless their name says not.
 * Jobs and devices are referred to by key, since the ledger may be loaded afresh. */
#ifndef GPUTALLY_NODE_NODE_H
#define GPUTALLY_NODE_NODE_H

#include "api/event.h"
#include "api/metrics.h"
#include "api/readers.h"
#include "gpu/sampler.h"
#include "gpu/vendor.h"
#include "http/gate.h"
#include "node/serve.h"
#include "owner/census.h"
#include "util/task.h"

#define DRAIN_PERIOD  (6 * SECOND)
#define MEMORY_PERIOD (4800 * MSEC) /* so that a level held for 5 s is seen */
/* At the start of a hold, memory and CPU time are read often, for the sake of short jobs. */
#define EAGER_TIME (10 * SECOND)

#define CALL(call) (1u << (call))

/* A process that is, or was a moment ago, on a device. */
struct tenant {
    struct proc_id id; /* with a start of 0 if it was never found in /proc */
    uid_t uid;
    int64_t job;     /* whose it is: a job, a stay, or NOBODY */
    int64_t former;  /* the job that it has last outlived, or NOBODY */
    int64_t bytes;   /* or UNKNOWN */
    int64_t percent; /* in the last rows */
    bool dead;       /* its process has gone, whether or not it is still listed */
    bool assigned;   /* `job` stands until that job ends */
    bool orphan;     /* it has outlived a job */
    bool mps_server;
    bool ignored;        /* the site has said that its program does not count */
    int64_t intruded_on; /* the latest holder that it has been noticed beside */
    bool party;          /* it counts as a presence; an MPS server at work for others does not */
    usec_t gone_at;      /* 0 while it is listed */
};

#define LISTS 3 /* from GPU_COMPUTE on */

/* What is known of a device beyond its books. */
struct gpu {
    int64_t key;
    int slot;            /* its index in the running driver, or GPU_NO_DEVICE */
    int64_t slice, part; /* of an instance, as in struct gpu_instance */
    bool divided;        /* its instances stand for it */

    unsigned pending;      /* calls for the next round */
    unsigned wanted, done; /* in this round; none is wanted between rounds */
    unsigned asked;        /* in the present batch */
    unsigned answered;     /* those of `done` that succeeded */
    unsigned unsupported;  /* and so not to be made for a while */
    unsigned refused;      /* as unsupported, the last time that they were made */
    usec_t asked_at[GPU_CALLS];
    usec_t unsupported_at; /* when a call was last refused as unsupported */
    usec_t answered_at;    /* when it last answered a drain */
    usec_t drained_at;     /* when a drain last joined a round */
    usec_t turn;           /* when this round began */
    bool awaited;          /* someone waits for a look at it, so it goes before its turn */
    bool overtaken;        /* this round has lasted into another drain */
    usec_t drain_at;       /* an extra drain; 0 for none */
    usec_t edge;           /* the end of a job that is waiting to be booked up to it */
    usec_t eager_until;

    int64_t memory_used;  /* or UNKNOWN */
    int64_t memory_floor; /* what is used with no tenant, or UNKNOWN */
    int64_t memory_high;  /* the most used since a monitor was last told, or UNKNOWN */
    int64_t residue;      /* memory that the lists did not explain when last read */
    int64_t listed_bytes; /* in the compute list then */
    usec_t hidden_at;     /* when it last showed signs of a tenant that no list names */
    bool memory_changed, lists_new, ring_quiet; /* in this round */
    int64_t rate;       /* percent, from the last time that it was asked; or UNKNOWN */
    int64_t milliwatts; /* or UNKNOWN */
    struct {
        int64_t value;
        usec_t at;
    } meter;           /* this round's energy or power reading */
    usec_t drain_from; /* where this round's drain began */

    ARRAY(struct gpu_process) lists[LISTS];
    ARRAY(struct tenant) tenants;
    usec_t listed_at; /* when the lists were last asked for, of those that were answered */
    usec_t looked_at; /* when the tenants were last known to be unchanged */

    bool profiled;          /* it has the counters of GPU_ACTIVITY */
    bool accounting;        /* it is in accounting mode */
    usec_t accounted_until; /* the latest end of a process in its records */
    usec_t recount_until;   /* what that was when this child began, which gives all again */
    usec_t vitals_at;
    int64_t vitals_energy; /* the counter, as GPU_HEALTH gave it last */
    bool vitals_meter;     /* that agrees with GPU_ENERGY, and saves the call */
    int64_t last_told;     /* the latest job that cannot have missed the news of its ailments */

    usec_t reported; /* HTCondor's monitor has been told of its work up to here */

    usec_t weighed_until, weighing_from;
    int64_t rows_after;    /* the stamp last asked for */
    bool rows_on_the_wall; /* their stamps follow the wall clock, and not the ring's */
    bool rows_silent;      /* the last call gave no good row though there was work */
};

/* One index of the running driver. */
struct slot {
    bool attached, fresh; /* to the present child; and not looked at since */
    struct gpu_identity identity;
    bool listed, partitioned; /* the present child has said whether it is in MIG mode; and it is */
    ARRAY(struct gpu_instance) instances;
    int failures; /* in a row */
    bool failed;
    char why[96];
    usec_t retry_at;
};

enum gpu_health {
    HEALTH_GOOD,
    HEALTH_STALE,
    HEALTH_FAILED,
};

/* Whether a device may be given new work, and if not why. */
struct standing {
    bool fit;
    const char *health;  /* good, unhealthy, failed, stale, detached or withdrawn */
    const char *warning; /* of something that does not make it unfit; or NULL */
    char problem[700];
};

struct call_cost {
    int64_t count;
    usec_t time, longest;
};

#define MOST_LOOKUPS 8 /* at once */

struct lookup {
    struct node *node; /* NULL if it is free */
    int64_t job;       /* NOBODY: the next one to adopt */
};

struct lookups {
    struct lookup at[MOST_LOOKUPS];
    int64_t adopted_to; /* the highest id that has been looked at; INT64_MAX once all have */
    usec_t retry_at, pause, adopt_at;
    struct error problem; /* why Slurm could not be asked the last time; else empty */
};

struct names {
    bool asking, schedulers_known;
    bool outdated; /* scheduler_users has changed since the question was put */
    int64_t job;   /* in the present question; NOBODY if it is about scheduler_users */
    usec_t retry_at;
    ARRAY(uid_t) schedulers;
};

/* A spool's folder as it was last seen. */
struct spool_sight {
    struct timespec changed;
    usec_t since;
    bool empty;
};

struct driver;
struct policy;
struct pulls;
struct queue;
struct routes;
struct starters;

struct node {
    struct node_options options;
    struct config config; /* with what hooks have told us filled in */
    struct event_base *base;
    struct tasks *tasks;
    struct store *store;
    struct ledger *ledger;
    struct store_clock clock;
    struct census *census;
    struct event *cpu_timer; /* for readings of CPU time between two drains */
    struct server *server;
    struct gate *gate;
    struct counters *counters;
    struct driver *driver;
    struct spool_sight spools[2];
    struct lookups lookups;
    struct names names;
    struct queue *queue;
    struct policy *policy; /* NULL in a stand-in */
    const char *assigner;  /* the scheduler that is known to assign these GPUs; or NULL */
    struct pulls *pulls;
    struct {
        struct request *request; /* NULL unless one waits for policy's journal */
        struct forgetting order;
        int jobs;
    } forget;
    struct readers *readers;
    struct routes *routes;
    struct starters *starters;

    struct gpu_driver info; /* from the last attempt to open the driver */
    struct slot slots[GPU_MAX_DEVICES];
    bool matched, match_due; /* the slots have been, and must again be, matched to devices */
    ARRAY(struct gpu) gpus;  /* in step with the ledger's devices */
    struct call_cost costs[GPU_CALLS];

    struct event *timer;
    usec_t next_drain, next_memory, next_eager, next_posting, next_pruning;
    usec_t lookout_at;          /* the memory beat that is left to the child; 0 for none */
    usec_t lookout_from;        /* none is before this */
    usec_t xids_at, counted_at; /* when GPU_XIDS last answered, and GPU_CHANGED */
    bool xids_pending, xids_wanted, count_pending;
    usec_t slow_at;     /* when a batch last attached devices, or was cut short */
    bool cut_short;     /* the last batch was */
    int ring_batches;   /* in a row, that followed such a one and began with a ring */
    bool count_changed; /* GPUs have come or gone, which only a new child will see */

    usec_t started, stepped_at;
    usec_t startup_cpu;
    usec_t last_stored; /* by the daemon before this one */
    bool rebooted;      /* since then */
    bool books_open;
    bool crowded; /* the ledger has outgrown its share of a tmpfs, and that has been logged */
    struct error store_problem; /* empty unless the last commit failed */
    usec_t last_hook;           /* wall clock; 0 if no scheduler's hook has called */
};

static inline usec_t node_time(const struct node *node, usec_t boot_time)
{
    return boot_time + node->clock.base;
}

static inline usec_t node_now(const struct node *node)
{
    return node_time(node, clock_boot());
}

static inline bool node_is_stand_in(const struct node *node)
{
    return node->options.lifeline >= 0;
}

static inline struct device *gpu_device(const struct node *node, const struct gpu *gpu)
{
    return ledger_device(node->ledger, gpu->key);
}

static inline bool gpu_is_reachable(const struct node *node, const struct gpu *gpu)
{
    return gpu->slot != GPU_NO_DEVICE && node->slots[gpu->slot].attached;
}

static inline unsigned gpu_calls_left(const struct gpu *gpu)
{
    return gpu->wanted & ~gpu->done & ~gpu->unsupported;
}

/* For how long the job has now left the device idle; UNKNOWN unless that is being measured. */
static inline usec_t node_idle_time(const struct node *node, const struct job_gpu *gpu)
{
    return gpu && node_now(node) - gpu->rhythm.until < 3 * DRAIN_PERIOD ? gpu->rhythm.idle
                                                                        : UNKNOWN;
}

/* ---- node.c: start, stop and commit ---- */

int node_commit(struct node *node, enum store_depth depth);
/* Queries read what is stored, so this first stores what is booked. */
void node_store_bookings(struct node *node);
/* Replays the spool, and closes what a reboot ended. Only the first call does anything. */
void node_open_books(struct node *node);
int node_replay_spool(struct node *node); /* -1 if events are left for another try */
/* Follows each round, and each tick at which the driver cannot be asked. */
void node_after_look(struct node *node);

/* ---- driver.c: the child that calls the driver, and its replacements ---- */

int driver_create(struct node *node);
void driver_destroy(struct node *node);
/* Whether driver_ask() may be called. */
bool driver_is_idle(const struct node *node);
/* The replies go to readings_take(), and then rounds_continue() is called; or else rounds_abort().
 * With `divisible`, a slow driver may answer only the first few. */
void driver_ask(struct node *node, const struct gpu_request *requests, size_t count,
                bool divisible);
/* Whether a call on that index, or GPU_NO_DEVICE, has yet to return. */
bool driver_is_stuck(const struct node *node, int index);
/* Begins again in a new process, after a pause that grows until driver_works() is called. */
void driver_restart(struct node *node);
void driver_works(struct node *node);
/* Ends every child, and starts none until then or until driver_attach(). */
void driver_detach(struct node *node, usec_t until);
/* Begins again in a new process at once, and tries every device. */
void driver_attach(struct node *node);
bool driver_is_detached(const struct node *node);
/* That of the child in use; NULL if there is none. */
struct lookout *driver_lookout(const struct node *node);
/* Why no device can be measured; NULL if some can. */
const char *driver_problem(const struct node *node);
/* The first is the one in use or on its way out, or 0; the rest are stuck. Returns their number. */
size_t driver_pids(const struct node *node, pid_t pids[GPU_MAX_DEVICES + 2]);

/* ---- devices.c: the driver's indices and the ledger's devices ---- */

/* Gives each of the ledger's devices its struct gpu. */
int devices_catch_up(struct node *node);
void devices_release(struct node *node);
void devices_match(struct node *node);
/* Takes off the node's list the devices that have gone for good, or that instances stand for. */
void devices_retire(struct node *node);
/* The present device after that one, or the first for NULL, by index and instance. */
struct gpu *devices_next(const struct node *node, const struct gpu *gpu);
/* The one that a request means, or NULL. */
struct gpu *devices_asked(const struct node *node, const struct gpu_request *request);
struct gpu *devices_by_uuid(const struct node *node, const char *uuid);
/* It moves every struct gpu. */
struct gpu *devices_add(struct node *node, int index);
void devices_name(struct node *node, struct gpu *gpu, const char *uuid, const char *name);
void devices_revive(struct node *node, struct gpu *gpu);
/* Sets a field of a device, to be stored at once if that changes it. */
void devices_set(struct node *node, struct device *device, int64_t *field, int64_t value);
void devices_note_failure(struct node *node, int index, bool lost, const char *why);
enum gpu_health devices_health(const struct node *node, const struct gpu *gpu, const char **why);

/* ---- naming.c: from people's and schedulers' words to devices ---- */

struct device_list {
    int64_t keys[GPU_MAX_DEVICES];
    size_t count;
};
/* Reads a list such as job_facts.gpus. A GPU that has instances means them all. While the driver is
 * away, an index is taken on trust. */
int devices_parse(struct node *node, const char *text, struct device_list *list, struct error *err);
/* The same, but a number is a position among the present devices. */
int devices_parse_positions(struct node *node, const char *text, struct device_list *list,
                            struct error *err);
bool device_is_called(const struct device *device, const char *word);
bool device_list_has(const struct device_list *list, int64_t key);
int device_list_add(struct device_list *list, int64_t key, struct error *err);

/* ---- instances.c: MIG ---- */

void instances_take(struct node *node, const struct gpu_reply *reply,
                    const struct gpu_instance *instances);
/* Matches the instances of a GPU that has just been matched. It moves every struct gpu. */
void instances_seat(struct node *node, int64_t whole_key);
/* An instance's GPU; any other device itself. */
struct gpu *instances_whole(const struct node *node, const struct gpu *gpu);
/* Whether any GPU is in MIG mode. */
bool instances_exist(const struct node *node);
/* Whether /dev/nvidia-caps/nvidia-capN gives access to it. */
bool instances_have_capability(const struct node *node, const struct gpu *gpu, int64_t number);
/* If the list may name an instance that is newer than the last listing, starts a look for it. */
bool instances_look_for(struct node *node, const char *list);

/* ---- vitals.c and admin.c: the devices' health, and taking them out of service ---- */

void vitals_take(struct node *node, struct gpu *gpu, const struct gpu_vitals *vitals, usec_t now);
void vitals_take_xid(struct node *node, struct gpu *gpu, const struct gpu_xid *xid, usec_t now);
/* Records which devices have stopped answering, and which answer again. */
void vitals_review(struct node *node);
/* Records something that has just happened to the device, and is no job's concern. */
void vitals_note(struct node *node, const struct device *device, enum incident_kind kind);
/* Its uncorrected errors so far no longer make it unfit. */
void vitals_accept(struct node *node, struct gpu *gpu);
/* The condition, its own or its GPU's, that says it is out of service; or NULL. */
const struct condition *vitals_withdrawal(const struct node *node, const struct gpu *gpu);
struct standing vitals_standing(const struct node *node, const struct gpu *gpu);

/* `verb` is what follows /api/v1/gpu/. */
void admin_route(struct node *node, struct request *request, const char *verb);
/* Keeps off the driver if the daemon before this one had been told to. */
void admin_resume(struct node *node);

/* ---- activity.c and accounts.c: what only some drivers tell ---- */

void activity_take(struct node *node, struct gpu *gpu, const struct gpu_activity *activity,
                   usec_t now);
/* Whether this round should ask for GPU_ACCOUNTS. */
bool accounts_are_due(const struct gpu *gpu);
void accounts_take(struct node *node, struct gpu *gpu, const struct gpu_account *accounts,
                   size_t count, usec_t now);

/* ---- watch.c: what to ask the driver, and when ---- */

void watch_tick(struct node *node);
/* Arms the timer for whatever is due next. */
void watch_schedule(struct node *node);
/* Look now at the devices of a job that has just begun or ended. */
void watch_edge(struct node *node, const struct job *job);
/* Look now at a running job's devices, and go on until they are booked up to `time`. */
void watch_reach(struct node *node, const struct job *job, usec_t time);
/* Whether readings that may belong to a job that has ended are still to come. */
bool watch_owes_look(const struct node *node, const struct job *job);
/* Matches the devices, and gives a full look to those that have just been attached. */
void watch_greet(struct node *node);
/* The time between the calls that matter least on a device in use. */
usec_t watch_slow_beat(const struct gpu *gpu);
bool gpu_is_active(const struct node *node, const struct gpu *gpu);
/* Whether some job that holds what it is seen on has yet to be seen. */
bool watch_expects_someone(const struct node *node);

/* ---- lookout.c: the memory beat that the child makes by itself ---- */

/* Says what the child is to look for next. Only with a batch can it be told when. */
void lookout_post(struct node *node, bool with_batch);
/* Takes its look for the beat, if that has been made and has found no change. */
void lookout_collect(struct node *node);
void lookout_on_nudge(evutil_socket_t fd, short what, void *arg); /* the node */

/* ---- rounds.c: in which order to ask it ---- */

/* Starts rounds, or goes on with them, if there is anything to ask. */
void rounds_continue(struct node *node);
void rounds_abort(struct node *node);
/* Whether the driver is being asked about that job's devices, or for NULL about any. */
bool rounds_under_way(const struct node *node, const struct job *job);

/* ---- readings.c: from the driver's answers to facts ---- */

void readings_take(struct node *node, const struct gpu_reply *reply, union gpu_answer *answer);
/* Decides from this round's answers so far what else the round must ask. */
void readings_follow_up(struct node *node, struct gpu *gpu);
void readings_finish(struct node *node, struct gpu *gpu);
/* Books as a gap the time that can no longer be measured. */
void readings_book_gaps(struct node *node);

/* ---- tenants.c: from process lists to claims ---- */

void tenants_update(struct node *node, struct gpu *gpu, usec_t now);
/* The device has ceased to be one that a process can be on. */
void tenants_evict(struct node *node, struct gpu *gpu);
/* A job has begun: processes that were taken for outsiders may be its own. */
void tenants_reconsider(struct node *node);
/* Whether a listed process has died since the last call. It costs no call to the driver. */
bool tenants_note_deaths(struct gpu *gpu);
const struct tenant *tenants_find(const struct gpu *gpu, int64_t pid);
bool tenants_have_mps_clients(const struct gpu *gpu);
bool tenants_under_mps(const struct gpu *gpu);

/* ---- identify.c: whose process it is ---- */

/* The job, running or ended, that the process is part of. A scheduler's may be adopted for it. */
struct job *identify_tenant(struct node *node, const struct gpu *gpu, struct tenant *tenant);
/* The number of the device's running holders; *one is one of them. */
int identify_holders(const struct node *node, const struct gpu *gpu, struct job **one);

/* ---- rows.c: splitting a shared device's time ---- */

/* Whether per-process rows are needed now. If so, gpu->rows_after is their argument. */
bool rows_prepare(struct node *node, struct gpu *gpu);
void rows_take(struct node *node, struct gpu *gpu, const struct gpu_reply *reply,
               const struct gpu_row *rows);

/* ---- jobs.c: jobs' lives ---- */

/* The latest run in memory, ended or not. An empty scope on either side matches any, except for
 * jobs from `begin`. */
struct job *jobs_find(const struct node *node, const struct job_label *label);
/* The end of the latest run, in memory or stored: FOREVER if it runs, and 0 if there is none. */
usec_t jobs_last_end(const struct node *node, const struct job_label *label, int64_t *key);
/* Gives a label that has only a uid its user's name, or for the time being the number. */
void jobs_name_user(struct job_label *label);
/* Fails if that user may not start another job of their own now; with NO_UID, if nobody may. */
int jobs_check_room(const struct node *node, uid_t uid, struct error *err);
/* Whether any of its processes but its root is alive. */
bool jobs_outlives_root(struct node *node, struct job *job);
struct job *jobs_add(struct node *node, const struct job_label *label, usec_t start);
/* Adds one that only this node knows: a `run` or a stay, whose id is `prefix` and its key. */
struct job *jobs_add_local(struct node *node, const char *scheduler, const char *prefix, uid_t uid,
                           usec_t start);
void jobs_end(struct node *node, struct job *job, usec_t end);
/* Makes its holds those that `facts` list. */
void jobs_set_gpus(struct node *node, struct job *job, const struct job_facts *facts);
/* Its process has turned up on a device. */
void jobs_seen_on(struct node *node, struct job *job, struct device *device);
/* That process and its descendants are the job's. */
void jobs_follow(struct node *node, struct job *job, struct proc_id root);
void jobs_unfollow(struct node *node, const struct job *job);
/* The job in whose tree the process is, if any. */
struct job *jobs_by_ancestry(const struct node *node, const struct proc *proc);
/* Reads CPU time, and ends the jobs that live only as long as their processes. With `young_only` it
 * ends none, and reads only those that have just begun or whose job_cpu_due() has come. */
void jobs_poll(struct node *node, bool young_only);
void jobs_on_timer(evutil_socket_t fd, short what, void *node);
/* ledger_settle(), having marked the jobs about which an answer is still to come. */
void jobs_settle(struct node *node, usec_t now);
/* Takes up the jobs of a ledger that has just been loaded. */
void jobs_resume(struct node *node);

/* ---- events.c: begin and end ---- */

/* Returns an HTTP status, and with 200 the job's key. `sender` is NULL for a spooled event. */
int events_apply(struct node *node, const struct job_event *event, const struct request *sender,
                 int64_t *key, struct error *err);

/* Whether the sender may speak for a scheduler. */
bool events_may_send(struct node *node, const struct request *sender);

/* ---- starters.c and condor.c: HTCondor's jobs, and answering its hooks and monitor ---- */

int starters_create(struct node *node);
void starters_destroy(struct node *node);
/* As events_apply(), for an event that happened at `time`. */
int starters_apply(struct node *node, const struct job_event *event, usec_t time, int64_t *key,
                   struct error *err);
/* The job, running or ended, of a process whose scheduler is HTCondor; or NULL. */
struct job *starters_job_of(struct node *node, const struct owner *owner);
/* Whether the sender has the account of a startd that root started. */
bool starters_vouch_for(struct node *node, const struct request *sender);

/* `verb` is what follows /api/v1/condor/. */
void condor_route(struct node *node, struct request *request, const char *verb);
/* Whether a monitor has called lately, or may be about to call a daemon that has just started. */
bool condor_has_monitor(const struct node *node);
/* Answers the hooks and monitors that were waiting for what is now known. */
void condor_answer_waiting(struct node *node);
/* Tells the monitors at once that a device's standing has changed. */
void condor_note_change(struct node *node);

/* ---- queue.c, grants.c, orders.c and visibility.c: leases; see leases.h ---- */

int leases_create(struct node *node);
void leases_destroy(struct node *node);
/* Goes on with the queue. */
void leases_run(struct node *node);
/* Each of these answers its request, now or later. */
void leases_order(struct node *node, struct request *request);
void leases_release(struct node *node, struct request *request);
void leases_extend(struct node *node, struct request *request);
void leases_list(struct node *node, struct request *request);
/* As /api/v1/leases, by what was known last. */
json_t *leases_json(struct node *node);
/* That scheduler is at work on this node. */
void leases_note_scheduler(struct node *node, const char *scheduler);

/* ---- present.c: the answers that a hub gives too ---- */

int present_create(struct node *node);
/* The devices' running totals, for counters_take() here or on the hub. */
json_t *present_totals(struct node *node);
void present_metrics(struct node *node, struct request *request);
void present_status(struct node *node, struct request *request);
void present_summary(struct node *node, struct request *request);
void present_queue(struct node *node, struct request *request);

/* ---- pull.c: a hub's pulls ---- */

int pulls_create(struct node *node);
void pulls_destroy(struct node *node);
void pulls_route(struct node *node, struct request *request);
/* A hub has stored all that was booked before this wall-clock time; 0 if none is known to have. */
usec_t pulls_held_until(const struct node *node);
/* Whether a hub is expected. If so, the loop ends once it has the books, or has not come in time.
 */
bool pulls_await_last(struct node *node);

/* ---- retention.c: dropping old rows, and forgetting a user ---- */

/* Drops old rows, if that is due. */
void retention_run(struct node *node);
/* Returns the number of jobs. Policy's journal can be busy, so the caller has a child do that part,
 * within FORGET_WAIT. */
#define FORGET_WAIT (25 * SECOND)
int forget_in_ledger(struct node *node, const struct forgetting *order, struct error *err);
void forget_route(struct node *node, struct request *request);

/* ---- intruders.c: processes on another's device ---- */

void intruders_notice(struct node *node, struct gpu *gpu);
/* Whether that process has a terminal, and it took the text. This blocks. */
bool intruders_write_to_terminal(struct proc_id to, const char *text);

/* ---- policy.c and policy_levers.c: idle leases and outsiders, and the cap; see policy.h ---- */

int policy_create(struct node *node);
void policy_destroy(struct node *node);
void policy_reload(struct node *node);
/* `verb` is what follows /api/v1/policy/. */
void policy_route(struct node *node, struct request *request, const char *verb);

/* ---- reload.c: SIGHUP ---- */

void reload_on_signal(evutil_socket_t fd, short what, void *arg); /* the node */

/* ---- lookup.c and names.c: asking Slurm and the name service ---- */

/* Each starts whatever question is due. */
void lookups_run(struct node *node);
void names_run(struct node *node);
bool names_awaited(const struct job *job);
/* Whether a first answer about the job is on its way. */
bool lookups_awaited(const struct node *node, const struct job *job);
bool lookups_can_ask_slurm(const struct node *node);
/* A running Slurm job has no process here. It is asked about again if its Epilog seems lost. */
void lookups_note_absence(const struct node *node, struct job *job);
bool names_is_scheduler(const struct node *node, uid_t uid);

/* ---- routes.c: which request goes where ---- */

int routes_create(struct node *node);
void routes_destroy(struct node *node);
/* `arg` is the node. */
void routes_handle(struct request *request, void *arg);
/* Answers the requests that were waiting for what is now known. */
void routes_release(struct node *node);

/* ---- status.c, evidence.c and health.c: the devices now, and the daemon itself ---- */

json_t *evidence_json(const struct node *node, const struct job *job, int64_t device);
json_t *status_json(const struct node *node);
/* The `gpus` of that answer: those in the list and their instances, or all for NULL. */
json_t *status_gpus_json(const struct node *node, const struct device_list *list);
json_t *health_json(const struct node *node);

#endif
