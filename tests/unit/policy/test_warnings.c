/* A stop must be warned: where a warning can be read, what it says, and its one deadline. */
#include <fcntl.h>

#include "policy/addresses.h"
#include "policy/journal.h"
#include "policy/readback.h"
#include "toy.h"

#define BEFORE_DEADLINE "at any time after "

/* Alice's job has the only GPU, and has just been warned. Bob waits. */
static struct toy_job *warn_one(void)
{
    struct toy_job *job = toy_submit("alice", false);

    toy->gpus = 1;
    job->name = "her \033[2Jproject";
    toy_round(0);
    toy_submit("bob", true);
    toy_round(30 * MINUTE);
    return job;
}

/* How many different deadlines that job's output and the mail name for it. */
static int count_deadlines(const struct toy_job *job)
{
    char seen[512] = "", start[32], when[32];
    const char *texts[] = {job->output, toy_mail()};

    snprintf(start, sizeof(start), "job %d ", (int)(job - toy->jobs));
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        for (const char *at = texts[i]; (at = strstr(at, start)); at++) {
            const char *deadline = strstr(at, BEFORE_DEADLINE);

            assert_non_null(deadline);
            snprintf(when, sizeof(when), "%.19s;", deadline + strlen(BEFORE_DEADLINE));
            if (!strstr(seen, when))
                text_append(seen, sizeof(seen), "%s", when);
        }
    }
    return toy_count(seen, ";");
}

static void an_overwritten_warning_is_given_again_with_the_whole_notice(void **state)
{
    struct toy_job *job = warn_one();

    (void)state;
    assert_contains(job->output, "job 0 \"her ?[2Jproject\" is idle");
    *job->output = '\0';
    toy_round(2 * HOUR);
    toy_round(MINUTE);
    toy_round(89 * MINUTE);
    assert_string_equal(toy_log("warn,stop"), "warn 0 failed;warn 0 done;");
    toy_round(2 * MINUTE);
    assert_int_equal(job->stops, 1);
}

static void a_warning_that_was_mailed_need_not_be_in_the_output(void **state)
{
    (void)state;
    toy_use_mail();

    struct toy_job *job = warn_one();
    *job->output = '\0';
    toy_round(91 * MINUTE);
    assert_int_equal(job->stops, 1);
}

static void a_mail_that_failed_does_not_stand_in_for_the_output(void **state)
{
    (void)state;
    toy_use_mail();
    toy_write("down", "");

    struct toy_job *job = warn_one();
    *job->output = '\0';
    toy_round(91 * MINUTE);
    assert_int_equal(job->stops, 0);
}

static void no_job_of_a_set_is_stopped_if_one_has_lost_its_warning(void **state)
{
    (void)state;
    for (int i = 0; i < 4; i++)
        toy_submit("alice", i > 1);
    toy_round(0);
    toy_submit("bob", true)->extra_gpus = 1;
    toy_round(30 * MINUTE);
    *toy->jobs[1].output = '\0';
    toy_round(2 * HOUR);
    assert_string_equal(toy_log("warn,stop"), "warn 0 done;warn 1 failed;");
    toy_round(MINUTE);
    toy->dies_slowly = true;
    toy_round(91 * MINUTE);
    assert_int_equal(toy->jobs[0].stops + toy->jobs[1].stops, 2);
}

/* Her first mail waits for the second job, and the third job's waits for idle_warn to pass. */
static void output_and_mail_name_one_deadline(void **state)
{
    static const char *const stops[] = {"2h", "40m"};

    for (size_t i = 0; i < COUNT_OF(stops); i++) {
        assert_int_equal(toy_tear_down(state) | toy_set_up(state), 0);
        toy_set("idle_stop", stops[i]);
        toy_use_mail();
        for (int minute = 0; minute < 120; minute += 2) {
            if (minute == 0 || minute == 12 || minute == 30)
                toy_submit("alice", false);
            toy_round(2 * MINUTE);
        }
        assert_int_equal(toy_count(toy_mail(), BEFORE_DEADLINE), 3);
        for (int job = 0; job < 3; job++)
            assert_int_equal(count_deadlines(&toy->jobs[job]), 1);
    }
}

static void a_repeated_warning_keeps_its_deadline_and_gives_the_whole_notice(void **state)
{
    struct toy_job *job = warn_one();
    struct store *journal = journal_open(toy->folder, true, NULL);

    (void)state;
    /* As after a crash between the writing and its record. */
    DB_RUN(journal, "UPDATE jobs SET told = 0", "");
    store_close(journal);
    toy_round(31 * MINUTE);
    assert_int_equal(job->tellings, 2);
    assert_int_equal(count_deadlines(job), 1);
    toy_round(89 * MINUTE);
    assert_int_equal(job->stops, 0);
    toy_round(2 * MINUTE);
    assert_int_equal(job->stops, 1);
}

static void a_new_spell_has_a_new_deadline(void **state)
{
    struct toy_job *job = warn_one();

    (void)state;
    job->idle_from = toy->now;
    toy_round(31 * MINUTE);
    assert_int_equal(count_deadlines(job), 2);
}

static int snooze(const char *id, usec_t length)
{
    struct policy_books books = toy_books();
    const struct node_status node = {.gpus = *toy_status()}, *nodes[] = {&node};
    json_t *answer;
    int result = policy_snooze(&books, &(node_statuses){nodes, 1, 1},
                               &(struct snooze){id, "", length, "why", 7, "alice", false, true},
                               toy->now, &answer, NULL);

    json_decref(answer);
    return result;
}

static void a_warning_offers_no_more_time_than_would_be_given(void **state)
{
    struct toy_job *first = toy_submit("alice", false), *second = toy_submit("alice", false);

    (void)state;
    toy_set("max_snooze", "3h");
    toy_set("max_snooze_per_user", "210min");
    toy_round(0);
    assert_int_equal(snooze("0", HOUR + SECOND), 200);
    toy_round(30 * MINUTE);
    assert_contains(first->output, " snooze 0 --for 1h59m --reason");
    assert_contains(second->output, " snooze 1 --for 2h29m --reason");
    assert_int_equal(snooze("1", 2 * HOUR + 30 * MINUTE - SECOND), 200);
    first->idle_from = toy->now;
    toy_round(30 * MINUTE);
    assert_contains(first->output, "To ask for more time: contact an administrator");
}

static void order_to_forget_alice(void)
{
    struct orders orders = {0};
    struct forgetting order;

    assert_int_equal(forgetting_make(&order, "alice", toy->now, NULL), 0);
    assert_int_equal(orders_add(&orders, &order, NULL), 1);
    assert_int_equal(orders_write(&orders, toy->folder, NULL), 0);
    assert_true(journal_forget(toy->folder, &orders, 0, NULL) >= 0);
    orders_free(&orders);
}

static bool journal_has(const char *text)
{
    size_t size;
    char *file = file_load(toy_path("policy.db"), 1 << 24, &size, NULL);

    assert_non_null(file);

    bool found = memmem(file, size, text, strlen(text));
    free(file);
    return found;
}

static void forgetting_a_user_removes_the_names_of_their_jobs(void **state)
{
    (void)state;
    warn_one();
    toy_round(2 * HOUR);
    toy->now += MINUTE;
    order_to_forget_alice();
    assert_false(journal_has("project"));
}

static void what_is_logged_after_the_order_is_forgotten_when_the_job_has_ended(void **state)
{
    struct toy_job *job = warn_one();

    (void)state;
    toy_use_mail();
    order_to_forget_alice();
    toy->now += MINUTE;
    assert_int_equal(snooze("0", MINUTE), 200);
    for (int i = 0; i < 12; i++)
        toy_round(30 * MINUTE);
    assert_int_equal(job->stops, 1);
    assert_contains(toy_mail(), "stopped");
    assert_string_equal(toy_log("stop,result"), "stop 0 done;result 0 done;");
    assert_false(journal_has("alice") || journal_has("project") || journal_has("why"));
}

static void so_it_is_if_the_mode_has_changed_but_a_later_job_keeps_the_name(void **state)
{
    static const char *const modes[] = {"observe", "off", "enforce"};

    (void)state;
    toy->gpus = 2;
    for (size_t i = 0; i < COUNT_OF(modes); i++) {
        struct toy_job *job = toy_submit("alice", false);

        toy_set("mode", "warn");
        toy_round(MINUTE);
        order_to_forget_alice();
        toy_round(30 * MINUTE);
        assert_true(journal_has("alice"));
        job->works = true;
        toy_set("mode", modes[i]);
        toy_round(MINUTE);
        job->gone = true;
        toy_round(MINUTE);
        assert_false(journal_has("alice"));
    }

    struct toy_job *later = toy_submit("alice", false);
    toy_round(MINUTE);
    toy_round(30 * MINUTE);
    later->gone = true;
    toy_round(MINUTE);
    assert_true(journal_has("alice"));
}

static void so_is_a_snooze_that_no_round_saw(void **state)
{
    struct toy_job *job = toy_submit("alice", true);

    (void)state;
    toy_round(0);
    order_to_forget_alice();
    toy->now += MINUTE;
    assert_int_equal(snooze("0", MINUTE), 200);
    job->gone = true;
    toy_round(SECOND);
    assert_false(journal_has("alice") || journal_has("why"));
}

static void a_job_that_dies_of_the_signal_was_stopped(void **state)
{
    struct job ended = {.label = {"slurm", "c", "0"}};

    (void)state;
    toy_set("checkpoint_signal", "USR1");
    ended.start_wall = warn_one()->start;
    toy_round(2 * HOUR);

    struct store *journal = journal_open(toy->folder, false, NULL);
    ended.end_wall = toy->now + 20 * SECOND;
    assert_true(policy_has_stopped(journal, &ended));
    ended.end_wall = toy->now + HOUR;
    assert_false(policy_has_stopped(journal, &ended));
    store_close(journal);
}

/* The snooze command and the page, with HOST for this machine's name. */
static const char *addresses(bool is_node, const char *job, const char *scope, int64_t key)
{
    static char text[1024];
    struct notice notice = {0};
    char both[sizeof(text)], host[128] = "";

    gethostname(host, sizeof(host) - 1);
    TEXT_COPY(notice.job, job);
    addresses_fill(&toy->config, is_node, scope, key, &notice);
    snprintf(both, sizeof(both), "%s | %s", notice.snooze, notice.page);
    *text = '\0';
    for (const char *at = both; *at;) {
        const char *rest = at > both && strchr(" /", at[-1]) ? text_after(at, host) : NULL;

        rest = rest && strchr(",:", *rest) ? rest : NULL;
        text_append(text, sizeof(text), "%.*s", rest ? 4 : 1, rest ? "HOST" : at);
        at = rest ? rest : at + 1;
    }
    return text;
}

static void the_command_and_the_page_can_be_reached_from_where_they_say(void **state)
{
    (void)state;
    assert_string_equal(addresses(false, "7", "", 0),
                        "on HOST, run gputally --hub /run/gputally/hub.sock snooze 7 | "
                        "http://127.0.0.1:9850/#/job/7 on HOST");
    toy_set_in("hub", "listen", "0.0.0.0:99");
    assert_string_equal(addresses(false, "7", "", 0),
                        "gputally --hub HOST:99 snooze 7 | `gputally --hub HOST:99 job 7`");
    toy_set_in("hub", "listen", "[2001:db8::1]:99");
    toy_set_in("hub", "public", "yes");
    assert_string_equal(addresses(false, "7[2]", "", 0),
                        "gputally --hub '[2001:db8::1]:99' snooze '7[2]' | "
                        "http://[2001:db8::1]:99/#/job/7%5B2%5D");
    toy_set_in("client", "hub", "head");
    toy_set_in("hub", "page_url", "https://example.org/gpus");
    assert_string_equal(addresses(false, "7.0", "ada's", 12),
                        "gputally --hub head snooze 7.0 --cluster 'ada'\\''s' | "
                        "https://example.org/gpus/#/job/7.0?key=12");
    assert_string_equal(addresses(true, "run-1", "", 0),
                        "on HOST, run gputally --local snooze run-1 | "
                        "http://127.0.0.1:9840/#/job/run-1 on HOST");
    toy_set_in("node", "socket", "/tmp/a b");
    toy_set_in("privacy", "private", "yes");
    assert_string_equal(addresses(true, "run-1", "", 0),
                        "on HOST, run gputally --socket '/tmp/a b' snooze run-1 | "
                        "`gputally --socket '/tmp/a b' job run-1` on HOST");
    assert_int_equal(config_set(&toy->config, "hub", "page_url", "example.org", NULL), -1);
    assert_int_equal(config_set(&toy->config, "hub", "page_url", "http://a/#/", NULL), -1);
}

static enum readback read_stream(int fd, const char *line)
{
    char path[32];

    snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
    return readback_stream(path, line);
}

static void a_line_is_found_anywhere_near_a_files_end(void **state)
{
    static const off_t after[] = {0, (256 << 10) - 2, 256 << 10, (READBACK_MIB << 20) - 4};
    int fd = open(toy_path("out"), O_WRONLY | O_CREAT, 0600);

    (void)state;
    assert_int_equal(read_stream(fd, ""), READBACK_READABLE);
    assert_int_equal(read_stream(fd, "line"), READBACK_ABSENT);
    assert_int_equal(write(fd, "a line", 6), 6);
    for (size_t i = 0; i < COUNT_OF(after); i++) {
        assert_int_equal(ftruncate(fd, 6 + after[i]), 0);
        assert_int_equal(read_stream(fd, "line"), READBACK_READABLE);
    }
    assert_int_equal(ftruncate(fd, 6 + (READBACK_MIB << 20)), 0);
    assert_int_equal(read_stream(fd, "line"), READBACK_ABSENT);
    assert_int_equal(unlink(toy_path("out")), 0);
    assert_int_equal(read_stream(fd, ""), READBACK_NO_FILE);
    assert_int_equal(readback_file(toy_path("out"), ""), READBACK_NO_FILE);
    assert_int_equal(readback_stream("/dev/null", ""), READBACK_DISCARDS);
    close(fd);
}

static void a_pipe_or_a_terminal_counts_while_someone_is_at_its_other_end(void **state)
{
    int ends[2], screen = posix_openpt(O_RDWR | O_NOCTTY);
    char taken[4];

    (void)state;
    assert_int_equal(pipe(ends), 0);
    assert_int_equal(write(ends[1], "line", 4), 4);
    assert_int_equal(read_stream(ends[1], "line"), READBACK_UNREAD);
    assert_int_equal(read(ends[0], taken, 4), 4);
    assert_int_equal(read_stream(ends[1], "line"), READBACK_READABLE);
    close(ends[0]);
    assert_int_equal(read_stream(ends[1], "line"), READBACK_CLOSED);
    close(ends[1]);

    assert_int_equal(unlockpt(screen), 0);

    int terminal = open(ptsname(screen), O_RDWR | O_NOCTTY);
    assert_int_equal(read_stream(terminal, "line"), READBACK_READABLE);
    close(screen);
    assert_int_not_equal(read_stream(terminal, "line"), READBACK_READABLE);
    close(terminal);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TOY_TEST(an_overwritten_warning_is_given_again_with_the_whole_notice),
        TOY_TEST(a_warning_that_was_mailed_need_not_be_in_the_output),
        TOY_TEST(a_mail_that_failed_does_not_stand_in_for_the_output),
        TOY_TEST(no_job_of_a_set_is_stopped_if_one_has_lost_its_warning),
        TOY_TEST(output_and_mail_name_one_deadline),
        TOY_TEST(a_repeated_warning_keeps_its_deadline_and_gives_the_whole_notice),
        TOY_TEST(a_new_spell_has_a_new_deadline),
        TOY_TEST(a_warning_offers_no_more_time_than_would_be_given),
        TOY_TEST(forgetting_a_user_removes_the_names_of_their_jobs),
        TOY_TEST(what_is_logged_after_the_order_is_forgotten_when_the_job_has_ended),
        TOY_TEST(so_it_is_if_the_mode_has_changed_but_a_later_job_keeps_the_name),
        TOY_TEST(so_is_a_snooze_that_no_round_saw),
        TOY_TEST(a_job_that_dies_of_the_signal_was_stopped),
        TOY_TEST(the_command_and_the_page_can_be_reached_from_where_they_say),
        TOY_TEST(a_line_is_found_anywhere_near_a_files_end),
        TOY_TEST(a_pipe_or_a_terminal_counts_while_someone_is_at_its_other_end),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
