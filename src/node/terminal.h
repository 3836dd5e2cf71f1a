/* Writing to where a process's user will see it. Both block, and leave a descriptor open, so they
 * are for a child that then exits. Each returns whether the text was taken. */
#ifndef GPUTALLY_NODE_TERMINAL_H
#define GPUTALLY_NODE_TERMINAL_H

#include <stdbool.h>
#include <sys/types.h>

bool terminal_write(pid_t pid, const char *text);
/* Adds a line to its stderr, if that is a file or a pipe. The caller becomes its user. */
bool terminal_append(pid_t pid, const char *text);

#endif
