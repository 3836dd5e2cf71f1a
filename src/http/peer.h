/* What the kernel knows of the other end of a connection. */
#ifndef GPUTALLY_HTTP_PEER_H
#define GPUTALLY_HTTP_PEER_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct peer {
    uid_t uid; /* on the Unix socket; else NO_UID */
    pid_t pid;
    bool remote; /* over TCP, and not from loopback */
    bool gone;   /* it has closed its TCP socket, and will read no answer */
    /* Whose share of the server it uses: a user's on the socket, a user's over TCP from this
     * machine, or another machine's. It is no proof of identity, since a user may be relaying. */
    uint64_t share;
};

/* A descriptor through which to learn who owns a TCP socket on this machine, or -1 if the kernel
 * will not say. It is tried on `listener`. */
int peer_open_directory(int listener);
/* `directory` may be -1. */
struct peer peer_identify(int fd, int directory);

/* Whether it listens on a TCP address other than loopback. */
bool peer_can_be_remote(int listener);
/* One end of a TCP socket as ADDRESS:PORT, in the same words on both sides; else empty. */
#define PEER_TEXT_SIZE 56
void peer_describe(int fd, bool own, char *text, size_t size);
/* Our own end's TCP port, or 0. */
int peer_own_port(int fd);

/* The share of someone who has been identified by name. */
uint64_t peer_share_of(const char *name);

#endif
