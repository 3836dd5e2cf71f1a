/* Answering a hub, and waiting for its last pull. */
#ifndef GPUTALLY_NODE_PULL_H
#define GPUTALLY_NODE_PULL_H

#include "node/node.h"

int pulls_create(struct node *node);
void pulls_destroy(struct node *node);
server_handler pulls_route;
/* Why a hub that has lately asked gets no books, or else empty. */
const char *pulls_problem(const struct node *node);
/* Whether a hub has asked since the daemon started. */
bool pulls_have_come(const struct node *node);
/* A hub has stored all that was booked before this wall-clock time; 0 if none is known to have. */
usec_t pulls_held_until(const struct node *node);
/* Whether a hub is expected. If so, the loop ends once it has the books, or has not come in time.
 */
bool pulls_await_last(struct node *node);

#endif
