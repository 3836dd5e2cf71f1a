/* Writing to a process's terminal. */
#ifndef GPUTALLY_NODE_TERMINAL_H
#define GPUTALLY_NODE_TERMINAL_H

#include "node/node.h"

#define TELLING_TIME (2 * SECOND)

/* Whether that process has a terminal, and it took the text. This blocks. */
bool terminal_write(struct proc_id to, const char *text);
void terminal_deliver(struct node *node, struct notice *notice);

#endif
