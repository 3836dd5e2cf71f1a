/* Follows the processes of jobs, for their CPU time and to know when they have gone.
 *
 * A family is the processes of one job, and is named by a scheduler and an id. Where a scheduler
 * has is_job_root(), each of its jobs on this node is a family without being asked for. After the
 * first look, the cost depends on the processes born since the last look and on the families that
 * are read, never on how many others there are. */
#ifndef GPUTALLY_OWNER_CENSUS_H
#define GPUTALLY_OWNER_CENSUS_H

#include "owner/owner.h"
#include "util/error.h"

struct census;

struct census_reading {
    usec_t cpu;            /* so far, with that of members that have gone; never falls */
    int processes;         /* alive now; at least 1 while the job's cgroup has any */
    struct proc_id deputy; /* the oldest live member that is no root; a PID of 0 if none */
    usec_t first_start;    /* of the oldest member ever seen, on the boot clock */
    usec_t at;             /* when `cpu` was measured: before now if its cgroup has gone */
    /* As in struct memory_peak; 0 if they are unknown. */
    int64_t memory_peak, memory_bound;
    int64_t memory; /* what it needs now, or 0 */
};

struct census *census_create(void);
void census_destroy(struct census *census);

/* Takes in the processes born since the last call. */
void census_update(struct census *census);

/* Adds `root` and its descendants, now and later, to a family. They stay in any family they were
 * in, but for census_family_of() a nearer root wins over one further up the tree. Fails if that
 * process has gone. */
int census_follow(struct census *census, const char *scheduler, const char *id, struct proc_id root,
                  struct error *err);

/* Makes a family of the job that owner_find() found (OWNER_JOB), if there is none yet. */
void census_note(struct census *census, const struct owner *owner);

/* Whether the process is in a family given to census_follow(), and which. The names last until that
 * family is forgotten. It looks at the process now, and needs no census_update() first. */
bool census_family_of(struct census *census, const struct proc *proc, const char **scheduler,
                      const char **id);

/* False if there is no such family. */
bool census_read(struct census *census, const char *scheduler, const char *id,
                 struct census_reading *reading);

/* Whether the job's cgroup is frozen, or its user's processes are all stopped. With `roots_run_on`,
 * the family's roots are a scheduler's own. */
bool census_suspended(struct census *census, const char *scheduler, const char *id,
                      bool roots_run_on);

void census_forget(struct census *census, const char *scheduler, const char *id);

#endif
