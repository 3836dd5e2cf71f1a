/* A window that is cut into bins, such as local days, and how rows by UTC day, hour and minute are
 * dealt out to those.
 *
 * Each row has a home: the bin that has at least half of its time, and its middle. Where an edge
 * cuts a row, the shorter rows in it that have another home are moved there. So few rows are read,
 * and nothing is lost or counted twice, even where the shorter rows have been dropped. */
#ifndef GPUTALLY_CORE_BINS_H
#define GPUTALLY_CORE_BINS_H

#include "util/array.h"
#include "util/clock.h"

#define NO_BIN (-1)

/* At least two, and none before the one that it follows. Bin `i` is from edge `i` to the next. */
typedef ARRAY(usec_t) edge_list;

static inline int bins_count(const edge_list *edges)
{
    return (int)edges->count - 1;
}

/* The bin of that time: -1 before the window, and bins_count() after it. */
int bins_place(const edge_list *edges, usec_t time);
/* Of the row that begins at `start`; or NO_BIN. */
int bins_home(const edge_list *edges, usec_t start, usec_t step);

/* The rows of that step which begin in a span are taken from one bin, and added to another. */
struct move {
    usec_t step, since, until;
    int from, to; /* either may be NO_BIN */
};

typedef void move_visitor(const struct move *move, void *arg);

/* Visits the moves that bring the rows of that step home, from nowhere. */
void bins_deal(const edge_list *edges, usec_t step, move_visitor *visit, void *arg);
/* Visits those that bring rows of `step` home from the homes of the `longer` rows around them. */
void bins_refine(const edge_list *edges, usec_t longer, usec_t step, move_visitor *visit,
                 void *arg);

#endif
