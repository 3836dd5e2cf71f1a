/* MUNGE credentials. The library is opened on first use, so a site with no hub needs none.
 *
 * These calls wait for munged, for up to ten seconds if it is hung: keep them out of an event loop
 * that must answer. `socket` is munged's, or empty for its default. A daemon that has kept a
 * service uid (util/account.h) makes them under that. */
#ifndef GPUTALLY_HTTP_MUNGE_H
#define GPUTALLY_HTTP_MUNGE_H

#include <stddef.h>

#include "util/user.h"

/* munged takes no request over 1 MiB, and a credential is a third longer than its payload. */
#define CREDENTIAL_PAYLOAD_LIMIT (720 << 10)

/* A credential in this process's name, to be freed. Only `reader` can open it, or anyone in the
 * cluster if that is NO_UID. */
char *credential_seal(const char *socket, const void *payload, size_t size, uid_t reader,
                      struct error *err);

/* Its payload, followed by a NUL, to be freed. A credential opens once on each machine. On failure
 * errno is EPERM if the credential is for another reader, EACCES if it is otherwise at fault, and
 * EIO if MUNGE could not be asked. */
char *credential_open(const char *socket, const char *credential, size_t *size, uid_t *sender,
                      struct error *err);

#endif
