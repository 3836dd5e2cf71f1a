#include "store/tiling.h"

const char *tiling_rows(usec_t step)
{
    return step == MINUTE ? "minutes" : step == HOUR ? "hours" : step == DAY ? "days" : "weeks";
}

static void add_tile(struct tiling *tiling, const char *rows, usec_t since, usec_t until)
{
    if (since < until)
        tiling->at[tiling->count++] = (struct tile){rows, since, until, 1};
    else if (since > until)
        tiling->at[tiling->count++] = (struct tile){rows, until, since, -1};
}

struct tiling tiling_of(struct window window, usec_t longest, usec_t summed_since)
{
    static const usec_t steps[] = {MINUTE, HOUR, DAY, WEEK};
    struct tiling tiling = {0};
    int size = 0;

    for (; size + 1 < (int)COUNT_OF(steps) && steps[size] < longest; size++) {
        usec_t step = steps[size + 1], first = clock_floor(window.since + step - 1, step);
        usec_t last = window.until == FOREVER ? FOREVER : clock_floor(window.until, step);

        if (first >= last)
            break;
        if (size > 0 && first - window.since > step / 2 && first - step >= summed_since)
            first -= step;
        if (size > 0 && window.until - last > step / 2 && last >= summed_since)
            last += step;
        add_tile(&tiling, tiling_rows(steps[size]), window.since, first);
        add_tile(&tiling, tiling_rows(steps[size]), last, window.until);
        window = (struct window){first, last};
    }
    add_tile(&tiling, tiling_rows(steps[size]), window.since, max64(window.since, window.until));
    return tiling;
}
