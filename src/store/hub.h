/* A hub's store: copies of its nodes' ledgers in one, in SQLite or PostgreSQL. It is read as a
 * node's ledger is, through store.h. Only the hub links this, and so libpq. */
#ifndef GPUTALLY_STORE_HUB_H
#define GPUTALLY_STORE_HUB_H

#include "store/orders.h"
#include "store/page.h"

/* `where` is a postgresql:// URL, or the path of a file. Only one process can keep a store. */
struct store *store_open_hub(const char *where, struct error *err);
struct store *store_open_hub_to_read(const char *where, struct error *err);
bool store_is_postgres(const char *where);

/* How far the hub has read a node's present ledger. */
struct standing {
    int64_t key; /* of the ledger, in the hub's store; 0 if it has none */
    char ledger[LEDGER_ID_SIZE], bookmark[BOOKMARK_SIZE];
    usec_t pulled; /* when a page was last stored */
};

/* The hub's key for what has `own` as its key in that ledger; 0 if there can be none. */
int64_t store_hub_key(int64_t ledger, int64_t own);

/* Visits the ledgers that their nodes have not replaced, with the devices that were last present,
 * as a JSON list of `uuid`, `index`, `instance`, `name` and `memory_total_bytes`. */
int store_each_standing(struct store *store,
                        void (*visit)(const char *address, const char *node,
                                      const struct standing *standing, json_t *devices, void *arg),
                        void *arg, struct error *err);

struct delivery {
    const char *address, *node;
    char from[BOOKMARK_SIZE]; /* the bookmark that the page follows */
    struct page page;
    /* Results. A page that does not follow the stored bookmark is passed over. */
    struct standing standing;
    bool taken;
    bool replaces; /* a ledger that its node has lost */
};

/* Whether a page could have come from a ledger. Columns and tables of a newer release are left
 * out, and those that an older one lacks are unknown. */
int store_check_page(const struct page *page, struct error *err);

/* Stores pages that have been checked, each from another node, and their bookmarks: all or none.
 * With none to store, it only tries whether the store can be written. */
int store_take_pages(struct store *store, struct delivery *const *deliveries, size_t count,
                     usec_t now, struct error *err);

/* Whether the last failure was the fault of the rows, and not of the store. */
bool store_was_refusal(const struct store *store);

/* The wall-clock time up to which any node has booked; 0 if that is unknown. */
usec_t store_latest_booking(struct store *store);
/* Ends the open jobs of the nodes that were last pulled before that time, and are no longer listed.
 */
int store_retire_unlisted(struct store *store, usec_t before,
                          bool (*is_listed)(const char *node, void *arg), void *arg,
                          struct error *err);

/* Both first store the new ones among store_orders(), which are applied to all rows that arrive
 * later too. One carries out a new order, in all of the user's ended jobs, whatever their nodes'
 * clocks said, and returns how many. The other carries out every order again. */
int64_t store_forget_user(struct store *store, const char *user, const struct forgetting *order,
                          struct error *err);
int store_forget_again(struct store *store, struct error *err);
/* Empties the log, if it may have the name of a forgotten user. */
void store_scrub_if_owed(struct store *store);

/* Copies a hub's SQLite file into a PostgreSQL database that holds no books, all or nothing.
 * Returns the number of rows. */
int64_t store_move(const char *path, const char *url, struct error *err);

#endif
