/* The books of one node: values in, values out, with no clock and no I/O.
 *
 * Facts come first: what each device did, and who held it or was on it. Bookings are derived from
 * them. When a fact about the past changes, what it affects is taken back and booked again, so the
 * order in which facts arrive does not matter while they are within the settling window.
 *
 * All times are book time, which never steps. The wall clock is book time plus `skew`, and only
 * labels things. */
#ifndef GPUTALLY_CORE_LEDGER_H
#define GPUTALLY_CORE_LEDGER_H

#include <assert.h>

#include "core/condition.h"
#include "core/job.h"
#include "core/levels.h"
#include "core/ring.h"
#include "core/stretch.h"
#include "util/config.h"

/* The window is shortened so that it holds at most WINDOW_JOBS ended jobs. The shortest window
 * still covers a ring, and a hook's event that went to the spool of a running daemon. */
#define SETTLING_WINDOW          (5 * MINUTE)
#define SHORTEST_SETTLING_WINDOW (15 * SECOND)
#define WINDOW_JOBS              256

#define UUID_SIZE      96
#define NODE_NAME_SIZE CONFIG_TEXT_SIZE
/* Stands for a job's key where a process's owner could not be learnt. */
#define NOBODY 0

/* Raise this when the same facts would be booked differently: those that an older release booked
 * can then no longer be taken back, and are treated as settled. */
#define BOOKING_RULES 2

/* The most that a device keeps in `paid`. Then the two oldest become one, and the time between them
 * can no longer be billed. */
#define PAID_SPANS 8

/* A whole GPU, as a device's `share`. Any number of slices up to 8 divides it. */
#define WHOLE_SHARE 840

enum claim_kind {
    CLAIM_HOLD,       /* the device is allocated to the job */
    CLAIM_PRESENCE,   /* the job has a process on it */
    CLAIM_SUSPENSION, /* the job that holds it is suspended */
    CLAIM_PAID,       /* of NOBODY: see core/paid.h */
};

struct claim {
    int64_t kind, job;
    usec_t from, to; /* `to` is FOREVER while it lasts */
    int64_t id;      /* its row in the store; rises with each claim */
    bool stored;
};

/* Whether it makes the job, which may be NULL, a holder of the device. */
static inline bool claim_holds(const struct claim *claim, const struct job *job)
{
    return job && (claim->kind == CLAIM_HOLD || job_is(job, SCHEDULER_OUTSIDER));
}

struct weight {
    int64_t job, amount;
};

typedef ARRAY(struct weight) weight_list;

/* With kernels under this, the work may be on the video engines: that too comes with a few kernels,
 * for scaling and copying. */
#define LOOKS_IDLE_PERCENT 15
#define VIDEO_UNKNOWN      101 /* for a percentage */

enum fact_kind {
    FACT_TIME,      /* what the device did: `steps`, by spot readings if `amount` is 1 */
    FACT_ENERGY,    /* what it drew: `amount` millijoules */
    FACT_UNWATCHED, /* job `amount` held it before the window; `steps` say when it was watched */
};

enum split {
    SPLIT_UNASKED,
    SPLIT_WEIGHED,    /* `weights` come from the driver's per-process rows */
    SPLIT_IMPOSSIBLE, /* the driver cannot tell the device's tenants apart */
    SPLIT_PAID,       /* of FACT_UNWATCHED: others have been billed for all of it */
};

struct fact {
    int64_t id; /* rises with each fact */
    int64_t kind, split, amount;
    usec_t from, to, skew;
    int64_t portion; /* of a stretch */
    ARRAY(struct step) steps;
    weight_list weights;
    weight_list video; /* see ledger_add_video() */
    bool booked, stored;
    bool in_tail; /* it is stored, but not yet in the database */
};

/* Where the reading of a device stands. It is stored with every fact. */
struct cursor {
    usec_t until;         /* its time is booked up to here */
    usec_t covered_since; /* and has had no gap since here */
    int64_t energy;       /* the driver's counter, read at energy_at; 0 there for no reading */
    usec_t energy_at;
    struct ring ring;
};

struct device_time {
    usec_t elapsed, covered, gap;
    usec_t held; /* by at least one job */
    usec_t busy, job_busy, outsider_busy, unattributed_busy;
    usec_t video; /* as in struct usage, where it was asked about */
    usec_t metered;
    int64_t energy;
};

struct device {
    int64_t key;          /* in this ledger, from 1 */
    char uuid[UUID_SIZE]; /* empty for a device that has never answered */
    char name[96];
    char node[NODE_NAME_SIZE];         /* empty, except among the devices of a hub's job */
    char parent[UUID_SIZE];            /* the GPU of a MIG instance; else empty */
    int64_t index, minor;              /* an instance has those of its GPU */
    int64_t instance;                  /* its place there, or UNKNOWN */
    int64_t share;                     /* of its GPU, out of WHOLE_SHARE */
    int64_t partitioned;               /* it is a GPU in MIG mode */
    int64_t memory_total, power_limit; /* bytes and milliwatts, or UNKNOWN */
    int64_t idle_power;                /* milliwatts, as last seen while it was held; or 0 */
    int64_t present; /* 0 once the driver no longer lists it, or its instances stand for it */
    struct condition condition;
    usec_t settled; /* what is booked before this can no longer change */
    struct cursor cursor;
    struct device_time total; /* all that has ever been booked to it, even if since dropped */
    ARRAY(struct claim) claims;
    ARRAY(struct claim) paid; /* changes only when it is trimmed */
    ARRAY(struct fact) facts;
    bool dirty;          /* in something other than its cursor and its newest facts */
    bool cursor_dirty;   /* in its cursor */
    bool cursor_in_tail; /* as for a fact */
    bool trimmed;        /* it is dirty, and has claims or facts in the store that must go */
};

/* Amounts for the rows of `minutes` wall-clock minutes, among which they divide evenly. */
struct posting {
    usec_t minute;
    int64_t minutes;
    int64_t device;
    int64_t job; /* NOBODY for the device's own row */
    int64_t portion;
    struct device_time time;
    struct usage usage;
    struct levels levels;
};

/* Something that happened once. */
struct incident {
    usec_t wall;
    int64_t device, job, kind, number;
};

struct ledger {
    struct thresholds thresholds;
    char node[NODE_NAME_SIZE]; /* whose books they are; empty if that is unknown */
    usec_t skew;
    int64_t last_job, last_fact, last_claim;
    int64_t jobs_since_settling;
    ARRAY(struct stretch) stretches; /* the recent ones, and one more */
    ARRAY(struct device *) devices;
    ARRAY(struct job *) jobs; /* those that run, or ended within the window */
    /* Those jobs, less the ones that were final and stored, and neither followed nor awaited, at
     * the last settling and are unchanged since. Short jobs can be thousands, and most looks have
     * no use for them. */
    ARRAY(struct job *) live;
    ARRAY(struct posting) postings;   /* booked, and not yet stored */
    ARRAY(struct incident) incidents; /* not yet stored */
    /* Something has changed that booking the newest facts again would not bring back. */
    bool urgent;
    /* Memory ran out part-way through a change. Nothing may be stored; load the ledger afresh. */
    bool broken;
};

struct ledger *ledger_create(const struct thresholds *thresholds);
void ledger_destroy(struct ledger *ledger);

/* Its books open at `now`. */
struct device *ledger_add_device(struct ledger *ledger, usec_t now);
/* One that was not present is again. The time for which it was away is not on its books. */
void ledger_revive_device(struct ledger *ledger, struct device *device, usec_t now);
/* Says how large a part of its GPU it is. What has settled stays as it was billed. */
void ledger_set_share(struct ledger *ledger, struct device *device, int64_t share);

static inline struct device *ledger_device(const struct ledger *ledger, int64_t key)
{
    return key >= 1 && key <= (int64_t)ledger->devices.count ? ledger->devices.at[key - 1] : NULL;
}

/* Takes a job that was stored, in the order of keys. If memory is short, it destroys the job. */
bool ledger_adopt_job(struct ledger *ledger, struct job *job);
struct job *ledger_add_job(struct ledger *ledger, const struct job_label *label, usec_t start);

static inline struct job *ledger_job(const struct ledger *ledger, int64_t key)
{
    size_t low = 0, high = ledger->jobs.count;

    while (low < high) {
        size_t middle = low + (high - low) / 2;
        struct job *job = ledger->jobs.at[middle];

        if (job->key == key)
            return job;
        if (job->key < key)
            low = middle + 1;
        else
            high = middle;
    }
    return NULL;
}

/* Moves its start, and its holds', back to `start`. */
void ledger_backdate_job(struct ledger *ledger, struct job *job, usec_t start);
/* Ends it and all its claims. It may be ended again, earlier. */
void ledger_end_job(struct ledger *ledger, struct job *job, usec_t end);

/* Marks a change to its figures, to be stored with the next commit. */
static inline void ledger_change_job(struct ledger *ledger, struct job *job)
{
    job->dirty = true;
    if (job->live)
        return;
    assert(ledger->live.count < ledger->jobs.count);
    ledger->live.at[ledger->live.count++] = job;
    job->live = true;
}

/* Marks a change to its label or its like, to be stored at once. */
void ledger_touch_job(struct ledger *ledger, struct job *job);

/* The job holds the device from its start to its end. Doing so twice changes nothing. */
void ledger_hold(struct ledger *ledger, struct device *device, struct job *job);
/* It never held it. What has settled stays booked. */
void ledger_unhold(struct ledger *ledger, struct device *device, struct job *job);
void ledger_arrive(struct ledger *ledger, struct device *device, int64_t job, usec_t at);
void ledger_leave(struct ledger *ledger, struct device *device, int64_t job, usec_t at);

/* Its scheduler has suspended it, or has resumed it. */
void ledger_suspend(struct ledger *ledger, struct job *job, usec_t at);
void ledger_resume(struct ledger *ledger, struct job *job, usec_t at);

/* The claim of that kind which the job has not given up, or NULL. */
struct claim *device_open_claim(const struct device *device, enum claim_kind kind, int64_t job);

/* The device's work between two times within the window, and how much of that was measured. */
struct device_time device_work(const struct device *device, usec_t from, usec_t to);

/* Adds the time from the device's cursor to steps->until, and empties `steps`. */
void ledger_add_time(struct ledger *ledger, struct device *device, struct steps *steps);
void ledger_add_gap(struct ledger *ledger, struct device *device, usec_t until);
void ledger_add_energy(struct ledger *ledger, struct device *device, usec_t from, usec_t to,
                       int64_t millijoules);
/* Says how to split the device's time after `from`, wherever that has not been said. */
void ledger_weigh(struct ledger *ledger, struct device *device, usec_t from, enum split split,
                  const struct weight *weights, size_t count);
/* Says what percentage of the device's time after `from` its video engines worked. The first of
 * `shares` is NOBODY's, and is for the whole device, or VIDEO_UNKNOWN. The others are jobs', with
 * UNKNOWN for the key of work whose job is not known. */
void ledger_add_video(struct ledger *ledger, struct device *device, usec_t from,
                      const struct weight *shares, size_t count);
/* Until that is said: whether the video work goes on after `from` as it was just before. */
void ledger_presume_video(struct ledger *ledger, struct device *device, usec_t from, bool goes_on);
/* One with NOBODY for a job is the device's own. */
void ledger_add_incident(struct ledger *ledger, struct incident incident);
/* Records against both that `intruder` has been on the device since `at`. */
void ledger_add_intrusion(struct ledger *ledger, const struct device *device,
                          const struct job *holder, const struct job *intruder, usec_t at);

/* The job has that many bytes on the device, or UNKNOWN, from now on. This is for its timeline. */
void ledger_note_memory(struct ledger *ledger, const struct device *device, struct job *job,
                        usec_t now, int64_t bytes);

/* Books every fact that is not booked, and finds the jobs that are final. */
void ledger_book(struct ledger *ledger);
/* Forgets what has left the settling window, but no job that has yet to be stored. */
void ledger_settle(struct ledger *ledger, usec_t now);
/* Whether so many jobs have begun since ledger_settle() that it should be called again now. */
bool ledger_is_crowded(const struct ledger *ledger);
/* Settles everything that is booked, now. */
void ledger_close_window(struct ledger *ledger);

/* As people name it: "3", or "3:1" for an instance. */
struct device_label {
    char text[44];
};
struct device_label device_label(const struct device *device);
/* Whether it is one of that GPU's instances. */
bool device_is_part_of(const struct device *device, const struct device *whole);

void fact_release(struct fact *fact);
void device_time_add(struct device_time *sum, const struct device_time *part, int sign);

#endif
