/* The actor's own process. It only waits: each piece of work is done in a child, which can be given
 * up, and takes its memory with it. */
#include "hub/actor.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "util/command.h"
#include "util/file.h"
#include "util/log.h"

#define LINE      STDIN_FILENO
#define WORK_TIME (10 * MINUTE)
/* What a round may still take once the hub has gone. Cutting it short is safe, by the journal. */
#define LAST_WORK_TIME (15 * SECOND)

static struct config config;
static struct account account;

/* A child's end shows as the end of `alive`, which none of its commands inherits. */
static void await(pid_t child, int alive, usec_t last_time)
{
    struct pollfd fds[2] = {{alive, POLLIN, 0}, {LINE, POLLRDHUP, 0}};
    usec_t deadline = clock_boot() + WORK_TIME;

    while (!fds[0].revents && clock_boot() < deadline) {
        if (poll(fds, 2, clock_ms_until(deadline)) > 0 && fds[1].revents) {
            fds[1].fd = -1;
            deadline = min64(deadline, clock_boot() + last_time);
        }
    }
    if (!fds[0].revents && last_time)
        log_warning("policy: a round took too long, and was cancelled");
    kill(-child, SIGKILL);
    waitpid(child, NULL, fds[0].revents ? 0 : WNOHANG);
}

/* With no scheduler, the work is to find the nodes. */
static void work(const char *scheduler, int document)
{
    int alive[2];

    if (pipe2(alive, O_CLOEXEC) < 0) {
        log_warning("policy: cannot start a round: %s", strerror(errno));
        return;
    }

    pid_t parent = getpid(), child = fork();
    if (child == 0) {
        setpgid(0, 0);
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        if (getppid() == parent && scheduler)
            actor_work(&config, &account, scheduler, document, LINE);
        else if (getppid() == parent)
            actor_find_nodes(&config, LINE);
        _exit(0);
    }
    close(alive[1]);
    if (child < 0) {
        log_warning("policy: cannot start a round: %s", strerror(errno));
    } else {
        setpgid(child, child);
        await(child, alive[0], scheduler ? LAST_WORK_TIME : 0);
    }
    close(alive[0]);
    /* Those that were given up earlier. */
    while (waitpid(-1, NULL, WNOHANG) > 0)
        continue;
}

/* The scheduler stays, since our holds are with it, and so do the store, and the addresses that
 * flags can set. */
static void reload(void)
{
    static struct config file;
    struct error err;

    if (config_load(&file, *config.path ? config.path : NULL, &err) < 0) {
        log_warning("policy keeps its settings: %s", err.text);
        return;
    }
    memcpy(file.policy.scheduler, config.policy.scheduler, sizeof(file.policy.scheduler));
    memcpy(file.hub.state_dir, config.hub.state_dir, sizeof(file.hub.state_dir));
    memcpy(file.hub.socket, config.hub.socket, sizeof(file.hub.socket));
    memcpy(file.hub.listen, config.hub.listen, sizeof(file.hub.listen));
    memcpy(file.hub.database, config.hub.database, sizeof(file.hub.database));
    config = file;
}

static void serve(void)
{
    struct actor_message message;
    int document, got;

    while ((got = actor_receive(LINE, &message, &document)) != 0) {
        if (got < 0) {
            poll(&(struct pollfd){LINE, POLLIN, 0}, 1, -1);
        } else if (message.word == ACTOR_RELOAD) {
            reload();
        } else if (message.word == ACTOR_FIND_NODES) {
            work(NULL, -1);
        } else if (message.word == ACTOR_ROUND || message.word == ACTOR_LIST) {
            work(message.word == ACTOR_ROUND ? config.policy.scheduler : message.scheduler,
                 document);
            actor_send(LINE, (struct actor_message){.word = ACTOR_DONE}, NULL);
        }
        if (document >= 0)
            close(document);
    }
}

static int release(void *unused)
{
    (void)unused;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    return actor_release_all(&config, &account) < 0;
}

/* A terminal or a service manager may signal all of the hub's processes, and this one has yet to
 * release the holds. It ends when the hub does. */
static int run(int line)
{
    static const int ignored[] = {SIGTERM, SIGINT, SIGHUP, SIGPIPE};
    pid_t hub = getppid();

    for (size_t i = 0; i < sizeof(ignored) / sizeof(*ignored); i++)
        signal(ignored[i], SIG_IGN);
    prctl(PR_SET_NAME, "gputally-actor");
    if (dup2(line, LINE) < 0)
        return 1;
    file_close_from(STDERR_FILENO + 1);
    serve();

    int result = command_guard(release, NULL, ACTOR_STOPPING_TIME - LAST_WORK_TIME - SECOND);
    if (result < 0)
        log_error("policy: the scheduler is too slow, and holds may remain; run `gputally policy "
                  "release-all`");
    /* The hub may no longer be able to. Once it has gone, the socket can be another hub's. */
    if (getppid() == hub)
        unlink(config.hub.socket);
    if (result == 0)
        actor_send(LINE, (struct actor_message){.word = ACTOR_RELEASED}, NULL);
    return result != 0;
}

int actor_start(const struct config *settings, const struct account *user, struct error *err)
{
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return error_errno(err, "cannot start the actor");
    fflush(NULL);

    pid_t pid = fork();
    if (pid == 0) {
        close(ends[0]);
        config = *settings;
        account = *user;
        _exit(run(ends[1]));
    }
    if (pid < 0) {
        error_errno(err, "cannot start the actor");
        close(ends[0]);
    }
    close(ends[1]);
    return pid < 0 ? -1 : ends[0];
}
