/* The rows of a hub's table `ledgers`, and what becomes of one that its node no longer has. */
#ifndef GPUTALLY_STORE_HUB_LEDGERS_H
#define GPUTALLY_STORE_HUB_LEDGERS_H

#include "store/hub.h"
#include "store/tables.h"

/* With more, keys would not be exact in JavaScript. */
#define MOST_LEDGERS ((int64_t)1 << 21)

struct known {
    int64_t key;     /* 0 if there is no such ledger */
    int64_t lineage; /* the key of the first ledger that its node had */
    char id[LEDGER_ID_SIZE], node[NODE_NAME_SIZE], bookmark[BOOKMARK_SIZE];
    int64_t live;
    usec_t gap_from; /* not 0 if it has been closed, and no other has yet taken its place */
    usec_t booked, pulled;
    usec_t offset; /* of its node's clock from ours, at the last page */
};

struct known ledgers_read(struct store *store, int64_t key);
struct standing ledgers_standing(const struct known *known);

/* Adds one that is not yet live, under the key `wish` if that is free. */
struct known ledgers_add(struct store *store, const struct delivery *delivery, int64_t lineage,
                         int64_t wish);
/* Makes it the present ledger of the delivery's node, whose earlier ledgers take that name too. */
void ledgers_make_live(struct store *store, const struct known *known, struct delivery *delivery);
/* Follows the staging of a page. If its node turns out to be a known one that has lost both its
 * name and its ledger, this ledger takes the place of that one's. */
void ledgers_recognize(struct store *store, struct known known, struct delivery *delivery,
                       usec_t born);
/* Ends its open jobs at its last sample. */
void ledgers_close_jobs(struct store *store, int64_t key);
/* Books the time from each closed ledger's last sample to `until` as a gap of its devices. */
void ledgers_book_gaps(struct store *store, int64_t lineage, usec_t until);
/* Records that these of the page's starts are that ledger's. */
void ledgers_note_starts(struct store *store, const struct page *page, size_t first, size_t end,
                         int64_t key);

#endif
