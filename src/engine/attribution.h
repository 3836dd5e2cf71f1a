/* Whose work it is: from the driver's lists, rows, counters and records to claims and weights. */
#ifndef GPUTALLY_ENGINE_ATTRIBUTION_H
#define GPUTALLY_ENGINE_ATTRIBUTION_H

#include "engine/jobs.h"

enum exemption {
    EXEMPT_NEVER,
    EXEMPT_WHILE_MODEST, /* for as long as it only draws, and has little memory */
    EXEMPT_ALWAYS,
};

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
    bool ignored; /* it does not count, being a display server or the like */
    enum exemption exemption;
    bool draws, computes; /* it is in that list */
    bool unattached;      /* a user's own, in no job and no container */
    bool outside; /* it is that, and counts for `job` because its user's job holds the device */
    usec_t outside_since;
    int64_t stay;        /* the last that it was in, or NOBODY */
    int64_t intruded_on; /* the latest holder that it has been noticed beside */
    bool party;          /* it counts as a presence; an MPS server at work for others does not */
    usec_t since;        /* the earliest that the present look can date its coming */
    usec_t gone_at;      /* 0 while it is listed */
};

typedef ARRAY(struct tenant) tenant_list;

/* For a device of a ledger that has just been loaded, and one that is about to go. */
void attribution_resume(struct engine *engine, struct gpu *gpu);
void attribution_release(struct gpu *gpu);

const tenant_list *tenants_of(const struct gpu *gpu);
void tenants_update(struct engine *engine, struct gpu *gpu);
/* The device has ceased to be one that a process can be on. */
void tenants_evict(struct engine *engine, struct gpu *gpu);
/* A job has begun: processes that were taken for outsiders may be its own. */
void tenants_reconsider(struct engine *engine);
/* What outlived an earlier job there may be adopted like any other process. */
void tenants_forget_orphans(struct gpu *gpu);
/* Whether a listed process has died since the last call. It costs no call to the driver. */
bool tenants_note_deaths(const struct engine *engine, struct gpu *gpu);
bool tenants_under_mps(const struct gpu *gpu);

/* Whether per-process rows are needed now, to split a shared device's time. */
bool rows_prepare(struct engine *engine, struct gpu *gpu);
int64_t rows_argument(const struct gpu *gpu);
/* Returns the calls that it wants made again. `early` rows have come before their round's lists. */
unsigned rows_take(struct engine *engine, struct gpu *gpu, const struct gpu_reply *reply,
                   const struct gpu_row *rows, bool early);

/* A drain may be booked before the driver has said more. Video work that was found is then taken to
 * go on, since a job's phases cannot be corrected. */
void video_presume(struct engine *engine, struct gpu *gpu);
/* Whether the video engines must be asked about now. It comes after the rows. */
bool video_prepare(struct engine *engine, struct gpu *gpu);
int64_t video_argument(const struct gpu *gpu);
void video_take(struct engine *engine, struct gpu *gpu, const struct gpu_reply *reply,
                const struct gpu_row *rows);

void activity_take(struct engine *engine, struct gpu *gpu, const struct gpu_activity *activity,
                   usec_t now);

void accounts_take(struct engine *engine, struct gpu *gpu, const struct gpu_account *accounts,
                   size_t count, usec_t now);
/* A new process on the driver will give all the records again. */
void accounts_restart(struct gpu *gpu);

#endif
