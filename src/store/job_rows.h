/* Reading one job's rows. Both calls are for a visitor of store_each_job(), which reports their
 * errors. */
#ifndef GPUTALLY_STORE_JOB_ROWS_H
#define GPUTALLY_STORE_JOB_ROWS_H

#include "core/job_rows.h"
#include "store/store.h"

#define MOST_JOB_ROWS 500000

/* The hour from which every minute is kept. */
usec_t store_minutes_from(struct store *store);

/* The rows that overlap the window: hours before `minutes_from`, and minutes from then on. False if
 * there are more than MOST_JOB_ROWS. The caller frees `rows`. */
bool store_read_job_rows(struct store *store, const struct stored_job *stored, struct window window,
                         usec_t minutes_from, job_row_list *rows);

#endif
