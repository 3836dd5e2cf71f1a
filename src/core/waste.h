/* Whether a running job wastes a GPU, by the site's [policy], whatever its mode. */
#ifndef GPUTALLY_CORE_WASTE_H
#define GPUTALLY_CORE_WASTE_H

#include "core/job.h"
#include "util/config_sections.h"

/* A job's is the last of those that its GPUs have, if each has one. */
enum waste {
    WASTE_NONE,
    WASTE_IDLE,
    WASTE_LOW_USE,
    WASTE_STALLED,
};

/* Empty for WASTE_NONE. */
const char *waste_name(enum waste waste);

/* The time over which mean use is judged. */
usec_t waste_window(const struct policy_settings *settings);
/* The use below which a job is wasteful. */
double waste_share(const struct policy_settings *settings);
/* Whether all of the last `span` was measured, and use was below `share` both in it and just now.
 */
bool waste_is_below(const struct policy_settings *settings, const struct recent *recent,
                    usec_t span, double share);

/* What that job's sections are found by. `model` may be NULL. */
struct section_match waste_match(const struct job_label *label, const char *model);
/* The settings for that job on a GPU of that model. They may be put in `room`. */
const struct policy_settings *waste_settings(const struct config *config,
                                             const struct job_label *label, const char *model,
                                             struct policy_settings *room);

/* On one GPU, which it has left idle for `idle`. That is UNKNOWN if the GPU is not measured. */
enum waste waste_of(const struct policy_settings *settings, const struct recent *recent,
                    usec_t idle, bool stalled);

#endif
