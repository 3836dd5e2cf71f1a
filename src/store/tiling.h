/* A window as the fewest of the devices' rows that make it up: the longest in the middle, and
 * shorter ones towards its ragged ends. A node has minutes and hours. A hub also has days and
 * weeks. */
#ifndef GPUTALLY_STORE_TILING_H
#define GPUTALLY_STORE_TILING_H

#include "store/db.h"

#define WEEK (7 * DAY) /* counted from 1970, and so from Thursday */

/* "minutes", "hours", "days" or "weeks". */
const char *tiling_rows(usec_t step);

struct tile {
    const char *rows; /* "minutes", "hours", "days" or "weeks" */
    usec_t since, until;
    int sign; /* -1 if they are to be taken away */
};

struct tiling {
    struct tile at[7];
    int count;
};

/* `longest` is the length of the longest rows that there are. From `summed_since`, which may be
 * FOREVER, days and weeks are the exact sums of their parts, so that most of one is had as the
 * whole less the rest. */
struct tiling tiling_of(struct window window, usec_t longest, usec_t summed_since);

#endif
