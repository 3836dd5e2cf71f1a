/* libevent 2.1 crashes if some small allocations fail while it sets up a connection and its
 * request: it frees what is half made. So those are made from spares if need be, and a connection
 * is taken only when all the spares are there. Both calls are for the callback that makes its line.
 */
#ifndef GPUTALLY_HTTP_NEW_CONNECTION_H
#define GPUTALLY_HTTP_NEW_CONNECTION_H

#include <stdbool.h>

bool new_connection_prepare(void);
/* Fails libevent's next allocation, which is the connection's. It then closes the socket. */
void new_connection_refuse(void);

#endif
