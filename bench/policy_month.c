/* A seeded month of 256 GPUs, minute by minute, under no policy, a plain timeout and the engine
 * with three configurations. Each gets the same jobs. Its arguments are the seed, and the demand as
 * a percentage of the usual. It prints one line of JSON for each. docs/reference/performance.md has
 * the results.
 *
 * Nobody heeds a warning or snoozes, and a stopped job is not submitted again. A stop wins the GPU-
 * hours for which a never-used, abandoned, kept-alive or hung job would have run on. Each node has
 * a gap of up to an hour about every five days, and an epilog keeps its GPUs for a minute.
 */
#include <math.h>
#include <stdio.h>

#include "../tests/unit/random.h"
#include "core/policy.h"
#include "policy/rules.h"

#define NODES    32
#define PER_NODE 8
#define USERS    40
#define MINUTES  (30 * 24 * 60)
#define MOST     20000
#define TIMEOUT  120
#define WASTEFUL (1u << REASON_LOW_USE | 1u << REASON_STALLED)
/* A file system stalls every job that is at work, in the middle of a weekday. */
#define OUTAGE_FROM (16 * 24 * 60 + 13 * 60)
#define OUTAGE_TO   (OUTAGE_FROM + 180)
/* Any time will do but 0, which the engine reads as never. */
#define EPOCH (20000 * DAY)

enum kind {
    EFFICIENT,
    SLOW_LOADING,
    CYCLING,
    PARTLY_USED,
    UNMEASURED,
    VIDEO,
    SPARSE_SERVER,
    NEVER_USED,
    ABANDONED,
    KEPT_ALIVE,
    HUNG,
    KINDS
};
enum rule {
    NO_POLICY,
    PLAIN_TIMEOUT,
    ENGINE,
    STRICT,            /* with stop_below and stop_stalled */
    STRICT_BUT_SERVERS /* and a section for the servers' partition */
};

static const char *const kind_names[KINDS] = {"efficient", "slow_loading", "cycling", "partly_used",
                                              "unknown",   "video",        "server",  "never_used",
                                              "abandoned", "kept_alive",   "hung"};
static const int kind_percents[KINDS] = {48, 10, 10, 3, 3, 3, 3, 7, 7, 3, 3};

/* Times are in minutes. */
struct work {
    enum kind kind;
    int user, gpus, submit, length;
    int first, second; /* the lengths of its phases */
    bool computes;     /* one that never uses its GPU, or a server, may use its CPUs or not */
    bool blips;        /* a keep-alive does that, or else runs at 3% */

    int start, done, stop; /* -1 until it has started, or been stopped */
    bool ending;           /* it is over, and its epilog keeps its GPUs for a minute */
    int idle, unworked, cpu_idle, half_idle, spun;
    int no_kernels; /* as `unworked`, for one who does not see video engines */
    struct recent recent;
    bool used;
    struct policy_share share;
    struct policy_past past;
    struct policy_waiter waiter;
};

static struct work all[MOST], works[MOST];
static int count;
static bool gaps[NODES][MINUTES];
static uint64_t waiting[MINUTES]; /* a bit for each user */

static bool others_wait(int now, int user)
{
    return waiting[now] & ~((uint64_t)1 << user);
}

struct cluster {
    struct policy_place places[NODES];
    int running[NODES * PER_NODE], running_count;
    int queue[MOST], queue_count;
    int stops[MOST], stop_count;
    usec_t outage_at;
    struct config config;
    struct rules rules;
    double wasted, worked; /* GPU-minutes */
};

/* Spread evenly over the logarithm, as the lengths of real jobs are. */
static int between(uint64_t *seed, int least, int most)
{
    return (int)(least * pow((double)most / least, (double)random_below(seed, 10001) / 10000));
}

static struct work make_work(uint64_t *seed, int now)
{
    struct work work = {.submit = now, .start = -1, .stop = -1, .computes = random_below(seed, 2)};
    int64_t size = random_below(seed, 100), pick = random_below(seed, 100);

    while (pick >= kind_percents[work.kind])
        pick -= kind_percents[work.kind++];
    work.user = between(seed, 1, USERS + 1) % USERS;
    work.gpus = size < 70 ? 1 : size < 87 ? 2 : size < 97 ? 4 : 8;
    work.length = between(seed, 20, 24 * 60);
    work.first = between(seed, 10, 240);
    work.second = between(seed, 30, 240);
    if (work.kind == SLOW_LOADING)
        work.length += work.first = between(seed, 5, 300);
    if (work.kind == CYCLING)
        work.length += 2 * (work.first + work.second);
    if (work.kind == PARTLY_USED && work.gpus == 1)
        work.gpus = 2;
    if (work.kind == SPARSE_SERVER)
        work.second = between(seed, 2, 90);
    work.blips = random_below(seed, 2);
    if (work.kind >= NEVER_USED)
        work.length = work.first + between(seed, 2 * 60, 48 * 60);
    work.waiter = (struct policy_waiter){work.user, .gpus = work.gpus, .nodes = 1};
    return work;
}

static void make_month(uint64_t seed, int64_t demand)
{
    for (int now = 0; now < MINUTES; now++) {
        int hour = now / 60 % 24, day = now / 1440 % 7;
        int64_t per_hour = day >= 5 ? 10 : hour >= 8 && hour < 19 ? 30 : 11;

        if (random_below(&seed, 6000) < per_hour * demand && count < MOST)
            all[count++] = make_work(&seed, now);
        for (int node = 0; node < NODES; node++)
            for (int left = random_below(&seed, 7200) ? 0 : between(&seed, 1, 60), at = now;
                 left > 0 && at < MINUTES; left--)
                gaps[node][at++] = true;
    }
}

static bool is_on_gpu(const struct work *work)
{
    switch (work->kind) {
    case SLOW_LOADING:
        return work->done >= work->first;
    case CYCLING:
        return work->done % (work->first + work->second) < work->first;
    case NEVER_USED:
        return false;
    case SPARSE_SERVER:
        return work->done % work->second == 0;
    case ABANDONED:
    case KEPT_ALIVE:
    case HUNG:
        return work->done < work->first;
    default:
        return true;
    }
}

static bool is_waste(const struct work *work)
{
    return work->kind >= NEVER_USED && !is_on_gpu(work);
}

static bool is_on_cpu(const struct work *work)
{
    if (work->kind == SPARSE_SERVER)
        return work->computes && is_on_gpu(work);
    return !is_waste(work) || work->kind == HUNG || (work->kind == NEVER_USED && work->computes);
}

/* What its GPUs seem to do in this minute, on any engine, unless an outage stops it. */
static double use_of(const struct work *work)
{
    if (is_on_gpu(work))
        return work->kind == SPARSE_SERVER ? 0.2 : 0.9;
    if (work->kind == KEPT_ALIVE)
        return !work->blips ? 0.03 : work->done % 25 == 0 ? 0.01 / 60 : 0;
    return work->kind == HUNG;
}

static void live_a_minute(struct cluster *c, struct work *work, int now)
{
    bool stalled = now >= OUTAGE_FROM && now < OUTAGE_TO && !is_waste(work);
    bool gpu = !stalled && is_on_gpu(work), seen = !gaps[work->share.place][now];
    bool cpu = !stalled && is_on_cpu(work);
    bool spins = work->kind == HUNG && is_waste(work);
    double use = stalled ? 0 : use_of(work);
    bool stirs = use > 0;

    c->wasted += is_waste(work) && others_wait(now, work->user) ? work->gpus : 0;
    c->worked += gpu ? work->gpus : 0;
    work->done += !stalled;
    work->used |= gpu && seen;
    work->idle = stirs || !seen ? 0 : work->idle + 1;
    work->half_idle = work->kind == PARTLY_USED && seen ? work->half_idle + 1 : work->idle;
    work->unworked = !seen ? work->unworked : stirs ? 0 : work->unworked + 1;
    work->no_kernels = work->kind == VIDEO ? work->no_kernels + seen : work->unworked;
    work->spun = spins && seen ? work->spun + 1 : 0;
    if (seen)
        recent_add(&work->recent, MINUTE, use);
    else
        work->recent = (struct recent){0};
    work->cpu_idle = cpu ? 0 : work->cpu_idle + 1;
}

/* First come, first served. The first that does not fit has the emptiest node kept for it. */
static void schedule(struct cluster *c, int now)
{
    int kept = 0, reserved = -1, too_many = PER_NODE + 1;

    for (int i = 0; i < c->queue_count; i++) {
        struct work *work = &works[c->queue[i]];
        int best = -1, emptiest = 0;

        for (int node = 0; node < NODES && work->gpus < too_many; node++) {
            int free = c->places[node].free;

            emptiest = free > c->places[emptiest].free ? node : emptiest;
            if (node != reserved && free >= work->gpus && (best < 0 || free < c->places[best].free))
                best = node;
        }
        if (best < 0) {
            too_many = (int)min64(too_many, work->gpus);
            reserved = reserved < 0 ? emptiest : reserved;
            c->queue[kept++] = c->queue[i];
            waiting[now] |= (uint64_t)1 << work->user;
            continue;
        }
        c->places[best].free -= work->gpus;
        work->share = (struct policy_share){best, .gpus = work->gpus};
        work->start = now;
        c->running[c->running_count++] = c->queue[i];
    }
    c->queue_count = kept;
}

static struct policy_spell spell(int now, int length)
{
    return (struct policy_spell){EPOCH + (now - length) * MINUTE, .length = length * MINUTE};
}

static void take(struct cluster *c, const struct policy_action *action, int now)
{
    struct work *work = &works[c->running[action->job]];
    struct policy_waiter *waiter =
        action->waiter < 0 ? NULL : &works[c->queue[action->waiter]].waiter;

    if (policy_remember(action, EPOCH + now * MINUTE, &work->past, waiter))
        c->stops[c->stop_count++] = now;
    if (action->verb == POLICY_STOP)
        work->stop = now;
}

static const struct policy_settings *settings_of(struct cluster *c, const struct work *work)
{
    struct section_match match = {
        {[SECTION_PARTITION] = work->kind == SPARSE_SERVER ? "serve" : "batch"}};
    const struct policy_settings *settings = NULL;

    if (rules_take_model(&c->rules, &c->config, match, "", &settings) < 0)
        exit(1);
    return settings;
}

static void ask_engine(struct cluster *c, int now)
{
    static struct policy_job jobs[NODES * PER_NODE];
    static struct policy_waiter waiters[MOST];
    int everywhere[NODES];
    struct policy_decision decision = {0};
    struct policy_input input = {&c->config.policy,
                                 EPOCH + now * MINUTE,
                                 USERS,
                                 c->places,
                                 NODES,
                                 &(struct policy_reach){everywhere, NODES},
                                 1,
                                 jobs,
                                 c->running_count,
                                 waiters,
                                 c->queue_count,
                                 0,
                                 .outage_at = c->outage_at};

    for (int node = 0; node < NODES; node++)
        everywhere[node] = node;
    for (int i = c->stop_count; i-- > 0 && now - c->stops[i] < 60;)
        input.stops_in_last_hour++;
    for (int i = 0; i < c->running_count; i++) {
        struct work *work = &works[c->running[i]];

        policy_remember_ending(&work->past, work->ending, input.now);
        jobs[i] = (struct policy_job){
            work->user,
            work->gpus,
            &work->share,
            1,
            .stoppable = true,
            .known = !work->ending && work->kind != UNMEASURED && !gaps[work->share.place][now],
            .used = work->used,
            .idle = spell(now, work->idle),
            .idlest = spell(now, work->half_idle),
            .cpu = spell(now, work->cpu_idle),
            .unworked = work->unworked * MINUTE,
            .past = work->past,
            .settings = settings_of(c, work),
            .recent = &work->recent,
            .recent_count = 1,
            .stalled =
                work->spun * MINUTE >= c->config.verdict.stalled_after ? work->spun * MINUTE : 0,
            .measured_until = input.now};
    }
    for (int i = 0; i < c->queue_count; i++)
        waiters[i] = works[c->queue[i]].waiter;
    if (policy_decide(&input, &decision) < 0)
        exit(1);
    c->outage_at = decision.outage_jobs ? input.now : c->outage_at;
    ARRAY_FOREACH(action, &decision.actions)
        take(c, action, now);
    array_free(&decision.actions);
}

/* The timeout is given its best case: it leaves alone a job that it cannot measure. */
static void end_jobs(struct cluster *c, enum rule rule, int now)
{
    for (int i = 0; i < c->running_count; i++) {
        struct work *work = &works[c->running[i]];

        if (rule == PLAIN_TIMEOUT && work->kind != UNMEASURED && work->no_kernels >= TIMEOUT &&
            work->done < work->length)
            work->stop = now;
        work->ending = work->stop >= 0 || work->done >= work->length;
    }
}

static void pass_a_minute(struct cluster *c, int now)
{
    int kept = 0;

    for (int i = 0; i < c->running_count; i++) {
        struct work *work = &works[c->running[i]];

        if (work->ending) {
            c->places[work->share.place].free += work->gpus;
        } else {
            live_a_minute(c, work, now);
            c->running[kept++] = c->running[i];
        }
    }
    c->running_count = kept;
}

static int by_size(const void *a, const void *b)
{
    return *(const int *)a - *(const int *)b;
}

static void print_by_kind(const char *name, const int counts[KINDS])
{
    printf(", \"%s\": {", name);
    for (enum kind kind = 0; kind < KINDS; kind++)
        printf("%s\"%s\": %d", kind ? ", " : "", kind_names[kind], counts[kind]);
    putchar('}');
}

static void report(const struct cluster *c, const char *name)
{
    static int waits[MOST];
    double won = 0, won_in_need = 0, waited = 0;
    int rightly[KINDS] = {0}, wrongly[KINDS] = {0}, hidden[KINDS] = {0}, told[KINDS] = {0};

    for (int i = 0; i < count; i++) {
        const struct work *work = &works[i];

        waited += waits[i] = (work->start < 0 ? MINUTES : work->start) - work->submit;
        hidden[work->kind] += work->kind >= KEPT_ALIVE && work->done >= work->first + 3 * 60;
        told[work->kind] += work->kind >= KEPT_ALIVE
                                ? work->done >= work->first + 3 * 60 &&
                                      (work->past.advised & WASTEFUL || work->past.warned_for)
                                : (work->past.advised & WASTEFUL) != 0;
        if (work->stop < 0 || work->done >= work->length)
            continue;
        rightly[work->kind] += is_waste(work);
        wrongly[work->kind] += !is_waste(work);
        for (int at = work->stop + 1;
             is_waste(work) && at <= work->stop + work->length - work->done && at < MINUTES; at++) {
            won += work->gpus;
            won_in_need += others_wait(at, work->user) ? work->gpus : 0;
        }
    }
    qsort(waits, (size_t)count, sizeof(*waits), by_size);
    printf("{\"policy\": \"%s\", \"jobs\": %d, \"worked_hours\": %.0f, \"won_hours\": %.0f, "
           "\"won_while_waiting_hours\": %.0f, \"wasted_while_waiting_hours\": %.0f, "
           "\"mean_wait_minutes\": %.1f, \"p95_wait_minutes\": %d",
           name, count, c->worked / 60, won / 60, won_in_need / 60, c->wasted / 60, waited / count,
           waits[count * 95 / 100]);
    print_by_kind("stopped_rightly", rightly);
    print_by_kind("stopped_wrongly", wrongly);
    print_by_kind("hidden_for_three_hours", hidden);
    print_by_kind("told_of_waste", told);
    puts("}");
}

static void configure(struct config *config, enum rule rule)
{
    config_defaults(config);
    if (rule >= STRICT && (config_set(config, "policy", "stop_below", "5%", NULL) < 0 ||
                           config_set(config, "policy", "stop_stalled", "yes", NULL) < 0))
        exit(1);
    if (rule == STRICT_BUT_SERVERS &&
        (config_set(config, "policy partition serve", "stop_below", "none", NULL) < 0 ||
         config_set(config, "policy partition serve", "warn_below", "none", NULL) < 0))
        exit(1);
}

static void run(enum rule rule, const char *name)
{
    static struct cluster c;
    int next = 0;

    memset(&c, 0, sizeof(c));
    configure(&c.config, rule);
    memset(waiting, 0, sizeof(waiting));
    memcpy(works, all, sizeof(works));
    for (int node = 0; node < NODES; node++)
        c.places[node] = (struct policy_place){.total = PER_NODE, .free = PER_NODE};
    for (int now = 0; now < MINUTES; now++) {
        while (next < count && works[next].submit == now)
            c.queue[c.queue_count++] = next++;
        schedule(&c, now);
        pass_a_minute(&c, now);
        end_jobs(&c, rule, now);
        if (rule >= ENGINE) {
            ask_engine(&c, now);
            end_jobs(&c, rule, now);
        }
    }
    report(&c, name);
    rules_free(&c.rules);
}

int main(int argc, char **argv)
{
    make_month(argc > 1 ? strtoull(argv[1], NULL, 10) : 1,
               argc > 2 ? strtoll(argv[2], NULL, 10) : 100);
    run(NO_POLICY, "none");
    run(PLAIN_TIMEOUT, "timeout");
    run(ENGINE, "gputally");
    run(STRICT, "strict");
    run(STRICT_BUT_SERVERS, "strict_but_servers");
    return 0;
}
