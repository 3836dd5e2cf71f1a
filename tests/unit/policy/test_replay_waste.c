/* Replay and the digest, for waste that is not plain idleness. */
#include "books.h"
#include "toy.h"
#include "util/field.h"

#define HOURS 12

static struct store *store;
static struct ledger *ledger;

/* Each letter is an hour: Working, Modest work, a Keep-alive, or Spinning in a hang. */
static const struct {
    const char *user, *life;
} lives[] = {
    {"busy", "WWWWWWWWWWWW"},  {"modest", "MMMMMMMMMMMM"}, {"alive", "KKKKKKKKKKKK"},
    {"wakes", "KKKKKKWWWWWW"}, {"hung", "WWWSSSSSSSSS"},   {"recovers", "WWWSSSSSSWWW"},
};

static void live_a_minute(int device, struct job *job, int minute)
{
    char does = lives[device].life[minute / 60];
    usec_t end = T0 + (minute + 1) * MINUTE;
    int watts = does == 'W' ? 350 : 70;

    work(ledger, device, MINUTE, does == 'K' ? 3 : does == 'M' ? 8 : 100);
    series_add(&job->gpus.at[0].power, minute * MINUTE, (minute + 1) * MINUTE, watts, 1);
    job_note_cpu(job, end, job->cpu_counter + (strchr("WS", does) ? MINUTE : 0), 0.1);
}

static int set_up(void **state)
{
    struct thresholds thresholds = default_thresholds();
    usec_t start = clock_floor(clock_wall() - DAY, DAY);
    struct job *jobs[COUNT_OF(lives)];

    if (toy_set_up(state) < 0 || !(store = store_open(STORE_IN_MEMORY, NULL)) ||
        !(ledger = store_load(store, &thresholds, &(struct store_clock){"", 0, 0, 0}, NULL)))
        return -1;
    ledger->skew = start - T0;
    add_devices(ledger, COUNT_OF(lives));
    for (size_t i = 0; i < COUNT_OF(lives); i++) {
        jobs[i] = new_job(ledger, "slurm", lives[i].user, T0);
        TEXT_COPY(jobs[i]->label.partition, lives[i].user);
        ledger_hold(ledger, ledger->devices.at[i], jobs[i]);
        ledger_arrive(ledger, ledger->devices.at[i], jobs[i]->key, T0);
        job_note_cpu(jobs[i], T0, 0, 0.1);
        for (int minute = 0; minute < HOURS * 60; minute++)
            live_a_minute((int)i, jobs[i], minute);
        ledger_end_job(ledger, jobs[i], T0 + HOURS * HOUR);
    }
    return store_save(store, ledger, &(struct store_clock){"boot", 0, T0, start}, STORE_BOOKINGS,
                      NULL);
}

static int tear_down(void **state)
{
    ledger_destroy(ledger);
    store_close(store);
    return toy_tear_down(state);
}

/* Each job that is listed: its reason, the hours won by its stop, and whether it worked again. */
static const char *replay(void)
{
    static char text[256];
    struct policy_books books = toy_books();
    const json_t *job;
    size_t i;

    books.store = store;

    json_t *answer = policy_replay(&books, (struct window){0, FOREVER}, true, NULL);
    *text = '\0';
    json_array_foreach(json_object_get(answer, "jobs"), i, job) {
        text_append(text, sizeof(text), "%s %s", field_text(job, "id"), field_text(job, "reason"));
        if (*field_text(job, "stopped"))
            text_append(text, sizeof(text), " %.0f", field_real(job, "won_back_seconds") / 3600);
        text_append(text, sizeof(text), "%s;", *field_text(job, "resumed") ? " resumed" : "");
    }
    json_decref(answer);
    return text;
}

static void replay_follows_the_keys_and_their_sections(void **state)
{
    (void)state;
    assert_string_equal(replay(), "alive low_use;wakes low_use;hung stalled;recovers stalled;");
    toy_set("stop_below", "5%");
    assert_string_equal(replay(),
                        "alive low_use 10;wakes low_use 4 resumed;hung stalled;recovers stalled;");
    toy_set("stop_stalled", "yes");
    toy_set_in("policy partition wakes", "stop_below", "none");
    assert_string_equal(
        replay(), "alive low_use 10;hung stalled 7;recovers stalled 4 resumed;wakes low_use;");
}

static void the_digest_counts_each_job_once(void **state)
{
    struct policy_books books = toy_books();

    (void)state;
    books.store = store;
    toy->now = clock_wall() - DAY;
    for (int i = 0; i < 3; i++) {
        struct toy_job *job = toy_submit("alice", true);

        job->spins = i == 0;
        job->percent = job->spins ? 100 : 3;
    }
    toy_round(0);
    toy_round(3 * HOUR);
    toy_set("stop_stalled", "yes");
    toy_round(HOUR);
    assert_string_equal(toy_log("warn"), "warn 0 done;");

    json_t *digest = policy_digest(&books, clock_wall(), NULL);
    assert_contains(field_text(digest, "text"), "though not idle: low use 2, stalled 1");
    json_decref(digest);
}

static void the_digest_counts_a_shared_gpu_once(void **state)
{
    struct policy_books books = toy_books();
    usec_t start = T0 + HOURS * HOUR;

    (void)state;
    books.store = store;
    for (int i = 0; i < 64; i++)
        ledger_end_job(ledger, new_holder(ledger, "crowd", start, 1), start + 2 * HOUR);
    work(ledger, 0, 2 * HOUR, 0);
    assert_int_equal(store_save(store, ledger,
                                &(struct store_clock){"boot", 0, T0, T0 + ledger->skew},
                                STORE_BOOKINGS, NULL),
                     0);

    json_t *digest = policy_digest(&books, clock_wall(), NULL);
    assert_contains(field_text(digest, "text"),
                    "crowd                         2.0          2.0   100%");
    json_decref(digest);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(replay_follows_the_keys_and_their_sections, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(the_digest_counts_each_job_once, set_up, tear_down),
        cmocka_unit_test_setup_teardown(the_digest_counts_a_shared_gpu_once, set_up, tear_down),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
