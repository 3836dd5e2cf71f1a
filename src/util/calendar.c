/* A day is known here by its number, which counts from 1 January 1970. */
#include "util/calendar.h"

#include <stdio.h>
#include <strings.h>
#include <time.h>

#include "util/array.h"
#include "util/text.h"

#define DAY_SECONDS (DAY / SECOND)

static int64_t day_at(usec_t time)
{
    time_t seconds = (time_t)(clock_floor(time, SECOND) / SECOND);
    struct tm local = {0};

    localtime_r(&seconds, &local);
    return clock_floor(seconds + local.tm_gmtoff, DAY_SECONDS) / DAY_SECONDS;
}

/* By bisection: where clocks change at midnight, mktime() may choose either of two instants. */
static usec_t start_of(int64_t day)
{
    int64_t before = (day - 1) * DAY_SECONDS, within = (day + 1) * DAY_SECONDS;

    while (within - before > 1) {
        int64_t middle = before + (within - before) / 2;

        *(day_at(middle * SECOND) < day ? &before : &within) = middle;
    }
    return within * SECOND;
}

static struct tm date_of(int64_t day)
{
    time_t seconds = (time_t)(day * DAY_SECONDS);
    struct tm date = {0};

    gmtime_r(&seconds, &date);
    return date;
}

/* The first day of the unit that comes `later` units after the one with that day in it. */
static int64_t first_day(int64_t day, enum calendar_unit unit, int later)
{
    struct tm date = date_of(day);

    if (unit == CALENDAR_DAY)
        return day + later;
    if (unit == CALENDAR_WEEK)
        return day - (date.tm_wday + 6) % 7 + 7 * (int64_t)later;
    date.tm_mday = 1;
    date.tm_mon = unit == CALENDAR_MONTH ? date.tm_mon + later : 12 * later;
    return timegm(&date) / DAY_SECONDS;
}

usec_t calendar_floor(usec_t time, enum calendar_unit unit)
{
    return start_of(first_day(day_at(time), unit, 0));
}

usec_t calendar_next(usec_t time, enum calendar_unit unit)
{
    usec_t next = start_of(first_day(day_at(time), unit, 1));

    /* Clocks have been put back from just after midnight to the day before. */
    return next > time ? next : start_of(first_day(day_at(time), unit, 2));
}

struct word calendar_name(usec_t time, enum calendar_unit unit)
{
    struct tm date = date_of(first_day(day_at(time), unit, 0));
    struct word name = {""};

    strftime(name.text, sizeof(name.text), "%Y-%m-%d", &date);
    if (unit >= CALENDAR_MONTH)
        *strrchr(name.text, '-') = '\0';
    if (unit == CALENDAR_YEAR)
        *strrchr(name.text, '-') = '\0';
    return name;
}

static struct period period_of(int64_t day, enum calendar_unit unit, int later)
{
    return (struct period){unit, start_of(first_day(day, unit, later)),
                           start_of(first_day(day, unit, later + 1))};
}

static bool scan_date(const char *text, struct period *period)
{
    static const char form[] = "0000-00-00";
    size_t length = strlen(text);

    if (length != 4 && length != 7 && length != 10)
        return false;
    for (size_t i = 0; i < length; i++)
        if (form[i] == '-' ? text[i] != '-' : !strchr(DIGITS, text[i]))
            return false;

    const struct tm given = {.tm_year = (int)strtol(text, NULL, 10) - 1900,
                             .tm_mon = length > 4 ? (int)strtol(text + 5, NULL, 10) - 1 : 0,
                             .tm_mday = length > 7 ? (int)strtol(text + 8, NULL, 10) : 1};
    /* timegm() carries 31 April into May, which shows that the date does not exist. */
    struct tm carried = given;
    int64_t day = timegm(&carried) / DAY_SECONDS;
    *period = period_of(day,
                        length == 4   ? CALENDAR_YEAR
                        : length == 7 ? CALENDAR_MONTH
                                      : CALENDAR_DAY,
                        0);
    return day >= 0 && carried.tm_mon == given.tm_mon && carried.tm_mday == given.tm_mday;
}

int period_parse(const char *text, usec_t now, struct period *period, struct error *err)
{
    static const char *const names[][2] = {[CALENDAR_DAY] = {"today", "yesterday"},
                                           [CALENDAR_WEEK] = {"this-week", "last-week"},
                                           [CALENDAR_MONTH] = {"this-month", "last-month"},
                                           [CALENDAR_YEAR] = {"this-year", "last-year"}};

    for (enum calendar_unit unit = 0; unit < COUNT_OF(names); unit++) {
        for (int back = 0; back <= 1; back++) {
            if (strcasecmp(text, names[unit][back]) == 0) {
                *period = period_of(day_at(now), unit, -back);
                return 0;
            }
        }
    }
    if (scan_date(text, period))
        return 0;
    return error_set(err,
                     "'%.64s' is not a period such as 2026, 2026-11, 2026-11-30, this-week, "
                     "last-week, this-month or last-month",
                     text);
}
