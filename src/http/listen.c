/* Listening sockets. */
#include <netdb.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "http/peer.h"
#include "http/server.h"
#include "util/clock.h"
#include "util/file.h"
#include "util/log.h"
#include "util/text.h"

#define SOCKET_FLAGS (SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC)
#define BACKLOG      1024
#define ORPHAN_WAIT  (5 * SECOND)

enum listener {
    LISTENER_NONE,
    LISTENER_ALIVE,
    /* Its daemon has been killed, and a child that it had just forked has yet to let go. */
    LISTENER_ORPHANED,
};

static enum listener probe(const struct sockaddr_un *address)
{
    int fd = socket(AF_UNIX, SOCKET_FLAGS, 0);
    enum listener listener = LISTENER_ALIVE;
    struct ucred peer;
    socklen_t size = sizeof(peer);

    if (fd < 0)
        return listener;
    if (connect(fd, (const struct sockaddr *)address, sizeof(*address)) < 0)
        listener = errno == ECONNREFUSED ? LISTENER_NONE : LISTENER_ALIVE;
    else if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 && peer.pid > 0 &&
             kill(peer.pid, 0) < 0 && errno == ESRCH)
        listener = LISTENER_ORPHANED;
    close(fd);
    return listener;
}

static int remove_if_dead(const struct sockaddr_un *address, struct error *err)
{
    struct stat st;

    if (lstat(address->sun_path, &st) < 0)
        return 0;
    if (!S_ISSOCK(st.st_mode))
        return error_set(err, "%s exists and is not a socket, so it is not replaced",
                         address->sun_path);

    usec_t deadline = clock_boot() + ORPHAN_WAIT;
    enum listener listener;
    while ((listener = probe(address)) == LISTENER_ORPHANED && clock_boot() < deadline)
        usleep(10 * MSEC);
    if (listener != LISTENER_NONE)
        return error_set(err, "another daemon is listening on %s", address->sun_path);
    return unlink(address->sun_path) < 0 ? error_errno(err, "cannot replace %s", address->sun_path)
                                         : 0;
}

int server_bind_unix(const char *path, struct error *err)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    char folder[sizeof(address.sun_path)];

    if (strlen(path) >= sizeof(address.sun_path))
        return error_set(err, "the socket's path %s is longer than the limit of %zu bytes", path,
                         sizeof(address.sun_path) - 1);
    memcpy(address.sun_path, path, strlen(path) + 1);

    const char *slash = strrchr(path, '/');
    snprintf(folder, sizeof(folder), "%.*s", slash ? (int)(slash - path) : 0, path);
    if ((*folder && file_make_dirs(folder, 0755, err) < 0) || remove_if_dead(&address, err) < 0)
        return -1;

    /* Anyone may connect: what they may do depends on who the kernel says they are. */
    int fd = socket(AF_UNIX, SOCKET_FLAGS, 0);
    mode_t mask = umask(0111);
    bool bound = fd >= 0 && bind(fd, (const struct sockaddr *)&address, sizeof(address)) == 0;
    umask(mask);
    if (bound && listen(fd, BACKLOG) == 0)
        return fd;
    error_errno(err, "cannot listen on %s", path);
    if (fd >= 0)
        close(fd);
    return -1;
}

static int bind_tcp(const char *address, char *bound, size_t size, struct error *err)
{
    /* Numbers only: looking a name up can hang. */
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM,
                             .ai_flags = AI_NUMERICHOST | AI_NUMERICSERV};
    const char *colon = strrchr(address, ':');
    int bracket = address[0] == '[', on = 1;
    struct addrinfo *found;
    char host[64];

    snprintf(host, sizeof(host), "%.*s", colon ? (int)(colon - address) - 2 * bracket : 0,
             address + bracket);
    if (!colon ||
        getaddrinfo(text_equal(host, "localhost") ? "127.0.0.1" : host, colon + 1, &hints, &found))
        return error_set(
            err, "cannot listen on '%s': give a numeric address, such as 127.0.0.1:9840", address);

    int fd = socket(found->ai_family, SOCKET_FLAGS, 0);
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)) < 0 ||
        bind(fd, found->ai_addr, found->ai_addrlen) < 0 || listen(fd, BACKLOG) < 0) {
        error_errno(err, "cannot listen on %s", address);
        if (fd >= 0)
            close(fd);
        fd = -1;
    } else {
        peer_describe(fd, true, bound, size);
    }
    freeaddrinfo(found);
    return fd;
}

int server_bind_port(const char *wanted, const char *usual, int *fd, char *bound, size_t size,
                     struct error *err)
{
    *fd = -1;
    if (text_equal(wanted, "off") ||
        (*fd = bind_tcp(*wanted ? wanted : usual, bound, size, err)) >= 0)
        return 0;
    if (*wanted)
        return -1;
    log_warning("%s; serving on the socket only", err->text);
    return 0;
}
