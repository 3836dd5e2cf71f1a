/* Answers less what a viewer may not see. No argument is changed, and any value in it may be of the
 * wrong type. Each gives a new reference, or NULL if memory is short. */
#ifndef GPUTALLY_API_PRIVACY_H
#define GPUTALLY_API_PRIVACY_H

#include <jansson.h>

#include "http/viewer.h"

/* One of the `gpus` of a status. */
json_t *privacy_gpu(json_t *gpu, const struct viewer *viewer);
/* As /api/v1/leases. */
json_t *privacy_leases(json_t *leases, const struct viewer *viewer);

#endif
