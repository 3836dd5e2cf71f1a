#include <stdlib.h>
#include <time.h>

#include "unit.h"
#include "util/array.h"
#include "util/units.h"

static void durations_are_read_as_people_write_them(void **state)
{
    static const struct {
        const char *text;
        usec_t value;
    } good[] = {
        {"0", 0},
        {"250ms", 250 * MSEC},
        {"90s", 90 * SECOND},
        {"1.5h", 90 * MINUTE},
        {"30 Min", 30 * MINUTE},
        {"2d 12h", 60 * HOUR},
        {"1h30m", 90 * MINUTE},
        {"1w", 7 * DAY},
        {"2H", 2 * HOUR},
        {"12mo", 365 * DAY + 6 * HOUR},
        {"24 Months", 730 * DAY + 12 * HOUR},
        {"02:00:00", 2 * HOUR},
        {"100:01:02", 100 * HOUR + 62 * SECOND},
        {"1-00:00:00", DAY},
        {"2-12", 60 * HOUR},
        {"2-0:30", 48 * HOUR + 30 * MINUTE},
    };
    static const char *const bad[] = {
        "",          "5",      "-1s",     "1,5h",     "h",       "1y",      "1e3s",  "1h 5",
        "1..2s",     "99999w", "1-",      "1:",       "1:2:3:4", "1-2-3",   "1:2-3", "1-2:3:4:5",
        "1.5:00:00", "1-24",   "0:60:00", "1-0:0:60", "0:0:001", "99999-0", "1h 1h", "1m 2d"};
    struct error err;
    usec_t value;

    (void)state;
    for (size_t i = 0; i < COUNT_OF(good); i++) {
        assert_int_equal(duration_parse(good[i].text, &value, &err), 0);
        assert_int_equal(value, good[i].value);
    }
    for (size_t i = 0; i < COUNT_OF(bad); i++) {
        assert_int_equal(duration_parse(bad[i], &value, &err), -1);
        assert_contains(err.text, bad[i]);
    }
}

static void what_has_two_readings_is_refused_with_both(void **state)
{
    static const char *const cases[][3] = {
        {"3M", "3min", "3mo"},
        {"1.5 M", "1.5min", "1.5mo"},
        {"6M 2d", "6min", "6mo"},
        {"02:00", "2h00m", "2m00s"},
    };
    struct error as_duration, as_time;
    usec_t value;

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_int_equal(duration_parse(cases[i][0], &value, &as_duration), -1);
        assert_int_equal(time_parse(cases[i][0], 0, &value, &as_time), -1);
        assert_int_equal(time_parse(cases[i][0], 0, &value, NULL), -1);
        assert_contains(as_duration.text, cases[i][1]);
        assert_contains(as_duration.text, cases[i][2]);
        assert_contains(as_time.text, as_duration.text);
    }
}

static void sizes_and_integers_keep_to_their_limits(void **state)
{
    int64_t value;

    (void)state;
    assert_int_equal(size_parse("1.5GiB", &value, NULL), 0);
    assert_int_equal(value, 3LL << 29);
    assert_int_equal(size_parse("64kb", &value, NULL), 0);
    assert_int_equal(value, 65536);
    assert_int_equal(size_parse("8X", &value, NULL), -1);
    assert_int_equal(size_parse("99999999T", &value, NULL), -1);
    assert_int_equal(integer_parse("-7", -7, 7, &value, NULL), 0);
    assert_int_equal(value, -7);
    assert_int_equal(integer_parse("8", -7, 7, &value, NULL), -1);
    assert_int_equal(integer_parse(" 1", 0, 7, &value, NULL), -1);
    assert_int_equal(integer_parse("99999999999999999999", 0, INT64_MAX, &value, NULL), -1);
}

static void times_are_absolute_local_or_ago(void **state)
{
    const usec_t noon = 1772366400 * SECOND; /* 2026-03-01T12:00:00Z */
    const struct {
        const char *text;
        usec_t value;
    } good[] = {
        {"2026-03-01T12:00:00Z", noon}, {"2026-03-01t17:30:00.25+05:30", noon + 250 * MSEC},
        {"2026-03-01 14:00", noon},     {"2026-03-01", noon - 14 * HOUR},
        {"today", noon - 14 * HOUR},    {"Yesterday", noon - 38 * HOUR},
        {"1772366400", noon},           {"7d", noon - 7 * DAY},
        {"1-00:00:00", noon - DAY},     {"-02:00:00", noon - 2 * HOUR},
    };
    static const char *const bad[] = {"2026-02-30",  "01/02/2026", "20260301", "2026-03-01T25:00",
                                      "2026-03-01T", "soon",       "2026-11",  "12-20",
                                      "26-03-01",    "",           "-"};
    usec_t value;

    (void)state;
    setenv("TZ", "EET-2", 1);
    tzset();
    for (size_t i = 0; i < COUNT_OF(good); i++) {
        assert_int_equal(time_parse(good[i].text, noon, &value, NULL), 0);
        assert_int_equal(value, good[i].value);
    }
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_int_equal(time_parse(bad[i], noon, &value, NULL), -1);
    assert_string_equal(time_format(noon + 1500).text, "2026-03-01T12:00:00.001Z");
    assert_string_equal(time_format_local(noon).text, "2026-03-01 14:00:00");
}

static void amounts_are_written_in_a_fitting_unit(void **state)
{
    (void)state;
    assert_string_equal(duration_format(3240 * MSEC).text, "3.2s");
    assert_string_equal(duration_format(59980 * MSEC).text, "1m00s");
    assert_string_equal(duration_format(130 * MINUTE).text, "2h10m");
    assert_string_equal(duration_format(76 * HOUR).text, "3d04h");
    assert_string_equal(size_format(70LL << 30).text, "70.0 GiB");
    assert_string_equal(size_format(300 << 20).text, "300 MiB");
    assert_string_equal(energy_format(7.2e6).text, "2.0 kWh");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(durations_are_read_as_people_write_them),
        cmocka_unit_test(what_has_two_readings_is_refused_with_both),
        cmocka_unit_test(sizes_and_integers_keep_to_their_limits),
        cmocka_unit_test(times_are_absolute_local_or_ago),
        cmocka_unit_test(amounts_are_written_in_a_fitting_unit),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
