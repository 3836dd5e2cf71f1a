/* Writing to where a process's user will see it. These block, and leave a descriptor open, so
 * they are for a child that then exits. */
#ifndef GPUTALLY_NODE_TERMINAL_H
#define GPUTALLY_NODE_TERMINAL_H

#include <stdbool.h>
#include <sys/types.h>

/* Returns whether the text was taken. An empty one shows whether the terminal is still open. */
bool terminal_write(pid_t pid, const char *text);
/* Adds a line to its stderr, if that is a file or a pipe that can be read; and says whether such a
 * line can be read there now. With either, the caller becomes its user. */
bool terminal_append(pid_t pid, const char *text);
bool terminal_read_back(pid_t pid, const char *text);

#endif
