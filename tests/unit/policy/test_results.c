/* What the log says came of each stop, and the brake for those that did not help. */
#include "store/store.h"
#include "toy.h"

/* The toy scheduler never starts it, though nothing that is listed stands in its way. */
static struct toy_job *submit_hopeless(const char *user)
{
    struct toy_job *job = toy_submit(user, true);

    job->hosts = "n0";
    return job;
}

/* All four of ada's jobs are idle, and past their deadlines by the next round. */
static void fill(void)
{
    for (int i = 0; i < 4; i++)
        toy_submit("ada", false);
    toy_round(0);
    toy_round(HOUR);
    toy_round(2 * HOUR);
}

/* The reasons of those actions' entries, oldest first. */
static const char *reasons(const char *actions)
{
    static char text[512];
    struct policy_books books = toy_books();
    json_t *log = policy_log(
        &books, &(struct log_filter){.window.until = FOREVER, .actions = actions, .limit = 100},
        NULL);
    const json_t *entries = json_object_get(log, "entries");

    *text = '\0';
    for (size_t i = json_array_size(entries); i-- > 0;)
        text_append(text, sizeof(text), "%s;",
                    json_string_value(json_object_get(json_array_get(entries, i), "reason")));
    json_decref(log);
    return text;
}

static int stops(void)
{
    return toy_count(toy_log("stop"), "done");
}

/* The stopped job ends, and ada's next one gets its GPU. */
static void waste_a_stop(void)
{
    toy_round(MINUTE);
    toy_submit("ada", true);
    toy_round(MINUTE);
    toy_round(9 * MINUTE);
}

static void a_waiter_that_starts_is_logged_once(void **state)
{
    (void)state;
    fill();
    toy_submit("bob", true);
    toy_round(MINUTE);
    assert_string_equal(reasons("result"), "");
    toy_round(MINUTE);
    toy_round(HOUR);
    assert_string_equal(toy_log("stop,result,brake"), "stop 0 done;result 0 done;");
    assert_string_equal(reasons("result"), "started;");
}

static void a_stop_that_helps_someone_else_or_is_not_wanted_is_no_fault(void **state)
{
    (void)state;
    fill();

    struct toy_job *hopeless = submit_hopeless("bob");
    toy_round(MINUTE);

    struct toy_job *other = toy_submit("cy", true);
    toy_round(MINUTE);
    other->gone = hopeless->gone = true;
    toy_submit("ada", true);
    toy_round(10 * MINUTE);
    hopeless = submit_hopeless("bob");
    toy_round(MINUTE);
    hopeless->gone = true;
    toy_round(10 * MINUTE);
    assert_string_equal(reasons("result,brake"), "other_started;withdrawn;");
}

static void each_stop_that_does_not_help_brakes_for_longer(void **state)
{
    (void)state;
    fill();
    submit_hopeless("bob");
    waste_a_stop();
    assert_string_equal(reasons("result,brake"), "not_started;no_help;");

    submit_hopeless("cy");
    toy_round(59 * MINUTE);
    assert_int_equal(stops(), 1);
    assert_contains(reasons("spare"), "no_help;");
    waste_a_stop();
    assert_int_equal(stops(), 2);
    assert_string_equal(toy_log("brake,resume"),
                        "brake no_help done;resume no_help done;brake no_help done;");

    toy_submit("dan", true);
    toy_round(119 * MINUTE);
    assert_int_equal(stops(), 2);
    toy_round(MINUTE);
    toy_round(MINUTE);
    assert_string_equal(reasons("result"), "not_started;not_started;started;");

    /* Neither of the first two is tried again. */
    toy_round(DAY);
    assert_int_equal(stops(), 3);
}

static void the_digest_counts_them(void **state)
{
    struct policy_books books = toy_books();

    (void)state;
    toy->now = clock_wall() - DAY;
    fill();
    submit_hopeless("bob");
    waste_a_stop();
    books.store = store_open(STORE_IN_MEMORY, NULL);

    json_t *digest = policy_digest(&books, clock_wall(), NULL);
    assert_contains(json_string_value(json_object_get(digest, "text")),
                    "Stops that let no job start: 1");
    json_decref(digest);
    store_close(books.store);
}

static void a_stop_that_fails_has_no_result(void **state)
{
    (void)state;
    fill();
    toy->refuses = true;
    toy_submit("bob", true);
    toy_round(MINUTE);
    toy_round(11 * MINUTE);
    assert_contains(toy_log("stop"), "failed");
    assert_string_equal(reasons("result,brake"), "");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TOY_TEST(a_waiter_that_starts_is_logged_once),
        TOY_TEST(a_stop_that_helps_someone_else_or_is_not_wanted_is_no_fault),
        TOY_TEST(each_stop_that_does_not_help_brakes_for_longer),
        TOY_TEST(the_digest_counts_them),
        TOY_TEST(a_stop_that_fails_has_no_result),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
