#include <string.h>

#include "api/live.h"
#include "unit.h"
#include "util/field.h"

static const struct viewer admin = {.known = true, .admin = true, .sees_all = true};
static const struct viewer ada = {.known = true, .uid = 1001, .name = "ada"};

/* With ' for ". */
static json_t *parse(const char *text)
{
    char *copy = strdup(text);

    assert_non_null(copy);
    for (char *quote = copy; (quote = strchr(quote, '\''));)
        *quote = '"';

    json_t *json = json_loads(copy, JSON_DECODE_ANY, NULL);
    free(copy);
    assert_non_null(json);
    return json;
}

/* Takes over `json`. */
static void check(json_t *json, const char *member, const char *expected)
{
    json_t *wanted = parse(expected);
    char *got = json_dumps(json_object_get(json, member), JSON_SORT_KEYS | JSON_ENCODE_ANY);
    char *want = json_dumps(wanted, JSON_SORT_KEYS | JSON_ENCODE_ANY);

    assert_non_null(got);
    assert_string_equal(got, want);
    free(got);
    free(want);
    json_decref(wanted);
    json_decref(json);
}

static int read_gpus(const char *text, gpu_statuses *gpus, struct error *err)
{
    json_t *list = parse(text);
    int result = gpu_statuses_read(list, gpus, err);

    json_decref(list);
    return result;
}

static struct queue_status read_queue(const char *text)
{
    struct queue_status queue = {0};
    json_t *json = parse(text);

    assert_int_equal(queue_read(&queue, json, NULL), 0);
    json_decref(json);
    return queue;
}

static json_t *summarize(const char *gpus, const char *queue, const struct viewer *viewer)
{
    static struct config config;
    struct live live = {&config, .is_hub = true, .name = "hub", .queue = read_queue(queue)};

    config_defaults(&config);
    assert_int_equal(read_gpus(gpus, &live.own.gpus, NULL) | array_put(&live.nodes, &live.own), 0);

    json_t *summary = summary_json(&live, viewer);
    live_release(&live);
    return summary;
}

static const char cluster[] =
    "[{'index': 0, 'node': 'a', 'state': 'held', 'tenants': ["
    "  {'scheduler': 'slurm', 'holds': true, 'user': 'bo', 'id': '1', 'idle_seconds': 90}]},"
    "{'index': 0, 'node': 'b', 'state': 'held', 'tenants': ["
    "  {'scheduler': 'slurm', 'holds': true, 'user': 'bo', 'id': '1', 'idle_seconds': 70}]},"
    "{'index': 0, 'node': 'a', 'state': 'held', 'tenants': ["
    "  {'scheduler': 'slurm', 'holds': true, 'user': 'ada', 'id': '2', 'idle_seconds': 99},"
    "  {'scheduler': 'slurm', 'holds': true, 'user': '1001', 'id': '3', 'idle_seconds': 0},"
    "  {'scheduler': 'slurm', 'holds': true, 'user': 'cy', 'id': '4', 'idle_seconds': 80}]},"
    "{'index': 0, 'node': 'c', 'state': 'stale', 'tenants': ["
    "  {'scheduler': 'slurm', 'holds': true, 'user': 'cy', 'id': '5', 'idle_seconds': 500}]},"
    "{'index': 0, 'node': 'a', 'state': 'held', 'tenants': ["
    "  {'scheduler': 'slurm', 'holds': true, 'user': 'cy', 'id': '6', 'idle_seconds': null}]}]";

static void a_job_on_two_nodes_is_one_and_the_unmeasured_are_never_idle(void **state)
{
    json_t *summary = summarize(cluster, "{'users': null}", &admin);
    json_t *first = json_array_get(json_object_get(summary, "users"), 0);

    (void)state;
    assert_string_equal(field_text_or_null(first, "user"), "bo");
    assert_int_equal(field_count(first, "jobs"), 1);
    assert_true(json_is_null(json_object_get(first, "waiting_jobs")));
    check(summary, "gpus",
          "{'total': 5, 'free': 0, 'held': 4, 'outsider': 0, 'failed': 0, 'stale': 1, 'idle': 2,"
          " 'wasteful': 0}");
}

static void others_are_one_nameless_row(void **state)
{
    const char *queue =
        "{'users': [{'user': 'bo', 'jobs': 1, 'gpus': 8, 'since': '2027-01-01T00:00:00.000Z'},"
        "{'user': 'cy', 'jobs': 2, 'gpus': 2, 'since': '2026-01-01T00:00:00.000Z', 'blocked_jobs': "
        "3}]}";
    struct queue_status whole = read_queue(queue);

    (void)state;
    check(summarize(cluster, queue, &ada), "users",
          "[{'user': null, 'jobs': 4, 'gpus': 5, 'idle_gpus': 3, 'wasteful_gpus': 0, "
          "'longest_idle_seconds': 90.0,"
          "'waiting_jobs': 3, 'waiting_gpus': 10},"
          "{'user': 'ada', 'jobs': 2, 'gpus': 1, 'idle_gpus': 0, 'wasteful_gpus': 0, "
          "'longest_idle_seconds': 99.0,"
          "'waiting_jobs': 0, 'waiting_gpus': 0}]");
    check(queue_json(&whole, &ada), "users",
          "[{'user': null, 'jobs': 3, 'gpus': 10, 'since': '2026-01-01T00:00:00.000Z', "
          "'blocked_jobs': 3}]");
    array_free(&whole.rows);
}

#define CARD                                                                                       \
    "'uuid': 'GPU-1', 'node': 'a', 'index': 3, 'instance': 1, 'parent_uuid': 'GPU-0', "            \
    "'name': 'A100', 'memory_total_bytes': 80, 'jobs': ['7'], "
#define JOB                                                                                        \
    "'id': '7', 'alias': '6_1', 'scheduler': 'slurm', 'scope': 'c', 'key': 9, 'user': 'bo', "      \
    "'holds': true, 'intrudes': false, 'start': '2026-01-01T00:00:00.000Z', 'pids': [4, 5], "

static const char every_field[] =
    "[{" CARD "'state': 'held', 'health': 'withdrawn', 'problem': 'p', 'warning': 'w',"
    "'withdrawn': {'since': '2026-01-02T00:00:00.001Z', 'reason': 'r'},"
    "'errors': {'xids': 1, 'last_xid': 79, 'last_xid_time': '2026-01-03T00:00:00.000Z',"
    "  'corrected': 0, 'uncorrected': 2, 'remapped_rows': null},"
    "'utilization': 0.329745, 'video_utilization': 0.5,"
    " 'memory_used_bytes': 0, 'power_watts': 210.114,"
    "'tenants': [{" JOB "'suspended': true, 'wasteful': 'low_use',"
    "'memory_bytes': 8, 'idle_seconds': 0.5, 'evidence': {'uid': 0,"
    "  'name': 'train', 'account': 'x', 'partition': 'y', 'qos': 'z', 'nodes': 2, 'leased': false, "
    "'assigned': true,"
    "  'outside_process': true, 'stalled_seconds': 7.0, 'recent_use': '5000:150,60000:0',"
    "  'verdict': 'too_short', 'used': false, 'idle_since': '2026-01-04T00:00:00.000Z',"
    "  'idle_seconds': 0.0, 'cpu_idle_since': null, 'cpu_idle_seconds': null}}]}]";

static void check_gpus(const gpu_statuses *gpus, const char *expected)
{
    check(json_pack("{s:o}", "gpus", gpu_statuses_json(gpus, &admin)), "gpus", expected);
}

static void a_gpu_is_written_as_it_was_read_until_its_node_is_stale(void **state)
{
    gpu_statuses gpus = {0};

    (void)state;
    assert_int_equal(read_gpus(every_field, &gpus, NULL), 0);
    check_gpus(&gpus, every_field);
    gpu_status_make_stale(gpus.at, "no answer");
    check_gpus(&gpus,
               "[{" CARD "'state': 'stale', 'health': 'stale', 'warning': null,"
               "'problem': 'the node is stale: no answer', 'withdrawn': null, 'errors': null,"
               "'utilization': null, 'video_utilization': null,"
               " 'memory_used_bytes': null, 'power_watts': null,"
               "'tenants': [{" JOB "'suspended': false, 'wasteful': null,"
               "'memory_bytes': null, 'idle_seconds': null,"
               "'evidence': null}]}]");
    gpu_statuses_free(&gpus);
}

static void of_another_users_job_only_the_public_fields_are_shown(void **state)
{
    gpu_statuses gpus = {0};

    (void)state;
    assert_int_equal(read_gpus(every_field, &gpus, NULL), 0);
    check(gpu_status_json(gpus.at, &ada), "jobs", "[]");
    check(gpu_status_json(gpus.at, &ada), "tenants",
          "[{'scheduler': 'slurm', 'holds': true, 'intrudes': false, 'memory_bytes': 8,"
          " 'suspended': true, 'wasteful': 'low_use',"
          "'idle_seconds': 0.5, 'id': null, 'alias': null, 'scope': null, 'key': null,"
          "'user': null, 'start': null, 'pids': null, 'evidence': null}]");
    gpu_statuses_free(&gpus);
}

static void a_field_that_nobody_has_thought_about_is_private(void **state)
{
    (void)state;
    check(
        privacy_leases(parse("{'leases': [{'user': 'bo', 'gpus': [], 'new': 'secret'}, 5]}"), &ada),
        "leases", "[{'user': null, 'gpus': [], 'new': null}, {}]");
}

static void a_wrong_type_or_range_is_refused_by_name(void **state)
{
    static const char *const cases[][2] = {
        {"{}", "no list of GPUs"},
        {"[null]", "a JSON object was expected"},
        {"[{}]", "'index' must be a whole number"},
        {"[{'index': -2}]", "'index' must be a whole number"},
        {"[{'index': 0, 'node': {}}]", "'node' must be text"},
        {"[{'index': 0, 'health': 'longer than any word for health'}]", "at most 15 bytes"},
        {"[{'index': 0, 'power_watts': 1e300}]", "'power_watts' must be a number"},
        {"[{'index': 0, 'errors': {'last_xid_time': 'soon'}}]", "'last_xid_time' must be a time"},
        {"[{'index': 0, 'jobs': [1]}]", "'jobs' is not a list"},
        {"[{'index': 0, 'tenants': {'a': 1}}]", "'tenants' is not a list"},
        {"[{'index': 0, 'tenants': [{}]}]", "'holds' must be true or false"},
        {"[{'index': 0, 'tenants': [{'holds': true, 'pids': ['1']}]}]", "'pids' is not a list"},
        {"[{'index': 0, 'tenants': [{'holds': true, 'idle_seconds': '99'}]}]", "'idle_seconds'"},
    };
    gpu_statuses gpus = {0};
    struct error err;

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_int_equal(read_gpus(cases[i][0], &gpus, &err), -1);
        assert_contains(err.text, cases[i][1]);
        assert_int_equal(gpus.count, 0);
    }

    json_t *queue = parse("{'users': [{'jobs': 9223372036854775807, 'gpus': 1}]}");
    assert_int_equal(queue_read(&(struct queue_status){0}, queue, &err), -1);
    assert_contains(err.text, "'jobs' must be a whole number");
    json_decref(queue);
}

static void what_a_node_of_another_release_lacks_or_adds_is_unknown(void **state)
{
    (void)state;
    check(summarize("[{'index': 0, 'state': 'dozing', 'new': 1},"
                    "{'index': 1, 'state': 'held', 'tenants': [{'holds': true}]}]",
                    "{}", &admin),
          "gpus",
          "{'total': 2, 'free': 0, 'held': 1, 'outsider': 0, 'failed': 0, 'stale': 1, 'idle': 0,"
          " 'wasteful': 0}");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_job_on_two_nodes_is_one_and_the_unmeasured_are_never_idle),
        cmocka_unit_test(others_are_one_nameless_row),
        cmocka_unit_test(a_field_that_nobody_has_thought_about_is_private),
        cmocka_unit_test(a_gpu_is_written_as_it_was_read_until_its_node_is_stale),
        cmocka_unit_test(of_another_users_job_only_the_public_fields_are_shown),
        cmocka_unit_test(a_wrong_type_or_range_is_refused_by_name),
        cmocka_unit_test(what_a_node_of_another_release_lacks_or_adds_is_unknown),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
