/* The ledger on disk: loading it, committing it, and waiting for the disk without blocking. */
#ifndef GPUTALLY_NODE_BOOKS_H
#define GPUTALLY_NODE_BOOKS_H

#include "node/node.h"

/* Something to do once the books are stored. */
struct books_wait {
    /* `problem` is NULL, or says why they are not. */
    void (*done)(struct node *node, const struct books_wait *wait, const char *problem);
    void *arg;
    int64_t key;
    usec_t patience; /* 0 for no end; after it, the problem is books_slow */
    usec_t since;    /* when it began to wait */
};
extern const char books_slow[];

/* Opens the store, with a process beside it that waits for the disk. */
int books_open(struct node *node, struct error *err);
/* Gives the engine the books of the last commit. */
int books_load(struct node *node, struct error *err);
/* Moves the ledger and policy's journal to a new folder, whose path is left in `aside`, and loads
 * an empty ledger. It is for before the books open, and waits for the disk itself. */
int books_begin_anew(struct node *node, char aside[PATH_MAX], struct error *err);
/* Commits, and waits for the disk itself. Whatever was waiting is told. */
int books_finish(struct node *node, struct error *err);
void books_close(struct node *node);

/* Commits, which is enough to outlive this process. Fails if it cannot, or must do so later. */
int books_commit(struct node *node, enum store_depth depth, struct error *err);
/* Whether the store may be written just now. */
bool books_are_writable(const struct node *node);
/* Has the log emptied of what has been overwritten. That is tried at each commit until it is done.
 */
void books_scrub(struct node *node);
bool books_are_scrubbed(const struct node *node);

/* These call wait.done(), now or later: once queries can read what is booked, or the disk has been
 * slow for a while; once all of that is on the disk; and once the commits so far are. */
void books_when_stored(struct node *node, struct books_wait wait);
void books_when_durable(struct node *node, struct books_wait wait);
void books_when_synced(struct node *node, struct books_wait wait);

#endif
