/* The facts since the last commit: what survives of them, and what must not be believed. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "books.h"
#include "store/db.h"
#include "util/file.h"

#define DRAIN (6 * SECOND)

struct fixture {
    char folder[32], path[48], tail[64];
    struct store *store;
    struct ledger *ledger;
};

/* As a daemon that starts after a crash. */
static void restart(struct fixture *it)
{
    struct thresholds thresholds = default_thresholds();

    ledger_destroy(it->ledger);
    store_close(it->store);
    assert_non_null(it->store = store_open(it->path, NULL));
    it->ledger = store_load(it->store, &thresholds, &(struct store_clock){"", 0, 0, 0}, NULL);
    assert_non_null(it->ledger);
}

static struct device *device(const struct fixture *it)
{
    return it->ledger->devices.at[0];
}

static void save(struct fixture *it, enum store_depth depth)
{
    struct store_clock clock = {"boot", 0, device(it)->cursor.until, device(it)->cursor.until};

    assert_int_equal(store_save(it->store, it->ledger, &clock, depth, NULL), 0);
}

static void drain(struct fixture *it, int times)
{
    while (times-- > 0) {
        work(it->ledger, 0, DRAIN, 50);
        save(it, STORE_FACTS);
    }
}

/* How many the books have. Each must be there whole. */
static int64_t drains(const struct fixture *it)
{
    usec_t watched = device(it)->cursor.until - T0;

    assert_int_equal(watched % DRAIN, 0);
    assert_int_equal(job_usage(it->ledger->jobs.at[0]).busy, watched / 2);
    return watched / DRAIN;
}

static int64_t in_database(struct fixture *it)
{
    int64_t count = db_integer(it->store, db_prepare(it->store, "SELECT count(*) FROM facts"), -1);

    assert_int_equal(db_finish(it->store, NULL), 0);
    return count;
}

static int set_up(void **state)
{
    struct fixture *it = *state = calloc(1, sizeof(*it));

    TEXT_COPY(it->folder, "/tmp/gputally.XXXXXX");
    assert_non_null(mkdtemp(it->folder));
    snprintf(it->path, sizeof(it->path), "%s/" STORE_FILE, it->folder);
    snprintf(it->tail, sizeof(it->tail), "%s" STORE_TAIL, it->path);
    restart(it);
    add_devices(it->ledger, 1);
    new_holder(it->ledger, "a", T0, 1);
    save(it, STORE_BOOKINGS);
    return 0;
}

static int tear_down(void **state)
{
    struct fixture *it = *state;

    ledger_destroy(it->ledger);
    store_close(it->store);
    remove(it->tail);
    remove(it->path);

    int result = rmdir(it->folder);
    free(it);
    return result;
}

static void drains_survive_crashes_and_then_go_into_the_database(void **state)
{
    struct fixture *it = *state;

    for (int crashes = 1; crashes <= 3; crashes++) {
        drain(it, 2);
        restart(it);
        assert_int_equal(drains(it), 2 * crashes);
    }
    assert_int_equal(in_database(it), 0);
    save(it, STORE_BOOKINGS);
    restart(it);
    assert_int_equal(drains(it), 6);
    assert_int_equal(unlink(it->tail), 0);
    restart(it);
    assert_int_equal(drains(it), 6);
}

static void a_job_that_became_final_without_a_commit_is_so_again(void **state)
{
    struct fixture *it = *state;

    ledger_end_job(it->ledger, it->ledger->jobs.at[0], T0 + DRAIN);
    save(it, STORE_FACTS);
    drain(it, 1);
    assert_int_equal(in_database(it), 0);
    restart(it);
    assert_true(it->ledger->jobs.at[0]->final);
    assert_int_equal(drains(it), 1);
}

static void a_job_that_was_put_aside_is_stored_again_when_its_bookings_change(void **state)
{
    struct fixture *it = *state;

    drain(it, 2);
    ledger_end_job(it->ledger, it->ledger->jobs.at[0], T0 + 2 * DRAIN);
    save(it, STORE_BOOKINGS);
    ledger_settle(it->ledger, T0 + 2 * DRAIN);
    assert_int_equal(it->ledger->live.count, 0);
    new_holder(it->ledger, "sharer", T0, 1);
    save(it, STORE_BOOKINGS);
    restart(it);
    assert_int_equal(job_usage(it->ledger->jobs.at[0]).billed, DRAIN);
}

static void a_fact_comes_back_as_it_was(void **state)
{
    struct fixture *it = *state;
    const struct weight rows[] = {{1, 700}, {5, 300}}, video[] = {{NOBODY, 40}, {1, 30}};
    struct steps steps = {.until = T0};

    steps_extend(&steps, T0 + SECOND, 7);
    steps_extend(&steps, T0 + DRAIN, PERCENT_GAP);
    ledger_add_time(it->ledger, device(it), &steps);
    ledger_weigh(it->ledger, device(it), T0, SPLIT_WEIGHED, rows, COUNT_OF(rows));
    ledger_add_video(it->ledger, device(it), T0, video, COUNT_OF(video));
    device(it)->cursor.ring.newest = 1234;
    save(it, STORE_FACTS);
    restart(it);
    assert_int_equal(in_database(it), 0);

    const struct fact *fact = device(it)->facts.at;
    assert_int_equal(device(it)->cursor.ring.newest, 1234);
    assert_int_equal(fact->split, SPLIT_WEIGHED);
    assert_int_equal(fact->steps.count, 2);
    assert_int_equal(fact->steps.at[0].end, T0 + SECOND);
    assert_int_equal(fact->steps.at[0].percent, 7);
    assert_int_equal(fact->steps.at[1].percent, PERCENT_GAP);
    assert_int_equal(fact->weights.count, COUNT_OF(rows));
    assert_memory_equal(fact->weights.at, rows, sizeof(rows));
    assert_int_equal(fact->video.count, COUNT_OF(video));
    assert_memory_equal(fact->video.at, video, sizeof(video));
}

static void flip(const struct fixture *it, off_t at)
{
    int fd = open(it->tail, O_RDWR);
    char byte;

    assert_int_equal(pread(fd, &byte, 1, at), 1);
    byte ^= 0x10;
    assert_int_equal(pwrite(fd, &byte, 1, at), 1);
    close(fd);
}

static void it_is_read_up_to_the_first_damage(void **state)
{
    struct fixture *it = *state;
    struct thresholds thresholds = default_thresholds();
    struct stat st;

    drain(it, 3);
    assert_int_equal(stat(it->tail, &st), 0);

    off_t first = (off_t)it->store->tail.first * 8, record = (st.st_size - first - 8) / 3;
    for (off_t at = first + 3 * record; at-- > first;) {
        for (int cut = 0; cut <= 1; cut++) {
            if (cut)
                assert_int_equal(truncate(it->tail, at), 0);
            else
                flip(it, at);
            ledger_destroy(it->ledger);
            it->ledger =
                store_load(it->store, &thresholds, &(struct store_clock){"", 0, 0, 0}, NULL);
            assert_non_null(it->ledger);
            assert_int_equal(drains(it), (at - first) / record);
        }
    }
}

struct copy {
    char *bytes;
    size_t size;
};

static struct copy copy_database(struct fixture *it)
{
    struct copy copy;

    store_empty_log(it->store);
    /* Closing any descriptor of the file drops SQLite's locks, but nobody else opens it here. */
    assert_non_null(copy.bytes = file_load(it->path, 1 << 24, &copy.size, NULL));
    return copy;
}

static void restart_from(struct fixture *it, struct copy copy)
{
    store_close(it->store);
    it->store = NULL;

    int fd = open(it->path, O_WRONLY | O_TRUNC);
    assert_int_equal(file_write_all(fd, copy.bytes, copy.size), 0);
    close(fd);
    free(copy.bytes);
    restart(it);
}

static void drain_and_commit(struct fixture *it, int times)
{
    drain(it, times);
    save(it, STORE_BOOKINGS);
}

/* The tail has reached the disk, and the commits of the last 30 s have not. */
static void a_power_cut_takes_nothing_from_before_a_lost_commit(void **state)
{
    struct fixture *it = *state;
    int64_t kept = 0;

    for (int commits = 1; commits <= 4; commits++) {
        for (int between = 1; between <= 10; between++) {
            for (int i = 0; i < commits; i++)
                drain_and_commit(it, between);

            struct copy on_disk = copy_database(it);
            drain_and_commit(it, between);
            for (int i = 1; i <= 5; i++) {
                drain(it, 1);
                if (i % between == 0)
                    save(it, STORE_BOOKINGS);
            }
            restart_from(it, on_disk);
            kept += (int64_t)(commits + 1) * between;
            assert_int_equal(drains(it), kept);
        }
    }
}

/* As when an admin puts an old copy of the database back. */
static void the_tail_of_another_commit_is_ignored(void **state)
{
    struct fixture *it = *state;
    struct copy old = copy_database(it);

    work(it->ledger, 0, DRAIN, 50);
    save(it, STORE_BOOKINGS);
    drain(it, 2);
    restart_from(it, old);
    assert_int_equal(drains(it), 0);
}

static void a_commit_in_the_same_microsecond_empties_it_too(void **state)
{
    struct fixture *it = *state;

    device(it)->cursor.energy = 1;
    device(it)->cursor_dirty = true;
    save(it, STORE_FACTS);
    device(it)->cursor.energy = 2;
    save(it, STORE_BOOKINGS);
    restart(it);
    assert_int_equal(device(it)->cursor.energy, 2);
}

static void without_a_file_each_drain_is_committed(void **state)
{
    struct fixture *it = *state;

    assert_int_equal(unlink(it->tail), 0);
    assert_int_equal(mkdir(it->tail, 0700), 0);
    restart(it);
    drain(it, 2);
    restart(it);
    assert_int_equal(drains(it), 2);
}

static void it_never_outgrows_a_mebibyte(void **state)
{
    struct fixture *it = *state;
    struct stat st;

    drain(it, 5000);
    assert_int_equal(stat(it->tail, &st), 0);
    assert_in_range(st.st_size, 15 << 16, 1 << 20);
    restart(it);
    assert_int_equal(drains(it), 5000);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(drains_survive_crashes_and_then_go_into_the_database),
        TEST(a_job_that_became_final_without_a_commit_is_so_again),
        TEST(a_job_that_was_put_aside_is_stored_again_when_its_bookings_change),
        TEST(a_fact_comes_back_as_it_was),
        TEST(it_is_read_up_to_the_first_damage),
        TEST(a_power_cut_takes_nothing_from_before_a_lost_commit),
        TEST(the_tail_of_another_commit_is_ignored),
        TEST(a_commit_in_the_same_microsecond_empties_it_too),
        TEST(without_a_file_each_drain_is_committed),
        TEST(it_never_outgrows_a_mebibyte),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
