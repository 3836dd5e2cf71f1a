#include "core/bins.h"

int bins_place(const edge_list *edges, usec_t time)
{
    size_t low = 0, high = edges->count;

    while (low < high) {
        size_t middle = (low + high) / 2;

        if (edges->at[middle] <= time)
            low = middle + 1;
        else
            high = middle;
    }
    return (int)low - 1;
}

int bins_home(const edge_list *edges, usec_t start, usec_t step)
{
    int bin = bins_place(edges, start + step / 2);

    if (bin < 0 || bin == bins_count(edges))
        return NO_BIN;

    usec_t has = min64(edges->at[bin + 1], start + step) - max64(edges->at[bin], start);
    return 2 * has >= step || step == MINUTE ? bin : NO_BIN;
}

/* The first row whose middle is not before that time. */
static usec_t first_row(usec_t time, usec_t step)
{
    return clock_floor(time + step / 2 - 1, step);
}

void bins_deal(const edge_list *edges, usec_t step, move_visitor *visit, void *arg)
{
    for (int bin = 0; bin < bins_count(edges); bin++) {
        struct move move = {step, first_row(edges->at[bin], step),
                            first_row(edges->at[bin + 1], step), NO_BIN, bin};

        if (move.since < move.until && bins_home(edges, move.since, step) == bin)
            visit(&move, arg);
    }
}

void bins_refine(const edge_list *edges, usec_t longer, usec_t step, move_visitor *visit, void *arg)
{
    usec_t done = -FOREVER;

    ARRAY_FOREACH(edge, edges) {
        usec_t start = clock_floor(*edge, longer);

        if (start == *edge || *edge < done || *edge == FOREVER)
            continue;
        done = start + longer;

        struct move move = {step, start, start, bins_home(edges, start, longer), NO_BIN};
        for (; move.since < done; move.since = move.until) {
            move.to = bins_home(edges, move.since, step);
            while (move.until < done && bins_home(edges, move.until, step) == move.to)
                move.until += step;
            if (move.to != move.from)
                visit(&move, arg);
        }
    }
}
