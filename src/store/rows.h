/* Adding to the rows of minutes and hours, within a commit. What a recent stretch books is also
 * kept by itself, in recent_device_minutes and recent_job_minutes. */
#ifndef GPUTALLY_STORE_ROWS_H
#define GPUTALLY_STORE_ROWS_H

#include "store/tables.h"

void rows_add_postings(struct store *store, const struct ledger *ledger, usec_t wall,
                       int64_t change);
/* Books that time as a gap of the devices that the stretch began with, or takes it back if `to` is
 * before `from`. */
void rows_add_downtime(struct store *store, const struct stretch *stretch, usec_t from, usec_t to,
                       int64_t change);
/* Moves the rows of a stretch by its `unmoved`. */
void rows_move(struct store *store, const struct stretch *stretch, int64_t change);

#endif
