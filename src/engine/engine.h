/* The engine: devices, jobs, attribution, sampling and leases, with no clock and no I/O.
 *
 * For each event, set the time, pass the event to its part, call engine_advance(), and carry out
 * engine->effects. Do the same with no event at engine_next(). */
#ifndef GPUTALLY_ENGINE_ENGINE_H
#define GPUTALLY_ENGINE_ENGINE_H

#include "engine/events.h"
#include "engine/leases.h"

struct engine *engine_create(const struct config *config, const struct host *host, bool stand_in);
void engine_destroy(struct engine *engine);

/* Takes over a ledger, and the clock that was stored with it, in place of any that it has. */
int engine_load(struct engine *engine, struct ledger *ledger, const struct store_clock *stored,
                const char *boot_id, const usec_t clocks[HOST_CLOCKS]);
void engine_set_time(struct engine *engine, const usec_t clocks[HOST_CLOCKS]);
/* Once, after the first load. */
void engine_start(struct engine *engine);
/* Follows the effect open_books. What the spooled events then leave running from before this boot
 * is ended by the next engine_advance(). */
void engine_open_books(struct engine *engine);

/* Does all that is due. */
void engine_advance(struct engine *engine);
usec_t engine_next(const struct engine *engine);

#endif
