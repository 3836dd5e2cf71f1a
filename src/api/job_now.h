/* What is true of a stored job only at present. The store has a GPU's last figures for as long as
 * it is failed or stale, and they must not be taken for idleness. */
#ifndef GPUTALLY_API_JOB_NOW_H
#define GPUTALLY_API_JOB_NOW_H

#include "api/job_json.h"
#include "api/live.h"

/* For a struct source: the set of the holds whose use is not known now, less those on stale nodes.
 * NULL if memory is short. */
json_t *job_now_unmeasured(const struct live *live);

/* Sets `unmeasured` in the GPUs of a job that runs. */
void job_now_mark(const struct source *source, struct whole *whole);

/* This follows that. WASTE_NONE for a job that has ended. */
enum waste job_now_waste(const struct source *source, const struct whole *whole);

#endif
