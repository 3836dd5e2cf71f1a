/* The collector: the hub's child that asks the nodes, and the only process that writes the store.
 * It waits for MUNGE and for the database, so that the process which serves HTTP never does.
 *
 * It tells its parent of everything in lines of JSON on descriptor 0, whose `news` is:
 *   node    at, name, devices, pulled_us: a node as the store last knew it
 *   live    at, name, ledger, clock_us; and then a line with the node's present state
 *   failed  at, problem
 *   round   length_us
 *   store   problem, or null
 *   forgot  pseudonym, jobs, running, entries; or problem
 * `at` is a node's place in the list. The parent sends the names of users to forget, each as
 * [user], and closes the line to stop it. */
#ifndef GPUTALLY_HUB_COLLECTOR_H
#define GPUTALLY_HUB_COLLECTOR_H

#include <event2/bufferevent.h>
#include <event2/event.h>
#include <sys/queue.h>

#include "api/pull.h"
#include "store/hub.h"
#include "util/hostlist.h"

#define MOST_NODES   20000
#define ADDRESS_SIZE (HOSTLIST_NAME_SIZE + 8)
#define USUAL_PAGE   (32 << 10) /* it holds a minute of eight GPUs */

struct collector_setup {
    const struct config *config;
    const char *nodes;  /* a host list */
    const char *ledger; /* for store_open_hub() */
    const char *books;  /* the folder of the journal and of the orders to forget */
    uid_t node_uids[2]; /* that the nodes' credentials may come from, besides NODE_UID */
};

/* Calls visit() with each node's HOST:PORT, once, and returns their number. */
int collector_each_address(const char *nodes, int (*visit)(const char *address, void *arg),
                           void *arg, struct error *err);

/* Returns its exit status. */
int collector_main(const struct collector_setup *setup);

/* ---- The rest is for the collector's own files ---- */

enum stage {
    TARGET_RESTING,
    TARGET_DUE,
    TARGET_ASKED,
    TARGET_ANSWERED, /* and its page is waiting to be stored */
};

struct target {
    TAILQ_ENTRY(target) link; /* in the list of its stage, unless it rests */
    struct collector *collector;
    enum stage stage;
    char address[ADDRESS_SIZE];
    char name[NODE_NAME_SIZE]; /* which no other target may answer with; empty until known */
    struct standing standing;
    uid_t uid; /* that it has last answered from; NO_UID until then, and after a failure */
    bool in_round, failing, answers;
    bool introduced;   /* by its last page */
    bool behind;       /* it has more to give */
    bool suspect;      /* the store has refused its rows, so they go in alone */
    usec_t started;    /* as it last said */
    size_t orders_had; /* since then: the first so many of the store's orders to forget */

    /* The present ask. */
    struct bufferevent *line;
    struct event *timer;
    char nonce[PULL_NONCE_SIZE];
    struct standing asked;
    usec_t asked_at, stalled; /* with the collector's `stalled` then */
    int64_t size;
    size_t orders_sent; /* with those that it had */
    bool ipv6;

    /* Its answer. */
    char *live;
    usec_t clock; /* by which its clock is ahead of ours */
    bool leaving;
    struct delivery delivery;
};

TAILQ_HEAD(targets, target);

struct collector {
    struct collector_setup setup;
    struct event_base *base;
    struct evdns_base *dns;
    struct bufferevent *parent;
    ARRAY(struct target) targets;
    struct targets due, asked, answered;
    size_t asked_count, most_asked, large_count;
    struct event *ticker, *pump, *flusher, *maintenance;
    usec_t stalled;             /* all the time for which it has waited for the store */
    struct error munge_problem; /* in this round */
    usec_t round_began;
    size_t round_left;

    struct store *store; /* NULL while it cannot be written */
    struct error store_problem;
    usec_t pause; /* before the store is tried again */
    size_t answered_bytes;
    struct error files_problem; /* why the orders are not yet in their file or the journal */
};

/* ---- target.c ---- */

void target_queue(struct target *target);
/* Takes the target out of its list, and frees what its pull holds. */
void target_release(struct target *target);
/* Takes over `news`. */
void collector_tell(struct collector *collector, json_t *news);
/* Each ends the target's pull, in whatever stage it is. */
void target_fail(struct target *target, const char *problem);
void target_succeed(struct target *target, bool again);

/* ---- fetch.c ---- */

/* Starts as many of the pulls that are due as it is wise to. */
void fetch_start_due(evutil_socket_t fd, short what, void *arg);

/* ---- verify.c ---- */

/* Checks the node's whole answer, HTTP's head and all, and gives it to writer_add(). */
void verify_answer(struct target *target, char *response, size_t size);

/* ---- writer.c ---- */

/* Tells the parent what the store knows of the nodes, before any is asked. */
void writer_begin(struct collector *collector);
/* Takes over answer->page. */
void writer_add(struct target *target, const struct pull_answer *answer, size_t bytes);
void writer_flush(evutil_socket_t fd, short what, void *arg);
/* Opens the store if it is closed, and otherwise drops what is old. */
void writer_maintain(evutil_socket_t fd, short what, void *arg);
void writer_forget(struct collector *collector, const char *user);

#endif
