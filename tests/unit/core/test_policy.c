/* The policy engine: each rule on a small cluster, and what must hold on any. */
#include "core/policy.h"
#include "random.h"
#include "unit.h"

#define NOW (20000 * DAY)

enum {
    ALICE,
    BOB,
    CAROL,
    DAVE,
    USERS
};
enum {
    ANYWHERE,
    NODE_0,
    NODE_1,
    REACHES
};

static struct {
    struct config config;
    struct policy_place places[4];
    struct policy_job jobs[64];
    struct policy_share shares[64];
    struct policy_waiter waiters[64];
    struct policy_input input;
    struct policy_decision decision;
} w;

static struct policy_settings *const settings = &w.config.policy;

static void cluster(int nodes, int gpus)
{
    static const int all[] = {0, 1, 2, 3};
    static struct policy_reach reaches[REACHES];

    array_free(&w.decision.actions);
    memset(&w, 0, sizeof(w));
    config_defaults(&w.config);
    reaches[ANYWHERE] = (struct policy_reach){all, nodes};
    reaches[NODE_0] = (struct policy_reach){all, 1};
    reaches[NODE_1] = (struct policy_reach){all + 1, nodes > 1};
    for (int i = 0; i < nodes; i++)
        w.places[i] = (struct policy_place){.total = gpus, .free = gpus};
    w.input = (struct policy_input){
        settings, NOW, USERS, w.places, nodes, reaches, REACHES, w.jobs, .waiters = w.waiters};
}

static struct policy_spell spell(usec_t length)
{
    return (struct policy_spell){NOW - length, .length = length};
}

/* It has never used its GPUs, and was warned on time. */
static struct policy_job *idle(int user, int node, int gpus, usec_t length)
{
    int at = w.input.job_count++;
    struct policy_job *job = &w.jobs[at];

    w.shares[at] = (struct policy_share){node, .gpus = gpus};
    w.places[node].free -= gpus;
    *job = (struct policy_job){user, gpus, &w.shares[at], 1, .stoppable = true, .known = true};
    job->idle = job->idlest = job->cpu = spell(length);
    job->unworked = length;
    if (length > settings->idle_warn)
        job->past = (struct policy_past){.warned_at = NOW - length + settings->idle_warn,
                                         .warned_spell = NOW - length,
                                         .warned_idle = settings->idle_warn};
    return job;
}

static struct policy_job *busy(int user, int node, int gpus)
{
    struct policy_job *job = idle(user, node, gpus, 0);

    job->used = true;
    return job;
}

static struct policy_waiter *waits(int user, int gpus)
{
    struct policy_waiter *waiter = &w.waiters[w.input.waiter_count++];

    *waiter = (struct policy_waiter){user, ANYWHERE, gpus, 1, .holdable = true};
    return waiter;
}

static void decide(void)
{
    array_free(&w.decision.actions);
    w.decision = (struct policy_decision){0};
    assert_int_equal(policy_decide(&w.input, &w.decision), 0);
}

/* A bit for each job, or waiter, that the decision does this to. */
static uint64_t those(enum policy_verb verb)
{
    uint64_t set = 0;

    decide();
    ARRAY_FOREACH(action, &w.decision.actions)
        set |= action->verb == verb ? (uint64_t)1 << action->job : 0;
    return set;
}

static enum policy_reason reason(enum policy_verb verb, int job)
{
    decide();
    ARRAY_FOREACH(action, &w.decision.actions)
        if (action->verb == verb && action->job == job)
            return action->reason;
    return REASON_NONE;
}

#define assert_those(verb, set) assert_int_equal(those(verb), set)

static void warns_once_for_each_spell_whether_or_not_anyone_waits(void **state)
{
    (void)state;
    cluster(1, 4);
    idle(ALICE, 0, 1, 29 * MINUTE);
    idle(ALICE, 0, 1, 30 * MINUTE);
    idle(ALICE, 0, 1, HOUR);
    idle(ALICE, 0, 1, HOUR)->past.warned_spell -= 2 * HOUR;
    assert_those(POLICY_WARN, 0xa);
}

static void stops_only_when_every_condition_holds(void **state)
{
    (void)state;
    for (int spoil = 0; spoil <= 16; spoil++) {
        cluster(2, 1);
        busy(CAROL, 1, 1);

        struct policy_job *job = idle(ALICE, 0, 1, spoil == 1 ? 2 * HOUR - 1 : 2 * HOUR);
        struct policy_waiter *waiter = waits(spoil == 2 ? ALICE : BOB, spoil == 3 ? 2 : 1);
        job->past.warned_at += spoil == 4;
        job->past.warned_idle += spoil == 5;
        job->past.untold = spoil == 6;
        job->known = spoil != 7;
        job->exempt = spoil == 8;
        job->outsider = spoil == 9;
        job->stoppable = spoil != 10;
        job->past.snoozed_until = spoil == 11 ? NOW + 1 : NOW;
        waiter->reach = spoil == 12 ? NODE_1 : NODE_0;
        waiter->served_at = spoil == 13 ? NOW - HOUR : NOW - 2 * HOUR;
        waiter->held = spoil == 14;
        settings->idle_stop = spoil == 15 ? FOREVER : settings->idle_stop;
        job->cpu = spoil == 16 ? spell(0) : job->cpu;
        if (those(POLICY_STOP) != (spoil ? 0 : 2))
            fail_msg("case %d", spoil);
    }
}

static void takes_the_longest_idle_and_no_more_than_is_needed(void **state)
{
    (void)state;
    cluster(1, 4);
    idle(ALICE, 0, 1, 3 * HOUR);
    idle(ALICE, 0, 1, 9 * HOUR);
    idle(ALICE, 0, 1, 5 * HOUR);
    idle(BOB, 0, 1, 20 * HOUR);
    waits(BOB, 1);
    assert_those(POLICY_STOP, 0x2);
    assert_int_equal(reason(POLICY_SPARE, 0), REASON_NOT_NEEDED);
    waits(BOB, 1);
    assert_those(POLICY_STOP, 0x6);

    /* While those die, and once their GPUs are free, the waiters need no more. */
    w.jobs[1].past.leaving_until = w.jobs[2].past.leaving_until = NOW + 1;
    assert_those(POLICY_STOP, 0);
    w.jobs[1].past.leaving_until = w.jobs[2].past.leaving_until = NOW;
    w.places[0].free = 2;
    assert_those(POLICY_STOP, 0);
}

static void frees_gpus_where_the_waiter_can_use_them_together(void **state)
{
    (void)state;
    cluster(2, 2);
    idle(ALICE, 0, 1, 9 * HOUR);
    busy(ALICE, 0, 1);
    idle(ALICE, 1, 1, 4 * HOUR);
    idle(ALICE, 1, 1, 3 * HOUR);

    struct policy_waiter *waiter = waits(BOB, 2);
    assert_those(POLICY_STOP, 0xc);
    waiter->nodes = 2;
    assert_those(POLICY_STOP, 0x5);
    waiter->gpus = 4;
    assert_those(POLICY_STOP, 0);

    cluster(2, 4);
    idle(ALICE, 0, 1, 9 * HOUR);
    busy(ALICE, 0, 3);
    idle(ALICE, 1, 4, 3 * HOUR);
    waits(BOB, 1);
    waits(CAROL, 1);
    assert_those(POLICY_STOP, 0x4);
}

static void only_advises_the_partly_used_the_computing_and_the_unknown(void **state)
{
    (void)state;
    cluster(1, 6);
    for (int i = 0; i < 5; i++)
        idle(ALICE, 0, i == 0 ? 2 : 1, 5 * HOUR)->used = i != 4;
    w.jobs[0].idle = w.jobs[1].cpu = w.jobs[4].cpu = spell(0);
    w.jobs[2].cpu.length = UNKNOWN;
    w.jobs[3].known = false;
    w.jobs[3].blind = true;
    for (int i = 0; i < 6; i++)
        waits(BOB, 1);
    assert_those(POLICY_STOP, 0x10);
    assert_int_equal(reason(POLICY_ADVISE, 0), REASON_PARTLY_USED);
    assert_int_equal(reason(POLICY_ADVISE, 1), REASON_CPU_BUSY);
    assert_int_equal(reason(POLICY_ADVISE, 2), REASON_UNKNOWN);
    assert_int_equal(reason(POLICY_ADVISE, 3), REASON_UNKNOWN);
    w.jobs[1].past.advised = 1u << REASON_CPU_BUSY;
    assert_those(POLICY_ADVISE, 0xd);

    /* CPUs that have only just paused begin a new spell. */
    w.jobs[1].cpu = spell(HOUR);
    assert_those(POLICY_WARN, 0x2);
    assert_those(POLICY_STOP, 0x10);
    settings->stop_cpu_busy = settings->stop_partly_used = true;
    assert_those(POLICY_STOP, 0x17);
}

static void signals_first_and_stops_after_the_grace(void **state)
{
    (void)state;
    cluster(1, 2);
    settings->checkpoint_signal = 10;
    settings->max_stops_per_hour = 1;
    idle(ALICE, 0, 1, 4 * HOUR)->used = true;
    idle(ALICE, 0, 1, 3 * HOUR);
    waits(BOB, 1);
    assert_those(POLICY_SIGNAL, 1);
    assert_those(POLICY_STOP, 0);
    w.input.stops_in_last_hour = 1;
    w.jobs[0].cpu = spell(0);
    w.jobs[0].past.signalled_at = NOW - 4 * MINUTE;
    assert_int_equal(those(POLICY_SIGNAL) | those(POLICY_STOP), 0);
    w.jobs[0].past.signalled_at = NOW - 5 * MINUTE;
    assert_those(POLICY_STOP, 1);
    w.input.waiter_count = 0;
    assert_those(POLICY_STOP, 0);
}

static void keeps_to_the_hourly_limit_in_whole_sets(void **state)
{
    (void)state;
    cluster(1, 4);
    for (int i = 0; i < 4; i++)
        idle(ALICE, 0, 1, (9 - i) * HOUR);
    waits(BOB, 3);
    waits(CAROL, 1);
    w.input.stops_in_last_hour = 8;
    assert_those(POLICY_STOP, 1);
    assert_int_equal(reason(POLICY_SPARE, 1), REASON_HOURLY_LIMIT);
    w.input.stops_in_last_hour = 10;
    assert_those(POLICY_STOP, 0);
}

static uint64_t stops_beside(int stalled, int working, usec_t apart)
{
    cluster(1, 1 + stalled + working);
    idle(ALICE, 0, 1, 30 * HOUR);
    for (int i = 0; i < stalled; i++)
        idle(CAROL, 0, 1, 3 * HOUR + i * apart)->used = true;
    for (int i = 0; i < working; i++)
        busy(DAVE, 0, 1);
    waits(BOB, 1);
    return those(POLICY_STOP);
}

static void stops_nothing_in_an_outage_or_just_after(void **state)
{
    (void)state;
    assert_int_equal(stops_beside(8, 7, MINUTE), 0);
    assert_int_equal(w.decision.outage_jobs, 8);
    assert_int_equal(reason(POLICY_SPARE, 0), REASON_OUTAGE);
    assert_int_equal(stops_beside(7, 0, MINUTE), 1);
    assert_int_equal(stops_beside(12, 0, HOUR), 1);
    assert_int_equal(stops_beside(8, 8, MINUTE), 1);
    w.input.outage_at = NOW - 89 * MINUTE;
    assert_those(POLICY_STOP, 0);
}

static void caps_only_while_another_user_waits(void **state)
{
    (void)state;
    cluster(1, 4);
    settings->max_gpus_per_user.share = 0.75;
    busy(ALICE, 0, 2);
    busy(CAROL, 0, 2);
    for (int i = 0; i < 3; i++)
        waits(ALICE, 1);
    assert_those(POLICY_HOLD, 0);
    waits(BOB, 1);
    assert_those(POLICY_HOLD, 0x6);
    w.waiters[1].held = w.waiters[2].held = true;
    assert_int_equal(those(POLICY_HOLD) | those(POLICY_RELEASE), 0);
    w.jobs[0].gpus = 1;
    assert_those(POLICY_RELEASE, 0x2);
    assert_int_equal(reason(POLICY_RELEASE, 1), REASON_UNDER_CAP);
    w.input.waiter_count = 3;
    assert_those(POLICY_RELEASE, 0x6);
    assert_int_equal(reason(POLICY_RELEASE, 2), REASON_NOBODY_WAITS);
    w.input.waiter_count = 4;
    settings->max_gpus_per_user.share = 0;
    assert_those(POLICY_RELEASE, 0x6);
}

static void the_cap_leaves_no_gpu_empty(void **state)
{
    (void)state;
    cluster(2, 4);
    settings->max_gpus_per_user.count = 2;
    busy(ALICE, 0, 4);
    busy(BOB, 1, 4);
    waits(ALICE, 1)->held = true;
    waits(BOB, 1)->held = true;
    assert_those(POLICY_RELEASE, 0x3);

    /* Carol could never start; then she waits for other GPUs; then for theirs. */
    struct policy_waiter *carol = waits(CAROL, 5);
    assert_those(POLICY_RELEASE, 0x3);
    *carol = (struct policy_waiter){CAROL, NODE_1, 3, 1, .holdable = true};
    w.waiters[0].reach = NODE_0;
    assert_those(POLICY_RELEASE, 0x1);
    w.waiters[0].reach = ANYWHERE;
    carol->gpus = 1;
    assert_int_equal(those(POLICY_RELEASE) | those(POLICY_HOLD), 0);

    /* One free GPU is hers, and a second is spare. If she does not take hers, it is spare too. */
    w.places[1].free = 1;
    assert_those(POLICY_RELEASE, 0);
    w.places[1].free = 2;
    assert_those(POLICY_RELEASE, 0x1);
    w.places[1].free = w.places[1].unwanted = 1;
    assert_those(POLICY_RELEASE, 0x3);
}

static void make_any_cluster(uint64_t *seed)
{
    int nodes = 1 + (int)random_below(seed, 4);

    cluster(nodes, 4);
    settings->max_gpus_per_user.count = random_below(seed, 6);
    w.input.stops_in_last_hour = (int)random_below(seed, 11);
    for (int tries = 0; tries < 20; tries++) {
        int node = (int)random_below(seed, nodes), gpus = 1 + (int)random_below(seed, 2);

        if (w.places[node].free < gpus)
            continue;

        struct policy_job *job =
            idle((int)random_below(seed, USERS), node, gpus, random_below(seed, 8 * HOUR));
        job->used = random_below(seed, 2);
        job->known = random_below(seed, 8);
        job->exempt = !random_below(seed, 8);
        job->cpu = random_below(seed, 3) ? job->cpu : spell(0);
        job->idle = random_below(seed, 8) ? job->idle : spell(0);
        job->past.warned_at = random_below(seed, 8) ? job->past.warned_at : 0;
    }
    for (int64_t left = random_below(seed, 8); left > 0; left--) {
        struct policy_waiter *waiter =
            waits((int)random_below(seed, USERS), 1 + (int)random_below(seed, 3));

        waiter->reach = (int)random_below(seed, REACHES);
        waiter->held = !random_below(seed, 4);
    }
}

static void check_stop(const struct policy_action *action)
{
    const struct policy_job *job = &w.jobs[action->job];
    const struct policy_waiter *waiter = &w.waiters[action->waiter];

    assert_true(job->known && !job->exempt && job->idle.length >= 2 * HOUR);
    assert_true(!job->used || job->cpu.length >= 2 * HOUR);
    assert_true(job->past.warned_at && NOW - job->past.warned_at >= 90 * MINUTE);
    assert_true(waiter->user != job->user && !waiter->held);
    assert_true(waiter->reach == ANYWHERE || waiter->reach - NODE_0 == job->shares->place);
}

static void check_hold(const struct policy_action *action)
{
    assert_true(w.waiters[action->waiter].user != w.waiters[action->job].user);
    assert_true(action->gpus + w.waiters[action->job].gpus > w.decision.caps[0]);
}

/* Checks a decision and takes it. Returns how many jobs it held or released. */
static int take_turn(int done[])
{
    int changes = 0, held = 0;

    decide();
    ARRAY_FOREACH(action, &w.decision.actions) {
        if (action->verb == POLICY_STOP)
            check_stop(action);
        if (action->verb == POLICY_HOLD)
            check_hold(action);
    }
    ARRAY_FOREACH(action, &w.decision.actions) {
        done[action->verb]++;
        changes += action->verb <= POLICY_HOLD;
        if (action->verb <= POLICY_HOLD)
            w.waiters[action->job].held = action->verb == POLICY_HOLD;
        if (action->verb != POLICY_STOP)
            continue;
        assert_false(w.jobs[action->job].past.leaving_until);
        assert_true(++w.input.stops_in_last_hour <= 10);
        w.jobs[action->job].past.leaving_until = NOW + MINUTE;
    }
    for (int i = 0; i < w.input.waiter_count; i++)
        held += w.waiters[i].held;
    assert_true(held == 0 || held < w.input.waiter_count);
    return changes;
}

/* Whatever is decided is safe, holds come to rest, and no waiter is served twice. */
static void holds_on_any_cluster(void **state)
{
    int done[POLICY_SPARE + 1] = {0};

    (void)state;
    for (uint64_t round = 0; round < 20000; round++) {
        uint64_t seed = round;
        int before = done[POLICY_STOP], wanted = 0, turns = 0;

        make_any_cluster(&seed);
        while (take_turn(done) > 0)
            if (++turns > 4)
                fail_msg("seed %d: the holds do not settle", (int)round);
        for (int i = 0; i < w.input.waiter_count; i++)
            wanted += w.waiters[i].gpus;
        assert_true(done[POLICY_STOP] - before <= wanted);
        if (w.input.waiter_count == 1 && those(POLICY_STOP))
            fail_msg("seed %d: more is stopped", (int)round);
    }
    assert_true(done[POLICY_STOP] > 1000 && done[POLICY_HOLD] > 1000);
    array_free(&w.decision.actions);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(warns_once_for_each_spell_whether_or_not_anyone_waits),
        cmocka_unit_test(stops_only_when_every_condition_holds),
        cmocka_unit_test(takes_the_longest_idle_and_no_more_than_is_needed),
        cmocka_unit_test(frees_gpus_where_the_waiter_can_use_them_together),
        cmocka_unit_test(only_advises_the_partly_used_the_computing_and_the_unknown),
        cmocka_unit_test(signals_first_and_stops_after_the_grace),
        cmocka_unit_test(keeps_to_the_hourly_limit_in_whole_sets),
        cmocka_unit_test(stops_nothing_in_an_outage_or_just_after),
        cmocka_unit_test(caps_only_while_another_user_waits),
        cmocka_unit_test(the_cap_leaves_no_gpu_empty),
        cmocka_unit_test(holds_on_any_cluster),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
