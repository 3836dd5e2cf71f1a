/* The client's side of HTTP, for the command line and the hub's collector alike. One request goes
 * on one connection, in HTTP/1.0, so that the server, or a proxy before it, sends the answer in one
 * piece and closes the connection. The caller moves the bytes, within its own limits.
 *
 * libevent's client is not used, because it does not say why a connection has failed, and cannot
 * tell the server's address before it sends a request, whose credential must name that. */
#ifndef GPUTALLY_HTTP_CLIENT_H
#define GPUTALLY_HTTP_CLIENT_H

#include <stddef.h>

#include "util/error.h"

/* In User-Agent and Server. Release 0.1.0 sends neither, and is known by that. */
#define HTTP_PRODUCT "gputally"

struct http_request {
    const char *host, *prefix, *target;
    const char *credential; /* MUNGE's, or NULL */
    const char *type;       /* of the body */
    const char *body;       /* NULL for a GET */
};

/* To be freed; NULL if memory is short. */
char *http_format_request(const struct http_request *request);

/* `text` is all that came, with a NUL after it. Leaves in it only the body, less any space at its
 * end, and returns the status; or -1 if it is no whole answer. Unless the status is 200, `refusal`
 * has the server's reason, or is empty. */
int http_parse_answer(char *text, size_t size, struct error *refusal);

#endif
