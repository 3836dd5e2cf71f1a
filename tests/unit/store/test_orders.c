/* Orders to forget: their table, their file, and which jobs they cover on a node. */
#include <stdio.h>
#include <unistd.h>

#include "books.h"
#include "store/db.h"
#include "util/file.h"

struct fixture {
    char folder[40], path[64];
    struct store *store;
};

/* As after a restore of a ledger that has no orders. */
static void lose_table(struct fixture *it)
{
    store_close(it->store);
    it->store = store_open(STORE_IN_MEMORY, NULL);
}

static int set_up(void **state)
{
    struct fixture *it = *state = calloc(1, sizeof(*it));

    TEXT_COPY(it->folder, "/tmp/gt-orders.XXXXXX");
    assert_non_null(mkdtemp(it->folder));
    snprintf(it->path, sizeof(it->path), "%s/" ORDERS_FILE, it->folder);
    lose_table(it);
    return 0;
}

static int tear_down(void **state)
{
    struct fixture *it = *state;

    unlink(it->path);
    assert_int_equal(rmdir(it->folder), 0);
    store_close(it->store);
    free(it);
    return 0;
}

static struct forgetting give(struct fixture *it, const char *user, usec_t now)
{
    struct forgetting order;

    assert_int_equal(forgetting_make(&order, user, now, NULL), 0);
    assert_int_equal(orders_add(store_orders(it->store), &order, NULL), 1);
    assert_int_equal(orders_add(store_orders(it->store), &order, NULL), 0);
    return order;
}

static const char *pseudonym_of(struct fixture *it, const char *user, usec_t start)
{
    const struct forgetting *order = orders_find(store_orders(it->store), user, start);

    return order ? order->pseudonym : "none";
}

static void reload(struct fixture *it)
{
    orders_free(store_orders(it->store));
    *store_orders(it->store) = (struct orders){0};
    assert_int_equal(orders_load(it->store, it->folder, NULL), 0);
}

static void the_file_and_the_table_make_up_for_each_other(void **state)
{
    struct fixture *it = *state;
    struct forgetting in_file = give(it, "alice", T0);
    char text[200];

    assert_int_equal(orders_write(store_orders(it->store), it->folder, NULL), 0);
    assert_true(file_read(it->path, text, sizeof(text)) > 0 && !strstr(text, "alice"));
    lose_table(it);

    struct forgetting in_table = give(it, "bob", T0);
    for (int again = 0; again < 2; again++) {
        assert_int_equal(orders_save(it->store, NULL), 0);
        reload(it);
        assert_string_equal(pseudonym_of(it, "alice", T0), in_file.pseudonym);
        assert_string_equal(pseudonym_of(it, "bob", T0), in_table.pseudonym);
    }
    assert_int_equal(DB_RUN(it->store, "SELECT count(*) FROM forgotten", ""), 2);
}

static void a_bad_line_is_named(void **state)
{
    static const char *const lines[] = {
        "\n",
        "alice 0123456789abcdef 5\n",
        "forgotten-1 0123456789abcde 5\n",
        "forgotten-1 0123456789abcdef\n",
        "forgotten-1 0123456789abcdef 5",
        "forgotten-1 0123456789abcdef 99999999999999999999\n",
    };
    struct fixture *it = *state;
    struct error err;

    for (size_t i = 0; i < COUNT_OF(lines); i++) {
        FILE *file = fopen(it->path, "w");

        fprintf(file, "forgotten-2 0123456789abcdef 5\n%s", lines[i]);
        fclose(file);
        assert_int_equal(orders_load(it->store, it->folder, &err), -1);
        assert_contains(err.text, "/forgotten:2: this line is not");
    }
}

static void an_order_from_the_future_is_moved_for_good(void **state)
{
    struct fixture *it = *state;
    struct forgetting order = give(it, "alice", T0 + 3650 * DAY);

    assert_int_equal(orders_save(it->store, NULL), 0);
    assert_true(orders_limit(store_orders(it->store), T0));
    assert_false(orders_limit(store_orders(it->store), T0 + HOUR));
    assert_int_equal(orders_save(it->store, NULL), 0);
    reload(it);
    assert_string_equal(pseudonym_of(it, "alice", T0), order.pseudonym);
    assert_string_equal(pseudonym_of(it, "alice", T0 + 1), "none");
}

static void there_is_a_limit(void **state)
{
    struct fixture *it = *state;
    struct forgetting order = give(it, "alice", T0);
    struct error err;

    for (int i = 1; i <= MOST_ORDERS; i++) {
        snprintf(order.pseudonym, sizeof(order.pseudonym), "forgotten-%d", i);
        assert_int_equal(orders_add(store_orders(it->store), &order, &err),
                         i < MOST_ORDERS ? 1 : -1);
    }
    assert_contains(err.text, "limit of 100000 orders");
}

static void each_job_gets_the_first_order_since_it_started(void **state)
{
    struct fixture *it = *state;
    struct ledger *ledger = new_ledger(1);
    struct job *jobs[4];

    /* The wall clock says the opposite. */
    for (int i = 0; i < 4; i++) {
        ledger->skew = -6 * HOUR * i;
        jobs[i] = new_holder(ledger, "alice", T0 + i * MINUTE, 1);
        work(ledger, 0, MINUTE, 50);
        if (i != 1)
            ledger_end_job(ledger, jobs[i], T0 + (i + 1) * MINUTE);
    }
    assert_int_equal(store_save(it->store, ledger, &(struct store_clock){"boot", 0, T0, T0},
                                STORE_BOOKINGS, NULL),
                     0);

    struct forgetting first = give(it, "alice", T0 + MINUTE),
                      second = give(it, "alice", T0 + 2 * MINUTE);
    const char *users[] = {first.pseudonym, "alice", second.pseudonym, "alice"};
    assert_int_equal(store_forget(it->store, ledger, NULL), 2);
    for (int i = 0; i < 4; i++) {
        assert_string_equal(jobs[i]->label.user, users[i]);
        assert_true(DB_RUN(it->store, "SELECT user_name = ? FROM jobs WHERE key = ?", "ti",
                           users[i], jobs[i]->key));
    }
    assert_int_equal(store_forget(it->store, ledger, NULL), 0);
    ledger_destroy(ledger);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(the_file_and_the_table_make_up_for_each_other),  TEST(a_bad_line_is_named),
        TEST(an_order_from_the_future_is_moved_for_good),     TEST(there_is_a_limit),
        TEST(each_job_gets_the_first_order_since_it_started),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
