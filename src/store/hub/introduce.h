/* What a hub wants of a ledger that has been introduced to it. It stores each stretch once, and
 * never replaces it with another copy's. If all that it has read is in the ledger's history, it
 * goes on where it was. If it has read something that the ledger lacks, it keeps that, and adds
 * only what was booked since the restore, as a new row of `ledgers`. If the ledger replaces another
 * of that node, it ends the other's open jobs, and books the time between as a gap.
 * docs/reference/ledger.md has the limits. */
#ifndef GPUTALLY_STORE_HUB_INTRODUCE_H
#define GPUTALLY_STORE_HUB_INTRODUCE_H

#include "store/hub/ledgers.h"

/* Returns the key under which it goes on, having stored the bookmark to ask with. `offset` is that
 * of the node's clock from ours. */
int64_t introduce(struct store *store, struct delivery *delivery, usec_t offset);

#endif
