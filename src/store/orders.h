/* Orders to forget a user. An order is kept for good, so that it can be carried out again on what a
 * restored backup or a node brings back. So it has only a digest of the name.
 *
 * The orders are in memory, in the table `forgotten`, and in a file of that name beside the
 * database, which a restore leaves alone. docs/admins/privacy.md has the rules. */
#ifndef GPUTALLY_STORE_ORDERS_H
#define GPUTALLY_STORE_ORDERS_H

#include <jansson.h>

#include "store/store.h"

#define ORDERS_FILE      "forgotten"
#define PSEUDONYM_PREFIX "forgotten-"
#define MOST_ORDERS      100000

/* It covers the user's jobs that had started by `before`, each once it has ended. That is book time
 * on a node, which no step of the clock moves, and wall-clock time on a hub. */
struct forgetting {
    char pseudonym[24], digest[17];
    usec_t before;
};

struct orders {
    ARRAY(struct forgetting) list; /* it only grows */
    json_t *places;                /* in the list, by pseudonym */
    size_t stored;                 /* the first so many are in the table */
    usec_t latest;                 /* `before` */
};

/* `user` may be NULL. */
int forgetting_check_user(const char *user, struct error *err);
/* With a new pseudonym. */
int forgetting_make(struct forgetting *order, const char *user, usec_t now, struct error *err);
/* False if those could not be an order's. */
bool forgetting_set(struct forgetting *order, const char *pseudonym, const char *digest,
                    usec_t before);

/* Empty until they are loaded. */
struct orders *store_orders(struct store *store);
/* From the table, and then from the file in `folder`. */
int orders_load(struct store *store, const char *folder, struct error *err);
/* Adds those of the file alone. */
int orders_read(struct orders *orders, const char *folder, struct error *err);
/* Brings the table up to date, in a transaction of its own. */
int orders_save(struct store *store, struct error *err);
/* Replaces the file, and waits for the disk. */
int orders_write(const struct orders *orders, const char *folder, struct error *err);

static inline void orders_free(struct orders *orders)
{
    array_free(&orders->list);
    json_decref(orders->places);
}

/* Returns 1 if it is new, 0 if it is known, or -1. */
int orders_add(struct orders *orders, const struct forgetting *order, struct error *err);
/* An order from the future would cover the new jobs of a user who comes back. This moves any such
 * to `now`, and returns whether there was one. */
bool orders_limit(struct orders *orders, usec_t now);

/* The first that covers what that user began at `start`, or NULL. */
const struct forgetting *orders_find(const struct orders *orders, const char *user, usec_t start);

/* Each user name in `jobs`, at one look into the index for each. */
#define JOB_USERS_SQL                                                                              \
    "WITH RECURSIVE users (last) AS (SELECT min(user_name) FROM jobs UNION ALL "                   \
    "SELECT (SELECT min(user_name) FROM jobs WHERE user_name > last) FROM users "                  \
    "WHERE last IS NOT NULL) SELECT last FROM users"

struct query;

/* Returns a count for orders_apply() to add up. A failure sticks to the store. */
typedef int64_t order_applier(struct store *store, const char *user, const struct forgetting *order,
                              void *arg);

/* Calls apply() for each name that `names` selects, with each order about it, oldest first. Returns
 * the sum. */
int64_t orders_apply(const struct orders *orders, struct store *store, struct query *names,
                     order_applier *apply, void *arg);

/* Stores a node's new orders, and carries all of them out in a ledger that has just been saved, and
 * in its store. The names stay in the log until store_checkpoint() scrubs that. */
int store_forget(struct store *store, struct ledger *ledger, struct error *err);
/* Of a user or a pseudonym; or -1. */
int64_t store_count_jobs(struct store *store, const char *user, struct error *err);

#endif
