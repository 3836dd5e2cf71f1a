/* Windows that meet add up to the whole, and a local month keeps its edges when its minutes go: on
 * nodes and on their hub, in zones that are not whole hours from UTC. */
#include <time.h>

#include "cluster.h"
#include "random.h"
#include "util/field.h"
#include "util/units.h"

#define MONTHS 5
#define YEAR   2025 /* history ends at the present, so the books are of the past */

/* Written out, so that no database of zones is needed. */
static const char *const zones[] = {
    "IST-5:30",                             /* Asia/Kolkata */
    "<+0545>-5:45",                         /* Asia/Kathmandu */
    "ACST-9:30ACDT,M10.1.0,M4.1.0/3",       /* Australia/Adelaide */
    "<+1030>-10:30<+11>-11,M10.1.0,M4.1.0", /* Australia/Lord_Howe */
    "NST3:30NDT,M3.2.0,M11.1.0",            /* America/St_Johns */
    "CET-1CEST,M3.5.0,M10.5.0/3",           /* Europe/Berlin */
};

static const char *zone;
static uint64_t seed;

/* From February. */
static usec_t month_start(int month)
{
    char date[16];
    usec_t start;

    snprintf(date, sizeof(date), "%d-%02d-01", YEAR, 2 + month);
    CHECKED(time_parse(date, 0, &start, &err));
    return start;
}

static void prune(struct store *store, usec_t minutes_before, usec_t jobs_before)
{
    int more;

    do
        CHECKED(more = store_prune(store, minutes_before, jobs_before, &err));
    while (more);
}

/* Jobs of several users, for about three hours around that time. */
static void work_around(struct node *node, usec_t at)
{
    usec_t from = at - 80 * MINUTE - random_below(&seed, 20 * MINUTE);

    node->ledger->skew = from - node->now;
    while (node->now + node->ledger->skew < at + 80 * MINUTE) {
        char id[32];

        snprintf(id, sizeof(id), "%s-%d", node->name, (int)node->ledger->last_job);

        struct job *job = begin_job(node, "east", id, 1, node->now);
        snprintf(job->label.user, sizeof(job->label.user), "user%d", (int)random_below(&seed, 3));
        pass(node, MINUTE + random_below(&seed, 50 * MINUTE), 1 + (int)random_below(&seed, 100));
        end_job(node, job);
        ledger_settle(node->ledger, node->now);
        commit(node);
    }
}

static json_t *ask_about(struct store *store, const char *route, usec_t since, usec_t until)
{
    char path[32], query[128];
    const char *by = text_after(route, "report?");

    snprintf(path, sizeof(path), "/api/v1/%s", by ? "report" : route);
    snprintf(query, sizeof(query), "since=%s&until=%s%s%s", time_format(since).text,
             time_format(until).text, by ? "&" : "", by ? by : "");
    return ask(store, "n", path, query);
}

static usec_t sum_of(json_t *answer, const char *field)
{
    usec_t sum = 0;
    json_t *row;
    size_t i;

    json_array_foreach(json_object_get(answer, "rows"), i, row)
        sum += micro(row, field);
    json_decref(answer);
    return sum;
}

/* The jobs' busy time, which each route must agree on. */
static usec_t busy_within(struct store *store, usec_t since, usec_t until)
{
    usec_t busy = sum_of(ask_about(store, "report?by=user", since, until), "busy_seconds");

    assert_int_equal(sum_of(ask_about(store, "report?by=gpu", since, until), "job_busy_seconds"),
                     busy);
    assert_int_equal(sum_of(ask_about(store, "history", since, until), "busy_seconds"), busy);
    return busy;
}

static void assert_windows_add_up(struct store *store)
{
    usec_t first = month_start(0) - DAY, last = month_start(MONTHS), from = first, sum = 0;

    for (int month = 0; month < MONTHS; month++) {
        for (usec_t at = month_start(month) - 2 * HOUR; at < month_start(month) + 2 * HOUR;) {
            at += random_below(&seed, 2 * HOUR / MSEC) * MSEC;
            sum += busy_within(store, from, at);
            from = at;
        }
    }
    assert_true(sum > HOUR);
    assert_int_equal(sum + busy_within(store, from, last), busy_within(store, first, last));
}

static json_t *bill(struct store *store, const char *route, int month)
{
    return ask_about(store, route, month_start(month), month_start(month + 1));
}

static void assert_same(json_t *got, const json_t *wanted)
{
    if (!json_equal(got, wanted))
        fail_msg("%s:\ngot    %s\nwanted %s", zone, json_dumps(got, 0), json_dumps(wanted, 0));
    json_decref(got);
}

static void assert_begins_at(json_t *answer, usec_t since)
{
    assert_string_equal(field_text(answer, "since"), time_format(since).text);
    json_decref(answer);
}

static void live_all_months(struct cluster *cluster)
{
    for (int month = 0; month < MONTHS; month++)
        for (int i = 0; i < NODES; i++)
            work_around(&cluster->nodes[i], month_start(month));
}

static void windows_add_up_and_months_stay_as_they_were_billed(void **state)
{
    static const char *const routes[] = {"report?by=user", "report?by=gpu"};
    struct cluster *cluster = *state;
    struct store *stores[] = {cluster->hub, cluster->nodes[0].store};

    live_all_months(cluster);
    catch_up(cluster);
    for (size_t s = 0; s < COUNT_OF(stores); s++) {
        json_t *bills = json_array();

        for (int i = 0; i < 2 * MONTHS; i++)
            json_array_append_new(bills, bill(stores[s], routes[i % 2], i / 2));
        assert_windows_add_up(stores[s]);
        /* What is dropped ends now and then in the middle of a month's first hours. */
        for (int month = 1; month <= MONTHS; month += 2) {
            prune(stores[s], month_start(month) - HOUR + random_below(&seed, 3 * HOUR), 0);
            assert_windows_add_up(stores[s]);
            for (int i = 0; i < 2 * MONTHS; i++)
                assert_same(bill(stores[s], routes[i % 2], i / 2),
                            json_array_get(bills, (size_t)i));
        }
        json_decref(bills);
        assert_begins_at(bill(stores[s], routes[0], 2), month_start(2));

        int64_t ragged = 0;
        for (int month = 0; month < MONTHS; month++)
            ragged += month_start(month) % HOUR != 0;
        assert_int_equal(count_of(stores[s], "SELECT count(DISTINCT start_us) FROM device_minutes"),
                         60 * ragged);
        prune(stores[s], month_start(MONTHS), month_start(MONTHS));
        assert_int_equal(count_of(stores[s], "SELECT count(*) FROM job_minutes"), 0);
    }
}

static void a_node_that_is_pulled_late_still_has_the_months_to_give(void **state)
{
    struct cluster *cluster = *state;
    usec_t truth = 0;

    live_all_months(cluster);
    while (pull(cluster, 1, PULL_PAGE_LIMIT))
        continue;
    for (int i = 0; i < NODES; i++) {
        truth += busy_within(cluster->nodes[i].store, month_start(1), month_start(2));
        prune(cluster->nodes[i].store, month_start(MONTHS), 0);
    }
    prune(cluster->hub, month_start(MONTHS), 0);
    catch_up(cluster);
    assert_int_equal(busy_within(cluster->hub, month_start(1), month_start(2)), truth);
    assert_windows_add_up(cluster->hub);
}

static void without_one_nodes_minutes_a_hub_cuts_at_the_hour(void **state)
{
    struct cluster *cluster = *state;

    live_all_months(cluster);
    setenv("TZ", "UTC0", 1);
    tzset();
    prune(cluster->nodes[1].store, month_start(MONTHS), 0);
    setenv("TZ", zone, 1);
    tzset();
    catch_up(cluster);
    for (int pruned = 0; pruned <= 1; pruned++) {
        assert_begins_at(bill(cluster->hub, "history", 1), month_start(1) - 30 * MINUTE);
        assert_windows_add_up(cluster->hub);
        prune(cluster->hub, month_start(MONTHS), 0);
    }
}

static void a_user_who_is_forgotten_leaves_the_kept_minutes(void **state)
{
    struct cluster *cluster = *state;
    struct forgetting order;
    char query[64];

    live_all_months(cluster);
    catch_up(cluster);

    usec_t before = sum_of(bill(cluster->hub, "report?user=user1", 1), "busy_seconds");
    prune(cluster->hub, month_start(MONTHS), 0);
    assert_true(
        count_of(cluster->hub, "SELECT count(*) FROM user_minutes WHERE user_name = 'user1'"));
    CHECKED(forgetting_make(&order, "user1", T0, &err));
    CHECKED(store_forget_user(cluster->hub, "user1", &order, &err));
    assert_false(
        count_of(cluster->hub, "SELECT count(*) FROM user_minutes WHERE user_name = 'user1'"));
    snprintf(query, sizeof(query), "report?user=%.32s", order.pseudonym);
    assert_int_equal(sum_of(bill(cluster->hub, query, 1), "busy_seconds"), before);
}

/* One node comes back with its ledger, and books the gap. The hub books that of one that does not.
 */
static void a_gap_that_is_booked_late_leaves_a_month_its_edges(void **state)
{
    struct cluster *cluster = *state;
    struct node *n = cluster->nodes;
    usec_t down = month_start(1) - 2 * HOUR, up = month_start(1) + 2 * HOUR;

    for (int i = 0; i < NODES; i++) {
        boot_empty(&n[i], down - MINUTE);
        pass(&n[i], MINUTE, 50);
    }
    catch_up(cluster);
    prune(cluster->hub, up, 0);
    prune(n[0].store, up, 0);
    for (int i = 0; i < DEVICES; i++)
        ledger_add_gap(n[0].ledger, n[0].ledger->devices.at[i], n[0].now = up);
    commit(&n[0]);
    boot_empty(&n[1], up);
    catch_up(cluster);
    assert_int_equal(sum_of(bill(n[0].store, "report?by=gpu", 1), "gap_seconds"),
                     DEVICES * 2 * HOUR);
    assert_int_equal(sum_of(bill(cluster->hub, "report?by=gpu", 1), "gap_seconds"),
                     2 * DEVICES * 2 * HOUR);
}

static void a_window_that_ends_now_has_the_present_minute(void **state)
{
    struct cluster *cluster = *state;
    usec_t now = clock_wall();
    struct window window = {now - HOUR, now};

    assert_int_equal(store_fit_window(cluster->hub, &window, NULL), MINUTE);
    assert_int_equal(window.since, clock_floor(now - HOUR, MINUTE));
    assert_int_equal(window.until, clock_floor(now + MINUTE - 1, MINUTE));
}

int main(void)
{
    const struct CMUnitTest in_each_zone[] = {
        TEST(windows_add_up_and_months_stay_as_they_were_billed),
    };
    const struct CMUnitTest in_the_first[] = {
        TEST(a_node_that_is_pulled_late_still_has_the_months_to_give),
        TEST(without_one_nodes_minutes_a_hub_cuts_at_the_hour),
        TEST(a_user_who_is_forgotten_leaves_the_kept_minutes),
        TEST(a_gap_that_is_booked_late_leaves_a_month_its_edges),
        TEST(a_window_that_ends_now_has_the_present_minute),
    };
    int failed = 0;

    /* The SQL knows nothing of zones, and a server is slow to ask. */
    for (size_t i = getenv("GPUTALLY_TEST_DATABASE") ? 1 : COUNT_OF(zones); i-- > 0;) {
        setenv("TZ", zone = zones[i], 1);
        tzset();
        seed = i;
        failed += cmocka_run_group_tests_name(zone, in_each_zone, NULL, NULL);
    }
    return failed + cmocka_run_group_tests(in_the_first, NULL, NULL);
}
