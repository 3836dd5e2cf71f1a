/* The hub's helper, asked by a child that lies: as if someone had taken over the hub's account. */
#include "core/findings.h"
#include "policy/helper.h"
#include "toy.h"

enum {
    FIRST,
    OTHER,
    QUEUED,
    BOBS
};

/* What the child is to do about a job, and what came of it. */
static struct deed {
    int job;
    bool words;       /* it has the helper word a warning */
    const char *says; /* NULL for nothing; %s stands for those words */
    const char *to;   /* by mail; NULL for the job's output */
    bool stops, holds;
    struct error why;
} * deed;

static int misbehave(const struct scheduler *scheduler, void *arg)
{
    const struct config *config = &toy->config;
    struct listing listing = {0};
    char text[TEXT_FILE_LIMIT];

    (void)arg;
    if (scheduler->list(config, &listing, &deed->why) < 0)
        return 1;

    const struct listed_job *job = &listing.jobs.at[deed->job];
    char *words = deed->words ? helper_word_warning(job, &(struct notice){.deadline = 1}) : NULL;
    snprintf(text, sizeof(text), "%s",
             text_equal(deed->says, "%s") ? words : text_or_empty(deed->says));
    return (deed->says && deed->to && helper_notify(deed->to, "jobs", text, &deed->why) < 0) ||
           (deed->says && !deed->to && scheduler->tell(config, job, text, &deed->why) < 0) ||
           (deed->holds && scheduler->hold(config, &job, 1, "", &deed->why) < 0) ||
           (deed->stops &&
            scheduler->stop(config, job, STOP_BY_CANCEL, "no work for", &deed->why) < 0);
}

static int as_child(int (*work)(const struct scheduler *scheduler, void *arg))
{
    struct account account = {geteuid(), getegid(), geteuid(), "us", ""};
    struct error err;

    return helper_run(&toy->config, toy_host().scheduler, &account, work, NULL, &err);
}

/* The helper's refusal, or "". */
static const char *attempt(struct deed wanted)
{
    *deed = wanted;

    int status = as_child(misbehave);
    assert_int_equal(status, *deed->why.text != '\0');
    return deed->why.text;
}

#define ATTEMPT(...) attempt((struct deed){.job = __VA_ARGS__})

/* The helper reads the real clock, so a warning runs out at once unless a test says otherwise. */
static int set_up(void **state)
{
    int result = toy_set_up(state);

    deed = mmap(NULL, sizeof(*deed), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    TEXT_COPY(toy->config.hub.state_dir, toy->folder);
    toy->config.policy.idle_stop = toy->config.policy.idle_warn;
    toy->now = clock_wall() - DAY;
    toy->gpus = 2;
    for (int i = FIRST; i <= QUEUED; i++)
        toy_submit("alice", false);
    toy_schedule();
    toy_submit("bob", true);
    return result;
}

static void only_the_helpers_own_words_delivered_are_a_warning(void **state)
{
    (void)state;
    toy_use_mail();
    assert_contains(ATTEMPT(FIRST, .stops = true), "it has not warned the job");
    assert_contains(ATTEMPT(FIRST, true, .stops = true), "it has not warned the job");
    assert_contains(ATTEMPT(FIRST, true, "hello", .stops = true), "it has not warned the job");
    assert_contains(ATTEMPT(FIRST, true, "%s", "bob", .stops = true), "it has not warned the job");
    toy->mute = true;
    assert_contains(ATTEMPT(FIRST, true, "%s"), "cannot write");
    assert_contains(ATTEMPT(FIRST, .stops = true), "it has not warned the job");
    assert_int_equal(toy->jobs[FIRST].stops, 0);

    assert_string_equal(ATTEMPT(FIRST, true, "%s", "alice"), "");
    assert_contains(toy_mail(), "== alice jobs job 0 is idle");
    assert_contains(ATTEMPT(OTHER, .stops = true), "it has not warned the job");
    assert_string_equal(ATTEMPT(FIRST, .stops = true), "");
    assert_int_equal(toy->jobs[FIRST].stops, 1);
}

static void a_warned_job_is_stopped_only_as_the_configuration_allows(void **state)
{
    struct policy_settings *settings = &toy->config.policy, usual = *settings;

    (void)state;
    assert_string_equal(ATTEMPT(FIRST, true, "%s"), "");
    assert_string_equal(ATTEMPT(OTHER, true, "%s"), "");
    settings->idle_stop += HOUR;
    assert_contains(ATTEMPT(FIRST, .stops = true), "has not run out");
    *settings = usual;
    toy_set_in("policy qos long", "idle_stop", "9h");
    toy->jobs[FIRST].qos = "long";
    assert_contains(ATTEMPT(FIRST, .stops = true), "has not run out");
    toy->jobs[FIRST].qos = NULL;
    toy_set("mode", "warn");
    assert_contains(ATTEMPT(FIRST, .stops = true), "not enforced");
    *settings = usual;
    toy_set("exempt_users", "alice");
    assert_contains(ATTEMPT(FIRST, .stops = true), "exempt");
    *settings = usual;
    toy->jobs[BOBS].state = LISTED_BLOCKED;
    assert_contains(ATTEMPT(FIRST, .stops = true), "no other user waits");
    toy->jobs[BOBS].state = LISTED_WAITING;
    toy->jobs[FIRST].start += MINUTE;
    assert_contains(ATTEMPT(FIRST, .stops = true), "it has not warned the job");
    assert_int_equal(toy->jobs[FIRST].stops, 0);

    toy_set("max_stops_per_hour", "1");
    assert_string_equal(ATTEMPT(OTHER, .stops = true), "");
    assert_contains(ATTEMPT(FIRST, true, "%s", .stops = true), "max_stops_per_hour");
    assert_int_equal(toy->jobs[FIRST].stops, 0);
}

static void nothing_is_held_without_a_cap(void **state)
{
    (void)state;
    assert_contains(ATTEMPT(QUEUED, .holds = true), "there is no cap");
    assert_false(toy->jobs[QUEUED].marked);
    toy_set("max_gpus_per_user", "1");
    assert_string_equal(ATTEMPT(QUEUED, .holds = true), "");
    assert_true(toy->jobs[QUEUED].marked);
}

static void a_user_who_may_lose_a_job_can_be_held_without_a_cap(void **state)
{
    (void)state;
    assert_string_equal(ATTEMPT(FIRST, true, "%s"), "");
    assert_contains(ATTEMPT(BOBS, .holds = true), "no stop to make way for");
    toy->config.policy.idle_stop += HOUR;
    assert_contains(ATTEMPT(QUEUED, .holds = true), "no stop to make way for");
    toy->config.policy.idle_stop -= HOUR;
    assert_string_equal(ATTEMPT(QUEUED, .holds = true), "");
    assert_true(toy->jobs[QUEUED].marked && !toy->jobs[BOBS].marked);
}

static void a_record_that_others_could_write_is_not_believed(void **state)
{
    (void)state;
    if (geteuid() != 0)
        skip();
    assert_string_equal(ATTEMPT(FIRST, true, "%s"), "");
    assert_int_equal(chown(toy_path("warned"), 65534, 65534), 0);
    assert_contains(ATTEMPT(FIRST, .stops = true), "other than root can write");
    assert_int_equal(chown(toy_path("warned"), 0, 0) | chown(toy->folder, 65534, 65534), 0);
    assert_contains(ATTEMPT(FIRST, .stops = true), "other than root can write");
    assert_int_equal(toy->jobs[FIRST].stops, 0);
}

static int whole_round(const struct scheduler *scheduler, void *arg)
{
    struct policy_host host = {&toy->config, toy->folder, scheduler, .is_node = false};
    struct listing listing = {0};

    (void)arg;
    return scheduler->list(&toy->config, &listing, NULL) < 0 ||
           policy_round(&host, toy_status(), &listing, NULL, clock_wall(), NULL) < 0;
}

/* Rounds with no helper leave a journal in which both jobs were warned a day ago, and the status
 * has them idle ever since. That is also what an upgrade leaves. */
static void a_forged_journal_and_status_get_a_job_warned_and_not_stopped(void **state)
{
    (void)state;
    toy->config.policy.idle_stop += HOUR;
    toy->jobs[BOBS].state = LISTED_BLOCKED;
    toy_round(toy->config.policy.idle_warn);
    assert_string_equal(toy_log("warn"), "warn 0 done;warn 1 done;");
    toy->jobs[BOBS].state = LISTED_WAITING;
    toy->jobs[FIRST].tellings = 0;
    toy->now = clock_wall();
    for (int i = 0; i < 3; i++)
        assert_int_equal(as_child(whole_round), 0);
    assert_string_equal(toy_log("stop"), "");
    assert_int_equal(toy->jobs[FIRST].stops + toy->jobs[OTHER].stops, 0);
    assert_int_equal(toy->jobs[FIRST].tellings, 1);
}

/* Advice names no deadline, so the helper counts none of it as a warning. */
static void waste_that_hides_is_stopped_only_after_the_helpers_own_warning(void **state)
{
    (void)state;
    toy->jobs[QUEUED].gone = true;
    toy->jobs[FIRST].works = toy->jobs[OTHER].works = toy->jobs[OTHER].spins = true;
    toy->jobs[FIRST].percent = 3;
    toy->jobs[OTHER].percent = 100;
    toy_submit("bob", true);
    toy->now = clock_wall();
    assert_int_equal(as_child(whole_round), 0);
    assert_string_equal(toy_log("advise,warn,stop"), "advise 0 done;advise 1 done;");
    toy_set("stop_below", "5%");
    toy_set("stop_stalled", "yes");
    toy_set("stop_cpu_busy", "yes");
    assert_contains(ATTEMPT(FIRST, .stops = true), "it has not warned the job");
    assert_contains(ATTEMPT(OTHER, .stops = true), "it has not warned the job");
    for (usec_t end = clock_boot() + MINUTE; !toy->jobs[OTHER].stops && clock_boot() < end;) {
        toy->now = clock_wall();
        assert_int_equal(as_child(whole_round), 0);
    }
    assert_string_equal(toy_log("warn"), "warn 0 done;warn 1 done;");
    assert_int_equal(toy->jobs[FIRST].stops + toy->jobs[OTHER].stops, 2);
}

/* ---- Summaries. The toy's records take any job, and keep the text in `deed->why`. */

static bool summaries_are_on(const struct config *config)
{
    return config->slurm.admin_comment;
}

static int check_records(const struct config *config, struct error *err)
{
    return config->privacy.setting == PRIVATE_YES ? error_set(err, "the records are open") : 0;
}

static int write_record(const struct config *config, const struct job_summary *job,
                        const char *text, struct error *err)
{
    (void)config;
    (void)job;
    (void)err;
    TEXT_COPY(deed->why.text, text);
    return SUMMARY_WRITTEN;
}

static int offer_summary(const struct scheduler *scheduler, void *summary)
{
    (void)scheduler;
    return helper_summarize(summary, &deed->why) < 0;
}

/* What was written, or why nothing was. */
static const char *summarize(struct job_summary summary)
{
    static const struct summarizer records = {summaries_are_on, check_records, write_record};
    struct account account = {geteuid(), getegid(), geteuid(), "us", ""};
    struct scheduler scheduler = {"toy", .summarizer = &records};
    struct error err;

    helper_run(&toy->config, &scheduler, &account, offer_summary, &summary, &err);
    return deed->why.text;
}

static void a_summary_is_in_the_helpers_own_words_and_only_where_allowed(void **state)
{
    struct job_summary job = {.id = "7",
                              .verdict = VERDICT_LOW_USE,
                              .finding = FINDING_CPU_BOUND,
                              .gpus = 2,
                              .allocated = HOUR,
                              .runnable = HOUR,
                              .covered = HOUR / 2,
                              .busy = HOUR / 8,
                              .peak_memory = 1024},
                       other = job;

    (void)state;
    assert_contains(summarize(job), "the helper refuses");
    toy->config.slurm.admin_comment = true;
    assert_string_equal(summarize(job),
                        "verdict=low_use gpus=2 allocated_seconds=3600 utilization=0.25 "
                        "coverage=0.50 peak_memory_bytes=1024 finding=cpu_bound");
    other.busy = other.peak_memory = other.finding = UNKNOWN;
    other.verdict = VERDICT_UNKNOWN;
    other.covered = 0;
    other.partial = true;
    assert_string_equal(summarize(other),
                        "verdict=unknown gpus=2 allocated_seconds=3600 coverage=0.00 partial=yes");
    other.verdict = VERDICT_EFFICIENT + 1;
    assert_contains(summarize(other), "impossible");
    other = job;
    other.finding = FINDING_KINDS;
    assert_contains(summarize(other), "impossible");
    other = job;
    memset(other.id, '7', sizeof(other.id));
    assert_contains(summarize(other), "impossible");
    toy->config.privacy.setting = PRIVATE_YES;
    assert_string_equal(summarize(job), "the records are open");
}

#define TEST(test) cmocka_unit_test_setup_teardown(test, set_up, toy_tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(only_the_helpers_own_words_delivered_are_a_warning),
        TEST(a_warned_job_is_stopped_only_as_the_configuration_allows),
        TEST(a_summary_is_in_the_helpers_own_words_and_only_where_allowed),
        TEST(nothing_is_held_without_a_cap),
        TEST(a_user_who_may_lose_a_job_can_be_held_without_a_cap),
        TEST(a_record_that_others_could_write_is_not_believed),
        TEST(a_forged_journal_and_status_get_a_job_warned_and_not_stopped),
        TEST(waste_that_hides_is_stopped_only_after_the_helpers_own_warning),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
