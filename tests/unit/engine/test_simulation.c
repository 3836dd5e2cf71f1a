/* Days of random jobs and faults through the engine, with its books checked against the truth.
 * docs/developers/simulator.md says how to run more seeds, and how to replay one. */
#include "core/rollup.h"
#include "faults.h"

#define SEEDS        30
#define BUSY_TIME    (2 * HOUR) /* in which jobs and faults come */
#define SHARING_LOSS 0.05
#define NOTICE       (2 * DRAIN_PERIOD + SECOND) /* for an end that nobody tells */
#define OVERDUE      (30 * SECOND + NOTICE) /* before Slurm is asked about a job with no process */
#define IDLE_LOOK    (30 * SECOND)          /* between two looks at the memory of an empty card */

static struct {
    usec_t time;
    size_t runs, faults;
} totals;

/* What the store has under one user's name. */
struct account {
    int runs;
    struct usage jobs, stays;
};

/* What is true of one user, and by how much the books may differ from it. */
struct truth {
    int runs, least_runs;
    usec_t allocated, over, under;
    usec_t unknown; /* the most that may be booked as neither busy nor idle */
    usec_t busy, error;
    bool as_outsider; /* its work may have been seen before the daemon knew of the job */
};

#define check(condition, ...)                                                                      \
    do {                                                                                           \
        if (!(condition)) {                                                                        \
            print_error(__VA_ARGS__);                                                              \
            fail_msg("%s", #condition);                                                            \
        }                                                                                          \
    } while (0)

static usec_t overlap(usec_t from, usec_t to, usec_t other_from, usec_t other_to)
{
    return max64(min64(to, other_to) - max64(from, other_from), 0);
}

static usec_t blind_time(unsigned on, usec_t from, usec_t to)
{
    usec_t sum = 0;

    ARRAY_FOREACH(fault, &world.faults)
        sum += fault->cards & on ? overlap(from, to, fault->from, fault->to) : 0;
    return sum;
}

static usec_t clock_error(usec_t from, usec_t to)
{
    usec_t sum = 0;

    ARRAY_FOREACH(fault, &world.faults)
        sum += overlap(from, to, fault->from, fault->to) ? fault->clock_error : 0;
    return sum;
}

/* How long after its end the books may keep it on a card. */
static usec_t lingering(const struct run *run)
{
    if (run->kind == OUTSIDER)
        return NOTICE + min64(blind_time(run->cards, run->end, run->end + MINUTE), MINUTE);
    if (run->kind == SLURM && run->lost_end && blind_time(ALL_CARDS, run->end, run->end + OVERDUE))
        return OVERDUE;
    return run->lost_end ? NOTICE : 0;
}

/* For how much of that time the books may have another on the card. */
static usec_t shared_time(const struct run *run, int card, usec_t from, usec_t to)
{
    usec_t shared = 0;

    ARRAY_FOREACH(each, &world.runs) {
        const struct run *other = *each;

        if (other != run && (other->cards & CARD(card)))
            shared += overlap(from, to, other->start, other->end + lingering(other));
    }
    return min64(shared, to - from);
}

/* A change of load is placed to within a sample. Rows are means over a drain, so among sharers it
 * is placed only to within that. */
static usec_t busy_error(const struct run *run, int card)
{
    usec_t error = SAMPLE_PERIOD +
                   (usec_t)(SHARING_LOSS * (double)shared_time(run, card, run->start, run->end));

    ARRAY_FOREACH(change, &world.changes) {
        usec_t from = max64(change->time - 2 * DRAIN_PERIOD, run->start - SECOND);
        usec_t to = min64(change->time + 2 * DRAIN_PERIOD, run->end + lingering(run) + SECOND);

        if ((change->run->cards & CARD(card)) && from < to)
            error += SAMPLE_PERIOD + min64(shared_time(run, card, from, to), DRAIN_PERIOD);
    }
    return error;
}

/* Whether it may be ended when it was last known to be alive, for want of a word in time. */
static bool may_end_early(const struct run *run)
{
    bool unwatched = blind_time(ALL_CARDS, run->end - SECOND, run->end) > 0;

    return run->lost_end || run->crashed || (run->kind == RESERVATION && unwatched) ||
           (run->late_end && (run->requeued || (run->kind == CONDOR && unwatched)));
}

static void add_truth(struct truth *truth, const struct run *run)
{
    usec_t length = run->end - run->start;
    usec_t doubt = clock_error(run->start - 10 * MINUTE, run->end + 10 * MINUTE);
    usec_t blind = blind_time(ALL_CARDS, run->start, run->end);
    bool on_time = run->told_at == run->start && !run->lost_end && !run->late_end;
    /* Slurm's own times are whole seconds, and processes' are ticks. */
    usec_t rounding = run->kind == SLURM                             ? (on_time ? 0 : SECOND)
                      : run->kind == CONDOR || run->kind == OUTSIDER ? TICK
                                                                     : 0;
    /* These are on the books, or hold a card, only once a process of theirs has been seen. */
    bool found =
        run->kind == OUTSIDER || run->kind == RUN || (run->kind == CONDOR && run->lost_begin);

    truth->runs++;
    truth->least_runs += run->kind != OUTSIDER && !(run->lost_begin && run->crashed);
    truth->busy += (usec_t)run->busy;
    truth->as_outsider |=
        run->kind == OUTSIDER || (run->kind == BEGIN && run->told_at > run->start);
    for (int card = 0; card < cards.count; card++) {
        if (!(run->cards & CARD(card)))
            continue;

        usec_t shared = shared_time(run, card, run->start, run->end);

        truth->allocated += length;
        truth->over += rounding + doubt + lingering(run);
        truth->under += rounding + doubt;
        if (may_end_early(run) || found)
            truth->under += (run->kind == OUTSIDER ? IDLE_LOOK : NOTICE) + blind;
        if (found && shared)
            truth->under += length;
        truth->unknown += blind_time(CARD(card), run->start, run->end + lingering(run)) + shared +
                          doubt + rounding;
        truth->error += busy_error(run, card) + doubt + rounding;
        /* Time that is missing at its start may be made up for at its end. */
        truth->error += found && blind ? lingering(run) : 0;
    }
}

static int add_stored(const struct stored_job *stored, void *arg)
{
    const struct job *job = stored->whole.job;
    struct account *account = arg;
    struct usage usage = job_usage(job);

    check(job->final, "job %s of %s is not final\n", job->label.id, job->label.user);
    TRACE("booked: %s %s of %s, allocated %.3f, covered %.3f, busy %.3f + %.3f",
          job->label.scheduler, job->label.id, job->label.user, clock_seconds(usage.allocated),
          clock_seconds(usage.covered), clock_seconds(usage.busy),
          clock_seconds(usage.unheld_busy));
    usage_add(job_is(job, SCHEDULER_OUTSIDER) ? &account->stays : &account->jobs, &usage, 1);
    account->runs += !job_is(job, SCHEDULER_OUTSIDER);
    return 0;
}

/* With NULL, everyone's. */
static struct account account_of(const char *user)
{
    struct job_filter filter = {.user = user, .outsiders = true, .limit = INT32_MAX};
    struct account account = {0};

    assert_true(store_each_job(rig.store, &filter, add_stored, &account, NULL) >= 0);
    return account;
}

static usec_t all_busy(struct usage usage)
{
    return usage.busy + usage.unheld_busy;
}

static void check_user(uid_t uid, struct account *sum)
{
    struct truth truth = {0};
    bool outsider = false;
    char user[USER_NAME_SIZE], figures[400];

    ARRAY_FOREACH(run, &world.runs) {
        if ((*run)->uid == uid && (*run)->start != FOREVER) {
            add_truth(&truth, *run);
            outsider = (*run)->kind == OUTSIDER;
        }
    }
    name_user(uid, user);

    struct account books = account_of(user);
    struct usage usage = outsider ? books.stays : books.jobs;
    usec_t busy = all_busy(books.jobs) + all_busy(books.stays);
    usec_t unknown = usage.allocated - usage.covered,
           missing = max64(truth.allocated - usage.allocated, 0);

    snprintf(figures, sizeof(figures),
             "%s: %d runs of %d; allocated %.3f of %.3f, -%.3f to +%.3f; busy %.3f of %.3f, within "
             "%.3f; unknown %.3f, at most %.3f",
             user, books.runs, truth.runs, clock_seconds(usage.allocated),
             clock_seconds(truth.allocated), clock_seconds(truth.under), clock_seconds(truth.over),
             clock_seconds(busy), clock_seconds(truth.busy), clock_seconds(truth.error),
             clock_seconds(unknown), clock_seconds(truth.unknown));
    check(books.runs <= (outsider ? 0 : truth.runs), "%s\n", figures);
    check(books.runs >= truth.least_runs, "%s\n", figures);
    check(truth.as_outsider || books.stays.allocated == 0, "%s\n", figures);
    check(usage.allocated <= truth.allocated + truth.over, "%s\n", figures);
    check(missing <= truth.under, "%s\n", figures);
    check(unknown <= truth.unknown, "%s\n", figures);
    check(busy <= truth.busy + truth.error, "%s\n", figures);
    /* Work may be booked as unknown, but never as idleness. */
    check(busy + unknown + missing >= truth.busy - truth.error, "%s\n", figures);
    usage_add(&sum->jobs, &books.jobs, 1);
    usage_add(&sum->stays, &books.stays, 1);
    sum->runs += books.runs;
}

static void read_devices(struct device_time times[MOST_CARDS])
{
    struct rollup rollup = {ROLLUP_BY(ROLLUP_GPU), .with_devices = true};

    assert_int_equal(rollup_set_window(&rollup, 0, FOREVER), 0);
    assert_int_equal(store_rollup(rig.store, &rollup, NULL), 0);
    ARRAY_FOREACH(row, &rollup.rows) {
        assert_in_range(row->device.index, 0, cards.count - 1);
        device_time_add(&times[row->device.index], &row->time, 1);
    }
    rollup_release(&rollup);
}

static void check_card(int card, const struct device_time *time, usec_t started)
{
    usec_t error = SAMPLE_PERIOD, doubt = clock_error(started, machine.now) + world.downtime_error;
    usec_t busy = (usec_t)cards.at[card].busy, blind = blind_time(CARD(card), started, machine.now);
    char figures[200];

    ARRAY_FOREACH(change, &world.changes)
        error += change->run->cards & CARD(card) ? SAMPLE_PERIOD : 0;
    snprintf(figures, sizeof(figures),
             "card %d: elapsed %.3f of %.3f; busy %.3f of %.3f; gaps %.3f, at most %.3f", card,
             clock_seconds(time->elapsed), clock_seconds(machine.now - started),
             clock_seconds(time->busy), clock_seconds(busy), clock_seconds(time->gap),
             clock_seconds(blind + doubt));
    assert_int_equal(time->busy, time->job_busy + time->outsider_busy + time->unattributed_busy);
    assert_int_equal(time->elapsed, time->covered + time->gap);
    check(llabs(machine.now - started - time->elapsed) <= doubt + DRAIN_PERIOD + SECOND, "%s\n",
          figures);
    check(time->gap <= blind + doubt, "%s\n", figures);
    check(time->busy <= busy + error, "%s\n", figures);
    check(time->busy + time->gap >= busy - error, "%s\n", figures);
}

static void check_books(usec_t started)
{
    struct device_time times[MOST_CARDS] = {0}, all = {0};
    struct account users = {0};

    commit(STORE_BOOKINGS);
    for (size_t i = 0; i < world.runs.count; i++)
        check_user(FIRST_UID + (uid_t)i, &users);
    read_devices(times);
    for (int card = 0; card < cards.count; card++) {
        check_card(card, &times[card], started);
        device_time_add(&all, &times[card], 1);
    }
    assert_int_equal(all.job_busy, all_busy(users.jobs));
    assert_int_equal(all.outsider_busy, all_busy(users.stays));
    rig.verbose = false;
    assert_int_equal(account_of(NULL).runs, users.runs);
    assert_int_equal(rig.requests.count, 0);
    assert_int_equal(rig.engine->ledger->jobs.count, 0);
}

static bool is_quiet(void)
{
    ARRAY_FOREACH(run, &world.runs)
        if (is_running(*run) || (*run)->root)
            return false;
    return rig.serving && world.hooks.count == 0;
}

static void test_seed(void **state)
{
    uint64_t seed = *(uint64_t *)*state;

    world.seed = seed;
    world.site = (enum kind)(seed % 3);
    world.faulty = seed % 4 != 0;
    rig_create((int)between(2, 3));
    rig.verbose = getenv("GPUTALLY_SEED");
    rig.on_review = run_plugins;

    usec_t started = world.down_since = machine.now;
    on_daemon_start(NULL);
    after(10 * SECOND, on_arrival, NULL);
    if (world.faulty)
        after(between(0, 5 * MINUTE), on_fault, NULL);
    for (usec_t up = 0; up < BUSY_TIME; up += world.off ? 0 : MINUTE)
        run_for(MINUTE);
    world.closing = true;
    cancel(on_arrival, NULL);
    cancel(on_fault, NULL);
    do
        run_for(MINUTE);
    while (!is_quiet());
    run_for(SETTLING_WINDOW + 8 * MINUTE);
    check_books(started);
    totals.time += machine.now - started;
    totals.faults += world.faults.count - 1;
    ARRAY_FOREACH(run, &world.runs)
        totals.runs += (*run)->start != FOREVER;
}

static int tear_down(void **state)
{
    rig_destroy(state);
    ARRAY_FOREACH(run, &world.runs)
        free(*run);
    ARRAY_FOREACH(hook, &world.hooks)
        free(*hook);
    array_free(&world.runs);
    array_free(&world.hooks);
    array_free(&world.changes);
    array_free(&world.faults);
    memset(&world, 0, sizeof(world));
    return 0;
}

/* Each seed is a case of its own, so its name is printed even if an assertion stops the program. */
int main(void)
{
    const char *one = getenv("GPUTALLY_SEED"), *many = getenv("GPUTALLY_SEEDS");
    size_t count = one ? 1 : many ? (size_t)integer_or(many, 1, 1000000, SEEDS) : SEEDS;
    struct CMUnitTest *tests = calloc(count, sizeof(*tests));
    struct {
        uint64_t seed;
        char name[32];
    } *cases = calloc(count, sizeof(*cases));
    int failed = 1;

    for (size_t i = 0; tests && cases && i < count; i++) {
        cases[i].seed = one ? (uint64_t)integer_or(one, 1, INT64_MAX, 1) : i + 1;
        snprintf(cases[i].name, sizeof(cases[i].name), "seed %llu",
                 (unsigned long long)cases[i].seed);
        tests[i] = (struct CMUnitTest){cases[i].name, test_seed, NULL, tear_down, &cases[i].seed};
    }
    if (tests && cases)
        failed = _cmocka_run_group_tests("simulation", tests, count, NULL, NULL);
    printf("# %.1f days, %zu runs, %zu outages\n", (double)totals.time / DAY, totals.runs,
           totals.faults);
    free(tests);
    free(cases);
    return failed != 0;
}
