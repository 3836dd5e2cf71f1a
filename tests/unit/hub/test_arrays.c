/* Many jobs at once: an array's summary, what a job says of its relatives, filters and orders. */
#include "api/pending.h"
#include "cluster.h"
#include "util/field.h"

#define TASKS 30

static struct config priced;
static const struct viewer alice = {true, 1000, "alice", .sees_all = false};
static const struct viewer bob = {true, 1001, "bob", .sees_all = false};

static int answer_for(struct store *store, const struct viewer *viewer, const char *path,
                      const char *query, json_t **answer, struct error *err)
{
    struct source source = {store, &priced, "n", viewer, .entitled = false};

    *answer = NULL;
    return queries_answer(&source, path, query, answer, err);
}

static json_t *get(struct store *store, const char *path, const char *query)
{
    json_t *answer;

    CHECKED(answer_for(store, &viewer_of_all, path, query, &answer, &err) == 200 ? 0 : -1);
    return answer;
}

static void assert_refused(struct store *store, const struct viewer *viewer, const char *path,
                           const char *query, int status, const char *reason)
{
    struct error err;
    json_t *answer;

    assert_int_equal(answer_for(store, viewer, path, query, &answer, &err), status);
    assert_contains(err.text, reason);
}

/* On the first `nodes` nodes: it idles for some minutes, and then works for the rest of `length`.
 */
static void run(struct cluster *cluster, const struct job_label *label, int nodes, usec_t idle,
                usec_t length)
{
    for (struct node *node = cluster->nodes; node < cluster->nodes + 2; node++) {
        struct job *job = node < cluster->nodes + nodes
                              ? begin_job(node, "east", label->id, nodes, node->now)
                              : NULL;

        if (job)
            job_label_merge(&job->label, label);
        if (idle)
            pass(node, idle, 0);
        pass(node, length - idle, 100);
        if (job)
            end_job(node, job);
        ledger_settle(node->ledger, node->now);
    }
}

/* Task N of array 106 idles for N of its 40 minutes, and every tenth has two nodes. Task 0 has the
 * array's own id, and ran twice. */
static int run_array(void **state)
{
    set_up(state);

    struct cluster *cluster = *state;
    for (int i = 0; i < 2; i++) {
        TEXT_COPY(cluster->nodes[i].ledger->devices.at[0]->name, i ? "NVIDIA H100" : "NVIDIA A100");
        cluster->nodes[i].ledger->devices.at[0]->dirty = true;
    }
    for (int task = TASKS - 1; task >= -1; task--) {
        struct job_label label = {.uid = 1000,
                                  .name = "sweep",
                                  .submit = T0 - MINUTE,
                                  .end_reason = task == 7 ? END_FAILED : END_COMPLETED};
        int number = (int)max64(task, 0);

        snprintf(label.id, sizeof(label.id), "%d", 106 + number);
        snprintf(label.alias, sizeof(label.alias), "106_%d", number);
        TEXT_COPY(label.partition, number % 2 ? "odd" : "even");
        run(cluster, &label, number % 10 == 9 ? 2 : 1, number * MINUTE, 40 * MINUTE);
    }
    run(cluster, &(struct job_label){.id = "1060[1]", .uid = 1001, .user = "bob"}, 1, 0, HOUR);
    run(cluster, &(struct job_label){.id = "55", .uid = 1001, .user = "bob"}, 1, 0, MINUTE);
    catch_up(cluster);
    return 0;
}

static void ids_of_every_scheduler_name_their_array(void **state)
{
    static const char *const tasks[] = {"106_2", "106[2]", "106.0", "106[2].server"};
    static const char *const others[] = {"106", "106+0", "106.server", "run-1",
                                         "_1",  "106_",  "106[]"};

    (void)state;
    for (size_t i = 0; i < COUNT_OF(tasks); i++)
        assert_int_equal(job_array_length(tasks[i]), 3);
    for (size_t i = 0; i < COUNT_OF(others); i++)
        assert_int_equal(job_array_length(others[i]), 0);
}

static void an_array_is_the_sum_of_its_runs(void **state)
{
    static const char *const sums[] = {"allocated_seconds", "billed_seconds", "busy_seconds",
                                       "idle_seconds", "cost"};
    struct cluster *cluster = *state;

    for (struct store *store = cluster->hub; store;
         store = store == cluster->hub ? cluster->nodes[0].store : NULL) {
        json_t *array = get(store, "/api/v1/arrays/106", ""),
               *list = get(store, "/api/v1/jobs", "array=106"), *job;
        const json_t *jobs = json_object_get(list, "jobs");
        size_t i;

        assert_int_equal(field_integer(array, "tasks"), TASKS);
        assert_int_equal(field_integer(array, "runs"), TASKS + 1);
        assert_int_equal(json_array_size(jobs), TASKS + 1);
        assert_int_equal(field_integer(array, "partial"), store == cluster->hub ? 0 : 3);
        for (size_t sum = 0; sum < COUNT_OF(sums); sum++) {
            int64_t total = 0;

            json_array_foreach(jobs, i, job)
                total += micro(job, sums[sum]);
            assert_in_range(micro(array, sums[sum]), total - TASKS, total + TASKS);
        }
        json_decref(list);
        json_decref(array);
    }
}

static void an_array_gives_its_spread_its_findings_and_its_worst(void **state)
{
    struct cluster *cluster = *state;

    json_t *array = get(cluster->hub, "/api/v1/arrays/106_4", ""),
           *late = get(cluster->hub, "/api/v1/jobs", "finding=idle_start");
    const json_t *use = json_object_get(json_object_get(array, "spread"), "utilization");
    const json_t *worst = json_object_get(array, "worst"),
                 *first = json_array_get(json_object_get(array, "findings"), 0);

    assert_string_equal(field_text(array, "id"), "106");
    /* 31 runs on an A100 at 3 an hour, and 3 on an H100 at 6. */
    assert_int_equal(micro(array, "cost"), 74 * SECOND);
    assert_int_equal(micro(use, "min"), 275000);
    assert_int_equal(micro(use, "median"), 650000);
    /* The 4th and the 28th of 31 runs. */
    assert_int_equal(micro(use, "p10"), 350000);
    assert_int_equal(micro(use, "p90"), 950000);
    assert_int_equal(micro(use, "max"), 1000000);
    assert_int_equal(field_integer(json_object_get(array, "end_reasons"), "failed"), 1);
    assert_string_equal(field_text(first, "kind"), "idle_start");
    assert_string_equal(field_text(first, "task"), "106_29");
    assert_in_range(field_integer(first, "runs"), 10, TASKS - 1);
    assert_int_equal(field_integer(first, "runs"), json_array_size(json_object_get(late, "jobs")));
    assert_int_equal(json_array_size(worst), 10);
    assert_string_equal(field_text(json_array_get(worst, 0), "alias"), "106_29");
    assert_string_equal(field_text(json_array_get(worst, 1), "alias"), "106_19");
    assert_string_equal(field_text(json_array_get(worst, 2), "alias"), "106_28");
    json_decref(late);
    json_decref(array);
}

static void a_job_tells_of_its_array_and_of_its_other_runs(void **state)
{
    struct cluster *cluster = *state;

    json_t *twice = get(cluster->hub, "/api/v1/jobs/106", ""),
           *wide = get(cluster->hub, "/api/v1/jobs/106_9", "");
    assert_string_equal(field_text(twice, "array"), "106");
    assert_int_equal(field_integer(twice, "array_tasks"), TASKS);
    assert_int_equal(field_integer(twice, "other_runs"), 1);
    assert_int_equal(field_integer(wide, "other_runs"), 0);
    assert_refused(cluster->hub, &viewer_of_all, "/api/v1/jobs/1060", "", 404, "--array 1060");
    assert_refused(cluster->hub, &viewer_of_all, "/api/v1/arrays/55", "", 404, "not a task");
    assert_refused(cluster->hub, &viewer_of_all, "/api/v1/arrays/106", "scope=west", 404,
                   "unknown array");
    json_decref(twice);
    json_decref(wide);
}

static void a_private_site_tells_nothing_of_the_arrays_of_others(void **state)
{
    struct cluster *cluster = *state;
    json_t *answer;

    assert_refused(cluster->hub, &bob, "/api/v1/arrays/106", "", 404, "unknown array");
    assert_refused(cluster->hub, &bob, "/api/v1/arrays/106_4", "", 404, "unknown array");
    assert_refused(cluster->hub, &bob, "/api/v1/arrays/106", "user=alice", 403, "private");
    assert_refused(cluster->hub, &alice, "/api/v1/jobs/1060", "", 404, "unknown job");

    /* He comes to have a job with the same id, in an array with the same id. */
    run(cluster, &(struct job_label){.id = "106", .alias = "106_0", .uid = 1001, .user = "bob"}, 1,
        0, MINUTE);
    catch_up(cluster);
    assert_int_equal(answer_for(cluster->hub, &bob, "/api/v1/jobs/106", "", &answer, NULL), 200);
    assert_int_equal(field_integer(answer, "other_runs"), 0);
    assert_int_equal(field_integer(answer, "array_tasks"), 1);

    char query[64];
    snprintf(query, sizeof(query), "sort=name:desc&before=%lld",
             (long long)field_integer(answer, "key"));
    json_decref(answer);
    assert_int_equal(answer_for(cluster->hub, &alice, "/api/v1/jobs", query, &answer, NULL), 200);
    assert_int_equal(json_array_size(json_object_get(answer, "jobs")), 0);
    json_decref(answer);
    assert_int_equal(answer_for(cluster->hub, &alice, "/api/v1/arrays/106", "", &answer, NULL),
                     200);
    assert_int_equal(field_integer(answer, "runs"), TASKS + 1);
    json_decref(answer);
}

static void jobs_are_filtered_by_name_partition_and_finding(void **state)
{
    struct cluster *cluster = *state;

    json_decref(job_on_hub(cluster, "name=sweep", TASKS + 1));
    json_decref(job_on_hub(cluster, "name=swee", 0));
    json_decref(job_on_hub(cluster, "partition=odd&array=106", TASKS / 2));
    json_decref(job_on_hub(cluster, "array=1060", 1));
    json_decref(job_on_hub(cluster, "finding=hang,throttled", 0));
    assert_refused(cluster->hub, &viewer_of_all, "/api/v1/jobs", "finding=slow", 400,
                   "'slow' is none of idle_start");
    assert_refused(cluster->hub, &viewer_of_all, "/api/v1/jobs", "sort=size", 400,
                   "'size' is none of start");
    assert_refused(cluster->hub, &viewer_of_all, "/api/v1/jobs", "sort=cost:up", 400, "neither");
}

/* Unknown comes last in either direction. */
static void assert_in_order(const json_t *earlier, const json_t *later, int direction)
{
    if (json_is_null(later))
        return;
    assert_false(json_is_null(earlier));

    double rise = json_number_value(later) - json_number_value(earlier);
    if (json_is_string(earlier)) {
        int order = strcmp(json_string_value(later), json_string_value(earlier));

        rise = order;
    }
    assert_true(direction * rise > -1e-9);
}

static void assert_sorted(struct store *store, const char *field, int direction)
{
    json_t *all = json_array(), *keys = json_object();
    int64_t before = 0;
    char query[96];

    do {
        snprintf(query, sizeof(query), "limit=12&sort=%s:%s", field,
                 direction > 0 ? "asc" : "desc");
        if (before)
            text_append(query, sizeof(query), "&before=%lld", (long long)before);

        json_t *page = get(store, "/api/v1/jobs", query);
        json_array_extend(all, json_object_get(page, "jobs"));
        before = field_integer(page, "next_before");
        json_decref(page);
    } while (before);
    for (size_t i = 0; i < json_array_size(all); i++) {
        const json_t *job = json_array_get(all, i);

        json_object_set(keys, field_text(job, "start"), json_true());
        if (i > 0)
            assert_in_order(json_object_get(json_array_get(all, i - 1), field),
                            json_object_get(job, field), direction);
    }
    assert_int_equal(json_array_size(all), TASKS + 3);
    assert_int_equal(json_object_size(keys), TASKS + 3);
    json_decref(keys);
    json_decref(all);
}

static void every_order_holds_across_pages(void **state)
{
    static const char *const fields[] = {"start",
                                         "end",
                                         "submit",
                                         "wait_seconds",
                                         "allocated_seconds",
                                         "billed_seconds",
                                         "busy_seconds",
                                         "billed_idle_seconds",
                                         "idle_seconds",
                                         "utilization",
                                         "peak_memory_bytes",
                                         "gpu_count",
                                         "energy_joules",
                                         "cost",
                                         "user",
                                         "account",
                                         "partition",
                                         "name"};
    struct cluster *cluster = *state;

    for (size_t i = 0; i < COUNT_OF(fields); i++)
        assert_sorted(cluster->hub, fields[i], i % 2 ? 1 : -1);
    assert_sorted(cluster->hub, "cost", -1);
    assert_sorted(cluster->hub, "name", -1);
}

static void a_pending_job_is_explained_only_to_those_who_may_see_it(void **state)
{
    struct listing listing = {0};
    struct error why;
    char id[16];

    (void)state;
    for (int task = 0; task < 500; task++) {
        snprintf(id, sizeof(id), "7_%d", task);
        CHECKED(listing_add(&listing,
                            &(struct listed_job){.id = id,
                                                 .user = "alice",
                                                 .reason = "Priority\n",
                                                 .state = task ? LISTED_WAITING : LISTED_RUNNING},
                            &err));
    }
    CHECKED(listing_add(
        &listing, &(struct listed_job){.id = "8", .user = "bob", .state = LISTED_HELD}, &err));

    json_t *table = pending_table(&listing, NULL), *one = pending_table(&listing, "7_499");
    assert_in_range(json_object_size(table), 3, 110);
    assert_true(pending_explain(table, "7", NULL, &alice, &why));
    assert_contains(why.text,
                    "job 7 is pending (499 tasks), so it has no report yet. Reason: Priority?");
    assert_true(pending_explain(table, "8", NULL, &bob, &why));
    assert_contains(why.text, "it is held");
    assert_true(pending_explain(one, "7_499", NULL, &alice, &why));
    assert_false(pending_explain(table, "7_0", NULL, &alice, &why));
    assert_false(pending_explain(table, "7", NULL, &bob, &why));
    assert_false(pending_explain(table, "7", "west", &alice, &why));
    json_decref(table);
    json_decref(one);
    listing_free(&listing);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ids_of_every_scheduler_name_their_array),
        cmocka_unit_test(an_array_is_the_sum_of_its_runs),
        cmocka_unit_test(an_array_gives_its_spread_its_findings_and_its_worst),
        cmocka_unit_test(a_job_tells_of_its_array_and_of_its_other_runs),
        cmocka_unit_test(jobs_are_filtered_by_name_partition_and_finding),
        cmocka_unit_test(every_order_holds_across_pages),
        cmocka_unit_test(a_pending_job_is_explained_only_to_those_who_may_see_it),
        /* It adds a job, so it comes last. */
        cmocka_unit_test(a_private_site_tells_nothing_of_the_arrays_of_others),
    };

    config_defaults(&priced);
    config_set(&priced, "prices", "gpu_hour", "3", NULL);
    config_set(&priced, "prices model H100", "gpu_hour", "6", NULL);
    return cmocka_run_group_tests(tests, run_array, tear_down);
}
