/* Days, weeks and months in this process's time zone. A week begins on Monday. */
#ifndef GPUTALLY_UTIL_CALENDAR_H
#define GPUTALLY_UTIL_CALENDAR_H

#include "util/units.h"

enum calendar_unit {
    CALENDAR_DAY,
    CALENDAR_WEEK,
    CALENDAR_MONTH,
    CALENDAR_YEAR,
};

/* The first instant of the unit that has `time` in it, and of the one after that. */
usec_t calendar_floor(usec_t time, enum calendar_unit unit);
usec_t calendar_next(usec_t time, enum calendar_unit unit);
/* "2026-11-30", "2026-11" or "2026". A week has the date of its Monday. */
struct word calendar_name(usec_t time, enum calendar_unit unit);

struct period {
    enum calendar_unit unit;
    usec_t since, until;
};

/* "2026", "2026-11", "2026-11-30"; "today", "yesterday"; or "this-" or "last-" and then "week",
 * "month" or "year". */
int period_parse(const char *text, usec_t now, struct period *period, struct error *err);

#endif
