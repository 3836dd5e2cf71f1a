/* A report: what it is asked for, and its answer as JSON and as CSV. docs/reference/api.md has the
 * fields. */
#ifndef GPUTALLY_API_REPORT_H
#define GPUTALLY_API_REPORT_H

#include <stdio.h>

#include "core/rollup.h"
#include "util/calendar.h"
#include "util/json.h"

/* The first are those of a rollup. */
enum report_key {
    REPORT_DAY = ROLLUP_KEYS,
    REPORT_WEEK,
    REPORT_MONTH,
    REPORT_KEYS,
};

struct report_keys {
    int count;
    int at[REPORT_KEYS]; /* as they were given */
    unsigned set;        /* ROLLUP_BY() of each */
};

/* ---- report_keys.c ---- */

const char *report_key_name(int key);
/* Names with commas between them. */
int report_keys_parse(const char *text, struct report_keys *keys, struct error *err);

static inline enum calendar_unit report_key_unit(int key)
{
    return (enum calendar_unit)(key - REPORT_DAY);
}

/* ---- report_json.c ---- */

struct report {
    struct report_keys keys;
    struct rollup rollup;
    usec_t since, until;
    usec_t first, last; /* within those, the span that has all the bins' time */
    struct word period; /* empty if it was not asked for by one */
    double gpu_hour, kwh;
    bool by_model; /* some models have prices of their own */
    const char *currency;
};

/* It sorts the rollup's rows. NULL if memory is short. */
json_t *report_json(struct report *report);

/* ---- report_csv.c ---- */

void report_print_csv(FILE *out, const json_t *answer);

#endif
