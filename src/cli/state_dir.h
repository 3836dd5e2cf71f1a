/* Where the daemon or the hub on a socket keeps its files, whether or not it runs. */
#ifndef GPUTALLY_CLI_STATE_DIR_H
#define GPUTALLY_CLI_STATE_DIR_H

#include <limits.h>

#include "util/config.h"

/* By the link that it has left beside the socket, or else by the configuration. False if nothing
 * ties the socket to a state directory. */
bool state_dir_of_node(const struct config *config, const char *socket, char folder[PATH_MAX]);
bool state_dir_of_hub(const struct config *config, const char *socket, char folder[PATH_MAX]);

#endif
