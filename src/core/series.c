#include "core/series.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define FIRST_WIDTH (250 * MSEC)
#define LARGEST     9999999 /* keeps the text within its size */

static void widen(struct series *series)
{
    for (int i = 0; i < SERIES_BUCKETS / 2; i++) {
        const struct series_bucket *pair = &series->at[2 * i];

        series->at[i] =
            (struct series_bucket){pair[0].sum + pair[1].sum, pair[0].known + pair[1].known};
    }
    memset(&series->at[SERIES_BUCKETS / 2], 0, sizeof(series->at) / 2);
    series->width *= 2;
}

static usec_t overlap(const struct series *series, usec_t bucket, usec_t from, usec_t to)
{
    return min64(to, (bucket + 1) * series->width) - max64(from, bucket * series->width);
}

void series_add(struct series *series, usec_t from, usec_t to, double mean, int sign)
{
    from = max64(from, 0);
    if (from >= to)
        return;
    if (series->width == 0)
        series->width = FIRST_WIDTH;
    while (to > series->width * SERIES_BUCKETS)
        widen(series);
    for (usec_t i = from / series->width; i * series->width < to; i++) {
        struct series_bucket *bucket = &series->at[i];
        usec_t span = sign * overlap(series, i, from, to);

        bucket->sum += mean * (double)span;
        bucket->known += span;
        /* What is taken back may have been rounded in storage since it was added. */
        if (bucket->known <= 0)
            *bucket = (struct series_bucket){0, 0};
        else if (bucket->sum < 0)
            bucket->sum = 0;
    }
}

void series_shift(struct series *series, usec_t by)
{
    struct series old = *series;

    memset(series, 0, sizeof(*series));
    for (int i = 0; i < SERIES_BUCKETS; i++) {
        usec_t from = by + i * old.width;

        if (old.at[i].known > 0)
            series_add(series, from, from + old.at[i].known,
                       old.at[i].sum / (double)old.at[i].known, 1);
    }
}

bool series_mean(const struct series *series, usec_t from, usec_t to, double *mean)
{
    usec_t known = 0;
    double sum = 0;

    from = max64(from, 0);
    if (series->width == 0)
        return false;
    for (usec_t i = from / series->width; i < SERIES_BUCKETS && i * series->width < to; i++) {
        const struct series_bucket *bucket = &series->at[i];
        usec_t part = min64(bucket->known, overlap(series, i, from, to));

        if (part > 0) {
            sum += bucket->sum / (double)bucket->known * (double)part;
            known += part;
        }
    }
    if (known == 0 || known * 2 < to - from)
        return false;
    *mean = sum / (double)known;
    return true;
}

static double mean_of(struct series_bucket bucket)
{
    return bucket.known > 0 ? bucket.sum / (double)bucket.known : 0;
}

static void combine(struct series *series, const struct series *with, bool add)
{
    struct series other = *with;

    while (series->width > 0 && series->width < other.width)
        widen(series);
    while (other.width > 0 && other.width < series->width)
        widen(&other);
    series->width = max64(series->width, other.width);
    for (int i = 0; i < SERIES_BUCKETS; i++) {
        double one = mean_of(series->at[i]), another = mean_of(other.at[i]);
        usec_t known = max64(series->at[i].known, other.at[i].known);

        series->at[i] = (struct series_bucket){
            (add ? one + another : fmax(one, another)) * (double)known, known};
    }
}

void series_add_up(struct series *series, const struct series *other)
{
    combine(series, other, true);
}

void series_keep_higher(struct series *series, const struct series *other)
{
    combine(series, other, false);
}

void series_format(const struct series *series, char text[SERIES_TEXT_SIZE])
{
    int count = SERIES_BUCKETS;

    while (count > 0 && series->at[count - 1].known == 0)
        count--;
    char *next = text + sprintf(text, "%lld:", (long long)(series->width / MSEC));
    for (int i = 0; i < count; i++) {
        const struct series_bucket *bucket = &series->at[i];

        if (i > 0)
            *next++ = ',';
        if (bucket->known == 0)
            continue;
        int percent = (int)max64((bucket->known * 100 + series->width / 2) / series->width, 1);
        double mean = bucket->sum / (double)bucket->known;
        next += sprintf(next, "%d", mean > LARGEST ? LARGEST : (int)(mean + 0.5));
        if (percent < 100)
            next += sprintf(next, "@%d", percent);
    }
    *next = '\0';
}

int series_parse(const char *text, struct series *series)
{
    char *next;
    long long width = strtoll(text, &next, 10);

    memset(series, 0, sizeof(*series));
    if (*next != ':' || width < 0 || width > 3650 * DAY / MSEC)
        return -1;
    series->width = width * MSEC;
    for (int i = 0; *next; i++) {
        const char *field = next + 1;
        long mean = strtol(field, &next, 10), percent = next == field ? 0 : 100;

        if (*next == '@')
            percent = strtol(next + 1, &next, 10);
        if (i >= SERIES_BUCKETS || (*next && *next != ',') || mean < 0 || mean > LARGEST ||
            percent < 0 || percent > 100)
            return -1;
        series->at[i].known = series->width / 100 * percent;
        series->at[i].sum = (double)mean * (double)series->at[i].known;
    }
    return 0;
}
