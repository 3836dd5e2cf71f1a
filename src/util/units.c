#include "util/units.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <time.h>

#include "util/array.h"
#include "util/text.h"

#define LONGEST_DURATION (36525 * DAY)
#define MONTH            (LONGEST_DURATION / 1200) /* so that twelve make a year */

int integer_parse(const char *text, int64_t least, int64_t most, int64_t *value, struct error *err)
{
    char *end;

    errno = 0;
    long long number = strtoll(text, &end, 10);
    if (!isdigit((unsigned char)text[text[0] == '-']) || *end)
        return error_set(err, "'%.64s' is not a whole number", text);
    if (errno || number < least || number > most)
        return error_set(err, "'%.64s' is not between %" PRId64 " and %" PRId64, text, least, most);
    *value = number;
    return 0;
}

int64_t integer_or(const char *text, int64_t least, int64_t most, int64_t otherwise)
{
    int64_t value;

    return integer_parse(text, least, most, &value, NULL) == 0 ? value : otherwise;
}

/* Reads digits with an optional point, whatever the locale. Returns the rest, or NULL. */
static const char *scan_decimal(const char *text, double *value)
{
    double digits = 0, scale = 1;
    bool point = false, any = false;

    for (; isdigit((unsigned char)*text) || (*text == '.' && !point); text++) {
        if (*text == '.') {
            point = true;
            continue;
        }
        digits = digits * 10 + (*text - '0');
        scale *= point ? 10 : 1;
        any = true;
    }
    *value = digits / scale;
    return any && digits < 1e30 && scale < 1e30 ? text : NULL;
}

int decimal_parse(const char *text, double *value, struct error *err)
{
    const char *rest = scan_decimal(text, value);

    return rest && !*rest ? 0 : error_set(err, "'%.64s' is not a number such as 2 or 0.25", text);
}

static usec_t duration_unit(const char *name, size_t length)
{
    static const struct {
        const char *names;
        usec_t value;
    } units[] = {
        {"ms", MSEC},
        {"s sec secs second seconds", SECOND},
        {"m min mins minute minutes", MINUTE},
        {"h hr hrs hour hours", HOUR},
        {"d day days", DAY},
        {"w week weeks", 7 * DAY},
        {"mo month months", MONTH},
    };
    char lower[8] = "";

    if (length >= sizeof(lower))
        return 0;
    for (size_t i = 0; i < length; i++)
        lower[i] = (char)tolower((unsigned char)name[i]);
    for (size_t i = 0; i < COUNT_OF(units); i++)
        if (text_in_list(units[i].names, lower))
            return units[i].value;
    return 0;
}

/* The scanners of durations return 1 for a duration, 0 for text of some other form, and -1, with
 * the reason, for text of their form that might be misread. */

/* "2d 12h" */
static int scan_units(const char *text, double *total, struct error *err)
{
    const char *next = text;
    usec_t last = FOREVER;
    bool in_order = true;
    double of_m = -1; /* the number before a capital M */

    *total = 0;
    do {
        size_t length = 0;
        double number;

        if (!(next = scan_decimal(next, &number)))
            return 0;
        next += strspn(next, " \t");
        while (isalpha((unsigned char)next[length]))
            length++;

        usec_t unit = duration_unit(next, length);
        if (!unit)
            return 0;
        if (length == 1 && *next == 'M')
            of_m = number;
        in_order &= unit < last;
        last = unit;
        *total += number * (double)unit;
        next += length + strspn(next + length, " \t");
    } while (*next);
    if (of_m >= 0)
        return error_set(err, "'%.64s' is ambiguous: write %gmin for minutes, or %gmo for months",
                         text, of_m, of_m);
    if (!in_order)
        return error_set(err,
                         "'%.64s' must give each unit once, the largest first; m is minutes, and "
                         "mo is months",
                         text);
    return 1;
}

/* As batch systems write a time limit: H:M:S, D-H, D-H:M or D-H:M:S. */
static int scan_limit(const char *text, double *total, struct error *err)
{
    static const usec_t units[] = {DAY, HOUR, MINUTE, SECOND};
    size_t first = text[strspn(text, DIGITS)] == '-' ? 0 : 1, at = first;
    double fields[COUNT_OF(units)];
    bool in_range = true;

    *total = 0;
    for (const char *next = text;; at++) {
        size_t length = strspn(next, DIGITS);

        if (at == COUNT_OF(units) || length == 0 || (at > first && length > 2) ||
            scan_decimal(next, &fields[at]) != next + length)
            return 0;
        in_range &= at == first || fields[at] * (double)units[at] < (double)units[at - 1];
        *total += fields[at] * (double)units[at];
        next += length;
        if (!*next)
            break;
        if (*next++ != (at == 0 ? '-' : ':'))
            return 0;
    }
    if (at == first)
        return 0;
    if (!in_range)
        return error_set(err, "'%.64s' has more than 23 hours, or 59 minutes or seconds", text);
    /* To some batch systems this is hours and minutes, and to others minutes and seconds. */
    if (first == 1 && at == 2)
        return error_set(err, "'%.64s' is ambiguous: write %.0fh%02.0fm or %.0fm%02.0fs", text,
                         fields[1], fields[2], fields[1], fields[2]);
    return 1;
}

static int scan_duration(const char *text, usec_t *value, struct error *err)
{
    double total = 0;
    int found = text_equal(text, "0") ? 1 : scan_units(text, &total, err);

    if (found == 0)
        found = scan_limit(text, &total, err);
    if (found > 0 && total > (double)LONGEST_DURATION)
        return error_set(err, "'%.64s' is longer than the limit of 100 years", text);
    if (found > 0)
        *value = (usec_t)(total + 0.5);
    return found;
}

int duration_parse(const char *text, usec_t *value, struct error *err)
{
    int found = scan_duration(text, value, err);

    if (found == 0)
        return error_set(
            err, "'%.64s' is not a duration such as 90s, 30m, 2h, 7d, 3mo or 1-12:00:00", text);
    return found < 0 ? -1 : 0;
}

int size_parse(const char *text, int64_t *bytes, struct error *err)
{
    static const char prefixes[] = "KMGT";
    double number;
    const char *unit = scan_decimal(text, &number);

    if (unit) {
        unit += strspn(unit, " \t");
        const char *prefix = *unit ? strchr(prefixes, toupper((unsigned char)*unit)) : NULL;
        if (prefix) {
            number *= (double)((int64_t)1 << 10 * (prefix - prefixes + 1));
            unit += strcasecmp(unit + 1, "iB") == 0 ? 2 : 1;
        }
    }
    if (!unit || (*unit && strcasecmp(unit, "B") != 0))
        return error_set(err, "'%.64s' is not a size such as 512M or 8G", text);
    if (number > 1e18)
        return error_set(err, "'%.64s' is too large", text);
    *bytes = (int64_t)number;
    return 0;
}

/* Reads `lead` (unless 0) and then exactly `digits` digits, and moves on only if they are there. */
static bool scan_field(const char **text, char lead, int digits, int *value)
{
    const char *next = *text;
    int number = 0;

    if (lead && *next++ != lead)
        return false;
    for (; digits > 0; digits--, next++) {
        if (!isdigit((unsigned char)*next))
            return false;
        number = number * 10 + (*next - '0');
    }
    *text = next;
    *value = number;
    return true;
}

static bool scan_zone(const char *text, int *east)
{
    int sign = *text == '-' ? -1 : 1, hours, minutes = 0;

    *east = 0;
    if (strcasecmp(text, "Z") == 0)
        return true;
    if (!scan_field(&text, sign < 0 ? '-' : '+', 2, &hours))
        return false;
    if (!scan_field(&text, ':', 2, &minutes))
        scan_field(&text, 0, 2, &minutes);
    *east = sign * (hours * 3600 + minutes * 60);
    return !*text && hours < 24 && minutes < 60;
}

static bool scan_date(const char *text, usec_t *value)
{
    struct tm tm = {.tm_isdst = -1};
    double fraction = 0;
    int east = 0;

    if (!scan_field(&text, 0, 4, &tm.tm_year) || !scan_field(&text, '-', 2, &tm.tm_mon) ||
        !scan_field(&text, '-', 2, &tm.tm_mday))
        return false;
    if (*text) {
        if (!strchr("Tt ", *text++) || !scan_field(&text, 0, 2, &tm.tm_hour) ||
            !scan_field(&text, ':', 2, &tm.tm_min))
            return false;
        if (scan_field(&text, ':', 2, &tm.tm_sec) && *text == '.' &&
            !(text = scan_decimal(text, &fraction)))
            return false;
    }
    tm.tm_year -= 1900;
    tm.tm_mon -= 1;

    /* timegm() carries 31 April into May, which shows that the date does not exist. */
    struct tm carried = tm;
    time_t utc = timegm(&carried);
    if (carried.tm_mday != tm.tm_mday || carried.tm_mon != tm.tm_mon || carried.tm_min != tm.tm_min)
        return false;
    if (*text && !scan_zone(text, &east))
        return false;
    *value = (*text ? utc - east : mktime(&tm)) * SECOND + (usec_t)(fraction * 1e6 + 0.5);
    return true;
}

static usec_t local_midnight(usec_t now, int days_back)
{
    time_t seconds = now / SECOND;
    struct tm tm;

    localtime_r(&seconds, &tm);
    tm.tm_hour = tm.tm_min = tm.tm_sec = 0;
    tm.tm_mday -= days_back;
    tm.tm_isdst = -1;
    return mktime(&tm) * SECOND;
}

static int parse_ago(const char *text, usec_t now, usec_t *value, struct error *err)
{
    bool colon = strchr(text, ':'), part_of_date = !colon && strchr(text + (*text == '-'), '-');
    usec_t ago;
    /* 2026-11 and 12-20 must not pass for days and hours. */
    int found = part_of_date ? 0 : scan_duration(text + (*text == '-'), &ago, err);

    if (found == 0)
        return error_set(err,
                         "'%.64s' is not a time such as 2026-03-01, 2026-03-01T09:30, today, or a "
                         "duration ago such as 2h, 7d or 3mo",
                         text);
    if (found < 0)
        return err && colon ? error_set(err, "%s; a time of day needs its date", err->text) : -1;
    *value = now - ago;
    return 0;
}

int time_parse(const char *text, usec_t now, usec_t *value, struct error *err)
{
    double seconds;

    if (strcasecmp(text, "now") == 0)
        *value = now;
    else if (strcasecmp(text, "today") == 0)
        *value = local_midnight(now, 0);
    else if (strcasecmp(text, "yesterday") == 0)
        *value = local_midnight(now, 1);
    else if (decimal_parse(text + (*text == '@'), &seconds, NULL) == 0 &&
             (seconds >= 1e8 || seconds == 0) && seconds < 1e11) /* 2026 and 20261225 are not */
        *value = (usec_t)(seconds * 1e6);
    else if (!scan_date(text, value))
        return parse_ago(text, now, value, err);
    return 0;
}

struct word duration_format(usec_t value)
{
    long long s = (value + SECOND / 2) / SECOND;
    struct word word;

    if (value > 0 && value < SECOND && value % (50 * MSEC) == 0)
        snprintf(word.text, sizeof(word.text), "%gs", clock_seconds(value));
    else if (value % SECOND != 0 && value < MINUTE - 50 * MSEC)
        snprintf(word.text, sizeof(word.text), "%.1fs", clock_seconds(value));
    else if (s < 60)
        snprintf(word.text, sizeof(word.text), "%llds", s);
    else if (s < 3600)
        snprintf(word.text, sizeof(word.text), "%lldm%02llds", s / 60, s % 60);
    else if (s < 86400)
        snprintf(word.text, sizeof(word.text), "%lldh%02lldm", s / 3600, s / 60 % 60);
    else
        snprintf(word.text, sizeof(word.text), "%lldd%02lldh", s / 86400, s / 3600 % 24);
    return word;
}

struct word size_format(int64_t bytes)
{
    double mib = (double)bytes / (1 << 20);
    struct word word;

    if (mib < 1023.5)
        snprintf(word.text, sizeof(word.text), "%.0f MiB", mib);
    else
        snprintf(word.text, sizeof(word.text), "%.1f GiB", mib / 1024);
    return word;
}

struct word energy_format(double joules)
{
    struct word word;

    if (joules < 36000)
        snprintf(word.text, sizeof(word.text), "%.2f Wh", joules / 3600);
    else if (joules < 3.6e6)
        snprintf(word.text, sizeof(word.text), "%.1f Wh", joules / 3600);
    else
        snprintf(word.text, sizeof(word.text), "%.1f kWh", joules / 3.6e6);
    return word;
}

struct word money_format(double amount)
{
    struct word word;

    /* printf() would round 0.125 to even, and 2.675 by its binary value. */
    snprintf(word.text, sizeof(word.text), "%.2f", amount * (1 + 1e-14));
    return word;
}

struct word time_format(usec_t wall)
{
    time_t seconds = clock_floor(wall, SECOND) / SECOND;
    struct word word = {""};
    struct tm tm;

    if (gmtime_r(&seconds, &tm))
        strftime(word.text, sizeof(word.text), "%Y-%m-%dT%H:%M:%S", &tm);
    text_append(word.text, sizeof(word.text), ".%03dZ", (int)((wall - seconds * SECOND) / MSEC));
    return word;
}

struct word time_format_local(usec_t wall)
{
    time_t seconds = wall / SECOND;
    struct word word = {""};
    struct tm tm;

    if (localtime_r(&seconds, &tm))
        strftime(word.text, sizeof(word.text), "%Y-%m-%d %H:%M:%S", &tm);
    return word;
}
