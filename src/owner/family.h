/* The processes of one job, and the sum of their CPU time. */
#ifndef GPUTALLY_OWNER_FAMILY_H
#define GPUTALLY_OWNER_FAMILY_H

#include "owner/roster.h"

struct member {
    struct kinship kin;
    usec_t cpu, reaped; /* as in struct proc */
    usec_t unexplained; /* the rise in `reaped`, less the time of the members that it has reaped */
    usec_t gone_at;     /* 0 while it is in /proc */
    int64_t runtime;    /* proc_runtime() at the last look */
    usec_t read_at;     /* when /proc was last read for it */
    int depth;          /* generations below its root */
    bool zombie, stopped;
    bool had_child;
    bool unread; /* it has run since /proc was read */
    bool reused; /* gone, and its PID may be another's */
    bool needed; /* by family_prune() alone */
};

/* A zeroed family is empty and valid. */
struct family {
    ARRAY(struct member) members; /* by PID */
    usec_t gone_cpu;              /* of members whose time no other member has inherited */
    usec_t first_start;
    bool any; /* it has had a member */
};

/* NULL unless that very process is a member. */
struct member *family_find(const struct family *family, struct proc_id id);

/* The depth that a process would have as a member, or -1 if it is no relation. */
int family_depth(const struct family *family, const struct kinship *kin);

/* NULL for a thread, or if memory is short. The pointer lasts until the family next changes. */
struct member *family_add(struct family *family, const struct proc *proc, int depth);

/* Adds every relation that the roster knows. */
void family_gather(struct family *family, const struct roster *roster);

/* Stops taking the dead among these PIDs for anyone's parent or leader. */
void family_disown(struct family *family, struct pid_range range);

/* Looks at every member. Without `timed`, it only learns which are alive, at less cost. */
void family_refresh(struct family *family, bool timed);

/* Notes which members have gone without reading any. For a family whose time nobody has asked. */
void family_sweep(struct family *family);

/* Drops members that went long enough ago. */
void family_prune(struct family *family, usec_t now);

/* Whether a root has gone since the last refresh, or every member has. */
bool family_ending(const struct family *family);

/* Whether a signal has stopped all the processes of the job's user. With `roots_run_on`, a root is
 * the scheduler's own, whichever user it runs as. */
bool family_stopped(struct family *family, bool roots_run_on);

usec_t family_cpu(const struct family *family);
/* The oldest live member that is no root; a PID of 0 if there is none. */
struct proc_id family_deputy(const struct family *family);
int family_alive(const struct family *family);
void family_free(struct family *family);

static inline bool family_member_alive(const struct member *member)
{
    return !member->gone_at && !member->zombie;
}

#endif
