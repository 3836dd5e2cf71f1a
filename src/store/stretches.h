/* The ledger's stretches, in the table `starts`. */
#ifndef GPUTALLY_STORE_STRETCHES_H
#define GPUTALLY_STORE_STRETCHES_H

#include "store/tables.h"

void stretches_load(struct store *store, struct ledger *ledger);

/* The first and the last step of a commit of bookings, whose number is `change`. The first adds new
 * stretches, and moves what is stored of those that have been corrected. */
void stretches_begin_commit(struct store *store, const struct ledger *ledger, usec_t wall,
                            int64_t change);
void stretches_end_commit(struct store *store, const struct ledger *ledger, int64_t change);
void stretches_mark_saved(struct ledger *ledger);

/* The wall-clock hour from which a stretch's rows hold nothing of the stretches before it. */
usec_t stretch_clear_from(const struct stretch *stretch);

#endif
