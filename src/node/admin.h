/* An admin's orders: taking devices out of service and putting them back, and letting go of the
 * driver so that a GPU can be reset or the driver replaced. Each is on disk before it is answered.
 */
#ifndef GPUTALLY_NODE_ADMIN_H
#define GPUTALLY_NODE_ADMIN_H

#include "node/node.h"

server_handler admin_withdraw, admin_restore, admin_detach, admin_attach;
/* Keeps off the driver if the daemon before this one had been told to. */
void admin_resume(struct node *node);

#endif
