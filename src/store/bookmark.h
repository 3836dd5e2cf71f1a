/* How far a hub has read a ledger, and which part of it the hub wants. */
#ifndef GPUTALLY_STORE_BOOKMARK_H
#define GPUTALLY_STORE_BOOKMARK_H

#include <stdbool.h>

#include "util/clock.h"

#define BOOKMARK_SIZE  384
#define BOOKMARK_PLACE 6 /* a change number, and the longest primary key */

/* It is written as its members in order, less the zeros at the end. Stretches are named by id. */
struct bookmark {
    usec_t start; /* the stretch in which it was made */
    int64_t seen; /* the ledger's change number then */
    int64_t base; /* every row up to this change has been sent */
    /* The pass in progress, if `table` is not 0: the ledger as it began, and the last row sent. */
    int64_t table, upper, last_job;
    int64_t place[BOOKMARK_PLACE];
    /* The hub wants only what was booked from the stretch `since` on, and before the stretch
     * `until`; 0 for no bound. It knows nothing of the last `unknown` before the first. */
    usec_t since, until, unknown;
};

/* Zeroed if the text is not a bookmark's. */
struct bookmark bookmark_parse(const char *text);
void bookmark_format(const struct bookmark *bookmark, char text[BOOKMARK_SIZE]);

#endif
