/* What to ask the driver and when, and turning its answers into facts. */
#ifndef GPUTALLY_ENGINE_SAMPLING_H
#define GPUTALLY_ENGINE_SAMPLING_H

#include "engine/attribution.h"

struct call_cost {
    int64_t count;
    usec_t time, longest;
};

void sampling_begin(struct engine *engine);

/* When sampling_tick() is next wanted, and whether that is now. */
usec_t sampling_next(const struct engine *engine);
bool sampling_is_due(const struct engine *engine);
/* Makes pending the calls whose time has come. */
void sampling_tick(struct engine *engine);
/* Starts rounds or goes on with them, if the driver is idle and there is anything to ask. */
void sampling_continue(struct engine *engine);

/* ---- Events ---- */

void sampling_take(struct engine *engine, const struct gpu_reply *reply, union gpu_answer *answer);
/* The driver can be asked again. A slow one may have answered only the start of the last batch. */
void sampling_note_idle(struct engine *engine, bool cut_short);
/* The process that calls the driver has gone. */
void sampling_abort(struct engine *engine);
/* The lookout has found no change at that time on the boot clock; or it has found one. */
void sampling_note_calm(struct engine *engine, usec_t boot_time);
void sampling_note_change(struct engine *engine);

/* ---- Questions ---- */

bool sampling_is_idle(const struct engine *engine);
/* Whether the driver is being asked about that job's devices, or for NULL about any. */
bool sampling_is_under_way(const struct engine *engine, const struct job *job);
/* Whether readings that may belong to a job that has ended are still to come. */
bool sampling_owes_look(const struct engine *engine, const struct job *job);
const struct call_cost *sampling_cost(const struct engine *engine, enum gpu_call call);

/* Books as a gap the time that can no longer be measured. */
void sampling_book_gaps(struct engine *engine);

#endif
