/* Which settings are in force for a job: [policy], under the sections that match it. */
#ifndef GPUTALLY_POLICY_RULES_H
#define GPUTALLY_POLICY_RULES_H

#include "sched/listing.h"
#include "util/config_sections.h"

struct merged_settings {
    uint64_t matching;
    struct policy_settings *settings;
};

/* The settings that have been asked for so far. A zeroed one is empty. */
struct rules {
    ARRAY(struct merged_settings) merged;
};

/* Call this for each of a job's GPUs, beginning with NULL in *settings. A job on several models
 * gets the settings that stop it latest. They last until rules_free(). Fails if memory is short. */
int rules_take_model(struct rules *rules, const struct config *config, struct section_match match,
                     const char *model, const struct policy_settings **settings);
void rules_free(struct rules *rules);

/* The number of a cap, as core/policy.h has them. Give the match of a job, or only a model. */
int rules_cap(const struct config *config, const struct section_match *match);

/* With no model, since schedulers have names of their own for those. */
static inline struct section_match rules_match_of(const struct listed_job *job)
{
    return (struct section_match){{[SECTION_PARTITION] = job->partition,
                                   [SECTION_ACCOUNT] = job->account,
                                   [SECTION_QOS] = job->qos}};
}

/* ---- For root's helper, which goes by the scheduler's word alone, and so knows no model ---- */

/* The least time from a warning to a stop that the job can have; FOREVER if it is never stopped. */
usec_t rules_least_notice(const struct config *config, const struct listed_job *job);
/* Whether any cap can apply to the job. */
bool rules_may_cap(const struct config *config, const struct listed_job *job);

#endif
