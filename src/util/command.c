#include "util/command.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "util/array.h"
#include "util/file.h"
#include "util/text.h"
#include "util/units.h"

int command_status(int wait_status)
{
    return WIFSIGNALED(wait_status) ? 128 + WTERMSIG(wait_status) : WEXITSTATUS(wait_status);
}

static void detach(const int fds[3], pid_t parent)
{
    int moved[3];
    sigset_t none;

    setpgid(0, 0);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != parent)
        _exit(127);
    for (int number = 1; number < NSIG; number++)
        signal(number, SIG_DFL);
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);

    /* Move all three out of the way first: one of them may itself be 0, 1 or 2. */
    for (int i = 0; i < 3; i++)
        moved[i] = fcntl(fds[i] < 0 ? open("/dev/null", O_RDWR) : fds[i], F_DUPFD, 3);
    for (int i = 0; i < 3; i++)
        if (moved[i] < 0 || dup2(moved[i], i) < 0)
            _exit(127);
    file_close_from(3);
}

pid_t command_fork(const int fds[3])
{
    pid_t parent = getpid(), pid;
    sigset_t all, old;

    /* Until the child has dropped our handlers, a signal to it must not run one. */
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, &old);
    if ((pid = fork()) == 0) {
        detach(fds, parent);
        return 0;
    }
    sigprocmask(SIG_SETMASK, &old, NULL);
    if (pid > 0)
        setpgid(pid, pid);
    return pid;
}

pid_t command_fork_connected(int type, const int fds[3], int *line)
{
    int ends[2], given[3];

    *line = -1;
    if (socketpair(AF_UNIX, type | SOCK_CLOEXEC, 0, ends) < 0)
        return -1;
    for (int i = 0; i < 3; i++)
        given[i] = fds[i] == COMMAND_SOCKET ? ends[1] : fds[i];

    pid_t pid = command_fork(given);
    if (pid != 0)
        close(ends[1]);
    if (pid < 0)
        close(ends[0]);
    *line = pid > 0 ? ends[0] : -1;
    return pid;
}

pid_t command_start(const char *const argv[], const char *const env[], const int fds[3],
                    struct error *err)
{
    pid_t pid = command_fork(fds);

    if (pid != 0)
        return pid < 0 ? error_errno(err, "cannot start %s", argv[0]) : pid;
    for (; env && *env; env++)
        putenv((char *)*env);
    execvp(argv[0], (char *const *)argv);
    dprintf(STDERR_FILENO, "cannot run %s: %s\n", argv[0], strerror(errno));
    _exit(127);
}

bool command_exists(const char *name)
{
    const char *folders = getenv("PATH");
    int why = ENOENT;

    if (!*name || strchr(name, '/'))
        return access(name, X_OK) == 0;
    for (folders = folders ? folders : "/bin:/usr/bin";; folders++) {
        int length = (int)strcspn(folders, ":");
        char path[PATH_MAX];

        /* An empty entry is the present folder. */
        snprintf(path, sizeof(path), "%.*s%s%s", length, folders, length ? "/" : "", name);
        if (access(path, X_OK) == 0)
            return true;
        why = errno == EACCES ? EACCES : why;
        if (!*(folders += length))
            break;
    }
    errno = why;
    return false;
}

/* Polls, so it notices within about 10 ms that the child has ended or the deadline has moved. */
static int reap(pid_t pid, const _Atomic usec_t *deadline)
{
    for (useconds_t pause = 50;; pause = pause < 10000 ? pause * 2 : pause) {
        int status;
        pid_t found = waitpid(pid, &status, WNOHANG);

        if (found == pid)
            return status;
        if (found < 0)
            return -1;
        if (clock_boot() >= *deadline) {
            errno = ETIMEDOUT;
            return -1;
        }
        usleep(pause);
    }
}

static void abandon(pid_t pid)
{
    _Atomic usec_t deadline = clock_boot() + 20 * MSEC;
    int saved = errno;

    kill(-pid, SIGKILL);
    kill(pid, SIGKILL);
    reap(pid, &deadline);
    errno = saved;
}

static void keep_end(struct command_result *result, const char *chunk, int size)
{
    const int room = sizeof(result->errors) - 1;
    char both[2 * sizeof(result->errors)];
    int taken = size < room ? size : room;
    int length =
        snprintf(both, sizeof(both), "%s%.*s", result->errors, taken, chunk + size - taken);

    TEXT_COPY(result->errors, both + (length > room ? length - room : 0));
}

/* Reads stdout and stderr to their ends. */
static int collect(int out_fd, int errors_fd, usec_t deadline, size_t limit,
                   struct command_result *result)
{
    struct pollfd fds[2] = {{out_fd, POLLIN, 0}, {errors_fd, POLLIN, 0}};
    ARRAY(char) out = {0};
    int failure = array_reserve(&out, 1) < 0 ? ENOMEM : 0;

    while (!failure && (fds[0].fd >= 0 || fds[1].fd >= 0)) {
        int ready = poll(fds, 2, clock_ms_until(deadline));

        if (ready == 0 || clock_boot() > deadline)
            failure = ETIMEDOUT;
        else if (ready < 0 && errno != EINTR)
            failure = errno;
        for (int i = 0; ready > 0 && !failure && i < 2; i++) {
            char chunk[4096];
            ssize_t got = fds[i].revents ? read(fds[i].fd, chunk, sizeof(chunk)) : 0;

            if (got <= 0) {
                fds[i].fd = fds[i].revents ? -1 : fds[i].fd;
            } else if (i == 1) {
                keep_end(result, chunk, (int)got);
            } else if (out.count + (size_t)got > limit) {
                failure = EFBIG;
            } else if (array_reserve(&out, (size_t)got + 1) < 0) {
                failure = ENOMEM;
            } else {
                memcpy(out.at + out.count, chunk, (size_t)got);
                out.count += (size_t)got;
            }
        }
    }
    if (failure) {
        array_free(&out);
        errno = failure;
        return -1;
    }
    out.at[out.count] = '\0';
    result->out = out.at;
    return 0;
}

int command_run(const char *const argv[], const char *const env[], usec_t timeout, size_t limit,
                struct command_result *result, struct error *err)
{
    _Atomic usec_t deadline = clock_boot() + timeout;
    int out[2], errors[2], status = -1;

    memset(result, 0, sizeof(*result));
    if (pipe2(out, O_CLOEXEC) < 0)
        return error_errno(err, "cannot start %s", argv[0]);
    if (pipe2(errors, O_CLOEXEC) < 0) {
        close(out[0]);
        close(out[1]);
        return error_errno(err, "cannot start %s", argv[0]);
    }
    pid_t pid = command_start(argv, env, (int[]){-1, out[1], errors[1]}, err);
    close(out[1]);
    close(errors[1]);
    if (pid > 0 && collect(out[0], errors[0], deadline, limit, result) == 0)
        status = reap(pid, &deadline);
    int saved = errno;
    close(out[0]);
    close(errors[0]);
    errno = saved;
    if (pid < 0)
        return -1;
    if (status >= 0) {
        text_trim(result->errors);
        result->status = command_status(status);
        return 0;
    }
    free(result->out);
    result->out = NULL;
    errno = saved;
    abandon(pid);
    if (errno == ETIMEDOUT)
        return error_set(err, "%s did not answer within %s", argv[0],
                         duration_format(timeout).text);
    if (errno == EFBIG)
        return error_set(err, "%s printed more than the limit of %zu bytes", argv[0], limit);
    return error_errno(err, "cannot read from %s", argv[0]);
}

static int answer_of(int wait_status)
{
    errno = ECHILD;
    return WIFEXITED(wait_status) ? WEXITSTATUS(wait_status) : -1;
}

int command_guard(int (*work)(void *arg), void *arg, usec_t timeout)
{
    _Atomic usec_t deadline = clock_boot() + timeout;

    return command_guard_until(work, arg, &deadline);
}

int command_guard_until(int (*work)(void *arg), void *arg, const _Atomic usec_t *deadline)
{
    int alive[2];

    if (pipe2(alive, O_CLOEXEC) < 0)
        return -1;
    fflush(NULL);
    pid_t pid = fork();
    if (pid == 0) {
        int answer = work(arg);

        fflush(NULL);
        _exit(answer);
    }
    close(alive[1]);
    struct pollfd fd = {alive[0], POLLIN, 0};
    while (pid > 0 && poll(&fd, 1, clock_ms_until(*deadline)) <= 0 && clock_boot() < *deadline)
        continue;
    close(alive[0]);
    if (pid < 0)
        return -1;
    int status = reap(pid, deadline);
    if (status < 0) {
        abandon(pid);
        return -1;
    }
    return answer_of(status);
}

int command_outlast(int (*work)(void *arg), void *arg, const _Atomic usec_t *deadline, usec_t limit)
{
    pid_t pid = command_fork((int[]){-1, -1, -1});

    if (pid == 0) {
        prctl(PR_SET_PDEATHSIG, 0);
        signal(SIGPIPE, SIG_IGN);
        alarm((unsigned)(limit / SECOND));
        _exit(work(arg));
    }
    int status = pid < 0 ? -1 : reap(pid, deadline);
    return status < 0 ? -1 : answer_of(status);
}
