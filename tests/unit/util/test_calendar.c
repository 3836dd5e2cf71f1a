#include <stdlib.h>
#include <time.h>

#include "unit.h"
#include "util/array.h"
#include "util/calendar.h"

static void use_zone(const char *zone)
{
    setenv("TZ", zone, 1);
    tzset();
}

static void periods_are_local_ones(void **state)
{
    static const char berlin[] = "CET-1CEST,M3.5.0,M10.5.0/3";
    static const struct {
        const char *zone, *text, *name, *since, *until;
    } cases[] = {
        {berlin, "2026", "2026", "2025-12-31T23:00", "2026-12-31T23:00"},
        {berlin, "2026-10", "2026-10", "2026-09-30T22:00", "2026-10-31T23:00"},
        {berlin, "2026-03-29", "2026-03-29", "2026-03-28T23:00", "2026-03-29T22:00"},
        {berlin, "This-Week", "2026-12-28", "2026-12-27T23:00", "2027-01-03T23:00"},
        {berlin, "last-week", "2026-12-21", "2026-12-20T23:00", "2026-12-27T23:00"},
        {berlin, "this-month", "2027-01", "2026-12-31T23:00", "2027-01-31T23:00"},
        {berlin, "last-month", "2026-12", "2026-11-30T23:00", "2026-12-31T23:00"},
        {"UTC0", "last-month", "2026-11", "2026-11-01T00:00", "2026-12-01T00:00"},
        {"IST-5:30", "2024-02-29", "2024-02-29", "2024-02-28T18:30", "2024-02-29T18:30"},
        /* In Havana, one midnight is left out and one comes twice. */
        {"CST5CDT,M3.2.0/0,M11.1.0/1", "2026-03-08", "2026-03-08", "2026-03-08T05:00",
         "2026-03-09T04:00"},
        {"CST5CDT,M3.2.0/0,M11.1.0/1", "2026-11-01", "2026-11-01", "2026-11-01T04:00",
         "2026-11-02T05:00"},
    };
    struct period period;
    usec_t now;

    (void)state;
    assert_int_equal(time_parse("2026-12-31T23:30Z", 0, &now, NULL), 0);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        use_zone(cases[i].zone);
        assert_int_equal(period_parse(cases[i].text, now, &period, NULL), 0);
        assert_contains(time_format(period.since).text, cases[i].since);
        assert_contains(time_format(period.until).text, cases[i].until);
        assert_string_equal(calendar_name(period.until - 1, period.unit).text, cases[i].name);
        assert_int_equal(calendar_floor(period.until - 1, period.unit), period.since);
        assert_int_equal(calendar_next(period.since, period.unit), period.until);
    }
}

static void what_is_no_period_is_quoted(void **state)
{
    static const char *const bad[] = {"",         "26",         "2026-13",  "2026-00", "2026-02-30",
                                      "2026-1",   "2026/11",    "1969",     "202611",  "next-month",
                                      "2026-11-", "2026-11-00", "november", "30d"};
    struct period period;
    struct error err;

    (void)state;
    for (size_t i = 0; i < COUNT_OF(bad); i++) {
        assert_int_equal(period_parse(bad[i], 0, &period, &err), -1);
        assert_contains(err.text, bad[i]);
    }
}

static void half_a_cent_is_rounded_up(void **state)
{
    (void)state;
    assert_string_equal(money_format(0.125).text, "0.13");
    assert_string_equal(money_format(2.675).text, "2.68");
    assert_string_equal(money_format(1234567.894999).text, "1234567.89");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(periods_are_local_ones),
        cmocka_unit_test(what_is_no_period_is_quoted),
        cmocka_unit_test(half_a_cent_is_rounded_up),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
