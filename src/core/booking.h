/* Derives bookings from one fact. Private to the ledger. */
#ifndef GPUTALLY_CORE_BOOKING_H
#define GPUTALLY_CORE_BOOKING_H

#include "core/ledger.h"

/* Books the fact under the device's claims, or with a sign of -1 takes exactly that back. The
 * claims that overlap it must not change in between. */
void booking_apply(struct ledger *ledger, const struct device *device, const struct fact *fact,
                   int sign);

/* The posting for the same rows as `empty`, added if need be. NULL if memory is short. */
struct posting *booking_posting(struct ledger *ledger, const struct posting *empty);

#endif
