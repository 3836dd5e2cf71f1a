/* One job in the census: its processes, its cgroup, and when each is worth reading. */
#ifndef GPUTALLY_OWNER_TALLY_H
#define GPUTALLY_OWNER_TALLY_H

#include "owner/census.h"
#include "owner/cgroup.h"
#include "owner/family.h"
#include "owner/memory.h"

/* The counters of a job's cgroup. A zeroed meter has no cgroup. */
struct meter {
    char *folder;
    char *memory_folder,
        *freezer_folder; /* the same in v2; NULL where there is no such hierarchy */
    bool v2;
    bool counts_cpu;
    bool working; /* the last reading succeeded */
    ino_t identity;
    usec_t earlier; /* in cgroups that have gone */
    usec_t last;
    struct memory_peak memory;
};

struct tally {
    char scheduler[32];
    char id[OWNER_ID_SIZE];
    uint64_t followed; /* 0, or its place in the order of calls to census_follow() */
    struct family family;
    struct meter meter;
    struct census_reading reading;
    usec_t refreshed_at; /* 0: never read */
    usec_t used_at;      /* last read, or known to have a process */
    usec_t sought_at;    /* the last search for its cgroup */
    usec_t sought_start; /* of the member that was asked */
};

struct tally *tally_create(const char *scheduler, const char *id, struct error *err);
void tally_destroy(struct tally *tally);

/* Whether the process is in this job's cgroup; if it is, the meter is put on that. */
bool tally_try_cgroup(struct tally *tally, const struct proc *proc);

/* Brings `reading` up to date. */
void tally_read(struct tally *tally);

/* As census_suspended(). */
bool tally_suspended(struct tally *tally, bool roots_run_on);

/* To be called about once a minute. Returns false once the tally is of no more use. */
bool tally_tidy(struct tally *tally, usec_t now);

#endif
