/* Where a job's owner finds its page, and the command with which they ask for time. They may be on
 * any machine of the cluster, whose configuration need not name the hub. */
#ifndef GPUTALLY_POLICY_ADDRESSES_H
#define GPUTALLY_POLICY_ADDRESSES_H

#include "policy/texts.h"
#include "util/config.h"

/* Sets the `page` and `snooze` of a notice that has its `job`. `scope` and `key` tell it from
 * others with the same id, and are empty and 0 where there can be none. */
void addresses_fill(const struct config *config, bool is_node, const char *scope, int64_t key,
                    struct notice *notice);

/* Whether the hub's `snooze` command works on other machines than its own. */
bool addresses_reach_far(const struct config *config);

#endif
