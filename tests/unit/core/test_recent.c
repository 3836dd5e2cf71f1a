#include "core/recent.h"

#include <math.h>

#include "random.h"
#include "unit.h"

#define STEP   (2 * SECOND)
#define STEPS  (12 * HOUR / STEP)
#define WINDOW (2 * HOUR)

static void even_use_is_exact_and_takes_little_room(void **state)
{
    struct recent recent = {0};

    (void)state;
    for (usec_t time = 0; time < 31 * HOUR; time += STEP)
        recent_add(&recent, STEP, time < 30 * HOUR ? 1 : 0.03);
    assert_int_equal(recent_length(&recent), 31 * HOUR);
    assert_int_equal(recent_work(&recent, HOUR), 108 * SECOND);
    assert_int_equal(recent_work(&recent, WINDOW), HOUR + 108 * SECOND);
    assert_int_equal(recent_work(&recent, FOREVER), 30 * HOUR + 108 * SECOND);
    assert_int_equal(recent.at[4].time, 0);
}

/* Lives of phases: idle, even, noisy, or in bursts. A mean that is too low could stop a job. */
static void a_mean_near_the_limit_is_close_to_the_truth(void **state)
{
    static double sums[STEPS + 1];
    double most_under = 0, errors = 0;
    int looks = 0;

    (void)state;
    for (uint64_t round = 0; round < 100; round++) {
        struct recent recent = {0};
        uint64_t seed = round;
        int64_t kind = 0, left = 0, period = 1;
        double level = 0;

        for (int i = 0; i < STEPS; i++, left--) {
            if (left == 0) {
                kind = random_below(&seed, 4);
                left = 30 << random_below(&seed, 9);
                period = 15 << random_below(&seed, 7);
                level = random_below(&seed, 6) ? (double)random_below(&seed, 100) / 1000 : 0.9;
            }

            double use = kind == 0   ? 0
                         : kind == 1 ? level
                         : kind == 2 ? level * (double)random_below(&seed, 111) / 100
                                     : (double)(i % period) < level * (double)period;
            recent_add(&recent, STEP, use);
            sums[i + 1] = sums[i] + use;
            if (i < WINDOW / STEP || i % 30)
                continue;

            double truth = (sums[i + 1] - sums[i + 1 - WINDOW / STEP]) * STEP / WINDOW;
            double told = (double)recent_work(&recent, WINDOW) / WINDOW;
            if (fmin(truth, told) > 0.1)
                continue;
            most_under = fmax(most_under, truth - told);
            errors += fabs(truth - told);
            looks++;
        }
    }
    print_message("%d looks: mean error %.4f, at most %.4f under\n", looks, errors / looks,
                  most_under);
    assert_true(looks > 10000 && errors / looks < 0.001 && most_under < 0.015);
}

static void its_text_is_read_back_and_other_text_refused(void **state)
{
    static const char *const bad[] = {
        "5",
        "5:",
        "5:6",
        "0:0",
        "-5:0",
        "5:-1",
        "5:1x",
        ",",
        "5:,1:1",
        "99999999999999999999:1",
        "1:1,1:1,1:1,1:1,1:1,1:1,1:1,1:1,1:1,1:1,1:1,1:1,1:1,1:1,1:1,1:1,1:1"};
    struct recent recent = {{{5 * SECOND, 1}, {HOUR, HOUR}}};
    char text[RECENT_TEXT_SIZE];

    (void)state;
    recent_format(&recent, text);
    assert_string_equal(text, "5000:1,3600000:3600000");
    assert_int_equal(recent_parse(text, &recent), 0);
    assert_int_equal(recent_work(&recent, FOREVER), HOUR + MSEC);
    for (size_t i = 0; i < sizeof(bad) / sizeof(*bad); i++)
        assert_int_equal(recent_parse(bad[i], &recent), -1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(even_use_is_exact_and_takes_little_room),
        cmocka_unit_test(a_mean_near_the_limit_is_close_to_the_truth),
        cmocka_unit_test(its_text_is_read_back_and_other_text_refused),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
