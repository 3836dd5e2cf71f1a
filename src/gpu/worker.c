#include "gpu/worker.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "util/command.h"
#include "util/file.h"

const struct worker_parent *worker_parent;
static pid_t own_client;

bool worker_doze(int from, usec_t until)
{
    while (clock_boot() < until)
        if (poll(&(struct pollfd){from, POLLIN, 0}, 1, clock_ms_until(until)) > 0)
            return false;
    return true;
}

void worker_nudge(void)
{
    kill(own_client, SIGURG);
}

static void *map_page(int fd)
{
    return mmap(NULL, WORKER_PAGE_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
}

pid_t worker_spawn(worker_body *serve, pid_t client, int fds[2])
{
    int file = file_anonymous(), line = -1;
    pid_t pid = -1;

    /* The toolkit's stub prints a warning on stdout, which must reach nobody. */
    if (file >= 0 && ftruncate(file, WORKER_PAGE_SIZE) == 0 &&
        (pid = command_fork_connected(SOCK_STREAM, (int[]){COMMAND_SOCKET, -1, file}, &line)) ==
            0) {
        void *page = map_page(STDERR_FILENO);

        own_client = client;
        prctl(PR_SET_NAME, "gputally-driver");
        if (page != MAP_FAILED && dup2(STDOUT_FILENO, STDERR_FILENO) >= 0)
            serve(page, STDIN_FILENO, STDIN_FILENO);
        _exit(1);
    }
    if (pid < 0 && file >= 0)
        close(file);
    fds[0] = line;
    fds[1] = pid < 0 ? -1 : file;
    return pid;
}

int worker_start(struct worker *worker, worker_body *serve, size_t page_size, struct error *err)
{
    int fds[2];
    pid_t pid = worker_parent ? worker_parent->spawn(fds) : worker_spawn(serve, getpid(), fds);
    void *page = pid < 0 ? MAP_FAILED : map_page(fds[1]);

    if (page == MAP_FAILED)
        error_errno(err, "cannot start the process that calls the driver");
    if (pid < 0)
        return -1;
    close(fds[1]);
    if (page == MAP_FAILED) {
        close(fds[0]); /* which ends the child */
        return -1;
    }
    fcntl(fds[0], F_SETFL, O_NONBLOCK);
    *worker = (struct worker){pid, fds[0], fds[0], page, page_size, NULL};
    return 0;
}

int worker_send(const struct worker *worker, const void *data, size_t size, const void *end,
                size_t end_size)
{
    struct iovec parts[] = {{(void *)data, size}, {(void *)end, end_size}};
    struct msghdr header = {.msg_iov = parts, .msg_iovlen = 2};

    return sendmsg(worker->to, &header, MSG_NOSIGNAL) == (ssize_t)(size + end_size) ? 0 : -1;
}

ssize_t worker_receive(const struct worker *worker, void *buffer, size_t size)
{
    ssize_t got = read(worker->from, buffer, size);

    if (got > 0)
        return got;
    return got < 0 && (errno == EAGAIN || errno == EINTR) ? 0 : -1;
}

void worker_wait(const struct worker *worker, usec_t deadline)
{
    poll(&(struct pollfd){worker->from, POLLIN, 0}, 1, clock_ms_until(deadline));
}

void worker_hang_up(struct worker *worker)
{
    shutdown(worker->to, SHUT_WR);
}

/* Once it is reaped, its PID may be another's. */
void worker_kill(const struct worker *worker)
{
    if (worker_parent)
        worker_parent->kill(worker->pid);
    else if (worker->pid > 0)
        kill(worker->pid, SIGKILL);
}

void worker_reap(struct worker *worker, usec_t deadline)
{
    pid_t gone;

    while ((gone = waitpid(worker->pid, NULL, WNOHANG)) == 0 && clock_boot() < deadline)
        poll(NULL, 0, 2);
    if (gone != 0)
        worker->pid = 0;
}

void worker_release(struct worker *worker)
{
    close(worker->from);
    munmap(worker->page, worker->page_size);
}
