#include "node/helper.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "gpu/worker.h"
#include "util/command.h"
#include "util/file.h"
#include "util/text.h"

#define PATIENCE (3 * SECOND)

static struct privops own;
static pid_t helper;
static int line = -1, spare_line = -1, secret = -1;
static bool late; /* an answer is overdue, and no more is asked until it comes */

/* A reply, with the descriptors that go with it. */
struct packet {
    struct iovec body;
    struct msghdr header;
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(2 * sizeof(int))];
};

static void prepare(struct packet *packet, struct privop_reply *reply, size_t fds)
{
    *packet = (struct packet){{reply, sizeof(*reply)}, {.msg_iov = &packet->body}, ""};
    packet->header.msg_iovlen = 1;
    packet->header.msg_control = packet->control;
    packet->header.msg_controllen = fds ? CMSG_SPACE(fds * sizeof(int)) : 0;
}

static void close_fds(const struct privop_reply *reply)
{
    for (int i = 0; i < 2 && reply->fds[i] >= 0; i++)
        close(reply->fds[i]);
}

/* ---- In the helper. It takes no descriptor from the daemon, and never waits for it. ---- */

static void answer(int from)
{
    struct privop request;
    struct privop_reply reply;
    struct packet packet;
    ssize_t got = recv(from, &request, sizeof(request), MSG_TRUNC);

    if (got != sizeof(request))
        _exit(got != 0);
    privops_serve(&own, &request, &reply);

    size_t fds = (size_t)(reply.fds[0] >= 0) + (reply.fds[1] >= 0);
    prepare(&packet, &reply, fds);
    if (fds) {
        struct cmsghdr *rights = CMSG_FIRSTHDR(&packet.header);

        rights->cmsg_len = CMSG_LEN(fds * sizeof(int));
        rights->cmsg_level = SOL_SOCKET;
        rights->cmsg_type = SCM_RIGHTS;
        memcpy(CMSG_DATA(rights), reply.fds, fds * sizeof(int));
    }
    sendmsg(from, &packet.header, MSG_DONTWAIT | MSG_NOSIGNAL);
    close_fds(&reply);
}

static void wake(int number)
{
    (void)number;
}

static void serve(void)
{
    struct pollfd lines[] = {{STDIN_FILENO, POLLIN, 0}, {STDOUT_FILENO, POLLIN, 0}};
    sigset_t blocked;

    prctl(PR_SET_NAME, "gputally-root");
    signal(SIGCHLD, wake);
    /* What `pkill -f gputallyd` sends is meant for the daemon. */
    sigfillset(&blocked);
    sigprocmask(SIG_SETMASK, &blocked, NULL);
    sigdelset(&blocked, SIGCHLD);
    for (;;) {
        int ready = ppoll(lines, COUNT_OF(lines), NULL, &blocked);

        while (waitpid(-1, NULL, WNOHANG) > 0)
            own.children--;
        for (size_t i = 0; ready > 0 && i < COUNT_OF(lines); i++)
            if (lines[i].revents)
                answer(lines[i].fd);
    }
}

/* ---- In the daemon ---- */

/* 1 for a reply, 0 if none has come by then, or -1 if the helper has gone. */
static int receive(struct privop_reply *reply, usec_t deadline)
{
    struct packet packet;
    int ready;

    while ((ready = poll(&(struct pollfd){line, POLLIN, 0}, 1, clock_ms_until(deadline))) < 0 &&
           errno == EINTR)
        continue;
    prepare(&packet, reply, 2);
    if (ready <= 0)
        return 0;
    if (recvmsg(line, &packet.header, MSG_DONTWAIT | MSG_CMSG_CLOEXEC) != sizeof(*reply))
        return -1;

    const struct cmsghdr *rights = CMSG_FIRSTHDR(&packet.header);
    reply->fds[0] = reply->fds[1] = -1;
    if (rights)
        memcpy(reply->fds, CMSG_DATA(rights), rights->cmsg_len - CMSG_LEN(0));
    if (packet.header.msg_flags & MSG_CTRUNC) {
        close_fds(reply);
        *reply = (struct privop_reply){reply->serial, -1, EMFILE, .fds = {-1, -1}};
    }
    return 1;
}

int helper_ask(struct privop *request, struct privop_reply *reply)
{
    request->serial = clock_boot();
    if (line < 0) {
        own.children = 0; /* the daemon reaps them */
        privops_serve(&own, request, reply);
    } else {
        int state =
            late || send(line, request, sizeof(*request), MSG_DONTWAIT | MSG_NOSIGNAL) < 0 ? -1 : 1;

        while (state > 0 && (state = receive(reply, request->serial + PATIENCE)) > 0 &&
               reply->serial != request->serial)
            close_fds(reply);
        late |= state == 0;
        if (state <= 0)
            *reply = (struct privop_reply){0, -1, EAGAIN, .fds = {-1, -1}};
    }
    errno = reply->errnum;
    return reply->result;
}

static int ask_about_process(enum proc_question question, pid_t pid, const char *word)
{
    struct privop request = {.kind = PRIVOP_PROCESS, .process.pid = pid, .number = (int)question};
    struct privop_reply reply;

    TEXT_COPY(request.text, word);
    return helper_ask(&request, &reply) < 0 ? -1 : reply.fds[0] >= 0 ? reply.fds[0] : reply.result;
}

static pid_t start_sampler(int fds[2])
{
    struct privop_reply reply;
    pid_t pid = helper_ask(&(struct privop){.kind = PRIVOP_START_SAMPLER}, &reply);

    memcpy(fds, reply.fds, sizeof(reply.fds));
    return pid;
}

static void end_child(pid_t pid)
{
    helper_ask(&(struct privop){.kind = PRIVOP_END_CHILD, .process.pid = pid},
               &(struct privop_reply){0});
}

int helper_start(struct config *config, const char *path, struct error *err)
{
    static const struct worker_parent parent = {start_sampler, end_child};
    int first[2], second[2];

    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, first) < 0 ||
        socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, second) < 0 ||
        (helper = command_fork((int[]){first[1], second[1], STDERR_FILENO})) < 0)
        return error_errno(err, "cannot start the root helper");
    if (helper == 0) {
        own = (struct privops){config, path, getppid(), 0};
        serve();
    }
    close(first[1]);
    close(second[1]);
    line = first[0];
    spare_line = second[0];
    proc_ask_root = ask_about_process;
    worker_parent = &parent;
    return 0;
}

void helper_set_config(struct config *config)
{
    own.config = config;
}

pid_t helper_pid(void)
{
    return helper;
}

int helper_fd(void)
{
    return line;
}

bool helper_has_gone(void)
{
    struct privop_reply reply;
    int state = receive(&reply, 0);

    if (state > 0)
        close_fds(&reply);
    late &= state == 0;
    return state < 0;
}

pid_t helper_fork_client(int *input)
{
    pid_t pid = command_fork_connected(SOCK_SEQPACKET,
                                       (int[]){COMMAND_SOCKET, spare_line, STDERR_FILENO}, input);

    if (pid == 0 && helper) {
        late = false;
        if ((line = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 3)) < 0 ||
            dup2(STDERR_FILENO, STDOUT_FILENO) < 0)
            _exit(1);
    }
    return pid;
}

int helper_reload(const struct config *config, struct error *err)
{
    struct privop_reply reply;

    if (helper_ask(&(struct privop){.kind = PRIVOP_RELOAD}, &reply) < 0)
        return error_set(err, "%s",
                         *reply.said.text ? reply.said.text : "the root helper does not answer");
    if (!*config->privacy.proxy_secret_file)
        return 0;
    if (secret >= 0)
        close(secret);
    if ((secret = file_anonymous()) < 0 ||
        file_write_all(secret, reply.said.text, strlen(reply.said.text)) < 0 ||
        fchmod(secret, 0600) < 0)
        return error_errno(err, "cannot keep the proxy's secret");
    return 0;
}

void helper_lend_secret(struct config *config)
{
    if (secret >= 0 && *config->privacy.proxy_secret_file)
        snprintf(config->privacy.proxy_secret_file, CONFIG_TEXT_SIZE, "/proc/self/fd/%d", secret);
}
