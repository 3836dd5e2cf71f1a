/* A page of the rows that have changed in a node's ledger, on its way to a hub. */
#ifndef GPUTALLY_STORE_PAGE_H
#define GPUTALLY_STORE_PAGE_H

#include <jansson.h>

#include "store/bookmark.h"
#include "store/store.h"

#define PAGE_STARTS  1000
#define PAGE_ENDINGS 8

/* A job that a restored ledger has as running, though its hub knows of its end. */
struct ending {
    int64_t job; /* its key in that ledger */
    usec_t wall;
};

/* The members of each list in page.starts. */
enum {
    START_ID,
    START_CHANGE, /* of the ledger, just before */
    START_WALL,   /* as corrected */
    START_RECENT,
    START_HUB_KEY,
    START_MEMBERS,
};

struct page {
    char ledger[LEDGER_ID_SIZE];
    /* How far the hub has read once it has stored this page. If the hub's own bookmark was empty,
     * or not of this ledger's history, this is empty, and the page only introduces the ledger. */
    char bookmark[BOOKMARK_SIZE];
    bool more;
    char gpu[UUID_SIZE]; /* in an introduction, one that the node has; or empty */
    int64_t change;
    usec_t now;           /* by the node's wall clock */
    usec_t born, booked;  /* wall clock: the span of its devices' books; 0 if it has no device */
    usec_t minutes_since; /* it has dropped the minutes before this */
    /* The stretches that the bookmark passes; in an introduction, the last PAGE_STARTS. */
    json_t *starts;
    json_t *tables; /* {table: {"columns": [name], "rows": [[value]]}} */
};

/* What has changed since the bookmark `from`, in about `size` bytes of JSON. The caller sets `now`,
 * and releases the page. What is in a page is on the disk. */
int store_make_page(struct store *store, const char *from, size_t size, struct page *page,
                    struct error *err);
void page_release(struct page *page);

static inline int64_t page_start(const struct page *page, size_t at, int member)
{
    return json_integer_value(json_array_get(json_array_get(page->starts, at), (size_t)member));
}

/* The ledger's change number now, and the one up to which a hub with that bookmark wants no more.
 */
int64_t store_change(struct store *store);
int64_t store_change_reached(struct store *store, const char *from);

#endif
