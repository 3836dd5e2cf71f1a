/* Replay and the digest, over a stored day. */
#include "books.h"
#include "core/replay.h"
#include "toy.h"

static struct store *store;
static struct ledger *ledger;
static usec_t start; /* on the wall clock */

/* Each letter is an hour: Working, Idle, Computing on the CPUs alone, or a Gap. */
static const struct {
    const char *user, *life;
} lives[] = {
    {"busy", "WWWWWWWWWWWWWW"},    {"left", "WIIIIIIIIIIIII"},   {"cycles", "WCCCWCCCWCCCWC"},
    {"returns", "WWIIIIIWWWWWWW"}, {"unseen", "GGGGGGGIIIIIII"},
};

static void live_through(void)
{
    struct job *jobs[COUNT_OF(lives)];
    usec_t cpu[COUNT_OF(lives)] = {0};

    for (size_t i = 0; i < COUNT_OF(lives); i++) {
        jobs[i] = new_job(ledger, "slurm", lives[i].user, T0);
        ledger_hold(ledger, ledger->devices.at[i], jobs[i]);
        ledger_arrive(ledger, ledger->devices.at[i], jobs[i]->key, T0);
        job_note_cpu(jobs[i], T0, 0, 0.1);
    }
    for (int hour = 0; hour < 14; hour++) {
        for (size_t i = 0; i < COUNT_OF(lives); i++) {
            char does = lives[i].life[hour];

            work(ledger, (int)i, HOUR, does == 'W' ? 90 : does == 'G' ? PERCENT_GAP : 0);
            job_note_cpu(jobs[i], T0 + (hour + 1) * HOUR, cpu[i] += does == 'I' ? 0 : HOUR, 0.1);
        }
    }
    for (size_t i = 0; i < COUNT_OF(lives); i++)
        ledger_end_job(ledger, jobs[i], T0 + 14 * HOUR);
}

static int set_up(void **state)
{
    struct thresholds thresholds = default_thresholds();

    if (toy_set_up(state) < 0 || !(store = store_open(STORE_IN_MEMORY, NULL)) ||
        !(ledger = store_load(store, &thresholds, &(struct store_clock){"", 0, 0, 0}, NULL)))
        return -1;
    start = clock_floor(clock_wall() - DAY, DAY);
    ledger->skew = start - T0;
    add_devices(ledger, COUNT_OF(lives));
    live_through();
    return store_save(store, ledger, &(struct store_clock){"boot", 0, T0, start}, STORE_BOOKINGS,
                      NULL);
}

static int tear_down(void **state)
{
    ledger_destroy(ledger);
    store_close(store);
    return toy_tear_down(state);
}

static struct policy_books books(void)
{
    struct policy_books made = toy_books();

    made.store = store;
    return made;
}

/* A round sees that many of a user's jobs wait, in each of those minutes. */
static void waited(const char *user, int jobs, int from, int to)
{
    toy->gpus = toy->count = 0;
    for (int i = 0; i < jobs; i++)
        toy_submit(user, true);
    toy->now = start + from * MINUTE;
    for (int minute = from; minute < to; minute++)
        toy_round(minute > from ? MINUTE : 0);
}

/* The counts warned, stopped and stopped wrongly, and the GPU-hours won. */
static const char *replay(bool assume_waiters)
{
    static char text[64];
    struct policy_books all = books();
    struct error err;
    json_t *answer = policy_replay(&all, (struct window){0, FOREVER}, assume_waiters, &err);
    int warned, stopped, resumed;
    double won;

    if (!answer)
        fail_msg("%s", err.text);
    assert_int_equal(json_unpack(answer, "{si si si sF}", "warned", &warned, "stopped", &stopped,
                                 "stopped_and_resumed", &resumed, "won_back_seconds", &won),
                     0);
    snprintf(text, sizeof(text), "%d %d %d %.0f", warned, stopped, resumed, won / 3600);
    json_decref(answer);
    return text;
}

static void replay_stops_only_for_those_who_really_waited(void **state)
{
    (void)state;
    assert_string_equal(replay(false), "2 0 0 0");
    waited("left", 1, 190, 195);
    assert_string_equal(replay(false), "2 0 0 0");
    waited("bob", 1, 300, 305);
    assert_string_equal(replay(false), "2 1 0 9");
    waited("bob", 3, 360, 365);
    assert_string_equal(replay(false), "2 2 1 10");
}

static void replay_stops_nothing_for_a_job_that_had_a_gpu_coming(void **state)
{
    (void)state;
    toy->gpus = 1;
    toy->now = start + 300 * MINUTE;
    toy_submit("carol", true);
    toy_round(0);
    toy->jobs[0].state = LISTED_IN_BETWEEN;
    toy->dies_slowly = true;
    toy_submit("bob", true);
    for (int minute = 0; minute < 5; minute++)
        toy_round(MINUTE);
    assert_string_equal(replay(false), "2 0 0 0");
    toy_round(10 * MINUTE);
    assert_string_equal(replay(false), "2 1 0 9");
}

/* The waiter outlasts the job that is stopped for it, and its row in the history changes. */
static void replay_gives_a_waiter_one_stop(void **state)
{
    struct segment idle = {.to = FOREVER};
    struct trace gpu = {.segments = {&idle, 1, 1}, .used_at = FOREVER};
    struct replay_job jobs[2] = {{.start = 1, .end = 5 * HOUR, .known = true, .stoppable = true},
                                 {.start = 1, .end = DAY, .known = true, .stoppable = true}};
    struct replay_wait waits[] = {{{.user = 1, .gpus = 1, .nodes = 1}, 1, 4 * HOUR, 270 * MINUTE},
                                  {{.user = 1, .gpus = 1, .nodes = 1}, 1, 270 * MINUTE, DAY}};
    struct replay replay = {{&toy->config.policy, .users = 2, &(struct policy_place){.total = 2}, 1,
                             &(struct policy_reach){&(int){0}, 1}, 1},
                            jobs,
                            2,
                            waits,
                            2,
                            .since = MINUTE,
                            DAY,
                            MINUTE};

    (void)state;
    for (int i = 0; i < 2; i++) {
        jobs[i].traces.at = &gpu;
        jobs[i].traces.count = 1;
    }
    assert_int_equal(replay_run(&replay), 0);
    assert_int_equal(jobs[0].stopped_at, 4 * HOUR);
    assert_int_equal(jobs[1].stopped_at, 6 * HOUR);
}

static void replay_follows_the_settings(void **state)
{
    (void)state;
    assert_string_equal(replay(true), "2 2 1 14");
    toy_set("idle_stop", "6h");
    assert_string_equal(replay(true), "2 1 0 7");
    toy_set("idle_stop", "2h");
    toy_set("stop_cpu_busy", "yes");
    assert_string_equal(replay(true), "3 3 2 15");
}

static void the_digest_goes_out_once_when_a_week_has_ended(void **state)
{
    struct policy_books all = books();
    usec_t monday = clock_floor(start - 4 * DAY, 7 * DAY) + 11 * DAY;

    (void)state;
    toy_use_mail();
    toy_set("digest_to", "ops@example.org");
    toy_set("exempt_users", "cycles");
    assert_int_equal(policy_post_digests(&all, start, NULL), 0);
    assert_int_equal(policy_post_digests(&all, monday - 1, NULL), 0);
    assert_int_equal(policy_post_digests(&all, monday, NULL), 2);
    assert_int_equal(policy_post_digests(&all, monday + HOUR, NULL), 0);
    toy->now = monday;
    toy_round(HOUR);
    toy_round(HOUR);
    assert_int_equal(toy_count(toy_mail(), "== "), 2);
    assert_contains(toy_mail(), "== left digest_user Your GPUs were idle for 13.1 GPU-hours");
    assert_contains(toy_mail(), "== ops@example.org digest GPU use from");
    assert_contains(toy_mail(), "Jobs were given 70.0 GPU-hours");
    assert_contains(toy_mail(), "could not be measured for 7.0");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(replay_stops_only_for_those_who_really_waited, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(replay_stops_nothing_for_a_job_that_had_a_gpu_coming,
                                        set_up, tear_down),
        TOY_TEST(replay_gives_a_waiter_one_stop),
        cmocka_unit_test_setup_teardown(replay_follows_the_settings, set_up, tear_down),
        cmocka_unit_test_setup_teardown(the_digest_goes_out_once_when_a_week_has_ended, set_up,
                                        tear_down),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
