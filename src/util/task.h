/* Work that can block, done in a child process whose output comes back through the event loop. */
#ifndef GPUTALLY_UTIL_TASK_H
#define GPUTALLY_UTIL_TASK_H

#include <event2/buffer.h>
#include <event2/event.h>
#include <jansson.h>
#include <sys/types.h>

#include "util/clock.h"

#define TASK_OUTPUT_LIMIT (64 << 20)

struct tasks;

struct tasks *tasks_create(struct event_base *base);
/* Kills the tasks that still run, without calling back. */
void tasks_destroy(struct tasks *tasks);

/* Reaps that child once it has ended. Only children that are handed over here are ever reaped, so
 * the PID of one that is not cannot have passed to another process. */
void tasks_reap(struct tasks *tasks, pid_t pid);

/* Calls work(arg) in a child, and later done(), exactly once, with what it wrote to descriptor 1,
 * or with NULL if it ran out of time or wrote too much. */
int task_start(struct tasks *tasks, void (*work)(void *arg),
               void (*done)(struct evbuffer *output, void *arg), void *arg, usec_t timeout);

/* For a program that has yet to run its loop: blocks until the task that was started last has
 * ended, and calls done(). One that takes longer than `patience`, or fills its pipe, is left to the
 * loop. */
void tasks_wait_for_latest(struct tasks *tasks, usec_t patience);

/* For a task whose output is lines of JSON. Printing takes over `json`, and exits if it fails.
 * Reading gives NULL at the end, and accepts a NULL `output`. */
void task_print_line(json_t *json);
json_t *task_read_line(struct evbuffer *output);

void timer_set(struct event *timer, usec_t delay);

#endif
