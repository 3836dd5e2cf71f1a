/* HTTP on a Unix socket and on TCP, with limits that keep one client from delaying another. Each
 * connection carries one request. */
#ifndef GPUTALLY_HTTP_SERVER_H
#define GPUTALLY_HTTP_SERVER_H

#include <event2/buffer.h>
#include <event2/event.h>
#include <jansson.h>
#include <stdbool.h>
#include <sys/types.h>

#include "http/viewer.h"
#include "util/error.h"

#define REQUEST_BODY_LIMIT 16384

struct server;

/* Whether the caller's name and groups are looked up, which can take a while. */
enum naming {
    NAME_UNUSED,
    NAME_WANTED,
    NAME_NEEDED, /* without it, the request is refused */
};

/* It lasts until it is answered, which may be later, even if the client has gone by then. */
struct request {
    bool post;
    const char *path;  /* still percent-encoded */
    const char *query; /* never NULL */
    json_t *body;      /* of a POST, unless that is sent as application/octet-stream; else NULL */
    uid_t uid;         /* from the kernel; NO_UID over TCP */
    pid_t pid;
    bool remote;    /* over TCP, and not from loopback; or the gate has found that it may be */
    bool proxied;   /* the gate has found it to be from the site's proxy */
    uint64_t share; /* equal for requests of one user or machine, who take turns; see peer.h */
    struct viewer viewer;
    enum naming naming;
    bool vetted; /* the gate has filled in the viewer */
};

typedef void server_handler(struct request *request, void *arg);

struct server *server_create(struct event_base *base, server_handler *handler, void *arg);
/* Every request must have been answered. */
void server_destroy(struct server *server);

/* Takes over a listening socket. */
int server_accept(struct server *server, int fd, struct error *err);

/* Listening sockets, or -1. A Unix socket that nobody listens on is replaced. */
int server_bind_unix(const char *path, struct error *err);
/* For a `listen` setting. *fd is -1 if that is off, or if it is empty and the `usual` port is
 * taken: the books matter more than the port. */
int server_bind_port(const char *wanted, const char *usual, int *fd, char *bound, size_t size,
                     struct error *err);

/* Whether its client is known to have gone. Over TCP, one that has closed its line looks like one
 * that has only finished sending. */
bool request_is_abandoned(const struct request *request);

/* The TCP port that it came to, or 0; that and its address, as peer_describe() gives them; and
 * whether the server has any port that is not on loopback. */
int request_port(const struct request *request);
void request_address(const struct request *request, char *text, size_t size);
bool request_server_is_exposed(const struct request *request);

int request_count_headers(const struct request *request, const char *name);
/* These last as long as the request. A header that it lacks is NULL. */
const char *request_header(const struct request *request, const char *name);
const char *request_target(const struct request *request); /* the path and query, as sent */
const char *request_raw_body(const struct request *request, size_t *size); /* with no NUL after */
/* Whether its body has the form of a MUNGE credential. */
bool request_is_sealed(const struct request *request);

/* Has the handler called with it again, at its client's next turn. */
void request_resubmit(struct request *request);

/* Adds a header to the answer that is to come. */
void request_add_header(struct request *request, const char *name, const char *value);

/* Each of these answers and frees the request. request_reply() takes over `json`. */
void request_reply(struct request *request, json_t *json);
/* Takes over `body`, which is NULL if memory was short. */
void request_reply_made(struct request *request, const char *type, struct evbuffer *body);
/* Empties `body`, which may be NULL. */
void request_reply_as(struct request *request, int status, const char *type, struct evbuffer *body);
void request_fail(struct request *request, int status, const char *format, ...) PRINTF_LIKE(3, 4);

/* The body of an answer that is not 200. */
json_t *server_error_json(const char *text);

#endif
