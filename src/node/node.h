/* What the daemon's parts share. Each part has its own header, and hides its state.
 *
 * There is one thread, and nothing in it waits: the driver, the disk, name services, schedulers'
 * commands and long queries are all left to child processes. */
#ifndef GPUTALLY_NODE_NODE_H
#define GPUTALLY_NODE_NODE_H

#include "api/api.h"
#include "api/privacy_watch.h"
#include "engine/engine.h"
#include "node/serve.h"

struct node {
    struct node_options options;
    struct config config; /* with what hooks have told us filled in */
    struct event_base *base;
    struct tasks *tasks;
    struct store *store;
    struct router router;
    struct api api;

    struct engine *engine;
    struct event *step; /* advances the engine, and carries out its effects */
    bool stepping;
    usec_t startup_cpu;
    int64_t loaded_devices; /* the ledger's first so many were in it at the start */
    bool is_clone;          /* and so has begun its own books */
    const char *failure;    /* why the loop has ended, if not for a signal */

    struct books *books;
    struct driver *driver;
    struct forgets *forgets;
    struct names *names;
    struct plugins *plugins;
    struct policy *policy; /* NULL in a stand-in */
    struct privacy_watch *privacy;
    struct pulls *pulls;
    struct waiters *waiters;
};

/* The engine, at the present time. What is asked of it is carried out once the caller returns to
 * the loop. */
static inline struct engine *node_engine(struct node *node)
{
    usec_t clocks[HOST_CLOCKS];

    clock_read_all(clocks);
    engine_set_time(node->engine, clocks);
    if (!node->stepping)
        event_active(node->step, 0, 0);
    return node->engine;
}

static inline usec_t node_now(const struct node *node)
{
    return book_time(node->engine, clock_boot());
}

static inline void node_fail(struct node *node, const char *why)
{
    node->failure = why;
    event_base_loopbreak(node->base);
}

/* Has the books brought up to date, and all that waits for them seen to. */
static inline void node_review(struct node *node)
{
    node_engine(node)->due.review = true;
}

#endif
