#ifndef GPUTALLY_API_INCIDENTS_H
#define GPUTALLY_API_INCIDENTS_H

#include "api/job_json.h"
#include "util/json.h"

/* An event's fields, but for those about another job. `device` may be NULL. */
struct object incidents_object(const struct source *source, const struct incident *incident,
                               const struct device *device);

#endif
