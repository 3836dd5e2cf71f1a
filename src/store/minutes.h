/* Which rows by the minute a store has. It has all from `ledger.minutes_since_us`. Before that it
 * has only those of the hours in `kept_hours`, in each of which a local day begins. */
#ifndef GPUTALLY_STORE_MINUTES_H
#define GPUTALLY_STORE_MINUTES_H

#include "store/db.h"

/* Whether the minute of the time in that column is kept. */
#define MINUTE_IS_KEPT_SQL(column)                                                                 \
    "(" column " >= (SELECT coalesce(minutes_since_us, 0) FROM ledger) OR " column " - " column    \
    " % 3600000000 IN (SELECT start_us FROM kept_hours))"

/* `ledger.minutes_since_us`, or 0. */
usec_t minutes_since(struct store *store);

/* The first time from `at` on whose minute is kept. `since` is minutes_since(). */
usec_t minutes_next_kept(struct store *store, usec_t at, usec_t since);

/* Lists the hours of that span in which a day begins in this process's time zone, unless it
 * begins on the hour. Both times are on the hour. */
void minutes_keep_day_starts(struct store *store, usec_t from, usec_t to);

#endif
