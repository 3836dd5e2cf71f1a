/* Reading jobs for a rollup: from their own rows, or on a hub from the packed days. */
#ifndef GPUTALLY_STORE_ROLLUP_JOBS_H
#define GPUTALLY_STORE_ROLLUP_JOBS_H

#include "core/rollup.h"
#include "store/tables.h"

/* `label` is NULL where it is that of the job before. The job's GPUs may be changed. */
typedef void job_visitor(const struct rollup_label *label, struct rollup_job *job, void *arg);

struct job_reading {
    struct store *store;
    bool by_gpu;       /* or else all of a job's usage may be given as that of device 0 */
    bool with_usage;   /* or else it may have only allocated and billed time */
    bool with_labels;  /* or else their texts may be empty */
    bool in_order;     /* of their labels */
    struct whose only; /* others may come too */
    usec_t begun_before;
    struct window keyless; /* without their usage, jobs that lie within this may have no key */
    job_visitor *visit;
    void *arg;
};

/* ---- jobs.c ---- */

/* Visits the jobs that ended in that span, from their rows. */
void jobs_read_ended(const struct job_reading *reading, usec_t since, usec_t until);
void jobs_read_running(const struct job_reading *reading);

/* ---- packs.c ---- */

/* As jobs_read_ended(), on a hub. `until` is a midnight of UTC, and jobs from before `since` may
 * come too. */
void packs_read(const struct job_reading *reading, usec_t since, usec_t until);

#endif
