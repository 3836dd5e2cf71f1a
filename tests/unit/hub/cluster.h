/* Nodes and a hub without the network between them, on a clock that the test gives. The hub's store
 * is SQLite, or the PostgreSQL database in $GPUTALLY_TEST_DATABASE, which it empties. */
#ifndef GPUTALLY_TESTS_CLUSTER_H
#define GPUTALLY_TESTS_CLUSTER_H

#include <stdio.h>

#include "api/pull.h"
#include "api/queries.h"
#include "books.h"
#include "core/dating.h"
#include "store/hub.h"
#include "store/sqlite.h"
#include "util/json.h"

#define NODES   3
#define DEVICES 2

struct node {
    char name[8];
    struct store *store;
    struct ledger *ledger;
    usec_t now;   /* book time */
    usec_t ahead; /* of the hub, by its wall clock */
    struct standing standing;
};

struct cluster {
    struct store *hub;
    usec_t now; /* by the hub's clock; if 0, that of the latest node */
    struct node nodes[NODES];
};

#define CHECKED(call)                                                                              \
    do {                                                                                           \
        struct error err = {""};                                                                   \
        if ((call) < 0)                                                                            \
            fail_msg("%s", err.text);                                                              \
    } while (0)

static inline void commit(struct node *node)
{
    struct store_clock clock = {"boot", 0, node->now, node->now + node->ledger->skew};

    CHECKED(store_save(node->store, node->ledger, &clock, STORE_BOOKINGS, &err));
}

static inline struct store_clock reload(struct node *node)
{
    struct thresholds thresholds = default_thresholds();
    struct store_clock clock = {.book = 0};

    ledger_destroy(node->ledger);
    assert_non_null(node->ledger = store_load(node->store, &thresholds, &clock, NULL));
    return clock;
}

/* As a daemon that starts. No two starts of a ledger are in the same microsecond. */
static inline void load(struct node *node)
{
    struct store_clock clock = reload(node);
    static usec_t starts;

    if (clock.book)
        dating_restart(node->ledger, clock.book, node->now, node->ledger->skew);
    else
        dating_begin(node->ledger, node->now, node->ahead);
    stretch_present(node->ledger)->id += ++starts;
}

static inline void boot_empty(struct node *node, usec_t now)
{
    store_close(node->store);
    node->store = store_open(STORE_IN_MEMORY, NULL);
    node->now = now;
    load(node);
    for (int i = 0; i < DEVICES; i++) {
        struct device *device = ledger_add_device(node->ledger, now);

        snprintf(device->uuid, sizeof(device->uuid), "GPU-%s-%d", node->name, i);
        device->index = i;
    }
    commit(node);
}

static inline void close_hub(struct cluster *cluster)
{
    if (cluster->hub && cluster->hub->engine->remote)
        db_script(cluster->hub, "SELECT pg_advisory_unlock_all()");
    store_close(cluster->hub);
}

static inline void empty_hub(struct cluster *cluster)
{
    const char *url = getenv("GPUTALLY_TEST_DATABASE");

    close_hub(cluster);
    for (int i = 0; i < NODES; i++)
        cluster->nodes[i].standing = (struct standing){0};
    if (url) {
        CHECKED((cluster->hub = store_open_hub(url, &err)) ? 0 : -1);
        db_script(cluster->hub, "DROP SCHEMA public CASCADE; CREATE SCHEMA public; "
                                "SELECT pg_advisory_unlock_all()");
        CHECKED(db_finish(cluster->hub, &err));
        store_close(cluster->hub);
    }
    CHECKED((cluster->hub = store_open_hub(url ? url : STORE_IN_MEMORY, &err)) ? 0 : -1);
}

static inline int set_up(void **state)
{
    struct cluster *cluster = *state = calloc(1, sizeof(*cluster));

    empty_hub(cluster);
    for (int i = 0; i < NODES; i++) {
        snprintf(cluster->nodes[i].name, sizeof(cluster->nodes[i].name), "n%d", i + 1);
        boot_empty(&cluster->nodes[i], T0);
    }
    return 0;
}

static inline int tear_down(void **state)
{
    struct cluster *cluster = *state;

    for (int i = 0; i < NODES; i++) {
        ledger_destroy(cluster->nodes[i].ledger);
        store_close(cluster->nodes[i].store);
    }
    close_hub(cluster);
    free(cluster);
    return 0;
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

/* The node's next page, as it is after the wire. Release it. */
static inline struct delivery fetch(struct node *node, size_t size)
{
    struct delivery delivery = {node->name, node->name, .from = node->standing};
    struct pull_answer sent = {.node = "n", .live = "{}"}, got;
    bool same = text_equal(node->standing.ledger, store_id(node->store));

    CHECKED(
        store_make_page(node->store, same ? node->standing.bookmark : "", size, &sent.page, &err));
    if (store_change_reached(node->store, same ? node->standing.bookmark : "") > 0 &&
        !stretch_present(node->ledger)->hub_key) {
        stretch_present(node->ledger)->hub_key = node->standing.key;
        stretch_present(node->ledger)->dirty = true;
    }

    char *text = pull_answer_format(&sent);
    CHECKED(pull_answer_parse(text, &got, &err));
    CHECKED(store_check_page(&got.page, &err));
    delivery.page = got.page;
    page_release(&sent.page);
    free(text);
    return delivery;
}

/* Stores a page of each node in `which`, together. Returns whether any has more. */
static inline bool pull(struct cluster *cluster, unsigned which, size_t size)
{
    struct delivery deliveries[NODES], *batch[NODES];
    size_t count = 0;
    usec_t now = 0;
    bool more = false;

    for (int i = 0; i < NODES; i++) {
        if (which >> i & 1) {
            deliveries[i] = fetch(&cluster->nodes[i], size);
            batch[count++] = &deliveries[i];
            now = max64(now, cluster->nodes[i].now);
        }
    }
    now = cluster->now ? cluster->now : now;
    for (int i = 0; i < NODES; i++)
        deliveries[i].page.now = now + cluster->nodes[i].ahead;
    CHECKED(store_take_pages(cluster->hub, batch, count, now, &err));
    for (int i = 0; i < NODES; i++) {
        if (which >> i & 1) {
            cluster->nodes[i].standing = deliveries[i].standing;
            more |= deliveries[i].page.more || !deliveries[i].taken;
            page_release(&deliveries[i].page);
        }
    }
    return more;
}

static inline void catch_up(struct cluster *cluster)
{
    while (pull(cluster, (1 << NODES) - 1, PULL_PAGE_LIMIT))
        continue;
}

/* Every device of the node runs at `percent` for `length`, and that is stored. */
static inline void pass(struct node *node, usec_t length, int percent)
{
    for (int i = 0; i < DEVICES; i++)
        work(node->ledger, i, length, percent);
    node->now += length;
    commit(node);
}

static inline struct job *begin_job(struct node *node, const char *scope, const char *id, int nodes,
                                    usec_t start)
{
    struct job *job = new_holder(node->ledger, id, start, 1);

    TEXT_COPY(job->label.scope, scope);
    TEXT_COPY(job->label.user, "alice");
    job->label.nodes = nodes;
    return job;
}

static inline void end_job(struct node *node, struct job *job)
{
    ledger_end_job(node->ledger, job, node->now);
    commit(node);
}

/* The API's answer. */
static inline json_t *ask(struct store *store, const char *node, const char *path,
                          const char *query)
{
    static struct config config;
    struct source source = {store, &config, node, &(struct viewer){.sees_all = true},
                            .entitled = false};
    json_t *answer = NULL;

    config_defaults(&config);
    CHECKED(queries_answer(&source, path, query, &answer, &err) == 200 ? 0 : -1);
    return answer;
}

static inline int64_t count_of(struct store *store, const char *sql)
{
    int64_t count = db_integer(store, db_prepare(store, sql), 0);

    CHECKED(db_finish(store, &err));
    return count;
}

static inline usec_t micro(const json_t *object, const char *name)
{
    return (usec_t)(json_number_value(json_object_get(object, name)) * 1e6 + 0.5);
}

static inline json_t *job_on_hub(struct cluster *cluster, const char *query, size_t count)
{
    json_t *answer = ask(cluster->hub, "hub", "/api/v1/jobs", query),
           *jobs = json_object_get(answer, "jobs");
    json_t *first = json_incref(json_array_get(jobs, 0));

    assert_int_equal(json_array_size(jobs), count);
    json_decref(answer);
    return first;
}

static inline int64_t total_of(struct cluster *cluster, const char *query, const char *field)
{
    json_t *report = ask(cluster->hub, "hub", "/api/v1/report", query), *row;
    int64_t sum = 0;
    size_t i;

    json_array_foreach(json_object_get(report, "rows"), i, row)
        sum += micro(row, field);
    json_decref(report);
    return sum;
}

static inline int64_t jobs_counted(struct cluster *cluster)
{
    return total_of(cluster, "by=user", "jobs") / 1000000;
}

static inline void copy_database(struct store *from, struct store *to)
{
    sqlite3_backup *backup = sqlite3_backup_init(to->connection, "main", from->connection, "main");

    assert_int_equal(sqlite3_backup_step(backup, -1), SQLITE_DONE);
    sqlite3_backup_finish(backup);
}

static inline void run_one(struct node *node, const char *id, int commits)
{
    struct job *job = begin_job(node, "east", id, 1, node->now);

    while (commits-- > 0)
        pass(node, MINUTE, 100);
    end_job(node, job);
}

#endif
