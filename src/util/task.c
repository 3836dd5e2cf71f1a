#include "util/task.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <sys/queue.h>
#include <sys/wait.h>
#include <unistd.h>

#include "util/array.h"
#include "util/command.h"
#include "util/json.h"

struct task {
    LIST_ENTRY(task) link;
    struct tasks *tasks;
    pid_t pid;
    int fd;
    usec_t deadline;
    struct event *readable;
    struct evbuffer *output;
    void (*done)(struct evbuffer *output, void *arg);
    void *arg;
};

struct tasks {
    struct event_base *base;
    struct event *child_ended;
    LIST_HEAD(, task) running;
    ARRAY(pid_t) unreaped;
};

void timer_set(struct event *timer, usec_t delay)
{
    delay = max64(delay, 0);
    event_add(timer, &(struct timeval){delay / SECOND, delay % SECOND});
}

static void reap_ended(evutil_socket_t unused, short what, void *arg)
{
    struct tasks *tasks = arg;

    (void)unused;
    (void)what;
    for (size_t i = tasks->unreaped.count; i-- > 0;)
        if (waitpid(tasks->unreaped.at[i], NULL, WNOHANG) != 0)
            array_remove(&tasks->unreaped, i, 1);
}

void tasks_reap(struct tasks *tasks, pid_t pid)
{
    pid_t *slot = waitpid(pid, NULL, WNOHANG) == 0 ? array_push(&tasks->unreaped) : NULL;

    if (slot)
        *slot = pid;
}

struct tasks *tasks_create(struct event_base *base)
{
    struct tasks *tasks = calloc(1, sizeof(*tasks));

    if (!tasks)
        return NULL;
    tasks->base = base;
    tasks->child_ended = evsignal_new(base, SIGCHLD, reap_ended, tasks);
    if (tasks->child_ended && event_add(tasks->child_ended, NULL) == 0)
        return tasks;
    tasks_destroy(tasks);
    return NULL;
}

static void release(struct task *task)
{
    if (task->pid > 0) {
        kill(-task->pid, SIGKILL);
        tasks_reap(task->tasks, task->pid);
    }
    if (task->readable)
        event_free(task->readable);
    if (task->output)
        evbuffer_free(task->output);
    close(task->fd);
    free(task);
}

void tasks_destroy(struct tasks *tasks)
{
    struct task *next;

    if (!tasks)
        return;
    for (struct task *task = LIST_FIRST(&tasks->running); task; task = next) {
        next = LIST_NEXT(task, link);
        release(task);
    }
    if (tasks->child_ended)
        event_free(tasks->child_ended);
    array_free(&tasks->unreaped);
    free(tasks);
}

static void on_readable(evutil_socket_t fd, short what, void *arg)
{
    struct task *task = arg;
    int got = 1;

    /* libevent reads 4 KiB at a time; take what the pipe holds, and then let others have a turn. */
    for (int n = 0; (what & EV_READ) && got > 0 && n < 64; n++)
        got = evbuffer_read(task->output, fd, -1);

    bool going = got > 0 || (got < 0 && (errno == EAGAIN || errno == EINTR));
    if (going && (what & EV_READ) && clock_boot() < task->deadline &&
        evbuffer_get_length(task->output) <= TASK_OUTPUT_LIMIT) {
        timer_set(task->readable, task->deadline - clock_boot());
        return;
    }
    LIST_REMOVE(task, link);
    task->done(got == 0 ? task->output : NULL, task->arg);
    release(task);
}

int task_start(struct tasks *tasks, void (*work)(void *arg),
               void (*done)(struct evbuffer *output, void *arg), void *arg, usec_t timeout)
{
    struct task *task = calloc(1, sizeof(*task));
    int ends[2];

    if (!task || pipe2(ends, O_CLOEXEC) < 0) {
        free(task);
        return -1;
    }
    *task = (struct task){.tasks = tasks,
                          .fd = ends[0],
                          .deadline = clock_boot() + timeout,
                          .done = done,
                          .arg = arg};
    task->output = evbuffer_new();
    task->readable = event_new(tasks->base, task->fd, EV_READ, on_readable, task);
    if (task->output && task->readable && fcntl(task->fd, F_SETFL, O_NONBLOCK) == 0 &&
        (task->pid = command_fork((int[]){-1, ends[1], STDERR_FILENO})) == 0) {
        work(arg);
        _exit(0);
    }
    close(ends[1]);
    if (task->pid <= 0) {
        release(task);
        return -1;
    }
    LIST_INSERT_HEAD(&tasks->running, task, link);
    timer_set(task->readable, timeout);
    return 0;
}

void tasks_wait_for_latest(struct tasks *tasks, usec_t patience)
{
    struct task *task = LIST_FIRST(&tasks->running);
    usec_t deadline = clock_boot() + patience;
    int ended;

    while ((ended = poll(&(struct pollfd){task->fd, 0, 0}, 1, clock_ms_until(deadline))) < 0 &&
           errno == EINTR)
        continue;
    if (ended > 0)
        on_readable(task->fd, EV_READ, task);
}

void task_print_line(json_t *json)
{
    char *text = json_dumps(json, JSON_COMPACT);

    if (!text || dprintf(STDOUT_FILENO, "%s\n", text) < 0)
        _exit(1);
    free(text);
    json_decref(json);
}

json_t *task_read_line(struct evbuffer *output)
{
    char *line = output ? evbuffer_readln(output, NULL, EVBUFFER_EOL_LF) : NULL;
    json_t *json = line ? json_parse(line, strlen(line), NULL) : NULL;

    free(line);
    return json;
}
