/* How the engine treats the jobs of one scheduler. Its folder defines this, as NAME_traits. */
#ifndef GPUTALLY_ENGINE_TRAITS_H
#define GPUTALLY_ENGINE_TRAITS_H

#include "core/facts.h"
#include "engine/context.h"

struct scheduler_traits {
    const char *name; /* as in job_label.scheduler */
    /* Where it chooses jobs' GPUs itself: what is said to whoever wants a lease. */
    const char *assigns_gpus;
    /* Where only its hook may take a job's lease: what is said to a job that asks. */
    const char *leases_by_hook;
    bool sends_events;     /* its hooks or its monitor begin and end jobs */
    bool names_processes;  /* the census knows a job's processes by its id */
    bool can_be_asked;     /* about a job, which may go on with no process on this node */
    bool counts_instances; /* it numbers each MIG instance as a GPU */
    bool ids_forgeable;    /* a user's process can claim the id of another's job */

    /* Where sites announce its jobs with `begin`: whether two ids are of one job. */
    bool (*same_id)(const char *a, const char *b);
    /* Where its processes and events do not name a job by its id. As in events.h. */
    struct job *(*job_of)(struct engine *engine, const struct owner *owner);
    int (*apply)(struct engine *engine, const struct job_event *event, usec_t time, int64_t *key,
                 struct error *err);
};

/* Never NULL: what is no scheduler's name has no trait. */
const struct scheduler_traits *traits_named(const char *scheduler);

static inline const struct scheduler_traits *traits_of(const struct job *job)
{
    return traits_named(job->label.scheduler);
}

/* That scheduler is at work on this node. */
void traits_note_presence(struct engine *engine, const char *scheduler);

#endif
