/* Beginning stretches, and moving what a wrong clock has dated. */
#ifndef GPUTALLY_CORE_DATING_H
#define GPUTALLY_CORE_DATING_H

#include "core/ledger.h"

/* The daemon starts: with a new ledger, in the boot of its last commit, or in a later one. Times
 * are book time, and `skew` is the wall clock's lead now. */
void dating_begin(struct ledger *ledger, usec_t now, usec_t skew);
void dating_restart(struct ledger *ledger, usec_t last_stored, usec_t now, usec_t skew);
void dating_reboot(struct ledger *ledger, usec_t last_stored, usec_t boot, usec_t now, usec_t skew);
/* The wall clock has stepped. Returns whether that has corrected what was booked before. */
bool dating_step(struct ledger *ledger, usec_t now, usec_t skew);

#endif
