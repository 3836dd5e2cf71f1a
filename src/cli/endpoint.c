#include "cli/endpoint.h"

#include <netdb.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "util/command.h"
#include "util/config.h"
#include "util/text.h"
#include "util/units.h"

#define CONNECT_TIMEOUT (5 * SECOND) /* over TCP, however long the answer may take */
#define MOST_ADDRESSES  4
#define ALPHANUMERIC    "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"

static bool is_made_of(const char *text, const char *characters)
{
    return text[strspn(text, characters)] == '\0';
}

/* `host` is HOST, HOST:PORT, [ADDRESS]:PORT or a bare IPv6 address, and is cut up. */
static int parse_authority(struct endpoint *hub, char *host, int64_t port, struct error *err)
{
    char *colon = strrchr(host, ':'), *bracket = *host == '[' ? strchr(host, ']') : NULL;

    if (bracket ? colon == bracket + 1 : colon && colon == strchr(host, ':')) {
        *colon = '\0';
        if (integer_parse(colon + 1, 1, 65535, &port, NULL) < 0)
            return error_set(err, "its port is not a number from 1 to 65535");
    }
    if (bracket && !bracket[1]) {
        *bracket = '\0';
        host++;
    }
    if (strchr(host, '@'))
        return error_set(err, "it takes no user or password, since MUNGE says who you are");
    if (!*host || !is_made_of(host, ALPHANUMERIC ".-_:%"))
        return error_set(err, "give http://HOST:PORT, HOST, or the path of the hub's socket");
    TEXT_COPY(hub->host, host);
    snprintf(hub->port, sizeof(hub->port), "%d", (int)port);
    snprintf(hub->authority, sizeof(hub->authority), strchr(host, ':') ? "[%s]:%s" : "%s:%s", host,
             hub->port);
    return 0;
}

static int parse_url(struct endpoint *hub, const char *text, struct error *err)
{
    bool url = strncasecmp(text, "http://", 7) == 0;
    char copy[ENDPOINT_SIZE];

    if (strncasecmp(text, "https://", 8) == 0)
        return error_set(err, "the command line has no TLS; give the hub's own port, %d by default",
                         CONFIG_HUB_PORT);
    if (!url && strstr(text, "://"))
        return error_set(err, "only http:// is understood");
    if (!TEXT_COPY(copy, text + (url ? 7 : 0)))
        return error_set(err, "it is longer than the limit of %d bytes", ENDPOINT_SIZE - 1);

    char *slash = copy + strcspn(copy, "/");
    for (char *end = slash + strlen(slash); end > slash && end[-1] == '/';)
        *--end = '\0';
    if (!is_made_of(slash, ALPHANUMERIC "/.-_~%+:,@"))
        return error_set(err, "its path cannot have a space, ? or #");
    TEXT_COPY(hub->prefix, slash);
    *slash = '\0';
    return parse_authority(hub, copy, url ? 80 : CONFIG_HUB_PORT, err);
}

int endpoint_parse(struct endpoint *hub, const char *text, struct error *err)
{
    struct error why;

    *hub = (struct endpoint){.hub = true};
    if (*text == '/' || text_after(text, "./") || text_after(text, "../"))
        hub->path = text;
    else if (parse_url(hub, text, &why) < 0)
        return error_set(err, "'%.100s' is not a valid address for a hub: %s", text, why.text);
    return 0;
}

const char *endpoint_who(const struct endpoint *endpoint)
{
    return endpoint->hub ? "the hub" : "gputallyd";
}

const char *endpoint_where(const struct endpoint *endpoint)
{
    return endpoint->path ? endpoint->path : endpoint->authority;
}

static int connect_within(const void *address, size_t length, usec_t timeout)
{
    /* This bounds both connect() and send(). */
    struct timeval patience = {max64(timeout, MSEC) / SECOND, max64(timeout, MSEC) % SECOND};
    int fd = socket(((const struct sockaddr *)address)->sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0);

    if (fd < 0)
        return -1;
    if (setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof(patience)) == 0 &&
        connect(fd, address, (socklen_t)length) == 0)
        return fd;

    int saved = errno == EAGAIN || errno == EINPROGRESS ? ETIMEDOUT : errno;
    close(fd);
    errno = saved;
    return -1;
}

/* A path that begins with @ is in the abstract namespace. */
static int connect_unix(const char *path, usec_t timeout)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    size_t length = strlen(path);

    if (length >= sizeof(address.sun_path)) {
        errno = ENAMETOOLONG;
        return -1;
    }
    memcpy(address.sun_path, path, length);
    if (path[0] == '@')
        address.sun_path[0] = '\0';
    return connect_within(&address, offsetof(struct sockaddr_un, sun_path) + length, timeout);
}

/* In memory that is shared with the child that looks a name up. */
struct lookup {
    const struct endpoint *endpoint;
    int flags, failure, count;
    struct sockaddr_storage addresses[MOST_ADDRESSES];
    socklen_t lengths[MOST_ADDRESSES];
};

static int look_up(void *arg)
{
    struct lookup *lookup = arg;
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = lookup->flags}, *found;

    lookup->failure = getaddrinfo(lookup->endpoint->host, lookup->endpoint->port, &hints, &found);
    if (lookup->failure)
        return 0;
    for (struct addrinfo *it = found; it && lookup->count < MOST_ADDRESSES; it = it->ai_next) {
        memcpy(&lookup->addresses[lookup->count], it->ai_addr, it->ai_addrlen);
        lookup->lengths[lookup->count++] = it->ai_addrlen;
    }
    freeaddrinfo(found);
    return 0;
}

static int resolve(struct lookup *lookup, usec_t timeout, struct error *err)
{
    lookup->flags = AI_NUMERICSERV | AI_NUMERICHOST;
    look_up(lookup);
    lookup->flags = AI_NUMERICSERV;
    if (lookup->count == 0 && command_guard(look_up, lookup, timeout) < 0)
        return error_set(err, "the name service did not answer about the hub's host %s within %s",
                         lookup->endpoint->host, duration_format(timeout).text);
    if (lookup->count == 0)
        return error_set(err, "cannot find the hub's host %s: %s", lookup->endpoint->host,
                         gai_strerror(lookup->failure));
    return 0;
}

static int connect_tcp(const struct endpoint *endpoint, usec_t timeout, struct error *err)
{
    struct lookup *lookup =
        mmap(NULL, sizeof(*lookup), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    int fd = -1, failure = ENXIO;

    if (lookup == MAP_FAILED)
        return -1;
    lookup->endpoint = endpoint;

    int count = resolve(lookup, timeout, err) < 0 ? 0 : lookup->count;
    for (int i = 0; fd < 0 && i < count; i++) {
        fd = connect_within(&lookup->addresses[i], lookup->lengths[i], timeout / count);
        /* A refusal says more than the failure of a family of addresses that is not in use. */
        failure = failure == ECONNREFUSED ? failure : errno;
    }
    munmap(lookup, sizeof(*lookup));
    errno = failure;
    return fd;
}

int endpoint_connect(const struct endpoint *endpoint, usec_t timeout, struct error *err)
{
    const char *who = endpoint_who(endpoint), *where = endpoint_where(endpoint);

    timeout = endpoint->path ? timeout : min64(timeout, CONNECT_TIMEOUT);

    int fd = endpoint->path ? connect_unix(endpoint->path, timeout)
                            : connect_tcp(endpoint, timeout, err);
    if (fd >= 0 || (errno == ENXIO && !endpoint->path))
        return fd;
    if (errno == ENOENT || errno == ECONNREFUSED)
        return error_set(err, "%s is not running%s: nothing listens on %s", who,
                         endpoint->path ? "" : " there", where);
    if (errno == ETIMEDOUT)
        return error_set(err, "%s did not answer on %s within %s", who, where,
                         duration_format(timeout).text);
    return error_errno(err, "cannot talk to %s on %s", who, where);
}
