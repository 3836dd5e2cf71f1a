/* The CPU time of policy over 10,000 running and 100,000 pending jobs: the engine's decision, and a
 * whole round with its journal in the folder given. It prints JSON. */
#include <stdio.h>
#include <time.h>

#include "../tests/unit/random.h"
#include "api/live.h"
#include "policy/snapshot.h"
#include "util/log.h"
#include "util/text.h"
#include "util/units.h"

#define RUNNING    10000
#define PENDING    100000
#define PER_NODE   8
#define PARTITIONS 10
#define USERS      500
#define RUNS       11

static double cpu_ms(void)
{
    return 1000 * (double)clock() / CLOCKS_PER_SEC;
}

static void need(bool good, const struct error *err)
{
    if (good)
        return;
    log_error("%s", err->text);
    exit(1);
}

static int never_stopped(const struct config *config, const struct listed_job *job,
                         enum policy_stop how, const char *reason, struct error *err)
{
    (void)config;
    (void)how;
    (void)reason;
    return error_set(err, "job %s was stopped while observing", job->id);
}

/* As long as it can be, if the job works: at a few percent, or nearly in full. */
static const char *recent_text(usec_t idle, uint64_t *seed)
{
    static char text[RECENT_TEXT_SIZE];
    double level = random_below(seed, 4) ? 0.9 : 0.03;
    struct recent recent = {0};

    for (int i = 0; i < 2 * RECENT_STRETCHES; i++)
        recent_add(&recent, HOUR, level * (double)(90 + random_below(seed, 20)) / 100);
    if (idle)
        recent_add(&recent, idle, 0);
    recent_format(&recent, text);
    return text;
}

/* A third are idle, from various times. */
static json_t *gpu_json(int index, const char *id, const char *user, usec_t now, uint64_t *seed)
{
    usec_t idle = random_below(seed, 3) ? 0 : 3 * HOUR + random_below(seed, DAY);
    char node[16];

    snprintf(node, sizeof(node), "gpu%d", index / PER_NODE);
    return json_pack("{si ss ss ss ss s[{ss ss ss ss sb ss sf s{sb sb ss sf ss sf ss}}]}", "index",
                     index % PER_NODE, "uuid", id, "node", node, "name", "NVIDIA A100", "state",
                     "held", "tenants", "id", id, "scheduler", "slurm", "scope", "c", "user", user,
                     "holds", 1, "start", time_format(now - 2 * DAY).text, "idle_seconds",
                     clock_seconds(idle), "evidence", "assigned", 1, "used", 1, "idle_since",
                     time_format(now - idle).text, "idle_seconds", clock_seconds(idle),
                     "cpu_idle_since", time_format(now - idle).text, "cpu_idle_seconds",
                     clock_seconds(idle), "recent_use", recent_text(idle, seed));
}

/* Few waiters are alike, and some want more than a stop would free. */
static struct demand demand_of(bool runs, int64_t gpus, uint64_t *seed)
{
    struct resources each = {{0, 4, 32000}};
    struct resources all = {{0, (int)(gpus * (1 + random_below(seed, 16))),
                             (int)(gpus * 1000 * (1 + random_below(seed, 128)))}};
    usec_t duration = HOUR * (1 + random_below(seed, 48));

    return runs ? (struct demand){.all = each, .least = each, .duration = 2 * DAY + duration}
                : (struct demand){.all = all, .duration = duration};
}

static void add_nodes(struct listing *listing)
{
    struct error err;
    char name[16];
    struct listed_node node = {name,
                               {.total = {{PER_NODE, 64, 512000}}, .free = {{0, 32, 256000}}}};

    listing->backfill = (struct backfill){DAY, 500};
    for (int i = 0; i < RUNNING / PER_NODE; i++) {
        snprintf(name, sizeof(name), "gpu%d", i);
        need(listing_add_node(listing, &node, &err) == 0, &err);
    }
}

static void make_cluster(gpu_statuses *status, struct listing *listing, usec_t now)
{
    const int nodes = RUNNING / PER_NODE / PARTITIONS;
    json_t *gpus = json_array();
    struct error err;
    uint64_t seed = 1;

    for (int i = 0; i < RUNNING + PENDING; i++) {
        int part = (int)random_below(&seed, PARTITIONS);
        bool runs = i < RUNNING;
        char id[16], user[16], hosts[32];
        struct listed_job job = {
            .scope = "c", .id = id, .handle = id, .user = user, .uid = UNKNOWN};

        snprintf(id, sizeof(id), "%d", i + 1);
        snprintf(user, sizeof(user), "u%d",
                 (int)random_below(&seed, 1 + random_below(&seed, USERS)));
        snprintf(hosts, sizeof(hosts), "gpu[%d-%d]", part * nodes, (part + 1) * nodes - 1);
        if (runs)
            snprintf(hosts, sizeof(hosts), "gpu%d", i / PER_NODE);
        job.hosts = hosts;
        job.nodes = runs || random_below(&seed, 10) ? 1 : 2 + random_below(&seed, 7);
        job.gpus = runs ? 1 : job.nodes << random_below(&seed, 4);
        job.demand = demand_of(runs, job.gpus, &seed);
        job.priority = random_below(&seed, 10000);
        job.start = runs ? now - 2 * DAY : 0;
        job.state = runs ? LISTED_RUNNING : LISTED_WAITING;
        need(listing_add(listing, &job, &err) == 0, &err);
        if (runs)
            json_array_append_new(gpus, gpu_json(i, id, user, now, &seed));
    }
    listing_sort(listing);
    add_nodes(listing);
    need(gpu_statuses_read(gpus, status, &err) == 0, &err);
    json_decref(gpus);
}

static int by_time(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* Every idle job is past its deadline, and every pending job is new. */
static void time_decision(const struct policy_host *host, const gpu_statuses *status,
                          const struct listing *listing, usec_t now)
{
    struct snapshot snapshot = {.host = host, .listing = listing, .now = now};
    enum hold_mark *marks = calloc(listing->jobs.count, sizeof(*marks));
    struct error err = {"out of memory"};
    int verbs[POLICY_SPARE + 1] = {0};
    double times[RUNS];

    need(marks && snapshot_read_status(&snapshot, status, &err) == 0 &&
             snapshot_read_queue(&snapshot, marks, &err) == 0,
         &err);
    ARRAY_FOREACH(job, &snapshot.jobs)
        job->past =
            (struct policy_past){.warned_at = now - 2 * HOUR, .warned_spell = job->idle.since};
    for (int run = 0; run < RUNS; run++) {
        struct policy_input input = snapshot_input(&snapshot);
        struct policy_decision decision = {0};
        double start = cpu_ms();

        need(policy_decide(&input, &decision) == 0, &err);
        times[run] = cpu_ms() - start;
        ARRAY_FOREACH(action, &decision.actions)
            verbs[action->verb] += run == 0;
        array_free(&decision.actions);
    }
    qsort(times, RUNS, sizeof(*times), by_time);
    printf("{\"decision_ms\": %.1f, \"holds\": %d, \"stops\": %d, ", times[RUNS / 2],
           verbs[POLICY_HOLD], verbs[POLICY_STOP]);
    snapshot_free(&snapshot);
    free(marks);
}

static int never_held(const struct config *config, const struct listed_job *const jobs[],
                      size_t count, const char *reason, struct error *err)
{
    return count ? never_stopped(config, jobs[0], STOP_BY_HOLD, reason, err) : 0;
}

int main(int argc, char **argv)
{
    static const struct scheduler slurm = {"slurm", .stop = never_stopped, .hold = never_held};
    static struct config config;
    struct policy_host host = {&config, argc > 1 ? argv[1] : ".", &slurm, .is_node = false};
    struct listing listing = {0};
    usec_t now = clock_wall();
    gpu_statuses status = {0};
    double slowest = 0;
    struct error err;

    log_setup("bench-policy-scale", LOG_LEVEL_ERROR);
    config_defaults(&config);
    TEXT_COPY(config.policy.scheduler, "slurm");
    config.policy.max_gpus_per_user.count = 32;
    config.policy.max_stops_per_hour = 0;
    config.policy.stop_below = 0.05;
    config.policy.stop_stalled = true;
    make_cluster(&status, &listing, now);
    time_decision(&host, &status, &listing, now);
    for (int run = 0; run < 5; run++) {
        double start = cpu_ms();

        need(policy_round(&host, &status, &listing, NULL, now + run * SECOND, &err) == 0, &err);
        slowest = cpu_ms() - start > slowest ? cpu_ms() - start : slowest;
    }
    printf("\"round_ms\": %.0f}\n", slowest);
    listing_free(&listing);
    gpu_statuses_free(&status);
    return 0;
}
