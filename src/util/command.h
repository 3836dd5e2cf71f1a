/* Other processes. Commands take an argument vector, and never pass through a shell. */
#ifndef GPUTALLY_UTIL_COMMAND_H
#define GPUTALLY_UTIL_COMMAND_H

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

#include "util/clock.h"
#include "util/error.h"

/* Like fork(), but the child has a process group of its own and default signal handling, and is
 * killed if its parent dies. fds become its descriptors 0, 1 and 2 (-1 for /dev/null), and it
 * inherits no others. It must leave through _exit(). */
pid_t command_fork(const int fds[3]);

/* The same, with a new pair of sockets of that type between the two. The child's end is the one of
 * fds that is COMMAND_SOCKET, and the parent gets its own in `line`, or -1 on failure. */
#define COMMAND_SOCKET (-2)
pid_t command_fork_connected(int type, const int fds[3], int *line);

/* Starts argv[0], found on PATH, in such a child. `env` lists NAME=VALUE additions, and may be
 * NULL. A program that cannot be run says so on its descriptor 2 and exits with 127. */
pid_t command_start(const char *const argv[], const char *const env[], const int fds[3],
                    struct error *err);

/* Whether execvp() would find a file of that name that may be run. If not, errno says why. */
bool command_exists(const char *name);

struct command_result {
    char *out;        /* all of stdout, to be freed */
    char errors[256]; /* the end of stderr, where the reason for a failure is */
    int status;       /* the exit status, or 128 + the signal */
};

/* Runs a command to its end. This blocks, so the daemon's loop must not call it. Fails, having
 * killed the command, past `timeout` (errno ETIMEDOUT) or `limit` bytes of output. A non-zero exit
 * status is no failure. */
int command_run(const char *const argv[], const char *const env[], usec_t timeout, size_t limit,
                struct command_result *result, struct error *err);

/* Calls work(arg) in a child process, for work that can hang in the kernel or in a name service.
 * Returns what it returned (0 to 255), or -1 if it crashed or `timeout` passed (errno ETIMEDOUT).
 * A late child is killed, and not waited for. */
int command_guard(int (*work)(void *arg), void *arg, usec_t timeout);
/* The same, up to a time on the boot clock. If that is in shared memory, the work can put it off.
 */
int command_guard_until(int (*work)(void *arg), void *arg, const _Atomic usec_t *deadline);
/* The same, but the work can bring the time forward, and a late child goes on until it is `limit`
 * old. It has none of the caller's descriptors, and outlives the caller and its process group. */
int command_outlast(int (*work)(void *arg), void *arg, const _Atomic usec_t *deadline,
                    usec_t limit);

/* From waitpid()'s status to a shell's. */
int command_status(int wait_status);

#endif
