/* A quantity over a job's whole life, in a fixed space: when the job outgrows the buckets, pairs of
 * them merge. It feeds the timeline and the verdict, never the books. */
#ifndef GPUTALLY_CORE_SERIES_H
#define GPUTALLY_CORE_SERIES_H

#include <stdbool.h>

#include "util/clock.h"

#define SERIES_BUCKETS   64
#define SERIES_TEXT_SIZE (24 + SERIES_BUCKETS * 12)

/* Zeroed, it is empty. Times count from the job's start. */
struct series {
    usec_t width;
    struct series_bucket {
        double sum;   /* of the quantity times microseconds */
        usec_t known; /* for how long it was measured */
    } at[SERIES_BUCKETS];
};

/* Records that the quantity averaged `mean` from `from` to `to`; a sign of -1 takes that back. */
void series_add(struct series *series, usec_t from, usec_t to, double mean, int sign);

/* Moves everything later by `by`, for a job that turns out to have started earlier. */
void series_shift(struct series *series, usec_t by);

/* The mean between two times. False if less than half of that span was measured. */
bool series_mean(const struct series *series, usec_t from, usec_t to, double *mean);

/* The sum of two quantities, or the higher of them, where either is known. */
void series_add_up(struct series *series, const struct series *other);
void series_keep_higher(struct series *series, const struct series *other);

/* The stored form: "WIDTH_MS:" and then, for each bucket, its mean rounded to a whole number, with
 * "@PERCENT" if only that much of it was measured, or nothing if none was. Commas separate them. */
void series_format(const struct series *series, char text[SERIES_TEXT_SIZE]);
int series_parse(const char *text, struct series *series);

#endif
