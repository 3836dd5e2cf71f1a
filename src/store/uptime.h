/* How old a row is, by two clocks. The wall clock can be wrong by hours or years, so a row counts
 * as old only if the machine has also been up for that long since it was written. Ledgers and
 * policy's journal have the table `uptime` for this. */
#ifndef GPUTALLY_STORE_UPTIME_H
#define GPUTALLY_STORE_UPTIME_H

#include "store/store.h"

/* Part of format 2 of each. */
#define UPTIME_TABLE_SQL                                                                           \
    "CREATE TABLE uptime (skew_us INTEGER NOT NULL, until_up_us INTEGER NOT NULL, "                \
    "boot_id TEXT NOT NULL, base_us INTEGER NOT NULL)"

/* Records what clock_boot_id(), clock_boot() and clock_wall() say now, within the caller's
 * transaction. Uptime is counted between the calls of one boot. */
void uptime_note(struct store *store, const char *boot_id, usec_t boot, usec_t wall);
/* The same for this machine's clocks, in a transaction of its own. */
int uptime_note_now(struct store *store, struct error *err);

/* The wall-clock time before which all rows were older than `age` at the last note; 0 if there is
 * none. A failure sticks to the store. */
usec_t uptime_cutoff(struct store *store, usec_t age);

#endif
