/* Nodes and a hub without the network between them, on a clock that the test gives. The hub's store
 * is SQLite, or the PostgreSQL database in $GPUTALLY_TEST_DATABASE, which it empties. */
#ifndef GPUTALLY_TESTS_CLUSTER_H
#define GPUTALLY_TESTS_CLUSTER_H

#include <stdio.h>

#include "api/pull.h"
#include "api/queries.h"
#include "books.h"
#include "store/hub.h"
#include "store/sqlite.h"
#include "util/json.h"

#define NODES   3
#define DEVICES 2

struct node {
    char name[8];
    struct store *store;
    struct ledger *ledger;
    usec_t now;
    struct standing standing;
};

struct cluster {
    struct store *hub;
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

/* As a daemon that starts. */
static inline void load(struct node *node)
{
    struct thresholds thresholds = default_thresholds();

    ledger_destroy(node->ledger);
    node->store->started = false;
    node->ledger = store_load(node->store, &thresholds, &(struct store_clock){.book = 0}, NULL);
    assert_non_null(node->ledger);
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

static inline int set_up(void **state)
{
    const char *url = getenv("GPUTALLY_TEST_DATABASE");
    struct cluster *cluster = *state = calloc(1, sizeof(*cluster));

    if (url) {
        CHECKED((cluster->hub = store_open_hub(url, &err)) ? 0 : -1);
        db_script(cluster->hub, "DROP SCHEMA public CASCADE; CREATE SCHEMA public; "
                                "SELECT pg_advisory_unlock_all()");
        CHECKED(db_finish(cluster->hub, &err));
        store_close(cluster->hub);
    }
    CHECKED((cluster->hub = store_open_hub(url ? url : STORE_IN_MEMORY, &err)) ? 0 : -1);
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
    if (cluster->hub->engine->remote)
        db_script(cluster->hub, "SELECT pg_advisory_unlock_all()");
    store_close(cluster->hub);
    free(cluster);
    return 0;
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

/* The node's next page, as it is after the wire. Release its tables. */
static inline struct delivery fetch(struct node *node, size_t size)
{
    struct delivery delivery = {node->name, node->name, .taken = false};
    struct pull_answer sent = {.node = "n", .live = "{}"}, got;

    if (text_equal(node->standing.ledger, store_id(node->store)))
        TEXT_COPY(delivery.from, node->standing.bookmark);
    CHECKED(store_make_page(node->store, delivery.from, size, &sent.page, &err));

    char *text = pull_answer_format(&sent);
    CHECKED(pull_answer_parse(text, &got, &err));
    CHECKED(store_check_page(&got.page, &err));
    delivery.page = got.page;
    json_decref(sent.page.tables);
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
    CHECKED(store_take_pages(cluster->hub, batch, count, now, &err));
    for (int i = 0; i < NODES; i++) {
        if (which >> i & 1) {
            cluster->nodes[i].standing = deliveries[i].standing;
            more |= deliveries[i].page.more || !deliveries[i].taken;
            json_decref(deliveries[i].page.tables);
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

#endif
