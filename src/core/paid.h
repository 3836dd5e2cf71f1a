/* The settled time of a device that somebody has been billed for. A job that is learnt of too late
 * to share that time must not be billed for it again. Private to the ledger. */
#ifndef GPUTALLY_CORE_PAID_H
#define GPUTALLY_CORE_PAID_H

#include "core/ledger.h"

/* Remembers the time that the fact billed. It must be called before the fact is forgotten. */
void paid_note(struct ledger *ledger, struct device *device, const struct fact *fact);

/* Whether the time just before `to` is paid for. *from is moved up to where that last changed. */
bool paid_before(const struct device *device, usec_t *from, usec_t to);

#endif
