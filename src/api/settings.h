/* A digest of each section of a configuration. By these, doctor sees whether a daemon is using the
 * settings that its file has now. */
#ifndef GPUTALLY_API_SETTINGS_H
#define GPUTALLY_API_SETTINGS_H

#include <jansson.h>

#include "util/config.h"

#define SETTINGS_NAMED "named" /* stands for all sections such as [policy qos long] */

/* An object with a text for each section that this daemon reads. NULL if memory is short. */
json_t *settings_digests(const struct config *config, bool is_hub);

#endif
