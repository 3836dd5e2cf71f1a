/* The facts and cursors that are newer than the database's last commit, in a file beside it.
 *
 * A drain must survive a crash of the daemon, and one write to this file costs a fraction of a
 * commit. The database is whole without it: what only the tail had is then a gap. */
#ifndef GPUTALLY_STORE_TAIL_H
#define GPUTALLY_STORE_TAIL_H

#include "store/db.h"

/* A commit is known by its book time and its last fact. */

/* Adds to `ledger` what was appended after that commit, up to the first record that is torn. */
void tail_load(struct store *store, struct ledger *ledger, usec_t book, int64_t last_fact);
/* The database has just been given all that it had. What comes next follows that commit. */
void tail_restart(struct store *store, usec_t book, int64_t last_fact);
/* Appends the facts and cursors that have changed. If it returns false, they must be committed. */
bool tail_append(struct store *store, struct ledger *ledger);

#endif
