#include "http/peer.h"

#include <arpa/inet.h>
#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "util/text.h"
#include "util/user.h"

/* Above every uid, which is the share of a user on the socket. */
#define SHARE_LOCAL_TCP ((uint64_t)1 << 32)
#define SHARE_HASHED    ((uint64_t)1 << 63)

struct endpoint {
    int family;    /* 0 if it is unknown */
    uint16_t port; /* in network order, as the address is */
    uint32_t address[4];
};

static struct endpoint endpoint_of(int fd, bool own)
{
    union {
        struct sockaddr any;
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
        struct sockaddr_storage room;
    } name = {.room = {0}};
    socklen_t length = sizeof(name);
    struct endpoint end = {0};

    if ((own ? getsockname(fd, &name.any, &length) : getpeername(fd, &name.any, &length)) < 0)
        return end;
    end.family = name.any.sa_family;
    if (end.family == AF_INET) {
        end.port = name.v4.sin_port;
        end.address[0] = name.v4.sin_addr.s_addr;
    } else if (end.family == AF_INET6) {
        end.port = name.v6.sin6_port;
        memcpy(end.address, &name.v6.sin6_addr, sizeof(end.address));
        if (IN6_IS_ADDR_V4MAPPED(&name.v6.sin6_addr))
            end = (struct endpoint){AF_INET, end.port, {end.address[3]}};
    }
    return end;
}

static bool is_tcp(const struct endpoint *end)
{
    return end->family == AF_INET || end->family == AF_INET6;
}

static bool is_loopback(const struct endpoint *end)
{
    if (end->family == AF_INET)
        return ntohl(end->address[0]) >> 24 == IN_LOOPBACKNET;
    return end->family == AF_INET6 &&
           memcmp(end->address, &in6addr_loopback, sizeof(end->address)) == 0;
}

/* The socket at `from` that is connected to `to`, or else one that listens at `from`. The kernel
 * looks in a hash table, and has answered by the time that send() returns. */
static bool look_up(int directory, const struct endpoint *from, const struct endpoint *to,
                    struct inet_diag_msg *found)
{
    struct {
        struct nlmsghdr header;
        struct inet_diag_req_v2 body;
    } question = {
        {.nlmsg_len = sizeof(question),
         .nlmsg_type = SOCK_DIAG_BY_FAMILY,
         .nlmsg_flags = NLM_F_REQUEST},
        {.sdiag_family = (uint8_t)from->family,
         .sdiag_protocol = IPPROTO_TCP,
         .idiag_states = ~0u,
         .id = {.idiag_sport = from->port,
                .idiag_dport = to->port,
                .idiag_cookie = {INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE}}},
    };
    struct {
        struct nlmsghdr header;
        struct inet_diag_msg body;
    } answer;

    memcpy(question.body.id.idiag_src, from->address, sizeof(from->address));
    memcpy(question.body.id.idiag_dst, to->address, sizeof(to->address));
    if (directory < 0 || send(directory, &question, sizeof(question), 0) < 0 ||
        recv(directory, &answer, sizeof(answer), 0) != sizeof(answer) ||
        answer.header.nlmsg_type != SOCK_DIAG_BY_FAMILY)
        return false;
    *found = answer.body;
    return true;
}

int peer_open_directory(int listener)
{
    struct endpoint own = endpoint_of(listener, true);
    struct inet_diag_msg found;

    if (!is_tcp(&own))
        return -1;

    int fd = socket(AF_NETLINK, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
    if (fd < 0 || (look_up(fd, &own, &(struct endpoint){0}, &found) && found.idiag_inode))
        return fd;
    close(fd);
    return -1;
}

uint64_t peer_share_of(const char *name)
{
    return SHARE_HASHED | text_hash(name, strlen(name));
}

struct peer peer_identify(int fd, int directory)
{
    struct endpoint other = endpoint_of(fd, false);
    struct peer peer = {NO_UID, 0, !is_loopback(&other), !other.family, SHARE_LOCAL_TCP | NO_UID};
    struct ucred credentials;
    socklen_t size = sizeof(credentials);

    if (other.family == AF_UNIX &&
        getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &credentials, &size) == 0)
        return (struct peer){credentials.uid, credentials.pid, false, false, credentials.uid};
    if (!is_tcp(&other))
        return peer;

    struct endpoint own = endpoint_of(fd, true);
    struct inet_diag_msg found;
    if (look_up(directory, &other, &own, &found) && found.idiag_state != TCP_LISTEN) {
        peer.gone = !found.idiag_inode && found.idiag_state != TCP_ESTABLISHED;
        peer.share = SHARE_LOCAL_TCP | found.idiag_uid;
    } else if (peer.remote) {
        peer.share = SHARE_HASHED | text_hash(other.address, sizeof(other.address));
    }
    return peer;
}

bool peer_can_be_remote(int listener)
{
    struct endpoint own = endpoint_of(listener, true);

    return is_tcp(&own) && !is_loopback(&own);
}

void peer_describe(int fd, bool own, char *text, size_t size)
{
    struct endpoint end = endpoint_of(fd, own);
    char host[INET6_ADDRSTRLEN];

    *text = '\0';
    if (is_tcp(&end) && inet_ntop(end.family, end.address, host, sizeof(host)))
        snprintf(text, size, end.family == AF_INET6 ? "[%s]:%d" : "%s:%d", host, ntohs(end.port));
}

int peer_own_port(int fd)
{
    return ntohs(endpoint_of(fd, true).port);
}
