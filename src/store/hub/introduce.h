/* What a hub wants of a ledger that has been introduced to it. docs/ledger.md has the rules. */
#ifndef GPUTALLY_STORE_HUB_INTRODUCE_H
#define GPUTALLY_STORE_HUB_INTRODUCE_H

#include "store/hub/ledgers.h"

/* Returns the key under which it goes on, having stored the bookmark to ask with. `offset` is that
 * of the node's clock from ours. */
int64_t introduce(struct store *store, struct delivery *delivery, usec_t offset);

#endif
