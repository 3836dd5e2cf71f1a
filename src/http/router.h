/* Which request goes where, and who may make it. A node and a hub each have one table of routes, to
 * which their parts add rows. A handler is given only the requests that its row allows. */
#ifndef GPUTALLY_HTTP_ROUTER_H
#define GPUTALLY_HTTP_ROUTER_H

#include "http/gate.h"
#include "util/array.h"

enum route_method {
    GET,
    POST,
};

/* Who may call. A node serves only the first two to other machines. */
enum route_access {
    ACCESS_ANY_MACHINE, /* anyone; the answer has only what they may see */
    /* Whoever sends a MUNGE credential as the body, which the handler must open; or anyone on this
     * machine, unless the site is private. It does not pass the gate. */
    ACCESS_HUB,
    ACCESS_ANYONE,   /* the answer names no user */
    ACCESS_READER,   /* whoever is known, or sees all */
    ACCESS_SEES_ALL, /* as viewer.h says */
    ACCESS_KNOWN,    /* anyone who is known */
    ACCESS_SOCKET,   /* anyone on the Unix socket. It goes by uid, and never waits for a name */
    ACCESS_OWNER,    /* root or the router's `owner`, on the Unix socket */
};

struct route {
    const char *path; /* a * at its end stands for any text */
    enum route_method method;
    enum route_access access;
    server_handler *answer;
    bool shows_name;    /* the caller's, so that is looked up even where the site is open */
    bool name_optional; /* a private site answers even if the name service does not */
    void *arg;          /* for answer(); router_add() sets it */
};

/* Set the first four members, and zero the rest. */
struct router {
    const struct config *config;
    struct gate *gate;
    bool is_node;
    uid_t owner; /* who started the daemon */
    ARRAY(struct route) routes;
};

/* `rows` end with a NULL path. All are added before the first request. -1 if memory is short. */
int router_add(struct router *router, const struct route *rows, void *arg);

bool route_matches(const char *pattern, const char *path);

/* The row whose handler is now to be called. NULL if the request has been refused, or waits at the
 * gate and will come again. */
const struct route *router_admit(const struct router *router, struct request *request);

#endif
