/* Real processes that do as they are told. Each has a socket to the test, and ends when it closes.
 * The test is their subreaper, and so plays the part of init. */
#ifndef GPUTALLY_TESTS_PUPPET_H
#define GPUTALLY_TESTS_PUPPET_H

#include "unit.h"

#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "owner/census.h"
#include "util/array.h"
#include "util/file.h"
#include "util/text.h"

#define SOME_UID   61234
#define PUPPET_FD  100 /* where a puppet finds its socket after an exec */
#define PUPPET_ARG "puppet"

#define wait_until(condition)                                                                      \
    for (usec_t give_up = clock_monotonic() + 30 * SECOND; !(condition); poll(NULL, 0, 1))         \
        if (clock_monotonic() > give_up)                                                           \
    fail_msg("never true: %s", #condition)

enum verb {
    FORK,
    BURN,
    TOUCH, /* that many bytes, and free them */
    CACHE, /* that many bytes of a file */
    REAP,
    QUIT,
    SESSION,
    GROUP,
    NO_WAIT,
    ADOPT,
    THREAD,
    BEHEAD,
    NAME,
    UID,
    EXEC
};

struct order {
    enum verb verb;
    int64_t number;
    char text[256], title[64];
};

struct puppet {
    pid_t pid;
    int fd;
};

static ARRAY(int) puppet_fds;
static char puppet_folder[64];

static inline void puppet_answer(int64_t answer)
{
    if (write(PUPPET_FD, &answer, sizeof(answer)) < 0)
        _exit(1);
}

static inline void *puppet_idle(void *unused)
{
    puppet_answer(syscall(SYS_gettid));
    for (;;)
        pause();
    return unused;
}

static inline int puppet_receive(struct order *order)
{
    char control[CMSG_SPACE(sizeof(int))];
    struct iovec data = {order, sizeof(*order)};
    struct msghdr message = {.msg_iov = &data,
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = sizeof(control)};
    int fd = -1;

    if (recvmsg(PUPPET_FD, &message, 0) != sizeof(*order))
        _exit(0);
    if (CMSG_FIRSTHDR(&message))
        memcpy(&fd, CMSG_DATA(CMSG_FIRSTHDR(&message)), sizeof(fd));
    return fd;
}

/* Begins by answering with its PID. */
static inline int puppet_cache(const char *path, int64_t bytes)
{
    static char chunk[1 << 16];
    int fd = open(path, O_RDONLY);

    while (bytes > 0 && read(fd, chunk, sizeof(chunk)) > 0)
        bytes -= (int64_t)sizeof(chunk);
    close(fd);
    return bytes > 0 ? -1 : 0;
}

static inline void *puppet_serve(void *unused)
{
    struct order order;
    pthread_t thread;
    int64_t answer = getpid();

    for (bool quiet = false;;) {
        if (!quiet)
            puppet_answer(answer);
        int fd = puppet_receive(&order);
        quiet = false;
        switch (order.verb) {
        case FORK:
            if ((answer = fork()) == 0) {
                dup2(fd, PUPPET_FD);
                answer = getpid();
            }
            close(fd);
            break;
        case BURN:
            for (answer = clock() + order.number; clock() < answer;)
                for (volatile int i = 0; i < 100000; i++)
                    continue;
            break;
        case TOUCH:
            answer = munmap(mmap(NULL, (size_t)order.number, PROT_READ | PROT_WRITE,
                                 MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0),
                            (size_t)order.number);
            break;
        case CACHE:
            answer = puppet_cache(order.text, order.number);
            break;
        case REAP:
            answer = waitpid((pid_t)order.number, NULL, 0);
            break;
        case QUIT:
            _exit(0);
        case SESSION:
            answer = setsid();
            break;
        case GROUP:
            answer = setpgid(0, (pid_t)order.number);
            break;
        case NO_WAIT:
            answer = signal(SIGCHLD, SIG_IGN) == SIG_ERR ? -1 : 0;
            break;
        case ADOPT:
            answer = prctl(PR_SET_CHILD_SUBREAPER, 1);
            break;
        case THREAD:
            answer = -pthread_create(&thread, NULL, puppet_idle, NULL);
            quiet = answer == 0;
            break;
        case BEHEAD:
            pthread_create(&thread, NULL, puppet_serve, NULL);
            syscall(SYS_exit, 0);
            break;
        case NAME:
            answer = prctl(PR_SET_NAME, order.text);
            break;
        case UID:
            answer = setresuid((uid_t)order.number, *order.text ? 0 : (uid_t)order.number, -1);
            break;
        case EXEC:
            answer = execl(order.text, order.title, PUPPET_ARG, (char *)NULL);
            break;
        }
    }
    return unused;
}

/* To be called first in main(). */
static inline void puppet_main(int argc, char **argv)
{
    if (argc == 2 && text_equal(argv[1], PUPPET_ARG))
        puppet_serve(NULL);
    prctl(PR_SET_CHILD_SUBREAPER, 1);
}

static inline int64_t puppet_listen(int fd)
{
    int64_t answer = -1;

    assert_int_equal(read(fd, &answer, sizeof(answer)), sizeof(answer));
    assert_true(answer >= 0);
    return answer;
}

static inline void puppet_send(struct puppet puppet, struct order order, int fd)
{
    char control[CMSG_SPACE(sizeof(int))] = "";
    struct iovec data = {&order, sizeof(order)};
    struct msghdr message = {.msg_iov = &data, .msg_iovlen = 1};

    if (fd >= 0) {
        struct cmsghdr header = {
            .cmsg_len = CMSG_LEN(sizeof(fd)), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};

        memcpy(control, &header, sizeof(header));
        memcpy(control + CMSG_LEN(0), &fd, sizeof(fd));
        message.msg_control = control;
        message.msg_controllen = sizeof(control);
    }
    assert_int_equal(sendmsg(puppet.fd, &message, MSG_NOSIGNAL), sizeof(order));
}

static inline int64_t puppet_order(struct puppet puppet, struct order order)
{
    puppet_send(puppet, order, -1);
    return puppet_listen(puppet.fd);
}

static inline int64_t puppet_do(struct puppet puppet, enum verb verb, int64_t number)
{
    return puppet_order(puppet, (struct order){.verb = verb, .number = number});
}

/* A child of `parent`, or of the test if that is NULL. */
static inline struct puppet puppet_start(const struct puppet *parent)
{
    int pair[2];

    assert_int_equal(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, pair), 0);
    assert_int_equal(array_reserve(&puppet_fds, 1), 0);
    puppet_fds.at[puppet_fds.count++] = pair[0];
    if (parent) {
        puppet_send(*parent, (struct order){.verb = FORK}, pair[1]);
        puppet_listen(parent->fd);
    } else if (fork() == 0) {
        ARRAY_FOREACH(fd, &puppet_fds)
            close(*fd);
        dup2(pair[1], PUPPET_FD);
        close(pair[1]);
        puppet_serve(NULL);
    }
    close(pair[1]);
    return (struct puppet){(pid_t)puppet_listen(pair[0]), pair[0]};
}

static inline struct proc puppet_proc(struct puppet puppet)
{
    struct proc proc;

    assert_int_equal(proc_read(puppet.pid, &proc), 0);
    return proc;
}

/* Leaves it a zombie, unless its parent does not wait. */
static inline void puppet_quit(struct puppet puppet)
{
    struct proc_id id = puppet_proc(puppet).id;

    puppet_send(puppet, (struct order){.verb = QUIT}, -1);
    wait_until(!proc_alive(id));
}

/* Ends it, and has `parent` or the test reap it. */
static inline void puppet_end(struct puppet puppet, const struct puppet *parent)
{
    puppet_quit(puppet);
    assert_int_equal(parent ? puppet_do(*parent, REAP, puppet.pid) : waitpid(puppet.pid, NULL, 0),
                     puppet.pid);
}

/* A copy of this program under another name, made once. */
static inline const char *puppet_program(const char *name)
{
    static char path[256];

    if (!*puppet_folder) {
        TEXT_COPY(puppet_folder, "/tmp/gputally-test-XXXXXX");
        assert_non_null(mkdtemp(puppet_folder));
        assert_int_equal(chmod(puppet_folder, 0755), 0);
    }
    snprintf(path, sizeof(path), "%s/%s", puppet_folder, name);
    if (access(path, F_OK) < 0) {
        int from = open("/proc/self/exe", O_RDONLY), to = open(path, O_WRONLY | O_CREAT, 0700);

        assert_true(sendfile(to, from, NULL, INT_MAX) > 0);
        assert_int_equal(fchmod(to, 0755), 0);
        close(from);
        close(to);
    }
    return path;
}

static inline void puppet_exec(struct puppet puppet, const char *path, const char *title)
{
    struct order order = {.verb = EXEC};

    TEXT_COPY(order.text, path);
    TEXT_COPY(order.title, title);
    puppet_order(puppet, order);
}

static inline void puppet_name(struct puppet puppet, const char *name)
{
    struct order order = {.verb = NAME};

    TEXT_COPY(order.text, name);
    puppet_order(puppet, order);
}

static inline struct puppet puppet_stepd(const char *title)
{
    struct puppet stepd = puppet_start(NULL);

    puppet_exec(stepd, puppet_program("slurmstepd"), title);
    return stepd;
}

/* A child that, like a Slurm task, belongs to a user and runs another program. */
static inline struct puppet puppet_task(const struct puppet *parent)
{
    struct puppet task = puppet_start(parent);

    puppet_exec(task, puppet_program("task"), "task");
    puppet_do(task, UID, SOME_UID);
    return task;
}

static inline int puppet_remove(const char *path, const struct stat *st, int type, struct FTW *at)
{
    (void)st, (void)type, (void)at;
    return remove(path);
}

static inline int puppet_teardown(void **state)
{
    (void)state;
    ARRAY_FOREACH(fd, &puppet_fds)
        close(*fd);
    array_free(&puppet_fds);
    while (wait(NULL) > 0)
        continue;

    int result = *puppet_folder ? nftw(puppet_folder, puppet_remove, 4, FTW_DEPTH | FTW_PHYS) : 0;
    *puppet_folder = '\0';
    return result;
}

static inline void need(bool have, const char *what)
{
    if (have)
        return;
    if (getenv("CI"))
        fail_msg("this test needs %s", what);
    print_message("this test needs %s\n", what);
    skip();
}

static inline void need_root(void)
{
    need(geteuid() == 0, "root");
}

static inline struct owner owner_of(struct puppet puppet)
{
    struct owner owner;

    assert_int_equal(owner_find(puppet.pid, &owner), 0);
    assert_int_equal(owner.proc.id.pid, puppet.pid);
    return owner;
}

static inline struct census_reading reading_of(struct census *census, const char *scheduler,
                                               const char *id)
{
    struct census_reading reading;

    census_update(census);
    assert_true(census_read(census, scheduler, id, &reading));
    return reading;
}

#endif
