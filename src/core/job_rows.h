/* A job's rows by the minute or the hour, as they are read back for its timeline and its series. */
#ifndef GPUTALLY_CORE_JOB_ROWS_H
#define GPUTALLY_CORE_JOB_ROWS_H

#include "core/whole.h"

/* One GPU in one minute or hour. Times are by the wall clock. */
struct job_row {
    usec_t start, step;
    usec_t from, to;   /* the part of the step for which the job ran */
    int64_t node, gpu; /* a place in whole.nodes, and a key in whole.devices */
    usec_t covered, work, suspended;
    struct draw draw; /* the whole device's */
    struct levels levels;
    double means[LEVEL_KINDS]; /* set by job_rows_finish(); negative if unknown */
};

typedef ARRAY(struct job_row) job_row_list;

/* Sorts them by time, node and GPU, joins those that two ledgers have of one step, and sets their
 * means. */
void job_rows_finish(job_row_list *rows, const struct whole *whole);

/* Negative if it is unknown. */
double job_row_watts(const struct job_row *row);

/* Replaces the job's timelines with ones that begin at `start`, in buckets of that width. */
void job_rows_draw(const job_row_list *rows, struct whole *whole, usec_t start, usec_t width);

#endif
