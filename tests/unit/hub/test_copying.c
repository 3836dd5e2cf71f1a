/* A hub's books against its nodes', over long histories and every way of losing a ledger. */
#include "cluster.h"
#include "random.h"
#include "store/tiling.h"
#include "util/field.h"

#define STEPS 120

static void add_rows(json_t *sums, json_t *report)
{
    json_t *row, *value;
    const char *field;
    char name[200];
    size_t i;

    json_array_foreach(json_object_get(report, "rows"), i, row) {
        const char *by = field_text_or_null(report, "by");
        const char *who = field_text_or_null(row, !by                     ? "start"
                                                  : text_equal(by, "gpu") ? "uuid"
                                                                          : by);

        json_object_foreach(row, field, value) {
            if (!json_is_number(value) || text_in_list("utilization coverage", field))
                continue;
            snprintf(name, sizeof(name), "%s %s", who ? who : "-", field);

            json_int_t sum = json_integer_value(json_object_get(sums, name)) + micro(row, field);
            if (sum)
                json_object_set_new(sums, name, json_integer(sum));
        }
    }
    json_decref(report);
}

/* The hub reads its sums by user and day, and a node reads its jobs: two ways to one answer. */
static void assert_same_totals(struct cluster *cluster, const char *query)
{
    json_t *hub = json_object(), *nodes = json_object();

    add_rows(hub, ask(cluster->hub, "hub", "/api/v1/report", query));
    for (struct node *node = cluster->nodes; node < cluster->nodes + NODES; node++)
        add_rows(nodes, ask(node->store, node->name, "/api/v1/report", query));
    if (!json_equal(hub, nodes))
        fail_msg("%s:\nhub   %s\nnodes %s", query, json_dumps(hub, JSON_SORT_KEYS),
                 json_dumps(nodes, JSON_SORT_KEYS));
    json_decref(hub);
    json_decref(nodes);
}

static void relabel(struct node *node, struct job *job, uint64_t *seed)
{
    snprintf(job->label.user, sizeof(job->label.user), "user%d", (int)random_below(seed, 4));
    TEXT_COPY(job->label.account, random_below(seed, 2) ? "a\tb\\c\n" : "");
    ledger_touch_job(node->ledger, job);
}

static void live_a_little(struct node *node, uint64_t *seed)
{
    ARRAY_FOREACH(job, &node->ledger->jobs) {
        int64_t luck = random_below(seed, 12);

        if (luck == 0)
            relabel(node, *job, seed);
        if (luck > 8 && (*job)->end == FOREVER)
            ledger_end_job(node->ledger, *job,
                           max64(node->now - random_below(seed, 9 * SECOND), (*job)->start + 1));
    }
    if (random_below(seed, 2)) {
        char id[40];

        snprintf(id, sizeof(id), "%s-%d", node->name, (int)node->ledger->last_job);
        struct job *job = new_job(
            node->ledger, random_below(seed, 4) ? "slurm" : SCHEDULER_OUTSIDER, id, node->now);
        struct device *device = node->ledger->devices.at[random_below(seed, DEVICES)];
        if (!job_is(job, SCHEDULER_OUTSIDER))
            ledger_hold(node->ledger, device, job);
        ledger_arrive(node->ledger, device, job->key, node->now);
    }
    /* Steps of the clock spread few rows over many days. */
    if (random_below(seed, 8) == 0)
        node->ledger->skew += random_below(seed, 2 * DAY);
    pass(node, 10 * SECOND + random_below(seed, 6 * MINUTE), (int)random_below(seed, 102) - 1);
    ledger_settle(node->ledger, node->now);
    commit(node);
    if (random_below(seed, 15) == 0)
        load(node);
}

static void totals_are_the_nodes_whatever_the_pages(void **state)
{
    static const char *const groupings[] = {"user", "account", "gpu", "node"};
    struct cluster *cluster = *state;
    uint64_t seed = 5;
    char query[120];

    for (int step = 0; step < STEPS; step++) {
        for (int i = 0; i < NODES; i++)
            live_a_little(&cluster->nodes[i], &seed);
        /* The third node is away for the middle half. */
        bool away = step > STEPS / 4 && step < 3 * STEPS / 4;
        if (random_below(&seed, 2))
            pull(cluster, (unsigned)random_below(&seed, away ? 4 : 8),
                 1 + (size_t)random_below(&seed, 9000));
    }
    catch_up(cluster);
    assert_true(count_of(cluster->hub, "SELECT count(DISTINCT start_us) FROM device_weeks") > 2);
    for (size_t i = 0; i < 6 * COUNT_OF(groupings); i++) {
        long long since = T0 / SECOND + random_below(&seed, 8 * 86400);

        snprintf(query, sizeof(query), i < 4 ? "by=%s" : "by=%s&since=%lld&until=%lld",
                 groupings[i % 4], since, since + random_below(&seed, 20 * 86400));
        assert_same_totals(cluster, query);
    }
}

static void a_window_is_few_rows_and_none_from_before_what_is_kept(void **state)
{
    uint64_t seed = 1;

    (void)state;
    for (int i = 0; i < 2000; i++) {
        usec_t since = clock_floor(T0 + random_below(&seed, WEEK), HOUR), length = 0, rows = 0;
        struct window window = {since, since + random_below(&seed, 30 * DAY / HOUR) * HOUR};
        usec_t kept = i % 2 ? clock_floor(since, DAY) : 0;
        struct tiling tiling = tiling_of(window, WEEK, kept);

        for (const struct tile *tile = tiling.at; tile < tiling.at + tiling.count; tile++) {
            usec_t step = *tile->rows == 'h' ? HOUR : *tile->rows == 'd' ? DAY : WEEK;

            assert_true(tile->since >= kept && tile->since % step == 0 && tile->until % step == 0);
            length += tile->sign * (tile->until - tile->since);
            rows += step == HOUR ? (tile->until - tile->since) / step : 0;
        }
        assert_int_equal(length, window.until - since);
        assert_true(rows <= 24 || length < 2 * DAY);
    }
}

static void draw(struct node *node, usec_t length, int percent, int watts)
{
    for (usec_t end = node->now + length; node->now < end;) {
        pass(node, MINUTE, percent);
        ledger_add_energy(node->ledger, node->ledger->devices.at[0], node->now - MINUTE, node->now,
                          watts * MINUTE / MSEC);
        ledger_settle(node->ledger, node->now);
        commit(node);
    }
}

static const json_t *finding_of(const json_t *job, size_t rank, const char *kind)
{
    const json_t *finding = json_array_get(json_object_get(job, "findings"), rank);

    assert_string_equal(field_text(finding, "kind"), kind);
    return finding;
}

static void phases_outlive_restarts_and_are_judged_across_nodes(void **state)
{
    struct cluster *cluster = *state;

    for (struct node *node = cluster->nodes; node < cluster->nodes + 2; node++) {
        begin_job(node, "east", "7", 2, T0);
        draw(node, (node == cluster->nodes ? 30 : 40) * MINUTE, 0, 110);
        load(node);
        draw(node, (node == cluster->nodes ? 70 : 60) * MINUTE, 99, 280);
        draw(node, 6 * MINUTE, 100, 118);
        load(node);
        draw(node, 6 * MINUTE, 100, 118);
        end_job(node, node->ledger->jobs.at[0]);
    }
    catch_up(cluster);

    json_t *job = job_on_hub(cluster, "verdict=stalled", 1);
    assert_int_equal(micro(finding_of(job, 0, "idle_start"), "gpu_seconds"), 2 * 30 * MINUTE);
    assert_int_equal(micro(finding_of(job, 1, "hang"), "gpu_seconds"), 2 * 12 * MINUTE);
    json_decref(job);
}

static void a_smaller_gpu_is_found_on_another_node(void **state)
{
    struct cluster *cluster = *state;
    struct node *n = cluster->nodes;
    struct job *part = begin_job(n, "east", "7", 1, T0);

    for (int i = 0; i < NODES; i++) {
        struct device *device = n[i].ledger->devices.at[0];

        TEXT_COPY(device->name, ((const char *[]){"H100", "A40", "T4"})[i]);
        device->memory_total = (int64_t[]){80, 48, 16}[i] << 30;
        device->dirty = true;
    }
    part->gpus.at[0].peak_memory = INT64_C(2) << 30;
    for (int i = 0; i < NODES; i++)
        pass(&n[i], 10 * MINUTE, 10);
    end_job(n, part);
    catch_up(cluster);

    json_t *job = job_on_hub(cluster, "id=7", 1);
    assert_contains(field_text(finding_of(job, 1, "oversized_gpu"), "text"), "fits is T4");
    json_decref(job);
}

static void parts_on_several_nodes_are_one_job(void **state)
{
    struct cluster *cluster = *state;
    struct node *n = cluster->nodes;
    struct job *parts[] = {begin_job(&n[0], "east", "7", 2, T0), begin_job(&n[1], "", "7", 2, T0),
                           begin_job(&n[2], "west", "7", 0, T0)};

    for (int i = 0; i < NODES; i++)
        pass(&n[i], 10 * MINUTE, i == 0 ? 90 : 0);
    catch_up(cluster);
    json_t *job = job_on_hub(cluster, "scope=east", 1);
    assert_true(json_is_true(json_object_get(job, "partial")));
    assert_string_equal(field_text_or_null(job, "verdict"), "unknown");
    json_decref(job);

    /* The second node learns the cluster's name late. */
    TEXT_COPY(parts[1]->label.scope, "east");
    for (int i = 0; i < NODES; i++) {
        end_job(&n[i], parts[i]);
        catch_up(cluster);
    }
    job = job_on_hub(cluster, "verdict=partly_used&node=n2", 1);
    assert_int_equal(micro(job, "allocated_seconds"), 20 * MINUTE);
    assert_int_equal(micro(job, "busy_seconds"), 9 * MINUTE);
    assert_int_equal(json_array_size(json_object_get(job, "node_names")), 2);
    assert_contains(field_text_or_null(job, "advice"), "GPU n2:0 did no work");
    json_decref(job);
    json_decref(job_on_hub(cluster, "id=7", 2));
    json_decref(job_on_hub(cluster, "verdict=efficient", 0));
    job = job_on_hub(cluster, "idle=5m", 1);
    assert_string_equal(field_text_or_null(job, "scope"), "west");
    json_decref(job);
    assert_int_equal(jobs_counted(cluster), 2);
}

static void a_requeued_job_is_another_though_a_dead_node_holds_it_open(void **state)
{
    struct cluster *cluster = *state;
    struct node *n = cluster->nodes;

    begin_job(&n[0], "east", "7", 1, T0);
    pass(&n[0], MINUTE, 50);
    pass(&n[1], 5 * MINUTE, 0);
    begin_job(&n[1], "east", "7", 1, n[1].now);
    pass(&n[1], MINUTE, 50);
    catch_up(cluster);

    json_t *latest = job_on_hub(cluster, "id=7", 2);
    assert_string_equal(field_text_or_null(latest, "node"), "n2");
    json_decref(latest);
}

static void a_wipe_closes_holds_and_books_a_gap(void **state)
{
    struct cluster *cluster = *state;
    struct node *node = &cluster->nodes[0];

    begin_job(node, "east", "7", 1, T0);
    pass(node, 90 * SECOND, 100);
    catch_up(cluster);
    pass(node, MINUTE, 100); /* which the hub never sees */
    boot_empty(node, T0 + 2 * HOUR + 5 * SECOND);
    pass(node, MINUTE, 0);
    catch_up(cluster);

    json_t *job = job_on_hub(cluster, "", 1);
    assert_true(json_is_true(json_object_get(job, "final")));
    assert_string_equal(field_text_or_null(job, "end"), "2027-01-15T08:01:30.000Z");
    json_decref(job);
    assert_int_equal(total_of(cluster, "by=gpu", "busy_seconds"), DEVICES * 90 * SECOND);
    assert_int_equal(total_of(cluster, "by=gpu", "gap_seconds"),
                     DEVICES * (2 * HOUR - 85 * SECOND));
    assert_int_equal(total_of(cluster, "by=gpu", "elapsed_seconds"), DEVICES * (node->now - T0));
    assert_int_equal(
        total_of(cluster, "by=node&since=1800000060&until=1800000180", "elapsed_seconds"),
        DEVICES * 2 * MINUTE);
    assert_int_equal(total_of(cluster, "by=node", "gpus"), NODES * DEVICES * 1000000);
}

static void a_job_that_outlives_its_ledger_is_booked_once(void **state)
{
    struct cluster *cluster = *state;
    struct node *node = &cluster->nodes[0];

    begin_job(node, "east", "7", 1, T0);
    pass(node, 90 * MINUTE, 100);
    catch_up(cluster);
    boot_empty(node, T0 + 91 * MINUTE);

    struct job *adopted = begin_job(node, "east", "7", 1, node->now);
    pass(node, MINUTE, 100);
    catch_up(cluster);
    ledger_backdate_job(node->ledger, adopted, T0);
    pass(node, 8 * MINUTE, 100);
    end_job(node, adopted);
    catch_up(cluster);

    json_t *job = job_on_hub(cluster, "", 1);
    assert_int_equal(micro(job, "allocated_seconds"), 100 * MINUTE);
    assert_int_equal(micro(job, "busy_seconds"), 99 * MINUTE);
    assert_string_equal(field_text_or_null(job, "verdict"), "efficient");
    json_decref(job);
    assert_int_equal(total_of(cluster, "by=user", "allocated_seconds"), 100 * MINUTE);
    assert_int_equal(total_of(cluster, "since=1800000060&until=1800000180", "allocated_seconds"),
                     2 * MINUTE);
    assert_int_equal(jobs_counted(cluster), 1);
}

static void a_page_that_does_not_follow_the_stored_one_is_passed_over(void **state)
{
    struct cluster *cluster = *state;
    struct node *node = &cluster->nodes[0];

    catch_up(cluster);
    run_one(node, "1", 1);

    struct delivery unstored = fetch(node, PULL_PAGE_LIMIT);
    TEXT_COPY(node->standing.bookmark, unstored.page.bookmark);
    page_release(&unstored.page);
    run_one(node, "2", 1);
    catch_up(cluster);
    assert_int_equal(jobs_counted(cluster), 2);
}

/* On the hub. Returns how many jobs. */
static int64_t forget_alice(struct cluster *cluster, usec_t now, struct forgetting *order)
{
    int64_t count;

    CHECKED(forgetting_make(order, "alice", now, &err));
    CHECKED(orders_add(store_orders(cluster->hub), order, &err));
    CHECKED(count = store_forget_user(cluster->hub, "alice", order, &err));
    return count;
}

static int pass_on(const struct forgetting *order, struct node *node)
{
    CHECKED(orders_add(store_orders(node->store), order, &err));
    return store_forget(node->store, node->ledger, NULL);
}

static int64_t rows_naming_alice(struct cluster *cluster)
{
    return count_of(
        cluster->hub,
        "SELECT count(*) FROM (SELECT user_name FROM jobs UNION ALL SELECT user_name FROM "
        "user_minutes UNION ALL SELECT user_name FROM user_hours UNION ALL SELECT "
        "user_name FROM user_days) AS names WHERE user_name IN ('alice', '4242')");
}

static void forgetting_keeps_the_totals_and_reaches_late_rows(void **state)
{
    struct cluster *cluster = *state;
    struct forgetting order;

    run_one(&cluster->nodes[0], "1", 70);
    catch_up(cluster);
    run_one(&cluster->nodes[1], "2", 1);
    assert_int_equal(forget_alice(cluster, T0 + DAY, &order), 1);
    catch_up(cluster);
    assert_int_equal(rows_naming_alice(cluster), 0);
    assert_int_equal(count_of(cluster->hub, "SELECT count(uid) FROM jobs"), 0);
    for (int i = 0; i < 2; i++)
        assert_int_equal(pass_on(&order, &cluster->nodes[i]), 1);
    catch_up(cluster);
    assert_same_totals(cluster, "by=user");
    assert_same_totals(cluster, "by=user&since=1800000120");
}

static void a_job_whose_end_comes_after_the_order_leaves_no_name(void **state)
{
    struct cluster *cluster = *state;
    struct node *node = &cluster->nodes[0];
    struct job *job = begin_job(node, "east", "1", 1, node->now);
    struct forgetting order;

    /* It is first known by its uid. */
    for (int named = 0; named <= 1; named++) {
        TEXT_COPY(job->label.user, named ? "alice" : "4242");
        ledger_touch_job(node->ledger, job);
        pass(node, MINUTE, 100);
        catch_up(cluster);
    }
    assert_int_equal(forget_alice(cluster, node->now, &order), 0);
    assert_int_equal(pass_on(&order, node), 0);
    pass(node, MINUTE, 100);
    end_job(node, job);
    catch_up(cluster);
    assert_int_equal(rows_naming_alice(cluster), 0);
    assert_int_equal(pass_on(&order, node), 1);
    catch_up(cluster);
    assert_same_totals(cluster, "by=user");
}

static void a_user_who_comes_back_keeps_the_new_jobs(void **state)
{
    struct cluster *cluster = *state;
    struct node *node = &cluster->nodes[0];
    struct forgetting order;

    /* The job that the hub already has goes, though its node's clock put it after the order. */
    node->ledger->skew += 6 * HOUR;
    run_one(node, "old", 1);
    node->ledger->skew -= 6 * HOUR;
    catch_up(cluster);
    assert_int_equal(forget_alice(cluster, node->now, &order), 1);
    pass(node, MINUTE, 0);
    run_one(node, "new", 1);
    assert_int_equal(pass_on(&order, node), 1);
    catch_up(cluster);
    CHECKED(store_forget_again(cluster->hub, &err));
    for (int i = 0; i < 2; i++)
        assert_int_equal(
            count_of(i ? cluster->hub : node->store,
                     "SELECT count(*) FROM jobs WHERE (user_name = 'alice') = (id = 'new')"),
            2);
}

static void what_the_hub_has_dropped_does_not_count_twice_when_sent_again(void **state)
{
    struct cluster *cluster = *state;
    struct node *node = &cluster->nodes[0];
    int more;

    run_one(node, "old", 3);
    node->ledger->skew += 3 * DAY;
    run_one(node, "new", 2);
    catch_up(cluster);
    for (int again = 0; again < 2; again++) {
        do
            CHECKED(more = store_prune(cluster->hub, T0 + 4 * DAY, T0 + 2 * DAY, &err));
        while (more);
        json_decref(job_on_hub(cluster, "", 1));
        assert_int_equal(count_of(cluster->hub, "SELECT count(*) FROM user_minutes"), 0);
        db_script(cluster->hub, "UPDATE ledgers SET bookmark = substr(bookmark, 1, 16)");
        catch_up(cluster);
        assert_int_equal(total_of(cluster, "by=user", "busy_seconds"), 2 * MINUTE);
        assert_int_equal(total_of(cluster, "by=gpu", "busy_seconds"), DEVICES * 2 * MINUTE);
    }
}

static json_t *first_row(struct delivery *delivery, const char *table, const char *column,
                         size_t *at)
{
    json_t *sent = json_object_get(delivery->page.tables, table), *name;

    json_array_foreach(json_object_get(sent, "columns"), (*at), name)
        if (text_equal(json_string_value(name), column))
            break;
    return json_array_get(json_object_get(sent, "rows"), 0);
}

static void impossible_rows_are_refused_by_name(void **state)
{
    static const char *const lies[][3] = {
        {"jobs", "key", "4294967297"},
        {"jobs", "key", "0"},
        {"jobs", "start_us", "null"},
        {"jobs", "cpu_series", "\"250:x\""},
        {"jobs", "scheduler", "\"0123456789abcdefg\""},
        {"job_gpus", "device", "-1"},
        {"job_hours", "start_us", "1"},
        {"job_hours", "busy_us", "9223372036854775807"},
        {"devices", "uuid", "7"},
    };
    struct cluster *cluster = *state;
    struct error why;
    size_t at;

    pull(cluster, 1, 0);
    run_one(&cluster->nodes[0], "1", 1);
    for (size_t i = 0; i < COUNT_OF(lies); i++) {
        struct delivery delivery = fetch(&cluster->nodes[0], PULL_PAGE_LIMIT);
        json_t *row = first_row(&delivery, lies[i][0], lies[i][1], &at);

        json_array_set_new(row, at, json_loads(lies[i][2], JSON_DECODE_ANY, NULL));
        assert_int_equal(store_check_page(&delivery.page, &why), -1);
        assert_contains(why.text, lies[i][1]);
        page_release(&delivery.page);
    }

    struct delivery twice = fetch(&cluster->nodes[0], PULL_PAGE_LIMIT), *batch = &twice;
    json_array_append(json_object_get(json_object_get(twice.page.tables, "job_hours"), "rows"),
                      first_row(&twice, "job_hours", "job", &at));
    assert_int_equal(store_take_pages(cluster->hub, &batch, 1, T0, &why), -1);
    assert_true(store_was_refusal(cluster->hub));
    page_release(&twice.page);
    assert_int_equal(count_of(cluster->hub, "SELECT count(*) FROM jobs"), 0);
    catch_up(cluster);
    assert_same_totals(cluster, "by=user");
}

static void a_page_with_other_columns_or_a_short_row_is_refused(void **state)
{
    struct cluster *cluster = *state;
    struct error why;
    size_t at;

    pull(cluster, 1, 0);
    run_one(&cluster->nodes[0], "1", 1);

    struct delivery delivery = fetch(&cluster->nodes[0], PULL_PAGE_LIMIT);
    json_t *names = json_object_get(json_object_get(delivery.page.tables, "job_gpus"), "columns");
    json_t *row = first_row(&delivery, "job_gpus", "change", &at);
    json_array_remove(row, at);
    assert_int_equal(store_check_page(&delivery.page, &why), -1);
    assert_contains(why.text, "has an impossible change");
    json_array_set_new(names, at, json_string("of_the_future"));
    assert_int_equal(store_check_page(&delivery.page, &why), -1);
    assert_contains(why.text, "lacks the column change");
    page_release(&delivery.page);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(totals_are_the_nodes_whatever_the_pages),
        cmocka_unit_test(a_window_is_few_rows_and_none_from_before_what_is_kept),
        TEST(parts_on_several_nodes_are_one_job),
        TEST(phases_outlive_restarts_and_are_judged_across_nodes),
        TEST(a_smaller_gpu_is_found_on_another_node),
        TEST(a_requeued_job_is_another_though_a_dead_node_holds_it_open),
        TEST(a_wipe_closes_holds_and_books_a_gap),
        TEST(a_job_that_outlives_its_ledger_is_booked_once),
        TEST(a_page_that_does_not_follow_the_stored_one_is_passed_over),
        TEST(forgetting_keeps_the_totals_and_reaches_late_rows),
        TEST(a_job_whose_end_comes_after_the_order_leaves_no_name),
        TEST(a_user_who_comes_back_keeps_the_new_jobs),
        TEST(what_the_hub_has_dropped_does_not_count_twice_when_sent_again),
        TEST(impossible_rows_are_refused_by_name),
        TEST(a_page_with_other_columns_or_a_short_row_is_refused),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
