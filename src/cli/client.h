/* Requests to a daemon or a hub. */
#ifndef GPUTALLY_CLI_CLIENT_H
#define GPUTALLY_CLI_CLIENT_H

#include <jansson.h>

#include "cli/endpoint.h"

#define CLIENT_TIMEOUT (5 * SECOND)
#define QUERY_TIMEOUT  MINUTE /* for jobs and report, which may wait their turn */

/* GET, or POST if there is a body. Returns the HTTP status, or -1 if no answer came; errno is then
 * ENOENT or ECONNREFUSED if nothing listens, and ETIMEDOUT if it is silent. With 200, *answer is
 * the caller's to free. With any other status it is NULL, and err has the server's reason.
 * A server that wants to know who asks is asked again, under a MUNGE credential. */
int client_ask(const struct endpoint *server, const char *target, const json_t *body,
               usec_t timeout, json_t **answer, struct error *err);

/* The same, for an answer that is only passed on: the whole text of a JSON object, unparsed. */
int client_ask_text(const struct endpoint *server, const char *target, const json_t *body,
                    usec_t timeout, char **text, struct error *err);

/* The same, for CSV that begins with `header`. */
int client_ask_csv(const struct endpoint *server, const char *target, const char *header,
                   char **text, struct error *err);

/* client_ask() of this machine's daemon. */
int client_request(const char *socket_path, const char *target, const json_t *body, usec_t timeout,
                   json_t **answer, struct error *err);

/* Appends the text, escaped. */
void client_add_text(char *target, size_t size, const char *text);
/* Appends name=value, escaped, to the query string of `target`. Does nothing if value is NULL. */
void client_add_parameter(char *target, size_t size, const char *name, const char *value);

#endif
