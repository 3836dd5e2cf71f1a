/* The sums that a hub keeps for reports. Merging keeps them exact, by adding what each staged row
 * differs by from the one that it replaces. */
#ifndef GPUTALLY_STORE_HUB_SUMS_H
#define GPUTALLY_STORE_HUB_SUMS_H

#include "store/minutes.h"

#define HOUR_IS_KEPT_SQL "(start_us >= (SELECT coalesce(hours_since_us, 0) FROM ledger))"

/* Puts jobs into the sums, or with a sign of -1 takes them out: the ends of those in the temporary
 * table `kin`, and all the stored usage of those in `relabelled`. It is only noted for now. */
void sums_note_jobs(struct store *store, int64_t sign);
/* Adds what has been noted, and what the staged minutes and hours bring. */
void sums_add(struct store *store);

/* Empties the packs of the days on which these jobs ended, as they are now stored. `column` of the
 * temporary `table` has their keys. */
void sums_unpack(struct store *store, const char *table, const char *column);

/* Adds the jobs that began from `ledger.unsummed_us` on, whose sums a migration has dropped. */
void sums_make_missing(struct store *store);

#endif
