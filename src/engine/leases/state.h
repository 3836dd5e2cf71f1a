/* Private to this folder. */
#ifndef GPUTALLY_ENGINE_LEASES_STATE_H
#define GPUTALLY_ENGINE_LEASES_STATE_H

#include "engine/leases.h"

/* HTTP statuses that a caller tells apart. */
#define INSIDE_JOB 409
#define NOT_NOW    423

/* After a restart, for those who were waiting to come back. */
#define REGATHERING (3 * SECOND)

struct leases {
    ticket_list tickets;
    ARRAY(void *) questions; /* requests for the list of leases, after a fresh look */
    usec_t ran_at;           /* 0 if it is to run at once */
    usec_t looking_since;    /* 0 unless a fresh look is under way */
    usec_t next_look;        /* not before this, after one that failed */
};

/* The devices as lease_plan() sees them. */
struct view {
    struct lease_table table;
    struct gpu *gpus[LEASE_MAX_GPUS];
    gpu_set drawn_on; /* occupied by what may be a part of the desktop */
    gpu_set unseen;   /* occupied for all we know: it has not been listed lately */
};

/* Returns an HTTP status. With 200, either *granted is the lease that the caller has already, or it
 * is NULL and `ticket` is filled in. */
int orders_check(struct engine *engine, const struct caller *caller, const struct order *order,
                 struct ticket *ticket, struct job **granted, struct error *err);

/* A device that was last listed before `fresh_since` counts as occupied. */
void grants_view(struct engine *engine, usec_t fresh_since, struct view *view);
int grants_held_by(const struct engine *engine, int64_t uid);
struct job *grants_make(struct engine *engine, const struct ticket *ticket, const struct view *view,
                        gpu_set set);

#endif
