/* Searches of jobs find what reading every job would, and by the columns of one index. */
#include "cluster.h"
#include "random.h"
#include "util/field.h"

/* Jobs on one or two nodes, of which each GPU stops working at a time of its own. */
static void run_jobs(struct cluster *cluster, uint64_t *seed)
{
    for (int number = 0; number < 40; number++) {
        int nodes = 1 + (int)random_below(seed, 2);
        char id[16];

        snprintf(id, sizeof(id), "%d", number);
        for (struct node *node = cluster->nodes; node < cluster->nodes + 2; node++) {
            struct job *job = NULL;

            if (node < cluster->nodes + nodes) {
                job = new_holder(node->ledger, id, node->now, (int)random_below(seed, DEVICES + 1));
                job->label.nodes = nodes;
            }
            for (int i = 0; i < DEVICES; i++) {
                usec_t idle = random_below(seed, 10) * MINUTE;

                work(node->ledger, i, 10 * MINUTE - idle, random_below(seed, 8) ? 80 : -1);
                if (idle)
                    work(node->ledger, i, idle, 0);
            }
            node->now += 10 * MINUTE;
            if (job && number < 39)
                ledger_end_job(node->ledger, job, node->now);
            ledger_settle(node->ledger, node->now);
            commit(node);
        }
    }
}

static void assert_found_by_idleness(struct store *store)
{
    json_t *all = ask(store, "n", "/api/v1/jobs", ""), *job;
    char query[32];
    size_t i;

    for (int minutes = 1; minutes <= 10; minutes++) {
        json_t *wanted = json_array();

        json_array_foreach(json_object_get(all, "jobs"), i, job)
            if (micro(job, "idle_for_seconds") >= minutes * MINUTE)
                json_array_append(wanted, job);
        snprintf(query, sizeof(query), "idle=%dmin", minutes);

        json_t *found = ask(store, "n", "/api/v1/jobs", query);
        assert_true(json_equal(json_object_get(found, "jobs"), wanted));
        assert_true(minutes > 3 || json_array_size(wanted) > 3);
        json_decref(found);
        json_decref(wanted);
    }
    json_decref(all);
}

static void a_search_by_idleness_finds_the_jobs_that_show_it(void **state)
{
    struct cluster *cluster = *state;
    uint64_t seed = 3;

    run_jobs(cluster, &seed);
    catch_up(cluster);
    assert_true(count_of(cluster->hub,
                         "SELECT count(*) FROM jobs p JOIN jobs lead ON lead.key = p.part_of "
                         "WHERE lead.all_idle_us IS NULL AND p.all_idle_us >= 60000000") > 0);
    assert_found_by_idleness(cluster->nodes[0].store);
    assert_found_by_idleness(cluster->hub);
}

static void no_filter_reads_the_rows_of_all_jobs(void **state)
{
    static const char *const queries[] = {"idle=30m",  "account=lab",     "scope=east",
                                          "user=4242", "verdict=stalled", "since=1h"};
    struct store *store = ((struct cluster *)*state)->nodes[0].store;

    for (size_t i = 0; i < COUNT_OF(queries); i++) {
        char sql[DB_SQL_SIZE] = "EXPLAIN QUERY PLAN ";
        size_t known = store->queries.count;

        json_decref(ask(store, "n", "/api/v1/jobs", queries[i]));
        while (!text_after(store->queries.at[known]->sql, "SELECT key FROM jobs"))
            assert_true(++known < store->queries.count);
        text_append(sql, sizeof(sql), "%s", store->queries.at[known]->sql);

        struct query *plan = db_prepare(store, sql);
        assert_true(db_row(store, plan));
        assert_contains(db_text(plan, 3), "USING COVERING INDEX jobs_by_start");
        CHECKED(db_finish(store, &err));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_search_by_idleness_finds_the_jobs_that_show_it),
        TEST(no_filter_reads_the_rows_of_all_jobs),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
