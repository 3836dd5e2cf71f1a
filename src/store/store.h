/* The ledger on disk. docs/reference/ledger.md describes the format. */
#ifndef GPUTALLY_STORE_STORE_H
#define GPUTALLY_STORE_STORE_H

#include "core/whole.h"
#include "util/error.h"

#define STORE_FILE      "ledger.db"
#define STORE_TAIL      "-tail" /* after that name: the facts since its last commit */
#define STORE_HUB_FILE  "hub.db"
#define STORE_IN_MEMORY ":memory:"
#define LEDGER_ID_SIZE  40

/* A hub's key for a job or a device is its ledger's key times this, plus the node's own key. */
#define LEDGER_KEYS ((int64_t)1 << 32)

struct store;

/* What ties book time to the machine's clocks. It is saved with every commit. */
struct store_clock {
    char boot_id[BOOT_ID_SIZE]; /* empty in a new ledger */
    usec_t base;                /* book time less the boot clock, in that boot */
    usec_t book, wall;          /* at the commit */
};

/* Opens the ledger to keep it, making or migrating it if need be. A file that is damaged, foreign,
 * or from a newer release is refused before anything is written to it. */
struct store *store_open(const char *path, struct error *err);
struct store *store_open_to_read(const char *path, struct error *err);
/* Judges a file as store_open() does, through a connection that cannot write. */
int store_inspect(const char *path, struct error *err);
void store_close(struct store *store);

/* Random, and made with the ledger. */
const char *store_id(const struct store *store);
bool store_is_hub(const struct store *store);

/* The books as they stood at the last commit, with the newest facts booked again. */
struct ledger *store_load(struct store *store, const struct thresholds *thresholds,
                          struct store_clock *clock, struct error *err);

enum store_depth {
    STORE_FACTS,    /* new facts and cursors: cheap, and enough to survive a crash */
    STORE_BOOKINGS, /* also the rows that queries read */
};

/* Books the ledger and commits it, all or nothing. It goes deeper than asked if the ledger is
 * urgent. After a failure nothing is lost from `ledger`, and a later call stores it all. */
int store_save(struct store *store, struct ledger *ledger, const struct store_clock *clock,
               enum store_depth depth, struct error *err);

/* Of a node's store: gives back what a migration, the loading and other one-time queries took. */
void store_shed_memory(struct store *store);

/* Between these, its commits never wait for the disk, and another process makes the next two calls
 * on its file. No commit may be made during a checkpoint, which is due once the log is long. */
int store_stop_syncing(struct store *store, struct error *err);
int store_resume_syncing(struct store *store, struct error *err);
bool store_log_is_long(const struct store *store);
/* Both wait until every commit so far is on the disk. `scrub` leaves no old page in the log,
 * or else returns 1: a query is still reading them. */
int store_sync(const char *path, struct error *err);
int store_checkpoint(const char *path, bool scrub, struct error *err);

/* Drops some of what is older than the two wall-clock times. Returns 1 if more is left to drop. */
int store_prune(struct store *store, usec_t minutes_before, usec_t jobs_before, struct error *err);

/* Moves what its write-ahead log holds into its file, if no query is in the way. */
void store_empty_log(struct store *store);
/* The bytes that it uses of its file, free pages left out; or UNKNOWN. */
int64_t store_size(struct store *store);

/* ---- Reading: a node's ledger and a hub's alike ---- */

/* One user's rows. A job has its uid for a name until that is learnt. NULL is everyone. */
struct whose {
    const char *name, *number;
};

/* An order of jobs. Those whose value is unknown come last. */
struct job_order {
    const struct sort_field *field; /* NULL for the latest first */
    bool ascending;
    const struct config *config; /* for its prices */
};

/* Reads "FIELD", "FIELD:asc" or "FIELD:desc". */
int store_parse_order(const char *text, struct job_order *order, struct error *err);
/* The field of a job's JSON by which it sorts. */
const char *store_order_field(const struct job_order *order);

struct job_filter {
    int64_t key;    /* of any of its parts */
    const char *id; /* or alias */
    const char *scheduler, *scope, *user, *account, *name, *partition, *array;
    const char *node; /* on a hub */
    struct whose only;
    bool running, outsiders;
    unsigned verdicts;   /* a bit for each that is wanted; 0 for any */
    int64_t findings;    /* a bit for each kind, of which it must have one; 0 for any */
    usec_t idle;         /* all its GPUs have been idle this long, now or at its end */
    usec_t since, until; /* it overlaps these wall-clock times; 0 for no bound */
    int64_t before;      /* only those listed after the one with this `place` */
    int64_t limit;
    struct job_order order;
    const struct thresholds *thresholds; /* to judge a job of several parts by */
    /* May be NULL. It may add to a job what the store cannot know, and says whether it is wanted.
     */
    bool (*review)(struct whole *whole, const void *arg);
    const void *review_arg;
};

struct stored_incident {
    struct incident incident;
    char other_id[JOB_TEXT_SIZE], other_user[USER_NAME_SIZE]; /* of the job that it names, if any */
};

/* Where the rows of one part of a job on one device are. */
struct stored_share {
    int64_t part, device; /* keys in the store */
    int64_t gpu;          /* the device's key in the whole */
    usec_t start, end;    /* by its node's clock */
    usec_t clock;         /* as in struct part */
};

struct stored_job {
    struct whole whole; /* its incidents' devices are keyed as the job's are */
    int64_t place;
    ARRAY(struct stored_incident) incidents;
    ARRAY(struct stored_share) shares;
};

#define STORE_MAX_INCIDENTS 32 /* shown for one job */

/* Visits the jobs that match what is set in `filter`, in its order. Returns their number. */
int store_each_job(struct store *store, const struct job_filter *filter,
                   int (*visit)(const struct stored_job *stored, void *arg), void *arg,
                   struct error *err);

/* An array is one user's jobs with the same scheduler, scope and `array`. Gives the label of the
 * latest job with that `array`, and returns 1; or 0 if there is none. `scope` may be NULL. */
int store_find_array(struct store *store, const char *array, const char *scope, struct whose only,
                     struct job_label *label, struct error *err);
/* How many different ids the array of that job has; or -1. */
int64_t store_count_tasks(struct store *store, const struct job_label *label, struct error *err);
/* How many runs have that id or alias, in any scope, besides the one at `place`; or -1. */
int64_t store_count_other_runs(struct store *store, int64_t place, const char *id,
                               struct whose only, struct error *err);
/* Visits every run of every task of that job's array, in no order. For speed, a run has only its
 * label, times, verdict and findings, and each GPU's usage, memory and name. */
int store_each_task(struct store *store, const struct job_label *label,
                    const struct thresholds *thresholds,
                    int (*visit)(const struct stored_job *stored, void *arg), void *arg,
                    struct error *err);

struct window {
    usec_t since, until; /* wall clock; 0 and FOREVER for no bound */
};

/* Moves each edge back to a whole minute, or to a whole hour where the minutes are not kept. Only
 * an `until` in the present minute goes forward. Returns the shortest step that is kept for all of
 * the window, or -1. */
usec_t store_fit_window(struct store *store, struct window *window, struct error *err);

/* Visits the incidents that are a device's own, latest first. */
int store_each_incident(struct store *store, struct window window, int64_t limit,
                        int (*visit)(const struct incident *incident, const struct device *device,
                                     void *arg),
                        void *arg, struct error *err);

struct rollup;

/* Fills the rollup with its window, whose first and last edges store_fit_window() must have moved,
 * and finishes it. */
int store_rollup(struct store *store, struct rollup *rollup, struct error *err);
/* From the first job's start to the end of what is booked; empty if there is no job. */
int store_extent(struct store *store, struct window *extent, struct error *err);

/* On a hub: packs one day's ended jobs for reports, if any that is over by `booked` is not packed.
 * Returns 1 if it did. */
int store_pack_day(struct store *store, usec_t booked, struct error *err);

#endif
