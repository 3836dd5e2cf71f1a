/* The sampler's child, as the operating system makes it: a process that dies with us, a line to it,
 * and a page of memory that both see. worker.c is Linux's, and windows/worker.c is Windows's. */
#ifndef GPUTALLY_GPU_WORKER_H
#define GPUTALLY_GPU_WORKER_H

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

#include "util/clock.h"
#include "util/error.h"

struct worker {
    pid_t pid;
    int from, to; /* descriptors, which may be the same one */
    void *page;   /* zeroed at first */
    size_t page_size;
    void *process; /* where the system has a handle for it */
};

/* What the child runs. It never returns. */
typedef void worker_body(void *page, int from, int to);

/* For the child: sleeps until that time, and returns false if input comes first. */
bool worker_doze(int from, usec_t until);
/* For the child: wakes whoever sends it requests. */
void worker_nudge(void);

#define WORKER_PAGE_SIZE 4096 /* the most */

/* On Linux: starts a child that nudges `client`, and gives its line and the file of its page. */
pid_t worker_spawn(worker_body *serve, pid_t client, int fds[2]);

/* On Linux: if this is set, it is another process that starts and kills the children. */
extern const struct worker_parent {
    pid_t (*spawn)(int fds[2]);
    void (*kill)(pid_t pid);
} * worker_parent;

int worker_start(struct worker *worker, worker_body *serve, size_t page_size, struct error *err);

/* Sends both parts without blocking: the line must be empty, and they must fit in it. */
int worker_send(const struct worker *worker, const void *data, size_t size, const void *end,
                size_t end_size);

/* The number of bytes, 0 if none has come yet, or -1 if the child has gone. */
ssize_t worker_receive(const struct worker *worker, void *buffer, size_t size);

/* Blocks until there may be something to receive, or until the deadline. */
void worker_wait(const struct worker *worker, usec_t deadline);

/* The child will read the end of its input. */
void worker_hang_up(struct worker *worker);

void worker_kill(const struct worker *worker);

/* Blocks until the child has gone, or until the deadline. */
void worker_reap(struct worker *worker, usec_t deadline);

/* Lets go of the line and the page. */
void worker_release(struct worker *worker);

#endif
