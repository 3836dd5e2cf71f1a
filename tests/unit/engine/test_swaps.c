/* Cards that are pulled out and plugged in, with no reboot. */
#include "script.h"

#define NOTICE (MINUTE + 15 * SECOND) /* by when a change in their number is seen */

static int index_at(int bus)
{
    int index = 0;

    while (index < cards.count && cards.at[index].bus < bus)
        index++;
    return index;
}

static void pull(int bus)
{
    struct card *card = &cards.at[index_at(bus)];

    array_free(&card->loads);
    memmove(card, card + 1, (size_t)(cards.at + --cards.count - card) * sizeof(*card));
}

static struct card *plug(int bus, unsigned serial)
{
    struct card *card = &cards.at[index_at(bus)];

    memmove(card + 1, card, (size_t)(cards.at + cards.count++ - card) * sizeof(*card));
    *card = (struct card){serial, bus, .slots = 72, .period = SAMPLE_PERIOD,
                          .next_sample = machine.now + SAMPLE_PERIOD};
    return card;
}

/* The node's list, as INDEX=SERIAL, with a ! for each device that has failed. */
static const char *listed(void)
{
    static char text[256];

    text[0] = '\0';
    for (const struct gpu *gpu = NULL; (gpu = devices_next(rig.engine, gpu));) {
        enum gpu_health health = devices_health(engine_now(), gpu, NULL);
        const char *uuid = gpu->device->uuid;

        text_append(text, sizeof(text), "%s%s=", *text ? " " : "", device_label(gpu->device).text);
        if (*uuid)
            text_append(text, sizeof(text), "%lu", strtoul(uuid + strlen("GPU-"), NULL, 16));
        text_append(text, sizeof(text), "%s",
                    health == HEALTH_FAILED  ? "!"
                    : health == HEALTH_STALE ? "?"
                                             : "");
    }
    return text;
}

#define assert_listed(wanted) assert_string_equal(listed(), wanted)

/* A new daemon must see the same. */
#define assert_settles_as(wanted)                                                                  \
    do {                                                                                           \
        run_for(NOTICE);                                                                           \
        assert_listed(wanted);                                                                     \
        restart_daemon();                                                                          \
        run_for(NOTICE);                                                                           \
        assert_listed(wanted);                                                                     \
    } while (0)

static void start_settled(int card_count)
{
    start_node(card_count);
    run_for(NOTICE);
}

static struct gpu *gpu_called(const char *word)
{
    struct device_list list;

    assert_int_equal(devices_parse_known(rig.engine, word, &list, NULL), 0);
    return &rig.engine->gpus.at[list.keys[0] - 1];
}

static void test_a_card_is_failed_until_it_is_replaced(void **state)
{
    (void)state;
    start_settled(3);

    struct process *process = begin("before", CARD(1));
    work(process, CARD(1), 50, GIB);
    run_for(20 * SECOND);
    finish_exact("before", process);

    const struct device *old = gpu_called("1")->device;
    struct usage before = report_on("before").usage;
    pull(1);
    run_for(NOTICE);
    assert_listed("0=0 1=2 2=1!");
    assert_int_equal(try_now(ALICE, GPUS(2), NULL), CARD(0) | CARD(1));
    plug(1, 9);
    run_for(NOTICE);
    assert_listed("0=0 1=9 2=2");
    assert_int_equal(try_now(ALICE, GPUS(3), NULL), CARD(0) | CARD(1) | CARD(2));

    usec_t elapsed = old->total.elapsed;
    run_for(HOUR);
    assert_int_equal(old->total.elapsed, elapsed);
    assert_int_equal(old->total.job_busy, before.busy);
    assert_int_equal(report_on("before").usage.busy, before.busy);
    assert_settles_as("0=0 1=9 2=2");
}

static void test_a_swap_while_the_daemon_is_stopped(void **state)
{
    for (int bus = 1; bus <= 7; bus += 6) {
        start_settled(3);
        kill_daemon();
        pull(1);
        plug(bus, 9);
        restart_daemon();
        assert_listed(bus == 1 ? "0=0 1=9 2=2" : "0=0 1=2 2=9");

        kill_daemon();
        pull(bus);
        plug(1, 1);
        restart_daemon();
        assert_settles_as("0=0 1=1 2=2");
        rig_destroy(state);
    }
}

static void test_cards_that_change_places_stay_themselves(void **state)
{
    (void)state;
    start_settled(3);
    pull(0);
    run_for(NOTICE);
    plug(7, 0);
    assert_settles_as("0=1 1=2 2=0");
    kill_daemon();
    cards.at[0].serial = 2;
    cards.at[1].serial = 1;
    restart_daemon();
    assert_settles_as("0=2 1=1 2=0");
    assert_int_equal(rig.engine->ledger->devices.count, 3);
}

static void test_only_the_card_that_is_replaced_leaves(void **state)
{
    for (int restart = 0; restart <= 1; restart++) {
        start_settled(4);
        pull(1);
        pull(2);
        run_for(NOTICE);
        assert_listed("0=0 1=3 2=2! 3=1!");
        plug(2, 9);
        if (restart)
            restart_daemon();
        assert_settles_as("0=0 1=9 2=3 3=1!");
        rig_destroy(state);
    }
}

static void test_a_lost_card_on_the_bus_is_not_replaced_by_one_elsewhere(void **state)
{
    (void)state;
    start_settled(2);
    cards.at[1].lost = true;
    run_for(NOTICE);
    plug(7, 9);
    assert_settles_as("0=0 1=1! 2=9");
}

static void test_the_successor_of_a_withdrawn_card_hides_no_failure(void **state)
{
    (void)state;
    start_settled(3);
    pull(1);
    pull(2);
    run_for(NOTICE);
    vitals_withdraw(wake_engine(), gpu_called("GPU-00000002"), NULL);
    run_for(NOTICE);
    plug(2, 9);
    assert_settles_as("0=0 1=9 2=1!");
}

static void test_nor_does_a_card_that_starts_at_last(void **state)
{
    (void)state;
    rig_create(3);
    cards.at[2].lost = true;
    restart_daemon();
    run_for(NOTICE);
    assert_listed("0=0 1=1 2=!");
    kill_daemon();
    pull(0);
    cards.at[1].lost = false;
    restart_daemon();
    assert_settles_as("0=1 1=2 2=0!");
}

static void test_a_new_card_that_does_not_answer_at_first(void **state)
{
    (void)state;
    start_settled(2);
    pull(1);
    run_for(NOTICE);

    struct card *card = plug(1, 9);
    card->lost = true;
    run_for(NOTICE);
    assert_listed("0=0 1=1!");
    card->lost = false;
    assert_settles_as("0=0 1=9");
}

static void test_a_job_keeps_the_old_card_until_it_ends(void **state)
{
    (void)state;
    start_settled(2);

    struct process *process = begin("job", CARD(1));
    usec_t began = machine.now;
    work(process, CARD(1), 50, GIB);
    run_for(MINUTE);
    pull(1);
    run_for(NOTICE);
    plug(1, 9);
    assert_settles_as("0=0 1=9 2=1!");

    struct process *next = begin("next", CARD(1));
    work(next, CARD(1), 80, GIB);
    run_for(20 * SECOND);
    finish_exact("next", next);

    usec_t held = machine.now - began;
    struct usage usage = finish("job", process).usage;
    assert_near(usage.allocated, held, 20 * MSEC);
    assert_in_range(usage.covered, MINUTE - DRAIN_PERIOD - SECOND, MINUTE);
    assert_settles_as("0=0 1=9");
}

static void test_instances_go_with_their_card(void **state)
{
    (void)state;
    rig_create(3);
    cards.at[1].instances = 2;
    restart_daemon();
    assert_settles_as("0=0 1:0=1 1:1=1 2=2");

    struct process *process = begin("job", CARD(1));
    pull(1);
    assert_settles_as("0=0 1=2 2:0=1! 2:1=1!");
    plug(1, 9)->instances = 1;
    assert_settles_as("0=0 1:0=9 2=2 3:0=1! 3:1=1!");
    finish("job", process);
    assert_settles_as("0=0 1:0=9 2=2");
    pull(1);
    assert_settles_as("0=0 1=2 2:0=9!");
    reboot();
    assert_listed("0=0 1=2");
}

static void test_a_card_replaces_only_its_own_vendors(void **state)
{
    (void)state;
    start_settled(2);
    pull(1);
    run_for(NOTICE);
    plug(7, 8)->amd = true;
    assert_settles_as("0=0 1=8 2=1!");
    kill_daemon();
    cards.at[1].serial = 9;
    restart_daemon();
    assert_settles_as("0=0 1=9 2=1!");
}

/* AMD's partitions are whole devices, with one place on the bus. */
static void test_one_device_replaces_all_that_had_its_place(void **state)
{
    (void)state;
    rig_create(3);
    for (int i = 0; i < cards.count; i++) {
        cards.at[i].amd = true;
        cards.at[i].bus = 0;
    }
    restart_daemon();
    run_for(NOTICE);
    while (cards.count > 0)
        pull(0);
    plug(0, 9)->amd = true;
    assert_settles_as("0=9");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scenario(test_a_card_is_failed_until_it_is_replaced),
        scenario(test_a_swap_while_the_daemon_is_stopped),
        scenario(test_cards_that_change_places_stay_themselves),
        scenario(test_only_the_card_that_is_replaced_leaves),
        scenario(test_a_lost_card_on_the_bus_is_not_replaced_by_one_elsewhere),
        scenario(test_the_successor_of_a_withdrawn_card_hides_no_failure),
        scenario(test_nor_does_a_card_that_starts_at_last),
        scenario(test_a_new_card_that_does_not_answer_at_first),
        scenario(test_a_job_keeps_the_old_card_until_it_ends),
        scenario(test_instances_go_with_their_card),
        scenario(test_a_card_replaces_only_its_own_vendors),
        scenario(test_one_device_replaces_all_that_had_its_place),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
