/* The payload of a caller's MUNGE credential. It holds the request and the server that it is for,
 * so that whoever sees it can use it for nothing else. docs/admins/privacy.md gives its form. */
#ifndef GPUTALLY_HTTP_VOUCHER_H
#define GPUTALLY_HTTP_VOUCHER_H

#include <stdbool.h>
#include <stddef.h>

#include "util/error.h"

struct voucher {
    bool post;
    const char *target; /* the path and query, less any prefix that a proxy takes off */
    const char *body;
    size_t body_size;
};

/* To be freed. `name` and `address` are the server's, each as HOST:PORT. */
char *voucher_format(const struct voucher *request, const char *name, const char *address);

/* What a server answers to. */
struct voucher_server {
    const char *address; /* HOST:PORT, of its end of this connection */
    const char *host;    /* its machine's name, which counts with that port */
    const char *aliases; /* names that count with any port */
};

/* `payload` has a NUL after it. */
int voucher_check(const char *payload, size_t size, const struct voucher *request,
                  const struct voucher_server *server, struct error *err);

#endif
