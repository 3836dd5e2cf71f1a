/* The child that calls the driver, and its replacements. */
#ifndef GPUTALLY_NODE_DRIVER_H
#define GPUTALLY_NODE_DRIVER_H

#include "node/node.h"

int driver_create(struct node *node);
void driver_destroy(struct node *node);
/* Before each step of the engine, and after it for the effects that concern the driver. */
void driver_inform(struct node *node);
void driver_obey(struct node *node);
/* Begins again in a new process, after a pause that grows until a device answers. */
void driver_restart(struct node *node);
/* Ends every child, and starts none until then or until driver_attach(). */
void driver_detach(struct node *node, usec_t until);
/* Begins again in a new process at once, and tries every device. */
void driver_attach(struct node *node);
/* The first is the one in use or on its way out, or 0; the rest are stuck. Returns their number. */
size_t driver_pids(const struct node *node, pid_t pids[GPU_MAX_DEVICES + 2]);

#endif
