/* Queries that can take long. Each runs in a new process, on its own read-only connection, so it
 * delays nothing, and its memory goes back to the system. Users take turns. */
#ifndef GPUTALLY_API_READERS_H
#define GPUTALLY_API_READERS_H

#include "api/queries.h"
#include "http/server.h"
#include "util/task.h"

struct readers;

/* What it points to must outlive the readers. */
struct readers_setup {
    struct tasks *tasks;
    const char *program; /* the name for the process */
    const struct config *config;
    const char *node;
    const char *ledger;            /* for readers_main() to open */
    json_t *(*context)(void *arg); /* makes source.context; it is called in the child */
    void *arg;
};

struct readers *readers_create(const struct readers_setup *setup);
void readers_destroy(struct readers *readers);
/* Answers a request for which queries_serve() holds. */
void readers_submit(struct readers *readers, struct request *request);
/* Runs a query of the server's own, as an admin; one at a time. done() is as for task_start(). */
void readers_run(struct readers *readers, const char *path,
                 void (*done)(struct evbuffer *output, void *arg), void *arg);

/* The new process runs the daemon's own program, whose main() must come here if its first argument
 * is READER_FLAG. */
#define READER_FLAG "--answer-query"
int readers_main(struct store *(*open_to_read)(const char *ledger, struct error *err));

#endif
