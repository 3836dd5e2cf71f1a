/* The ring integral, against a model of a driver's ring whose true busy time is known. */
#include "core/ring.h"
#include "random.h"
#include "unit.h"

#define SIZE   72
#define PERIOD (SECOND / 6)
#define EPOCH  (1800000000 * SECOND)
#define START  (1000 * DAY)

struct model {
    struct ring_sample samples[SIZE];
    size_t taken;
    usec_t now, next_sample;
    usec_t driver_clock, wall_clock; /* less `now` */
    int percent;
    bool sleeps, frozen;
    bool holed; /* its first slot is never given, as with NVML */
    usec_t true_busy;

    struct ring ring;
    usec_t until, busy, covered, gap;
    uint64_t seed;
};

static void pass(struct model *model, usec_t length, int percent)
{
    model->now += length;
    model->percent = percent;
    for (; model->next_sample <= model->now; model->next_sample += PERIOD) {
        model->true_busy += percent > 100 ? 0 : PERIOD * percent / 100;
        if (!model->frozen && !(model->sleeps && percent == 0))
            model->samples[model->taken++ % SIZE] = (struct ring_sample){
                model->next_sample + model->driver_clock, (uint32_t)percent, false};
    }
}

static void drain(struct model *model)
{
    const usec_t clocks[] = {model->now, model->now + model->wall_clock, model->now};
    const struct ring_sample *given = model->samples + model->holed;
    size_t count = (model->taken < SIZE ? model->taken : SIZE) - model->holed;
    struct steps steps = {.until = model->until};
    struct ring_sample copy[SIZE];

    for (size_t i = 0; i < count; i++) {
        size_t other = (size_t)random_below(&model->seed, (int64_t)i + 1);

        copy[i] = given[i];
        copy[i] = copy[other];
        copy[other] = given[i];
    }
    if (ring_drain(&model->ring, copy, count, model->now, clocks, &steps))
        ring_confirm(&model->ring, model->percent, &steps);
    steps_extend(&steps, ring_lost_before(&model->ring, model->now), PERCENT_GAP);
    ARRAY_FOREACH(step, &steps.list) {
        usec_t length = step->end - model->until;

        assert_true(length > 0 && step->end <= model->now);
        *(step->percent == PERCENT_GAP ? &model->gap : &model->covered) += length;
        model->busy += step->percent > 0 ? length * step->percent / 100 : 0;
        model->until = step->end;
    }
    array_free(&steps.list);
}

/* The ring is full of earlier work, which must never be booked. */
static struct model begin(usec_t driver_clock, bool sleeps)
{
    struct model model = {.driver_clock = driver_clock,
                          .wall_clock = EPOCH,
                          .sleeps = sleeps,
                          .now = START - MINUTE,
                          .next_sample = START - MINUTE + 12345,
                          .until = START};

    pass(&model, 30 * SECOND, 99);
    pass(&model, 30 * SECOND, 0);
    model.true_busy = 0;
    drain(&model);
    return model;
}

static void run(struct model *model, int drains, int percent)
{
    for (int i = 0; i < drains; i++) {
        pass(model, 6 * SECOND, percent);
        drain(model);
    }
}

static void assert_near(usec_t value, usec_t wanted, usec_t slack)
{
    if (llabs(value - wanted) > slack)
        fail_msg("%.3f s is not within %.3f s of %.3f s", clock_seconds(value),
                 clock_seconds(slack), clock_seconds(wanted));
}

static const usec_t driver_clocks[] = {EPOCH, 0, EPOCH - 3 * HOUR, 77 * DAY};

static void every_clock_gives_the_true_busy_time(void **state)
{
    (void)state;
    for (size_t i = 0; i < 2 * COUNT_OF(driver_clocks); i++) {
        struct model model = begin(driver_clocks[i / 2], i % 2);

        for (int n = 0; n < 100; n++) {
            for (int second = 0; second < 6; second++)
                pass(&model, SECOND, (second + n / 10) % 2 ? 100 : 0);
            drain(&model);
        }
        run(&model, 2, 0);
        assert_near(model.busy, model.true_busy, 400 * MSEC);
        assert_int_equal(model.gap, 0);
    }
}

static void a_step_of_the_drivers_clock_loses_next_to_nothing(void **state)
{
    static const usec_t steps[] = {HOUR, -HOUR, 3 * SECOND, -30 * SECOND, 300 * MSEC, -200 * MSEC};

    (void)state;
    for (size_t i = 0; i < COUNT_OF(steps) * 12; i++) {
        usec_t when = (usec_t)(i / COUNT_OF(steps)) * 490 * MSEC + 200 * MSEC;
        struct model model = begin(EPOCH, false);

        run(&model, 3, 50);
        pass(&model, when, 50);
        model.driver_clock += steps[i % COUNT_OF(steps)];
        pass(&model, 6 * SECOND - when, 50);
        drain(&model);
        run(&model, 5, 50);
        run(&model, 1, 0);
        assert_near(model.busy, model.true_busy, 400 * MSEC);
        assert_in_range(model.gap, 0, 400 * MSEC);
    }
}

/* A library that starts after the step gives the whole ring new stamps. */
static void step_wall_clock(struct model *model, usec_t step)
{
    model->driver_clock = model->wall_clock += step;
    for (size_t n = 0; n < SIZE; n++)
        model->samples[n].stamp += step;
}

static void a_step_of_the_wall_clock_loses_nothing(void **state)
{
    (void)state;
    for (int i = 0; i < 400; i++) {
        struct model model = begin(EPOCH, i % 2);
        usec_t step = (i % 4 < 2 ? 1 : -1) * (20 * MSEC << i / 4 % 20) * (5 + i / 80) / 5;

        /* In a new ledger, book time is the wall clock's. */
        if (i % 5 == 0)
            step_wall_clock(&model, -EPOCH);
        run(&model, 1, 0);
        run(&model, 2, 100);
        pass(&model, i * 7 * MSEC, 30);
        step_wall_clock(&model, step);
        pass(&model, 6 * SECOND - i * 7 * MSEC, i % 3 * 40);
        drain(&model);
        run(&model, 3, 0);
        assert_near(model.busy, model.true_busy, 20 * MSEC);
        assert_int_equal(model.gap, 0);
    }
}

static void old_idle_samples_do_not_hide_that_a_ring_sleeps(void **state)
{
    struct model model = begin(EPOCH, false);

    (void)state;
    model.sleeps = true;
    run(&model, 1, 0);
    pass(&model, 600 * MSEC, 0);
    pass(&model, 4 * SECOND, 80);
    run(&model, 1, 0);
    assert_near(model.busy, model.true_busy, 20 * MSEC);
    assert_int_equal(model.gap, 0);
}

static void a_missing_sample_is_not_idleness(void **state)
{
    (void)state;
    for (int sleeps = 0; sleeps < 2; sleeps++) {
        struct model model = begin(EPOCH, sleeps);

        assert_int_equal(model.ring.sleeps, sleeps);
        model.holed = true;
        run(&model, 20, 100);
        run(&model, 1, 0);
        assert_near(model.busy, 120 * SECOND, PERIOD);
        assert_int_equal(model.gap, 0);
    }
}

/* The stamps after such a step mingle with those before it, so some cannot be told apart. */
static void a_small_step_back_costs_a_gap_and_repeats_nothing(void **state)
{
    (void)state;
    for (usec_t step = SECOND; step <= 20 * SECOND; step += SECOND) {
        struct model model = begin(EPOCH, false);

        run(&model, 3, 80);
        pass(&model, 2 * SECOND, 80);
        model.driver_clock -= step;
        run(&model, 8, 80);
        assert_near(model.busy, model.covered * 80 / 100, 200 * MSEC);
        assert_in_range(model.gap, 0, 25 * SECOND);
        assert_near(model.until, model.now, 400 * MSEC);
    }
}

static void an_outage_is_a_gap_only_past_the_rings_span(void **state)
{
    struct model model = begin(EPOCH, false);

    (void)state;
    pass(&model, 11 * SECOND, 40);
    drain(&model);
    assert_int_equal(model.gap, 0);
    pass(&model, 60 * SECOND, 40);
    drain(&model);
    assert_near(model.gap, 48 * SECOND, 400 * MSEC);
    assert_near(model.busy, model.covered * 40 / 100, 100 * MSEC);
}

static void a_gap_that_is_booked_before_the_next_reading_is_no_shorter(void **state)
{
    (void)state;
    for (usec_t phase = 0; phase < PERIOD; phase += 10 * MSEC) {
        struct model model = begin(EPOCH, false);

        model.holed = true;
        run(&model, 2, 40);
        pass(&model, 60 * SECOND + phase, 40);
        model.gap += ring_lost_before(&model.ring, model.now) - model.until;
        model.until = ring_lost_before(&model.ring, model.now);
        drain(&model);
        assert_near(model.gap, 48 * SECOND, 400 * MSEC);
    }
}

static void an_outage_on_a_sleeping_ring_is_not_idleness(void **state)
{
    struct model model = begin(EPOCH, true);

    (void)state;
    pass(&model, HOUR, 0);
    drain(&model);
    assert_near(model.gap, HOUR, 15 * SECOND);
}

static void a_ring_that_freezes_under_load_is_a_gap(void **state)
{
    struct model model = begin(EPOCH, false);

    (void)state;
    run(&model, 2, 90);
    model.frozen = true;
    run(&model, 3, 90);
    for (int i = 0; i < 10; i++)
        run(&model, 1, i % 2 ? 90 : 0);
    assert_near(model.covered, 12 * SECOND, 400 * MSEC);
    assert_true(model.gap > MINUTE);
}

static void impossible_values_and_stamps_are_dropped(void **state)
{
    struct model model = begin(EPOCH, false);

    (void)state;
    pass(&model, 2 * SECOND, 50);
    pass(&model, SECOND, 37100);
    pass(&model, 3 * SECOND, 50);
    model.samples[model.taken % SIZE].stamp = 217144956601725 * 100;
    model.samples[(model.taken + 1) % SIZE].stamp = 5;
    model.samples[(model.taken + 2) % SIZE].stamp = -1;
    drain(&model);
    run(&model, 3, 50);
    assert_near(model.gap, SECOND, PERIOD);
    assert_near(model.busy, model.true_busy, PERIOD);
}

static void a_drifting_clock_is_followed(void **state)
{
    (void)state;
    for (usec_t drift = -600; drift <= 600; drift += 1200) {
        struct model model = begin(77 * DAY, false);

        for (int i = 0; i < 14400; i++) {
            model.driver_clock += drift;
            run(&model, 1, i % 7 * 10);
            assert_near(model.until, model.now, 600 * MSEC);
        }
        assert_int_equal(model.gap, 0);
        assert_near(model.busy, model.true_busy, model.true_busy / 2000);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_clock_gives_the_true_busy_time),
        cmocka_unit_test(a_step_of_the_drivers_clock_loses_next_to_nothing),
        cmocka_unit_test(a_step_of_the_wall_clock_loses_nothing),
        cmocka_unit_test(old_idle_samples_do_not_hide_that_a_ring_sleeps),
        cmocka_unit_test(a_missing_sample_is_not_idleness),
        cmocka_unit_test(a_small_step_back_costs_a_gap_and_repeats_nothing),
        cmocka_unit_test(an_outage_is_a_gap_only_past_the_rings_span),
        cmocka_unit_test(a_gap_that_is_booked_before_the_next_reading_is_no_shorter),
        cmocka_unit_test(an_outage_on_a_sleeping_ring_is_not_idleness),
        cmocka_unit_test(a_ring_that_freezes_under_load_is_a_gap),
        cmocka_unit_test(impossible_values_and_stamps_are_dropped),
        cmocka_unit_test(a_drifting_clock_is_followed),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
