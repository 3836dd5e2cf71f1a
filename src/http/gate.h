/* Finds out who is asking: it fills in each request's viewer, which may take a while. */
#ifndef GPUTALLY_HTTP_GATE_H
#define GPUTALLY_HTTP_GATE_H

#include "http/server.h"
#include "util/config.h"
#include "util/task.h"

struct gate;

/* `config` must outlive it. It reads the proxy's secret, so it comes before root is given up. */
struct gate *gate_create(struct event_base *base, struct tasks *tasks, const struct config *config,
                         struct error *err);
/* Refuses the requests that it holds. The loop must have stopped, and the server still be there. */
void gate_destroy(struct gate *gate);

/* Whether gate_create() would take these settings. */
int gate_check(const struct config *config, struct error *err);
/* The configuration has changed. If the proxy's settings are of no use, the old ones stay. */
void gate_reload(struct gate *gate);

/* For a request that is not yet `vetted`. It is refused, or comes to the server's handler again. */
void gate_vet(struct gate *gate, struct request *request, enum naming naming);

#endif
