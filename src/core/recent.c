#include "core/recent.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The share of a stretch by which earlier joins are taken to have moved its work. */
#define UNEVENNESS 0.005
#define SHORTEST   (5 * SECOND)
#define LONGEST    (36500 * DAY)

/* By how much the mean back to their boundary, which is `age` ago, would change if they were one.
 */
static double cost_of_joining(struct recent_stretch a, struct recent_stretch b, usec_t age)
{
    double moved = (double)a.busy * (double)b.time - (double)b.busy * (double)a.time;
    double time = (double)(a.time + b.time);

    return moved == 0 ? 0 : (fabs(moved) / time + UNEVENNESS * time) / (double)age;
}

/* Joins two stretches if it must, or if nothing is lost by that. */
static void begin_stretch(struct recent *recent)
{
    struct recent_stretch *at = recent->at;
    int count = 1, cheapest = 0;
    double least = INFINITY;

    for (usec_t age = at[0].time; count < RECENT_STRETCHES && at[count].time > 0;
         age += at[count++].time) {
        double cost = cost_of_joining(at[count - 1], at[count], age);

        if (cost < least) {
            least = cost;
            cheapest = count;
        }
    }
    if (count == RECENT_STRETCHES || least == 0) {
        at[cheapest].time += at[cheapest - 1].time;
        at[cheapest].busy += at[cheapest - 1].busy;
        count = cheapest - 1;
    }
    memmove(at + 1, at, (size_t)count * sizeof(*at));
    at[0] = (struct recent_stretch){0, 0};
}

void recent_add(struct recent *recent, usec_t span, double use)
{
    if (recent->at[0].time >= SHORTEST)
        begin_stretch(recent);
    recent->at[0].time += span;
    recent->at[0].busy += (usec_t)(use * (double)span + 0.5);
}

usec_t recent_length(const struct recent *recent)
{
    usec_t length = 0;

    for (int i = 0; i < RECENT_STRETCHES; i++)
        length += recent->at[i].time;
    return length;
}

usec_t recent_work(const struct recent *recent, usec_t span)
{
    usec_t work = 0;

    for (int i = 0; i < RECENT_STRETCHES && span > 0; span -= recent->at[i++].time) {
        struct recent_stretch stretch = recent->at[i];

        work += span >= stretch.time
                    ? stretch.busy
                    : (usec_t)((double)stretch.busy * (double)span / (double)stretch.time);
    }
    return work;
}

/* Work is rounded up. */
void recent_format(const struct recent *recent, char text[RECENT_TEXT_SIZE])
{
    char *next = text;

    *next = '\0';
    for (int i = 0; i < RECENT_STRETCHES && recent->at[i].time > 0; i++) {
        long long time = (min64(recent->at[i].time, LONGEST) + MSEC - 1) / MSEC;

        next += sprintf(next, "%s%lld:%lld", i ? "," : "", time,
                        (long long)min64((recent->at[i].busy + MSEC - 1) / MSEC, time));
    }
}

int recent_parse(const char *text, struct recent *recent)
{
    *recent = (struct recent){0};
    for (int i = 0; *text; i++) {
        char *end;
        long long time = strtoll(text, &end, 10);
        long long busy = *end == ':' && end[1] != ',' && end[1] ? strtoll(end + 1, &end, 10) : -1;

        if (i == RECENT_STRETCHES || time <= 0 || time > LONGEST / MSEC || busy < 0 ||
            busy > time || (*end && *end != ','))
            return -1;
        recent->at[i] = (struct recent_stretch){time * MSEC, busy * MSEC};
        text = end + (*end == ',');
    }
    return 0;
}
