/* Jobs' events, from the socket and from the spools, and the requests that wait for the books. */
#ifndef GPUTALLY_NODE_EVENTS_H
#define GPUTALLY_NODE_EVENTS_H

#include "node/node.h"

int events_create(struct node *node);
void events_destroy(struct node *node);
/* -1 if events are left for another try. */
int events_replay_spools(struct node *node);
/* For /api/v1/begin and /api/v1/end. */
server_handler events_route;
/* For a request for which queries_are_quick() holds. */
void events_route_job(struct node *node, struct request *request);
/* Keeps a request until the first review of the books, and returns whether it has. */
bool events_defer(struct node *node, struct request *request);
/* After a review: answers the requests that were waiting for what is now known. */
void events_release(struct node *node);

#endif
