/* The daemon's line to the one process that stays root. privops.h lists what may be asked of it.
 *
 * A daemon that was not started as root has no helper, and serves its own requests. */
#ifndef GPUTALLY_NODE_HELPER_H
#define GPUTALLY_NODE_HELPER_H

#include "node/privops.h"

/* Call it as root, and early: the helper keeps a copy of this process. `path` is that of --config,
 * or NULL. The helper ends when the daemon does. */
int helper_start(struct config *config, const char *path, struct error *err);
/* Gives the settings by which requests are served if there is no helper. */
void helper_set_config(struct config *config);
/* 0 if there is none. */
pid_t helper_pid(void);

/* Returns reply->result, or -1 with errno set. The helper answers at once, and leaves to a child
 * whatever can hang. The reply's descriptors are the caller's to close. */
int helper_ask(struct privop *request, struct privop_reply *reply);

/* The daemon calls helper_has_gone() when this is readable. -1 if there is no helper. */
int helper_fd(void);
bool helper_has_gone(void);

/* Like command_fork_connected() with the socket as its input, and stderr, for a child that may call
 * helper_ask(). There may be one such child at a time. */
pid_t helper_fork_client(int *input);

/* Has the helper read the configuration and the proxy's secret again; as a service's check(). */
int helper_reload(const struct config *config, struct error *err);
/* The secret's file may be root's alone, so this points the settings at a copy in memory. */
void helper_lend_secret(struct config *config);

#endif
