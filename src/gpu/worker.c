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

bool worker_doze(int from, usec_t until)
{
    while (clock_boot() < until)
        if (poll(&(struct pollfd){from, POLLIN, 0}, 1, clock_ms_until(until)) > 0)
            return false;
    return true;
}

void worker_nudge(void)
{
    kill(getppid(), SIGURG);
}

int worker_start(struct worker *worker, worker_body *serve, size_t page_size, struct error *err)
{
    void *page = mmap(NULL, page_size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    int line[2] = {-1, -1};

    if (page != MAP_FAILED && socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, line) == 0) {
        /* The toolkit's stub prints a warning on stdout, which must reach nobody. */
        pid_t pid = command_fork((int[]){line[1], -1, -1});

        if (pid == 0) {
            prctl(PR_SET_NAME, "gputally-driver");
            serve(page, STDIN_FILENO, STDIN_FILENO);
        }
        if (pid > 0) {
            close(line[1]);
            fcntl(line[0], F_SETFL, O_NONBLOCK);
            *worker = (struct worker){pid, line[0], line[0], page, page_size, NULL};
            return 0;
        }
    }
    error_errno(err, "cannot start the process that calls the driver");
    for (int i = 0; i < 2 && line[i] >= 0; i++)
        close(line[i]);
    if (page != MAP_FAILED)
        munmap(page, page_size);
    return -1;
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
    if (worker->pid > 0)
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
