#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "unit.h"
#include "util/command.h"
#include "util/user.h"

static void arguments_reach_a_command_untouched(void **state)
{
    const char *argv[] = {"sh", "-c",      "printf '%s %s' \"$1\" \"$X\"; echo oops >&2; exit 3",
                          "sh", "$(a); b", NULL};
    struct command_result result;

    (void)state;
    assert_int_equal(command_run(argv, (const char *[]){"X=y", NULL}, MINUTE, 100, &result, NULL),
                     0);
    assert_string_equal(result.out, "$(a); b y");
    assert_string_equal(result.errors, "oops");
    assert_int_equal(result.status, 3);
    free(result.out);
}

static void the_end_of_its_complaints_is_kept(void **state)
{
    const char *argv[] = {"sh", "-c", "seq 5000 >&2; echo the reason >&2", NULL};
    struct command_result result;

    (void)state;
    assert_int_equal(command_run(argv, NULL, MINUTE, 100, &result, NULL), 0);
    assert_contains(result.errors, "4999\n5000\nthe reason");
    free(result.out);
}

static void a_command_is_stopped_at_its_limits(void **state)
{
    struct command_result result;
    struct error err;

    (void)state;
    assert_int_equal(
        command_run((const char *[]){"sleep", "600", NULL}, NULL, 50 * MSEC, 100, &result, &err),
        -1);
    assert_int_equal(errno, ETIMEDOUT);
    assert_int_equal(command_run((const char *[]){"yes", NULL}, NULL, MINUTE, 100, &result, &err),
                     -1);
    assert_contains(err.text, "limit of 100 bytes");
    assert_int_equal(
        command_run((const char *[]){"/no/such", NULL}, NULL, MINUTE, 100, &result, &err), 0);
    assert_int_equal(result.status, 127);
    assert_contains(result.errors, "/no/such");
    free(result.out);
}

static int answer_or_hang(void *answer)
{
    return answer ? *(int *)answer : pause();
}

static void guarded_work_answers_or_times_out(void **state)
{
    (void)state;
    assert_int_equal(command_guard(answer_or_hang, &(int){42}, MINUTE), 42);
    assert_int_equal(command_guard(answer_or_hang, NULL, 50 * MSEC), -1);
    assert_int_equal(errno, ETIMEDOUT);
}

static void late_work_goes_on_until_its_limit(void **state)
{
    _Atomic usec_t deadline = FOREVER;
    int status;

    (void)state;
    assert_int_equal(command_outlast(answer_or_hang, &(int){42}, &deadline, MINUTE), 42);
    deadline = 0;
    assert_int_equal(command_outlast(answer_or_hang, NULL, &deadline, 2 * SECOND), -1);
    assert_int_equal(errno, ETIMEDOUT);
    /* Earlier tests may have left children that they killed. */
    do
        assert_true(wait(&status) > 0);
    while (command_status(status) == 128 + SIGKILL);
    assert_int_equal(command_status(status), 128 + SIGALRM);
}

static void users_are_found_by_name_or_number(void **state)
{
    struct error err;
    struct user user;

    (void)state;
    assert_true(user_find_local("0", &user));
    assert_string_equal(user.name, "root");
    assert_int_equal(user_find("no such user", MINUTE, &user, &err), -1);
    assert_int_equal(errno, ENOENT);
    assert_contains(err.text, "no such user");
    assert_false(user_parse("x:y:notanumber:1", &user));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(arguments_reach_a_command_untouched),
        cmocka_unit_test(the_end_of_its_complaints_is_kept),
        cmocka_unit_test(a_command_is_stopped_at_its_limits),
        cmocka_unit_test(guarded_work_answers_or_times_out),
        cmocka_unit_test(late_work_goes_on_until_its_limit),
        cmocka_unit_test(users_are_found_by_name_or_number),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
