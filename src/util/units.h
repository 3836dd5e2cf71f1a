/* The one place that reads and writes numbers, durations, sizes and times. A parser takes the whole
 * string or fails, and its error quotes the text. */
#ifndef GPUTALLY_UTIL_UNITS_H
#define GPUTALLY_UTIL_UNITS_H

#include <stdint.h>

#include "util/clock.h"
#include "util/error.h"

/* Formatters return this by value, so that a call can stand among printf's arguments. */
struct word {
    char text[40];
};

int integer_parse(const char *text, int64_t least, int64_t most, int64_t *value, struct error *err);
/* The same, for text that may hold no such number. */
int64_t integer_or(const char *text, int64_t least, int64_t most, int64_t otherwise);
/* Digits with an optional decimal point; no sign or exponent. */
int decimal_parse(const char *text, double *value, struct error *err);
/* "250ms", "90s", "1.5h", "2d 12h", "1w", "3mo", "02:00:00", "1-12"; at most 100 years. Only 0
 * needs no unit. What has two readings, as "3M" and "02:00" have, is refused. */
int duration_parse(const char *text, usec_t *value, struct error *err);
/* "512", "64K", "8G", "1.5GiB", "300MB": all are powers of 1024. */
int size_parse(const char *text, int64_t *bytes, struct error *err);
/* RFC 3339; a local date with an optional time; "now", "today", "yesterday"; seconds since 1970;
 * or a duration, meaning that long before `now`. */
int time_parse(const char *text, usec_t now, usec_t *value, struct error *err);

struct word duration_format(usec_t value); /* "3.2s", "4m05s", "2h10m", "3d04h" */
struct word size_format(int64_t bytes);    /* "70.0 GiB" */
struct word energy_format(double joules);  /* "0.42 Wh", "12.5 kWh" */
struct word money_format(double amount);   /* "12.35", of which half a cent is rounded up */
struct word time_format(usec_t wall);      /* RFC 3339, in UTC, to the millisecond */
struct word time_format_local(usec_t wall);

#endif
