/* What a request's headers may be believed about: who sent it through a proxy, and to what name. */
#ifndef GPUTALLY_HTTP_GATE_PROXY_H
#define GPUTALLY_HTTP_GATE_PROXY_H

#include "http/server.h"
#include "util/config.h"

#define PROXY_SECRET_HEADER "X-Gputally-Secret"
#define PROXY_SECRET_SIZE   256

struct proxy {
    uid_t uid;                      /* or NO_UID */
    char secret[PROXY_SECRET_SIZE]; /* padded with NULs; empty if there is none */
};

/* Leaves *proxy as it was if it fails. */
int proxy_load(struct proxy *proxy, const struct config *config, struct error *err);

/* Whether the request has come through the site's proxy. */
bool proxy_has_sent(const struct proxy *proxy, const struct request *request);

/* Whether some proxy says, in one of the usual headers, that it has passed the request on. */
bool proxy_has_relayed(const struct request *request);

/* Whether the request may be from a web page whose own name has been pointed at loopback, so that a
 * browser on this machine would let it read the answer. */
bool proxy_suspects_rebinding(const struct config *config, const struct request *request);

#endif
